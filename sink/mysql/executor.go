package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"strings"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/walclock/walclock/sink/relational"
)

// executor implements [relational.Executor].
type executor struct {
	pool *sql.DB
	// conn is the pool's only connection.
	conn *sql.Conn
	// recordDryRun, if not nil, receives the statements of Exec instead of the server.
	recordDryRun func(statements string)
}

func newExecutor(ctx context.Context, cfg Config, traffic *relational.Traffic) (*executor, error) {
	config, err := cfg.NewDriverConfig()
	if err != nil {
		return nil, err
	}
	config.MultiStatements = true
	config.ClientFoundRows = true
	config.MaxAllowedPacket = 0 // use the server's value
	config.DialFunc = traffic.WrapDialer(new(net.Dialer).DialContext)
	connector, err := gomysql.NewConnector(config)
	if err != nil {
		return nil, fmt.Errorf("configure the connection to %s: %w", cfg.Addr, err)
	}
	pool := sql.OpenDB(connector)
	conn, err := pool.Conn(ctx)
	if err != nil {
		_ = pool.Close()
		return nil, classifyConnectError(err, cfg)
	}
	return &executor{pool: pool, conn: conn}, nil
}

func (e *executor) Exec(ctx context.Context, statements string) error {
	if e.recordDryRun != nil {
		e.recordDryRun(statements)
		return nil
	}
	_, err := e.execAndCount(ctx, strings.TrimSuffix(statements, "; "))
	return err
}

// execAndCount returns the number of rows that the last of statements matched.
func (e *executor) execAndCount(ctx context.Context, statements string) (int64, error) {
	result, err := e.conn.ExecContext(ctx, statements)
	if err != nil {
		return 0, classifyError(err)
	}
	return result.RowsAffected()
}

func (e *executor) Query(ctx context.Context, query string) (rows [][]string, err error) {
	err = e.streamRows(ctx, query, func(texts [][]byte) error {
		row := make([]string, len(texts))
		for i, text := range texts {
			row[i] = string(text)
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

// streamRows yields each row of query as texts, with nil for NULL. They are valid until yield returns.
func (e *executor) streamRows(ctx context.Context, query string, yield func([][]byte) error) error {
	rows, err := e.conn.QueryContext(ctx, query)
	if err != nil {
		return classifyError(err)
	}
	defer rows.Close()
	names, _ := rows.Columns() // it fails only after rows is closed
	texts := make([][]byte, len(names))
	destinations := make([]any, len(names))
	for i := range texts {
		destinations[i] = (*sql.RawBytes)(&texts[i])
	}
	for rows.Next() {
		if err := rows.Scan(destinations...); err != nil {
			return classifyError(err)
		}
		if err := yield(texts); err != nil {
			return err
		}
	}
	return classifyError(rows.Err())
}

func (e *executor) EnableDryRun(record func(string)) { e.recordDryRun = record }

func (e *executor) Close() {
	_ = e.conn.Close()
	_ = e.pool.Close()
}
