package reading

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

func TestNewSink_RecordsAndLogEntriesExpired(t *testing.T) {
	f := newPipelineFixture(t)
	f.sourceDatabase.Exec(t, `CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1), (2);
		CREATE TABLE notes (id int PRIMARY KEY); INSERT INTO notes VALUES (7);
		CREATE TABLE obsolete (id int PRIMARY KEY); INSERT INTO obsolete VALUES (1);
		CREATE TABLE unused (id int PRIMARY KEY)`)
	// The released source stores no topics, so the upgraded one must add them for tables that do not change.
	released := servers.StartRelease(t, "eb7847c", "run", f.workerFile, f.sourceFile)
	topics := []string{f.getTopic("public.items"), f.getTopic("public.notes"), f.getTopic("public.obsolete")}
	f.kafka.WaitForRecords(t, 4, topics...)
	released.Stop()
	f.sourceDatabase.Exec(t, "DROP TABLE obsolete; INSERT INTO notes VALUES (8)")
	source := f.startSource()
	f.kafka.WaitForRecords(t, 5, topics...)
	source.Stop()
	f.kafka.CreateTopic(t, f.getTopic("external"), 1)
	f.produceExternal("external", 1)
	f.expireRecords(append(topics, f.getTopic("external"), f.getLogTopic())...)

	patternSink := f.newSink("_pattern", settings{"topics.regex": f.connector + `\..*`})
	patternSink.assertFailure("run", f.getTopic("public.items"), "expired", snapshotCommand)
	f.startSource()
	f.requestSnapshot("items", 2)
	patternSink.assertFailure("run", f.getTopic("public.notes"), "expired", snapshotCommand)
	logSink := f.newSink("_log", settings{"walclock.log": f.connector})
	logSink.assertFailure("run", f.getTopic("public.notes"), "expired", snapshotCommand)
	itemsSink := f.newSink("_items", settings{"topics": f.getTopic("public.items")}).start()
	itemsSink.waitUntilRows("SELECT id FROM items ORDER BY id", "1 2")

	// A table without a topic may have had one that was deleted.
	f.requestSnapshot("notes", 2)
	patternSink.assertFailure("run", f.getTopic("public.unused"), "does not exist", snapshotCommand)
	logSink.assertFailure("run", f.getTopic("public.unused"), "does not exist", snapshotCommand)
	f.requestEmptySnapshot("unused")
	const selectIDs = "SELECT id FROM items UNION ALL SELECT id FROM notes ORDER BY 1"
	patternSink.start().waitUntilRows(selectIDs, "1 2 7 8")
	logSink.start().waitUntilRows(selectIDs, "1 2 7 8")

	// A topic that is subscribed after the sink has passed its snapshot needs another one.
	f.sourceDatabase.Exec(t, "INSERT INTO items VALUES (3)")
	itemsSink.waitUntilRows("SELECT id FROM items ORDER BY id", "1 2 3")
	itemsSink.process.Stop()
	f.expireRecords(f.getTopic("public.notes"))
	itemsSink.settings["topics"] += "," + f.getTopic("public.notes")
	itemsSink.assertFailure("run", f.getTopic("public.notes"), "expired", snapshotCommand)
	f.requestSnapshot("notes", 2)
	itemsSink.start().waitUntilRows(selectIDs, "1 2 3 7 8")
}

func TestNewSink_RoutedTableExpired(t *testing.T) {
	f := newPipelineFixture(t)
	f.sourceDatabase.Exec(t, `CREATE TABLE items (id int, day date, PRIMARY KEY (id, day));
		INSERT INTO items VALUES (1, '2026-03-01')`)
	f.sourceFile = servers.WriteTempProperties(t, f.sourceDatabase.SourceConfig(f.connector), settings{
		"transforms": "day", "transforms.day.type": "TimestampRouter", "transforms.day.timestamp.field": "day",
	})
	f.startSource()
	topic := f.getTopic("public.items-20260301")
	f.kafka.WaitForRecords(t, 1, topic)
	f.expireRecords(topic, f.getLogTopic())

	sink := f.newSink("_sink", settings{"topics.regex": f.connector + `\..*`})
	sink.assertFailure("run", topic, "expired", snapshotCommand)
	sink.settings["walclock.consistency"] = "key"
	sink.assertFailure("run", topic, "remove walclock.consistency=key", snapshotCommand)
	delete(sink.settings, "walclock.consistency")
	command := servers.RunWalclock(t, "snapshot", f.workerFile, f.sourceFile)
	if command.Wait() != 0 {
		t.Fatal(command.Output())
	}
	f.kafka.WaitForRecords(t, 1, topic)
	sink.start().waitUntilRows("SELECT id FROM items", "1")
}

