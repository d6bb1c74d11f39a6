package reading

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

const deleteRetention = 4 * time.Second

func createCompactedTopic(f *readerFixture, name string, retention time.Duration) {
	f.kafka.CreateTopic(f.t, f.getTopic(name), 1, "cleanup.policy=compact", "segment.ms=1",
		"min.cleanable.dirty.ratio=0",
		fmt.Sprint("delete.retention.ms=", retention.Milliseconds()))
}

// waitUntilCompacted waits until the topic has no tombstone, and no record at or below supersededOffset. Kafka
// never compacts the newest segment, so appendRecord is called to begin another.
func waitUntilCompacted(f *readerFixture, name string, supersededOffset int64, appendRecord func()) {
	f.t.Helper()
	servers.WaitUntil(f.t, func() error {
		appendRecord()
		time.Sleep(500 * time.Millisecond)
		isRemovable := func(r *kgo.Record) bool { return r.Value == nil || r.Offset <= supersededOffset }
		if slices.ContainsFunc(f.kafka.Read(f.t, f.getTopic(name)), isRemovable) {
			return fmt.Errorf("topic %s has not been compacted", name)
		}
		return nil
	})
}

func produceKeyed(f *readerFixture, name string, id int, isTombstone bool, timestamp time.Time) int64 {
	record := &kgo.Record{Topic: f.getTopic(name), Key: fmt.Appendf(nil, `{"id":%d}`, id), Timestamp: timestamp}
	if !isTombstone {
		record.Value = record.Key
	}
	f.kafka.Produce(f.t, record)
	return record.Offset
}

func TestCompaction_SinkMissesWalclockTombstone(t *testing.T) {
	f := newPipelineFixture(t)
	createCompactedTopic(f.readerFixture, "public.items", deleteRetention)
	createCompactedTopic(f.readerFixture, "public.counters", deleteRetention)
	f.sourceDatabase.Exec(t, `CREATE TABLE items (id int PRIMARY KEY, n int); INSERT INTO items VALUES (1, 0), (2, 0);
		CREATE TABLE counters (id int PRIMARY KEY, n int); INSERT INTO counters VALUES (1, 0)`)
	f.startSource()
	const selectIDs = "SELECT id FROM items ORDER BY id"
	itemsSink := f.newSink("_items", settings{"topics": f.getTopic("public.items")}).start()
	archiveSink := f.newSink("_archive", settings{"topics": f.getTopic("public.items"), "delete.enabled": "false"}).
		start()
	countersSink := f.newSink("_counters", settings{"topics": f.getTopic("public.counters")}).start()
	itemsSink.waitUntilRows(selectIDs, "1 2")
	archiveSink.waitUntilRows(selectIDs, "1 2")
	countersSink.waitUntilRows("SELECT n FROM counters", "0")
	for _, sink := range []*sinkFixture{itemsSink, archiveSink, countersSink} {
		sink.process.Stop()
	}

	f.sourceDatabase.Exec(t, "DELETE FROM items WHERE id = 1")
	waitUntilCompacted(f.readerFixture, "public.items", 0, func() {
		f.sourceDatabase.Exec(t, "UPDATE counters SET n = n + 1; UPDATE items SET n = n + 1")
	})
	itemsSink.assertFailure("run", string(errs.KafkaTombstonesMissed), "delete.retention.ms=4000", snapshotCommand)

	// These sinks have missed no delete that they would apply.
	itemVersion := f.sourceDatabase.QueryValue(t, "SELECT n FROM items")
	countersSink.start().waitUntilRows("SELECT n FROM counters",
		f.sourceDatabase.QueryValue(t, "SELECT n FROM counters"))
	archiveSink.start().waitUntilRows("SELECT n FROM items ORDER BY id", "0 "+itemVersion)
	newSink := f.newSink("_new", settings{"topics": f.getTopic("public.items")}).start()
	newSink.waitUntilRows("SELECT id, n FROM items", "2 "+itemVersion)

	f.requestSnapshot("items", 1)
	itemsSink.start().waitUntilRows(selectIDs, "2")
}

