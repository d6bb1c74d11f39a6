package relational

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

var errRolledBackForDDL = errors.New("the transaction was rolled back because DDL would commit it, and is retried")

// schemaEditor implements [driver.SchemaEditor].
type schemaEditor struct {
	dialect  *Dialect
	conn     *Conn
	tx       *transaction
	ddl      *ddlRunner
	archiver *archiver
	watchdog *watchdog
}

func (e *schemaEditor) DescribeTable(ctx context.Context, name driver.TableName) (*driver.Table, error) {
	operation := "describe table " + name.String()
	return runWithResult(ctx, e.watchdog, operation, func(ctx context.Context) (*driver.Table, error) {
		return e.conn.Catalog.DescribeTable(ctx, name)
	})
}

// mapType returns the type that column is created with.
func (e *schemaEditor) mapType(
	ctx context.Context, schema *driver.RowSchema, column driver.Column,
) (*driver.ColumnType, error) {
	return runWithResult(ctx, e.watchdog, "look up column type", func(ctx context.Context) (*driver.ColumnType, error) {
		return e.conn.Types.MapColumnType(ctx, schema, column)
	})
}

func (e *schemaEditor) MapColumnType(
	ctx context.Context, schema *driver.RowSchema, column driver.Column,
) (string, error) {
	columnType, err := e.mapType(ctx, schema, column)
	if err != nil {
		return "", err
	}
	return columnType.SQL, nil
}

// WidenColumnType never returns a type that would lose stored values. Records of external producers widen a column only
// within its class, or between numeric classes, so that one malformed record cannot convert it to text.
func (e *schemaEditor) WidenColumnType(
	ctx context.Context, schema *driver.RowSchema, column driver.Column, existing driver.TableColumn,
) (string, error) {
	current := existing.DataType
	desired, err := e.mapType(ctx, schema, column)
	if err != nil {
		return "", err
	}
	widenTo := func(kind envelope.Kind, origin envelope.Origin) (string, error) {
		column.Schema = &envelope.Schema{Kind: kind, Origin: origin}
		wider, err := e.MapColumnType(ctx, schema, column)
		if wider == current.SQL {
			wider = ""
		}
		return wider, err
	}
	holdsConvertedInstant := current.Class == driver.ClassInstant && desired.Class == driver.ClassTimestamp &&
		column.Schema.Zone != ""
	hasAssignmentCast := isNumeric(current) && desired.Class == driver.ClassFloat ||
		current.Class == driver.ClassDate && hasDate(desired)
	switch {
	case canHoldType(current, desired) || holdsConvertedInstant:
		return "", nil
	case canHoldType(desired, current):
		return desired.SQL, nil
	case isExactNumeric(current) && isExactNumeric(desired):
		scale := max(current.Scale, desired.Scale)
		precision := max(current.IntegerDigits, desired.IntegerDigits) + scale
		return widenTo(envelope.Decimal, envelope.Origin{Type: "numeric", Size: precision, Scale: scale})
	case !schema.IsCaptured() && isExactNumeric(current) && isNumeric(desired):
		return widenTo(envelope.Decimal, envelope.Origin{Type: "numeric", Size: envelope.Unsized})
	case !schema.IsCaptured():
		return "", nil
	case e.dialect.Traits.TransactionalDDL || hasAssignmentCast:
		return desired.SQL, nil
	case current.Class == driver.ClassFloat && isNumeric(desired) || hasDate(current) && hasDate(desired):
		return "", nil
	}
	// Rows from before the type change are still to be written, so the column must hold both types.
	return widenTo(envelope.Text, envelope.Origin{Type: "text", Size: envelope.Unsized})
}

func (e *schemaEditor) CreateTable(ctx context.Context, schema *driver.RowSchema) error {
	var columns []driver.TypedColumn
	for _, column := range schema.Columns {
		if column.IsUntyped() {
			continue
		}
		sqlType, err := e.MapColumnType(ctx, schema, column)
		if err != nil {
			return err
		}
		columns = append(columns, driver.TypedColumn{Column: column, Type: sqlType})
	}
	var key []string
	for _, index := range schema.KeyIndexes {
		key = append(key, schema.Columns[index].Name)
	}
	if schema.Strategy == driver.StrategyHistory {
		key = append(key, driver.ValidToColumn)
	}
	return e.watchdog.run(ctx, "create table "+schema.Name.String(), func(ctx context.Context) error {
		return e.ddl.createTable(ctx, schema.Name, columns, key)
	})
}

func (e *schemaEditor) AlterTable(ctx context.Context, table *driver.Table, alteration driver.TableAlteration) error {
	if err := checkNullableColumns(table, alteration.DropNotNull); err != nil {
		return err
	}
	return e.watchdog.run(ctx, "alter table "+table.Name.String(), func(ctx context.Context) error {
		switch {
		case e.dialect.Traits.TransactionalDDL:
			return e.alterInTransaction(ctx, table, alteration)
		case !e.tx.isDirty():
			return e.alterWithImplicitCommit(ctx, table, alteration)
		}
		// DDL would commit part of a source transaction, and on another connection it would wait for this one's locks.
		if err := e.tx.rollBack(ctx); err != nil {
			return err
		}
		return cmp.Or(e.alterWithImplicitCommit(ctx, table, alteration), errRolledBackForDDL)
	})
}

func (e *schemaEditor) alterInTransaction(
	ctx context.Context, table *driver.Table, alteration driver.TableAlteration,
) error {
	if err := e.tx.execMetadata(ctx, saveMetadataSQL(e.dialect, alteration.FinalMetadata)); err != nil {
		return err
	}
	return e.alterTableAndArchive(ctx, table, alteration)
}

// alterWithImplicitCommit commits alteration.PendingMetadata first, so that a restart can detect whether the DDL ran.
func (e *schemaEditor) alterWithImplicitCommit(
	ctx context.Context, table *driver.Table, alteration driver.TableAlteration,
) error {
	if err := e.tx.execMetadata(ctx, saveMetadataSQL(e.dialect, alteration.PendingMetadata)); err != nil {
		return err
	}
	if err := e.tx.commit(ctx); err != nil {
		return err
	}
	if err := e.alterTableAndArchive(ctx, table, alteration); err != nil {
		return err
	}
	return e.conn.Executor.Exec(ctx, saveMetadataSQL(e.dialect, alteration.FinalMetadata))
}

func (e *schemaEditor) alterTableAndArchive(
	ctx context.Context, table *driver.Table, alteration driver.TableAlteration,
) error {
	if err := e.conn.Catalog.AlterTable(ctx, table, alteration); err != nil {
		return err
	}
	archive, err := e.archiver.describeArchive(ctx, table.Name)
	if archive == nil || err != nil {
		return err
	}
	return e.archiver.alterArchive(ctx, archive, alteration)
}

// checkNullableColumns fails if one of columnNames, which are to become nullable, is in table's primary key. That
// happens when the record key changes, and a column of the previous key is excluded or dropped.
func checkNullableColumns(table *driver.Table, columnNames []string) error {
	for _, index := range table.Properties.UniqueIndexes {
		for _, name := range columnNames {
			if !index.IsPrimary || !slices.Contains(index.Columns, name) {
				continue
			}
			return errs.SQLTargetPrimaryKeyObsolete.
				Errorf("the column must become nullable, but is in the primary key of %s", table.Name).
				WithColumn(name).
				WithRemedy("in the target, replace that primary key with one on the columns of the current record key "+
					"(and %s in history mode), and start again", driver.ValidToColumn)
		}
	}
	return nil
}
