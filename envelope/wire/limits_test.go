package wire

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/envelopetest"
	"github.com/walclock/walclock/internal/errs"
)

// repeatNumbered concatenates format applied to each number below count.
func repeatNumbered(format string, count int) string {
	var out []byte
	for i := range count {
		out = fmt.Appendf(out, format, i)
	}
	return string(out)
}

func TestDecoder_SizeLimits(t *testing.T) {
	long := strings.Repeat("x", 1e5)
	avro := func(schema string, count int64, item string) (converter.Format, string) {
		format, registry := newAvroFormat(t)
		registry.SeedSchema("s", 1, 1, sr.Schema{Schema: schema})
		return format, string(binary.AppendVarint([]byte{0, 0, 0, 0, 1}, count)) + strings.Repeat(item, int(count)) +
			"\x00"
	}
	newRejectionAssertion := func(expected errs.Code) func(converter.Format, string) {
		return func(format converter.Format, data string) {
			t.Helper()
			err := NewDecoder(newFormats(format)).
				Decode(t.Context(), newExternalRecord("", data), new(envelope.Record), new(envelope.Arena))
			if !IsBadRecord(err) || !errs.HasCode(err, expected) {
				t.Errorf("%.60q: actual %.200v, expected code %s", data, err, expected)
			}
		}
	}
	assertTooLarge := newRejectionAssertion(errs.RecordValueTooLarge)
	assertTooLarge(converter.Format{}, `[{"`+long+`":1}`+strings.Repeat(",{}", 1e4)+"]")
	assertTooLarge(converter.Format{SchemasEnabled: true, ReplaceNullWithDefault: true},
		`{"schema":{"type":"array","items":{"type":"string","optional":true,"default":"`+long+`"}},"payload":[null`+
			strings.Repeat(",null", 1e4)+"]}")
	assertTooLarge(avro(`{"type":"array","items":{"type":"enum","name":"E","symbols":["`+long+`"]}}`, 1e4, "\x00"))
	assertTooLarge(avro(
		`{"type":"array","items":{"type":"bytes","logicalType":"decimal","precision":16383,"scale":16383}}`,
		1e4, "\x02\x01"))
	assertTooLarge(avro(`{"type":"array","items":"boolean"}`, envelope.MaxItems+1, "\x00"))
	newRejectionAssertion(errs.RecordTooManyFields)(converter.Format{},
		"[{}"+repeatNumbered(`,{"f%d":0}`, envelope.MaxFields+1)+"]")
	newRejectionAssertion(errs.AvroSchemaUnsupported)(avro(`{"type":"record","name":"R","namespace":"`+long+
		`","fields":[]}`, 0, ""))
	newRejectionAssertion(errs.RecordNestingTooDeep)(avro(strings.Repeat(`{"type":"array","items":`, 200)+`"int"`+
		strings.Repeat("}", 200), 0, ""))
	doc := `{"type":"string","doc":"` + strings.Repeat("x", envelope.MaxSchemaBytes) + `"}`
	newRejectionAssertion(errs.RecordSchemaTooLarge)(avro(doc, 0, ""))
	newRejectionAssertion(errs.RecordSchemaTooLarge)(converter.Format{SchemasEnabled: true},
		`{"schema":`+doc+`,"payload":""}`)
}

func TestDecoder_BoundedSchemaCache(t *testing.T) {
	decoder := NewDecoder(converter.Formats{})
	plans := envelope.NewPlanCache(func(s *envelope.RecordSchema) (*envelope.RecordSchema, error) { return s, nil })
	var r envelope.Record
	for i := range 400 {
		envelopetest.Arena.Reset()
		value := fmt.Sprintf(`{"tags":{"%d%s":0}}`, i, strings.Repeat("x", 500<<10))
		if err := decoder.Decode(t.Context(), newExternalRecord("", value), &r, &envelopetest.Arena); err != nil {
			t.Fatal(err)
		}
		_, _ = plans.Get(r.Schema)
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	if memory.HeapAlloc > 200<<20 {
		t.Errorf("%d MiB are still in use", memory.HeapAlloc>>20)
	}
	runtime.KeepAlive([]any{decoder, plans})
}
