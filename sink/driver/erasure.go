package driver

import (
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
)

// Erasure removes the values of some columns from a table and from its archive tables.
type Erasure struct {
	Table   *Table
	Columns []ErasedColumn
	Scope   ErasureScope
	// Source is the source table whose rows [ScopeSourceRows] selects.
	Source envelope.Table
	// Begin is the control event that began the snapshot.
	Begin *Row
	// Metadata is the table's current metadata, for use in a [TableAlteration].
	Metadata TableMetadata

	// Removal is set by a driver that has archived the table's rows because their key is erased.
	Removal *Removal
}

// ErasureScope selects the rows of [Erasure.Table]. The archive tables are always included.
type ErasureScope uint8

// The erasure scopes.
const (
	ScopeAllRows ErasureScope = iota
	// ScopeSourceRows is for a shared table of an append-only target, whose rows name their source table.
	ScopeSourceRows
	// ScopePastRows selects soft-deleted rows and past versions, in a shared table whose rows do not.
	ScopePastRows
	// ScopeNoRows is for a table that has no rows of the source table yet, and whose archive tables may be older.
	ScopeNoRows
)

// ErasedColumn is one column of an [Erasure].
type ErasedColumn struct {
	TableColumn
	// IsKey is true for a key column. The rows are no longer current once it is erased.
	IsKey bool
}

// FindInArchive returns the columns of archive that hold the erased columns' values.
func (e *Erasure) FindInArchive(archive *Table) (found []TableColumn) {
	for index, archived := range archive.Columns {
		name := archived.Name
		// An archive table starts with its table's columns, in their order. Earlier releases did not rename them.
		_, isCurrent := e.Table.FindColumn(name)
		mayBeRenamed := !isCurrent && !strings.HasPrefix(name, "walclock_") && e.Scope != ScopeNoRows
		if mayBeRenamed && index < len(e.Table.Columns) {
			name = e.Table.Columns[index].Name
		}
		if e.HasColumn(name) || e.HasColumn(archived.Name) {
			found = append(found, archived)
		}
	}
	return found
}

// HasColumn reports whether the column with that name is erased.
func (e *Erasure) HasColumn(name string) bool {
	return slices.ContainsFunc(e.Columns, func(column ErasedColumn) bool { return column.Name == name })
}

// HasKey reports whether a key column is erased.
func (e *Erasure) HasKey() bool {
	return slices.ContainsFunc(e.Columns, func(column ErasedColumn) bool { return column.IsKey })
}
