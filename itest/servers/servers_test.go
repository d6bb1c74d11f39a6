package servers_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/itest/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

func TestQuery_DistinguishesNullFromEmpty(t *testing.T) {
	for name, open := range map[string]func(testing.TB) *servers.Database{
		"postgres": servers.NewPostgresDatabase,
		"mysql":    servers.NewMySQLDatabase,
		"questdb":  servers.NewQuestDBDatabase,
	} {
		t.Run(name, func(t *testing.T) {
			db := open(t)
			table := db.Prefix + "notes"
			db.Exec(t, "CREATE TABLE "+table+" (id int, note text)")
			db.Exec(t, "INSERT INTO "+table+" VALUES (1, 'é'), (2, ''), (3, NULL)")
			db.Exec(t, "CREATE VIEW "+table+"_view AS (SELECT * FROM "+table+")")
			expected := [][]string{{"1", "é"}, {"2", ""}, {"3", servers.Null}}
			if diff := cmp.Diff(expected, db.QueryRows(t, "SELECT * FROM "+table+" ORDER BY id")); diff != "" {
				t.Fatal(diff)
			}
		})
	}
}

func TestDatabase_CloseDropsSlots(t *testing.T) {
	t.Run("owner", func(t *testing.T) {
		servers.NewPostgresDatabase(t).
			Exec(t, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", "left_behind")
	})
	if n := servers.NewPostgresDatabase(t).
		QueryValue(t, "SELECT count(*) FROM pg_replication_slots WHERE slot_name = $1", "left_behind"); n != "0" {
		t.Fatalf("%s slots are left", n)
	}
}

func TestBroker_ReadsOnlyCommittedRecords(t *testing.T) {
	kafka := servers.NewKafkaBroker(t)
	topic := kafka.Prefix + ".notes"
	kafka.CreateTopic(t, topic, 3, "retention.ms=3600000")
	kafka.Produce(t, &kgo.Record{Topic: topic, Partition: 2, Value: []byte("plain")})
	producer, err := kgo.NewClient(kgo.SeedBrokers(kafka.Addr), kgo.TransactionalID(kafka.Prefix),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))
	servers.Must(t, err)
	defer producer.Close()
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		servers.Must(t, producer.BeginTransaction())
		servers.Must(t,
			producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: fmt.Append(nil, "committed=", end)}).
				FirstErr())
		servers.Must(t, producer.EndTransaction(t.Context(), end))
	}
	var values []string
	for _, record := range kafka.WaitForRecords(t, 2, topic, kafka.Prefix+".absent") {
		values = append(values, string(record.Value))
	}
	if diff := cmp.Diff([]string{"committed=true", "plain"}, values); diff != "" {
		t.Fatal(diff)
	}
}

func TestStandby_PromotionAfterCrash(t *testing.T) {
	primary, db := servers.StartPrivatePostgres(t, servers.Options{Settings: map[string]string{"work_mem": "5MB"}})
	db.Exec(t, "CREATE TABLE kept AS SELECT 7 AS n")
	primary.Crash()
	servers.Must(t, primary.Start())
	servers.Must(t, primary.Restart())
	db.Exec(t, "UPDATE kept SET n = 8")
	standby, err := primary.StartStandby(nil)
	servers.Must(t, err)
	defer standby.Close()
	primary.Crash()
	servers.Must(t, standby.Promote())
	promoted, err := standby.Open(db.Name)
	servers.Must(t, err)
	defer promoted.Close()
	actual := promoted.QueryRows(t, "SELECT *, pg_is_in_recovery(), current_setting('work_mem') FROM kept")
	if diff := cmp.Diff([][]string{{"8", "f", "5MB"}}, actual); diff != "" {
		t.Fatal(diff)
	}
}

func TestDebezium_PublishesRecords(t *testing.T) {
	pg := servers.NewPostgresDatabase(t)
	kafka := servers.NewKafkaBroker(t)
	pg.Exec(t,
		"CREATE TABLE notes (id int PRIMARY KEY, at timestamptz); INSERT INTO notes VALUES (1, '2026-01-01 12:00Z')")
	worker := servers.RunDebezium(t, servers.MergeSettings(pg.SourceConfig(kafka.Prefix), map[string]string{
		"transforms": "zone,route", "transforms.zone.type": "io.debezium.transforms.TimezoneConverter",
		"transforms.zone.converted.timezone": "America/Denver",
		"transforms.route.type":              "org.apache.kafka.connect.transforms.RegexRouter",
		"transforms.route.regex":             "(.*)", "transforms.route.replacement": "$1.routed",
	}))
	if value := string(kafka.WaitForRecords(t, 1, kafka.Prefix+".public.notes.routed")[0].Value); !strings.Contains(
		value, "05:00:00-07:00") {
		t.Fatalf("no converted time in %s", value)
	}
	status, err := worker.GetStatus(kafka.Prefix)
	servers.Must(t, err)
	if len(status.Tasks) != 1 || status.Tasks[0].State != "RUNNING" {
		t.Fatalf("status is %+v", status)
	}
}
