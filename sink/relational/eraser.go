package relational

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

// blankLiterals holds the value that replaces NULL in a NOT NULL column.
var blankLiterals = map[driver.TypeClass]string{
	driver.ClassText:    "''",
	driver.ClassBytes:   "''",
	driver.ClassInteger: "0",
	driver.ClassDecimal: "0",
	driver.ClassFloat:   "0",
	driver.ClassBoolean: "FALSE",
}

// numberedArchivePrefix matches the archive tables of earlier releases, which created one for each list of columns.
var numberedArchivePrefix = regexp.MustCompile(`^walclock_removed\d*_`)

// eraser implements [driver.ColumnEraser] and [driver.RowEraser].
type eraser struct {
	dialect *Dialect
	conn    *Conn
	mode    modeSQL
	// canAlter is true if the config allows dropping NOT NULL.
	canAlter bool
	tx       *transaction
	schema   *schemaEditor
	archiver *archiver
	watchdog *watchdog
}

func (e *eraser) EraseColumns(ctx context.Context, erasure *driver.Erasure) error {
	if len(erasure.Columns) == 0 {
		return nil
	}
	if err := e.dropNotNull(ctx, erasure); err != nil {
		return err
	}
	table := erasure.Table.Name
	return e.watchdog.run(ctx, "erase columns of "+table.String(), func(ctx context.Context) (err error) {
		switch {
		case erasure.HasKey():
			err = e.archiveAllRows(ctx, erasure)
		case erasure.Scope == driver.ScopeAllRows:
			err = e.eraseWhere(ctx, table, erasure.Columns, "TRUE")
		case erasure.Scope == driver.ScopePastRows && e.mode.keepsPastRows():
			err = e.eraseWhere(ctx, table, erasure.Columns, "NOT ("+e.mode.isCurrentSQL()+")")
		}
		if err != nil {
			return err
		}
		return e.eraseArchives(ctx, erasure)
	})
}

func (e *eraser) EraseRows(ctx context.Context, change *driver.Change, columns []driver.ErasedColumn) error {
	plan := getWritePlan(change.Binding)
	return e.watchdog.run(ctx, "erase rows of "+change.Table.Name.String(), func(ctx context.Context) error {
		_, err := e.conn.Bulk.ExecStaged(ctx, plan.NewStagingTable(plan.Key), change.Rows, func(from string) []string {
			return []string{e.dialect.Update(plan.joinByKey(from), e.buildAssignments(columns))}
		})
		return err
	})
}

// dropNotNull drops NOT NULL from the erased columns that cannot hold the same blank value in every row.
func (e *eraser) dropNotNull(ctx context.Context, erasure *driver.Erasure) error {
	alteration := driver.TableAlteration{PendingMetadata: erasure.Metadata, FinalMetadata: erasure.Metadata}
	for index, column := range erasure.Columns {
		if !column.NotNull || erasure.HasKey() {
			continue
		}
		mayBeUnique := slices.ContainsFunc(erasure.Table.Properties.UniqueIndexes, func(
			unique driver.UniqueIndex,
		) bool {
			return unique.Columns == nil || slices.Contains(unique.Columns, column.Name)
		})
		if !mayBeUnique && blankLiterals[column.DataType.Class] != "" {
			continue
		}
		if !e.canAlter {
			return errs.SQLTargetErasureBlocked.
				Errorf("the column is newly protected, but NOT NULL prevents erasing its earlier values in %s",
					erasure.Table.Name).
				WithColumn(column.Name).
				WithRemedy("make the column nullable, or set auto.evolve=true or schema.evolution=basic")
		}
		alteration.DropNotNull = append(alteration.DropNotNull, column.Name)
		erasure.Columns[index].NotNull = false
	}
	if alteration.DropNotNull == nil {
		return nil
	}
	return e.schema.AlterTable(ctx, erasure.Table, alteration)
}

