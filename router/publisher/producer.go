package publisher

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/kafkaclient"
)

const (
	// minCommitInterval is the minimum time between a commit and the next transaction. One that begins sooner finds
	// the broker still writing the previous markers, and is delayed by 20 ms.
	minCommitInterval = 2 * time.Millisecond
	// linger keeps the records of a produce batch together while they are passed to the client. The accumulator
	// flushes without waiting for it.
	linger = 20 * time.Millisecond
)

// transactionalProducer is one producer epoch. It must be closed after its first error.
type transactionalProducer struct {
	client          *kgo.Client
	topics          *topicManager
	accumulator     *recordAccumulator
	encoder         *wire.Encoder
	logTopic        string
	checkpointTopic string
	// mayBeMidTransaction is true if the log's last entry may end inside a source transaction, as after a restart.
	mayBeMidTransaction bool
}

func newTransactionalProducer(config Config) (*transactionalProducer, error) {
	topics := newTopicManager(nil, config)
	client, err := kafkaclient.NewRetryingClient(config.Kafka,
		kgo.TransactionalID(topics.checkpointTopic),
		kgo.TransactionTimeout(kafkaclient.TransactionTimeout),
		kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)),
		kgo.ProducerBatchMaxBytesFn(topics.getMaxBatchBytes),
		kgo.ProducerLinger(linger),
		kgo.MaxBufferedRecords(1<<30), // the accumulator bounds them in bytes
		kgo.UnknownTopicRetries(100),  // a new topic's metadata takes time to reach every broker
		kgo.StopProducerOnDataLossDetected())
	if err != nil {
		return nil, err
	}
	topics.client = client
	if config.TopicCreation.Admin != nil {
		topics.client, err = kafkaclient.NewClient(config.TopicCreation.Admin)
		if err != nil {
			client.Close()
			return nil, fmt.Errorf("admin client: %w", err)
		}
	}
	return &transactionalProducer{
		client:              client,
		topics:              topics,
		accumulator:         newRecordAccumulator(client, topics),
		encoder:             wire.NewEncoder(config.Formats, topics.logTopic),
		logTopic:            topics.logTopic,
		checkpointTopic:     topics.checkpointTopic,
		mayBeMidTransaction: true,
	}, nil
}

// publishBatch commits batch as one Kafka transaction.
func (p *transactionalProducer) publishBatch(ctx context.Context, batch *envelope.Batch) error {
	ctx, cancel := context.WithTimeout(ctx, kafkaclient.TransactionTimeout)
	defer cancel()
	if err := p.beginTransaction(); err != nil {
		return err
	}
	err := batch.ForEach(func(record *envelope.Record) error { return p.accumulator.addRecord(ctx, p.encoder, record) })
	if err != nil {
		return err
	}
	builders, err := p.accumulator.flush(ctx)
	if err != nil {
		return err
	}
	if builders == nil && p.mayBeMidTransaction && !batch.IsMidTransaction {
		builders = append(builders, newEntryBuilder()) // an empty entry ends the source transaction
	}

	internalRecords := p.buildCheckpointRecords(batch.Checkpoint)
	for i, builder := range builders {
		entry := &builder.entry
		entry.HasMore = i < len(builders)-1
		entry.IsMidTransaction = entry.HasMore || batch.IsMidTransaction
		value, err := entry.Marshal()
		if err != nil {
			return fmt.Errorf("encode a commit log entry: %w", err)
		}
		internalRecords = append(internalRecords, &kgo.Record{Topic: p.logTopic, Value: value})
		p.mayBeMidTransaction = entry.IsMidTransaction
	}
	if err := p.commitTransaction(ctx, internalRecords); err != nil {
		return err
	}
	if batch.OnDurable != nil {
		batch.OnDurable()
	}
	time.Sleep(minCommitInterval)
	return nil
}

// buildCheckpointRecords returns a record for each entry of changes. An empty value becomes a tombstone.
func (p *transactionalProducer) buildCheckpointRecords(changes envelope.Checkpoint) []*kgo.Record {
	var records []*kgo.Record
	for name, value := range changes {
		record := &kgo.Record{Topic: p.checkpointTopic, Key: []byte(name)}
		if value != "" {
			record.Value = []byte(value)
		}
		records = append(records, record)
	}
	return records
}

func (p *transactionalProducer) beginTransaction() error {
	if err := p.client.BeginTransaction(); err != nil {
		return fmt.Errorf("begin a Kafka transaction: %w", err)
	}
	return nil
}

// commitTransaction adds records to the open transaction and commits it, unless any of them failed.
func (p *transactionalProducer) commitTransaction(ctx context.Context, records []*kgo.Record) error {
	acks := make(chan error, len(records))
	for _, record := range records {
		p.client.Produce(ctx, record, func(_ *kgo.Record, err error) { acks <- err })
	}
	if err := p.client.Flush(ctx); err != nil {
		return fmt.Errorf("wait for acks: %w", err)
	}
	for range records {
		err := <-acks
		if err != nil {
			return fmt.Errorf("write to topics %s and %s: %w", p.checkpointTopic, p.logTopic, err)
		}
	}
	if err := p.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return fmt.Errorf("commit a Kafka transaction: %w", err)
	}
	return nil
}

// close tries to abort an open transaction, which would block consumers until it times out.
func (p *transactionalProducer) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if err := p.client.AbortBufferedRecords(ctx); err == nil {
		_ = p.client.EndTransaction(ctx, kgo.TryAbort)
	}
	p.client.Close()
	if p.topics.client != p.client {
		p.topics.client.Close()
	}
}
