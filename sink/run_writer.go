package sink

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/timeutil"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/schema"
)

// runWriter compacts and writes a run of bound rows, and isolates the rows that the target rejects.
type runWriter struct {
	driver       driver.RowWriter
	snapshots    *schema.SnapshotStore
	eraser       *schema.Eraser
	removals     *removalReporter
	compactor    compactor
	valueChecker valueChecker

	// groups and changes are reused by each write.
	groups  []*schema.WriteGroup
	changes []*driver.Change
}

// writeOrBisect writes rows together, or each half in turn after a row error. Bisection also resolves errors that only
// compaction's reordering has caused, such as a row written before the row that it references.
func (w *runWriter) writeOrBisect(ctx context.Context, rows []*schema.Row, deadLetter deadLetterFunc) error {
	if len(rows) == 0 {
		return nil
	}
	err := w.writeCompacted(ctx, rows)
	rowErr, isRowError := errors.AsType[*driver.RowError](err)
	if !isRowError {
		return schema.ClassifyWriteError(err, rows)
	}
	middle := (len(rows) + 1) / 2
	if middle < len(rows) && rows[middle].IsJoined {
		middle-- // joined rows come from one change, and are not separated
	}
	switch isSingleChange := middle == 0 || middle == len(rows); {
	case isSingleChange && rowErr.MayBeTransient:
		return w.retryRows(ctx, rows, deadLetter)
	case isSingleChange:
		return rejectRows(ctx, rows, deadLetter, rowErr.Fatal)
	}
	if err := w.writeOrBisect(ctx, rows[:middle], deadLetter); err != nil {
		return err
	}
	return w.writeOrBisect(ctx, rows[middle:], deadLetter)
}

// rowRetryDelays holds the delay before each retry of a row whose error may be transient.
var rowRetryDelays = []time.Duration{100 * time.Millisecond, 500 * time.Millisecond, 2 * time.Second}

func (w *runWriter) retryRows(ctx context.Context, rows []*schema.Row, deadLetter deadLetterFunc) (err error) {
	for _, delay := range rowRetryDelays {
		if err := timeutil.Sleep(ctx, delay); err != nil {
			return err
		}
		err = w.writeCompacted(ctx, rows)
		rowErr, isRowError := errors.AsType[*driver.RowError](err)
		if !isRowError {
			return err
		}
		if !rowErr.MayBeTransient {
			return rejectRows(ctx, rows, deadLetter, rowErr.Fatal)
		}
	}
	return rows[len(rows)-1].WithRecordContext(err)
}

// rejectRows dead-letters the records of rows, or returns cause if deadLetter is nil.
func rejectRows(ctx context.Context, rows []*schema.Row, deadLetter deadLetterFunc, cause *errs.FatalError) error {
	rejection := rows[len(rows)-1].WithRecordContext(cause)
	if deadLetter == nil {
		return rejection
	}
	for index, row := range rows {
		if index > 0 && row.Coordinates == rows[index-1].Coordinates {
			continue
		}
		if err := deadLetter(ctx, row.Coordinates, envelope.StageWrite, rejection); err != nil {
			return err
		}
	}
	return nil
}

func (w *runWriter) writeCompacted(ctx context.Context, rows []*schema.Row) error {
	w.groupRows(rows)
	defer w.releaseLargeSlices()
	w.compactor.reset()
	w.changes = w.changes[:0]
	for _, group := range w.groups {
		if err := w.buildChange(ctx, group); err != nil {
			return err
		}
		w.changes = append(w.changes, &group.Change)
	}
	slices.SortStableFunc(w.changes, func(a, b *driver.Change) int {
		return cmp.Compare(a.Prepared.GetWriteOrder(), b.Prepared.GetWriteOrder())
	})
	if err := w.driver.Write(ctx, w.changes); err != nil {
		return err
	}
	for _, group := range w.groups {
		w.removals.addRemovals(group.Change.Removal)
	}
	for _, group := range w.groups {
		if err := w.eraser.EraseWrittenRows(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

// groupRows sets w.groups and their PendingRows. It omits deletes from tables that do not exist.
func (w *runWriter) groupRows(rows []*schema.Row) {
	for _, group := range w.groups {
		group.PendingRows = group.PendingRows[:0]
	}
	w.groups = w.groups[:0]
	for _, row := range rows {
		group := row.State.Group
		if group.Table == nil {
			continue
		}
		if len(group.PendingRows) == 0 {
			w.groups = append(w.groups, group)
		}
		group.PendingRows = append(group.PendingRows, row)
	}
}

// buildChange sets group.Change from group.PendingRows.
func (w *runWriter) buildChange(ctx context.Context, group *schema.WriteGroup) error {
	change := &group.Change
	change.Deletes = change.Deletes[:0]
	change.Rows = change.Rows[:0]
	change.Snapshot = w.snapshots.Find(group.SourceID)
	change.Removal = nil
	if err := w.compactor.compactRows(change, group.PendingRows); err != nil {
		return err
	}
	if slices.ContainsFunc(change.Deletes, (*driver.Row).IsSnapshotDelete) {
		change.Removal = &driver.Removal{Table: group.Table, Archive: true}
	}
	return w.valueChecker.checkValues(ctx, group)
}

// releaseLargeSlices frees long row slices. Otherwise each of many tables would keep the capacity for a whole batch.
func (w *runWriter) releaseLargeSlices() {
	const maxRetainedRows = 256
	for _, group := range w.groups {
		if cap(group.PendingRows) > maxRetainedRows {
			group.PendingRows = nil
			group.Change.Rows = nil
			group.Change.Deletes = nil
		}
	}
}
