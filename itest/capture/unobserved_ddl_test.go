package capture

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/walclock/walclock/itest/servers"
)

// Each statement list runs in one transaction, so no catalog poll observes its intermediate state.
func TestUnobservedDDL_LosesNoWrites(t *testing.T) {
	t.Parallel()
	for name, statement := range map[string]string{
		"renamed and back": `ALTER TABLE parts RENAME TO temporary_name;
			UPDATE temporary_name SET v = 'y' WHERE id = 7000; DELETE FROM temporary_name WHERE id = 7001;
			ALTER TABLE temporary_name RENAME TO parts`,
		"detached and attached": `ALTER TABLE parts DETACH PARTITION parts_1;
			UPDATE parts_1 SET v = 'y' WHERE id = 7000;
			DELETE FROM parts_1 WHERE id = 7001;
				ALTER TABLE parts ATTACH PARTITION parts_1 FOR VALUES FROM (0) TO (10000)`,
		"loaded while unlogged": `CREATE UNLOGGED TABLE parts_3 PARTITION OF parts FOR VALUES FROM (20000) TO (30000);
			INSERT INTO parts VALUES (20001, 'unseen'); ALTER TABLE parts_3 SET LOGGED`,
	} {
		t.Run(name, func(t *testing.T) {
			runStreamingAndStopped(t, partitionedTable, func(f *fixture, catchUp func()) {
				f.exec(statement)
				catchUp()
				f.waitUntilTableMatches("parts")
			}, properties{"table.include.list": "public.parts"})
		})
	}
}

func TestPublicationGap_LosesNoWrites(t *testing.T) {
	t.Parallel()
	const (
		table    = "CREATE TABLE c (id int PRIMARY KEY, v text); INSERT INTO c VALUES (1, 1), (2, 2), (3, 3);"
		narrow   = "CREATE TABLE c (id int PRIMARY KEY, v int); INSERT INTO c VALUES (1, 1), (2, 2), (3, 3);"
		parent   = "CREATE TABLE whole (LIKE c INCLUDING ALL) PARTITION BY RANGE (id);"
		attach   = "ALTER TABLE whole ATTACH PARTITION c DEFAULT;"
		detach   = "ALTER TABLE whole DETACH PARTITION c;"
		publish  = "CREATE PUBLICATION $NAME FOR "
		writes   = "INSERT INTO c VALUES (4, 4); UPDATE c SET v = 0 WHERE id = 2; DELETE FROM c WHERE id = 3;"
		unlogged = "ALTER TABLE c SET UNLOGGED;" + writes + "ALTER TABLE c SET LOGGED;"
	)
	dropAndAdd := func(object string) string {
		return "ALTER PUBLICATION $NAME DROP " + object + ";" + writes + "ALTER PUBLICATION $NAME ADD " + object
	}
	cases := map[string]struct{ setup, gap string }{
		"unlogged":               {table + publish + "ALL TABLES", unlogged},
		"unlogged with no TOAST": {narrow + publish + "ALL TABLES", unlogged},
		"truncated and unlogged": {narrow + publish + "ALL TABLES", "TRUNCATE c;" + unlogged},
		"operations off": {table + publish + "TABLE c",
			"ALTER PUBLICATION $NAME SET (publish = 'insert');" + writes +
				"ALTER PUBLICATION $NAME SET (publish = 'insert, update, delete, truncate')"},
		"operations off, then a new owner": {
			table + publish + "TABLE c", "ALTER PUBLICATION $NAME SET (publish = 'insert');" + writes +
				"ALTER PUBLICATION $NAME SET (publish = 'insert, update, delete, truncate'); " +
				"ALTER PUBLICATION $NAME OWNER TO pg_monitor",
		},
		"table removed":        {table + publish + "TABLE c", dropAndAdd("TABLE c")},
		"parent removed":       {table + parent + attach + publish + "TABLE whole", dropAndAdd("TABLE whole")},
		"detached from parent": {table + parent + attach + publish + "TABLE whole", detach + writes + attach},
		"temporarily attached": {
			table + parent + publish + "ALL TABLES WITH (publish_via_partition_root)", attach + writes + detach,
		},
	}
	if newDatabaseFixture(t, servers.NewPostgresDatabase(t), "SELECT").isVersionAtLeast(15) {
		const schema = "TABLES IN SCHEMA public"
		cases["schema removed"] = struct{ setup, gap string }{table + publish + schema, dropAndAdd(schema)}
		cases["moved to another schema"] = struct{ setup, gap string }{
			table + publish + schema + "; CREATE SCHEMA temporary_name",
			"ALTER TABLE c SET SCHEMA temporary_name; SET LOCAL search_path = temporary_name;" + writes +
				"ALTER TABLE c SET SCHEMA public",
		}
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			runStreamingAndStopped(t, c.setup, func(f *fixture, catchUp func()) {
				f.exec(c.gap)
				catchUp()
				f.waitUntilTableMatches("c")
			}, properties{"table.include.list": "public.c", "publication.autocreate.mode": "disabled"})
		})
	}
}

