package cdc

import (
	"context"
	"errors"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// processState is what a source retains from one session to the next.
type processState struct {
	// hasStarted is true once a session has stored a checkpoint.
	hasStarted bool
	// stopLSN is the LSN at which StopWhenCaughtUp ends the source.
	stopLSN envelope.LSN
	// rereadCheckpoint is the last checkpoint that led to [replication.ActionRereadCheckpoint].
	rereadCheckpoint state.WALCheckpoint
}

// NewSource returns the WAL source. It may be called again after a retryable error.
func NewSource(config settings.Config, hooks Hooks) envelope.Source {
	process := &processState{}
	return func(ctx context.Context, from envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		// The destination's error must not be classified as the source's.
		var deliveryErr error
		err := runSession(ctx, &config, hooks, process, from, func(batch *envelope.Batch) error {
			deliveryErr = deliver(batch)
			return deliveryErr
		})
		if deliveryErr != nil {
			return deliveryErr
		}
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		return sourcedb.ClassifyError(err)
	}
}

func runSession(
	ctx context.Context, config *settings.Config, hooks Hooks, process *processState,
	from envelope.Checkpoint, deliver envelope.DeliverFunc,
) error {
	s, err := newSession(zerolog.Ctx(ctx), config, hooks, process, from)
	if err != nil {
		return err
	}
	defer s.close()
	checks := &preflight{session: s}
	if err := checks.run(ctx); err != nil {
		return err
	}
	loop := newEventLoop(s, checks.catalog, deliver)
	if checks.decision.Action == replication.ActionFinish {
		return loop.sender.sendAndWait(ctx)
	}
	start := &startup{session: s, checks: checks, schemas: loop.schemas, snapshots: loop.snapshots, sender: loop.sender}
	err = start.run(ctx)
	if err == nil {
		err = loop.run(ctx)
	}
	loop.close()
	if err != nil {
		s.close() // a slot can be dropped only once the connection that has created it is closed
		return errors.Join(err, start.rollBack(ctx))
	}
	return nil
}

// CheckPreflight finds everything that would prevent the source from starting at the checkpoint from, and changes
// nothing. If from is nil, it skips the checks that depend on the checkpoint. The warnings are about what works but may
// not be intended.
func CheckPreflight(
	ctx context.Context, config settings.Config, hooks Hooks, from envelope.Checkpoint,
) (warnings []string, err error) {
	s, err := newSession(new(zerolog.Nop()), &config, hooks, &processState{}, from)
	if err != nil {
		return nil, err
	}
	defer s.close()
	checks := &preflight{session: s, isDryRun: true, isCheckpointUnknown: from == nil}
	err = sourcedb.ClassifyError(checks.run(ctx))
	warnings = s.warnings.list()
	if checks.catalog == nil {
		return warnings, err
	}
	slotWarnings, slotErr := checks.server.ListSlotWarnings(ctx, s.conn, checks.slot)
	return append(warnings, slotWarnings...), errs.Join(err, sourcedb.ClassifyError(slotErr))
}
