package sinks

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/itest/servers"
)

// Every protected value in these tests holds secretText, or is a time in secretYear.
const (
	secretText = "s3cret"
	secretYear = "1971-"
)

// findSecrets returns the tables of a target that hold a protected value.
func findSecrets(t testing.TB, db *servers.Database) (tables []string) {
	t.Helper()
	query := "SELECT table_name FROM information_schema.tables WHERE table_schema = current_schema()"
	quote := `"`
	if db.DB != nil {
		query = "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()"
		quote = "`"
	} else if db.Prefix != "" {
		query = "SELECT table_name FROM tables() WHERE table_type = 'T' AND starts_with(table_name, '" + db.Prefix +
			"')"
	}
	for _, table := range formatRows(db.QueryRows(t, query)) {
		content := fmt.Sprint(db.QueryRows(t, "SELECT * FROM "+quote+table+quote))
		if strings.Contains(content, secretText) || strings.Contains(content, secretYear) {
			tables = append(tables, table)
		}
	}
	return tables
}

func assertNoSecrets(t testing.TB, db *servers.Database) {
	t.Helper()
	if tables := findSecrets(t, db); tables != nil {
		t.Errorf("these tables of %s hold a protected value: %q", db.URL, tables)
	}
}

func TestErasure_DayTablesAndRenamedTable(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, true, false)
	p.routeByDay()
	p.addSettings("collection.name.format=${topic}", "walclock.mode=soft-delete")
	p.source.Exec(t,
		`CREATE TABLE visits (id int PRIMARY KEY, ssn text, card text, day timestamptz);
			ALTER TABLE visits REPLICA IDENTITY FULL;
		INSERT INTO visits VALUES (1, 's3cret', 's3cret', '2026-03-01 12:00Z'), (2, 's3cret', 's3cret',
			'2026-03-02 12:00Z')`)
	p.runOnce(0)
	p.source.Exec(t, "DELETE FROM visits WHERE id = 1")
	p.source.Exec(t,
		"ALTER TABLE visits RENAME ssn TO tax_id; ALTER TABLE visits RENAME TO stays; UPDATE stays SET id = 3")
	p.runOnce(0)
	p.addSettings("sink:transforms=mask", "sink:transforms.mask.type=MaskField$Value",
		"sink:transforms.mask.fields=tax_id")
	p.addSettings("field.exclude.list=card")
	p.requestSnapshot()
	p.runOnce(0)
	for _, target := range p.targets {
		assertNoSecrets(t, target)
	}
}

// withProtection returns the table with a rule on one column, as the source or a transform would describe it.
func (t *scriptTable) withProtection(column string, kind envelope.ProtectionKind) *scriptTable {
	for _, row := range []*envelope.Schema{t.row, t.schema.Key} {
		if index := row.FieldIndex(column); index >= 0 {
			row.Fields[index].Schema = row.Fields[index].Schema.WithProtection(envelope.NewProtection(kind, 1))
		}
	}
	return t
}

// beginSnapshotWithColumns begins a snapshot of a source table with the named columns, which are numbered from 1.
func (t *scriptTable) beginSnapshotWithColumns(sourceColumns ...string) events {
	return t.beginSnapshot().modifyRecords(func(r *envelope.Record) {
		r.ColumnNames = sourceColumns
		for index := range sourceColumns {
			r.Attnums = append(r.Attnums, int16(index+1))
		}
	})
}

