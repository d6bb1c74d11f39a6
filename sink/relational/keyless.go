package relational

import (
	"context"
	"fmt"
	"slices"

	"github.com/walclock/walclock/sink/driver"
)

// keylessReconciler tracks a snapshot of a table without a key, whose rows cannot be matched as they arrive. begin
// moves all rows to the archive table, where they are pending: their removedAtColumn is [Dialect.MaxTimeLiteral]. end
// discards the pending rows that the table has again, moves the retained ones back, and sets the others' time of
// removal.
type keylessReconciler struct {
	dialect  *Dialect
	executor Executor
	tx       *transaction
	archiver *archiver
}

// begin moves the rows of removal.Table to its archive table, and reports whether that may hold pending rows.
func (r *keylessReconciler) begin(ctx context.Context, removal *driver.Removal) (mayHavePendingRows bool, err error) {
	table := removal.Table
	tableName := r.dialect.TableSQL(table.Name)
	hasCurrentRows, err := hasRows(ctx, r.executor, tableName)
	if err != nil {
		return false, err
	}
	if !hasCurrentRows {
		archive, err := r.archiver.describeArchive(ctx, table.Name)
		return archive != nil, err
	}
	if _, err := r.archiver.ensureArchive(ctx, table); err != nil {
		return false, err
	}
	pending := r.pendingRowsSQL(table)
	hasPendingRows, err := hasRows(ctx, r.executor, pending)
	if err != nil {
		return false, err
	}
	rows := tableName + " t"
	if hasPendingRows { // the table holds the rows of an abandoned snapshot, most of which are pending already
		compared, err := r.listComparedColumns(ctx, removal, pending)
		if err != nil {
			return false, err
		}
		rows = r.subtractRowsSQL(table, rows, pending, compared)
	}
	archiveSQL := r.archiver.insertSQL(table, rows, r.dialect.MaxTimeLiteral)
	return true, r.tx.execFullScan(ctx, archiveSQL, "DELETE FROM "+tableName)
}

// end resolves the pending rows of removal.Table. It drops the archive table if that is then empty.
func (r *keylessReconciler) end(ctx context.Context, removal *driver.Removal, event *driver.Row) error {
	table := removal.Table
	archive, err := r.archiver.describeArchive(ctx, table.Name)
	if archive == nil || err != nil {
		return err
	}
	removal.ArchiveTable, err = r.archiver.ensureArchive(ctx, table)
	if err != nil {
		return err
	}
	missing, err := r.findMissingRows(ctx, removal)
	if err != nil {
		return err
	}
	archiveName := r.dialect.TableSQL(archive.Name)
	removedAt := r.dialect.formatTimestamp(event.CommitTime())
	statements := r.resolveMissingRowsSQL(removal, missing, removedAt)
	statements = append(statements,
		fmt.Sprintf("DELETE FROM %s WHERE %s = %s", archiveName, removedAtColumn, r.dialect.MaxTimeLiteral))
	if err := r.tx.execFullScan(ctx, statements...); err != nil {
		return err
	}
	removal.RowCount, err = countRows(ctx, r.executor, archiveName+" WHERE "+removedAtColumn+" = "+removedAt)
	if err != nil {
		return err
	}
	hasArchivedRows, err := hasRows(ctx, r.executor, archiveName)
	if err == nil && !hasArchivedRows {
		r.tx.scheduleAfterCommit(r.archiver.dropSQL(table.Name))
	}
	return err
}

// findMissingRows returns a FROM clause, ending in a WHERE clause, for the pending rows t that the snapshot lacks.
func (r *keylessReconciler) findMissingRows(ctx context.Context, removal *driver.Removal) (string, error) {
	table := removal.Table
	pending := r.pendingRowsSQL(table)
	current := r.dialect.TableSQL(table.Name) + " t"
	withoutExactMatch := r.subtractRowsSQL(table, pending, current, table.Columns)
	compared, err := r.listComparedColumns(ctx, removal, withoutExactMatch)
	return r.subtractRowsSQL(table, pending, current, compared), err
}

// resolveMissingRowsSQL returns the statements that move the retained rows of the FROM clause missing back to the
// table, and archive the others with the SQL literal removedAt.
func (r *keylessReconciler) resolveMissingRowsSQL(removal *driver.Removal, missing, removedAt string) []string {
	table := removal.Table
	retained := compileRetained(r.dialect, removal)
	if retained == "" {
		return []string{r.archiver.insertSQL(table, missing, removedAt)}
	}
	isGenerated := func(column driver.TableColumn) bool { return column.IsGenerated }
	writable := slices.DeleteFunc(slices.Clone(table.Columns), isGenerated)
	restore := fmt.Sprintf("INSERT INTO %s (%s) %s SELECT %s FROM %s AND %s",
		r.dialect.TableSQL(table.Name), r.dialect.listColumns("", writable), r.dialect.Overriding,
		r.dialect.listColumns("t.", writable), missing, retained)
	return []string{r.archiver.insertSQL(table, missing+" AND NOT "+retained, removedAt), restore}
}

// pendingRowsSQL returns a FROM clause for the pending rows t of table.
func (r *keylessReconciler) pendingRowsSQL(table *driver.Table) string {
	return fmt.Sprintf("%s t WHERE t.%s = %s",
		r.archiver.quoteArchiveName(table.Name), removedAtColumn, r.dialect.MaxTimeLiteral)
}

// subtractRowsSQL returns a FROM clause, ending in a WHERE clause, for the rows t of minuend that remain when each row
// of subtrahend has canceled one that equals it in the compared columns. Of equal rows, those with NULLs remain.
func (r *keylessReconciler) subtractRowsSQL(
	table *driver.Table, minuend, subtrahend string, compared []driver.TableColumn,
) string {
	expressions := []string{"1"}
	for _, column := range compared {
		expressions = append(expressions, "t."+r.dialect.Quote(column.Name))
	}
	nullsLast := JoinList(table.Columns, func(column driver.TableColumn) string {
		return "t." + r.dialect.Quote(column.Name) + " IS NULL"
	})
	return fmt.Sprintf(`(SELECT t.*, %[1]s AS walclock_digest,
			ROW_NUMBER() OVER (PARTITION BY %[1]s ORDER BY %[4]s) AS walclock_rank FROM %[2]s) t
		LEFT JOIN (SELECT %[1]s AS walclock_digest, count(*) AS walclock_count FROM %[3]s GROUP BY 1) s
		ON s.walclock_digest = t.walclock_digest WHERE t.walclock_rank > COALESCE(s.walclock_count, 0)`,
		r.dialect.Digest(expressions), minuend, subtrahend, nullsLast)
}

// listComparedColumns returns the columns of removal.Table, except those of removal.BackfilledColumns that are NULL in
// every row t of the FROM clause from. Any other NULL is a value that the source had.
func (r *keylessReconciler) listComparedColumns(
	ctx context.Context, removal *driver.Removal, from string,
) (columns []driver.TableColumn, err error) {
	table := removal.Table
	if len(removal.BackfilledColumns) == 0 {
		return table.Columns, nil
	}
	counts := JoinList(table.Columns, func(column driver.TableColumn) string {
		return "count(t." + r.dialect.Quote(column.Name) + ")"
	})
	rows, err := r.executor.Query(ctx, "SELECT "+counts+" FROM "+from)
	if err != nil {
		return nil, err
	}
	for i, column := range table.Columns {
		if rows[0][i] != "0" || !slices.Contains(removal.BackfilledColumns, column.Name) {
			columns = append(columns, column)
		}
	}
	return columns, nil
}
