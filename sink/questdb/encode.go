package questdb

import (
	"bytes"
	"encoding/binary"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/pgtext"
)

// encoder appends a value in the line protocol. ok is false if the column would not hold it exactly, which the
// server does not always report: it stores NaN, infinity and the minimum integer as NULL.
type encoder func(dst []byte, v envelope.Value) (out []byte, ok bool)

// The tags of the line protocol's binary values, which follow a second equals sign.
const (
	binaryDouble = 16
	binaryArray  = 14
	arrayDoubles = 10
)

// newEncoder compiles the encoder of s's values for a column of sqlType.
func newEncoder(s *envelope.Schema, sqlType string) encoder {
	switch sqlType {
	case "BOOLEAN":
		return newBoolEncoder(s)
	case "BYTE":
		return newIntEncoder(s, math.MinInt8, math.MaxInt8)
	case "SHORT":
		return newIntEncoder(s, math.MinInt16, math.MaxInt16)
	case "INT":
		return newIntEncoder(s, math.MinInt32+1, math.MaxInt32)
	case "LONG":
		return newIntEncoder(s, math.MinInt64+1, math.MaxInt64)
	case "FLOAT":
		return newFloatEncoder(s, 32)
	case "DOUBLE":
		return newFloatEncoder(s, 64)
	case "DATE":
		return newTimeEncoder(s, 1e3, 'i')
	case "TIMESTAMP":
		return newTimeEncoder(s, 1e6, 't')
	case "TIMESTAMP_NS":
		return newTimeEncoder(s, 1e9, 'n')
	}
	if integerPart, scale, ok := getDigitCounts(sqlType); ok {
		return newDecimalEncoder(s, integerPart, scale)
	}
	if strings.HasSuffix(sqlType, "[]") {
		return newArrayEncoder(s, strings.Count(sqlType, "[]"))
	}
	text := newTextFormatter(s)
	return func(dst []byte, v envelope.Value) ([]byte, bool) {
		t := text(v)
		return appendString(dst, t), (sqlType != "UUID" || string(t) != nullUUID) &&
			(sqlType != "CHAR" || len(bytes.Runes(t)) == 1)
	}
}

const nullUUID = "80000000-0000-0000-8000-000000000000"

var decimalSyntax = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)

// newTextFormatter returns a function that formats a value as text. Its result is valid until the next call.
func newTextFormatter(s *envelope.Schema) func(envelope.Value) []byte {
	if s.Kind == envelope.Text || s.Kind == envelope.Decimal {
		return envelope.Value.Bytes
	}
	var scratch []byte
	appender := pgtext.NewFormatter(toLocalTimeSchema(s))
	if s.Kind == envelope.Array && s.Elem.Origin.Type == "" {
		appender = pgtext.NewJSONFormatter(s)
	}
	return func(v envelope.Value) []byte {
		scratch = appender(scratch[:0], v)
		return scratch
	}
}

// toLocalTimeSchema returns a copy of s in which converted times are formatted without their offset.
func toLocalTimeSchema(s *envelope.Schema) *envelope.Schema {
	s = s.Clone()
	switch {
	case s.Kind == envelope.Array:
		s.Elem = toLocalTimeSchema(s.Elem)
	case s.Kind == envelope.Instant && s.Zone != "":
		s.Kind = envelope.Timestamp
	case s.Kind == envelope.ZonedTime && s.Zone != "":
		s.Kind = envelope.Time
	}
	return s
}

func newBoolEncoder(s *envelope.Schema) encoder {
	return func(dst []byte, v envelope.Value) ([]byte, bool) {
		return append(dst, "ft"[v.Int()&1]), s.Kind == envelope.Bool || s.Kind == envelope.Int && v.Int()>>1 == 0
	}
}

func newIntEncoder(s *envelope.Schema, minValue, maxValue int64) encoder {
	read := newIntReader(s)
	return func(dst []byte, v envelope.Value) ([]byte, bool) {
		n, ok := read(v)
		return appendInt(dst, n, 'i'), ok && minValue <= n && n <= maxValue
	}
}

func newIntReader(s *envelope.Schema) func(envelope.Value) (int64, bool) {
	switch {
	case s.Kind == envelope.Int || s.Kind == envelope.Bool:
		return func(v envelope.Value) (int64, bool) { return v.Int(), true }
	case s.Kind != envelope.Decimal && (s.Type == envelope.TypeInt32 || s.Type == envelope.TypeInt64):
		// A temporal value, in an integer column that QuestDB's Kafka connector created for it.
		if codec, err := connect.NewCodec(s); err == nil {
			var arena envelope.Arena
			return func(v envelope.Value) (int64, bool) {
				arena.Reset()
				count, isExact := codec.ToConnect(v, &arena)
				return count.Int(), isExact
			}
		}
	}
	splitNumber := newNumberSplitter(s)
	return func(v envelope.Value) (int64, bool) {
		integerPart, fraction, ok := splitNumber(v)
		n, err := strconv.ParseInt(string(integerPart), 10, 64)
		return n, ok && err == nil && len(fraction) == 0
	}
}