func TestErasure_ArchiveTables(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.execSQL(`CREATE TABLE walclock_removed2_users (id int, former_name text, note text);
			INSERT INTO walclock_removed2_users VALUES (8, 's3cret', 'n');
			CREATE TABLE users (id int PRIMARY KEY, ssn text, note text); INSERT INTO users VALUES (9, 's3cret', 'n')`)
		users := newScriptTable("users", "id int4 key", "ssn text", "note text")
		s.applyBatch(users.beginSnapshotWithColumns("id", "ssn", "note"), users.read("1", secretText, "n"),
			users.endSnapshot())
		masked := newScriptTable("users", "id int4 key", "tax_id text", "note text").
			withProtection("tax_id", envelope.Masked)
		s.applyBatch(masked.beginSnapshotWithColumns("id", "tax_id", "note"), masked.read("1", "*", "n"),
			masked.endSnapshot())
		assertNoSecrets(t, s.db)
		s.assertRows("SELECT * FROM users", "1|*|n")
		s.assertRows("SELECT id, note FROM walclock_removed_users UNION SELECT id, note FROM walclock_removed2_users",
			"8|n", "9|n")

		s.execSQL("DROP TABLE users; UPDATE walclock_removed_users SET note = 's3cret'")
		narrow := newScriptTable("users", "id int4 key", "tax_id text")
		s.applyBatch(narrow.beginSnapshotWithColumns("id", "tax_id", "note"), narrow.endSnapshot())
		assertNoSecrets(t, s.db)
	})
}

func TestErasure_NotNullColumns(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.keys["walclock.mode"] = "soft-delete"
		s.execSQL(
			"CREATE TABLE users (id int PRIMARY KEY, name varchar(20) NOT NULL, email varchar(20) NOT NULL UNIQUE)")
		users := newScriptTable("users", "id int4 key", "name text required", "email text required")
		s.applyBatch(users.insert("1", secretText, "s3cret1"), users.insert("2", secretText, "s3cret2"))
		s.applyBatch(users.delete("2"))

		s.keys["schema.evolution"] = "none"
		users = newScriptTable("users", "id int4 key", "name text required", "email text required").
			withProtection("name", envelope.Masked).withProtection("email", envelope.Hashed)
		err := s.tryApplyBatch(users.beginSnapshotWithColumns("id", "name", "email"), users.read("1", "*", "a1"),
			users.endSnapshot())
		assertFatalError(t, err, "column email", "schema.evolution=basic")
		s.keys["schema.evolution"] = "basic"
		s.applyBatch()
		s.assertRows("SELECT id, name, email FROM users", "1|*|a1", "2||"+null)
	})
}

func TestErasure_RecreatedSourceTableAndRenamedConnector(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.keys["walclock.mode"] = "history"
		users := newScriptTable("users", "id int4 key", "ssn text", "card text", "dropped text")
		s.applyBatch(users.insert("1", secretText, secretText, "d"))
		recreated := newScriptTable("users", "card text", "id int4 key").withProtection("card", envelope.Masked)
		recreated.schema.Table.OID++
		s.applyBatch(recreated.beginSnapshotWithColumns("card", "id", "ssn"), recreated.read("*", "1"),
			recreated.endSnapshot())
		s.assertRows("SELECT ssn, card, dropped FROM users", null+"|"+null+"|d", null+"|*|"+null)

		tags := newScriptTable("tags", "id int4 key", "a text", "b text")
		s.applyBatch(tags.insert("1", secretText, secretText))
		s.name = "renamed"
		s.batches = nil
		s.records = nil
		tags = newScriptTable("tags", "id int4 key", "a text").withProtection("a", envelope.Hashed)
		s.applyBatch(tags.beginSnapshotWithColumns("id", "a", "b"), tags.read("1", "h"), tags.endSnapshot())
		assertNoSecrets(t, s.db)
	})
}

