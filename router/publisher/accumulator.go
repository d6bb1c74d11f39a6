package publisher

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
)

const (
	// A produce batch ends when one more record the size of its last would exceed maxProduceBatchBytes on the wire, so
	// that it is usually one Kafka record batch under the default max.message.bytes.
	maxProduceBatchBytes = 1_000_000
	// produceBatchCount allows for the client's five requests in flight, and two being filled and compressed.
	produceBatchCount = 7
	// recordOverheadBytes is an upper bound of Kafka's framing for one of walclock's records in a record batch.
	recordOverheadBytes = 32
	// batchOverheadBytes is an upper bound of Kafka's framing for a batch of one record, excluding header lengths.
	batchOverheadBytes = 256
)

// recordAccumulator encodes records into produce batches, and reuses the memory of a batch once Kafka has acknowledged
// all its records. kgo's own buffer would need an allocation for each record: see BenchmarkEncodeOrder in
// envelope/wire, and the stream benchmark of `make bench`.
type recordAccumulator struct {
	client *kgo.Client
	topics *topicManager
	// openBatch is being filled, or is nil.
	openBatch   *produceBatch
	freeBatches chan *produceBatch

	// entries are the commit log entries of the open transaction.
	entries []*entryBuilder
	// produceErr is the first failed ack. The client's callbacks, which run one at a time, own it until Flush returns.
	produceErr error
}

func newRecordAccumulator(client *kgo.Client, topics *topicManager) *recordAccumulator {
	a := &recordAccumulator{client: client, topics: topics, freeBatches: make(chan *produceBatch, produceBatchCount)}
	for range produceBatchCount {
		batch := &produceBatch{}
		batch.onAck = func(record *kgo.Record, err error) {
			if err == nil {
				batch.entry.addAckedRecord(record)
			} else if a.produceErr == nil {
				a.produceErr = fmt.Errorf("write to topic %s: %w", record.Topic, err)
			}
			a.releaseBatch(batch)
		}
		a.freeBatches <- batch
	}
	return a
}

// addRecord encodes a record or a control event. It blocks while all batches wait for acks.
func (a *recordAccumulator) addRecord(ctx context.Context, encoder *wire.Encoder, record *envelope.Record) error {
	if len(a.entries) == 0 || a.entries[len(a.entries)-1].endsBefore(record) {
		if err := a.sendOpenBatch(ctx); err != nil {
			return err
		}
		a.entries = append(a.entries, newEntryBuilder())
	}
	builder := a.entries[len(a.entries)-1]
	builder.lastPosition = record.Position
	if record.Op.IsControl() {
		event, err := encoder.EncodeControlEvent(record)
		builder.entry.ControlEvents = append(builder.entry.ControlEvents, event)
		return record.WithRecordContext(err)
	}
	if a.openBatch == nil {
		select {
		case a.openBatch = <-a.freeBatches:
			a.openBatch.entry = builder
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	batch := a.openBatch
	pending := batch.appendRecord()
	pending.table = record.Schema.Table
	pending.position = record.Position
	pending.op = record.Op
	if err := encoder.Encode(ctx, record, &pending.record, &batch.arena); err != nil {
		return record.WithRecordContext(err)
	}
	pending.payloadBytes = countPayloadBytes(&pending.record)
	batch.wireBytes += pending.payloadBytes + recordOverheadBytes
	if batch.wireBytes+pending.payloadBytes >= maxProduceBatchBytes {
		return a.sendOpenBatch(ctx)
	}
	return nil
}

// sendOpenBatch passes the open batch to the client, after creating all its missing topics in one request.
func (a *recordAccumulator) sendOpenBatch(ctx context.Context) error {
	batch := a.openBatch
	if batch == nil {
		return nil
	}
	a.openBatch = nil
	if err := a.topics.ensureDataTopics(ctx, batch.listTopics()); err != nil {
		return err
	}
	batch.referenceCount.Store(1)
	defer a.releaseBatch(batch)
	now := time.Now()
	var topic topicSettings
	for i := range batch.records {
		pending := &batch.records[i]
		if pending.record.Topic != topic.name {
			topic, _ = a.topics.getSettings(pending.record.Topic)
		}
		if pending.op == envelope.OpTruncate && topic.isCompacted {
			continue // it has no key, so only the commit log carries it
		}
		if fatal := pending.checkTopicLimits(topic); fatal != nil {
			fatal.Table = pending.table.String()
			fatal.Position = pending.position.Text()
			return fatal
		}
		pending.record.Timestamp = now
		batch.entry.sentBytes += pending.payloadBytes
		batch.referenceCount.Add(1)
		a.client.Produce(ctx, &pending.record, batch.onAck)
	}
	if batch.wireBytes > produceBatchCount*maxProduceBatchBytes/2 {
		return a.client.Flush(ctx) // only one row of this size may be in memory
	}
	a.startFlush(ctx)
	return nil
}

// startFlush makes the client send its buffered records, and does not wait for the acks.
func (a *recordAccumulator) startFlush(ctx context.Context) {
	canceled, cancel := context.WithCancel(ctx)
	cancel()
	_ = a.client.Flush(canceled) // it returns context.Canceled
}

func (a *recordAccumulator) releaseBatch(batch *produceBatch) {
	referenceCount := batch.referenceCount.Add(-1)
	if referenceCount == 0 {
		batch.reset()
		a.freeBatches <- batch
	}
}

// flush waits for the ack of every added record, and returns their commit log entries. The client's Flush succeeds
// even if records failed, so the acks determine the error.
func (a *recordAccumulator) flush(ctx context.Context) ([]*entryBuilder, error) {
	if err := a.sendOpenBatch(ctx); err != nil {
		return nil, err
	}
	if err := a.client.Flush(ctx); err != nil {
		return nil, fmt.Errorf("wait for acks: %w", err)
	}
	entries := a.entries
	a.entries = nil
	return entries, a.produceErr
}
