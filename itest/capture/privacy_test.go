package capture

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/walclock/walclock/cdc/snapshot"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

const (
	secretValue = "SECRET"
	usersTable  = `CREATE TABLE users (id int PRIMARY KEY, email text, ssn text DEFAULT 'SECRET', note text);
		INSERT INTO users VALUES (1, 'e1', 'SECRET', 'n1');`
	eventsTable = `CREATE TABLE events (id int PRIMARY KEY, email text, ssn text, note text) PARTITION BY RANGE (id);
		CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (0) TO (10);
		INSERT INTO events VALUES (1, 'e1', 'SECRET', 'n1');`
	swapEmailAndSSN = `ALTER TABLE users RENAME ssn TO swapped; ALTER TABLE users RENAME email TO ssn;
		ALTER TABLE users RENAME swapped TO email`
	hashKey = "column.mask.hash.v2.SHA-256.with.salt.pepper"
)

func TestPrivacyRule_UnmatchedLiteralIsFatal(t *testing.T) {
	f := newFixture(t, usersTable+eventsTable+"CREATE SCHEMA audit; CREATE TABLE audit.log (id int PRIMARY KEY)")
	base := maps.Clone(f.properties)
	assertRejected := func(key, entry, expected string) {
		f.properties = servers.MergeSettings(base, properties{key: entry})
		f.assertFatalError(expected)
		_, previewErr := snapshot.ReadSamples(t.Context(), f.parseConfig(), nil, 1)
		for _, err := range []error{f.checkPreflight(), previewErr} {
			if !errs.IsFatal(err) || !strings.Contains(err.Error(), expected) ||
				strings.Contains(err.Error(), "pepper") {
				t.Errorf("%s=%s: expected a fatal error with %q and no salt, got %v", key, entry, expected, err)
			}
		}
	}
	for _, entry := range []string{
		"public.users.snn", `^public\.users\.snn$`, "users.ssn", "shop.public.users.ssn",
		"public.users.ssn public.users.mail", "public.users.ssn;public.users.mail",
		"public.users.email,public.user.ssn",
	} {
		assertRejected("column.exclude.list", entry, "the nearest is public.users.ssn")
	}
	for _, key := range []string{"column.mask.with.3.chars", "column.truncate.to.2.chars", hashKey} {
		assertRejected(key, "ssn", "the nearest is public.users.ssn")
	}
	for _, entry := range []string{
		"users", "public.user", "public.usres", "shop.public.users", "public.users audit.logs",
	} {
		assertRejected("table.exclude.list", entry, "the nearest is public.users")
	}
	assertRejected("schema.exclude.list", "audti", "the nearest is audit")
	assertRejected("table.exclude.list", "public.events_1", "captured as rows of public.events")
	f.assertNoSlotOrPublication()
	assertEqual(t, len(f.destination.records), 0)

	f.properties = servers.MergeSettings(base, properties{
		"column.exclude.list": `(public.users.snn),.*\.(ssn|pan)`,
		"table.exclude.list":  "public.unrelated,(public.events_1)",
	})
	f.runOnce()
	for _, warning := range []string{
		`(public.users.snn)\" matches no column`, `public.unrelated\" matches no table`, `the alternative \"pan\"`,
	} {
		assertEqual(t, strings.Contains(f.log.String(), warning), true)
	}
	f.exec("ALTER TABLE users ADD snn text", "INSERT INTO users VALUES (2, 'e2', 'SECRET', 'n2', 'SECRET')")
	f.runOnce()
	f.waitUntilTableMatches("users", "SELECT id, email, note FROM users")
	f.assertNoSecret()
}

func TestPrivacyRule_MatchOutlivesColumn(t *testing.T) {
	f := newFixture(t, usersTable+"CREATE TABLE cards (id int PRIMARY KEY, pan text)",
		properties{"column.exclude.list": "public.users.ssn,public.cards.pan"})
	f.runOnce()
	f.exec("ALTER TABLE users DROP ssn", "DROP TABLE cards")
	for id := range 3 {
		f.exec(fmt.Sprintf("INSERT INTO users VALUES (%d, 'e', 'n')", id+2))
		f.runOnce()
	}
	f.waitUntilTableMatches("users")
	f.assertNoSecret()
}

