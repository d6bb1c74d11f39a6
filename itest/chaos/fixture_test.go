package chaos

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/walclock/walclock/itest/servers"
)

const (
	// memoryLimit is the maximum peak RSS of one process.
	memoryLimit = 256 << 20
	// recoveryTimeout covers walclock's longest timeout plus one server crash.
	recoveryTimeout = 2 * servers.DefaultTimeout
)

// fixture is one seed's pipeline, from a database of its own to a target, through proxies of its own.
type fixture struct {
	t       *testing.T
	cluster *serverCluster
	seed    uint64
	random  *rand.Rand
	name    string

	usesKafka   bool
	workload    *workload
	target      replica
	proxies     map[string]*servers.Proxy
	serverNames []string // of the servers that the pipeline uses

	faultLog *faultLog
	walclock *processManager
	topics   *topicChecker
	monitor  *targetMonitor
	injector *faultInjector
}

// newFixture selects the route by the seed: six in a row cover each target with and without a broker.
func newFixture(t *testing.T, cluster *serverCluster, seed uint64) *fixture {
	f := &fixture{t: t, cluster: cluster, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), usesKafka: seed%2 == 0}
	f.faultLog = &faultLog{phase: phaseSnapshot}
	f.workload = &workload{db: f.newDatabase(source)}
	f.target = replica{kind: []string{postgres, mysql, questdb}[seed%3], workload: f.workload}
	f.target.Database = f.newDatabase(f.target.kind)
	f.name = f.workload.db.Name
	f.workload.prefix = f.target.Prefix
	f.serverNames = []string{source, f.target.kind}
	if f.usesKafka {
		f.serverNames = []string{source, kafka, f.target.kind}
	}
	f.proxies = map[string]*servers.Proxy{}
	f.walclock = &processManager{t: t, cluster: cluster}
	f.topics = &topicChecker{t: t, cluster: cluster, name: f.name, workload: f.workload, walclock: f.walclock}
	f.monitor = &targetMonitor{t: t, workload: f.workload, target: f.target, walclock: f.walclock, faultLog: f.faultLog}
	f.injector = &faultInjector{
		t: t, random: f.random, workload: f.workload, target: f.target, serverNames: f.serverNames, proxies: f.proxies,
		walclock: f.walclock, faultLog: f.faultLog,
	}
	cluster.runWhileUp(source, func() {
		if f.usesKafka {
			f.workload.db.Exec(t, "SELECT pg_create_logical_replication_slot($1, 'test_decoding')",
				f.topics.getReferenceSlot())
		}
		f.workload.createTables(t)
	})
	if f.usesKafka {
		broker := f.topics.newBroker()
		t.Cleanup(func() { cluster.runWhileUp(kafka, func() { _ = broker.Close() }) })
	}
	for server, db := range map[string]*servers.Database{source: f.workload.db, f.target.kind: f.target.Database} {
		f.proxies[server] = servers.NewProxy(t, db.Addr)
	}
	f.walclock.replicateArgs = []string{
		f.formatProxyURL(source, f.workload.db), f.formatProxyURL(f.target.kind, f.target.Database), "--name", f.name,
		"--timezone", zone,
		"--set", fmt.Sprint("walclock.copy.rows.per.second=", snapshotRowCount/3),
	}
	if f.usesKafka {
		f.proxies[kafka] = servers.NewKafkaProxy(t, cluster.kafka)
		f.walclock.replicateArgs = append(f.walclock.replicateArgs, "--kafka", f.proxies[kafka].Addr, "--set",
			"topic.creation.default.partitions=2")
	}
	f.walclock.writeConfig()
	t.Cleanup(func() {
		t.Logf("servers %s:\n%s", f.serverNames, f.faultLog)
		if t.Failed() {
			t.Logf("seed %d failed. To run it again: make chaos SEED=%[1]d SEEDS=1", seed)
		}
	})
	return f
}

func (f *fixture) newDatabase(server string) (db *servers.Database) {
	create := map[string]func() (*servers.Database, error){
		source:   f.cluster.source.NewDatabase,
		postgres: f.cluster.postgres.NewDatabase,
		mysql:    f.cluster.mysql.NewDatabase,
		questdb:  f.cluster.questdb.NewDatabase,
	}[server]
	var err error
	f.cluster.runWhileUp(server, func() { db, err = create() })
	servers.Must(f.t, err)
	// If Close fails, the data is deleted with the server.
	f.t.Cleanup(func() { f.cluster.runWhileUp(server, func() { _ = db.Close() }) })
	return db
}

