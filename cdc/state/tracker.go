package state

import (
	"sync/atomic"
	"time"

	"github.com/walclock/walclock/envelope"
)

// idleCheckpointInterval is the minimum time between checkpoints that come with no record. Storing one writes WAL if
// the target is in the source's cluster, which would otherwise cause the next one immediately.
const idleCheckpointInterval = 10 * time.Second

// Tracker advances the [WALCheckpoint], decides which changes are delivered, and decides how far the slot may be
// confirmed. Apart from GetConfirmableLSN and the result of NewConfirmFunc, only one goroutine may use it.
//
// While a snapshot run reads, the catch-up cursor stays at its LSN and the changes of its tables are deferred.
// Afterwards the slot is read again from there, and each cursor suppresses what it already covers.
type Tracker struct {
	// Current is the checkpoint that the next batch stores.
	Current WALCheckpoint

	tables     *Registry
	lastSent   WALCheckpoint
	lastSentAt time.Time
	// expectedCommit, unless zero, is a transaction that the slot must send again, which proves that the server has
	// the checkpoint's history. The slot is not confirmed before that, or the next start could not check it.
	expectedCommit Cursor

	isDeferring, hasDeferredChanges bool
	confirmableLSN                  atomic.Uint64
}

// NewTracker returns a tracker that starts at checkpoint.
func NewTracker(checkpoint WALCheckpoint, tables *Registry) *Tracker {
	return &Tracker{Current: checkpoint, tables: tables}
}

// ShouldDeliver reports whether t's change at position is neither delivered already nor deferred.
// It records a deferred change.
func (tr *Tracker) ShouldDeliver(t *Table, position envelope.Position) bool {
	switch {
	case !t.UsesCatchUpCursor:
		return !tr.Current.Cursor.Covers(position)
	case tr.isDeferring:
		tr.hasDeferredChanges = true
		return false
	default:
		return !tr.Current.CatchUpCursor.Covers(position)
	}
}

// BeginDeferring starts to defer the changes of snapshotting tables. Every commit below snapshotLSN has been scanned.
func (tr *Tracker) BeginDeferring(snapshotLSN envelope.LSN) {
	tr.Current.CatchUpCursor = Cursor{LSN: snapshotLSN}
	tr.Current.Cursor.LSN = snapshotLSN
	tr.isDeferring = true
	tr.hasDeferredChanges = false
}

// EndDeferring starts the catch-up. If mustReplay is true, the caller must read the slot again from GetStartLSN.
func (tr *Tracker) EndDeferring() (mustReplay bool) {
	tr.isDeferring = false
	if !tr.hasDeferredChanges {
		tr.Current.CatchUpCursor = tr.Current.Cursor
	}
	tr.finishCatchUpIfDone()
	return tr.hasDeferredChanges
}

// AdvanceTo records that every transaction that committed below lsn has been scanned.
func (tr *Tracker) AdvanceTo(lsn envelope.LSN) {
	tr.updateCursors(func(c *Cursor) {
		if c.Seq == 0 {
			c.LSN = max(c.LSN, lsn)
		}
	})
	tr.finishCatchUpIfDone()
}

// RecordCommit records that the transaction in scanned is complete. Its commit record ends at scanned.LSN.
func (tr *Tracker) RecordCommit(scanned Cursor) {
	tr.updateCursors(func(c *Cursor) {
		if c.LSN > scanned.CommitLSN {
			return
		}
		c.LSN = scanned.LSN
		c.Seq = 0
		if scanned.Seq > 0 {
			c.CommitLSN = scanned.CommitLSN
			c.CommitTimeMicros = scanned.CommitTimeMicros
		}
	})
	tr.finishCatchUpIfDone()
}

// RecordPartialTransaction records that the transaction in scanned has been scanned up to scanned.Seq.
func (tr *Tracker) RecordPartialTransaction(scanned Cursor) {
	tr.updateCursors(func(c *Cursor) {
		if !c.Covers(envelope.Position{LSN: scanned.CommitLSN, Seq: scanned.Seq}) {
			c.CommitLSN = scanned.CommitLSN
			c.CommitTimeMicros = scanned.CommitTimeMicros
			c.Seq = scanned.Seq
		}
	})
}

