package capture

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

func formatColumns(rec record) string {
	var names []string
	for _, field := range rec.getRowSchema().Fields {
		names = append(names, fmt.Sprintf("%s:%d", field.Name, field.Attnum))
	}
	return strings.Join(names, " ")
}

// runStreamingAndStopped runs test twice: with the source streaming, and with it stopped. catchUp runs the stopped
// source until it has caught up, and is a no-op for the streaming one.
func runStreamingAndStopped(
	t *testing.T, statements string, test func(f *fixture, catchUp func()), overrides ...properties,
) {
	t.Parallel()
	for _, isStreaming := range []bool{true, false} {
		t.Run(map[bool]string{true: "streaming", false: "stopped"}[isStreaming], func(t *testing.T) {
			f := newFixture(t, statements, overrides...)
			f.runOnce()
			f.destination.takeRecords()
			if isStreaming {
				f.start()
				test(f, func() {})
			} else {
				test(f, f.runOnce)
			}
		})
	}
}

func TestDDL_ColumnsAreTrackedByAttnum(t *testing.T) {
	runStreamingAndStopped(t,
		"CREATE TABLE c (id int PRIMARY KEY, a text, b varchar(5)); INSERT INTO c VALUES (0, 'a', 'b')",
		func(f *fixture, catchUp func()) {
			f.exec("INSERT INTO c VALUES (1, 'a', 'b')",
				"ALTER TABLE c RENAME a TO between_names; INSERT INTO c VALUES (2, 'a', 'b'); "+
					"ALTER TABLE c RENAME between_names TO x",
				"ALTER TABLE c ADD n int; ALTER TABLE c ALTER b TYPE text; INSERT INTO c VALUES (3, 'a', 'longer', 1)",
				"ALTER TABLE c DROP b; ALTER TABLE c RENAME id TO k; UPDATE c SET n = 2 WHERE k = 1")
			catchUp()
			f.waitUntilTableMatches("c")
			var actual []string
			for _, rec := range f.destination.takeRecords() {
				actual = append(actual, rec.key+" "+formatColumns(rec))
			}
			assertEqual(f.t, actual, []string{
				"1 id:1 a:2 b:3", "2 id:1 between_names:2 b:3", "3 id:1 x:2 b:3 n:4", "1 k:1 x:2 n:4",
			})
		})
}

func TestDDL_ValueChangesWithoutEventsTriggerResnapshot(t *testing.T) {
	t.Parallel()
	const table = `CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE pair AS (x int);
		CREATE TABLE c (id int PRIMARY KEY, a text, b text, m mood[], p pair);
			INSERT INTO c VALUES (1, 'a', 'b', '{sad}', ROW(1)), (2, 'a', 'b', NULL, NULL)`
	for name, statement := range map[string]string{
		"added with a default":  "ALTER TABLE c ADD n int DEFAULT 7",
		"added with a sequence": "ALTER TABLE c ADD n serial",
		"rewritten by USING":    "ALTER TABLE c ALTER a TYPE text USING upper(a)",
		"retyped":               "ALTER TABLE c ALTER id TYPE bigint USING id * 10",
		"enum label renamed":    "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
		"composite widened":     "ALTER TYPE pair ADD ATTRIBUTE y int",
		"dropped and added":     "ALTER TABLE c DROP p, ADD p pair",
		"names swapped": "ALTER TABLE c RENAME a TO t; ALTER TABLE c RENAME b TO a; " +
			"ALTER TABLE c RENAME t TO b",
		"another key": "ALTER TABLE c DROP CONSTRAINT c_pkey, ADD PRIMARY KEY (a, id)",
		"swapped by rename": `CREATE TABLE d (LIKE c INCLUDING ALL); INSERT INTO d (id) VALUES (9);
			UPDATE c SET a = 'last';
			ALTER TABLE c RENAME TO old; ALTER TABLE d RENAME TO c`,
		"dropped and recreated": "UPDATE c SET a = 'last'; DROP TABLE c; CREATE TABLE c (k text PRIMARY KEY); " +
			"INSERT INTO c VALUES ('k')",
	} {
		t.Run(name, func(t *testing.T) {
			runStreamingAndStopped(t, table, func(f *fixture, catchUp func()) {
				f.exec(statement)
				catchUp()
				f.waitUntilSnapshotRowCount("c", 3)
				f.waitUntilTableMatches("c")
			}, properties{"table.include.list": "public.c"})
		})
	}
}

