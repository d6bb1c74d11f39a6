package cdc

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/event"
	"github.com/walclock/walclock/cdc/privacy"
	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/snapshot"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// schemaTracker applies catalog changes to the publication and to the tables' states, and schedules the snapshots that
// schema drift requires.
type schemaTracker struct {
	config      *settings.Config
	log         *zerolog.Logger
	warnings    *warningLog
	conn        *sourcedb.Conn
	lifecycle   *state.Lifecycle
	checkpoints *state.Tracker
	tables      *state.Registry
	lineage     *privacy.Lineage
	selector    replication.Selector
	publication *replication.Publication
	scheduler   *snapshot.Scheduler
	relations   *relationCache
	partitions  partitionTracker

	catalog *catalog.Catalog
	// checkedLSN is the LSN below which catalog is known to be current.
	checkedLSN envelope.LSN
	// isPublicationStale is true if the publication still has to be changed.
	isPublicationStale bool
}

func newSchemaTracker(s *session, cat *catalog.Catalog, relations *relationCache) *schemaTracker {
	return &schemaTracker{
		config: s.config, log: s.log, warnings: s.warnings, conn: s.conn, lifecycle: s.lifecycle,
		checkpoints: s.checkpoints, tables: s.tables, lineage: s.lineage, selector: s.selector,
		publication: s.publication, scheduler: s.scheduler, relations: relations, catalog: cat,
		partitions: partitionTracker{
			config: s.config, log: s.log, conn: s.conn, checkpoints: s.checkpoints, tables: s.tables,
			scheduler: s.scheduler,
		},
	}
}

// GetCompiler implements [snapshot.SchemaSource].
func (s *schemaTracker) GetCompiler() event.Compiler {
	return event.Compiler{Config: s.config, Catalog: s.catalog, Lineage: s.lineage, Tables: s.tables}
}

// isNewerThan reports whether the catalog has been checked since the commit at commitLSN.
func (s *schemaTracker) isNewerThan(commitLSN envelope.LSN) bool { return s.checkedLSN > commitLSN }

// Refresh implements [snapshot.SchemaSource]. It loads the catalog only if its digest has changed.
func (s *schemaTracker) Refresh(ctx context.Context) error {
	digest, lsn, err := catalog.ReadDigest(ctx, s.conn)
	if err != nil {
		return err
	}
	s.checkedLSN = lsn
	if digest == s.catalog.Digest && !s.isPublicationStale {
		return nil
	}
	cat, err := s.loadCatalog(ctx)
	if err != nil {
		return err
	}
	scope, scopeErr := s.selector.ResolveScope(cat)
	if err := errs.Join(scopeErr, s.selector.CheckPrivacyRules(cat, scope)); err != nil {
		return err
	}
	return s.applyCatalog(ctx, cat, scope, s.newTableNeedsSnapshot)
}

// loadCatalog loads the catalog and updates the privacy lineage from it.
func (s *schemaTracker) loadCatalog(ctx context.Context) (*catalog.Catalog, error) {
	cat, err := catalog.Load(ctx, s.conn, s.config.GetCatalogOptions())
	if err != nil || !s.config.HasPrivacyRules() {
		return cat, err
	}
	previousRules := map[*state.Table][]privacy.Rule{}
	for t := range s.tables.All() {
		if r := cat.ByOID[t.Schema.OID]; r != nil && r.Name == t.Name && !t.IsDropped() {
			previousRules[t] = s.lineage.ResolveRules(t.Name, &t.Schema)
		}
	}
	s.lineage.Observe(cat, s.checkpoints.Current.OldestRequiredLSN())
	for t, rules := range previousRules {
		if err := s.handleRuleChange(t, rules, cat.LSN); err != nil {
			return nil, err
		}
	}
	return cat, nil
}

// handleRuleChange schedules a snapshot of t at lsn if one of its columns no longer has the rule in previousRules.
func (s *schemaTracker) handleRuleChange(t *state.Table, previousRules []privacy.Rule, lsn envelope.LSN) error {
	if slices.EqualFunc(previousRules, s.lineage.ResolveRules(t.Name, &t.Schema), privacy.Rule.HasSameEffect) {
		return nil
	}
	t.InvalidatePlans()
	const reason = "a rename or an attached partition has changed the privacy rule of a column"
	return s.scheduler.ScheduleResnapshot(t, reason, lsn)
}

// applyCatalog makes the publication match scope, and the tables' states match the resulting catalog.
// needsSnapshot decides for a table that has no state yet.
func (s *schemaTracker) applyCatalog(
	ctx context.Context, cat *catalog.Catalog, scope replication.Scope, needsSnapshot func(*catalog.Relation) bool,
) error {
	hasPublished, err := s.publication.Apply(ctx, s.conn, &cat.Publication, scope)
	isConflict := sourcedb.IsLockConflict(err) || errors.Is(err, replication.ErrConcurrentPublish)
	s.isPublicationStale = s.lifecycle.IsRunning && isConflict
	if err != nil && !s.isPublicationStale {
		return err
	}
	if hasPublished || s.isPublicationStale {
		cat, err = s.loadCatalog(ctx)
		if err != nil {
			return err
		}
	}
	s.catalog = cat
	s.checkedLSN = cat.LSN
	isPublished := map[catalog.TableName]bool{}
	for _, r := range cat.Relations {
		if !s.selector.Selects(r) {
			continue
		}
		if !cat.Publication.Publishes(r) {
			s.isPublicationStale = s.isPublicationStale || hasPublished // it may be newer than scope
			continue
		}
		isPublished[r.Name] = true
		if err := s.trackTable(ctx, r, needsSnapshot); err != nil {
			return err
		}
	}
	s.handleMissingTables(isPublished)
	checkpoint := &s.checkpoints.Current
	for _, r := range cat.Relations {
		if r.IsLogged && !s.isPublicationStale && (isPublished[r.Name] || !s.selector.Selects(r)) {
			checkpoint.MaxTableOID = max(checkpoint.MaxTableOID, r.OID)
		}
	}
	return nil
}

