package reader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/errs"
)

var logPartition = topicPartition{Topic: wire.CommitLogTopic("shop")}

// fakeCluster implements [clusterReader] in memory, for one commit log.
type fakeCluster struct {
	starts, ends partitionOffsets
	entries      []logEntry
	tables       []envelope.TableTopics
}

func (c *fakeCluster) listOffsets(
	_ context.Context, query offsetQuery, partitions ...topicPartition,
) (partitionOffsets, error) {
	offsets := maps.Clone(c.ends)
	if query == logStartOffset {
		offsets = maps.Clone(c.starts)
	}
	maps.DeleteFunc(offsets, func(id topicPartition, _ kafkaOffset) bool { return !slices.Contains(partitions, id) })
	return offsets, nil
}

func (c *fakeCluster) scanLog(
	_ context.Context, _ *commitLog, start kafkaOffset, visit entryVisitor,
) (kafkaOffset, error) {
	for _, entry := range c.entries {
		if entry.offset < max(start, c.starts[logPartition]) {
			continue
		}
		if err := visit(&entry); err != nil {
			return entry.offset, err
		}
	}
	return c.ends[logPartition], nil
}

func (c *fakeCluster) readTableTopics(context.Context, *commitLog) ([]envelope.TableTopics, error) {
	return slices.Clone(c.tables), nil
}

func (c *fakeCluster) discoverTopics(context.Context) error { return nil }

func (c *fakeCluster) listTopics() (topics []string) {
	for id := range c.starts {
		topics = append(topics, id.Topic)
	}
	return topics
}

// recoveryFixture is a sink of the topics orders and items. It has read the log and orders up to offset 10 of 100.
// The topic items does not exist.
type recoveryFixture struct {
	t        *testing.T
	cluster  *fakeCluster
	recovery *gapRecovery
	log      *commitLog
	orders   *partition
}

func newRecoveryFixture(t *testing.T) *recoveryFixture {
	cluster := &fakeCluster{
		starts: partitionOffsets{logPartition: 0, ordersPartition: 0},
		ends:   partitionOffsets{logPartition: 100, ordersPartition: 100},
		tables: []envelope.TableTopics{{Topic: "orders"}, {Topic: "items"}, {Topic: "unsubscribed"}},
	}
	log := newCommitLog(logPartition.Topic, currentID,
		&logCheckpoint{TopicID: currentID.String(), NextOffset: 10, HasDelivered: true})
	orders, err := newPartition(ordersPartition, currentID,
		partitionCheckpoint{TopicID: currentID.String(), NextOffset: 10, LogID: currentID.String()}, readAllLogs)
	if err != nil {
		t.Fatal(err)
	}
	subscription := newSubscription(&Config{Topics: []string{"orders", "items"}}, nil)
	offsets := newOffsetTracker(nil)
	registry := newTopicRegistry(nil, subscription, offsets)
	registry.logs = []*commitLog{log}
	registry.partitions[ordersPartition] = orders
	snapshots := &snapshotFinder{
		cluster: cluster, subscription: subscription, offsets: offsets, decoder: wire.NewDecoder(converter.Formats{}),
	}
	recovery := &gapRecovery{
		cluster: cluster, subscription: subscription, registry: registry, offsets: offsets, snapshots: snapshots,
	}
	return &recoveryFixture{t: t, cluster: cluster, recovery: recovery, log: log, orders: orders}
}

// addSnapshot appends a log entry at logOffset in which the snapshot of table, published to topic, begins.
func (f *recoveryFixture) addSnapshot(table, topic string, logOffset kafkaOffset) {
	schema := &envelope.RecordSchema{
		Topic: topic,
		Value: &envelope.Schema{Kind: envelope.Struct, Type: envelope.TypeStruct},
		Table: &envelope.Table{Schema: "public", Name: table},
	}
	position := envelope.Position{LSN: envelope.LSN(logOffset)}
	record := &envelope.Record{Op: envelope.ControlSnapshotBegin, Schema: schema, Position: position}
	event, err := wire.NewEncoder(converter.Formats{}, logPartition.Topic).EncodeControlEvent(record)
	if err != nil {
		f.t.Fatal(err)
	}
	f.cluster.entries = append(f.cluster.entries, logEntry{
		offset: logOffset, controlEvents: []wire.ControlEvent{event},
	})
}

