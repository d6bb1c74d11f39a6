package schema

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
)

// MappingStore caches this connector's table mappings, and writes them through to the target.
type MappingStore struct {
	cfg      *Config
	state    driver.StateStore
	bySource map[string][]*TableMapping
}

// ListBySource returns this connector's mappings of a source table.
func (s *MappingStore) ListBySource(sourceID string) []*TableMapping { return s.bySource[sourceID] }

// Find returns this connector's mapping of a source table to table, or nil.
func (s *MappingStore) Find(sourceID string, table driver.TableName) *TableMapping {
	for _, m := range s.bySource[sourceID] {
		if m.Table == table {
			return m
		}
	}
	return nil
}

// LoadByTable reads every connector's stored mappings to table.
func (s *MappingStore) LoadByTable(ctx context.Context, table driver.TableName) ([]*TableMapping, error) {
	entries, err := s.state.LoadTableMetadata(ctx, "", table.String())
	if err != nil {
		return nil, err
	}
	mappings := make([]*TableMapping, len(entries))
	for index, entry := range entries {
		mappings[index], err = decodeMapping(entry)
		if err != nil {
			return nil, err
		}
	}
	return mappings, nil
}

// loadOtherSources returns the mappings of the other source tables that have rows in m's table.
func (s *MappingStore) loadOtherSources(ctx context.Context, m *TableMapping) ([]*TableMapping, error) {
	mappings, err := s.LoadByTable(ctx, m.Table)
	isIrrelevant := func(other *TableMapping) bool { return other.hasSameSource(m) || !other.IsWritten }
	return slices.DeleteFunc(mappings, isIrrelevant), err
}

// Save stores m in the current transaction.
func (s *MappingStore) Save(ctx context.Context, m *TableMapping) error {
	return s.state.SaveTableMetadata(ctx, m.encodeMetadata())
}

// remove deletes m, which may be another connector's.
func (s *MappingStore) remove(ctx context.Context, m *TableMapping) error {
	hasSameTable := func(own *TableMapping) bool { return own.Table == m.Table }
	s.bySource[m.SourceID] = slices.DeleteFunc(s.bySource[m.SourceID], hasSameTable)
	tombstone := driver.TableMetadata{Connector: m.Connector, Target: m.Table.String(), Source: m.SourceID}
	return s.state.SaveTableMetadata(ctx, tombstone)
}

// Add maps schema's source table to table, unless that would merge two source tables unintentionally. The mapping is
// stored later, with its first columns.
func (s *MappingStore) Add(
	ctx context.Context, schema *mapping.RowSchema, table driver.TableName,
) (*TableMapping, error) {
	added := newUnboundMapping(schema)
	added.Connector = s.cfg.Name
	added.Table = table
	added.Mode = s.cfg.Mode
	others, err := s.LoadByTable(ctx, table)
	if err != nil {
		return nil, err
	}
	for _, other := range others {
		if other.hasSameSource(added) {
			added.IsWritten = added.IsWritten || other.IsWritten
		} else if !s.isMergeIntended(added, other) {
			return nil, errs.SinkTableInUse.
				Errorf("%s would be written to %s, which connector %s writes from %s",
					added.SourceID, table, other.Connector, other.SourceID).
				WithRemedy("separate them with the table name format, such as ${source.schema}_${source.table}; " +
					"or drop the table if it is no longer needed; or set walclock.merge.tables=true")
		}
	}
	s.bySource[added.SourceID] = append(s.bySource[added.SourceID], added)
	return added, nil
}

// isMergeIntended reports whether the configuration explicitly sends two source tables to one table. A shared topic
// does not count if it is shared only because topic naming has replaced the characters that distinguish the tables.
func (s *MappingStore) isMergeIntended(a, b *TableMapping) bool {
	hasTopicCollision := strings.Contains(s.cfg.TableFormat, mapping.TopicPlaceholder) &&
		normalizeSourceID(a.SourceID) == normalizeSourceID(b.SourceID)
	return s.cfg.MergeTables || a.RawName != "" && a.RawName == b.RawName && !hasTopicCollision
}

var nonAlphanumeric = regexp.MustCompile(`[^A-Za-z0-9]`)

// normalizeSourceID replaces the characters of sourceID that a topic name may replace or use as delimiters.
func normalizeSourceID(sourceID string) string {
	return nonAlphanumeric.ReplaceAllString(strings.ReplaceAll(sourceID, `"`, ""), "_")
}

// updateMode returns an error if m's rows were written in another mode than the configured one. The only valid change
// is from mirror to soft-delete, because a mirror is a soft-delete table that has no deleted rows yet.
func (s *MappingStore) updateMode(ctx context.Context, m *TableMapping) error {
	if m.Mode == s.cfg.Mode {
		return nil
	}
	if m.Mode != driver.ModeMirror || s.cfg.Mode != driver.ModeSoftDelete {
		return errs.SinkModeChanged.Errorf("the table %s was created with another walclock.mode", m.Table).
			WithRemedy("restore the mode, or drop or rename the table and run walclock snapshot")
	}
	m.Mode = s.cfg.Mode
	return s.Save(ctx, m)
}

// replaceTableID records newID after this session has itself recreated the table that had oldID.
func (s *MappingStore) replaceTableID(ctx context.Context, table driver.TableName, oldID, newID int64) error {
	if oldID == 0 || newID == oldID {
		return nil
	}
	for _, mappings := range s.bySource {
		for _, m := range mappings {
			if m.Table != table || m.TableID != oldID {
				continue
			}
			m.TableID = newID
			if err := s.Save(ctx, m); err != nil {
				return err
			}
		}
	}
	return nil
}

// RecordSnapshotEnd clears the flags of a source table's mappings that last until a snapshot ends.
func (s *MappingStore) RecordSnapshotEnd(ctx context.Context, sourceID string) error {
	for _, m := range s.bySource[sourceID] {
		needsBackfill := slices.ContainsFunc(m.Columns, func(column mappedColumn) bool { return column.NeedsBackfill })
		if !m.HasFormerTimeZone && !needsBackfill {
			continue
		}
		m.HasFormerTimeZone = false
		for index := range m.Columns {
			m.Columns[index].NeedsBackfill = false
		}
		if err := s.Save(ctx, m); err != nil {
			return err
		}
	}
	return nil
}
