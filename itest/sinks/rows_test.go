package sinks

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

var notes = newScriptTable("notes", "id int8 key", "title text", "body text")

// buildEventRange returns the events of the rows numbered from first to last.
func buildEventRange(first, last int, row func(id string) events) (all events) {
	for id := first; id <= last; id++ {
		all = append(all, row(strconv.Itoa(id))...)
	}
	return all
}

func TestApply_PreservesOrderPerKey(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.applyBatch(notes.insert("1", "a", "x"), notes.insert("2", "b", "x"), notes.insert("3", "c", "x"))
		s.applyBatch(notes.delete("1"), notes.insert("1", "again", "y"), notes.update("2", "b2", "y"),
			notes.delete("2"),
			notes.insert("4", "d", "y"), notes.update("4", "d2", "y"), notes.changeKey("3", "5", "c", "x"),
			notes.insert("3", "new", "z"))
		s.assertRows("SELECT * FROM notes", "1|again|y", "3|new|z", "4|d2|y", "5|c|x")
	})
}

func TestSnapshot_RepeatedRowsAreUpserted(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.applyBatch(notes.beginSnapshot(),
			buildEventRange(1, 300, func(id string) events { return notes.read(id, "old", null) }))
		s.applyBatch(buildEventRange(201, 500, func(id string) events { return notes.read(id, "new", null) }),
			notes.endSnapshot())
		s.assertRows("SELECT title, count(*) FROM notes GROUP BY title", "old|200", "new|300")
		s.assertTables("notes")
	})
}

func TestUnchangedToast_KeptPerColumn(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.applyBatch(buildEventRange(1, 5, func(id string) events { return notes.insert(id, "title"+id, "body"+id) }))
		s.applyBatch(notes.update("1", "t", toast), notes.update("2", toast, "b"), notes.update("3", toast, toast),
			notes.update("4", toast, null), notes.update("4", "__debezium_unavailable_value", toast),
			notes.insert("6", "title6", "body6"), notes.update("6", "t", toast))
		s.assertRows("SELECT * FROM notes", "1|t|body1", "2|title2|b", "3|title3|body3",
			"4|__debezium_unavailable_value|"+null, "5|title5|body5", "6|t|body6")
	})
}

func TestUnchangedToast_KeptAcrossKeyChange(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.applyBatch(notes.insert("1", "a", "body1"), notes.insert("2", "b", "body2"), notes.insert("3", "c", "body3"))
		s.applyBatch(notes.changeKey("1", "9", "a", toast), notes.changeKey("2", "1", "b", toast),
			notes.changeKey("9", "2", toast, toast),
			notes.update("3", "c2", toast), notes.changeKey("3", "4", toast, toast))
		s.assertRows("SELECT * FROM notes", "1|b|body2", "2|a|body1", "4|c2|body3")
	})
}

func TestUnchangedToast_MissingRowFails(t *testing.T) {
	for name, change := range map[string]events{
		"update": notes.update("7", "t", toast), "key change": notes.changeKey("7", "8", "t", toast),
	} {
		t.Run(name, func(t *testing.T) {
			forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
				s.applyBatch(notes.insert("1", "a", "b"))
				assertFatalError(t, s.tryApplyBatch(change), "public.notes", "walclock snapshot")
				s.execSQL("INSERT INTO notes VALUES (7, 'old', 'corrected')")
				s.applyBatch()
				s.assertRows("SELECT title, body FROM notes", "a|b", "t|corrected")
			})
		})
	}
}

func TestUnchangedToast_MissingRowIsSkippedDuringSnapshot(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.applyBatch(notes.beginSnapshot(), notes.read("1", "a", "body"))
		s.applyBatch(notes.update("1", "a2", toast).markDuringSnapshot(),
			notes.update("2", "b", toast).markDuringSnapshot(),
			notes.changeKey("3", "4", "c", toast).markDuringSnapshot())
		s.assertRows("SELECT * FROM notes", "1|a2|body")
	})
}

func TestValues_NullAndEmptyStayDistinct(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.execSQL("CREATE TABLE notes (id bigint PRIMARY KEY, title varchar(9) DEFAULT 'default', " +
			"body varchar(9) DEFAULT 'default')")
		s.applyBatch(notes.insert("1", null, ""), notes.insert("2", "x", "y"), notes.insert("3", "x", "y"))
		s.applyBatch(notes.update("2", "", null), notes.delete("3")[1:])
		s.assertRows("SELECT * FROM notes", "1|"+null+"|", "2||"+null)
	})
}

func TestTruncate_RemovesOnlyPrecedingRows(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		other := newScriptTable("other", "id int4 key")
		s.applyBatch(notes.insert("1", "a", "x"), other.insert("1"))
		forOthers := events{{Schema: notes.schema, Op: envelope.OpTruncate}}
		s.applyBatch(notes.insert("2", "b", "x"), notes.truncate(), notes.insert("3", "c", "x"), forOthers)
		s.assertRows("SELECT id FROM notes", "3")
		s.assertRows("SELECT id FROM other", "1")
	})
}

