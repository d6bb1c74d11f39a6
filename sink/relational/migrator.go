package relational

import (
	"context"
	"fmt"
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/migrations"
	"github.com/walclock/walclock/sink/driver"
)

const versionTable = "walclock_version"

// connectorTables are the metadata tables that have rows for each connector.
var connectorTables = []string{"walclock_bookmarks", "walclock_owners", "walclock_tables"}

// migrationLockID is above the range of the owners' lock IDs.
const migrationLockID lockID = 1<<62 + 1<<32 + 1

// migrator creates and upgrades the metadata tables.
type migrator struct {
	conn    *Conn
	locks   advisoryLocks
	scripts []string
}

func newMigrator(dialect *Dialect, conn *Conn) *migrator {
	return &migrator{
		conn:    conn,
		locks:   advisoryLocks{dialect: dialect, executor: conn.Executor},
		scripts: migrations.ListScripts(dialect.Name),
	}
}

// readVersion returns the version of the metadata tables, or 0 if there are none. It fails if that version is too new.
func (m *migrator) readVersion(ctx context.Context) (int, error) {
	exists, err := m.conn.Catalog.HasMetadataTables(ctx)
	if !exists || err != nil {
		return 0, err
	}
	text, err := queryValue(ctx, m.conn.Executor, "SELECT max(version) FROM "+versionTable)
	if err != nil {
		return 0, err
	}
	version, _ := strconv.Atoi(text) // an empty table is version 0
	return version, envelope.CheckVersion("target's metadata schema", version, len(m.scripts))
}

// migrate runs the scripts that the target has not run yet.
func (m *migrator) migrate(ctx context.Context) error {
	version, err := m.readVersion(ctx)
	if err != nil || version == len(m.scripts) {
		return err
	}
	if err := checkMetadataPrivileges(ctx, m.conn); err != nil {
		return err
	}
	m.locks.terminateIdleHolder(ctx, migrationLockID)
	if err := m.locks.acquire(ctx, migrationLockID); err != nil {
		return err
	}
	version, err = m.readVersion(ctx) // the lock's previous holder may have migrated
	if err != nil {
		return err
	}
	for ; version < len(m.scripts); version++ {
		script := fmt.Sprintf("%sINSERT INTO %s VALUES (%d)", m.scripts[version], versionTable, version+1)
		if err := m.conn.Executor.Exec(ctx, script); err != nil {
			return err
		}
	}
	return m.locks.release(ctx, migrationLockID)
}

// checkMetadataPrivileges returns a fatal error for each of connectorTables that the user cannot create or write.
func checkMetadataPrivileges(ctx context.Context, conn *Conn) error {
	var failures []error
	for _, name := range connectorTables {
		table, err := conn.Catalog.DescribeTable(ctx, driver.TableName{Name: name})
		switch {
		case err != nil:
		case table == nil:
			err = conn.Privileges.CheckCreate(ctx, driver.TableName{Name: name})
		default:
			err = conn.Privileges.CheckTablePrivileges(ctx, table, []string{"SELECT", "INSERT", "UPDATE", "DELETE"})
		}
		failures = append(failures, err)
	}
	return errs.Join(failures...)
}
