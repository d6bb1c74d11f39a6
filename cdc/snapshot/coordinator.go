package snapshot

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/cdc/event"
	"github.com/walclock/walclock/cdc/pgoutput"
	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/pgclient"
)

// maxDeliveryRows ends a batch of snapshot rows, and so bounds what is sent again after a crash.
const maxDeliveryRows = 100_000

// RunState is the state of a [Coordinator]. It is not stored: after a restart, the tables' phases lead to a new run.
//
//	Idle                    --WaitForTransactions-->  WaitingForTransactions
//	WaitingForTransactions  --TryOpenRun----------->  WaitingForLSN, or Idle if no snapshot or lock was obtained
//	Idle                    --StartRunWithSlot----->  Reading, or Idle if no lock was obtained
//	WaitingForLSN           --AdvanceTo------------>  Reading, or Idle if no table remains
//	Reading                 --DeliverRows---------->  Idle, after the last row
type RunState uint8

// The states of a snapshot run.
const (
	// RunIdle has no run.
	RunIdle RunState = iota
	// RunWaitingForTransactions waits for the open transactions that would block the export of a snapshot.
	RunWaitingForTransactions
	// RunWaitingForLSN holds a snapshot and locks, and waits for the stream to reach the snapshot's LSN.
	RunWaitingForLSN
	// RunReading reads the tables, whose changes are deferred.
	RunReading
)

// SchemaSource provides the current catalog.
type SchemaSource interface {
	// Refresh applies any DDL that has committed to the tables' states.
	Refresh(context.Context) error
	// GetCompiler returns a compiler for the catalog of the last Refresh.
	GetCompiler() event.Compiler
}

// Coordinator runs one snapshot run at a time, and performs the handover of its tables to the stream.
type Coordinator struct {
	Config      *settings.Config
	Log         *zerolog.Logger
	Lifecycle   *state.Lifecycle
	Tables      *state.Registry
	Checkpoints *state.Tracker
	Schemas     SchemaSource
	Queue       *event.Queue

	runState RunState
	// run is set in RunWaitingForLSN and RunReading.
	run *run
	// failedAttemptCount counts the consecutive calls of TryOpenRun that have opened no run.
	failedAttemptCount int
}

// GetState returns the state of the current run.
func (c *Coordinator) GetState() RunState { return c.runState }

// HasRun reports whether the state is [RunWaitingForLSN] or [RunReading].
func (c *Coordinator) HasRun() bool { return c.run != nil }

// NeedsRun reports whether a run should be opened. The catch-up of the previous run must end first.
func (c *Coordinator) NeedsRun() bool {
	return !c.HasRun() && !c.Checkpoints.Current.HasCatchUpCursor() && c.Tables.NeedsSnapshotRun()
}

// IsReadingAllTables reports whether every change in the stream would be deferred.
func (c *Coordinator) IsReadingAllTables() bool {
	return c.runState == RunReading && len(c.run.snapshots) >= c.Tables.Len()
}

// WaitForTransactions leaves [RunIdle]. The caller waits for backoff, then for the transactions that are open at that
// time, and then calls TryOpenRun.
func (c *Coordinator) WaitForTransactions() (backoff time.Duration) {
	c.runState = RunWaitingForTransactions
	return time.Duration(min(c.failedAttemptCount, 30)) * sourcedb.MaxStreamPause
}

// TryOpenRun exports a snapshot with a temporary slot, and opens a run on it. The caller does not scan the stream
// meanwhile, so the stream cannot pass the snapshot's LSN.
func (c *Coordinator) TryOpenRun(ctx context.Context) error {
	c.runState = RunIdle
	if err := c.Schemas.Refresh(ctx); err != nil {
		return err
	}
	conn, err := settings.NewDialer(c.Config).Connect(ctx, pgoutput.WithReplication)
	if err != nil {
		return err
	}
	defer conn.Close()
	exportContext, cancel := context.WithTimeout(ctx, 2*sourcedb.MaxStreamPause<<min(c.failedAttemptCount, 8))
	defer cancel()
	exported, err := replication.ExportSnapshot(exportContext, conn)
	if err == nil {
		err = c.openRun(ctx, exported)
	} else if ctx.Err() == nil && exportContext.Err() != nil {
		err = nil // a transaction has stayed open
	}
	c.failedAttemptCount++
	if c.HasRun() {
		c.failedAttemptCount = 0
	}
	return err
}