func TestDDL_UnchangedValuesTriggerNoSnapshot(t *testing.T) {
	f := newFixture(t,
		"CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE c (id int PRIMARY KEY, v text NOT NULL, m mood); "+
			"INSERT INTO c VALUES (1, 'a')")
	f.runOnce()
	for _, statement := range []string{
		"VACUUM FULL c", "ALTER TABLE c ALTER v SET STATISTICS 5",
		"ALTER TABLE c ADD n int; ALTER TABLE c ALTER n SET DEFAULT 1",
		"ALTER TYPE mood ADD VALUE 'glad'", "CREATE INDEX ON c (v); ANALYZE c",
		// No catalog poll observes that the column was nullable.
		"ALTER TABLE c ALTER v DROP NOT NULL; INSERT INTO c VALUES (2, NULL, 'glad'); DELETE FROM c WHERE id = 2; " +
			"ALTER TABLE c ALTER v SET NOT NULL",
	} {
		f.exec(statement)
		f.runOnce()
	}
	assertEqual(t, f.destination.countSnapshotRows("c"), 1)
	inserted := f.destination.takeRecords()[3]
	assertEqual(t, inserted.String(), "c c 2|<NULL>|glad|1")
	assertEqual(t, inserted.getRowSchema().Fields[1].Schema.Optional, true)
	assertEqual(t, inserted.getRowSchema().Fields[2].Schema.Parameter("allowed"), "sad,glad")
}

func TestDDL_ResnapshotPolicyStopIsFatal(t *testing.T) {
	f := newFixture(t, itemsTable+"INSERT INTO items VALUES (1, 'a')", properties{"walclock.recopy": "stop"})
	f.runOnce()
	f.start()
	f.exec("ALTER TABLE items ADD n int DEFAULT 7")
	f.assertFatalError("public.items", string(errs.ResnapshotRequired), "column n was added", "walclock snapshot")
	f.assertFatalError(string(errs.ResnapshotRequired), "column n was added")
	f.requestSnapshot("public.items")
	f.runOnce()
	f.waitUntilTableMatches("items")
	assertEqual(t, f.destination.countSnapshotRows("items"), 2)
}

func TestNewTable_CapturedFromFirstRow(t *testing.T) {
	for _, overrides := range []properties{
		{}, {"snapshot.mode": "no_data"}, {"publication.autocreate.mode": "all_tables"},
	} {
		t.Run(fmt.Sprint(overrides), func(t *testing.T) {
			runStreamingAndStopped(t, itemsTable, func(f *fixture, catchUp func()) {
				f.exec("CREATE TABLE fresh (id int PRIMARY KEY); INSERT INTO fresh VALUES (1)",
					"INSERT INTO fresh VALUES (2)",
					keylessTable+"INSERT INTO bag VALUES ('x')",
					"INSERT INTO items VALUES (1, 'a'); ALTER TABLE items RENAME TO things")
				catchUp()
				f.waitUntilTableMatches("fresh")
				f.waitUntilTableMatches("bag")
				f.waitUntilTableMatches("things")
				f.waitUntilTableMatches("items", "TABLE things")
			}, overrides)
		})
	}
}

func TestNewTable_DeferredUntilPrimaryKey(t *testing.T) {
	f := newFixture(t, itemsTable)
	f.start()
	f.exec("CREATE TABLE late (id int); INSERT INTO late VALUES (1)")
	f.waitUntilLogged("not captured yet: [REPLICA_IDENTITY_MISSING] table public.late")
	f.exec("UPDATE late SET id = 2", "ALTER TABLE late ADD PRIMARY KEY (id)")
	f.waitUntilTableMatches("late")
}

func TestDDL_UnloggedPeriodTriggersResnapshot(t *testing.T) {
	f := newFixture(t, itemsTable+keylessTable, properties{"publication.autocreate.mode": "all_tables"})
	f.start()
	f.exec("ALTER TABLE items SET UNLOGGED", "INSERT INTO items VALUES (1, 'unseen')")
	f.waitUntilLogged("dropped, renamed or made unlogged")
	f.exec("ALTER TABLE items SET LOGGED")
	f.waitUntilTableMatches("items")
}

func TestDDL_DroppedTypeIsNotConfigChange(t *testing.T) {
	f := newFixture(t, `CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE a (id int PRIMARY KEY, m mood); `+
		`CREATE TABLE b (LIKE a INCLUDING ALL)`)
	f.hooks.DescribeOutput = func(schema *envelope.RecordSchema, _ envelope.Source) (types string) {
		for _, field := range schema.Value.Fields[envelope.EnvelopeAfter].Schema.Fields {
			types += field.Schema.Origin.Type
		}
		return types
	}
	f.runOnce()
	f.exec("DROP TYPE mood CASCADE", "INSERT INTO b VALUES (1)")
	f.runOnce()
	f.assertRecords("c b 1")
}

