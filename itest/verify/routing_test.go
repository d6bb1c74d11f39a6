package verify

import (
	"slices"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/verify"
	"github.com/walclock/walclock/itest/servers"
)

func TestVerify_RowsRoutedByColumn(t *testing.T) {
	runForEachTarget(t, func(f *fixture) {
		f.createEvents(48)
		f.execSource("ALTER TABLE @events REPLICA IDENTITY FULL")
		f.addTimestampRouter("timestamp.field=at")
		f.snapshotAndStart()
		f.execSource("UPDATE @events SET at = '2024-06-01 12:00Z' WHERE id <= 6") // empties the first day's table
		if tables := f.assertEqual(-1).Tables; len(tables) != 1 || len(tables[0].Targets) < 3 {
			f.Fatalf("unexpected result: %+v", tables)
		}
		f.addMicrosecond("@events_20240310", 40)
		f.execTarget("UPDATE @events_20240309 SET id = 41 WHERE id = 10")
		f.assertDifferences("missing 10", "different 40 at", "extra 41")
		f.assertEqual(48, "--repair")
	})
}

// The millisecond format routes each transaction to a separate table.
func TestVerify_RowsRoutedByCommitTime(t *testing.T) {
	runForEachTarget(t, func(f *fixture) {
		f.createEvents(3)
		f.addTimestampRouter("timestamp.format=yyyyMMddHHmmssSSS")
		f.replicateOnce()
		f.execSource("INSERT INTO @events VALUES (4, now()), (5, now())")
		f.snapshotAndStart()
		tables := f.assertEqual(5).Tables[0].Targets
		latest := tables[len(tables)-1]
		if len(tables) < 2 {
			f.Fatalf("target tables are %v, expected at least 2", tables)
		}
		f.execSource("UPDATE @events SET note = 'new' WHERE id = 1; DELETE FROM @events WHERE id = 2")
		f.assertNotCompared("the target has 2 more")
		f.addMicrosecond(latest, 4)
		f.execTarget("UPDATE " + latest + " SET id = 6 WHERE id = 5")
		f.assertDifferences("different 4 at", "missing 5")
		if table := f.getReport(1, "--repair").Tables[0]; table.Differences[0].Table != latest ||
			!strings.Contains(table.Repair, "nothing was sent") {
			f.Fatalf("unexpected result: %+v", table)
		}
	})
}

func TestVerify_PollingSourceIsNotCompared(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "postgres")
	f.createEvents(1)
	writeSinkConfig := func(source string) string {
		return servers.WriteTempProperties(t, map[string]string{
			"name": source + "-sink", "connector.class": "JdbcSinkConnector", "walclock.source": source,
			"connection.url":      f.target.JDBC,
			"connection.username": f.target.User,
			"connection.password": f.target.Password,
		})
	}
	f.arguments = []string{
		servers.WriteTempProperties(t, map[string]string{
			"name":                     "poll",
			"connector.class":          "JdbcSourceConnector",
			"mode":                     "incrementing",
			"incrementing.column.name": "id",
			"topic.prefix":             "p",
			"connection.url":           f.source.JDBC,
			"connection.user":          f.source.User,
			"connection.password":      f.source.Password,
		}), writeSinkConfig("poll"),
		servers.WriteTempProperties(t, f.source.SourceConfig("wal"), map[string]string{"name": "wal"}),
		writeSinkConfig("wal"),
	}
	f.assertNotCompared("the source poll polls")
}

func TestVerify_NotComparedReasons(t *testing.T) {
	for reason, arrange := range map[string]func(*fixture){
		"this insert.mode": func(f *fixture) { f.addSettings("insert.mode=insert"); f.replicateOnce() },
		"keep a copy":      func(f *fixture) { f.replicateOnce(); f.addSettings("insert.mode=update") },
		"into events": func(f *fixture) {
			f.replicateOnce()
			f.execSource("ALTER TABLE @events ADD aggregatetype text DEFAULT 'order', ADD aggregateid text DEFAULT " +
				"'7', ADD payload text DEFAULT '{\"n\": 1}'")
			f.addSettings("source:transforms=o", "source:transforms.o.type=io.debezium.transforms.outbox.EventRouter",
				"primary.key.fields=aggregateid", "source:transforms.o.table.expand.json.payload=true")
		},
		"also holds rows of": func(f *fixture) {
			f.addSettings("walclock.merge.tables=true")
			f.replicateOnce()
			other := *f
			other.source = servers.NewPostgresDatabase(f)
			other.arguments = slices.Concat([]string{other.source.URL}, f.arguments[1:])
			other.execSource("CREATE TABLE @events (id int8 PRIMARY KEY, at timestamptz, note text); " +
				"INSERT INTO @events VALUES (9)")
			other.replicateOnce()
		},
		"TABLE_NOT_PUBLISHED": func(f *fixture) {
			f.execSource("CREATE TABLE z (id int PRIMARY KEY)")
			f.arguments = append(f.arguments, "--table", "z")
			f.replicateOnce()
			f.arguments = f.arguments[:2]
		},
		"no column note": func(f *fixture) { f.replicateOnce(); f.execTarget("ALTER TABLE @events DROP note") },
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, "postgres")
			f.createEvents(3)
			arrange(f)
			f.assertNotCompared(reason)
		})
	}
}

