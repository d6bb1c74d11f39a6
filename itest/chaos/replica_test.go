package chaos

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/walclock/walclock/itest/servers"
)

const zone = "America/Denver"

// replica reads a workload's tables in one target.
type replica struct {
	*servers.Database
	kind     string
	workload *workload
}

func (r replica) getTableName(name string) string {
	if r.kind == questdb {
		return r.workload.prefix + name + "_current"
	}
	return r.workload.prefix + name
}

// localTimeSQL formats the column seen identically in each database. For the source, PostgreSQL does the conversion.
var localTimeSQL = map[string]string{
	source:   "to_char(seen AT TIME ZONE '" + zone + "', 'YYYY-MM-DD HH24:MI:SS.US')",
	postgres: "to_char(seen, 'YYYY-MM-DD HH24:MI:SS.US')",
	mysql:    "date_format(seen, '%Y-%m-%d %H:%i:%s.%f')",
	questdb:  "to_str(seen, 'yyyy-MM-dd HH:mm:ss.SSSUUU')",
}

// queryInt returns the integer that query selects, or -1 if the query fails or returns no integer.
func (r replica) queryInt(query string) int64 {
	rows, err := r.Query(query)
	if err != nil || len(rows) == 0 {
		return -1
	}
	n, err := strconv.ParseInt(rows[0][0], 10, 64)
	if err != nil {
		return -1
	}
	return n
}

// readState returns the target's tick, or -1. If a SQL target shows a state that the source never had, torn describes
// it.
func (r replica) readState() (tick int64, torn string) {
	clock := func(row int) string { return r.workload.formatSQL("(SELECT n FROM @clock WHERE id = %d)", row) }
	if r.kind == questdb {
		return r.queryInt(r.workload.formatSQL("SELECT max(n) FROM @clock WHERE id = %d", tickRow)), ""
	}
	// One statement reads one snapshot.
	rows, err := r.Query(r.workload.formatSQL(`SELECT %s, (SELECT sum(n) FROM @accounts),
		(SELECT count(*) FROM @accounts) - %d, (SELECT count(*) FROM @ledger) - %s,
		(SELECT count(*) FROM @bulk) - %s`, clock(tickRow), accountCount,
		clock(ledgerRow), clock(bulkRow)))
	if err != nil {
		return -1, ""
	}
	row := rows[0]
	tick, err = strconv.ParseInt(row[0], 10, 64)
	if err != nil {
		tick = -1
	}
	if !slices.Equal(row[1:], []string{"0", "0", "0", "0"}) {
		torn = fmt.Sprintf("at tick %s the balances add up to %s, and there are %s accounts, "+
			"%s ledger rows and %s bulk rows too many",
			row[0], row[1], row[2], row[3], row[4])
	}
	return tick, torn
}

// checkMatchesSource compares every value of every table with the source's.
func (r replica) checkMatchesSource() error {
	for _, table := range r.workload.listTables() {
		names, err := r.workload.db.Query(r.workload.formatSQL(`SELECT string_agg(attname, ', ' ORDER BY attnum)
			FROM pg_attribute
			WHERE attrelid = '@%s'::regclass AND attnum > 0 AND NOT attisdropped AND attname <> 'seen'`, table))
		if err != nil {
			return err
		}
		query := "SELECT " + names[0][0] + ", %s wall FROM %s ORDER BY id, v"
		expected, err := r.workload.db.Query(fmt.Sprintf(query, localTimeSQL[source], r.workload.prefix+table))
		if err != nil {
			return err
		}
		actual, err := r.Query(fmt.Sprintf(query, localTimeSQL[r.kind], r.getTableName(table)))
		if err != nil {
			return fmt.Errorf("%s: %w", table, err)
		}
		if !slices.EqualFunc(expected, actual, slices.Equal) {
			missing, extra := diffMultisets(formatRows(expected), formatRows(actual))
			return fmt.Errorf("%s (%s, seen) differs in %s: missing rows: %s unexpected rows: %s", table, names[0][0],
				r.kind,
				formatExamples(missing), formatExamples(extra))
		}
	}
	return nil
}

func formatRows(rows [][]string) (lines []string) {
	for _, row := range rows {
		lines = append(lines, strings.Join(row, "|"))
	}
	return lines
}

// diffMultisets compares two lists as multisets.
func diffMultisets(expected, actual []string) (missing, extra []string) {
	unmatched := map[string]int{}
	for _, item := range expected {
		unmatched[item]++
	}
	for _, item := range actual {
		unmatched[item]--
		if unmatched[item] < 0 {
			extra = append(extra, item)
		}
	}
	for _, item := range expected {
		unmatched[item]--
		if unmatched[item] >= 0 {
			missing = append(missing, item)
		}
	}
	return missing, extra
}

func formatExamples(items []string) string {
	return fmt.Sprintf("%d, such as %.100q,", len(items), items[:min(3, len(items))])
}
