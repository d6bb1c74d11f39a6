package capture

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/walclock/walclock/cdc"
	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

// switchServer points f at the database of the same name on server.
func switchServer(f *fixture, server *servers.PostgresServer) {
	db, err := server.Open(f.db.Name)
	servers.Must(f.t, err)
	f.t.Cleanup(func() { _ = db.Close() })
	f.db = db
}

func startStandby(t *testing.T, server *servers.PostgresServer, overrides properties) *servers.PostgresServer {
	standby, err := server.StartStandby(overrides)
	servers.Must(t, err)
	t.Cleanup(standby.Close)
	return standby
}

// waitUntilStatusUpdates waits until the server has received two more standby status updates from the source.
func waitUntilStatusUpdates(f *fixture) {
	f.t.Helper()
	for range 2 {
		f.waitUntilQueryIsTrue(`SELECT reply_time > $2::timestamptz FROM pg_stat_replication JOIN `+
			`pg_replication_slots ON pid = `+
			`active_pid WHERE slot_name = $1`,
			f.db.Name, f.db.QueryValue(f.t, "SELECT clock_timestamp()"))
	}
}

func TestSlot_ConfirmedOnlyUpToDurableCheckpoint(t *testing.T) {
	f := newFixture(t, itemsTable, properties{"walclock.source.timeout.ms": "6000"})
	f.start()
	f.destination.withLock(func() { f.destination.suppressAcks = true })
	durable := fmt.Sprint(uint64(f.destination.getWALCheckpoint().Cursor.LSN))
	f.exec("INSERT INTO items VALUES (1, 'a')")
	f.assertRecords("c items 1|a")
	waitUntilStatusUpdates(f)
	assertEqual(t,
		f.db.QueryValue(t, `SELECT greatest(write_lsn, flush_lsn, replay_lsn, confirmed_flush_lsn) - '0/0' <= $2::int8
		FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid WHERE slot_name = $1`, f.db.Name,
			durable), "t")

	// The slot is now behind the checkpoint, as after a server crash. No record may be delivered twice.
	f.stop()
	f.destination.suppressAcks = false
	f.exec("INSERT INTO items VALUES (2, 'b')")
	f.runOnce()
	f.assertRecords("c items 2|b")
}

func TestCheckpoint_UnreadableOrNewerIsFatal(t *testing.T) {
	f := newFixture(t, itemsTable)
	f.runOnce()
	validCheckpoint := maps.Clone(f.destination.checkpoint)
	for name := range validCheckpoint {
		for value, substring := range map[string]string{
			"{": string(errs.FormatUnreadable), `{"version":99}`: "version 99",
		} {
			f.destination.checkpoint = servers.MergeSettings(validCheckpoint, properties{name: value})
			f.assertFatalError(substring)
		}
	}
}

func TestSlot_StaleProcessDoesNotRecreateIt(t *testing.T) {
	f := newFixture(t, itemsTable+"INSERT INTO items VALUES (1, 'a')")
	f.runOnce()
	stale := maps.Clone(f.destination.checkpoint)
	f.exec("INSERT INTO items VALUES (2, 'b')")
	f.runOnce()

	f.properties["snapshot.mode"] = "when_needed"
	err := cdc.NewSource(f.parseConfig(), f.hooks)(t.Context(), stale, func(*envelope.Batch) error {
		return errors.New("the stale process delivered a batch")
	})
	if !errors.Is(err, replication.ErrSlotAdvanced) || errs.IsFatal(err) {
		t.Fatalf("expected a retryable ErrSlotAdvanced with a stale checkpoint, actual: %v", err)
	}
	delete(f.properties, "snapshot.mode")
	f.exec("INSERT INTO items VALUES (3, 'c')")
	f.runOnce()
	f.waitUntilTableMatches("items")
}

