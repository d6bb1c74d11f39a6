package setup

import (
	"fmt"
	"testing"

	"github.com/walclock/walclock/internal/teardown"
	"github.com/walclock/walclock/itest/servers"
)

func TestTeardown_RemovesResourcesAndKeepsData(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	postgres := servers.NewTargetPostgresDatabase(t)
	mysql := servers.NewMySQLDatabase(t)
	kafka := servers.NewKafkaBroker(t)
	arguments := []string{source.URL, postgres.URL, mysql.URL, "--kafka", kafka.Addr, "--name", kafka.Prefix}
	assertOutputContains(t, runWalclock(t, 0, "replicate", appendArgs(arguments, "--once")...), "walclock teardown")
	assertOutputContains(t, runWalclock(t, 0, "check", arguments...), "nothing reads slot "+kafka.Prefix, "of WAL",
		"`walclock teardown`")
	group := "walclock-" + kafka.Prefix + "_keyed"
	offsets, err := kafka.Admin.ListEndOffsets(t.Context(), kafka.Prefix+".public.tags")
	servers.Must(t, err)
	servers.WaitUntil(t, func() error { return kafka.Admin.CommitAllOffsets(t.Context(), group, offsets.Offsets()) })

	before := listObjects(t, source) + listObjects(t, postgres)
	assertOutputContains(t, runWalclock(t, 1, "teardown", arguments...), "replication slot "+kafka.Prefix,
		"publication "+kafka.Prefix,
		"walclock_bookmarks", "add --yes")
	assertEqual(t, listObjects(t, source)+listObjects(t, postgres), before)
	assertEqual(t, len(kafka.Topics(t, kafka.Prefix)), "4")

	removed := decodeStdout[struct{ Leftovers []teardown.Resource }](t,
		runWalclock(t, 0, "teardown", appendArgs(arguments, "--yes", "--json")...)).Leftovers
	assertEqual(t, len(removed), "6")
	assertEqual(t, listObjects(t, source), initialObjects)
	assertEqual(t, listObjects(t, postgres), initialObjects)
	assertEqual(t, mysql.QueryRows(t, "SHOW TABLES"), "[[orders] [tags]]")
	assertEqual(t,
		mysql.QueryValue(t, "SELECT count(*) FROM orders")+postgres.QueryValue(t, "SELECT count(*) FROM orders"),
		"22")
	servers.WaitUntil(t, func() error {
		if topics := kafka.Topics(t, kafka.Prefix); len(topics) != 2 {
			return fmt.Errorf("the topics are %v, expected only the 2 data topics", topics)
		}
		return nil
	})
	assertOutputContains(t, runWalclock(t, 0, "teardown", arguments...), "nothing to remove")

	keySinkFile := servers.WriteTempProperties(t, map[string]string{
		"name":                 kafka.Prefix + "_keyed",
		"connector.class":      "JdbcSinkConnector",
		"topics":               kafka.Prefix + ".public.tags",
		"walclock.consistency": "key",
		"connection.url":       postgres.JDBC,
		"connection.username":  postgres.User,
		"connection.password":  postgres.Password,
	})
	assertOutputContains(t, runWalclock(t, 0, "teardown", writeWorkerConfig(t, kafka), keySinkFile, "--yes"),
		"consumer group "+group)
	assertOutputContains(t, runWalclock(t, 0, "teardown", writeWorkerConfig(t, kafka), keySinkFile),
		"nothing to remove")
}

