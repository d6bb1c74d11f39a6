package capture

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

const (
	itemsTable = "CREATE TABLE items (id int PRIMARY KEY, v text);"
	// docsTable stores body out of line (TOAST), so an update that does not change body does not log it.
	docsTable = "CREATE TABLE docs (id int PRIMARY KEY, n int, body text); ALTER TABLE docs ALTER body SET " +
		"STORAGE EXTERNAL;"
)

func TestStream_SnapshotThenAllOperations(t *testing.T) {
	f := newFixture(t,
		itemsTable+"INSERT INTO items VALUES (1, 'a'), (2, NULL), (3, ''); CREATE TABLE empty (id int PRIMARY KEY); "+
			"CREATE TABLE walclock_bookmarks (x int)")
	f.runOnce()
	var actual []string
	for _, rec := range f.destination.takeRecords() {
		actual = append(actual, rec.String()+" "+rec.snapshotMarker)
	}
	assertEqual(t, actual, []string{
		"B empty ", "B items ", "E empty ", "r items 1|a first", "r items 2|<NULL> true", "r items 3| last", "E items ",
	})

	f.exec("INSERT INTO items VALUES (4, 'd')", "UPDATE items SET v = 'e' WHERE id = 4",
		"DELETE FROM items WHERE id = 1",
		"UPDATE items SET id = 5 WHERE id = 4", "TRUNCATE items", "INSERT INTO walclock_bookmarks VALUES (1)")
	f.runOnce()
	actual = nil
	for _, rec := range f.destination.takeRecords() {
		actual = append(actual,
			fmt.Sprint(rec, " key=", rec.key, " ", rec.isTombstone, rec.isKeyChange, rec.isDuringSnapshot, rec.headers))
	}
	assertEqual(t, actual, []string{
		"c items 4|d key=4 false false false []",
		"u items 4|e key=4 false false false []",
		"d items 1|<absent> > key=1 false false false []",
		"d items key=1 true false false []",
		`d items 4|<absent> > key=4 false true false [__debezium.newkey={"id":5}]`,
		`d items key=4 true false false [__debezium.newkey={"id":5}]`,
		`c items 5|e key=5 false true false [__debezium.oldkey={"id":4}]`,
		"t items key= false false false []",
		"T items key= false false false []",
	})
	assertEqual(t, f.getConfirmedLSN(), fmt.Sprint(uint64(f.destination.getWALCheckpoint().Cursor.LSN)))
}

func TestStream_CommitOrderAndRollbacks(t *testing.T) {
	f := newFixture(t, itemsTable)
	f.runOnce()
	earlierTx, err := f.db.Pool.Begin(t.Context())
	servers.Must(t, err)
	_, err = earlierTx.Exec(t.Context(), "INSERT INTO items VALUES (1, 'written first'); SAVEPOINT s; "+
		"INSERT INTO items VALUES (9, 'undone'); ROLLBACK TO s")
	servers.Must(t, err)
	// COPY writes its rows in one WAL record, so they share an LSN.
	f.exec("COPY items FROM PROGRAM 'printf \"2\\tb\\n3\\tc\\n\"'",
		"BEGIN; INSERT INTO items SELECT generate_series(10, 5000); ROLLBACK")
	servers.Must(t, earlierTx.Commit(t.Context()))
	f.runOnce()
	f.assertRecords("c items 2|b", "c items 3|c", "c items 1|written first")
}

func TestStream_UnchangedTOASTValues(t *testing.T) {
	body := strings.Repeat("x", 5000)
	f := newFixture(t, docsTable+"INSERT INTO docs VALUES (1, 0, repeat('x', 5000))")
	f.runOnce()
	f.destination.takeRecords()
	f.exec("UPDATE docs SET n = 1", "UPDATE docs SET id = 2", "ALTER TABLE docs REPLICA IDENTITY FULL",
		"UPDATE docs SET n = NULL", "DELETE FROM docs")
	f.runOnce()
	f.assertRecords("u docs 1|1|<unchanged>", "d docs 1|<absent>|<absent> >", "c docs 2|1|<unchanged>",
		"u docs 2|1|"+body+" > 2|<NULL>|"+body, "d docs 2|<NULL>|"+body+" >")
}

func TestStream_RowsLargerThanBatch(t *testing.T) {
	f := newFixture(t, docsTable+"INSERT INTO docs VALUES (1, 0, repeat('x', 9000000))")
	f.start()
	f.exec("INSERT INTO docs VALUES (2, 0, repeat('y', 9000000)), (3, 0, 'z')")
	f.waitUntilTableMatches("docs")
}

