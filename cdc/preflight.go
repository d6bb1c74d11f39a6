package cdc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pglogrepl"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/event"
	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/snapshot"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/internal/errs"
)

// preflight finds every reason not to start, and changes nothing on the source.
type preflight struct {
	session *session
	// isDryRun is true if nothing will be started, so that another process may be reading the slot.
	isDryRun bool
	// isCheckpointUnknown is true if a dry run could not read the checkpoint.
	isCheckpointUnknown bool

	// The findings.
	server   *replication.Server
	system   pglogrepl.IdentifySystemResult
	catalog  *catalog.Catalog
	slot     replication.SlotState
	decision replication.StartupDecision
	scope    replication.Scope
	// reconfiguredTables holds the tables that need a new snapshot because the config has changed.
	reconfiguredTables []*state.Table
}

func (p *preflight) run(ctx context.Context) (err error) {
	s := p.session
	s.conn, err = s.dialer.Connect(ctx)
	if err != nil {
		return err
	}
	if !p.isDryRun {
		if err := s.getSlot().LockShared(ctx); err != nil {
			return err
		}
	}
	p.server, err = replication.ReadServer(ctx, s.conn, s.config)
	if err != nil {
		return err
	}
	if p.server.IsStandby && s.lifecycle.HasCheckpoint {
		return errors.New("the source is a standby: waiting for a primary")
	}
	s.replicationConn, p.system, err = p.server.ConnectForReplication(ctx, s.dialer, s.checkpoints.Current)
	serverErr := errs.Join(p.server.CheckSettings(), err)
	// The slot and the tables of a standby, or of a server with another history, are not the relevant ones.
	if serverErr != nil && (s.lifecycle.HasCheckpoint || p.server.IsStandby) {
		return serverErr
	}
	p.catalog, err = catalog.Load(ctx, s.conn, s.config.GetCatalogOptions())
	if err != nil {
		return errs.Join(serverErr, sourcedb.ClassifyError(err))
	}
	s.lineage.Observe(p.catalog, s.checkpoints.Current.OldestRequiredLSN())
	slotErr := sourcedb.ClassifyError(p.checkSlot(ctx))
	if p.decision.Action == replication.ActionFinish {
		return nil
	}
	hasRunBefore := p.slot.Exists || p.catalog.Publication.WasCreatedByWalclock()
	s.lifecycle.MayHaveCheckpoint = p.isCheckpointUnknown && hasRunBefore
	scope, scopeErr := s.selector.ResolveScope(p.catalog)
	p.scope = s.selector.IncludeRejected(p.catalog, scope, scopeErr)
	return errs.Join(
		serverErr,
		slotErr,
		p.server.CheckCreation(p.slot, &p.catalog.Publication, p.scope),
		scopeErr,
		s.selector.CheckIncludeList(p.catalog, p.scope),
		s.selector.CheckPrivacyRules(p.catalog, p.scope),
		sourcedb.ClassifyError(p.checkTables(ctx)),
		sourcedb.ClassifyError(p.checkConfigChange(ctx)),
	)
}

func (p *preflight) getCompiler() event.Compiler {
	s := p.session
	return event.Compiler{Config: s.config, Catalog: p.catalog, Lineage: s.lineage, Tables: s.tables}
}

func (p *preflight) checkSlot(ctx context.Context) (err error) {
	s := p.session
	p.slot, err = s.getSlot().ReadState(ctx)
	if err != nil {
		return err
	}
	if p.isDryRun {
		p.slot.ConfirmedLSN = 0 // a running process may have advanced it since the checkpoint was read
	}
	p.decision = replication.DecideStartup(replication.StartupInput{
		Config:              s.config,
		Checkpoint:          s.checkpoints.Current,
		Slot:                p.slot,
		PublicationExists:   p.catalog.Publication.Exists,
		NeedsSnapshotRun:    s.tables.NeedsSnapshotRun(),
		HasStarted:          s.lifecycle.HasStarted,
		WasCheckpointReread: s.process.rereadCheckpoint == s.checkpoints.Current,
	})
	switch p.decision.Action {
	case replication.ActionRereadCheckpoint:
		s.process.rereadCheckpoint = s.checkpoints.Current
	case replication.ActionRecreateSlot:
		s.warnings.warnOnce(p.decision.Warning)
	}
	return p.decision.Err
}

func (p *preflight) checkTables(ctx context.Context) error {
	var failures []error
	tableByTopic := map[string]catalog.TableName{}
	for _, r := range p.scope.Captured {
		err := p.checkTable(ctx, r)
		if err != nil && !errs.IsFatal(err) {
			return err
		}
		failures = append(failures, err)
		topic := p.session.config.GetTopic(r.Name)
		if other, isTaken := tableByTopic[topic]; isTaken {
			p.session.warnings.warnOnce(fmt.Sprintf("tables %s and %s share the topic %s", other, r.Name, topic))
		}
		tableByTopic[topic] = r.Name
	}
	return errs.Join(failures...)
}

