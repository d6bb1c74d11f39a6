package pipeline

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/walclock/walclock/itest/orders"
	"github.com/walclock/walclock/itest/servers"
)

const (
	seed             = 20260308
	snapshotRowCount = 5000
	killCount        = 6
)

// killWhileWriting starts writes, then walclock; kills it at random moments once it streams; and lets it catch up.
func killWhileWriting(t *testing.T, f ordersFixture, start func() []*servers.Process) {
	writer := orders.StartWriter(f.source.Database, f.table, snapshotRowCount, seed)
	defer func() { servers.Must(t, writer.Stop()) }()
	processes := start()
	waitUntilStreaming(t, f)

	random := rand.New(rand.NewPCG(seed, 0))
	for range killCount {
		time.Sleep(time.Duration(random.IntN(1200)) * time.Millisecond)
		for _, p := range processes {
			if !p.IsRunning() {
				t.Fatal("walclock exited unexpectedly")
			}
			p.Kill()
		}
		processes = start()
	}
	servers.Must(t, writer.Stop())
	servers.WaitUntil(t, f.compareTargets)
	for _, p := range processes {
		if status := p.Stop(); status != 0 {
			t.Errorf("exit status %d after SIGTERM, expected 0", status)
		}
	}
}

// waitUntilStreaming returns when every target has a change that was made after its snapshot's first rows had arrived.
func waitUntilStreaming(t *testing.T, f ordersFixture) {
	for _, condition := range []string{"id > 0", "id = -4"} {
		for _, target := range f.targets {
			servers.WaitUntil(t, func() error {
				rows, err := target.Read(condition)
				if err == nil && len(rows) == 0 {
					return errors.New(target.Name + " has no row where " + condition)
				}
				return err
			})
		}
		f.source.Exec(t, orders.BuildInsertSQL(f.table, -4, -4)+" ON CONFLICT DO NOTHING")
	}
}

func TestExactlyOnce_KillsWithoutKafka(t *testing.T) {
	f := newOrdersFixture(t, snapshotRowCount)
	killWhileWriting(t, f, func() []*servers.Process {
		return []*servers.Process{servers.RunWalclock(t, f.buildReplicateArguments()...)}
	})
}

func TestExactlyOnce_KillsWithRoutedTopics(t *testing.T) {
	kafka := servers.NewKafkaBroker(t)
	f := newOrdersFixture(t, snapshotRowCount)
	reference := newReferenceSlot(t, f)
	// Seconds of the commit time substitute for days, which a test cannot wait for; the next test has real ones.
	arguments := f.buildReplicateArguments("--kafka", kafka.Addr, "--name", kafka.Prefix,
		"--set", "topic.creation.default.partitions=3",
		"--set", "transforms=day",
		"--set", "transforms.day.type=TimestampRouterWithTz",
		"--set", "transforms.day.tz="+orders.Zone,
		"--set", "transforms.day.timestamp.format=yyyyMMdd-HHmmss")
	killWhileWriting(t, f, func() []*servers.Process {
		return []*servers.Process{servers.RunWalclock(t, arguments...)}
	})

	topics := kafka.Topics(t, f.table)
	if len(topics) < 3 {
		t.Fatalf("the rows went to topics %v, expected one for each second", topics)
	}
	reference.assertExactlyOnce(t, kafka.Read(t, topics...))
}

// Here source and sinks are two processes run from Connect's files. Updates move rows between the days' topics.
func TestExactlyOnce_KillsWithConnectConfigs(t *testing.T) {
	kafka := servers.NewKafkaBroker(t)
	f := newOrdersFixture(t, snapshotRowCount)
	f.source.Exec(t, "ALTER TABLE "+f.table+" REPLICA IDENTITY FULL")
	postgres := f.targets[0]
	mysql := f.targets[1]
	questdb := f.targets[2]
	unwrap := map[string]string{
		"topics.regex":           kafka.Prefix + `\.public\..*`,
		"transforms":             "unwrap",
		"transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
	}
	sinks := []string{"run", writeWorkerFile(t, kafka, ""),
		servers.WriteTempProperties(t, unwrap, map[string]string{
			"name": kafka.Prefix + "-postgres", "connector.class": "io.confluent.connect.jdbc.JdbcSinkConnector",
			"connection.url": postgres.JDBC, "connection.user": postgres.User, "connection.password": postgres.Password,
			"table.name.format": f.table,
			"auto.create":       "true",
			"insert.mode":       "upsert",
			"pk.mode":           "record_key",
			"delete.enabled":    "true",
		}),
		servers.WriteTempProperties(t, map[string]string{
			"name": kafka.Prefix + "-mysql", "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
			"connection.url": mysql.JDBC, "connection.username": mysql.User, "connection.password": mysql.Password,
			"topics.regex": unwrap["topics.regex"], "collection.name.format": f.table, "schema.evolution": "basic",
		}),
		servers.WriteTempProperties(t, unwrap, map[string]string{
			"name": kafka.Prefix + "-questdb", "connector.class": "io.questdb.kafka.QuestDBSinkConnector",
			"client.conf.string": "http::addr=" + questdb.Addr + ";", "table": f.table,
		}),
	}
	killWhileWriting(t, f, func() []*servers.Process {
		return []*servers.Process{
			servers.RunWalclock(t, sinks...), startSource(t, kafka, f.source.Database, map[string]string{
				"transforms":                       "tz,day",
				"transforms.tz.type":               "io.debezium.transforms.TimezoneConverter",
				"transforms.tz.converted.timezone": orders.Zone,
				"transforms.day.type":              "name.kel.code.kafka.connect.smt.TimestampRouterWithTz",
				"transforms.day.tz":                orders.Zone,
				"transforms.day.timestamp.field":   "created_at",
			}),
		}
	})
	if topics := kafka.Topics(t, f.table+"-20260101"); len(topics) != 1 {
		t.Errorf("topics of 1 January: %v, expected one", topics)
	}
}
