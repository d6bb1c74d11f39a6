package questdb

import (
	"context"

	"github.com/walclock/walclock/sink/driver"
)

// dryRunner implements [driver.DryRunner].
type dryRunner struct {
	client *client
	schema *schemaEditor
	views  *viewManager
}

func (d *dryRunner) EnableDryRun(record func(string)) { d.client.recordDDL = record }

// CheckPrivileges returns nil, because QuestDB's privileges cannot be queried.
func (*dryRunner) CheckPrivileges(context.Context, *driver.RowSchema, *driver.Table) error {
	return nil
}

func (d *dryRunner) DryRunCreate(ctx context.Context, rowSchema *driver.RowSchema) error {
	if err := d.schema.CreateTable(ctx, rowSchema); err != nil || !isHistory(rowSchema) {
		return err
	}
	table := &driver.TimeSeriesTable{Name: sanitizeTableName(rowSchema.Name.Name), DesignatedTimestamp: timeColumn}
	binding := &driver.Binding{RowSchema: rowSchema, Table: &driver.Table{TimeSeries: table}}
	for _, column := range rowSchema.Columns {
		target := driver.TableColumn{Name: column.Name}
		binding.Columns = append(binding.Columns, driver.BoundColumn{Column: column, Target: target})
		binding.Table.Columns = append(binding.Table.Columns, target)
	}
	return d.views.defineView(ctx, binding)
}

func (d *dryRunner) DryRunAlter(_ context.Context, table *driver.Table, change driver.TableAlteration) error {
	for _, step := range listAlterationSteps(change) {
		d.client.recordDDL("ALTER TABLE " + quoteIdentifier(table.TimeSeries.Name) + " " + step.Clause)
	}
	return nil
}
