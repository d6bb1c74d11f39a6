package relational

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/sink/driver"
)

// The temporary tables of statementRunner.
const (
	carriedTable    = "walclock_carried"
	reinsertedTable = "walclock_replaced"
)

// statementRunner builds and runs the set-based statements that write rows. No method takes an empty list of rows.
type statementRunner struct {
	dialect *Dialect
	conn    *Conn
	mode    modeSQL
}

func (r *statementRunner) deleteByKey(ctx context.Context, plan *WritePlan, rows []*driver.Row) error {
	isDone, err := r.conn.Bulk.TryDelete(ctx, plan, rows)
	if isDone || err != nil {
		return err
	}
	_, err = r.conn.Bulk.ExecStaged(ctx, plan.NewStagingTable(plan.Key), rows, func(from string) []string {
		return []string{r.dialect.Delete(plan.joinByKey(from))}
	})
	return err
}

func (r *statementRunner) upsert(ctx context.Context, plan *WritePlan, rows []*driver.Row) error {
	isDone, err := r.conn.Bulk.TryUpsert(ctx, plan, rows)
	if isDone || err != nil {
		return err
	}
	_, err = r.conn.Bulk.ExecStaged(ctx, plan.NewStagingTable(plan.Columns), rows, func(from string) []string {
		return r.upsertSQL(plan, from)
	})
	return err
}

// upsertSQL matches on the key only, so a conflict in another unique index is an error and changes no other row.
func (r *statementRunner) upsertSQL(plan *WritePlan, from string) (statements []string) {
	if columns := plan.UpdatableColumns(); len(columns) > 0 {
		assignments := JoinList(columns, func(column *Column) string {
			return r.dialect.AssignPrefix + column.Name + " = " + StagedColumnName(column)
		})
		statements = append(statements, r.dialect.Update(plan.joinByKey(from), assignments))
	}
	if plan.strategy == driver.StrategyUpdate {
		return statements
	}
	return append(statements, fmt.Sprintf("%s WHERE NOT EXISTS (SELECT 1 FROM %s t WHERE %s)",
		r.insertSQL(plan, from, nil), plan.Table, plan.KeyJoinCondition()))
}

// insertSQL inserts plan's columns from the table expression from, and extraColumns from its columns o0, o1 and so on.
func (r *statementRunner) insertSQL(plan *WritePlan, from string, extraColumns []string) string {
	names := JoinList(plan.Columns, ColumnName)
	values := JoinList(plan.Columns, StagedColumnName)
	for i, name := range extraColumns {
		names += ", " + name
		values += fmt.Sprint(", s.o", i)
	}
	return fmt.Sprintf("INSERT INTO %s (%s) %s SELECT %s FROM %s s", plan.Table, names, r.dialect.Overriding, values,
		from)
}

// update sets the known columns of those of rows that exist, and returns their number.
func (r *statementRunner) update(ctx context.Context, plan *WritePlan, rows []*driver.Row) (int64, error) {
	staging, newValues := plan.newPartialStagingTable(rows)
	isUnchanged := func(column *Column) bool { return newValues[column] == TargetColumnName(column) }
	columns := slices.DeleteFunc(plan.UpdatableColumns(), isUnchanged)
	if len(columns) == 0 {
		columns = plan.UpdatableColumns() // only to count the rows that exist
	}
	if len(columns) == 0 {
		return int64(len(rows)), nil
	}
	assignments := JoinList(columns, func(column *Column) string {
		return r.dialect.AssignPrefix + column.Name + " = " + newValues[column]
	})
	return r.conn.Bulk.ExecStaged(ctx, staging, rows, func(from string) []string {
		return []string{r.dialect.Update(plan.joinByKey(from), assignments)}
	})
}

// updateRequired fails if one of rows does not exist.
func (r *statementRunner) updateRequired(ctx context.Context, plan *WritePlan, rows []*driver.Row) error {
	matchedCount, err := r.update(ctx, plan, rows)
	if err == nil && matchedCount < int64(len(rows)) {
		return driver.NewMissingRowError()
	}
	return err
}

// updateExisting skips those of rows that do not exist.
func (r *statementRunner) updateExisting(ctx context.Context, plan *WritePlan, rows []*driver.Row) error {
	_, err := r.update(ctx, plan, rows)
	return err
}

