package connect

import (
	"regexp"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/tz"
)

// computedDefaults maps each type whose default appears in a schema to the value that Debezium uses for a computed
// default.
var computedDefaults = map[string]string{
	"bool": "f", "bit": "00", "varbit": "0",
	"int2": "0", "int4": "0", "int8": "0", "float4": "0", "float8": "0", "numeric": "0",
	"text": "", "varchar": "", "bpchar": "", "xml": "", "json": "{}", "jsonb": "{}",
	"uuid": "00000000-0000-0000-0000-000000000000",
	"date": "1970-01-01", "time": "00:00:00", "interval": "00:00:00",
	"timestamp": "1970-01-01 00:00:00", "timestamptz": "1970-01-01 00:00:00+00",
}

var (
	computedExpression = regexp.MustCompile(
		`^(\(?[\w.]+\(.*\)|(CURRENT_(DATE|TIME|TIMESTAMP)|LOCALTIME|LOCALTIMESTAMP)$)`)
	plainArrayLiteral = regexp.MustCompile(`^'(\{[^{}'"\\]*\})'::(?:text|character varying)(?:\(\d+\))?\[\]$`)
	quotedLiteral     = regexp.MustCompile(`'((?:[^']|'')*)'`)
)

// parseColumnDefault returns the default that Debezium puts in a column's schema, or NULL. It reproduces Debezium's
// irregularities, because the schema is part of a key's bytes, which determine the row's partition.
func parseColumnDefault(s *envelope.Schema, expression string) envelope.Value {
	if s.Kind == envelope.Array {
		return parseArrayDefault(s, expression)
	}
	text, known := computedDefaults[s.Origin.Type]
	if !known && s.Name != envelope.NameEnum || s.Type == envelope.TypeStruct || expression == "" ||
		strings.HasPrefix(expression, "NULL::") {
		return envelope.Null()
	}
	switch literal := quotedLiteral.FindStringSubmatch(expression); {
	case computedExpression.MatchString(expression):
	case literal != nil:
		text = strings.ReplaceAll(literal[1], "''", "'")
	default:
		text = expression
	}
	if s.Kind == envelope.Bool && (text == "true" || text == "false") {
		text = text[:1]
	}
	value, err := pgtext.NewParser(s)([]byte(text), new(envelope.Arena))
	if err != nil {
		return envelope.Null()
	}
	switch {
	case s.Name == envelope.NameISOTimestamp && value.Int() == envelope.Infinity:
		return envelope.TimeValue(tz.DaysFromDate(javaMaxYear+1, 1, 1)*tz.SecondsPerDay-1, 1e9-1, 0)
	case s.Name == envelope.NameISOTimestamp && value.Int() == envelope.NegativeInfinity:
		return envelope.TimeValue(tz.DaysFromDate(-javaMaxYear, 1, 1)*tz.SecondsPerDay, 0, 0)
	case s.Kind == envelope.Instant && value.IsInfinite():
		return envelope.Null()
	case s.Kind == envelope.Instant && countFractionDigits(s.Origin) > 0:
		unit := int32(pgtext.PowersOfTen[9-min(countFractionDigits(s.Origin), 9)])
		return envelope.TimeValue(value.Int(), value.Nanos()/unit*unit, 0)
	default:
		return envelope.CloneToHeap(withDeclaredScale(s, value))
	}
}

// parseArrayDefault returns the default of an array column, or NULL. Debezium writes one only for text[] and
// varchar[], and only if it has one dimension and no element is quoted or NULL.
func parseArrayDefault(s *envelope.Schema, expression string) envelope.Value {
	literal := plainArrayLiteral.FindStringSubmatch(expression)
	elementType := s.Elem.Origin.Type
	if literal == nil || elementType != "text" && elementType != "varchar" {
		return envelope.Null()
	}
	value, err := pgtext.NewParser(s)([]byte(literal[1]), new(envelope.Arena))
	if err != nil || slices.ContainsFunc(value.Items(), envelope.Value.IsNull) {
		return envelope.Null()
	}
	return envelope.CloneToHeap(value)
}

// javaMaxYear bounds Java's LocalDateTime, whose minimum and maximum Debezium writes for an infinite default.
const javaMaxYear = 999999999

// withDeclaredScale rescales a numeric default or fallback value to the column's declared scale.
func withDeclaredScale(s *envelope.Schema, v envelope.Value) envelope.Value {
	if s.Origin.Type != "numeric" || s.Origin.Size == envelope.Unsized || !isFinite(v.Bytes()) {
		return v
	}
	a := new(envelope.Arena)
	unscaled, _ := Unscale(v.Bytes(), s.Origin.Scale, a)
	return envelope.BytesValue(Rescale(unscaled, s.Origin.Scale, a))
}
