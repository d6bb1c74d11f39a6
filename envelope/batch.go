package envelope

import "context"

// Source produces batches, starting after the checkpoint from, which is empty on a first run. It calls deliver from one
// goroutine at a time, and returns deliver's error unchanged. It returns nil when it has nothing more to produce, and
// no goroutine outlives the call.
//
// A destination calls the source with its stored checkpoint. After a retryable error, both are restarted.
type Source func(ctx context.Context, from Checkpoint, deliver DeliverFunc) error

// DeliverFunc takes a batch. It may return before the batch is durable, and keeps none of the batch's records.
type DeliverFunc func(*Batch) error

// Checkpoint is a source's position, as named entries that only the source interprets. A destination stores the entries
// in the same transaction as the records that precede them.
type Checkpoint map[string]string

// Batch holds the records that arrived while the previous batch was being committed, up to a limit in bytes.
type Batch struct {
	// ForEach decodes the records one at a time, in order, from bytes that the batch owns until the DeliverFunc
	// returns. It is called exactly once, and stops at the first error.
	ForEach func(yield func(*Record) error) error
	// Checkpoint holds the checkpoint entries that this batch changes.
	Checkpoint Checkpoint
	// IsMidTransaction is true if the batch ends inside a source transaction, which the next batch continues.
	IsMidTransaction bool
	// OnDurable, unless nil, is called once the batch will survive a crash: in order, from any goroutine,
	// possibly after the source has returned. It must not block.
	OnDurable func()
	// DeadLetter, unless nil, durably writes a rejected record to the dead-letter topic, so that processing continues.
	// It may be called from any goroutine until the batch is durable.
	DeadLetter func(ctx context.Context, from Coordinates, stage Stage, cause error) error
	// Snapshots lists the tables whose snapshot this batch advances.
	Snapshots []SnapshotProgress
}

// Stage names the step at which a record was rejected, as Kafka Connect's dead-letter headers do.
type Stage string

// The stages.
const (
	StageKeyConverter   Stage = "KEY_CONVERTER"
	StageValueConverter Stage = "VALUE_CONVERTER"
	StageTransformation Stage = "TRANSFORMATION"
	StageWrite          Stage = "TASK_PUT"
)

// SnapshotProgress is the progress of one table's snapshot.
type SnapshotProgress struct {
	Table         string
	RowCount      int64 // sent so far
	TotalRowCount int64 // an estimate until IsDone
	IsDone        bool
}
