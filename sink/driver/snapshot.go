package driver

import "github.com/walclock/walclock/envelope"

// Snapshot is a snapshot of a source table that is in progress.
type Snapshot struct {
	// ID is the same for every snapshot of this source table by this connector, and is valid in a table name.
	ID    string
	Begin envelope.Position
	// IsFirst is true if walclock had written no row of this source table before.
	IsFirst bool
	// IsRouted is true if the rows are distributed over tables, so that a key written to one must leave the others.
	IsRouted bool
	// KeyColumnCount is the number of key columns when the snapshot began.
	KeyColumnCount int
	// Bindings binds the key columns of each table that the source table is mapped to.
	Bindings []*Binding
	// Removals has one element for each of Bindings.
	Removals []*Removal
}

// Removal specifies which rows a truncate or a snapshot may remove from one table. The driver fills in the result.
type Removal struct {
	Table *Table
	// Key holds the table's columns for the records' key.
	Key []TableColumn
	// Archive is true if the source has not deleted the rows, which must then be archived and counted.
	Archive bool
	// Retained covers the rows of dropped and detached partitions, which are kept. RetainedColumns holds its columns by
	// attnum. See [Removal.CompileRetained].
	Retained        *envelope.Region
	RetainedColumns map[int16]TableColumn
	// BackfilledColumns names the columns of a table without a key that were added or erased since its last snapshot.
	// A NULL in one of them may stand for a value that the snapshot writes.
	BackfilledColumns []string

	// RowCount is the number of archived rows. ArchiveTable is where they were moved to, or zero if they remain in
	// Table as past versions.
	RowCount     int64
	ArchiveTable TableName
}
