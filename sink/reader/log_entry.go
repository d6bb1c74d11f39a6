package reader

import (
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
)

// logEntry is a parsed commit log entry. Its records share its Kafka transaction, and so its producer ID and epoch.
type logEntry struct {
	ranges             []recordRange
	controlEvents      []wire.ControlEvent
	isMidTransaction   bool
	offset, nextOffset kafkaOffset
	producerID         int64
	producerEpoch      int16
	timestampMs        int64
}

// recordRange is a [wire.LogRange] with the reader's types.
type recordRange struct {
	partition               topicPartition
	firstOffset, lastOffset kafkaOffset
	uncompressedBytes       int64
	// tombstoneCount is nil if the publisher did not count them.
	tombstoneCount *int64
}

// getFetchBytes bounds the size of r in a fetch, with the framing of its records, record batches and marker.
func (r recordRange) getFetchBytes() int64 {
	return r.uncompressedBytes + 32*int64(r.lastOffset-r.firstOffset+1) + 256
}

func parseLogEntry(fetched *fetchedRecord) (logEntry, error) {
	record := &fetched.record
	parsed, err := wire.ParseLogEntry(record.Value)
	if err != nil {
		return logEntry{}, withCoordinates(err, envelope.Coordinates{
			Topic: record.Topic, Offset: kafkaOffset(record.Offset),
		})
	}
	entry := logEntry{
		ranges:           make([]recordRange, len(parsed.Ranges)),
		controlEvents:    parsed.ControlEvents,
		isMidTransaction: parsed.IsMidTransaction,
		offset:           fetched.getOffset(),
		nextOffset:       fetched.getOffset() + 1,
		producerID:       record.ProducerID,
		producerEpoch:    record.ProducerEpoch,
		timestampMs:      record.Timestamp.UnixMilli(),
	}
	for i, r := range parsed.Ranges {
		entry.ranges[i] = recordRange{
			partition:         topicPartition{Topic: r.Topic, Partition: r.Partition},
			firstOffset:       r.FirstOffset,
			lastOffset:        r.LastOffset,
			uncompressedBytes: r.Bytes,
			tombstoneCount:    r.TombstoneCount,
		}
	}
	if fetched.isTransactional && !parsed.HasMore {
		entry.nextOffset++ // past the transaction marker, so that a log that expires up to there has lost nothing
	}
	return entry, nil
}

type entryVisitor func(*logEntry) error

// newEntryParser returns a visitor that parses each record as a log entry, and passes it to visit.
func newEntryParser(visit entryVisitor) recordVisitor {
	return func(fetched *fetchedRecord) (bool, error) {
		entry, err := parseLogEntry(fetched)
		if err != nil {
			return false, err
		}
		return true, visit(&entry)
	}
}

// topicScope is a control event's table, and what determines the topics that hold its rows.
type topicScope struct {
	// table is the qualified name.
	table string
	topic string
	// routedTable is the unqualified name if the table's rows are routed to many topics, and otherwise "".
	routedTable string
}

func decodeTopicScope(decoder *wire.Decoder, event *wire.ControlEvent) (topicScope, error) {
	var record envelope.Record
	if err := decoder.DecodeControlEvent(*event, &record); err != nil {
		return topicScope{}, err
	}
	scope := topicScope{topic: event.Topic, table: record.Schema.Table.String()}
	if record.Schema.IsRouted && record.Schema.Table != nil {
		scope.routedTable = record.Schema.Table.Name
	}
	return scope, nil
}

// coversTopic reports whether topic may hold the table's rows. A routed table's topics are recognized only by
// containing its name and the following character, as s.topic does.
func (s topicScope) coversTopic(topic string) bool {
	nameStart := strings.LastIndex(s.topic, s.routedTable)
	nameEnd := nameStart + len(s.routedTable)
	switch {
	case s.routedTable == "":
		return topic == s.topic
	case nameStart < 0:
		return true
	case nameEnd == len(s.topic):
		return strings.HasSuffix(topic, s.routedTable) || strings.HasPrefix(topic, s.topic)
	default:
		return strings.Contains(topic, s.topic[nameStart:nameEnd+1])
	}
}
