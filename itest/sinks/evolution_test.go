package sinks

import (
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/errs"
)

// forEachBatching runs steps as batches with a restart after each, as one batch, and as one split transaction.
func forEachBatching(t *testing.T, steps []events, check func(*sqlFixture)) {
	t.Parallel()
	for name, add := range map[string]func(*sqlFixture, events){
		"restarts": func(s *sqlFixture, step events) { s.applyBatch(step) },
		"together": func(s *sqlFixture, step events) { s.commitTransaction(step) },
		"split":    func(s *sqlFixture, step events) { s.splitTransaction(step) },
	} {
		t.Run(name, func(t *testing.T) {
			forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
				for _, step := range steps {
					add(s, step)
				}
				s.applyBatch()
				check(s)
			})
		})
	}
}

func TestEvolution_AddsAndRenamesByAttnum(t *testing.T) {
	forEachBatching(t, []events{
		newScriptTable("t", "id int4 key", "a text", "b text").insert("1", "a1", "b1"),
		newScriptTable("t", "id int4 key", "b text", "a text").insert("2", "a2", "b2"),
		newScriptTable("t", "n int4 key", "b text", "a text", "c int4").insert("3", "a3", "b3", "30"),
	}, func(s *sqlFixture) {
		s.assertRows("SELECT n, b, a, c FROM t", "1|a1|b1|"+null, "2|a2|b2|"+null, "3|a3|b3|30")
	})
}

func TestEvolution_ColumnRenamedBack(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		first := newScriptTable("t", "id int4 key", "a text")
		s.addBatch(first.insert("1", "x"), newScriptTable("t", "id int4 key", "b text").insert("2", "y"))
		s.applyBatch(first.insert("3", "z"))
		s.assertRows("SELECT a FROM t", "x", "y", "z")
	})
}

func TestEvolution_DroppedColumnKeepsDataIfNameIsReused(t *testing.T) {
	forEachBatching(t, []events{
		newScriptTable("t", "id int4 key", "a text").insert("1", "old"),
		newScriptTable("t", "id int4 key").update("1"),
		newScriptTable("t", "id int4 key", "a int4 #3").insert("2", "7"),
	}, func(s *sqlFixture) { s.assertRows("SELECT id, a_dropped_1, a FROM t", "1|old|"+null, "2|"+null+"|7") })
}

func TestEvolution_WidensAndNeverNarrows(t *testing.T) {
	forEachBatching(t, []events{
		newScriptTable("t", "id int4 key", "name varchar(3)", "price numeric(5,3)", "code int4", "word text").
			insert("1", "abc", "12.345", "7", "seven"),
		newScriptTable("t", "id int8 key", "name varchar(9)", "price numeric(8,1)", "code text", "word int4").
			insert("5000000000", "abcdefghi", "1234567.8", "x", "8"),
		newScriptTable("t", "id int8 key", "name varchar(1)", "price numeric(8,1)", "code text", "word int4").
			insert("3", "a", "1.0", "y", "9"),
	}, func(s *sqlFixture) {
		s.assertRows("SELECT * FROM t", "1|abc|12.345|7|seven", "5000000000|abcdefghi|1234567.800|x|8", "3|a|1.000|y|9")
	})
}

func TestEvolution_DerivedColumnOfRenamedKey(t *testing.T) {
	forEachBatching(t, []events{
		newScriptTable("t", "at timestamptz key", "at_local text #0").insert("2026-01-01 00:00:00+00", "one"),
		newScriptTable("t", "seen timestamptz key", "seen_local text #0").insert("2026-01-02 00:00:00+00", "two"),
	}, func(s *sqlFixture) { s.assertRows("SELECT seen_local FROM t", "one", "two") })
}

func TestEvolution_DroppedAndOptionalColumnsBecomeNullable(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.execSQL("CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int NOT NULL)")
		s.applyBatch(newScriptTable("t", "id int4 key", "a int4 required", "b int4 required").insert("1", "10", "100"))
		s.applyBatch(newScriptTable("t", "id int4 key", "b int4 #3").insert("2", null))
		s.assertRows("SELECT * FROM t", "1|10|100", "2|"+null+"|"+null)
	})
}

