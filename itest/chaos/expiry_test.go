package chaos

import (
	"errors"
	"time"

	"github.com/walclock/walclock/itest/servers"
)

// assertSlotAdvances writes WAL that changes no captured table, and waits until the slot has confirmed it.
func (f *fixture) assertSlotAdvances() {
	var end string
	f.cluster.runWhileUp(source, func() {
		f.workload.db.Exec(f.t, "CREATE SEQUENCE elsewhere; DROP SEQUENCE elsewhere")
		end = f.workload.db.QueryValue(f.t, "SELECT pg_current_wal_lsn()")
	})
	f.walclock.waitUntil("slot", func() error {
		rows, err := f.workload.db.Query(
			"SELECT 1 FROM pg_replication_slots WHERE slot_name = $1 AND confirmed_flush_lsn >= $2", f.name, end)
		if err == nil && len(rows) == 0 {
			return errors.New("the slot has not advanced to " + end + " while its tables were idle")
		}
		return err
	})
}

// loseUnreadChanges destroys changes that the target lacks. walclock must fail, and its remedy must repair the target.
func (f *fixture) loseUnreadChanges() {
	f.monitor.snapshotCountWhenConsistent.Store(nil)
	lost := transaction{
		statements: formatCreditUpdate(0, -1) + formatCreditUpdate(1, 1) +
			"DELETE FROM @accounts WHERE body = 'account 2';",
	}
	if f.usesKafka {
		f.expireRecords(lost)
	} else {
		f.dropSlot(lost)
	}
	f.workload.start(f.t, f.seed, 250*time.Millisecond)
	f.walclock.waitUntil("recovery", f.faultLog.checkRecovered)
	servers.Must(f.t, f.workload.stop())
	f.walclock.waitUntil("remedy", f.target.checkMatchesSource)
}

func (f *fixture) expireRecords(lost transaction) {
	var s *injectedFault
	f.cluster.runWhileUp(kafka, func() {
		s = f.faultLog.recordStart("records expired unread")
		// The sink cannot start while its target is cut off, and the source publishes meanwhile.
		f.walclock.killAndAssertHealthy(f.walclock.process, "")
		f.proxies[f.target.kind].Disconnect()
		broker := f.topics.newBroker()
		published := len(broker.Read(f.t, f.topics.getTopic("accounts")))
		f.walclock.process = f.walclock.startProcess()
		f.cluster.runWhileUp(source, func() { servers.Must(f.t, f.workload.commit(lost)) })
		broker.WaitForRecords(f.t, published+2, f.topics.getTopic("accounts"))
		f.topics.deleteRecords("accounts")
		f.proxies[f.target.kind].Resume()
	})
	f.walclock.waitForFatalError()
	f.cluster.runWhileUp(source, func() { f.walclock.runCommand("snapshot", f.walclock.configPath) })
	// the snapshot has started
	f.cluster.runWhileUp(kafka, func() { f.topics.newBroker().WaitForRecords(f.t, 1, f.topics.getTopic("accounts")) })
	f.walclock.killAndAssertHealthy(f.walclock.process, "walclock snapshot")
	f.walclock.process = f.walclock.startProcess()
	s.markCleared()
}

func (f *fixture) dropSlot(lost transaction) {
	s := f.faultLog.recordStart("slot dropped unread")
	f.walclock.killAndAssertHealthy(f.walclock.process, "")
	f.cluster.runWhileUp(source, func() {
		servers.Must(f.t, f.workload.commit(lost))
		servers.WaitUntil(f.t, func() error {
			return f.workload.db.Run(
				"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1", f.name)
		})
	})
	f.walclock.process = f.walclock.startProcess()
	f.walclock.waitForFatalError()
	f.walclock.killAndAssertHealthy(f.walclock.process, "snapshot.mode=when_needed")
	f.walclock.writeConfig("--set", "snapshot.mode=when_needed")
	f.walclock.process = f.walclock.startProcess()
	s.markCleared()
}
