package wire

import (
	"encoding/json"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"pgregory.net/rapid"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/envelopetest"
)

func newAvroFormat(t testing.TB, options ...srfake.Option) (converter.Format, *srfake.Registry) {
	registry := srfake.New(options...)
	t.Cleanup(registry.Close)
	return converter.Format{
		Kind: converter.Avro, Registry: converter.Registry{URLs: []string{registry.URL()}, SanitizeNames: true},
	}, registry
}

func drawRecord(t *rapid.T, allOptional bool) *envelope.Record {
	modes := envelopetest.DrawModes(t)
	schema := &envelope.RecordSchema{
		Topic:    "topic",
		IsRouted: envelopetest.DrawOneIn(t, 2),
		Table: envelopetest.DrawOneOf(t, nil,
			&envelope.Table{Source: "a-b", Database: "db", Schema: "c", Name: "d", OID: 7, DetachedFrom: 0},
			&envelope.Table{Source: "a-b", Database: "db", Schema: "c", Name: "d", OID: 7, DetachedFrom: 5}),
		Key:   envelopetest.DrawSchema(t, modes, allOptional, 1),
		Value: envelopetest.DrawSchema(t, modes, allOptional, 3),
	}
	r := &envelope.Record{
		Schema:     schema,
		Key:        envelopetest.DrawValue(t, schema.Key),
		Op:         envelopetest.DrawOneOf(t, envelope.OpNone, envelope.OpRead, envelope.OpDelete),
		TimeMicros: rapid.Int64().Draw(t, "time"),
		Position: envelope.Position{
			LSN: envelope.LSN(rapid.Uint64().Draw(t, "lsn")), Seq: rapid.Uint64().Draw(t, "seq"),
		},
		IsTombstone:      envelopetest.DrawOneIn(t, 20),
		IsKeyChange:      envelopetest.DrawOneIn(t, 2),
		IsDuringSnapshot: envelopetest.DrawOneIn(t, 2),
		Headers: envelopetest.DrawOneOf(t, nil, []envelope.Header{
			{Key: "a", Value: []byte("b")}, {Key: "null"},
		}),
	}
	if !r.IsTombstone {
		r.Value = envelopetest.DrawValue(t, schema.Value)
	}
	return r
}

func assertRoundTrip(t *rapid.T, formats converter.Formats, r *envelope.Record) *kgo.Record {
	var (
		out     kgo.Record
		decoded envelope.Record
	)
	if err := NewEncoder(formats, "log").Encode(t.Context(), r, &out, &envelopetest.Arena); err != nil {
		t.Fatal(err)
	}
	if err := NewDecoder(formats).Decode(t.Context(), &out, &decoded, &envelopetest.Arena); err != nil {
		t.Fatalf("%v\n%s\n%s", err, out.Key, out.Value)
	}
	if diff := cmp.Diff(r, &decoded, cmpopts.IgnoreFields(envelope.Record{}, "Coordinates"),
		cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s\n%s\n%s", diff, out.Key, out.Value)
	}
	if log, position, err := PeekPosition(&out); err != nil || log != "log" || position != r.Position {
		t.Fatal("PeekPosition returned", log, position, err)
	}
	return &out
}

func TestRoundTrip_JSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		envelopetest.Arena.Reset()
		out := assertRoundTrip(t,
			newFormats(converter.Format{
				SchemasEnabled: envelopetest.DrawOneIn(t, 2), NumericDecimals: envelopetest.DrawOneIn(t, 2),
			}), drawRecord(t, false))
		if out.Value != nil && !json.Valid(out.Value) {
			t.Fatalf("not JSON: %s", out.Value)
		}
	})
}

func TestRoundTrip_Avro(t *testing.T) {
	format, registry := newAvroFormat(t)
	rapid.Check(t, func(t *rapid.T) {
		envelopetest.Arena.Reset()
		registry.Reset()
		r := drawRecord(t, true)
		out := assertRoundTrip(t, newFormats(format), r)
		if out.Value == nil || r.Schema.Value.Type == envelope.TypeBytes {
			return
		}
		registered, _ := registry.GetSchema("topic-value", 1)
		schema, err := avro.Parse(registered.Schema.Schema)
		if err != nil {
			t.Fatalf("another library rejects the schema: %v\n%s", err, registered.Schema.Schema)
		}
		var decoded any
		if rest, err := schema.Decode(out.Value[converter.AvroFrameLength:], &decoded); err != nil || len(rest) > 0 {
			t.Fatalf("another library cannot read the value: %v\n%s", err, registered.Schema.Schema)
		}
	})
}

// Without walclock's headers a record must still be readable by its own schema, and be written again as the same bytes.
func TestRoundTrip_WithoutWalclockHeaders(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		envelopetest.Arena.Reset()
		formats := newFormats(converter.Format{SchemasEnabled: true})
		r := drawRecord(t, true)
		var (
			first, second kgo.Record
			external      envelope.Record
		)
		if err := NewEncoder(formats, "").Encode(t.Context(), r, &first, &envelopetest.Arena); err != nil {
			t.Fatal(err)
		}
		first.Headers = nil
		if err := NewDecoder(formats).Decode(t.Context(), &first, &external, &envelopetest.Arena); err != nil {
			t.Fatalf("%v\n%s\n%s", err, first.Key, first.Value)
		}
		if err := NewEncoder(formats, "").Encode(t.Context(), &external, &second, &envelopetest.Arena); err != nil {
			t.Fatal(err)
		}
		// A ZonedTimestamp loses its trailing zeros, and a structured time the precision of its column.
		trim := func(b []byte) string {
			return precisionMember.ReplaceAllString(trailingZeros.ReplaceAllString(string(b), "$1$2"), "")
		}
		if trim(first.Value) != trim(second.Value) {
			t.Fatalf("\n%s\nbecame\n%s", first.Value, second.Value)
		}
	})
}

var precisionMember = regexp.MustCompile(`"precision":(\d|null)`)

var trailingZeros = regexp.MustCompile(`(?:\.0+|(\.\d*[1-9])0+)([Z+-])`)

func TestControlEvent_SharesRowSchema(t *testing.T) {
	schema := envelopetest.NewOrdersSchema()
	encoder := NewEncoder(converter.Formats{}, "log")
	decoder := NewDecoder(converter.Formats{})
	expected := envelope.Record{
		Schema: schema, Op: envelope.ControlTruncate, Position: envelope.Position{LSN: 1, Seq: 2}, TimeMicros: 3,
	}
	event, err := encoder.EncodeControlEvent(&expected)
	if err != nil {
		t.Fatal(err)
	}
	var actual envelope.Record
	if err := decoder.DecodeControlEvent(event, &actual); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Error(diff)
	}
	if row := mustDecode(t, decoder,
		mustEncode(t, encoder, envelopetest.NewOrderRecord(schema, 1))); row.Schema != actual.Schema {
		t.Error("the table's rows have a different schema from its control event")
	}
}
