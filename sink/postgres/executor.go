package postgres

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walclock/walclock/internal/pgclient"
)

// executor implements [relational.Executor].
type executor struct {
	conn *pgconn.PgConn
	// recordDryRun, if not nil, receives the statements of Exec instead of the server.
	recordDryRun func(statements string)
}

func (e *executor) Exec(ctx context.Context, statements string) error {
	if e.isDryRun() {
		e.recordDryRun(statements)
		return nil
	}
	return classifyError(pgclient.Exec(ctx, e.conn, statements))
}

func (e *executor) Query(ctx context.Context, query string) ([][]string, error) {
	rows, err := pgclient.Query(ctx, e.conn, query)
	return rows, classifyError(err)
}

func (e *executor) EnableDryRun(record func(string)) { e.recordDryRun = record }

func (e *executor) isDryRun() bool { return e.recordDryRun != nil }

func (e *executor) isInTransaction() bool { return e.conn.TxStatus() != 'I' }

func (e *executor) Close() { pgclient.Close(e.conn) }