// StartRunWithSlot opens a run on the snapshot of a new slot, and starts reading.
func (c *Coordinator) StartRunWithSlot(ctx context.Context, exported replication.ExportedSnapshot) error {
	if err := c.openRun(ctx, exported); err != nil || !c.HasRun() {
		return err
	}
	c.run.isInitial = !c.Lifecycle.HasCheckpoint
	return c.startReading()
}

// openRun moves to [RunWaitingForLSN], unless no table is ready. The catalog must have been refreshed just before the
// snapshot was exported.
func (c *Coordinator) openRun(ctx context.Context, exported replication.ExportedSnapshot) error {
	r := newRun(exported.LSN, c.Config, c.Schemas.GetCompiler().Catalog, c.Tables)
	if len(r.snapshots) == 0 {
		return nil
	}
	err := c.prepareRun(ctx, r, exported.Name)
	if err == nil && len(r.snapshots) > 0 {
		c.run = r
		c.runState = RunWaitingForLSN
		return nil
	}
	r.close()
	if sourcedb.IsLockConflict(err) {
		c.Log.Warn().Str("reason", pgclient.SafeMessage(err)).Msg("could not lock the tables of a snapshot; retrying")
		return nil
	}
	return err
}

func (c *Coordinator) prepareRun(ctx context.Context, r *run, snapshotName string) error {
	lockTimeout := c.Config.Snapshot.LockTimeout
	if c.Lifecycle.IsRunning {
		lockTimeout = min(lockTimeout, sourcedb.MaxStreamPause)
	}
	if err := r.importSnapshot(ctx, c.Config, snapshotName, lockTimeout); err != nil {
		return err
	}
	if err := c.Schemas.Refresh(ctx); err != nil {
		return err
	}
	// A table that was altered before it was locked may appear empty, or different, under the snapshot.
	r.snapshots = slices.DeleteFunc(r.snapshots, func(snapshot *tableSnapshot) bool {
		return snapshot.table.IsDropped() || !reflect.DeepEqual(&snapshot.table.Schema, snapshot.query.schema)
	})
	return r.loadMetadata(ctx, c.Schemas.GetCompiler())
}

// AdvanceTo starts reading if a run waits for an LSN up to lsn. Every commit below lsn has been scanned, and none
// above.
func (c *Coordinator) AdvanceTo(lsn envelope.LSN) error {
	if c.runState == RunWaitingForLSN && lsn >= c.run.lsn {
		return c.startReading()
	}
	return nil
}

// startReading moves to [RunReading]. Later changes of the run's tables are deferred until it ends.
func (c *Coordinator) startReading() error {
	r := c.run
	r.snapshots = slices.DeleteFunc(r.snapshots, func(snapshot *tableSnapshot) bool {
		pending := snapshot.table.PendingSnapshot
		return snapshot.table.IsDropped() || pending != nil && pending.MinLSN > r.lsn
	})
	if len(r.snapshots) == 0 {
		c.Close()
		return nil
	}
	c.Checkpoints.BeginDeferring(r.lsn)
	for _, snapshot := range r.snapshots {
		if err := c.startTableSnapshot(snapshot); err != nil {
			return err
		}
	}
	r.workers = startWorkers(r.conns, r.snapshots, c.Config.Snapshot.MaxRowsPerSecond)
	c.runState = RunReading
	return nil
}

func (c *Coordinator) startTableSnapshot(snapshot *tableSnapshot) (err error) {
	r := c.run
	t := snapshot.table
	query := snapshot.query
	query.plan, err = c.Schemas.GetCompiler().Compile(t.Name, query.schema)
	if err != nil {
		return err
	}
	isResumed := t.StartSnapshot(r.xmin, query.plan.HasKey(), query.canReadSystemColumns())
	c.Tables.MarkDirty(t)
	snapshot.initial = *t.ActiveSnapshot
	snapshot.metadata = &event.Snapshot{
		TimeMicros: r.timeMicros, Xmin: r.xmin, Columns: query.relation.Columns,
		Cause: snapshot.initial.Cause, IsIncremental: snapshot.initial.IsIncremental,
	}
	c.Log.Info().Stringer("table", t.Name).Bool("resumed", isResumed).
		Int64("estimated_rows", snapshot.estimatedRowCount).Msg("snapshot started")
	c.Queue.AddProgress(snapshot.getProgress(false))
	if !query.plan.HasKey() && !r.isInitial {
		c.Queue.Add(r.newEvent(event.KindSnapshotTruncate, snapshot, 2))
	}
	if !isResumed && snapshot.isFull() {
		c.Queue.Add(r.newEvent(event.KindSnapshotBegin, snapshot, 1))
	}
	return nil
}

