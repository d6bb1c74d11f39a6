package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Broker is a connection to Kafka.
type Broker struct {
	Addr string
	// Prefix suits topic.prefix and names of connectors. Topics whose names contain it are deleted by Close.
	Prefix string
	Client *kgo.Client // produces to the partition that each record names
	Admin  *kadm.Client
}

// NewBroker returns a connection with a unique Prefix.
func (s *KafkaServer) NewBroker() (*Broker, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(s.Addr), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(10*time.Millisecond), kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	return &Broker{Addr: s.Addr, Prefix: newUniqueName(), Client: client, Admin: kadm.NewClient(client)}, nil
}

// Close deletes the topics whose names contain Prefix, and disconnects.
func (b *Broker) Close() error {
	defer b.Client.Close()
	topics, err := b.ListTopics(b.Prefix)
	if err != nil || len(topics) == 0 {
		return err
	}
	_, err = b.Admin.DeleteTopics(context.Background(), topics...)
	return err
}

// ListTopics returns, in order, the topics whose names contain part.
func (b *Broker) ListTopics(part string) ([]string, error) {
	topics, err := b.Admin.ListTopics(context.Background())
	return slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.Contains(name, part) }), err
}

// NewTopic creates a topic, with configs written as "name=value", and returns once its partitions have leaders.
func (b *Broker) NewTopic(name string, partitions int, configs ...string) error {
	byName := map[string]*string{}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		byName[key] = &value
	}
	if _, err := b.Admin.CreateTopic(context.Background(), int32(partitions), 1, byName, name); err != nil {
		return fmt.Errorf("create topic %s: %w", name, err)
	}
	return Poll(func() error {
		ends, err := b.Admin.ListEndOffsets(context.Background(), name)
		return cmp.Or(err, ends.Error())
	})
}

// ReadCommitted returns what a read_committed consumer can see now, ordered by topic, partition and offset.
// A topic that does not exist counts as empty.
func (b *Broker) ReadCommitted(topics ...string) ([]*kgo.Record, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*DefaultTimeout)
	defer cancel()
	var unread map[string]map[int32]int64
	err := Poll(func() (err error) {
		unread, err = b.listStableOffsets(ctx, topics)
		return err
	})
	if err != nil || len(unread) == 0 {
		return nil, err
	}
	records, err := b.readUpTo(ctx, unread)
	slices.SortFunc(records, func(x, y *kgo.Record) int {
		return cmp.Or(cmp.Compare(x.Topic, y.Topic), cmp.Compare(x.Partition, y.Partition),
			cmp.Compare(x.Offset, y.Offset))
	})
	return records, err
}

// listStableOffsets returns the last stable offset of each partition that is not empty.
func (b *Broker) listStableOffsets(ctx context.Context, topics []string) (map[string]map[int32]int64, error) {
	if len(topics) == 0 {
		return nil, nil // to kadm, no topics means all
	}
	starts, startErr := b.Admin.ListStartOffsets(ctx, topics...)
	ends, err := b.Admin.ListCommittedOffsets(ctx, topics...)
	if err = cmp.Or(startErr, err); err != nil {
		return nil, err
	}
	stable := map[string]map[int32]int64{}
	ends.Each(func(end kadm.ListedOffset) {
		start, _ := starts.Lookup(end.Topic, end.Partition)
		if !errors.Is(end.Err, kerr.UnknownTopicOrPartition) {
			err = cmp.Or(err, end.Err)
		}
		if end.Err == nil && end.Offset > max(start.Offset, 0) {
			if stable[end.Topic] == nil {
				stable[end.Topic] = map[int32]int64{}
			}
			stable[end.Topic][end.Partition] = end.Offset
		}
	})
	return stable, err
}

// readUpTo reads each partition from its start, and removes it from ends on reaching its offset there.
func (b *Broker) readUpTo(ctx context.Context, ends map[string]map[int32]int64) ([]*kgo.Record, error) {
	from := map[string]map[int32]kgo.Offset{}
	for topic, partitions := range ends {
		from[topic] = map[int32]kgo.Offset{}
		for partition := range partitions {
			from[topic][partition] = kgo.NewOffset().AtStart()
		}
	}
	// Control records are kept because the last offset of a partition is often a transaction marker.
	consumer, err := kgo.NewClient(kgo.SeedBrokers(b.Addr), kgo.ConsumePartitions(from), kgo.KeepControlRecords(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(50*time.Millisecond), kgo.DisableFetchSessions())
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	var records []*kgo.Record
	for len(ends) > 0 {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return records, fmt.Errorf("read up to %v: %w", ends, err)
		}
		for record := range fetches.RecordsAll() {
			end := ends[record.Topic][record.Partition]
			if record.Offset < end && !record.Attrs.IsControl() {
				records = append(records, record)
			}
			if record.Offset >= end-1 {
				delete(ends[record.Topic], record.Partition)
			}
			if len(ends[record.Topic]) == 0 {
				delete(ends, record.Topic)
			}
		}
	}
	return records, nil
}
