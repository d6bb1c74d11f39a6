package state

import (
	"slices"
	"strings"

	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/envelope"
)

// These limits bound the size of a table's checkpoint entry. Beyond them a snapshot reads all rows.
const (
	// MaxRequestKeys is the number of keys that a snapshot request may hold.
	MaxRequestKeys     = 1000
	maxRequestKeyBytes = 32 << 10
	maxConditions      = 100
)

// RowFilter specifies which rows a snapshot reads, and why. The zero value is a user's request for all rows.
type RowFilter struct {
	// Conditions holds SQL predicates, one of which a row must satisfy. If it is empty, all rows are read.
	Conditions []string `json:"conditions,omitempty"`
	// Keys holds the keys that Conditions select. A key without a row produces a delete.
	Keys          [][]string `json:"keys,omitempty"`
	IsIncremental bool       `json:"incremental,omitempty"`
	// IsFromSignal is true if only signals have requested the snapshot, so that abandoning it loses no row.
	IsFromSignal bool                   `json:"signalled,omitempty"`
	Cause        envelope.SnapshotCause `json:"cause,omitempty"`
}

// SelectsAllRows reports whether the filter has no condition.
func (f RowFilter) SelectsAllRows() bool { return len(f.Conditions) == 0 }

// SnapshotRequest is a table snapshot that has not started.
type SnapshotRequest struct {
	// MinLSN is the lowest LSN at which the snapshot may be taken.
	MinLSN envelope.LSN `json:"after"`
	RowFilter
}

// SnapshotProgress is a table snapshot that has started.
type SnapshotProgress struct {
	RowFilter
	Filenodes map[uint32]uint32 `json:"files"`
	// Xmin is that of the first run's snapshot. A row written since may have moved to a page that was already read.
	Xmin sourcedb.FullXID `json:"horizon"`
	// NextPage is the first page that has not been delivered.
	NextPage int64 `json:"page"`
	RowCount int64 `json:"rows"`
}

// FitsKeyLimits reports whether keys may be stored in a checkpoint entry.
func FitsKeyLimits(keys [][]string) bool {
	totalBytes := 0
	for _, key := range keys {
		totalBytes += len(strings.Join(key, ","))
	}
	return len(keys) <= MaxRequestKeys && totalBytes <= maxRequestKeyBytes
}

// mergeFilters returns the filter of one snapshot that replaces those of added and pending.
func mergeFilters(added, pending RowFilter) RowFilter {
	merged := RowFilter{
		IsIncremental: added.IsIncremental && pending.IsIncremental,
		IsFromSignal:  added.IsFromSignal && pending.IsFromSignal,
		Cause:         mergeCauses(added, pending),
	}
	if !added.SelectsAllRows() && !pending.SelectsAllRows() {
		merged.Conditions = slices.Concat(pending.Conditions, added.Conditions)
		slices.Sort(merged.Conditions)
		merged.Conditions = slices.Compact(merged.Conditions)
		merged.Keys = slices.Concat(pending.Keys, added.Keys)
	}
	return merged
}

// mergeCauses returns the cause of one snapshot that replaces those of a and b.
func mergeCauses(a, b RowFilter) envelope.SnapshotCause {
	isFullRequest := func(f RowFilter) bool { return f.Cause == envelope.SnapshotRequested && f.SelectsAllRows() }
	switch {
	case isFullRequest(a) || isFullRequest(b):
		return envelope.SnapshotRequested
	case a.Cause == envelope.SnapshotInitial || b.Cause == envelope.SnapshotInitial:
		return envelope.SnapshotInitial
	case a.Cause == envelope.SnapshotAutomatic || b.Cause == envelope.SnapshotAutomatic:
		return envelope.SnapshotAutomatic
	}
	return envelope.SnapshotRequested
}
