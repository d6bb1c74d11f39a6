package wire

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/internal/bincodec"
	"github.com/walclock/walclock/internal/errs"
)

// Decoder decodes Kafka records from any producer. It is not safe for concurrent use.
type Decoder struct {
	formats    converter.Formats
	converters [2]converter.Converter
	topics     envelope.BoundedCache[string, *topicState]
	lastTopic  *topicState
	// by encoded descriptor, which the topics of a routed table share
	plans     envelope.BoundedCache[string, *decodePlan]
	schemas   envelope.BoundedCache[schemaKey, *decodedSchema]
	roots     [2]envelope.Value
	overrides overrideList
}

// topicState caches the header, plan and schema of a topic's last record, which the next one nearly always shares.
type topicState struct {
	name   string
	header []byte
	plan   *decodePlan // of header
	schema *decodedSchema
}

// decodePlan decodes the records of one schema descriptor.
type decodePlan struct {
	schemaDescriptor
	codecs    *connect.Codec // of a struct of the key and the value
	readers   [2]converter.ReadFunc
	hasReader [2]bool // false if the record part is read as external data
}

// schemaKey holds the inputs that determine a decodedSchema.
type schemaKey struct {
	topic         string
	plan          *decodePlan                // nil for an external producer's records
	externalTypes [2]*converter.ExternalType // of the record parts that the plan did not read
	table         envelope.Table             // from an external producer's source block
}

type decodedSchema struct {
	envelope.RecordSchema
	key schemaKey
	externalPlan
}

// NewDecoder returns a decoder of the given formats.
func NewDecoder(formats converter.Formats) *Decoder {
	return &Decoder{
		formats: formats, converters: [2]converter.Converter{converter.New(formats, 0), converter.New(formats, 1)},
	}
}

// stageError is the fatal error of a key or value that cannot be decoded.
type stageError struct {
	Stage envelope.Stage
	*errs.FatalError
}

func (e *stageError) Unwrap() error { return e.FatalError }

// IsBadRecord reports whether [Decoder.Decode] failed on the record's own bytes, so that the record may be
// dead-lettered. Any other fatal error, such as a registry's authentication failure, would also affect valid records.
func IsBadRecord(err error) bool {
	_, ok := errors.AsType[*stageError](err)
	return ok
}

// StageOf returns the stage at which [Decoder.Decode] failed.
func StageOf(err error) envelope.Stage {
	if e, ok := errors.AsType[*stageError](err); ok {
		return e.Stage
	}
	return envelope.StageValueConverter
}

// Decode overwrites r, which then borrows from in and a. Only an unavailable schema registry causes a retryable error.
func (d *Decoder) Decode(ctx context.Context, in *kgo.Record, r *envelope.Record, a *envelope.Arena) error {
	millis := in.Timestamp.UnixMilli()
	*r = envelope.Record{
		Headers: castHeaders(removeWalclockHeaders(in.Headers)),
		Coordinates: envelope.Coordinates{
			Topic: in.Topic, Partition: in.Partition, Offset: envelope.KafkaOffset(in.Offset), TimestampMillis: millis,
		},
	}
	if err := d.decode(ctx, in, r, a); err != nil {
		d.overrides = nil
		return r.WithRecordContext(err)
	}
	return nil
}

func (d *Decoder) decode(ctx context.Context, in *kgo.Record, r *envelope.Record, a *envelope.Arena) error {
	topic := d.getTopicState(in.Topic)
	schemaHeader, eventHeader := findHeaders(in.Headers)
	plan, err := d.getPlanForHeader(topic, schemaHeader, a)
	if err != nil {
		return err
	}
	var overrideReader bincodec.Reader
	if plan != nil {
		overrideReader, err = readEvent(eventHeader, r, a)
		if err != nil {
			return err
		}
	}
	key := schemaKey{topic: topic.name, plan: plan}
	data := [2][]byte{in.Key, in.Value}
	for i := range data {
		switch {
		case data[i] == nil:
			d.roots[i] = envelope.Null()
		case plan != nil && plan.hasReader[i]:
			d.roots[i], err = plan.readers[i](data[i], a)
		default:
			d.roots[i], key.externalTypes[i], err = d.converters[i].Read(ctx, topic.name, data[i], a)
		}
		if err != nil {
			return d.wrapReadError(i, data[i], err)
		}
	}
	if plan == nil {
		d.readExternal(topic, key, in, r)
	} else {
		r.Schema = &d.getSchema(topic, key).RecordSchema
		d.overrides.read(&overrideReader, plan.codecs, d.roots[:], plan.hasReader, a)
		if overrideReader.Failed {
			return newInvalidHeaderError()
		}
	}
	for i := range data {
		if err := d.convertFromConnect(i, topic.schema.key.getCodec(i), data[i], a); err != nil {
			return d.wrapReadError(i, nil, err)
		}
	}
	d.overrides.apply()
	r.Key = d.roots[0]
	r.Value = d.roots[1]
	return nil
}

