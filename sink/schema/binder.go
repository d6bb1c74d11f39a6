package schema

import (
	"context"
	"slices"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
)

// Row is a mapped row whose State caches the binding of its schema.
type Row = mapping.Row[BindState]

// BindState caches what a row schema is bound to. Only the goroutine that uses the [Catalog] accesses it.
type BindState struct {
	// Table is set by [Catalog.ResolveRowTable]. Mapping and Group are set by [Binder.BindRow]; Mapping is nil for a
	// key-only schema whose source has none.
	Table   *Table
	Mapping *TableMapping
	Group   *WriteGroup
	// outdatedAt is the position at which a later schema superseded this one, if this one was bound after that. A row
	// from that position on has changed back to this schema, and is bound again.
	outdatedAt envelope.Position
}

// IsBound reports whether row's write group matches its table's current description.
func IsBound(row *Row) bool {
	state := row.State
	return state.Group != nil && state.Group.Table == state.Table.Description &&
		(state.outdatedAt.IsZero() || row.Position.Compare(state.outdatedAt) < 0)
}

// WriteGroup is a binding shared by all row schemas that have one table and one column signature.
type WriteGroup struct {
	// Table is the description that the group is bound to. It is nil for deletes from a table that does not exist.
	Table    *driver.Table
	SourceID string
	// columnNames holds the table's column for each column of the row schema, or "".
	columnNames []string

	// Change holds the binding. The sink's writer reuses Change and PendingRows for each write, and sets
	// HasLoggedNulls once it has warned of unrepresentable values.
	Change         driver.Change
	PendingRows    []*Row
	HasLoggedNulls bool
}

// Binder creates or alters a table to fit a row schema, and compiles the write of its rows.
type Binder struct {
	cfg     *Config
	catalog *Catalog
	editor  driver.SchemaEditor
	writer  driver.RowWriter
}

// NewBinder returns a binder for catalog's tables.
func NewBinder(cfg *Config, catalog *Catalog, session *driver.Session) *Binder {
	return &Binder{cfg: cfg, catalog: catalog, editor: session.Schema, writer: session.Writer}
}

// BindRow makes row's table fit its schema, and sets row.State.
func (b *Binder) BindRow(ctx context.Context, row *Row) error {
	table, err := b.catalog.ResolveRowTable(ctx, row)
	if err != nil {
		return err
	}
	if !table.Exists() && row.Schema.IsKeyOnly {
		row.State.Group = &WriteGroup{}
		return nil
	}
	if !table.Exists() {
		if err := b.catalog.createTable(ctx, table, row); err != nil {
			return err
		}
	}
	m, err := b.resolveMapping(ctx, table, row)
	if err != nil {
		return err
	}
	columnNames, err := b.evolveTable(ctx, table, m, row)
	if err != nil {
		return err
	}
	isOutdated := m != nil && row.Schema.IsCaptured() && m.isNewerThan(&row.Row)
	group, err := b.resolveGroup(ctx, table, row.Schema, columnNames, isOutdated)
	if err != nil {
		return err
	}
	*row.State = BindState{Table: table, Mapping: m, Group: group}
	if isOutdated {
		row.State.outdatedAt = m.Since
	}
	return nil
}

// resolveMapping finds or adds the mapping of row's source table. It adds none for a key-only schema.
func (b *Binder) resolveMapping(ctx context.Context, table *Table, row *Row) (m *TableMapping, err error) {
	mappings := b.catalog.Mappings
	m = mappings.Find(row.Schema.SourceID, table.Name)
	if m == nil && !row.Schema.IsKeyOnly {
		m, err = mappings.Add(ctx, row.Schema, table.Name)
	}
	if m == nil {
		return nil, err
	}
	if err := mappings.updateMode(ctx, m); err != nil {
		return nil, err
	}
	m.detectTimeZoneChange(table.Description, row)
	return m, nil
}

func (b *Binder) resolveGroup(
	ctx context.Context, table *Table, schema *mapping.RowSchema, columnNames []string, isOutdated bool,
) (*WriteGroup, error) {
	group := table.groups[schema.ColumnSignature]
	if group != nil && slices.Equal(group.columnNames, columnNames) && (isOutdated || !group.Change.IsOutdated) {
		return group, nil
	}
	binding := &driver.Binding{RowSchema: &schema.RowSchema, Table: table.Description, IsOutdated: isOutdated}
	if err := b.bindColumns(ctx, binding, columnNames); err != nil {
		return nil, err
	}
	group = &WriteGroup{
		Table:       table.Description,
		SourceID:    schema.SourceID,
		columnNames: columnNames,
		Change:      driver.Change{Binding: binding},
	}
	table.addGroup(schema.ColumnSignature, group)
	return group, nil
}