func (f *fixture) formatProxyURL(server string, db *servers.Database) string {
	url := strings.Replace(db.URL, db.Addr, f.proxies[server].Addr, 1)
	if server == mysql {
		url += "?sslMode=DISABLED" // so that the proxy can detect a commit
	}
	return url
}

// run injects faults during each snapshot, its handover and the stream after it, and then checks the target and the
// topics.
func (f *fixture) run(plan faultPlan) {
	f.workload.start(f.t, f.seed, 250*time.Millisecond)
	defer f.monitor.start()()
	f.walclock.process = f.walclock.startProcess()
	f.cluster.setCrashTracking(f, true)
	defer f.cluster.setCrashTracking(f, false)

	for i, trigger := range f.listSnapshotTriggers()[:plan.snapshotCount] {
		f.cluster.runWhileUp(source, trigger.apply)
		f.injectDuringSnapshot(plan,
			fmt.Sprintf("SELECT count(*) FROM %s WHERE id <= %d%s", f.target.getTableName(trigger.table),
				snapshotRowCount,
				trigger.rowFilter))
		if f.monitor.snapshotCountWhenConsistent.Load() == nil {
			f.monitor.waitUntilConsistent()
		}
		for n := range plan.faultsPerStream {
			if n == 0 && i == 0 {
				f.cluster.runWhileUp(source, func() {
					servers.Must(f.t, ignoreTransientError(f.workload.commit(newOversizedTransaction())))
				})
			}
			sleepUpTo(f.random, time.Second)
			f.injector.inject(plan)
		}
	}
	f.cluster.setCrashTracking(f, false)
	f.walclock.waitUntil("recovery", f.faultLog.checkRecovered)

	if err := f.workload.stop(); err != nil {
		f.t.Fatalf("publication: the source rejected a write: %v", err)
	}
	f.walclock.waitUntil("rows", f.target.checkMatchesSource)
	if f.usesKafka {
		f.topics.assertTopicsMatch()
	}
	f.assertSlotAdvances()
	f.loseUnreadChanges()
	f.walclock.killAndAssertHealthy(f.walclock.process, "")
}

// snapshotTrigger is a change to the source that causes a snapshot of table.
type snapshotTrigger struct {
	apply            func()
	table, rowFilter string
}

func (f *fixture) listSnapshotTriggers() []snapshotTrigger {
	return []snapshotTrigger{
		{func() {}, "archive", ""},
		{func() { f.workload.addTables(f.t) }, "added", ""},
		{func() { f.workload.addDefault(f.t) }, "archive", " AND rate = 7"},
	}
}

// injectDuringSnapshot injects faults while the target has few of a table's rows, and one as the last of them arrive.
func (f *fixture) injectDuringSnapshot(plan faultPlan, progress string) {
	f.monitor.snapshotProgressSQL.Store(&progress)
	f.faultLog.setPhase(phaseSnapshot)
	for range plan.faultsPerSnapshot {
		sleepUpTo(f.random, time.Second)
		if f.target.queryInt(progress) < snapshotRowCount/2 {
			f.injector.inject(plan)
		}
	}
	reached := func(rows int64) func() error {
		return func() error {
			if n := f.target.queryInt(progress); n < rows {
				return fmt.Errorf("the snapshot is at %d of %d rows: %s", n, snapshotRowCount, progress)
			}
			return nil
		}
	}
	if reached(snapshotRowCount)() != nil {
		f.walclock.waitUntil("rows", reached(snapshotRowCount*3/4))
		f.faultLog.setPhase(phaseHandover)
		sleepUpTo(f.random, 500*time.Millisecond)
		f.injector.inject(plan)
	}
	f.walclock.waitUntil("rows", reached(snapshotRowCount))
	f.faultLog.setPhase(phaseStream)
	f.monitor.snapshotProgressSQL.Store(nil)
}

func sleepUpTo(random *rand.Rand, limit time.Duration) {
	time.Sleep(time.Duration(random.Int64N(int64(limit))))
}
