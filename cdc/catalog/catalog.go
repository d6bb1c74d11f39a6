package catalog

import (
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// TableName is a schema-qualified name. Its field names are its stored JSON members.
type TableName struct{ Schema, Name string }

// String returns schema.table without quotes.
func (n TableName) String() string { return n.Schema + "." + n.Name }

// Quote returns the name as SQL.
func (n TableName) Quote() string { return pgx.Identifier{n.Schema, n.Name}.Sanitize() }

// Errorf returns a fatal error about the table.
func (n TableName) Errorf(code errs.Code, format string, args ...any) *errs.FatalError {
	fatal := code.Errorf(format, args...)
	fatal.Table = n.String()
	return fatal
}

// Catalog is the source's catalog under one snapshot.
type Catalog struct {
	ServerVersion int
	// LSN was read after the snapshot was taken, so everything that the catalog shows committed below it.
	LSN envelope.LSN
	// Xmin is the snapshot's xmin: every transaction below it had ended.
	Xmin sourcedb.FullXID
	// Digest changes whenever a relevant catalog row is written.
	Digest      string
	Relations   []*Relation // ordered by name
	ByOID       map[uint32]*Relation
	Publication Publication
	Types       Types
	// MoneyScale is the number of decimals of the money type under the database's own lc_monetary.
	MoneyScale int
}

// GetTableSchema returns the schema of r as the publication sends it.
func (c *Catalog) GetTableSchema(r *Relation) TableSchema {
	member := c.Publication.getEffectiveMember(r)
	leaves := r.ListLeaves()
	schema := TableSchema{
		OID:           r.OID,
		LastAttnum:    r.LastAttnum,
		IsPartitioned: r.IsPartitioned,
		HasFullIdentity: !slices.ContainsFunc(leaves, func(leaf *Relation) bool {
			return leaf.ReplicaIdentity != IdentityFull
		}),
		Filenodes:     map[uint32]uint32{},
		ToastOID:      r.ToastOID,
		MembershipIDs: c.Publication.listMembershipIDs(r),
		MemberOID:     member.OID,
		HasRowFilter:  member.HasRowFilter,
	}
	for _, part := range r.ListTree() {
		schema.Filenodes[part.OID] = part.Filenode
		if part == r || part.AttachXID == 0 {
			continue
		}
		if schema.AttachXIDs == nil {
			schema.AttachXIDs = map[uint32]sourcedb.XID{}
		}
		schema.AttachXIDs[part.OID] = part.AttachXID
	}
	for _, attribute := range r.Columns {
		if !c.Publication.PublishesColumn(r, attribute) {
			continue
		}
		column := attribute.Column
		column.IsInIdentity = !slices.ContainsFunc(leaves, func(leaf *Relation) bool {
			return !leaf.LogsOldValue(column.Name)
		})
		schema.Columns = append(schema.Columns, column)
		schema.TypeFingerprints = c.Types.addFingerprints(schema.TypeFingerprints, column.Type)
	}
	if index, ok := r.findKeyIndex(); ok {
		schema.Key = index.Columns
		schema.IsKeyDeferrable = !index.IsImmediate
	}
	return schema
}
