package replication

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/privacy"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/internal/errs"
)

// maxListedItems bounds a list of tables or statements in an error message.
const maxListedItems = 20

func checkPublishable(
	config *settings.Config, lineage *privacy.Lineage, cat *catalog.Catalog, r *catalog.Relation,
) error {
	failures := []error{
		checkReplicaIdentity(cat, r), checkLogged(r), checkOwner(config, r), checkKey(config, lineage, cat, r),
	}
	if config.Snapshot.Mode != settings.SnapshotNoData {
		failures = append(failures, CheckReadable(config, r))
	}
	return errors.Join(failures...)
}

// checkReplicaIdentity rejects a table whose updates and deletes would fail once it is published.
func checkReplicaIdentity(cat *catalog.Catalog, r *catalog.Relation) error {
	var statements []string
	for _, leaf := range r.ListLeaves() {
		if !leaf.HasReplicaIdentity() {
			statements = append(statements, "ALTER TABLE "+leaf.Name.Quote()+" REPLICA IDENTITY FULL;")
		}
		for _, column := range leaf.Columns {
			isGeneratedIdentity := cat.ServerVersion >= 18 && column.Generated != "" && leaf.LogsOldValue(column.Name)
			if isGeneratedIdentity && !cat.Publication.PublishesColumn(r, column) {
				const cause = "the replica identity has a generated column that is not published, " +
					"so updates and deletes fail on a published table"
				return r.Name.Errorf(errs.ReplicaIdentityGenerated, cause).WithColumn(column.Name).
					WithRemedy("use a key without it as the replica identity, " +
						"or set publish_generated_columns = stored on the publication")
			}
		}
	}
	if statements == nil {
		return nil
	}
	const cause = "it has no replica identity, and updates and deletes fail on such a table once it is published"
	statements = statements[:min(len(statements), maxListedItems)]
	return r.Name.Errorf(errs.ReplicaIdentityMissing, cause).
		WithRemedy("give it a primary key, or run %s", strings.Join(statements, " "))
}

// checkLogged rejects a table with an unlogged partition.
func checkLogged(r *catalog.Relation) error {
	for _, leaf := range r.ListLeaves() {
		if !leaf.IsLogged {
			const cause = "partition %s is unlogged, so the WAL has none of its changes"
			return r.Name.Errorf(errs.PartitionUnlogged, cause, leaf.Name).
				WithRemedy("ALTER TABLE %s SET LOGGED; after which a snapshot reads its rows", leaf.Name.Quote())
		}
	}
	return nil
}

func checkOwner(config *settings.Config, r *catalog.Relation) error {
	if r.IsOwner {
		return nil
	}
	user := config.Connection.User
	return r.Name.Errorf(errs.SourcePrivilegeMissing, "only its owner can publish it, and %s is not", user).
		WithRemedy("have the owner create publication %s with the table in it; or ALTER TABLE %s OWNER TO %s; "+
			"or grant the owner's role to this user",
			sourcedb.QuoteIdentifier(config.Publication), r.Name.Quote(), sourcedb.QuoteIdentifier(user))
}

// CheckReadable rejects a table of which a snapshot could not read every row.
func CheckReadable(config *settings.Config, r *catalog.Relation) error {
	user := sourcedb.QuoteIdentifier(config.Connection.User)
	var failures []error
	if !r.CanSelectAnyColumn {
		failures = append(failures, r.Name.Errorf(errs.SourcePrivilegeMissing, "the user may not read it").
			WithRemedy("GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON %s TO %[2]s;",
				sourcedb.QuoteIdentifier(r.Name.Schema), user, r.Name.Quote()))
	}
	if r.HasRowSecurity {
		err := r.Name.Errorf(errs.SourcePrivilegeMissing, "row-level security would hide rows from the snapshot")
		failures = append(failures, err.WithRemedy("ALTER ROLE %s BYPASSRLS;", user))
	}
	return errors.Join(failures...)
}