func TestPublicationGap_NotCausedByTruncateOrVacuum(t *testing.T) {
	f := newFixture(t, itemsTable+"INSERT INTO items VALUES (1, 'a')", properties{
		"publication.autocreate.mode": "all_tables", "walclock.recopy": "stop",
	})
	f.runOnce()
	for _, statement := range []string{
		"VACUUM FULL items", "CLUSTER items USING items_pkey", "TRUNCATE items; INSERT INTO items VALUES (2, 'b')",
	} {
		f.exec(statement)
		f.runOnce()
	}
	f.waitUntilTableMatches("items")
	assertEqual(t, f.destination.countSnapshotRows("items"), 1)
}

func TestMaintenance_TriggersNoSnapshotWithDefaultPublication(t *testing.T) {
	// VACUUM FULL updates the pg_attribute row of a column that was added with a default.
	f := newFixture(t, itemsTable+`INSERT INTO items VALUES (1, 'a'); ALTER TABLE items ADD later int DEFAULT 7;
		CREATE TABLE narrow (id int); ALTER TABLE narrow REPLICA IDENTITY FULL; INSERT INTO narrow VALUES (1)`,
		properties{"walclock.recopy": "stop"})
	f.runOnce()
	f.exec("VACUUM FULL items, narrow")
	f.runOnce()
	f.exec("TRUNCATE items, narrow; INSERT INTO items VALUES (2, 'b')")
	f.runOnce()
	f.waitUntilTableMatches("items")
	assertEqual(t, f.destination.countSnapshotRows("items")+f.destination.countSnapshotRows("narrow"), 2)
	f.exec("ALTER TABLE items ALTER later TYPE int USING later + 1")
	f.assertFatalError("public.items", "rewritten")
}

func TestPartitions_RewriteTriggersNoSnapshot(t *testing.T) {
	runStreamingAndStopped(t, partitionedTable, func(f *fixture, catchUp func()) {
		for id, statement := range []string{
			"VACUUM FULL parts", "VACUUM FULL parts_2", "CLUSTER parts_1 USING parts_1_pkey",
		} {
			f.exec(statement, fmt.Sprintf("INSERT INTO parts VALUES (%d, 'after')", id))
			catchUp()
			f.waitUntilTableMatches("parts")
		}
		assertEqual(f.t, f.destination.countSnapshotRows("parts"), 5000)
	}, properties{"walclock.recopy": "stop"})
}

func TestPartitions_UnobservedRowLossTriggersResnapshot(t *testing.T) {
	t.Parallel()
	const create = "CREATE TABLE parts_3 PARTITION OF parts FOR VALUES FROM (20000) TO (30000); " +
		"INSERT INTO parts VALUES (20001, 'streamed')"
	for name, statements := range map[string][]string{
		"truncated and vacuumed": {
			"TRUNCATE parts_1; INSERT INTO parts VALUES (1, 'new')", "VACUUM (FULL, FREEZE) parts",
		},
		"each truncated by its name": {"TRUNCATE parts_1, parts_2"},
		"truncated after their root": {"TRUNCATE parts; INSERT INTO parts VALUES (1, 'streamed'); TRUNCATE parts_1"},
		"unlogged and vacuumed": {
			"ALTER TABLE parts_1 SET UNLOGGED; DELETE FROM parts WHERE id = 7000; ALTER TABLE parts_1 SET LOGGED",
			"VACUUM FULL parts",
		},
		"created and truncated": {create, "TRUNCATE parts_3"},
		"created and refilled":  {create, "TRUNCATE parts_3; INSERT INTO parts VALUES (20002, 'new')"},
	} {
		t.Run(name, func(t *testing.T) {
			runStreamingAndStopped(t, partitionedTable, func(f *fixture, catchUp func()) {
				f.exec(statements...)
				catchUp()
				f.waitUntilTableMatches("parts")
			})
		})
	}
}

