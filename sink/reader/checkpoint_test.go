package reader

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// assertStoredForm checks that entry is stored as expectedJSON, and that expectedJSON is parsed as entry.
func assertStoredForm[T checkpointEntry](t *testing.T, entry T, expectedJSON string) {
	t.Helper()
	changes := envelope.Checkpoint{}
	err := drainEntries(map[string]*T{"name": &entry}, changes)
	if err != nil || changes["name"] != expectedJSON {
		t.Errorf("stored %s with error %v, expected %s", changes["name"], err, expectedJSON)
	}
	parsed, _, err := parseCheckpointEntry[T](envelope.Checkpoint{"name": expectedJSON}, "name")
	if err != nil || !reflect.DeepEqual(parsed, entry) {
		t.Errorf("parsed %+v with error %v, expected %+v", parsed, err, entry)
	}
}

func TestCheckpoint_StoredJSON(t *testing.T) {
	assertStoredForm(t, logCheckpoint{
		Version: checkpointVersion, TopicID: "a", NextOffset: 2, HasDelivered: true, HasGap: true, GapEndOffset: 3,
		RecoveringUntilOffset: 4, AppliedOffsets: map[string]kafkaOffset{"t": 5}, StartedAtMs: 6,
		SubscriptionDigest: "d",
	}, `{"version":1,"id":"a","next":2,"used":true,"gap":true,"since":3,"patchy":4,"applied":{"t":5},"startedAtMs":6,`+
		`"subscription":"d"}`)
	assertStoredForm(t, partitionCheckpoint{
		Version: 1, TopicID: "a", NextOffset: 2, FloorOffset: 3, LogID: "b", CaughtUpAtMs: 4, DeleteRetentionMs: 5,
		PartitionCount: 6, CheckedLogOffsets: map[string]kafkaOffset{"b": 7},
		FirstLogOffsets: map[string]kafkaOffset{"b": 8},
	}, `{"version":1,"id":"a","next":2,"floor":3,"log":"b","caughtUpAtMs":4,"deleteRetentionMs":5,"partitions":6,`+
		`"checked":{"b":7},"listed":{"b":8}}`)
	assertStoredForm(t, snapshotCheckpoint{
		Version: 1, LogID: "a", LogOffset: 2, Position: envelope.Position{LSN: 3, Seq: 4},
		Table: "public.orders", Topic: "s.orders-1", RoutedTable: "orders",
	}, `{"version":1,"log":"a","offset":2,"position":{"lsn":3,"seq":4},"table":"public.orders","topic":"s.orders-1",`+
		`"routed":"orders"}`)
}

func TestCheckpoint_StoredNames(t *testing.T) {
	for expected, actual := range map[string]string{
		"topic:orders:3":         formatPartitionEntryName(topicPartition{Topic: "orders", Partition: 3}),
		"log:shop":               newCommitLog("shop", topicID{}, nil).entryName,
		"copy:":                  snapshotEntryPrefix,
		"_wAAAAAAAAAAAAAAAAAAAA": topicID{0xff}.String(),
		"d4cb1b8d21a51d59":       computeSubscriptionDigest(&Config{Topics: []string{"b", "a", "b"}}),
		"c1e148b5bdc8f061":       computeSubscriptionDigest(&Config{CommitLogTopic: "log", PatternText: ".*"}),
		"walclock-sink":          GroupName("sink"),
		"connect-sink":           formatConnectGroupName("sink"),
	} {
		if actual != expected {
			t.Errorf("got %q, expected %q", actual, expected)
		}
	}
}

// assertRoundTrip checks that text is either rejected with a fatal error, or can be stored and parsed again.
func assertRoundTrip[T checkpointEntry](t *testing.T, text string) {
	t.Helper()
	entry, _, err := parseCheckpointEntry[T](envelope.Checkpoint{"name": text}, "name")
	if err != nil {
		if !errs.IsFatal(err) {
			t.Fatal(err)
		}
		return
	}
	stored, _ := json.Marshal(entry)
	if _, _, err := parseCheckpointEntry[T](envelope.Checkpoint{"name": string(stored)}, "name"); err != nil {
		t.Fatalf("%s is stored again as %s: %v", text, stored, err)
	}
}

func FuzzCheckpoint_RoundTrip(f *testing.F) {
	f.Add(`{"version":1,"id":"a","next":8,"used":true,"applied":{"t":3},"checked":{"a":1},` +
		`"position":{"lsn":1,"seq":2}}`)
	f.Fuzz(func(t *testing.T, text string) {
		assertRoundTrip[logCheckpoint](t, text)
		assertRoundTrip[partitionCheckpoint](t, text)
		assertRoundTrip[snapshotCheckpoint](t, text)
	})
}
