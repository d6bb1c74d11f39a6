package sinks

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

func TestResnapshot_ErasesExcludedAndKeepsDroppedColumn(t *testing.T) {
	forEachTransport(t, func(t *testing.T, usesKafka bool) {
		p := newPipeline(t, usesKafka, true)
		name := p.prefix + "people"
		if usesKafka {
			p.routeByDay()
		}
		p.source.Exec(t,
			"CREATE TABLE "+name+" (id int PRIMARY KEY, secret text, card text, gone text, day timestamptz);"+
				"ALTER TABLE "+name+" REPLICA IDENTITY FULL; INSERT INTO "+name+
				" VALUES (1, 's', 'c', 'g', '2026-03-01 12:00Z')")
		p.startProcess()
		p.waitUntilTableMatches(t, name)
		p.process.Stop()
		p.source.Exec(t, "ALTER TABLE "+name+" DROP gone")
		p.addSettings("column.exclude.list=public."+name+".secret", "column.mask.with.3.chars=public."+name+".card")
		p.requestSnapshot()
		p.startProcess()
		for kind, target := range p.targets {
			p.waitUntilRowsMatch(target,
				"SELECT id, secret, card FROM "+name+map[string]string{"questdb": "_current"}[kind],
				"1|"+null+"|***")
			p.waitUntilRowsMatch(target, "SELECT count(secret), count(gone) FROM "+name, "0|1")
		}
	})
}

func TestResnapshot_KeyedSinkRecoversByPrintedRemedy(t *testing.T) {
	kafka := servers.NewKafkaBroker(t)
	target := servers.NewTargetPostgresDatabase(t)
	source := &pipeline{t: t, source: servers.NewPostgresDatabase(t)}
	source.args = []string{
		"replicate", source.source.URL, servers.NewTargetPostgresDatabase(t).URL, "--kafka", kafka.Addr, "--name",
		kafka.Prefix,
	}
	source.addSettings("topic.creation.default.partitions=3", "topic.creation.default.replication.factor=1")
	p := &pipeline{t: t, source: source.source, targets: map[string]*servers.Database{"postgres": target}}
	startSink := func(more map[string]string) {
		addr, err := servers.ReserveAddr()
		servers.Must(t, err)
		keys := map[string]string{
			"name":                   kafka.Prefix + "-key",
			"connector.class":        "io.debezium.connector.jdbc.JdbcSinkConnector",
			"connection.url":         target.URL,
			"topics":                 kafka.Prefix + ".public.items",
			"collection.name.format": "${source.table}",
			"schema.evolution":       "basic",
		}
		maps.Copy(keys, more)
		worker := map[string]string{"bootstrap.servers": kafka.Addr, "listeners": "http://" + addr}
		p.args = []string{"run", servers.WriteTempProperties(t, keys), servers.WriteTempProperties(t, worker)}
		p.startProcess()
	}
	byKey := map[string]string{"walclock.consistency": "key"}
	p.source.Exec(t, "CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1), (2), (13)")
	source.startProcess()
	source.waitUntilOutputContains(`"snapshot finished"`, 1)
	startSink(byKey)
	p.waitUntilTableMatches(t, "items")
	p.source.Exec(t, "ALTER TABLE items ALTER id TYPE int USING id + 2")
	p.waitUntilOutputContains("cannot order a new snapshot", 1)
	source.waitUntilOutputContains(`"snapshot finished"`, 2)
	p.process.Stop()

	p.source.Exec(t, "DELETE FROM items WHERE id = 4")
	startSink(nil)
	source.requestSnapshot()
	source.waitUntilOutputContains(`"snapshot finished"`, 3)
	p.source.Exec(t, "INSERT INTO items VALUES (7)")
	p.waitUntilTableMatches(t, "items")
	p.process.Stop()

	startSink(byKey)
	p.source.Exec(t, "INSERT INTO items VALUES (8)")
	p.waitUntilTableMatches(t, "items")
}

func TestSharedTopic_TablesKeepTheirOwnRows(t *testing.T) {
	p := newPipeline(t, true, false)
	p.source.Exec(t, `CREATE TABLE "a+b" (id int PRIMARY KEY, v text); CREATE TABLE "a/b" (LIKE "a+b" INCLUDING ALL);
		INSERT INTO "a+b" VALUES (1, 'plus'), (2, 'plus'); INSERT INTO "a/b" VALUES (1, 'slash'), (2, 'slash')`)
	p.startProcess()
	expect := func(table string, expected ...string) {
		p.waitUntilRowsMatch(p.targets["postgres"], `SELECT * FROM "`+table+`"`, expected...)
		p.waitUntilRowsMatch(p.targets["mysql"], "SELECT * FROM `"+table+"`", expected...)
	}
	expect("a/b", "1|slash", "2|slash")
	p.source.Exec(t, `DELETE FROM "a+b" WHERE id = 1; DELETE FROM "a/b" WHERE id = 2; TRUNCATE "a+b"; `+
		`INSERT INTO "a+b" VALUES (2, 'again')`)
	expect("a+b", "2|again")
	expect("a/b", "1|slash")
}

func TestTopicCollision_FailsSourceAtFirstSnapshot(t *testing.T) {
	p := newPipeline(t, true, false)
	p.source.Exec(t,
		`CREATE SCHEMA a; CREATE SCHEMA a_b; CREATE TABLE a.b_c (id int PRIMARY KEY);
			CREATE TABLE a_b.c (id int PRIMARY KEY);
		INSERT INTO a.b_c VALUES (1); INSERT INTO a_b.c VALUES (2)`)
	p.startProcess()
	p.waitUntilOutputContains("differ only in dots and underscores", 1)
}

func TestStructuredTimes_WrittenToEveryTarget(t *testing.T) {
	p := newPipeline(t, true, true)
	name := p.prefix + "times"
	p.source.Exec(t,
		"CREATE TABLE "+name+" (id int PRIMARY KEY, d date, ts timestamp(3), tz timestamptz); INSERT INTO "+name+
			" VALUES (1, '2024-02-29', '2024-12-31 23:59:59.999', '2024-11-03 08:30:00.000001+00'), (2, NULL, "+
			"NULL, NULL)")
	p.addSettings("time.precision.mode=structured")
	p.startProcess()
	p.waitUntilTableMatches(t, name)
}

func TestMySQL_TableWithManyTextColumns(t *testing.T) {
	columns := []string{"id int4 key"}
	row := []string{"1"}
	for i := range 300 {
		columns = append(columns, fmt.Sprintf("c%d text", i))
		row = append(row, strings.Repeat("v", 5+i%2*500))
	}
	s := newMySQLFixture(t)
	wide := newScriptTable("wide", columns...)
	s.applyBatch(wide.insert(row...))
	row[1] = "new"
	row[2] = toast
	s.applyBatch(wide.update(row...))
	s.assertRows("SELECT c0, LENGTH(c1), LENGTH(c299) FROM wide", "new|505|505")
}
