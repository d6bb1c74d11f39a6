package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/kafkaclient"
	"github.com/walclock/walclock/internal/timeutil"
)

// keyPrefix distinguishes walclock's records from Kafka Connect's in the same topic. Each skips the other's.
const keyPrefix = "walclock:"

const putTimeout = 15 * time.Second

// TopicConfig names a compacted topic, and configures its creation.
type TopicConfig struct {
	Name       string
	Partitions int
	// Replicas is -1 for the broker's default.
	Replicas int
}

// Topic is a store in a compacted topic, which every worker follows. The last write of an entry wins.
type Topic struct {
	config   TopicConfig
	client   *kgo.Client
	onChange func()

	mu      sync.Mutex
	entries Entries
	// nextOffsets holds the offset after the last record read from each partition.
	nextOffsets map[int32]kafkaclient.Offset
	// advanced is closed, and replaced, when nextOffsets has changed.
	advanced chan struct{}
	// parseErrors holds, by name, the error of each entry that this version cannot read.
	parseErrors map[string]error
}

// recordValue is the stored value of a record.
type recordValue struct {
	Version int             `json:"version"`
	Entry   json.RawMessage `json:"entry"`
}

// NewTopic does not connect yet. [Topic.Follow] calls onChange after each fetch.
func NewTopic(options []kgo.Opt, config TopicConfig, onChange func()) (*Topic, error) {
	client, err := kafkaclient.NewClient(options,
		kgo.KeepControlRecords(), // Connect writes in transactions, so the last offset may be a marker
		kgo.ProducerLinger(0),
		kgo.AllowIdempotentProduceCancellation())
	return &Topic{
		config: config, client: client, onChange: onChange,
		nextOffsets: map[int32]kafkaclient.Offset{}, advanced: make(chan struct{}), parseErrors: map[string]error{},
	}, err
}

// EnsureExists creates the topic if there is none, and returns how many partitions it has.
func (t *Topic) EnsureExists(ctx context.Context) (partitionCount int, err error) {
	admin := kadm.NewClient(t.client)
	name := t.config.Name
	topics, err := admin.ListTopics(ctx, name)
	if err == nil && errors.Is(topics.Error(), kerr.UnknownTopicOrPartition) {
		_, err = admin.CreateTopic(ctx, int32(t.config.Partitions), int16(t.config.Replicas),
			map[string]*string{"cleanup.policy": new("compact")}, name)
		if err == nil || errors.Is(err, kerr.TopicAlreadyExists) {
			return t.waitUntilCreated(ctx)
		}
	}
	err = errors.Join(err, topics.Error())
	if err != nil {
		return 0, fmt.Errorf("topic %s: %w", name, err)
	}
	return len(topics[name].Partitions), t.checkCleanupPolicy(ctx, admin)
}

// waitUntilCreated returns the partition count, which may be the broker's default or another worker's choice.
func (t *Topic) waitUntilCreated(ctx context.Context) (int, error) {
	return backoff.Retry(ctx, func() (int, error) {
		ends, err := kafkaclient.ListOffsets(ctx, t.client, kafkaclient.HighWatermark, t.config.Name)
		return len(ends.Offsets), cmp.Or(err, ends.Err())
	}, backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)))
}

// checkCleanupPolicy rejects a topic whose records can expire. A topic whose settings are hidden by ACLs passes.
func (t *Topic) checkCleanupPolicy(ctx context.Context, admin *kadm.Client) error {
	described, _ := admin.DescribeTopicConfigs(ctx, t.config.Name)
	for _, topic := range described {
		for _, setting := range topic.Configs {
			if setting.Key == "cleanup.policy" && setting.MaybeValue() != "compact" {
				return errs.KafkaInternalTopicMisconfigured.Errorf(
					"topic %s has cleanup.policy=%s, under which Kafka would delete its records",
					topic.Name, setting.MaybeValue()).
					WithRemedy("kafka-configs.sh --alter --topic %s --add-config cleanup.policy=compact", topic.Name)
			}
		}
	}
	return nil
}

