package wire

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/envelopetest"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
)

func newExternalRecord(key, value string) *kgo.Record {
	in := &kgo.Record{Topic: "topic", Timestamp: time.UnixMilli(1700000000123)}
	if key != "" {
		in.Key = []byte(key)
	}
	if value != "" {
		in.Value = []byte(value)
	}
	return in
}

var kindNames = strings.Fields(
	"none bool int float decimal text bytes date time timetz timestamp instant array map struct")

// formatValue formats a value with the kinds of its fields.
func formatValue(s *envelope.Schema, v envelope.Value) string {
	switch {
	case v.IsAbsent():
		return "absent"
	case v.IsUnchanged():
		return "unchanged"
	case s.IsUntyped:
		return "untyped"
	case s.Kind == envelope.Struct && v.HasData():
		var fields []string
		for i, field := range s.Fields {
			fields = append(fields, field.Name+"="+formatValue(field.Schema, v.Items()[i]))
		}
		return "{" + strings.Join(fields, " ") + "}"
	default:
		return fmt.Sprintf("%s:%s", kindNames[s.Kind], pgtext.NewJSONFormatter(s)(nil, v))
	}
}

func TestDecoder_SchemalessInference(t *testing.T) {
	decoder := NewDecoder(converter.Formats{})
	var schemas []*envelope.RecordSchema
	for _, step := range []struct {
		value, expected string
		schemaOf        int // the step whose schema it shares, from 1
	}{
		{`{"a":1,"b":null}`, `{a=int:1 b=untyped}`, 0},
		{`{"a":2,"b":"x"}`, `{a=int:2 b=text:"x"}`, 0},
		{` { "b" : null , "a" : 3 } `, `{a=int:3 b=text:null}`, 2},
		{`{"a":4,"b":"\u00e9\ud83d\ude00\/","c":true}`, `{a=int:4 b=text:"é\uD83D\uDE00/" c=bool:true}`, 0},
		{`{"a":9007199254740993,"b":""}`, `{a=int:9007199254740993 b=text:""}`, 2},
		{`{"a":0.1,"b":""}`, `{a=float:0.1 b=text:""}`, 0},
		{`{"a":7,"b":""}`, `{a=float:7 b=text:""}`, 6},
		{`{"a":9007199254740993,"b":""}`, `{a=decimal:9007199254740993 b=text:""}`, 0},
		{`{"n":12345678901234567890,"f":0.12345678901234567890,"e":-1.5e-400}`,
			`{n=decimal:12345678901234567890 f=decimal:0.12345678901234567890 e=decimal:-0.` +
				strings.Repeat("0", 399) + `15}`, 0},
		{`{"list":[1,2.5,null],"mixed":[1,"a",{}],"rows":[{"x":1},{"y":2}],"none":[]}`,
			`{list=array:[1,2.5,null] mixed=array:["1","\"a\"","{}"] rows=array:[{"x":1,"y":null},{"x":null,"y":2}] ` +
				`none=array:[]}`, 0},
		{`"text"`, `text:"text"`, 0},
	} {
		r := mustDecode(t, decoder, newExternalRecord("", step.value))
		if actual := formatValue(r.Schema.Value, r.Value); actual != step.expected || !r.Schema.IsSchemaless ||
			r.TimeMicros != 1700000000123000 || r.Op != envelope.OpNone {
			t.Errorf("%s\n actual %s\nexpected %s", step.value, actual, step.expected)
		}
		for i, schema := range schemas {
			if (schema == r.Schema) != (step.schemaOf > 0 && schema == schemas[step.schemaOf-1]) {
				t.Errorf("%s: whether it shares the schema of step %d is wrong", step.value, i+1)
			}
		}
		schemas = append(schemas, r.Schema)
	}
}

