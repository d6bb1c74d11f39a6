package relational

import (
	"cmp"
	"context"
	"slices"

	"github.com/walclock/walclock/sink/driver"
)

// snapshotReconciler implements [driver.SnapshotReconciler].
type snapshotReconciler struct {
	dialect   *Dialect
	executor  Executor
	mode      modeSQL
	tx        *transaction
	archiver  *archiver
	staleKeys *staleKeyTracker
	keyless   *keylessReconciler
	watchdog  *watchdog
}

// Truncate uses DELETE, which unlike TRUNCATE is transactional in every database and blocks no reader.
func (r *snapshotReconciler) Truncate(ctx context.Context, removals []*driver.Removal, event *driver.Row) error {
	childrenFirst := func(a, b *driver.Removal) int {
		return cmp.Compare(b.Table.Properties.DependencyDepth, a.Table.Properties.DependencyDepth)
	}
	return r.watchdog.run(ctx, "truncate", func(ctx context.Context) error {
		for _, removal := range slices.SortedStableFunc(slices.Values(removals), childrenFirst) {
			rows := Join{Table: r.dialect.TableSQL(removal.Table.Name), From: "(SELECT 1 AS one)", On: "TRUE"}
			retained := compileRetained(r.dialect, removal)
			if retained != "" {
				rows.On = "NOT " + retained
			}
			if err := r.removeRows(ctx, removal, rows, event); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *snapshotReconciler) BeginSnapshot(ctx context.Context, snapshot *driver.Snapshot) (bool, error) {
	return runWithResult(ctx, r.watchdog, "begin snapshot", func(ctx context.Context) (bool, error) {
		if snapshot.KeyColumnCount == 0 {
			return r.beginKeyless(ctx, snapshot)
		}
		return r.beginKeyed(ctx, snapshot)
	})
}

func (r *snapshotReconciler) beginKeyless(ctx context.Context, snapshot *driver.Snapshot) (isTracked bool, err error) {
	for _, removal := range snapshot.Removals {
		mayHavePendingRows, err := r.keyless.begin(ctx, removal)
		if err != nil {
			return false, err
		}
		isTracked = isTracked || mayHavePendingRows
	}
	return isTracked, nil
}

func (r *snapshotReconciler) beginKeyed(ctx context.Context, snapshot *driver.Snapshot) (isTracked bool, err error) {
	var nonEmpty []*WritePlan
	for _, binding := range snapshot.Bindings {
		plan := getWritePlan(binding)
		hasCurrentRows, err := hasRows(ctx, r.executor, plan.Table+" t WHERE "+r.mode.isCurrentSQL())
		if err != nil {
			return false, err
		}
		if hasCurrentRows {
			nonEmpty = append(nonEmpty, plan)
		}
	}
	if nonEmpty == nil {
		return false, nil
	}
	return true, r.staleKeys.begin(ctx, snapshot, nonEmpty)
}

func (r *snapshotReconciler) EndSnapshot(ctx context.Context, snapshot *driver.Snapshot, event *driver.Row) error {
	return r.watchdog.run(ctx, "end snapshot", func(ctx context.Context) error {
		for i, binding := range snapshot.Bindings {
			if err := r.removeStaleRows(ctx, snapshot, getWritePlan(binding), snapshot.Removals[i], event); err != nil {
				return err
			}
		}
		return r.staleKeys.end(ctx, snapshot)
	})
}

// removeStaleRows removes the rows that the snapshot did not write, except those of dropped and detached partitions.
func (r *snapshotReconciler) removeStaleRows(
	ctx context.Context, snapshot *driver.Snapshot, plan *WritePlan, removal *driver.Removal, event *driver.Row,
) error {
	switch {
	case len(plan.Key) != snapshot.KeyColumnCount:
		return nil // the key has changed, and a new snapshot follows
	case len(plan.Key) == 0:
		return r.keyless.end(ctx, removal, event)
	}
	retained := compileRetained(r.dialect, removal)
	return r.removeRows(ctx, removal, joinStaleRows(snapshot, plan, retained), event)
}

// removeRows removes the rows t that rows matches. If removal.Archive is true it counts them, and archives them first
// unless the mode keeps past rows.
func (r *snapshotReconciler) removeRows(
	ctx context.Context, removal *driver.Removal, rows Join, event *driver.Row,
) (err error) {
	removedAt := r.dialect.formatTimestamp(event.CommitTime())
	statements := r.mode.deleteSQL(rows, removedAt)
	if !removal.Archive {
		return r.tx.execFullScan(ctx, statements...)
	}
	from := r.dialect.JoinClause(rows)
	removal.RowCount, err = countRows(ctx, r.executor, from+" WHERE "+r.mode.isCurrentSQL())
	if err != nil || removal.RowCount == 0 {
		return err
	}
	if !r.mode.keepsPastRows() {
		removal.ArchiveTable, err = r.archiver.ensureArchive(ctx, removal.Table)
		if err != nil {
			return err
		}
		statements = slices.Insert(statements, 0, r.archiver.insertSQL(removal.Table, from, removedAt))
	}
	return r.tx.execFullScan(ctx, statements...)
}
