package cdc

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/privacy"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/snapshot"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/pgclient"
)

// maxComparableXIDDistance is well within the range in which age() orders transaction IDs.
const maxComparableXIDDistance = 1 << 30

// partitionTracker handles the changes of a partitioned table that the stream does not show: the rows of an attached
// partition, of one that is truncated under its own name or temporarily unlogged, and of a dropped or detached one.
type partitionTracker struct {
	config      *settings.Config
	log         *zerolog.Logger
	conn        *sourcedb.Conn
	checkpoints *state.Tracker
	tables      *state.Registry
	scheduler   *snapshot.Scheduler
}

// handlePartitionChanges schedules the snapshots that the differences between t.Schema and schema require.
func (p partitionTracker) handlePartitionChanges(
	ctx context.Context, cat *catalog.Catalog, t *state.Table, schema *catalog.TableSchema,
) error {
	if len(t.Schema.ListPartitionsNotIn(schema)) > 0 {
		p.log.Info().Stringer("table", t.Name).Bool("rows_retained", !p.config.DeleteDroppedPartitions).
			Msg("a partition has been detached or dropped")
	}
	for oid := range schema.Filenodes {
		partition := cat.ByOID[oid]
		isIntact, err := p.isIntact(ctx, cat, t, partition)
		if err != nil {
			return err
		}
		if !isIntact {
			reason := "partition " + partition.Name.String() + " has been truncated or rewritten"
			return p.scheduler.ScheduleResnapshot(t, reason, cat.LSN)
		}
	}
	for _, oid := range schema.ListPartitionsNotIn(&t.Schema) {
		if partition := cat.ByOID[oid]; !partition.WasCreatedAsPartition {
			if err := p.scheduleAttachedRows(ctx, t, partition, cat.LSN); err != nil {
				return err
			}
		}
	}
	return nil
}

// isIntact reports whether partition is known to have all the rows that the stream has sent of it.
//
// If its filenode has changed, it searches for a row that was written before t.FilenodesXmin, and so was in the old
// file. VACUUM FULL, CLUSTER and SET TABLESPACE preserve a row's xmin, while no row survives TRUNCATE or a rewrite by
// ALTER TABLE. The catalog cannot prove this, since it shows only the last of several such commands.
func (p partitionTracker) isIntact(
	ctx context.Context, cat *catalog.Catalog, t *state.Table, partition *catalog.Relation,
) (bool, error) {
	previousFilenode, isKnown := t.Schema.Filenodes[partition.OID]
	switch {
	case !isKnown:
		return !partition.MayHaveNewFilenode, nil // the stream may have sent rows of its earlier file
	case previousFilenode == partition.Filenode:
		return true, nil
	case cat.Xmin-t.FilenodesXmin > maxComparableXIDDistance:
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.conn.Timeout+sourcedb.MaxStreamPause)
	defer cancel()
	script := fmt.Sprintf(`SET LOCAL statement_timeout = %d;
		SELECT FROM ONLY %s WHERE tableoid = %d AND age(xmin) > age('%d'::xid) LIMIT 1`,
		sourcedb.MaxStreamPause.Milliseconds(), partition.Name.Quote(), partition.OID, t.FilenodesXmin.ToXID())
	results, err := p.conn.Raw.PgConn().Exec(ctx, script).ReadAll()
	if pgclient.HasCode(err, pgclient.QueryCanceled, pgclient.DeadlockDetected) || pgclient.IsStatementError(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("search partition %s for an old row: %w", partition.Name, err)
	}
	return results[1].CommandTag.RowsAffected() > 0, nil
}

// scheduleAttachedRows schedules a snapshot of the rows of an attached partition, unless it has none.
func (p partitionTracker) scheduleAttachedRows(
	ctx context.Context, t *state.Table, partition *catalog.Relation, minLSN envelope.LSN,
) error {
	const query = `SELECT coalesce((SELECT sum(pg_relation_size(relid)) > 0 FROM pg_partition_tree($1::oid)), false),
		coalesce(pg_get_partition_constraintdef($1), 'true')`
	var hasRows bool
	var constraint string
	if err := p.conn.ScanRow(ctx, query, []any{partition.OID}, &hasRows, &constraint); err != nil {
		return fmt.Errorf("read the size and constraint of partition %s: %w", partition.Name, err)
	}
	if !hasRows {
		return nil
	}
	reason := "partition " + partition.Name.String() + " was attached with rows"
	return p.scheduler.ScheduleResnapshot(t, reason, minLSN, constraint)
}

// updateRetention updates t.Retention from cat, and schedules a snapshot if rows are no longer to be retained.
func (p partitionTracker) updateRetention(cat *catalog.Catalog, t *state.Table, r *catalog.Relation) error {
	if !r.IsPartitioned {
		t.Retention = nil
		t.FilenodesXmin = 0
		return nil
	}
	checkpoint := &p.checkpoints.Current
	next, isCoveredAgain := t.GetNextRetention(cat, r)
	next.RecordExtension(t.Retention, cat.LSN, checkpoint.OldestRequiredLSN())
	reason := ""
	if isCoveredAgain {
		reason = "a partition covers the bounds of a dropped or detached one"
	}
	if p.config.DeleteDroppedPartitions && (next.GetRegion() != nil || next.HasUnknownBounds) {
		reason = "a partition was dropped or detached, and walclock.dropped.partitions=delete"
		next = &state.Retention{Partitions: next.Partitions}
	}
	if reason != "" {
		if err := p.scheduler.ScheduleResnapshot(t, reason, cat.LSN); err != nil {
			return err
		}
	}
	if next.HasUnknownBounds && !t.Retention.MayHaveUnknownBounds() {
		p.log.Warn().Stringer("table", t.Name).Msg("the bound of a dropped or detached partition cannot be evaluated " +
			"on targets: the table's next snapshot archives its rows")
	}
	if !reflect.DeepEqual(next, t.Retention) {
		t.Retention = next
		p.tables.MarkDirty(t)
	}
	t.FilenodesXmin = cat.Xmin
	return nil
}

// recordUnseenDetach lists a new table as a former partition of each captured table that it resembles, if it may have
// been created and detached between two catalog reads. The rules of transforms and sinks then apply to it.
func (p partitionTracker) recordUnseenDetach(r *catalog.Relation, schema *catalog.TableSchema) {
	maxTableOID := p.checkpoints.Current.MaxTableOID
	isNew := maxTableOID != 0 && r.OID > maxTableOID
	if !isNew || r.Parent != nil || !r.AreAllColumnsAltered {
		return
	}
	for parent := range p.tables.All() {
		isCandidate := parent.Schema.IsPartitioned && parent.Schema.OID != r.OID
		if isCandidate && !slices.Contains(parent.DetachedOIDs, r.OID) &&
			privacy.MayBePartitionOf(schema, &parent.Schema) {
			parent.DetachedOIDs = append(parent.DetachedOIDs, r.OID)
			p.tables.MarkDirty(parent)
		}
	}
}
