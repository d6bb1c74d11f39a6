package converter

import (
	"context"
	"encoding/base64"
	"strconv"
	"unicode/utf8"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
)

// rawConverter is Kafka Connect's StringConverter or ByteArrayConverter.
type rawConverter struct {
	baseConverter
	kind         envelope.Kind
	externalType ExternalType
}

func newRawConverter(base baseConverter) *rawConverter {
	s := envelope.NewOptionalField("", envelope.TypeBytes).Schema
	if base.Kind == String {
		s = envelope.NewOptionalField("", envelope.TypeString).Schema
	}
	return &rawConverter{base, s.Kind, ExternalType{Codec: &connect.Codec{Schema: s, ModelSchema: s, IsIdentity: true}}}
}

func (c *rawConverter) NewWriter(_ context.Context, _ string, connectSchema *envelope.Schema) (Writer, error) {
	if c.kind == envelope.Bytes && connectSchema.Kind != envelope.Bytes {
		return Writer{}, errs.ConverterTypeUnsupported.Errorf(
			"ByteArrayConverter writes only bytes, but the %s has type %s", c.part,
			connectSchema.Type).
			WithRemedy("set %s.converter to JsonConverter, or extract one bytea field with ExtractField", c.part)
	}
	w := Writer{NullIsEmpty: true}
	w.Append = func(dst []byte, w envelope.Value) ([]byte, error) {
		return appendJavaString(dst, connectSchema, w), nil
	}
	if connectSchema.Kind == c.kind {
		w.Append = appendRaw
	}
	return w, nil
}

func appendRaw(dst []byte, w envelope.Value) ([]byte, error) { return append(dst, w.Bytes()...), nil }

func (c *rawConverter) NewReader(*envelope.Schema, int) (ReadFunc, error) { return c.readRaw, nil }

func (c *rawConverter) readRaw(data []byte, _ *envelope.Arena) (envelope.Value, error) {
	if c.kind == envelope.Text && !utf8.Valid(data) {
		return envelope.Null(), errs.RecordMalformed.Errorf("the data is not valid UTF-8").
			WithRemedy("for binary data, set %s.converter to ByteArrayConverter", c.part)
	}
	return envelope.BytesValue(data), nil
}

func (c *rawConverter) Read(
	_ context.Context, _ string, data []byte, a *envelope.Arena,
) (envelope.Value, *ExternalType, error) {
	w, err := c.readRaw(data, a)
	return w, &c.externalType, err
}

// appendJavaString writes a value in Connect's representation as Java's toString does, such as Struct{id=1}. Bytes, for
// which Java gives an address, are base64.
func appendJavaString(dst []byte, connectSchema *envelope.Schema, w envelope.Value) []byte {
	switch {
	case w.IsNull():
		return append(dst, "null"...)
	case connectSchema.Kind == envelope.Bool:
		return strconv.AppendBool(dst, w.Bool())
	case connectSchema.Kind == envelope.Int:
		return strconv.AppendInt(dst, w.Int(), 10)
	case connectSchema.Kind == envelope.Float:
		return appendJavaFloat(dst, w.Float(), connectSchema.Type.FloatBits())
	case connectSchema.Kind == envelope.Text:
		return append(dst, w.Bytes()...)
	case connectSchema.Kind == envelope.Bytes:
		if connectSchema.Name == envelope.NameConnectDecimal {
			scale, _ := connect.GetDecimalScale(connectSchema)
			return connect.AppendJavaDecimal(dst, w.Bytes(), scale)
		}
		return base64.StdEncoding.AppendEncode(dst, w.Bytes())
	case connectSchema.Kind == envelope.Struct:
		return appendJavaStruct(dst, connectSchema.Fields, w.Items())
	default:
		return appendJavaCollection(dst, connectSchema, w.Items())
	}
}

func appendJavaStruct(dst []byte, fields []envelope.Field, items []envelope.Value) []byte {
	dst = append(dst, "Struct{"...)
	start := len(dst)
	for i, item := range items {
		if !item.IsNull() {
			dst = append(append(pgtext.AppendSeparator(dst, len(dst)-start, ','), fields[i].Name...), '=')
			dst = appendJavaString(dst, fields[i].Schema, item)
		}
	}
	return append(dst, '}')
}

func appendJavaCollection(dst []byte, connectSchema *envelope.Schema, items []envelope.Value) []byte {
	brackets := "[]"
	if connectSchema.Kind == envelope.Map {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for i := 0; i < len(items); i++ {
		if i > 0 {
			dst = append(dst, ", "...)
		}
		if connectSchema.Kind == envelope.Map {
			dst = append(appendJavaString(dst, connectSchema.Keys, items[i]), '=')
			i++
		}
		dst = appendJavaString(dst, connectSchema.Elem, items[i])
	}
	return append(dst, brackets[1])
}
