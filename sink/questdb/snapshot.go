package questdb

import (
	"context"

	"github.com/walclock/walclock/sink/driver"
)

// snapshotReconciler implements [driver.SnapshotReconciler] with truncate markers and tombstones.
type snapshotReconciler struct {
	client    *client
	writer    *rowWriter
	unapplied tableSet
}

// BeginSnapshot immediately empties the view of a keyless table, in which a repeated row is indistinguishable from a
// duplicate.
func (r *snapshotReconciler) BeginSnapshot(ctx context.Context, snapshot *driver.Snapshot) (bool, error) {
	hasRows := !snapshot.IsFirst
	for i := 0; i < len(snapshot.Bindings) && !hasRows; i++ {
		t := snapshot.Bindings[i].Table.TimeSeries
		rows, err := r.client.queryApplied(ctx, t.Name, "SELECT 1 FROM "+quoteIdentifier(t.Name)+" LIMIT 1")
		if err != nil {
			return false, err
		}
		hasRows = len(rows) > 0
	}
	if !hasRows || snapshot.KeyColumnCount > 0 {
		return hasRows, nil
	}
	for _, removal := range snapshot.Removals {
		err := r.removeEarlierRows(ctx, removal, &driver.Row{Position: snapshot.Begin}, noLaterVersions, false)
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// EndSnapshot truncates at the snapshot's start position. Until then the view includes the earlier rows. The marker's
// timestamp is constant, because that of the start event is not stored.
func (r *snapshotReconciler) EndSnapshot(ctx context.Context, snapshot *driver.Snapshot, _ *driver.Row) (err error) {
	for _, removal := range snapshot.Removals {
		if snapshot.KeyColumnCount == 0 {
			err = r.endKeylessSnapshot(ctx, removal, snapshot.Begin)
		} else {
			err = r.removeEarlierRows(ctx, removal, &driver.Row{Position: snapshot.Begin}, allLaterVersions, true)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
