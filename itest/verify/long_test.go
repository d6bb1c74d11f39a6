//go:build long

package verify

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/walclock/walclock/internal/verify"
	"github.com/walclock/walclock/itest/servers"
)

// One source is populated once and snapshotted to the selected targets concurrently. The targets are then verified
// serially, so that the measurements do not compete for CPU. WALCLOCK_TEST_ROWS overrides the row count.
func TestVerify_OneMicrosecondInTenMillionRows(t *testing.T) {
	rowCount, err := strconv.Atoi(os.Getenv("WALCLOCK_TEST_ROWS"))
	if err != nil {
		rowCount = 10_000_000
	}
	shared := &fixture{T: t, source: servers.NewPostgresDatabase(t)}
	var selected []*fixture
	var verifyMutex sync.Mutex
	for _, targetKind := range []string{"postgres", "mysql", "questdb"} {
		t.Run(targetKind, func(t *testing.T) {
			f := &fixture{T: t, targetKind: targetKind, source: shared.source, target: targetFactories[targetKind](t)}
			f.arguments = []string{
				f.source.URL, f.target.URL, "--timezone", timeZone, "--name", f.source.Name + "_" + targetKind,
			}
			selected = append(selected, f)
			shared.tablePrefix = cmp.Or(shared.tablePrefix, f.target.Prefix)
			t.Parallel() // resumes after the snapshots below have finished
			if shared.Failed() {
				t.FailNow()
			}
			verifyMutex.Lock()
			defer verifyMutex.Unlock()
			f.tablePrefix = shared.tablePrefix
			f.assertFindsOneMicrosecond(rowCount)
		})
	}

	startTime := time.Now()
	shared.createEvents(rowCount)
	t.Logf("the source was populated in %.0f s", time.Since(startTime).Seconds())
	var snapshotProcesses []*servers.Process
	for _, f := range selected {
		snapshotProcesses = append(snapshotProcesses,
			servers.RunWalclock(t, slices.Concat([]string{"replicate", "--once"}, f.arguments)...))
	}
	for _, process := range snapshotProcesses {
		<-process.Done()
		if process.Wait() != 0 {
			t.Fatal(process.Output())
		}
	}
	t.Logf("the targets were populated in %.0f s", time.Since(startTime).Seconds())
}

func (f *fixture) assertFindsOneMicrosecond(rowCount int) {
	f.startPipeline()
	defer f.pipeline.Stop()
	f.addMicrosecond("@events", rowCount/3)
	stdout, _, state := f.runVerify(1, "--json")
	var report verify.Report
	servers.Must(f, json.Unmarshal([]byte(stdout), &report))
	table := report.Tables[0]
	if table.Status != verify.Differs || table.SourceRowCount != int64(rowCount) ||
		table.TargetRowCount != int64(rowCount) ||
		len(table.Differences) != 1 ||
		formatDifference(table.Differences[0]) != "different "+strconv.Itoa(rowCount/3)+" at" {
		f.Fatalf("%.2000s", stdout)
	}
	peakKilobytes := state.SysUsage().(*syscall.Rusage).Maxrss // kilobytes on Linux
	f.Logf("%d rows in %.1f s: %.0f rows/s, %.1f s of walclock's CPU, peak memory %d MB",
		rowCount, table.Seconds, float64(rowCount)/table.Seconds, (state.UserTime() + state.SystemTime()).Seconds(),
		peakKilobytes>>10)
}
