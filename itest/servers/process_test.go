package servers

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestProcess_ReportsOutputAndStatus(t *testing.T) {
	p, err := StartProcess(exec.Command("sh", "-c", "echo out; echo err >&2; exit 3"))
	Must(t, err)
	if status := p.Wait(); status != 3 || p.Stdout() != "out\n" || !strings.Contains(p.Output(), "err\n") {
		t.Fatalf("status %d, standard output %q, output %q", status, p.Stdout(), p.Output())
	}
}

func TestProcess_PeakRSSExcludesParent(t *testing.T) {
	const size = 64 << 20
	ballast := strings.Repeat("x", size)
	p, err := StartProcess(exec.Command("sleep", "1"))
	Must(t, err)
	if peak := p.Usage().PeakRSS; peak <= 0 || peak >= size {
		t.Fatalf("the peak RSS of sleep is %d bytes", peak)
	}
	runtime.KeepAlive(ballast)
}

func TestInstall_RunsOnceAndRetriesAfterFailure(t *testing.T) {
	t.Setenv("WALCLOCK_CACHE", t.TempDir())
	if _, err := install("server", func(dir string) error {
		return errors.Join(os.MkdirAll(filepath.Join(dir, "partial"), 0o755), errors.New("interrupted"))
	}); err == nil {
		t.Fatal("a failed install succeeded")
	}
	var populateCount atomic.Int32
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			dir, err := install("server", func(dir string) error { populateCount.Add(1); return os.Mkdir(dir, 0o755) })
			if err != nil || exists(filepath.Join(dir, "partial")) {
				t.Errorf("the unfinished install was kept: %v", err)
			}
		})
	}
	group.Wait()
	if populateCount.Load() != 1 {
		t.Fatalf("installed %d times", populateCount.Load())
	}
}

func TestProxy_StallAndDisconnect(t *testing.T) {
	pg := NewPostgresDatabase(t)
	proxy := NewProxy(t, pg.Addr)
	db, err := (&PostgresServer{Addr: proxy.Addr}).Open(pg.Name)
	Must(t, err)
	defer db.Close()

	result := make(chan error, 1)
	go func() { result <- db.Run("SELECT pg_sleep(600)") }()
	checkSleepCount := func(expected string) func() error {
		return func() error {
			if actual := pg.QueryValue(t,
				"SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"); actual != expected {
				return fmt.Errorf("%s sessions are in pg_sleep", actual)
			}
			return nil
		}
	}
	WaitUntil(t, checkSleepCount("1"))
	proxy.Stall()
	pg.Exec(t, "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
	WaitUntil(t, checkSleepCount("0"))
	if len(result) != 0 {
		t.Fatal("received a response while the proxy was stalled")
	}
	proxy.Resume()
	if err := <-result; err == nil || !strings.Contains(err.Error(), "57014") {
		t.Fatalf("the delayed response is %v, expected SQLSTATE 57014", err)
	}

	proxy.Disconnect()
	if selectOne(db) == nil {
		t.Fatal("received a response while the proxy was disconnected")
	}
	proxy.Resume()
	Must(t, selectOne(db))
}
