package relational

import (
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/sink/driver"
)

// Dialect is the SQL syntax that differs between databases.
type Dialect struct {
	// Name is the directory of the database's scripts in package migrations.
	Name   string
	Traits driver.Traits

	// Quote quotes an identifier, and Literal a string.
	Quote, Literal func(string) string
	// OnConflict returns the clause that makes an INSERT replace column in the row with the same key.
	OnConflict func(key, column string) string
	// Update and Delete return statements that change the rows of t that join matches.
	Update func(join Join, assignments string) string
	Delete func(join Join) string
	// JoinClause returns join as a FROM clause.
	JoinClause func(join Join) string
	// AssignPrefix precedes each column of t in the assignments of Update.
	AssignPrefix string
	// Overriding is the clause that lets an INSERT write identity columns.
	Overriding string
	// WrapFullScan wraps statements that must read whole tables.
	WrapFullScan func(statements string) string
	// CreateTempTable starts a statement that stores a query's result in the temporary table %s. DropTempTable drops
	// it.
	CreateTempTable, DropTempTable string
	// Digest returns a hash of expressions of any types, in which NULL differs from every value.
	Digest func(expressions []string) string
	// MaxTimeLiteral is the value of [driver.ValidToColumn] in a current version.
	MaxTimeLiteral string

	// Lock acquires the advisory lock %d until Unlock or the end of the connection, and selects 1.
	Lock, Unlock string
	// LockHolder selects the ID of the backend that holds the advisory lock %d.
	LockHolder string
	// TerminateBackend terminates the backend %s. IsBackendActive selects 1 if that backend is running a statement.
	TerminateBackend, IsBackendActive string
}

// Join matches the rows of Table, with the alias t, to those of From, another table or a [StagingTable] with the alias
// s.
type Join struct {
	Table, From, On string
	// Index, if not empty, is the index of t to search for each row of s, regardless of the server's statistics.
	Index string
}

// TableSQL returns the quoted form of name.
func (d *Dialect) TableSQL(name driver.TableName) string {
	if name.Schema == "" {
		return d.Quote(name.Name)
	}
	return d.Quote(name.Schema) + "." + d.Quote(name.Name)
}

// listColumns returns the quoted names of columns, each after prefix.
func (d *Dialect) listColumns(prefix string, columns []driver.TableColumn) string {
	return JoinList(columns, func(column driver.TableColumn) string { return prefix + d.Quote(column.Name) })
}

// isSameColumnName compares column names as the database does. MySQL ignores their case.
func (d *Dialect) isSameColumnName(first, second string) bool {
	return first == second || !d.Traits.TransactionalDDL && strings.EqualFold(first, second)
}

// formatTimestamp returns the literal of a timestamp without time zone.
func (d *Dialect) formatTimestamp(value envelope.Value) string {
	appendText := pgtext.NewFormatter(&envelope.Schema{Kind: envelope.Timestamp})
	return d.Literal(string(appendText(nil, value)))
}

// JoinList formats each of items, and joins the results with commas.
func JoinList[T any](items []T, format func(T) string) string { return joinWith(items, ", ", format) }

func joinWith[T any](items []T, separator string, format func(T) string) string {
	var out []byte
	for i, item := range items {
		if i > 0 {
			out = append(out, separator...)
		}
		out = append(out, format(item)...)
	}
	return string(out)
}
