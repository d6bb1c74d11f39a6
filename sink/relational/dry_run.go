package relational

import (
	"context"

	"github.com/walclock/walclock/sink/driver"
)

// dryRunner implements [driver.DryRunner].
type dryRunner struct {
	cfg      driver.Config
	conn     *Conn
	schema   *schemaEditor
	watchdog *watchdog
}

func (r *dryRunner) EnableDryRun(record func(string)) { r.conn.Executor.EnableDryRun(record) }

func (r *dryRunner) DryRunCreate(ctx context.Context, schema *driver.RowSchema) error {
	return r.schema.CreateTable(ctx, schema)
}

func (r *dryRunner) DryRunAlter(ctx context.Context, table *driver.Table, alteration driver.TableAlteration) error {
	return r.conn.Catalog.AlterTable(ctx, table, alteration)
}

func (r *dryRunner) CheckPrivileges(ctx context.Context, schema *driver.RowSchema, table *driver.Table) error {
	return r.watchdog.run(ctx, "check privileges", func(ctx context.Context) error {
		switch {
		case schema == nil:
			return checkMetadataPrivileges(ctx, r.conn)
		case table != nil:
			return r.conn.Privileges.CheckTablePrivileges(ctx, table, r.listRequiredPrivileges(schema.Strategy))
		case r.cfg.AutoCreate:
			return r.conn.Privileges.CheckCreate(ctx, schema.Name)
		}
		return nil
	})
}

func (r *dryRunner) listRequiredPrivileges(strategy driver.WriteStrategy) []string {
	switch {
	case strategy == driver.StrategyInsert:
		return []string{"INSERT"}
	case strategy == driver.StrategyUpdate:
		return []string{"SELECT", "UPDATE"}
	case strategy == driver.StrategyKeyless:
		return []string{"SELECT", "INSERT", "DELETE"}
	case r.cfg.IgnoreDeletes || r.cfg.Mode != driver.ModeMirror:
		return []string{"SELECT", "INSERT", "UPDATE"}
	}
	return []string{"SELECT", "INSERT", "UPDATE", "DELETE"}
}
