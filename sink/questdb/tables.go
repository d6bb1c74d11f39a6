package questdb

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

// The columns that walclock adds.
const (
	timeColumn      = "_time"
	plainTimeColumn = "timestamp" // what QuestDB itself calls the designated timestamp of a table that it creates
	sourceColumn    = "_source"
	seqColumn       = "_seq"
	lsnColumn       = "_lsn"
	deletedColumn   = "_deleted"
	truncateColumn  = "_truncate"
)

type systemColumn struct {
	name, sqlType string
	isUpsertKey   bool
}

// historyColumns are added to a table of changes. A table of plain records gets the first two.
var historyColumns = []systemColumn{
	{sourceColumn, "SYMBOL", true}, {seqColumn, "LONG", true}, {lsnColumn, "LONG", true},
	{deletedColumn, "BOOLEAN", false}, {truncateColumn, "BOOLEAN", false},
}

func isSystemColumn(name string) bool {
	return strings.EqualFold(name, timeColumn) ||
		slices.ContainsFunc(historyColumns, func(c systemColumn) bool { return strings.EqualFold(c.name, name) })
}

// isHistory reports whether rowSchema's records are change events, as opposed to plain records.
func isHistory(rowSchema *driver.RowSchema) bool {
	return rowSchema.Source != nil || len(rowSchema.KeyIndexes) > 0
}

func listSystemColumns(rowSchema *driver.RowSchema) []systemColumn {
	if isHistory(rowSchema) {
		return historyColumns
	}
	return historyColumns[:2]
}

func buildUpsertKeys(designated string, systemColumns []systemColumn) string {
	keys := quoteIdentifier(designated)
	for _, c := range systemColumns {
		if c.isUpsertKey {
			keys += ", " + c.name
		}
	}
	return "UPSERT KEYS(" + keys + ")"
}

// schemaEditor implements [driver.SchemaEditor].
type schemaEditor struct {
	client    *client
	connector string
	owner     *ownership
	metadata  *metadataBuffer
	diskUsage diskUsageEstimator
	// symbols and doubles are [Database.Symbols] and [Database.Doubles].
	symbols, doubles []string
}

func (e *schemaEditor) DescribeTable(ctx context.Context, name driver.TableName) (*driver.Table, error) {
	requestedName := sanitizeTableName(name.Name)
	rows, err := e.client.query(ctx,
		"SELECT table_name, id, walEnabled AND table_type = 'T' FROM tables() WHERE lower(table_name) = lower("+
			quoteLiteral(requestedName)+")")
	if len(rows) == 0 {
		return nil, err
	}
	t := &driver.TimeSeriesTable{Name: rows[0][0].text, ID: rows[0][1].parseInt(), SystemColumns: map[string]bool{}}
	if !rows[0][2].isTrue() {
		return nil, errs.QuestDBNotWALTable.Errorf("%s in QuestDB is a view, or a table without a write-ahead log",
			t.Name).
			WithRemedy("write to another table, or convert it with ALTER TABLE ... SET TYPE WAL")
	}
	if t.Name != requestedName {
		name.Name = t.Name
	}
	table := &driver.Table{Name: name, TimeSeries: t}
	rows, err = e.client.queryApplied(ctx, t.Name,
		`SELECT "column", type, designated, upsertKey FROM table_columns(`+quoteLiteral(t.Name)+")")
	for _, row := range rows {
		column := row[0].text
		t.IsDeduplicated = t.IsDeduplicated || row[3].isTrue()
		if row[2].isTrue() {
			t.DesignatedTimestamp = column
		}
		if row[3].isTrue() {
			t.UpsertKeys = append(t.UpsertKeys, column)
		}
		if isSystemColumn(column) {
			t.SystemColumns[column] = true
		} else {
			table.Columns = append(table.Columns, driver.TableColumn{Name: column, Type: row[1].text})
		}
	}
	if err != nil {
		return nil, err
	}
	return table, e.diskUsage.addTable(ctx, table)
}

func (e *schemaEditor) CreateTable(ctx context.Context, rowSchema *driver.RowSchema) error {
	designated := plainTimeColumn
	systemColumns := listSystemColumns(rowSchema)
	var columns []string
	for _, column := range rowSchema.Columns {
		if isHistory(rowSchema) || strings.EqualFold(column.Name, plainTimeColumn) {
			designated = timeColumn
		}
		if column.IsUntyped() {
			continue
		}
		sqlType, err := e.MapColumnType(ctx, rowSchema, column)
		if err != nil {
			return err
		}
		columns = append(columns, quoteIdentifier(column.Name)+" "+sqlType)
	}
	columns = append(columns, quoteIdentifier(designated)+" TIMESTAMP")
	for _, c := range systemColumns {
		columns = append(columns, c.name+" "+c.sqlType)
	}
	return e.client.execDDL(ctx,
		fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) TIMESTAMP(%s) PARTITION BY MONTH WAL DEDUP %s",
			quoteIdentifier(sanitizeTableName(rowSchema.Name.Name)), strings.Join(columns, ", "),
			quoteIdentifier(designated),
			buildUpsertKeys(designated, systemColumns)))
}
