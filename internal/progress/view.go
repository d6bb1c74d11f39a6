package progress

import (
	"slices"
	"strings"
	"time"

	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/internal/zonedata"
)

const (
	// DefaultStallTimeout is how long changes may be pending with no progress before the phase is Stalled.
	DefaultStallTimeout = 30 * time.Second
	// idleTimeout is the time after the last durable change at which the phase is Idle.
	idleTimeout = 3 * time.Second
)

// Phase is a [State], or for a running connector one of the four below.
type Phase string

// The phases of a running connector.
const (
	Snapshotting Phase = "copying"
	Streaming    Phase = "streaming"
	Idle         Phase = "idle"  // nothing is pending
	Stalled      Phase = "stuck" // changes are pending with no progress, or a table needs a snapshot
)

// Phases lists every phase.
var Phases = []Phase{
	Phase(Starting), Snapshotting, Streaming, Idle, Stalled, Phase(Retrying), Phase(Failed), Phase(Paused),
	Phase(Stopped), Phase(Finished),
}

// View is the status of a connector at one moment. /status and `status --json` return its JSON.
type View struct {
	Name        string   `json:"name"`
	State       State    `json:"state"`
	Phase       Phase    `json:"phase"`
	Source      Endpoint `json:"from"`
	Destination Endpoint `json:"to"`
	// RowCount, NulledCount, RemovedRows and ErrorCount count from the start of the process.
	RowCount    int64 `json:"rows"`
	NulledCount int64 `json:"nulled"`
	RemovedRows int64 `json:"removed_rows"`
	ErrorCount  int64 `json:"errors"`
	// LagSeconds is the age of the oldest pending change, and LagBytes the size of the backlog. Nil is unknown.
	LagSeconds *float64 `json:"lag_seconds"`
	LagBytes   *int64   `json:"lag_bytes"`
	// StalledSeconds is how long changes have been pending with no progress.
	StalledSeconds float64 `json:"stalled_seconds"`
	// Snapshot sums the tables' snapshots while any is unfinished, and RemainingTableCount counts the unfinished.
	Snapshot            *Snapshot               `json:"copy,omitempty"`
	RemainingTableCount int                     `json:"tables_left,omitempty"`
	Slot                *replication.SlotStatus `json:"slot,omitempty"`
	Problems            []Problem               `json:"problems,omitempty"`
	Tables              []Table                 `json:"tables,omitempty"`
	// Zones describes the time zone rules in use.
	Zones []zonedata.Usage `json:"zones,omitempty"`
}

// IsHealthy is false if the connector is stalled, retrying or failed.
func (v *View) IsHealthy() bool {
	return v.Phase != Stalled && v.State != Retrying && v.State != Failed
}

// GetSummary returns a view without Tables. The connector is Stalled after stallTimeout without progress.
func (t *Tracker) GetSummary(stallTimeout time.Duration) View {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buildSummary(stallTimeout)
}

// GetView is [Tracker.GetSummary] with Tables, sorted by name.
func (t *Tracker) GetView(stallTimeout time.Duration) View {
	t.mu.Lock()
	view := t.buildSummary(stallTimeout)
	view.Tables = t.tables.listTables()
	t.mu.Unlock()
	slices.SortFunc(view.Tables, func(a, b Table) int { return strings.Compare(a.Name, b.Name) })
	return view
}

func (t *Tracker) buildSummary(stallTimeout time.Duration) View {
	now := t.now()
	stallDuration := t.computeStallDuration(now)
	view := View{
		Name:           t.name,
		State:          t.status.State,
		Phase:          Phase(t.status.State),
		Source:         t.Source,
		Destination:    t.Destination,
		RowCount:       t.tables.rowCount,
		NulledCount:    t.NulledCount.Load(),
		RemovedRows:    t.RemovedRows.Load(),
		ErrorCount:     t.errorCount,
		StalledSeconds: stallDuration.Round(time.Millisecond).Seconds(),
		Slot:           t.backlog.measurement.Slot,
	}
	if t.Source.Kind == Kafka && stallDuration == 0 && now.Sub(t.tables.snapshotAdvancedAt) > DefaultStallTimeout {
		t.tables.removeUnfinishedSnapshots() // no record in Kafka marks an abandoned snapshot
	}
	if t.ListZones != nil {
		view.Zones = t.ListZones()
	}
	view.Snapshot, view.RemainingTableCount = t.tables.sumSnapshots()
	isRunning := view.State == Running
	lag := max(0, t.delivery.computeLag(now, t.backlog.clockSkew),
		t.backlog.computeLag(now, t.delivery.advancedAt, isRunning))
	isLagKnown := lag > 0 || t.backlog.isKnown() || t.LagMonitor == nil && isRunning
	if isLagKnown {
		view.LagSeconds = new(lag.Round(time.Millisecond).Seconds())
	}
	if t.backlog.isKnown() {
		view.LagBytes = new(t.backlog.measurement.Bytes)
	}
	switch {
	case !isRunning:
	case stallDuration > stallTimeout || t.incompleteErr != nil:
		view.Phase = Stalled
	case view.Snapshot != nil:
		view.Phase = Snapshotting
	case lag > 0 || now.Sub(t.delivery.lastDurableAt) < idleTimeout:
		view.Phase = Streaming
	default:
		view.Phase = Idle
	}
	view.Problems = listProblems(&view, diagnostics{
		runErr:           t.status.Err,
		measureErr:       t.backlog.measureErr,
		incompleteErr:    t.incompleteErr,
		hasInFlightBatch: len(t.delivery.inFlight) > 0,
	})
	return view
}

// computeStallDuration returns how long changes have been pending with no progress.
func (t *Tracker) computeStallDuration(now time.Time) time.Duration {
	var since time.Time
	if t.backlog.isValid(t.delivery.advancedAt) {
		since = t.backlog.pendingSince
	}
	inFlight := t.delivery.inFlight
	if len(inFlight) > 0 && (since.IsZero() || inFlight[0].deliveredAt.Before(since)) {
		since = inFlight[0].deliveredAt
	}
	if since.IsZero() {
		return 0
	}
	return now.Sub(maxTime(since, t.delivery.advancedAt))
}
