package relational

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/sink/driver"
)

// resourceRemover implements [driver.ResourceRemover].
type resourceRemover struct {
	dialect   *Dialect
	conn      *Conn
	connector string
	watchdog  *watchdog
}

func (r *resourceRemover) FindResources(ctx context.Context, snapshotIDs []string) (driver.Resources, error) {
	return runWithResult(ctx, r.watchdog, "list metadata", func(
		ctx context.Context,
	) (found driver.Resources, err error) {
		if err := r.checkNotRunning(ctx); err != nil {
			return found, err
		}
		connectors, err := r.conn.Executor.Query(ctx, `SELECT connector FROM walclock_owners
			UNION SELECT connector FROM walclock_bookmarks UNION SELECT connector FROM walclock_tables`)
		if err != nil {
			return found, err
		}
		found.HasMetadataRows = slices.ContainsFunc(connectors, func(row []string) bool {
			return row[0] == r.connector
		})
		tables, err := r.conn.Catalog.ListInternalTables(ctx)
		for _, row := range tables {
			if slices.ContainsFunc(snapshotIDs, func(id string) bool { return strings.Contains(row[0], id) }) {
				found.Tables = append(found.Tables, row[0])
			}
		}
		hasNoOtherConnector := len(connectors) == 0 || len(connectors) == 1 && found.HasMetadataRows
		if hasNoOtherConnector {
			found.Tables = slices.Concat(found.Tables, connectorTables, []string{versionTable})
		}
		return found, err
	})
}

// checkNotRunning returns [driver.ErrRunning] if any owner of the connector's checkpoint still holds its lock.
func (r *resourceRemover) checkNotRunning(ctx context.Context) error {
	owners, err := listOwners(ctx, r.conn.Executor,
		"FROM walclock_owners WHERE connector = "+r.dialect.Literal(r.connector))
	if err != nil {
		return err
	}
	locks := advisoryLocks{dialect: r.dialect, executor: r.conn.Executor}
	for _, owner := range owners {
		backendID, err := locks.findHolder(ctx, owner)
		if err != nil {
			return err
		}
		if backendID != "" {
			return driver.ErrRunning
		}
	}
	return nil
}

func (r *resourceRemover) RemoveResources(ctx context.Context, resources driver.Resources) error {
	statements := "BEGIN; "
	for _, table := range connectorTables {
		statements += fmt.Sprintf("DELETE FROM %s WHERE connector = %s; ", table, r.dialect.Literal(r.connector))
	}
	statements += "COMMIT"
	if len(resources.Tables) > 0 {
		statements += "; DROP TABLE IF EXISTS " + JoinList(resources.Tables, r.dialect.Quote)
	}
	return r.watchdog.run(ctx, "remove metadata", func(ctx context.Context) error {
		return r.conn.Executor.Exec(ctx, statements)
	})
}
