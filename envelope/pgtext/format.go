package pgtext

import (
	"encoding/hex"
	"math"
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/internal/jsonstring"
)

// NewFormatter returns a function that appends a value that has data as PostgreSQL's text, which [NewParser] reads. A
// Timestamp is its local time, money is plain digits, and a struct or map is JSON. The function is safe for concurrent
// use.
func NewFormatter(s *envelope.Schema) func(dst []byte, v envelope.Value) []byte {
	switch kind := s.Kind; kind {
	case envelope.Bool:
		return func(dst []byte, v envelope.Value) []byte { return append(dst, strconv.FormatBool(v.Bool())[0]) }
	case envelope.Int:
		return func(dst []byte, v envelope.Value) []byte { return strconv.AppendInt(dst, v.Int(), 10) }
	case envelope.Float:
		bitSize := s.Type.FloatBits()
		return func(dst []byte, v envelope.Value) []byte { return AppendFloat(dst, v.Float(), bitSize) }
	case envelope.Bytes:
		return func(dst []byte, v envelope.Value) []byte { return hex.AppendEncode(append(dst, `\x`...), v.Bytes()) }
	case envelope.Date, envelope.Time, envelope.ZonedTime, envelope.Timestamp, envelope.Instant:
		return func(dst []byte, v envelope.Value) []byte { return appendTime(dst, kind, v) }
	case envelope.Array:
		return newArrayFormatter(s.Elem)
	case envelope.Struct, envelope.Map:
		return NewJSONFormatter(s)
	default:
		return func(dst []byte, v envelope.Value) []byte { return append(dst, v.Bytes()...) }
	}
}

// FormatSpecialFloat returns the name of a float that is not finite, or "".
func FormatSpecialFloat(f float64) string {
	switch {
	case math.IsNaN(f):
		return "NaN"
	case f > math.MaxFloat64:
		return "Infinity"
	case f < -math.MaxFloat64:
		return "-Infinity"
	default:
		return ""
	}
}

// AppendFloat appends f as PostgreSQL prints a float of bitSize bits.
func AppendFloat(dst []byte, f float64, bitSize int) []byte {
	if name := FormatSpecialFloat(f); name != "" {
		return append(dst, name...)
	}
	minFixed := 1e-4
	maxFixed := 1e15
	if bitSize == 32 {
		minFixed = float64(float32(1e-4))
		maxFixed = 1e6
	}
	if magnitude := math.Abs(f); f != 0 && (magnitude < minFixed || magnitude >= maxFixed) {
		return strconv.AppendFloat(dst, f, 'e', -1, bitSize)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bitSize)
}

// NewJSONFormatter returns a function that writes any value as JSON for a person or a json column to read: numbers,
// booleans, arrays and objects as themselves, and all else as a string of its PostgreSQL text.
// The function is safe for concurrent use.
func NewJSONFormatter(s *envelope.Schema) func(dst []byte, v envelope.Value) []byte {
	write := newNonNullJSONFormatter(s)
	return func(dst []byte, v envelope.Value) []byte {
		if !v.HasData() {
			return append(dst, "null"...)
		}
		return write(dst, v)
	}
}

func newNonNullJSONFormatter(s *envelope.Schema) func(dst []byte, v envelope.Value) []byte {
	switch s.Kind {
	case envelope.Bool:
		return func(dst []byte, v envelope.Value) []byte { return strconv.AppendBool(dst, v.Bool()) }
	case envelope.Array:
		return newArrayJSONFormatter(s.Elem)
	case envelope.Struct:
		return newStructJSONFormatter(s.Fields)
	case envelope.Map:
		return newMapJSONFormatter(s)
	}
	text := NewFormatter(s)
	numeric := s.Kind == envelope.Int || s.Kind == envelope.Float || s.Kind == envelope.Decimal
	return func(dst []byte, v envelope.Value) []byte {
		start := len(dst)
		dst = text(dst, v)
		if numeric && IsDigit(dst[len(dst)-1]) {
			return dst
		}
		return quoteSuffix(dst, start, jsonstring.AppendQuoted)
	}
}

// quoteSuffix replaces the end of dst, from start, by its quoted form.
func quoteSuffix(dst []byte, start int, quote func(dst, text []byte) []byte) []byte {
	end := len(dst)
	dst = quote(dst, dst[start:end])
	return append(dst[:start], dst[end:]...)
}

// AppendSeparator appends separator unless index is 0.
func AppendSeparator(dst []byte, index int, separator byte) []byte {
	if index > 0 {
		return append(dst, separator)
	}
	return dst
}

func newArrayJSONFormatter(elem *envelope.Schema) func(dst []byte, v envelope.Value) []byte {
	element := NewJSONFormatter(elem)
	var array func(dst []byte, v envelope.Value) []byte
	array = func(dst []byte, v envelope.Value) []byte {
		dst = append(dst, '[')
		for i, item := range v.Items() {
			dst = AppendSeparator(dst, i, ',')
			if elem.IsDimension(item) {
				dst = array(dst, item)
			} else {
				dst = element(dst, item)
			}
		}
		return append(dst, ']')
	}
	return array
}

func newStructJSONFormatter(fields []envelope.Field) func(dst []byte, v envelope.Value) []byte {
	members := make([]func([]byte, envelope.Value) []byte, len(fields))
	for i, field := range fields {
		members[i] = NewJSONFormatter(field.Schema)
	}
	return func(dst []byte, v envelope.Value) []byte {
		dst = append(dst, '{')
		for i, item := range v.Items() {
			dst = jsonstring.AppendQuoted(AppendSeparator(dst, i, ','), envelope.StringValue(fields[i].Name).Bytes())
			dst = members[i](append(dst, ':'), item)
		}
		return append(dst, '}')
	}
}

func newMapJSONFormatter(s *envelope.Schema) func(dst []byte, v envelope.Value) []byte {
	key := NewFormatter(s.Keys)
	value := NewJSONFormatter(s.Elem)
	return func(dst []byte, v envelope.Value) []byte {
		dst = append(dst, '{')
		for i, items := 0, v.Items(); i < len(items); i += 2 {
			dst = AppendSeparator(dst, i, ',')
			dst = quoteSuffix(key(dst, items[i]), len(dst), jsonstring.AppendQuoted)
			dst = value(append(dst, ':'), items[i+1])
		}
		return append(dst, '}')
	}
}
