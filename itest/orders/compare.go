package orders

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/walclock/walclock/itest/servers"
)

// Replica reads the orders in one database, with timestamps as local times in Zone, all in the same format.
type Replica struct {
	Name string
	*servers.Database
	table                string
	createdAt, shippedAt string
}

// NewSourceReplica converts the orders itself, with AT TIME ZONE: it is what the targets must equal.
func NewSourceReplica(db *servers.Database, table string) Replica {
	local := " AT TIME ZONE '" + Zone + "'"
	return Replica{
		"source", db, table, formatPostgresTime("created_at" + local),
		formatPostgresTime("shipped_at AT TIME ZONE 'UTC'" + local),
	}
}

// NewTargetReplicas are the three databases that the table is replicated to.
func NewTargetReplicas(postgres, mysql, questdb *servers.Database, table string) []Replica {
	return []Replica{
		{"PostgreSQL", postgres, table, formatPostgresTime("created_at"), formatPostgresTime("shipped_at")},
		{"MySQL", mysql, table, formatMySQLTime("created_at"), formatMySQLTime("shipped_at")},
		{"QuestDB", questdb, table + "_current", formatQuestDBTime("created_at"), formatQuestDBTime("shipped_at")},
	}
}

func formatPostgresTime(value string) string {
	return "to_char(" + value + ", 'YYYY-MM-DD HH24:MI:SS.US')"
}
func formatMySQLTime(value string) string {
	return "date_format(" + value + ", '%Y-%m-%d %H:%i:%s.%f')"
}
func formatQuestDBTime(value string) string {
	return "to_str(" + value + ", 'yyyy-MM-dd HH:mm:ss.SSSUUU')"
}

// The indexes of some columns in a row that Read returns.
const (
	ID          = 0
	weightIndex = 4
	paidIndex   = 5
	CreatedAt   = 8
)

// Read returns the orders that meet a condition, by id.
func (r Replica) Read(condition string) ([][]string, error) {
	rows, err := r.Query(fmt.Sprintf(
		"SELECT id, customer_id, status, amount, weight, paid, ref, note, %s c, %s s FROM %s WHERE %s ORDER BY id",
		r.createdAt, r.shippedAt, r.table, condition))
	for _, row := range rows {
		if number, err := strconv.ParseFloat(row[weightIndex], 64); err == nil {
			row[weightIndex] = fmt.Sprint(number)
		}
		if isPaid, err := strconv.ParseBool(row[paidIndex]); err == nil {
			row[paidIndex] = fmt.Sprint(isPaid)
		}
	}
	return rows, err
}

// CompareReplicas returns an error that shows the first difference between the source and a target, in any column.
func CompareReplicas(source Replica, targets ...Replica) error {
	expected, err := source.Read("true")
	if err != nil {
		return err
	}
	for _, target := range targets {
		actual, err := target.Read("true")
		if err != nil {
			return fmt.Errorf("%s: %w", target.Name, err)
		}
		for i := range min(len(expected), len(actual)) {
			if !slices.Equal(expected[i], actual[i]) {
				return fmt.Errorf("%s has\n%q where the source has\n%q", target.Name, actual[i], expected[i])
			}
		}
		if len(actual) != len(expected) {
			return fmt.Errorf("%s has %d rows, and the source %d", target.Name, len(actual), len(expected))
		}
	}
	return nil
}
