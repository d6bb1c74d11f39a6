package verify

import (
	"context"
	"errors"
	"fmt"

	"github.com/walclock/walclock/cdc/snapshot"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
)

// sourceTable is a captured table, with the results of its probe.
type sourceTable struct {
	captured *snapshot.CapturedTable
	// rowSchema is that of its control event, or nil if the sink does not apply the table.
	rowSchema *mapping.RowSchema
	// skippedColumns names the columns whose values depend on the change event.
	skippedColumns []string
	// isRoutedByCommitTime is true if the target table also depends on the change event.
	isRoutedByCommitTime bool
	// hasProbeRow is false if the table was empty, so that the two fields above are unconfirmed.
	hasProbeRow bool
	// err is the reason why the table cannot be compared, or nil.
	err error
}

// probe passes one row through the chain as two change events. What differs between them does not depend on the row.
func (t *sourceTable) probe(ctx context.Context, s *session) error {
	var arena envelope.Arena
	var rowSchemas []*mapping.RowSchema
	var rows [][]envelope.Value
	collect := func(rowSchema *mapping.RowSchema, values []envelope.Value) error {
		if values == nil {
			t.rowSchema = rowSchema
		} else {
			rowSchemas = append(rowSchemas, rowSchema)
			rows = append(rows, arena.Clone(envelope.ItemsValue(values)).Items())
		}
		return nil
	}
	err := s.forEachExpectedRow(ctx, t.captured, snapshot.ReadOptions{Limit: 1, RepeatAsChange: true}, nil, collect)
	t.hasProbeRow = rows != nil
	switch {
	case err != nil:
		return err
	case t.rowSchema == nil && rows != nil:
		return errors.New("the transforms turn its rows into events, which do not replicate the table")
	case t.rowSchema == nil:
		return nil
	case t.rowSchema.Strategy == driver.StrategyInsert || t.rowSchema.Strategy == driver.StrategyUpdate:
		return errors.New("under this insert.mode the sink does not keep a copy of the table")
	case len(rows) == 0:
		// This is assumed until a row disproves it, so that a repair cannot empty the tables of earlier periods.
		t.isRoutedByCommitTime = t.rowSchema.IsRouted
		return nil
	case len(rows) != 2 || rowSchemas[0].Name != rowSchemas[1].Name && !t.rowSchema.IsRouted:
		return errors.New("the output for a row depends on its change event, which the source does not store")
	}
	t.isRoutedByCommitTime = rowSchemas[0].Name != rowSchemas[1].Name
	for index, column := range rowSchemas[0].RecordColumns() {
		if rows[0][index].Equal(rows[1][index]) {
			continue
		}
		t.skippedColumns = append(t.skippedColumns, column.Name)
		if column.IsKey {
			return fmt.Errorf("the key's column %s depends on the change event, not on the row", column.Name)
		}
	}
	return nil
}
