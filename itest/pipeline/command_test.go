package pipeline

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/orders"
	"github.com/walclock/walclock/itest/servers"
)

func TestReplicateOnce_PrintsSlotAndResumes(t *testing.T) {
	for _, route := range []string{"direct", "kafka"} {
		t.Run(route, func(t *testing.T) {
			kafka := servers.NewKafkaBroker(t)
			f := newOrdersFixture(t, 1000)
			f.source.Exec(t, "CREATE TABLE excluded (id int)")
			arguments := f.buildReplicateArguments("--once", "--table", f.table)
			slots := 3
			if route == "kafka" {
				arguments = append(arguments, "--kafka", kafka.Addr, "--name", kafka.Prefix)
				slots = 1
			}
			for _, change := range []string{
				"SELECT", "DELETE FROM %s WHERE id > 10", "SELECT",
				"TRUNCATE %s; " + orders.BuildInsertSQL(f.table, 5, 7),
			} {
				f.source.Exec(t, strings.Replace(change, "%s", f.table, 1))
				p := servers.RunWalclock(t, arguments...)
				assertExit(t, p, 0)
				servers.Must(t, f.compareTargets())
				createdSlots := f.source.QueryRows(t,
					"SELECT slot_name FROM pg_replication_slots WHERE database = current_database()")
				if len(createdSlots) != slots || !strings.Contains(p.Stdout(), createdSlots[0][0]) {
					t.Fatalf("slots %v, expected %d, each named in the output", createdSlots, slots)
				}
			}
		})
	}
}

func TestReplicate_InvalidArgumentsCreateNoResources(t *testing.T) {
	kafka := servers.NewKafkaBroker(t)
	f := newOrdersFixture(t, 10)
	source := f.source.URL
	postgres := f.targets[0].URL
	mysql := f.targets[1].URL
	closedAddress, err := servers.ReserveAddr()
	servers.Must(t, err)
	wrongPassword := func(url string) string { return strings.Replace(url, servers.Password, servers.Password+"x", 1) }
	for _, c := range []struct {
		name         string
		arguments    []string
		status       int
		expectedText string
	}{
		{"no target", []string{source}, 2, "at least one target"},
		{"source scheme", []string{mysql, postgres}, 2, "must be a PostgreSQL URL"},
		{
			"target scheme", []string{source, "oracle://u:" + servers.Password + "@localhost/x"}, 2,
			"must start with postgres://",
		},
		{"malformed URL", []string{source, "mysql://u:" + servers.Password + "%@localhost/x"}, 2, "percent-encode"},
		{"source as target", []string{source, source}, 2, "the source database itself"},
		{
			"source by another address",
			[]string{source, strings.Replace(source, f.source.Addr, servers.NewProxy(t, f.source.Addr).Addr, 1)}, 1,
			"the source database itself",
		},
		{"zone", []string{source, postgres, mysql, "--timezone", "America/Denvr"}, 2, "America/Denvr"},
		{"key", []string{source, postgres, mysql, "--set", "snapshot.mod=no_data"}, 2, "the nearest is snapshot.mode"},
		{"value", []string{source, postgres, "--set", "snapshot.mode=sometimes"}, 2, "no_data"},
		{"broker protocol", []string{source, postgres, "--kafka", "SSL://" + kafka.Addr}, 2, "set security.protocol"},
		{"name", []string{source, postgres, "--name", "My-Job"}, 2, "lower-case"},
		{"table", []string{source, postgres, mysql, "--table", "nowhere"}, 1, "nowhere"},
		{"source password", []string{wrongPassword(source), postgres, mysql}, 1, "password"},
		{
			"source database", []string{strings.Replace(source, f.source.Database.Name, "missing", 1), postgres}, 1,
			"missing",
		},
		{"source port", []string{strings.Replace(source, f.source.Addr, closedAddress, 1), postgres}, 1, closedAddress},
		{"PostgreSQL password", []string{source, mysql, wrongPassword(postgres)}, 1, "password"},
		{
			"MySQL password",
			[]string{source, postgres, wrongPassword(mysql), "--kafka", kafka.Addr, "--name", kafka.Prefix}, 1,
			"password",
		},
		{"QuestDB port", []string{source, postgres, "questdb://" + closedAddress}, 1, closedAddress},
		{"broker port", []string{source, postgres, "--kafka", closedAddress}, 1, closedAddress},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := servers.RunWalclock(t, append([]string{"replicate"}, c.arguments...)...)
			assertExit(t, p, c.status, c.expectedText)
			if message := strings.TrimSpace(p.Output()); strings.Contains(message, "\n") {
				t.Error("expected a message of one line")
			}
			resourceCounts := f.source.QueryValue(t, `SELECT (SELECT count(*) FROM pg_publication) + count(*) FROM `+
				`pg_replication_slots WHERE database = current_database()`) +
				f.targets[0].QueryValue(t, "SELECT count(*) FROM pg_stat_user_tables") +
				f.targets[1].QueryValue(t,
					"SELECT count(*) FROM information_schema.tables WHERE table_schema = database()") +
				fmt.Sprint(len(kafka.Topics(t, kafka.Prefix)))
			if resourceCounts != "0000" {
				t.Errorf("objects left in the source, PostgreSQL, MySQL and Kafka: %s", resourceCounts)
			}
		})
	}
}