const partitionedTable = `CREATE TABLE parts (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
	CREATE TABLE parts_1 PARTITION OF parts FOR VALUES FROM (0) TO (10000);
	CREATE TABLE parts_2 (v text, id int NOT NULL);
		ALTER TABLE parts ATTACH PARTITION parts_2 FOR VALUES FROM (10000) TO (20000);
	INSERT INTO parts SELECT i, 'x' FROM generate_series(7000, 11999) i;`

func TestPartitions_CapturedViaRoot(t *testing.T) {
	runStreamingAndStopped(t, partitionedTable, func(f *fixture, catchUp func()) {
		f.exec("CREATE TABLE parts_3 PARTITION OF parts FOR VALUES FROM (20000) TO (30000); "+
			"INSERT INTO parts VALUES (20001, 'new')",
			"UPDATE parts SET id = 20002 WHERE id = 7000", "UPDATE parts SET v = 'y' WHERE id = 10000")
		catchUp()
		f.assertRecords("c parts 20001|new", "d parts 7000|<absent> >", "c parts 20002|x", "u parts 10000|y")

		f.exec(`CREATE TABLE parts_4 (LIKE parts); ALTER TABLE parts_4 ALTER v SET STORAGE EXTERNAL;
			INSERT INTO parts_4 VALUES (30001, repeat('x', 5000));
			ALTER TABLE parts ATTACH PARTITION parts_4 FOR VALUES FROM (30000) TO (40000);
				UPDATE parts SET id = 30002 WHERE id = 30001`)
		catchUp()
		f.waitUntilTableMatches("parts")
		assertEqual(f.t, f.destination.countSnapshotRows("parts"), 5001)

		f.exec("TRUNCATE parts_1")
		catchUp()
		f.waitUntilTableMatches("parts")

		f.exec("ALTER TABLE parts DETACH PARTITION parts_3")
		catchUp()
		f.waitUntilLogged("detached or dropped")
		f.waitUntilTableMatches("parts", "TABLE parts UNION ALL TABLE parts_3")

		f.exec("ALTER TABLE parts ADD n int DEFAULT 1")
		catchUp()
		f.waitUntilTableMatches("parts")
	})
}

func TestPartitions_CapturedAsSeparateTables(t *testing.T) {
	f := newFixture(t, partitionedTable, properties{"publish.via.partition.root": "false"})
	f.runOnce()
	f.exec("UPDATE parts SET id = 12000 WHERE id = 7000")
	f.runOnce()
	f.waitUntilTableMatches("parts_1")
	f.waitUntilTableMatches("parts_2")
}

func TestPartitions_BeforeImageFollowsReplicaIdentity(t *testing.T) {
	f := newFixture(t,
		partitionedTable+"ALTER TABLE parts REPLICA IDENTITY FULL; ALTER TABLE parts_2 REPLICA IDENTITY FULL")
	f.runOnce()
	f.destination.takeRecords()
	f.exec("DELETE FROM parts WHERE id = 7000", "DELETE FROM parts WHERE id = 10000")
	f.runOnce()
	f.assertRecords("d parts 7000|<absent> >", "d parts 10000|x >")
}

func TestTableList_ExclusionUpdatesPublicationAndCheckpoint(t *testing.T) {
	f := newFixture(t, itemsTable+keylessTable)
	f.runOnce()
	f.properties["table.exclude.list"] = "public.bag"
	f.runOnce()
	assertEqual(t, f.db.QueryValue(t, "SELECT tablename FROM pg_publication_tables"), "items")
	assertEqual(t, f.destination.checkpoint[envelope.FormatTableEntryName(`"public"."bag"`)], "")
	f.exec("INSERT INTO bag VALUES ('while it was off')")
	delete(f.properties, "table.exclude.list")
	f.runOnce()
	f.waitUntilTableMatches("bag")
}

func TestTableList_DroppedTableDoesNotBlockStartup(t *testing.T) {
	runStreamingAndStopped(t, itemsTable+keylessTable, func(f *fixture, catchUp func()) {
		f.exec("DROP TABLE bag")
		catchUp()
		f.waitUntilLogged("has been dropped")
		f.exec("INSERT INTO items VALUES (1, 'a')")
		catchUp()
		f.waitUntilTableMatches("items")
		if f.cancel != nil {
			f.stop()
		}
		servers.Must(f.t, f.checkPreflight())
		f.runOnce()
		f.exec(keylessTable + "INSERT INTO bag VALUES ('back')")
		f.runOnce()
		f.waitUntilTableMatches("bag")

		f.properties["table.include.list"] += ",public.itmes"
		f.assertFatalError(string(errs.TableListUnmatched), "public.itmes")
	}, properties{"table.include.list": "public.items,public.bag"})
}
