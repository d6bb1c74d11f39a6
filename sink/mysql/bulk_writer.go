package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

const (
	// A statement ends with the row that reaches either limit.
	maxStatementBytes = 512 << 10
	maxStatementRows  = 2000
	// A buffer above maxBufferBytes, from a huge row, is not reused.
	maxBufferBytes = 4 * maxStatementBytes

	stagingTable = "walclock_stage"
)

// bulkWriter implements [relational.BulkWriter].
type bulkWriter struct {
	executor *executor
	buffer   []byte
}

// execTuples runs statements that hold rows as tuples between prefix and suffix.
func (w *bulkWriter) execTuples(
	ctx context.Context, prefix, suffix string, staging *relational.StagingTable, rows []*driver.Row,
) error {
	appenders := make([]appender, len(staging.Columns))
	for i, column := range staging.Columns {
		appenders[i] = appendInt
		if !column.IsFlag {
			appenders[i] = newLiteralAppender(column.Column)
		}
	}
	for len(rows) > 0 {
		out := append(w.buffer[:0], prefix...)
		rowCount := 0
		for rowCount < min(len(rows), maxStatementRows) && len(out) < maxStatementBytes {
			out = append(out, '(')
			for i := range staging.Columns {
				value := staging.Columns[i].Value(rows[rowCount])
				if value.HasData() {
					out = append(appenders[i](out, value), ',')
				} else {
					out = append(out, "NULL,"...)
				}
			}
			out = append(out[:len(out)-1], "),"...)
			rowCount++
		}
		rows = rows[rowCount:]
		out = append(out[:len(out)-1], suffix...)
		if cap(out) <= maxBufferBytes {
			w.buffer = out
		}
		if _, err := w.executor.execAndCount(ctx, unsafe.String(&out[0], len(out))); err != nil {
			return err
		}
	}
	return nil
}

func buildInsertPrefix(plan *relational.WritePlan) string {
	return fmt.Sprintf("INSERT INTO %s (%s) VALUES ", plan.Table,
		relational.JoinList(plan.Columns, relational.ColumnName))
}

func (w *bulkWriter) Insert(ctx context.Context, plan *relational.WritePlan, rows []*driver.Row) error {
	return w.execTuples(ctx, buildInsertPrefix(plan), "", plan.NewStagingTable(plan.Columns), rows)
}

// TryUpsert returns false if the table has a second unique index, on which the statement could overwrite another row.
func (w *bulkWriter) TryUpsert(ctx context.Context, plan *relational.WritePlan, rows []*driver.Row) (bool, error) {
	if !plan.HasUniqueKey || plan.HasOtherUniqueIndex {
		return false, nil
	}
	columns := plan.UpdatableColumns()
	if len(columns) == 0 {
		columns = plan.Key[:1]
	}
	suffix := " ON DUPLICATE KEY UPDATE " + relational.JoinList(columns, func(column *relational.Column) string {
		return column.Name + " = VALUES(" + column.Name + ")"
	})
	return true, w.execTuples(ctx, buildInsertPrefix(plan), suffix, plan.NewStagingTable(plan.Columns), rows)
}

// TryDelete returns false for a composite key, because MariaDB scans the whole table for a list of tuples.
func (w *bulkWriter) TryDelete(ctx context.Context, plan *relational.WritePlan, rows []*driver.Row) (bool, error) {
	if len(plan.Key) > 1 || plan.KeyIndex == "" {
		return false, nil
	}
	prefix := fmt.Sprintf("DELETE FROM %s WHERE %s IN (", plan.Table, plan.Key[0].Name)
	return true, w.execTuples(ctx, prefix, ")", plan.NewStagingTable(plan.Key), rows)
}

func (w *bulkWriter) ExecStaged(
	ctx context.Context, staging *relational.StagingTable, rows []*driver.Row, build relational.StatementsFunc,
) (int64, error) {
	if err := w.executor.Exec(ctx, buildCreateStagingSQL(staging)); err != nil {
		return 0, err
	}
	aliases := relational.JoinList(staging.Columns, func(column relational.StagingColumn) string {
		return column.Alias
	})
	prefix := fmt.Sprintf("INSERT INTO %s (%s) VALUES ", stagingTable, aliases)
	if err := w.execTuples(ctx, prefix, "", staging, rows); err != nil {
		return 0, err
	}
	return w.executor.execAndCount(ctx, strings.Join(build(stagingTable), "; "))
}