func TestSlot_LossIsFatalUntilResnapshot(t *testing.T) {
	const drop = "SELECT pg_drop_replication_slot('$NAME')"
	for name, c := range map[string]struct{ breakingSQL, code string }{
		"dropped": {drop, string(errs.SlotMissing)},
		"recreated": {
			drop + "; SELECT pg_create_logical_replication_slot('$NAME', 'pgoutput')",
			string(errs.SlotAheadOfCheckpoint),
		},
		"advanced by another client": {
			"SELECT pg_replication_slot_advance('$NAME', pg_current_wal_flush_lsn())",
			string(errs.SlotAheadOfCheckpoint),
		},
		"publication dropped": {"DROP PUBLICATION $NAME", string(errs.PublicationDropped)},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t,
				itemsTable+keylessTable+"INSERT INTO items VALUES (1, 'a'), (2, 'b'); INSERT INTO bag VALUES ('x')")
			f.runOnce()
			f.exec("DELETE FROM items WHERE id = 1; INSERT INTO bag VALUES ('x')", c.breakingSQL)
			f.assertFatalError(c.code, "snapshot.mode=when_needed")
			f.properties["snapshot.mode"] = "when_needed"
			f.runOnce()
			f.waitUntilTableMatches("items")
			f.waitUntilTableMatches("bag")
		})
	}
}

func TestSlot_InvalidationIsFatal(t *testing.T) {
	_, f := newPrivateServerFixture(t, itemsTable, properties{"max_slot_wal_keep_size": "0"})
	f.runOnce()
	for range 3 {
		f.exec("INSERT INTO items SELECT count(*), 'a' FROM items", "SELECT pg_switch_wal()", "CHECKPOINT")
	}
	f.assertFatalError(string(errs.SlotInvalidated), "snapshot.mode=when_needed")
	f.properties["snapshot.mode"] = "when_needed"
	f.runOnce()
	f.waitUntilTableMatches("items")
}

func TestSlot_LowHeadroomIsLogged(t *testing.T) {
	_, f := newPrivateServerFixture(t, itemsTable, properties{"max_slot_wal_keep_size": "64MB"})
	f.properties["lsn.flush.mode"] = "manual"
	f.runOnce()
	for range 4 {
		f.exec("INSERT INTO items SELECT count(*), 'a' FROM items", "SELECT pg_switch_wal()")
	}
	f.start()
	f.waitUntilLogged("close to max_slot_wal_keep_size")
}

func TestHistory_DifferentTimelineOrClusterIsFatal(t *testing.T) {
	server, f := newPrivateServerFixture(t, itemsTable, nil)
	f.runOnce()
	standby := startStandby(t, server, nil)
	servers.Must(t, standby.Promote())
	f.exec("SELECT pg_switch_wal()", "INSERT INTO items VALUES (1, 'never on the standby')")
	f.runOnce()

	switchServer(f, standby)
	f.properties["database.port"] = f.db.Port
	f.assertFatalError(string(errs.SourceHistoryMismatch), "timeline 1")

	other := servers.NewPostgresDatabase(t)
	f.properties["database.port"] = other.Port
	f.properties["database.dbname"] = other.Name
	f.assertFatalError(string(errs.SourceHistoryMismatch), "cluster")
}

func TestHistory_RestoredBackupPastCheckpointIsFatal(t *testing.T) {
	server, f := newPrivateServerFixture(t, itemsTable, nil)
	f.runOnce()
	backup := server.DataDir() + ".backup"
	servers.Must(t, server.Stop())
	servers.Must(t, exec.Command("cp", "-a", server.DataDir(), backup).Run())
	servers.Must(t, server.Start())
	f.exec("INSERT INTO items VALUES (1, 'lost in the restore')")
	f.runOnce()
	servers.Must(t, server.Stop())
	servers.Must(t, errors.Join(os.RemoveAll(server.DataDir()), os.Rename(backup, server.DataDir()), server.Start()))
	f.exec("INSERT INTO items SELECT generate_series(2, 20000)")
	for range 2 { // the first attempt must not confirm the slot past the LSN at which the mismatch is detected
		f.assertFatalError(string(errs.SourceHistoryMismatch), "restore")
		f.waitUntilQueryIsTrue("SELECT NOT active FROM pg_replication_slots")
	}
}

