package reading

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

const snapshotCommand = "walclock snapshot"

func TestGapRecovery_ExpiredRecordsRequireSnapshot(t *testing.T) {
	f := newReaderFixture(t)
	f.publish("B a, r a 1, E a, c b 1")
	f.assertRecords("B a, r a 1, E a, c b 1")
	f.publish("c a 2")
	f.expireRecords(f.getTopic("a"))
	f.publish("u a 2")
	f.assertFatalError(errs.KafkaRecordsLost, f.getTopic("a"), "expire", snapshotCommand)
	f.publish("B b, r b 1, E b")
	f.assertFatalError(errs.KafkaRecordsLost, f.getTopic("a"), snapshotCommand)
	f.publish("B a", "r a 1, r a 2, E a")
	f.assertRecords("u a 2?, B b, r b 1?, E b, B a, r a 1, r a 2, E a")
}

func TestGapRecovery_SnapshotOfAnotherTable(t *testing.T) {
	f := newReaderFixture(t)
	f.publish("B a-1, E a-1, B old_a-1, E old_a-1")
	f.assertRecords("B a-1, E a-1, B old_a-1, E old_a-1")
	f.publish("c old_a-1 1")
	f.expireRecords(f.getTopic("old_a-1"))
	f.publish("B a-2, E a-2")
	f.assertFatalError(errs.KafkaRecordsLost, f.getTopic("old_a-1"), snapshotCommand)
	f.publish("B old_a-2", "r old_a-2 1, E old_a-2")
	f.assertRecords("B a-2, E a-2, B old_a-2, r old_a-2 1, E old_a-2")
}

func TestGapRecovery_SinkAddedAfterExpiry(t *testing.T) {
	for name, isLogExpired := range map[string]bool{"records": false, "records and log": true} {
		t.Run(name, func(t *testing.T) {
			f := newReaderFixture(t)
			f.publish("B a-1, r a-1 1, E a-1")
			f.expireRecords(f.getTopic("a-1"))
			expectedCode := errs.KafkaRecordsLost
			if isLogExpired {
				expectedCode = errs.KafkaCommitLogGap
				f.expireRecords(f.getLogTopic())
			}
			f.publish("u a-2 1")
			f.assertFatalError(expectedCode, snapshotCommand)
			f.publish("B a-3", "r a-3 1, E a-3")
			f.assertRecords(map[bool]string{false: "B a-1, "}[isLogExpired] + "u a-2 1?, B a-3, r a-3 1, E a-3")
			f.publish("u a-4 1")
			f.assertRecords("u a-4 1")
		})
	}
}

func TestGapRecovery_IncompleteSnapshotEndSkippedAfterRestart(t *testing.T) {
	f := newReaderFixture(t)
	f.publish("B a, r a 1")
	f.expireRecords(f.getTopic("a"))
	f.publish("c b 1, ...", "c b 2", "E a", "B a", "r a 1, E a") // a split transaction starts a batch of its own
	stopped := errors.New("stopped after the first records")
	err := f.newSource()(t.Context(), f.cloneCheckpoint(), func(b *envelope.Batch) error {
		if err := f.applyBatch(b); err != nil || len(f.delivered) == 0 {
			return err
		}
		return stopped
	})
	if !errors.Is(err, stopped) {
		t.Fatal(err)
	}
	f.assertRecords("c b 1?, c b 2?, B a, r a 1, E a")
}

func TestGapRecovery_NewSinkOfExpiredLog(t *testing.T) {
	f := newReaderFixture(t)
	f.config.CommitLogTopic = f.getLogTopic()
	f.config.Pattern = nil
	f.publish("B a, r a 1, E a")
	f.expireRecords(f.getTopic("a"), f.getLogTopic())
	f.assertFatalError(errs.KafkaCommitLogGap, f.getLogTopic(), snapshotCommand)
	f.publish("B a", "r a 1, E a")
	f.assertRecords("B a, r a 1, E a")
}

func TestGapRecovery_ExpiryAfterRead(t *testing.T) {
	f := newReaderFixture(t)
	f.kafka.CreateTopic(t, f.getTopic("other"), 1)
	f.produceExternal("other", 1)
	f.assertRecords("- other 1")
	f.publish("c a 1, c b 1")
	f.assertRecords("c a 1, c b 1")
	f.expireRecords(f.getTopic("a"), f.getTopic("other"), f.getLogTopic())
	f.deleteTopics(f.getTopic("b"))
	f.assertRecords("")
	f.publish("c a 2, c b 2")
	f.assertRecords("c a 2, c b 2")
}

func TestGapRecovery_ExpiredLogEntriesRequireSnapshot(t *testing.T) {
	f := newReaderFixture(t)
	f.publish("c a 1, c b 1")
	f.assertRecords("c a 1, c b 1")
	f.publish("T a, c a 2, c b 2")
	f.expireRecords(f.getLogTopic(), f.getTopic("b"))
	f.assertFatalError(errs.KafkaCommitLogGap, f.getLogTopic(), snapshotCommand)
	f.publish("B a", "r a 2, E a")
	f.assertFatalError(errs.KafkaCommitLogGap, f.getTopic("b"), snapshotCommand)
	f.publish("B b", "r b 1, r b 2, E b")
	f.assertRecords("B a, r a 2?, E a, B b, r b 1, r b 2, E b")
}