func TestDecoder_LogicalTypes(t *testing.T) {
	for _, c := range []struct{ schema, payload, expected string }{
		{
			`"string","name":"` + envelope.NameZonedTimestamp + `"`, `"2011-01-11T16:40:30.123456789+05:30"`,
			`instant:"2011-01-11 16:40:30.123456789+05:30"`,
		},
		{
			`"string","name":"` + envelope.NameZonedTimestamp + `"`, `"-0043-03-15T12:00Z"`,
			`instant:"0044-03-15 12:00:00+00 BC"`,
		},
		{`"int64","name":"` + envelope.NameNanoTimestamp + `"`, `-1`, `timestamp:"1969-12-31 23:59:59.999999999"`},
		{`"int64","name":"` + envelope.NameMicroTimestamp + `"`, `9223372036825200000`, `timestamp:"infinity"`},
		{`"int64","name":"` + envelope.NameMicroTimestamp + `"`, `-9223372036854775808`, `timestamp:"-infinity"`},
		{
			`"int64","name":"` + envelope.NameConnectTimestamp + `"`, `1615566394751`,
			`timestamp:"2021-03-12 16:26:34.751"`,
		},
		{`"int32","name":"` + envelope.NameDate + `"`, `-2147472691`, `date:"-infinity"`},
		{`"int64","name":"` + envelope.NameMicroTime + `"`, `86400000000`, `time:"24:00:00"`},
		{`"bytes","name":"` + envelope.NameConnectDecimal + `","parameters":{"scale":"2"}`, `"BNI="`, `decimal:12.34`},
		{
			`"bytes","name":"` + envelope.NameConnectDecimal + `","parameters":{"scale":"8"}`, `-1E-7`,
			`decimal:-0.00000010`,
		},
		{`"struct","name":"` + envelope.NameVariableDecimal +
			`","fields":[{"type":"int32","field":"scale"},{"type":"bytes","field":"value"}]`,
			`{"scale":1,"value":"/w=="}`, `decimal:-0.1`},
		{`"string","name":"` + envelope.NameConnectDate + `"`, `"not on its type"`, `text:"not on its type"`},
		{
			`"struct","fields":[{"field":"a","type":"int8","optional":true,"default":5}]`, `{"other":[{}],"a":null}`,
			`{a=int:null}`,
		},
	} {
		value := `{"payload":` + c.payload + `, "schema":{"type":` + c.schema + `}}`
		r := mustDecode(t, NewDecoder(newFormats(converter.Format{SchemasEnabled: true})), newExternalRecord("", value))
		if actual := formatValue(r.Schema.Value, r.Value); actual != c.expected || r.Schema.IsSchemaless {
			t.Errorf("%s\n actual %s\nexpected %s", value, actual, c.expected)
		}
	}
}

func TestDecoder_DebeziumEnvelopes(t *testing.T) {
	for _, schemas := range []bool{false, true} {
		formats := newFormats(converter.Format{SchemasEnabled: schemas})
		schema := envelopetest.NewOrdersSchema()
		encoder := NewEncoder(formats, "")
		decoder := NewDecoder(formats)
		asDebezium := func(r *envelope.Record) *envelope.Record {
			out := mustEncode(t, encoder, r)
			out.Headers = nil
			return mustDecode(t, decoder, out)
		}
		deletion := envelopetest.NewOrderRecord(schema, 1)
		items := deletion.Value.Items()
		items[envelope.EnvelopeBefore] = items[envelope.EnvelopeAfter]
		items[envelope.EnvelopeAfter] = envelope.Null()
		items[envelope.EnvelopeOp] = envelope.StringValue("d")
		whole := asDebezium(deletion)
		if before := whole.Value.Items()[envelope.EnvelopeBefore].Items(); whole.Op != envelope.OpDelete ||
			!before[7].HasData() {
			t.Errorf("a whole old row is %s", formatValue(whole.Schema.Value, whole.Value))
		}
		for i := range items[envelope.EnvelopeBefore].Items()[1:] {
			items[envelope.EnvelopeBefore].Items()[i+1] = envelope.Absent()
		}
		actual := asDebezium(deletion)
		if before := actual.Value.Items()[envelope.EnvelopeBefore]; !before.Equal(items[envelope.EnvelopeBefore]) {
			t.Errorf("a key-only old row is %s", formatValue(actual.Schema.Value, actual.Value))
		}
		if *actual.Schema.Table != (envelope.Table{
			Source: "shop", Database: "sales", Schema: "public", Name: "orders", OID: 0, DetachedFrom: 0,
		}) || actual.TimeMicros != deletion.TimeMicros || !actual.Position.IsZero() {
			t.Errorf("the source block returned %+v at %d", actual.Schema.Table, actual.TimeMicros)
		}
		deletion.IsTombstone = true
		if tombstone := asDebezium(deletion); !tombstone.IsTombstone || tombstone.Schema != actual.Schema {
			t.Error("a tombstone does not have the schema of its delete")
		}
		update := envelopetest.NewOrderRecord(schema, 1)
		update.Value.Items()[envelope.EnvelopeAfter].Items()[7] = envelope.Unchanged()
		actual = asDebezium(update)
		if !actual.Value.Items()[envelope.EnvelopeAfter].Items()[7].IsUnchanged() {
			t.Errorf("the placeholder was read as data: %s", formatValue(actual.Schema.Value, actual.Value))
		}
	}
}