func TestTruncate_EmptiesEveryRoutedTable(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.keys["collection.name.format"] = "${topic}"
		s.applyBatch(notes.withTopic("plausible", true).beginSnapshot(),
			notes.withTopic("day1", true).insert("1", "a", "x"),
			notes.withTopic("day2", true).insert("2", "b", "x"),
			notes.withTopic("day3", true).insert("3", "c", "x"))
		s.execSQL("DROP TABLE day3")
		s.applyBatch(notes.withTopic("day4", true).truncate(), notes.withTopic("day2", true).insert("4", "d", "x"))
		s.assertRows("SELECT id FROM day1 UNION ALL SELECT id FROM day2", "4")
		s.assertTables("day1", "day2")
	})
}

func TestKeylessTable_ChangesOneOfEqualRows(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		log := newScriptTable("log", "who text", "doc json", "weight float4")
		same := []string{"ann", `{"a": 1}`, "1.0000001"}
		nulls := []string{null, null, null}
		s.applyBatch(log.insert(same...), log.insert(same...), log.insert(same...), log.insert(nulls...),
			log.insert(nulls...),
			log.insert("Ann", same[1], same[2]), log.insert("ann ", same[1], same[2]),
			log.insert("ann", same[1], "1.0000002"))
		s.applyBatch(log.delete(same...), log.delete(nulls...),
			log.buildChange(envelope.OpUpdate, same, []string{"bob", toast, "2"}),
			log.insert("cy", null, "3"), log.delete("cy", null, "3"))
		s.assertRows("SELECT who, doc FROM log", `ann|{"a": 1}`, `ann|{"a": 1}`, `Ann|{"a": 1}`, `ann |{"a": 1}`,
			`bob|{"a": 1}`, null+"|"+null)
		s.assertRows("SELECT count(*) FROM log WHERE weight > 1.00000015 AND weight < 2", "1")
		assertFatalError(t, s.tryApplyBatch(log.update(same...)), "REPLICA IDENTITY FULL")
	})
}

func TestSoftDelete_KeepsRowsWithDeletionTime(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.keys["walclock.mode"] = "soft-delete"
		s.addBatch(notes.insert("1", "a", "x"), notes.insert("2", "b", "x"), notes.insert("3", "c", "x"))
		s.commitTransaction(notes.delete("1"), notes.delete("2"), notes.insert("4", "d", "x"), notes.delete("4"),
			notes.delete("9"))
		s.applyBatch(notes.insert("2", "back", "y"), notes.changeKey("3", "5", "c", toast))
		const query = "SELECT id, title, body, CAST(EXTRACT(SECOND FROM _deleted_at) AS DECIMAL(2)) FROM notes"
		s.assertRows(query, "1|a|x|1", "2|back|y|"+null, "3|c|x|2", "4|d|x|1", "5|c|x|"+null)
		s.applyBatch(notes.truncate())
		s.assertRows(query, "1|a|x|1", "2|back|y|3", "3|c|x|2", "4|d|x|1", "5|c|x|3")
	})
}

func TestMode_ChangeIsRejected(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.applyBatch(notes.insert("1", "a", "x"))
		s.keys["walclock.mode"] = "soft-delete"
		s.applyBatch(notes.delete("1"))
		s.assertRows("SELECT id FROM notes WHERE _deleted_at IS NOT NULL", "1")
		s.keys["walclock.mode"] = "history"
		assertErrorCode(t, s.tryApplyBatch(notes.insert("1", "b", "x")), errs.SinkModeChanged)

		s.execSQL("DROP TABLE notes; " + usersTable)
		assertFatalError(t, s.tryApplyBatch(users.insert("1", "a", "")), "SQL_TARGET_HISTORY_INDEX", "_valid_to")
	})
}

func TestHistory_PointInTimeQueries(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.keys["walclock.mode"] = "history"
		s.addBatch(notes.insert("1", "a", "big"), notes.insert("2", "b", "x"))
		s.commitTransaction(notes.update("1", "never", toast), notes.update("1", "a2", toast))
		s.addBatch(notes.update("1", "a3", toast), notes.delete("2"))
		s.splitTransaction(notes.insert("2", "never", "y")).
			addBatch(notes.update("2", "b2", toast), notes.changeKey("1", "3", toast, toast))
		s.applyBatch(notes.truncate())
		for second, expected := range [][]string{
			{"1|a|big", "2|b|x"}, {"1|a2|big", "2|b|x"}, {"1|a3|big"}, {"2|b2|y", "3|a3|big"}, nil,
		} {
			s.assertRows(fmt.Sprintf("SELECT id, title, body FROM notes WHERE _valid_from <= '2026-01-01 "+
				"00:00:0%d' AND '2026-01-01 00:00:0%[1]d' < _valid_to", second), expected...)
		}
		s.assertRows("SELECT count(*) FROM notes", "6")
		assertErrorCode(t, s.tryApplyBatch(newScriptTable("log", "who text").insert("ann")), errs.SinkKeyRequired,
			"walclock.mode", "primary key")
	})
}
