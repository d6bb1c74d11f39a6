package relational

import (
	"fmt"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

// StagingTable lists the columns in which rows are sent to the server, to be joined to a table.
type StagingTable struct {
	Columns []StagingColumn
	// NeedsFullScan is true if the statements have no index to find the rows by.
	NeedsFullScan bool
	// WrittenRowCount counts the rows of earlier writes, by which the table may have grown.
	WrittenRowCount int
}

// StagingColumn is one column of a [StagingTable]. Unknown values are sent as NULL.
type StagingColumn struct {
	Column *Column
	Alias  string
	// UsesOldKey takes the value from [driver.Row.OldKey], if that is set.
	UsesOldKey bool
	// IsFlag makes the column a boolean: whether the value of Column is unknown or, if Column is nil, the row's
	// [driver.Row.SkipIfMissing].
	IsFlag bool
}

// Value returns the value that is staged for row.
func (c *StagingColumn) Value(row *driver.Row) envelope.Value {
	switch {
	case c.Column == nil:
		return envelope.BoolValue(row.SkipIfMissing)
	case c.IsFlag:
		return envelope.BoolValue(row.Values[c.Column.valueIndex].IsUnknown())
	case c.UsesOldKey && row.OldKey != nil:
		return c.Column.Value(row.OldKey)
	}
	return c.Column.Value(row.Values)
}

// NewStagingTable returns a staging table of some of p's columns, under their aliases.
func (p *WritePlan) NewStagingTable(columns []*Column) *StagingTable {
	staging := &StagingTable{NeedsFullScan: p.KeyIndex == "", WrittenRowCount: p.writtenRowCount}
	for _, column := range columns {
		staging.Columns = append(staging.Columns, StagingColumn{Column: column, Alias: column.Alias})
	}
	return staging
}

// newPartialStagingTable returns a staging table of the columns that are known in any of rows. newValues holds the
// expression for each column's new value: from the staging table s, or from the table t if it is unknown.
func (p *WritePlan) newPartialStagingTable(rows []*driver.Row) (staging *StagingTable, newValues map[*Column]string) {
	staging = p.NewStagingTable(nil)
	newValues = map[*Column]string{}
	for _, column := range p.Columns {
		unknownCount := 0
		for _, row := range rows {
			if row.Values[column.valueIndex].IsUnknown() {
				unknownCount++
			}
		}
		newValues[column] = TargetColumnName(column)
		if unknownCount == len(rows) {
			continue
		}
		staging.Columns = append(staging.Columns, StagingColumn{Column: column, Alias: column.Alias})
		newValues[column] = StagedColumnName(column)
		if unknownCount > 0 {
			staging.Columns = append(staging.Columns, StagingColumn{
				Column: column, Alias: "u" + column.Alias, IsFlag: true,
			})
			newValues[column] = fmt.Sprintf("CASE WHEN s.u%s THEN %s ELSE %s END",
				column.Alias, TargetColumnName(column), StagedColumnName(column))
		}
	}
	return staging, newValues
}
