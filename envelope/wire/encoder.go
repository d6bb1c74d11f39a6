package wire

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/converter"
)

// maxScratchBytes is the capacity above which a buffer is released, so that one large row does not stay resident.
const maxScratchBytes = 1 << 20

// Encoder turns records into Kafka's. It is not safe for concurrent use.
type Encoder struct {
	formats    converter.Formats
	logTopic   string
	converters [2]converter.Converter
	plans      *envelope.PlanCache[*encodePlan]
	codecs     envelope.BoundedCache[*envelope.Schema, *connect.Codec] // shared by the many topics of a routed table
	ctx        context.Context                                         // of the call that is compiling a plan
	mapper     connect.Mapper
	scratch    []byte
}

type encodePlan struct {
	parts  [2]partEncoder
	header []byte
}

type partEncoder struct {
	codec *connect.Codec // nil when the records have none
	converter.Writer
}

// NewEncoder returns an encoder whose records name the commit log that lists them. logTopic may be empty.
func NewEncoder(formats converter.Formats, logTopic string) *Encoder {
	e := &Encoder{formats: formats, logTopic: logTopic, mapper: connect.Mapper{Arena: new(envelope.Arena)}}
	e.converters = [2]converter.Converter{converter.New(formats, 0), converter.New(formats, 1)}
	e.plans = envelope.NewPlanCache(e.compilePlan)
	return e
}

func (e *Encoder) compilePlan(schema *envelope.RecordSchema) (*encodePlan, error) {
	d, codecs, err := e.newDescriptor(schema)
	if err != nil {
		return nil, err
	}
	plan := &encodePlan{}
	for i, codec := range codecs {
		if codec == nil {
			continue
		}
		w, err := e.converters[i].NewWriter(e.ctx, schema.Topic, codec.Schema)
		if err != nil {
			return nil, err
		}
		plan.parts[i] = partEncoder{codec, w}
		d.parts[i].prefixLength = len(w.Prefix)
	}
	plan.header = formatSchemaHeader(schema.Topic, e.logTopic, d.marshal())
	return plan, nil
}

func (e *Encoder) newDescriptor(
	schema *envelope.RecordSchema,
) (d schemaDescriptor, codecs [2]*connect.Codec, err error) {
	d = schemaDescriptor{isRouted: schema.IsRouted, isSchemaless: schema.IsSchemaless, table: schema.Table}
	for i, s := range [...]*envelope.Schema{schema.Key, schema.Value} {
		if s == nil {
			continue
		}
		codecs[i] = e.codecs.Get(s)
		if codecs[i] == nil {
			codecs[i], err = connect.NewCodec(s)
			if err != nil {
				return d, codecs, err
			}
			e.codecs.Put(s, codecs[i])
		}
		d.parts[i] = partDescriptor{schema: s, converter: e.formats.ForPart(i).Kind}
	}
	return d, codecs, nil
}

// Encode sets the topic, key, value and headers of out, and reuses the capacity of its headers. The bytes come from a
// or are constant, so they outlive r. Only an unavailable schema registry causes a retryable error.
func (e *Encoder) Encode(ctx context.Context, r *envelope.Record, out *kgo.Record, a *envelope.Arena) error {
	e.ctx = ctx
	plan, err := e.plans.Get(r.Schema)
	if err != nil {
		return r.WithRecordContext(err)
	}
	e.mapper.Arena.Reset()
	e.mapper.Overrides.Reset()
	out.Topic = r.Schema.Topic
	out.Key = nil
	out.Value = nil
	if !r.Key.IsNull() {
		out.Key, err = e.encodePart(plan, 0, r.Key, a)
	}
	if !r.IsTombstone && err == nil {
		out.Value, err = e.encodePart(plan, 1, r.Value, a)
	}
	if err != nil {
		return r.WithRecordContext(err)
	}
	out.Headers = out.Headers[:0]
	for _, h := range r.Headers {
		if h.Value != nil {
			h.Value = a.Copy(h.Value)
		}
		out.Headers = append(out.Headers, kgo.RecordHeader(h))
	}
	out.Headers = append(out.Headers, kgo.RecordHeader{Key: SchemaHeader, Value: plan.header},
		kgo.RecordHeader{Key: EventHeader, Value: e.encodeEventHeader(r, a)})
	if cap(e.scratch) > maxScratchBytes {
		e.scratch = nil
		e.mapper.Overrides.Bytes = nil
	}
	return nil
}

func (e *Encoder) encodePart(plan *encodePlan, index int, v envelope.Value, a *envelope.Arena) ([]byte, error) {
	part := &plan.parts[index]
	if part.codec == nil {
		return nil, nil
	}
	e.mapper.FillDefaults = e.formats.ForPart(index).ReplaceNullWithDefault
	w := e.mapper.ToConnect(part.codec, v, index)
	if w.IsNull() && part.NullIsEmpty {
		return nil, nil
	}
	body, err := part.Append(e.scratch[:0], w)
	if err != nil {
		return nil, err
	}
	e.scratch = body
	out := a.Bytes(len(part.Prefix) + len(body))
	copy(out[copy(out, part.Prefix):], body)
	return out, nil
}

func (e *Encoder) encodeEventHeader(r *envelope.Record, a *envelope.Arena) []byte {
	e.scratch = append(appendEvent(e.scratch[:0], r), e.mapper.Overrides.Bytes...)
	out := a.Bytes(len(headerPrefix) + headerEncoding.EncodedLen(len(e.scratch)))
	headerEncoding.Encode(out[copy(out, headerPrefix):], e.scratch)
	return out
}

// EncodeControlEvent returns a control event as the commit log stores it. It needs no schema registry.
func (e *Encoder) EncodeControlEvent(r *envelope.Record) (ControlEvent, error) {
	d, _, err := e.newDescriptor(r.Schema)
	if err != nil {
		return ControlEvent{}, r.WithRecordContext(err)
	}
	return ControlEvent{
		Op: r.Op, Position: r.Position, TimeMicros: r.TimeMicros, Topic: r.Schema.Topic, Schema: d.marshal(),
		Attnums: r.Attnums, ColumnNames: r.ColumnNames,
		SnapshotCause: r.SnapshotCause,
		Retained:      r.Retained, Archive: r.Archive,
	}, nil
}