func TestErasure_SharedTable(t *testing.T) {
	for _, mode := range []string{"mirror", "history"} {
		t.Run(mode, func(t *testing.T) {
			forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
				s.keys["collection.name.format"] = "users"
				s.keys["walclock.mode"] = mode
				current := map[string]string{"history": " WHERE _valid_to > '9999-01-01'"}[mode]
				east := newScriptTable("east", "id int4 key", "card text", "ssn text")
				west := newScriptTable("western", "id int4 key", "card text", "ssn text")
				s.applyBatch(east.insert("1", secretText, secretText), east.insert("2", secretText, secretText),
					west.insert("3", "c", "s"))
				s.applyBatch(east.delete("2"))
				east = newScriptTable("east", "id int4 key", "card text").withProtection("card", envelope.Masked)
				s.applyBatch(east.beginSnapshotWithColumns("id", "card", "ssn"))
				s.applyBatch(east.read("1", "*"), east.endSnapshot())
				assertNoSecrets(t, s.db)
				s.assertRows("SELECT id, card, ssn FROM users"+current, "1|*|"+null, "3|c|s")

				east = newScriptTable("east", "id int4 key", "card text").withProtection("id", envelope.Hashed)
				err := s.tryApplyBatch(east.beginSnapshotWithColumns("id", "card", "ssn"), east.read("11", "*"),
					east.endSnapshot(),
					west.beginSnapshotWithColumns("id", "card", "ssn"), west.read("3", "c", "s"), west.endSnapshot())
				assertFatalError(t, err, "column id", "drop ", "`walclock snapshot` for every source table")
				s.execSQL("DROP TABLE users")
				s.applyBatch()
				s.assertRows("SELECT id, card, ssn FROM users", "11|*|"+null, "3|c|s")
			})
		})
	}
}

func TestErasure_QuestDBSharedTable(t *testing.T) {
	q := newQuestDBFixture(t)
	q.keys["table"] = q.db.Prefix + "users"
	columns := []string{
		"id int4 key", "version text", "u uuid", "n numeric(9,2)", "b bool required", "at timestamp", "f float4",
	}
	east := newScriptTable("public.east.1", columns...)
	west := newScriptTable("western", columns...)
	const uuid = "00000000-0000-0000-0000-000000000001"
	q.applyBatch(east.insert("1", secretText, uuid, "1", "t", "1971-06-01 00:00:00", "1"),
		west.insert("2", "v", uuid, "2", "t", null, "2"))
	q.assertRows("SELECT id, _source FROM @users", "1|shop.public.east.1", "2|shop.public.western")
	east = newScriptTable("public.east.1", columns[0])
	q.applyBatch(east.beginSnapshotWithColumns("id", "version", "u", "n", "b", "at", "f"), east.endSnapshot())
	q.assertRows("SELECT * FROM @users_current",
		strings.Join([]string{"1", null, null, null, "f", null, null}, "|"), "2|v|"+uuid+"|2.00|t|"+null+"|2.0")
}

func TestErasure_QuestDBReplayAndRewoundTable(t *testing.T) {
	q := newQuestDBFixture(t)
	users := newScriptTable("users", "id int4 key", "ssn text")
	q.execSQL(`CREATE TABLE "@users_before_7" AS (SELECT 1L id, 's3cret'::varchar ssn, 0::timestamp _time)
		TIMESTAMP(_time) PARTITION BY MONTH WAL`)
	q.applyBatch(users.insert("1", secretText), users.update("1", secretText))
	masked := newScriptTable("users", "id int4 key", "ssn text").withProtection("ssn", envelope.Masked)
	q.applyBatch(masked.beginSnapshotWithColumns("id", "ssn"), masked.read("1", "*"), masked.endSnapshot())
	for range 2 {
		assertNoSecrets(t, q.db)
		q.assertRows("SELECT * FROM @users_current", "1|*")
		q.replayScript()
	}
}

func TestErasure_HashFromBeforeUpgradeIsKept(t *testing.T) {
	s := newPostgresFixture(t)
	s.keys["walclock.mode"] = "history"
	s.applyBatch(newScriptTable("users", "id int4 key", "email text").insert("1", "h1"))
	s.execSQL("UPDATE walclock_tables SET state = state::jsonb - 'tracks_protection'")
	users := newScriptTable("users", "id int4 key", "email text").withProtection("email", envelope.Hashed)
	s.applyBatch(users.update("1", "h2"))
	s.applyBatch(users.beginSnapshotWithColumns("id", "email"), users.read("1", "h2"), users.endSnapshot())
	s.assertRows("SELECT DISTINCT email FROM users", "h1", "h2")
}
