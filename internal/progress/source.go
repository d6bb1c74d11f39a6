package progress

import (
	"context"
	"maps"
	"slices"

	"github.com/walclock/walclock/envelope"
)

// WrapSource returns a source whose rows are counted as they become durable.
func (t *Tracker) WrapSource(source envelope.Source) envelope.Source {
	observed := source.WrapDeliver(t.observeBatches)
	return func(ctx context.Context, from envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		t.withLock(func() {
			t.delivery.startRun(from, t.now())
			t.tables.removeUnfinishedSnapshots() // the source reports again those that it resumes
		})
		if t.IsShared {
			defer t.withLock(func() {
				t.delivery.releaseAssignment()
				t.backlog = backlogState{}
			})
		}
		return observed(ctx, from, deliver)
	}
}

func (t *Tracker) observeBatches(deliver envelope.DeliverFunc) envelope.DeliverFunc {
	counter := newRowCounter()
	return func(batch *envelope.Batch) error {
		inFlight := &inFlightBatch{snapshots: slices.Clone(batch.Snapshots), checkpoint: maps.Clone(batch.Checkpoint)}
		t.withLock(func() { t.delivery.addBatch(inFlight, t.now()) })
		observed := t.countRecords(batch, inFlight, counter)
		onDurable := batch.OnDurable
		observed.OnDurable = func() {
			t.recordDurable(inFlight)
			if onDurable != nil {
				onDurable()
			}
		}
		err := deliver(observed)
		if err == nil && batch.IsMidTransaction { // nothing becomes durable until the transaction ends
			t.withLock(func() { t.delivery.advancedAt = t.now() })
		}
		return err
	}
}

// countRecords returns a copy of batch that fills in inFlight. It takes the lock twice, and never reads the clock.
func (t *Tracker) countRecords(batch *envelope.Batch, inFlight *inFlightBatch, counter *rowCounter) *envelope.Batch {
	var lastCommitMicros int64
	wrap := func(yield envelope.YieldFunc) envelope.YieldFunc {
		return func(r *envelope.Record) error {
			if r.Op.IsControl() {
				counter.addControlEvent(r)
			} else if !r.IsTombstone {
				counter.addRow(r)
				if r.Op != envelope.OpRead && r.TimeMicros > 0 {
					if lastCommitMicros == 0 {
						t.withLock(func() { inFlight.firstCommitMicros = r.TimeMicros })
					}
					lastCommitMicros = r.TimeMicros
				}
			}
			return yield(r)
		}
	}
	return batch.Intercept(wrap, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		inFlight.counts = counter.takeCounts()
		inFlight.lastCommitMicros = lastCommitMicros
	})
}

func (t *Tracker) recordDurable(batch *inFlightBatch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.now()
	if t.status.State == Retrying || t.status.State == Starting {
		t.status = Status{State: Running}
	}
	for _, count := range batch.counts {
		if t.Source.Kind != Kafka {
			count.snapshotRowCount = 0 // a database source reports its snapshots, and also reads rows outside any
		}
		t.tables.addCount(count, now)
	}
	for _, snapshot := range batch.snapshots {
		t.tables.setSnapshot(snapshot)
	}
	t.delivery.markDurable(batch, now)
}