// newNumberSplitter returns a function that splits a number into its signed integer part and its fraction without
// trailing zeros. The results are valid until the next call.
func newNumberSplitter(s *envelope.Schema) func(envelope.Value) (integerPart, fraction []byte, ok bool) {
	text := newTextFormatter(s)
	var arena envelope.Arena
	return func(v envelope.Value) (integerPart, fraction []byte, ok bool) {
		number := text(v)
		if s.Kind == envelope.Decimal {
			ok = len(number) > 0 && number[len(number)-1] <= '9'
		} else if decimalSyntax.Match(number) {
			arena.Reset()
			number, ok = connect.NormalizeDecimal(number, &arena)
		}
		integerPart, fraction, _ = bytes.Cut(number, []byte("."))
		return integerPart, bytes.TrimRight(fraction, "0"), ok
	}
}

func newDecimalEncoder(s *envelope.Schema, integerDigits, scale int) encoder {
	splitNumber := newNumberSplitter(s)
	return func(dst []byte, v envelope.Value) ([]byte, bool) {
		integerPart, fraction, ok := splitNumber(v)
		dst = append(dst, integerPart...)
		if len(fraction) > 0 {
			dst = append(append(dst, '.'), fraction...)
		}
		return append(dst, 'd'), ok && len(fraction) <= scale && len(bytes.TrimLeft(integerPart, "-0")) <= integerDigits
	}
}

func newFloatEncoder(s *envelope.Schema, bits int) encoder {
	read := newFloatReader(s, bits)
	return func(dst []byte, v envelope.Value) ([]byte, bool) {
		f, ok := read(v)
		return appendFloat(append(dst, '=', binaryDouble), f), ok
	}
}

func appendFloat(dst []byte, f float64) []byte {
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f))
}

// newFloatReader accepts a number if it reads back with the same digits.
func newFloatReader(s *envelope.Schema, bits int) func(envelope.Value) (float64, bool) {
	if s.Kind == envelope.Float && (bits == 64 || s.Type == envelope.TypeFloat32) {
		return func(v envelope.Value) (float64, bool) {
			f := v.Float()
			return f, !math.IsNaN(f) && !math.IsInf(f, 0)
		}
	}
	splitNumber := newNumberSplitter(s)
	var inputDigits, storedDigits []byte
	return func(v envelope.Value) (float64, bool) {
		integerPart, fraction, ok := splitNumber(v)
		inputDigits = append(inputDigits[:0], integerPart...)
		if len(fraction) > 0 {
			inputDigits = append(append(inputDigits, '.'), fraction...)
		}
		f, err := strconv.ParseFloat(string(inputDigits), bits)
		storedDigits = strconv.AppendFloat(storedDigits[:0], f, 'f', -1, bits)
		return f, ok && err == nil && bytes.Equal(inputDigits, storedDigits)
	}
}

// newTimeEncoder writes the local time of a converted time, and UTC of any other.
func newTimeEncoder(s *envelope.Schema, perSecond int64, suffix byte) encoder {
	return func(dst []byte, v envelope.Value) ([]byte, bool) {
		if s.Kind == envelope.Int {
			return appendInt(dst, v.Int(), 'i'), v.Int() != math.MinInt64
		}
		t, ok := toInstant(s.Kind, v)
		seconds := t.Int()
		if s.Zone != "" {
			seconds = t.LocalSeconds()
		}
		count, isExact := toTicks(seconds, t.Nanos(), perSecond)
		return appendInt(dst, count, suffix), ok && isExact
	}
}

// newArrayEncoder writes a rectangular array of numbers, in which NULL is NaN.
func newArrayEncoder(s *envelope.Schema, depth int) encoder {
	if countDimensions(s) != depth {
		return func(dst []byte, v envelope.Value) ([]byte, bool) { return dst, false }
	}
	for s.Kind == envelope.Array {
		s = s.Elem
	}
	read := newFloatReader(s, 64)
	lengths := make([]int, depth)
	var appendElements func(dst []byte, v envelope.Value, level int) ([]byte, bool)
	appendElements = func(dst []byte, v envelope.Value, level int) ([]byte, bool) {
		if level == depth {
			if !v.HasData() {
				return appendFloat(dst, math.NaN()), true
			}
			f, ok := read(v)
			return appendFloat(dst, f), ok && !v.HasItems()
		}
		ok := v.HasItems() && len(v.Items()) == lengths[level]
		for i := 0; ok && i < lengths[level]; i++ {
			dst, ok = appendElements(dst, v.Items()[i], level+1)
		}
		return dst, ok
	}
	return func(dst []byte, v envelope.Value) ([]byte, bool) {
		dst = append(dst, '=', binaryArray, arrayDoubles, byte(depth))
		for level, first := 0, v; level < depth; level++ {
			lengths[level] = len(first.Items())
			if lengths[level] > 0 {
				first = first.Items()[0]
			}
			dst = binary.LittleEndian.AppendUint32(dst, uint32(lengths[level]))
		}
		return appendElements(dst, v, 0)
	}
}
