package sink

import (
	"context"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/schema"
)

// writer splits write batches into runs and control events, and commits them. Its goroutine owns the session.
//
// A run is a sequence of rows that are compacted and written together. It has no control event, and for each table
// only rows whose order does not matter across write groups.
type writer struct {
	cfg          *schema.Config
	state        driver.StateStore
	catalog      *schema.Catalog
	binder       *schema.Binder
	dropDetector *schema.DropDetector
	runWriter    *runWriter
	reconciler   *reconciler
	removals     *removalReporter

	transaction transaction
	// runID identifies the run that is being collected. It starts at 1.
	runID int
}

func newWriter(ctx context.Context, cfg *Config, traits driver.Traits, session *driver.Session) (*writer, error) {
	schemaConfig := newSchemaConfig(cfg, traits)
	catalog, err := schema.LoadCatalog(ctx, schemaConfig, session)
	if err != nil {
		return nil, err
	}
	binder := schema.NewBinder(schemaConfig, catalog, session)
	eraser := schema.NewEraser(schemaConfig, catalog, session)
	removals := &removalReporter{removedRowCount: cfg.RemovedRows}
	return &writer{
		cfg:          schemaConfig,
		state:        session.State,
		catalog:      catalog,
		binder:       binder,
		dropDetector: schema.NewDropDetector(schemaConfig, catalog, cfg.ReportIncomplete),
		removals:     removals,
		runID:        1,
		runWriter: &runWriter{
			driver:       session.Writer,
			snapshots:    catalog.Snapshots,
			eraser:       eraser,
			removals:     removals,
			compactor:    compactor{mode: cfg.Mode},
			valueChecker: valueChecker{writesNull: cfg.NullUnrepresentable, nulledCount: cfg.NulledCount},
		},
		reconciler: &reconciler{
			cfg:             schemaConfig,
			tracksSnapshots: newMappingConfig(cfg, traits).TracksSnapshots,
			driver:          session.Snapshots,
			rewinder:        session.Rewinder,
			catalog:         catalog,
			binder:          binder,
			eraser:          eraser,
			removals:        removals,
		},
	}, nil
}

// allowTableRecreation durably records that the dropped tables of uncaptured rows will be written from the beginning.
func (w *writer) allowTableRecreation(ctx context.Context) error {
	isChanged, err := w.dropDetector.RemoveUncapturedMappings(ctx)
	if err != nil || !isChanged {
		return err
	}
	w.transaction.endSourceTransaction(&commitPoint{})
	return w.commitPending(ctx)
}

// writeBatches writes and commits batches until buffers.filled is closed.
func (w *writer) writeBatches(ctx context.Context, buffers doubleBuffer) error {
	for {
		var commitTimeout <-chan time.Time
		if w.transaction.hasPendingCommit() {
			commitTimeout = time.After(deferredCommitTimeout)
		}
		select {
		case <-commitTimeout:
			if err := w.commitPending(ctx); err != nil {
				return err
			}
		case batch, isOpen := <-buffers.filled:
			if !isOpen {
				return w.commitPending(ctx)
			}
			if err := w.writeBatch(ctx, batch); err != nil {
				return err
			}
			batch.reset()
			buffers.empty <- batch
		}
	}
}

func (w *writer) writeBatch(ctx context.Context, batch *writeBatch) error {
	rows := batch.buffer.Rows
	start := 0
	for _, point := range batch.commitPoints {
		// A split source transaction is committed as soon as it ends, so that a later error cannot roll it back.
		endsSplitTransaction := w.transaction.isMidSourceTransaction()
		w.transaction.endSourceTransaction(point)
		if point != batch.getLastCommitPoint() && !endsSplitTransaction {
			continue
		}
		if err := w.writeRows(ctx, rows[start:point.rowCount], batch.deadLetter); err != nil {
			return err
		}
		start = point.rowCount
		if w.canDeferCommit(batch) {
			continue
		}
		if err := w.commitPending(ctx); err != nil {
			return err
		}
	}
	if start == len(rows) {
		return nil
	}
	w.transaction.openSourceTransaction()
	return w.writeRows(ctx, rows[start:], batch.deadLetter)
}

func (w *writer) canDeferCommit(batch *writeBatch) bool {
	rows := batch.buffer.Rows
	isIdempotent := w.cfg.Traits.AppendOnly && len(rows) > 0 && rows[0].IsDeduplicable()
	return isIdempotent && w.transaction.canDeferCommit(batch.buffer.GetByteCount(), time.Now())
}