func TestCLI_MissingCommandHidesPassword(t *testing.T) {
	assertExit(t, servers.RunWalclock(t, "postgres://app:"+servers.Password+"@localhost/shop"), 2, "must be a command")
}

func TestRun_ExitsWhenAllConnectorsFail(t *testing.T) {
	kafka := servers.NewKafkaBroker(t)
	source := servers.NewPostgresDatabase(t)
	p := startSource(t, kafka, source, map[string]string{"database.password": servers.Password + "x"})
	assertExit(t, p, 1, "password")
	if topics := kafka.Topics(t, kafka.Prefix); len(topics) > 0 {
		t.Errorf("topics %v were left", topics)
	}
}

func TestPrintConfig_RunsSamePipeline(t *testing.T) {
	f := newOrdersFixture(t, 100)
	printCommand := servers.RunWalclock(t, f.buildReplicateArguments("--print-config")...)
	assertExit(t, printCommand, 0)
	file := filepath.Join(t.TempDir(), "job.yaml")
	servers.Must(t,
		os.WriteFile(file, []byte(strings.ReplaceAll(printCommand.Stdout(), "********", servers.Password)), 0o600))
	servers.RunWalclock(t, "run", file)
	servers.WaitUntil(t, f.compareTargets)
}

func TestHealth_SourceUnreachable(t *testing.T) {
	kafka := servers.NewKafkaBroker(t)
	source := servers.NewPostgresDatabase(t)
	source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
	proxy := servers.NewProxy(t, source.Addr)
	admin, err := servers.ReserveAddr()
	servers.Must(t, err)
	waitUntilHealth := func(expected int) {
		t.Helper()
		servers.WaitUntil(t, func() error {
			response, err := http.Get("http://" + admin + "/healthz")
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != expected {
				return fmt.Errorf("/healthz returns %d, expected %d", response.StatusCode, expected)
			}
			return nil
		})
	}

	proxy.Disconnect()
	p := servers.RunWalclock(t, "run", writeWorkerFile(t, kafka, "http://"+admin),
		servers.WriteTempProperties(t, source.SourceConfig(kafka.Prefix), map[string]string{
			"database.port": proxy.Port,
		}))
	for id := 2; id <= 3; id++ {
		waitUntilHealth(http.StatusServiceUnavailable)
		source.Exec(t, "INSERT INTO t VALUES ($1)", id)
		proxy.Resume()
		waitUntilHealth(http.StatusOK)
		if records := kafka.WaitForRecords(t, id, kafka.Prefix+".public.t"); len(records) != id {
			t.Fatalf("%d records, expected %d", len(records), id)
		}
		proxy.Disconnect()
	}
	if status := p.Stop(); status != 0 {
		t.Errorf("exit status %d after SIGTERM, expected 0", status)
	}
}
