package fingerprint

import (
	"context"
	"fmt"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/sink"
)

// columnFingerprint digests the output of a sink's config for one field of its input records. Each field has its own,
// so that a change to the source table does not hide a change of config. The digests are stored.
type columnFingerprint struct {
	Input string `json:"in"`
	// Output covers the names and types of the columns that the field is written to.
	Output string `json:"out"`
	// Value covers their values in a probe record. It is empty if a transform rejects or drops that record.
	Value string `json:"value,omitempty"`
}

// addedFields is the key of the fingerprint of the columns that have no attnum. Its input is the whole row.
const addedFields = ""

// columnFingerprints is keyed by the input field's name.
type columnFingerprints map[string]columnFingerprint

// differFrom reports whether the same input field produced a different output in earlier.
func (c columnFingerprints) differFrom(earlier columnFingerprints) bool {
	for name, current := range c {
		previous := earlier[name]
		hasOtherValue := current.Value != "" && previous.Value != "" && current.Value != previous.Value
		if current.Input == previous.Input && (current.Output != previous.Output || hasOtherValue) {
			return true
		}
	}
	return false
}

// fingerprintColumns compares the records of input with those of output, which the sink's transforms produce from them.
func fingerprintColumns(
	ctx context.Context, c *connectors.Sink, input, output *envelope.RecordSchema,
) columnFingerprints {
	outputs := map[int16]string{}
	for _, column := range sink.ListWrittenColumns(ctx, c.Writer, c.Database, output) {
		outputs[column.Attnum] += fmt.Sprintf("%q %s\n", column.Name, describeType(column.Schema))
	}
	values := computeProbeValues(ctx, c, input)
	fingerprint := func(attnum int16, inputType string) columnFingerprint {
		const digestLength = 8
		result := columnFingerprint{
			Input: computeDigest(inputType)[:digestLength], Output: computeDigest(outputs[attnum])[:digestLength],
		}
		if values != nil && outputs[attnum] != "" {
			result.Value = computeDigest(values[attnum])[:digestLength]
		}
		return result
	}
	fingerprints := columnFingerprints{}
	row, _ := getRow(input, envelope.Null())
	for _, field := range listFields(row) {
		if field.Attnum != 0 {
			isKey := input.Key.FieldIndex(field.Name) >= 0
			fingerprints[field.Name] = fingerprint(field.Attnum,
				fmt.Sprint(input.Topic, isKey, describeType(field.Schema)))
		}
	}
	fingerprints[addedFields] = fingerprint(0,
		fmt.Sprint(input.Topic, describeType(input.Key), describeType(input.Value)))
	return fingerprints
}

// describeType names all of a schema that can affect a stored value.
func describeType(s *envelope.Schema) string {
	if s == nil {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "(%d %s %q %q %d %d %q %d", s.Kind, s.Type, s.Name, s.Origin.Type, s.Origin.Size, s.Origin.Scale,
		s.Zone, s.Protection)
	text.WriteString(describeType(s.Keys) + describeType(s.Elem))
	for _, field := range s.Fields {
		fmt.Fprintf(&text, "%q%s", field.Name, describeType(field.Schema))
	}
	return text.String() + ")"
}

// probeSeconds is the time in a probe record: 2020-07-06 12:30:00 UTC.
const probeSeconds = 1594038600

// computeProbeValues runs one synthetic insert through the sink's transforms, and returns the values by attnum, or nil.
func computeProbeValues(
	ctx context.Context, c *connectors.Sink, schema *envelope.RecordSchema,
) (values map[int16]string) {
	record := &envelope.Record{
		Schema: schema, Op: envelope.OpCreate, TimeMicros: probeSeconds * 1e6, Position: envelope.Position{LSN: 1},
		Key: buildProbeValue(schema.Key), Value: buildProbeValue(schema.Value),
	}
	if before, _, isEnvelope := schema.FindImageIndexes(); isEnvelope {
		items := record.Value.Items()
		items[before] = envelope.Null()
		items[schema.Value.FieldIndex("op")] = envelope.StringValue("c")
	}
	source := func(_ context.Context, _ envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		return deliver(&envelope.Batch{
			ForEach: func(yield func(*envelope.Record) error) error { return yield(record) },
		})
	}
	err := envelope.ForEachRecord(ctx, c.Chain.Apply(source), func(r *envelope.Record) error {
		row, _ := getRow(r.Schema, r.Value)
		values = map[int16]string{}
		for index, cell := range FormatRow(r) {
			values[listFields(row)[index].Attnum] += fmt.Sprintf("%q", flattenCells([]Cell{cell}))
		}
		return nil
	})
	if err != nil {
		return nil
	}
	return values
}

func buildProbeValue(s *envelope.Schema) envelope.Value {
	if s == nil {
		return envelope.Null()
	}
	switch s.Kind {
	case envelope.Struct:
		items := make([]envelope.Value, len(s.Fields))
		for index, field := range s.Fields {
			items[index] = buildProbeValue(field.Schema)
		}
		return envelope.ItemsValue(items)
	case envelope.Array:
		return envelope.ItemsValue([]envelope.Value{buildProbeValue(s.Elem)})
	case envelope.Map:
		return envelope.Null()
	case envelope.Float:
		return envelope.FloatValue(1.5)
	case envelope.Text, envelope.Bytes, envelope.Decimal:
		return envelope.StringValue("1")
	case envelope.Time, envelope.ZonedTime:
		return envelope.TimeValue(probeSeconds%86400, 0, 0)
	case envelope.Timestamp, envelope.Instant:
		return envelope.TimeValue(probeSeconds, 0, 0)
	}
	return envelope.IntValue(1)
}
