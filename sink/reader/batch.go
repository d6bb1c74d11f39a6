package reader

import (
	"slices"
	"unsafe"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
)

// maxBatchBytes is the size at which a batch accepts no more log entries or records of external producers.
const maxBatchBytes = 4 << 20

// batchItem is a record in Kafka's storage format, or a control event.
type batchItem struct {
	encoded      []byte
	controlEvent *wire.ControlEvent
	// isUnsubscribed is true if the sink does not read the topic that controlEvent names.
	isUnsubscribed bool
	coordinates    envelope.Coordinates
	// position sorts the items of one log entry.
	position envelope.Position
	// isRecovering is true if earlier records are lost, and the snapshot that restores them is still ahead.
	isRecovering bool
	// isMultiPartition is true if the record's topic has several partitions.
	isMultiPartition bool
}

// batch owns the bytes of its items. The loader fills it, and then passes it to the batchDecoder.
type batch struct {
	items            []batchItem
	bytes            envelope.Slab[byte]
	checkpoint       envelope.Checkpoint
	isMidTransaction bool
}

func (b *batch) reset() {
	clear(b.items)
	b.items = b.items[:0]
	b.bytes.Reset()
}

func (b *batch) getRemainingBytes() int64 {
	return int64(maxBatchBytes - b.bytes.Size() - len(b.items)*int(unsafe.Sizeof(batchItem{})))
}

func (b *batch) isFull() bool { return b.getRemainingBytes() <= 0 }

// addRecord copies fetched. The result is valid until the next item is added.
func (b *batch) addRecord(fetched *fetchedRecord) *batchItem {
	encoded := b.bytes.Allocate(len(fetched.encoded))
	copy(encoded, fetched.encoded)
	record := &fetched.record
	coordinates := envelope.Coordinates{
		Topic:           record.Topic,
		Partition:       record.Partition,
		Offset:          kafkaOffset(record.Offset),
		TimestampMillis: record.Timestamp.UnixMilli(),
	}
	b.items = append(b.items, batchItem{encoded: encoded, coordinates: coordinates})
	return &b.items[len(b.items)-1]
}

// sortFrom sorts the items from firstIndex by position. It is stable, so a tombstone follows its delete.
func (b *batch) sortFrom(firstIndex int) {
	items := b.items[firstIndex:]
	for i := 1; i < len(items); i++ {
		if items[i].position.Compare(items[i-1].position) < 0 {
			sortItems(items)
			return
		}
	}
}

// sortItems sorts small keys and moves each item once, which is several times faster than [slices.SortStableFunc].
// TestBatch_SortMatchesStableSort is the parity test, and BenchmarkBacklog in itest/reading measures it on 200 topics.
func sortItems(items []batchItem) {
	type sortKey struct {
		position envelope.Position
		index    int
	}
	keys := make([]sortKey, len(items))
	for i := range items {
		keys[i] = sortKey{items[i].position, i}
	}
	slices.SortFunc(keys, func(a, b sortKey) int {
		if order := a.position.Compare(b.position); order != 0 {
			return order
		}
		return a.index - b.index
	})
	for cycleStart := range keys {
		displaced := items[cycleStart]
		destination := cycleStart
		for keys[destination].index != cycleStart {
			source := keys[destination].index
			items[destination] = items[source]
			keys[destination].index = destination
			destination = source
		}
		items[destination] = displaced
		keys[destination].index = destination
	}
}
