package converter

import (
	"bytes"
	"context"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/internal/bincodec"
	"github.com/walclock/walclock/internal/errs"
)

const (
	jsonSchemaPrefix  = `{"schema":`
	jsonPayloadPrefix = `,"payload":`
)

// jsonConverter is Kafka Connect's JsonConverter.
type jsonConverter struct {
	baseConverter
	reader jsonReader
	// by schema text, or by the encoding of an inferred schema
	types           envelope.BoundedCache[string, *jsonExternalType]
	lastTypeByTopic envelope.BoundedCache[string, *jsonExternalType] // by topic
}

// jsonExternalType is one type of external producers' keys or values.
type jsonExternalType struct {
	ExternalType
	json *jsonType
	// prefix is the text before the payload, as JsonConverter writes it.
	prefix   string
	inferred *inferredType
}

func (c *jsonConverter) NewWriter(_ context.Context, _ string, connectSchema *envelope.Schema) (Writer, error) {
	t := newJSONType(connectSchema, c.NumericDecimals)
	w := Writer{Append: func(dst []byte, w envelope.Value) ([]byte, error) { return t.append(dst, w), nil }}
	if c.SchemasEnabled {
		w.Prefix = append(appendJSONSchema([]byte(jsonSchemaPrefix), connectSchema, c.NumericDecimals),
			"}"+jsonPayloadPrefix...)
		w.Append = func(dst []byte, w envelope.Value) ([]byte, error) { return append(t.append(dst, w), '}'), nil }
	}
	return w, nil
}

func (c *jsonConverter) resetReader(data []byte, a *envelope.Arena) *jsonReader {
	c.reader = jsonReader{scanner: jsonScanner{data: data, arena: a}, itemStack: c.reader.itemStack}
	return &c.reader
}

func (c *jsonConverter) NewReader(connectSchema *envelope.Schema, prefixLength int) (ReadFunc, error) {
	t := newJSONType(connectSchema, false)
	return func(data []byte, a *envelope.Arena) (envelope.Value, error) {
		r := c.resetReader(data, a)
		r.scanner.offset = min(prefixLength, len(data))
		w := r.readValue(t)
		if prefixLength > 0 {
			r.scanner.expect('}')
		}
		return w, r.scanner.finish()
	}, nil
}

func (c *jsonConverter) Read(
	_ context.Context, topic string, data []byte, a *envelope.Arena,
) (envelope.Value, *ExternalType, error) {
	read := c.readSchemaless
	if c.SchemasEnabled {
		read = c.readWithSchema
	}
	previous := c.lastTypeByTopic.Get(topic)
	w, externalType, err := read(previous, data, a)
	if err != nil || externalType == nil {
		return envelope.Null(), nil, err
	}
	if externalType != previous {
		c.lastTypeByTopic.Put(topic, externalType)
	}
	return w, &externalType.ExternalType, nil
}

func (c *jsonConverter) readWithSchema(
	previous *jsonExternalType, data []byte, a *envelope.Arena,
) (envelope.Value, *jsonExternalType, error) {
	r := c.resetReader(data, a)
	if previous != nil && previous.prefix != "" && r.scanner.acceptText(previous.prefix) {
		w := r.readValue(previous.json)
		r.scanner.expect('}')
		return w, previous, r.scanner.finish()
	}
	schema, payload, err := c.splitEnvelope(r)
	if err != nil {
		return envelope.Null(), nil, err
	}
	if string(schema) == "null" {
		return c.readSchemaless(previous, payload, a)
	}
	externalType := c.types.Get(string(schema))
	if externalType == nil {
		externalType, err = c.parseExternalType(schema, a)
		if err != nil {
			return envelope.Null(), nil, err
		}
		c.types.PutWithSchema(string(schema), externalType,
			&envelope.RecordSchema{Value: externalType.Codec.ModelSchema})
	}
	w, err := c.resetReader(payload, a).readDocument(externalType.json)
	return w, externalType, err
}

