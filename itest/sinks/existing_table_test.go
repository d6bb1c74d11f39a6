package sinks

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

var users = newScriptTable("users", "id int4 key", "email text", "bio text")

const usersTable = "CREATE TABLE users (id int PRIMARY KEY, email varchar(40) UNIQUE, bio text, " +
	"mine varchar(9) DEFAULT 'default')"

func TestUniqueIndex_ValuesCanBeSwapped(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.execSQL(usersTable +
			"; CREATE TABLE badges (owner int, FOREIGN KEY (owner) REFERENCES users (id) ON DELETE CASCADE)")
		s.applyBatch(users.insert("1", "a", "big"), users.insert("2", "b", ""), users.insert("3", "c", ""))
		s.execSQL("UPDATE users SET mine = 'kept'; INSERT INTO badges VALUES (1)")
		s.applyBatch(users.update("1", "b", toast), users.update("2", "a", "new"), users.delete("3"),
			users.insert("4", "c", ""))
		s.assertRows("SELECT * FROM users", "1|b|big|kept", "2|a|new|kept", "4|c||default")
		s.assertRows("SELECT * FROM badges", "1")
	})
}

func TestUniqueIndex_ViolationFails(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.execSQL(usersTable)
		s.applyBatch(users.insert("1", "secret@example.com", "first"))
		assertFatalError(t, s.tryApplyBatch(users.insert("2", "secret@example.com", "second")), "unique index", "email")
		s.assertRows("SELECT id, bio FROM users", "1|first")
	})
}

func TestKeys_SimilarValuesStayDistinct(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		substrings := newScriptTable("words", "word text key", "lang varchar(2) key", "n int4")
		s.applyBatch(substrings.insert("a", "en", "1"), substrings.insert("A", "en", "2"),
			substrings.insert("á", "en", "3"),
			substrings.insert("a ", "en", "4"), substrings.insert("😀", "en", "5"))
		s.applyBatch(substrings.delete("A", "en"), substrings.update("a ", "en", "40"))
		s.assertRows("SELECT word, n FROM words", "a|1", "á|3", "a |40", "😀|5")
	})
}

func TestExistingTable_MergingKeysIsRejected(t *testing.T) {
	substrings := newScriptTable("words", "word text key")
	for name, test := range map[string]struct {
		open   func(testing.TB) *sqlFixture
		create string
	}{
		"letter case":     {newMySQLFixture, "CREATE TABLE words (word varchar(9) PRIMARY KEY)"},
		"trailing spaces": {newMySQLFixture, "CREATE TABLE words (word varchar(9) COLLATE utf8mb4_bin PRIMARY KEY)"},
		"prefix":          {newMySQLFixture, "CREATE TABLE words (word blob, PRIMARY KEY (word(4)))"},
		"padding":         {newPostgresFixture, "CREATE TABLE words (word char(9) PRIMARY KEY)"},
	} {
		t.Run(name, func(t *testing.T) {
			s := test.open(t)
			s.execSQL(test.create)
			assertFatalError(t, s.tryApplyBatch(substrings.insert("a")), "column word", "SQL_TARGET_KEY_INEXACT")
		})
	}
}

func TestExistingTable_NonTransactionalIsRejected(t *testing.T) {
	s := newMySQLFixture(t)
	s.execSQL("CREATE TABLE users (id int PRIMARY KEY, email text, bio text) ENGINE = MyISAM")
	assertFatalError(t, s.tryApplyBatch(users.insert("1", "a", "")), "InnoDB")
}

func TestExistingTable_UpsertWithoutIndex(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.execSQL("CREATE TABLE users (id int, email text, bio text)")
		s.applyBatch(buildEventRange(1, 100, func(id string) events { return users.read(id, "old", "big") }))
		s.applyBatch(buildEventRange(1, 99, func(id string) events { return users.read(id, "new", "big") }),
			users.delete("1"),
			users.changeKey("100", "0", "moved", toast))
		s.assertRows("SELECT email, bio, count(*) FROM users GROUP BY email, bio", "new|big|98", "moved|big|1")
	})
}

func TestQueryPlan_ReplannedAfterTableGrows(t *testing.T) {
	s := newPostgresFixture(t)
	s.execSQL("CREATE TABLE notes (id int8 PRIMARY KEY, title text, body text) WITH (autovacuum_enabled = off); " +
		"INSERT INTO notes VALUES (0); ANALYZE notes")
	s.addBatch(notes.update("0", "a", toast))
	s.addBatch(buildEventRange(1, 5000, func(id string) events { return notes.insert(id, "a", "") }))
	for range 10 {
		s.addBatch(notes.update("0", "b", toast))
	}
	s.applyBatch()
	servers.WaitUntil(t, func() error {
		stats := s.db.QueryRows(t,
			"SELECT n_tup_upd, seq_tup_read + idx_tup_fetch < 5000 FROM pg_stat_user_tables WHERE relname = 'notes'")
		if stats[0][0] != "11" || stats[0][1] != "t" {
			return fmt.Errorf("updates, and whether they read few rows: %v", stats)
		}
		return nil
	})
}

var (
	parents  = newScriptTable("parents", "id int4 key", "name text", "serial int4")
	children = newScriptTable("children", "id int4 key", "parent int4", "doubled int4")
)

const foreignKeyTables = `CREATE TABLE parents (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text UNIQUE,
	serial int GENERATED ALWAYS AS IDENTITY);
	CREATE TABLE children (id int PRIMARY KEY DEFERRABLE, parent int REFERENCES parents,
		doubled int GENERATED ALWAYS AS (id * 2) STORED)`

