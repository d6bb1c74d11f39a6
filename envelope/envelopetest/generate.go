package envelopetest

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"pgregory.net/rapid"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/tz"
)

// columnType is a type with texts that PostgreSQL prints for it. Without any, its values are drawn by kind.
type columnType struct {
	Origin envelope.Origin
	Texts  []string
}

var ColumnTypes = []columnType{
	{Origin: NewUnsizedOrigin("bool")},
	{Origin: NewUnsizedOrigin("int2")},
	{Origin: NewUnsizedOrigin("int4")},
	{Origin: NewUnsizedOrigin("int8")},
	{Origin: NewUnsizedOrigin("float4")},
	{Origin: NewUnsizedOrigin("float8")},
	{Origin: NewUnsizedOrigin("text")},
	{Origin: NewUnsizedOrigin("bytea")},
	{Origin: NewUnsizedOrigin("numeric")},
	{Origin: envelope.Origin{Type: "numeric", Size: 40, Scale: 3}},
	{Origin: envelope.Origin{Type: "numeric", Size: 9, Scale: 0}},
	{Origin: NewUnsizedOrigin("date")},
	{Origin: NewUnsizedOrigin("time")},
	{Origin: envelope.Origin{Type: "time", Size: 3, Scale: 0}},
	{Origin: NewUnsizedOrigin("timetz")},
	{Origin: NewUnsizedOrigin("timestamp")},
	{Origin: envelope.Origin{Type: "timestamp", Size: 2, Scale: 0}},
	{Origin: NewUnsizedOrigin("timestamptz")},
	{Origin: envelope.Origin{Type: "timestamptz", Size: 0, Scale: 0}},
	{Origin: NewUnsizedOrigin("public.composite")}, {Origin: NewUnsizedOrigin("jsonb")},
	{envelope.Origin{Type: "numeric", Size: 3, Scale: -2}, []string{"12300", "0", "-100", "NaN"}},
	{NewUnsizedOrigin("money"), []string{"$1,234.56", "-$0.05", "-$92,233,720,368,547,758.08"}},
	{NewUnsizedOrigin("interval"), []string{
		"00:00:00", "1 year 2 mons -3 days +04:05:06.78", "-00:00:00.000001", "2562047788:00:54.775807",
		"-2562047788:00:54.775808",
		"178956970 years 7 mons", "-1 years -1 mons +1 day", "infinity", "-infinity",
	}},
	{envelope.Origin{Type: "bit", Size: 1, Scale: 0}, []string{"0", "1"}},
	{envelope.Origin{Type: "bit", Size: 10, Scale: 0}, []string{"0000000000", "0100000001", "1111111111"}},
	{NewUnsizedOrigin("varbit"), []string{"", "0", "0010", "100000000"}},
	{NewUnsizedOrigin("point"), []string{"(1,2)", "(-0,NaN)", "(1e+300,-Infinity)"}},
	{NewUnsizedOrigin("box"), []string{"(1,1),(0,0)"}},
	{NewUnsizedOrigin("lseg"), []string{"[(1,2),(3,4)]"}},
	{NewUnsizedOrigin("path"), []string{"[(1,2)]", "((1,2),(3,4))", "((1,2),(3,4),(1,2))"}},
	{NewUnsizedOrigin("polygon"), []string{"((1,2))", "((1,2),(3,4),(0,0))", "((1,2),(3,4),(1,2))"}},
	{NewUnsizedOrigin("circle"), []string{"<(1,2),3>"}},
	{NewUnsizedOrigin("line"), []string{"{1,-1,0.5}"}},
	{NewUnsizedOrigin("public.hstore"), []string{"", `"a"=>"1", "b"=>NULL`, `"\"=>"=>"\\", ""=>"NULL"`}},
	{NewUnsizedOrigin("public.vector"), []string{"[1,0.1,3e+20]"}},
	{NewUnsizedOrigin("public.halfvec"), []string{"[1,0.099975586]"}},
	{NewUnsizedOrigin("public.sparsevec"), []string{"{1:1.5,3:2}/5", "{}/3", "{7:1}/100000"}},
	{
		NewUnsizedOrigin("public.geometry"),
		[]string{"0101000020E6100000000000000000F03F0000000000000040", "(another,type)"},
	},
}

func DrawOneOf[T any](t *rapid.T, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, "choice")
}