// requestEmptySnapshot runs `walclock snapshot` for a table without rows, and waits until the commit log names it.
func (f *pipelineFixture) requestEmptySnapshot(table string) {
	f.t.Helper()
	command := servers.RunWalclock(f.t, "snapshot", f.workerFile, f.sourceFile, "--table", "public."+table)
	if command.Wait() != 0 {
		f.t.Fatal(command.Output())
	}
	namesTopic := func(entry *kgo.Record) bool {
		return bytes.Contains(entry.Value, []byte(f.getTopic("public."+table)))
	}
	servers.WaitUntil(f.t, func() error {
		if !slices.ContainsFunc(f.kafka.Read(f.t, f.getLogTopic()), namesTopic) {
			return fmt.Errorf("the snapshot of %s has not been published", table)
		}
		return nil
	})
}

func TestNewSink_TopicDeletedAndLogEntriesExpired(t *testing.T) {
	f := newPipelineFixture(t)
	f.sourceDatabase.Exec(t, "CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1), (2)")
	source := f.startSource()
	topic := f.getTopic("public.items")
	f.kafka.WaitForRecords(t, 2, topic)
	source.Stop()
	f.deleteTopics(topic)
	f.expireRecords(f.getLogTopic())

	sink := f.newSink("_sink", settings{"topics": topic})
	sink.assertFailure("run", topic, "does not exist", snapshotCommand)
	sink.assertFailure("run", topic, "does not exist", snapshotCommand) // the first failure stored no checkpoint
	command := servers.RunWalclock(t, "snapshot", f.workerFile, f.sourceFile)
	if command.Wait() != 0 {
		t.Fatal(command.Output())
	}
	f.startSource()
	f.kafka.WaitForRecords(t, 2, topic)
	sink.start().waitUntilRows("SELECT id FROM items ORDER BY id", "1 2")
}

func TestLaterSubscription_TopicDeleted(t *testing.T) {
	for key, isLogExpired := range map[string]bool{"topics": false, "topics.regex": true} {
		t.Run(key, func(t *testing.T) {
			f := newPipelineFixture(t)
			separator := map[string]string{"topics": ",", "topics.regex": "|"}[key]
			f.sourceDatabase.Exec(t, `CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1);
				CREATE TABLE notes (id int PRIMARY KEY); INSERT INTO notes VALUES (7), (8);
				CREATE TABLE unused (id int PRIMARY KEY)`)
			source := f.startSource()
			notesTopic := f.getTopic("public.notes")
			f.kafka.WaitForRecords(t, 2, notesTopic)
			// The released sink stores no subscription digest. The topic of the table unused never exists.
			sink := f.newSink("_sink", settings{
				key: f.getTopic("public.items") + separator + f.getTopic("public.unused"),
			})
			sink.process = servers.StartRelease(t, "eb7847c", sink.getArguments("run")...)
			f.sourceDatabase.Exec(t, "INSERT INTO items VALUES (2)")
			sink.waitUntilRows("SELECT id FROM items ORDER BY id", "1 2")
			sink.process.Stop()
			f.sourceDatabase.Exec(t, "INSERT INTO items VALUES (3)")
			sink.start().waitUntilRows("SELECT id FROM items ORDER BY id", "1 2 3")
			sink.process.Stop()
			source.Stop()
			f.deleteTopics(notesTopic)
			if isLogExpired {
				f.expireRecords(f.getLogTopic())
			}

			sink.settings[key] += separator + notesTopic
			for range 2 { // the first failure must not store the new subscription
				sink.assertFailure("run", string(errs.KafkaRecordsLost), notesTopic+" does not exist", snapshotCommand)
			}
			command := servers.RunWalclock(t, "snapshot", f.workerFile, f.sourceFile, "--table", "public.notes")
			if command.Wait() != 0 {
				t.Fatal(command.Output())
			}
			f.startSource()
			f.kafka.WaitForRecords(t, 2, notesTopic)
			sink.start().waitUntilRows("SELECT id FROM items UNION ALL SELECT id FROM notes ORDER BY 1", "1 2 3 7 8")
		})
	}
}
