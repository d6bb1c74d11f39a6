package publisher

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/kafkaclient"
)

// ownerEntryName is the publisher's own checkpoint entry, whose value is a random ID of the publishing process.
const ownerEntryName = "owner"

// acquireOwnership makes this process the connector's only writer, and returns the checkpoint that Kafka holds.
// Fencing precedes reading, so that no previous owner can commit what the checkpoint does not show.
func (p *Publisher) acquireOwnership(
	ctx context.Context, producer *transactionalProducer,
) (envelope.Checkpoint, error) {
	ctx, cancel := context.WithTimeout(ctx, kafkaclient.TransactionTimeout)
	defer cancel()
	if err := producer.topics.ensureInternalTopics(ctx); err != nil {
		return nil, err
	}
	if err := p.checkOwnership(ctx, producer.checkpointTopic); err != nil {
		return nil, err
	}
	if _, _, err := producer.client.ProducerID(ctx); err != nil {
		return nil, fmt.Errorf("start a Kafka transaction: %w", err)
	}
	checkpoint, err := kafkaclient.ReadCompacted(ctx, p.config.Kafka, producer.checkpointTopic,
		kafkaclient.HighWatermark)
	if err != nil {
		return nil, err
	}
	delete(checkpoint, ownerEntryName)

	ownerID := p.ownerID
	if ownerID == "" {
		ownerID = rand.Text()
	}
	if err := producer.beginTransaction(); err != nil {
		return nil, err
	}
	ownerRecords := producer.buildCheckpointRecords(envelope.Checkpoint{ownerEntryName: ownerID})
	if err := producer.commitTransaction(ctx, ownerRecords); err != nil {
		return nil, err
	}
	p.ownerID = ownerID
	return checkpoint, nil
}

// checkOwnership fails if this process was the owner and no longer is. Kafka returns the same error to a fenced
// producer and to one whose transaction timed out. Only the latter may retry, or two processes would fence each other
// forever.
func (p *Publisher) checkOwnership(ctx context.Context, checkpointTopic string) error {
	if p.ownerID == "" {
		return nil
	}
	checkpoint, err := kafkaclient.ReadCompacted(ctx, p.config.Kafka, checkpointTopic, kafkaclient.LastStableOffset)
	if err != nil {
		return err
	}
	switch checkpoint[ownerEntryName] {
	case p.ownerID:
		return nil
	case "":
		return errs.KafkaCheckpointDeleted.Errorf("the checkpoint in topic %s has been deleted", checkpointTopic).
			WithRemedy("restart walclock: it resumes from the slot, and may publish some changes twice")
	default:
		return errs.KafkaProducerFenced.Errorf("another walclock has taken over connector %s", p.config.Connector).
			WithRemedy("run one process for each connector name").MarkFenced()
	}
}

// ReadCheckpoint returns a connector's committed checkpoint, without fencing or waiting for an open transaction.
func ReadCheckpoint(ctx context.Context, config Config) (envelope.Checkpoint, error) {
	topic := wire.CheckpointTopic(config.Connector)
	checkpoint, err := kafkaclient.ReadCompacted(ctx, config.Kafka, topic, kafkaclient.LastStableOffset)
	delete(checkpoint, ownerEntryName)
	return checkpoint, err
}
