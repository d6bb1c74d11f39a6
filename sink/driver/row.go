package driver

import (
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// WriteStrategy defines the meaning of the rows of a [Change].
type WriteStrategy uint8

// The write strategies.
const (
	// StrategyUpsert has each key once, as a delete or as an upsert.
	StrategyUpsert WriteStrategy = iota
	// StrategyUpdate is StrategyUpsert without inserts.
	StrategyUpdate
	// StrategyInsert inserts every row.
	StrategyInsert
	// StrategyKeyless inserts every row. Each delete removes one row that equals it in every column.
	StrategyKeyless
	// StrategyHistory inserts versions. Each delete closes its key's history at the time in its ValidFromColumn.
	StrategyHistory
	// StrategyAppend has every change, including deletes, in [Change.Rows], in source order.
	StrategyAppend
)

// RowSchema defines the target table and the columns of some records' rows. It is immutable.
type RowSchema struct {
	Name     TableName
	Source   *envelope.Table // nil if unknown
	Strategy WriteStrategy
	// Columns holds RecordColumnCount columns from the records, followed by those that the [Mode] adds.
	Columns           []Column
	RecordColumnCount int
	// KeyIndexes holds the indexes in Columns of the key columns, in key order.
	KeyIndexes []int
	// IsSchemaless is true if the types were inferred, so that other records may have other columns.
	IsSchemaless bool
	// IsKeyOnly is true if the records have no value, and so do not describe the table's other columns.
	IsKeyOnly bool
	// IsRouted is true if a router distributes the source table over several tables, of which Name is only one.
	IsRouted bool
}

// IsCaptured reports whether the rows come from walclock's WAL capture.
func (s *RowSchema) IsCaptured() bool { return s.Source != nil && s.Source.OID != 0 }

// RecordColumns returns the columns that come from the records.
func (s *RowSchema) RecordColumns() []Column { return s.Columns[:s.RecordColumnCount] }

// Column is one column of a [RowSchema].
type Column struct {
	Name   string
	Schema *envelope.Schema
	IsKey  bool
	// Attnum is the source column's pg_attribute.attnum, or 0.
	Attnum int16
}

// IsUntyped reports whether the column's type is unknown because schemaless records have held only NULL in it.
func (c Column) IsUntyped() bool { return c.Schema.IsUntyped }

// Binding binds the columns of a row schema to those of its table.
type Binding struct {
	RowSchema *RowSchema
	Table     *Table
	// Columns holds the columns that are written, in the order of RowSchema.Columns.
	Columns []BoundColumn
	// IsOutdated is true if the rows precede the source table's latest column change.
	IsOutdated bool
	// Prepared is set by [RowWriter.Bind].
	Prepared PreparedWrite
}

// PreparedWrite is a driver's compiled form of a [Binding]. Like a prepared statement, it is passed only to the session
// that has created it.
type PreparedWrite interface {
	// GetWriteOrder returns the sort key of the binding's changes in a write. Lower values are written first.
	GetWriteOrder() int
}

// BoundColumn binds a column of a row schema to a column of the table.
type BoundColumn struct {
	Column
	Index  int // in Row.Values
	Target TableColumn
	// Check, if not nil, returns an error if Target cannot hold a value exactly. It is given only values with data.
	Check func(envelope.Value) *errs.FatalError
}

// Change is the net effect of consecutive records on one table.
type Change struct {
	*Binding
	// Deletes are applied before Rows. [WriteStrategy] defines the meaning of both.
	Deletes, Rows []*Row
	// Snapshot is the source table's tracked snapshot, or nil.
	Snapshot *Snapshot
	// Removal is set if [Row.IsSnapshotDelete] is true for any of Deletes, and receives the result of archiving them.
	Removal *Removal
}

// Row is one change to one row. A control event is a Row without values.
type Row struct {
	// Values has one element for each column of the row schema. In a delete, non-key values may be absent.
	Values []envelope.Value
	// OldKey is set in a partial row whose key has changed. It holds the old key at the same indexes as Values.
	OldKey []envelope.Value
	// Source is the source table, or nil. Source tables with equal columns share one [Binding].
	Source *envelope.Table

	Op          envelope.Op
	Position    envelope.Position
	TimeMicros  int64 // the commit time, in Unix microseconds
	Coordinates envelope.Coordinates

	IsDelete bool
	// IsPartial is true if some values are unknown. They are those of the row that the target held before this write,
	// under OldKey if that is set.
	IsPartial bool
	// SkipIfMissing is true if a partial row is skipped when the target lacks its key. Otherwise that is a [RowError].
	SkipIfMissing bool
	// IsNew is a hint that the target does not hold the key.
	IsNew bool
	// IsKeyChange is true in the delete of a row that continues under another key.
	IsKeyChange bool
	// IsDuringSnapshot is true if a snapshot of the source table is requested or in progress.
	IsDuringSnapshot bool
}

// CommitTime returns TimeMicros as a value for the columns that the modes add.
func (r *Row) CommitTime() envelope.Value { return envelope.EpochValue(r.TimeMicros, 1e6) }

// IsDeduplicable reports whether the row has a position or an offset by which a target can recognize a redelivery.
func (r *Row) IsDeduplicable() bool { return !r.Position.IsZero() || r.Coordinates.Topic != "" }

// IsSnapshotDelete reports whether the row deletes a key that a snapshot did not find in the source.
func (r *Row) IsSnapshotDelete() bool {
	return r.IsDelete && r.IsDuringSnapshot && r.Op == envelope.OpDelete && r.Position.IsSnapshot()
}
