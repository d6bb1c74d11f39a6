package cdc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/snapshot"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/internal/pgclient"
)

const rollbackTimeout = 10 * time.Second

// startup carries out the preflight's decision: it updates the publication, creates or takes over the slot, and stores
// the first checkpoint.
type startup struct {
	session   *session
	checks    *preflight
	schemas   *schemaTracker
	snapshots *snapshot.Coordinator
	sender    *batchSender

	// mayHaveCreatedSlot is true if rollBack must drop the slot.
	mayHaveCreatedSlot bool
}

func (u *startup) run(ctx context.Context) (err error) {
	s := u.session
	if err := replication.TerminateStaleBackends(ctx, s.conn, s.dialer); err != nil {
		return err
	}
	if s.config.StopWhenCaughtUp && s.process.stopLSN == 0 {
		s.process.stopLSN, err = s.conn.ReadCurrentLSN(ctx)
		if err != nil {
			return err
		}
	}
	if err := u.publishAndScheduleSnapshots(ctx); err != nil {
		return err
	}
	checkpoint := &s.checkpoints.Current
	checkpoint.SystemID = u.checks.system.SystemID
	checkpoint.Timeline = u.checks.system.Timeline
	checkpoint.Database = u.checks.system.DBName
	checkpoint.Slot = s.config.Slot
	if u.checks.decision.Action.NeedsNewSlot() {
		err = u.createSlot(ctx)
	} else {
		err = u.reuseSlot(ctx)
	}
	if err != nil {
		return err
	}
	s.replicationConn.Close()
	return u.storeFirstCheckpoint(ctx)
}

func (u *startup) storeFirstCheckpoint(ctx context.Context) error {
	s := u.session
	s.requestKeys.EnsureSecret()
	// Until this batch is durable the destination may reject the tables, and the slot is then dropped.
	if err := u.sender.sendAndWait(ctx); err != nil {
		return err
	}
	s.lifecycle.IsRunning = true
	s.lifecycle.HasStarted = true
	s.process.hasStarted = true
	if err := s.requestKeys.RequireSignatures(ctx, s.conn); err != nil {
		return err
	}
	if s.config.Snapshot.Mode != settings.SnapshotInitialOnly {
		s.checkpoints.Current.IsSlotOptional = false
	}
	if s.requestKeys.IsDirty() || s.checkpoints.IsDirty() {
		return u.sender.sendAndWait(ctx)
	}
	return nil
}

// needsSnapshotOfAllTables reports whether nothing that was delivered earlier, by walclock or by Debezium, counts.
func (u *startup) needsSnapshotOfAllTables(ctx context.Context) (bool, error) {
	s := u.session
	mode := s.config.Snapshot.Mode
	switch {
	case u.checks.decision.Action.NeedsNewSlot() || mode == settings.SnapshotAlways && !s.lifecycle.HasStarted:
		return true, nil
	case s.lifecycle.HasCheckpoint || mode == settings.SnapshotNoData:
		return false, nil
	case s.hooks.DebeziumFinishedSnapshot == nil:
		return true, nil
	}
	isFinished, err := s.hooks.DebeziumFinishedSnapshot(ctx)
	return !isFinished, err
}

func (u *startup) publishAndScheduleSnapshots(ctx context.Context) error {
	s := u.session
	snapshotsAll, err := u.needsSnapshotOfAllTables(ctx)
	if err != nil {
		return err
	}
	u.scheduleKnownTables(snapshotsAll)
	if s.config.Snapshot.FailOnResnapshot && u.checks.decision.Action == replication.ActionResume {
		if err := s.loadRequestBacklog(ctx); err != nil {
			return err
		}
	}
	scope := u.checks.scope
	needsSnapshot := u.schemas.newTableNeedsSnapshot
	if !s.lifecycle.HasCheckpoint {
		needsSnapshot = func(r *catalog.Relation) bool {
			isSame := func(other *catalog.Relation) bool { return other.OID == r.OID }
			return s.config.SnapshotsTable(r.Name) && (snapshotsAll || slices.ContainsFunc(scope.ToPublish, isSame))
		}
	}
	return u.schemas.applyCatalog(ctx, u.checks.catalog, scope, needsSnapshot)
}

