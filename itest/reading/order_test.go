package reading

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

func TestOrdering_AcrossTopicsAndPartitions(t *testing.T) {
	f := newReaderFixture(t)
	f.partitionCount = 4
	first := "B a-1, r a-1 1, r a-1 2, r a-1 3, E a-1"
	second := "u a-2 1, c b 7, d a-1 2, tombstone a-1 2, T b, c b 8, c a-2 2"
	f.publish(first, second)
	f.assertRecords(first + ", " + second)
	f.assertRecords("")
	f.publish("u a-3 1")
	f.assertRecords("u a-3 1")
}

func TestReader_ExactlyOnceAcrossRestarts(t *testing.T) {
	f := newReaderFixture(t)
	f.partitionCount = 3
	random := rand.New(rand.NewPCG(1, 2))
	padding := strings.Repeat("x", 8<<10)
	var expected []string
	servers.Must(t, f.runPublisher(func(commit func(...string) error) (err error) {
		for i := 0; i < 60 && err == nil; i++ {
			var events []string
			for range 1 + random.IntN(100) {
				expected = append(expected, fmt.Sprintf("u a-%d %d", random.IntN(5), random.IntN(50)))
				events = append(events, expected[len(expected)-1]+" "+padding)
			}
			err = commit(events...)
		}
		return err
	}))
	crash := errors.New("crash")
	runs := 0
	for err := crash; errors.Is(err, crash); runs++ {
		before := len(f.delivered)
		err = f.newSource()(t.Context(), f.cloneCheckpoint(), func(b *envelope.Batch) error {
			if len(f.delivered) > before {
				return crash
			}
			return f.applyBatch(b)
		})
		if !errors.Is(err, crash) {
			servers.Must(t, err)
		}
	}
	if diff := cmp.Diff(expected, f.delivered); diff != "" || runs < 4 {
		t.Fatalf("after %d runs: %s", runs, diff)
	}
}

func TestSubscription_FiltersTopicsExceptRoutedTruncates(t *testing.T) {
	f := newReaderFixture(t)
	f.config.Topics = []string{f.getTopic("a-1")}
	f.config.Pattern = nil
	f.publish("B b, B a-1, c b 1, c a-1 1, c a-2 2, T b, E a-2", "T a-2")
	f.connector += "-other"
	f.publish("c c-1 1, T c-1")
	f.assertRecords("B a-1, c a-1 1, T a-2")
}

func TestSubscription_SingleCommitLog(t *testing.T) {
	f := newReaderFixture(t)
	f.config.CommitLogTopic = f.getLogTopic()
	f.config.Pattern = nil
	f.getSchema("heartbeat").Table = nil
	f.publish("B a, c a 1, c heartbeat 1")
	f.produceExternal("a", 9)
	f.publish("c b-1 2, c a 3")
	f.connector += "-other"
	f.publish("c a 4")
	f.assertRecords("B a, c a 1, c b-1 2, c a 3")
	f.assertRecords("")
}

func TestOrdering_SplitTransactionNotInterleaved(t *testing.T) {
	f := newReaderFixture(t)
	f.kafka.CreateTopic(t, f.getTopic("other"), 1)
	waitUntilDelivered := f.startSink()
	servers.Must(t, f.runPublisher(func(commit func(...string) error) error {
		servers.Must(t, errors.Join(commit("c a 1"), commit("c a 2", midTransaction)))
		waitUntilDelivered("c a 1, c a 2, ...")
		f.produceExternal("other", 1)
		servers.Must(t, commit("c a 3", midTransaction))
		waitUntilDelivered("c a 3, ...")
		return commit()
	}))
	waitUntilDelivered("- other 1")
}

func TestReader_SkipsAbortedRecords(t *testing.T) {
	f := newReaderFixture(t)
	f.publish("c a 1")
	// Enough to be sent before the transaction fails.
	abortedEvents := append(slices.Repeat([]string{"c a 666 " + strings.Repeat("x", 64<<10)}, 200), abortTransaction)
	if err := f.runPublisher(func(commit func(...string) error) error {
		return commit(
			abortedEvents...)
	}); !errors.Is(err, errAborted) {
		t.Fatal(err)
	}
	f.publish("c a 2")
	if records := f.kafka.Read(t, f.getTopic("a")); records[1].Offset < 4 {
		t.Fatalf("no aborted records precede offset %d", records[1].Offset)
	}
	f.assertRecords("c a 1, c a 2")

	f.kafka.CreateTopic(t, f.getTopic("other"), 1)
	other := newTransactionalProducer(f)
	for id, end := range []kgo.TransactionEndTry{
		kgo.TryAbort, kgo.TryCommit, kgo.TryAbort, kgo.TryCommit, kgo.TryAbort,
	} {
		servers.Must(t, other.BeginTransaction())
		row := fmt.Appendf(nil, `{"id":%d}`, id)
		servers.Must(t,
			other.ProduceSync(t.Context(), &kgo.Record{Topic: f.getTopic("other"), Key: row, Value: row}).FirstErr())
		servers.Must(t, other.EndTransaction(t.Context(), end))
	}
	f.assertRecords("- other 1, - other 3")
}

