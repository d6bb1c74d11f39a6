package poll

import (
	"time"

	"github.com/walclock/walclock/envelope"
)

const (
	// targetBatchBytes ends a batch at the next new position.
	targetBatchBytes = 1 << 20
	// maxBatchBytes ends a batch even between rows of equal position. A restart at that point repeats some of them.
	maxBatchBytes = 8 << 20
)

// batcher accumulates rows, which own their bytes, and the checkpoint entries that cover them.
type batcher struct {
	deliver    envelope.DeliverFunc
	maxRows    int
	arena      envelope.Arena
	rows       []pendingRow
	checkpoint envelope.Checkpoint
}

type pendingRow struct {
	schema *envelope.RecordSchema
	value  envelope.Value
}

// isFull reports whether the batch should end before the next row.
func (b *batcher) isFull(isNewPosition bool) bool {
	size := b.arena.Size()
	hasMaxRows := b.maxRows > 0 && len(b.rows) >= b.maxRows
	return size >= maxBatchBytes || isNewPosition && (size >= targetBatchBytes || hasMaxRows)
}

func (b *batcher) addRow(p *plan, row []envelope.Value) error {
	schema, value, err := p.convertRow(row, &b.arena)
	if err == nil {
		b.rows = append(b.rows, pendingRow{schema, value})
	}
	return err
}

func (b *batcher) setCheckpointEntry(name string, entry checkpointEntry) {
	if b.checkpoint == nil {
		b.checkpoint = envelope.Checkpoint{}
	}
	b.checkpoint[name] = entry.String()
}

func (b *batcher) isEmpty() bool { return len(b.rows) == 0 && len(b.checkpoint) == 0 }

func (b *batcher) flush() error {
	now := time.Now().UnixMicro()
	forEach := func(yield func(*envelope.Record) error) error {
		var record envelope.Record
		for _, row := range b.rows {
			record = envelope.Record{Schema: row.schema, Value: row.value, TimeMicros: now}
			if err := yield(&record); err != nil {
				return err
			}
		}
		return nil
	}
	err := b.deliver(&envelope.Batch{Checkpoint: b.checkpoint, ForEach: forEach})
	clear(b.rows)
	b.rows = b.rows[:0]
	b.checkpoint = nil
	b.arena.Reset()
	return err
}