func TestPrivacyRule_FollowsColumn(t *testing.T) {
	insert := func(table string, id int) string {
		return fmt.Sprintf("INSERT INTO %s VALUES (%d, 'e', 'SECRET', 'n')", table, id)
	}
	const detach = "ALTER TABLE events DETACH PARTITION "
	for name, c := range map[string]struct {
		statements []string
		// table is the table that must equal query at the end.
		table, query string
	}{
		"column rename": {[]string{"ALTER TABLE users RENAME ssn TO tax_id", insert("users", 2)},
			"users", "SELECT id, email, '***', note FROM users"},
		"name swap": {[]string{swapEmailAndSSN, insert("users", 2)},
			"users", "SELECT id, '***', '***', note FROM users"},
		"name seen by no catalog read": {[]string{"ALTER TABLE users RENAME ssn TO a; ALTER TABLE users RENAME TO b;" +
			insert("b", 2) + "; ALTER TABLE b RENAME a TO c; ALTER TABLE b RENAME TO users"},
			"users", "SELECT id, email, '***', note FROM users"},
		"drop, rename and add that restore the names": {[]string{`ALTER TABLE users DROP email;
			ALTER TABLE users RENAME ssn TO email; ALTER TABLE users RENAME note TO ssn;
				ALTER TABLE users ADD note text;
			INSERT INTO users VALUES (2, 'SECRET', 'n', 'x')`}, "users", "SELECT id, '***', '***', note FROM users"},
		"table rename": {[]string{"ALTER TABLE users RENAME TO customers", "ALTER TABLE customers RENAME ssn TO tax_id",
			insert("customers", 2)}, "customers", "SELECT id, email, '***', note FROM customers"},
		"table rebuilt after a rename": {[]string{"ALTER TABLE users RENAME ssn TO tax_id", "",
			`CREATE TABLE rebuilt (LIKE users INCLUDING ALL); INSERT INTO rebuilt TABLE users; DROP TABLE users;
			ALTER TABLE rebuilt RENAME TO users`}, "users", "SELECT id, email, '***', note FROM users"},
		"rename and drop of the table": {[]string{"ALTER TABLE users RENAME ssn TO tax_id;" + insert("users", 2) +
			"; DROP TABLE users"}, "users", "VALUES (1, 'e1', '***', 'n1'), (2, 'e', '***', 'n')"},
		"detached partition": {[]string{detach + "events_1", "ALTER TABLE events_1 RENAME ssn TO tax_id",
			insert("events_1", 2)}, "events_1", "SELECT id, email, '***', note FROM events_1"},
		"partition created and detached": {[]string{"CREATE TABLE p PARTITION OF events FOR VALUES FROM (10) TO (20);" +
			insert("events", 11) + ";" + detach + "p; ALTER TABLE p RENAME ssn TO tax_id"},
			"p", "SELECT id, email, '***', note FROM p"},
		"inheriting child": {[]string{"CREATE TABLE child (PRIMARY KEY (id)) INHERITS (users);" + insert("child", 2)},
			"child", "SELECT id, email, '***', note FROM child"},
		"protected table attached": {[]string{`CREATE TABLE people (id int PRIMARY KEY, email text, ssn text, note text)
			PARTITION BY RANGE (id); ALTER TABLE people ATTACH PARTITION users DEFAULT`, insert("people", 2)},
			"people", "SELECT id, email, '***', note FROM people"},
	} {
		for _, isRunning := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/running=%t", name, isRunning), func(t *testing.T) {
				f := newFixture(t, usersTable+eventsTable, properties{
					"column.mask.with.3.chars": "public.users.ssn,public.events.ssn",
				})
				f.runOnce()
				if isRunning {
					f.start()
				}
				for _, statement := range c.statements {
					if statement != "" {
						f.exec(statement)
					} else if isRunning {
						f.waitUntilLogged("is protected by")
					} else {
						f.runOnce()
					}
				}
				if isRunning {
					f.waitUntilTableMatches(c.table, c.query)
					f.stop()
				}
				f.runOnce()
				f.waitUntilTableMatches(c.table, c.query)

				f.properties["snapshot.mode"] = "always"
				f.runOnce()
				f.assertNoSecret()
			})
		}
	}
}

func TestPrivacyRule_NewTableWithSameColumnsIsNotProtected(t *testing.T) {
	f := newFixture(t, eventsTable, properties{"column.exclude.list": "public.events.ssn"})
	f.runOnce()
	f.exec("CREATE TABLE other (id int PRIMARY KEY, email text, ssn text, note text)",
		"INSERT INTO other VALUES (1, 'a', 'b', 'c')")
	f.runOnce()
	f.waitUntilTableMatches("other")
}

func TestPrivacyRule_AddedWithRenameInBacklog(t *testing.T) {
	for _, entry := range []string{"public.users.ssn", "public.users.tax_id"} {
		t.Run(entry, func(t *testing.T) {
			f := newFixture(t, "CREATE TABLE users (id int PRIMARY KEY, ssn text, note text)",
				properties{"snapshot.mode": "when_needed"})
			f.runOnce()
			f.exec("INSERT INTO users VALUES (1, 'SECRET', 'n')", "ALTER TABLE users RENAME ssn TO a",
				"INSERT INTO users VALUES (2, 'SECRET', 'n')", "ALTER TABLE users RENAME a TO tax_id")
			f.properties["column.exclude.list"] = entry
			f.runOnce()
			f.waitUntilTableMatches("users", "SELECT id, note FROM users")
			f.assertNoSecret()
		})
	}
}

