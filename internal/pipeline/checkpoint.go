package pipeline

import (
	"context"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/router/publisher"
	"github.com/walclock/walclock/sink"
)

// CheckpointStore reads and writes the checkpoint of a pipeline from outside it. It has a Source, a Sink, or both if
// the source delivers to the sink directly.
type CheckpointStore struct {
	Source *connectors.Source
	Sink   *connectors.Sink
}

// Read returns the checkpoint in the pipeline's destination.
func (s CheckpointStore) Read(ctx context.Context) (envelope.Checkpoint, error) {
	if s.Sink != nil {
		return s.Sink.ReadCheckpoint(ctx)
	}
	return s.Source.ReadCheckpoint(ctx)
}

// Update commits the entries that getChanges returns for the current checkpoint. It writes as a pipeline does, so it
// is atomic and fences any pipeline that still runs.
func (s CheckpointStore) Update(
	ctx context.Context, getChanges func(current envelope.Checkpoint) (envelope.Checkpoint, error),
) error {
	source := func(_ context.Context, current envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		changes, err := getChanges(current)
		if err != nil {
			return err
		}
		batch := envelope.NewCheckpointOnlyBatch(changes)
		batch.IsMidTransaction = s.Sink == nil // a partly published transaction must not appear to have ended
		return deliver(batch)
	}
	if s.Sink != nil {
		return sink.Apply(ctx, s.Sink.Writer, s.Sink.Database, source)
	}
	return publisher.New(s.Source.Publisher).Run(ctx, source)
}
