package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

const (
	// maxBufferBytes is twice the usual size of a write batch. A larger buffer, from a huge row, is not reused.
	maxBufferBytes = 16 << 20
	// minMergeVersion is the first major version that has MERGE.
	minMergeVersion = 15
)

// deleteEqualSQL compares rows by their text, because some types have no equality operator and others an inexact one.
const deleteEqualSQL = `DELETE FROM %[1]s t USING (
		SELECT t.tableoid AS table_oid, t.ctid AS row_ctid, deleted.row_count,
			row_number() OVER (PARTITION BY deleted.id) AS row_rank
		FROM %[1]s t JOIN (
			SELECT ROW(%[3]s)::text AS row_text, count(*) AS row_count, row_number() OVER () AS id
			FROM %[2]s s GROUP BY 1
		) deleted ON ROW(%[4]s)::text = deleted.row_text) found
	WHERE t.ctid = found.row_ctid AND t.tableoid = found.table_oid AND found.row_rank <= found.row_count`

// bulkWriter implements [relational.BulkWriter].
type bulkWriter struct {
	executor   *executor
	server     serverInfo
	statements *statementCache
	buffer     []byte
}

// Insert streams rows by COPY, and encodes them as the server reads them.
func (w *bulkWriter) Insert(ctx context.Context, plan *relational.WritePlan, rows []*driver.Row) error {
	names := relational.JoinList(plan.Columns, relational.ColumnName)
	if !plan.Properties.IsOrdinary {
		_, err := w.ExecStaged(ctx, plan.NewStagingTable(plan.Columns), rows, func(from string) []string {
			insert := fmt.Sprintf("INSERT INTO %s (%s) %s SELECT * FROM %s s", plan.Table, names, dialect.Overriding,
				from)
			return []string{insert}
		})
		return err
	}
	reader := newCopyReader(plan.Columns, rows, w.buffer[:0])
	statement := fmt.Sprintf("COPY %s (%s) FROM STDIN (FORMAT %s)", plan.Table, names, reader.getFormat())
	_, err := w.executor.conn.CopyFrom(ctx, reader, statement)
	w.recycleBuffer(reader.buffer)
	return classifyError(err)
}

func (w *bulkWriter) recycleBuffer(buffer []byte) {
	if cap(buffer) <= maxBufferBytes {
		w.buffer = buffer
	}
}

func (w *bulkWriter) TryUpsert(ctx context.Context, plan *relational.WritePlan, rows []*driver.Row) (bool, error) {
	if w.server.majorVersion < minMergeVersion || !plan.Properties.IsOrdinary {
		return false, nil
	}
	whenMatched := "DO NOTHING"
	if columns := plan.UpdatableColumns(); len(columns) > 0 {
		whenMatched = "UPDATE SET " + relational.JoinList(columns, func(column *relational.Column) string {
			return column.Name + " = " + relational.StagedColumnName(column)
		})
	}
	whenNotMatched := fmt.Sprintf("INSERT (%s) %s VALUES (%s)",
		relational.JoinList(plan.Columns, relational.ColumnName), dialect.Overriding,
		relational.JoinList(plan.Columns, relational.StagedColumnName))
	_, err := w.ExecStaged(ctx, plan.NewStagingTable(plan.Columns), rows, func(from string) []string {
		return []string{fmt.Sprintf("MERGE INTO %s t USING %s s ON %s WHEN MATCHED THEN %s WHEN NOT MATCHED THEN %s",
			plan.Table, from, plan.KeyJoinCondition(), whenMatched, whenNotMatched)}
	})
	return true, err
}

// TryDelete always returns false, because a staged delete already takes one round trip.
func (w *bulkWriter) TryDelete(context.Context, *relational.WritePlan, []*driver.Row) (bool, error) {
	return false, nil
}

func (w *bulkWriter) DeleteEqual(ctx context.Context, plan *relational.WritePlan, rows []*driver.Row) error {
	staging := plan.NewStagingTable(plan.Columns)
	staging.NeedsFullScan = true
	staged := relational.JoinList(plan.Columns, func(column *relational.Column) string {
		return relational.StagedColumnName(column) + "::" + column.Type.SQL
	})
	stored := relational.JoinList(plan.Columns, relational.TargetColumnName)
	_, err := w.ExecStaged(ctx, staging, rows, func(from string) []string {
		return []string{fmt.Sprintf(deleteEqualSQL, plan.Table, from, staged, stored)}
	})
	return err
}

func (w *bulkWriter) ExecStaged(
	ctx context.Context, staging *relational.StagingTable, rows []*driver.Row, build relational.StatementsFunc,
) (matchedCount int64, err error) {
	from, parameters := w.encodeStagingTable(staging, rows)
	if staging.NeedsFullScan {
		if err := w.executor.Exec(ctx, allowFullScans); err != nil {
			return 0, err
		}
	}
	for _, statement := range build(from) {
		if strings.Contains(statement, from) {
			matchedCount, err = w.statements.exec(ctx, statement, parameters, staging.WrittenRowCount, len(rows))
		} else {
			err = w.executor.Exec(ctx, statement)
		}
		if err != nil {
			return 0, err
		}
	}
	if staging.NeedsFullScan {
		err = w.executor.Exec(ctx, preferIndexScans)
	}
	return matchedCount, err
}

// encodeStagingTable encodes rows as one binary array parameter for each column, valid until w's next write. from is
// the table expression that unnests them.
func (w *bulkWriter) encodeStagingTable(
	staging *relational.StagingTable, rows []*driver.Row,
) (from string, parameters [][]byte) {
	var casts, arrays []string
	buffer := w.buffer[:0]
	endOffsets := make([]int, len(staging.Columns))
	for i := range staging.Columns {
		column := &staging.Columns[i]
		encoding := flagEncoding
		cast := column.Alias
		if !column.IsFlag {
			encoding = chooseEncoding(column.Column)
			cast = fmt.Sprintf("%s::%s AS %[1]s", column.Alias, column.Column.Type.Base.Name)
		}
		casts = append(casts, cast)
		arrays = append(arrays, fmt.Sprintf("unnest($%d::%s[]) AS %s", i+1, encoding.base.Name, column.Alias))
		// The array header: dimension count, NULL flag, element type, length and lower bound.
		for _, field := range [...]uint32{1, 1, encoding.base.OID, uint32(len(rows)), 1} {
			buffer = bigEndian.AppendUint32(buffer, field)
		}
		for _, row := range rows {
			buffer = encoding.appendField(buffer, column.Value(row))
		}
		endOffsets[i] = len(buffer)
	}
	w.recycleBuffer(buffer)
	parameters = make([][]byte, len(endOffsets))
	start := 0
	for i, end := range endOffsets {
		parameters[i] = buffer[start:end]
		start = end
	}
	// In a select list the arrays are unnested in parallel as they are read. In FROM, each would be materialized first.
	return fmt.Sprintf("(SELECT %s FROM (SELECT %s) u)", strings.Join(casts, ", "),
		strings.Join(arrays, ", ")), parameters
}
