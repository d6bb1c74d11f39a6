package schema

import (
	"context"
	"maps"
	"slices"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
)

// Eraser erases newly protected columns. When a column becomes excluded, masked, hashed or truncated, the next snapshot
// first erases it wherever walclock has written it, and then writes the current rows again. A column that the source
// has dropped keeps its values.
type Eraser struct {
	cfg          *Config
	catalog      *Catalog
	columnEraser driver.ColumnEraser
	rowEraser    driver.RowEraser // may be nil
}

// NewEraser returns an eraser for catalog's tables.
func NewEraser(cfg *Config, catalog *Catalog, session *driver.Session) *Eraser {
	return &Eraser{cfg: cfg, catalog: catalog, columnEraser: session.Eraser, rowEraser: session.RowEraser}
}

// BeginSnapshot erases the columns whose stored values the snapshot's rules do not allow. It returns a removal for each
// table whose rows were archived because their key was erased.
func (e *Eraser) BeginSnapshot(ctx context.Context, begin *Row) (removals []*driver.Removal, _ error) {
	if len(begin.Control.Attnums) == 0 || begin.Schema.IsKeyOnly || !begin.Schema.IsCaptured() {
		return nil, nil
	}
	for _, m := range e.listMappings(begin.Schema) {
		table, err := e.catalog.ResolveTable(ctx, m.Table)
		if err != nil {
			return nil, err
		}
		if !table.Exists() || table.Name != m.Table {
			continue
		}
		if err := e.eraseOlderArchives(ctx, table, m, begin); err != nil {
			return nil, err
		}
		removal, err := e.eraseTable(ctx, table, m, begin)
		if err != nil {
			return nil, err
		}
		if removal != nil {
			removals = append(removals, removal)
		}
	}
	return removals, nil
}

// listMappings returns the mappings of schema's source table, including those under the table's former names.
func (e *Eraser) listMappings(schema *mapping.RowSchema) (mappings []*TableMapping) {
	bySource := e.catalog.Mappings.bySource
	source := newUnboundMapping(schema)
	for _, sourceID := range slices.Sorted(maps.Keys(bySource)) {
		for _, m := range bySource[sourceID] {
			if sourceID == source.SourceID || m.OID == source.OID && m.hasSameSource(source) {
				mappings = append(mappings, m)
			}
		}
	}
	return mappings
}

// eraseOlderArchives handles the archive tables that remain after a table was dropped, and with it its column mapping.
func (e *Eraser) eraseOlderArchives(ctx context.Context, table *Table, m *TableMapping, begin *Row) error {
	if m.IsWritten {
		return nil
	}
	erasure := &driver.Erasure{Table: table.Description, Scope: driver.ScopeNoRows, Metadata: m.encodeMetadata()}
	addColumn := func(name string) {
		erasure.Columns = append(erasure.Columns, driver.ErasedColumn{TableColumn: driver.TableColumn{Name: name}})
	}
	for _, column := range begin.Schema.Columns {
		if getProtection(column.Schema) != 0 {
			addColumn(column.Name)
		}
	}
	for _, name := range begin.Control.ColumnNames {
		if _, isSent := table.Description.FindColumn(name); !isSent {
			addColumn(name)
		}
	}
	if erasure.Columns == nil {
		return nil
	}
	return e.eraseColumns(ctx, erasure)
}

func (e *Eraser) eraseTable(ctx context.Context, table *Table, m *TableMapping, begin *Row) (*driver.Removal, error) {
	if err := e.inheritOmittedColumns(ctx, m); err != nil {
		return nil, err
	}
	erasure := &driver.Erasure{
		Table:    table.Description,
		Source:   mapping.ParseSourceID(m.SourceID),
		Begin:    &begin.Row,
		Metadata: m.encodeMetadata(),
	}
	updated, erasedIndexes := planErasure(erasure, m, begin)
	if erasure.Columns != nil {
		var err error
		erasure.Scope, err = e.chooseScope(ctx, m, erasure, begin)
		if err != nil {
			return nil, err
		}
		if err := e.applyErasure(ctx, table, erasure); err != nil {
			return nil, err
		}
	}
	for _, index := range erasedIndexes {
		updated[index].IsErasing = erasure.Scope == driver.ScopePastRows
	}
	if slices.Equal(updated, m.Columns) {
		return erasure.Removal, nil
	}
	m.Columns = updated
	return erasure.Removal, e.catalog.Mappings.Save(ctx, m)
}

// planErasure sets erasure.Columns. It returns m's columns as they are after the erasure, and the erased ones' indexes.
func planErasure(erasure *driver.Erasure, m *TableMapping, begin *Row) (updated []mappedColumn, erasedIndexes []int) {
	resolver := ruleResolver{mapping: &m.columnMapping, begin: begin}
	// Without transactional DDL the mapping may already describe rows that follow this snapshot.
	isMappingNewer := m.isNewerThan(&begin.Row)
	updated = slices.Clone(m.Columns)
	for index, mapped := range m.Columns {
		required, isKey := resolver.resolveRule(mapped)
		column, exists := erasure.Table.FindColumn(mapped.Column)
		state := &updated[index].protectionState
		state.IsErasing = false
		if !exists || column.IsGenerated || !mapped.needsErasure(required, begin.Position) {
			continue
		}
		erasure.Columns = append(erasure.Columns, driver.ErasedColumn{TableColumn: column, IsKey: isKey})
		erasedIndexes = append(erasedIndexes, index)
		if !isMappingNewer || mapped.IsDropped {
			state.Protection = required
		}
		if !isMappingNewer || state.PendingSince.Compare(begin.Position) <= 0 {
			state.PendingSince = envelope.Position{}
		}
		state.ErasedAt = begin.Position
		updated[index].NeedsBackfill = begin.Schema.Strategy == driver.StrategyKeyless
	}
	return updated, erasedIndexes
}

