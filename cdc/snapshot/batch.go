package snapshot

import (
	"context"
	"sync"

	"github.com/walclock/walclock/cdc/event"
	"github.com/walclock/walclock/cdc/internal/notify"
)

const (
	rowBatchBytes    = 256 << 10
	batchBufferBytes = rowBatchBytes + rowBatchBytes/8
)

var batchBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, batchBufferBytes)) }}

// rowBatch is consecutive rows of a chunk.
type rowBatch struct {
	snapshot *tableSnapshot
	rows     event.Rows
	// nextPage is set if endsChunk is true.
	nextPage             int64
	endsChunk, endsTable bool
	err                  error
}

// release returns the batch's buffer to the pool.
func (b *rowBatch) release() {
	if cap(b.rows.Data) == batchBufferBytes {
		batchBuffers.Put(new(b.rows.Data[:0]))
	}
	b.rows.Data = nil
}

// batchQueue passes row batches from one goroutine to another, and blocks the producer while it holds maxBytes.
type batchQueue struct {
	maxBytes int
	// ready has a token when take may return batches, and drained when it has done so.
	ready, drained notify.Signal

	mu          sync.Mutex
	batches     []*rowBatch
	queuedBytes int
}

func newBatchQueue(maxBytes int) *batchQueue {
	return &batchQueue{maxBytes: maxBytes, ready: notify.NewSignal(), drained: notify.NewSignal()}
}

func (q *batchQueue) put(ctx context.Context, batch *rowBatch) error {
	const overheadBytes = 1 << 10 // so that the number of empty batches is bounded too
	q.mu.Lock()
	q.batches = append(q.batches, batch)
	q.queuedBytes += len(batch.rows.Data) + overheadBytes
	q.mu.Unlock()
	q.ready.Notify()
	for q.isFull() {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-q.drained:
		}
	}
	return nil
}

func (q *batchQueue) isFull() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.queuedBytes >= q.maxBytes
}

// take returns all queued batches, which may be none.
func (q *batchQueue) take() []*rowBatch {
	q.mu.Lock()
	defer q.mu.Unlock()
	batches := q.batches
	q.batches = nil
	q.queuedBytes = 0
	q.drained.Notify()
	return batches
}
