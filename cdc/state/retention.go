package state

import (
	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/regions"
)

// Retention specifies which rows of a partitioned table the targets retain although the source no longer has them:
// those of dropped and detached partitions.
type Retention struct {
	// Partitions is the tree as the catalog last showed it.
	Partitions *catalog.PartitionNode `json:"partitions"`
	// Bounded holds the rows of former range and list partitions. A default partition does not take them over.
	Bounded *envelope.Region `json:"bounded,omitempty"`
	// Default holds the rows of former default partitions.
	Default *envelope.Region `json:"default,omitempty"`
	// HasUnknownBounds is true if targets may also hold rows of a former partition whose bound cannot be evaluated.
	HasUnknownBounds bool `json:"hasUnknownBounds,omitempty"`
	// ExtendedAtLSN is the LSN of the catalog that last added rows to the retained region, or 0. The WAL does not
	// show whether a truncate below it came before that drop or detach.
	ExtendedAtLSN envelope.LSN `json:"extendedAtLsn,omitempty"`
	// Earlier holds the rows that were retained before any such truncate.
	Earlier *envelope.Region `json:"earlier,omitempty"`
}

// GetRegion returns the retained rows. r may be nil.
func (r *Retention) GetRegion() *envelope.Region {
	if r == nil {
		return nil
	}
	return regions.Union(r.Bounded, r.Default)
}

// MayHaveUnknownBounds returns HasUnknownBounds. r may be nil.
func (r *Retention) MayHaveUnknownBounds() bool { return r != nil && r.HasUnknownBounds }

func (r *Retention) isValid() bool {
	return r == nil ||
		r.Partitions != nil && regions.IsValid(r.Bounded) && regions.IsValid(r.Default) && regions.IsValid(r.Earlier)
}

// advance returns the state for the table's current partitions, and whether a new partition covers rows of Bounded.
// Covering rows of Default is not reported: after a default partition is dropped, every new partition does.
func (r *Retention) advance(current *catalog.PartitionNode) (next *Retention, isCoveredAgain bool) {
	if r == nil || r.Partitions.OID != current.OID {
		return &Retention{Partitions: current}, false
	}
	next = new(*r)
	next.Partitions = current
	for _, removed := range r.Partitions.ListMissingFrom(current) {
		switch {
		case !removed.IsExact:
			next.HasUnknownBounds = true
		case removed.IsDefault:
			next.Default = regions.Union(next.Default, removed.Region)
		default:
			next.Bounded = regions.Union(next.Bounded, removed.Region)
		}
	}
	for _, added := range current.ListMissingFrom(r.Partitions) {
		isCovering := regions.Intersect(next.Bounded, added.Region) != nil
		next.Default = regions.Subtract(next.Default, added.Region)
		if isCovering && !added.IsDefault {
			next.Bounded = regions.Subtract(next.Bounded, added.Region)
			isCoveredAgain = true
		}
	}
	return next, isCoveredAgain
}

// RecordExtension sets ExtendedAtLSN and Earlier if r retains rows that previous did not. Every truncate below
// streamLSN has been sent. previous may be nil.
func (r *Retention) RecordExtension(previous *Retention, catalogLSN, streamLSN envelope.LSN) {
	if previous == nil || regions.Subtract(r.GetRegion(), previous.GetRegion()) == nil {
		return
	}
	if streamLSN >= previous.ExtendedAtLSN {
		r.Earlier = previous.GetRegion()
	}
	r.ExtendedAtLSN = catalogLSN
}

// GetNextRetention returns t's retention for the partitions that r has in cat, and whether a new partition covers
// retained rows.
func (t *Table) GetNextRetention(cat *catalog.Catalog, r *catalog.Relation) (next *Retention, isCoveredAgain bool) {
	current := cat.GetPartitionTree(r, r)
	if t.Retention == nil && t.FilenodesXmin != 0 {
		// The checkpoint was written before bounds were stored. A row that no partition accepts is from a former one.
		uncovered := regions.Subtract(envelope.AllRows(), current.GetCoveredRegion())
		return &Retention{Partitions: current, Default: uncovered}, false
	}
	return t.Retention.advance(current)
}
