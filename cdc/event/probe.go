package event

import (
	"context"
	"strings"
	"time"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/envelope"
)

// Every value in this file reaches the stored config fingerprints, so none may change.

var (
	probeTexts = map[envelope.Kind]string{
		envelope.Bool: "t", envelope.Int: "1", envelope.Float: "1.5", envelope.Decimal: "1", envelope.Bytes: `\x01`,
		envelope.Text: strings.Repeat("Probe ", 50), envelope.Array: "{}",
	}
	probeLayouts = map[envelope.Kind]string{
		envelope.Date: time.DateOnly, envelope.Time: time.TimeOnly, envelope.ZonedTime: time.TimeOnly + "-07",
		envelope.Timestamp: time.DateTime, envelope.Instant: time.DateTime + "-07",
	}
)

func formatProbeValue(schema *envelope.Schema, rowTime time.Time) string {
	if layout, ok := probeLayouts[schema.Kind]; ok {
		return rowTime.Format(layout)
	}
	if schema.Kind == envelope.Array && probeLayouts[schema.Elem.Kind] != "" {
		return `{"` + formatProbeValue(schema.Elem, rowTime) + `"}`
	}
	return probeTexts[schema.Kind]
}

// NewProbeSource returns the record schema of a table, and a source of synthetic rows that depend only on the config
// and on schema. There is a row for each hour of the day, so that routes by two time zones differ, and rows alternate
// between January and July.
func (c Compiler) NewProbeSource(
	name catalog.TableName, schema *catalog.TableSchema,
) (*envelope.RecordSchema, envelope.Source, error) {
	p, err := c.Compile(name, schema)
	if err != nil {
		return nil, nil, err
	}
	p.source[envelope.SourceVersion] = envelope.StringValue("version")
	p.source[envelope.SourceDB] = envelope.StringValue("database")
	columnSchemas := make([]*envelope.Schema, len(schema.Columns))
	for i, column := range schema.Columns {
		columnSchemas[i] = c.newColumnSchema(name, column)
	}
	events := make([]Event, 24)
	fields := make([][]byte, len(schema.Columns))
	for hour := range events {
		rowTime := time.Date(2020, time.Month(1+hour%2*6), 6, hour, 30, 0, 0, time.UTC)
		for i, columnSchema := range columnSchemas {
			fields[i] = []byte(formatProbeValue(columnSchema, rowTime))
		}
		rows := &Rows{}
		rows.Append(fields)
		events[hour] = Event{
			Kind: KindSnapshotRows, Plan: p, Rows: rows, Snapshot: &Snapshot{TimeMicros: rowTime.UnixMicro()},
			Position: envelope.Position{LSN: 1, Seq: envelope.SeqStep},
		}
	}
	forEach := func(yield func(*envelope.Record) error) error {
		return NewEmitter(c.Config).Emit(events, func(record *envelope.Record) error {
			clear(record.Value.Items()[envelope.EnvelopeTsMs : envelope.EnvelopeTsNs+1]) // the processing time
			return yield(record)
		})
	}
	source := func(_ context.Context, _ envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		return deliver(&envelope.Batch{ForEach: forEach})
	}
	return p.RecordSchema, source, nil
}
