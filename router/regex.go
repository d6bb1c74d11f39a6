package router

import (
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/transform"
	"github.com/walclock/walclock/transform/javaregexp"
)

// RegexRouter renames the topics that match a pattern.
type RegexRouter struct{ Topic *javaregexp.Rewrite }

// Plan implements [transform.Step].
func (x RegexRouter) Plan(_ *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	topic, matched, err := x.Topic.Apply(in.Topic)
	if err != nil {
		return transform.Plan{}, transform.NewRegexpTimeoutError(err)
	}
	if !matched {
		return transform.Plan{Schema: in}, nil
	}
	out := in.Clone()
	out.Topic = topic
	return transform.Plan{Schema: out}, nil
}

// ByLogicalTableRouter merges the topics of several tables, such as shards, and renames their schemas after the new
// topic.
type ByLogicalTableRouter struct {
	Topic *javaregexp.Rewrite
	// KeyField, unless empty, is added to the key, and holds the old topic as KeyValue rewrites it. KeyValue may be
	// nil.
	KeyField string
	KeyValue *javaregexp.Rewrite
	// AdjustName makes a schema's name valid for the converter.
	AdjustName func(string) string
}

// Plan implements [transform.Step].
func (b *ByLogicalTableRouter) Plan(run *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	topic, matched, err := b.Topic.Apply(in.Topic)
	if err != nil {
		return transform.Plan{}, transform.NewRegexpTimeoutError(err)
	}
	if !matched || topic == "" {
		return transform.Plan{Schema: in}, nil
	}
	out := transform.WithValueSchema(in, b.renameEnvelope(in, topic))
	out.Topic = topic
	if in.Key == nil {
		return transform.Plan{Schema: out}, nil
	}
	if !transform.IsStruct(in.Key) {
		return transform.Plan{}, errs.TransformNotStruct.Errorf("ByLogicalTableRouter needs a key that is a struct").
			WithRemedy("put it before the transform that replaces the key")
	}
	out.Key = b.renameSchema(in, in.Key, topic+".Key")
	if b.KeyField == "" {
		return transform.Plan{Schema: out}, nil
	}
	table := in.Topic
	if b.KeyValue != nil {
		table, _, err = b.KeyValue.Apply(in.Topic)
		if err != nil {
			return transform.Plan{}, transform.NewRegexpTimeoutError(err)
		}
	}
	err = transform.AddField(out.Key, envelope.Field{
		Name: b.KeyField, Schema: envelope.NewSchema(envelope.TypeString, ""),
	})
	return transform.Plan{Schema: out, Row: func(r *envelope.Record, emit transform.EmitFunc) error {
		if r.Key.HasItems() {
			key := transform.WidenValue(run, r.Key.Items(), len(out.Key.Fields))
			key[len(key)-1] = envelope.StringValue(table)
			r.Key = envelope.ItemsValue(key)
		}
		return emit(r)
	}}, err
}

func (b *ByLogicalTableRouter) renameEnvelope(in *envelope.RecordSchema, topic string) *envelope.Schema {
	beforeIndex, afterIndex, ok := in.FindImageIndexes()
	if !ok {
		return in.Value
	}
	value := b.renameSchema(in, in.Value, topic+".Envelope")
	before := value.Fields[beforeIndex].Schema
	after := value.Fields[afterIndex].Schema
	value.Fields[afterIndex].Schema = b.renameSchema(in, after, topic+".Value")
	value.Fields[beforeIndex].Schema = value.Fields[afterIndex].Schema
	if before != after {
		value.Fields[beforeIndex].Schema = b.renameSchema(in, before, topic+".Value")
	}
	return value
}

func (b *ByLogicalTableRouter) renameSchema(
	in *envelope.RecordSchema, s *envelope.Schema, name string,
) *envelope.Schema {
	s = s.Clone()
	if !in.IsSchemaless {
		s.Name = b.AdjustName(name)
	}
	return s
}
