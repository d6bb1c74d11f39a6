package connectors

import (
	"context"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/router/publisher"
	"github.com/walclock/walclock/sink"
)

// ReadCheckpoint returns the checkpoint entries of a source that publishes to Kafka.
func (s *Source) ReadCheckpoint(ctx context.Context) (envelope.Checkpoint, error) {
	return publisher.ReadCheckpoint(ctx, s.Publisher)
}

// ReadCheckpoint returns the checkpoint entries in the sink's target, with those of a source that delivers to it
// directly.
func (s *Sink) ReadCheckpoint(ctx context.Context) (envelope.Checkpoint, error) {
	return sink.ReadCheckpoint(ctx, s.Writer, s.Database)
}
