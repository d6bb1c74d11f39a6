package chaos

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/walclock/walclock/itest/servers"
)

// processManager starts and stops the walclock processes of one fixture, and checks their output and memory.
type processManager struct {
	t             *testing.T
	cluster       *serverCluster
	replicateArgs []string // the arguments of replicate
	configPath    string
	process       *servers.Process // the current one

	mu               sync.Mutex // guards startedProcesses
	startedProcesses []*servers.Process
}

// fatalLinePattern matches the log line of a connector's fatal error, or of a panic.
var fatalLinePattern = regexp.MustCompile(`(?m)^.*("level":"error"|\bERR\b|panic:|fatal error:).*$`)

var snapshotLinePattern = regexp.MustCompile(
	`(clock|accounts|ledger|bulk)",.*"message":"(snapshot started|snapshot finished)"`)

// writeConfig writes the job as a file for run, which unlike replicate starts while a server is down.
func (m *processManager) writeConfig(flags ...string) {
	printed := m.runCommand(slices.Concat([]string{"replicate", "--print-config"}, m.replicateArgs, flags)...)
	m.configPath = filepath.Join(m.t.TempDir(), "job.yaml")
	servers.Must(m.t,
		os.WriteFile(m.configPath, []byte(strings.ReplaceAll(printed, "********", servers.Password)), 0o600))
}

// runCommand runs walclock to its end, and returns what it printed.
func (m *processManager) runCommand(arguments ...string) string {
	process, err := servers.StartWalclock(nil, arguments...)
	servers.Must(m.t, err)
	if status := process.Wait(); status != 0 {
		m.t.Fatalf("walclock %s ended with status %d:\n%s", arguments[0], status, process.Output())
	}
	return process.Stdout()
}

// startProcess starts an additional walclock process.
func (m *processManager) startProcess() *servers.Process {
	process := servers.RunWalclock(m.t, "run", m.configPath)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.startedProcesses = append(m.startedProcesses, process)
	return process
}

// killAndAssertHealthy kills a process, and checks its peak memory and that it logged no fatal error other than
// allowedError.
func (m *processManager) killAndAssertHealthy(process *servers.Process, allowedError string) {
	m.t.Helper()
	process.Kill()
	if peak := process.Usage().PeakRSS; peak > memoryLimit {
		m.t.Errorf("memory: walclock used %d MB", peak>>20)
	}
	for _, line := range fatalLinePattern.FindAllString(process.Output(), -1) {
		if allowedError == "" || !strings.Contains(line, allowedError) {
			m.t.Fatalf("recovery: walclock failed: %s", line)
		}
	}
}

// waitUntil polls until check passes. It fails the test immediately if walclock has failed.
func (m *processManager) waitUntil(guarantee string, check func() error) {
	m.t.Helper()
	deadline := time.Now().Add(recoveryTimeout)
	for interval := 10 * time.Millisecond; ; interval = min(interval*5/4, time.Second) {
		err := check()
		if err == nil {
			return
		}
		if line := fatalLinePattern.FindString(m.process.Output()); line != "" || !m.process.IsRunning() {
			m.t.Fatalf("recovery: walclock failed: %s", line)
		}
		if m.cluster.isCrashing.Load() {
			deadline = time.Now().Add(recoveryTimeout)
		}
		if m.t.Failed() || time.Now().After(deadline) {
			m.t.Fatalf("%s: %v", guarantee, err)
		}
		time.Sleep(interval)
	}
}

func (m *processManager) restart() {
	m.killAndAssertHealthy(m.process, "")
	m.process = m.startProcess()
}

func (m *processManager) terminate(stalled string) {
	m.process.Signal(syscall.SIGTERM)
	select {
	case <-m.process.Done():
	case <-time.After(shutdownTimeout):
		m.t.Fatalf("recovery: walclock is still running %s after SIGTERM, with %s stalled", shutdownTimeout, stalled)
	}
}

// waitForFatalError waits until walclock logs a connector's fatal error.
func (m *processManager) waitForFatalError() {
	deadline := time.Now().Add(recoveryTimeout)
	for !fatalLinePattern.MatchString(m.process.Output()) {
		if time.Now().After(deadline) {
			m.t.Fatal("silent data loss: changes were deleted before they were read, and walclock did not fail")
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// countSnapshots counts the started snapshots of the four tables with invariants, and the tables whose snapshot is
// done.
func (m *processManager) countSnapshots() (startedCount, done int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	copied := map[string]bool{}
	for _, process := range m.startedProcesses {
		for _, line := range snapshotLinePattern.FindAllStringSubmatch(process.Output(), -1) {
			table := line[1]
			message := line[2]
			if message == "snapshot finished" {
				copied[table] = true
			} else {
				delete(copied, table)
				startedCount++
			}
		}
	}
	return startedCount, len(copied)
}
