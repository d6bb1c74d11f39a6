package servers

import (
	"context"
	"database/sql"
	"net"
	"net/url"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Null stands for SQL's NULL in the rows that Query and QueryRows return.
const Null = "<NULL>"

// Database is a connection to a PostgreSQL or MySQL database, or to QuestDB.
type Database struct {
	URL  string // as walclock's command line takes it, with the password
	JDBC string // without user and password; empty for QuestDB

	Addr, Host, Port     string // for QuestDB, of its HTTP server
	User, Password, Name string

	// Prefix is for QuestDB, which has no databases. Tables and views whose names contain it are dropped by
	// Close.
	Prefix string

	Pool *pgxpool.Pool // PostgreSQL and QuestDB
	DB   *sql.DB       // MySQL

	drop func() error
}

func describeDatabase(scheme, jdbcScheme, addr, user, name string) *Database {
	host, port, _ := net.SplitHostPort(addr)
	location := url.URL{Scheme: scheme, User: url.UserPassword(user, Password), Host: addr, Path: name}
	return &Database{
		URL: location.String(), JDBC: "jdbc:" + jdbcScheme + "://" + addr + "/" + name,
		Addr: addr, Host: host, Port: port, User: user, Password: Password, Name: name,
	}
}

// Run executes SQL. Without arguments it may hold several statements, which PostgreSQL runs as one transaction.
func (d *Database) Run(statement string, args ...any) (err error) {
	if d.DB != nil {
		_, err = d.DB.Exec(statement, args...)
	} else {
		_, err = d.Pool.Exec(context.Background(), statement, args...)
	}
	return err
}

// Query returns each value as the server prints it, and Null for NULL.
func (d *Database) Query(query string, args ...any) ([][]string, error) {
	if d.DB != nil {
		return d.queryMySQL(query, args)
	}
	// In this mode results come as text, and nothing is cached that DDL would invalidate.
	rows, err := d.Pool.Query(context.Background(), query, append([]any{pgx.QueryExecModeExec}, args...)...)
	if err != nil {
		return nil, err
	}
	return pgx.AppendRows([][]string(nil), rows, func(row pgx.CollectableRow) ([]string, error) {
		return formatValues(row.RawValues()), nil
	})
}

func (d *Database) queryMySQL(query string, args []any) ([][]string, error) {
	rows, err := d.DB.Query(query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	values := make([][]byte, len(columns))
	pointers := make([]any, len(columns))
	for i := range values {
		pointers[i] = &values[i]
	}
	var result [][]string
	for rows.Next() {
		if err := rows.Scan(pointers...); err != nil {
			return nil, err
		}
		result = append(result, formatValues(values))
	}
	return result, rows.Err()
}

func formatValues(values [][]byte) []string {
	row := make([]string, len(values))
	for i, value := range values {
		row[i] = Null
		if value != nil {
			row[i] = string(value)
		}
	}
	return row
}

// Close disconnects, and drops the database if NewDatabase made it.
func (d *Database) Close() error {
	if d.DB != nil {
		_ = d.DB.Close()
	} else {
		go d.Pool.Close() // it blocks while a failed test still holds a connection
	}
	if d.drop == nil {
		return nil
	}
	return d.drop()
}

// withConnection calls use on a short-lived connection.
func withConnection(open func() (*Database, error), use func(*Database) error) error {
	db, err := open()
	if err != nil {
		return err
	}
	defer db.Close()
	return use(db)
}

func selectOne(db *Database) error { return db.Run("SELECT 1") }

// createDatabase creates a database with a unique name and opens it. Its Close calls drop.
func createDatabase(
	admin func() (*Database, error), open func(name string) (*Database, error), drop func(name string) error,
) (*Database, error) {
	name := newUniqueName()
	if err := withConnection(admin, func(db *Database) error { return db.Run("CREATE DATABASE " + name) }); err != nil {
		return nil, err
	}
	db, err := open(name)
	if err != nil {
		return nil, err
	}
	db.drop = func() error { return drop(name) }
	return db, nil
}