func TestKey_PrimaryKeyPrecedesReplicaIdentity(t *testing.T) {
	f := newFixture(t,
		`CREATE TABLE pair (v text, b int, a int, PRIMARY KEY (a, b)); ALTER TABLE pair REPLICA IDENTITY FULL;
		CREATE TABLE bag (v text UNIQUE); ALTER TABLE bag REPLICA IDENTITY FULL;
		CREATE TABLE coded (code text NOT NULL UNIQUE, v int);
			ALTER TABLE coded REPLICA IDENTITY USING INDEX coded_code_key`)
	f.runOnce()
	f.destination.takeRecords()
	f.exec("INSERT INTO pair VALUES ('x', 2, 1)", "UPDATE pair SET v = 'y'", "INSERT INTO bag VALUES (NULL)",
		"INSERT INTO coded VALUES ('k', 1)")
	f.runOnce()
	var actual []string
	for _, rec := range f.destination.takeRecords() {
		actual = append(actual, fmt.Sprintf("%c %s %v", rec.op, rec.key, rec.schema.IdentityColumns))
	}
	assertEqual(t, actual, []string{"c 1|2 []", "u 1|2 []", "c  []", "c k [1]"})
}

func TestKey_OverlappingDeferrableKeys(t *testing.T) {
	f := newFixture(t,
		`CREATE TABLE seats (id int PRIMARY KEY DEFERRABLE, v text); ALTER TABLE seats REPLICA IDENTITY FULL;
		INSERT INTO seats VALUES (1, 'a'), (2, 'b'), (3, 'c')`)
	f.runOnce()
	f.exec("UPDATE seats SET id = id + 1")
	f.runOnce()
	f.waitUntilTableMatches("seats")
}

func TestValues_IndependentOfServerSettings(t *testing.T) {
	const row = `'2024-02-03 04:05:06.7+00', '2024-02-03', '1 mon 2 days 03:00:00', 0.1::float8 + 0.2, '\x00ff', ` +
		`'["2024-02-03 04:00+00",)', '{1.50,NaN}', 'ok'`
	f := newFixture(t, `CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN price AS numeric(5,2);
		CREATE TABLE v (id int PRIMARY KEY, at timestamptz, day date, span interval, f float8, b bytea,
			during tstzrange, prices price[], m mood);
		INSERT INTO v VALUES (1, `+row+`);
		ALTER DATABASE $NAME SET DateStyle = 'SQL, DMY'; ALTER DATABASE $NAME SET TimeZone = 'Asia/Kathmandu';
		ALTER DATABASE $NAME SET IntervalStyle = 'iso_8601'; ALTER DATABASE $NAME SET extra_float_digits = -3;
		ALTER DATABASE $NAME SET bytea_output =
			'escape'`, properties{"database.initial.statements": "SET DateStyle = German; SELECT ';;'"})
	f.runOnce()
	f.exec("INSERT INTO v VALUES (2, " + row + ")")
	f.runOnce()
	const expected = `|2024-02-03 04:05:06.7+00|2024-02-03|1 mon 2 days ` +
		`03:00:00|0.30000000000000004|\x00ff|["2024-02-03 ` +
		`04:00:00+00",)|{1.50,NaN}|ok`
	f.destination.withLock(func() {
		assertEqual(t, f.destination.replica.tables["public.v"].fields[7].Schema.Elem.Origin, envelope.Origin{
			Type: "numeric", Size: 5, Scale: 2,
		})
	})
	f.assertRecords("r v 1"+expected, "c v 2"+expected)
}

func TestIdentifiers_SpecialCharacters(t *testing.T) {
	const table = `"My ""Schema"""."a.b'c; --"`
	f := newFixture(t,
		`CREATE SCHEMA "My ""Schema"""; CREATE TABLE `+table+` ("Id" int PRIMARY KEY, "id" text, "sélect ""x""" text);
		INSERT INTO `+table+` VALUES (1, E'tab\t\\N', 'é')`, properties{"publication.name": `It's, a "Pub"`})
	f.runOnce()
	f.exec("INSERT INTO " + table + " VALUES (2, 'x', '日本')")
	f.runOnce()
	f.destination.withLock(func() { assertEqual(t, f.destination.records[0].schema.Topic, "p.My__Schema_.a.b_c__--") })
	f.assertRecords("r a.b'c; -- 1|tab\t\\N|é", "c a.b'c; -- 2|x|日本")
}

