package privacy

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
)

const (
	lineageVersion = 1
	// matchesEntryName names the checkpoint entry of storedMatches.
	matchesEntryName = "wal.privacy"
	// lineageEntryPrefix, followed by an OID, names the checkpoint entry of a relationLineage.
	lineageEntryPrefix = matchesEntryName + "."
)

// storedMatches lists the config entries that have matched a name.
type storedMatches struct {
	Version int       `json:"version"`
	Matched []entryID `json:"matched,omitempty"`
}

// lineageStore tracks which checkpoint entries of a lineage have changed. A config with no privacy rule has none.
type lineageStore struct {
	current envelope.Checkpoint
	// pending holds the entries that the next batch stores. An empty value deletes the entry.
	pending envelope.Checkpoint
}

func (s *lineageStore) update(l *Lineage) {
	entries := envelope.Checkpoint{}
	for oid, record := range l.relations {
		if l.isProtected(record) {
			data, _ := json.Marshal(record) // it holds only numbers and strings
			entries[lineageEntryPrefix+strconv.FormatUint(uint64(oid), 10)] = string(data)
		}
	}
	if l.matcher.config.HasPrivacyRules() {
		data, _ := json.Marshal(storedMatches{lineageVersion, slices.Sorted(maps.Keys(l.matcher.matched))})
		entries[matchesEntryName] = string(data)
	}
	if s.pending == nil {
		s.pending = envelope.Checkpoint{}
	}
	for _, names := range []envelope.Checkpoint{s.current, entries} {
		for name := range names {
			if s.current[name] != entries[name] {
				s.pending[name] = entries[name]
			}
		}
	}
	s.current = entries
}

// IsDirty reports whether DrainInto would write an entry.
func (l *Lineage) IsDirty() bool { return len(l.store.pending) > 0 }

// DrainInto moves the changed entries to the checkpoint entries of a batch.
func (l *Lineage) DrainInto(entries envelope.Checkpoint) {
	maps.Copy(entries, l.store.pending)
	clear(l.store.pending)
}

// RestoreLineage returns the lineage to continue from: the stored one, completed from the schemas of tables, which
// were parsed from the same checkpoint.
func RestoreLineage(config *settings.Config, from envelope.Checkpoint, tables *state.Registry) (*Lineage, error) {
	l, err := ParseLineage(config, from)
	if err != nil {
		return nil, err
	}
	if !config.HasPrivacyRules() {
		clear(l.relations)
		l.store.update(l)
		return l, nil
	}
	checkpoint, err := state.ParseWALCheckpoint(from)
	if err != nil {
		return nil, err
	}
	l.newestOID = checkpoint.MaxTableOID
	l.seed(tables)
	return l, nil
}

// ParseLineage returns the lineage that a checkpoint holds.
func ParseLineage(config *settings.Config, from envelope.Checkpoint) (*Lineage, error) {
	l := NewLineage(config)
	l.store.current = envelope.Checkpoint{}
	var matches storedMatches
	for name, value := range from {
		var err error
		switch {
		case name == matchesEntryName:
			err = envelope.UnmarshalVersioned([]byte(value), "checkpoint "+name, lineageVersion, &matches)
		case strings.HasPrefix(name, lineageEntryPrefix):
			record := &relationLineage{}
			err = envelope.UnmarshalVersioned([]byte(value), "checkpoint "+name, lineageVersion, record)
			l.relations[record.OID] = record
		default:
			continue
		}
		if err != nil {
			return nil, err
		}
		l.store.current[name] = value
	}
	for _, entry := range listRuleEntries(config) {
		if slices.Contains(matches.Matched, entry.getID()) {
			l.matcher.matched[entry.getID()] = true
		}
	}
	return l, nil
}

// seed derives the lineage of the captured tables from their stored schemas, where the checkpoint has none: the
// table was not protected under the previous config, or an earlier release wrote the checkpoint.
func (l *Lineage) seed(tables *state.Registry) {
	type schemaVersion struct {
		state.SchemaVersion
		table catalog.TableName
	}
	versionsByOID := map[uint32][]schemaVersion{}
	for t := range tables.All() {
		latest := state.SchemaVersion{TableSchema: t.Schema, UntilLSN: cmp.Or(t.DroppedAtLSN, math.MaxUint64)}
		for _, version := range append(slices.Clone(t.EarlierSchemas), latest) {
			versionsByOID[version.OID] = append(versionsByOID[version.OID], schemaVersion{version, t.Name})
		}
		for _, oid := range slices.Concat(slices.Collect(maps.Keys(t.Schema.Filenodes)), t.DetachedOIDs) {
			if oid != t.Schema.OID {
				l.formerRoots[oid] = t.Schema.OID
			}
		}
		for _, droppedColumn := range t.DroppedColumns {
			l.matcher.matchColumn(qualifyColumn(t.Name, droppedColumn)) // records the entries that match
		}
	}
	// With a stored lineage, the previous config's omissions are known, and a former name does not imply one.
	seedsOmissions := l.store.current[matchesEntryName] == ""
	for oid, versions := range versionsByOID {
		if record := l.relations[oid]; record != nil && len(record.Columns) > 0 {
			continue
		}
		slices.SortFunc(versions, func(a, b schemaVersion) int { return cmp.Compare(a.UntilLSN, b.UntilLSN) })
		var observedLSN envelope.LSN
		for _, version := range versions {
			record := l.observeSchema(version.table, &version.TableSchema, observedLSN)
			if seedsOmissions {
				l.recordOmissions(record)
			}
			observedLSN = version.UntilLSN
		}
	}
}
