package converter

import (
	"encoding/base64"
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/internal/jsonstring"
	"github.com/walclock/walclock/envelope/pgtext"
)

// jsonType is how JsonConverter writes and reads the values of one schema in Connect's representation. Writing a struct
// changes it, so each writer has its own.
type jsonType struct {
	schema  *envelope.Schema
	kind    jsonKind
	bitSize int // the bits of a number
	scale   int // of a decimal

	fields     []jsonField
	fieldIndex map[string]int
	keys, elem *jsonType
}

type jsonField struct {
	// prefix is the text between the previous value and this one: {"name": or ,"name":
	prefix string
	*jsonType
	// lastValue is the last NULL, integer or constant that was written, and lastText its encoding with the prefix. A
	// table's names and a transaction's timestamps repeat on every row.
	lastValue envelope.Value
	lastText  []byte
}

type jsonKind uint8

const (
	jsonBool jsonKind = iota
	jsonInt
	jsonFloat
	jsonString
	jsonBytes
	jsonDecimalBytes
	jsonDecimalNumber
	jsonArray
	jsonObjectMap
	jsonPairsMap
	jsonStruct

	// The forms that only inference gives, and that are only read.
	jsonDigits  // a number that neither an int64 nor a float64 holds, as a Decimal
	jsonRaw     // any value, as its JSON text
	jsonUntyped // only null
)

func newJSONType(s *envelope.Schema, numericDecimals bool) *jsonType {
	t := &jsonType{schema: s}
	switch s.Kind {
	case envelope.Bool:
		t.kind = jsonBool
	case envelope.Int:
		t.kind = jsonInt
		t.bitSize = s.Type.IntBits()
	case envelope.Float:
		t.kind = jsonFloat
		t.bitSize = s.Type.FloatBits()
	case envelope.Text:
		t.kind = jsonString
	case envelope.Bytes:
		t.kind = jsonBytes
		if scale, ok := connect.GetDecimalScale(s); ok && s.Name == envelope.NameConnectDecimal {
			t.kind = jsonDecimalBytes
			t.scale = scale
			if numericDecimals {
				t.kind = jsonDecimalNumber
			}
		}
	case envelope.Array:
		t.kind = jsonArray
		t.elem = newJSONType(s.Elem, numericDecimals)
	case envelope.Map:
		t.kind = jsonPairsMap
		t.keys = newJSONType(s.Keys, numericDecimals)
		t.elem = newJSONType(s.Elem, numericDecimals)
		if s.Keys.Kind == envelope.Text {
			t.kind = jsonObjectMap
		}
	case envelope.Struct:
		t.kind = jsonStruct
		for _, field := range s.Fields {
			t.addField(field.Name, newJSONType(field.Schema, numericDecimals))
		}
	}
	return t
}

func (t *jsonType) addField(name string, field *jsonType) {
	prefix := []byte{','}
	if len(t.fields) == 0 {
		prefix[0] = '{'
		t.fieldIndex = map[string]int{}
	}
	t.fieldIndex[name] = len(t.fields)
	text := string(jsonstring.AppendQuoted(prefix, []byte(name))) + ":"
	t.fields = append(t.fields, jsonField{prefix: text, jsonType: field, lastText: []byte(text + "null")})
}

func (t *jsonType) append(dst []byte, w envelope.Value) []byte {
	if w.IsNull() {
		return append(dst, "null"...)
	}
	switch t.kind {
	case jsonBool:
		return strconv.AppendBool(dst, w.Bool())
	case jsonInt:
		return strconv.AppendInt(dst, w.Int(), 10)
	case jsonFloat:
		if name := pgtext.FormatSpecialFloat(w.Float()); name != "" {
			return append(append(append(dst, '"'), name...), '"')
		}
		return appendJavaFloat(dst, w.Float(), t.bitSize)
	case jsonString:
		return jsonstring.AppendQuoted(dst, w.Bytes())
	case jsonBytes, jsonDecimalBytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), w.Bytes()), '"')
	case jsonDecimalNumber:
		return connect.AppendJavaDecimal(dst, w.Bytes(), t.scale)
	case jsonStruct:
		return t.appendStruct(dst, w.Items())
	case jsonArray:
		dst = append(dst, '[')
		for i, item := range w.Items() {
			dst = t.elem.append(pgtext.AppendSeparator(dst, i, ','), item)
		}
		return append(dst, ']')
	default:
		return t.appendMap(dst, w.Items())
	}
}

func (t *jsonType) appendStruct(dst []byte, items []envelope.Value) []byte {
	if len(t.fields) == 0 {
		return append(dst, "{}"...)
	}
	for i, w := range items[:len(t.fields)] {
		switch field := &t.fields[i]; {
		case w == field.lastValue:
			dst = append(dst, field.lastText...)
		case field.kind == jsonInt, field.kind == jsonString && w.IsConstant():
			field.lastText = field.append(field.lastText[:len(field.prefix)], w)
			field.lastValue = w
			dst = append(dst, field.lastText...)
		case field.kind == jsonString && w.HasData():
			dst = jsonstring.AppendQuoted(append(dst, field.prefix...), w.Bytes())
		default:
			dst = field.append(append(dst, field.prefix...), w)
		}
	}
	return append(dst, '}')
}

func (t *jsonType) appendMap(dst []byte, items []envelope.Value) []byte {
	if t.kind == jsonObjectMap {
		dst = append(dst, '{')
		for i := 0; i < len(items); i += 2 {
			dst = jsonstring.AppendQuoted(pgtext.AppendSeparator(dst, i, ','), items[i].Bytes())
			dst = t.elem.append(append(dst, ':'), items[i+1])
		}
		return append(dst, '}')
	}
	dst = append(dst, '[')
	for i := 0; i < len(items); i += 2 {
		dst = t.keys.append(append(pgtext.AppendSeparator(dst, i, ','), '['), items[i])
		dst = append(t.elem.append(append(dst, ','), items[i+1]), ']')
	}
	return append(dst, ']')
}