func between(t *rapid.T, least, most int64) int64 { return rapid.Int64Range(least, most).Draw(t, "n") }

func DrawOneIn(t *rapid.T, in int64) bool { return between(t, 1, in) == in }

func DrawModes(t *rapid.T) connect.Modes {
	return connect.Modes{
		Time: DrawOneOf(t, "", connect.TimeAdaptiveMicroseconds, connect.TimeMicroseconds, connect.TimeNanoseconds,
			connect.TimeConnect, connect.TimeISOString, connect.TimeStructured),
		Decimal:  DrawOneOf(t, "", connect.DecimalDouble, connect.DecimalString),
		Binary:   DrawOneOf(t, "", envelope.BinaryBase64, envelope.BinaryBase64URL, envelope.BinaryHex),
		Interval: DrawOneOf(t, "", connect.IntervalString), HStore: DrawOneOf(t, "", connect.HStoreMap),
		MoneyDigits:    DrawOneOf(t, nil, new(0), new(4)),
		UnknownAsBytes: DrawOneIn(t, 2),
		Placeholder:    DrawOneOf(t, "", "?"),
	}
}

// DrawSchema makes any schema that capture and transforms can. With allOptional, Avro holds all its values.
func DrawSchema(t *rapid.T, modes connect.Modes, allOptional bool, depth int) *envelope.Schema {
	optional := allOptional || DrawOneIn(t, 2)
	switch {
	case depth > 0 && DrawOneIn(t, 8):
		return &envelope.Schema{
			Kind:     envelope.Array,
			Type:     envelope.TypeArray,
			Optional: optional,
			Elem:     DrawSchema(t, modes, allOptional, depth-1),
		}
	case depth > 0 && DrawOneIn(t, 8):
		return &envelope.Schema{
			Kind:     envelope.Map,
			Type:     envelope.TypeMap,
			Optional: optional,
			Keys:     envelope.NewSchema(DrawOneOf(t, envelope.TypeString, envelope.TypeInt32), ""),
			Elem:     DrawSchema(t, modes, allOptional, depth-1),
		}
	case depth > 0 && !DrawOneIn(t, 4):
		s := NewStructSchema(DrawOneOf(t, "", "a-b.c.d.Value", "Row"))
		s.Optional = optional
		for i := range between(t, 0, 6) {
			s.Fields = append(s.Fields, envelope.Field{
				Name:   fmt.Sprint(DrawOneOf(t, "c", `é "`), i),
				Schema: DrawSchema(t, modes, allOptional, depth-1),
				Attnum: int16(i),
			})
		}
		return s
	}
	s := connect.NewColumnSchema(DrawOneOf(t, ColumnTypes...).Origin, modes, connect.Column{
		Optional: optional, Array: DrawOneIn(t, 4), Default: DrawOneOf(t, "", "", "f()"),
	})
	if s.Kind >= envelope.ZonedTime && s.Kind <= envelope.Instant {
		s.Zone = DrawOneOf(t, "", "Asia/Kolkata", envelope.PerRowZone)
	}
	return s
}

func DrawValue(t *rapid.T, s *envelope.Schema) envelope.Value {
	switch {
	case s.Optional && DrawOneIn(t, 8):
		return envelope.Null()
	case s.Kind == envelope.Struct:
		items := make([]envelope.Value, len(s.Fields))
		for i, field := range s.Fields {
			items[i] = DrawValue(t, field.Schema)
			if DrawOneIn(t, 4) {
				items[i] = envelope.Absent()
				if kind := cmp.Or(field.Schema.Elem, field.Schema).Kind; (kind < envelope.Date ||
					kind > envelope.Instant) && DrawOneIn(t, 2) {
					items[i] = envelope.Unchanged()
				}
			}
		}
		return envelope.ItemsValue(items)
	case s.Kind == envelope.Map:
		var items []envelope.Value
		for range between(t, 0, 2) {
			items = append(items, DrawValue(t, s.Keys), DrawValue(t, s.Elem))
		}
		return envelope.ItemsValue(items)
	case s.Kind == envelope.Array:
		return drawArray(t, s.Elem)
	default:
		return drawScalar(t, s)
	}
}

