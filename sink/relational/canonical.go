package relational

import (
	"bytes"
	"encoding/json"
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/sink/driver"
)

// Canonicalizer appends the canonical form of text, which is the same for all representations of a value. It appends
// unparsable text unchanged.
type Canonicalizer func(dst, text []byte) []byte

// appendVerbatim is the [Canonicalizer] of values that have one representation.
func appendVerbatim(dst, text []byte) []byte { return append(dst, text...) }

// NewCanonicalizer returns the [Canonicalizer] for values of schema s in a column of type t. It is not safe for
// concurrent use.
func NewCanonicalizer(t *driver.ColumnType, s *envelope.Schema) Canonicalizer {
	switch {
	case isExactNumeric(t):
		return newNumberCanonicalizer()
	case t.Class == driver.ClassFloat:
		return newFloatCanonicalizer(t)
	case t.Class == driver.ClassBoolean:
		return appendCanonicalBool
	case t.Class == driver.ClassInstant:
		return newInstantCanonicalizer()
	case t.Class == driver.ClassDate:
		return func(dst, text []byte) []byte {
			day, era, _ := bytes.Cut(text, []byte(" 00:00:00"))
			return append(append(dst, day...), era...)
		}
	case t.Class == driver.ClassTimestamp || t.Class == driver.ClassTime:
		return appendWithoutTrailingZeros
	case t.Class == driver.ClassText && t.IsPadded:
		return func(dst, text []byte) []byte { return append(dst, bytes.TrimRight(text, " ")...) }
	case t.Class == driver.ClassJSON && t.SQL != s.Origin.Type || t.RoundsNumbers:
		return appendCanonicalJSON
	case t.Class == driver.ClassArray && s.Kind == envelope.Array:
		return newArrayCanonicalizer(NewCanonicalizer(t.Elem, s.Elem), s.Elem.Origin)
	case t.SQL == "uuid" && s.Origin.Type != "uuid":
		return func(dst, text []byte) []byte { return append(dst, bytes.ToLower(text)...) }
	}
	return appendVerbatim
}

// appendWithoutTrailingZeros drops the zeros that end a fraction.
func appendWithoutTrailingZeros(dst, text []byte) []byte {
	if n := len(text); n > 0 && text[n-1] == '0' && bytes.IndexByte(text, '.') >= 0 {
		text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
	}
	return append(dst, text...)
}

func newNumberCanonicalizer() Canonicalizer {
	var arena envelope.Arena
	return func(dst, text []byte) []byte {
		if bytes.IndexByte(text, 'e') > 0 {
			arena.Reset()
			if plain, ok := connect.NormalizeDecimal(text, &arena); ok {
				text = plain
			}
		}
		return appendWithoutTrailingZeros(dst, text)
	}
}

func newFloatCanonicalizer(t *driver.ColumnType) Canonicalizer {
	return func(dst, text []byte) []byte {
		f, err := strconv.ParseFloat(string(text), t.Bits)
		if err != nil {
			return append(dst, text...)
		}
		if f == 0 && t.IsFinite {
			f = 0 // such a type may drop the sign of zero
		}
		return strconv.AppendFloat(dst, f, 'g', -1, t.Bits)
	}
}

func appendCanonicalBool(dst, text []byte) []byte {
	if b, err := strconv.ParseBool(string(text)); err == nil {
		return append(dst, strconv.FormatBool(b)[0])
	}
	return append(dst, text...)
}

// newInstantCanonicalizer formats a time in UTC, with no offset. A text without one is in UTC already.
func newInstantCanonicalizer() Canonicalizer {
	parse := pgtext.NewParser(&envelope.Schema{Kind: envelope.Instant})
	format := pgtext.NewFormatter(&envelope.Schema{Kind: envelope.Timestamp})
	return func(dst, text []byte) []byte {
		if timeText, isUTC := bytes.CutSuffix(text, []byte("+00")); isUTC {
			return append(dst, timeText...)
		}
		if _, timeText, _ := bytes.Cut(text, []byte(" ")); bytes.ContainsAny(timeText, "+-") {
			if v, err := parse(text, nil); err == nil {
				return format(dst, envelope.TimeValue(v.Int(), v.Nanos(), 0))
			}
		}
		return appendWithoutTrailingZeros(dst, text)
	}
}

// appendCanonicalJSON sorts object members and normalizes whitespace and numbers, as a binary JSON type does.
func appendCanonicalJSON(dst, text []byte) []byte {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var document any
	if decoder.Decode(&document) == nil {
		if sorted, err := json.Marshal(normalizeJSONNumbers(document, newNumberCanonicalizer())); err == nil {
			text = sorted
		}
	}
	return append(dst, text...)
}

func normalizeJSONNumbers(document any, plain Canonicalizer) any {
	switch node := document.(type) {
	case json.Number:
		return json.Number(plain(nil, bytes.ToLower([]byte(node))))
	case []any:
		for i := range node {
			node[i] = normalizeJSONNumbers(node[i], plain)
		}
	case map[string]any:
		for name := range node {
			node[name] = normalizeJSONNumbers(node[name], plain)
		}
	}
	return document
}

func newArrayCanonicalizer(element Canonicalizer, origin envelope.Origin) Canonicalizer {
	texts := &envelope.Schema{Kind: envelope.Array, Elem: &envelope.Schema{Kind: envelope.Text, Origin: origin}}
	parse := pgtext.NewParser(texts)
	format := pgtext.NewFormatter(texts)
	var arena envelope.Arena
	var visit func(items []envelope.Value)
	visit = func(items []envelope.Value) {
		for i, item := range items {
			if item.HasItems() {
				visit(item.Items())
			} else if item.HasData() {
				items[i] = envelope.BytesValue(element(arena.Bytes(len(item.Bytes()))[:0], item.Bytes()))
			}
		}
	}
	return func(dst, text []byte) []byte {
		arena.Reset()
		array, err := parse(text, &arena)
		if err != nil {
			return append(dst, text...)
		}
		visit(array.Items())
		return format(dst, array)
	}
}

// RowCanonicalizer canonicalizes each text of a row, in a reused buffer. A nil text stays nil.
type RowCanonicalizer struct {
	Canonicalizers []Canonicalizer
	buffer         []byte
	row            [][]byte
}

// Canonicalize returns the canonical texts, which are valid until the next call.
func (c *RowCanonicalizer) Canonicalize(texts [][]byte) [][]byte {
	if c.buffer == nil {
		c.buffer = make([]byte, 0, 1024)
	}
	c.buffer = c.buffer[:0]
	c.row = append(c.row[:0], texts...)
	for i, text := range texts {
		if text != nil {
			start := len(c.buffer)
			c.buffer = c.Canonicalizers[i](c.buffer, text)
			c.row[i] = c.buffer[start:]
		}
	}
	return c.row
}
