package questdb

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

const alterationVersion = 1

// alteration holds the remaining steps of a table alteration. QuestDB alters one column at a time, so it is stored
// before each step, and the connector's next session resumes it.
type alteration struct {
	Version int              `json:"version"`
	TableID int64            `json:"table_id"`
	Steps   []alterationStep `json:"steps"`
	// FinalMetadata is stored after the last step.
	FinalMetadata driver.TableMetadata `json:"done"`
}

type alterationStep struct {
	Clause string `json:"clause"`
	// The step is applied if the table has this column, and unless Type is empty, with this type.
	Column string `json:"column"`
	Type   string `json:"type,omitempty"`
	// IsDrop inverts the test: the step is applied if the table lacks the column.
	IsDrop bool `json:"drops,omitempty"`
}

func newAddColumnStep(column, sqlType string) alterationStep {
	return alterationStep{Clause: "ADD COLUMN " + quoteIdentifier(column) + " " + sqlType, Column: column}
}

func listAlterationSteps(change driver.TableAlteration) (steps []alterationStep) {
	rename := func(from, to string) {
		steps = append(steps, alterationStep{
			Clause: "RENAME COLUMN " + quoteIdentifier(from) + " TO " + quoteIdentifier(to), Column: to,
		})
	}
	for i, r := range change.Rename {
		rename(r.From, fmt.Sprint("_renaming_", i))
	}
	for i, r := range change.Rename {
		rename(fmt.Sprint("_renaming_", i), r.To)
	}
	for _, c := range change.ChangeType {
		steps = append(steps, alterationStep{
			Clause: "ALTER COLUMN " + quoteIdentifier(c.Name) + " TYPE " + c.Type, Column: c.Name, Type: c.Type,
		})
	}
	for _, c := range change.Add {
		steps = append(steps, newAddColumnStep(c.Name, c.Type))
	}
	return steps
}

func (e *schemaEditor) AlterTable(ctx context.Context, table *driver.Table, change driver.TableAlteration) error {
	steps := listAlterationSteps(change)
	if len(steps) == 0 { // all QuestDB columns are already nullable
		e.metadata.enqueue(change.FinalMetadata)
		return nil
	}
	return e.beginAlteration(ctx, table.TimeSeries, steps, change.FinalMetadata)
}

func (e *schemaEditor) beginAlteration(
	ctx context.Context, t *driver.TimeSeriesTable, steps []alterationStep, finalMetadata driver.TableMetadata,
) error {
	if err := e.owner.verify(ctx, tableSet{t.Name: t}); err != nil {
		return err
	}
	return e.runAlteration(ctx, t,
		&alteration{Version: alterationVersion, TableID: t.ID, Steps: steps, FinalMetadata: finalMetadata})
}

func (e *schemaEditor) runAlteration(ctx context.Context, t *driver.TimeSeriesTable, a *alteration) error {
	for ; len(a.Steps) > 0; a.Steps = a.Steps[1:] {
		state, _ := json.Marshal(a)
		if err := e.client.postLines(ctx, e.encodeAlteration(t.Name, string(state))); err != nil {
			return err
		}
		if err := e.client.alterTable(ctx, t, a.Steps[0].Clause); err != nil {
			return err
		}
	}
	e.metadata.enqueue(a.FinalMetadata)
	if err := e.metadata.flush(ctx); err != nil {
		return err
	}
	return e.client.postLines(ctx, e.encodeAlteration(t.Name, ""))
}

func (e *schemaEditor) encodeAlteration(target, state string) []byte {
	return appendMetadataLine(nil, alterationsTable,
		newTextField("connector", e.connector), newTextField("target", target), newTextField("state", state))
}

func (e *schemaEditor) resumeAlterations(ctx context.Context) error {
	rows, err := e.client.queryApplied(ctx, alterationsTable,
		"SELECT target, state FROM "+alterationsTable+" WHERE state <> '' AND connector = "+quoteLiteral(e.connector))
	for i := 0; err == nil && i < len(rows); i++ {
		err = e.resumeAlteration(ctx, rows[i][0].text, rows[i][1].text)
	}
	return err
}

func (e *schemaEditor) resumeAlteration(ctx context.Context, target, state string) error {
	var a alteration
	if err := envelope.UnmarshalVersioned([]byte(state), "pending alteration of table "+target, alterationVersion,
		&a); err != nil {
		return err
	}
	table, err := e.DescribeTable(ctx, driver.TableName{Name: target})
	if err != nil {
		return err
	}
	if table == nil || table.TimeSeries.ID != a.TableID {
		return e.client.postLines(ctx, e.encodeAlteration(target, ""))
	}
	next := a.Steps[0]
	hasColumn := slices.ContainsFunc(table.Columns, func(c driver.TableColumn) bool {
		return c.Name == next.Column && (next.Type == "" || c.Type == next.Type)
	})
	if isApplied := hasColumn != next.IsDrop; isApplied {
		a.Steps = a.Steps[1:]
	}
	return e.runAlteration(ctx, table.TimeSeries, &a)
}