func (d *Decoder) convertFromConnect(index int, codec *connect.Codec, data []byte, a *envelope.Arena) (err error) {
	if data == nil || codec == nil {
		return nil
	}
	budget := envelope.MaxDecodedBytes(data)
	withDefaults := d.formats.ForPart(index).ReplaceNullWithDefault
	if codec.HasCollections && codec.SubtractSize(budget, d.roots[index], withDefaults) < 0 {
		return envelope.NewValueSizeError()
	}
	if withDefaults {
		d.roots[index] = codec.FillDefaults(d.roots[index], a)
	}
	d.roots[index], err = codec.FromConnectWithLimit(d.roots[index], a, a.Size()+budget)
	return err
}

func (d *Decoder) getTopicState(name string) *topicState {
	if d.lastTopic == nil || d.lastTopic.name != name {
		d.lastTopic = d.topics.Get(name)
		if d.lastTopic == nil {
			d.lastTopic = &topicState{name: strings.Clone(name)}
			d.topics.Put(d.lastTopic.name, d.lastTopic)
		}
	}
	return d.lastTopic
}

// getPlanForHeader returns nil for an external producer's record.
func (d *Decoder) getPlanForHeader(topic *topicState, header []byte, a *envelope.Arena) (*decodePlan, error) {
	if header == nil {
		return nil, nil
	}
	if topic.header != nil && bytes.Equal(header, topic.header) {
		return topic.plan, nil
	}
	_, encoded, isOwnTopic, err := splitSchemaHeader(header, topic.name)
	var plan *decodePlan
	if isOwnTopic {
		descriptor, decodeErr := headerEncoding.AppendDecode(a.Bytes(len(encoded))[:0], encoded)
		if decodeErr != nil {
			return nil, newInvalidHeaderError()
		}
		plan, err = d.getPlan(descriptor, a)
	}
	if err == nil {
		topic.header = append(topic.header[:0], header...)
		topic.plan = plan
	}
	return plan, err
}

func (d *Decoder) getPlan(data []byte, a *envelope.Arena) (*decodePlan, error) {
	if plan := d.plans.Get(envelope.BorrowString(data)); plan != nil {
		return plan, nil
	}
	descriptor, err := parseSchemaDescriptor(data, a)
	if err != nil {
		return nil, err
	}
	plan := &decodePlan{
		schemaDescriptor: descriptor,
		codecs: &connect.Codec{
			ModelSchema: &envelope.Schema{Kind: envelope.Struct}, Items: make([]*connect.Codec, 2),
		},
	}
	for i, part := range descriptor.parts {
		if part.schema == nil {
			continue
		}
		plan.codecs.Items[i], err = connect.NewCodec(part.schema)
		if err != nil {
			return nil, err
		}
		plan.hasReader[i] = part.isReadableBy(d.formats.ForPart(i).Kind)
		if plan.hasReader[i] {
			plan.readers[i], err = d.converters[i].NewReader(plan.codecs.Items[i].Schema, part.prefixLength)
			if err != nil {
				return nil, err
			}
		}
	}
	d.plans.Put(string(data), plan)
	return plan, nil
}

// getCodec returns the codec of the key or the value, or nil if there is none.
func (k *schemaKey) getCodec(index int) *connect.Codec {
	switch {
	case k.externalTypes[index] != nil:
		return k.externalTypes[index].Codec
	case k.plan != nil && k.plan.hasReader[index]:
		return k.plan.codecs.Items[index]
	default:
		return nil
	}
}

