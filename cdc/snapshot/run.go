package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/event"
	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
)

// maxRunRelations bounds the locks that a run holds, since the server's lock table has a fixed size.
const maxRunRelations = 1000

// run reads some tables, in order, under one exported snapshot.
type run struct {
	lsn        envelope.LSN
	timeMicros int64
	xmin       sourcedb.FullXID
	// isInitial is true if no record of these tables has ever been sent.
	isInitial bool
	snapshots []*tableSnapshot
	conns     []*sourcedb.Conn
	// workers is set in [RunReading].
	workers *workerPool
	// lastSeq is the sequence number of the last record that has been queued.
	lastSeq uint64
}

// newRun returns a run at lsn of the first tables that need one. It has no snapshots if no table does.
func newRun(lsn envelope.LSN, config *settings.Config, cat *catalog.Catalog, tables *state.Registry) *run {
	r := &run{lsn: lsn}
	relationCount := 0
	for _, t := range sortReferencedFirst(cat, listWaitingTables(config, tables)) {
		if relationCount >= maxRunRelations {
			break
		}
		query := &tableQuery{relation: cat.ByOID[t.Schema.OID], schema: new(t.Schema)}
		r.snapshots = append(r.snapshots, &tableSnapshot{table: t, query: query})
		relationCount += len(t.Schema.Filenodes)
	}
	return r
}

// listWaitingTables returns the tables that need a run in Debezium's order: by table.include.list, then by name.
func listWaitingTables(config *settings.Config, tables *state.Registry) []*state.Table {
	listIndexes := map[*state.Table]int{}
	for t := range tables.All() {
		if t.NeedsSnapshotRun() {
			isMatch := func(p settings.Pattern) bool { return p.Match(t.Name.String()) }
			listIndexes[t] = slices.IndexFunc(config.Tables.Include, isMatch)
		}
	}
	return slices.SortedFunc(maps.Keys(listIndexes), func(a, b *state.Table) int {
		return cmp.Or(cmp.Compare(listIndexes[a], listIndexes[b]), cmp.Compare(a.Name.String(), b.Name.String()))
	})
}

// sortReferencedFirst moves each table after those that its foreign keys reference, as far as cycles allow, so that a
// target with the same constraints accepts the rows.
func sortReferencedFirst(cat *catalog.Catalog, tables []*state.Table) (sorted []*state.Table) {
	unvisited := map[uint32]*state.Table{}
	for _, t := range tables {
		unvisited[t.Schema.OID] = t
	}
	var visit func(oid uint32)
	visit = func(oid uint32) {
		t := unvisited[oid]
		if t == nil {
			return
		}
		delete(unvisited, oid)
		for _, referencedOID := range cat.ByOID[oid].ReferencedOIDs {
			visit(referencedOID)
		}
		sorted = append(sorted, t)
	}
	for _, t := range tables {
		visit(t.Schema.OID)
	}
	return sorted
}

// importSnapshot opens the workers' transactions. Each takes all its locks now: a later lock request could queue behind
// DDL that waits for another worker.
func (r *run) importSnapshot(
	ctx context.Context, config *settings.Config, name string, lockTimeout time.Duration,
) error {
	var lockStatements strings.Builder
	for _, snapshot := range r.snapshots {
		query := snapshot.query
		if err := replication.CheckReadable(config, query.relation); err != nil {
			return err
		}
		if query.relation.CanSelect {
			fmt.Fprintf(&lockStatements, "LOCK TABLE %s IN ACCESS SHARE MODE;", query.formatTableName())
		} else { // LOCK needs more than column privileges
			fmt.Fprintf(&lockStatements, "SELECT FROM %s LIMIT 0;", query.formatTableName())
		}
	}
	dialer := settings.NewDialer(config)
	script := fmt.Sprintf(`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT %s;
		SET LOCAL application_name = %s; SET LOCAL lock_timeout = %d; %s SET LOCAL lock_timeout = 0; SAVEPOINT locked`,
		sourcedb.QuoteLiteral(name), sourcedb.QuoteLiteral(dialer.GetSnapshotApplicationName()),
		max(1, lockTimeout.Milliseconds()), lockStatements.String())
	for range config.Snapshot.WorkerCount {
		conn, err := dialer.Connect(ctx, sourcedb.WithBulkReads)
		if err != nil {
			return err
		}
		r.conns = append(r.conns, conn)
		if err := conn.WithExtraTimeout(lockTimeout).Exec(ctx, script); err != nil {
			return fmt.Errorf("import the snapshot and lock its tables: %w", err)
		}
	}
	return nil
}

const tableSizesQuery = `SELECT oid, size / current_setting('block_size')::int,
	size + coalesce(pg_relation_size(reltoastrelid), 0),
	CASE WHEN relpages > 0 AND reltuples >= 0
		THEN reltuples / relpages * size / current_setting('block_size')::int ELSE size / 100 END::int8
	FROM pg_class c, pg_relation_size(c.oid) size WHERE c.oid = ANY($1)`

// loadMetadata reads what the queries depend on. The sizes are read after the snapshot was taken, so they include
// every row that it sees.
func (r *run) loadMetadata(ctx context.Context, compiler event.Compiler) error {
	conn := r.conns[0]
	var queries []*tableQuery
	byLeafOID := map[uint32]*tableSnapshot{}
	for _, snapshot := range r.snapshots {
		queries = append(queries, snapshot.query)
		for _, leaf := range snapshot.query.relation.ListLeaves() {
			byLeafOID[leaf.OID] = snapshot
		}
	}
	if err := loadQueryClauses(ctx, conn, compiler, queries...); err != nil {
		return err
	}
	var leafOID uint32
	var pageCount, totalBytes, rowCount int64
	args := []any{slices.Collect(maps.Keys(byLeafOID))}
	err := conn.ForEachRow(ctx, tableSizesQuery, args, []any{&leafOID, &pageCount, &totalBytes, &rowCount}, func() {
		snapshot := byLeafOID[leafOID]
		snapshot.leafPageCounts = append(snapshot.leafPageCounts, pageCount)
		snapshot.totalBytes += totalBytes
		snapshot.estimatedRowCount += rowCount
	})
	if err != nil {
		return fmt.Errorf("read table sizes: %w", err)
	}
	const query = "SELECT (extract(epoch FROM now()) * 1000000)::int8, " + sourcedb.SnapshotXminExpression
	if err := conn.ScanRow(ctx, query, nil, &r.timeMicros, &r.xmin); err != nil {
		return fmt.Errorf("read the snapshot's xmin: %w", err)
	}
	return nil
}

// newEvent returns the next event of snapshot, and reserves positions for its recordCount records.
// They lie just below r.lsn, after every commit that the snapshot sees.
func (r *run) newEvent(kind event.Kind, snapshot *tableSnapshot, recordCount int) event.Event {
	position := envelope.Position{LSN: r.lsn - 1, Seq: r.lastSeq + envelope.SeqStep}
	r.lastSeq += uint64(recordCount) * envelope.SeqStep
	return event.Event{
		Kind: kind, Plan: snapshot.query.plan, Table: snapshot.table, Snapshot: snapshot.metadata,
		LSN: r.lsn, Position: position, IsDuringSnapshot: kind != event.KindSnapshotEnd,
	}
}

// close stops the workers and ends their transactions.
func (r *run) close() {
	if r.workers != nil {
		r.workers.stop()
	}
	for _, conn := range r.conns {
		conn.Close()
	}
}