// fillTempTable creates tempTable with the new versions of those of rows that exist, plus the target's extraColumns.
// Unchanged TOAST values are copied within the server.
func (r *statementRunner) fillTempTable(
	ctx context.Context, tempTable string, plan *WritePlan, rows []*driver.Row, extraColumns []string,
) error {
	staging, newValues := plan.newPartialStagingTable(rows)
	staging.Columns = append(staging.Columns, StagingColumn{Alias: "optional_row", IsFlag: true})
	for _, column := range plan.Key {
		staging.Columns = append(staging.Columns, StagingColumn{
			Column: column, Alias: "f" + column.Alias, UsesOldKey: true,
		})
	}
	selectList := JoinList(plan.Columns, func(column *Column) string {
		return newValues[column] + " AS " + column.Alias
	})
	for i, name := range extraColumns {
		selectList += fmt.Sprintf(", t.%s AS o%d", name, i)
	}
	condition := joinWith(plan.Key, " AND ", func(column *Column) string {
		return TargetColumnName(column) + " = s.f" + column.Alias
	})
	if plan.strategy == driver.StrategyHistory {
		condition += " AND " + r.mode.isCurrentSQL()
	}
	_, err := r.conn.Bulk.ExecStaged(ctx, staging, rows, func(from string) []string {
		join := Join{Table: plan.Table, From: from, On: condition, Index: plan.KeyIndex}
		query := fmt.Sprintf(" SELECT %s, s.optional_row FROM %s", selectList, r.dialect.JoinClause(join))
		return []string{
			fmt.Sprintf(r.dialect.DropTempTable, tempTable),
			fmt.Sprintf(r.dialect.CreateTempTable, tempTable) + query,
		}
	})
	return err
}

// consumeTempTable runs statements, which read tempTable, and then drops it.
func (r *statementRunner) consumeTempTable(
	ctx context.Context, tempTable string, plan *WritePlan, statements ...string,
) error {
	script := strings.Join(append(statements, fmt.Sprintf(r.dialect.DropTempTable, tempTable)), "; ")
	if plan.KeyIndex == "" {
		script = r.dialect.WrapFullScan(script)
	}
	return r.conn.Executor.Exec(ctx, script)
}

// saveCarriedRows completes rows from their previous versions, before those are removed, for writeCarriedRows.
func (r *statementRunner) saveCarriedRows(ctx context.Context, plan *WritePlan, rows []*driver.Row) error {
	if err := r.fillTempTable(ctx, carriedTable, plan, rows, nil); err != nil {
		return err
	}
	requiredCount := 0
	for _, row := range rows {
		if !row.SkipIfMissing {
			requiredCount++
		}
	}
	query := fmt.Sprintf("SELECT count(*) FROM %s WHERE NOT optional_row HAVING count(*) < %d", carriedTable,
		requiredCount)
	insufficientCount, err := queryValue(ctx, r.conn.Executor, query)
	if insufficientCount != "" {
		return driver.NewMissingRowError()
	}
	return err
}

func (r *statementRunner) writeCarriedRows(ctx context.Context, plan *WritePlan, _ []*driver.Row) error {
	if plan.strategy == driver.StrategyHistory {
		return r.consumeTempTable(ctx, carriedTable, plan, r.insertSQL(plan, carriedTable, nil))
	}
	return r.consumeTempTable(ctx, carriedTable, plan, r.upsertSQL(plan, carriedTable)...)
}

// reinsert deletes those of rows that exist and inserts their new versions, keeping the target-only columns.
func (r *statementRunner) reinsert(ctx context.Context, plan *WritePlan, rows []*driver.Row) error {
	if err := r.fillTempTable(ctx, reinsertedTable, plan, rows, plan.TargetOnlyColumns); err != nil {
		return err
	}
	return r.consumeTempTable(ctx, reinsertedTable, plan,
		r.dialect.Delete(plan.joinByKey(reinsertedTable)),
		r.insertSQL(plan, reinsertedTable, plan.TargetOnlyColumns))
}

// closeVersions closes each row's key at the time in its [driver.ValidFromColumn]. It first tries a single statement,
// which is sufficient if every key has a current version that started earlier.
func (r *statementRunner) closeVersions(ctx context.Context, plan *WritePlan, rows []*driver.Row) error {
	validFrom := plan.Columns[len(plan.Columns)-2]
	staging := plan.NewStagingTable(append(slices.Clone(plan.Key), validFrom))
	closedAt := StagedColumnName(validFrom)
	if plan.HasUniqueKey && plan.fallbackCount == 0 {
		closedCount, err := r.conn.Bulk.ExecStaged(ctx, staging, rows, func(from string) []string {
			join := plan.joinByKey(from)
			join.On += " AND " + r.mode.isCurrentSQL() + " AND t." + driver.ValidFromColumn + " < " + closedAt
			return []string{r.mode.setColumnSQL(join, driver.ValidToColumn, closedAt)}
		})
		if err != nil || closedCount == int64(len(rows)) {
			return err
		}
	}
	_, err := r.conn.Bulk.ExecStaged(ctx, staging, rows, func(from string) []string {
		return r.mode.deleteSQL(plan.joinByKey(from), closedAt)
	})
	return err
}
