package progress

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/zonedata"
)

// State is a connector's lifecycle state. Its values are documented, and are stored as target states.
type State string

// The states.
const (
	Starting State = "starting"
	Running  State = "running"
	Retrying State = "retrying" // after a retryable error
	Failed   State = "failed"   // after a fatal error
	Finished State = "finished"
	Paused   State = "paused"  // by the operator
	Stopped  State = "stopped" // by the operator
	Unknown  State = "unknown" // observed from outside its process
)

// Status is a connector's state, with the error for which it is retrying or has failed.
type Status struct {
	State State
	Err   error
}

// Endpoint is the source or the destination of a connector.
type Endpoint struct {
	Kind string `json:"kind"` // such as PostgreSQL or Kafka
	Name string `json:"name,omitempty"`
}

// Kafka is the kind of an [Endpoint] that is a Kafka cluster.
const Kafka = "Kafka"

// String returns the endpoint's kind and name.
func (e Endpoint) String() string { return strings.TrimSpace(e.Kind + " " + e.Name) }

// Tracker tracks one connector. It is safe for concurrent use.
type Tracker struct {
	// NulledCount counts the values that a sink has stored as NULL because its target cannot hold them.
	NulledCount atomic.Int64
	// RemovedRows counts the rows that a sink has archived or marked deleted because the source does not have them.
	RemovedRows atomic.Int64

	// The next five fields are set before the tracker is used concurrently.
	Source      Endpoint
	Destination Endpoint
	// LagMonitor is nil if the source cannot measure its backlog.
	LagMonitor LagMonitor
	// IsShared is true if the source's partitions may be assigned to another process when it returns.
	IsShared bool
	// ListZones, unless nil, describes the time zone rules in use.
	ListZones func() []zonedata.Usage

	name string
	now  func() time.Time
	// lagMonitorMu is held by the goroutine that polls LagMonitor.
	lagMonitorMu sync.Mutex

	// mu guards the fields below.
	mu         sync.Mutex
	status     Status
	errorCount int64
	// incompleteErr is the error for a target table that lacks rows until a snapshot, or nil.
	incompleteErr error
	tables        tableStats
	delivery      deliveryState
	backlog       backlogState
}

// NewTracker returns the tracker of a connector in the state Starting.
func NewTracker(name string) *Tracker {
	return &Tracker{now: time.Now, name: name, status: Status{State: Starting}, tables: newTableStats()}
}

func (t *Tracker) withLock(action func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	action()
}

// SetState records a change of state.
func (t *Tracker) SetState(state State) { t.SetStateWithError(state, nil) }

// SetStateWithError records a change of state, and the error that caused it.
func (t *Tracker) SetStateWithError(state State, cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status = Status{state, cause}
	if cause != nil {
		t.errorCount++
	}
}

// ReportIncomplete puts a running connector in the phase Stalled with the given cause, until it is called with nil.
func (t *Tracker) ReportIncomplete(cause error) { t.withLock(func() { t.incompleteErr = cause }) }

// GetStatus returns the connector's current state.
func (t *Tracker) GetStatus() Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.status
}

// ListTopics returns the most recent topics of each table, sorted.
func (t *Tracker) ListTopics() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.tables.listTopics()
}

// ResetTopics empties the list of topics.
func (t *Tracker) ResetTopics() { t.withLock(t.tables.resetTopics) }

// SetDeliveredLSN records that a WAL source has delivered every change below lsn. That distinguishes an idle source
// from a lagging one between checkpoints, which are rare while only uncaptured tables change.
func (t *Tracker) SetDeliveredLSN(lsn envelope.LSN) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.delivery.setDeliveredLSN(lsn, t.now())
}

func (t *Tracker) cloneCheckpoint() envelope.Checkpoint {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.delivery.checkpoint)
}

func (t *Tracker) recordMeasurement(measurement LagMeasurement, requestedAt time.Time, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.backlog.measureErr = err
	if err == nil {
		t.backlog.record(measurement, t.delivery.durableLSN, requestedAt, t.now())
	}
}
