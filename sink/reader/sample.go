package reader

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/kafkaclient"
)

const (
	// sampleOffsetCount is how many offsets are read at each end of a partition.
	sampleOffsetCount = 500
	// sampleIdleTimeout ends the wait for offsets that compaction may have removed.
	sampleIdleTimeout = 5 * time.Second
)

// errSampleDone ends a sample early.
var errSampleDone = errors.New("the caller needs no more schemas")

// Sample describes the subscribed topics, beyond the schemas that [SampleSchemas] has visited.
type Sample struct {
	// EmptyTopics lists the subscribed topics of which no schema was found.
	EmptyTopics []string
	// IsComplete is true if EmptyTopics and the visited schemas cover every topic that has a table now.
	IsComplete bool
}

// sampler holds the state of one call of [SampleSchemas].
type sampler struct {
	config  *Config
	client  *kgo.Client
	decoder *wire.Decoder
	arena   envelope.Arena
	visit   func(*envelope.RecordSchema) (isDone bool)
	// hasSchema has an entry for each subscribed topic.
	hasSchema map[string]bool
	visited   map[*envelope.RecordSchema]bool

	hasSnapshot, hasExternalSchema, hasSkippedRecords bool
}

// SampleSchemas calls visit with the schemas of the oldest and newest records of each subscribed partition, and of the
// control events at both ends of each commit log, until visit returns true. It commits no offset.
func SampleSchemas(
	ctx context.Context, config Config, visit func(*envelope.RecordSchema) (isDone bool),
) (Sample, error) {
	client, err := kafkaclient.NewRetryingClient(config.Kafka)
	if err != nil {
		return Sample{}, err
	}
	defer client.Close()
	s := &sampler{
		config: &config, client: client, decoder: wire.NewDecoder(config.Formats), visit: visit,
		hasSchema: map[string]bool{}, visited: map[*envelope.RecordSchema]bool{},
	}
	err = s.readAll(ctx)
	if err != nil && !errors.Is(err, errSampleDone) {
		return Sample{}, kafkaclient.WrapError(err, "sample the subscribed topics")
	}
	// A snapshot announces all of a source's tables. Any other producer may still create a topic that Pattern matches.
	isClosed := config.Pattern == nil && config.CommitLogTopic == "" || s.hasSnapshot && !s.hasExternalSchema
	sample := Sample{IsComplete: isClosed && !s.hasSkippedRecords}
	for topic, hasSchema := range s.hasSchema {
		if !hasSchema {
			sample.EmptyTopics = append(sample.EmptyTopics, topic)
		}
	}
	return sample, nil
}

func (s *sampler) readAll(ctx context.Context) error {
	topics, err := kadm.NewClient(s.client).ListTopics(ctx)
	if err != nil {
		return err
	}
	var logs []string
	for _, topic := range slices.Concat(topics.Names(), s.config.Topics) {
		if s.config.matchesTopic(topic) {
			s.hasSchema[topic] = false
		} else if s.config.followsLog(topic) {
			logs = append(logs, topic)
		}
	}
	if err := s.readBothEnds(ctx, logs, s.visitLogEntry); err != nil {
		return err
	}
	existing := slices.DeleteFunc(slices.Collect(maps.Keys(s.hasSchema)), func(topic string) bool {
		return !topics.Has(topic)
	})
	return s.readBothEnds(ctx, existing, func(kafkaRecord *kgo.Record) error { return s.visitRecord(ctx, kafkaRecord) })
}

func (s *sampler) readBothEnds(ctx context.Context, topics []string, handle func(*kgo.Record) error) error {
	if len(topics) == 0 {
		return nil
	}
	starts, startErr := kafkaclient.ListOffsets(ctx, s.client, kafkaclient.LogStartOffset, topics...)
	ends, endErr := kafkaclient.ListOffsets(ctx, s.client, kafkaclient.HighWatermark, topics...)
	if err := errors.Join(startErr, endErr); err != nil {
		return err
	}
	heads := map[topicPartition]kafkaclient.OffsetRange{}
	tails := map[topicPartition]kafkaclient.OffsetRange{}
	for partition, end := range ends.Offsets {
		start, isListed := starts.Offsets[partition]
		if !isListed || start >= end {
			continue
		}
		tailStart := max(start, end-sampleOffsetCount)
		tails[partition] = kafkaclient.OffsetRange{Start: tailStart, End: end}
		if tailStart > start {
			heads[partition] = kafkaclient.OffsetRange{Start: start, End: min(tailStart, start+sampleOffsetCount)}
		}
	}
	if err := s.readRanges(ctx, tails, handle); err != nil {
		return err
	}
	return s.readRanges(ctx, heads, handle)
}

