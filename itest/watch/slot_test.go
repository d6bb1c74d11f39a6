package watch

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/walclock/walclock/internal/admin"
	"github.com/walclock/walclock/internal/progress"
	"github.com/walclock/walclock/itest/servers"
)

func runStatus(t *testing.T, expectedStatus int, arguments ...string) *servers.Process {
	t.Helper()
	process := servers.RunWalclock(t, append([]string{"status"}, arguments...)...)
	if code := process.Wait(); code != expectedStatus {
		t.Errorf("status exited with %d, expected %d:\n%s", code, expectedStatus, process.Output())
	}
	return process
}

func runStatusJSON(t *testing.T, expectedStatus int, arguments ...string) (fromDaemon bool, view progress.View) {
	t.Helper()
	var report struct {
		Daemon bool
		admin.Overview
	}
	servers.Must(t,
		json.Unmarshal([]byte(runStatus(t, expectedStatus, append(arguments, "--json")...).Stdout()), &report))
	if len(report.Connectors) != 1 || report.Connectors[0].Slot == nil {
		t.Fatalf("expected one connector with a slot: %+v", report)
	}
	return report.Daemon, report.Connectors[0]
}

func alterSystem(t *testing.T, db *servers.Database, setting string) {
	db.Exec(t, "ALTER SYSTEM SET "+setting)
	db.Exec(t, "SELECT pg_reload_conf()")
}

func TestStatus_InactiveSlotRetainedWALAndHeadroom(t *testing.T) {
	t.Parallel()
	_, source := servers.StartPrivatePostgres(t, servers.Options{Settings: map[string]string{"autovacuum": "off"}})
	target := servers.NewTargetPostgresDatabase(t)
	alterSystem(t, source, "max_slot_wal_keep_size = '128MB'")
	source.Exec(t, oneRowTableSQL)
	d := startReplicate(t, source.URL, target.URL)
	slot := d.waitUntilView(postgres, "streaming", func(v progress.View) bool {
		return v.RowCount == 1 && v.Slot != nil && v.Slot.Active
	}).Slot.Name
	assertAlertsUseKnownMetrics(t, d.getMetrics())
	assertContains(t, runStatus(t, 0, "--url", d.url, "--tables").Stdout(), slot, "connected", "not protected",
		"public.t")
	if fromDaemon, v := runStatusJSON(t, 0, d.arguments...); !fromDaemon || v.RowCount != 1 {
		t.Errorf("status with the daemon's arguments did not query the daemon: %+v", v)
	}

	d.Stop()
	for range 7 {
		source.Exec(t, "INSERT INTO t SELECT max(id) + 1 FROM t")
		source.Exec(t, "SELECT pg_switch_wal()")
	}
	source.Exec(t, "CHECKPOINT")
	fromDaemon, v := runStatusJSON(t, 1, d.arguments...)
	if fromDaemon || v.Slot.Active || v.LagSeconds != nil || v.LagBytes == nil || *v.LagBytes < 90<<20 ||
		v.Slot.HeadroomBytes == nil {
		t.Fatalf("expected no daemon and an inactive slot with headroom and 90 MiB of lag: %+v %+v", v, v.Slot)
	}
	row := source.QueryRows(t,
		"SELECT pg_current_wal_lsn() - restart_lsn, safe_wal_size FROM pg_replication_slots WHERE slot_name = $1",
		slot)[0]
	for i, actual := range []int64{v.Slot.RetainedBytes, *v.Slot.HeadroomBytes} {
		if expected, _ := strconv.ParseInt(row[i], 10, 64); max(actual-expected, expected-actual) > 64<<10 {
			t.Errorf("status reports %d bytes, expected %d from pg_replication_slots", actual, expected)
		}
	}
	process := runStatus(t, 1, d.arguments...)
	assertContains(t, process.Output(), "no daemon responds", slot, "will be lost after",
		"raise max_slot_wal_keep_size")
	if strings.Contains(process.Output(), source.Password) {
		t.Error("the status output contains the password")
	}

	alterSystem(t, source, "max_slot_wal_keep_size = -1")
	servers.WaitUntil(t, func() error {
		if _, v := runStatusJSON(t, 1, d.arguments...); v.Slot.HeadroomBytes != nil ||
			!hasRemedy(v, "walclock teardown") {
			return fmt.Errorf("expected no headroom limit and the teardown remedy: %+v", v)
		}
		return nil
	})
	startReplicate(t, source.URL, target.URL).
		waitUntilView(postgres, "caught up from the same slot", func(v progress.View) bool { return v.RowCount == 7 })
}

func assertAlertsUseKnownMetrics(t *testing.T, metrics map[string]float64) {
	t.Helper()
	text, err := os.ReadFile("../../examples/alerts.yml")
	servers.Must(t, err)
	var file struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	servers.Must(t, yaml.Unmarshal(text, &file))
	documentation, err := os.ReadFile("../../docs/monitoring.md")
	servers.Must(t, err)
	names := []string{"go_goroutines", "walclock_lag_seconds", "walclock_slot_retained_bytes"}
	for _, rule := range file.Groups[0].Rules {
		names = append(names, regexp.MustCompile(`\bwalclock_\w+`).FindAllString(rule.Expr, -1)...)
		for _, match := range regexp.MustCompile(`state="(\w+)"`).FindAllStringSubmatch(rule.Expr, -1) {
			if !slices.Contains(progress.Phases, progress.Phase(match[1])) {
				t.Errorf("%s names state %s, which does not exist", rule.Alert, match[1])
			}
		}
	}
	for _, name := range names {
		if _, ok := metrics[name]; !ok {
			t.Errorf("metric %s is not exported", name)
		}
	}
	for name := range metrics {
		if strings.HasPrefix(name, "walclock_") && !strings.Contains(string(documentation), "`"+name+"`") {
			t.Errorf("docs/monitoring.md does not document %s", name)
		}
	}
}

func TestStatus_FailoverSafetyRequiresSynchronizedStandbys(t *testing.T) {
	t.Parallel()
	_, source := servers.StartPrivatePostgres(t, servers.Options{Version: "18"})
	source.Exec(t, oneRowTableSQL)
	d := startReplicate(t, source.URL, servers.NewTargetPostgresDatabase(t).URL, "--set", "slot.failover=true")
	d.waitUntilView(postgres, "marked for failover", func(v progress.View) bool {
		return v.RowCount == 1 && v.Slot != nil && v.Slot.Failover && !v.Slot.IsFailoverSafe
	})
	source.Exec(t, "SELECT pg_create_physical_replication_slot('standby')")
	alterSystem(t, source, "synchronized_standby_slots = standby")
	d.waitUntilView(postgres, "protected", func(v progress.View) bool { return v.Slot.IsFailoverSafe })

	// The standby is not running, so the logical slot waits for it. The server's warning about the wait is not a fatal
	// error.
	source.Exec(t, "INSERT INTO t VALUES (2)")
	d.waitUntilStalled(postgres, "each standby")
	alterSystem(t, source, "synchronized_standby_slots = ''")
	d.waitUntilIdle(postgres, 2)
}
