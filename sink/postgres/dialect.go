package postgres

import (
	"fmt"
	"strings"

	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

// Statements are planned without their parameters, to look rows up through an index. Those that must read whole tables
// run between allowFullScans and preferIndexScans.
const (
	preferIndexScans = "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off"
	allowFullScans   = "SET enable_seqscan = on; SET enable_hashjoin = on; SET enable_mergejoin = on"
)

var dialect = &relational.Dialect{
	Name:    "postgres",
	Traits:  driver.Traits{Product: "PostgreSQL", TransactionalDDL: true, HasSchemas: true, MaxNameBytes: 63},
	Quote:   quoteIdentifier,
	Literal: quoteLiteral,
	OnConflict: func(key, column string) string {
		return fmt.Sprintf("ON CONFLICT (%s) DO UPDATE SET %s = excluded.%[2]s", key, column)
	},
	Update: func(join relational.Join, assignments string) string {
		return fmt.Sprintf("UPDATE %s t SET %s FROM %s s WHERE %s", join.Table, assignments, join.From, join.On)
	},
	Delete: func(join relational.Join) string {
		return fmt.Sprintf("DELETE FROM %s t USING %s s WHERE %s", join.Table, join.From, join.On)
	},
	JoinClause: func(join relational.Join) string {
		return fmt.Sprintf("%s s JOIN %s t ON %s", join.From, join.Table, join.On)
	},
	Overriding: "OVERRIDING SYSTEM VALUE",
	WrapFullScan: func(statements string) string {
		return allowFullScans + "; " + statements + "; " + preferIndexScans
	},
	CreateTempTable: "CREATE TEMPORARY TABLE %s AS",
	DropTempTable:   "DROP TABLE IF EXISTS pg_temp.%s",
	MaxTimeLiteral:  "'infinity'",
	Digest: func(expressions []string) string {
		return "sha256(convert_to(ROW(" + strings.Join(expressions, ", ") + ")::text, 'UTF8'))"
	},

	Lock:   "SELECT 1 FROM pg_advisory_lock(%d)",
	Unlock: "SELECT pg_advisory_unlock(%d)",
	LockHolder: `SELECT pid FROM pg_locks
		WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::int8 << 32 | objid::int8) = %d
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`,
	TerminateBackend: "SELECT pg_terminate_backend(%s)",
	IsBackendActive: `SELECT 1 FROM pg_stat_activity
		WHERE pid = %s AND state NOT LIKE 'idle%%' AND wait_event_type IS DISTINCT FROM 'Client'`,
}

// The server would end a statement at a NUL, so NUL is replaced with U+FFFD, which stays inside the quotes.
var (
	identifierEscapes = strings.NewReplacer(`"`, `""`, "\x00", "\uFFFD")
	literalEscapes    = strings.NewReplacer(`'`, `''`, "\x00", "\uFFFD")
)

func quoteIdentifier(name string) string { return `"` + identifierEscapes.Replace(name) + `"` }

func quoteLiteral(text string) string { return "'" + literalEscapes.Replace(text) + "'" }