func drawArray(t *rapid.T, elem *envelope.Schema) envelope.Value {
	if DrawOneIn(t, 6) {
		return envelope.ItemsValue(nil)
	}
	dimensions := make([][2]int64, 1) // of length and lower bound
	if elem.Kind < envelope.Array {
		dimensions = make([][2]int64, DrawOneOf(t, 1, 1, 2, 3))
	}
	for i := range dimensions {
		dimensions[i] = [2]int64{between(t, 1, 3), DrawOneOf[int64](t, 1, 1, 0, -5)}
	}
	var fill func(dimensions [][2]int64) envelope.Value
	fill = func(dimensions [][2]int64) envelope.Value {
		if len(dimensions) == 0 {
			return DrawValue(t, elem)
		}
		items := make([]envelope.Value, dimensions[0][0])
		for i := range items {
			items[i] = fill(dimensions[1:])
		}
		return envelope.ItemsValue(items).WithLowerBound(int32(dimensions[0][1]))
	}
	return fill(dimensions)
}

func drawScalar(t *rapid.T, s *envelope.Schema) envelope.Value {
	for _, known := range ColumnTypes {
		if known.Origin == s.Origin && known.Texts != nil {
			held := &envelope.Schema{Kind: s.Kind, Origin: s.Origin}
			v, _ := pgtext.NewParser(held)([]byte(DrawOneOf(t, known.Texts...)), &Arena)
			return v
		}
	}
	switch s.Kind {
	case envelope.Bool:
		return envelope.BoolValue(DrawOneIn(t, 2))
	case envelope.Int:
		return envelope.IntValue(rapid.Int64().Draw(t, "int") >> (64 - s.Type.IntBits()))
	case envelope.Float:
		if s.Type == envelope.TypeFloat32 {
			return envelope.FloatValue(float64(rapid.Float32().Draw(t, "float")))
		}
		return envelope.FloatValue(DrawOneOf(t, rapid.Float64().Draw(t, "float"), math.NaN(), math.Inf(1), math.Inf(-1),
			math.Copysign(0, -1)))
	case envelope.Decimal:
		return envelope.StringValue(drawDecimal(t, s.Origin))
	case envelope.Text:
		return envelope.StringValue(DrawOneOf(t, rapid.String().Draw(t, "text"), connect.DefaultPlaceholder, "NULL"))
	case envelope.Bytes:
		return envelope.BytesValue(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
	default:
		return drawTime(t, s)
	}
}

func drawDecimal(t *rapid.T, origin envelope.Origin) string {
	if DrawOneIn(t, 8) {
		return DrawOneOf(t, "NaN", "Infinity", "-Infinity")
	}
	fraction := `(\.[0-9]{1,25})?`
	if origin.Size != envelope.Unsized {
		fraction = strings.TrimSuffix(fmt.Sprintf(`\.[0-9]{%d}`, origin.Scale), `\.[0-9]{0}`)
	}
	return rapid.StringMatching(`(0|-?[1-9][0-9]{0,30})`+fraction).Draw(t, "decimal")
}

func drawTime(t *rapid.T, s *envelope.Schema) envelope.Value {
	const first, last = -210866803200, 9224318015999 // PostgreSQL's timestamps, from 4714 BC to 294276
	nanos := int32(DrawOneOf(t, 0, between(t, 0, 999)*1e6, between(t, 0, 999999)*1e3))
	offset := int32(0)
	if s.Kind == envelope.ZonedTime || s.Kind == envelope.Instant || s.Zone != "" {
		offset = int32(DrawOneOf(t, 0, 19800, between(t, -57599, 57599)))
	}
	switch {
	case s.Kind == envelope.Time || s.Kind == envelope.ZonedTime:
		wall := DrawOneOf(t, between(t, 0, tz.SecondsPerDay), tz.SecondsPerDay)
		if wall == tz.SecondsPerDay {
			nanos = 0
		}
		return envelope.TimeValue(wall-int64(offset), nanos, offset)
	case DrawOneIn(t, 8):
		return envelope.IntValue(DrawOneOf[int64](t, envelope.Infinity, envelope.NegativeInfinity))
	case s.Kind == envelope.Date:
		return envelope.IntValue(between(t, first/tz.SecondsPerDay, 2145042905))
	default:
		return envelope.TimeValue(DrawOneOf(t, between(t, first, last), between(t, -1e10, 1e10), last), nanos, offset)
	}
}