func TestTeardown_KeepsActiveAndUnownedResources(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	target := servers.NewTargetPostgresDatabase(t)
	name := source.Name + "_a"
	source.Exec(t, "CREATE PUBLICATION "+name+" FOR TABLE orders")
	arguments := []string{source.URL, target.URL, "--name", name}
	otherArguments := []string{source.URL, target.URL, "--name", source.Name + "_b", "--table", "tags"}
	runWalclock(t, 0, "replicate", appendArgs(otherArguments, "--once")...)
	pipeline := servers.RunWalclock(t, appendArgs([]string{"replicate"}, arguments...)...)
	servers.WaitUntil(t, func() error {
		if source.QueryValue(t, "SELECT count(*) FROM pg_replication_slots WHERE active AND slot_name = $1",
			name) != "1" {
			return fmt.Errorf("slot %s is not in use", name)
		}
		_, err := target.Query("SELECT FROM orders")
		return err
	})
	before := listObjects(t, source)
	assertOutputContains(t, runWalclock(t, 1, "teardown", appendArgs(arguments, "--yes")...),
		"the job is running, so nothing was removed")
	assertEqual(t, listObjects(t, source), before)
	assertEqual(t, pipeline.Stop(), "0")

	assertOutputContains(t, runWalclock(t, 0, "teardown", appendArgs(arguments, "--yes")...),
		"walclock did not make it")
	assertEqual(t, listObjects(t, source),
		fmt.Sprintf("[[orders:3d] [publication %s] [publication %s_b] [slot %[2]s_b] [tags:2d]]", name, source.Name))
	assertEqual(t, target.QueryRows(t, "SELECT DISTINCT connector FROM walclock_bookmarks"),
		"[["+source.Name+"_b_postgres]]")
	source.Exec(t, "INSERT INTO tags VALUES (2, 'old')")
	runWalclock(t, 0, "replicate", appendArgs(otherArguments, "--once")...)
	assertEqual(t, target.QueryValue(t, "SELECT count(*) FROM tags"), "2")
}

func TestTeardown_QuestDBPipelineRestartsWithSnapshot(t *testing.T) {
	t.Parallel()
	source := servers.NewPostgresDatabase(t)
	questdb := servers.NewQuestDBDatabase(t)
	table := questdb.Prefix + "_t"
	source.Exec(t, "CREATE TABLE "+table+" (id int PRIMARY KEY); INSERT INTO "+table+" VALUES (1), (2)")
	// A second pipeline prevents teardown from dropping the metadata tables, which other tests share.
	runWalclock(t, 0, "replicate", source.URL, questdb.URL, "--once", "--name", questdb.Prefix+"_retained", "--set",
		"table="+table+"_retained")
	arguments := []string{source.URL, questdb.URL}
	runWalclock(t, 0, "replicate", appendArgs(arguments, "--once")...)
	assertOutputContains(t, runWalclock(t, 0, "teardown", appendArgs(arguments, "--yes")...), "bookkeeping of")
	assertOutputContains(t, runWalclock(t, 0, "teardown", arguments...), "nothing to remove")
	source.Exec(t, "DELETE FROM "+table+" WHERE id = 1")
	runWalclock(t, 0, "replicate", appendArgs(arguments, "--once")...)
	assertEqual(t, questdb.QueryRows(t, "SELECT id FROM "+table+"_current"), "[[2]]")
}

func TestTeardown_KeepsRunningQuestDBSink(t *testing.T) {
	t.Parallel()
	source := servers.NewPostgresDatabase(t)
	questdb := servers.NewQuestDBDatabase(t)
	table := questdb.Prefix + "_t"
	source.Exec(t, "CREATE TABLE "+table+" (id int PRIMARY KEY); INSERT INTO "+table+" VALUES (1)")
	addr, err := servers.ReserveAddr()
	servers.Must(t, err)
	// A polling source has no slot, so teardown cannot detect the running pipeline from one.
	files := []string{
		servers.WriteTempProperties(t, map[string]string{
			"listeners": "http://" + addr, "walclock.state.dir": t.TempDir(),
		}),
		servers.WriteTempProperties(t, map[string]string{
			"name": questdb.Prefix, "connector.class": "JdbcSourceConnector", "connection.url": source.URL,
			"mode": "incrementing", "incrementing.column.name": "id", "table.whitelist": table,
		}),
		servers.WriteTempProperties(t, map[string]string{
			"name":               questdb.Prefix + "_sink",
			"connector.class":    "QuestDBSinkConnector",
			"walclock.source":    questdb.Prefix,
			"client.conf.string": "http::addr=" + questdb.Addr + ";", "table": table,
		}),
	}
	pipeline := servers.RunWalclock(t, appendArgs([]string{"run"}, files...)...)
	servers.WaitUntil(t, func() error { return checkOutputContains(pipeline, "created a table") })
	assertOutputContains(t, pipeline, "http://"+addr+"/ui/")
	assertOutputContains(t, runWalclock(t, 1, "teardown", files...), "the job is running, so nothing was removed")
	assertEqual(t, pipeline.Stop(), "0")
	assertOutputContains(t, runWalclock(t, 1, "teardown", files...), "bookkeeping of", "add --yes")
}
