package cdc

import (
	"context"

	"github.com/walclock/walclock/cdc/event"
	"github.com/walclock/walclock/cdc/internal/notify"
	"github.com/walclock/walclock/cdc/privacy"
	"github.com/walclock/walclock/cdc/request"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
)

// batchSender delivers the queued events together with the checkpoint entries that have changed.
type batchSender struct {
	deliver envelope.DeliverFunc
	hooks   Hooks
	queue   *event.Queue
	emitter *event.Emitter
	schemas *schemaTracker

	checkpoints *state.Tracker
	tables      *state.Registry
	lineage     *privacy.Lineage
	requestKeys *request.KeyStore
}

// flush sends a batch, unless it would have no record and its checkpoint can wait.
// isUrgent is as in [state.Tracker.IsCheckpointDue].
func (b *batchSender) flush(isUrgent bool) error {
	if b.queue.HasOutput || b.tables.IsDirty() || b.lineage.IsDirty() || b.checkpoints.IsCheckpointDue(isUrgent) {
		return b.send(func() {})
	}
	// All events are suppressed, but the emitter must still track the open transaction.
	defer b.queue.Reset()
	return b.emitter.Emit(b.queue.Events, nil)
}

// sendAndWait sends a batch and waits until it is durable.
func (b *batchSender) sendAndWait(ctx context.Context) error {
	durable := notify.NewSignal()
	if err := b.send(durable.Notify); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-durable:
		return nil
	}
}

func (b *batchSender) send(onDurable func()) error {
	confirm := b.checkpoints.NewConfirmFunc()
	err := b.deliver(&envelope.Batch{
		ForEach: func(yield func(*envelope.Record) error) error {
			return b.emitter.Emit(b.queue.Events, yield)
		},
		Checkpoint:       b.drainCheckpoint(),
		IsMidTransaction: b.checkpoints.Current.IsMidTransaction(),
		Snapshots:        b.queue.Progress,
		OnDurable: func() {
			confirm()
			onDurable()
		},
	})
	b.queue.Reset()
	b.checkpoints.MarkSent()
	return err
}

// drainCheckpoint returns the WAL checkpoint, and the other entries that have changed since the last call.
func (b *batchSender) drainCheckpoint() envelope.Checkpoint {
	entries := envelope.Checkpoint{}
	state.SetWALCheckpoint(entries, b.checkpoints.Current)
	b.lineage.DrainInto(entries)
	b.requestKeys.DrainInto(entries)
	b.tables.DrainInto(entries, fingerprinter{hooks: b.hooks, compiler: b.schemas.GetCompiler()}.updateTable)
	return entries
}
