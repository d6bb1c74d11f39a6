package relational

import (
	"context"
	"strconv"

	"github.com/walclock/walclock/sink/driver"
)

// Conn is one connection, with an interface for each capability. An error from any of them is a fatal error, a
// [driver.RowError], a [UniqueViolation] or an [UnclassifiedError], or else is retryable.
type Conn struct {
	Executor   Executor
	Catalog    Catalog
	Types      TypeMapper
	Bulk       BulkWriter
	Scanner    Scanner
	Privileges PrivilegeChecker
	// Traffic counts the socket's bytes, and may be read from any goroutine.
	Traffic *Traffic
}

// DialFunc opens a connection.
type DialFunc func(context.Context) (*Conn, error)

// withConn calls use with a new connection, and closes it afterwards.
func (dial DialFunc) withConn(ctx context.Context, use func(*Conn) error) error {
	conn, err := dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Executor.Close()
	return use(conn)
}

// Executor runs SQL text.
type Executor interface {
	// Exec runs one or more statements.
	Exec(ctx context.Context, statements string) error
	// Query returns values as text, and NULL as "".
	Query(ctx context.Context, query string) ([][]string, error)
	// EnableDryRun makes Exec pass its statements to record instead of running them.
	EnableDryRun(record func(statements string))
	Close()
}

// Catalog describes, creates and alters tables.
type Catalog interface {
	// HasMetadataTables reports whether walclock_version exists.
	HasMetadataTables(ctx context.Context) (bool, error)
	// ListInternalTables returns one row, with the name, for each table in the metadata tables' schema whose name
	// starts with walclock_.
	ListInternalTables(ctx context.Context) ([][]string, error)
	// DescribeTable is as in [driver.SchemaEditor]. It sets the table's Properties and each column's DataType.
	DescribeTable(ctx context.Context, name driver.TableName) (*driver.Table, error)
	// CreateTable creates a table unless it exists. key names the columns of the primary key, if any.
	CreateTable(ctx context.Context, name driver.TableName, columns []driver.TypedColumn, key []string) error
	AlterTable(ctx context.Context, table *driver.Table, alteration driver.TableAlteration) error
}

// TypeMapper chooses the types of new columns.
type TypeMapper interface {
	MapColumnType(ctx context.Context, schema *driver.RowSchema, column driver.Column) (*driver.ColumnType, error)
}

// BulkWriter sends many rows in each round trip.
type BulkWriter interface {
	Insert(ctx context.Context, plan *WritePlan, rows []*driver.Row) error
	// TryUpsert and TryDelete do nothing and return false if the database has no faster statement for plan than a
	// join with staged rows.
	TryUpsert(ctx context.Context, plan *WritePlan, rows []*driver.Row) (isDone bool, err error)
	TryDelete(ctx context.Context, plan *WritePlan, rows []*driver.Row) (isDone bool, err error)
	// DeleteEqual deletes, for each of rows, one row that equals it in every column.
	DeleteEqual(ctx context.Context, plan *WritePlan, rows []*driver.Row) error
	// ExecStaged sends rows and runs the statements from build. It returns the number of rows that the last matched.
	ExecStaged(ctx context.Context, staging *StagingTable, rows []*driver.Row, build StatementsFunc) (int64, error)
}

// StatementsFunc returns statements that read staged rows from the table expression from.
type StatementsFunc func(from string) []string

// Scanner reads tables back.
type Scanner interface {
	// SelectExpression returns the expression for column's exact value, in PostgreSQL's text format.
	SelectExpression(column *Column) string
	// KeyLiteral returns the literal for a key's canonical text, or "" if column cannot be searched for it.
	KeyLiteral(column *Column, text string) string
	// Scan streams query's rows as text, with nil for NULL. isFullScan is true if query must read a whole table.
	Scan(ctx context.Context, query string, isFullScan bool, yield func([][]byte) error) error
}

// PrivilegeChecker returns a fatal error for each privilege that the user lacks, and changes nothing.
type PrivilegeChecker interface {
	CheckCreate(ctx context.Context, name driver.TableName) error
	CheckTablePrivileges(ctx context.Context, table *driver.Table, privileges []string) error
}

// queryValue returns the first value of query's first row, or "" if there is no row.
func queryValue(ctx context.Context, executor Executor, query string) (string, error) {
	rows, err := executor.Query(ctx, query)
	if len(rows) == 0 {
		return "", err
	}
	return rows[0][0], err
}

// hasRows reports whether the FROM clause from, which may include a WHERE clause, has a row.
func hasRows(ctx context.Context, executor Executor, from string) (bool, error) {
	firstRow, err := queryValue(ctx, executor, "SELECT 1 FROM "+from+" LIMIT 1")
	return firstRow != "", err
}

// countRows counts the rows of the FROM clause from, which may include a WHERE clause.
func countRows(ctx context.Context, executor Executor, from string) (int64, error) {
	count, err := queryValue(ctx, executor, "SELECT count(*) FROM "+from)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(count, 10, 64)
}