// A checkpoint without the wal.privacy entries is what the first release stored.
func TestPrivacyRule_CheckpointWithoutLineage(t *testing.T) {
	f := newFixture(t, usersTable+eventsTable+"ALTER TABLE users ADD pan text",
		properties{"column.exclude.list": "public.users.ssn,public.users.pan,public.events.ssn"})
	f.runOnce()
	f.exec("ALTER TABLE users DROP pan")
	f.runOnce()
	maps.DeleteFunc(f.destination.checkpoint, func(name, _ string) bool {
		return strings.HasPrefix(name, "wal.privacy")
	})
	f.destination.takeRecords()
	f.exec("ALTER TABLE users RENAME ssn TO tax_id", "INSERT INTO users VALUES (2, 'e2', 'SECRET', 'n2')",
		"ALTER TABLE events DETACH PARTITION events_1")
	f.runOnce()
	f.assertNoSecret()
	f.assertRecords("c users 2|e2|n2", "r events_1 1|e1|n1")
}

func TestPrivacyRule_RemovalEndsProtection(t *testing.T) {
	f := newFixture(t, usersTable, properties{"column.exclude.list": "public.users.ssn", "snapshot.mode": "always"})
	f.runOnce()
	f.exec("ALTER TABLE users RENAME ssn TO tax_id")
	f.runOnce()
	f.assertNoSecret()
	delete(f.properties, "column.exclude.list")
	f.runOnce()
	f.waitUntilTableMatches("users")
	assertEqual(t, strings.Contains(fmt.Sprint(f.destination.checkpoint), "wal.privacy"), false)

	f.properties["column.exclude.list"] = "public.users.ssn"
	f.assertFatalError(string(errs.PrivacyRuleUnmatched), "public.users.ssn")
}

func TestColumnIncludeList_OmittedColumnTakesListedName(t *testing.T) {
	f := newFixture(t, usersTable,
		properties{"column.include.list": "public.users.id,public.users.email", "snapshot.mode": "always"})
	f.runOnce()
	f.exec(swapEmailAndSSN, "INSERT INTO users VALUES (2, 'e2', 'SECRET', 'n2')")
	f.runOnce()
	f.waitUntilTableMatches("users", "SELECT id FROM users")
	f.assertNoSecret()
	assertEqual(t, strings.Contains(f.log.String(), "omitted it as public.users.ssn"), true)

	f.properties["column.include.list"] += ",public.users.ssn"
	f.runOnce()
	f.waitUntilTableMatches("users", "SELECT id, ssn, email FROM users")
}

func TestTableExclusion_FollowsTable(t *testing.T) {
	for _, mode := range []string{"filtered", "all_tables"} {
		t.Run(mode, func(t *testing.T) {
			f := newFixture(t,
				usersTable+eventsTable+itemsTable+`CREATE SCHEMA vault; CREATE TABLE vault.cards (pan text PRIMARY KEY);
				INSERT INTO vault.cards VALUES ('SECRET')`, properties{
					"table.exclude.list": "public.users,public.events,.*_old", "schema.exclude.list": "vault",
					"publication.autocreate.mode": mode,
				})
			f.start()
			f.exec("ALTER TABLE users RENAME TO customers", "INSERT INTO customers VALUES (2)",
				"ALTER TABLE items RENAME TO items_old")
			f.waitUntilLogged("table public.customers is not captured")
			f.waitUntilLogged("the table has been dropped")
			f.stop()
			f.exec("ALTER TABLE vault.cards SET SCHEMA public", "INSERT INTO cards VALUES ('SECRET2')",
				"ALTER TABLE events DETACH PARTITION events_1", "CREATE TABLE p PARTITION OF events DEFAULT",
				"INSERT INTO events VALUES (11, 'e', 'SECRET')", "ALTER TABLE events DETACH PARTITION p",
				"ALTER TABLE items_old RENAME TO items", "INSERT INTO items VALUES (1, 'a')")
			f.runOnce()
			f.runOnce()
			f.waitUntilTableMatches("items")
			f.assertNoSecret()

			f.exec("CREATE TABLE vault.keys (id int PRIMARY KEY)")
			f.runOnce()
			f.exec("ALTER SCHEMA vault RENAME TO safe", "CREATE TABLE safe.pins (pin text PRIMARY KEY)",
				"INSERT INTO safe.pins VALUES ('SECRET')")
			f.runOnce()
			f.assertNoSecret()

			delete(f.properties, "schema.exclude.list")
			f.runOnce()
			f.waitUntilTableMatches("cards")
			assertEqual(t, f.destination.countRecords("customers"), 0)
		})
	}
}

