package sinks

import (
	"testing"

	"github.com/walclock/walclock/envelope"
)

func TestArchive_KeylessRowDiffersOnlyInNull(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		log := newScriptTable("log", "n int4", "label text")
		s.applyBatch(log.insert("1", null))
		assertRemovedCount(t, s.applyAndCountRemovals(log.beginSnapshot(), log.read("1", "y"), log.endSnapshot()), 1)
		s.assertRows("SELECT n, label FROM log", "1|y")
		s.assertRows("SELECT n, label FROM walclock_removed_log", "1|"+null)
	})
}

func TestArchive_KeylessRowOfAbandonedSnapshot(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		log := newScriptTable("log", "n int4", "label text")
		s.applyBatch(log.insert("1", null))
		s.applyBatch(log.beginSnapshot(), log.read("1", "y"))
		assertRemovedCount(t, s.applyAndCountRemovals(log.beginSnapshot(), log.endSnapshot()), 2)
		s.assertRows("SELECT n, label FROM walclock_removed_log", "1|"+null, "1|y")
	})
}

// Only the first snapshot after a column is added may fill it without archiving the row.
func TestArchive_KeylessColumnIsBackfilledOnce(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		before := newScriptTable("log", "n int4")
		after := newScriptTable("log", "n int4", "label text")
		s.applyBatch(before.insert("1"))
		s.applyBatch(after.insert("2", null))
		s.applyBatch(after.beginSnapshot(), after.read("1", "default"), after.read("2", null), after.endSnapshot())
		s.assertTables("log")
		s.applyBatch(after.beginSnapshot(), after.read("1", "default"), after.read("2", "y"), after.endSnapshot())
		s.assertRows("SELECT n, label FROM walclock_removed_log", "2|"+null)
	})
}

func TestArchive_KeylessErasedColumnIsBackfilled(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.applyBatch(newScriptTable("log", "n int4", "label text").insert("1", "plain"))
		hashed := newScriptTable("log", "n int4", "label text").withProtection("label", envelope.Hashed)
		s.applyBatch(hashed.beginSnapshotWithColumns("n", "label"), hashed.read("1", "hash"), hashed.endSnapshot())
		s.assertRows("SELECT n, label FROM log", "1|hash")
		s.assertTables("log")
	})
}
