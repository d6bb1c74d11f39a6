// Package pgclient opens and closes PostgreSQL connections and classifies their errors.
//
// It returns the driver's errors unchanged and creates no fatal error: the error code and the remedy depend on the
// caller's config keys. A server message that may quote a row's values reaches a log only through [SafeMessage].
package pgclient

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// CloseTimeout bounds the messages that a connection still sends after its caller's context has ended.
const CloseTimeout = 2 * time.Second

// ConfigFunc returns the config for one connection, which the caller may modify. It is called for each connection,
// so that rotated passwords and certificates take effect.
type ConfigFunc = func() (*pgconn.Config, error)

// Connect opens a connection with the config from getConfig, after it has applied each option to that config.
func Connect(ctx context.Context, getConfig ConfigFunc, options ...func(*pgconn.Config)) (*pgconn.PgConn, error) {
	config, err := getConfig()
	if err != nil {
		return nil, err
	}
	for _, apply := range options {
		apply(config)
	}
	return pgconn.ConnectConfig(ctx, config)
}

// Close closes conn, a [*pgconn.PgConn] or a *pgx.Conn, within [CloseTimeout].
func Close(conn interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), CloseTimeout)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed even if the Terminate message cannot be sent
}

// Exec runs statements with the simple query protocol, which replication connections also support.
func Exec(ctx context.Context, conn *pgconn.PgConn, statements string) error {
	return conn.Exec(ctx, statements).Close()
}

// Query runs query with the simple query protocol and returns the rows of its first statement as text. NULL is "".
func Query(ctx context.Context, conn *pgconn.PgConn, query string) ([][]string, error) {
	results, err := conn.Exec(ctx, query).ReadAll()
	if err != nil || len(results) == 0 {
		return nil, err
	}
	rows := make([][]string, len(results[0].Rows))
	for i, row := range results[0].Rows {
		for _, value := range row {
			rows[i] = append(rows[i], string(value))
		}
	}
	return rows, nil
}

// QueryRow is like [Query], and returns the first row. It fails if query returns no rows.
func QueryRow(ctx context.Context, conn *pgconn.PgConn, query string) ([]string, error) {
	rows, err := Query(ctx, conn, query)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, errors.New("query returned 0 rows, expected at least 1")
	}
	return rows[0], nil
}

// MajorVersion returns the major version that the server reported at connection start, or 0 if it reported none.
func MajorVersion(conn *pgconn.PgConn) int {
	return parseMajorVersion(conn.ParameterStatus("server_version"))
}

// parseMajorVersion parses the leading digits of a server_version such as "17.2 (Debian)" or "18beta1".
func parseMajorVersion(serverVersion string) int {
	suffix := strings.TrimLeft(serverVersion, "0123456789")
	major, _ := strconv.Atoi(strings.TrimSuffix(serverVersion, suffix))
	return major
}
