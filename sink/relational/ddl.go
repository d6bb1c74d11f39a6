package relational

import (
	"context"

	"github.com/walclock/walclock/sink/driver"
)

// ddlRunner runs DDL without committing the rows of the session's transaction.
type ddlRunner struct {
	dialect  *Dialect
	catalog  Catalog
	dial     DialFunc
	tx       *transaction
	watchdog *watchdog
}

// createTable creates a table unless it exists.
func (r *ddlRunner) createTable(
	ctx context.Context, name driver.TableName, columns []driver.TypedColumn, key []string,
) error {
	create := func(catalog Catalog) error { return catalog.CreateTable(ctx, name, columns, key) }
	if r.tx.isDirty() && !r.dialect.Traits.TransactionalDDL {
		return r.runOnNewConn(ctx, create)
	}
	// Outside a transaction, the locks on many new tables do not accumulate.
	if r.tx.state == txOpen {
		if err := r.tx.commit(ctx); err != nil {
			return err
		}
	}
	return create(r.catalog)
}

// alterUnusedTable alters a table on which the session's transaction holds no lock.
func (r *ddlRunner) alterUnusedTable(
	ctx context.Context, table *driver.Table, alteration driver.TableAlteration,
) error {
	alter := func(catalog Catalog) error { return catalog.AlterTable(ctx, table, alteration) }
	switch {
	case r.dialect.Traits.TransactionalDDL:
		if err := r.tx.ensureState(ctx, txOpen); err != nil {
			return err
		}
	case r.tx.isOpen():
		return r.runOnNewConn(ctx, alter)
	}
	return alter(r.catalog)
}

// runOnNewConn runs DDL that commits implicitly on another connection, which the watchdog's probes cannot find.
func (r *ddlRunner) runOnNewConn(ctx context.Context, run func(Catalog) error) error {
	wasObservable := r.watchdog.isObservable.Swap(false)
	defer r.watchdog.isObservable.Store(wasObservable)
	return r.dial.withConn(ctx, func(conn *Conn) error { return run(conn.Catalog) })
}
