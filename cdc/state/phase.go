package state

import (
	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/envelope"
)

// Phase is a table's stage in the handover from snapshot to stream. This file has every phase transition:
//
//	Streaming, CatchingUp  --RequestSnapshot-->   SnapshotPending
//	SnapshotPending        --StartSnapshot---->   Snapshotting
//	Snapshotting           --StartSnapshot---->   Snapshotting (resumed or restarted by a later run)
//	Snapshotting           --EndSnapshot------>   CatchingUp, or SnapshotPending if another was requested
//	CatchingUp             --FinishCatchUp---->   Streaming
//	any                    --MarkDropped------>   Dropped
//	Dropped                --markRestored----->   the phase that the other fields give
//	any but Dropped        --ResetForNewSlot-->   Streaming or SnapshotPending
type Phase uint8

// The phases of a table.
const (
	// PhaseStreaming delivers changes at the main cursor.
	PhaseStreaming Phase = iota
	// PhaseSnapshotPending still delivers changes, and waits for a snapshot run.
	PhaseSnapshotPending
	// PhaseSnapshotting has a snapshot that has started and not ended. Changes are deferred while a run reads it.
	PhaseSnapshotting
	// PhaseCatchingUp delivers the deferred changes at the catch-up cursor.
	PhaseCatchingUp
	// PhaseDropped is a name that no published table has. Changes that are still in the slot are delivered.
	PhaseDropped
)

func (p Phase) String() string {
	return [...]string{"streaming", "snapshot pending", "snapshotting", "catching up", "dropped"}[p]
}

// GetPhase derives the table's phase from its stored fields.
func (t *Table) GetPhase() Phase {
	switch {
	case t.DroppedAtLSN != 0:
		return PhaseDropped
	case t.ActiveSnapshot != nil:
		return PhaseSnapshotting
	case t.PendingSnapshot != nil:
		return PhaseSnapshotPending
	case t.UsesCatchUpCursor:
		return PhaseCatchingUp
	}
	return PhaseStreaming
}

// IsDropped reports whether the table is in [PhaseDropped].
func (t *Table) IsDropped() bool { return t.GetPhase() == PhaseDropped }

// NeedsSnapshotRun reports whether the table is in [PhaseSnapshotPending] or [PhaseSnapshotting].
func (t *Table) NeedsSnapshotRun() bool {
	phase := t.GetPhase()
	return phase == PhaseSnapshotPending || phase == PhaseSnapshotting
}

// HasUnfinishedSnapshot is like NeedsSnapshotRun, but is also true for a table that was dropped during its snapshot.
func (t *Table) HasUnfinishedSnapshot() bool {
	return t.PendingSnapshot != nil || t.ActiveSnapshot != nil
}

// HasPendingFullSnapshot reports whether a snapshot of all rows has been requested and has not started.
func (t *Table) HasPendingFullSnapshot() bool {
	return t.PendingSnapshot != nil && t.PendingSnapshot.SelectsAllRows()
}

// RequestSnapshot requests a snapshot of the rows in filter at minLSN or later, merged with any pending request.
func (t *Table) RequestSnapshot(minLSN envelope.LSN, filter RowFilter) {
	if pending := t.PendingSnapshot; pending != nil {
		minLSN = max(minLSN, pending.MinLSN)
		filter = mergeFilters(filter, pending.RowFilter)
	}
	if filter.Conditions == nil || len(filter.Conditions) > maxConditions || !FitsKeyLimits(filter.Keys) {
		filter.Conditions = nil
		filter.Keys = nil
	}
	t.PendingSnapshot = &SnapshotRequest{MinLSN: minLSN, RowFilter: filter}
}

// GetRestartFilter returns the filter of a full snapshot that start-up requests. It keeps the cause of an unfinished
// full snapshot, which it replaces.
func (t *Table) GetRestartFilter() RowFilter {
	filter := RowFilter{Cause: envelope.SnapshotAutomatic}
	if t.ActiveSnapshot != nil {
		filter.Cause = mergeCauses(filter, t.ActiveSnapshot.RowFilter)
	}
	return filter
}

// StartSnapshot moves a table that needs a snapshot run to [PhaseSnapshotting], under a snapshot with this xmin.
// An interrupted snapshot is resumed unless a rewrite has invalidated its page numbers, it is not read by pages, or
// the table has no key, so that no row may be sent twice.
func (t *Table) StartSnapshot(xmin sourcedb.FullXID, hasKey, isReadByPages bool) (isResumed bool) {
	t.UsesCatchUpCursor = true
	if interrupted := t.ActiveSnapshot; interrupted != nil {
		wasRewritten := catalog.HasChangedValue(interrupted.Filenodes, t.Schema.Filenodes)
		if hasKey && isReadByPages && !wasRewritten && !t.HasPendingFullSnapshot() {
			return true
		}
		t.RequestSnapshot(0, interrupted.RowFilter)
	}
	t.ActiveSnapshot = &SnapshotProgress{
		RowFilter: t.PendingSnapshot.RowFilter, Filenodes: t.Schema.Filenodes, Xmin: xmin,
	}
	t.PendingSnapshot = nil
	if !hasKey {
		t.ActiveSnapshot.Conditions = nil
	}
	return false
}

// EndSnapshot leaves [PhaseSnapshotting], when the last row has been delivered or the snapshot is abandoned.
func (t *Table) EndSnapshot() { t.ActiveSnapshot = nil }

// FinishCatchUp returns the table to the main cursor.
func (t *Table) FinishCatchUp() { t.UsesCatchUpCursor = false }

// MarkDropped moves the table to [PhaseDropped]. lsn is that of the first catalog without it.
func (t *Table) MarkDropped(lsn envelope.LSN) {
	t.DroppedAtLSN = lsn
	t.PendingSnapshot = nil
}

// markRestored leaves [PhaseDropped], when a published table has the name again.
func (t *Table) markRestored() { t.DroppedAtLSN = 0 }

// ResetForNewSlot discards the progress that depends on the changes in the previous slot.
func (t *Table) ResetForNewSlot() {
	t.ActiveSnapshot = nil
	t.UsesCatchUpCursor = false
}