// Follow reads the topic until ctx ends.
func (t *Topic) Follow(ctx context.Context) {
	t.client.AddConsumeTopics(t.config.Name)
	for {
		fetches := t.client.PollFetches(ctx)
		if ctx.Err() != nil {
			return
		}
		t.applyRecords(ctx, fetches.Records())
		if err := fetches.Err(); err != nil {
			zerolog.Ctx(ctx).Warn().Msgf("read topic %s: %v", t.config.Name, err)
			_ = timeutil.Sleep(ctx, time.Second)
		}
	}
}

func (t *Topic) applyRecords(ctx context.Context, records []*kgo.Record) {
	defer t.onChange()
	t.mu.Lock()
	defer t.mu.Unlock()
	changes := Entries{}
	for _, record := range records {
		t.nextOffsets[record.Partition] = kafkaclient.Offset(record.Offset) + 1
		name, hasPrefix := strings.CutPrefix(string(record.Key), keyPrefix)
		if !hasPrefix || record.Attrs.IsControl() {
			continue
		}
		var value recordValue
		delete(t.parseErrors, name)
		if record.Value != nil {
			description := fmt.Sprintf("record %s of topic %s", record.Key, record.Topic)
			if err := envelope.UnmarshalVersioned(record.Value, description, formatVersion, &value); err != nil {
				zerolog.Ctx(ctx).Error().Msg(err.Error())
				t.parseErrors[name] = err
				continue
			}
		}
		changes[name] = value.Entry
	}
	t.entries = t.entries.withChanges(changes)
	close(t.advanced)
	t.advanced = make(chan struct{})
}

// Close is called once Follow has returned.
func (t *Topic) Close() { t.client.Close() }

// Entries implements [Store].
func (t *Topic) Entries() Entries {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.entries
}

// Sync returns once Entries shows all that any worker had put before the call.
func (t *Topic) Sync(ctx context.Context) error {
	t.mu.Lock()
	readOffsets := maps.Clone(t.nextOffsets)
	t.mu.Unlock()
	ranges, err := kafkaclient.ListOffsetRanges(ctx, t.client, t.config.Name)
	if err != nil {
		return fmt.Errorf("read topic %s: %w", t.config.Name, err)
	}
	for partition, bounds := range ranges {
		if bounds.End < readOffsets[partition] {
			return errs.KafkaConfigRecordsLost.Errorf(
				"topic %s has lost records since this worker read them", t.config.Name).
				WithRemedy("save the configs that GET /connectors?expand=info still shows, restart the workers, " +
					"and create the connectors again")
		}
		if bounds.End > bounds.Start {
			if err := t.waitUntilRead(ctx, partition, bounds.End-1); err != nil {
				return err
			}
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return errors.Join(slices.Collect(maps.Values(t.parseErrors))...)
}

func (t *Topic) waitUntilRead(ctx context.Context, partition int32, offset kafkaclient.Offset) error {
	for {
		t.mu.Lock()
		isRead := t.nextOffsets[partition] > offset
		advanced := t.advanced
		t.mu.Unlock()
		if isRead {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return fmt.Errorf("read topic %s: %w", t.config.Name, ctx.Err())
		}
	}
}

// Put implements [Store]. It writes one entry after another, in the order of their names.
func (t *Topic) Put(ctx context.Context, changes Entries) (err error) {
	ctx, cancel := context.WithTimeout(ctx, putTimeout)
	defer cancel()
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		record := &kgo.Record{Topic: t.config.Name, Key: []byte(keyPrefix + name)}
		if changes[name] != nil {
			record.Value, err = json.Marshal(recordValue{formatVersion, changes[name]})
			if err != nil {
				return err
			}
		}
		if err := t.client.ProduceSync(ctx, record).FirstErr(); err != nil {
			return fmt.Errorf("write to topic %s: %w", t.config.Name, err)
		}
		if err := t.waitUntilRead(ctx, record.Partition, kafkaclient.Offset(record.Offset)); err != nil {
			return err
		}
	}
	return nil
}