func newTransactionalProducer(f *readerFixture) *kgo.Client {
	client, err := kgo.NewClient(kgo.SeedBrokers(f.kafka.Addr), kgo.TransactionalID(f.kafka.Prefix))
	servers.Must(f.t, err)
	f.t.Cleanup(client.Close)
	return client
}

func TestOrdering_ExternalRecordsKeepOffsetOrder(t *testing.T) {
	f := newReaderFixture(t)
	f.kafka.CreateTopic(t, f.getTopic("a"), 1)
	f.produceExternal("a", 1, 2)
	f.publish("c a 3")
	f.produceExternal("a", 4)
	f.publish("c a 5")
	f.produceExternal("a", 6)
	f.assertRecords("- a 1, - a 2, c a 3, - a 4, c a 5, - a 6")
	f.assertRecords("")
}

func TestReader_TwoSourcesShareTopic(t *testing.T) {
	f := newReaderFixture(t)
	for id := range 6 {
		f.connector = fmt.Sprint(f.kafka.Prefix, "-", id%2)
		f.publish(fmt.Sprint("c a ", id))
	}
	delivered, err := f.readToEnd()
	servers.Must(t, err)
	slices.Sort(delivered)
	if strings.Join(delivered, ", ") != "c a 0, c a 1, c a 2, c a 3, c a 4, c a 5" {
		t.Fatal(delivered)
	}
	f.assertRecords("")
}

func TestDiscovery_NewTopicsPartitionsAndLogs(t *testing.T) {
	f := newReaderFixture(t)
	waitUntilDelivered := f.startSink()
	f.publish("c a 1")
	waitUntilDelivered("c a 1")
	f.kafka.CreateTopic(t, f.getTopic("other"), 1)
	f.produceExternal("other", 2)
	waitUntilDelivered("- other 2")
	f.produceExternal("a", 3)
	waitUntilDelivered("- a 3")
	_, err := f.kafka.Admin.UpdatePartitions(t.Context(), 4, f.getTopic("a"))
	servers.Must(t, err)
	f.publish("u a 1, c a 4, c a 5, c a 6, c b 7")
	waitUntilDelivered("u a 1, c a 4, c a 5, c a 6, c b 7")
}

func TestCompaction_RangeWithRemovedRecords(t *testing.T) {
	f := newReaderFixture(t)
	f.kafka.CreateTopic(t, f.getTopic("a"), 1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0")
	f.publish("c a 1, c a 2, c a 3", "u a 1", "u a 3, u a 1")
	expected := "c a 2, u a 3, u a 1"
	for id := range 3 { // the newest segment is never cleaned
		f.publish(fmt.Sprint("c a ", 10+id))
		expected += fmt.Sprint(", c a ", 10+id)
	}
	servers.WaitUntil(t, func() error {
		if n := len(f.kafka.Read(t, f.getTopic("a"))); n > 6 {
			return fmt.Errorf("%d records are left", n)
		}
		return nil
	})
	f.assertRecords(expected)
}

func TestReader_AllCompressionCodecs(t *testing.T) {
	f := newReaderFixture(t)
	for id, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(),
		kgo.ZstdCompression(),
	} {
		f.options = append(f.options, kgo.ProducerBatchCompression(codec))
		f.publish(fmt.Sprint("c a ", id, " ", strings.Repeat("x", 5000)))
	}
	f.publish("c a 5 " + strings.Repeat("y", 20<<20))
	f.assertRecords("c a 0, c a 1, c a 2, c a 3, c a 4, c a 5")
}

func TestCheckpoint_NewerVersionRejected(t *testing.T) {
	f := newReaderFixture(t)
	f.publish("c a 1")
	f.checkpoint["log:"+f.getLogTopic()] = `{"version":2}`
	f.assertFatalError(errs.FormatTooNew, "version 2")
}
