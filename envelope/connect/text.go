package connect

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"math/bits"
	"strconv"
	"unicode/utf8"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
)

// newTextMapping returns the mapping for the types that are held as PostgreSQL's text and that Debezium gives another
// form.
func newTextMapping(s, connectSchema *envelope.Schema) scalarMapping {
	switch {
	case s.Type == envelope.TypeBoolean:
		return newRoundTripMapping(encodeBit, decodeBit)
	case s.Type == envelope.TypeBytes && s.Name == envelope.NameBits:
		return newBitsMapping(s)
	case s.Type == envelope.TypeInt64 && s.Name == envelope.NameMicroDuration:
		return newRoundTripMapping(encodeMicroDuration, decodeMicroDuration)
	case s.Type == envelope.TypeString && s.Name == envelope.NameInterval:
		return newRoundTripMapping(encodeISOInterval, decodeISOInterval)
	case s.Type == envelope.TypeString && s.Name == envelope.NameJSON:
		return newRoundTripMapping(encodeHStoreJSON, decodeHStoreJSON)
	case s.Type == envelope.TypeMap:
		connectSchema.Keys = hstoreSchema.Keys
		connectSchema.Elem = hstoreSchema.Elem
		return newRoundTripMapping(parseHStore, formatHStore)
	case s.Type == envelope.TypeStruct && s.Name != envelope.NameSparseVector:
		return newGeometryMapping(s, connectSchema)
	default:
		return newVectorMapping(s, connectSchema)
	}
}

// newBinaryMapping returns the mapping for binary.handling.mode: for bytea, and for the text of a type that Debezium
// does not map.
func newBinaryMapping(s *envelope.Schema) scalarMapping {
	encode := func(b []byte, _ *envelope.Arena) []byte { return b }
	decode := func(b []byte, _ *envelope.Arena) ([]byte, error) { return b, nil }
	encoding := base64.StdEncoding
	switch s.Encoding {
	case envelope.BinaryHex:
		encode = func(b []byte, a *envelope.Arena) []byte { return hex.AppendEncode(a.Bytes(2 * len(b))[:0], b) }
		decode = func(b []byte, a *envelope.Arena) ([]byte, error) {
			return hex.AppendDecode(a.Bytes(len(b) / 2)[:0], b)
		}
	case envelope.BinaryBase64URL:
		encoding = base64.URLEncoding
		fallthrough
	case envelope.BinaryBase64:
		encode = func(b []byte, a *envelope.Arena) []byte {
			return encoding.AppendEncode(a.Bytes(encoding.EncodedLen(len(b)))[:0], b)
		}
		decode = func(b []byte, a *envelope.Arena) ([]byte, error) {
			return encoding.AppendDecode(a.Bytes(len(b))[:0], b)
		}
	default:
		if s.Type != envelope.TypeBytes {
			return scalarMapping{}
		}
	}
	return scalarMapping{
		toConnect: func(v envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
			return envelope.BytesValue(encode(v.Bytes(), a)), true
		},
		fromConnect: func(connectValue envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
			b, err := decode(connectValue.Bytes(), a)
			return envelope.BytesValue(b), err == nil && (s.Kind == envelope.Bytes || utf8.Valid(b))
		},
	}
}

func encodeBit(v envelope.Value, _ *envelope.Arena) envelope.Value {
	return envelope.BoolValue(string(v.Bytes()) == "1")
}

func decodeBit(connectValue envelope.Value, _ *envelope.Arena) (envelope.Value, bool) {
	if connectValue.Bool() {
		return envelope.StringValue("1"), true
	}
	return envelope.StringValue("0"), true
}

// maxBits is the longest bit string that PostgreSQL lets a column declare.
const maxBits = 83886080

// newBitsMapping writes a bit string as a little-endian number with no high zero bytes.
func newBitsMapping(s *envelope.Schema) scalarMapping {
	declaredLength, _ := strconv.Atoi(s.Parameter(envelope.ParameterLength))
	if s.Origin.Type != "bit" || declaredLength > maxBits {
		declaredLength = 0
	}
	toConnect := func(v envelope.Value, a *envelope.Arena) envelope.Value {
		digits := bytes.TrimLeft(v.Bytes(), "0")
		out := a.Bytes((len(digits) + 7) / 8)
		clear(out)
		for i := range digits {
			out[i/8] |= (digits[len(digits)-1-i] & 1) << (i % 8)
		}
		return envelope.BytesValue(out)
	}
	return newRoundTripMapping(toConnect, func(connectValue envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
		number := connectValue.Bytes()
		length := 0
		if len(number) > 0 {
			length = 8*(len(number)-1) + bits.Len8(number[len(number)-1])
		}
		out := appendZeros(a.Bytes(max(length, declaredLength))[:0], declaredLength-length)
		for i := length - 1; i >= 0; i-- {
			out = append(out, '0'+number[i/8]>>(i%8)&1)
		}
		return envelope.BytesValue(out), true
	})
}

var hstoreSchema = &envelope.Schema{
	Kind: envelope.Map,
	Type: envelope.TypeMap,
	Keys: envelope.NewSchema(envelope.TypeString, ""),
	Elem: envelope.NewOptionalField("", envelope.TypeString).Schema,
}

// parseHStore reads text such as "a"=>"1", "b"=>NULL.
func parseHStore(v envelope.Value, a *envelope.Arena) envelope.Value {
	rest := v.Bytes()
	items := a.Values(2 * bytes.Count(rest, []byte(`"=>`)))[:0]
	for len(rest) > 0 {
		var item envelope.Value
		length := len("NULL")
		if rest[0] == '"' {
			length = pgtext.QuotedLength(rest)
			item = envelope.BytesValue(pgtext.Unquote(rest[:length], a))
		} else if len(items)%2 == 0 || !bytes.HasPrefix(rest, []byte("NULL")) {
			return envelope.Null()
		}
		items = append(items, item)
		rest = bytes.TrimLeft(rest[length:], "=>, ")
	}
	if len(items)%2 == 1 {
		return envelope.Null()
	}
	return envelope.ItemsValue(items)
}

func formatHStore(connectValue envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
	size := 0
	for _, item := range connectValue.Items() {
		size += len(item.Bytes()) + len("NULL, ")
	}
	out := a.Bytes(size)[:0]
	for i, item := range connectValue.Items() {
		if i%2 == 1 {
			out = append(out, "=>"...)
		} else if i > 0 {
			out = append(out, ", "...)
		}
		if item.IsNull() {
			out = append(out, "NULL"...)
		} else {
			out = pgtext.AppendQuoted(out, item.Bytes())
		}
	}
	return envelope.BytesValue(out), utf8.Valid(out)
}

func encodeHStoreJSON(v envelope.Value, a *envelope.Arena) envelope.Value {
	pairs := parseHStore(v, a)
	if pairs.IsNull() {
		return pairs
	}
	return envelope.BytesValue(appendHStoreJSON(a.Bytes(len(v.Bytes()) + 2)[:0], pairs.Items()))
}

func decodeHStoreJSON(connectValue envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
	pairs, ok := parseHStoreJSON(connectValue.Bytes(), a)
	if !ok {
		return envelope.Null(), false
	}
	return formatHStore(envelope.ItemsValue(pairs), a)
}