// scheduleKnownTables requests snapshots of the tables in the checkpoint.
func (u *startup) scheduleKnownTables(snapshotsAll bool) {
	s := u.session
	for _, t := range u.checks.reconfiguredTables {
		s.tables.RequestSnapshot(t, 0, t.GetRestartFilter())
	}
	hasNewSlot := u.checks.decision.Action.NeedsNewSlot()
	// After a lost slot every table has missed changes, whatever the first snapshot was limited to.
	hasMissedChanges := hasNewSlot && s.config.Snapshot.Mode != settings.SnapshotNoData &&
		!s.checkpoints.Current.IsSlotOptional
	for t := range s.tables.All() {
		filter := t.GetRestartFilter()
		if hasNewSlot {
			t.ResetForNewSlot()
			s.tables.MarkDirty(t)
		}
		if snapshotsAll && !t.IsDropped() && (s.config.SnapshotsTable(t.Name) || hasMissedChanges) {
			s.tables.RequestSnapshot(t, 0, filter)
		}
	}
}

func (u *startup) createSlot(ctx context.Context) error {
	s := u.session
	if u.checks.slot.Exists {
		if err := s.getSlot().DropWhenIdle(ctx); err != nil {
			return err
		}
	}
	exported, err := s.getSlot().Create(ctx, s.replicationConn, s.config.UsesFailoverSlot(s.conn.GetMajorVersion()))
	u.mayHaveCreatedSlot = !pgclient.HasCode(err, pgclient.DuplicateObject) // otherwise another client has just done so
	if err != nil {
		return err
	}
	s.log.Info().Str("slot", s.config.Slot).Str("publication", s.config.Publication).Int("tables", s.tables.Len()).
		Msg("created the replication slot")
	checkpoint := &s.checkpoints.Current
	checkpoint.IsSlotOptional = true
	checkpoint.CatchUpCursor = state.Cursor{}
	checkpoint.Cursor = state.Cursor{LSN: exported.LSN}
	return u.snapshots.StartRunWithSlot(ctx, exported)
}

func (u *startup) reuseSlot(ctx context.Context) (err error) {
	s := u.session
	slot := u.checks.slot
	if u.checks.decision.Action == replication.ActionTakeOverSlot {
		slot, err = s.getSlot().WaitUntilIdle(ctx) // its last reader may still be confirming it
		if err != nil {
			return err
		}
		if !slot.Exists {
			return errors.New("another connection was creating the replication slot, and has canceled that")
		}
		s.checkpoints.Current.Cursor = state.Cursor{LSN: slot.ConfirmedLSN}
		s.log.Info().Str("slot", s.config.Slot).Stringer("from", slot.ConfirmedLSN).
			Msg("taking over the replication slot")
	}
	s.checkpoints.ExpectLastCommit(slot.ConfirmedLSN)
	if s.config.UsesFailoverSlot(s.conn.GetMajorVersion()) && !slot.IsFailover {
		return s.getSlot().EnableFailover(ctx, s.replicationConn)
	}
	return nil
}

// rollBack removes what a start-up that has not stored a checkpoint has created, unless another process uses it.
// It runs even if ctx has ended.
func (u *startup) rollBack(ctx context.Context) error {
	s := u.session
	if s.lifecycle.IsRunning || !s.publication.CanUndo() && !u.mayHaveCreatedSlot {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
	defer cancel()
	err := s.dialer.WithConnection(ctx, func(conn *sourcedb.Conn) error {
		slot := replication.Slot{Conn: conn, Name: s.config.Slot}
		if err := slot.LockExclusive(ctx); err != nil {
			return err
		}
		if u.mayHaveCreatedSlot {
			if err := slot.DropWhenIdle(ctx); err != nil {
				return err
			}
		}
		return s.publication.Undo(ctx, conn)
	})
	if err != nil {
		s.log.Warn().Err(err).Str("slot", s.config.Slot).Str("publication", s.config.Publication).
			Msg("could not roll back the failed start-up")
		return fmt.Errorf("slot %s may remain on the source", s.config.Slot)
	}
	return nil
}
