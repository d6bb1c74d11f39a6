package relational

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

// binder compiles bindings, and rejects the tables that cannot hold their rows correctly.
type binder struct {
	dialect *Dialect
	schema  *schemaEditor
}

func (b *binder) compilePlan(ctx context.Context, binding *driver.Binding) (*WritePlan, error) {
	schema := binding.RowSchema
	table := binding.Table
	if table.Properties.ActiveTrigger != "" && schema.IsCaptured() {
		return nil, errs.SQLTargetTriggerActive.
			Errorf("trigger %s on %s would fire for rows that the source's triggers have already processed",
				table.Properties.ActiveTrigger, table.Name).
			WithRemedy("disable it, or mark it ENABLE ALWAYS if it is meant for the target, " +
				"or GRANT SET ON PARAMETER session_replication_role to the sink's user")
	}
	plan := &WritePlan{
		Table:             b.dialect.TableSQL(table.Name),
		Properties:        table.Properties,
		Key:               make([]*Column, len(schema.KeyIndexes)),
		TargetOnlyColumns: b.listTargetOnlyColumns(binding),
		strategy:          schema.Strategy,
	}
	var uniqueColumns []string
	for i := range binding.Columns {
		bound := &binding.Columns[i]
		column, err := b.bindColumn(ctx, binding, i)
		if err != nil {
			return nil, err
		}
		plan.Columns = append(plan.Columns, column)
		if bound.IsKey {
			if err := checkKeyColumn(binding, bound); err != nil {
				return nil, err
			}
			plan.Key[slices.Index(schema.KeyIndexes, bound.Index)] = column
		}
		if bound.IsKey || isValidToColumn(schema, bound) {
			uniqueColumns = append(uniqueColumns, bound.Target.Name)
		}
	}
	return plan, classifyIndexes(plan, table.Name, uniqueColumns)
}

func isValidToColumn(schema *driver.RowSchema, column *driver.BoundColumn) bool {
	return schema.Strategy == driver.StrategyHistory && column.Name == driver.ValidToColumn
}

func (b *binder) listTargetOnlyColumns(binding *driver.Binding) (quotedNames []string) {
	for _, column := range binding.Table.Columns {
		isBound := slices.ContainsFunc(binding.Columns, func(bound driver.BoundColumn) bool {
			return bound.Target.Name == column.Name
		})
		if !isBound && !column.IsGenerated {
			quotedNames = append(quotedNames, b.dialect.Quote(column.Name))
		}
	}
	return quotedNames
}

// classifyIndexes sets plan's KeyIndex, HasUniqueKey and HasOtherUniqueIndex. uniqueColumns names the columns that
// identify a row, of which [driver.ValidToColumn] is the last in history mode.
func classifyIndexes(plan *WritePlan, table driver.TableName, uniqueColumns []string) error {
	isOtherColumn := func(name string) bool { return !slices.Contains(uniqueColumns, name) }
	for _, index := range plan.Properties.UniqueIndexes {
		isKeySubset := index.Columns != nil && !slices.ContainsFunc(index.Columns, isOtherColumn)
		isOnKey := isKeySubset && len(index.Columns) == len(uniqueColumns)
		needsValidTo := isKeySubset && plan.strategy == driver.StrategyHistory
		if needsValidTo && !slices.Contains(index.Columns, uniqueColumns[len(uniqueColumns)-1]) {
			return errs.SQLTargetHistoryIndex.
				Errorf("unique index %s allows only one version of a row in %s", index.Name, table).
				WithRemedy("add %s to it", driver.ValidToColumn)
		}
		if isOnKey || isKeySubset && plan.KeyIndex == "" {
			plan.KeyIndex = index.Name
		}
		plan.HasUniqueKey = plan.HasUniqueKey || isOnKey
		plan.HasOtherUniqueIndex = plan.HasOtherUniqueIndex || !isOnKey
	}
	return nil
}

// bindColumn compiles binding.Columns[index], and sets its Check.
func (b *binder) bindColumn(ctx context.Context, binding *driver.Binding, index int) (*Column, error) {
	bound := &binding.Columns[index]
	column := &Column{
		Name:       b.dialect.Quote(bound.Target.Name),
		Alias:      fmt.Sprint("c", index),
		Type:       bound.Target.DataType,
		IsKey:      bound.IsKey,
		Schema:     bound.Schema,
		valueIndex: bound.Index,
	}
	if column.Type.HasOtherMoneyScale {
		return nil, errs.SQLTargetMoneyScale.
			Errorf("the target's lc_monetary does not have 2 fractional digits, so %s would show wrong amounts",
				binding.Table.Name).
			WithColumn(bound.Name).
			WithRemedy("change the column's type to numeric(19,2), and run `walclock snapshot` if it has values")
	}
	checkConvertible := column.configureConversion()
	if isValidToColumn(binding.RowSchema, bound) && column.Type.IsFinite {
		column.convert = clampInfinity
	}
	if bound.Schema.Origin.Type != "" && !column.Type.IsFinite {
		sourceType, err := b.schema.mapType(ctx, binding.RowSchema, bound.Column)
		if err != nil || sourceType.SQL == column.Type.SQL {
			return column, err // the source's own type holds every value
		}
	}
	checkFits := newValueCheck(column.Type, column.Schema, column.AppendText)
	bound.Check = checkFits
	if column.convert != nil && (checkFits != nil || checkConvertible != nil) {
		bound.Check = func(value envelope.Value) (fatal *errs.FatalError) {
			if checkConvertible != nil {
				fatal = checkConvertible(value)
			}
			if fatal == nil && checkFits != nil {
				fatal = checkFits(column.convert(value))
			}
			return fatal
		}
	}
	return column, nil
}

// checkKeyColumn rejects a key column in which values that differ in the source can compare as equal.
func checkKeyColumn(binding *driver.Binding, key *driver.BoundColumn) error {
	if binding.RowSchema.Strategy == driver.StrategyInsert {
		return nil
	}
	table := binding.Table
	hasPrefixIndex := slices.ContainsFunc(table.Properties.UniqueIndexes, func(index driver.UniqueIndex) bool {
		return index.PrefixColumn == key.Target.Name
	})
	if hasPrefixIndex {
		return errs.SQLTargetKeyInexact.
			Errorf("%s has a unique index on a prefix of this key column, so different keys can collide", table.Name).
			WithColumn(key.Name).
			WithRemedy("index the whole column")
	}
	targetType := key.Target.DataType
	sourceType := SourceType(key.Schema).Type
	hasSamePadding := sourceType == "bpchar" && targetType.IsPadded && !targetType.IsFinite
	needsExactCollation := key.Schema.Kind == envelope.Text && sourceType != "uuid" &&
		!strings.HasSuffix(sourceType, ".citext") && !hasSamePadding
	if targetType.HasInexactCollation && needsExactCollation {
		return errs.SQLTargetKeyInexact.
			Errorf("this key column of %s ignores letter case, accents or trailing spaces, "+
				"so different keys can collide",
				table.Name).
			WithColumn(key.Name).
			WithRemedy("make it a VARCHAR with an exact collation: utf8mb4_0900_bin in MySQL, " +
				"utf8mb4_nopad_bin in MariaDB, a deterministic one in PostgreSQL")
	}
	return nil
}
