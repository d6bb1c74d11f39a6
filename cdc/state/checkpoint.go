package state

import (
	"encoding/json"

	"github.com/walclock/walclock/envelope"
)

const (
	checkpointVersion = 1
	walEntryName      = "wal"
)

// WALCheckpoint is the position of the WAL source. It is one checkpoint entry, and each [Table] has another.
type WALCheckpoint struct {
	Version int `json:"version"`
	// SystemID, Timeline and Database identify the WAL history that the cursors refer to.
	SystemID string `json:"system"`
	Timeline int32  `json:"timeline"`
	Database string `json:"database"`
	Slot     string `json:"slot"`

	Cursor Cursor `json:"cursor"`
	// CatchUpCursor is the cursor of the tables whose changes were deferred during a snapshot run, or zero.
	CatchUpCursor Cursor `json:"behind,omitzero"`

	// MaxTableOID is the highest table OID seen so far, which distinguishes new tables from newly listed ones.
	MaxTableOID uint32 `json:"newestTable"`
	// IsSlotOptional is true if the slot may be missing without loss: no change has been read from it yet.
	IsSlotOptional bool `json:"slotless,omitempty"`
}

// Cursor is a position in the WAL.
type Cursor struct {
	// LSN is the bound below which every committed transaction has been delivered.
	LSN envelope.LSN `json:"lsn"`
	// CommitLSN and CommitTimeMicros identify the last transaction whose delivery has begun.
	CommitLSN        envelope.LSN `json:"commit,omitempty"`
	CommitTimeMicros int64        `json:"time,omitempty"`
	// Seq is how far that transaction has been delivered, or 0 once all of it has.
	Seq uint64 `json:"seq,omitempty"`
}

// Covers reports whether the event at p lies before the cursor.
func (c Cursor) Covers(p envelope.Position) bool {
	return p.LSN < c.LSN || c.Seq > 0 && p.LSN == c.CommitLSN && p.Seq <= c.Seq
}

// HasCatchUpCursor reports whether any table's changes are deferred or being caught up.
func (c WALCheckpoint) HasCatchUpCursor() bool { return c.CatchUpCursor.LSN != 0 }

// IsMidTransaction reports whether either cursor is inside a transaction.
func (c WALCheckpoint) IsMidTransaction() bool { return c.Cursor.Seq > 0 || c.CatchUpCursor.Seq > 0 }

// OldestRequiredLSN returns the LSN before which no change is needed again. The slot may be confirmed up to it.
func (c WALCheckpoint) OldestRequiredLSN() envelope.LSN {
	if c.HasCatchUpCursor() {
		return c.CatchUpCursor.LSN
	}
	return c.Cursor.LSN
}

// SetWALCheckpoint stores the checkpoint.
func SetWALCheckpoint(entries envelope.Checkpoint, c WALCheckpoint) {
	c.Version = checkpointVersion
	data, _ := json.Marshal(c) // it holds only numbers and strings
	entries[walEntryName] = string(data)
}

// ParseWALCheckpoint returns the stored checkpoint, which is zero on a first run.
func ParseWALCheckpoint(entries envelope.Checkpoint) (c WALCheckpoint, err error) {
	if data, ok := entries[walEntryName]; ok {
		err = envelope.UnmarshalVersioned([]byte(data), "checkpoint", checkpointVersion, &c)
	}
	return c, err
}
