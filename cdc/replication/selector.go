package replication

import (
	"errors"
	"slices"
	"strings"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/privacy"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// Scope is what the config requires of one catalog.
type Scope struct {
	Captured []*catalog.Relation
	// ToPublish holds the captured tables that the publication lacks.
	ToPublish []*catalog.Relation
	// Rejected holds the tables that would be published if they had no error.
	Rejected []*catalog.Relation

	// toUnpublish holds the tables that are no longer captured.
	toUnpublish []*catalog.Relation
	// identityStatements apply replica.identity.autoset.values.
	identityStatements []string
}

// Selector decides which tables are captured.
type Selector struct {
	Config    *settings.Config
	Lineage   *privacy.Lineage
	Tables    *state.Registry
	Lifecycle *state.Lifecycle
	// Warn may receive the same message repeatedly.
	Warn func(message string)
}

// Selects reports whether the lists select r under its name, and exclude it under no former name.
func (s Selector) Selects(r *catalog.Relation) bool {
	return s.Config.SelectsTable(r.Name) && !s.Lineage.ExcludesTable(r.OID, r.Name)
}

// ResolveScope returns the tables to capture, and every reason why that is not possible. It modifies cat to show the
// replica identities that the scope sets.
//
// A new table that cannot be published yet only causes a warning, since its snapshot will miss nothing. It is an error
// at the first start, and at a start with an include list, which may just have been edited.
func (s Selector) ResolveScope(cat *catalog.Catalog) (Scope, error) {
	var scope Scope
	var failures []error
	scope.identityStatements, failures = s.planReplicaIdentities(cat)
	for _, r := range cat.Relations {
		failures = append(failures, s.addToScope(&scope, cat, r))
	}
	failures = append(failures, checkInheritance(s.Config, scope), s.checkPublication(cat))
	return scope, errs.Join(failures...)
}

func (s Selector) addToScope(scope *Scope, cat *catalog.Catalog, r *catalog.Relation) error {
	config := s.Config
	p := &cat.Publication
	isSelected := s.Selects(r)
	needsOwnName := isSelected && (p.IsViaRoot && !r.HasAncestor(s.Selects) || !p.IsViaRoot && !r.IsPartitioned)
	known := s.Tables.Get(r.Name)
	switch {
	case isSelected && p.Publishes(r):
		scope.Captured = append(scope.Captured, r)
		if err := checkReplicaIdentity(cat, r); err != nil && p.Exists {
			s.Warn(err.Error())
		}
		return errors.Join(checkKey(config, s.Lineage, cat, r), checkLogged(r))
	case !needsOwnName:
		_, isListed := p.Members[r.OID]
		if isListed && p.IsOwned && config.ManagesPublication(p) && s.Tables.HasOID(r.OID) {
			scope.toUnpublish = append(scope.toUnpublish, r)
		}
	case !r.IsLogged:
		s.Warn("table " + r.Name.String() + " is unlogged, so the WAL has none of its changes and it is not captured")
	case known != nil && known.IsCapturedAs(r.OID) && p.Exists:
		const cause = "publication %s no longer includes the table, so changes have been missed"
		return r.Name.Errorf(errs.TableRemovedFromPublication, cause, config.Publication).
			WithRemedy("%s; after which it gets a new snapshot; or omit it with table.exclude.list",
				s.formatAddTable(r))
	case config.ManagesPublication(p) && !r.HasAncestor(p.Includes):
		if err := checkPublishable(config, s.Lineage, cat, r); err != nil {
			scope.Rejected = append(scope.Rejected, r)
			mayHaveRun := s.Lifecycle.HasCheckpoint || s.Lifecycle.MayHaveCheckpoint
			return s.downgradeIf(s.Lifecycle.HasStarted || mayHaveRun && !config.HasIncludeList(), err)
		}
		scope.Captured = append(scope.Captured, r)
		scope.ToPublish = append(scope.ToPublish, r)
	case config.HasIncludeList() && config.PublicationMode != settings.PublishNoTables || config.IsSignalTable(r.Name):
		const cause = "publication %s does not publish the table under its own name"
		err := r.Name.Errorf(errs.TableNotPublished, cause, config.Publication).
			WithRemedy("%s; or list its partitioned table, or remove it from the list", s.formatAddTable(r))
		return s.downgradeIf(s.Lifecycle.IsRunning || s.Lifecycle.HasCheckpoint, err)
	}
	return nil
}

func (s Selector) formatAddTable(r *catalog.Relation) string {
	return "ALTER PUBLICATION " + sourcedb.QuoteIdentifier(s.Config.Publication) + " ADD TABLE " + r.Name.Quote()
}

// downgradeIf turns err into a warning if isTolerated, and otherwise returns it.
func (s Selector) downgradeIf(isTolerated bool, err error) error {
	if !isTolerated {
		return err
	}
	s.Warn("not captured yet: " + err.Error())
	return nil
}

// IncludeRejected adds to scope.Captured the selected tables that scopeErr names, so that later checks report their
// other errors too.
func (s Selector) IncludeRejected(cat *catalog.Catalog, scope Scope, scopeErr error) Scope {
	isRejected := map[string]bool{}
	for _, err := range errs.Split(scopeErr) {
		if fatal, ok := errors.AsType[*errs.FatalError](err); ok {
			isRejected[fatal.Table] = true
		}
	}
	for _, r := range scope.Captured {
		delete(isRejected, r.Name.String())
	}
	for _, r := range cat.Relations {
		if isRejected[r.Name.String()] && s.Config.SelectsTable(r.Name) {
			scope.Captured = append(scope.Captured, r)
		}
	}
	return scope
}

// CheckPrivacyRules calls [privacy.CheckRules] for the tables of scope.
func (s Selector) CheckPrivacyRules(cat *catalog.Catalog, scope Scope) error {
	isFirstCheck := !s.Lifecycle.HasStarted && !s.Lifecycle.MayHaveCheckpoint
	return privacy.CheckRules(s.Lineage, cat, slices.Concat(scope.Captured, scope.Rejected), isFirstCheck, s.Warn)
}

// CheckIncludeList rejects a literal entry of table.include.list that has never matched a captured table, and a first
// start with no table. A pattern may be meant for future tables.
func (s Selector) CheckIncludeList(cat *catalog.Catalog, scope Scope) error {
	config := s.Config
	entries := config.Tables.Include
	if config.SignalTable != "" {
		isSignalTable := func(name string) bool { return strings.EqualFold(name, config.SignalTable) }
		entries = append(slices.Clip(entries), settings.Pattern{Text: config.SignalTable, Match: isSignalTable})
	}
	var failures []error
	for _, entry := range entries {
		failures = append(failures, s.checkIncludeEntry(cat, scope, entry))
	}
	err := errs.Join(failures...)
	allowsNoTables := s.Lifecycle.HasCheckpoint || s.Lifecycle.MayHaveCheckpoint ||
		config.PublicationMode == settings.PublishNoTables
	if err != nil || len(scope.Captured) > 0 || allowsNoTables {
		return err
	}
	return errs.TableListUnmatched.Errorf("database %s has no table to capture", config.Connection.Database).
		WithRemedy("check the database's name, the table lists and the publication. For logical messages alone, " +
			"set publication.autocreate.mode=no_tables")
}

func (s Selector) checkIncludeEntry(cat *catalog.Catalog, scope Scope, entry settings.Pattern) error {
	isMatch := func(r *catalog.Relation) bool { return entry.Match(r.Name.String()) }
	hasMatchInTree := func(r *catalog.Relation) bool { return slices.ContainsFunc(r.ListTree(), isMatch) }
	if slices.ContainsFunc(scope.Captured, hasMatchInTree) {
		return nil
	}
	err := errs.TableListUnmatched.
		Errorf("%s matches no table in database %s", entry.Text, s.Config.Connection.Database).
		WithRemedy("write it as schema.table. Views, unlogged tables and foreign tables cannot be captured")
	index := slices.IndexFunc(cat.Relations, isMatch)
	if index >= 0 && cat.Relations[index].IsPartitioned && !cat.Publication.IsViaRoot {
		err = cat.Relations[index].Name.
			Errorf(errs.TableNotPublished, "its partitions are published under their own names").
			WithRemedy("list them, or set publish_via_partition_root on the publication")
	}
	// ResolveScope has already reported a table that exists and is not captured.
	mayHaveMatched := s.Lifecycle.HasStarted || s.Lifecycle.MayHaveCheckpoint || s.Lifecycle.HasCheckpoint && index >= 0
	for t := range s.Tables.All() {
		mayHaveMatched = mayHaveMatched || entry.Match(t.Name.String())
	}
	isTolerated := mayHaveMatched || entry.IsWildcard() || s.Config.PublicationMode == settings.PublishNoTables
	return s.downgradeIf(isTolerated, err)
}

var operationNames = map[envelope.Op]string{
	envelope.OpCreate: "insert", envelope.OpUpdate: "update", envelope.OpDelete: "delete",
	envelope.OpTruncate: "truncate",
}

func (s Selector) checkPublication(cat *catalog.Catalog) error {
	p := &cat.Publication
	name := s.Config.Publication
	switch {
	case !p.Exists && s.Lifecycle.IsRunning:
		return newChangeLossError(errs.PublicationDropped, "publication %s has been dropped", name)
	case !p.Exists && s.Config.PublicationMode == settings.PublishDisabled:
		return errs.PublicationMissing.
			Errorf("publication %s does not exist, and publication.autocreate.mode is disabled", name).
			WithRemedy("CREATE PUBLICATION %s FOR TABLE ...", sourcedb.QuoteIdentifier(name))
	case !p.Exists && p.IsForAllTables:
		var failures []error
		for _, r := range cat.Relations {
			if r.IsLogged && r.Parent == nil {
				failures = append(failures, checkReplicaIdentity(cat, r))
			}
		}
		return errors.Join(failures...)
	}
	var omittedNames, omittedLetters []string
	for _, op := range []envelope.Op("cudt") {
		if !strings.Contains(p.Operations, string(op)) && !s.Config.SkipsOperation(op) {
			omittedNames = append(omittedNames, operationNames[op])
			omittedLetters = append(omittedLetters, string(op))
		}
	}
	if omittedNames == nil {
		return nil
	}
	return errs.PublicationOmitsOperation.
		Errorf("publication %s omits every %s", name, strings.Join(omittedNames, " and ")).
		WithRemedy("ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate'); "+
			"or add %s to skipped.operations", sourcedb.QuoteIdentifier(name), strings.Join(omittedLetters, ","))
}

// planReplicaIdentities returns the statements for replica.identity.autoset.values, and applies their effect to cat.
func (s Selector) planReplicaIdentities(cat *catalog.Catalog) (statements []string, failures []error) {
	for _, root := range cat.Relations {
		index := slices.IndexFunc(s.Config.ReplicaIdentities, func(identity settings.ReplicaIdentity) bool {
			return identity.Table.Match(root.Name.String())
		})
		if index < 0 || !s.Selects(root) {
			continue
		}
		tableStatements, err := planReplicaIdentity(root, s.Config.ReplicaIdentities[index])
		statements = append(statements, tableStatements...)
		failures = append(failures, err)
	}
	return statements, failures
}

func planReplicaIdentity(root *catalog.Relation, desired settings.ReplicaIdentity) (statements []string, err error) {
	parts := root.ListTree()
	clause := desired.Setting
	mode := strings.ToLower(desired.Setting)[0]
	isDesiredIndex := func(index catalog.UniqueIndex) bool {
		return strings.EqualFold(index.Name, desired.Index) && index.IsNotNull
	}
	if mode == catalog.IdentityIndex {
		index, ok := root.FindIndex(isDesiredIndex)
		if !ok {
			const cause = "it has no unique index %s over NOT NULL columns"
			return nil, root.Name.Errorf(errs.ReplicaIdentityIndexMissing, cause, desired.Index).
				WithRemedy("correct replica.identity.autoset.values")
		}
		clause = "USING INDEX " + sourcedb.QuoteIdentifier(index.Name)
		parts = parts[:1]
	}
	for _, r := range parts {
		currentIndex, _ := r.FindIdentityIndex()
		if r.ReplicaIdentity == mode && (mode != catalog.IdentityIndex || isDesiredIndex(currentIndex)) {
			continue
		}
		statements = append(statements, "ALTER TABLE "+r.Name.Quote()+" REPLICA IDENTITY "+clause)
		r.ReplicaIdentity = mode
		for i := range r.Indexes {
			r.Indexes[i].IsReplicaIdentity = isDesiredIndex(r.Indexes[i])
		}
	}
	return statements, nil
}
