package wire

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/envelopetest"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
)

// assertUsable fails unless a decoded record can go through what sinks and encoders do to it.
func assertUsable(t *testing.T, r *envelope.Record, a *envelope.Arena) {
	if r.Schema.Value != nil {
		pgtext.NewJSONFormatter(r.Schema.Value)(nil, r.Value)
	}
	if err := NewEncoder(converter.Formats{}, "").Encode(t.Context(), r, new(kgo.Record), a); err != nil {
		t.Fatal(err)
	}
}

func FuzzText(f *testing.F) {
	for i, known := range envelopetest.ColumnTypes {
		for _, text := range append([]string{"1.5", "0044-03-15 12:00:00.5+05:30:15 BC", `[0:1]={"a\"",NULL}`},
			known.Texts...) {
			f.Add(uint8(i), text[:min(1, len(text))] == "[", text)
		}
	}
	var a envelope.Arena
	f.Fuzz(func(t *testing.T, typeIndex uint8, array bool, text string) {
		for _, modes := range []connect.Modes{
			{},
			{Time: connect.TimeStructured},
			{
				Time:     connect.TimeISOString,
				Decimal:  connect.DecimalDouble,
				Interval: connect.IntervalString,
				HStore:   connect.HStoreMap,
			},
		} {
			a.Reset()
			s := connect.NewColumnSchema(envelopetest.ColumnTypes[int(typeIndex)%len(envelopetest.ColumnTypes)].Origin,
				modes, connect.Column{Array: array, Optional: true})
			v, err := pgtext.NewParser(s)([]byte(text), &a)
			if err != nil {
				return
			}
			pgtext.NewFormatter(s)(nil, v)
			assertUsable(t, &envelope.Record{Schema: &envelope.RecordSchema{Value: s}, Value: v}, &a)
		}
	})
}

func FuzzJSON(f *testing.F) {
	for _, schemas := range []bool{false, true} {
		f.Add(schemas,
			mustEncode(f, NewEncoder(newFormats(converter.Format{SchemasEnabled: schemas}), ""),
				envelopetest.NewOrderRecord(envelopetest.NewOrdersSchema(), 1)).Value)
	}
	f.Add(false, []byte(`{"a":[1,2e3,{"b":"\ud83d\ude00"}],"before":1,"after":[],"op":null}`))
	var a envelope.Arena
	f.Fuzz(func(t *testing.T, schemas bool, data []byte) {
		a.Reset()
		decoder := NewDecoder(newFormats(converter.Format{SchemasEnabled: schemas, ReplaceNullWithDefault: true}))
		for range 2 {
			var r envelope.Record
			if err := decoder.Decode(t.Context(), &kgo.Record{Key: data, Value: data}, &r, &a); err == nil {
				assertUsable(t, &r, &a)
			} else if !IsBadRecord(err) {
				t.Fatal(err)
			}
		}
	})
}

func FuzzHeaders(f *testing.F) {
	out := mustEncode(f, NewEncoder(converter.Formats{}, ""),
		envelopetest.NewOrderRecord(envelopetest.NewOrdersSchema(), 1))
	control, _ := NewEncoder(converter.Formats{}, "").
		EncodeControlEvent(envelopetest.NewOrderRecord(envelopetest.NewOrdersSchema(), 1))
	event, _ := headerEncoding.AppendDecode(nil, out.Headers[1].Value[len(headerPrefix):])
	f.Add(control.Schema, event)
	var a envelope.Arena
	f.Fuzz(func(t *testing.T, descriptor, event []byte) {
		a.Reset()
		in := &kgo.Record{Key: out.Key, Value: out.Value, Headers: []kgo.RecordHeader{
			{Key: SchemaHeader, Value: formatSchemaHeader("", "", descriptor)},
			{Key: EventHeader, Value: headerEncoding.AppendEncode([]byte(headerPrefix), event)},
		}}
		var r envelope.Record
		if err := NewDecoder(converter.Formats{}).Decode(t.Context(), in, &r, &a); err == nil {
			assertUsable(t, &r, &a)
		} else if !errs.IsFatal(err) {
			t.Fatal(err)
		}
	})
}
