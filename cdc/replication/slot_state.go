package replication

import (
	"context"
	"fmt"
	"time"

	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/envelope"
)

// SlotState is a row of pg_replication_slots, with the server's state at the same time.
type SlotState struct {
	Exists                 bool
	Name, Plugin, Database string
	IsInCurrentDatabase    bool
	IsTemporary            bool
	// ActivePID is the process that reads the slot, or 0.
	ActivePID int32
	// WALStatus is reserved, extended, unreserved or lost. It is lost for a slot that is invalidated for any reason.
	WALStatus    string
	ConfirmedLSN envelope.LSN
	// HasRestartLSN is true if the slot retains WAL.
	HasRestartLSN bool
	RetainedBytes int64
	// HeadroomBytes is how much more WAL may be written before the slot is lost, or nil if there is no limit.
	HeadroomBytes *int64
	// RetainedSize and HeadroomSize are the same amounts as pg_size_pretty prints them.
	RetainedSize, HeadroomSize string
	IsFailover                 bool

	// HasSynchronizedStandbys is true if synchronized_standby_slots is set.
	HasSynchronizedStandbys bool
	// WALEndLSN is the end of the WAL that can be decoded.
	WALEndLSN  envelope.LSN
	ServerTime time.Time
}

// IsLost reports whether the server has invalidated the slot.
func (s SlotState) IsLost() bool { return s.WALStatus == "lost" }

// IsIdle reports whether no process reads the slot.
func (s SlotState) IsIdle() bool { return s.ActivePID == 0 }

// A column that a later version has added is read through JSON, where a missing member is NULL.
const slotsQuery = `SELECT slot_name IS NOT NULL, coalesce(slot_name::text, $1::text),
	coalesce(plugin, ''), coalesce(database, ''), coalesce(database = current_database(), false),
	coalesce(temporary, false), coalesce(active_pid, 0),
	CASE WHEN to_jsonb(s)->>'invalidation_reason' IS NOT NULL THEN 'lost' ELSE coalesce(wal_status, '') END,
	coalesce(confirmed_flush_lsn - '0/0', 0)::int8, restart_lsn IS NOT NULL,
	greatest(wal.end_lsn - restart_lsn, 0)::int8, safe_wal_size,
	pg_size_pretty(greatest(wal.end_lsn - restart_lsn, 0)), coalesce(pg_size_pretty(safe_wal_size), ''),
	coalesce((to_jsonb(s)->>'failover')::bool, false),
	coalesce(current_setting('synchronized_standby_slots', true), '') <> '',
	(wal.end_lsn - '0/0')::int8, clock_timestamp()
	FROM (SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END)
		wal(end_lsn)
	LEFT JOIN pg_replication_slots s ON $1::text IN ('', slot_name::text) ORDER BY slot_name`

// querySlots returns the slot with that name, or all slots if name is empty. If none matches, it returns one
// SlotState whose Exists is false.
func querySlots(ctx context.Context, conn *sourcedb.Conn, name string) (slots []SlotState, err error) {
	var row SlotState
	targets := []any{
		&row.Exists, &row.Name, &row.Plugin, &row.Database, &row.IsInCurrentDatabase, &row.IsTemporary, &row.ActivePID,
		&row.WALStatus, &row.ConfirmedLSN, &row.HasRestartLSN, &row.RetainedBytes, &row.HeadroomBytes,
		&row.RetainedSize, &row.HeadroomSize, &row.IsFailover, &row.HasSynchronizedStandbys, &row.WALEndLSN,
		&row.ServerTime,
	}
	err = conn.ForEachRow(ctx, slotsQuery, []any{name}, targets, func() {
		slots = append(slots, row)
		row = SlotState{}
	})
	if err != nil {
		return nil, fmt.Errorf("read pg_replication_slots: %w", err)
	}
	return slots, nil
}
