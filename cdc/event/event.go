package event

import (
	"github.com/jackc/pglogrepl"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/pgoutput"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
)

// Kind is the type of an [Event].
type Kind uint8

// The event kinds.
const (
	KindChange Kind = iota
	KindBegin
	KindCommit
	KindTruncate
	KindMessage
	KindHeartbeat
	// KindSnapshotTruncate empties a table without a key before its snapshot, whose rows could not be merged.
	KindSnapshotTruncate
	KindSnapshotBegin
	KindSnapshotRows
	KindSnapshotEnd
)

// Event is an undecoded element of a batch.
type Event struct {
	Kind Kind
	// Op is set for [KindChange].
	Op envelope.Op
	// IsSuppressed is true if the event produces no record, because it was delivered earlier or is deferred.
	IsSuppressed     bool
	IsDuringSnapshot bool
	Position         envelope.Position
	LSN              envelope.LSN
	Plan             *Plan
	// Data holds the tuples of a change, or a Begin message followed by any Origin message.
	Data    []byte
	Message *pglogrepl.LogicalDecodingMessage
	// Table is set if the event produces a control event, which carries the table's retention.
	Table *state.Table
	// Snapshot is set for the snapshot kinds, and Rows for [KindSnapshotRows].
	Snapshot *Snapshot
	Rows     *Rows
}

// Snapshot is what the records of one table snapshot have in common.
type Snapshot struct {
	TimeMicros    int64
	Xmin          sourcedb.FullXID
	Cause         envelope.SnapshotCause
	IsIncremental bool
	// Columns holds all columns of the table, whether or not they are published.
	Columns []catalog.Attribute
}

// Rows is a sequence of snapshot rows in pgoutput's tuple format.
type Rows struct {
	Data  []byte
	Count int
	// AreMissingKeys is true if the tuples are requested keys that have no row. Each produces a delete.
	AreMissingKeys bool

	IsFirstOfTable, IsLastOfTable, IsFirstOfRun, IsLastOfRun bool
}

// Append adds the row of a query. A nil field is NULL.
func (r *Rows) Append(fields [][]byte) {
	r.Data = pgoutput.AppendTuple(r.Data, fields)
	r.Count++
}

// getMarker returns source.snapshot for the row at index, by Debezium's precedence.
func (r *Rows) getMarker(index int, isIncremental bool) string {
	isFirst := index == 0
	isLast := index == r.Count-1
	switch {
	case isIncremental:
		return "incremental"
	case isLast && r.IsLastOfRun:
		return "last"
	case isFirst && r.IsFirstOfRun:
		return "first"
	case isLast && r.IsLastOfTable:
		return "last_in_data_collection"
	case isFirst && r.IsFirstOfTable:
		return "first_in_data_collection"
	}
	return "true"
}

// Queue holds the content of the next batch.
type Queue struct {
	Events []Event
	// HasOutput is true if the batch must be delivered, as when one of Events produces a record.
	HasOutput bool
	Progress  []envelope.SnapshotProgress

	arena envelope.Arena
}

// Add appends an event.
func (q *Queue) Add(e Event) {
	q.Events = append(q.Events, e)
	q.HasOutput = q.HasOutput || !e.IsSuppressed
}

// AddProgress appends a snapshot's progress, or replaces the last one if that is of the same table.
func (q *Queue) AddProgress(progress envelope.SnapshotProgress) {
	if last := len(q.Progress) - 1; last >= 0 && q.Progress[last].Table == progress.Table {
		q.Progress = q.Progress[:last]
	}
	q.Progress = append(q.Progress, progress)
}

// Concat joins two messages in memory that is valid until Reset.
func (q *Queue) Concat(first, second []byte) []byte {
	joined := q.arena.Bytes(len(first) + len(second))[:0]
	return append(append(joined, first...), second...)
}

// Reset empties the queue.
func (q *Queue) Reset() {
	clear(q.Events)
	q.Events = q.Events[:0]
	q.HasOutput = false
	q.Progress = nil
	q.arena.Reset()
}