func TestCompaction_SinkMissesExternalTombstone(t *testing.T) {
	f := newPipelineFixture(t)
	createCompactedTopic(f.readerFixture, "items", deleteRetention)
	f.produceExternal("items", 1, 2)
	const selectIDs = "SELECT id FROM items ORDER BY id"
	sink := f.newSink("", settings{
		"topics": f.getTopic("items"), "collection.name.format": "items",
		"insert.mode": "upsert", "primary.key.mode": "record_key",
		"key.converter.schemas.enable": "false", "value.converter.schemas.enable": "false",
	}).start()
	sink.waitUntilRows(selectIDs, "1 2")
	sink.process.Stop()

	produceKeyed(f.readerFixture, "items", 1, true, time.Now())
	waitUntilCompacted(f.readerFixture, "items", 0, func() { f.produceExternal("items", 3) })
	sink.assertFailure("run", string(errs.KafkaTombstonesMissed), "empty the topic's target table", "another name")

	sink.target.Exec(t, "TRUNCATE items")
	sink.settings["name"] += "_2"
	sink.start().waitUntilRows(selectIDs, "2 3")
}

func TestCompaction_RetentionRaisedAfterLoss(t *testing.T) {
	for name, isByKey := range map[string]bool{"transaction": false, "key": true} {
		t.Run(name, func(t *testing.T) {
			f := newReaderFixture(t)
			f.config.ByKey = isByKey
			createCompactedTopic(f, "a", time.Second)
			f.publish("c a 1")
			f.assertRecords("c a 1")
			f.publish("d a 1, tombstone a 1")
			waitUntilCompacted(f, "a", 0, func() { f.publish("c a 2") })
			raised := []kadm.AlterConfig{{Name: "delete.retention.ms", Value: new("86400000")}}
			_, err := f.kafka.Admin.AlterTopicConfigs(t.Context(), raised, f.getTopic("a"))
			servers.Must(t, err)
			f.assertFatalError(errs.KafkaTombstonesMissed, "delete.retention.ms=1000", snapshotCommand)

			f.config.ByKey = false
			f.publish("B a", "r a 2, E a")
			delivered, err := f.readToEnd()
			if err != nil || delivered[len(delivered)-1] != "E a" {
				t.Fatal(delivered, err)
			}
		})
	}
}

func TestCompaction_StopWithinRetention(t *testing.T) {
	longAgo := time.Now().Add(-48 * time.Hour)
	for name, test := range map[string]struct {
		timestamp      time.Time
		hasStoredTimes bool
	}{
		"old record timestamps":    {longAgo, true},
		"checkpoint without times": {time.Now(), false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newReaderFixture(t)
			createCompactedTopic(f, "a", time.Hour)
			produceKeyed(f, "a", 1, false, test.timestamp)
			f.assertRecords("- a 1")
			if !test.hasStoredTimes {
				f.checkpoint = envelope.Checkpoint{}
				commitConnectOffset(f, "a", 1)
			}
			supersededOffset := produceKeyed(f, "a", 2, false, test.timestamp)
			timestamp := test.timestamp
			servers.WaitUntil(t, func() error {
				timestamp = timestamp.Add(time.Second) // segments roll by record timestamps
				produceKeyed(f, "a", 2, false, timestamp)
				if f.kafka.Read(t, f.getTopic("a"))[1].Offset == supersededOffset {
					return fmt.Errorf("offset %d has not been compacted", supersededOffset)
				}
				return nil
			})
			delivered, err := f.readToEnd()
			if err != nil || !slices.Equal(slices.Compact(delivered), []string{"- a 2"}) {
				t.Fatal(delivered, err)
			}
		})
	}
}

func TestCompaction_LongStopWithoutHoles(t *testing.T) {
	f := newReaderFixture(t)
	createCompactedTopic(f, "external", time.Millisecond)
	createCompactedTopic(f, "a", time.Millisecond)
	f.produceExternal("external", 1)
	f.assertRecords("- external 1")
	f.produceExternal("external", 2)
	f.assertRecords("- external 2")
	f.publish("c a 1")
	f.assertRecords("c a 1")
	f.publish("c a 2", "c a 3")
	f.assertRecords("c a 2, c a 3")
}

func TestCompaction_SnapshotRecoversExternalTombstone(t *testing.T) {
	f := newReaderFixture(t)
	createCompactedTopic(f, "a", time.Second)
	f.produceExternal("a", 1)
	f.assertRecords("- a 1")
	produceKeyed(f, "a", 1, true, time.Now())
	waitUntilCompacted(f, "a", 0, func() { f.produceExternal("a", 2) })
	f.publish("c a 3") // walclock has taken over from the other producer
	f.assertFatalError(errs.KafkaTombstonesMissed, snapshotCommand)
	f.publish("B a", "r a 4, E a")
	delivered, err := f.readToEnd()
	if err != nil || !slices.Equal(delivered[len(delivered)-3:], []string{"B a", "r a 4", "E a"}) {
		t.Fatal(delivered, err)
	}
}