func TestSlot_AdvancesWhileCapturedTablesAreIdle(t *testing.T) {
	f := newFixture(t, itemsTable+"CREATE TABLE other (v text)", properties{"table.include.list": "public.items"})
	f.start()
	f.exec("INSERT INTO other SELECT generate_series(1, 1000)")
	written := f.db.QueryValue(t, "SELECT pg_current_wal_lsn()")
	f.waitUntilQueryIsTrue("SELECT confirmed_flush_lsn >= $2::pg_lsn FROM pg_replication_slots WHERE slot_name = $1",
		f.db.Name,
		written)
	f.stop()
	f.runOnce() // the slot is not ahead of the checkpoint
}

func TestStream_StalledDestinationCausesNoTimeout(t *testing.T) {
	f := newFixture(t, itemsTable, properties{"walclock.source.timeout.ms": "4000"})
	f.start()
	release := make(chan struct{})
	defer close(release)
	f.destination.setBeforeCommit(func(*envelope.Batch, []record) error { <-release; return nil })
	f.exec("INSERT INTO items SELECT i, repeat('x', 1000) FROM generate_series(1, 30000) i")
	for range 3 { // each takes a second, and wal_sender_timeout is 4
		waitUntilStatusUpdates(f)
	}
	f.destination.setBeforeCommit(nil)
	release <- struct{}{}
	f.waitUntilTableMatches("items")
}

func TestStream_UnresponsiveServerIsRetryable(t *testing.T) {
	f := newFixture(t, itemsTable, properties{"walclock.source.timeout.ms": "4000"})
	proxy := servers.NewProxy(t, f.db.Addr)
	f.properties["database.port"] = proxy.Port
	f.start()
	proxy.Stall()
	f.exec("INSERT INTO items VALUES (1, 'a')")
	f.assertRetryableError()
	proxy.Resume()
	f.runOnce()
	f.waitUntilTableMatches("items")
}

func TestStream_ServerRestartAndCrash(t *testing.T) {
	server, f := newPrivateServerFixture(t, itemsTable, nil)
	f.start()
	// the walsender receives no acknowledgement during shutdown
	f.destination.withLock(func() { f.destination.suppressAcks = true })
	f.exec("INSERT INTO items VALUES (1, 'a')")
	f.assertRecords("c items 1|a")
	servers.Must(t, server.Restart())
	f.assertRetryableError()

	f.destination.suppressAcks = false
	f.start()
	f.exec("INSERT INTO items VALUES (2, 'b')")
	f.assertRecords("c items 2|b")
	server.Crash()
	f.assertRetryableError()
	servers.Must(t, server.Start())
	f.exec("INSERT INTO items VALUES (3, 'c')")
	f.runOnce()
	f.assertRecords("c items 3|c")
}