// readRanges includes uncommitted records, whose schemas are as valid as any.
func (s *sampler) readRanges(
	ctx context.Context, unread map[topicPartition]kafkaclient.OffsetRange, handle func(*kgo.Record) error,
) error {
	if len(unread) == 0 {
		return nil
	}
	offsets := map[string]map[int32]kgo.Offset{}
	for partition, bounds := range unread {
		if offsets[partition.Topic] == nil {
			offsets[partition.Topic] = map[int32]kgo.Offset{}
		}
		offsets[partition.Topic][partition.Partition] = kgo.NewOffset().At(int64(bounds.Start))
	}
	client, err := kafkaclient.NewRetryingClient(s.config.Kafka, kgo.ConsumePartitions(offsets),
		kgo.KeepControlRecords(),
		kgo.FetchIsolationLevel(kgo.ReadUncommitted()), kgo.FetchMaxBytes(fetchMaxBytes),
		kgo.FetchMaxWait(50*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	finishPartition := func(topic string, partition int32) {
		delete(unread, topicPartition{Topic: topic, Partition: partition})
		client.RemoveConsumePartitions(map[string][]int32{topic: {partition}})
	}
	for len(unread) > 0 {
		pollCtx, cancel := context.WithTimeout(ctx, sampleIdleTimeout)
		fetches := client.PollFetches(pollCtx)
		cancel()
		if errors.Is(fetches.Err0(), context.DeadlineExceeded) || ctx.Err() != nil {
			s.hasSkippedRecords = true
			return ctx.Err()
		}
		// A topic that cannot be read counts as empty. The sink reports the error if it needs that topic.
		fetches.EachError(func(topic string, partition int32, _ error) { finishPartition(topic, partition) })
		for record := range fetches.RecordsAll() {
			bounds, isUnread := unread[topicPartition{Topic: record.Topic, Partition: record.Partition}]
			if isUnread && kafkaOffset(record.Offset) >= bounds.End-1 {
				finishPartition(record.Topic, record.Partition)
			}
			if !isUnread || record.Attrs.IsControl() {
				continue
			}
			if err := handle(record); err != nil {
				return err
			}
		}
	}
	return nil
}

// visitLogEntry ignores an entry that cannot be parsed, which may belong to an unrelated source.
func (s *sampler) visitLogEntry(kafkaRecord *kgo.Record) error {
	entry, _ := wire.ParseLogEntry(kafkaRecord.Value)
	for _, logRange := range entry.Ranges {
		if s.config.Subscribes(logRange.Topic) && !s.hasSchema[logRange.Topic] {
			s.hasSchema[logRange.Topic] = false
		}
	}
	for _, event := range entry.ControlEvents {
		var record envelope.Record
		if !s.config.Subscribes(event.Topic) || s.decoder.DecodeControlEvent(event, &record) != nil {
			continue
		}
		s.hasSnapshot = s.hasSnapshot || event.Op == envelope.ControlSnapshotBegin
		if err := s.visitSchema(event.Topic, record.Schema); err != nil {
			return err
		}
	}
	return nil
}

func (s *sampler) visitRecord(ctx context.Context, kafkaRecord *kgo.Record) error {
	var record envelope.Record
	s.arena.Reset()
	err := s.decoder.Decode(ctx, kafkaRecord, &record, &s.arena)
	switch {
	case wire.IsBadRecord(err):
		return nil // the sink rejects it when it gets there
	case err != nil:
		return err
	}
	s.hasExternalSchema = s.hasExternalSchema || record.Position.IsZero() && record.Schema.Value != nil
	return s.visitSchema(kafkaRecord.Topic, record.Schema)
}

func (s *sampler) visitSchema(topic string, schema *envelope.RecordSchema) error {
	if schema.Value == nil || s.visited[schema] {
		return nil
	}
	s.hasSchema[topic] = true
	s.visited[schema] = true
	if s.visit(schema) {
		return errSampleDone
	}
	return nil
}
