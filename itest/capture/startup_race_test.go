package capture

import (
	"context"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/itest/servers"
)

func TestStartup_SlotConfirmedByPreviousReaderIsNotFatal(t *testing.T) {
	f := newFixture(t, itemsTable)
	f.start()
	f.destination.withLock(func() { f.destination.suppressAcks = true })
	f.exec("INSERT INTO items VALUES (1, 'a')")
	f.assertRecords("c items 1|a")
	f.stop()
	f.waitUntilQueryIsTrue("SELECT NOT active FROM pg_replication_slots WHERE slot_name = $1", f.db.Name)
	f.destination.suppressAcks = false
	f.exec("INSERT INTO items VALUES (2, 'b')")

	// The first batch is delivered after the source has inspected the slot, and before it starts streaming.
	checkpoint := f.destination.getWALCheckpoint().Cursor.LSN
	f.destination.setBeforeCommit(func(*envelope.Batch, []record) error {
		f.destination.setBeforeCommit(nil)
		_, err := f.db.Query("SELECT pg_replication_slot_advance($1, '0/0'::pg_lsn + $2::int8)::text", f.db.Name,
			uint64(checkpoint))
		return err
	})
	f.runOnce()
	f.assertRecords("c items 2|b")
}

func TestStartup_TakeoverResumesAtConfirmedLSN(t *testing.T) {
	previousReader := newFixture(t, itemsTable, properties{"snapshot.mode": "no_data"})
	previousReader.start()
	f := newDatabaseFixture(t, previousReader.db, "SELECT", previousReader.properties)
	f.startAsync(false)
	f.waitUntilQueryIsTrue("SELECT count(*) >= 2 FROM pg_stat_activity WHERE datname = current_database() AND " +
		"backend_type = 'walsender'")
	f.exec("INSERT INTO items VALUES (1, 'a')")
	previousReader.assertRecords("c items 1|a")
	f.waitUntilQueryIsTrue(
		"SELECT confirmed_flush_lsn - '0/0' >= $2::int8 FROM pg_replication_slots WHERE slot_name = $1",
		f.db.Name, uint64(previousReader.destination.getWALCheckpoint().Cursor.LSN))
	previousReader.stop()
	f.exec("INSERT INTO items VALUES (2, 'b')")
	f.assertRecords("c items 2|b")
}

func TestStartup_CancelledSlotCreationLeavesNoCheckpoint(t *testing.T) {
	_, f := newPrivateServerFixture(t,
		itemsTable+"INSERT INTO items VALUES (1, 'a'); CREATE PUBLICATION $NAME FOR TABLE items", nil)
	ctx := context.Background()
	openTx, err := f.db.Pool.Begin(ctx)
	servers.Must(t, err)
	defer func() { _ = openTx.Rollback(ctx) }()
	_, err = openTx.Exec(ctx, "SELECT pg_current_xact_id()")
	servers.Must(t, err)
	go func() { _ = f.db.Run("SELECT pg_create_logical_replication_slot('" + f.db.Name + "', 'pgoutput')") }()
	f.waitUntilQueryIsTrue("SELECT count(*) = 1 FROM pg_replication_slots")

	// The source calls this hook after it has found the slot.
	f.hooks.DebeziumFinishedSnapshot = func(context.Context) (bool, error) {
		return false, f.db.Run("SELECT pg_cancel_backend(active_pid) FROM pg_replication_slots")
	}
	f.startAsync(true)
	f.assertRetryableError()
	servers.Must(t, openTx.Rollback(ctx))
	f.runOnce()
	f.waitUntilTableMatches("items")
}

func TestStartup_ConcurrentPublicationCreationIsRetryable(t *testing.T) {
	f := newFixture(t, itemsTable+"INSERT INTO items VALUES (1, 'a')")
	ctx := context.Background()
	other, err := f.db.Pool.Begin(ctx)
	servers.Must(t, err)
	defer func() { _ = other.Rollback(ctx) }()
	_, err = other.Exec(ctx, "CREATE PUBLICATION "+f.db.Name+" FOR TABLE items")
	servers.Must(t, err)
	f.startAsync(true)
	f.waitUntilQueryIsTrue(
		"SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")
	servers.Must(t, other.Commit(ctx))
	f.assertRetryableError()
	f.runOnce()
	f.waitUntilTableMatches("items")
}
