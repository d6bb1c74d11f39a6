package smt

import (
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/transform"
)

// InsertField adds a record's metadata, or a constant, to a struct.
type InsertField struct {
	RecordPart
	Topic, Partition, Offset, Timestamp, Static InsertedField
	StaticValue                                 string
}

// InsertedField names a new field. The field is omitted if Name is empty.
type InsertedField struct {
	Name     string
	Required bool
}

type insertion struct {
	InsertedField
	schema   *envelope.Schema
	getValue func(*envelope.Record) envelope.Value
	index    int
}

func (x *InsertField) listInsertions() []insertion {
	str := envelope.NewSchema(envelope.TypeString, "")
	return []insertion{
		{
			InsertedField: x.Topic,
			schema:        str,
			getValue:      func(r *envelope.Record) envelope.Value { return envelope.StringValue(r.Schema.Topic) },
		},
		{InsertedField: x.Partition,
			schema: envelope.NewSchema(envelope.TypeInt32, ""),
			getValue: func(r *envelope.Record) envelope.Value {
				return nullUnlessFromKafka(r, int64(r.Coordinates.Partition))
			}},
		{InsertedField: x.Offset,
			schema: envelope.NewSchema(envelope.TypeInt64, ""),
			getValue: func(r *envelope.Record) envelope.Value {
				return nullUnlessFromKafka(r, int64(r.Coordinates.Offset))
			}},
		{
			InsertedField: x.Timestamp,
			schema:        envelope.NewSchema(envelope.TypeInt64, envelope.NameConnectTimestamp),
			getValue:      getRecordTimestamp,
		},
		{
			InsertedField: x.Static,
			schema:        str,
			getValue:      func(*envelope.Record) envelope.Value { return envelope.StringValue(x.StaticValue) },
		},
	}
}

func nullUnlessFromKafka(r *envelope.Record, n int64) envelope.Value {
	if r.Coordinates.Topic == "" {
		return envelope.Null()
	}
	return envelope.IntValue(n)
}

// getRecordTimestamp returns the Kafka record's time, or the commit time of a record that has not been in Kafka.
func getRecordTimestamp(r *envelope.Record) envelope.Value {
	millis := r.Coordinates.TimestampMillis
	if r.Coordinates.Topic == "" {
		millis = tz.FloorDiv(r.TimeMicros, 1e3)
	}
	return envelope.EpochValue(millis, 1e3)
}

// Plan implements [transform.Step].
func (x *InsertField) Plan(run *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	return x.plan(run, in, nil, func(s *envelope.Schema) (edit, error) {
		if err := transform.RequireStruct(s); err != nil {
			return edit{}, err
		}
		out := s.Clone()
		var insertions []insertion
		for _, next := range x.listInsertions() {
			if next.Name == "" {
				continue
			}
			field := envelope.Field{Name: next.Name, Schema: next.schema}
			if !next.Required {
				field.Schema = transform.MakeOptional(field.Schema)
			}
			if next.Name == x.Static.Name || next.Name == x.Topic.Name {
				getKeyState(run).constantSchemas[field.Schema] = true
			}
			next.index = out.FieldIndex(next.Name)
			switch {
			case next.index < 0:
				next.index = len(out.Fields)
				out.Fields = append(out.Fields, field)
			case in.IsSchemaless:
				out.Fields[next.index] = field
			default:
				return edit{}, transform.NewDuplicateFieldError(next.Name)
			}
			insertions = append(insertions, next)
		}
		return edit{
			schema: out, isRequired: true, apply: func(r *envelope.Record, v envelope.Value) (envelope.Value, error) {
				items := transform.WidenValue(run, v.Items(), len(out.Fields))
				for _, next := range insertions {
					items[next.index] = next.getValue(r)
					if items[next.index].IsNull() && next.Required {
						return v, errs.TransformValueMissing.Errorf("InsertField requires the partition or offset of " +
							"a record that has not been in Kafka").
							WithColumn(next.Name).
							WithRemedy("remove the ! from the field's name")
					}
				}
				return envelope.ItemsValue(items), nil
			},
		}, nil
	})
}