// recoveryCase is a loss, and its expected outcome: an error code, or else the offset until which the log recovers.
type recoveryCase struct {
	setUp                 func(*recoveryFixture)
	expectedCode          errs.Code
	expectedRecoveryUntil kafkaOffset
}

func runRecoveryCases(t *testing.T, runRecovery func(*recoveryFixture) error, cases map[string]recoveryCase) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			f := newRecoveryFixture(t)
			if test.setUp != nil {
				test.setUp(f)
			}
			err := runRecovery(f)
			if errs.CodeOf(err) != test.expectedCode || (err == nil) != (test.expectedCode == "") {
				t.Fatalf("got error %v, expected code %q", err, test.expectedCode)
			}
			if actual := f.log.checkpoint.RecoveringUntilOffset; err == nil && actual != test.expectedRecoveryUntil {
				t.Errorf("recovering until offset %d, expected %d", actual, test.expectedRecoveryUntil)
			}
		})
	}
}

func TestGapRecovery_LostRange(t *testing.T) {
	runRecoveryCases(t, func(f *recoveryFixture) error {
		return f.recovery.recoverRange(t.Context(), f.log, &logEntry{offset: 20}, ordersPartition, "expired")
	}, map[string]recoveryCase{
		"no snapshot":    {nil, errs.KafkaRecordsLost, 0},
		"later snapshot": {func(f *recoveryFixture) { f.addSnapshot("orders", "orders", 21) }, "", 22},
		"in the same entry": {
			func(f *recoveryFixture) { f.addSnapshot("orders", "orders", 20) }, errs.KafkaRecordsLost, 0,
		},
		"of another topic": {
			func(f *recoveryFixture) { f.addSnapshot("items", "items", 30) }, errs.KafkaRecordsLost, 0,
		},
		"one of two tables in the topic": {func(f *recoveryFixture) {
			f.addSnapshot("returns", "orders", 15)
			f.addSnapshot("orders", "orders", 30)
		}, errs.KafkaRecordsLost, 0},
		"both tables in the topic": {func(f *recoveryFixture) {
			f.addSnapshot("orders", "orders", 30)
			f.addSnapshot("returns", "orders", 40)
			f.addSnapshot("orders", "orders", 50)
		}, "", 41},
	})
}

func TestGapRecovery_LostLogEntries(t *testing.T) {
	runRecoveryCases(t, func(f *recoveryFixture) error {
		f.cluster.starts[logPartition] = 20
		return f.recovery.recoverLog(t.Context(), f.log)
	}, map[string]recoveryCase{
		"no snapshot":           {nil, errs.KafkaCommitLogGap, 0},
		"snapshot of any table": {func(f *recoveryFixture) { f.addSnapshot("items", "items", 30) }, "", 31},
		"unrelated log":         {func(f *recoveryFixture) { f.log.checkpoint.HasDelivered = false }, "", 0},
		"another table's records expired too": {func(f *recoveryFixture) {
			f.cluster.starts[ordersPartition] = 12
			f.addSnapshot("items", "items", 30)
		}, errs.KafkaCommitLogGap, 0},
		"only a transaction marker expired too": {func(f *recoveryFixture) {
			f.cluster.starts[ordersPartition] = 11
			f.addSnapshot("items", "items", 30)
		}, "", 31},
		"truncated": {func(f *recoveryFixture) { f.log.cursor.offset = 101 }, errs.KafkaPartitionTruncated, 0},
		"recreated": {func(f *recoveryFixture) {
			f.log.state = logRecreated
			f.log.cursor.offset = 20
		}, errs.KafkaCommitLogGap, 0},
	})
}

func TestGapRecovery_PartitionOutOfRange(t *testing.T) {
	runRecoveryCases(t, func(f *recoveryFixture) error {
		f.cluster.starts[ordersPartition] = 20
		err := f.recovery.recoverPartition(t.Context(), f.orders)
		if err == nil && f.orders.checkpoint.NextOffset != 20 {
			return fmt.Errorf("resumed at offset %d, expected 20", f.orders.checkpoint.NextOffset)
		}
		return err
	}, map[string]recoveryCase{
		"left to the commit log": {nil, "", 0},
		"external records": {
			func(f *recoveryFixture) { f.orders.checkpoint.LogID = "" }, errs.KafkaRecordsLost, 0,
		},
		"external records with a snapshot": {func(f *recoveryFixture) {
			f.orders.checkpoint.LogID = ""
			f.addSnapshot("orders", "orders", 30)
		}, "", 31},
		"group member with a snapshot": {func(f *recoveryFixture) {
			f.recovery.subscription.mode = readAsGroupMember
			f.orders.checkpoint.LogID = ""
			f.addSnapshot("orders", "orders", 30)
		}, errs.KafkaRecordsLost, 0},
		"truncated": {func(f *recoveryFixture) { f.orders.cursor.offset = 101 }, errs.KafkaPartitionTruncated, 0},
	})
}

