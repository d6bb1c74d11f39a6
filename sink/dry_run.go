package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
	"github.com/walclock/walclock/sink/schema"
)

// DryRun reports what a sink would do to a target, and changes nothing.
type DryRun struct {
	// Checkpoint is the connector's checkpoint. It is empty before the first run.
	Checkpoint envelope.Checkpoint

	cfg     *Config
	db      driver.Database
	session *driver.Session
	catalog *schema.Catalog
	binder  *schema.Binder
	// isCreated holds the tables whose creation has been reported.
	isCreated map[*schema.Table]bool
	// statements holds the DDL of the current step.
	statements []string
}

// DryRunStep is what a sink would do before it writes the first record of a schema.
type DryRunStep struct {
	Table driver.TableName
	DDL   []string
}

// StartDryRun connects to a target. The result must be closed.
func StartDryRun(ctx context.Context, cfg Config, db driver.Database) (*DryRun, error) {
	session, checkpoint, err := connectUnclaimed(ctx, &cfg, db)
	if err != nil {
		return nil, err
	}
	session.State = &dryRunStateStore{StateStore: session.State, hasMetadataTables: checkpoint != nil}
	session.Schema = &dryRunSchemaEditor{SchemaEditor: session.Schema, dryRunner: session.DryRunner}
	r := &DryRun{
		Checkpoint: envelope.Checkpoint{}, cfg: &cfg, db: db, session: session, isCreated: map[*schema.Table]bool{},
	}
	maps.Copy(r.Checkpoint, checkpoint)
	session.DryRunner.EnableDryRun(func(statement string) {
		r.statements = append(r.statements, strings.TrimSuffix(statement, "; "))
	})
	schemaConfig := newSchemaConfig(&cfg, db.Traits())
	r.catalog, err = schema.LoadCatalog(ctx, schemaConfig, session)
	if err != nil {
		session.Close()
		return nil, err
	}
	r.binder = schema.NewBinder(schemaConfig, r.catalog, session)
	return r, nil
}

// Close closes the connection.
func (r *DryRun) Close() { r.session.Close() }

// CheckPrivileges returns an error if the sink could not store its checkpoint.
func (r *DryRun) CheckPrivileges(ctx context.Context) error {
	return r.session.DryRunner.CheckPrivileges(ctx, nil, nil)
}

// CheckSchema returns the DDL that the first record of recordSchema would cause, and each error that it would get.
func (r *DryRun) CheckSchema(ctx context.Context, recordSchema *envelope.RecordSchema) (DryRunStep, error) {
	ctx = zerolog.Nop().WithContext(ctx) // the log would report changes that are not made
	r.statements = nil
	record := &envelope.Record{Schema: recordSchema}
	rowSchema, err := compileRowSchema(ctx, r.cfg, r.db, recordSchema)
	if err != nil {
		return DryRunStep{}, record.WithRecordContext(err)
	}
	row := &schema.Row{
		Row: driver.Row{
			Op: envelope.ControlSnapshotBegin, Position: envelope.Position{LSN: math.MaxUint64},
			Source: rowSchema.Source,
		},
		Schema: rowSchema, State: new(schema.BindState), Control: new(mapping.ControlEvent),
	}
	table, err := r.catalog.ResolveRowTable(ctx, row)
	if err != nil {
		return DryRunStep{}, err
	}
	privilegeErr := r.session.DryRunner.CheckPrivileges(ctx, &rowSchema.RowSchema, table.Description)
	if !table.Exists() && r.cfg.AutoCreate {
		err = r.simulateCreate(ctx, table, row)
	} else {
		err = r.binder.BindRow(ctx, row)
	}
	if errors.Is(err, errAlterationSimulated) {
		err = nil
	}
	return DryRunStep{Table: table.Name, DDL: r.statements}, errs.Join(privilegeErr, record.WithRecordContext(err))
}

