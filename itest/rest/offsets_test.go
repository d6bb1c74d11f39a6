package rest

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/itest/orders"
	"github.com/walclock/walclock/itest/servers"
)

func TestOffsets_ResetResendsWithoutDuplicates(t *testing.T) {
	f := newFixture(t)
	f.sourceDB.Exec(t, "ALTER TABLE items DROP CONSTRAINT items_pkey, REPLICA IDENTITY FULL")
	w := newWorker(t, f.newStandaloneConfig()).start()
	w.createConnector(f.sourceConfig)
	w.createConnector(f.sinkConfig)
	f.waitUntilTableMatches()
	for name, partition := range map[string]string{
		f.sourceConfig["name"]: `{"server":"` + f.kafka.Prefix, f.sinkConfig["name"]: `"kafka_topic":"__walclock`,
	} {
		path := "/connectors/" + name
		f.insertRow()
		f.waitUntilTableMatches()
		w.assertResponse(200, "GET", path+"/offsets", nil, partition)
		w.assertResponse(400, "DELETE", path+"/offsets", nil, "STOPPED")
		w.assertResponse(204, "PUT", path+"/stop", nil)
		w.assertResponse(400, "PATCH", path+"/offsets", w.assertResponse(200, "GET", path+"/offsets", nil).body,
			"walclock snapshot")
		w.assertResponse(200, "DELETE", path+"/offsets", nil, "reset")
		w.assertResponse(200, "GET", path+"/offsets", nil, `{"offsets":[]}`)
		f.targetDB.Exec(t, "DELETE FROM items WHERE id = 1")
		w.assertResponse(202, "PUT", path+"/resume", nil)
		f.insertRow()
		f.waitUntilTableMatches()
	}
}

func TestOffsets_AlterSkipsExternalRecord(t *testing.T) {
	f := newFixture(t)
	f.kafka.CreateTopic(t, f.topic, 1)
	produce := func(value string) { f.kafka.Produce(t, &kgo.Record{Topic: f.topic, Value: []byte(value)}) }
	formatRow := func(id int) string {
		return fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"field":"id","type":"int32"}]},"payload":{"id":%d}}`,
			id)
	}
	formatOffsets := func(offset int) string {
		return fmt.Sprintf(
			`{"offsets":[{"partition":{"kafka_topic":%q,"kafka_partition":0},"offset":{"kafka_offset":%d}}]}`, f.topic,
			offset)
	}
	w := newWorker(t, f.newStandaloneConfig()).start()
	path := "/connectors/" + f.sinkConfig["name"]
	produce(formatRow(1))
	w.createConnector(servers.MergeSettings(f.sinkConfig, settings{"insert.mode": "insert"}))
	w.waitUntilContains(path+"/offsets", formatOffsets(1))
	produce("not JSON")
	produce(formatRow(2))
	w.waitUntilState(f.sinkConfig["name"], "FAILED")
	w.assertResponse(204, "PUT", path+"/stop", nil)
	w.assertResponse(400, "PATCH", path+"/offsets", formatOffsets(9), "from 0 to 3")
	w.assertResponse(200, "PATCH", path+"/offsets", formatOffsets(2))
	w.assertResponse(202, "PUT", path+"/resume", nil)
	w.waitUntilContains(path+"/offsets", formatOffsets(3))
	if actual := f.targetDB.QueryValue(t, "SELECT string_agg(id::text, ',' ORDER BY id) FROM items"); actual != "1,2" {
		t.Errorf("the target has ids %s, expected 1,2", actual)
	}
}

func TestOffsets_DirectSinkResetTriggersSnapshot(t *testing.T) {
	source := servers.NewPostgresDatabase(t)
	questdb := servers.NewQuestDBDatabase(t)
	table := questdb.Prefix + "_orders"
	source.Exec(t, orders.BuildCreateSQL(table)+";"+orders.BuildInsertSQL(table, 1, 20))
	sourceReplica := orders.NewSourceReplica(source, table)
	targets := orders.NewTargetReplicas(servers.NewTargetPostgresDatabase(t), servers.NewMySQLDatabase(t), questdb,
		table)
	w := newWorker(t, nil)
	w.args = []string{"replicate", source.URL, "--timezone", orders.Zone, "--set", "listeners=" + w.url}
	for _, target := range targets {
		w.args = append(w.args, target.URL)
	}
	w.start()
	compareReplicas := func() error { return orders.CompareReplicas(sourceReplica, targets...) }
	servers.WaitUntil(t, compareReplicas)
	var connectors map[string]struct{ Info struct{ Type string } }
	w.getJSON("/connectors?expand=info", &connectors)
	for name, c := range connectors {
		if path := "/connectors/" + name; c.Info.Type == "sink" {
			w.waitUntilContains(path+"/offsets", "lsn")
			w.assertResponse(204, "PUT", path+"/stop", nil)
			w.assertResponse(200, "DELETE", path+"/offsets", nil)
			w.waitUntilContains(path+"/offsets", `{"offsets":[]}`)
			source.Exec(t, "DELETE FROM "+table+" WHERE id = (SELECT min(id) FROM "+table+")")
			w.assertResponse(202, "PUT", path+"/resume", nil)
		}
	}
	servers.WaitUntil(t, compareReplicas)
}

func TestOffsets_PollingSourceResetRereadsRows(t *testing.T) {
	f := newFixture(t)
	w := newWorker(t, f.newStandaloneConfig()).start()
	path := "/connectors/" + f.kafka.Prefix
	w.createConnector(settings{
		"name":                     f.kafka.Prefix,
		"connector.class":          "JdbcSourceConnector",
		"mode":                     "incrementing",
		"incrementing.column.name": "id",
		"connection.url":           f.sourceDB.JDBC,
		"connection.user":          f.sourceDB.User,
		"connection.password":      f.sourceDB.Password,
		"topic.prefix":             f.kafka.Prefix + ".public.",
	})
	w.waitUntilContains(path+"/offsets", "items")
	f.kafka.WaitForRecords(t, 1, f.topic)
	w.assertResponse(204, "PUT", path+"/stop", nil)
	w.assertResponse(200, "DELETE", path+"/offsets", nil)
	w.assertResponse(202, "PUT", path+"/resume", nil)
	f.kafka.WaitForRecords(t, 2, f.topic)
}