func TestGapRecovery_OrphanRecord(t *testing.T) {
	runRecoveryCases(t, func(f *recoveryFixture) error {
		orphan := orphanRecord{logPartition.Topic, f.orders, envelope.Position{LSN: 25}, maxOffset}
		err := f.recovery.recoverOrphan(t.Context(), f.recovery.filterOrphan(orphan))
		if err == nil && f.recovery.filterOrphan(orphan) != nil {
			return errors.New("the record is still an orphan after recovery")
		}
		return err
	}, map[string]recoveryCase{
		"earlier snapshot": {
			func(f *recoveryFixture) { f.addSnapshot("orders", "orders", 20) }, errs.KafkaCommitLogGap, 0,
		},
		"later snapshot": {func(f *recoveryFixture) { f.addSnapshot("orders", "orders", 30) }, "", 31},
		"no log": {
			func(f *recoveryFixture) { f.recovery.registry.logs = nil }, errs.KafkaCommitLogMissing, 0,
		},
	})
}

func TestGapRecovery_MissingTopicOfNewSink(t *testing.T) {
	runRecoveryCases(t, func(f *recoveryFixture) error {
		*f.log = *newCommitLog(logPartition.Topic, currentID, nil)
		return f.recovery.checkMissingTopics(t.Context())
	}, map[string]recoveryCase{
		"complete log":    {nil, "", 0},
		"expired entries": {func(f *recoveryFixture) { f.cluster.starts[logPartition] = 5 }, errs.KafkaRecordsLost, 0},
		"expired entries with a snapshot": {func(f *recoveryFixture) {
			f.cluster.starts[logPartition] = 5
			f.addSnapshot("items", "items", 7)
		}, "", 8},
	})
}

func TestGapRecovery_MissingTopicSubscribedLater(t *testing.T) {
	items := topicPartition{Topic: "items"}
	expireReadEntries := func(f *recoveryFixture) { f.cluster.starts[logPartition] = 5 }
	listItemsAt := func(logOffset kafkaOffset) func(*recoveryFixture) {
		return func(f *recoveryFixture) {
			f.cluster.entries = []logEntry{{offset: logOffset, ranges: []recordRange{{partition: items}}}}
		}
	}
	runRecoveryCases(t, func(f *recoveryFixture) error {
		f.log.checkpoint.SubscriptionDigest = cmp.Or(f.log.checkpoint.SubscriptionDigest, "previous")
		err := f.recovery.checkMissingTopics(t.Context())
		if (err == nil) != (f.log.checkpoint.SubscriptionDigest == f.recovery.subscription.digest) {
			return errors.New("the digest must be updated if and only if the check passes")
		}
		return err
	}, map[string]recoveryCase{
		"never listed":             {nil, "", 0},
		"listed in a read entry":   {listItemsAt(3), errs.KafkaRecordsLost, 0},
		"listed in a future entry": {listItemsAt(10), "", 0},
		"expired entries":          {expireReadEntries, errs.KafkaRecordsLost, 0},
		"skipped snapshot": {func(f *recoveryFixture) {
			expireReadEntries(f)
			f.addSnapshot("items", "items", 9)
		}, errs.KafkaRecordsLost, 0},
		"unread snapshot": {func(f *recoveryFixture) {
			expireReadEntries(f)
			f.addSnapshot("items", "items", 10)
		}, "", 11},
		"applied snapshot": {func(f *recoveryFixture) {
			expireReadEntries(f)
			f.log.snapshots = []snapshotCheckpoint{{Topic: "items", LogOffset: 2}}
		}, "", 0},
		"read before its deletion": {func(f *recoveryFixture) {
			expireReadEntries(f)
			f.recovery.offsets.stored[formatPartitionEntryName(items)] = `{"version":1}`
		}, "", 0},
		"unchanged subscription": {func(f *recoveryFixture) {
			expireReadEntries(f)
			f.log.checkpoint.SubscriptionDigest = f.recovery.subscription.digest
		}, "", 0},
	})
}