// inheritOmittedColumns adds to m the columns that the same source table wrote only under another connector's name.
func (e *Eraser) inheritOmittedColumns(ctx context.Context, m *TableMapping) error {
	others, err := e.catalog.Mappings.LoadByTable(ctx, m.Table)
	if err != nil {
		return err
	}
	for _, other := range others {
		if other.Connector == m.Connector || other.OID != m.OID || !other.hasSameSource(m) {
			continue
		}
		for _, inherited := range other.Columns {
			if !slices.ContainsFunc(m.Columns, func(own mappedColumn) bool { return own.Column == inherited.Column }) {
				inherited.IsDropped = true
				m.Columns = append(m.Columns, inherited)
			}
		}
	}
	return nil
}

// chooseScope excludes the current rows of other source tables. A SQL table does not name a row's source table, so
// there the snapshot itself must overwrite each current row by its key.
func (e *Eraser) chooseScope(
	ctx context.Context, m *TableMapping, erasure *driver.Erasure, begin *Row,
) (driver.ErasureScope, error) {
	others, err := e.catalog.Mappings.loadOtherSources(ctx, m)
	if err != nil || len(others) == 0 {
		return driver.ScopeAllRows, err
	}
	schema := begin.Schema
	isOnlyTable := !schema.IsRouted && m.RequestedName == schema.Name
	isWrittenByKey := schema.Strategy == driver.StrategyUpsert || schema.Strategy == driver.StrategyHistory
	overwritesEveryRow := !e.cfg.IgnoreDeletes && begin.Control.Retained == nil && isOnlyTable && isWrittenByKey
	omitsSource := func(other *TableMapping) bool { return !other.NamesSource }
	namesSources := m.NamesSource && !slices.ContainsFunc(others, omitsSource)
	switch {
	case e.cfg.Traits.AppendOnly && !erasure.HasKey() && namesSources:
		return driver.ScopeSourceRows, nil
	case overwritesEveryRow && !erasure.HasKey():
		return driver.ScopePastRows, nil
	}
	return 0, errs.SinkSharedTableErasure.
		Errorf("the column is newly protected, but its earlier values in %s cannot be erased because "+
			"this table's rows cannot be distinguished from those of %s", m.Table, others[0].SourceID).
		WithColumn(erasure.Columns[0].Name).
		WithRemedy("drop %s in the target, run `walclock snapshot` for every source table that shares it, "+
			"and start again", m.Table)
}

func (e *Eraser) applyErasure(ctx context.Context, table *Table, erasure *driver.Erasure) error {
	if err := e.eraseColumns(ctx, erasure); err != nil {
		return err
	}
	var names []string
	for _, column := range erasure.Columns {
		names = append(names, column.Name)
	}
	zerolog.Ctx(ctx).Info().Stringer("table", table.Name).Strs("columns", names).
		Msg("erased the earlier values of newly protected columns")
	return e.catalog.RefreshTable(ctx, table)
}

func (e *Eraser) eraseColumns(ctx context.Context, erasure *driver.Erasure) error {
	return e.columnEraser.EraseColumns(ctx, erasure)
}

// EraseWrittenRows erases, in the rows that a snapshot has just written to a shared table, the columns that it omits.
func (e *Eraser) EraseWrittenRows(ctx context.Context, group *WriteGroup) error {
	m := group.PendingRows[0].State.Mapping
	if e.rowEraser == nil || m == nil || len(group.Change.Rows) == 0 {
		return nil
	}
	isWritten := func(column driver.ErasedColumn) bool { return slices.Contains(group.columnNames, column.Name) }
	columns := slices.DeleteFunc(m.listErasingColumns(group.Table), isWritten)
	if len(columns) == 0 {
		return nil
	}
	return e.rowEraser.EraseRows(ctx, &group.Change, columns)
}

// EndSnapshot erases, in shared tables, the versions that were current when the snapshot began.
func (e *Eraser) EndSnapshot(ctx context.Context, end *Row) error {
	for _, m := range e.catalog.Mappings.ListBySource(end.Schema.SourceID) {
		if !slices.ContainsFunc(m.Columns, func(column mappedColumn) bool { return column.IsErasing }) {
			continue
		}
		table, err := e.catalog.ResolveTable(ctx, m.Table)
		if err != nil {
			return err
		}
		if !table.Exists() {
			continue
		}
		erasure := &driver.Erasure{
			Table:    table.Description,
			Columns:  m.listErasingColumns(table.Description),
			Scope:    driver.ScopePastRows,
			Metadata: m.encodeMetadata(),
		}
		if err := e.eraseColumns(ctx, erasure); err != nil {
			return err
		}
		for index := range m.Columns {
			m.Columns[index].IsErasing = false
		}
		if err := e.catalog.Mappings.Save(ctx, m); err != nil {
			return err
		}
	}
	return nil
}