// BindKey binds the key columns of schema to a mapped table, which it does not alter.
func (b *Binder) BindKey(ctx context.Context, mapped MappedTable, schema *mapping.RowSchema) (*driver.Binding, error) {
	keyRow := &Row{Schema: schema.ProjectKey()}
	columnNames, err := b.evolveTable(ctx, mapped.Table, mapped.Mapping, keyRow)
	if err != nil {
		return nil, err
	}
	binding := &driver.Binding{RowSchema: &keyRow.Schema.RowSchema, Table: mapped.Table.Description}
	return binding, b.bindColumns(ctx, binding, columnNames)
}

// bindColumns binds each column of binding.RowSchema to the named column of the table. An empty name omits it.
func (b *Binder) bindColumns(ctx context.Context, binding *driver.Binding, columnNames []string) error {
	table := binding.Table
	for index, column := range binding.RowSchema.Columns {
		target, exists := table.FindColumn(columnNames[index])
		isWritable := exists && !target.IsGenerated
		if column.IsKey && !isWritable {
			return errs.SinkKeyColumnMissing.Errorf("the key column is missing from %s, or generated there",
				table.Name).
				WithColumn(column.Name).WithRemedy("give the table an ordinary column of that name")
		}
		if isWritable {
			binding.Columns = append(binding.Columns, driver.BoundColumn{Column: column, Index: index, Target: target})
		}
	}
	return b.writer.Bind(ctx, binding)
}

// evolveTable alters table if row's schema needs it, and returns the table's column for each of the schema's. m is nil
// only for a key-only schema.
func (b *Binder) evolveTable(ctx context.Context, table *Table, m *TableMapping, row *Row) ([]string, error) {
	if m != nil {
		if m.Rollback != nil && slices.Equal(m.Rollback.TableColumns, describeColumns(table.Description)) {
			m.columnMapping = m.Rollback.columnMapping
		}
		m.Rollback = nil
	}
	match := matchColumns(row.Schema, table.Description, m, b.cfg.AutoEvolve)
	if row.Schema.IsKeyOnly || match.byAttnum && m.isNewerThan(&row.Row) {
		return match.existingNames, nil // the schema has no new information
	}
	planned := newEvolution(b.editor, b.cfg.AutoEvolve, match, m, row)
	next, err := planned.planColumnMapping(ctx)
	if err != nil {
		return nil, err
	}
	return planned.finalNames, b.applyEvolution(ctx, table, m, next, planned.alteration)
}

func (b *Binder) applyEvolution(
	ctx context.Context, table *Table, m *TableMapping, next columnMapping, alteration driver.TableAlteration,
) error {
	previous := m.columnMapping
	changeCount := len(alteration.Rename) + len(alteration.Add) + len(alteration.ChangeType) +
		len(alteration.DropNotNull)
	if changeCount == 0 && len(alteration.Comment) == 0 {
		if next.OID == previous.OID && previous.TracksProtection && slices.Equal(next.Columns, previous.Columns) {
			return nil
		}
		m.columnMapping = next
		return b.catalog.Mappings.Save(ctx, m)
	}
	if changeCount > 0 && !b.cfg.AutoEvolve {
		return newEvolutionDisabledError(table.Name, alteration)
	}
	m.Rollback = &rollbackMapping{TableColumns: describeColumns(table.Description), columnMapping: previous}
	m.columnMapping = next
	alteration.PendingMetadata = m.encodeMetadata()
	m.Rollback = nil
	alteration.FinalMetadata = m.encodeMetadata()
	if err := b.editor.AlterTable(ctx, table.Description, alteration); err != nil {
		return err
	}
	zerolog.Ctx(ctx).Info().Stringer("table", table.Name).
		Int("added", len(alteration.Add)).Int("renamed", len(alteration.Rename)).
		Int("widened", len(alteration.ChangeType)).Int("made_nullable", len(alteration.DropNotNull)).
		Msg("altered the columns of a table in the target")
	return b.catalog.RefreshTable(ctx, table)
}

func newEvolutionDisabledError(table driver.TableName, alteration driver.TableAlteration) error {
	const alternative = "or let the sink do so with auto.evolve=true or schema.evolution=basic"
	if len(alteration.Rename) > 0 {
		rename := alteration.Rename[0]
		return errs.SinkEvolutionDisabled.
			Errorf("the source has renamed the column that %s stores as %s", table, rename.From).
			WithColumn(rename.To).WithRemedy("rename it there too, %s", alternative)
	}
	added := alteration.Add[0]
	return errs.SinkEvolutionDisabled.Errorf("the table %s has no such column", table).
		WithColumn(added.Name).WithRemedy("add it with the type %s, %s", added.Type, alternative)
}
