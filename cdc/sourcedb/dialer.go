package sourcedb

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/pgclient"
)

const sessionSettings = pgtext.SessionSettings + `
	SET standard_conforming_strings = on; SET quote_all_identifiers = off; SET client_min_messages = warning;
	SET statement_timeout = 0; SET lock_timeout = 0;
	SET idle_in_transaction_session_timeout = 0; SET idle_session_timeout = 0;
	SET default_transaction_isolation = 'read committed'; SET row_security = off; SET jit = off;
	SET max_parallel_workers_per_gather = 0;`

const (
	minServerVersion  = 14
	maxConnectTimeout = 15 * time.Second
	bulkReadBytes     = 256 << 10
)

// Dialer opens the sessions of one connector.
type Dialer struct {
	// GetConfig returns the config for one connection, which the dialer modifies.
	GetConfig         func() (*pgx.ConnConfig, error)
	InitialStatements []string
	// Timeout is how long the server may be unresponsive before a connection counts as lost.
	Timeout  time.Duration
	SlotName string
}

// GetApplicationName returns the application_name of the connector's sessions.
func (d Dialer) GetApplicationName() string { return "walclock " + d.SlotName }

// GetSnapshotApplicationName returns the application_name of the sessions that hold a snapshot and its locks.
// A later process finds stale sessions by it, so it must not change.
func (d Dialer) GetSnapshotApplicationName() string { return "walclock copy " + d.SlotName }

// WithBulkReads is an option of [Dialer.Connect] for a session that reads whole tables.
func WithBulkReads(config *pgx.ConnConfig) {
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(r, bulkReadBytes), w)
	}
}

// Connect opens a session, after it has applied each option to the connection's config.
func (d Dialer) Connect(ctx context.Context, options ...func(*pgx.ConnConfig)) (*Conn, error) {
	config, err := d.GetConfig()
	if err != nil {
		return nil, err
	}
	config.ConnectTimeout = min(d.Timeout, maxConnectTimeout)
	config.RuntimeParams["application_name"] = d.GetApplicationName()
	config.RuntimeParams["client_encoding"] = "UTF8"
	// A canceled statement must also end on the server, or CREATE_REPLICATION_SLOT would keep waiting there.
	config.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: pgclient.CloseTimeout}
	}
	for _, apply := range options {
		apply(config)
	}
	raw, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	conn := &Conn{Raw: raw, Timeout: d.Timeout}
	if err := d.initializeSession(ctx, conn); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// WithConnection calls use with a temporary session, and classifies its error.
func (d Dialer) WithConnection(ctx context.Context, use func(*Conn) error) error {
	conn, err := d.Connect(ctx)
	if err != nil {
		return ClassifyError(err)
	}
	defer conn.Close()
	return ClassifyError(use(conn))
}

func (d Dialer) initializeSession(ctx context.Context, conn *Conn) error {
	version := conn.GetMajorVersion()
	if version < minServerVersion {
		return errs.SourceVersionUnsupported.Errorf("the source is PostgreSQL %d", version).
			WithRemedy("upgrade it to %d or later", minServerVersion)
	}
	for _, statement := range d.InitialStatements {
		if err := conn.Exec(ctx, statement); err != nil {
			return ClassifyConfigSQLError("database.initial.statements", err)
		}
	}
	statements := sessionSettings + fmt.Sprintf("SET wal_sender_timeout = %d;", d.Timeout.Milliseconds())
	if version >= 17 {
		statements += "SET transaction_timeout = 0"
	}
	if err := conn.Exec(ctx, statements); err != nil {
		return fmt.Errorf("set session parameters: %w", err)
	}
	return nil
}
