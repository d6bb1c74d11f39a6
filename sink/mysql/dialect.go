package mysql

import (
	"fmt"
	"strings"

	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

// surrogateKeyDefinition gives a temporary table the primary key that sql_require_primary_key requires.
const surrogateKeyDefinition = "walclock_row BIGINT AUTO_INCREMENT PRIMARY KEY"

var dialect = &relational.Dialect{
	Name:    "mysql",
	Traits:  driver.Traits{Product: "MySQL", HasSchemas: true, MaxNameBytes: 64},
	Quote:   quoteIdentifier,
	Literal: quoteLiteral,
	OnConflict: func(_, column string) string {
		return fmt.Sprintf("ON DUPLICATE KEY UPDATE %s = VALUES(%[1]s)", column)
	},
	Update: func(join relational.Join, assignments string) string {
		return "UPDATE " + buildJoinClause(join) + " SET " + assignments
	},
	Delete:          func(join relational.Join) string { return "DELETE t FROM " + buildJoinClause(join) },
	JoinClause:      buildJoinClause,
	AssignPrefix:    "t.",
	WrapFullScan:    func(statements string) string { return statements },
	CreateTempTable: "CREATE TEMPORARY TABLE %s (" + surrogateKeyDefinition + ") ENGINE = InnoDB",
	DropTempTable:   "DROP TEMPORARY TABLE IF EXISTS %s",
	MaxTimeLiteral:  "'9999-12-31 23:59:59.999999'",
	Digest: func(expressions []string) string {
		hashes := relational.JoinList(expressions, func(expression string) string {
			return "IFNULL(SHA2(" + expression + ", 256), '')"
		})
		return "SHA2(CONCAT_WS(',', " + hashes + "), 256)"
	},

	Lock:             "SELECT GET_LOCK('walclock %d', 30)",
	Unlock:           "SELECT RELEASE_LOCK('walclock %d')",
	LockHolder:       "SELECT IS_USED_LOCK('walclock %d')",
	TerminateBackend: "KILL %s",
	IsBackendActive:  "SELECT 1 FROM information_schema.processlist WHERE id = %s AND command <> 'Sleep'",
}

// buildJoinClause forces the join order and the index if there is one. The statistics of a table that has just been
// filled still show it as empty, and the server would scan one side for each row of the other.
func buildJoinClause(join relational.Join) string {
	if join.Index == "" {
		return fmt.Sprintf("%s s JOIN %s t ON %s", join.From, join.Table, join.On)
	}
	return fmt.Sprintf("%s s STRAIGHT_JOIN %s t FORCE INDEX (%s) ON %s",
		join.From, join.Table, quoteIdentifier(join.Index), join.On)
}

func quoteIdentifier(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func quoteLiteral(text string) string { return string(appendQuoted(nil, []byte(text))) }
