package sink

import (
	"context"
	"slices"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
	"github.com/walclock/walclock/sink/schema"
)

// reconciler applies control events, which remove the rows that the source no longer has.
//
// A snapshot into a table that has rows is tracked from its first control event to its last, across restarts, so that
// its end can remove the rows that it did not write.
type reconciler struct {
	cfg             *schema.Config
	tracksSnapshots func(*mapping.RowSchema) bool
	driver          driver.SnapshotReconciler
	rewinder        driver.Rewinder // may be nil
	catalog         *schema.Catalog
	binder          *schema.Binder
	eraser          *schema.Eraser
	removals        *removalReporter
}

func (r *reconciler) truncateTables(ctx context.Context, events []*schema.Row) error {
	removals, err := r.planTruncate(ctx, events...)
	if err != nil {
		return err
	}
	if err := r.driver.Truncate(ctx, removals, &events[len(events)-1].Row); err != nil {
		return err
	}
	r.removals.addRemovals(removals...)
	return nil
}

// planTruncate returns a removal for each table that events empty. It fails if one also has rows of another source.
func (r *reconciler) planTruncate(ctx context.Context, events ...*schema.Row) (removals []*driver.Removal, _ error) {
	isNotTruncated := func(other *schema.TableMapping) bool {
		hasSameSource := func(event *schema.Row) bool { return event.Schema.SourceID == other.SourceID }
		return !slices.ContainsFunc(events, hasSameSource)
	}
	for _, event := range events {
		tables, err := r.listTruncatedTables(ctx, event)
		if err != nil {
			return nil, event.WithRecordContext(err)
		}
		for _, mapped := range tables {
			otherIndex := slices.IndexFunc(mapped.OtherSources, isNotTruncated)
			removalIndex := slices.IndexFunc(removals, func(removal *driver.Removal) bool {
				return removal.Table == mapped.Table.Description
			})
			switch {
			case otherIndex < 0 && removalIndex < 0:
				removals = append(removals, mapped.NewRemoval(event))
			case otherIndex < 0:
				removal := removals[removalIndex]
				removal.Archive = removal.Archive || event.Control.Archive || event.Control.Retained != nil
			case mapped.Mapping.IsWritten:
				err := newSharedTruncateError(mapped.Table.Name, mapped.OtherSources[otherIndex].SourceID)
				return nil, event.WithRecordContext(err)
			}
		}
	}
	return removals, nil
}

func newSharedTruncateError(table driver.TableName, otherSourceID string) error {
	return errs.SinkSharedTableTruncate.
		Errorf("the source table was truncated, but its rows in %s cannot be distinguished from those of %s",
			table, otherSourceID).
		WithRemedy("delete its rows there manually, and set truncate.enabled=false")
}

// listTruncatedTables returns the tables that a truncate applies to. That of an unsubscribed topic maps no new table.
func (r *reconciler) listTruncatedTables(ctx context.Context, event *schema.Row) ([]schema.MappedTable, error) {
	if event.Control.IsUnsubscribed {
		return r.catalog.ListWrittenTables(ctx, event)
	}
	return r.catalog.ListEventTables(ctx, event)
}

func (r *reconciler) beginSnapshot(ctx context.Context, begin *schema.Row) error {
	if err := r.rewindTables(ctx, begin); err != nil {
		return err
	}
	removals, err := r.eraser.BeginSnapshot(ctx, begin)
	if err != nil {
		return err
	}
	r.removals.addRemovals(removals...)
	if !r.tracksSnapshots(begin.Schema) {
		return nil
	}
	if err := r.abortSnapshot(ctx, begin); err != nil {
		return err
	}
	return r.trackSnapshot(ctx, begin)
}

func (r *reconciler) trackSnapshot(ctx context.Context, begin *schema.Row) error {
	sourceID := begin.Schema.SourceID
	isWritten := func(m *schema.TableMapping) bool { return m.IsWritten }
	snapshot := &driver.Snapshot{
		ID:             schema.ComputeSnapshotID(r.cfg.Name, sourceID),
		Begin:          begin.Position,
		IsFirst:        !slices.ContainsFunc(r.catalog.Mappings.ListBySource(sourceID), isWritten),
		IsRouted:       begin.Schema.IsRouted,
		KeyColumnCount: len(begin.Schema.KeyIndexes),
	}
	isKeylessRepeat := begin.Schema.Strategy == driver.StrategyKeyless && !snapshot.IsFirst
	if isKeylessRepeat || begin.Control.ReplacesTruncate && !r.cfg.IgnoreTruncates {
		// Without a key, the snapshot would duplicate the rows of a table that cannot be truncated.
		if _, err := r.planTruncate(ctx, begin); err != nil {
			return err
		}
	}
	if err := r.bindSnapshot(ctx, snapshot, begin); err != nil {
		return err
	}
	if len(snapshot.Bindings) == 0 {
		return nil
	}
	isTracked, err := r.driver.BeginSnapshot(ctx, snapshot)
	if err != nil || !isTracked {
		return err
	}
	return r.catalog.Snapshots.Save(ctx, sourceID, snapshot)
}

