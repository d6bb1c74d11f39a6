package relational

import (
	"context"
	"errors"
	"slices"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

// conflictStrategy selects how a write avoids unique violations. Each is slower than the previous one, and is tried
// after that has failed.
type conflictStrategy uint8

const (
	// conflictInsertFirst inserts the rows that are expected to be new.
	conflictInsertFirst conflictStrategy = iota
	// conflictUpsert upserts them.
	conflictUpsert
	// conflictReinsert deletes the changed rows and inserts them again, so that rows can swap unique values.
	conflictReinsert
)

const (
	// fallbackWriteCount is the number of writes that upsert after an insert has failed, as in a resumed snapshot.
	fallbackWriteCount = 8
	// minSeparateInsertRows is the row count from which an insert statement of their own saves time.
	minSeparateInsertRows = 64
)

// rowWriter implements [driver.RowWriter]. It chooses and orders the statements of a write.
type rowWriter struct {
	mode       driver.Mode
	tx         *transaction
	binder     *binder
	statements *statementRunner
	archiver   *archiver
	staleKeys  *staleKeyTracker
	watchdog   *watchdog
}

func (w *rowWriter) Bind(ctx context.Context, binding *driver.Binding) error {
	plan, err := w.binder.compilePlan(ctx, binding)
	if err != nil {
		return err
	}
	binding.Prepared = plan
	return nil
}

func (w *rowWriter) Write(ctx context.Context, changes []*driver.Change) error {
	if len(changes) == 0 {
		return nil
	}
	return w.watchdog.run(ctx, "write rows", func(ctx context.Context) error {
		strategy := conflictInsertFirst
		for {
			failed, err := w.writeAtomically(ctx, changes, strategy)
			if _, isUniqueViolation := errors.AsType[*UniqueViolation](err); !isUniqueViolation {
				return err
			}
			plan := getWritePlan(failed.Binding)
			switch {
			case strategy == conflictInsertFirst && plan.canInsertFirst(failed):
				strategy = conflictUpsert
				plan.fallbackCount = fallbackWriteCount
			case strategy < conflictReinsert && plan.HasOtherUniqueIndex && plan.canReinsert():
				strategy = conflictReinsert
			default:
				return err
			}
		}
	})
}

// writeAtomically writes all of changes, or after a [driver.RowError] none of them.
func (w *rowWriter) writeAtomically(
	ctx context.Context, changes []*driver.Change, strategy conflictStrategy,
) (failed *driver.Change, err error) {
	if err := w.tx.setSavepoint(ctx); err != nil {
		return nil, err
	}
	failed, err = w.writeInDependencyOrder(ctx, changes, strategy)
	if unclassified, ok := errors.AsType[*UnclassifiedError](err); ok {
		fatal := errs.SQLTargetWriteFailed.Errorf("the write of the row fails repeatedly (%s)", unclassified.Code).
			WithRemedy("find the error in the target's log and remove its cause")
		err = &driver.RowError{Fatal: fatal, MayBeTransient: true}
	}
	if _, isRowError := errors.AsType[*driver.RowError](err); isRowError {
		if err := w.tx.rollBackToSavepoint(ctx); err != nil {
			return nil, err
		}
	}
	return failed, err
}

// writeInDependencyOrder writes referenced rows before the rows that reference them, and deletes them after.
func (w *rowWriter) writeInDependencyOrder(
	ctx context.Context, changes []*driver.Change, strategy conflictStrategy,
) (failed *driver.Change, err error) {
	for _, change := range changes {
		if change.Removal != nil && w.mode == driver.ModeMirror {
			if err := w.archiver.archiveSnapshotDeletes(ctx, change); err != nil {
				return change, err
			}
		}
		if err := checkCascades(change); err != nil {
			return change, err
		}
		if err := w.writeChange(ctx, change, strategy); err != nil {
			return change, err
		}
	}
	for _, change := range slices.Backward(changes) {
		plan := getWritePlan(change.Binding)
		if !plan.defersDeletes() || len(change.Deletes) == 0 {
			continue
		}
		if err := w.statements.deleteByKey(ctx, plan, change.Deletes); err != nil {
			return change, err
		}
	}
	return nil, nil
}

// checkCascades fails if the delete of a changed key would cascade to rows that still exist in the source.
func checkCascades(change *driver.Change) error {
	isKeyChange := func(row *driver.Row) bool { return row.IsKeyChange }
	if !getWritePlan(change.Binding).Properties.HasCascades || !slices.ContainsFunc(change.Deletes, isKeyChange) {
		return nil
	}
	return errs.SQLTargetCascadeActive.
		Errorf("the key of a row in %s has changed, and deleting the old key would cascade to the rows that "+
			"reference it",
			change.Table.Name).
		WithRemedy("GRANT SET ON PARAMETER session_replication_role to the sink's user, " +
			"or drop the foreign key in the target")
}

func (w *rowWriter) writeChange(ctx context.Context, change *driver.Change, strategy conflictStrategy) error {
	plan := getWritePlan(change.Binding)
	insertsFirst := strategy == conflictInsertFirst && plan.canInsertFirst(change)
	plan.fallbackCount = max(0, plan.fallbackCount-1)
	groups := groupRows(plan.strategy, change.Rows, insertsFirst)
	needsReinsert := plan.hasImmutableValueColumn() || strategy == conflictReinsert && plan.HasOtherUniqueIndex

	var err error
	runStep := func(rows []*driver.Row, step func(context.Context, *WritePlan, []*driver.Row) error) {
		if err == nil && len(rows) > 0 {
			err = step(ctx, plan, rows)
		}
	}
	runStep(groups.carried, w.statements.saveCarriedRows)
	switch {
	case plan.strategy == driver.StrategyKeyless:
		runStep(change.Deletes, w.statements.conn.Bulk.DeleteEqual)
	case plan.strategy == driver.StrategyHistory:
		runStep(listVersionsToClose(change, insertsFirst), w.statements.closeVersions)
	case !plan.defersDeletes():
		runStep(change.Deletes, w.statements.deleteByKey)
	}
	if needsReinsert && plan.canReinsert() {
		runStep(slices.Concat(groups.requiredUpdates, groups.optionalUpdates, groups.upserts), w.statements.reinsert)
	}
	runStep(groups.requiredUpdates, w.statements.updateRequired)
	runStep(groups.optionalUpdates, w.statements.updateExisting)
	runStep(groups.upserts, w.statements.upsert)
	runStep(groups.inserts, w.statements.conn.Bulk.Insert)
	runStep(groups.carried, w.statements.writeCarriedRows)
	plan.writtenRowCount += len(change.Rows)
	if err != nil || change.Snapshot == nil || len(change.Rows) == 0 {
		return err
	}
	return w.staleKeys.markWritten(ctx, change.Snapshot, plan, change.Rows)
}

// rowGroups holds a change's rows by the statement that writes them.
type rowGroups struct {
	inserts, upserts []*driver.Row
	// requiredUpdates must exist in the target. optionalUpdates are skipped if they do not.
	requiredUpdates, optionalUpdates []*driver.Row
	// carried holds the partial rows whose unknown values are carried over from a row that the same change removes.
	carried []*driver.Row
}

func groupRows(strategy driver.WriteStrategy, rows []*driver.Row, insertsFirst bool) (groups rowGroups) {
	if strategy == driver.StrategyInsert || strategy == driver.StrategyKeyless {
		return rowGroups{inserts: rows}
	}
	for _, row := range rows {
		group := &groups.upserts
		switch {
		case row.IsPartial && (row.OldKey != nil || strategy == driver.StrategyHistory):
			group = &groups.carried
		case strategy == driver.StrategyUpdate || row.IsPartial && row.SkipIfMissing:
			group = &groups.optionalUpdates
		case row.IsPartial:
			group = &groups.requiredUpdates
		case strategy == driver.StrategyHistory || insertsFirst && row.IsNew:
			group = &groups.inserts
		}
		if *group == nil {
			*group = make([]*driver.Row, 0, len(rows))
		}
		*group = append(*group, row)
	}
	if len(groups.inserts) < minSeparateInsertRows && strategy == driver.StrategyUpsert {
		groups.upserts = append(groups.upserts, groups.inserts...)
		groups.inserts = nil
	}
	return groups
}

// listVersionsToClose returns change.Deletes. If insertsFirst is true it omits the keys that are expected to have no
// version: if one has, the insert of its current version causes a unique violation.
func listVersionsToClose(change *driver.Change, insertsFirst bool) []*driver.Row {
	if !insertsFirst {
		return change.Deletes
	}
	return slices.DeleteFunc(slices.Clone(change.Deletes), func(row *driver.Row) bool {
		return row.IsNew && row.Values[len(row.Values)-1].IsInfinite()
	})
}
