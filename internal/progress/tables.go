package progress

import (
	"slices"
	"time"

	"github.com/walclock/walclock/envelope"
)

// maxRecentTopics bounds the topics that are kept for a table, since routing by time creates ever more.
const maxRecentTopics = 8

// Table is the progress of one table, or of one topic whose records name no table.
type Table struct {
	Name string `json:"name"`
	// RowCount rows have become durable since the process started, the last of them at LastRowAt.
	RowCount  int64     `json:"rows"`
	LastRowAt time.Time `json:"last_row_at,omitzero"`
	// Topics holds the most recent topics of its rows. Views share Topics and Snapshot, so both are immutable.
	Topics   []string  `json:"topics,omitempty"`
	Snapshot *Snapshot `json:"copy,omitempty"`
}

// Snapshot is the progress of a snapshot. Until IsDone, TotalRowCount is an estimate, or 0 if the source is Kafka.
type Snapshot struct {
	RowCount      int64 `json:"rows"`
	TotalRowCount int64 `json:"total"`
	IsDone        bool  `json:"done"`
}

func (t *Table) isSnapshotting() bool { return t.Snapshot != nil && !t.Snapshot.IsDone }

func (t *Table) addCount(count schemaCount, now time.Time) {
	switch {
	case count.controlOp == envelope.ControlSnapshotBegin:
		t.Snapshot = &Snapshot{}
	case count.controlOp == envelope.ControlSnapshotEnd && t.Snapshot != nil:
		t.Snapshot = &Snapshot{RowCount: t.Snapshot.RowCount, TotalRowCount: t.Snapshot.RowCount, IsDone: true}
	case count.snapshotRowCount > 0 && t.Snapshot == nil: // it began before this run
		t.Snapshot = &Snapshot{RowCount: count.snapshotRowCount}
	case count.snapshotRowCount > 0 && !t.Snapshot.IsDone:
		t.Snapshot = new(*t.Snapshot)
		t.Snapshot.RowCount += count.snapshotRowCount
	}
	if count.rowCount == 0 {
		return
	}
	t.RowCount += count.rowCount
	t.LastRowAt = now
	if count.topic != "" && !slices.Contains(t.Topics, count.topic) {
		t.Topics = slices.Concat(t.Topics[max(0, len(t.Topics)+1-maxRecentTopics):], []string{count.topic})
	}
}

// tableStats holds the durable row counts and the snapshot progress of a connector's tables.
type tableStats struct {
	byName   map[string]*Table
	rowCount int64
	// snapshotAdvancedAt is when a snapshot that is read from Kafka last advanced.
	snapshotAdvancedAt time.Time
}

func newTableStats() tableStats { return tableStats{byName: map[string]*Table{}} }

func (s *tableStats) getOrCreate(name string) *Table {
	if s.byName[name] == nil {
		s.byName[name] = &Table{Name: name}
	}
	return s.byName[name]
}

func (s *tableStats) addCount(count schemaCount, now time.Time) {
	s.rowCount += count.rowCount
	s.getOrCreate(count.table).addCount(count, now)
	if count.snapshotRowCount > 0 || count.controlOp == envelope.ControlSnapshotBegin {
		s.snapshotAdvancedAt = now
	}
}

func (s *tableStats) setSnapshot(p envelope.SnapshotProgress) {
	s.getOrCreate(p.Table).Snapshot = &Snapshot{RowCount: p.RowCount, TotalRowCount: p.TotalRowCount, IsDone: p.IsDone}
}

// removeUnfinishedSnapshots discards the progress of snapshots whose tables may no longer be captured.
func (s *tableStats) removeUnfinishedSnapshots() {
	for _, table := range s.byName {
		if table.isSnapshotting() {
			table.Snapshot = nil
		}
	}
}

// sumSnapshots returns the total progress and the number of unfinished snapshots, or nil if there is none.
func (s *tableStats) sumSnapshots() (sum *Snapshot, unfinishedCount int) {
	sum = &Snapshot{}
	hasEstimate := false
	for _, table := range s.byName {
		if table.Snapshot != nil {
			sum.TotalRowCount += max(table.Snapshot.TotalRowCount, table.Snapshot.RowCount)
			sum.RowCount += table.Snapshot.RowCount
		}
		if table.isSnapshotting() {
			unfinishedCount++
			hasEstimate = hasEstimate || table.Snapshot.TotalRowCount > 0
		}
	}
	if unfinishedCount == 0 {
		return nil, 0
	}
	if !hasEstimate {
		sum.TotalRowCount = 0
	}
	return sum, unfinishedCount
}

// listTables returns a copy of each table, in no order.
func (s *tableStats) listTables() []Table {
	tables := make([]Table, 0, len(s.byName))
	for _, table := range s.byName {
		tables = append(tables, *table)
	}
	return tables
}

func (s *tableStats) listTopics() (topics []string) {
	for _, table := range s.byName {
		topics = append(topics, table.Topics...)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

func (s *tableStats) resetTopics() {
	for _, table := range s.byName {
		table.Topics = nil
	}
}