func (tr *Tracker) updateCursors(update func(*Cursor)) {
	update(&tr.Current.Cursor)
	if tr.Current.HasCatchUpCursor() && !tr.isDeferring {
		update(&tr.Current.CatchUpCursor)
	}
}

// finishCatchUpIfDone removes the catch-up cursor once it has reached the main cursor.
func (tr *Tracker) finishCatchUpIfDone() {
	if tr.Current.CatchUpCursor.LSN < tr.Current.Cursor.LSN || tr.isDeferring || tr.Current.IsMidTransaction() {
		return
	}
	tr.Current.CatchUpCursor = Cursor{}
	for _, t := range tr.tables.tables {
		if t.UsesCatchUpCursor {
			t.FinishCatchUp()
			tr.tables.MarkDirty(t)
		}
	}
}

// ExpectLastCommit requires the slot to send the checkpoint's last transaction again, unless confirmedLSN is above it.
func (tr *Tracker) ExpectLastCommit(confirmedLSN envelope.LSN) {
	if cursor := tr.Current.Cursor; cursor.CommitLSN != 0 && cursor.CommitLSN >= confirmedLSN {
		tr.expectedCommit = cursor
	}
}

// GetExpectedCommit returns the transaction that the slot must send again. Its CommitLSN is 0 if there is none.
func (tr *Tracker) GetExpectedCommit() Cursor { return tr.expectedCommit }

// ClearExpectedCommit allows the slot to be confirmed, and makes the checkpoint dirty so that it will be.
func (tr *Tracker) ClearExpectedCommit() {
	if tr.expectedCommit.CommitLSN != 0 {
		tr.expectedCommit = Cursor{}
		tr.lastSent.Slot = ""
	}
}

// GetStartLSN returns the LSN from which the slot must be read.
func (tr *Tracker) GetStartLSN() envelope.LSN {
	if tr.expectedCommit.CommitLSN != 0 {
		return min(tr.Current.OldestRequiredLSN(), tr.expectedCommit.CommitLSN)
	}
	return tr.Current.OldestRequiredLSN()
}

// IsDirty reports whether Current differs from the checkpoint of the last batch.
func (tr *Tracker) IsDirty() bool { return tr.Current != tr.lastSent }

// IsCheckpointDue reports whether Current must be stored even in a batch without records.
// isUrgent is true if the source's commits wait for the confirmation.
func (tr *Tracker) IsCheckpointDue(isUrgent bool) bool {
	if tr.lastSent.IsMidTransaction() != tr.Current.IsMidTransaction() {
		return true
	}
	return tr.IsDirty() && (isUrgent || time.Since(tr.lastSentAt) >= idleCheckpointInterval)
}

// WasSentPartially reports whether the last batch ended inside the transaction that commits at commitLSN.
func (tr *Tracker) WasSentPartially(commitLSN envelope.LSN) bool {
	return tr.lastSent.Cursor.CommitLSN == commitLSN && tr.lastSent.Cursor.Seq > 0
}

// NewConfirmFunc returns the function to call once a batch that stores Current is durable. It allows the slot to be
// confirmed up to that checkpoint, and may be called from any goroutine.
func (tr *Tracker) NewConfirmFunc() func() {
	lsn := tr.Current.OldestRequiredLSN()
	if tr.expectedCommit.CommitLSN != 0 {
		lsn = 0
	}
	return func() { tr.confirmableLSN.Store(uint64(lsn)) }
}

// MarkSent records that a batch with Current has been passed to the destination.
func (tr *Tracker) MarkSent() {
	tr.lastSent = tr.Current
	tr.lastSentAt = time.Now()
}

// GetConfirmableLSN returns the LSN up to which the slot may be confirmed, or 0.
func (tr *Tracker) GetConfirmableLSN() envelope.LSN { return envelope.LSN(tr.confirmableLSN.Load()) }
