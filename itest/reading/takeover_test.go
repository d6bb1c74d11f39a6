package reading

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/walclock/walclock/itest/servers"
)

func TestTakeover_DeleteKeysUnset(t *testing.T) {
	f := newPipelineFixture(t)
	f.sourceDatabase.Exec(t, "CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1), (2)")
	f.startSource()
	topic := f.getTopic("public.items")
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, f.kafka.WaitForRecords(t, 2, topic)[1].Offset+1, -1)
	newTakeoverSink := func(name string, overrides settings) *sinkFixture {
		sink := f.newSink(name, servers.MergeSettings(settings{
			"topics": topic, "insert.mode": "upsert", "primary.key.mode": "record_key",
		}, overrides))
		sink.target.Exec(t, "CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1), (2)")
		servers.WaitUntil(t, func() error {
			return f.kafka.Admin.CommitAllOffsets(t.Context(), "connect-"+sink.settings["name"], offsets)
		})
		return sink
	}
	const selectIDs = "SELECT id FROM items ORDER BY id"
	f.sourceDatabase.Exec(t, "DELETE FROM items WHERE id = 1; TRUNCATE items; INSERT INTO items VALUES (3)")

	archiveSink := newTakeoverSink("_archive", nil)
	for _, command := range []string{"check", "run"} {
		archiveSink.assertFailure(command, "set delete.enabled and truncate.enabled to false")
	}
	archiveSink.settings["delete.enabled"] = "false"
	archiveSink.settings["truncate.enabled"] = "false"
	archiveSink.start().waitUntilRows(selectIDs, "1 2 3")

	// Confluent's sink applies no truncate, regardless of delete.enabled.
	deletingSink := newTakeoverSink("_deleting", settings{
		"connector.class": "io.confluent.connect.jdbc.JdbcSinkConnector", "delete.enabled": "true",
	})
	deletingSink.assertFailure("run", "set truncate.enabled to false")
	deletingSink.settings["truncate.enabled"] = "false"
	deletingSink.start().waitUntilRows(selectIDs, "2 3")

	upgradedSink := newTakeoverSink("_upgraded", nil)
	upgradedSink.process = servers.StartRelease(t, "eb7847c", upgradedSink.getArguments("run")...)
	upgradedSink.waitUntilRows(selectIDs, "3")
	upgradedSink.process.Stop()
	f.sourceDatabase.Exec(t, "DELETE FROM items; INSERT INTO items VALUES (4)")
	upgradedSink.start().waitUntilRows(selectIDs, "4")
}

func TestTakeover_OffsetsOfOtherTopics(t *testing.T) {
	f := newReaderFixture(t)
	f.config.Topics = []string{f.getTopic("a")}
	f.config.Pattern = nil
	f.config.ImplicitDeleteKeys = []string{"delete.enabled"}
	f.publish("c a 1, c b 1")
	commitConnectOffset(f, "b", 1)
	f.assertRecords("c a 1")
}