func TestGapRecovery_UnrelatedLogExpired(t *testing.T) {
	f := newReaderFixture(t)
	f.config.Topics = []string{f.getTopic("a")}
	f.config.Pattern = nil
	f.publish("c a 1")
	f.connector += "-other"
	f.publish("c b 1")
	f.assertRecords("c a 1")
	f.publish("c b 2")
	f.expireRecords(f.getLogTopic())
	f.assertRecords("")
}

func TestGapRecovery_TopicRecreatedBeforeRead(t *testing.T) {
	for name, laterEvents := range map[string]string{
		"missing": "c b 1", "shorter": "c a 4", "longer": "c a 4, c a 5, c a 6, c a 7, c a 8, c a 9",
	} {
		t.Run(name, func(t *testing.T) {
			f := newReaderFixture(t)
			f.publish("c a 1")
			f.assertRecords("c a 1")
			f.publish("c a 2, c a 3")
			f.deleteTopics(f.getTopic("a"))
			f.publish(laterEvents)
			expectedCode := errs.KafkaCommitLogGap // the new topic's records precede the listed range
			if name == "missing" {
				expectedCode = errs.KafkaRecordsLost
			}
			f.assertFatalError(expectedCode, f.getTopic("a"), snapshotCommand)
			f.publish("B a", "r a 1, E a")
			delivered, err := f.readToEnd()
			if n := len(delivered); err != nil || n < 3 || delivered[n-2] != "r a 1" {
				t.Fatal(delivered, err)
			}
			f.assertRecords("")
		})
	}
}

func TestGapRecovery_LogRecreated(t *testing.T) {
	f := newReaderFixture(t)
	f.publish("c a 1", "c a 2")
	f.assertRecords("c a 1, c a 2")
	f.deleteTopics(f.getTopic("a"), f.getLogTopic())
	f.publish("c a 3")
	f.assertFatalError(errs.KafkaCommitLogGap, f.getLogTopic(), snapshotCommand)
	f.publish("B a", "r a 3, E a")
	f.assertRecords("c a 3?, B a, r a 3, E a")
}

func TestGapRecovery_LogDeleted(t *testing.T) {
	f := newReaderFixture(t)
	f.publish("c a 1")
	f.deleteTopics(f.getLogTopic())
	f.assertFatalError(errs.KafkaCommitLogMissing, f.getLogTopic())
}

func TestGapRecovery_TopicSubscribedLater(t *testing.T) {
	f := newReaderFixture(t)
	f.config.Topics = []string{f.getTopic("a")}
	f.config.Pattern = nil
	f.publish("B b, r b 1, E b, c a 1")
	f.assertRecords("c a 1")
	f.config.Topics = append(f.config.Topics, f.getTopic("b"))
	f.assertFatalError(errs.KafkaCommitLogGap, f.getTopic("b"), snapshotCommand)
	f.publish("B b", "r b 1, E b")
	f.assertRecords("B b, r b 1, E b")
}

func TestGapRecovery_SeveralTopicsSubscribedLater(t *testing.T) {
	f := newReaderFixture(t)
	f.config.Topics = []string{f.getTopic("a")}
	f.config.Pattern = nil
	f.publish("c a 1, c b 1, c c 1")
	f.assertRecords("c a 1")
	f.config.Topics = append(f.config.Topics, f.getTopic("b"), f.getTopic("c"))
	f.publish("u b 1", "B b, r b 1, E b", "u c 1", "B c", "r c 1, E c")
	f.assertRecords("u b 1?, B b, r b 1?, E b, u c 1?, B c, r c 1, E c")
}

func TestGapRecovery_ExternalRecordsLost(t *testing.T) {
	f := newReaderFixture(t)
	f.kafka.CreateTopic(t, f.getTopic("a"), 1)
	f.produceExternal("a", 1)
	f.expireRecords(f.getTopic("a"))
	f.assertRecords("")
	f.produceExternal("a", 2, 3)
	f.expireRecords(f.getTopic("a"))
	f.assertFatalError(errs.KafkaRecordsLost, "offsets 1 to 2", "expired", "another name")
	f.deleteTopics(f.getTopic("a"))
	f.kafka.CreateTopic(t, f.getTopic("a"), 1)
	f.produceExternal("a", 4, 5, 6, 7)
	f.assertFatalError(errs.KafkaRecordsLost, "recreated", "another name")
}

func commitConnectOffset(f *readerFixture, name string, offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(f.getTopic(name), 0, offset, -1)
	servers.WaitUntil(f.t, func() error {
		return f.kafka.Admin.CommitAllOffsets(f.t.Context(), "connect-"+f.config.Name, offsets)
	})
}

func TestTakeover_ResumesAtConnectOffsets(t *testing.T) {
	f := newReaderFixture(t)
	f.kafka.CreateTopic(t, f.getTopic("a"), 1)
	f.produceExternal("a", 1, 2, 3)
	f.publish("c a 4")
	commitConnectOffset(f, "a", 2)
	f.assertRecords("- a 3, c a 4")
	commitConnectOffset(f, "a", 1)
	f.assertRecords("")
}

func TestTakeover_SkipsAppliedControlEvents(t *testing.T) {
	f := newReaderFixture(t)
	f.publish("c a 1", "T a, T b, c a 2, c a 3", "T a, c a 4")
	commitConnectOffset(f, "a", f.kafka.Read(t, f.getTopic("a"))[2].Offset)
	f.assertRecords("T b, c a 3, T a, c a 4")
}
