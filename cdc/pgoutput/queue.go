package pgoutput

import (
	"slices"
	"sync"
	"time"

	"github.com/walclock/walclock/cdc/internal/notify"
)

const (
	// MaxBatchBytes is how much may be queued while a batch is delivered, and so about the size of the largest batch.
	MaxBatchBytes   = 8 << 20
	readBufferBytes = 1 << 20
	// In a backlog a batch waits for lingerBytes, or about lingerTime, since each commit has a cost in the destination.
	lingerBytes = MaxBatchBytes / 2
	lingerTime  = 100 * time.Millisecond
)

// frameQueue passes frames from the stream's goroutine to the event loop, in whole transactions where they fit.
type frameQueue struct {
	// ready has a token when take may return frames, and drained when it has done so.
	ready, drained notify.Signal

	mu     sync.Mutex
	frames []byte
	// committedBytes is the length of the longest prefix of frames that ends outside a transaction.
	committedBytes int
	notifiedAt     time.Time
}

func newFrameQueue() *frameQueue {
	return &frameQueue{ready: notify.NewSignal(), drained: notify.NewSignal()}
}

// put appends frames, of which the first committedBytes end outside a transaction.
func (q *frameQueue) put(frames []byte, committedBytes int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if committedBytes > 0 {
		q.committedBytes = len(q.frames) + committedBytes
	}
	requiredBytes := len(q.frames) + len(frames)
	if requiredBytes > max(cap(q.frames), readBufferBytes) && cap(q.frames) < MaxBatchBytes {
		// One allocation of the final size leaves less garbage than append's doubling.
		q.frames = slices.Grow(q.frames, MaxBatchBytes+readBufferBytes-len(q.frames))
	}
	q.frames = append(q.frames, frames...)
}

// notifyIfReady signals ready if there is enough to take.
func (q *frameQueue) notifyIfReady(now time.Time, isInBacklog bool) (isFull bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	isFull = len(q.frames) >= MaxBatchBytes
	isLingering := isInBacklog && q.committedBytes < lingerBytes && now.Sub(q.notifiedAt) < lingerTime
	if isFull || q.committedBytes > 0 && !isLingering {
		q.notifiedAt = now
		q.ready.Notify()
	}
	return isFull
}

func (q *frameQueue) take(previous []byte) []byte {
	q.mu.Lock()
	defer q.mu.Unlock()
	length := q.committedBytes
	if length == 0 && len(q.frames) >= MaxBatchBytes {
		length = len(q.frames)
	}
	if length == 0 {
		return previous[:0]
	}
	hasBacklogEnded := cap(previous) > readBufferBytes && len(q.frames) < readBufferBytes/64
	if cap(previous) > 2*MaxBatchBytes || hasBacklogEnded {
		previous = nil // the buffer of a huge row or of a past backlog must not stay resident
	}
	taken := q.frames[:length]
	q.frames = append(previous[:0], q.frames[length:]...)
	q.committedBytes = 0
	q.drained.Notify()
	return taken
}
