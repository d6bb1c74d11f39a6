// Package mysql implements a [relational.Conn] for MySQL 8 and MariaDB 10.11, and later.
//
// Rows are sent as multi-row statements of literals. If the key is the table's only unique index they are upserted
// directly, and otherwise they are joined to the table from a temporary table.
//
// Invariants: the session is in strict mode and UTC regardless of the server's defaults, DDL commits implicitly, and no
// error contains a server message that may quote a row's values.
package mysql

import (
	"context"
	"errors"
	"strconv"
	"strings"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

const minMajorVersion = 8

// sql_mode is replaced entirely, so that it is strict and backslash escapes work regardless of the server's default.
const sessionSettings = `SET NAMES utf8mb4;
	SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION,` +
	`NO_ZERO_DATE,NO_ZERO_IN_DATE,ERROR_FOR_DIVISION_BY_ZERO',
		time_zone = '+00:00', foreign_key_checks = 0, unique_checks = 1, autocommit = 1, sql_safe_updates = 0,
		completion_type = 'NO_CHAIN', sql_select_limit = 18446744073709551615,
		lock_wait_timeout = 30, innodb_lock_wait_timeout = 30;
	SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED`

// Config holds the connection settings.
type Config struct {
	Addr, User, Password, Database string
	TLS                            TLSMode
	// RefreshCredentials, if not nil, is called for each connection to set its password and TLS config. If it is nil,
	// TLS is not used.
	RefreshCredentials func(*gomysql.Config) error
}

// TLSMode is MySQL's sslMode.
type TLSMode uint8

// The values of sslMode.
const (
	TLSPreferred TLSMode = iota
	TLSDisabled
	TLSRequired
	TLSVerifyCA
	TLSVerifyIdentity
)

// New returns the database that cfg describes.
func New(cfg Config) driver.Database {
	return &relational.Database{
		Dialect: dialect,
		Dial:    func(ctx context.Context) (*relational.Conn, error) { return dial(ctx, cfg) },
	}
}

// NewDriverConfig returns the Go driver's config, with the current password and TLS files.
func (cfg Config) NewDriverConfig() (*gomysql.Config, error) {
	config := gomysql.NewConfig()
	config.Net = "tcp"
	config.Addr = cfg.Addr
	config.User = cfg.User
	config.Passwd = cfg.Password
	config.DBName = cfg.Database
	config.AllowFallbackToPlaintext = cfg.TLS == TLSPreferred
	config.Logger = &gomysql.NopLogger{}
	var err error
	if cfg.RefreshCredentials != nil {
		err = cfg.RefreshCredentials(config)
	}
	return config, err
}

// serverInfo holds the properties of the server and the session that do not change during a connection.
type serverInfo struct {
	// defaultDatabase holds the metadata tables, and the tables whose names have no schema.
	defaultDatabase string
	// exactCollation compares strings by their bytes, including trailing spaces.
	exactCollation string
}

func dial(ctx context.Context, cfg Config) (*relational.Conn, error) {
	traffic := &relational.Traffic{}
	executor, err := newExecutor(ctx, cfg, traffic)
	if err != nil {
		return nil, err
	}
	server, err := initSession(ctx, executor)
	if err != nil {
		executor.Close()
		return nil, err
	}
	return &relational.Conn{
		Executor:   executor,
		Catalog:    &catalog{executor: executor, server: server},
		Types:      &typeMapper{server: server},
		Bulk:       &bulkWriter{executor: executor},
		Scanner:    &scanner{executor: executor},
		Privileges: &privilegeChecker{executor: executor, server: server},
		Traffic:    traffic,
	}, nil
}

// initSession checks the server's version and applies the session settings.
func initSession(ctx context.Context, executor *executor) (serverInfo, error) {
	rows, err := executor.Query(ctx, "SELECT VERSION(), DATABASE()")
	if err != nil {
		return serverInfo{}, err
	}
	version := rows[0][0]
	server := serverInfo{defaultDatabase: rows[0][1], exactCollation: "utf8mb4_0900_bin"}
	if strings.Contains(version, "MariaDB") {
		server.exactCollation = "utf8mb4_nopad_bin"
	}
	majorVersion, _, _ := strings.Cut(version, ".")
	if parseInt(majorVersion) < minMajorVersion {
		return server, errs.SQLTargetVersionUnsupported.Errorf("the target is MySQL %s", version).
			WithRemedy("use MySQL 8 or MariaDB 10.11, or later")
	}
	// In strict mode InnoDB rejects a table of about 200 text columns because a row could exceed its page, which is
	// rare; such a row is still rejected without it. MySQL requires a privilege for this setting. A user who lacks it
	// gets erTooBigRowSize if it matters.
	err = executor.Exec(ctx, "SET SESSION innodb_strict_mode = OFF")
	_, isUnclassified := errors.AsType[*relational.UnclassifiedError](err)
	if err != nil && !errs.IsFatal(err) && !isUnclassified {
		return server, err
	}
	return server, executor.Exec(ctx, sessionSettings)
}

// parseInt parses an integer, or returns 0 if text is not one.
func parseInt(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
