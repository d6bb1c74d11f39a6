package reader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/kafkaclient"
)

// DeadLetterConfig configures the dead-letter topic for bad records.
type DeadLetterConfig struct {
	// Topic is empty if a bad record is a fatal error.
	Topic string
	// ReplicationFactor applies if the topic has to be created; -1 selects the broker's default.
	ReplicationFactor int
	// ContextHeaders adds Kafka Connect's __connect.errors headers.
	ContextHeaders bool
}

const (
	maxDeadLetterBytes = 64 << 20
	deadLetterTimeout  = 30 * time.Second
)

// deadLetterWriter copies records to the dead-letter topic. It fetches each again, so that no batch has to keep its
// bytes.
type deadLetterWriter struct {
	config *Config

	mu sync.Mutex
	// client is nil until the first dead letter.
	client       *fetchClient
	decompressor *batchDecompressor
	cursor       cursor
	topicExists  bool
}

func (w *deadLetterWriter) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.client != nil {
		w.client.client.Close()
		w.client = nil
	}
}

// writeRecord returns once every in-sync replica holds a copy of the record at coordinates.
func (w *deadLetterWriter) writeRecord(
	ctx context.Context, coordinates envelope.Coordinates, stage envelope.Stage, cause error,
) error {
	if coordinates.Topic == "" {
		return cause // a control event has no record, and skipping one would leave a whole table wrong
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, deadLetterTimeout)
	defer cancel()
	if err := w.connect(); err != nil {
		return err
	}
	if err := w.ensureTopic(ctx); err != nil {
		return err
	}
	record, err := w.fetchOriginal(ctx, coordinates)
	if err != nil {
		return err
	}
	if w.config.DeadLetters.ContextHeaders {
		record.Headers = append(record.Headers, buildContextHeaders(w.config.Name, coordinates, stage, cause)...)
	}
	err = w.client.client.ProduceSync(ctx, record).FirstErr()
	if kafkaclient.IsAnyError(err, kerr.MessageTooLarge, kerr.InvalidRecord) {
		fatal := errs.KafkaDeadLetterRejected.
			Errorf("the dead-letter topic %s rejects the record: %w", record.Topic, err).
			WithRemedy("raise that topic's max.message.bytes, and set its cleanup.policy to delete")
		return withCoordinates(fatal, coordinates)
	}
	if err == nil {
		zerolog.Ctx(ctx).Warn().Err(cause).Str("to", record.Topic).Msg("wrote a record to the dead-letter topic")
	}
	return kafkaclient.WrapError(err, "write to topic "+record.Topic)
}

func (w *deadLetterWriter) connect() error {
	if w.client != nil {
		return nil
	}
	// Without idempotence a write can be canceled when its context ends. A duplicate dead letter is harmless.
	client, err := kafkaclient.NewRetryingClient(w.config.Kafka,
		kgo.ProducerLinger(0), kgo.ProducerBatchMaxBytes(maxDeadLetterBytes), kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.DisableIdempotentWrite(), kgo.MetadataMinAge(discoveryInterval/10))
	if err != nil {
		return err
	}
	w.client = &fetchClient{client: client, isMetadataStale: true}
	w.decompressor = newBatchDecompressor()
	return nil
}

func (w *deadLetterWriter) ensureTopic(ctx context.Context) error {
	if w.topicExists {
		return nil
	}
	if err := w.client.refreshMetadata(ctx); err != nil {
		return err
	}
	topic := w.config.DeadLetters.Topic
	w.topicExists = w.client.hasTopic(topic)
	if w.topicExists {
		return nil
	}
	// A dead letter keeps the original timestamp, so with a finite retention it could expire on arrival.
	configs := map[string]*string{
		"max.message.bytes": new(strconv.Itoa(maxDeadLetterBytes)),
		"cleanup.policy":    new("delete"),
		"retention.ms":      new("-1"),
	}
	replicationFactor := int16(w.config.DeadLetters.ReplicationFactor)
	_, err := kadm.NewClient(w.client.client).CreateTopic(ctx, 1, replicationFactor, configs, topic)
	if kafkaclient.IsAnyError(err, kerr.InvalidReplicationFactor, kerr.InvalidTopicException, kerr.PolicyViolation) {
		return errs.KafkaTopicCreationRejected.Errorf("the dead-letter topic %s cannot be created: %w", topic, err).
			WithRemedy("create it, or correct errors.deadletterqueue.topic.name and " +
				"errors.deadletterqueue.topic.replication.factor")
	}
	w.topicExists = err == nil || errors.Is(err, kerr.TopicAlreadyExists)
	if w.topicExists {
		return nil
	}
	return kafkaclient.WrapError(err, "create topic "+topic)
}

// fetchOriginal returns the record at coordinates, addressed to the dead-letter topic. It borrows from w.decompressor.
func (w *deadLetterWriter) fetchOriginal(
	ctx context.Context, coordinates envelope.Coordinates,
) (record *kgo.Record, err error) {
	c := &w.cursor
	id := topicPartition{Topic: coordinates.Topic, Partition: coordinates.Partition}
	if c.partition != id {
		*c = cursor{partition: id}
	}
	offset := coordinates.Offset
	c.seek(offset)
	for err == nil && record == nil {
		switch {
		case c.isOutOfRange || c.offset > offset:
			c.isOutOfRange = false
			return nil, fmt.Errorf("offset %d of %s was removed before it could be dead-lettered", offset, id)
		case w.client.isMetadataStale:
			err = w.client.refreshMetadata(ctx)
		case !c.hasBuffer():
			err = w.client.fetch(ctx, partitionFetch{c, partitionFetchBytes})
		default:
			err = c.scan(w.decompressor, offset+1, func(fetched *fetchedRecord) (bool, error) {
				record = &kgo.Record{
					Topic:     w.config.DeadLetters.Topic,
					Key:       fetched.record.Key,
					Value:     fetched.record.Value,
					Headers:   slices.Clone(fetched.record.Headers),
					Timestamp: fetched.record.Timestamp,
				}
				return false, nil
			})
		}
	}
	return record, err
}

func buildContextHeaders(
	connector string, coordinates envelope.Coordinates, stage envelope.Stage, cause error,
) (headers []kgo.RecordHeader) {
	for _, header := range []struct{ name, value string }{
		{"topic", coordinates.Topic},
		{"partition", strconv.Itoa(int(coordinates.Partition))},
		{"offset", strconv.FormatInt(int64(coordinates.Offset), 10)},
		{"connector.name", connector},
		{"task.id", "0"},
		{"stage", string(stage)},
		{"class.name", "walclock"},
		{"exception.class.name", "org.apache.kafka.connect.errors.DataException"},
		{"exception.message", cause.Error()},
		{"exception.stacktrace", cause.Error()},
	} {
		headers = append(headers, kgo.RecordHeader{Key: "__connect.errors." + header.name, Value: []byte(header.value)})
	}
	return headers
}
