package schema

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
)

// metadataVersion is the format version of [driver.TableMetadata.State].
const metadataVersion = 1

// TableMapping records that a source table is written to a target table. It is stored as JSON.
type TableMapping struct {
	Connector string `json:"-"`
	SourceID  string `json:"-"`

	Version int              `json:"version"`
	Table   driver.TableName `json:"table"`
	// RequestedName and RawName are the row schema's Name and RawName.
	RequestedName driver.TableName `json:"asked"`
	RawName       string           `json:"spelling,omitempty"`
	// TopicPrefix and Database are those of the source connector. Both are empty for plain records.
	TopicPrefix string      `json:"prefix,omitempty"`
	Database    string      `json:"database,omitempty"`
	Mode        driver.Mode `json:"mode,omitempty"`
	// IsWritten is true if rows of the source table have been written to the table.
	IsWritten bool `json:"written,omitempty"`
	// TableID is the [driver.Table.GetID] of the table that those rows were written to, or 0 if it is unknown.
	TableID int64 `json:"tableId,omitempty"`
	// IsIncomplete is true if rows were skipped while the table was dropped or replaced, until a snapshot begins.
	IsIncomplete bool `json:"lacking,omitempty"`
	// HasFormerTimeZone is true if a timezone rule has changed, until a snapshot ends.
	HasFormerTimeZone bool `json:"hasFormerTimeZone,omitempty"`
	// LastSnapshotMicros is when the latest snapshot into a [driver.Rewinder] began, in Unix microseconds.
	LastSnapshotMicros int64 `json:"copied,omitempty"`

	columnMapping
	// Rollback is set while it is unknown whether an alteration has been applied.
	Rollback *rollbackMapping `json:"undo,omitempty"`
}

// columnMapping records which target column holds each column of a source table. It is embedded so that its JSON
// members are those of the enclosing object.
type columnMapping struct {
	OID uint32 `json:"oid,omitempty"`
	// Since is the position of the first record that had these columns, and SinceMicros is its commit time or 0.
	Since       envelope.Position `json:"since"`
	SinceMicros int64             `json:"time,omitempty"`
	Columns     []mappedColumn    `json:"columns"`
	// TracksProtection is false in a mapping that an earlier release wrote.
	TracksProtection bool `json:"tracks_protection,omitempty"`
	// NamesSource is false if an earlier release wrote rows: in a shared QuestDB table, _source may be wrong.
	NamesSource bool `json:"names_source,omitempty"`
}

// isNewerThan reports whether row precedes these columns. A later row with a lower position is from a new cluster.
func (m *columnMapping) isNewerThan(row *driver.Row) bool {
	return row.Position.Compare(m.Since) < 0 && (m.SinceMicros == 0 || row.TimeMicros <= m.SinceMicros)
}

// mappedColumn records that a field is written to a column.
type mappedColumn struct {
	Attnum int16  `json:"attnum,omitempty"`
	Field  string `json:"field"`
	Column string `json:"column"`
	// Type is the SQL type that the column would be created with.
	Type string `json:"type"`
	// TimeZone is the result of [getTimeZone].
	TimeZone   string `json:"clock,omitempty"`
	IsOptional bool   `json:"optional,omitempty"`
	IsDropped  bool   `json:"dropped,omitempty"`
	// IsOrphaned is true if Attnum is 0 because the column was written from another source table or producer.
	IsOrphaned bool `json:"orphaned,omitempty"`
	// NeedsBackfill is true in a table without a key if the column was added or erased, until a snapshot ends.
	NeedsBackfill bool `json:"needs_backfill,omitempty"`
	protectionState
}

// rollbackMapping is the column mapping that is valid as long as the table has exactly TableColumns.
type rollbackMapping struct {
	// TableColumns is the result of [describeColumns].
	TableColumns []string `json:"table"`
	columnMapping
}

// newUnboundMapping returns a mapping that identifies only the source of schema's rows.
func newUnboundMapping(schema *mapping.RowSchema) *TableMapping {
	m := &TableMapping{
		SourceID: schema.SourceID, Version: metadataVersion, RequestedName: schema.Name, RawName: schema.RawName,
	}
	if schema.Source != nil {
		m.TopicPrefix = schema.Source.Source
		m.Database = schema.Source.Database
		m.OID = schema.Source.OID
	}
	return m
}

