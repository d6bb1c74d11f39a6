// Package fingerprint describes the output of a config for a table's rows. Digests of the descriptions are stored in
// the checkpoint, so that a changed config cannot leave a table with rows from two configs.
//
// Every string that reaches a digest is part of the stored format: a change to one fails existing deployments.
package fingerprint

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/sink"
)

// NewOutputDescriber returns the function that describes the destination and the content of a table's records: in
// Kafka, or in directSink unless it is nil. The source stores a versioned digest of the text.
func NewOutputDescriber(
	source *connectors.Source, directSink *connectors.Sink,
) func(*envelope.RecordSchema, envelope.Source) string {
	ctx := context.Background() // with no logger, since this is a dry run
	chain := source.Chain
	describeDestination := func(recordSchema *envelope.RecordSchema) string { return recordSchema.Topic }
	if directSink != nil {
		chain = slices.Concat(chain, directSink.Chain)
		describeDestination = func(recordSchema *envelope.RecordSchema) string {
			return sink.DescribeTarget(ctx, directSink.Writer, directSink.Database, recordSchema)
		}
	}
	return func(recordSchema *envelope.RecordSchema, records envelope.Source) string {
		var text strings.Builder
		// A rule may reject the probe values or drop their row, and then only the schema is described.
		if recordSchema, _ := recordSchema.DryRunStage(ctx, chain.Apply, 0); recordSchema != nil {
			fmt.Fprintln(&text, describeDestination(recordSchema), describeRow(recordSchema))
		}
		_ = envelope.ForEachRecord(ctx, chain.Apply(records), func(r *envelope.Record) error {
			fmt.Fprintln(&text, describeDestination(r.Schema), flattenCells(formatCells(r.Schema.Key, r.Key)),
				flattenCells(FormatRow(r)))
			return nil
		})
		return text.String()
	}
}

// describeRow names the columns of the key and of the row, each with its time zone.
func describeRow(recordSchema *envelope.RecordSchema) string {
	row, _ := getRow(recordSchema, envelope.Null())
	return fmt.Sprint(listColumnsAndZones(recordSchema.Key), listColumnsAndZones(row))
}

// getRow returns an envelope's new row, or any other value as it is.
func getRow(recordSchema *envelope.RecordSchema, value envelope.Value) (*envelope.Schema, envelope.Value) {
	_, after, isEnvelope := recordSchema.FindImageIndexes()
	if !isEnvelope {
		return recordSchema.Value, value
	}
	if value.HasItems() {
		value = value.Items()[after]
	}
	return recordSchema.Value.Fields[after].Schema, value
}

func listFields(schema *envelope.Schema) []envelope.Field {
	switch {
	case schema == nil:
		return nil
	case schema.Kind != envelope.Struct:
		return []envelope.Field{{Name: "value", Schema: schema}}
	}
	return schema.Fields
}

func listColumnsAndZones(schema *envelope.Schema) (columns []string) {
	for _, field := range listFields(schema) {
		inner := field.Schema
		for inner.Kind == envelope.Array {
			inner = inner.Elem
		}
		columns = append(columns, field.Name, inner.Zone)
	}
	return columns
}

// Cell is a value as text.
type Cell struct {
	Column string `json:"column"`
	// Text is nil for NULL.
	Text *string `json:"value"`
}

// FormatRow returns the row that a record carries: the new one of an envelope, or else its value.
func FormatRow(r *envelope.Record) []Cell { return formatCells(getRow(r.Schema, r.Value)) }

func formatCells(schema *envelope.Schema, value envelope.Value) (cells []Cell) {
	if !value.HasData() {
		return nil
	}
	for i, field := range listFields(schema) {
		cell := Cell{Column: field.Name}
		item := value
		if schema.Kind == envelope.Struct {
			item = value.Items()[i]
		}
		if item.HasData() {
			cell.Text = new(string(pgtext.NewFormatter(field.Schema)(nil, item)))
		}
		cells = append(cells, cell)
	}
	return cells
}

func flattenCells(cells []Cell) (texts []string) {
	for _, cell := range cells {
		texts = append(texts, cell.Column)
		if cell.Text != nil {
			texts = append(texts, *cell.Text)
		}
	}
	return texts
}