// commitPending commits the source transactions that have ended, if there are any.
func (w *writer) commitPending(ctx context.Context) error {
	if !w.transaction.hasPendingCommit() {
		return nil
	}
	point := w.transaction.pending
	if err := w.state.Commit(ctx, point.checkpoint); err != nil {
		return err
	}
	w.removals.reportCommitted(ctx)
	for _, onDurable := range point.onDurable {
		onDurable()
	}
	w.transaction.markCommitted(time.Now())
	return nil
}

// prepareTables creates the tables that rows need, before any row is written. Without transactional DDL it also alters
// them.
func (w *writer) prepareTables(ctx context.Context, rows []*schema.Row) error {
	for _, row := range rows {
		if schema.IsBound(row) || !w.cfg.NeedsTable(row) {
			continue
		}
		table, err := w.catalog.ResolveRowTable(ctx, row)
		if err == nil && (!table.Exists() || !w.cfg.Traits.TransactionalDDL) {
			err = w.binder.BindRow(ctx, row)
		}
		if err != nil {
			return row.WithRecordContext(err)
		}
	}
	return nil
}

// writeRows writes rows in runs, and applies the control events between the runs.
func (w *writer) writeRows(ctx context.Context, rows []*schema.Row, deadLetter deadLetterFunc) error {
	rows, err := w.dropDetector.FilterRows(ctx, rows)
	if err != nil {
		return err
	}
	if err := w.prepareTables(ctx, rows); err != nil {
		return err
	}
	runStart := 0
	flushRun := func(end int) error {
		run := rows[runStart:end]
		runStart = end
		w.runID++
		return w.runWriter.writeOrBisect(ctx, run, deadLetter)
	}
	for index, row := range rows {
		switch table := row.State.Table; {
		case index < runStart: // applied with the previous control event
		case row.Op.IsControl():
			err = flushRun(index)
			if err == nil {
				runStart = index + countAtomicEvents(rows[index:])
				err = w.applyControlEvents(ctx, rows[index:runStart])
			}
		case table == nil || table.ActiveSchema != row.State:
			err = w.activateSchema(ctx, row, func() error { return flushRun(index) })
		default:
			table.LastRunID = w.runID
		}
		if err != nil {
			return row.WithRecordContext(err)
		}
	}
	return flushRun(len(rows))
}

// activateSchema makes row's schema the active one of its table. If the run has rows of the table that cannot be
// written together with row, it calls flushRun first.
func (w *writer) activateSchema(ctx context.Context, row *schema.Row, flushRun func() error) error {
	table, err := w.catalog.ResolveRowTable(ctx, row)
	if err != nil {
		return err
	}
	canJoinRun := schema.IsBound(row) && table.ActiveSchema != nil &&
		canShareRun(table.ActiveSchema.Group, row.State.Group)
	if table.LastRunID == w.runID && !canJoinRun {
		if err := flushRun(); err != nil {
			return err
		}
	}
	if !schema.IsBound(row) {
		if err := w.binder.BindRow(ctx, row); err != nil {
			return err
		}
	}
	table.ActiveSchema = row.State
	table.LastRunID = w.runID
	return w.catalog.MarkWritten(ctx, row.State.Mapping)
}

// canShareRun reports whether the rows of two write groups of one table can be in the same run.
func canShareRun(a, b *schema.WriteGroup) bool {
	isKeylessInsert := func(group *schema.WriteGroup) bool {
		binding := group.Change.Binding
		return binding != nil && binding.RowSchema.Strategy == driver.StrategyInsert &&
			len(binding.RowSchema.KeyIndexes) == 0
	}
	return a == b || isKeylessInsert(a) && isKeylessInsert(b)
}

// countAtomicEvents returns the number of control events that are applied together with rows[0]: all consecutive
// truncates of one source transaction, because their tables may reference each other.
func countAtomicEvents(rows []*schema.Row) int {
	first := rows[0]
	if first.Op != envelope.ControlTruncate || first.Position.IsZero() {
		return 1
	}
	count := 1
	for count < len(rows) && rows[count].Op == first.Op && rows[count].Position.LSN == first.Position.LSN {
		count++
	}
	return count
}

func (w *writer) applyControlEvents(ctx context.Context, events []*schema.Row) error {
	for _, event := range events {
		if !w.cfg.NeedsTable(event) || schema.IsBound(event) {
			continue
		}
		if err := w.binder.BindRow(ctx, event); err != nil {
			return event.WithRecordContext(err)
		}
	}
	switch first := events[0]; {
	case first.Op == envelope.ControlSnapshotBegin:
		return w.reconciler.beginSnapshot(ctx, first)
	case first.Op == envelope.ControlSnapshotEnd:
		return w.reconciler.endSnapshot(ctx, first)
	case w.cfg.IgnoreTruncates || first.Control.IsReplaced:
		return nil
	}
	return w.reconciler.truncateTables(ctx, events)
}
