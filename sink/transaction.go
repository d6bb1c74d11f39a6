package sink

import "time"

// transactionState describes what the target's transaction holds.
type transactionState uint8

const (
	// stateIdle: everything that has been written is committed.
	stateIdle transactionState = iota
	// stateOpen: rows of a source transaction that has not ended are written.
	stateOpen
	// stateCommitPending: a source transaction has ended, and is not committed yet.
	stateCommitPending
	// stateOpenCommitPending: both, because a deferred commit precedes the open source transaction. Only an
	// append-only target defers commits, and its rows are visible without one.
	stateOpenCommitPending
)

// An append-only target shows rows without a commit, and a commit waits until it has applied all that it was sent. So
// after a batch of minBacklogBytes the commit is deferred to the next batch, if that arrives within
// deferredCommitTimeout, for at most maxCommitInterval.
const (
	minBacklogBytes       = 1 << 20
	deferredCommitTimeout = 50 * time.Millisecond
	maxCommitInterval     = time.Second
)

// transaction tracks the target's transaction. It does no I/O. The zero value is in stateIdle.
type transaction struct {
	state transactionState
	// pending is set in stateCommitPending and stateOpenCommitPending.
	pending     *commitPoint
	committedAt time.Time
}

// openSourceTransaction records that rows are written of a source transaction that ends in a later batch.
func (t *transaction) openSourceTransaction() {
	if t.hasPendingCommit() {
		t.state = stateOpenCommitPending
	} else {
		t.state = stateOpen
	}
}

// endSourceTransaction records that the next commit includes point.
func (t *transaction) endSourceTransaction(point *commitPoint) {
	t.pending = t.pending.merge(point)
	t.state = stateCommitPending
}

// markCommitted records that t.pending became durable at now.
func (t *transaction) markCommitted(now time.Time) {
	if t.isMidSourceTransaction() {
		t.state = stateOpen
	} else {
		t.state = stateIdle
	}
	t.pending = nil
	t.committedAt = now
}

func (t *transaction) isMidSourceTransaction() bool {
	return t.state == stateOpen || t.state == stateOpenCommitPending
}

func (t *transaction) hasPendingCommit() bool {
	return t.state == stateCommitPending || t.state == stateOpenCommitPending
}

// canDeferCommit reports whether an append-only target's commit may wait after a batch of batchBytes.
func (t *transaction) canDeferCommit(batchBytes int, now time.Time) bool {
	return batchBytes >= minBacklogBytes && now.Sub(t.committedAt) < maxCommitInterval
}
