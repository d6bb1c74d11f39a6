package chaos

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// targetMonitor polls a fixture's target, to detect torn reads and to time the recovery from each fault.
type targetMonitor struct {
	t        *testing.T
	workload *workload
	target   replica
	walclock *processManager
	faultLog *faultLog

	// snapshotProgressSQL is a query that counts the rows of the snapshot in progress, or nil.
	snapshotProgressSQL atomic.Pointer[string]
	// snapshotCountWhenConsistent is nil while torn reads are allowed. Otherwise it is the number of snapshots that had
	// started when the target became consistent.
	snapshotCountWhenConsistent atomic.Pointer[int]
	readCount                   atomic.Int64
}

// start polls the target four times a second until stop is called.
func (m *targetMonitor) start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for sleepUnlessCanceled(ctx, 250*time.Millisecond) {
			snapshotCount := m.snapshotCountWhenConsistent.Load()
			now := progressSample{sampledAt: time.Now(), sourceTick: m.workload.tick.Load()}
			var torn string
			now.targetTick, torn = m.target.readState()
			if query := m.snapshotProgressSQL.Load(); query != nil {
				now.snapshotRowCount = max(0, m.target.queryInt(*query))
			}
			if snapshotCount != nil && now.targetTick >= 0 && m.target.kind != questdb {
				m.assertNotTorn(*snapshotCount, torn)
			}
			m.faultLog.recordSample(now)
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}

// assertNotTorn fails on a torn read, unless walclock has since logged a re-snapshot of one of the tables.
func (m *targetMonitor) assertNotTorn(expectedSnapshotCount int, torn string) {
	if torn == "" {
		m.readCount.Add(1)
		return
	}
	m.snapshotCountWhenConsistent.Store(nil)
	if startedCount, _ := m.walclock.countSnapshots(); startedCount == expectedSnapshotCount {
		m.t.Errorf("torn read: %s", torn)
	}
}

// waitUntilConsistent waits until the four tables with invariants are snapshotted, and the target shows a later state
// of the source.
func (m *targetMonitor) waitUntilConsistent() {
	var from int64
	before := -1
	m.walclock.waitUntil("rows", func() error {
		startedCount, done := m.walclock.countSnapshots()
		if done < 4 {
			return errors.New("the initial snapshot has not ended")
		}
		if startedCount != before {
			before = startedCount
			from = m.workload.tick.Load()
		}
		if tick, torn := m.target.readState(); tick <= from || torn != "" {
			return errors.New("the initial snapshot has not led to a state that the source had: " + torn)
		}
		return nil
	})
	m.snapshotCountWhenConsistent.Store(&before)
}