// checkKey rejects a record key that a delete would not carry.
func checkKey(config *settings.Config, lineage *privacy.Lineage, cat *catalog.Catalog, r *catalog.Relation) error {
	schema := cat.GetTableSchema(r)
	key, err := config.ResolveKeyColumns(r.Name, &schema)
	if err != nil {
		return err
	}
	for _, column := range key {
		if catalog.IndexByName(schema.Columns, column) < 0 {
			return r.Name.Errorf(errs.KeyColumnNotPublished, "the publication does not send this column of the key").
				WithColumn(column).WithRemedy("add it to the publication's column list, or choose another key with " +
				"message.key.columns. Generated columns need PostgreSQL 18")
		}
		for _, leaf := range r.ListLeaves() {
			if leaf.HasReplicaIdentity() && !leaf.LogsOldValue(column) && !config.SkipsUpdatesAndDeletes() {
				const cause = "the replica identity omits this column of the key, so a delete would not " +
					"identify its row"
				return r.Name.Errorf(errs.KeyOutsideReplicaIdentity, cause).WithColumn(column).
					WithRemedy("ALTER TABLE %s REPLICA IDENTITY FULL;", leaf.Name.Quote())
			}
		}
	}
	err = privacy.CheckKeyRules(r.Name, &schema, key, lineage.ResolveRules(r.Name, &schema), cat.Types)
	if err != nil {
		return err
	}
	if key == nil && !schema.HasFullIdentity && checkReplicaIdentity(cat, r) == nil {
		return r.Name.Errorf(errs.ReplicaIdentityMissing, "it has no key, and not every partition logs whole rows").
			WithRemedy("give it a primary key, or every partition REPLICA IDENTITY FULL")
	}
	return nil
}

// checkInheritance rejects each table in scope that has rows which no captured table would send: those of inheriting
// children, foreign partitions, and an extension's chunks or shards.
func checkInheritance(config *settings.Config, scope Scope) error {
	isCaptured := make(map[uint32]bool, len(scope.Captured))
	for _, r := range scope.Captured {
		isCaptured[r.OID] = true
	}
	var failures []error
	for _, r := range slices.Concat(scope.Captured, scope.Rejected) {
		failures = append(failures, checkChildren(config, r, isCaptured))
	}
	return errors.Join(failures...)
}

func checkChildren(config *settings.Config, r *catalog.Relation, isCaptured map[uint32]bool) error {
	const omitTable = "remove the table from table.include.list, or add it to table.exclude.list"
	if r.ExtensionKind != "" {
		const cause = "it is a %s, which is unsupported: the WAL has none of its rows under its name"
		return r.Name.Errorf(errs.TableKindUnsupported, cause, r.ExtensionKind).WithRemedy(omitTable)
	}
	var local, foreign []string
	for _, part := range r.ListTree() {
		for _, child := range part.Inheritors {
			switch {
			case isCaptured[child.OID] || config.Tables.Exclude.MatchLiteral(child.Name.String()):
			case child.IsForeign:
				foreign = append(foreign, child.Name.String())
			default:
				local = append(local, child.Name.String())
			}
		}
	}
	var failures []error
	if local != nil {
		const cause = "its inheriting children are not captured, so their rows would be missing: %s"
		failures = append(failures, r.Name.Errorf(errs.ChildTableNotCaptured, cause, joinChildNames(local)).
			WithRemedy("capture each child as a table of its own: "+
				"add it to the table list, and give it a primary key, which is not inherited; or "+omitTable))
	}
	if foreign != nil {
		const cause = "the WAL has none of the rows of its foreign children or partitions: %s"
		failures = append(failures, r.Name.Errorf(errs.TableKindUnsupported, cause, joinChildNames(foreign)).
			WithRemedy("detach them; or "+omitTable))
	}
	return errors.Join(failures...)
}

func joinChildNames(names []string) string {
	if len(names) <= maxListedItems {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListedItems], ", "), len(names)-maxListedItems)
}