func (p *preflight) checkTable(ctx context.Context, r *catalog.Relation) error {
	s := p.session
	plan, err := p.getCompiler().CompileRelation(r)
	if err != nil {
		return err
	}
	if s.hooks.ValidateSchema != nil {
		if err := s.hooks.ValidateSchema(plan.RecordSchema); err != nil {
			return err
		}
	}
	if p.decision.Action.NeedsNewSlot() && s.config.SnapshotsTable(r.Name) {
		if err := replication.CheckReadable(s.config, r); err != nil {
			return err
		}
	}
	return snapshot.CheckOverride(ctx, s.conn, s.config, plan)
}

// checkConfigChange prevents rows of two configs in one table, unless a snapshot is due or snapshot.mode allows it.
func (p *preflight) checkConfigChange(ctx context.Context) (err error) {
	s := p.session
	p.reconfiguredTables, err = p.findReconfiguredTables(ctx)
	if err != nil || p.reconfiguredTables == nil || p.decision.Action.NeedsNewSlot() {
		return err
	}
	const cause = "the config now gives the rows other columns, values, keys or destinations than the earlier rows got"
	names := joinTableNames(p.reconfiguredTables, ", ")
	switch {
	case s.config.Snapshot.Mode.AllowsResnapshot():
		s.warnings.warnOnce(cause + ", so these tables will get a new snapshot: " + names)
		return nil
	case s.config.Snapshot.Mode == settings.SnapshotNoData:
		s.warnings.warnOnce(cause + ", and snapshot.mode=no_data leaves those as they are in: " + names)
		p.reconfiguredTables = nil
		return nil
	case p.isDryRun && !p.slot.IsIdle():
		s.warnings.warnOnce(cause + ", so these tables will need `walclock snapshot` once the running process has " +
			"stopped: " + names)
		return nil
	}
	if err := s.loadRequestBacklog(ctx); err != nil {
		return err
	}
	unrequested := slices.DeleteFunc(slices.Clone(p.reconfiguredTables), func(t *state.Table) bool {
		return s.scheduler.Backlog.RequestsFullSnapshot(t.Name)
	})
	if len(unrequested) == 0 {
		return nil
	}
	return errs.SourceConfigChanged.
		Errorf("%s, so these tables need a new snapshot: %s", cause, joinTableNames(unrequested, ", ")).
		WithRemedy("restore the config; or run `walclock snapshot` with this command's arguments and --table %s, "+
			"and start again; or start once with snapshot.mode=no_data to leave the earlier rows as they are",
			joinTableNames(unrequested, " --table "))
}

// findReconfiguredTables returns the tables whose earlier rows were sent under another config. It marks dirty each
// table whose fingerprint or topics have changed.
func (p *preflight) findReconfiguredTables(ctx context.Context) (reconfigured []*state.Table, err error) {
	s := p.session
	current := fingerprinter{hooks: s.hooks, compiler: p.getCompiler()}
	underStoredLineage := current
	underStoredLineage.compiler.Lineage = s.storedLineage
	compareNames := func(a, b *state.Table) int { return strings.Compare(a.Name.String(), b.Name.String()) }
	hasDroppedType := func(column catalog.Column) bool { return p.catalog.Types.IsDropped(column.Type) }
	for _, t := range slices.SortedFunc(s.tables.All(), compareNames) {
		if t.IsDropped() || !s.config.SelectsTable(t.Name) || s.config.IsSignalTable(t.Name) {
			continue
		}
		if err := p.catalog.Types.LoadForColumns(ctx, s.conn, t.Schema.Columns); err != nil {
			return nil, err
		}
		if t.Topics != current.getTopics(t) {
			s.tables.MarkDirty(t)
		}
		fingerprint := current.computeFingerprint(t)
		if fingerprint == t.ConfigFingerprint {
			continue
		}
		s.tables.MarkDirty(t)
		// A table that a config rejects has no fingerprint, and none of its rows is sent under that config.
		// The schema of a type that has been dropped cannot be reproduced.
		isComparable := fingerprint != "" && strings.HasPrefix(t.ConfigFingerprint, fingerprintVersion) &&
			!slices.ContainsFunc(t.Schema.Columns, hasDroppedType)
		switch {
		case !isComparable:
		case !s.config.Snapshot.FailOnResnapshot && underStoredLineage.computeFingerprint(t) == t.ConfigFingerprint:
			// DDL since the checkpoint, and not the config, has changed the rules of the columns.
			s.tables.RequestSnapshot(t, 0, t.GetRestartFilter())
		default:
			reconfigured = append(reconfigured, t)
		}
	}
	return reconfigured, nil
}

func joinTableNames(tables []*state.Table, separator string) string {
	names := make([]string, len(tables))
	for i, t := range tables {
		names[i] = t.Name.String()
	}
	return strings.Join(names, separator)
}
