package snapshot

import (
	"github.com/rs/zerolog"

	"github.com/walclock/walclock/cdc/privacy"
	"github.com/walclock/walclock/cdc/request"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// Scheduler records which tables need a snapshot, under the policy of walclock.recopy.
type Scheduler struct {
	Config  *settings.Config
	Log     *zerolog.Logger
	Tables  *state.Registry
	Lineage *privacy.Lineage
	// Backlog holds the requests ahead in the slot, which permit a re-snapshot despite FailOnResnapshot.
	Backlog request.Backlog
}

// ScheduleResnapshot schedules a snapshot, at minLSN or later, of a table whose values have changed without row events.
// If there are conditions, it reads only the rows that satisfy one of them.
func (s *Scheduler) ScheduleResnapshot(t *state.Table, reason string, minLSN envelope.LSN, conditions ...string) error {
	isRequested := t.HasPendingFullSnapshot() || s.Backlog.RequestsFullSnapshot(t.Name)
	if s.Config.Snapshot.FailOnResnapshot && !isRequested {
		return t.Name.Errorf(errs.ResnapshotRequired, "values have changed without row events: %s", reason).
			WithRemedy("run `walclock snapshot` for the table and start again, or set walclock.recopy=auto")
	}
	if t.PendingSnapshot == nil {
		s.Log.Info().Stringer("table", t.Name).Str("reason", reason).Msg("re-snapshot scheduled")
	}
	// Conditions are stored in the checkpoint, and hold values in clear.
	if s.Lineage.MayReferenceProtectedColumn(t.Schema.OID, conditions) {
		conditions = nil
	}
	s.Tables.RequestSnapshot(t, minLSN, state.RowFilter{Conditions: conditions, Cause: envelope.SnapshotAutomatic})
	return nil
}

// ScheduleRequested schedules a snapshot that a user has requested at lsn.
func (s *Scheduler) ScheduleRequested(t *state.Table, lsn envelope.LSN, filter state.RowFilter) {
	if !t.IsDropped() && !s.Config.IsSignalTable(t.Name) {
		s.Log.Info().Stringer("table", t.Name).Msg("snapshot requested")
		s.Tables.RequestSnapshot(t, lsn, filter)
	}
}
