package driver

import (
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
)

// TableName names a target table. An empty Schema is the connection's default schema. The field names are stored in
// the table metadata.
type TableName struct{ Schema, Name string }

func (n TableName) String() string {
	if n.Schema == "" {
		return n.Name
	}
	return n.Schema + "." + n.Name
}

// TruncateName shortens name to at most maxBytes, at a character boundary. If maxBytes is 0 there is no limit.
func TruncateName(name string, maxBytes int) string {
	if maxBytes == 0 || len(name) <= maxBytes {
		return name
	}
	return strings.ToValidUTF8(name[:maxBytes], "")
}

// Table describes a table as it exists in the target.
type Table struct {
	Name    TableName
	Columns []TableColumn
	// Properties is set by a relational database, and TimeSeries by a time-series database.
	Properties *TableProperties
	TimeSeries *TimeSeriesTable
}

// GetID returns a number that changes only if the table is recreated, or 0 if t is nil or the database has no such ID.
func (t *Table) GetID() int64 {
	if t == nil || t.TimeSeries == nil {
		return 0
	}
	return t.TimeSeries.ID
}

// FindColumn returns the column with exactly that name.
func (t *Table) FindColumn(name string) (column TableColumn, exists bool) {
	index := slices.IndexFunc(t.Columns, func(column TableColumn) bool { return column.Name == name })
	if index < 0 {
		return TableColumn{}, false
	}
	return t.Columns[index], true
}

// TableColumn describes a column as it exists in the target.
type TableColumn struct {
	// Type is the SQL type name.
	Name, Type string
	// DataType is set by a relational database, and describes the values that Type holds.
	DataType *ColumnType
	NotNull  bool
	// IsGenerated is true if the target computes the column, which is then never written.
	IsGenerated bool
	// IsZoneAware is true if the column holds instants, so that a value's time zone makes no difference.
	IsZoneAware bool
	Comment     string
	// IsCommentable is true if Comment can be set without any other effect.
	IsCommentable bool
}

// TableProperties describes the indexes, triggers and foreign keys of a relational table.
type TableProperties struct {
	UniqueIndexes []UniqueIndex
	// IsOrdinary is true for an ordinary table, which supports every kind of bulk write.
	IsOrdinary bool
	// ActiveTrigger names a trigger that fires although the session has disabled triggers, or is empty.
	ActiveTrigger string

	// IsReferenced is true if a foreign key that the session cannot disable references the table. HasCascades is true
	// if such a key has a referential action.
	IsReferenced, HasCascades bool
	// DependencyDepth is greater than that of each table that this one references by such a key.
	DependencyDepth int
}

// UniqueIndex describes a unique index.
type UniqueIndex struct {
	Name string
	// Columns is nil if the index is deferrable, partial or on an expression.
	Columns []string
	// PrefixColumn names a column of which only a prefix is indexed, or is empty.
	PrefixColumn string
	// IsPrimary is true for the index of the primary key.
	IsPrimary bool
}

// TimeSeriesTable describes the ordering and deduplication of a time-series table.
type TimeSeriesTable struct {
	// Name is the table's name as the database stores it.
	Name string
	// ID changes when the table is recreated.
	ID int64
	// DesignatedTimestamp names the column that orders the rows.
	DesignatedTimestamp string
	IsDeduplicated      bool
	UpsertKeys          []string
	// SystemColumns holds the names of the columns that the driver adds, which [Table.Columns] omits.
	SystemColumns map[string]bool
}

// TableAlteration lists changes to a table's columns. The renames are applied first and simultaneously, so names can
// be swapped. The other fields use the new names.
type TableAlteration struct {
	Rename      []ColumnRename
	Add         []TypedColumn
	ChangeType  []TypedColumn
	DropNotNull []string
	// Comment lists the columns whose comment is set to the result of [BuildComment].
	Comment []Column
	// PendingMetadata is stored durably before the alteration by a database whose DDL commits implicitly.
	// FinalMetadata is stored by every database, as durably as the alteration itself.
	PendingMetadata, FinalMetadata TableMetadata
}

// ColumnRename renames a column.
type ColumnRename struct{ From, To string }

// TypedColumn is a column with its SQL type in the target.
type TypedColumn struct {
	Column
	Type string
}

// ZoneCommentPrefix starts every column comment that [BuildComment] returns. It is stored in targets.
const ZoneCommentPrefix = "Wall clock in "

// BuildComment returns the comment that names a converted column's time zone, or "" for any other column.
func BuildComment(schema *envelope.Schema) string {
	for schema.Kind == envelope.Array {
		schema = schema.Elem
	}
	switch schema.Zone {
	case "":
		return ""
	case envelope.PerRowZone:
		return ZoneCommentPrefix + "each row's own zone"
	}
	return ZoneCommentPrefix + schema.Zone
}
