package relational

import (
	"context"
	"time"

	"github.com/walclock/walclock/internal/pgclient"
	"github.com/walclock/walclock/sink/driver"
)

const connectTimeout = 30 * time.Second

// Database implements [driver.Database].
type Database struct {
	Dialect *Dialect
	Dial    DialFunc
	// GetPostgresConfig is nil unless the database is PostgreSQL.
	GetPostgresConfig pgclient.ConfigFunc
}

// Traits implements [driver.Database].
func (d *Database) Traits() driver.Traits { return d.Dialect.Traits }

// Connect implements [driver.Database].
func (d *Database) Connect(ctx context.Context, cfg driver.Config) (*driver.Session, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := d.Dial(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := newMigrator(d.Dialect, conn).readVersion(ctx); err != nil {
		conn.Executor.Close()
		return nil, err
	}
	return d.newSession(conn, cfg), nil
}

// newSession creates a session's components, each after those that it depends on.
func (d *Database) newSession(conn *Conn, cfg driver.Config) *driver.Session {
	dialect := d.Dialect
	mode := modeSQL{dialect: dialect, mode: cfg.Mode}
	owner := newOwnership(dialect, cfg.Name)
	watchdog := &watchdog{dialect: dialect, dial: d.Dial, traffic: conn.Traffic, owner: owner}
	tx := &transaction{dialect: dialect, executor: conn.Executor, owner: owner}
	ddl := &ddlRunner{dialect: dialect, catalog: conn.Catalog, dial: d.Dial, tx: tx, watchdog: watchdog}
	archiver := &archiver{dialect: dialect, conn: conn, tx: tx, ddl: ddl}
	schema := &schemaEditor{dialect: dialect, conn: conn, tx: tx, ddl: ddl, archiver: archiver, watchdog: watchdog}
	binder := &binder{dialect: dialect, schema: schema}
	staleKeys := &staleKeyTracker{dialect: dialect, bulk: conn.Bulk, mode: mode, tx: tx, ddl: ddl}
	eraser := &eraser{
		dialect: dialect, conn: conn, mode: mode, canAlter: cfg.AutoEvolve,
		tx: tx, schema: schema, archiver: archiver, watchdog: watchdog,
	}
	return &driver.Session{
		State:  &stateStore{dialect: dialect, conn: conn, tx: tx, owner: owner, watchdog: watchdog},
		Schema: schema,
		Writer: &rowWriter{
			statements: &statementRunner{dialect: dialect, conn: conn, mode: mode},
			mode:       cfg.Mode, tx: tx, binder: binder, archiver: archiver, staleKeys: staleKeys, watchdog: watchdog,
		},
		Snapshots: &snapshotReconciler{
			keyless: &keylessReconciler{dialect: dialect, executor: conn.Executor, tx: tx, archiver: archiver},
			dialect: dialect, executor: conn.Executor, mode: mode,
			tx: tx, archiver: archiver, staleKeys: staleKeys, watchdog: watchdog,
		},
		Eraser:    eraser,
		RowEraser: eraser,
		Reader:    &rowReader{dialect: dialect, scanner: conn.Scanner, mode: mode, binder: binder},
		DryRunner: &dryRunner{cfg: cfg, conn: conn, schema: schema, watchdog: watchdog},
		Resources: &resourceRemover{dialect: dialect, conn: conn, connector: cfg.Name, watchdog: watchdog},
		Close:     conn.Executor.Close,
	}
}