func (m *TableMapping) encodeMetadata() driver.TableMetadata {
	state, _ := json.Marshal(m) // every field can be encoded
	return driver.TableMetadata{
		Connector: m.Connector, Target: m.Table.String(), Source: m.SourceID, State: string(state),
	}
}

func decodeState[T TableMapping | snapshotMetadata](metadata driver.TableMetadata, state *T) error {
	description := "target's table metadata for " + metadata.Source
	return envelope.UnmarshalVersioned([]byte(metadata.State), description, metadataVersion, state)
}

func decodeMapping(metadata driver.TableMetadata) (*TableMapping, error) {
	m := &TableMapping{Connector: metadata.Connector, SourceID: metadata.Source}
	return m, decodeState(metadata, m)
}

// HasSourceOf reports whether m is a mapping of schema's source table.
func (m *TableMapping) HasSourceOf(schema *mapping.RowSchema) bool {
	return m.hasSameSource(newUnboundMapping(schema))
}

// hasSameSource reports whether two mappings have one source table: under one name, under two names after a rename, or
// on one topic if either does not name its source.
func (m *TableMapping) hasSameSource(other *TableMapping) bool {
	isRenamed := m.OID != 0 && m.OID == other.OID && m.TopicPrefix == other.TopicPrefix && m.Database == other.Database
	isUnnamed := (m.TopicPrefix == "" || other.TopicPrefix == "") && m.RawName != "" && m.RawName == other.RawName
	return m.SourceID == other.SourceID || isRenamed || isUnnamed
}

// isReplacedBy reports whether table has the name of the table that m's rows were written to, but is another table.
func (m *TableMapping) isReplacedBy(table *Table) bool {
	return m.TableID != 0 && table.Exists() && m.Table == table.Name && m.TableID != table.Description.GetID()
}

// FindColumn finds a field's column by the mapping, then by its name, then case-insensitively. m may be nil.
func (m *TableMapping) FindColumn(table *driver.Table, field string) (column driver.TableColumn, exists bool) {
	name := field
	if m != nil {
		index := slices.IndexFunc(m.Columns, func(c mappedColumn) bool { return c.Field == field && !c.IsDropped })
		if index >= 0 {
			name = m.Columns[index].Column
		}
	}
	if exact, exists := table.FindColumn(name); exists {
		return exact, true
	}
	index := slices.IndexFunc(table.Columns, func(c driver.TableColumn) bool { return strings.EqualFold(c.Name, name) })
	if index < 0 {
		return driver.TableColumn{}, false
	}
	return table.Columns[index], true
}

// detectTimeZoneChange sets m.HasFormerTimeZone if row converts a zone-less column of table to another time zone than
// earlier rows did. The evolution that follows stores m.
func (m *TableMapping) detectTimeZoneChange(table *driver.Table, row *Row) {
	if !m.IsWritten || m.isNewerThan(&row.Row) {
		return
	}
	for _, column := range row.Schema.Columns {
		zone := getTimeZone(column.Schema)
		hasOtherZone := func(mapped mappedColumn) bool {
			stored, _ := table.FindColumn(mapped.Column)
			holdsInstants := stored.IsZoneAware && column.Schema.Kind == envelope.Instant
			return mapped.Field == column.Name && mapped.TimeZone != "" && mapped.TimeZone != zone && !holdsInstants
		}
		if zone != "" && slices.ContainsFunc(m.Columns, hasOtherZone) {
			m.HasFormerTimeZone = true
		}
	}
}

// listErasingColumns returns the columns of table that a snapshot is erasing.
func (m *TableMapping) listErasingColumns(table *driver.Table) (columns []driver.ErasedColumn) {
	for _, mapped := range m.Columns {
		if !mapped.IsErasing {
			continue
		}
		if column, exists := table.FindColumn(mapped.Column); exists {
			columns = append(columns, driver.ErasedColumn{TableColumn: column})
		}
	}
	return columns
}

// unconvertedZone is the time zone of timestamps that no rule converts. It is stored in the table metadata.
const unconvertedZone = "the source"

// getTimeZone returns the zone that values were converted to, unconvertedZone for other timestamps, and otherwise "".
func getTimeZone(schema *envelope.Schema) string {
	for schema.Kind == envelope.Array {
		schema = schema.Elem
	}
	if schema.Zone == "" && (schema.Kind == envelope.Timestamp || schema.Kind == envelope.Instant) {
		return unconvertedZone
	}
	return schema.Zone
}
