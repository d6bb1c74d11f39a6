package wire

import (
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/envelopetest"
	"github.com/walclock/walclock/internal/errs"
)

// The values that Debezium drops, rounds or fails on. Its own are compared with a running Debezium in itest/parity.
func TestEncoder_ValuesUnsupportedByDebezium(t *testing.T) {
	for _, c := range []struct {
		origin         envelope.Origin
		modes          connect.Modes
		array          bool
		text, expected string
	}{
		{origin: envelope.Origin{Type: "numeric", Size: 5, Scale: 2}, text: "NaN", expected: `null`},
		{origin: envelope.Origin{Type: "numeric", Size: 3, Scale: -2}, text: "12300", expected: `"ew=="`},
		{origin: envelopetest.NewUnsizedOrigin("date"), text: "infinity", expected: `2147483647`},
		{origin: envelopetest.NewUnsizedOrigin("date"), text: "-infinity", expected: `-2147483648`},
		{
			origin:   envelopetest.NewUnsizedOrigin("date"),
			modes:    connect.Modes{Time: connect.TimeISOString},
			text:     "infinity",
			expected: `"infinity"`,
		},
		{origin: envelopetest.NewUnsizedOrigin("timestamp"), text: "294276-12-31 23:59:59", expected: `null`},
		{
			origin:   envelopetest.NewUnsizedOrigin("timestamp"),
			text:     "294247-01-10 04:00:25.2",
			expected: `9223372036825200000`,
		},
		{
			origin:   envelopetest.NewUnsizedOrigin("timestamp"),
			modes:    connect.Modes{Time: connect.TimeNanoseconds},
			text:     "2262-04-12 00:00:00",
			expected: `null`,
		},
		{origin: envelopetest.NewUnsizedOrigin("interval"), text: "00:00:01.000001", expected: `1000001`},
		{origin: envelopetest.NewUnsizedOrigin("interval"), text: "infinity", expected: `null`},
		{
			origin:   envelopetest.NewUnsizedOrigin("int4"),
			array:    true,
			text:     "[0:1][1:2]={{1,2},{3,NULL}}",
			expected: `[1,2,3,null]`,
		},
		{origin: envelopetest.NewUnsizedOrigin("interval"), array: true, text: `{"1 day"}`, expected: `[86400000000]`},
		{origin: envelopetest.NewUnsizedOrigin("pg_lsn"), text: "0/16B3748", expected: `"0/16B3748"`},
		{origin: envelopetest.NewUnsizedOrigin("public.vector"), text: "[1,0.5]", expected: `[1.0,0.5]`},
		{
			origin:   envelopetest.NewUnsizedOrigin("public.sparsevec"),
			text:     "{1:1.5}/3",
			expected: `{"dimensions":3,"vector":[[1,1.5]]}`,
		},
		{
			origin:   envelopetest.NewUnsizedOrigin("public.geometry"),
			text:     "0101000020E6100000",
			expected: `{"wkb":"AQEAACDmEAAA","srid":4326,"extensions":null}`,
		},
	} {
		s := connect.NewColumnSchema(c.origin, c.modes, connect.Column{Optional: true, Array: c.array})
		v := mustParse(t, s, c.text)
		out := mustEncode(t, NewEncoder(converter.Formats{}, ""),
			&envelope.Record{Schema: &envelope.RecordSchema{Value: s}, Value: v})
		if decoded := mustDecode(t, NewDecoder(converter.Formats{}), out); string(out.Value) != c.expected ||
			!decoded.Value.Equal(v) {
			t.Errorf("%s %s is written as %s, expected %s, and read as %s", c.origin.Type, c.text, out.Value,
				c.expected,
				formatValue(s, decoded.Value))
		}
	}
}

func TestRoundTrip_ReplaceNullWithDefault(t *testing.T) {
	s := envelopetest.NewStructSchema("", envelope.Field{
		Name: "n",
		Schema: connect.NewColumnSchema(envelopetest.NewUnsizedOrigin("int4"), connect.Modes{},
			connect.Column{Optional: true, Default: "7"}),
	})
	null := &envelope.Record{
		Schema: &envelope.RecordSchema{Value: s}, Value: envelope.ItemsValue([]envelope.Value{envelope.Null()}),
	}
	replacing := newFormats(converter.Format{ReplaceNullWithDefault: true})
	if actual := mustEncode(t, NewEncoder(replacing, ""), null).Value; string(actual) != `{"n":7}` {
		t.Errorf("replaced on writing: %s", actual)
	}
	out := mustEncode(t, NewEncoder(converter.Formats{}, ""), null)
	if actual := formatValue(s, mustDecode(t, NewDecoder(replacing), out).Value); string(out.Value) != `{"n":null}` ||
		actual != "{n=int:7}" {
		t.Errorf("written as %s, and replaced on reading as %s", out.Value, actual)
	}
}

func TestRoundTrip_StringAndByteArrayConverters(t *testing.T) {
	text := converter.Format{Kind: converter.String}
	binary := converter.Format{Kind: converter.Bytes}
	expected := envelopetest.NewOrderRecord(envelopetest.NewOrdersSchema(), 5)
	out := mustEncode(t, NewEncoder(converter.Formats{Key: text}, "log"), expected)
	actual := mustDecode(t, NewDecoder(converter.Formats{Key: text}), out)
	if key := formatValue(actual.Schema.Key, actual.Key); key != `text:"Struct{id=5}"` ||
		!actual.Value.Equal(expected.Value) ||
		actual.Position != expected.Position {
		t.Errorf("the key is %s, and the value %s", key, formatValue(actual.Schema.Value, actual.Value))
	}
	actual = mustDecode(t, NewDecoder(newFormats(binary)), out)
	if actual.Schema.Value.Kind != envelope.Bytes || string(actual.Value.Bytes()) != string(out.Value) ||
		actual.Position != expected.Position {
		t.Errorf("read as bytes, the value is %s", formatValue(actual.Schema.Value, actual.Value))
	}
	if err := NewEncoder(newFormats(binary), "").
		Encode(t.Context(), expected, out, &envelopetest.Arena); !errs.IsFatal(err) {
		t.Errorf("ByteArrayConverter wrote a struct: %v", err)
	}
}