// Ready returns a channel that has a token when DeliverRows may find rows. The state must be [RunReading].
func (c *Coordinator) Ready() <-chan struct{} { return c.run.workers.output.ready }

// DeliverRows queues the rows that the workers have read, and calls flush to deliver each batch of them.
// If mustReplay is true, the run has ended and the slot must be read again for the deferred changes.
func (c *Coordinator) DeliverRows(flush func(mustReplay bool) error) error {
	for remaining := c.run.workers.output.take(); len(remaining) > 0 && c.HasRun(); {
		batchCount := 0
		for rowCount := 0; batchCount < len(remaining) && rowCount < maxDeliveryRows; batchCount++ {
			rowCount += remaining[batchCount].rows.Count
		}
		batches := remaining[:batchCount]
		remaining = remaining[batchCount:]
		mustReplay, err := c.queueBatches(batches)
		if err != nil {
			return err
		}
		if err := flush(mustReplay); err != nil {
			return err
		}
		for _, batch := range batches {
			batch.release()
		}
	}
	return nil
}

func (c *Coordinator) queueBatches(batches []*rowBatch) (mustReplay bool, err error) {
	lastSnapshot := c.run.snapshots[len(c.run.snapshots)-1]
	for _, batch := range batches {
		if batch.err != nil {
			if err := c.abandonTableSnapshot(batch.snapshot, batch.err); err != nil {
				return false, err
			}
			return c.endRun(), nil
		}
		c.queueBatch(batch)
		if batch.endsTable && batch.snapshot == lastSnapshot {
			return c.endRun(), nil
		}
	}
	return false, nil
}

func (c *Coordinator) queueBatch(batch *rowBatch) {
	snapshot := batch.snapshot
	t := snapshot.table
	if batch.rows.Count > 0 {
		rowsEvent := c.run.newEvent(event.KindSnapshotRows, snapshot, batch.rows.Count)
		rowsEvent.Rows = &batch.rows
		c.Queue.Add(rowsEvent)
	}
	progress := t.ActiveSnapshot
	progress.NextPage = max(progress.NextPage, batch.nextPage)
	progress.RowCount += int64(batch.rows.Count)
	c.Queue.AddProgress(snapshot.getProgress(batch.endsTable))
	c.Tables.MarkDirty(t)
	if !batch.endsTable {
		return
	}
	if snapshot.isFull() {
		c.Queue.Add(c.run.newEvent(event.KindSnapshotEnd, snapshot, 1))
	}
	c.Log.Info().Stringer("table", t.Name).Int64("rows", progress.RowCount).Msg("snapshot finished")
	t.EndSnapshot()
}

// abandonTableSnapshot ends a snapshot whose condition has failed with readErr, which would recur after a restart.
// Unless only signals have requested it, a full snapshot replaces it. Any other readErr is returned.
func (c *Coordinator) abandonTableSnapshot(snapshot *tableSnapshot, readErr error) error {
	t := snapshot.table
	switch {
	case !pgclient.IsStatementError(readErr):
		return fmt.Errorf("read table %s: %w", t.Name, readErr)
	case snapshot.query.override != "":
		return sourcedb.ClassifyConfigSQLError(selectOverridesKey, readErr)
	case snapshot.initial.SelectsAllRows():
		err := sourcedb.ClassifyError(readErr)
		if fatal, ok := errors.AsType[*errs.FatalError](err); ok {
			fatal.Table = t.Name.String()
		}
		return err
	}
	message := "a snapshot's condition has failed, so the requested snapshot is abandoned"
	if !snapshot.initial.IsFromSignal {
		message = "a snapshot's condition has failed, so the whole table will be read"
		t.RequestSnapshot(0, state.RowFilter{Cause: envelope.SnapshotAutomatic})
	}
	c.Log.Error().Stringer("table", t.Name).Str("reason", pgclient.SafeMessage(readErr)).Msg(message)
	t.EndSnapshot()
	c.Tables.MarkDirty(t)
	return nil
}

// endRun moves from [RunReading] to [RunIdle], and lets the run's tables catch up.
func (c *Coordinator) endRun() (mustReplay bool) {
	c.Close()
	return c.Checkpoints.EndDeferring()
}

// Close releases the connections of the current run, if there is one, and moves to [RunIdle].
func (c *Coordinator) Close() {
	if c.HasRun() {
		c.run.close()
	}
	c.run = nil
	c.runState = RunIdle
}