func (e *eraser) buildAssignments(columns []driver.ErasedColumn) string {
	return JoinList(columns, func(column driver.ErasedColumn) string {
		value := "NULL"
		if column.NotNull {
			value = blankLiterals[column.DataType.Class]
		}
		return e.dialect.AssignPrefix + e.dialect.Quote(column.Name) + " = " + value
	})
}

func (e *eraser) eraseWhere(
	ctx context.Context, table driver.TableName, columns []driver.ErasedColumn, condition string,
) error {
	// IS NOT NULL is false for a composite value with one NULL field, and so is IS NULL.
	hasValue := joinWith(columns, " OR ", func(column driver.ErasedColumn) string {
		return "NOT (t." + e.dialect.Quote(column.Name) + " IS NULL)"
	})
	return e.tx.execFullScan(ctx, fmt.Sprintf("UPDATE %s t SET %s WHERE %s AND (%s)",
		e.dialect.TableSQL(table), e.buildAssignments(columns), condition, hasValue))
}

// archiveAllRows empties a table whose key is erased, since a key cannot be NULL. The archive gets the other columns.
func (e *eraser) archiveAllRows(ctx context.Context, erasure *driver.Erasure) error {
	tableName := e.dialect.TableSQL(erasure.Table.Name)
	hasAnyRows, err := hasRows(ctx, e.conn.Executor, tableName)
	if !hasAnyRows {
		return err
	}
	deleteSQL := "DELETE FROM " + tableName
	archived := *erasure.Table
	archived.Columns = slices.DeleteFunc(slices.Clone(archived.Columns), func(column driver.TableColumn) bool {
		return erasure.HasColumn(column.Name)
	})
	if len(archived.Columns) == 0 {
		return e.tx.execFullScan(ctx, deleteSQL)
	}
	archiveName, err := e.archiver.ensureArchive(ctx, erasure.Table)
	if err != nil {
		return err
	}
	rowCount, err := countRows(ctx, e.conn.Executor, tableName)
	if err != nil {
		return err
	}
	erasure.Removal = &driver.Removal{Table: erasure.Table, ArchiveTable: archiveName, RowCount: rowCount}
	removedAt := e.dialect.formatTimestamp(erasure.Begin.CommitTime())
	return e.tx.execFullScan(ctx, e.archiver.insertSQL(&archived, tableName+" t", removedAt), deleteSQL)
}

func (e *eraser) eraseArchives(ctx context.Context, erasure *driver.Erasure) error {
	table := erasure.Table.Name
	candidates, err := e.conn.Executor.Query(ctx, "SELECT table_name FROM information_schema.tables "+
		"WHERE table_schema = "+e.dialect.Literal(table.Schema)+" AND table_name LIKE 'walclock_removed%'")
	if err != nil {
		return err
	}
	for _, candidate := range candidates {
		if !e.isArchiveOf(candidate[0], table) {
			continue
		}
		if err := e.eraseArchive(ctx, erasure, driver.TableName{Schema: table.Schema, Name: candidate[0]}); err != nil {
			return err
		}
	}
	return nil
}

// isArchiveOf reports whether name is an archive table of table, from this release or an earlier one.
func (e *eraser) isArchiveOf(name string, table driver.TableName) bool {
	numberedName := driver.TruncateName(numberedArchivePrefix.FindString(name)+table.Name,
		e.dialect.Traits.MaxNameBytes)
	return name != table.Name && (name == e.archiver.getArchiveName(table).Name || name == numberedName)
}

func (e *eraser) eraseArchive(ctx context.Context, erasure *driver.Erasure, name driver.TableName) error {
	archive, err := e.conn.Catalog.DescribeTable(ctx, name)
	if archive == nil || err != nil {
		return err // nil if it has just been dropped
	}
	var columns []driver.ErasedColumn
	for _, column := range erasure.FindInArchive(archive) {
		if !column.NotNull { // walclock archives no value to a NOT NULL column
			columns = append(columns, driver.ErasedColumn{TableColumn: column})
		}
	}
	if columns == nil {
		return nil
	}
	return e.eraseWhere(ctx, archive.Name, columns, "TRUE")
}
