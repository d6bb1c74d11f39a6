package questdb

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

// columnEraser implements [driver.ColumnEraser].
type columnEraser struct {
	client   *client
	owner    *ownership
	metadata *metadataBuffer
	schema   *schemaEditor
	writer   *rowWriter
	// timestampFields is [TimestampConfig.Fields].
	timestampFields []string
}

func (e *columnEraser) EraseColumns(ctx context.Context, erasure *driver.Erasure) error {
	if erasure.Scope != driver.ScopeNoRows {
		if err := e.eraseTable(ctx, erasure); err != nil {
			return err
		}
	}
	return e.eraseArchives(ctx, erasure)
}

func (e *columnEraser) eraseTable(ctx context.Context, erasure *driver.Erasure) error {
	var columns []driver.TableColumn
	for _, column := range erasure.Columns {
		columns = append(columns, column.TableColumn)
	}
	t := erasure.Table.TimeSeries
	if err := e.checkErasable(t, columns); err != nil {
		return err
	}
	if erasure.Scope == driver.ScopeSourceRows {
		return e.eraseSourceRows(ctx, t, columns, &erasure.Source)
	}
	// Without a marker, the view would merge all earlier rows into one with a NULL key.
	if erasure.HasKey() && t.SystemColumns[truncateColumn] {
		if err := e.writer.writeTruncateMarker(ctx, t, &driver.Row{Position: erasure.Begin.Position}); err != nil {
			return err
		}
	}
	return e.recreateColumns(ctx, t, columns, erasure.Metadata)
}

func (e *columnEraser) checkErasable(t *driver.TimeSeriesTable, columns []driver.TableColumn) error {
	for _, column := range columns {
		isTimeField := slices.ContainsFunc(e.timestampFields, func(f string) bool {
			return sanitizeColumnName(f) == column.Name
		})
		if isTimeField || column.Name == t.DesignatedTimestamp || slices.Contains(t.UpsertKeys, column.Name) {
			return errs.QuestDBColumnNotErasable.Errorf("the column is newly protected, but QuestDB cannot erase its "+
				"earlier values in %s because it fills the designated timestamp or is an upsert key", t.Name).
				WithColumn(column.Name).
				WithRemedy("drop the table, run `walclock snapshot` for its source table, and start again")
		}
	}
	return nil
}

// recreateColumns drops and adds each column, which unlike UPDATE also removes a SYMBOL column's dictionary.
func (e *columnEraser) recreateColumns(
	ctx context.Context, t *driver.TimeSeriesTable, columns []driver.TableColumn, entry driver.TableMetadata,
) error {
	var steps []alterationStep
	for _, c := range columns {
		drop := alterationStep{Clause: "DROP COLUMN " + quoteIdentifier(c.Name), Column: c.Name, IsDrop: true}
		steps = append(steps, drop, newAddColumnStep(c.Name, c.Type))
	}
	return e.schema.beginAlteration(ctx, t, steps, entry)
}

func (e *columnEraser) eraseSourceRows(
	ctx context.Context, t *driver.TimeSeriesTable, columns []driver.TableColumn, source *envelope.Table,
) error {
	assignments := relational.JoinList(columns, func(c driver.TableColumn) string {
		value, hasNoNull := map[string]string{"BOOLEAN": "false", "BYTE": "0", "SHORT": "0"}[c.Type]
		if !hasNoNull {
			value = "NULL"
		}
		return quoteIdentifier(c.Name) + " = cast(" + value + " AS " + c.Type + ")"
	})
	if err := e.owner.verify(ctx, tableSet{t.Name: t}); err != nil {
		return err
	}
	sourceName := formatSource(source)
	update := fmt.Sprintf("UPDATE %s SET %s WHERE %s = %s",
		quoteIdentifier(t.Name), assignments, sourceColumn, quoteLiteral(sourceName))
	if err := e.client.execDDL(ctx, update); err != nil {
		return err
	}
	return e.client.waitForWAL(ctx, t.Name)
}

// rewoundSuffix ends the name of a table that [rewinder.Rewind] has renamed.
var rewoundSuffix = regexp.MustCompile(`_before_\d+$`)

func (e *columnEraser) eraseArchives(ctx context.Context, erasure *driver.Erasure) error {
	candidates, err := e.client.query(ctx, "SELECT table_name FROM tables() WHERE table_type = 'T' AND table_name ~ "+
		quoteLiteral(rewoundSuffix.String()))
	if err != nil {
		return err
	}
	for _, candidate := range candidates {
		name := candidate[0].text
		suffix := rewoundSuffix.FindString(name)
		if name != driver.TruncateName(erasure.Table.TimeSeries.Name, maxNameBytes-len(suffix))+suffix {
			continue
		}
		if err := e.eraseArchive(ctx, driver.TableName{Name: name}, erasure); err != nil {
			return err
		}
	}
	return nil
}

func (e *columnEraser) eraseArchive(ctx context.Context, name driver.TableName, erasure *driver.Erasure) error {
	metadata, err := e.metadata.load(ctx, "", name.Name)
	if err != nil || len(metadata) > 0 { // a source table has this name
		return err
	}
	archive, err := e.schema.DescribeTable(ctx, name)
	if archive == nil {
		return err
	}
	columns := erasure.FindInArchive(archive)
	if err := e.checkErasable(archive.TimeSeries, columns); err != nil || columns == nil {
		return err
	}
	if erasure.Scope == driver.ScopeSourceRows {
		return e.eraseSourceRows(ctx, archive.TimeSeries, columns, &erasure.Source)
	}
	return e.recreateColumns(ctx, archive.TimeSeries, columns, erasure.Metadata)
}
