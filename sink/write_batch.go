package sink

import (
	"context"
	"maps"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/mapping"
	"github.com/walclock/walclock/sink/schema"
)

// deadLetterFunc is [envelope.Batch.DeadLetter].
type deadLetterFunc = func(context.Context, envelope.Coordinates, envelope.Stage, error) error

// writeBatch holds the rows and control events of one or more source batches, in order.
type writeBatch struct {
	buffer mapping.Buffer[schema.BindState]
	// deadLetter is nil if a rejected row is a fatal error.
	deadLetter deadLetterFunc
	// commitPoints holds the ends of the first and the last source transaction that end in the batch. The first is
	// separate because its transaction may have begun in an earlier batch.
	commitPoints []*commitPoint
}

// endTransaction records that a source transaction ends after the current rows.
func (b *writeBatch) endTransaction(point *commitPoint) {
	if len(b.commitPoints) < 2 {
		b.commitPoints = append(b.commitPoints, nil)
	}
	last := len(b.commitPoints) - 1
	b.commitPoints[last] = b.commitPoints[last].merge(point)
	b.commitPoints[last].rowCount = len(b.buffer.Rows)
}

// getLastCommitPoint returns nil if no source transaction ends in the batch.
func (b *writeBatch) getLastCommitPoint() *commitPoint {
	if len(b.commitPoints) == 0 {
		return nil
	}
	return b.commitPoints[len(b.commitPoints)-1]
}

func (b *writeBatch) reset() {
	b.buffer.Reset()
	b.commitPoints = nil
}

// commitPoint holds the checkpoint entries and callbacks of source batches that are committed together.
type commitPoint struct {
	checkpoint envelope.Checkpoint
	onDurable  []func()
	// rowCount is the number of rows of its write batch that precede it.
	rowCount int
}

// merge adds later to p, which may be nil, and returns the result.
func (p *commitPoint) merge(later *commitPoint) *commitPoint {
	if p == nil {
		p = &commitPoint{checkpoint: envelope.Checkpoint{}}
	}
	maps.Copy(p.checkpoint, later.checkpoint)
	p.onDurable = append(p.onDurable, later.onDurable...)
	return p
}

// doubleBuffer passes two write batches between the collector and the writer. The collector reclaims and extends a
// batch that the writer has not received, so a write batch is one source batch while the target keeps up, and grows to
// its limit in a backlog.
type doubleBuffer struct {
	filled, empty chan *writeBatch
}

func newDoubleBuffer() doubleBuffer {
	buffers := doubleBuffer{filled: make(chan *writeBatch, 1), empty: make(chan *writeBatch, 2)}
	buffers.empty <- new(writeBatch)
	buffers.empty <- new(writeBatch)
	return buffers
}

func (d doubleBuffer) submitBatch(ctx context.Context, batch *writeBatch) error {
	select {
	case d.filled <- batch:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// reclaimBatch returns the batch that was submitted last, or an empty one if the writer has received that.
func (d doubleBuffer) reclaimBatch(ctx context.Context) (*writeBatch, error) {
	select {
	case batch := <-d.filled:
		return batch, nil
	default:
		return d.waitForEmptyBatch(ctx)
	}
}

func (d doubleBuffer) waitForEmptyBatch(ctx context.Context) (*writeBatch, error) {
	select {
	case batch := <-d.empty:
		return batch, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
