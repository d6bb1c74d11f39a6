package sinks

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/regions"
	"github.com/walclock/walclock/itest/servers"
	"github.com/walclock/walclock/sink"
)

func assertRemovedCount(t testing.TB, actual, expected int64) {
	t.Helper()
	if actual != expected {
		t.Fatalf("counted %d removed rows, expected %d", actual, expected)
	}
}

func TestArchive_FollowsColumnChanges(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		before := newScriptTable("items", "id int4 key", "name text", "size int2")
		s.applyBatch(before.beginSnapshot(), before.read("1", "a", "1"), before.read("2", "b", "2"),
			before.endSnapshot())
		removedCount := s.applyAndCountRemovals(before.beginSnapshot(), before.read("2", "b", "2"),
			before.endSnapshot())
		assertRemovedCount(t, removedCount, 1)

		after := newScriptTable("items", "id int4 key", "title text", "size int8", "color text")
		s.applyBatch(after.insert("3", "c", "3000000000", "red"))
		s.assertRows("SELECT id, title, size, color FROM walclock_removed_items", "1|a|1|"+null)

		s.execSQL("ALTER TABLE items ADD own int DEFAULT 7")
		removedCount = s.applyAndCountRemovals(after.beginSnapshot(), after.read("2", "b", "2", null),
			after.endSnapshot())
		assertRemovedCount(t, removedCount, 1)
		s.assertRows("SELECT id, title, size, color, own FROM walclock_removed_items "+
			"WHERE walclock_removed_at > '2025-01-01'",
			"1|a|1|"+null+"|"+null, "3|c|3000000000|red|7")
		s.assertTables("items", "walclock_removed_items")
	})
}

func TestArchive_RecreatedSourceTable(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		first := newScriptTable("items", "id int4 key", "name text")
		second := newScriptTable("items", "id int4 key", "color text")
		second.schema.Table.OID++
		s.applyBatch(first.insert("1", "a"), first.insert("2", "b"))
		s.applyBatch(second.beginSnapshot(), second.read("2", "red"), second.endSnapshot())
		s.assertRows("SELECT id, color FROM items", "2|red")
		s.assertRows("SELECT id, name FROM walclock_removed_items", "1|a")
	})
}

func TestArchive_RoutedTablesWithLongNames(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.keys["collection.name.format"] = "${topic}"
		prefix := strings.Repeat("n", 55)
		east := notes.withTopic(prefix+"east", true)
		west := notes.withTopic(prefix+"west", true)
		s.applyBatch(east.insert("1", "", ""), west.insert("2", "", ""), west.insert("3", "", ""))
		assertRemovedCount(t, s.applyAndCountRemovals(east.beginSnapshot(), west.read("3", "", ""), east.endSnapshot()),
			2)
		archives := s.db.QueryRows(t, "SELECT table_name FROM information_schema.tables WHERE table_schema = "+
			s.chooseByProduct("current_schema()", "DATABASE()")+" AND table_name LIKE 'walclock_removed%'")
		if len(archives) != 2 {
			t.Fatalf("archive tables are %v, expected one for each table", archives)
		}
		s.assertRows("SELECT id FROM "+archives[0][0]+" UNION ALL SELECT id FROM "+archives[1][0], "1", "2")
	})
}

func TestArchive_PastVersionModesCountRows(t *testing.T) {
	for _, mode := range []string{"soft-delete", "history"} {
		t.Run(mode, func(t *testing.T) {
			forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
				s.keys["walclock.mode"] = mode
				s.applyBatch(notes.insert("1", "", ""), notes.insert("2", "", ""), notes.insert("3", "", ""))
				s.applyBatch(notes.delete("3"))
				removedCount := s.applyAndCountRemovals(notes.beginSnapshot(), notes.read("2", "", ""),
					notes.endSnapshot())
				assertRemovedCount(t, removedCount, 1)
				s.assertRows("SELECT DISTINCT id FROM notes", "1", "2", "3")
				s.assertTables("notes")
			})
		})
	}
}

func TestArchive_KeylessTable(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		log := newScriptTable("log", "who text")
		s.execSQL("CREATE TABLE log (who text); INSERT INTO log VALUES ('ann')")
		s.applyBatch(log.beginSnapshot(), log.read("ann"), log.read("bob"), log.read("bob"), log.read(null),
			log.endSnapshot())
		s.assertRows("SELECT * FROM log", "ann", "bob", "bob", null)
		s.assertTables("log")

		wider := newScriptTable("log", "who text", "size int4")
		s.applyBatch(wider.beginSnapshot(), wider.read("ann", "7")) // this snapshot is aborted
		s.applyBatch(wider.beginSnapshot(), wider.read("ann", "7"))
		assertRemovedCount(t, s.applyAndCountRemovals(wider.read("bob", "7"), wider.endSnapshot()), 2)
		s.assertRows("SELECT * FROM log", "ann|7", "bob|7")
		s.assertRows("SELECT who FROM walclock_removed_log", "bob", null)
	})
}