func TestEvolution_DisabledReportsRequiredChange(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		delete(s.keys, "schema.evolution")
		assertErrorCode(t, s.tryApplyBatch(newScriptTable("t", "id int4 key", "a int8").insert("1", "10")),
			errs.SinkTableMissing, "auto.create")
		s.execSQL(s.chooseByProduct(`CREATE TABLE "T" ("ID" int PRIMARY KEY)`, "CREATE TABLE T (ID int PRIMARY KEY)"))
		assertErrorCode(t, s.tryApplyBatch(), errs.SinkEvolutionDisabled, "column a", "bigint", "auto.evolve")
		name := s.chooseByProduct(`"T"`, "T")
		s.execSQL("ALTER TABLE " + name + " ADD a bigint")
		s.applyBatch()
		assertErrorCode(t, s.tryApplyBatch(newScriptTable("t", "id int4 key", "b int8").insert("2", "20")),
			errs.SinkEvolutionDisabled, "column b", "renamed")
		s.execSQL("ALTER TABLE " + name + " RENAME COLUMN a TO b")
		s.applyBatch()
		s.assertRows("SELECT * FROM "+name, "1|10", "2|20")
	})
}

func TestEvolution_InterruptedAlterationIsAppliedOnce(t *testing.T) {
	s := newMySQLFixture(t)
	s.applyBatch(newScriptTable("t", "id int4 key", "a text", "b text").insert("1", "a1", "b1"))
	// The trigger allows the pending metadata to be stored and then fails, as a crash after the ALTER would.
	s.execSQL(`CREATE TRIGGER crash BEFORE UPDATE ON walclock_tables FOR EACH ROW
		IF NEW.state NOT LIKE '%undo%' THEN SIGNAL SQLSTATE '45000'; END IF`)
	if err := s.tryApplyBatch(newScriptTable("t", "id int4 key", "b text", "a text").
		insert("2", "a2", "b2")); err == nil ||
		!strings.Contains(err.Error(), "1644") {
		t.Fatalf("actual %v, expected the trigger's error", err)
	}
	s.execSQL("DROP TRIGGER crash")
	s.applyBatch()
	s.assertRows("SELECT b, a FROM t", "a1|b1", "a2|b2")
}

func TestTimeZoneChange_NeverMixesZonesInAColumn(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.applyBatch(newScriptTable("t", "id int4 key", "at timestamptz @America/Denver").
			insert("1", "2026-01-01 00:00:00+00"))
		assertFatalError(t,
			s.tryApplyBatch(newScriptTable("t", "id int4 key", "at timestamptz @Asia/Tokyo").
				insert("2", "2026-01-01 00:00:00+00")),
			"America/Denver", "Asia/Tokyo")
	})
}

func TestTimeZoneChange_RuleAddedOrRemoved(t *testing.T) {
	const newYear = "2026-01-01 00:00:00"
	for name, columns := range map[string][2]string{
		"added":   {"at timestamp", "at timestamp @America/Denver"},
		"removed": {"at timestamp @America/Denver", "at timestamp"},
	} {
		t.Run(name, func(t *testing.T) {
			forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
				s.applyBatch(newScriptTable("t", "id int4 key", columns[0]).insert("1", newYear))
				err := s.tryApplyBatch(newScriptTable("t", "id int4 key", columns[1]).insert("2", newYear))
				assertErrorCode(t, err, errs.SinkTimeZoneChanged, "America/Denver", "unconverted")
			})
		})
	}
	t.Run("a zone-aware column accepts both zones", func(t *testing.T) {
		s := newPostgresFixture(t)
		s.applyBatch(newScriptTable("t", "id int4 key", "at timestamptz").insert("1", newYear+"+00"))
		s.applyBatch(newScriptTable("t", "id int4 key", "at timestamptz @America/Denver").insert("2", newYear+"+00"))
		s.assertRows("SELECT count(*) FROM t WHERE at = '"+newYear+"+00'", "2")
	})
}
