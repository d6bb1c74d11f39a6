package progress

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/timeutil"
)

const (
	measureInterval = time.Second
	// measureRetryInterval prevents a wrong password from being tried every second.
	measureRetryInterval = 5 * time.Second
	measureTimeout       = 10 * time.Second
)

// LagMonitor measures the backlog at a connector's source. It works while the connector is stalled or paused.
type LagMonitor interface {
	// Measure takes the durable checkpoint, which is nil before the source has first run.
	Measure(ctx context.Context, checkpoint envelope.Checkpoint) (LagMeasurement, error)
	// Close disconnects until the next Measure.
	Close()
}

// LagMeasurement is a slot's status, or else the size and age of the pending records in Kafka.
type LagMeasurement struct {
	Slot            *replication.SlotStatus
	Bytes           int64
	OldestPendingAt time.Time // zero if nothing is pending
	// IsUnknown is true if the connector's position is unknown.
	IsUnknown bool
}

// MonitorLag polls the lag monitor of each tracker that listTrackers returns, until ctx ends.
func MonitorLag(ctx context.Context, listTrackers func() []*Tracker) {
	var pollers sync.WaitGroup
	defer pollers.Wait()
	cancels := map[*Tracker]context.CancelFunc{}
	runPeriodically(ctx, measureInterval/4, func(time.Time) {
		removed := maps.Clone(cancels)
		for _, t := range listTrackers() {
			delete(removed, t)
			if cancels[t] == nil && t.LagMonitor != nil {
				ctx, cancel := context.WithCancel(ctx)
				cancels[t] = cancel
				pollers.Go(func() { pollLag(ctx, t) })
			}
		}
		for t, cancel := range removed {
			cancel()
			delete(cancels, t)
		}
	})
}

func pollLag(ctx context.Context, t *Tracker) {
	t.lagMonitorMu.Lock()
	defer t.lagMonitorMu.Unlock()
	defer t.LagMonitor.Close()
	for ctx.Err() == nil {
		delay := measureInterval
		if err := measureLag(ctx, t); err != nil {
			delay = measureRetryInterval
		}
		_ = timeutil.Sleep(ctx, delay)
	}
}

// MeasureExternally returns what the lag monitor alone can report of a connector that does not run in this process.
func MeasureExternally(ctx context.Context, t *Tracker) View {
	defer t.LagMonitor.Close()
	_ = measureLag(ctx, t) // the view lists the error among its problems
	t.SetState(Unknown)
	view := t.GetSummary(DefaultStallTimeout)
	view.LagSeconds = nil
	return view
}

// measureLag records one measurement, or its error, in t.
func measureLag(ctx context.Context, t *Tracker) error {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	checkpoint := t.cloneCheckpoint()
	requestedAt := t.now()
	measurement, err := t.LagMonitor.Measure(ctx, checkpoint)
	t.recordMeasurement(measurement, requestedAt, err)
	return err
}