func TestDecoder_ForwardedHeadersIgnored(t *testing.T) {
	out := mustEncode(t, NewEncoder(converter.Formats{}, "log"),
		envelopetest.NewOrderRecord(envelopetest.NewOrdersSchema(), 1))
	out.Topic = "derived"
	out.Value = []byte(`{"total":3}`)
	r := mustDecode(t, NewDecoder(converter.Formats{}), out)
	if log, position, err := PeekPosition(out); log != "" || !position.IsZero() || err != nil || len(r.Headers) > 0 ||
		!r.Position.IsZero() {
		t.Errorf("the forwarded headers were used: %s %v %v", log, position, err)
	}
	if actual := formatValue(r.Schema.Value, r.Value); actual != "{total=int:3}" {
		t.Error(actual)
	}
}

func TestDecoder_MalformedRecord(t *testing.T) {
	avro, _ := newAvroFormat(t)
	withSchemas := converter.Format{SchemasEnabled: true}
	wide := `{"f":0` + repeatNumbered(`,"f%d":0`, envelope.MaxFields) + "}"
	for _, c := range []struct {
		format         converter.Format
		data, expected string
	}{
		{withSchemas, `{"secret":1}`, "converter.schemas.enable=false"},
		{converter.Format{}, `{"schema":{"type":"string"},"payload":"secret"}`, "converter.schemas.enable=true"},
		{converter.Format{}, "\x00\x00\x00\x00\x01secret", "AvroConverter"},
		{converter.Format{}, "secret", "StringConverter"},
		{withSchemas, "secret", "StringConverter"},
		{avro, `{"secret":1}`, "JsonConverter"},
		{avro, "\x00\x00\x00\x00\x09secret", "has no schema 9"},
		{converter.Format{Kind: converter.String}, "secret\xff", "ByteArrayConverter"},
		{converter.Format{}, "\"secret\xff\"", "UTF-8"},
		{converter.Format{}, `"secret\ud83d"`, "UTF-8"},
		{converter.Format{}, `{"a":"secret"} x`, "the end was expected at byte 15"},
		{converter.Format{}, `1e99999`, "range"},
		{converter.Format{}, strings.Repeat("[", 1e6), "nested more than 64 deep"},
		{withSchemas, `{"schema":` + strings.Repeat("[", 1e6), "nested more than 64 deep"},
		{converter.Format{}, "[" + strings.Repeat("1e16000,", 1e4) + "0]", "times its size"},
		{withSchemas,
			`{"schema":{"type":"array","items":{"type":"struct","fields":[` + strings.Repeat(`{"type":"int8"},`, 999) +
				`{"type":"int8"}]}},"payload":[` +
				strings.Repeat("{},", 1e5) + "{}]}", "times its size"},
		{converter.Format{}, wide, "more than 32768 fields"},
		{
			withSchemas, `{"schema":{"type":"struct","fields":[{"type":"int8","field":"n"}]},"payload":{"n":128}}`,
			"column n",
		},
		{withSchemas, `{"schema":{"type":"int32"},"payload":1.5}`, "an int32 was expected"},
		{withSchemas, `{"schema":{"type":"array"},"payload":[]}`, "Connect's types"},
		{
			withSchemas,
			`{"schema":{"type":"bytes","name":"` + envelope.NameConnectDecimal +
				`","parameters":{"scale":"1"}},"payload":1.25}`, "scale 1",
		},
	} {
		for stage, in := range map[envelope.Stage]*kgo.Record{
			envelope.StageKeyConverter:   newExternalRecord(c.data, ""),
			envelope.StageValueConverter: newExternalRecord("", c.data),
		} {
			err := NewDecoder(newFormats(c.format)).Decode(t.Context(), in, new(envelope.Record), &envelopetest.Arena)
			if !errs.IsFatal(err) || !IsBadRecord(err) || StageOf(err) != stage ||
				!strings.Contains(err.Error(), c.expected) || strings.Contains(err.Error(), "secret") {
				t.Errorf("%.60q as %s: actual %v, expected a fatal error that contains %q", c.data, stage, err,
					c.expected)
			}
		}
	}
}

func TestDecoder_NewerHeaderVersion(t *testing.T) {
	for i := range 2 {
		out := mustEncode(t, NewEncoder(converter.Formats{}, "log"),
			envelopetest.NewOrderRecord(envelopetest.NewOrdersSchema(), 1))
		out.Headers[i].Value = []byte("v2 anything")
		_, _, peekErr := PeekPosition(out)
		err := NewDecoder(converter.Formats{}).Decode(t.Context(), out, new(envelope.Record), &envelopetest.Arena)
		if text := fmt.Sprint(errors.Join(peekErr, err)); strings.Count(text, "format version 2") != 2 ||
			IsBadRecord(err) {
			t.Errorf("%s: %s", out.Headers[i].Key, text)
		}
	}
}