// A row inserted after the truncate by an older transaction must not be treated as evidence that no truncate occurred.
func TestPartitions_TruncateDetectedDespiteOlderTransaction(t *testing.T) {
	// an open transaction blocks all slot creation on the server
	_, f := newPrivateServerFixture(t, partitionedTable, nil)
	f.runOnce()
	older, err := pgx.ConnectConfig(t.Context(), f.parseConfig().Connection)
	servers.Must(t, err)
	defer older.Close(t.Context())
	servers.Must(t, older.PgConn().Exec(t.Context(), "BEGIN; SELECT pg_current_xact_id()").Close())
	f.exec("ALTER TABLE parts ALTER v SET DEFAULT 'x'")
	f.runOnce()
	f.exec("TRUNCATE parts_1")
	servers.Must(t, older.PgConn().Exec(t.Context(), "INSERT INTO parts VALUES (1, 'new'); COMMIT").Close())
	f.runOnce()
	f.waitUntilTableMatches("parts")
}

func TestPartitions_AttachSnapshotsOnlyNewPartition(t *testing.T) {
	f := newFixture(t, partitionedTable, properties{"table.include.list": "public.parts"})
	f.runOnce()
	f.exec("CREATE UNLOGGED TABLE parts_3 (LIKE parts); INSERT INTO parts_3 VALUES (20001, 'loaded')",
		"ALTER TABLE parts_3 SET LOGGED",
		"ALTER TABLE parts ATTACH PARTITION parts_3 FOR VALUES FROM (20000) TO (30000)")
	f.runOnce()
	f.waitUntilTableMatches("parts")
	assertEqual(t, f.destination.countSnapshotRows("parts"), 5001)
}

func TestPartitions_ReattachRemovesDeletedRows(t *testing.T) {
	for _, deletion := range []string{"DELETE FROM parts_1 WHERE id = 7000", "TRUNCATE parts_1"} {
		t.Run(deletion, func(t *testing.T) {
			runStreamingAndStopped(t, partitionedTable, func(f *fixture, catchUp func()) {
				f.exec("ALTER TABLE parts DETACH PARTITION parts_1")
				catchUp()
				f.waitUntilLogged("detached or dropped")
				f.exec(deletion, "ALTER TABLE parts ATTACH PARTITION parts_1 FOR VALUES FROM (0) TO (10000)")
				catchUp()
				f.waitUntilTableMatches("parts")
			}, properties{"table.include.list": "public.parts"})
		})
	}
}

func TestPartitions_UnloggedIsFatalUntilLogged(t *testing.T) {
	f := newFixture(t, partitionedTable)
	f.runOnce()
	f.exec("ALTER TABLE parts_1 SET UNLOGGED", "UPDATE parts SET v = 'unseen' WHERE id = 7000")
	f.assertFatalError("public.parts", `ALTER TABLE "public"."parts_1" SET LOGGED`)
	f.exec("ALTER TABLE parts_1 SET LOGGED")
	f.runOnce()
	f.waitUntilTableMatches("parts")
}

func TestPartitions_FailedSignalKeepsAttachSnapshot(t *testing.T) {
	f := newFixture(t, partitionedTable+"CREATE TABLE signals (id text PRIMARY KEY, type text, data text)",
		properties{"table.include.list": "public.parts", "signal.data.collection": "public.signals"})
	f.runOnce()
	f.exec(`INSERT INTO signals VALUES ('1', 'execute-snapshot',
		'{"data-collections": ["public.parts"], "additional-condition": "1 / (id - 7000) = 0"}');
		CREATE TABLE parts_3 (LIKE parts); INSERT INTO parts_3 VALUES (20001, 'attached');
		ALTER TABLE parts ATTACH PARTITION parts_3 FOR VALUES FROM (20000) TO (30000)`)
	f.runOnce()
	f.waitUntilTableMatches("parts")
}
