package wire

import (
	"bytes"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/envelopetest"
	"github.com/walclock/walclock/internal/errs"
)

func FuzzLogEntry(f *testing.F) {
	event, _ := NewEncoder(converter.Formats{}, "").
		EncodeControlEvent(envelopetest.NewOrderRecord(envelopetest.NewOrdersSchema(), 1))
	seed, _ := LogEntry{
		IsMidTransaction: true, Ranges: []LogRange{{"t", 1, 2, 3, 4, nil}}, ControlEvents: []ControlEvent{event},
	}.Marshal()
	f.Add(seed)
	f.Add([]byte(`{"version":1,"ranges":[{"partition":-1,"first":3,"last":2}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		entry, err := ParseLogEntry(data)
		if err != nil {
			if !errs.IsFatal(err) {
				t.Fatal(err)
			}
			return
		}
		for _, r := range entry.Ranges {
			if r.Partition < 0 || r.FirstOffset < 0 || r.LastOffset < r.FirstOffset || r.Bytes < 0 {
				t.Fatalf("%+v was accepted", r)
			}
		}
		for _, event := range entry.ControlEvents {
			if err := NewDecoder(converter.Formats{}).
				DecodeControlEvent(event, new(envelope.Record)); err != nil && !errs.IsFatal(err) {
				t.Fatal(err)
			}
		}
		written, _ := entry.Marshal()
		again, err := ParseLogEntry(written)
		if rewritten, _ := again.Marshal(); err != nil || !bytes.Equal(written, rewritten) {
			t.Fatalf("%s became %s, %v", written, rewritten, err)
		}
	})
}
