package replication

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pglogrepl"

	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// NewHistoryError returns the fatal error for a server that has not written the WAL that the checkpoint refers to.
func NewHistoryError(format string, args ...any) error {
	return errs.SourceHistoryMismatch.Errorf("the checkpoint is not on this server's history: "+format, args...).
		WithRemedy("point the connector at the right server, or start again with a new connector name and slot.name")
}

// checkHistory compares the checkpoint with the server's identity, timeline and WAL position.
func checkHistory(
	ctx context.Context, conn *sourcedb.Conn, system pglogrepl.IdentifySystemResult, checkpoint state.WALCheckpoint,
) error {
	switch {
	case checkpoint.SystemID != system.SystemID:
		return NewHistoryError("it is of cluster %s, and this is cluster %s", checkpoint.SystemID, system.SystemID)
	case checkpoint.Database != system.DBName:
		return NewHistoryError("it is of database %s, and this is %s", checkpoint.Database, system.DBName)
	case checkpoint.Timeline > system.Timeline:
		return NewHistoryError("it is on timeline %d, and the server is still on %d",
			checkpoint.Timeline, system.Timeline)
	}
	endLSN := envelope.LSN(system.XLogPos)
	if checkpoint.Timeline != system.Timeline {
		history, err := pglogrepl.TimelineHistory(ctx, conn.Raw.PgConn(), system.Timeline)
		if err != nil {
			return fmt.Errorf("read the history of timeline %d: %w", system.Timeline, err)
		}
		endLSN = findTimelineEnd(string(history.Content), checkpoint.Timeline)
	}
	if checkpoint.Cursor.LSN > endLSN || checkpoint.Cursor.CommitLSN >= endLSN {
		return NewHistoryError("it is at %s of timeline %d, which ends at %s here, as after a restore or the "+
			"promotion of a lagging standby", checkpoint.Cursor.LSN, checkpoint.Timeline, endLSN)
	}
	return nil
}

// findTimelineEnd returns the LSN at which a timeline history file leaves timeline, or 0 if that is no ancestor.
func findTimelineEnd(history string, timeline int32) envelope.LSN {
	for line := range strings.Lines(history) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == strconv.Itoa(int(timeline)) {
			endLSN, _ := pglogrepl.ParseLSN(fields[1]) // 0 if it is malformed
			return envelope.LSN(endLSN)
		}
	}
	return 0
}
