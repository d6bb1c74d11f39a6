package catalog

import (
	"maps"
	"slices"

	"github.com/walclock/walclock/cdc/sourcedb"
)

// TableSchema is what the checkpoint stores of a table, to decode its changes and to detect DDL later.
type TableSchema struct {
	OID uint32 `json:"oid"`
	// Columns holds the published columns in attnum order.
	Columns         []Column `json:"columns"`
	LastAttnum      int16    `json:"lastColumn"`
	Key             []string `json:"key,omitempty"`
	IsKeyDeferrable bool     `json:"deferrable,omitempty"`
	IsPartitioned   bool     `json:"partitioned,omitempty"`
	// HasFullIdentity is true if the table, or each of its partitions, has REPLICA IDENTITY FULL.
	HasFullIdentity bool `json:"full,omitempty"`
	// Filenodes maps the OID of the table and of each partition to its filenode, which a rewrite changes.
	Filenodes map[uint32]uint32 `json:"files"`
	// ToastOID is the TOAST table. A rewrite by ALTER TABLE replaces it; VACUUM FULL and TRUNCATE do not.
	ToastOID uint32 `json:"toast,omitempty"`
	// MembershipIDs identifies the ways in which the publication includes the table. An interrupted one never recurs.
	MembershipIDs []string `json:"grounds,omitempty"`
	// AttachXIDs maps the OID of each partition to the transaction that attached it.
	AttachXIDs map[uint32]sourcedb.XID `json:"attachedBy,omitempty"`
	// MemberOID is the table's row in pg_publication_rel, which is replaced when its filter or column list changes.
	MemberOID    uint32 `json:"member,omitempty"`
	HasRowFilter bool   `json:"filtered,omitempty"`
	// TypeFingerprints holds a hash of each enum label and composite layout in the columns' types.
	TypeFingerprints []uint32 `json:"spellings,omitempty"`
}

// Column is a column of a [TableSchema].
type Column struct {
	Attnum    int16        `json:"num"` // 0 if it is not known
	Name      string       `json:"name"`
	Type      uint32       `json:"type"`
	Modifier  int32        `json:"mod"`
	IsNotNull bool         `json:"notNull,omitempty"`
	Default   string       `json:"default,omitempty"`
	Comment   string       `json:"comment,omitempty"`
	Xmin      sourcedb.XID `json:"xmin"`
	// HasMissingValue is pg_attribute.atthasmissing: rows that are older than the column show its default.
	HasMissingValue bool `json:"filled,omitempty"`
	// IsInIdentity is true if updates and deletes carry the old value.
	IsInIdentity bool `json:"logged,omitempty"`
}

// IndexByName returns the index of the column with that name, or -1.
func IndexByName(columns []Column, name string) int {
	return slices.IndexFunc(columns, func(c Column) bool { return c.Name == name })
}

// IndexByAttnum returns the index of the column with that attnum, or -1.
func IndexByAttnum(columns []Column, attnum int16) int {
	return slices.IndexFunc(columns, func(c Column) bool { return c.Attnum == attnum })
}

// HasSameWireFormat reports whether a Relation message describes c and other identically.
func (c Column) HasSameWireFormat(other Column) bool {
	return c.Name == other.Name && c.Type == other.Type && c.Modifier == other.Modifier
}

func (s *TableSchema) listKeyAttnums() (attnums []int16) {
	for _, name := range s.Key {
		if i := IndexByName(s.Columns, name); i >= 0 {
			attnums = append(attnums, s.Columns[i].Attnum)
		}
	}
	return attnums
}

// DecodesLike reports whether a change has the same meaning under both schemas.
func (s *TableSchema) DecodesLike(other *TableSchema) bool {
	isSameColumn := func(a, b Column) bool { return a.Attnum == b.Attnum && a.HasSameWireFormat(b) }
	return s.OID == other.OID && s.HasFullIdentity == other.HasFullIdentity && s.HasRowFilter == other.HasRowFilter &&
		slices.Equal(s.Key, other.Key) && slices.EqualFunc(s.Columns, other.Columns, isSameColumn)
}

// ListPartitionsNotIn returns the sorted OIDs in s.Filenodes that other.Filenodes lacks.
func (s *TableSchema) ListPartitionsNotIn(other *TableSchema) []uint32 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Filenodes)), func(oid uint32) bool {
		_, isInOther := other.Filenodes[oid]
		return isInOther
	})
}

// HasChangedValue reports whether an OID that is in both maps has different values in them.
func HasChangedValue[V comparable](before, after map[uint32]V) bool {
	for oid, previous := range before {
		if current, ok := after[oid]; ok && current != previous {
			return true
		}
	}
	return false
}
