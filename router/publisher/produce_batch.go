package publisher

import (
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// produceBatch holds encoded records of one commit log entry, and the memory that they point into.
type produceBatch struct {
	entry     *entryBuilder
	arena     envelope.Arena
	records   []pendingRecord
	wireBytes int
	// referenceCount counts the unacknowledged records, plus one while the batch is being passed to the client.
	referenceCount atomic.Int32
	onAck          func(*kgo.Record, error)
}

// pendingRecord is an encoded record, with the context that an error needs.
type pendingRecord struct {
	record       kgo.Record
	table        *envelope.Table
	position     envelope.Position
	op           envelope.Op
	payloadBytes int
}

// appendRecord returns the next element of b.records, whose header slice is reused.
func (b *produceBatch) appendRecord() *pendingRecord {
	if len(b.records) == cap(b.records) {
		b.records = append(b.records, pendingRecord{})
	} else {
		b.records = b.records[:len(b.records)+1]
	}
	return &b.records[len(b.records)-1]
}

// reset keeps the capacity of the records and of their headers, but nothing that points into the arena.
func (b *produceBatch) reset() {
	for i := range b.records {
		headers := b.records[i].record.Headers
		clear(headers)
		b.records[i] = pendingRecord{record: kgo.Record{Headers: headers[:0]}}
	}
	b.arena.Reset()
	b.records = b.records[:0]
	b.wireBytes = 0
}

// listTopics returns the topics of the records, and may repeat one.
func (b *produceBatch) listTopics() (topics []string) {
	for i := range b.records {
		if topic := b.records[i].record.Topic; i == 0 || topic != b.records[i-1].record.Topic {
			topics = append(topics, topic)
		}
	}
	return topics
}

// checkTopicLimits returns the error for a record that the broker would reject, or nil.
func (p *pendingRecord) checkTopicLimits(topic topicSettings) *errs.FatalError {
	requiredBytes := p.payloadBytes + batchOverheadBytes + 10*len(p.record.Headers)
	if requiredBytes > topic.maxMessageBytes {
		return errs.KafkaRecordTooLarge.
			Errorf("the row takes %d bytes as a record, and topic %s allows %d",
				requiredBytes, topic.name, topic.maxMessageBytes).
			WithRemedy("raise the topic's max.message.bytes (walclock sends up to %d), or exclude the column with "+
				"column.exclude.list", maxRecordBatchBytes)
	}
	if p.record.Key == nil && topic.isCompacted {
		return errs.KafkaRecordKeyMissing.Errorf("the record has no key, and topic %s is compacted", topic.name).
			WithRemedy("give the table a key with message.key.columns, or set the topic's cleanup.policy to delete")
	}
	return nil
}

// countPayloadBytes returns the size of the key, value and headers of record.
func countPayloadBytes(record *kgo.Record) int {
	size := len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += len(header.Key) + len(header.Value)
	}
	return size
}
