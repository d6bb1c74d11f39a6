package sinks

import (
	"testing"

	"github.com/walclock/walclock/internal/errs"
)

func TestSnapshot_CreatesEmptyTable(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.applyBatch(notes.beginSnapshot(), notes.endSnapshot())
		s.assertTables("notes")
	})
}

func TestResnapshot_KeepsRowsReadableThenRemovesStaleRows(t *testing.T) {
	for mode, live := range map[string]string{
		"mirror": "TRUE", "soft-delete": "_deleted_at IS NULL", "history": "_valid_to > '9999-01-01'",
	} {
		t.Run(mode, func(t *testing.T) {
			forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
				s.keys["walclock.mode"] = mode
				query := "SELECT id, title FROM notes WHERE " + live
				s.applyBatch(notes.beginSnapshot(),
					buildEventRange(1, 4, func(id string) events { return notes.read(id, "old", "x") }),
					notes.endSnapshot())
				s.applyBatch(notes.beginSnapshot(), notes.read("1", "abandoned", "x"))
				s.applyBatch(notes.beginSnapshot(), notes.read("2", "new", "x"),
					notes.insert("5", "new", "x").markDuringSnapshot())
				s.assertRows(query, "1|abandoned", "2|new", "3|old", "4|old", "5|new")
				s.applyBatch(notes.read("2", "new", "x"), notes.read("3", "new", "x"), notes.endSnapshot())
				s.assertRows(query, "2|new", "3|new", "5|new")
				if mode == "mirror" {
					s.assertRows("SELECT id, title FROM walclock_removed_notes", "1|abandoned", "4|old")
					s.assertTables("notes", "walclock_removed_notes")
				} else {
					s.assertTables("notes")
				}
			})
		})
	}
}

const staleTableSQL = "CREATE TABLE notes (id bigint PRIMARY KEY, title text, body text, own int); " +
	"INSERT INTO notes VALUES (1, 'theirs', '', 1), (3, 'theirs', '', 3), (100, 'theirs', '', 100)"

func TestSnapshot_ArchivesTargetOnlyRows(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.execSQL(staleTableSQL)
		s.applyBatch(notes.insert("2", "early", "").markDuringSnapshot(), notes.beginSnapshot(),
			notes.read("1", "abandoned", ""))
		s.applyBatch(notes.beginSnapshot(),
			buildEventRange(1, 3, func(id string) events { return notes.read(id, "ours", "") }),
			notes.endSnapshot())
		s.assertRows("SELECT id, title, own FROM notes", "1|ours|1", "2|ours|"+null, "3|ours|3")
		s.applyBatch(notes.beginSnapshot(), notes.read("2", "ours", ""), notes.endSnapshot())
		s.assertRows("SELECT id FROM notes", "2")
		s.assertRows("SELECT id, title, own FROM walclock_removed_notes", "100|theirs|100", "1|ours|1", "3|ours|3")
		s.assertTables("notes", "walclock_removed_notes")
	})
}

func TestSnapshot_RemovesNoRowIfDeletesAreDisabled(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.keys["delete.enabled"] = "false"
		s.execSQL(staleTableSQL)
		s.applyBatch(notes.beginSnapshot(), notes.read("1", "ours", ""), notes.endSnapshot())
		s.assertRows("SELECT id FROM notes", "1", "3", "100")
	})
}

func TestTableMapping_RejectsUnintendedMerge(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		east := newScriptTable("east.items", "id int4 key")
		north := newScriptTable("north.items", "id int4 key")
		s.applyBatch(east.insert("1"))
		assertErrorCode(t, s.tryApplyBatch(north.insert("1")), errs.SinkTableInUse, "east.items", "north.items",
			"walclock.merge.tables")

		second := newSQLFixture(t, s.db)
		second.name = "second"
		assertFatalError(t, second.tryApplyBatch(north.insert("1")), "connector sink")

		dotted := newSQLFixture(t, s.db)
		dotted.name = "dotted"
		dotted.keys["collection.name.format"] = "${topic}"
		assertFatalError(t,
			dotted.tryApplyBatch(newScriptTable("a_b.c", "id int4 key").insert("1"),
				newScriptTable("a.b_c", "id int4 key").insert("1")),
			"shop_a_b_c")
	})
}