// splitEnvelope returns the texts of the only two members that a record with a schema has.
func (c *jsonConverter) splitEnvelope(r *jsonReader) (schema, payload []byte, err error) {
	hasOtherMembers := r.scanner.peek() != '{'
	for i := 0; !hasOtherMembers && r.scanner.nextItem(i, '{', '}'); i++ {
		name := r.scanner.scanName()
		text := r.scanner.skipValue(0)
		switch string(name) {
		case "schema":
			schema = text
		case "payload":
			payload = text
		default:
			hasOtherMembers = true
		}
	}
	if r.scanner.firstErr == nil && (hasOtherMembers || schema == nil || payload == nil) {
		return nil, nil, errs.ConverterSchemasMismatch.Errorf(
			`the data is not a JSON object of "schema" and "payload"`).
			WithRemedy("for plain JSON, set %s.converter.schemas.enable=false", c.part)
	}
	return schema, payload, r.scanner.finish()
}

func (c *jsonConverter) parseExternalType(text []byte, a *envelope.Arena) (*jsonExternalType, error) {
	if len(text) > envelope.MaxSchemaBytes {
		return nil, envelope.NewSchemaSizeError()
	}
	r := c.resetReader(text, a)
	connectSchema := r.readSchema(0).Schema
	if r.scanner.firstErr != nil {
		return nil, r.scanner.firstErr
	}
	externalType, err := c.resolveConnectSchema(connectSchema, a)
	if err != nil {
		return nil, err
	}
	return &jsonExternalType{
		ExternalType: externalType,
		json:         newJSONType(connectSchema, false),
		prefix:       jsonSchemaPrefix + string(text) + jsonPayloadPrefix,
	}, nil
}

func (c *jsonConverter) readSchemaless(
	previous *jsonExternalType, data []byte, a *envelope.Arena,
) (envelope.Value, *jsonExternalType, error) {
	var previousType *inferredType
	if previous != nil && previous.inferred != nil {
		r := c.resetReader(data, a)
		r.isStrict = true
		if w, err := r.readDocument(previous.json); err == nil {
			return w, previous, nil
		}
		previousType = previous.inferred
	}
	r := c.resetReader(data, a)
	t := inferType(&r.scanner, 0)
	if err := r.scanner.finish(); err != nil || t.kind == jsonUntyped {
		return envelope.Null(), nil, err
	}
	if c.part != "" && len(t.names) == 2 && t.fields["payload"] != nil &&
		bytes.HasPrefix(data, []byte(jsonSchemaPrefix+`{"type":`)) {
		return envelope.Null(), nil, errs.ConverterSchemasMismatch.Errorf(
			"the JSON has a schema, but schemas are disabled").
			WithRemedy("set %s.converter.schemas.enable=true", c.part)
	}
	externalType, err := c.getInferredType(t.mergePreviousRecord(previousType))
	if err != nil {
		return envelope.Null(), nil, err
	}
	w, err := c.resetReader(data, a).readDocument(externalType.json)
	return w, externalType, err
}

func (c *jsonConverter) getInferredType(t *inferredType) (*jsonExternalType, error) {
	compiled := t.compile()
	key := bincodec.EncodeSchema(compiled.schema)
	if externalType := c.types.Get(key); externalType != nil {
		return externalType, nil
	}
	externalType, err := c.newExternalType(compiled.schema)
	if err != nil {
		return nil, err
	}
	externalType.IsSchemaless = true
	found := &jsonExternalType{ExternalType: externalType, json: compiled, inferred: t}
	c.types.PutWithSchema(key, found, &envelope.RecordSchema{Value: externalType.Codec.ModelSchema})
	return found, nil
}

// SchemalessReader reads JSON that has no schema. It gives one *Schema for each set of fields and types.
// It is not safe for concurrent use.
type SchemalessReader struct{ json jsonConverter }

// Read returns a value that borrows from data and a. The schema is nil for a JSON null. Its errors are fatal.
func (r *SchemalessReader) Read(data []byte, a *envelope.Arena) (*envelope.Schema, envelope.Value, error) {
	w, externalType, err := r.json.readSchemaless(r.json.lastTypeByTopic.Get(""), data, a)
	if err != nil || externalType == nil {
		return nil, envelope.Null(), err
	}
	r.json.lastTypeByTopic.Put("", externalType)
	return externalType.Codec.ModelSchema, w, nil
}