const uppercaseTrigger = `; CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS
	'BEGIN NEW.name := upper(NEW.name); RETURN NEW; END';
	CREATE TRIGGER shouting BEFORE INSERT OR UPDATE ON parents FOR EACH ROW EXECUTE FUNCTION shout()`

func TestExistingTable_RestoredPostgresSchema(t *testing.T) {
	s := newPostgresFixture(t)
	s.execSQL(foreignKeyTables + uppercaseTrigger)
	snapshotRows := buildEventRange(1, 100, func(id string) events { return children.read(id, "7", "0") })
	s.applyBatch(snapshotRows)
	s.applyBatch(snapshotRows, parents.read("7", "ann", "1"))
	s.applyBatch(parents.update("7", "anne", "2"))
	s.assertRows("SELECT * FROM parents", "7|anne|2")
	s.assertRows("SELECT count(*), max(doubled) FROM children", "100|200")
}

func TestExistingTable_RestoredMySQLSchema(t *testing.T) {
	s := newMySQLFixture(t)
	s.execSQL(`CREATE TABLE parents (id int AUTO_INCREMENT PRIMARY KEY, name text, serial int);
		CREATE TABLE children (id int PRIMARY KEY, parent int, doubled int AS (id * 2) STORED,
			FOREIGN KEY (parent) REFERENCES parents (id))`)
	s.applyBatch(children.read("1", "0", "0"))
	s.applyBatch(parents.read("0", "ann", "1"))
	s.assertRows("SELECT p.id, name, doubled FROM parents p JOIN children ON parent = p.id", "0|ann|2")
}

func TestForeignKeys_WritesAreOrderedWhenEnforced(t *testing.T) {
	s := newPostgresFixture(t)
	s.useUnprivilegedUser(foreignKeyTables)
	s.applyBatch(parents.insert("1", "a", "1"), parents.insert("2", "b", "2"))
	s.applyBatch(children.insert("1", "1", "0"), parents.insert("3", "c", "3"), children.insert("2", "3", "0"))
	s.applyBatch(children.update("1", "2", "0"), parents.delete("1"), parents.insert("4", "a", "4"),
		parents.update("2", "swap", "2"), parents.update("3", "b", "3"), parents.update("2", "c", "2"))
	s.assertRows("SELECT c.id, name FROM children c JOIN parents p ON parent = p.id", "1|c", "2|b")
	s.applyBatch(parents.truncate(), children.truncate())
	s.assertRows("SELECT id FROM parents")
	assertFatalError(t, s.tryApplyBatch(children.insert("3", "9", "0")), "children_parent_fkey",
		"session_replication_role")
}

func TestExistingTable_ActiveTriggerOrCascadeFails(t *testing.T) {
	s := newPostgresFixture(t)
	s.useUnprivilegedUser(foreignKeyTables + uppercaseTrigger +
		"; CREATE TABLE pets (owner int REFERENCES parents ON DELETE CASCADE)")
	assertFatalError(t, s.tryApplyBatch(parents.insert("1", "ann", "1")), "shouting", "session_replication_role")
	s.execSQL("ALTER TABLE parents DISABLE TRIGGER shouting")
	s.applyBatch()
	s.execSQL("INSERT INTO pets VALUES (1)")
	assertFatalError(t, s.tryApplyBatch(parents.changeKey("1", "2", "ann", "1")), "cascade")
	s.assertRows("SELECT * FROM pets", "1")
}

func TestExistingTable_PartitionedSupportsEveryWrite(t *testing.T) {
	s := newPostgresFixture(t)
	s.execSQL(`CREATE TABLE log (n int) PARTITION BY LIST (n); CREATE TABLE odd PARTITION OF log FOR VALUES IN (1);
		CREATE TABLE rest PARTITION OF log DEFAULT;
		CREATE TABLE users (id int PRIMARY KEY, email text, bio text) PARTITION BY HASH (id);
			CREATE TABLE everyone PARTITION OF users FOR VALUES WITH (MODULUS 1, REMAINDER 0)`)
	log := newScriptTable("log", "n int4")
	s.applyBatch(log.insert("1"), log.insert("2"),
		buildEventRange(1, 100, func(id string) events { return users.insert(id, "a", "") }))
	s.applyBatch(log.delete("1"), users.update("1", "b", toast), users.delete("2"))
	s.assertRows("SELECT * FROM log", "2")
	s.assertRows("SELECT email, count(*) FROM users GROUP BY email", "a|98", "b|1")
}

func TestRowError_AnySQLStateQuotesNoValue(t *testing.T) {
	for name, schema := range map[string]string{
		"tsvector": "CREATE TABLE t (id int PRIMARY KEY, a tsvector)",
		"trigger": `CREATE TABLE t (id int PRIMARY KEY, a text);
			CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no %',
				NEW.a USING ERRCODE = 'U0001'; END $$;
			CREATE TRIGGER refuse BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION refuse();
			ALTER TABLE t ENABLE ALWAYS TRIGGER refuse`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newPostgresFixture(t)
			s.execSQL(schema)
			err := s.tryApplyBatch(newScriptTable("t", "id int4 key", "a text").insert("1", "'private"))
			assertFatalError(t, err, "SQL_TARGET_ROW_REJECTED")
			if strings.Contains(err.Error(), "private") {
				t.Fatalf("the error quotes the value: %v", err)
			}
		})
	}
}
