package chaos

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walclock/walclock/itest/servers"
)

// faultType is a kind of fault. The fault ends when apply returns, unless apply clears it earlier.
type faultType struct {
	kind   string
	weight int
	apply  func(*injectedFault)
}

// fencedMessage is in the error of a process that another process has fenced.
const fencedMessage = "has taken over"

// shutdownTimeout is the maximum time to exit after SIGTERM, even if a server is unreachable.
const shutdownTimeout = 30 * time.Second

// faultInjector applies faults to the processes, connections and target of one fixture.
type faultInjector struct {
	t           *testing.T
	random      *rand.Rand
	workload    *workload
	target      replica
	serverNames []string
	proxies     map[string]*servers.Proxy
	walclock    *processManager
	faultLog    *faultLog
}

func (in *faultInjector) listFaultTypes(plan faultPlan) []faultType {
	faults := []faultType{
		{"kill -9", 8, func(*injectedFault) { in.walclock.restart() }},
		{"kill -9, and again while starting", 8, in.killRepeatedly},
		{"SIGSTOP", 6, in.freezeProcess},
		{"second instance", 6, in.startSecondInstance},
		{"second instance, first frozen", 6, in.replaceFrozenInstance},
		{"SIGTERM while stalled", 4, in.stopWhileStalled},
		{"read-only " + in.target.kind, 4, func(*injectedFault) { in.blockWrites(in.newReadOnlyBlocker()) }},
		{"full " + in.target.kind, 4, func(*injectedFault) { in.blockWrites(in.newDiskFullBlocker()) }},
	}
	for _, server := range in.serverNames {
		proxy := in.proxies[server]
		faults = append(faults,
			faultType{
				"cut from " + server, 4,
				func(*injectedFault) {
					proxy.Disconnect()
					in.sleepFaultDuration()
					proxy.Resume()
				},
			},
			faultType{"stalled to " + server, 4, func(*injectedFault) {
				proxy.Stall()
				in.sleepFaultDuration()
				proxy.Resume()
			}})
		if server != source {
			faults = append(faults,
				faultType{
					"commit's reply lost from " + server, 4, func(*injectedFault) { in.dropCommitResponse(server) },
				},
				faultType{"kill -9 at a commit to " + server, 4, func(*injectedFault) {
					in.dropCommitResponse(server)
					in.walclock.restart()
				}})
		}
		if plan.includesBlackholes {
			faults = append(faults, faultType{"blackholed to " + server, 1, func(*injectedFault) { proxy.Blackhole() }})
		}
	}
	return faults
}

// inject applies a random fault, and waits until rows arrive again.
func (in *faultInjector) inject(plan faultPlan) {
	in.t.Helper()
	var weightedFaults []faultType
	for _, f := range in.listFaultTypes(plan) {
		if strings.Contains(f.kind, plan.nameFilter) {
			for range f.weight {
				weightedFaults = append(weightedFaults, f)
			}
		}
	}
	if len(weightedFaults) == 0 {
		in.t.Fatalf("no fault for the servers %s matches %q", in.serverNames, plan.nameFilter)
	}
	f := weightedFaults[in.random.IntN(len(weightedFaults))]
	s := in.faultLog.recordStart(f.kind)
	f.apply(s)
	s.markCleared()
	in.walclock.waitUntil("recovery", in.faultLog.checkRecovered)
}

// sleepFaultDuration sleeps for the random duration of a fault.
func (in *faultInjector) sleepFaultDuration() {
	time.Sleep(500 * time.Millisecond)
	sleepUpTo(in.random, 3*time.Second)
}

func (in *faultInjector) killRepeatedly(*injectedFault) {
	in.walclock.restart()
	for range 1 + in.random.IntN(2) {
		sleepUpTo(in.random, 800*time.Millisecond)
		in.walclock.restart()
	}
}

func (in *faultInjector) freezeProcess(*injectedFault) {
	in.walclock.process.Signal(syscall.SIGSTOP)
	in.sleepFaultDuration()
	in.walclock.process.Signal(syscall.SIGCONT)
}

func (in *faultInjector) startSecondInstance(s *injectedFault) {
	first := in.walclock.process
	in.walclock.process = in.walclock.startProcess()
	in.sleepFaultDuration()
	in.stopFirstInstance(first, s)
}

// replaceFrozenInstance requires a second process to take over from a frozen one that holds its connections and locks,
// and then resumes the frozen one.
func (in *faultInjector) replaceFrozenInstance(s *injectedFault) {
	first := in.walclock.process
	first.Signal(syscall.SIGSTOP)
	in.walclock.process = in.walclock.startProcess()
	s.markCleared()
	in.walclock.waitUntil("recovery", in.faultLog.checkRecovered)
	resumed := in.faultLog.recordStart("replaced instance resumes")
	first.Signal(syscall.SIGCONT)
	in.sleepFaultDuration()
	in.stopFirstInstance(first, resumed)
}

