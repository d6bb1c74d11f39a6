package chaos

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

// The server would release the slot only after the source's timeout, here an hour, and would never release the locks.
func TestFencing_TerminatesBackendsOfFrozenProcess(t *testing.T) {
	load := &workload{db: servers.NewPostgresDatabase(t)}
	load.createTables(t)
	target := replica{servers.NewTargetPostgresDatabase(t), postgres, load}
	start := func(flags ...string) *servers.Process {
		args := []string{
			"replicate", load.db.URL, target.URL, "--timezone", zone, "--set", "walclock.source.timeout.ms=3600000",
		}
		return servers.RunWalclock(t, append(args, flags...)...)
	}

	snapshotProcess := start("--set", "walclock.copy.rows.per.second=5")
	servers.WaitUntil(t, func() error {
		if !strings.Contains(snapshotProcess.Output(), "snapshot started") {
			return errors.New("the snapshot has not started")
		}
		return nil
	})
	snapshotProcess.Signal(syscall.SIGSTOP)
	streamProcess := start()
	servers.WaitUntil(t, target.checkMatchesSource)
	servers.WaitUntil(t, func() error { return load.db.Run("SET LOCAL lock_timeout = 200; TRUNCATE archive") })
	servers.WaitUntil(t, target.checkMatchesSource)

	streamProcess.Signal(syscall.SIGSTOP)
	load.addTables(t) // one of which is not ready, and must not stop the next start
	start()
	servers.WaitUntil(t, target.checkMatchesSource)
}
