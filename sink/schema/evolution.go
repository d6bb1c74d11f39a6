package schema

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

// evolution plans the alteration that makes a table fit a row schema. It changes nothing in the target.
type evolution struct {
	editor    driver.SchemaEditor
	canEvolve bool
	match     *columnMatch
	mapping   *TableMapping
	// row is the first row of the schema.
	row *Row
	// mayHaveRows is true if rows of the source table may be in the table.
	mayHaveRows bool
	// isUpgrade is true if an earlier release wrote the mapped columns.
	isUpgrade bool

	// finalNames holds the table's column, after the alteration, for each column of the schema.
	finalNames []string
	alteration driver.TableAlteration
}

func newEvolution(
	editor driver.SchemaEditor, canEvolve bool, match *columnMatch, m *TableMapping, row *Row,
) *evolution {
	return &evolution{
		editor:      editor,
		canEvolve:   canEvolve,
		match:       match,
		mapping:     m,
		row:         row,
		mayHaveRows: m.IsWritten || len(m.Columns) > 0,
		isUpgrade:   len(m.Columns) > 0 && !m.TracksProtection,
		finalNames:  slices.Clone(match.existingNames),
	}
}

// planColumnMapping sets e.finalNames and e.alteration, and returns the column mapping after the alteration.
func (e *evolution) planColumnMapping(ctx context.Context) (columnMapping, error) {
	next := columnMapping{
		Since:            e.row.Position,
		SinceMicros:      e.row.TimeMicros,
		TracksProtection: true,
		NamesSource:      e.mapping.NamesSource || !e.mayHaveRows,
	}
	schema := e.row.Schema
	if schema.Source != nil {
		next.OID = schema.Source.OID
	}
	for index, column := range schema.Columns {
		if column.IsUntyped() {
			continue
		}
		mapped, err := e.planColumn(ctx, index)
		if err != nil {
			return next, err
		}
		next.Columns = append(next.Columns, mapped)
	}
	next.Columns = append(next.Columns, e.planAbsentColumns()...)
	return next, nil
}

func (e *evolution) planColumn(ctx context.Context, index int) (mappedColumn, error) {
	column := e.row.Schema.Columns[index]
	sqlType, err := e.editor.MapColumnType(ctx, &e.row.Schema.RowSchema, column)
	if err != nil {
		return mappedColumn{}, err
	}
	if e.match.existingNames[index] == "" {
		e.finalNames[index] = column.Name
		e.alteration.Add = append(e.alteration.Add, driver.TypedColumn{Column: column, Type: sqlType})
	} else if e.match.mappedIndexes[index] >= 0 {
		err = e.planMappedColumn(ctx, index, sqlType)
	}
	return mappedColumn{
		Attnum:          column.Attnum,
		Field:           column.Name,
		Column:          e.finalNames[index],
		Type:            sqlType,
		TimeZone:        getTimeZone(column.Schema),
		IsOptional:      column.Schema.Optional,
		NeedsBackfill:   e.needsBackfill(index),
		protectionState: e.trackProtection(index),
	}, err
}

// needsBackfill returns [mappedColumn.NeedsBackfill] for the schema's column at index.
func (e *evolution) needsBackfill(index int) bool {
	if e.row.Schema.Strategy != driver.StrategyKeyless {
		return false
	}
	mappedIndex := e.match.mappedIndexes[index]
	if mappedIndex < 0 {
		return e.mayHaveRows || e.match.existingNames[index] == ""
	}
	previous := e.match.mapped[mappedIndex]
	return previous.NeedsBackfill || previous.IsDropped
}

// planMappedColumn plans the changes to a column that has been written before. Only a change at the source alters it,
// so a column that the target's owner has narrowed stays narrow.
func (e *evolution) planMappedColumn(ctx context.Context, index int, sqlType string) error {
	column := e.row.Schema.Columns[index]
	previous := e.match.mapped[e.match.mappedIndexes[index]]
	existing, _ := e.match.table.FindColumn(e.match.existingNames[index])
	if err := e.checkTimeZone(column, previous, existing); err != nil {
		return err
	}
	if previous.Field != column.Name && existing.Name != column.Name && e.match.byAttnum {
		e.finalNames[index] = column.Name
		e.alteration.Rename = append(e.alteration.Rename, driver.ColumnRename{From: existing.Name, To: column.Name})
	}
	column.Name = e.finalNames[index]
	e.planComment(column, existing, previous.TimeZone != getTimeZone(column.Schema))
	if !e.canEvolve || existing.IsGenerated {
		return nil
	}
	if existing.NotNull && !column.IsKey && column.Schema.Optional && !previous.IsOptional {
		e.alteration.DropNotNull = append(e.alteration.DropNotNull, column.Name)
	}
	// The columns of an external producer keep their types when walclock takes over from it.
	isTakeover := previous.Attnum == 0 && column.Attnum != 0
	if sqlType == previous.Type || isTakeover {
		return nil
	}
	widerType, err := e.editor.WidenColumnType(ctx, &e.row.Schema.RowSchema, column, existing)
	if widerType != "" {
		e.alteration.ChangeType = append(e.alteration.ChangeType, driver.TypedColumn{Column: column, Type: widerType})
	}
	return err
}

