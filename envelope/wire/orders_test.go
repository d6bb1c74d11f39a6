package wire

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/envelopetest"
	"github.com/walclock/walclock/envelope/pgtext"
)

func mustParse(t testing.TB, s *envelope.Schema, text string) envelope.Value {
	t.Helper()
	v, err := pgtext.NewParser(s)([]byte(text), &envelopetest.Arena)
	if err != nil {
		t.Fatalf("parse %q: %v", text, err)
	}
	return envelope.CloneToHeap(v)
}

func mustEncode(t testing.TB, e *Encoder, r *envelope.Record) *kgo.Record {
	t.Helper()
	out := new(kgo.Record)
	if err := e.Encode(t.Context(), r, out, &envelopetest.Arena); err != nil {
		t.Fatal(err)
	}
	return out
}

func mustDecode(t testing.TB, d *Decoder, in *kgo.Record) *envelope.Record {
	t.Helper()
	r := new(envelope.Record)
	if err := d.Decode(t.Context(), in, r, &envelopetest.Arena); err != nil {
		t.Fatal(err)
	}
	return r
}

func newFormats(f converter.Format) converter.Formats { return converter.Formats{Key: f, Value: f} }

func newBenchmarkFormats(t testing.TB) map[string]converter.Formats {
	avro, _ := newAvroFormat(t)
	return map[string]converter.Formats{
		"json": {}, "schemas": newFormats(converter.Format{SchemasEnabled: true}), "avro": newFormats(avro),
	}
}

func TestEncoder_MatchesDebeziumBytes(t *testing.T) {
	out := mustEncode(t, NewEncoder(converter.Formats{}, CommitLogTopic("shop")),
		envelopetest.NewOrderRecord(envelopetest.NewOrdersSchema(), 1))
	expected := `{"before":null,"after":{"id":1,"customer_id":1,"status":"paid","amount":"Hu8=",` +
		`"weight":0.14285714285714285,"paid":false,` +
		`"ref":"c4ca4238-a0b9-2382-0dcc-509a6f75849b","note":"note ` + strings.Repeat("eccbc87e4b5ce2fe", 4) + `",` +
		`"created_at":"2025-12-31T17:00:31.000123-07:00","shipped_at":1767286831000457},` +
		`"source":{"version":"3.7.1.Final","connector":"postgresql","name":"shop","ts_ms":1767225600123,` +
		`"snapshot":"false","db":"sales",` +
		`"sequence":"[\"24023119\",\"24023336\"]","ts_us":1767225600123456,"ts_ns":1767225600123456000,` +
		`"schema":"public","table":"orders",` +
		`"txId":750,"lsn":24023336,"xmin":null,"origin":null,"origin_lsn":null},"transaction":null,"op":"c",` +
		`"ts_ms":1767225601000,"ts_us":1767225601000000,"ts_ns":1767225601000000000}`
	if string(out.Key) != `{"id":1}` || string(out.Value) != expected {
		t.Errorf("actual %s %s\nexpected %s", out.Key, out.Value, expected)
	}
	if schema, event := findHeaders(out.Headers); len(schema) > 360 || len(event) > 40 {
		t.Errorf("the headers have grown to %d and %d bytes", len(schema), len(event))
	}
}

func TestRoundTrip_NoAllocations(t *testing.T) {
	for name, formats := range newBenchmarkFormats(t) {
		encoder := NewEncoder(formats, CommitLogTopic("shop"))
		decoder := NewDecoder(formats)
		record := envelopetest.NewOrderRecord(envelopetest.NewOrdersSchema(), 1)
		var (
			a       envelope.Arena
			out     kgo.Record
			decoded envelope.Record
		)
		allocations := testing.AllocsPerRun(100, func() {
			a.Reset()
			if err := encoder.Encode(t.Context(), record, &out, &a); err != nil {
				t.Fatal(err)
			}
			if log, position, err := PeekPosition(&out); err != nil || log != encoder.logTopic ||
				position != record.Position {
				t.Fatal(log, position, err)
			}
			if err := decoder.Decode(t.Context(), &out, &decoded, &a); err != nil ||
				!decoded.Value.Equal(record.Value) {
				t.Fatal("the value changed in the round trip", err)
			}
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations for each record", name, allocations)
		}
	}
}

func newOrderRecords() []*envelope.Record {
	schema := envelopetest.NewOrdersSchema()
	records := make([]*envelope.Record, 1000)
	for i := range records {
		records[i] = envelopetest.NewOrderRecord(schema, 1000000+int64(i))
	}
	return records
}

func BenchmarkEncodeOrder(b *testing.B) {
	for name, formats := range newBenchmarkFormats(b) {
		b.Run(name, func(b *testing.B) {
			encoder := NewEncoder(formats, CommitLogTopic("shop"))
			records := newOrderRecords()
			ctx := b.Context()
			var (
				a   envelope.Arena
				out kgo.Record
			)
			for i := 0; b.Loop(); i++ {
				if i%len(records) == 0 {
					a.Reset()
				}
				if err := encoder.Encode(ctx, records[i%len(records)], &out, &a); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkDecodeOrder(b *testing.B) {
	for name, formats := range newBenchmarkFormats(b) {
		b.Run(name, func(b *testing.B) {
			encoder := NewEncoder(formats, CommitLogTopic("shop"))
			decoder := NewDecoder(formats)
			ctx := b.Context()
			var (
				a       envelope.Arena
				r       envelope.Record
				encoded []*kgo.Record
			)
			for _, record := range newOrderRecords() {
				encoded = append(encoded, mustEncode(b, encoder, record))
			}
			for i := 0; b.Loop(); i++ {
				a.Reset()
				if err := decoder.Decode(ctx, encoded[i%len(encoded)], &r, &a); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
