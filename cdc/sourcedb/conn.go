package sourcedb

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/pgclient"
)

// MaxStreamPause is how long the event loop waits for a lock or a probe on the server before it postpones the work.
const MaxStreamPause = time.Second

// SQL expressions that several queries select.
const (
	InsertLSNExpression    = "(pg_current_wal_insert_lsn() - '0/0')::int8"
	SnapshotXminExpression = "pg_snapshot_xmin(pg_current_snapshot())::text::int8"
)

// Conn is a session on the source. Each method that takes a context fails after Timeout.
type Conn struct {
	// Raw is for statements that need another timeout, or none.
	Raw     *pgx.Conn
	Timeout time.Duration
}

// WithExtraTimeout returns the same session with a longer Timeout, for a statement that waits on the server.
func (c *Conn) WithExtraTimeout(extra time.Duration) *Conn {
	return &Conn{Raw: c.Raw, Timeout: c.Timeout + extra}
}

// Exec runs statements with the simple query protocol, which replication connections also support.
func (c *Conn) Exec(ctx context.Context, statements string) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	return pgclient.Exec(ctx, c.Raw.PgConn(), statements)
}

// ScanRow scans the first row of query into targets.
func (c *Conn) ScanRow(ctx context.Context, query string, args []any, targets ...any) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	return c.Raw.QueryRow(ctx, query, args...).Scan(targets...)
}

// ForEachRow scans each row of query into the same targets, and then calls onRow.
func (c *Conn) ForEachRow(ctx context.Context, query string, args, targets []any, onRow func()) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	rows, _ := c.Raw.Query(ctx, query, args...) // pgx.ForEachRow returns the same error
	_, err := pgx.ForEachRow(rows, targets, func() error {
		onRow()
		return nil
	})
	return err
}

// Describe parses query without running it.
func (c *Conn) Describe(ctx context.Context, query string) (*pgconn.StatementDescription, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	return c.Raw.PgConn().Prepare(ctx, "", query, nil)
}

// ReadCurrentLSN returns an LSN that is above every commit so far, and that the stream will reach.
// If WAL is unflushed it assigns a transaction ID, whose commit makes the server flush it.
func (c *Conn) ReadCurrentLSN(ctx context.Context) (lsn envelope.LSN, err error) {
	const query = `SELECT (insert_lsn - '0/0')::int8,
		CASE WHEN pg_current_wal_flush_lsn() < insert_lsn THEN pg_current_xact_id()::text END
		FROM pg_current_wal_insert_lsn() insert_lsn`
	if err := c.ScanRow(ctx, query, nil, &lsn, nil); err != nil {
		return 0, fmt.Errorf("read the current WAL position: %w", err)
	}
	return lsn, nil
}

// GetMajorVersion returns the server's major version.
func (c *Conn) GetMajorVersion() int { return pgclient.MajorVersion(c.Raw.PgConn()) }

// Close ends the session. c may be nil.
func (c *Conn) Close() {
	if c != nil {
		pgclient.Close(c.Raw)
	}
}

// QuoteIdentifier returns name as a SQL identifier.
func QuoteIdentifier(name string) string { return pgx.Identifier{name}.Sanitize() }

// QuoteLiteral returns text as a SQL string literal. It relies on standard_conforming_strings = on.
func QuoteLiteral(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
