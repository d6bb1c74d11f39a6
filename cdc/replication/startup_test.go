package replication

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/internal/errs"
)

func TestDecideStartup_CheckpointSlotAndConfig(t *testing.T) {
	type changes = []func(*StartupInput)
	noCheckpoint := func(in *StartupInput) { in.Checkpoint = state.WALCheckpoint{} }
	noSlot := func(in *StartupInput) { in.Slot = SlotState{} }
	noPublication := func(in *StartupInput) { in.PublicationExists = false }
	invalidated := func(in *StartupInput) { in.Slot.WALStatus = "lost" }
	slotAhead := func(in *StartupInput) { in.Slot.ConfirmedLSN = 101 }
	catchingUp := func(in *StartupInput) { in.Checkpoint.CatchUpCursor.LSN = 90 }
	reread := func(in *StartupInput) { in.WasCheckpointReread = true }
	slotOptional := func(in *StartupInput) { in.Checkpoint.IsSlotOptional = true }
	dropOnStop := func(in *StartupInput) { in.Config.DropSlotOnStop = true }
	started := func(in *StartupInput) { in.HasStarted = true }
	unfinished := func(in *StartupInput) { in.NeedsSnapshotRun = true }
	whenNeeded := func(in *StartupInput) { in.Config.Snapshot.Mode = settings.SnapshotWhenNeeded }
	initialOnly := func(in *StartupInput) { in.Config.Snapshot.Mode = settings.SnapshotInitialOnly }
	otherPlugin := func(in *StartupInput) { in.Slot.Plugin = "wal2json" }
	otherDatabase := func(in *StartupInput) { in.Slot.IsInCurrentDatabase = false }
	for _, test := range []struct {
		name           string
		changes        changes
		expectedAction StartupAction
		expectedCode   errs.Code
	}{
		{"restart", nil, ActionResume, ""},
		{"first start", changes{noCheckpoint, noSlot, noPublication}, ActionCreateSlot, ""},
		{"Debezium's slot", changes{noCheckpoint}, ActionTakeOverSlot, ""},
		{"slot dropped", changes{noSlot}, ActionRejectLostSlot, errs.SlotMissing},
		{"slot invalidated", changes{invalidated}, ActionRejectLostSlot, errs.SlotInvalidated},
		{"publication dropped", changes{noPublication}, ActionRejectLostSlot, errs.PublicationDropped},
		{"slot dropped, when_needed", changes{noSlot, whenNeeded}, ActionRecreateSlot, ""},
		{"slot ahead", changes{slotAhead, whenNeeded}, ActionRereadCheckpoint, ""},
		{"slot ahead of catch-up cursor", changes{catchingUp}, ActionRereadCheckpoint, ""},
		{"slot still ahead", changes{slotAhead, reread}, ActionRejectLostSlot, errs.SlotAheadOfCheckpoint},
		{"slot still ahead, when_needed", changes{slotAhead, reread, whenNeeded}, ActionRecreateSlot, ""},
		{"slot never read", changes{noSlot, slotOptional}, ActionCreateSlot, ""},
		{"slot dropped at stop", changes{noSlot, dropOnStop}, ActionCreateSlot, ""},
		{"slot dropped while running", changes{noSlot, dropOnStop, started}, ActionRejectLostSlot, errs.SlotMissing},
		{"initial_only complete", changes{noSlot, slotOptional, initialOnly}, ActionFinish, ""},
		{"initial_only interrupted", changes{noSlot, slotOptional, initialOnly, unfinished}, ActionCreateSlot, ""},
		{"other plugin", changes{otherPlugin, whenNeeded}, ActionRejectForeignSlot, errs.SlotIncompatible},
		{"other database", changes{otherDatabase, noCheckpoint}, ActionRejectForeignSlot, errs.SlotIncompatible},
	} {
		in := StartupInput{
			Config:     &settings.Config{Slot: "shop", Connection: &pgx.ConnConfig{}},
			Checkpoint: state.WALCheckpoint{SystemID: "7", Cursor: state.Cursor{LSN: 100}},
			Slot: SlotState{
				Exists: true, Plugin: "pgoutput", IsInCurrentDatabase: true, ConfirmedLSN: 100,
			},
			PublicationExists: true,
		}
		for _, change := range test.changes {
			change(&in)
		}
		actual := DecideStartup(in)
		isRetry := test.expectedAction == ActionRereadCheckpoint
		isExpectedError := errs.CodeOf(actual.Err) == test.expectedCode &&
			errors.Is(actual.Err, ErrSlotAdvanced) == isRetry
		if actual.Action != test.expectedAction || !isExpectedError {
			t.Errorf("%s: decision is %+v, expected action %d and code %q",
				test.name, actual, test.expectedAction, test.expectedCode)
		}
	}
}
