package cdc

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/pgoutput"
	"github.com/walclock/walclock/cdc/privacy"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/snapshot"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/timeutil"
)

// commitVisibilityTimeout bounds the wait for a commit in the WAL to become visible to other sessions.
const commitVisibilityTimeout = 2 * time.Second

// relationBinder finds the table and the schema version that a Relation message describes, and compiles its plan.
type relationBinder struct {
	config      *settings.Config
	conn        *sourcedb.Conn
	checkpoints *state.Tracker
	tables      *state.Registry
	lineage     *privacy.Lineage
	scheduler   *snapshot.Scheduler
	schemas     *schemaTracker
	cache       *relationCache
}

// bind returns the relation of a change in txn.
func (b *relationBinder) bind(ctx context.Context, oid uint32, txn *transaction) (*streamRelation, error) {
	relation := b.cache.get(oid)
	if relation == nil {
		return nil, pgoutput.NewProtocolError('R')
	}
	if relation.isBoundAt(txn.commitLSN) {
		return relation, nil
	}
	return relation, b.rebind(ctx, relation, txn)
}

func (b *relationBinder) rebind(ctx context.Context, relation *streamRelation, txn *transaction) error {
	t, err := b.findTable(ctx, relation.message, txn)
	if err != nil {
		return err
	}
	if t != nil {
		if err := b.updatePlan(ctx, relation, t, txn.commitLSN); err != nil {
			return err
		}
		relation.generation = t.Generation
	}
	relation.table = t
	relation.isBound = true
	return nil
}

// findTable returns the table with the name in message, which is its name at the time of txn, or nil if that is not
// captured.
func (b *relationBinder) findTable(
	ctx context.Context, message *pglogrepl.RelationMessage, txn *transaction,
) (*state.Table, error) {
	oid := message.RelationID
	name := catalog.TableName{Schema: message.Namespace, Name: message.RelationName}
	if err := b.handleRename(ctx, oid, name, txn); err != nil {
		return nil, err
	}
	if !b.config.SelectsTable(name) || b.lineage.ExcludesTable(oid, name) {
		return nil, nil
	}
	// A partitioned table's message is the only sign of an attached partition.
	// Equal column names do not prove that a protected column has kept its position.
	version, isKnown := findSchemaVersion(b.tables.Get(name), message, txn.commitLSN)
	if !isKnown || version.IsPartitioned || b.lineage.HasProtectedColumn(oid) {
		if err := b.refreshCatalogPast(ctx, txn); err != nil {
			return nil, err
		}
	}
	if b.lineage.ExcludesTable(oid, name) { // only the newer catalog shows it
		return nil, nil
	}
	if t := b.tables.Get(name); t != nil {
		return t, nil
	}
	return &state.Table{Name: name}, nil // it was created and dropped while its changes were in the slot
}

// findSchemaVersion returns the oldest version of t, which may be nil, that has exactly the columns of message.
func findSchemaVersion(
	t *state.Table, message *pglogrepl.RelationMessage, commitLSN envelope.LSN,
) (version state.SchemaVersion, isKnown bool) {
	sent := catalog.ListMessageColumns(message)
	for _, version := range t.ListSchemaVersions(message.RelationID, commitLSN) {
		if slices.EqualFunc(version.Columns, sent, catalog.Column.HasSameWireFormat) {
			return version, true
		}
	}
	return state.SchemaVersion{}, false
}

func (b *relationBinder) updatePlan(
	ctx context.Context, relation *streamRelation, t *state.Table, commitLSN envelope.LSN,
) error {
	message := relation.message
	version, isKnown := findSchemaVersion(t, message, commitLSN)
	if !isKnown {
		inferred, isCertain := b.inferSchema(t, message, commitLSN)
		version = state.SchemaVersion{TableSchema: *inferred, UntilLSN: math.MaxUint64}
		if !isCertain && t.IsCapturedAs(message.RelationID) {
			const reason = "the columns of a change cannot be matched with the catalog's"
			if err := b.scheduler.ScheduleResnapshot(t, reason, commitLSN); err != nil {
				return err
			}
		}
	}
	schema := catalog.ApplyMessageIdentity(version.TableSchema, message)
	compiler := b.schemas.GetCompiler()
	if err := compiler.Catalog.Types.LoadForColumns(ctx, b.conn, schema.Columns); err != nil {
		return err
	}
	rules, err := b.resolveRules(t, &schema, commitLSN)
	if err != nil {
		return err
	}
	relation.untilLSN = version.UntilLSN
	if relation.plan.IsCompiledFrom(t.Name, &schema, rules) {
		return nil
	}
	relation.plan, err = compiler.CompileWithRules(t.Name, &schema, rules)
	return err
}

