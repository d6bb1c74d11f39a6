// Package publisher publishes records to Kafka exactly once.
//
// One batch is one Kafka transaction, which holds the batch's records, the checkpoint entries that it changes, and
// its commit log entries. Either all three are visible to a read_committed consumer or none is, so after any failure
// the source restarts from the checkpoint that Kafka holds.
package publisher

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/internal/kafkaclient"
)

// shutdownTimeout is how long the current batch may still take after a request to stop.
const shutdownTimeout = 3 * time.Second

// Config configures where and how a source connector publishes.
type Config struct {
	Connector     string
	Kafka         []kgo.Opt
	Formats       converter.Formats
	TopicCreation TopicCreation
}

// Publisher publishes one source connector's records. It is reused after retryable errors, so that it can distinguish
// its own failed transaction from a takeover by another process.
type Publisher struct {
	config Config
	// ownerID is the owner entry that this process last committed, or "".
	ownerID string
}

// New returns a publisher that has not connected yet.
func New(config Config) *Publisher { return &Publisher{config: config} }

// Run fences any previous owner of the connector, then publishes what source produces after the stored checkpoint.
func (p *Publisher) Run(ctx context.Context, source envelope.Source) error {
	publishCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stopShutdownTimer := context.AfterFunc(ctx, func() { time.AfterFunc(shutdownTimeout, cancel) })
	defer stopShutdownTimer()

	producer, err := newTransactionalProducer(p.config)
	if err != nil {
		return err
	}
	defer producer.close()
	checkpoint, err := p.acquireOwnership(ctx, producer)
	if err != nil {
		return kafkaclient.ClassifyError(err)
	}
	return source(ctx, checkpoint, func(batch *envelope.Batch) error {
		return kafkaclient.ClassifyError(producer.publishBatch(publishCtx, batch))
	})
}
