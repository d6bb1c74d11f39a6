package state

import (
	"context"

	"github.com/walclock/walclock/envelope"
)

// Lifecycle is the progress of a connector since its first start. Some errors of a first start are only warnings later.
type Lifecycle struct {
	// HasCheckpoint is true if the current attempt started from a stored checkpoint.
	HasCheckpoint bool
	// MayHaveCheckpoint is true if a preflight check has no checkpoint to read, and the source shows that one may
	// exist.
	MayHaveCheckpoint bool
	// HasStarted is true once any attempt of this process has stored a checkpoint.
	HasStarted bool
	// IsRunning is true once the start-up of the current attempt is complete.
	IsRunning bool
}

// CheckpointReader returns the checkpoint entries that a source has stored in its destination.
type CheckpointReader func(context.Context) (envelope.Checkpoint, error)
