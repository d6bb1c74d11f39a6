package pipeline

import (
	"context"
	"net"
	"strconv"

	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/progress"
	"github.com/walclock/walclock/sink/reader"
)

// NewSlotTrackers returns a tracker for each connector of a plan that has a slot. No pipeline runs for them.
func NewSlotTrackers(plan connectors.Plan) (trackers []*progress.Tracker) {
	for _, c := range plan.Sources {
		if c.Capture != nil {
			trackers = append(trackers, newPublisherTracker(c))
		}
	}
	for _, c := range plan.Sinks {
		if c.Source != nil && c.Source.Capture != nil {
			trackers = append(trackers, newSinkTracker(c))
		}
	}
	return trackers
}

func newPublisherTracker(c *connectors.Source) *progress.Tracker {
	tracker := progress.NewTracker(c.Name)
	tracker.Destination = progress.Endpoint{Kind: progress.Kafka}
	setTrackerSource(tracker, c)
	return tracker
}

func newSinkTracker(c *connectors.Sink) *progress.Tracker {
	tracker := progress.NewTracker(c.Name)
	tracker.Destination = progress.Endpoint{Kind: c.Database.Traits().Product}
	if c.Source != nil {
		setTrackerSource(tracker, c.Source)
	} else {
		tracker.Source = progress.Endpoint{Kind: progress.Kafka}
		tracker.LagMonitor = topicLagMonitor{reader.NewLagMonitor(c.Reader)}
		tracker.IsShared = c.Reader.ByKey
	}
	return tracker
}

func setTrackerSource(tracker *progress.Tracker, c *connectors.Source) {
	tracker.Source = progress.Endpoint{Kind: "PostgreSQL"}
	if c.Capture == nil {
		if c.Poll.GetMySQLConfig != nil {
			tracker.Source.Kind = "MySQL"
		}
		return
	}
	server := c.Capture.Connection
	tracker.Source.Name = net.JoinHostPort(server.Host, strconv.Itoa(int(server.Port))) + "/" + server.Database
	tracker.LagMonitor = slotLagMonitor{replication.NewLagMonitor(*c.Capture)}
}

type slotLagMonitor struct{ monitor *replication.LagMonitor }

func (m slotLagMonitor) Close() { m.monitor.Close() }

func (m slotLagMonitor) Measure(ctx context.Context, _ envelope.Checkpoint) (progress.LagMeasurement, error) {
	slot, err := m.monitor.ReadSlotStatus(ctx)
	return progress.LagMeasurement{Slot: &slot}, err
}

type topicLagMonitor struct{ monitor *reader.LagMonitor }

func (m topicLagMonitor) Close() { m.monitor.Close() }

func (m topicLagMonitor) Measure(ctx context.Context, checkpoint envelope.Checkpoint) (progress.LagMeasurement, error) {
	if checkpoint == nil {
		return progress.LagMeasurement{IsUnknown: true}, nil
	}
	backlog, err := m.monitor.ReadBacklog(ctx, checkpoint)
	return progress.LagMeasurement{Bytes: backlog.Bytes, OldestPendingAt: backlog.OldestPendingAt}, err
}
