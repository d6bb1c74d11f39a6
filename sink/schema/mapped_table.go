package schema

import (
	"context"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

// MappedTable is an existing table that a source table is mapped to.
type MappedTable struct {
	Table   *Table
	Mapping *TableMapping
	// OtherSources holds the mappings of the other source tables that have rows in Table.
	OtherSources []*TableMapping
}

// ListEventTables returns the existing tables that a control event's source table is mapped to. It adds the mapping to
// the table that the event names, if that is missing.
func (c *Catalog) ListEventTables(ctx context.Context, event *Row) ([]MappedTable, error) {
	sourceID := event.Schema.SourceID
	if table := event.State.Table; table != nil && table.Exists() && c.Mappings.Find(sourceID, table.Name) == nil {
		// A truncate without a schema may be the first record for a pre-existing table.
		if _, err := c.Mappings.Add(ctx, event.Schema, table.Name); err != nil {
			return nil, err
		}
	}
	return c.listMappedTables(ctx, sourceID)
}

// ListWrittenTables returns the existing tables that have rows of event's source table.
func (c *Catalog) ListWrittenTables(ctx context.Context, event *Row) ([]MappedTable, error) {
	tables, err := c.listMappedTables(ctx, event.Schema.SourceID)
	return slices.DeleteFunc(tables, func(table MappedTable) bool { return !table.Mapping.IsWritten }), err
}

func (c *Catalog) listMappedTables(ctx context.Context, sourceID string) ([]MappedTable, error) {
	var tables []MappedTable
	for _, m := range c.Mappings.ListBySource(sourceID) {
		table, err := c.ResolveTable(ctx, m.Table)
		if err != nil {
			return nil, err
		}
		if !table.Exists() || table.Name != m.Table {
			continue
		}
		others, err := c.Mappings.loadOtherSources(ctx, m)
		if err != nil {
			return nil, err
		}
		tables = append(tables, MappedTable{Table: table, Mapping: m, OtherSources: others})
	}
	return tables, nil
}

// NewRemoval binds a control event's key and retained region to the table's columns.
func (t MappedTable) NewRemoval(event *Row) *driver.Removal {
	description := t.Table.Description
	removal := &driver.Removal{
		Table: description, Archive: event.Control.Archive || event.Op != envelope.ControlTruncate,
	}
	for _, index := range event.Schema.KeyIndexes {
		column, exists := t.Mapping.FindColumn(description, event.Schema.Columns[index].Name)
		if exists {
			removal.Key = append(removal.Key, column)
		}
	}
	for _, mapped := range t.Mapping.Columns {
		if mapped.NeedsBackfill {
			removal.BackfilledColumns = append(removal.BackfilledColumns, mapped.Column)
		}
	}
	columns, canRetain := t.bindRetainedColumns(event)
	if canRetain {
		removal.Retained = event.Control.Retained
		removal.RetainedColumns = columns
	} else {
		removal.Archive = true
	}
	return removal
}

// bindRetainedColumns returns the table's columns for event's retained region, by attnum. canRetain is false if the
// region cannot be evaluated on the table's rows.
func (t MappedTable) bindRetainedColumns(event *Row) (columns map[int16]driver.TableColumn, canRetain bool) {
	retained := event.Control.Retained
	// One source table's bounds do not apply to another's rows, and no snapshot converts retained rows to a new zone.
	if retained != nil && (len(t.OtherSources) > 0 || t.Mapping.HasFormerTimeZone) {
		return nil, false
	}
	columns = map[int16]driver.TableColumn{}
	for _, regionColumn := range retained.ListColumns() {
		index := event.Schema.FindRegionColumn(regionColumn)
		if index < 0 {
			return nil, false
		}
		column, exists := t.Mapping.FindColumn(t.Table.Description, event.Schema.Columns[index].Name)
		if !exists {
			return nil, false
		}
		columns[regionColumn.Attnum] = column
	}
	return columns, true
}
