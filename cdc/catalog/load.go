package catalog

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/envelope"
)

// LoadOptions specifies what [Load] reads.
type LoadOptions struct {
	PublicationName string
	// IsForAllTables and IsViaRoot are the options of a publication that does not exist yet.
	IsForAllTables, IsViaRoot bool
	// NeedsColumns selects the relations whose columns are loaded.
	NeedsColumns     func(*Relation) bool
	IncludesComments bool
}

// ReadDigest returns the current [Catalog.Digest], and an LSN above every commit that the digest reflects.
func ReadDigest(ctx context.Context, conn *sourcedb.Conn) (digest string, lsn envelope.LSN, err error) {
	if err := conn.ScanRow(ctx, buildDigestQuery(conn.GetMajorVersion()), nil, &digest, &lsn); err != nil {
		return "", 0, fmt.Errorf("read the source's catalog digest: %w", err)
	}
	return digest, lsn, nil
}

// Load reads the catalog in one REPEATABLE READ transaction.
func Load(ctx context.Context, conn *sourcedb.Conn, options LoadOptions) (*Catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, conn.Timeout)
	defer cancel()
	cat := &Catalog{ServerVersion: conn.GetMajorVersion(), ByOID: map[uint32]*Relation{}, Types: Types{}}
	l := loader{conn: conn, options: options, catalog: cat}
	steps := []func(context.Context) error{
		l.loadDigest, l.loadRelations, l.loadIndexes, l.loadForeignKeys, l.loadColumns, l.loadPublication,
		l.loadMoneyScale, l.loadPartitionBounds, l.loadInheritors, l.loadExtensionTables,
	}
	txOptions := pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
	err := pgx.BeginTxFunc(ctx, conn.Raw, txOptions, func(pgx.Tx) error {
		for _, step := range steps {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the source's catalog: %w", err)
	}
	return cat, nil
}

// loader fills in one catalog.
type loader struct {
	conn    *sourcedb.Conn
	options LoadOptions
	catalog *Catalog
}

func (l loader) loadDigest(ctx context.Context) error {
	query := buildDigestQuery(l.catalog.ServerVersion) + ", " + sourcedb.SnapshotXminExpression
	return l.conn.ScanRow(ctx, query, nil, &l.catalog.Digest, &l.catalog.LSN, &l.catalog.Xmin)
}

func (l loader) loadRelations(ctx context.Context) error {
	var row Relation
	var parentOID uint32
	parentOIDs := map[uint32]uint32{}
	targets := []any{
		&row.OID, &row.NamespaceOID, &row.Filenode, &row.Name.Schema, &row.Name.Name,
		&row.IsPartitioned, &row.IsLogged, &row.ReplicaIdentity, &row.LastAttnum, &parentOID, &row.AttachXID,
		&row.WasCreatedAsPartition, &row.AreAllColumnsAltered,
		&row.CanSelect, &row.CanSelectAnyColumn, &row.IsOwner, &row.HasRowSecurity,
		&row.NamespaceXID, &row.ToastOID, &row.WasTruncated, &row.MayHaveNewFilenode,
	}
	err := l.conn.ForEachRow(ctx, relationsQuery, nil, targets, func() {
		r := new(row)
		r.WasCreatedAsPartition = r.WasCreatedAsPartition && !r.AreAllColumnsAltered
		l.catalog.Relations = append(l.catalog.Relations, r)
		l.catalog.ByOID[r.OID] = r
		parentOIDs[r.OID] = parentOID
	})
	for _, r := range l.catalog.Relations {
		r.Parent = l.catalog.ByOID[parentOIDs[r.OID]]
		if r.Parent != nil {
			r.Parent.Children = append(r.Parent.Children, r)
		}
	}
	return err
}

// forEachRelationRow runs a query whose first column is a relation's OID and whose other columns go to targets.
// It skips the rows of relations that the catalog does not hold.
func (l loader) forEachRelationRow(
	ctx context.Context, query string, args, targets []any, onRow func(*Relation),
) error {
	var oid uint32
	return l.conn.ForEachRow(ctx, query, args, append([]any{&oid}, targets...), func() {
		if r := l.catalog.ByOID[oid]; r != nil {
			onRow(r)
		}
	})
}

func (l loader) loadIndexes(ctx context.Context) error {
	var index UniqueIndex
	targets := []any{
		&index.Name, &index.Columns, &index.IsPrimary, &index.IsReplicaIdentity, &index.IsImmediate, &index.IsNotNull,
	}
	return l.forEachRelationRow(ctx, indexesQuery, nil, targets, func(r *Relation) {
		r.Indexes = append(r.Indexes, index)
	})
}

func (l loader) loadForeignKeys(ctx context.Context) error {
	var referencedOID uint32
	return l.forEachRelationRow(ctx, foreignKeysQuery, nil, []any{&referencedOID}, func(r *Relation) {
		r.ReferencedOIDs = append(r.ReferencedOIDs, referencedOID)
	})
}

func (l loader) loadColumns(ctx context.Context) error {
	var relationOIDs, typeOIDs []uint32
	for _, r := range l.catalog.Relations {
		if l.options.NeedsColumns(r) {
			relationOIDs = append(relationOIDs, r.OID)
		}
	}
	var column Attribute
	args := []any{relationOIDs, l.options.IncludesComments}
	targets := []any{
		&column.Attnum, &column.Name, &column.Type, &column.Modifier, &column.IsNotNull, &column.Xmin,
		&column.HasMissingValue, &column.Generated, &column.Default, &column.Comment,
	}
	err := l.forEachRelationRow(ctx, columnsQuery, args, targets, func(r *Relation) {
		r.Columns = append(r.Columns, column)
		typeOIDs = append(typeOIDs, column.Type)
	})
	if err != nil {
		return err
	}
	for _, r := range l.catalog.Relations {
		propagateMissingValues(r)
	}
	return l.catalog.Types.load(ctx, l.conn, typeOIDs)
}

// propagateMissingValues sets HasMissingValue in r's ancestors, since PostgreSQL sets atthasmissing only in partitions.
func propagateMissingValues(r *Relation) {
	for _, column := range r.Columns {
		for ancestor := r.Parent; column.HasMissingValue && ancestor != nil; ancestor = ancestor.Parent {
			for i := range ancestor.Columns {
				if ancestor.Columns[i].Name == column.Name {
					ancestor.Columns[i].HasMissingValue = true
				}
			}
		}
	}
}

func (l loader) loadPublication(ctx context.Context) error {
	p := &l.catalog.Publication
	*p = Publication{
		IsOwned:            true,
		IsForAllTables:     l.options.IsForAllTables,
		IsViaRoot:          l.options.IsViaRoot,
		HasStoredGenerated: l.catalog.ServerVersion >= 18,
		Operations:         "cudt",
		Members:            map[uint32]Member{},
		SchemaMembers:      map[uint32]uint32{},
	}
	var publicationOID uint32
	args := []any{l.options.PublicationName, PublicationComment}
	targets := []any{
		&publicationOID, &p.OptionsXID, &p.IsOwned, &p.IsForAllTables, &p.IsViaRoot, &p.HasStoredGenerated,
		&p.Operations,
	}
	err := l.conn.ForEachRow(ctx, publicationQuery, args, targets, func() { p.Exists = true })
	if err != nil || !p.Exists {
		return err
	}
	args = []any{publicationOID}
	query := membersQuery14
	if l.catalog.ServerVersion >= 15 {
		query = membersQuery
		var schemaOID, memberOID uint32
		err := l.conn.ForEachRow(ctx, schemaMembersQuery, args, []any{&schemaOID, &memberOID}, func() {
			p.SchemaMembers[schemaOID] = memberOID
		})
		if err != nil {
			return err
		}
	}
	var tableOID uint32
	var member Member
	targets = []any{&tableOID, &member.OID, &member.HasRowFilter, &member.Attnums}
	return l.conn.ForEachRow(ctx, query, args, targets, func() { p.Members[tableOID] = member })
}

func (l loader) loadMoneyScale(ctx context.Context) error {
	if err := l.conn.Exec(ctx, "SET LOCAL lc_monetary TO DEFAULT"); err != nil {
		return err
	}
	return l.conn.ScanRow(ctx, "SELECT scale(1::money::numeric)", nil, &l.catalog.MoneyScale)
}

func (l loader) loadPartitionBounds(ctx context.Context) error {
	var bound string
	var key []string
	return l.forEachRelationRow(ctx, partitionBoundsQuery, nil, []any{&bound, &key}, func(r *Relation) {
		r.PartitionBound = bound
		r.PartitionKey = key
	})
}

func (l loader) loadInheritors(ctx context.Context) error {
	var child Inheritor
	targets := []any{&child.OID, &child.Name.Schema, &child.Name.Name, &child.IsForeign}
	return l.forEachRelationRow(ctx, inheritorsQuery, nil, targets, func(parent *Relation) {
		parent.Inheritors = append(parent.Inheritors, child)
	})
}

func (l loader) loadExtensionTables(ctx context.Context) error {
	for _, extension := range extensionCatalogs {
		var isInstalled bool
		args := []any{extension.catalog.Schema, extension.catalog.Name}
		err := l.conn.ScanRow(ctx, readableTableQuery, args, &isInstalled)
		if err == nil && isInstalled {
			err = l.forEachRelationRow(ctx, extension.query, nil, nil, func(r *Relation) {
				r.ExtensionKind = extension.tableKind
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
