package poll

import (
	"slices"
	"time"
)

// maxPendingWatermarks bounds the memory of a querier while a transaction stays open.
const maxPendingWatermarks = 256

// watermark is a querier's highest committed id or timestamp, read before observedAt. A transaction that starts later
// takes a higher one, so no row can appear below it once the commit horizon has reached observedAt.
type watermark struct {
	position   checkpointEntry
	observedAt time.Time
}

// watermarkQueue holds a querier's watermarks until the commit horizon reaches them.
type watermarkQueue struct {
	pending []watermark
	// safe is the last position that the commit horizon has reached, or zero.
	safe checkpointEntry
}

// add queues position unless it is the latest one already, and reports whether it did.
func (q *watermarkQueue) add(position checkpointEntry, observedAt time.Time) bool {
	// Only a clock that was set back leaves later ones.
	q.pending = slices.DeleteFunc(q.pending, func(w watermark) bool { return w.observedAt.After(observedAt) })
	latest := q.safe
	if len(q.pending) > 0 {
		latest = q.pending[len(q.pending)-1].position
	}
	if position == latest {
		return false
	}
	q.pending = append(q.pending[:min(len(q.pending), maxPendingWatermarks-1)], watermark{position, observedAt})
	return true
}

// release makes the last watermark that was observed by horizon the safe position.
func (q *watermarkQueue) release(horizon time.Time) {
	for len(q.pending) > 0 && !q.pending[0].observedAt.After(horizon) {
		q.safe = q.pending[0].position
		q.pending = q.pending[1:]
	}
}
