package poll

import (
	"context"
	"strconv"
	"time"
)

// runningWritesQuery lists the statements that may have called NOW() and not yet written their rows, for example
// while they wait for a lock. Without the PROCESS privilege it shows only those of the same account.
const runningWritesQuery = `
	SELECT CAST(id AS CHAR), CAST(time AS CHAR) FROM information_schema.processlist
	WHERE id <> CONNECTION_ID() AND command IN ('Query', 'Execute')
		AND LOWER(LEFT(info, 1000)) REGEXP '(^|[^a-z_])(insert|update|replace|load|call)[^a-z_]'
		AND LOWER(LEFT(info, 1000)) NOT REGEXP '^[[:space:]]*(select|show|alter|create)'`

// readActivity lists statements. [findFirstUncommitted] finds the rows that open transactions have already written.
func (s *mysqlSession) readActivity(ctx context.Context, _ bool) (activity, error) {
	micros, err := s.readClockMicros(ctx)
	if err != nil {
		return activity{}, err
	}
	rows, err := s.queryStrings(ctx, runningWritesQuery)
	current := activity{observedAt: time.UnixMicro(micros), isPartial: true}
	for _, row := range rows {
		seconds, _ := strconv.Atoi(row[1]) // an integer column, which is rounded
		current.open = append(current.open, openTransaction{
			id: row[0], description: "connection " + row[0],
			startedAfter: current.observedAt.Add(-time.Duration(seconds+1) * time.Second),
		})
	}
	return current, err
}
