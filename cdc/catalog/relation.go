package catalog

import (
	"slices"

	"github.com/walclock/walclock/cdc/sourcedb"
)

// The values of pg_class.relreplident.
const (
	IdentityDefault = 'd'
	IdentityFull    = 'f'
	IdentityIndex   = 'i'
)

// Relation is a table, a partitioned table or a partition.
type Relation struct {
	OID, NamespaceOID, Filenode, ToastOID uint32

	Name                    TableName
	IsPartitioned, IsLogged bool
	ReplicaIdentity         byte
	LastAttnum              int16
	// AttachXID is the transaction that made it a partition, or 0.
	AttachXID sourcedb.XID
	// NamespaceXID is the transaction that put it in its schema.
	NamespaceXID sourcedb.XID
	// WasTruncated is true if a TRUNCATE is known to have created its current file.
	WasTruncated bool
	// MayHaveNewFilenode is true if a partition's filenode may have changed since it was attached.
	MayHaveNewFilenode bool
	// WasCreatedAsPartition is true if it was created as a partition and never rewritten, so that all its rows have
	// passed through the stream.
	WasCreatedAsPartition bool
	// AreAllColumnsAltered is true if every column's pg_attribute row was updated after CREATE TABLE, as by DETACH.
	AreAllColumnsAltered bool
	// The privileges of the session's user.
	CanSelect, CanSelectAnyColumn, IsOwner, HasRowSecurity bool
	// ExtensionKind names the kind of table, if an extension stores its rows elsewhere.
	ExtensionKind string

	// PartitionBound is a partition's bound as pg_get_expr prints it.
	PartitionBound string
	// PartitionKey holds a partitioned table's key columns, with "" for one that cannot be evaluated.
	PartitionKey []string

	Parent     *Relation
	Children   []*Relation
	Inheritors []Inheritor
	// ReferencedOIDs holds the tables that its foreign keys reference.
	ReferencedOIDs []uint32
	Indexes        []UniqueIndex
	// Columns is empty unless [LoadOptions.NeedsColumns] is true for the relation.
	Columns []Attribute
}

// UniqueIndex is a valid unique index with no predicate and no expression.
type UniqueIndex struct {
	Name                                      string
	Columns                                   []string
	IsPrimary, IsReplicaIdentity, IsImmediate bool
	// IsNotNull is true if all Columns are NOT NULL.
	IsNotNull bool
}

// Attribute is a column of a relation, whether or not it is published.
type Attribute struct {
	Column
	// Generated is pg_attribute.attgenerated: "s" for stored, "v" for virtual, or "".
	Generated string
}

// Inheritor is a table that inherits from another, or a foreign partition. A query on the parent returns its rows,
// but the publication does not send them under the parent's name.
type Inheritor struct {
	OID       uint32
	Name      TableName
	IsForeign bool
}

// ListTree returns r and the partitions below it, each after its parent.
func (r *Relation) ListTree() []*Relation {
	tree := []*Relation{r}
	for _, child := range r.Children {
		tree = append(tree, child.ListTree()...)
	}
	return tree
}

// ListLeaves returns the relations that store r's rows.
func (r *Relation) ListLeaves() []*Relation {
	return slices.DeleteFunc(r.ListTree(), func(part *Relation) bool { return part.IsPartitioned })
}

// HasAncestor reports whether predicate is true for a partitioned table above r.
func (r *Relation) HasAncestor(predicate func(*Relation) bool) bool {
	return r.Parent != nil && (predicate(r.Parent) || r.Parent.HasAncestor(predicate))
}

// FindIndex returns the oldest index for which predicate is true.
func (r *Relation) FindIndex(predicate func(UniqueIndex) bool) (UniqueIndex, bool) {
	if i := slices.IndexFunc(r.Indexes, predicate); i >= 0 {
		return r.Indexes[i], true
	}
	return UniqueIndex{}, false
}

// FindIdentityIndex returns the index whose columns the server logs for an old row.
func (r *Relation) FindIdentityIndex() (UniqueIndex, bool) {
	return r.FindIndex(func(index UniqueIndex) bool {
		isDefault := r.ReplicaIdentity == IdentityDefault && index.IsPrimary
		isExplicit := r.ReplicaIdentity == IdentityIndex && index.IsReplicaIdentity
		return index.IsImmediate && (isDefault || isExplicit)
	})
}

// HasReplicaIdentity reports whether the server allows updates and deletes once r is published.
func (r *Relation) HasReplicaIdentity() bool {
	_, hasIndex := r.FindIdentityIndex()
	return hasIndex || r.ReplicaIdentity == IdentityFull
}

// LogsOldValue reports whether updates and deletes carry the old value of column.
func (r *Relation) LogsOldValue(column string) bool {
	index, _ := r.FindIdentityIndex()
	return r.ReplicaIdentity == IdentityFull || slices.Contains(index.Columns, column)
}

// findKeyIndex returns the index that identifies a row. An index over nullable columns would merge rows.
func (r *Relation) findKeyIndex() (UniqueIndex, bool) {
	if index, ok := r.FindIndex(func(index UniqueIndex) bool { return index.IsPrimary }); ok {
		return index, true
	}
	if index, ok := r.FindIdentityIndex(); ok {
		return index, true
	}
	return r.FindIndex(func(index UniqueIndex) bool { return index.IsNotNull })
}
