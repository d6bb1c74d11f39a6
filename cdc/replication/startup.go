package replication

import (
	"errors"
	"fmt"

	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/internal/errs"
)

// ErrSlotAdvanced is the retryable error by which a source requests that its checkpoint be read again.
var ErrSlotAdvanced = errors.New("the replication slot has advanced since the checkpoint was read")

// StartupAction is what a starting source does about its slot.
type StartupAction uint8

// The start-up actions.
const (
	// ActionResume continues from the checkpoint.
	ActionResume StartupAction = iota
	// ActionTakeOverSlot continues from the confirmed LSN of a slot for which there is no checkpoint.
	ActionTakeOverSlot
	// ActionCreateSlot creates a slot that is expected to be missing.
	ActionCreateSlot
	// ActionRecreateSlot replaces a slot that has lost changes, and snapshots every table again.
	ActionRecreateSlot
	// ActionFinish ends at once, since the snapshot of snapshot.mode=initial_only is complete.
	ActionFinish
	// ActionRereadCheckpoint fails with [ErrSlotAdvanced]: a successor may have stored a later checkpoint.
	ActionRereadCheckpoint
	// ActionRejectLostSlot fails because changes are lost, and snapshot.mode allows no new snapshot.
	ActionRejectLostSlot
	// ActionRejectForeignSlot fails because the slot has another plugin or database.
	ActionRejectForeignSlot
)

// NeedsNewSlot reports whether the source cannot continue from what it has delivered earlier.
func (a StartupAction) NeedsNewSlot() bool {
	return a == ActionCreateSlot || a == ActionRecreateSlot || a == ActionRejectLostSlot
}

// StartupInput is everything that [DecideStartup] depends on.
type StartupInput struct {
	Config *settings.Config
	// Checkpoint is zero on a first start.
	Checkpoint        state.WALCheckpoint
	Slot              SlotState
	PublicationExists bool
	// NeedsSnapshotRun is true if the checkpoint has an unfinished snapshot.
	NeedsSnapshotRun bool
	// HasStarted is as in [state.Lifecycle].
	HasStarted bool
	// WasCheckpointReread is true if the same checkpoint has already led to [ActionRereadCheckpoint].
	WasCheckpointReread bool
}

// StartupDecision is the result of [DecideStartup].
type StartupDecision struct {
	Action StartupAction
	// Err is set if the source must not start.
	Err error
	// Warning is set for [ActionRecreateSlot].
	Warning string
}

// DecideStartup is a pure function of the checkpoint, the slot and the config.
func DecideStartup(in StartupInput) StartupDecision {
	config := in.Config
	if in.Slot.Exists && (in.Slot.Plugin != "pgoutput" || !in.Slot.IsInCurrentDatabase) {
		err := errs.SlotIncompatible.
			Errorf("replication slot %s has plugin %q and database %q, expected pgoutput and %s",
				config.Slot, in.Slot.Plugin, in.Slot.Database, config.Connection.Database).
			WithRemedy("choose another slot.name")
		return StartupDecision{Action: ActionRejectForeignSlot, Err: err}
	}
	hasCheckpoint := in.Checkpoint.SystemID != ""
	isSlotAhead := hasCheckpoint && in.Slot.ConfirmedLSN > in.Checkpoint.OldestRequiredLSN()
	if isSlotAhead && !in.WasCheckpointReread {
		return StartupDecision{Action: ActionRereadCheckpoint, Err: fmt.Errorf("%s: %w", config.Slot, ErrSlotAdvanced)}
	}
	mayBeMissing := !hasCheckpoint || in.Checkpoint.IsSlotOptional || config.DropSlotOnStop && !in.HasStarted
	if !in.Slot.Exists && mayBeMissing {
		if config.Snapshot.Mode == settings.SnapshotInitialOnly && hasCheckpoint && !in.NeedsSnapshotRun {
			return StartupDecision{Action: ActionFinish}
		}
		return StartupDecision{Action: ActionCreateSlot}
	}
	loss := findChangeLoss(in, isSlotAhead)
	switch {
	case loss == nil && hasCheckpoint:
		return StartupDecision{Action: ActionResume}
	case loss == nil:
		return StartupDecision{Action: ActionTakeOverSlot}
	case config.Snapshot.Mode.AllowsResnapshot():
		warning := loss.Cause + ": creating a new slot and snapshotting every table again"
		return StartupDecision{Action: ActionRecreateSlot, Warning: warning}
	}
	return StartupDecision{Action: ActionRejectLostSlot, Err: loss}
}

// findChangeLoss returns why the slot cannot continue from the checkpoint, or nil.
func findChangeLoss(in StartupInput, isSlotAhead bool) *errs.FatalError {
	name := in.Config.Slot
	switch {
	case !in.Slot.Exists:
		return newChangeLossError(errs.SlotMissing, "replication slot %s does not exist", name)
	case in.Slot.IsLost():
		return newChangeLossError(errs.SlotInvalidated,
			"the server has invalidated replication slot %s (see max_slot_wal_keep_size)", name)
	case !in.PublicationExists:
		return newChangeLossError(errs.PublicationDropped,
			"replication slot %s exists, but publication %s does not", name, in.Config.Publication)
	case isSlotAhead:
		return newChangeLossError(errs.SlotAheadOfCheckpoint,
			"replication slot %s: confirmed_flush_lsn %s is ahead of checkpoint LSN %s; "+
				"the slot was recreated or advanced by another client",
			name, in.Slot.ConfirmedLSN, in.Checkpoint.OldestRequiredLSN())
	}
	return nil
}

func newChangeLossError(code errs.Code, format string, args ...any) *errs.FatalError {
	return code.Errorf(format+", so changes may have been missed", args...).
		WithRemedy(
			"start once with snapshot.mode=when_needed, which creates a new slot and snapshots every table again")
}