// stopFirstInstance kills the first of two processes. If the first was still starting, it may have fenced the second,
// which is then restarted, as an operator would.
func (in *faultInjector) stopFirstInstance(first *servers.Process, s *injectedFault) {
	in.walclock.killAndAssertHealthy(first, fencedMessage)
	s.markCleared()
	deadline := time.Now().Add(recoveryTimeout)
	for in.faultLog.listUnrecovered() != nil && time.Now().Before(deadline) && in.walclock.process.IsRunning() &&
		!fatalLinePattern.MatchString(in.walclock.process.Output()) {
		time.Sleep(50 * time.Millisecond)
	}
	if strings.Contains(in.walclock.process.Output(), fencedMessage) {
		in.t.Log("the first of two instances won")
		in.walclock.killAndAssertHealthy(in.walclock.process, fencedMessage)
		in.walclock.process = in.walclock.startProcess()
	}
}

func (in *faultInjector) stopWhileStalled(*injectedFault) {
	server := in.serverNames[in.random.IntN(len(in.proxies))]
	in.proxies[server].Stall()
	in.sleepFaultDuration()
	in.walclock.terminate(server)
	// What it had sent arrives late, while its successor starts.
	in.walclock.restart()
	sleepUpTo(in.random, 300*time.Millisecond)
	in.proxies[server].Resume()
}

func (in *faultInjector) dropCommitResponse(server string) {
	lost := in.proxies[server].DropResponse(func(request []byte) bool {
		switch server {
		case kafka:
			return len(request) >= 6 && int16(binary.BigEndian.Uint16(request[4:])) == kmsg.EndTxn.Int16()
		case questdb:
			return bytes.HasPrefix(request, []byte("POST /write"))
		}
		return bytes.Contains(request, []byte("; COMMIT"))
	})
	in.walclock.waitUntil("recovery", func() error {
		select {
		case <-lost:
			return nil
		case <-time.After(servers.DefaultTimeout / 3):
			return fmt.Errorf("walclock commits nothing to %s", server)
		}
	})
}

// writeBlocker holds the SQL that makes a target reject writes, and the SQL that reverts it. Both are idempotent.
type writeBlocker struct{ begin, end string }

func (in *faultInjector) blockWrites(blocker writeBlocker) {
	in.walclock.waitUntil("the harness", func() error { return in.target.Run(blocker.begin) })
	in.sleepFaultDuration()
	in.walclock.waitUntil("the harness", func() error { return in.target.Run(blocker.end) })
}

func (in *faultInjector) newReadOnlyBlocker() writeBlocker {
	switch in.target.kind {
	case postgres:
		// Sessions keep the setting that they began with, so they are ended, as by a failover.
		set := `BEGIN READ WRITE; ALTER DATABASE %s SET default_transaction_read_only = %s; COMMIT;
			SELECT pg_terminate_backend(pid) FROM pg_stat_activity
			WHERE datname = current_database() AND pid <> pg_backend_pid();
			SET default_transaction_read_only = off`
		return writeBlocker{fmt.Sprintf(set, in.target.Name, "on"), fmt.Sprintf(set, in.target.Name, "off")}
	case mysql:
		return writeBlocker{"ALTER DATABASE READ ONLY = 1", "ALTER DATABASE READ ONLY = 0"}
	}
	return in.newSuspendWALBlocker("")
}

// newDiskFullBlocker makes the server return the error of a full disk, without filling the disk.
func (in *faultInjector) newDiskFullBlocker() writeBlocker {
	switch in.target.kind {
	case postgres:
		return writeBlocker{
			`CREATE OR REPLACE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
			CREATE OR REPLACE TRIGGER no_space BEFORE INSERT ON walclock_bookmarks EXECUTE FUNCTION no_space();
			ALTER TABLE walclock_bookmarks ENABLE ALWAYS TRIGGER no_space`,
			"DROP TRIGGER IF EXISTS no_space ON walclock_bookmarks",
		}
	case mysql:
		return writeBlocker{`CREATE TRIGGER IF NOT EXISTS no_space BEFORE INSERT ON walclock_bookmarks FOR EACH ROW
			SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114, MESSAGE_TEXT = 'The table is full'`,
			"DROP TRIGGER IF EXISTS no_space"}
	}
	return in.newSuspendWALBlocker(" WITH 28, 'No space left on device'")
}

func (in *faultInjector) newSuspendWALBlocker(cause string) writeBlocker {
	return writeBlocker{
		in.workload.formatSQL("ALTER TABLE @archive SUSPEND WAL%s", cause),
		in.workload.formatSQL("ALTER TABLE @archive RESUME WAL"),
	}
}
