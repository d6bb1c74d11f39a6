package relational

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

const (
	archivePrefix   = "walclock_removed_"
	removedAtColumn = "walclock_removed_at"
)

var removedAtSchema = &envelope.Schema{
	Kind: envelope.Instant, Origin: envelope.Origin{Type: "timestamptz", Size: envelope.Unsized},
}

// archiver maintains archive tables, which hold the rows that were removed although the source did not delete them. An
// archive table has the columns of its table, no constraints, and removedAtColumn.
type archiver struct {
	dialect *Dialect
	conn    *Conn
	tx      *transaction
	ddl     *ddlRunner
}

// getArchiveName adds a checksum to a name that must be truncated, so that two tables never share an archive table.
func (a *archiver) getArchiveName(table driver.TableName) driver.TableName {
	name := archivePrefix + table.Name
	maxBytes := a.dialect.Traits.MaxNameBytes
	if len(name) > maxBytes {
		suffix := fmt.Sprintf("_%08x", crc32.ChecksumIEEE([]byte(table.Name)))
		name = driver.TruncateName(name, maxBytes-len(suffix)) + suffix
	}
	return driver.TableName{Schema: table.Schema, Name: name}
}

// quoteArchiveName returns the quoted name of table's archive table.
func (a *archiver) quoteArchiveName(table driver.TableName) string {
	return a.dialect.TableSQL(a.getArchiveName(table))
}

// describeArchive returns table's archive table, or nil if it has none.
func (a *archiver) describeArchive(ctx context.Context, table driver.TableName) (*driver.Table, error) {
	name := a.getArchiveName(table)
	archive, err := a.conn.Catalog.DescribeTable(ctx, name)
	if archive == nil || archive.Name.Name != name.Name {
		return nil, err
	}
	return archive, err
}

func (a *archiver) dropSQL(table driver.TableName) string {
	return "DROP TABLE IF EXISTS " + a.quoteArchiveName(table)
}

// insertSQL returns the statement that archives the rows t of the FROM clause from, with the SQL literal removedAt.
func (a *archiver) insertSQL(table *driver.Table, from, removedAt string) string {
	return fmt.Sprintf("INSERT INTO %s (%s, %s) SELECT %s, %s FROM %s",
		a.quoteArchiveName(table.Name), a.dialect.listColumns("", table.Columns), removedAtColumn,
		a.dialect.listColumns("t.", table.Columns), removedAt, from)
}

func newArchiveColumn(name, sqlType string) driver.TypedColumn {
	return driver.TypedColumn{
		Column: driver.Column{Name: name, Schema: &envelope.Schema{Optional: true}}, Type: sqlType,
	}
}

// ensureArchive creates or alters table's archive table so that it can hold table's rows, and returns its name.
func (a *archiver) ensureArchive(ctx context.Context, table *driver.Table) (driver.TableName, error) {
	name := a.getArchiveName(table.Name)
	a.tx.cancelAfterCommit(a.dropSQL(table.Name))
	removedAt := driver.Column{Name: removedAtColumn, Schema: removedAtSchema}
	removedAtType, err := a.conn.Types.MapColumnType(ctx, &driver.RowSchema{}, removedAt)
	if err != nil {
		return name, err
	}
	var columns []driver.TypedColumn
	for _, column := range table.Columns {
		columns = append(columns, newArchiveColumn(column.Name, column.Type))
	}
	columns = append(columns, newArchiveColumn(removedAtColumn, removedAtType.SQL))
	archive, err := a.describeArchive(ctx, table.Name)
	if err != nil {
		return name, err
	}
	if archive == nil {
		return name, a.ddl.createTable(ctx, name, columns, nil)
	}
	alteration := driver.TableAlteration{Add: columns, ChangeType: a.listTypeChanges(table, archive)}
	return name, a.alterArchive(ctx, archive, alteration)
}

// listTypeChanges returns the columns of archive that cannot hold the values of table's, with types that can.
func (a *archiver) listTypeChanges(table, archive *driver.Table) (changes []driver.TypedColumn) {
	for _, column := range table.Columns {
		index := slices.IndexFunc(archive.Columns, func(archived driver.TableColumn) bool {
			return a.dialect.isSameColumnName(archived.Name, column.Name)
		})
		if index < 0 {
			continue
		}
		name := archive.Columns[index].Name
		current := archive.Columns[index].DataType
		desired := column.DataType
		switch {
		case current.SQL == desired.SQL || canHoldType(current, desired):
		case canHoldType(desired, current) || a.dialect.Traits.TransactionalDDL: // PostgreSQL falls back to text
			changes = append(changes, newArchiveColumn(name, desired.SQL))
		case current.Class != driver.ClassText || current.MaxChars+current.MaxBytes > 0:
			changes = append(changes, newArchiveColumn(name, "longtext"))
		}
	}
	return changes
}

// alterArchive applies the parts of alteration that archive needs and has the columns for. The transaction has not
// used archive yet if there are any, because every use follows ensureArchive.
func (a *archiver) alterArchive(ctx context.Context, archive *driver.Table, alteration driver.TableAlteration) error {
	var applicable driver.TableAlteration
	var newNames []string
	for index, column := range archive.Columns {
		newName := a.getRenamedColumn(column.Name, index, alteration.Rename)
		if newName != column.Name {
			applicable.Rename = append(applicable.Rename, driver.ColumnRename{From: column.Name, To: newName})
		}
		newNames = append(newNames, newName)
	}
	exists := func(column driver.TypedColumn) bool {
		return slices.ContainsFunc(newNames, func(name string) bool {
			return a.dialect.isSameColumnName(name, column.Name)
		})
	}
	isMissing := func(column driver.TypedColumn) bool { return !exists(column) }
	applicable.Add = slices.DeleteFunc(slices.Clone(alteration.Add), exists)
	applicable.ChangeType = slices.DeleteFunc(slices.Clone(alteration.ChangeType), isMissing)
	if len(applicable.Rename)+len(applicable.Add)+len(applicable.ChangeType) == 0 {
		return nil
	}
	return a.ddl.alterUnusedTable(ctx, archive, applicable)
}

// getRenamedColumn returns the name of the archive column at index after renames. A column whose name another takes
// gets a suffix.
func (a *archiver) getRenamedColumn(name string, index int, renames []driver.ColumnRename) string {
	const maxPrefixBytes = 48
	newName := name
	for _, rename := range renames {
		if rename.From == name {
			return rename.To
		}
		if a.dialect.isSameColumnName(rename.To, name) {
			newName = fmt.Sprintf("%s_former_%d", driver.TruncateName(name, maxPrefixBytes), index+1)
		}
	}
	return newName
}

// archiveSnapshotDeletes archives and counts the rows whose keys a snapshot did not find, before they are deleted.
func (a *archiver) archiveSnapshotDeletes(ctx context.Context, change *driver.Change) (err error) {
	rows := slices.DeleteFunc(slices.Clone(change.Deletes), func(row *driver.Row) bool {
		return !row.IsSnapshotDelete()
	})
	if len(rows) == 0 {
		return nil
	}
	plan := getWritePlan(change.Binding)
	removal := change.Removal
	removal.ArchiveTable, err = a.ensureArchive(ctx, change.Table)
	if err != nil {
		return err
	}
	removedAt := a.dialect.formatTimestamp(rows[0].CommitTime())
	removal.RowCount, err = a.conn.Bulk.ExecStaged(ctx, plan.NewStagingTable(plan.Key), rows,
		func(from string) []string {
			return []string{a.insertSQL(change.Table, a.dialect.JoinClause(plan.joinByKey(from)), removedAt)}
		})
	return err
}
