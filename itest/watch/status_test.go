package watch

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/admin"
	"github.com/walclock/walclock/internal/progress"
	"github.com/walclock/walclock/itest/servers"
)

func TestStatus_AuthenticatedDaemonDuringSnapshot(t *testing.T) {
	t.Parallel()
	const password = "on/call-77"
	source := servers.NewPostgresDatabase(t)
	target := servers.NewTargetPostgresDatabase(t)
	source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 100000); ANALYZE t")
	d := startReplicate(t, source.URL, target.URL, "--set", "walclock.admin.password="+password, "--set",
		"walclock.copy.rows.per.second=500")
	d.waitUntilHTTPStatus("/healthz", http.StatusOK)
	for _, path := range []string{"/status", "/metrics", "/ui/"} {
		d.waitUntilHTTPStatus(path, http.StatusUnauthorized)
	}
	assertContains(t, runStatus(t, 1, "--url", d.url).Output(), admin.PasswordVariable)
	wrongPasswordOutput := runStatus(t, 1, "--url", strings.Replace(d.url, "//", "//admin:not-this-1@", 1)).Output()
	if strings.Contains(wrongPasswordOutput, "not-this-1") {
		t.Errorf("the output contains the password: %s", wrongPasswordOutput)
	}
	if process := servers.RunWalclockWithEnv(t, []string{admin.PasswordVariable + "=" + password}, "status", "--url",
		d.url); process.Wait() != 0 {
		t.Errorf("the password in the environment was rejected: %s", process.Output())
	}

	d.url = strings.Replace(d.url, "//", "//admin:on%2Fcall-77@", 1)
	d.waitUntilView(postgres, "snapshotting", func(v progress.View) bool {
		return v.Phase == progress.Snapshotting && v.Snapshot.RowCount > 0
	})
	d.waitUntilHTTPStatus("/readyz", http.StatusServiceUnavailable)
	assertContains(t, runStatus(t, 0, "--url", d.url).Stdout(), "copying", "% of about 100,000 rows", "public.t")
	assertContains(t, runStatus(t, 0, d.arguments...).Stdout(), "copying")
	b := openBrowser(t, d.url+"/ui/")
	b.waitUntilText("#headline", "is taking a snapshot")
	b.waitUntilTrue(`document.querySelector("#tables progress").value > 0`)
	b.saveScreenshot("snapshot")
}

func TestStatus_WorkerConfigOnly(t *testing.T) {
	t.Parallel()
	unusedAddr, err := servers.ReserveAddr()
	servers.Must(t, err)
	file := filepath.Join(t.TempDir(), "worker.properties")
	servers.Must(t, servers.WriteProperties(file, map[string]string{"listeners": "http://" + unusedAddr}))
	assertContains(t, runStatus(t, 1, file).Output(), unusedAddr, "start it")
}
