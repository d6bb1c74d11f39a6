package wire

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
)

// externalPlan derives from an external producer's values the metadata of walclock's headers. The index of a missing
// field is -1.
type externalPlan struct {
	valueCodec                       *connect.Codec
	isEnvelope                       bool
	beforeIndex, afterIndex, opIndex int
	sourceIndex                      int
	// The indexes in the source block.
	nameIndex, dbIndex, schemaIndex, tableIndex, microsIndex, millisIndex int
	// nonKeyIndexes lists the indexes in before of the columns that are not in the key.
	nonKeyIndexes []int
}

func newExternalPlan(schema *envelope.RecordSchema, value *connect.Codec) externalPlan {
	p := externalPlan{
		valueCodec: value, opIndex: schema.Value.FieldIndex("op"), sourceIndex: schema.Value.FieldIndex("source"),
	}
	p.beforeIndex, p.afterIndex, p.isEnvelope = schema.FindImageIndexes()
	if !p.isEnvelope {
		return p
	}
	var source *envelope.Schema
	if p.sourceIndex >= 0 {
		source = schema.Value.Fields[p.sourceIndex].Schema
	}
	p.nameIndex = source.FieldIndex("name")
	p.dbIndex = source.FieldIndex("db")
	p.schemaIndex = source.FieldIndex("schema")
	p.tableIndex = source.FieldIndex("table")
	p.microsIndex = source.FieldIndex("ts_us")
	p.millisIndex = source.FieldIndex("ts_ms")
	if schema.Key != nil && schema.Key.Kind == envelope.Struct {
		for i, field := range schema.Value.Fields[p.beforeIndex].Schema.Fields {
			if schema.Key.FieldIndex(field.Name) < 0 {
				p.nonKeyIndexes = append(p.nonKeyIndexes, i)
			}
		}
	}
	return p
}

// readExternal sets the metadata of a record without walclock's headers, from its value in Connect's representation.
func (d *Decoder) readExternal(topic *topicState, key schemaKey, in *kgo.Record, r *envelope.Record) {
	r.TimeMicros = r.Coordinates.TimestampMillis * 1000
	r.IsTombstone = in.Value == nil
	last := topic.schema
	if last != nil && last.key.plan == nil {
		// A missing key or value has no type, so a tombstone takes the table of the delete that precedes it.
		if key.externalTypes[1] == nil && key.externalTypes[0] == last.key.externalTypes[0] {
			key.externalTypes[1] = last.key.externalTypes[1]
		}
		if key.externalTypes[1] == last.key.externalTypes[1] {
			key.table = last.key.table
		}
	}
	schema := d.getSchema(topic, key)
	value := d.roots[1]
	switch {
	case !value.HasItems():
	case schema.isEnvelope:
		source := envelope.ItemAt(value, schema.sourceIndex)
		key.table = schema.readTable(source)
		schema = d.getSchema(topic, key)
		schema.readEnvelope(value, source, r, &d.overrides)
	default:
		d.overrides.findUnchanged(schema.valueCodec, value)
	}
	r.Schema = &schema.RecordSchema
}

func (p *externalPlan) readTable(source envelope.Value) envelope.Table {
	text := func(index int) string { return envelope.BorrowString(envelope.ItemAt(source, index).Bytes()) }
	// MySQL's databases are its schemas.
	return envelope.Table{
		Source:   text(p.nameIndex),
		Database: text(p.dbIndex),
		Schema:   cmp.Or(text(p.schemaIndex), text(p.dbIndex)),
		Name:     text(p.tableIndex),
	}
}

func (p *externalPlan) readEnvelope(value, source envelope.Value, r *envelope.Record, overrides *overrideList) {
	if op := envelope.ItemAt(value, p.opIndex).Bytes(); len(op) == 1 {
		switch envelope.Op(op[0]) {
		case envelope.OpRead, envelope.OpCreate, envelope.OpUpdate, envelope.OpDelete, envelope.OpTruncate:
			r.Op = envelope.Op(op[0])
		}
	}
	if micros := envelope.ItemAt(source, p.microsIndex); micros.State() == envelope.StateNumber {
		r.TimeMicros = micros.Int()
	} else if millis := envelope.ItemAt(source, p.millisIndex); millis.State() == envelope.StateNumber {
		r.TimeMicros = millis.Int() * 1000
	}
	if r.Op != envelope.OpRead {
		overrides.findUnchanged(p.valueCodec.Items[p.afterIndex], envelope.ItemAt(value, p.afterIndex))
	}
	row := p.valueCodec.Items[p.beforeIndex]
	before := envelope.ItemAt(value, p.beforeIndex).Items()
	if len(before) == 0 || !p.isKeyOnly(row, before) {
		overrides.findUnchanged(row, envelope.ItemAt(value, p.beforeIndex))
		return
	}
	for _, i := range p.nonKeyIndexes {
		overrides.replace(&before[i], envelope.Absent())
	}
}

// isKeyOnly reports whether every non-key column of an old row has Debezium's fallback value. A full row that matches
// by coincidence is still identified by its key.
func (p *externalPlan) isKeyOnly(row *connect.Codec, before []envelope.Value) bool {
	for _, i := range p.nonKeyIndexes {
		column := row.Items[i]
		connectValue := before[i]
		if !connectValue.IsNull() && !connectValue.Equal(column.Schema.Default) &&
			!connectValue.Equal(column.Fallback) && !isFallbackValue(connectValue) {
			return false
		}
	}
	return len(p.nonKeyIndexes) > 0
}

// isFallbackValue recognizes a fallback value without its schema: zero or empty, a decimal zero in base64, the epoch,
// or a struct of those.
func isFallbackValue(connectValue envelope.Value) bool {
	switch string(connectValue.Bytes()) {
	case "AA==", "{}", "1970-01-01T00:00:00.000000Z", "1970-01-01T00:00:00.000Z", "1970-01-01T00:00:00Z":
		return true
	default:
		return connectValue.Int() == 0 ||
			connectValue.HasItems() &&
				!slices.ContainsFunc(connectValue.Items(), func(item envelope.Value) bool {
					return !isFallbackValue(item)
				})
	}
}

// findUnchanged finds the columns of a row that hold Debezium's placeholder.
func (p *overrideList) findUnchanged(row *connect.Codec, connectValue envelope.Value) {
	if row.ModelSchema.Kind != envelope.Struct {
		return
	}
	items := connectValue.Items()
	for i, item := range items {
		if placeholder := row.Items[i].Placeholder; item.Int() == placeholder.Int() && placeholder.HasData() &&
			item.Equal(placeholder) {
			p.replace(&items[i], envelope.Unchanged())
		}
	}
}
