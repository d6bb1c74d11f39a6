package reader

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/walclock/walclock/envelope"
)

func TestBatch_SortMatchesStableSort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var b batch
		for i, n := range rapid.SliceOf(rapid.Uint64Max(15)).Draw(t, "positions") {
			b.items = append(b.items, batchItem{
				position:    envelope.Position{LSN: envelope.LSN(n / 4), Seq: n % 4},
				coordinates: envelope.Coordinates{Offset: kafkaOffset(i)},
			})
		}
		first := rapid.IntRange(0, len(b.items)).Draw(t, "first")
		expected := slices.Clone(b.items)
		slices.SortStableFunc(expected[first:], func(x, y batchItem) int { return x.position.Compare(y.position) })
		b.sortFrom(first)
		if !slices.EqualFunc(b.items, expected, func(x, y batchItem) bool { return x.coordinates == y.coordinates }) {
			t.Fatalf("got %v, expected %v", b.items, expected)
		}
	})
}

func TestTopicScope_CoversTopic(t *testing.T) {
	for _, c := range []struct {
		eventTopic, routed, topic string
		expected                  bool
	}{
		{"s.orders", "", "s.orders", true},
		{"s.orders", "", "s.orders-1", false},
		{"s.orders-20260102", "orders", "s.orders-20251231", true},
		{"s.orders-20260102", "orders", "s.orders_old-20251231", false},
		{"2026.s.orders", "orders", "2025.s.orders", true},
		{"2026.s.orders", "orders", "2025.s.items", false},
		{"s.orders", "orders", "s.orders.Europe_Berlin", true},
		{"day-2", "orders", "day-1", true},
	} {
		if got := (topicScope{topic: c.eventTopic, routedTable: c.routed}).coversTopic(c.topic); got != c.expected {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func encodeRecordBatch(attributes int16, records []byte) []byte {
	batch := kmsg.RecordBatch{Magic: 2, Attributes: attributes, NumRecords: 1, Records: records}
	raw := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[lengthEnd-4:], uint32(len(raw)-lengthEnd))
	binary.BigEndian.PutUint32(raw[crcEnd-4:], crc32.Checksum(raw[crcEnd:], castagnoli))
	return raw
}

func FuzzCursor_OffsetsIncrease(f *testing.F) {
	record := kmsg.Record{Length: 8, Key: []byte("k"), Value: []byte("v")}
	f.Add(record.AppendTo(nil), int16(0))
	f.Add(encodeRecordBatch(0, record.AppendTo(nil)), int16(transactionalBit))
	f.Fuzz(func(t *testing.T, data []byte, attributes int16) {
		for _, raw := range [][]byte{data, encodeRecordBatch(attributes&^codecBits, data)} {
			c := cursor{buffer: raw}
			lastOffset := int64(-1)
			_ = c.scan(newBatchDecompressor(), maxOffset, func(fetched *fetchedRecord) (bool, error) {
				if fetched.record.Offset <= lastOffset {
					t.Fatalf("offset %d follows %d", fetched.record.Offset, lastOffset)
				}
				lastOffset = fetched.record.Offset
				return true, nil
			})
		}
	})
}
