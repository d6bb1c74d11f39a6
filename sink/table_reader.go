package sink

import (
	"context"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
	"github.com/walclock/walclock/sink/schema"
)

// TableReader resolves and reads a target's tables as its sink would, and changes nothing. It is used by one goroutine
// at a time.
type TableReader struct {
	cfg     *Config
	db      driver.Database
	session *driver.Session
	catalog *schema.Catalog
}

// NewTableReader connects to a target. The result must be closed.
func NewTableReader(ctx context.Context, cfg Config, db driver.Database) (_ *TableReader, err error) {
	cfg.Zone, err = tz.ResolveZone(ctx, cfg.Zone)
	if err != nil {
		return nil, err
	}
	session, checkpoint, err := connectUnclaimed(ctx, &cfg, db)
	if err != nil {
		return nil, err
	}
	r := &TableReader{cfg: &cfg, db: db, session: session}
	if checkpoint == nil {
		err = errs.SinkNeverStarted.Errorf("no sink has written to the target yet").
			WithRemedy("start the pipeline, with these same arguments")
	} else {
		err = r.Refresh(ctx)
	}
	if err != nil {
		session.Close()
		return nil, err
	}
	return r, nil
}

// Close closes the connection.
func (r *TableReader) Close() { r.session.Close() }

// ReadCheckpoint is [driver.StateStore.ReadCheckpoint].
func (r *TableReader) ReadCheckpoint(ctx context.Context) (envelope.Checkpoint, error) {
	return r.session.State.ReadCheckpoint(ctx)
}

// NewRowScanner is [driver.RowReader.NewRowScanner].
func (r *TableReader) NewRowScanner(ctx context.Context, binding *driver.Binding) (*driver.RowScanner, error) {
	return r.session.Reader.NewRowScanner(ctx, binding)
}

// Refresh discards the cached table descriptions, and reloads the table metadata.
func (r *TableReader) Refresh(ctx context.Context) error {
	catalog, err := schema.LoadCatalog(ctx, newSchemaConfig(r.cfg, r.db.Traits()), r.session)
	if err != nil {
		return err
	}
	r.catalog = catalog
	return nil
}

// MapRows yields the row that each of source's records is mapped to, except for deletes. For a control event it yields
// the schema with no values.
func (r *TableReader) MapRows(
	ctx context.Context, source envelope.Source, yield func(*mapping.RowSchema, []envelope.Value) error,
) error {
	mapper := mapping.NewMapper[struct{}](newMappingConfig(r.cfg, r.db.Traits()))
	var buffer mapping.Buffer[struct{}]
	mapRecord := func(record *envelope.Record) error {
		buffer.Reset()
		mapper.ReleaseBuffer()
		if err := mapper.MapRecord(&buffer, record); err != nil {
			return err
		}
		for _, row := range buffer.Rows {
			if row.IsDelete {
				continue
			}
			if err := yield(row.Schema, row.Values); err != nil {
				return err
			}
		}
		return nil
	}
	return applyRecordAdapter(r.db, source)(ctx, nil, func(batch *envelope.Batch) error {
		return batch.ForEach(mapRecord)
	})
}

// ResolveTableName returns the name under which the target has a table, or would create it.
func (r *TableReader) ResolveTableName(
	ctx context.Context, name driver.TableName,
) (resolved driver.TableName, exists bool, _ error) {
	table, err := r.catalog.ResolveTable(ctx, name)
	if err != nil {
		return name, false, err
	}
	return table.Name, table.Exists(), nil
}

// ListMappedTables returns the tables that rowSchema's source table is mapped to.
func (r *TableReader) ListMappedTables(rowSchema *mapping.RowSchema) (tables []driver.TableName) {
	for _, m := range r.catalog.Mappings.ListBySource(rowSchema.SourceID) {
		tables = append(tables, m.Table)
	}
	return tables
}

// ListUnknownSources names the source tables that have rows in table, other than those of knownSchemas.
func (r *TableReader) ListUnknownSources(
	ctx context.Context, table driver.TableName, knownSchemas []*mapping.RowSchema,
) (sourceIDs []string, _ error) {
	mappings, err := r.catalog.Mappings.LoadByTable(ctx, table)
	if err != nil {
		return nil, err
	}
	for _, m := range mappings {
		if m.IsWritten && !slices.ContainsFunc(knownSchemas, m.HasSourceOf) {
			sourceIDs = append(sourceIDs, m.SourceID)
		}
	}
	return sourceIDs, nil
}

// Bind binds the selected record columns of rowSchema to an existing table. It omits those that the table lacks, and
// returns their names.
func (r *TableReader) Bind(
	ctx context.Context, rowSchema *mapping.RowSchema, name driver.TableName, isSelected func(driver.Column) bool,
) (binding *driver.Binding, missingColumns []string, _ error) {
	table, err := r.catalog.ResolveTable(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	m := r.catalog.Mappings.Find(rowSchema.SourceID, table.Name)
	binding = &driver.Binding{RowSchema: &rowSchema.RowSchema, Table: table.Description}
	for index, column := range rowSchema.RecordColumns() {
		if !isSelected(column) {
			continue
		}
		if target, exists := m.FindColumn(table.Description, column.Name); exists {
			binding.Columns = append(binding.Columns, driver.BoundColumn{Column: column, Index: index, Target: target})
		} else {
			missingColumns = append(missingColumns, column.Name)
		}
	}
	return binding, missingColumns, nil
}
