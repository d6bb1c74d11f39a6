package wire

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/envelopetest"
)

// Topics outlive releases: if this fails, the headers need a new version.
func TestHeaders_Version1Format(t *testing.T) {
	expected := envelopetest.NewOrderRecord(envelopetest.NewOrdersSchema(), 1)
	row := expected.Value.Items()[envelope.EnvelopeAfter].Items()
	row[1] = envelope.Absent()
	row[2] = envelope.Absent()
	row[3] = envelope.StringValue("NaN")
	row[7] = envelope.Unchanged()
	out := mustEncode(t, NewEncoder(converter.Formats{}, CommitLogTopic("shop")), expected)
	stored := []kgo.RecordHeader{
		{
			Key: SchemaHeader,
			Value: []byte("v1 c6bd4cf2 __walclock-log.shop ARFzaG9wFXNhbGVzAhlvcmRlcnOBgAEBAIQB6xMuS2V5AAEUAggkHAEAhA" +
				"HrJy5FbnZlbG9wZQQIBACGAesbLlZhbHVlAAoUAggkHC1jdXN0b21lcl9pZAQIIxoZc3RhdHVzBghXJBlhbW91bnQI" +
				"PEg+IhgEAkQFMkYJMTIZd2VpZ2h0Cgo2IBFwYWlkDAgQFg1yZWYODFdKLBFub3RlEApXJCljcmVhdGVkX2F0Eky3WD" +
				"o5QW1lcmljYS9EZW52ZXIpc2hpcHBlZF9hdBROpFY4mAEGAAcIAAEKAAMMAABXDgACJBAAAiQSAAIk"),
		},
		{Key: EventHeader, Value: []byte("v1 2KC6CwRjAICJkeKI0qMGDAEBAQACAwNOYU4NAQEHDwEBCd+JAw")},
	}
	for i, h := range out.Headers {
		if h.Key != stored[i].Key || string(h.Value) != string(stored[i].Value) {
			t.Errorf("%s is now %s", h.Key, h.Value)
		}
	}
	out.Headers = stored
	if diff := cmp.Diff(expected, mustDecode(t, NewDecoder(converter.Formats{}), out),
		cmpopts.IgnoreFields(envelope.Record{}, "Coordinates"), cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
}

func TestCommitLog_Version1Format(t *testing.T) {
	entry, err := LogEntry{
		HasMore: true, IsMidTransaction: true, Ranges: []LogRange{{"t", 1, 2, 3, 4, new(int64(5))}},
		ControlEvents: []ControlEvent{{
			Op: envelope.ControlTruncate, TimeMicros: 6, Topic: "t", Schema: []byte{0}, Attnums: []int16{7},
			ColumnNames:   []string{"c"},
			SnapshotCause: envelope.SnapshotInitial,
			Retained:      envelope.AllRows(),
			Archive:       true,
		}},
	}.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	expected := []string{
		`{"version":1,"more":true,"split":true,` +
			`"ranges":[{"topic":"t","partition":1,"first":2,"last":3,"bytes":4,"tombstones":5}],` +
			`"marks":[{"op":84,"position":{"lsn":0,"seq":0},"time":6,"topic":"t","shape":"AA==","columns":[7],` +
			`"column_names":["c"],"snapshotCause":1,"retained":{},"archive":true}]}`,
		"__walclock-log.a-b-806c5cd3", "__walclock-checkpoint.shop", "walclock.shape", "walclock.event", "0 1 2 3",
	}
	actual := []string{
		string(entry), CommitLogTopic("a b"), CheckpointTopic("shop"), SchemaHeader, EventHeader,
		fmt.Sprint(converter.JSON, converter.String, converter.Bytes, converter.Avro),
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Error(diff)
	}
}
