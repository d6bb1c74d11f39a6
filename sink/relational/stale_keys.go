package relational

import (
	"context"
	"fmt"
	"hash/fnv"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

// destinationColumn exists in the stale key table of a routed snapshot. It is 0 until the snapshot writes the key, and
// then holds the ID of the table that it was written to.
const destinationColumn = "place"

// staleKeyTracker tracks a snapshot of a table with a key in a work table, which starts with the keys that the target
// holds and loses each key that is written. The keys that remain at the end do not exist in the source.
type staleKeyTracker struct {
	dialect *Dialect
	bulk    BulkWriter
	mode    modeSQL
	tx      *transaction
	ddl     *ddlRunner
}

func getStaleKeyTable(snapshot *driver.Snapshot) string {
	return fmt.Sprintf("walclock_stale_%s_%x", snapshot.ID, uint64(snapshot.Begin.LSN))
}

func getStaleKeyColumn(keyIndex int) string { return fmt.Sprint("k", keyIndex) }

// getDestinationID returns a positive bigint that identifies plan's table.
func getDestinationID(plan *WritePlan) string {
	hash := fnv.New64a()
	hash.Write([]byte(plan.Table))
	return fmt.Sprint(hash.Sum64()>>1 | 1)
}

func dropStaleKeyTableSQL(snapshot *driver.Snapshot) string {
	return "DROP TABLE IF EXISTS " + getStaleKeyTable(snapshot)
}

// matchStaleKeySQL returns the condition that the stale key table, under alias, matches the columns of plan.Key as
// formatColumn names them.
func matchStaleKeySQL(plan *WritePlan, alias string, formatColumn func(*Column) string) string {
	terms := make([]string, len(plan.Key))
	for i, column := range plan.Key {
		terms[i] = fmt.Sprintf("%s.%s = %s", alias, getStaleKeyColumn(i), formatColumn(column))
	}
	return strings.Join(terms, " AND ")
}

// begin creates the stale key table and fills it with the keys of the current rows in the tables of plans.
func (t *staleKeyTracker) begin(ctx context.Context, snapshot *driver.Snapshot, plans []*WritePlan) error {
	if err := t.createTable(ctx, snapshot, plans[0].Key); err != nil {
		return err
	}
	t.tx.cancelAfterCommit(dropStaleKeyTableSQL(snapshot))
	selectKeys := joinWith(plans, " UNION ", func(plan *WritePlan) string {
		selectList := JoinList(plan.Key, TargetColumnName)
		if snapshot.IsRouted {
			selectList += ", 0"
		}
		query := fmt.Sprintf("SELECT DISTINCT %s FROM %s t WHERE %s", selectList, plan.Table, t.mode.isCurrentSQL())
		for _, column := range plan.Key {
			query += " AND " + TargetColumnName(column) + " IS NOT NULL"
		}
		return query
	})
	table := getStaleKeyTable(snapshot)
	return t.tx.execFullScan(ctx, "DELETE FROM "+table, "INSERT INTO "+table+" "+selectKeys)
}

func (t *staleKeyTracker) createTable(ctx context.Context, snapshot *driver.Snapshot, key []*Column) error {
	newColumn := func(name, sqlType string) driver.TypedColumn {
		return driver.TypedColumn{Column: driver.Column{Name: name, Schema: &envelope.Schema{}}, Type: sqlType}
	}
	var columns []driver.TypedColumn
	var keyNames []string
	for i, column := range key {
		keyNames = append(keyNames, getStaleKeyColumn(i))
		columns = append(columns, newColumn(keyNames[i], column.Type.SQL))
	}
	if snapshot.IsRouted {
		columns = append(columns, newColumn(destinationColumn, "bigint"))
	}
	return t.ddl.createTable(ctx, driver.TableName{Name: getStaleKeyTable(snapshot)}, columns, keyNames)
}

// markWritten records that rows have been written to plan's table.
func (t *staleKeyTracker) markWritten(
	ctx context.Context, snapshot *driver.Snapshot, plan *WritePlan, rows []*driver.Row,
) error {
	if len(plan.Key) != snapshot.KeyColumnCount {
		return nil // the key has changed, and a new snapshot follows
	}
	if len(plan.Key) == 0 {
		return nil // keylessReconciler compares whole rows
	}
	staging := plan.NewStagingTable(plan.Key)
	staging.NeedsFullScan = false
	_, err := t.bulk.ExecStaged(ctx, staging, rows, func(from string) []string {
		written := Join{
			Table: getStaleKeyTable(snapshot),
			From:  from,
			On:    matchStaleKeySQL(plan, "t", StagedColumnName),
			Index: "PRIMARY",
		}
		if snapshot.IsRouted {
			return []string{t.mode.setColumnSQL(written, destinationColumn, getDestinationID(plan))}
		}
		return []string{t.dialect.Delete(written)}
	})
	return err
}

// joinStaleRows matches the rows of plan's table that the snapshot did not write there, except those that meet the
// condition retained, which may be empty.
func joinStaleRows(snapshot *driver.Snapshot, plan *WritePlan, retained string) Join {
	condition := matchStaleKeySQL(plan, "s", TargetColumnName)
	if snapshot.IsRouted {
		condition += " AND s." + destinationColumn + " <> " + getDestinationID(plan)
	}
	if retained != "" && snapshot.IsRouted {
		// A key that the snapshot has written to another table is not retained.
		retained = "(s." + destinationColumn + " = 0 AND " + retained + ")"
	}
	if retained != "" {
		condition += " AND NOT " + retained
	}
	return Join{Table: plan.Table, From: getStaleKeyTable(snapshot), On: condition, Index: plan.KeyIndex}
}

// end drops the stale key table after the commit that also deletes the snapshot's metadata, and not in an earlier one.
func (t *staleKeyTracker) end(ctx context.Context, snapshot *driver.Snapshot) error {
	t.tx.scheduleAfterCommit(dropStaleKeyTableSQL(snapshot))
	return t.tx.ensureState(ctx, txDirty)
}
