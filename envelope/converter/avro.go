package converter

import (
	"context"
	"encoding/binary"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// AvroFrameLength is the length of Confluent's frame: a zero byte, then the schema ID.
const AvroFrameLength = 5

// avroConverter is Confluent's AvroConverter.
type avroConverter struct {
	baseConverter
	registry      registryClient
	writerSchemas envelope.BoundedCache[*envelope.Schema, *avroWriterSchema]
	externalTypes envelope.BoundedCache[uint32, *avroExternalType] // by ID
}

type avroWriterSchema struct {
	text string
	avro *avroType
}

type avroExternalType struct {
	ExternalType
	avro *avroType
}

func defineAvro(connectSchema *envelope.Schema, sanitizeNames bool) (*avroWriterSchema, error) {
	text, err := formatAvroSchema(connectSchema, sanitizeNames)
	if err != nil {
		return nil, err
	}
	t, err := parseAvro(text)
	return &avroWriterSchema{text, t}, err
}

func (c *avroConverter) NewWriter(
	ctx context.Context, topic string, connectSchema *envelope.Schema,
) (w Writer, err error) {
	writerSchema := c.writerSchemas.Get(connectSchema)
	if writerSchema == nil {
		writerSchema, err = defineAvro(connectSchema, c.Registry.SanitizeNames)
		if err != nil {
			return w, err
		}
		c.writerSchemas.Put(connectSchema, writerSchema)
	}
	subject, err := c.formatSubject(topic, connectSchema)
	if err != nil {
		return w, err
	}
	id, err := c.registry.registerSchema(ctx, subject, writerSchema.text)
	w = Writer{
		Prefix: binary.BigEndian.AppendUint32([]byte{0}, id), Append: writerSchema.avro.append, NullIsEmpty: true,
	}
	if connectSchema.Kind == envelope.Bytes {
		w.Append = appendRaw
	}
	return w, err
}

func (c *avroConverter) formatSubject(topic string, connectSchema *envelope.Schema) (string, error) {
	switch {
	case c.Registry.SubjectStrategy == SubjectByTopic:
		return topic + "-" + string(c.part), nil
	case connectSchema.Kind != envelope.Struct:
		return "", errs.ConverterTypeUnsupported.Errorf(
			"the subject name strategy requires the %s to be a struct, but the %s has type %s", c.part,
			c.part, connectSchema.Type).
			WithRemedy("use TopicNameStrategy for it")
	case c.Registry.SubjectStrategy == SubjectByRecord:
		return formatAvroFullName(connectSchema), nil
	default:
		return topic + "-" + formatAvroFullName(connectSchema), nil
	}
}

func splitAvroFrame(data []byte) (id uint32, datum []byte, err error) {
	if len(data) < AvroFrameLength || data[0] != 0 {
		return 0, nil, errs.RecordMalformed.Errorf(
			"the data does not start with Confluent's Avro frame, a zero byte and a schema ID")
	}
	return binary.BigEndian.Uint32(data[1:]), data[AvroFrameLength:], nil
}

// NewReader needs no registry, since it derives the Avro schema from the schema header.
func (c *avroConverter) NewReader(connectSchema *envelope.Schema, _ int) (ReadFunc, error) {
	writerSchema, err := defineAvro(connectSchema, true)
	if err != nil {
		return nil, err
	}
	return func(data []byte, a *envelope.Arena) (envelope.Value, error) {
		_, datum, err := splitAvroFrame(data)
		if err != nil {
			return envelope.Null(), err
		}
		return writerSchema.avro.read(datum, a)
	}, nil
}

func (c *avroConverter) Read(
	ctx context.Context, _ string, data []byte, a *envelope.Arena,
) (envelope.Value, *ExternalType, error) {
	id, datum, err := splitAvroFrame(data)
	if err != nil {
		return envelope.Null(), nil, err
	}
	externalType := c.externalTypes.Get(id)
	if externalType == nil {
		externalType, err = c.fetchExternalType(ctx, id, a)
		if err != nil {
			return envelope.Null(), nil, err
		}
		c.externalTypes.Put(id, externalType)
	}
	w, err := externalType.avro.read(datum, a)
	return w, &externalType.ExternalType, err
}

func (c *avroConverter) fetchExternalType(
	ctx context.Context, id uint32, a *envelope.Arena,
) (*avroExternalType, error) {
	texts, err := c.registry.fetchSchemas(ctx, id)
	if err != nil {
		return nil, err
	}
	t, err := parseAvro(texts...)
	if err != nil {
		return nil, err
	}
	externalType, err := c.resolveConnectSchema(t.schema, a)
	return &avroExternalType{externalType, t}, err
}
