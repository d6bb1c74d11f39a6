package state

import (
	"iter"
	"maps"
	"slices"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/envelope"
)

// Registry holds the state of every captured table, and tracks which checkpoint entries have changed.
type Registry struct {
	tables map[catalog.TableName]*Table
	dirty  map[catalog.TableName]bool
	// mayNeedSnapshotRun is false only if no table needs one. It saves a scan of tables in each event loop iteration.
	mayNeedSnapshotRun bool
}

// NewRegistry returns an empty registry.
func NewRegistry() *Registry {
	return &Registry{tables: map[catalog.TableName]*Table{}, dirty: map[catalog.TableName]bool{}}
}

// ParseRegistry returns the tables that checkpoint stores.
func ParseRegistry(checkpoint envelope.Checkpoint) (*Registry, error) {
	r := NewRegistry()
	r.mayNeedSnapshotRun = true
	for entryName, value := range checkpoint {
		if !envelope.IsTableEntryName(entryName) {
			continue
		}
		t, err := parseTableEntry(entryName, value)
		if err != nil {
			return nil, err
		}
		r.tables[t.Name] = t
	}
	return r, nil
}

// Get returns the table with that name, or nil.
func (r *Registry) Get(name catalog.TableName) *Table { return r.tables[name] }

// All iterates over the tables in no particular order. The caller may remove tables meanwhile.
func (r *Registry) All() iter.Seq[*Table] { return maps.Values(r.tables) }

// Len returns the number of tables, including dropped ones.
func (r *Registry) Len() int { return len(r.tables) }

// Add registers t and marks it dirty.
func (r *Registry) Add(t *Table) {
	r.tables[t.Name] = t
	r.MarkDirty(t)
}

// Remove unregisters t, and makes the next batch delete its checkpoint entry.
func (r *Registry) Remove(t *Table) {
	r.dirty[t.Name] = true
	delete(r.tables, t.Name)
}

// MarkDirty makes the next batch store t's checkpoint entry, if t is registered.
func (r *Registry) MarkDirty(t *Table) {
	if r.tables[t.Name] == t {
		r.dirty[t.Name] = true
		r.mayNeedSnapshotRun = r.mayNeedSnapshotRun || t.HasUnfinishedSnapshot()
	}
}

// RequestSnapshot calls [Table.RequestSnapshot] and marks t dirty.
func (r *Registry) RequestSnapshot(t *Table, minLSN envelope.LSN, filter RowFilter) {
	t.RequestSnapshot(minLSN, filter)
	r.MarkDirty(t)
}

// NeedsSnapshotRun reports whether any table does.
func (r *Registry) NeedsSnapshotRun() bool {
	if !r.mayNeedSnapshotRun {
		return false
	}
	for _, t := range r.tables {
		if t.NeedsSnapshotRun() {
			return true
		}
	}
	r.mayNeedSnapshotRun = false
	return false
}

// IsDirty reports whether DrainInto would write an entry.
func (r *Registry) IsDirty() bool { return len(r.dirty) > 0 }

// DrainInto writes the entries of the dirty tables to entries. It first calls prepare for each that is registered.
func (r *Registry) DrainInto(entries envelope.Checkpoint, prepare func(*Table)) {
	for name := range r.dirty {
		t := r.tables[name]
		if t != nil {
			prepare(t)
		}
		entries[envelope.FormatTableEntryName(name.Quote())] = formatTableEntry(t)
	}
	clear(r.dirty)
}

// HasOID reports whether a table, under any name and in any phase, has this OID.
func (r *Registry) HasOID(oid uint32) bool {
	for _, t := range r.tables {
		if t.Schema.OID == oid {
			return true
		}
	}
	return false
}

// FindFormerParent returns the OID of the captured table from which the table with this schema was detached, or 0.
// The parent's stored schema may still list it as a partition.
func (r *Registry) FindFormerParent(schema *catalog.TableSchema) (parentOID uint32) {
	for _, parent := range r.tables {
		if parent.Schema.OID == schema.OID && parent.FormerParentOID != 0 {
			return parent.FormerParentOID
		}
		if !parent.Schema.IsPartitioned || parent.Schema.OID == schema.OID {
			continue
		}
		wasPartition := func(oid uint32) bool {
			_, isListed := parent.Schema.Filenodes[oid]
			return isListed || slices.Contains(parent.DetachedOIDs, oid)
		}
		isParent := wasPartition(schema.OID)
		for leafOID := range schema.Filenodes {
			isParent = isParent || wasPartition(leafOID)
		}
		if isParent {
			parentOID = max(parentOID, parent.Schema.OID)
		}
	}
	return parentOID
}
