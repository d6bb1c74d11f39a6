package relational

import (
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

// WritePlan is a compiled [driver.Binding].
type WritePlan struct {
	Table      string // quoted
	Properties *driver.TableProperties
	Columns    []*Column
	// Key holds the key columns, in key order.
	Key []*Column
	// TargetOnlyColumns holds the quoted names of the writable columns that the records do not have.
	TargetOnlyColumns []string
	// HasUniqueKey is true if a unique index is on exactly the key, plus [driver.ValidToColumn] in history mode.
	// HasOtherUniqueIndex is true if the table has any other unique index.
	HasUniqueKey, HasOtherUniqueIndex bool
	// KeyIndex names an index that finds rows by key, or is empty if a lookup must scan the table.
	KeyIndex string

	strategy driver.WriteStrategy
	// fallbackCount is the number of remaining writes that upsert the rows whose [driver.Row.IsNew] is true.
	fallbackCount int
	// writtenRowCount counts the rows of earlier writes.
	writtenRowCount int
}

func getWritePlan(binding *driver.Binding) *WritePlan { return binding.Prepared.(*WritePlan) }

// GetWriteOrder implements [driver.PreparedWrite]. A table is written after the tables that it references.
func (p *WritePlan) GetWriteOrder() int { return p.Properties.DependencyDepth }

// KeyJoinCondition returns the condition on which the table t joins the staging table s.
func (p *WritePlan) KeyJoinCondition() string {
	return joinWith(p.Key, " AND ", func(column *Column) string {
		return TargetColumnName(column) + " = " + StagedColumnName(column)
	})
}

func (p *WritePlan) joinByKey(from string) Join {
	return Join{Table: p.Table, From: from, On: p.KeyJoinCondition(), Index: p.KeyIndex}
}

// UpdatableColumns returns the columns that an update sets.
func (p *WritePlan) UpdatableColumns() []*Column {
	return slices.DeleteFunc(slices.Clone(p.Columns), func(c *Column) bool { return c.IsKey || c.Type.IsImmutable })
}

// canInsertFirst reports whether change's new rows can be inserted without a lookup, relying on a unique violation.
func (p *WritePlan) canInsertFirst(change *driver.Change) bool {
	return p.fallbackCount == 0 && p.HasUniqueKey && change.Snapshot == nil &&
		(p.strategy == driver.StrategyUpsert || p.strategy == driver.StrategyHistory)
}

// canReinsert reports whether a row can be updated by a delete and an insert without side effects.
func (p *WritePlan) canReinsert() bool {
	return !p.Properties.IsReferenced && p.Properties.ActiveTrigger == "" &&
		(p.strategy == driver.StrategyUpsert || p.strategy == driver.StrategyUpdate)
}

// defersDeletes reports whether the table's deletes must follow the writes to the tables that reference it.
func (p *WritePlan) defersDeletes() bool {
	return p.Properties.IsReferenced && p.strategy == driver.StrategyUpsert
}

func (p *WritePlan) hasImmutableValueColumn() bool {
	return slices.ContainsFunc(p.Columns, func(c *Column) bool { return c.Type.IsImmutable && !c.IsKey })
}

// Column is a column that is written.
type Column struct {
	Name  string // quoted
	Alias string // the column's name in a staging table
	Type  *driver.ColumnType
	IsKey bool
	// Schema describes the result of Value, and AppendText formats it.
	Schema     *envelope.Schema
	AppendText func([]byte, envelope.Value) []byte

	valueIndex int // in driver.Row.Values
	convert    func(envelope.Value) envelope.Value
}

// Value returns the column's element of a row's values, converted for the target.
func (c *Column) Value(values []envelope.Value) envelope.Value {
	value := values[c.valueIndex]
	if c.convert != nil && value.HasData() {
		return c.convert(value)
	}
	return value
}

// ColumnName returns column's quoted name.
func ColumnName(column *Column) string { return column.Name }

// TargetColumnName returns column's name in the table t.
func TargetColumnName(column *Column) string { return "t." + column.Name }

// StagedColumnName returns column's name in the staging table s.
func StagedColumnName(column *Column) string { return "s." + column.Alias }