func (s *schemaTracker) handleMissingTables(isPublished map[catalog.TableName]bool) {
	for t := range s.tables.All() {
		switch {
		case !s.config.SelectsTable(t.Name):
			s.removeTable(t)
		case !isPublished[t.Name] && !t.IsDropped():
			s.log.Warn().Stringer("table", t.Name).
				Msg("the table has been dropped, renamed or made unlogged; targets keep its rows")
			t.MarkDropped(s.catalog.LSN)
			s.tables.MarkDirty(t)
		}
	}
}

// newTableNeedsSnapshot decides for a table that appears after the first start. Even under snapshot.mode=no_data, a
// table that has just been created or renamed needs one, since it may have received rows before it was published.
func (s *schemaTracker) newTableNeedsSnapshot(r *catalog.Relation) bool {
	isCreated := r.OID > s.checkpoints.Current.MaxTableOID
	isPublishedLate := s.lifecycle.HasStarted && s.config.ManagesPublication(&s.catalog.Publication)
	return isCreated || s.config.SnapshotsTable(r.Name) || isPublishedLate || s.tables.HasOID(r.OID)
}

// trackTable updates the state of a published table.
func (s *schemaTracker) trackTable(
	ctx context.Context, r *catalog.Relation, needsSnapshot func(*catalog.Relation) bool,
) error {
	schema := s.catalog.GetTableSchema(r)
	t := s.tables.Get(r.Name)
	switch {
	case t == nil:
		s.warnOfGeneratedColumns(r)
		t = s.addTable(r, schema, needsSnapshot(r))
	case t.IsDropped() || !reflect.DeepEqual(t.Schema, schema):
		s.warnOfGeneratedColumns(r)
		if err := s.handleSchemaChange(ctx, t, schema); err != nil {
			return err
		}
	}
	return s.partitions.updateRetention(s.catalog, t, r)
}

func (s *schemaTracker) addTable(r *catalog.Relation, schema catalog.TableSchema, needsSnapshot bool) *state.Table {
	s.partitions.recordUnseenDetach(r, &schema)
	t := &state.Table{Name: r.Name, Schema: schema, FormerParentOID: s.tables.FindFormerParent(&schema)}
	if needsSnapshot && !s.config.IsSignalTable(r.Name) {
		t.RequestSnapshot(s.catalog.LSN, state.RowFilter{Cause: envelope.SnapshotInitial})
	}
	s.tables.Add(t)
	s.relations.unbind(r.OID)
	return t
}

// handleSchemaChange decides what DDL on a known table requires, and records its new schema.
func (s *schemaTracker) handleSchemaChange(
	ctx context.Context, t *state.Table, schema catalog.TableSchema,
) (err error) {
	if drift := t.DetectDrift(s.catalog, &schema); drift.Kind != catalog.NoDrift {
		err = s.scheduler.ScheduleResnapshot(t, drift.String(), s.catalog.LSN)
	} else if schema.IsPartitioned {
		err = s.partitions.handlePartitionChanges(ctx, s.catalog, t, &schema)
	}
	if err != nil {
		return err
	}
	t.UpdateSchema(s.catalog, schema)
	s.tables.MarkDirty(t)
	return nil
}

func (s *schemaTracker) warnOfGeneratedColumns(r *catalog.Relation) {
	for _, column := range r.Columns {
		if column.Generated != "" && !s.catalog.Publication.PublishesColumn(r, column) {
			s.warnings.warnOnce(fmt.Sprintf("generated column %s.%s is omitted, since the publication does not send it",
				r.Name, column.Name))
		}
	}
}

func (s *schemaTracker) removeTable(t *state.Table) {
	s.tables.Remove(t)
	s.relations.unbind(t.Schema.OID)
}

// runMaintenance discards the state that no change in the slot needs any more, and retries a publication change.
func (s *schemaTracker) runMaintenance(ctx context.Context) error {
	oldestLSN := s.checkpoints.Current.OldestRequiredLSN()
	isExpired := func(version state.SchemaVersion) bool { return version.UntilLSN < oldestLSN }
	for t := range s.tables.All() {
		isObsolete := t.IsDropped() && t.DroppedAtLSN < oldestLSN && !t.UsesCatchUpCursor
		// The state of a listed table is kept, so that the next start can distinguish its name from a misspelled one.
		if isObsolete && !s.config.IncludesTableLiterally(t.Name) {
			s.removeTable(t)
		} else if len(t.EarlierSchemas) > 0 && isExpired(t.EarlierSchemas[0]) {
			t.EarlierSchemas = slices.DeleteFunc(t.EarlierSchemas, isExpired)
			s.tables.MarkDirty(t)
		}
	}
	if s.isPublicationStale {
		return s.Refresh(ctx)
	}
	return nil
}
