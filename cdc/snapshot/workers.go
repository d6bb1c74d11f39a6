package snapshot

import (
	"context"
	"sync"
	"time"

	"github.com/walclock/walclock/cdc/pgoutput"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/internal/timeutil"
)

// workerPool reads the chunks of a run in parallel. Their batches reach output in the order of the chunks.
type workerPool struct {
	output     *batchQueue
	cancel     context.CancelFunc
	goroutines sync.WaitGroup
}

// startWorkers starts one worker for each connection.
func startWorkers(conns []*sourcedb.Conn, snapshots []*tableSnapshot, maxRowsPerSecond int) *workerPool {
	ctx, cancel := context.WithCancel(context.Background())
	pool := &workerPool{output: newBatchQueue(pgoutput.MaxBatchBytes), cancel: cancel}
	unassigned := make(chan *chunk)
	ordered := make(chan *chunk, len(conns))
	pool.goroutines.Go(func() { dispatchChunks(ctx, snapshots, unassigned, ordered) })
	for _, conn := range conns {
		pool.goroutines.Go(func() {
			for next := range unassigned {
				next.read(ctx, conn, maxRowsPerSecond)
			}
		})
	}
	pool.goroutines.Go(func() {
		s := sequencer{output: pool.output, maxRowsPerSecond: maxRowsPerSecond}
		_ = s.run(ctx, ordered) // it fails only if the run is canceled
	})
	return pool
}

// stop returns once all goroutines have ended.
func (p *workerPool) stop() {
	p.cancel()
	p.goroutines.Wait()
}

func dispatchChunks(ctx context.Context, snapshots []*tableSnapshot, unassigned, ordered chan<- *chunk) {
	defer close(unassigned)
	defer close(ordered)
	for _, snapshot := range snapshots {
		for next := range snapshot.splitIntoChunks {
			next.output = newBatchQueue(pgoutput.MaxBatchBytes / 2)
			for _, channel := range []chan<- *chunk{ordered, unassigned} {
				select {
				case channel <- next:
				case <-ctx.Done():
					return
				}
			}
		}
	}
}

// sequencer forwards batches in order and at the configured rate. It buffers the latest rows until it knows whether
// they are the last of their table and of the run.
type sequencer struct {
	output           *batchQueue
	maxRowsPerSecond int
	nextForwardAt    time.Time
	// buffered is a batch with rows, followed by the empty batches after it.
	buffered     []*rowBatch
	lastSnapshot *tableSnapshot
}

func (s *sequencer) run(ctx context.Context, chunks <-chan *chunk) error {
	for next := range chunks {
		for isChunkComplete := false; !isChunkComplete; {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-next.output.ready:
			}
			for _, batch := range next.output.take() {
				if err := s.add(ctx, batch); err != nil || batch.err != nil {
					return err
				}
				isChunkComplete = batch.endsChunk
			}
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return s.flush(ctx, nil)
}

func (s *sequencer) add(ctx context.Context, batch *rowBatch) error {
	switch {
	case batch.err != nil:
		return s.output.put(ctx, batch)
	case batch.rows.Count > 0:
		hasEarlierRows := batch.snapshot.initial.RowCount > 0
		batch.rows.IsFirstOfRun = s.lastSnapshot == nil && !hasEarlierRows
		batch.rows.IsFirstOfTable = s.lastSnapshot != batch.snapshot && !hasEarlierRows
		s.lastSnapshot = batch.snapshot
		if err := s.flush(ctx, batch.snapshot); err != nil {
			return err
		}
	case s.buffered == nil:
		return s.output.put(ctx, batch)
	}
	s.buffered = append(s.buffered, batch)
	return nil
}

// flush forwards the buffered batches. next is the snapshot of the following rows, or nil if there are none.
func (s *sequencer) flush(ctx context.Context, next *tableSnapshot) error {
	if s.buffered == nil {
		return nil
	}
	first := s.buffered[0]
	first.rows.IsLastOfTable = first.snapshot != next
	first.rows.IsLastOfRun = next == nil
	if s.maxRowsPerSecond > 0 {
		if err := timeutil.Sleep(ctx, time.Until(s.nextForwardAt)); err != nil {
			return err
		}
		duration := time.Duration(first.rows.Count) * time.Second / time.Duration(s.maxRowsPerSecond)
		s.nextForwardAt = time.Now().Add(duration)
	}
	for _, batch := range s.buffered {
		if err := s.output.put(ctx, batch); err != nil {
			return err
		}
	}
	s.buffered = nil
	return nil
}
