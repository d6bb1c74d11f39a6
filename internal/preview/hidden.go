package preview

import (
	"context"
	"slices"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/fingerprint"
	"github.com/walclock/walclock/sink"
	"github.com/walclock/walclock/sink/driver"
)

const hiddenText = "(hidden)"

// listHiddenColumns returns the names of the columns of input, a source envelope, that the transforms which produce
// output mask or remove. output is nil if the transforms drop every record.
func listHiddenColumns(input, output *envelope.RecordSchema) (names []string) {
	if output == nil {
		return nil
	}
	_, after, _ := input.FindImageIndexes()
	for _, field := range input.Value.Fields[after].Schema.Fields {
		if !passesColumn(output.Value, field) && !passesColumn(output.Key, field) {
			names = append(names, field.Name)
		}
	}
	return names
}

// passesColumn reports whether schema has column at any depth, with no protection that the source has not applied.
func passesColumn(schema *envelope.Schema, column envelope.Field) bool {
	return schema != nil && slices.ContainsFunc(schema.Fields, func(field envelope.Field) bool {
		isSameColumn := field.Attnum == column.Attnum && field.Schema.Protection == column.Schema.Protection
		return isSameColumn || passesColumn(field.Schema, column)
	})
}

// hideCells replaces the values of the named columns, and returns cells.
func hideCells(cells []fingerprint.Cell, hiddenColumns []string) []fingerprint.Cell {
	for i, cell := range cells {
		if slices.Contains(hiddenColumns, cell.Column) {
			cells[i].Text = new(hiddenText)
		}
	}
	return cells
}

// newSinkRowFormatter returns a variant of [fingerprint.FormatRow] that hides the columns which the sink c masks or
// omits in the records of input. input is nil if no record reaches the sink.
func newSinkRowFormatter(
	ctx context.Context, c *connectors.Sink, input *envelope.RecordSchema,
) func(*envelope.Record) []fingerprint.Cell {
	if input == nil || !c.Rules.HasProtectiveRules() {
		return fingerprint.FormatRow
	}
	var written []driver.Column
	// the preview of the target reports the error
	output, _ := input.DryRunStage(ctx, c.Chain.Apply, time.Now().UnixMicro())
	if output != nil {
		written = sink.ListWrittenColumns(ctx, c.Writer, c.Database, output)
	}
	return func(r *envelope.Record) []fingerprint.Cell {
		return hideCells(fingerprint.FormatRow(r), listUnwrittenColumns(r.Schema, written))
	}
}

// listUnwrittenColumns returns the names of the fields of schema's row that written lacks, or has under another rule.
func listUnwrittenColumns(schema *envelope.RecordSchema, written []driver.Column) (names []string) {
	row := schema.Value
	if _, after, isEnvelope := schema.FindImageIndexes(); isEnvelope {
		row = schema.Value.Fields[after].Schema
	}
	if row == nil {
		return nil
	}
	for _, field := range row.Fields {
		isWritten := slices.ContainsFunc(written, func(column driver.Column) bool {
			isSameColumn := column.Attnum == field.Attnum && (field.Attnum != 0 || column.Name == field.Name)
			return isSameColumn && column.Schema.Protection == field.Schema.Protection
		})
		if !isWritten {
			names = append(names, field.Name)
		}
	}
	return names
}
