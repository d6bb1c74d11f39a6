package replication

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/rs/zerolog"

	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/timeutil"
)

// ErrSlotInUse is returned if a slot cannot be dropped because a process reads it.
var ErrSlotInUse = errs.SlotInUse.Errorf("the replication slot is in use").WithRemedy("stop the process that reads it")

// Slot operates on one replication slot through a SQL session.
type Slot struct {
	Conn *sourcedb.Conn
	Name string
}

// ReadState returns the slot's current state.
func (s Slot) ReadState(ctx context.Context) (SlotState, error) {
	slots, err := querySlots(ctx, s.Conn, s.Name)
	if err != nil {
		return SlotState{}, err
	}
	return slots[0], nil
}

// WaitUntil polls the slot until condition is true, and returns that state. It fails after the session's timeout.
func (s Slot) WaitUntil(ctx context.Context, condition func(SlotState) bool) (SlotState, error) {
	deadline := time.Now().Add(s.Conn.Timeout)
	for interval := time.Millisecond; ; interval = min(2*interval, 100*time.Millisecond) {
		current, err := s.ReadState(ctx)
		if err != nil || condition(current) {
			return current, err
		}
		if time.Now().After(deadline) {
			return current, fmt.Errorf("replication slot %s is still in use by process %d", s.Name, current.ActivePID)
		}
		if err := timeutil.Sleep(ctx, interval); err != nil {
			return current, err
		}
	}
}

// WaitUntilIdle returns the slot as its last reader has left it.
func (s Slot) WaitUntilIdle(ctx context.Context) (SlotState, error) {
	return s.WaitUntil(ctx, SlotState.IsIdle)
}

// DropWhenIdle waits until no process reads the slot, and drops it if it exists.
func (s Slot) DropWhenIdle(ctx context.Context) error {
	if _, err := s.WaitUntilIdle(ctx); err != nil {
		return err
	}
	return s.drop(ctx)
}

func (s Slot) drop(ctx context.Context) error {
	const statement = `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
		WHERE slot_name = $1 AND database = current_database()`
	if _, err := s.Conn.Raw.Exec(ctx, statement, s.Name); err != nil {
		return fmt.Errorf("drop replication slot %s: %w", s.Name, err)
	}
	return nil
}

// ExportedSnapshot is a view of the database that has exactly the commits below LSN.
// It can be imported until the connection that exported it runs another command.
type ExportedSnapshot struct {
	Name string
	LSN  envelope.LSN
}

// Create creates the slot on replicationConn. The server first waits for the open transactions of the whole cluster,
// which Create logs.
func (s Slot) Create(ctx context.Context, replicationConn *sourcedb.Conn, isFailover bool) (ExportedSnapshot, error) {
	options := pglogrepl.CreateReplicationSlotOptions{SnapshotAction: "EXPORT_SNAPSHOT"}
	if isFailover {
		options.SnapshotAction = "(SNAPSHOT 'export', FAILOVER true)"
	}
	createContext, cancel := context.WithCancel(ctx)
	defer cancel()
	var exported ExportedSnapshot
	done := make(chan error, 1)
	go func() {
		var err error
		exported, err = createSlot(createContext, replicationConn, s.Name, options)
		done <- err
	}()
	for interval := time.Second; ; interval = min(2*interval, s.Conn.Timeout/2) {
		select {
		case err := <-done:
			return exported, err
		case <-time.After(interval):
		}
		transactions, err := ListOpenTransactions(ctx, s.Conn, 0)
		if err != nil {
			cancel()
			return ExportedSnapshot{}, errors.Join(err, <-done)
		}
		LogOpenTransactions(zerolog.Ctx(ctx), transactions)
	}
}

// EnableFailover makes an existing slot a failover slot.
func (s Slot) EnableFailover(ctx context.Context, replicationConn *sourcedb.Conn) error {
	command := "ALTER_REPLICATION_SLOT " + sourcedb.QuoteIdentifier(s.Name) + " (FAILOVER true)"
	if err := replicationConn.Exec(ctx, command); err != nil {
		return fmt.Errorf("enable failover for replication slot %s: %w", s.Name, err)
	}
	return nil
}

// ExportSnapshot exports a snapshot by creating a temporary slot, which lasts as long as replicationConn.
func ExportSnapshot(ctx context.Context, replicationConn *sourcedb.Conn) (ExportedSnapshot, error) {
	name := fmt.Sprintf("walclock_copy_%d", replicationConn.Raw.PgConn().PID())
	options := pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "EXPORT_SNAPSHOT"}
	return createSlot(ctx, replicationConn, name, options)
}

func createSlot(
	ctx context.Context, conn *sourcedb.Conn, name string, options pglogrepl.CreateReplicationSlotOptions,
) (ExportedSnapshot, error) {
	options.Mode = pglogrepl.LogicalReplication
	quotedName := sourcedb.QuoteIdentifier(name)
	result, err := pglogrepl.CreateReplicationSlot(ctx, conn.Raw.PgConn(), quotedName, "pgoutput", options)
	if err != nil {
		return ExportedSnapshot{}, fmt.Errorf("create replication slot %s: %w", name, err)
	}
	lsn, err := pglogrepl.ParseLSN(result.ConsistentPoint)
	return ExportedSnapshot{Name: result.SnapshotName, LSN: envelope.LSN(lsn)}, err
}
