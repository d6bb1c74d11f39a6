package capture

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/itest/servers"
)

// scanCounters returns the maximum n of each row id, and the record counts of walclock (true) and Debezium (false). It
// returns an error if a row skips a value of n.
func scanCounters(records []*kgo.Record) (maxByID map[int]int, countByIsWalclock map[bool]int, err error) {
	maxByID = map[int]int{}
	countByIsWalclock = map[bool]int{}
	for _, record := range records {
		var value struct {
			After  struct{ ID, N int }
			Source struct{ Version string }
		}
		if err := json.Unmarshal(record.Value, &value); err != nil {
			return nil, nil, err
		}
		id := value.After.ID
		n := value.After.N
		if last, seen := maxByID[id]; seen && n > last+1 {
			return nil, nil, fmt.Errorf("row %d goes from %d to %d", id, last, n)
		}
		maxByID[id] = max(maxByID[id], n)
		countByIsWalclock[strings.HasSuffix(value.Source.Version, "walclock")]++
	}
	return maxByID, countByIsWalclock, nil
}

func TestTakeover_FromAndToDebeziumUnderLoad(t *testing.T) {
	t.Parallel()
	db := servers.NewPostgresDatabase(t)
	kafka := servers.NewKafkaBroker(t)
	db.Exec(t,
		"CREATE TABLE counters (id int PRIMARY KEY, n int); INSERT INTO counters SELECT generate_series(1, 20), 0")
	connector := servers.MergeSettings(db.SourceConfig(kafka.Prefix), properties{
		"table.include.list": "public.counters", "poll.interval.ms": "20",
		"value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schemas.enable": "false",
	})
	topic := kafka.Prefix + ".public.counters"
	debezium := servers.RunConnect(t, servers.Options{Settings: properties{"offset.flush.interval.ms": "200"}},
		connector)
	kafka.WaitForRecords(t, 20, topic)

	writing, stopWriting := context.WithCancel(t.Context())
	defer stopWriting()
	written := make(chan error, 1)
	go func() {
		var err error
		for i := 0; writing.Err() == nil && err == nil; i++ {
			err = db.Run(fmt.Sprintf("UPDATE counters SET n = n + 1 WHERE id %% 7 = %d; SELECT pg_sleep(0.01)", i%7))
		}
		written <- err
	}()
	readCounters := func() (map[int]int, map[bool]int) {
		maxByID, countByIsWalclock, err := scanCounters(kafka.Read(t, topic))
		servers.Must(t, err)
		return maxByID, countByIsWalclock
	}
	waitUntilProducing := func(isWalclock bool) {
		_, before := readCounters()
		servers.WaitUntil(t, func() error {
			if _, now := readCounters(); now[isWalclock] < before[isWalclock]+300 {
				return fmt.Errorf("record counts by producer (true is walclock): %v", now)
			}
			return nil
		})
	}
	path := "/connectors/" + kafka.Prefix
	noData := properties{"snapshot.mode": "no_data"}
	worker := servers.WriteTempProperties(t, properties{"bootstrap.servers": kafka.Addr, "listeners": ""})
	takeOver := func(name string) *servers.Process {
		waitUntilProducing(false)
		servers.Must(t, debezium.Call(http.MethodPut, path+"/stop", nil, nil))
		servers.WaitUntil(t, func() error {
			return db.Run(
				"SELECT 1 / count(*) FROM pg_replication_slots WHERE database = current_database() AND NOT active")
		})
		defer waitUntilProducing(true)
		return servers.RunWalclock(t, "run", worker,
			servers.WriteTempProperties(t, connector, noData, properties{"name": name}))
	}
	assertEqual(t, takeOver(kafka.Prefix).Stop(), 0)

	servers.WaitUntil(t, func() error { return debezium.Call(http.MethodDelete, path+"/offsets", nil, nil) })
	servers.Must(t, debezium.PutConnector(servers.MergeSettings(connector, noData)))
	servers.Must(t, debezium.Call(http.MethodPut, path+"/resume", nil, nil))

	walclock := takeOver(kafka.Prefix + "_again")
	stopWriting()
	servers.Must(t, <-written)
	servers.WaitUntil(t, func() error {
		maxByID, _ := readCounters()
		for _, row := range db.QueryRows(t, "SELECT id, n FROM counters") {
			var id int
			if _, err := fmt.Sscan(row[0], &id); err != nil || fmt.Sprint(maxByID[id]) != row[1] {
				return fmt.Errorf("row %s has n=%d, expected %s", row[0], maxByID[id], row[1])
			}
		}
		return nil
	})
	assertEqual(t, walclock.Stop(), 0)
}

func TestReplicate_TargetInSourceCluster(t *testing.T) {
	t.Parallel()
	source := servers.NewPostgresDatabase(t)
	target := servers.NewPostgresDatabase(t)
	source.Exec(t, itemsTable+"INSERT INTO items VALUES (1, 'a')")
	walclock := servers.RunWalclock(t, "replicate", source.URL, target.URL)
	waitUntilRowCount := func(table, expected string) {
		servers.WaitUntil(t, func() error {
			if rows, err := target.Query("SELECT count(*) FROM " + table); err != nil || rows[0][0] != expected {
				return fmt.Errorf("%s has %v rows: %w", table, rows, err)
			}
			return nil
		})
	}
	waitUntilRowCount("items", "1")
	source.Exec(t, buildDocsSQL(1000)+"INSERT INTO items SELECT i, repeat('x', 1000) FROM generate_series(2, 10000) i")
	waitUntilRowCount("docs", "1000")
	waitUntilRowCount("items", "10000")
	assertEqual(t, walclock.Stop(), 0)
}

func TestKafka_SingleReplicaTopicIsLogged(t *testing.T) {
	t.Parallel()
	db := servers.NewPostgresDatabase(t)
	kafka := servers.NewKafkaBroker(t)
	db.Exec(t, itemsTable+"INSERT INTO items VALUES (1, 'a')")
	worker := servers.WriteTempProperties(t, properties{"bootstrap.servers": kafka.Addr, "listeners": ""})
	walclock := servers.RunWalclock(t, "run", worker, servers.WriteTempProperties(t, db.SourceConfig(kafka.Prefix)))
	kafka.WaitForRecords(t, 1, kafka.Prefix+".public.items")
	assertEqual(t, walclock.Stop(), 0)
	assertEqual(t, strings.Count(walclock.Output(), "losing one broker can lose records"), 1)
}