func TestEncoding_ConvertsToUTF8OrFails(t *testing.T) {
	t.Parallel()
	server, admin := servers.StartPrivatePostgres(t, servers.Options{})
	open := func(name, encoding string) *fixture {
		admin.Exec(t, "CREATE DATABASE "+name+" TEMPLATE template0 ENCODING '"+encoding+"'")
		db, err := server.Open(name)
		servers.Must(t, err)
		t.Cleanup(func() { _ = db.Close() })
		return newDatabaseFixture(t, db, itemsTable)
	}
	const accented = `INSERT INTO items VALUES (1, convert_from('\xe9', getdatabaseencoding()))`
	latin := open("latin", "LATIN1")
	latin.runOnce()
	latin.exec(accented)
	latin.runOnce()
	latin.assertRecords("c items 1|é")

	raw := open("raw", "SQL_ASCII")
	raw.runOnce()
	raw.exec(accented)
	raw.assertFatalError(string(errs.SourceEncodingInvalid))
}

func TestGeneratedColumns_SnapshotMatchesStream(t *testing.T) {
	f := newFixture(t,
		"CREATE TABLE g (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED); INSERT INTO g VALUES (1)")
	f.runOnce()
	f.exec("INSERT INTO g VALUES (2)")
	f.runOnce()
	if f.isVersionAtLeast(18) {
		f.assertRecords("r g 1|2", "c g 2|4")
	} else {
		f.assertRecords("r g 1", "c g 2")
		f.waitUntilLogged("generated column public.g.twice is omitted")
	}
}

func TestInheritance_ParentExcludesChildRows(t *testing.T) {
	f := newFixture(t,
		itemsTable+"CREATE TABLE child () INHERITS (items); INSERT INTO items VALUES (1, 'own'); "+
			"INSERT INTO child VALUES (2, 'child')",
		properties{"table.exclude.list": "public.child"})
	f.runOnce()
	f.exec("UPDATE items SET v = 'new'") // it would fail if the keyless child were published
	f.runOnce()
	f.assertRecords("r items 1|own", "u items 1|new")
}

func TestPublication_RowFilterAndColumnList(t *testing.T) {
	f := newFixture(t,
		docsTable+"ALTER TABLE docs ADD secret text; INSERT INTO docs SELECT i, 0, repeat('x', 5000), "+
			"'s' FROM generate_series(1, 4) i")
	query := "SELECT * FROM docs"
	if f.isVersionAtLeast(15) {
		f.exec("CREATE PUBLICATION $NAME FOR TABLE docs (id, n, body) WHERE (id > 2)")
		query = "SELECT id, n, body FROM docs WHERE id > 2"
	}
	f.runOnce()
	f.waitUntilTableMatches("docs", query)
	// The first update moves a row into the row filter, and the server omits its unchanged TOAST value.
	f.exec("UPDATE docs SET id = 10 WHERE id = 1", "UPDATE docs SET id = 0 WHERE id = 3", "UPDATE docs SET n = 1")
	f.runOnce()
	f.waitUntilTableMatches("docs", query)
	if f.isVersionAtLeast(15) {
		f.exec("ALTER PUBLICATION $NAME SET TABLE docs (id, n, body) WHERE (id < 5)")
		f.runOnce()
		f.waitUntilTableMatches("docs", "SELECT id, n, body FROM docs WHERE id < 5")
	}
}

func TestStream_LargeTransactionResumesMidTransaction(t *testing.T) {
	f := newFixture(t, itemsTable, properties{"provide.transaction.metadata": "true"})
	f.runOnce()
	f.destination.takeRecords()
	f.exec("INSERT INTO items SELECT i, repeat('x', 1000) FROM generate_series(1, 60000) i")
	var midTransactionFlags []bool
	f.destination.setBeforeCommit(func(batch *envelope.Batch, records []record) error {
		if len(records) > 14000 {
			t.Errorf("a batch holds %d rows of 1 kB", len(records))
		}
		midTransactionFlags = append(midTransactionFlags, batch.IsMidTransaction)
		if len(midTransactionFlags) == 3 {
			return errCrash
		}
		return nil
	})
	f.startAsync(true)
	if err := f.waitForExit(); err != errCrash { //nolint:errorlint // the error must not be wrapped
		t.Fatal(err)
	}
	if f.destination.getWALCheckpoint().Cursor.Seq == 0 {
		t.Fatal("the checkpoint is not inside the transaction")
	}
	f.runOnce()
	assertEqual(t, midTransactionFlags[3], true) // the empty batch after the restart must not end the transaction
	records := f.destination.takeRecords()
	assertEqual(t, len(records), 60002)
	assertEqual(t, strings.HasSuffix(records[60000].transaction, "|60000|60000"), true)
	assertEqual(t, slices.Contains(strings.Split(records[60001].value, "|"), "60000"), true)
	f.waitUntilTableMatches("items")
}
