package cdc

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/walclock/walclock/cdc/event"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/snapshot"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
)

// maxTrackedKeys bounds transaction.writtenKeyHashes.
const maxTrackedKeys = 1 << 18

var keyHashSeed = maphash.MakeSeed()

// changeInspector decodes, before they are queued, the changes that may require a snapshot: those of the signal table,
// of a table with a row filter, and of a table with a deferrable key.
type changeInspector struct {
	config      *settings.Config
	checkpoints *state.Tracker
	tables      *state.Registry
	scheduler   *snapshot.Scheduler
	requests    *requestHandler

	arena envelope.Arena
}

func (i *changeInspector) inspect(
	ctx context.Context, txn *transaction, relation *streamRelation, op envelope.Op, tuples []byte,
) error {
	t := relation.table
	plan := relation.plan
	i.arena.Reset()
	before, after, err := plan.DecodeChange(op, tuples, &i.arena)
	if err != nil {
		return err
	}
	isInsert := op == envelope.OpCreate
	switch {
	case isInsert && i.config.IsSignalTable(t.Name):
		return i.requests.handleSignal(ctx, after, txn.commitLSN)
	case isInsert && plan.TableSchema.HasRowFilter && slices.ContainsFunc(after, envelope.Value.IsUnchanged):
		// An update has moved the row into the row filter, and the server has omitted its TOASTed values.
		if plan.HasMaskedKey() { // a condition would put the clear key in the checkpoint
			const reason = "a row with a masked key entered the row filter without its TOASTed values"
			return i.scheduler.ScheduleResnapshot(t, reason, txn.commitLSN)
		}
		i.tables.RequestSnapshot(t, txn.commitLSN, state.RowFilter{
			Conditions: []string{plan.FormatRowCondition(after)},
		})
	case plan.TableSchema.IsKeyDeferrable && !t.HasPendingFullSnapshot():
		mayShareKey := i.trackDeferrableKey(txn, plan, before, after)
		if mayShareKey {
			const reason = "two rows may have shared a deferrable key within a transaction"
			return i.scheduler.ScheduleResnapshot(t, reason, txn.commitLSN)
		}
	}
	return nil
}

// trackDeferrableKey records the key that a change writes, and reports whether the change frees a key that txn has
// written. The row that leaves may then be another one, and a consumer that applies changes by key would lose the row
// that stays.
func (i *changeInspector) trackDeferrableKey(
	txn *transaction, plan *event.Plan, before, after []envelope.Value,
) (mayShareKey bool) {
	if before != nil && after != nil && !plan.HasKeyChanged(before, after) {
		return false
	}
	if txn.writtenKeyHashes == nil {
		txn.writtenKeyHashes = map[uint64]bool{}
	}
	hashKey := func(tuple []envelope.Value) uint64 {
		return maphash.String(keyHashSeed, plan.Name.String()+plan.FormatRowCondition(tuple))
	}
	switch {
	case len(txn.writtenKeyHashes) >= maxTrackedKeys: // any freed key may be an untracked one
		return before != nil
	case i.checkpoints.WasSentPartially(txn.commitLSN) && !txn.hasOutput: // the keys before the restart are unknown
		return true
	case before != nil && txn.writtenKeyHashes[hashKey(before)]:
		return true
	case after != nil:
		txn.writtenKeyHashes[hashKey(after)] = true
	}
	return false
}