// inferSchema reconstructs a schema that no catalog read has seen, from the known ones before and after it.
func (b *relationBinder) inferSchema(
	t *state.Table, message *pglogrepl.RelationMessage, commitLSN envelope.LSN,
) (schema *catalog.TableSchema, isCertain bool) {
	sent := catalog.ListMessageColumns(message)
	if versions := t.ListSchemaVersions(message.RelationID, commitLSN); len(versions) > 0 {
		return catalog.InferSchema(sent, &versions[0].TableSchema, &versions[len(versions)-1].TableSchema)
	}
	cat := b.schemas.catalog
	if r := cat.ByOID[message.RelationID]; r != nil {
		current := cat.GetTableSchema(r)
		return catalog.InferSchema(sent, &current, &current)
	}
	return &catalog.TableSchema{OID: message.RelationID, Columns: sent}, false
}

// resolveRules returns the privacy rule of each column of a Relation message's schema.
func (b *relationBinder) resolveRules(
	t *state.Table, schema *catalog.TableSchema, commitLSN envelope.LSN,
) ([]privacy.Rule, error) {
	isCaptured := t.IsCapturedAs(schema.OID)
	previousRules := b.lineage.ResolveRules(t.Name, &t.Schema)
	isChanged := b.lineage.ObserveMessage(t.Name, schema.Columns, schema.OID, commitLSN)
	if isChanged && isCaptured {
		if err := b.schemas.handleRuleChange(t, previousRules, commitLSN); err != nil {
			return nil, err
		}
	}
	rules, isOverprotected := b.lineage.ResolveMessageRules(t.Name, schema, commitLSN)
	if isOverprotected && isCaptured {
		const reason = "a column of a change was omitted, since it may have been a protected one"
		return rules, b.scheduler.ScheduleResnapshot(t, reason, commitLSN)
	}
	return rules, nil
}

// handleRename schedules a snapshot of a captured table that was written under another name, which it may have had only
// between two catalog reads.
func (b *relationBinder) handleRename(
	ctx context.Context, oid uint32, sentName catalog.TableName, txn *transaction,
) error {
	findRenamedTable := func() *state.Table {
		r := b.schemas.catalog.ByOID[oid]
		if r == nil || r.Name == sentName {
			return nil
		}
		if t := b.tables.Get(r.Name); t != nil && t.IsCapturedAs(oid) {
			return t
		}
		return nil
	}
	if findRenamedTable() == nil || txn.commitLSN < b.checkpoints.Current.Cursor.LSN {
		return nil
	}
	if err := b.refreshCatalogPast(ctx, txn); err != nil {
		return err
	}
	if t := findRenamedTable(); t != nil {
		return b.scheduler.ScheduleResnapshot(t, "it was written under another name", txn.commitLSN)
	}
	return nil
}

// refreshCatalogPast ensures that the catalog shows the effects of txn.
func (b *relationBinder) refreshCatalogPast(ctx context.Context, txn *transaction) error {
	if b.schemas.isNewerThan(txn.commitLSN) {
		return nil
	}
	if err := b.waitUntilVisible(ctx, txn.xid); err != nil {
		return fmt.Errorf("wait for transaction %d to become visible: %w", txn.xid, err)
	}
	return b.schemas.Refresh(ctx)
}

// waitUntilVisible covers the interval in which a commit is in the WAL, and other sessions do not see it yet.
func (b *relationBinder) waitUntilVisible(ctx context.Context, xid sourcedb.XID) error {
	const query = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE backend_xid = $1::xid)"
	for deadline := time.Now().Add(commitVisibilityTimeout); time.Now().Before(deadline); {
		var isRunning bool
		if err := b.conn.ScanRow(ctx, query, []any{uint32(xid)}, &isRunning); err != nil || !isRunning {
			return err
		}
		if err := timeutil.Sleep(ctx, 2*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