func TestTableMapping_NamesDifferingInCase(t *testing.T) {
	s := newPostgresFixture(t)
	s.keys["collection.name.format"] = "${source.schema}.${source.table}"
	s.applyBatch(newScriptTable("Sales.items", "id int4 key", "ID text").insert("1", "a"),
		newScriptTable("Sales.Items", "id int4 key").insert("2"),
		newScriptTable(`Sales.a."b';`, `x"y int4 key`).insert("3"))
	s.assertRows(`SELECT id, "ID" FROM "Sales".items`, "1|a")
	s.assertRows(`SELECT id FROM "Sales"."Items" UNION SELECT "x""y" FROM "Sales"."a.""b';"`, "2", "3")
}

func TestTableMapping_MergedTablesKeepOtherSourcesRows(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.keys["collection.name.format"] = "${topic}"
		east := newScriptTable("east.items", "id int4 key").withTopic("items", false)
		north := newScriptTable("north.items", "id int4 key").withTopic("items", false)
		s.applyBatch(east.beginSnapshot(), east.read("1"), east.endSnapshot(), north.beginSnapshot(), north.read("2"),
			north.endSnapshot())
		s.applyBatch(east.beginSnapshot(), east.read("1"), east.endSnapshot(), east.insert("3"), east.delete("3"),
			north.insert("3"))
		s.assertRows("SELECT id FROM items", "1", "2", "3")
		s.applyBatch(east.truncate(), north.truncate(), east.insert("4"), north.insert("5"))
		assertErrorCode(t, s.tryApplyBatch(east.truncate()), errs.SinkSharedTableTruncate, "north.items",
			"truncate.enabled=false")
		s.assertRows("SELECT id FROM items", "4", "5")
	})
}

func TestTableMapping_RejectsTopicNameCollision(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.keys["collection.name.format"] = "${topic}"
		orders := newScriptTable("注文", "id int4 key").withTopic("shop.public.__", false)
		goods := newScriptTable("商品", "id int4 key").withTopic("shop.public.__", false)
		goods.schema.Table.OID++
		assertFatalError(t, s.tryApplyBatch(orders.insert("1"), goods.insert("1")), "注文", "商品", "${source.table}")
	})
	for topic, names := range map[string][4]string{
		"shop.a.b.c": {"a.b", "c", "a", "b.c"}, "shop_a_b_c": {"a_b", "c", "a", "b_c"},
	} {
		s := newPostgresFixture(t)
		s.keys["collection.name.format"] = "${topic}"
		one := newScriptTable("t", "id int4 key").withTopic(topic, false)
		other := newScriptTable("t", "id int4 key").withTopic(topic, false)
		one.schema.Table.Schema = names[0]
		one.schema.Table.Name = names[1]
		other.schema.Table.Schema = names[2]
		other.schema.Table.Name = names[3]
		other.schema.Table.OID++
		assertFatalError(t, s.tryApplyBatch(one.insert("1"), other.insert("1")), "${source.table}")
	}
}

func TestSnapshot_RemovesRowFromPreviousRoute(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.keys["collection.name.format"] = "${topic}"
		east := notes.withTopic("east", true)
		west := notes.withTopic("west", true)
		north := notes.withTopic("north", true)
		s.applyBatch(east.insert("1", "", ""), east.insert("2", "", ""), east.insert("3", "", ""),
			west.insert("4", "", ""),
			west.insert("5", "", ""))
		s.applyBatch(east.beginSnapshot(), east.read("1", "", ""), west.read("2", "", ""))
		s.applyBatch(north.read("3", "", ""), west.read("4", "", ""), east.insert("6", "", ""), east.endSnapshot())
		s.assertRows("SELECT 'e', id FROM east UNION ALL SELECT 'w', id FROM west UNION ALL SELECT 'n', id FROM north",
			"e|1", "w|2", "n|3", "w|4", "e|6")
	})
}