func TestVerify_UncapturableTableDoesNotBlockOthers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "postgres")
	f.createEvents(3)
	f.replicateOnce()
	f.execSource("CREATE TABLE keyless (n int); INSERT INTO keyless VALUES (1)")
	tables := f.getReport(1).Tables
	if len(tables) != 2 || tables[0].Status != verify.NotCompared ||
		!strings.Contains(tables[0].Reason, "replica identity") || tables[1].Status != verify.Equal {
		t.Fatalf("%d tables, the first of which is %+v", len(tables), tables[0])
	}
	f.assertEqual(3, "--table", f.expandPrefix("@events"))
}

func TestVerify_DroppedTargetTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "postgres")
	f.createEvents(2)
	f.snapshotAndStart()
	f.execTarget("DROP TABLE @events")
	f.assertDifferences("missing 1", "missing 2")
}

func TestVerify_MergedTables(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "postgres")
	f.execSource(`CREATE TABLE shard1 (id int PRIMARY KEY, at timestamptz);
		CREATE TABLE shard2 (LIKE shard1 INCLUDING ALL);
		INSERT INTO shard1 VALUES (1, now()), (2, now()); INSERT INTO shard2 VALUES (1, now()), (3, now())`)
	f.addSettings("source:transforms=m", "source:transforms.m.type=ByLogicalTableRouter",
		`source:transforms.m.topic.regex=.*shard\d`, "source:transforms.m.topic.replacement=shards",
		`source:transforms.m.key.field.regex=.*(\d)`, "source:transforms.m.key.field.replacement=$1",
		"sink:table.name.format=${topic}")
	f.snapshotAndStart()
	f.assertEqual(4)
	f.addMicrosecond("shards", 3)
	f.assertDifferences("different 3,2 at")
	f.assertEqual(4, "--repair")
}

func TestVerify_RowFiltersColumnListsAndMasks(t *testing.T) {
	runForEachTarget(t, func(f *fixture) {
		f.execSource(`CREATE TABLE @events (id int PRIMARY KEY, at timestamptz, unpublished text, excluded text,
			masked text, hashed text);
			INSERT INTO @events SELECT n, now(), 'u', 'e', 'm', 'h' FROM generate_series(1, 20) n;
			CREATE PUBLICATION some_rows FOR TABLE @events (id, at, excluded, masked, hashed) WHERE (id > 5)`)
		f.addSettings("publication.name=some_rows", "publication.autocreate.mode=disabled",
			"column.exclude.list=.*excluded",
			"column.mask.with.3.chars=.*masked", "column.mask.hash.v2.SHA-256.with.salt.pepper=.*hashed")
		f.snapshotAndStart()
		f.assertEqual(15)
		f.execTarget("UPDATE @events SET masked = 'm' WHERE id = 7")
		f.insertTargetRow(2)
		f.assertDifferences("extra 2", "different 7 masked")
		f.assertEqual(15, "--repair")
	})
}

func TestVerify_ConnectorFilesWithFlattenedRecords(t *testing.T) {
	for _, consistency := range []string{"transaction", "key"} {
		t.Run(consistency, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, "postgres")
			kafka := servers.NewKafkaBroker(t)
			f.createEvents(30)
			f.execSource("CREATE TABLE unread (id int PRIMARY KEY); INSERT INTO unread VALUES (1)")
			f.arguments = []string{
				servers.WriteTempProperties(t, map[string]string{"bootstrap.servers": kafka.Addr, "listeners": ""}),
				servers.WriteTempProperties(t, f.source.SourceConfig(kafka.Prefix), map[string]string{
					"transforms":                                     "flat",
					"transforms.flat.type":                           "ExtractNewRecordState",
					"transforms.flat.add.fields":                     "op,lsn,table,source.ts_ms,transaction.id",
					"transforms.flat.delete.tombstone.handling.mode": "rewrite", "provide.transaction.metadata": "true",
				}),
				servers.WriteTempProperties(t, map[string]string{
					"name":                             kafka.Prefix + "-sink",
					"connector.class":                  "JdbcSinkConnector",
					"topics.regex":                     kafka.Prefix + ".*events",
					"table.name.format":                "replicated",
					"connection.url":                   f.target.JDBC,
					"connection.username":              f.target.User,
					"connection.password":              f.target.Password,
					"schema.evolution":                 "basic",
					"walclock.consistency":             consistency,
					"transforms":                       "tz",
					"transforms.tz.type":               "TimezoneConverter",
					"transforms.tz.converted.timezone": timeZone,
				}),
			}
			servers.RunWalclock(t, slices.Concat([]string{"run"}, f.arguments)...)
			servers.WaitUntil(t, func() error { return f.target.Run("SELECT 1 / (count(*) / 30) FROM replicated") })
			f.execSource("DELETE FROM @events WHERE id = 1")
			tables := f.assertEqual(-1).Tables
			if len(tables) != 1 ||
				!slices.Equal(tables[0].SkippedColumns, []string{
					"__op", "__lsn", "__source_ts_ms", "__transaction_id",
				}) {
				t.Fatalf("unexpected result: %+v", tables[0])
			}
			f.addMicrosecond("replicated", 2)
			f.assertDifferences("different 2 at")
			f.assertEqual(29, "--repair", "--table", f.expandPrefix("@events"))
			f.runVerify(2, "--table", "unread")
		})
	}
}