// checkTimeZone returns an error if existing would hold values in two time zones that no snapshot is replacing.
func (e *evolution) checkTimeZone(column driver.Column, previous mappedColumn, existing driver.TableColumn) error {
	zone := getTimeZone(column.Schema)
	hasOtherZone := previous.TimeZone != zone && previous.TimeZone != "" && zone != ""
	holdsInstants := existing.IsZoneAware && column.Schema.Kind == envelope.Instant
	if !e.match.byAttnum || !e.mapping.IsWritten || e.isSnapshotRow() || holdsInstants || !hasOtherZone {
		return nil
	}
	return errs.SinkTimeZoneChanged.
		Errorf("%s holds %s, but the records have %s",
			e.match.table.Name, describeTimeZone(previous.TimeZone), describeTimeZone(zone)).
		WithColumn(column.Name).WithRemedy("restore the timezone rule, or run walclock snapshot for the table")
}

func describeTimeZone(zone string) string {
	if zone == unconvertedZone {
		return "unconverted timestamps"
	}
	return "times converted to " + zone
}

// isSnapshotRow reports whether e.row begins a snapshot, or arrives while one is requested or in progress.
func (e *evolution) isSnapshotRow() bool {
	return e.row.Op == envelope.ControlSnapshotBegin || e.row.IsDuringSnapshot
}

// planComment updates a column's comment when its time zone changes. It keeps a comment that a user has written.
func (e *evolution) planComment(column driver.Column, existing driver.TableColumn, hasOtherZone bool) {
	isOwnComment := strings.HasPrefix(existing.Comment, driver.ZoneCommentPrefix)
	// Earlier releases kept the comment when the zone changed.
	mayBeStale := isOwnComment && (hasOtherZone || e.isUpgrade)
	mayBeMissing := existing.Comment == "" && hasOtherZone && e.canEvolve && !existing.IsZoneAware
	differs := existing.Comment != driver.BuildComment(column.Schema)
	if existing.IsCommentable && (mayBeStale || mayBeMissing) && differs {
		e.alteration.Comment = append(e.alteration.Comment, column)
	}
}

// trackProtection returns the state that the schema's column at index has once e.row is written.
func (e *evolution) trackProtection(index int) (state protectionState) {
	column := e.row.Schema.Columns[index]
	protection := getProtection(column.Schema)
	if mappedIndex := e.match.mappedIndexes[index]; mappedIndex >= 0 {
		state = e.match.mapped[mappedIndex].protectionState
	}
	// A source does not stream under a changed hash or truncation until a snapshot is requested, so this rule is
	// not new. A sink's own mask may be, and erasing constants loses nothing.
	predatesUpgrade := e.isUpgrade && !e.isSnapshotRow() && !column.IsKey && protection.Kind() != envelope.Masked
	if predatesUpgrade || e.match.existingNames[index] == "" || !e.mayHaveRows {
		state.Protection = protection
	}
	state.applyRule(protection, e.row.Position)
	return state
}

// planAbsentColumns returns the mapped columns that are in the table but not in the schema, or are untyped there.
func (e *evolution) planAbsentColumns() (columns []mappedColumn) {
	schema := e.row.Schema
	hasAttnums := slices.ContainsFunc(e.match.mapped, func(mapped mappedColumn) bool { return mapped.Attnum != 0 })
	for mappedIndex, mapped := range e.match.mapped {
		existing, exists := e.match.table.FindColumn(mapped.Column)
		schemaIndex := slices.Index(e.match.mappedIndexes, mappedIndex)
		if !exists || schemaIndex >= 0 && !schema.Columns[schemaIndex].IsUntyped() {
			continue
		}
		if !e.match.byAttnum {
			mapped.IsOrphaned = mapped.IsOrphaned || schema.IsCaptured() && (mapped.Attnum != 0 || !hasAttnums)
			mapped.Attnum = 0
		}
		if !schema.IsSchemaless {
			e.planDroppedColumn(&mapped, existing)
		}
		columns = append(columns, mapped)
	}
	return columns
}

// planDroppedColumn makes a column that the source has dropped nullable, and renames it if its name is needed.
func (e *evolution) planDroppedColumn(mapped *mappedColumn, existing driver.TableColumn) {
	if slices.ContainsFunc(e.finalNames, func(name string) bool { return strings.EqualFold(name, mapped.Column) }) {
		mapped.Column = chooseDroppedName(e.match.table, mapped.Column)
		e.alteration.Rename = append(e.alteration.Rename, driver.ColumnRename{From: existing.Name, To: mapped.Column})
	}
	if existing.NotNull && e.canEvolve && !mapped.IsDropped {
		e.alteration.DropNotNull = append(e.alteration.DropNotNull, mapped.Column)
	}
	mapped.IsDropped = true
}

// chooseDroppedName returns the first name of the form NAME_dropped_N that table does not use.
func chooseDroppedName(table *driver.Table, name string) string {
	const maxPrefixBytes = 48
	for number := 1; ; number++ {
		candidate := fmt.Sprintf("%s_dropped_%d", driver.TruncateName(name, maxPrefixBytes), number)
		if _, exists := table.FindColumn(candidate); !exists {
			return candidate
		}
	}
}

// describeColumns returns the column attributes that an alteration can change. The result is stored.
func describeColumns(table *driver.Table) []string {
	descriptions := make([]string, len(table.Columns))
	for index, column := range table.Columns {
		descriptions[index] = fmt.Sprint(column.Name, " ", column.Type, " ", column.NotNull)
	}
	return descriptions
}
