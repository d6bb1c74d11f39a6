// Package postgres implements a [relational.Conn] for PostgreSQL 13 and later.
//
// New rows are written by COPY. Other rows are sent as one array for each column, which a prepared statement unnests
// and joins to the table, in one round trip and without a temporary table.
//
// Invariants: no server or role setting changes how a value is parsed, a commit is durable when it returns, and no
// error contains a server message that may quote a row's values.
package postgres

import (
	"cmp"
	"context"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/pgclient"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

const (
	minMajorVersion = 13
	applicationName = "walclock"
)

// A commit must be durable before its batch is acknowledged, regardless of the server's synchronous_commit.
const sessionSettings = preferIndexScans + `; SET plan_cache_mode = force_generic_plan; SET jit = off;
	SET client_encoding = 'UTF8'; SET standard_conforming_strings = on; SET array_nulls = on; SET xmloption = content;
	SET TimeZone = 'UTC'; SET DateStyle = 'ISO, YMD'; SET IntervalStyle = postgres; SET extra_float_digits = 3;
	SET lc_monetary = 'C'; SET client_min_messages = error; SET default_transaction_isolation = 'read committed';
	SET statement_timeout = 0; SET lock_timeout = '30s'; SET idle_in_transaction_session_timeout = '10min';
	SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN ('idle_session_timeout', 'transaction_timeout');
	SELECT set_config('synchronous_commit', 'local', false) WHERE current_setting('synchronous_commit') = 'off'`

const serverInfoQuery = `SELECT current_setting('server_version_num')::int / 10000,
	coalesce((SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE c.oid = to_regclass('walclock_version')), current_schema()),
	scale(1::money::numeric)`

// New returns a database that calls getConfig for each connection.
func New(getConfig pgclient.ConfigFunc) driver.Database {
	return &relational.Database{
		Dialect:           dialect,
		Dial:              func(ctx context.Context) (*relational.Conn, error) { return dial(ctx, getConfig) },
		GetPostgresConfig: getConfig,
	}
}

// GetConnConfigFunc returns the argument with which [New] created db, or nil if db is not PostgreSQL.
func GetConnConfigFunc(db driver.Database) pgclient.ConfigFunc {
	if db, ok := db.(*relational.Database); ok {
		return db.GetPostgresConfig
	}
	return nil
}

// serverInfo holds the properties of the server and the session that do not change during a connection.
type serverInfo struct {
	majorVersion int
	// defaultSchema holds the metadata tables, and the tables whose names have no schema.
	defaultSchema string
	// moneyScale is the number of fractional digits of money under the target's own lc_monetary.
	moneyScale int
	// isReplicaRole is true if session_replication_role disables foreign keys and ordinary triggers.
	isReplicaRole bool
}

func dial(ctx context.Context, getConfig pgclient.ConfigFunc) (*relational.Conn, error) {
	traffic := &relational.Traffic{}
	var config *pgconn.Config
	pgConn, err := pgclient.Connect(ctx, getConfig, func(c *pgconn.Config) {
		c.RuntimeParams["application_name"] = cmp.Or(c.RuntimeParams["application_name"], applicationName)
		c.DialFunc = traffic.WrapDialer(c.DialFunc)
		config = c
	})
	if config == nil {
		return nil, err // from getConfig
	}
	if err != nil {
		return nil, classifyConnectError(err, config)
	}
	executor := &executor{conn: pgConn}
	server, err := initSession(ctx, executor)
	if err != nil {
		executor.Close()
		return nil, err
	}
	types := newTypeMapper(executor, server)
	return &relational.Conn{
		Executor:   executor,
		Catalog:    &catalog{executor: executor, server: server, types: types},
		Types:      types,
		Bulk:       &bulkWriter{executor: executor, server: server, statements: newStatementCache(executor)},
		Scanner:    &scanner{executor: executor},
		Privileges: &privilegeChecker{executor: executor, server: server},
		Traffic:    traffic,
	}, nil
}

// initSession checks the server's version and applies the session settings.
func initSession(ctx context.Context, executor *executor) (serverInfo, error) {
	rows, err := executor.Query(ctx, serverInfoQuery)
	if err != nil {
		return serverInfo{}, err
	}
	row := rows[0]
	server := serverInfo{majorVersion: parseInt(row[0]), defaultSchema: row[1], moneyScale: parseInt(row[2])}
	if server.majorVersion < minMajorVersion {
		return server, errs.SQLTargetVersionUnsupported.Errorf("the target is PostgreSQL %d", server.majorVersion).
			WithRemedy("use %d or later", minMajorVersion)
	}
	if err := executor.Exec(ctx, sessionSettings); err != nil {
		return server, err
	}
	err = executor.Exec(ctx, "SET session_replication_role = replica")
	server.isReplicaRole = err == nil
	if errs.IsFatal(err) {
		return server, nil // the user lacks the privilege, so writes are ordered by foreign key instead
	}
	return server, err
}

// parseInt parses an integer from a query result, in which NULL is "" and yields 0.
func parseInt(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func parseOID(text string) uint32 { return uint32(parseInt(text)) }
