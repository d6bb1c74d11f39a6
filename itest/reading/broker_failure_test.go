package reading

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
	"github.com/walclock/walclock/sink/reader"
)

func TestReader_UnreachableBrokerIsRetryable(t *testing.T) {
	for name, fail := range map[string]func(*servers.Proxy){
		"disconnected": (*servers.Proxy).Disconnect, "unresponsive": (*servers.Proxy).Stall,
	} {
		t.Run(name, func(t *testing.T) {
			f := newReaderFixture(t)
			f.publish("c a 1")
			proxy := servers.NewProxy(t, f.kafka.Addr)
			config := f.config
			config.Kafka = append(slices.Clone(config.Kafka), kgo.RequestTimeoutOverhead(3*time.Second),
				kgo.RequestRetries(0),
				kgo.Dialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
					return new(net.Dialer).DialContext(ctx, network, proxy.Addr)
				}))
			err := reader.NewSource(config)(t.Context(), nil, func(b *envelope.Batch) error {
				err := f.applyBatch(b)
				if len(f.delivered) > 0 {
					fail(proxy)
				}
				return err
			})
			if err == nil || errs.IsFatal(err) {
				t.Fatalf("got %v, expected a retryable error", err)
			}
			f.publish("c a 2")
			f.assertRecords("c a 2")
		})
	}
}

// The shared broker is a single one, so this test uses franz-go's in-memory cluster.
func TestReader_LeaderChanges(t *testing.T) {
	t.Parallel()
	const partitions, leaderChanges = 6, 10
	cluster, err := kfake.NewCluster(kfake.NumBrokers(3), kfake.SeedTopics(partitions, "a"))
	servers.Must(t, err)
	defer cluster.Close()
	options := []kgo.Opt{kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.MetadataMinAge(10 * time.Millisecond)}
	producer, err := kgo.NewClient(append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	servers.Must(t, err)
	defer producer.Close()

	sent := 0
	done := errors.New("done")
	var read [partitions]int64
	err = reader.NewSource(reader.Config{Name: "sink", Kafka: options, Topics: []string{"a"}})(t.Context(), nil,
		func(b *envelope.Batch) error {
			err := b.ForEach(func(r *envelope.Record) error {
				read[r.Coordinates.Partition]++
				if read[r.Coordinates.Partition] != int64(r.Coordinates.Offset)+1 {
					return fmt.Errorf("%+v is out of order", r.Coordinates)
				}
				return nil
			})
			if err != nil || slices.Min(read[:]) < int64(sent) {
				return err
			}
			sent++
			if sent > leaderChanges {
				return done
			}
			cluster.ShufflePartitionLeaders()
			var records []*kgo.Record
			for p := range int32(partitions) {
				records = append(records, &kgo.Record{Topic: "a", Partition: p, Value: []byte(`{"id":1}`)})
			}
			return producer.ProduceSync(t.Context(), records...).FirstErr()
		})
	if !errors.Is(err, done) {
		t.Fatal(err)
	}
}