func buildCreateStagingSQL(staging *relational.StagingTable) string {
	definitions := relational.JoinList(staging.Columns, func(column relational.StagingColumn) string {
		if column.IsFlag {
			return column.Alias + " BOOL"
		}
		return column.Alias + " " + column.Column.Type.SQL + " NULL"
	})
	// The staging table's key is indexed only if the table's is not, so that the server joins from the side without an
	// index.
	keyIndex := slices.IndexFunc(staging.Columns, isIndexableKey)
	if staging.NeedsFullScan && keyIndex >= 0 {
		definitions += ", KEY (" + staging.Columns[keyIndex].Alias + ")"
	}
	return fmt.Sprintf(dialect.DropTempTable, stagingTable) +
		fmt.Sprintf("; CREATE TEMPORARY TABLE %s (%s, %s) ENGINE = InnoDB ROW_FORMAT = DYNAMIC",
			stagingTable, surrogateKeyDefinition, definitions)
}

func isIndexableKey(column relational.StagingColumn) bool {
	if column.IsFlag || !column.Column.IsKey {
		return false
	}
	t := column.Column.Type
	return t.Class == driver.ClassInteger || t.MaxChars != 0 && t.MaxChars*bytesPerChar <= maxIndexBytes
}

// DeleteEqual cannot address one of several equal rows, so it deletes them all and reinserts those that remain.
func (w *bulkWriter) DeleteEqual(ctx context.Context, plan *relational.WritePlan, rows []*driver.Row) error {
	stagedDigest := buildRowDigest(plan.Columns, relational.StagedColumnName)
	storedDigest := buildRowDigest(plan.Columns, relational.TargetColumnName)
	names := slices.Clone(plan.TargetOnlyColumns)
	for _, column := range plan.Columns {
		names = append(names, column.Name)
	}
	selectList := relational.JoinList(names, func(name string) string { return "t." + name })
	join := plan.Table + " t STRAIGHT_JOIN walclock_deleted s ON s.digest = " + storedDigest
	selectRemaining := fmt.Sprintf(` SELECT * FROM (
			SELECT %s, s.row_count - CAST(ROW_NUMBER() OVER (PARTITION BY s.digest) AS SIGNED) AS walclock_deletes_left
			FROM %s) found
		WHERE walclock_deletes_left < 0`, selectList, join)
	_, err := w.ExecStaged(ctx, plan.NewStagingTable(plan.Columns), rows, func(from string) []string {
		return []string{
			fmt.Sprintf(dialect.DropTempTable, "walclock_deleted, walclock_remaining"),
			"CREATE TEMPORARY TABLE walclock_deleted (digest BINARY(32) PRIMARY KEY, row_count BIGINT) ENGINE = InnoDB",
			fmt.Sprintf("INSERT INTO walclock_deleted SELECT %s, COUNT(*) FROM %s s GROUP BY 1", stagedDigest, from),
			fmt.Sprintf(dialect.CreateTempTable, "walclock_remaining") + selectRemaining,
			"DELETE t FROM " + join,
			fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM walclock_remaining", plan.Table,
				strings.Join(names, ", ")),
		}
	})
	return err
}

// buildRowDigest returns an expression that hashes the exact bytes of columns, as formatColumn names them.
func buildRowDigest(columns []*relational.Column, formatColumn func(*relational.Column) string) string {
	fields := relational.JoinList(columns, func(column *relational.Column) string {
		value := formatColumn(column)
		if column.Type.Class == driver.ClassFloat {
			value += " * 1e0" // a FLOAT prints only six digits
		}
		return fmt.Sprintf("IFNULL(LENGTH(CAST(%s AS BINARY)), -1), CAST(%[1]s AS BINARY)", value)
	})
	return "UNHEX(SHA2(CONCAT_WS(','," + fields + "), 256))"
}
