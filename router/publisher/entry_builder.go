package publisher

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/kafkaclient"
)

// maxEntryBytes is the size of records at which a commit log entry ends. A sink holds whole entries in memory,
// and with schemas a batch's records can be a hundred times the size of its WAL.
const maxEntryBytes = 8 << 20

// entryBuilder builds a commit log entry. The client's callbacks own its ranges until Flush returns.
type entryBuilder struct {
	entry        wire.LogEntry
	sentBytes    int
	lastPosition envelope.Position
	// rangeIndexes holds each partition's index in entry.Ranges. lastRangeIndex is that of the last ack.
	rangeIndexes   map[kafkaclient.TopicPartition]int
	lastRangeIndex int
}

func newEntryBuilder() *entryBuilder {
	return &entryBuilder{rangeIndexes: map[kafkaclient.TopicPartition]int{}}
}

// endsBefore reports whether record must begin a new entry. A delete shares its entry with its tombstone, and with
// the create of a key change.
func (b *entryBuilder) endsBefore(record *envelope.Record) bool {
	isDelete := record.Op == envelope.OpDelete
	followsDelete := isDelete && record.Position == b.lastPosition || record.IsKeyChange && !isDelete
	return b.sentBytes >= maxEntryBytes && !followsDelete
}

// addAckedRecord extends the range of the partition of record to its offset.
func (b *entryBuilder) addAckedRecord(record *kgo.Record) {
	ranges := b.entry.Ranges
	isSameRange := len(ranges) > 0 &&
		ranges[b.lastRangeIndex].Partition == record.Partition && ranges[b.lastRangeIndex].Topic == record.Topic
	if !isSameRange {
		b.lastRangeIndex = b.ensureRange(record)
	}
	logRange := &b.entry.Ranges[b.lastRangeIndex]
	logRange.LastOffset = envelope.KafkaOffset(record.Offset)
	logRange.Bytes += int64(countPayloadBytes(record))
	if record.Value == nil {
		*logRange.TombstoneCount++
	}
}

// ensureRange returns the index of the range for the partition of record. A new range starts at record.
func (b *entryBuilder) ensureRange(record *kgo.Record) int {
	partition := kafkaclient.TopicPartition{Topic: record.Topic, Partition: record.Partition}
	index, exists := b.rangeIndexes[partition]
	if !exists {
		index = len(b.entry.Ranges)
		b.rangeIndexes[partition] = index
		b.entry.Ranges = append(b.entry.Ranges, wire.LogRange{
			Topic:          record.Topic,
			Partition:      record.Partition,
			FirstOffset:    envelope.KafkaOffset(record.Offset),
			TombstoneCount: new(int64),
		})
	}
	return index
}