func (r *reconciler) endSnapshot(ctx context.Context, end *schema.Row) error {
	if err := r.eraser.EndSnapshot(ctx, end); err != nil {
		return err
	}
	sourceID := end.Schema.SourceID
	if snapshot := r.catalog.Snapshots.Find(sourceID); snapshot != nil {
		if err := r.bindSnapshot(ctx, snapshot, end); err != nil {
			return err
		}
		if err := r.finishTracking(ctx, snapshot, end); err != nil {
			return err
		}
	}
	return r.catalog.Mappings.RecordSnapshotEnd(ctx, sourceID)
}

// abortSnapshot ends the tracked snapshot that begin restarts, if there is one, and removes no row.
func (r *reconciler) abortSnapshot(ctx context.Context, begin *schema.Row) error {
	snapshot := r.catalog.Snapshots.Find(begin.Schema.SourceID)
	if snapshot == nil {
		return nil
	}
	snapshot.Bindings = nil
	snapshot.Removals = nil
	return r.finishTracking(ctx, snapshot, begin)
}

// finishTracking applies snapshot.Removals, and deletes the snapshot's stored state.
func (r *reconciler) finishTracking(ctx context.Context, snapshot *driver.Snapshot, event *schema.Row) error {
	sourceID := event.Schema.SourceID
	if err := r.driver.EndSnapshot(ctx, snapshot, &event.Row); err != nil {
		return err
	}
	r.removals.addRemovals(snapshot.Removals...)
	return r.catalog.Snapshots.Remove(ctx, sourceID)
}

// rewindTables replaces the tables that have rows after begin, because the source has moved to another cluster.
func (r *reconciler) rewindTables(ctx context.Context, begin *schema.Row) error {
	if r.rewinder == nil {
		return nil
	}
	tables, err := r.catalog.ListEventTables(ctx, begin)
	if err != nil {
		return err
	}
	for _, mapped := range tables {
		if err := r.rewindTable(ctx, mapped, begin); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) rewindTable(ctx context.Context, mapped schema.MappedTable, begin *schema.Row) error {
	mappings, err := r.catalog.Mappings.LoadByTable(ctx, mapped.Table.Name)
	if err != nil {
		return err
	}
	// If the snapshot is redelivered, the rows after it may be from the first delivery.
	hasSeenSnapshot := func(m *schema.TableMapping) bool { return m.LastSnapshotMicros >= begin.TimeMicros }
	if len(mapped.OtherSources) > 0 || slices.ContainsFunc(mappings, hasSeenSnapshot) {
		return nil
	}
	isReplaced, err := r.rewinder.Rewind(ctx, mapped.Table.Description, begin.Position)
	if err != nil {
		return err
	}
	if isReplaced {
		if err := r.catalog.RefreshTable(ctx, mapped.Table); err != nil {
			return err
		}
	}
	mapped.Mapping.LastSnapshotMicros = begin.TimeMicros
	return r.catalog.Mappings.Save(ctx, mapped.Mapping)
}

// bindSnapshot sets snapshot.Bindings and snapshot.Removals for the tables that have rows of only event's source table.
func (r *reconciler) bindSnapshot(ctx context.Context, snapshot *driver.Snapshot, event *schema.Row) error {
	if snapshot.IsFirst && r.cfg.Traits.AppendOnly {
		event.Control.Retained = nil // pre-existing rows have no position, so they cannot be removed individually
	}
	tables, err := r.catalog.ListEventTables(ctx, event)
	if err != nil {
		return err
	}
	snapshot.Bindings = nil
	snapshot.Removals = nil
	for _, mapped := range tables {
		if len(mapped.OtherSources) > 0 {
			if !snapshot.IsFirst {
				zerolog.Ctx(ctx).Warn().Stringer("table", mapped.Table.Name).
					Msg("several source tables share the table, so a re-snapshot removes no row from it")
			}
			continue
		}
		binding, err := r.binder.BindKey(ctx, mapped, event.Schema)
		if err != nil {
			return err
		}
		snapshot.Bindings = append(snapshot.Bindings, binding)
		snapshot.Removals = append(snapshot.Removals, mapped.NewRemoval(event))
	}
	return nil
}