func TestHash_AppliesToKey(t *testing.T) {
	f := newFixture(t, `CREATE TABLE codes (code varchar(9) PRIMARY KEY, n int);
		CREATE TABLE flags (flag char(1) PRIMARY KEY);
		INSERT INTO codes VALUES ('SECRET1', 1), ('SECRET2', 2);
		INSERT INTO flags SELECT chr(n) FROM generate_series(65, 90) n`,
		properties{hashKey: "public.codes.code,public.flags.flag"})
	f.runOnce()
	f.exec("UPDATE codes SET code = 'SECRET3' WHERE n = 1", "DELETE FROM codes WHERE n = 2")
	f.runOnce()
	const hashOf = "SELECT left(encode(sha256(convert_to('pepper' || %s, 'UTF8')), 'hex'), 32)"
	f.waitUntilTableMatches("codes", fmt.Sprintf(hashOf+", n FROM codes", "code"))
	f.waitUntilTableMatches("flags", fmt.Sprintf(hashOf+" FROM flags", "flag"))
	f.assertNoSecret()
	tombstone := f.destination.records[len(f.destination.records)-1]
	assertEqual(t, tombstone.isTombstone, true)
	assertEqual(t, tombstone.key, f.db.QueryValue(t, fmt.Sprintf(hashOf, "'SECRET2'")))
	assertEqual(t, tombstone.schema.Key.Fields[0].Schema.Origin.Size, 32)
}

func TestHash_PartitionBoundIsNotStored(t *testing.T) {
	f := newFixture(t, `CREATE TABLE codes (code text PRIMARY KEY, n int) PARTITION BY LIST (code);
		CREATE TABLE codes_1 PARTITION OF codes FOR VALUES IN ('SECRET1')`, properties{hashKey: `.*\.code`})
	f.runOnce()
	f.destination.setBeforeCommit(func(batch *envelope.Batch, _ []record) error {
		if strings.Contains(fmt.Sprint(batch.Checkpoint), secretValue) {
			return errs.Code("TEST").Errorf("the checkpoint contains the secret")
		}
		return nil
	})
	f.exec(`CREATE TABLE codes_2 (LIKE codes INCLUDING ALL); INSERT INTO codes_2 VALUES ('SECRET2', 2);
		ALTER TABLE codes ATTACH PARTITION codes_2 FOR VALUES IN ('SECRET2')`)
	f.runOnce()
	assertEqual(t, f.destination.countRecords("codes"), 1)
	f.assertNoSecret()
}

func TestKeyColumn_OtherRulesAreRejected(t *testing.T) {
	f := newFixture(t,
		"CREATE TABLE users (ssn text PRIMARY KEY, id int NOT NULL); INSERT INTO users VALUES ('SECRET', 1)")
	base := maps.Clone(f.properties)
	for key, entry := range (properties{
		"column.exclude.list": "public.users.ssn", "column.mask.with.3.chars": "public.users.ssn",
		"column.truncate.to.2.chars": "public.users.ssn", "column.include.list": "public.users.id",
	}) {
		f.properties = servers.MergeSettings(base, properties{key: entry})
		f.assertFatalError("column ssn", key, "column.mask.hash", "message.key.columns", "REPLICA IDENTITY FULL")
	}
	f.assertNoSlotOrPublication()

	f.exec("ALTER TABLE users REPLICA IDENTITY FULL")
	f.properties = servers.MergeSettings(base, properties{
		"column.exclude.list": "public.users.ssn", "message.key.columns": "public.users:id",
	})
	f.runOnce()
	f.waitUntilTableMatches("users", "SELECT id FROM users")
	f.assertNoSecret()
}

func TestKeyColumn_ProtectedColumnBecomesKey(t *testing.T) {
	f := newFixture(t, usersTable, properties{"column.exclude.list": "public.users.ssn"})
	f.start()
	f.exec(`ALTER TABLE users RENAME ssn TO tax_id;
		ALTER TABLE users DROP CONSTRAINT users_pkey, ADD PRIMARY KEY (tax_id);
		INSERT INTO users VALUES (2, 'e2', 'SECRET2', 'n2')`)
	f.assertFatalError("column tax_id", "column.exclude.list matches public.users.ssn",
		"move that entry to column.mask.hash")

	delete(f.properties, "column.exclude.list")
	f.properties[hashKey] = "public.users.ssn"
	f.runOnce()
	f.waitUntilTableMatches("users",
		"SELECT id, email, encode(sha256(convert_to('pepper' || tax_id, 'UTF8')), 'hex'), note FROM users")
	f.assertNoSecret()
}