func (r *DryRun) simulateCreate(ctx context.Context, table *schema.Table, row *schema.Row) error {
	if !r.isCreated[table] {
		r.isCreated[table] = true
		if err := r.catalog.RemoveStaleMappings(ctx, table, row); err != nil {
			return err
		}
		if err := r.session.DryRunner.DryRunCreate(ctx, &row.Schema.RowSchema); err != nil {
			return err
		}
	}
	added, err := r.catalog.Mappings.Add(ctx, row.Schema, table.Name)
	if err != nil {
		return err
	}
	return r.catalog.Mappings.Save(ctx, added)
}

// errAlterationSimulated ends a step at an alteration, because the rest of the binding needs the altered table.
var errAlterationSimulated = errors.New("the table would be altered")

// dryRunSchemaEditor decorates an editor so that it only reports alterations.
type dryRunSchemaEditor struct {
	driver.SchemaEditor
	dryRunner driver.DryRunner
}

func (e *dryRunSchemaEditor) AlterTable(
	ctx context.Context, table *driver.Table, alteration driver.TableAlteration,
) error {
	if err := e.dryRunner.DryRunAlter(ctx, table, alteration); err != nil {
		return err
	}
	return errAlterationSimulated
}

// dryRunStateStore decorates a store so that it saves table metadata only in memory.
type dryRunStateStore struct {
	driver.StateStore
	hasMetadataTables bool
	saved             []driver.TableMetadata
}

func (s *dryRunStateStore) SaveTableMetadata(_ context.Context, metadata driver.TableMetadata) error {
	s.saved = append(s.saved, metadata)
	return nil
}

func (s *dryRunStateStore) LoadTableMetadata(
	ctx context.Context, connector, target string,
) (entries []driver.TableMetadata, err error) {
	if s.hasMetadataTables {
		entries, err = s.StateStore.LoadTableMetadata(ctx, connector, target)
	}
	for _, saved := range s.saved {
		if saved.Connector == connector || connector == "" && saved.Target == target {
			entries = slices.DeleteFunc(entries, func(entry driver.TableMetadata) bool {
				return entry.Connector == saved.Connector && entry.Target == saved.Target &&
					entry.Source == saved.Source
			})
			entries = append(entries, saved)
		}
	}
	return slices.DeleteFunc(entries, func(entry driver.TableMetadata) bool { return entry.State == "" }), err
}

// compileRowSchema returns the schema of the rows that db would be given for records of recordSchema.
func compileRowSchema(
	ctx context.Context, cfg *Config, db driver.Database, recordSchema *envelope.RecordSchema,
) (*mapping.RowSchema, error) {
	if adapter, ok := db.(driver.RecordAdapter); ok {
		adapted, err := recordSchema.DryRunStage(ctx, adapter.AdaptRecords, 0)
		if err != nil {
			return nil, err
		}
		recordSchema = cmp.Or(adapted, recordSchema)
	}
	return mapping.CompileRowSchema(newMappingConfig(cfg, db.Traits()), recordSchema)
}

// DescribeTarget returns a text that names the table, columns and key of recordSchema's rows, or a constant if the sink
// rejects the records. The text is hashed into stored config fingerprints.
func DescribeTarget(ctx context.Context, cfg Config, db driver.Database, recordSchema *envelope.RecordSchema) string {
	rowSchema, err := compileRowSchema(ctx, &cfg, db, recordSchema)
	if err != nil {
		return "refused"
	}
	var description strings.Builder
	description.WriteString(rowSchema.Name.String())
	for _, column := range rowSchema.RecordColumns() {
		fmt.Fprintf(&description, " %q %t", column.Name, column.IsKey)
	}
	return description.String()
}

// ListWrittenColumns returns the columns that records of recordSchema fill, or nil if the sink rejects the records.
func ListWrittenColumns(
	ctx context.Context, cfg Config, db driver.Database, recordSchema *envelope.RecordSchema,
) []driver.Column {
	rowSchema, err := compileRowSchema(ctx, &cfg, db, recordSchema)
	if err != nil {
		return nil
	}
	return rowSchema.RecordColumns()
}