func (k *schemaKey) getSchema(index int) *envelope.Schema {
	if codec := k.getCodec(index); codec != nil {
		return codec.ModelSchema
	}
	return nil
}

// getSchema returns the unique schema for key, and caches it in topic.
func (d *Decoder) getSchema(topic *topicState, key schemaKey) *decodedSchema {
	if topic.schema != nil && topic.schema.key == key {
		return topic.schema
	}
	topic.schema = d.schemas.Get(key)
	if topic.schema != nil {
		return topic.schema
	}
	t := &key.table
	t.Source = strings.Clone(t.Source)
	t.Database = strings.Clone(t.Database)
	t.Schema = strings.Clone(t.Schema)
	t.Name = strings.Clone(t.Name)
	topic.schema = newDecodedSchema(key)
	d.schemas.PutWithSchema(key, topic.schema, &topic.schema.RecordSchema)
	return topic.schema
}

func newDecodedSchema(key schemaKey) *decodedSchema {
	s := &decodedSchema{
		key: key, RecordSchema: envelope.RecordSchema{Topic: key.topic, Key: key.getSchema(0), Value: key.getSchema(1)},
	}
	if externalType := cmp.Or(key.externalTypes[1], key.externalTypes[0]); externalType != nil &&
		(key.externalTypes[1] != nil || s.Value == nil) {
		s.IsSchemaless = externalType.IsSchemaless
	}
	if key.plan != nil {
		s.IsRouted = key.plan.isRouted
		s.Table = key.plan.table
		s.IsSchemaless = s.IsSchemaless || key.plan.isSchemaless
		return s
	}
	if key.table.Name != "" {
		s.Table = &s.key.table
	}
	s.externalPlan = newExternalPlan(&s.RecordSchema, key.getCodec(1))
	return s
}

// wrapReadError adds the record part, and the setting that is the likely cause, to a fatal error.
func (d *Decoder) wrapReadError(index int, data []byte, err error) error {
	fatal, ok := errors.AsType[*errs.FatalError](err)
	if _, isSetupError := errors.AsType[converter.SetupError](err); !ok || isSetupError {
		return err
	}
	part := converter.RecordParts[index]
	converterKind := d.formats.ForPart(index).Kind
	fatal.Cause = "the " + string(part) + " cannot be read: " + fatal.Cause
	switch {
	case len(data) >= converter.AvroFrameLength && data[0] == 0 && converterKind != converter.Avro:
		fatal = fatal.WithRemedy("the data appears to be Avro: "+
			"set %s.converter=io.confluent.connect.avro.AvroConverter and "+
			"its schema.registry.url", part)
	case len(data) > 0 && data[0] == '{' && converterKind == converter.Avro:
		fatal = fatal.WithRemedy(
			"the data appears to be JSON: set %s.converter=org.apache.kafka.connect.json.JsonConverter",
			part)
	case len(data) > 0 && converterKind == converter.JSON &&
		bytes.IndexByte([]byte("{[\"-0123456789 \t\r\n"), data[0]) < 0:
		fatal = fatal.WithRemedy("for plain text, set %s.converter=org.apache.kafka.connect.storage.StringConverter",
			part)
	case fatal.Remedy == "":
		fatal = fatal.WithRemedy(
			"check that %s.converter is what the producer uses, or skip malformed records with errors.tolerance=all",
			part)
	}
	return &stageError{[...]envelope.Stage{envelope.StageKeyConverter, envelope.StageValueConverter}[index], fatal}
}

// DecodeControlEvent overwrites r with a control event of the commit log.
func (d *Decoder) DecodeControlEvent(event ControlEvent, r *envelope.Record) error {
	plan, err := d.getPlan(event.Schema, new(envelope.Arena))
	if err != nil {
		return err
	}
	topic := d.getTopicState(event.Topic)
	*r = envelope.Record{
		Schema:     &d.getSchema(topic, schemaKey{topic: topic.name, plan: plan}).RecordSchema,
		Op:         event.Op,
		Position:   event.Position,
		TimeMicros: event.TimeMicros,
	}
	r.Attnums = event.Attnums
	r.ColumnNames = event.ColumnNames
	r.SnapshotCause = event.SnapshotCause
	r.Retained = event.Retained
	r.Archive = event.Archive
	return nil
}
