package questdb

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

// queryApplied runs sql after the WAL of table has been applied.
func (c *client) queryApplied(ctx context.Context, table, sql string) ([][]cell, error) {
	if err := c.waitForWAL(ctx, table); err != nil {
		return nil, err
	}
	return c.query(ctx, sql)
}

// waitForWAL returns when the WAL of each of tables has been applied. Until then, written rows are not visible.
func (c *client) waitForWAL(ctx context.Context, tables ...string) error {
	for chunk := range slices.Chunk(tables, tablesPerQuery) {
		waits := relational.JoinList(chunk, func(name string) string {
			return "wait_wal_table(" + quoteLiteral(name) + ")"
		})
		_, err := c.query(ctx, "SELECT "+waits)
		if err != nil && strings.Contains(err.Error(), "suspended") {
			return c.withSuspensionRemedy(ctx, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// suspensionRemedies holds the remedy for each errorTag of wal_tables().
var suspensionRemedies = map[string]string{
	"DISK FULL":           "its disk is full; free some, and with many tables " + pageSizeRemedy,
	"TOO MANY OPEN FILES": "it has too many open files; raise its limit (ulimit -n) to 100 for each table",
	"OUT OF MMAP AREAS":   "it has too many mapped files; raise vm.max_map_count",
}

func (c *client) withSuspensionRemedy(ctx context.Context, err error) error {
	cause := "find the cause in wal_tables() and fix it"
	tags, _ := c.query(ctx, "SELECT DISTINCT errorTag FROM wal_tables() WHERE suspended")
	for _, tag := range tags {
		if known := suspensionRemedies[tag[0].text]; known != "" {
			cause = known
		}
	}
	return fmt.Errorf("%w: %s; then run ALTER TABLE ... RESUME WAL", err, cause)
}

func (c *client) alterTable(ctx context.Context, t *driver.TimeSeriesTable, clauses ...string) error {
	for _, clause := range clauses {
		if err := c.execDDL(ctx, "ALTER TABLE "+quoteIdentifier(t.Name)+" "+clause); err != nil {
			return err
		}
	}
	c.closeConnections() // the server caches a table's columns for each connection
	return c.waitForWAL(ctx, t.Name)
}