func TestStream_SynchronousStandbyIsLogged(t *testing.T) {
	_, f := newPrivateServerFixture(t, itemsTable, nil)
	f.start()
	f.exec("ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
	f.waitUntilLogged("synchronous standby")
	f.exec("INSERT INTO items VALUES (1, 'a')") // returns after the source has confirmed the commit
	f.assertRecords("c items 1|a")
	f.exec("ALTER SYSTEM RESET synchronous_standby_names", "SELECT pg_reload_conf()")
}

func TestSlot_FailoverToPromotedStandby(t *testing.T) {
	primary, f := newPrivateServerFixture(t,
		docsTable+"INSERT INTO docs SELECT i, 0, 'x' FROM generate_series(1, 500) i", nil)
	if !f.isVersionAtLeast(17) {
		f.properties["slot.failover"] = "true"
		f.assertFatalError(string(errs.SourceVersionUnsupported), "slot.failover", "PostgreSQL 17")
		return
	}
	f.exec("SELECT pg_create_physical_replication_slot('standby', true)")
	standby := startStandby(t, primary, properties{
		"primary_slot_name": "standby", "hot_standby_feedback": "on", "sync_replication_slots": "on",
	})
	f.properties["database.hostname"] = standby.Addr + "," + primary.Addr
	f.start()
	f.waitUntilLogged("not protected against failover")
	f.exec("ALTER SYSTEM SET synchronized_standby_slots = 'standby'", "SELECT pg_reload_conf()")

	stopWriting := startWorkload(f, 500)
	onPrimary := f.db
	switchServer(f, standby)
	servers.WaitUntil(t, func() error {
		// The standby persists the synchronized slot after the slot has advanced, which requires a running-transactions
		// record from the primary.
		return errors.Join(onPrimary.Run("SELECT pg_log_standby_snapshot()"),
			f.db.Run("SELECT 1 / count(*) FROM pg_replication_slots WHERE synced AND NOT temporary"))
	})
	f.destination.takeRecords()
	f.waitUntilRecordCount(200)
	primary.Crash()
	_ = stopWriting() // the workload fails because the primary has crashed
	f.assertRetryableError()
	f.startAsync(false)
	f.assertRetryableError() // there is no primary yet

	servers.Must(t, standby.Promote())
	stopWriting = startWorkload(f, 500)
	f.start()
	f.destination.takeRecords()
	f.waitUntilRecordCount(200)
	servers.Must(t, stopWriting())
	f.waitUntilTableMatches("docs")
	f.destination.withLock(func() {
		assertEqual(t, f.destination.replica.getTable("public.docs").snapshotRowCount, 500)
	})
}

func TestSlot_BlockedCreationLogsPIDAndIsCancellable(t *testing.T) {
	_, f := newPrivateServerFixture(t, itemsTable, nil)
	openTx, err := f.db.Pool.Begin(t.Context())
	servers.Must(t, err)
	defer openTx.Rollback(t.Context()) //nolint:errcheck // it only frees the connection
	_, err = openTx.Exec(t.Context(), "SELECT pg_current_xact_id()")
	servers.Must(t, err)
	f.startAsync(false)
	f.waitUntilLogged(fmt.Sprintf(`"pid":%d`, openTx.Conn().PgConn().PID()))
	f.stop()
	f.assertNoSlotOrPublication()
}

func TestSlot_DroppedOnStopIsRecreated(t *testing.T) {
	f := newFixture(t, itemsTable+"INSERT INTO items VALUES (1, 'a')", properties{"slot.drop.on.stop": "true"})
	f.runOnce()
	servers.Must(t, replication.DropSlot(t.Context(), f.parseConfig()))
	f.exec("UPDATE items SET id = 2")
	f.runOnce()
	f.waitUntilTableMatches("items")
}

func TestSlot_ManualFlushDoesNotAdvance(t *testing.T) {
	f := newFixture(t, itemsTable, properties{"lsn.flush.mode": "manual"})
	f.runOnce()
	position := f.getConfirmedLSN()
	f.exec("INSERT INTO items VALUES (1, 'a')")
	f.runOnce()
	f.runOnce()
	f.assertRecords("c items 1|a")
	assertEqual(t, f.getConfirmedLSN(), position)
}

func TestOnce_WaitsForAsynchronousCommits(t *testing.T) {
	_, f := newPrivateServerFixture(t, itemsTable, properties{"wal_writer_delay": "200ms"})
	f.runOnce()
	for i := range 5 {
		f.exec(fmt.Sprintf("SET LOCAL synchronous_commit = off; INSERT INTO items VALUES (%d, 'a')", i))
		f.runOnce()
		assertEqual(t, strings.Contains(fmt.Sprint(f.destination.takeRecords()), fmt.Sprintf("c items %d|a", i)), true)
	}
}