func TestArchive_TruncateWithoutSnapshotEvents(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		log := newScriptTable("log", "who text")
		s.applyBatch(log.insert("ann"), log.truncate(), log.insert("bob"))
		s.assertTables("log")
		truncate := log.truncate().modifyRecords(func(r *envelope.Record) { r.Archive = true })
		assertRemovedCount(t, s.applyAndCountRemovals(truncate, log.read("cy")), 1)
		s.assertRows("SELECT who FROM log", "cy")
		s.assertRows("SELECT who FROM walclock_removed_log", "bob")
	})
}

func TestQuestDB_CountsRowsRemovedBySnapshot(t *testing.T) {
	q := newQuestDBFixture(t)
	log := newScriptTable("log", "who text")
	q.applyBatch(notes.insert("1", "", ""), notes.insert("2", "", ""), notes.insert("3", "", ""), notes.delete("3"),
		log.insert("ann"), log.insert("bob"), log.insert("bob"), log.insert("cy"), log.delete("cy"))
	q.addBatch(notes.beginSnapshot(), notes.read("2", "", ""), notes.endSnapshot(),
		log.beginSnapshot(), log.read("bob"), log.read("dan"), log.endSnapshot())
	cfg, db := q.parseConfig()
	cfg.RemovedRows = new(atomic.Int64)
	servers.Must(t, sink.Apply(t.Context(), cfg, db, q.deliverBatches))
	assertRemovedCount(t, cfg.RemovedRows.Load(), 3)
	q.assertRows("SELECT id FROM @notes_current", "2")
	q.assertRows("SELECT who FROM @log_current", "bob", "dan")
}

// retainLowIDs sets a control event's retained region to the rows whose first column is at most 10.
func retainLowIDs(r *envelope.Record) {
	column := envelope.RegionColumn{Attnum: 1, Kind: envelope.Int, Type: "int4"}
	r.Retained = regions.Subtract(regions.NotNullRegion(column), column.GreaterRegion("10"))
}

func TestRetainedRows_RoutedTableInEachMode(t *testing.T) {
	modes := map[string]string{
		"mirror": "TRUE", "soft-delete": "_deleted_at IS NULL", "history": "_valid_to > '9999-01-01'",
	}
	for mode, isCurrent := range modes {
		t.Run(mode, func(t *testing.T) {
			forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
				s.keys["walclock.mode"] = mode
				s.keys["collection.name.format"] = "${topic}"
				items := newScriptTable("items", "id int4 key")
				east := items.withTopic("east", true)
				west := items.withTopic("west", true)
				s.applyBatch(east.insert("1"), east.insert("2"), east.insert("11"))
				s.applyBatch(east.beginSnapshot().modifyRecords(retainLowIDs), west.read("2"), west.read("12"),
					east.endSnapshot().modifyRecords(retainLowIDs))
				s.assertRows("SELECT id FROM east WHERE "+isCurrent, "1")
				s.applyBatch(east.truncate().modifyRecords(retainLowIDs))
				s.assertRows("SELECT id FROM west WHERE "+isCurrent, "2")
			})
		})
	}
}

func TestRetainedRows_TimeZoneChangeArchivesThem(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		const at = "2026-01-01 00:00:00+00"
		denver := newScriptTable("items", "id int4 key", "at timestamptz @America/Denver")
		tokyo := newScriptTable("items", "id int4 key", "at timestamptz @Asia/Tokyo")
		s.applyBatch(denver.insert("1", at), denver.insert("11", at))
		s.applyBatch(tokyo.beginSnapshot().modifyRecords(retainLowIDs), tokyo.read("11", at))
		s.applyBatch(tokyo.endSnapshot().modifyRecords(retainLowIDs), tokyo.insert("2", at))
		s.applyBatch(tokyo.beginSnapshot().modifyRecords(retainLowIDs), tokyo.read("11", at),
			tokyo.endSnapshot().modifyRecords(retainLowIDs))
		s.assertRows("SELECT id FROM items", "2", "11")
		s.assertRows("SELECT id FROM walclock_removed_items", "1")
	})
}
