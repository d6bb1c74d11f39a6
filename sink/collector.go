package sink

import (
	"cmp"
	"context"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
	"github.com/walclock/walclock/sink/schema"
)

const (
	defaultMaxBatchBytes = 12 << 20
	// maxSourceBatches bounds the source batches of one write batch, because those without rows never fill it.
	maxSourceBatches = 1000
)

// collector collects the rows of source batches into write batches.
type collector struct {
	mapper        *mapping.Mapper[schema.BindState]
	buffers       doubleBuffer
	maxBatchBytes int
	// batch is nil while it is submitted. Between source batches, one that has a commit point always is.
	batch *writeBatch
	// openTransaction accumulates the commit point of the source transaction that has not ended yet.
	openTransaction *commitPoint
}

func newCollector(cfg *Config, traits driver.Traits, buffers doubleBuffer) *collector {
	return &collector{
		mapper:        mapping.NewMapper[schema.BindState](newMappingConfig(cfg, traits)),
		buffers:       buffers,
		maxBatchBytes: cmp.Or(cfg.MaxBatchBytes, defaultMaxBatchBytes),
		batch:         <-buffers.empty,
	}
}

func (c *collector) collectBatch(ctx context.Context, source *envelope.Batch) (err error) {
	if c.batch == nil {
		c.batch, err = c.buffers.reclaimBatch(ctx)
		if err != nil {
			return err
		}
	}
	err = source.ForEach(func(record *envelope.Record) error { return c.collectRecord(ctx, source, record) })
	if err != nil {
		c.submitEndedTransactions(ctx)
		return err
	}
	point := commitPoint{checkpoint: source.Checkpoint}
	if source.OnDurable != nil {
		point.onDurable = append(point.onDurable, source.OnDurable)
	}
	c.openTransaction = c.openTransaction.merge(&point)
	if !source.IsMidTransaction {
		c.batch.endTransaction(c.openTransaction)
		c.openTransaction = nil
	}
	switch last := c.batch.getLastCommitPoint(); {
	case last == nil:
		return nil // nothing can be committed yet, so the batch keeps filling
	case len(last.onDurable) >= maxSourceBatches:
		return c.startNextBatch(ctx)
	default:
		return c.submitBatch(ctx)
	}
}

// submitEndedTransactions submits the valid source transactions that precede a record that has failed.
func (c *collector) submitEndedTransactions(ctx context.Context) {
	if c.batch == nil || c.batch.getLastCommitPoint() == nil {
		return
	}
	c.batch.buffer.Rows = c.batch.buffer.Rows[:c.batch.getLastCommitPoint().rowCount]
	_ = c.submitBatch(ctx) // it fails only if the writer has failed, whose error takes precedence
}

// startNextBatch submits the batch without reclaiming it, and waits for the other one.
func (c *collector) startNextBatch(ctx context.Context) error {
	err := c.submitBatch(ctx)
	if err != nil {
		return err
	}
	c.batch, err = c.buffers.waitForEmptyBatch(ctx)
	return err
}

func (c *collector) submitBatch(ctx context.Context) error {
	batch := c.batch
	c.batch = nil
	c.mapper.ReleaseBuffer()
	return c.buffers.submitBatch(ctx, batch)
}

// collectRecord adds record's rows to the batch, or to the next one if that is full. A key change is never split.
func (c *collector) collectRecord(ctx context.Context, source *envelope.Batch, record *envelope.Record) error {
	if c.batch.buffer.GetByteCount() >= c.maxBatchBytes && !c.mapper.ContinuesKeyChange(record) {
		if err := c.startNextBatch(ctx); err != nil {
			return err
		}
	}
	c.batch.deadLetter = source.DeadLetter // set here, because a source batch without records may have none
	err := c.mapper.MapRecord(&c.batch.buffer, record)
	if err != nil && source.DeadLetter != nil && !record.Op.IsControl() {
		return source.DeadLetter(ctx, record.Coordinates, envelope.StageWrite, err)
	}
	return err
}
