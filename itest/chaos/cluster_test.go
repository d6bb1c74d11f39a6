// Package chaos injects faults into walclock and its servers while a seeded workload runs, and checks the guarantees of
// docs/guarantees.md. It drives the binary, and imports none of walclock's code.
package chaos

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/walclock/walclock/itest/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

// The servers, by the names that faults and reports use.
const (
	source   = "source"
	kafka    = "Kafka"
	postgres = "PostgreSQL"
	mysql    = "MySQL"
	questdb  = "QuestDB"
)

// serverCluster is the servers that all seeds of a run share.
type serverCluster struct {
	source, postgres *servers.PostgresServer
	mysql            *servers.MySQLServer
	questdb          *servers.QuestDBServer
	kafka            servers.KafkaCluster

	// crashLocks has a lock for each server. A crash holds it exclusively, and operations that need the server share
	// it.
	crashLocks map[string]*sync.RWMutex
	isCrashing atomic.Bool

	mu             sync.Mutex
	activeFixtures map[*fixture]bool
	crashCounts    map[string]int
}

var sharedCluster = sync.OnceValues(func() (*serverCluster, error) {
	cluster := &serverCluster{activeFixtures: map[*fixture]bool{}, crashCounts: map[string]int{}}
	cluster.crashLocks = map[string]*sync.RWMutex{source: {}, kafka: {}, postgres: {}, mysql: {}, questdb: {}}
	var group errgroup.Group
	group.Go(func() (err error) {
		cluster.kafka, err = servers.CloseAtExit(servers.StartKafkaCluster(servers.Options{Settings: map[string]string{
			"num.network.threads":          "1",
			"num.io.threads":               "2",
			"background.threads":           "2",
			"log.index.size.max.bytes":     "65536",
			"broker.heartbeat.interval.ms": "1000",
			"broker.session.timeout.ms":    "5000",
			"log.segment.delete.delay.ms":  "1000",
		}}))
		return err
	})
	group.Go(func() (err error) {
		// The servers for other tests may lose what they have acknowledged when they are killed.
		cluster.mysql, err = servers.CloseAtExit(servers.StartMySQL(servers.Options{
			Settings: map[string]string{"innodb-flush-log-at-trx-commit": "2"},
		}))
		return err
	})
	group.Go(func() (err error) {
		cluster.questdb, err = servers.CloseAtExit(servers.StartQuestDB(servers.Options{Settings: map[string]string{
			"dev.mode.enabled": "true", // for SUSPEND WAL
		}}))
		return err
	})
	for _, server := range []**servers.PostgresServer{&cluster.source, &cluster.postgres} {
		group.Go(func() (err error) {
			*server, err = servers.CloseAtExit(servers.StartPostgres(servers.Options{}))
			return err
		})
	}
	return cluster, group.Wait()
})

func getSharedCluster(t *testing.T) *serverCluster {
	cluster, err := sharedCluster()
	servers.Must(t, err)
	return cluster
}

// crash holds the functions that kill and restart one server.
type crash struct {
	server  string
	kill    func()
	restart func() error
}

func (cluster *serverCluster) listCrashes() []crash {
	crashes := []crash{
		{source, cluster.source.Crash, cluster.source.Start},
		{postgres, cluster.postgres.Crash, cluster.postgres.Start},
		{mysql, func() { cluster.mysql.Kill() }, cluster.mysql.Start},
		{questdb, func() { cluster.questdb.Kill() }, cluster.questdb.Start},
	}
	for _, node := range cluster.kafka {
		crashes = append(crashes, crash{
			kafka, func() { node.Kill() }, func() error { return cmp.Or(node.Start(), node.WaitUntilInSync()) },
		})
	}
	return crashes
}

// crashServers crashes each server in turn, in a seeded order and separated by interval, until ctx ends.
func (cluster *serverCluster) crashServers(ctx context.Context, seed uint64, interval time.Duration) error {
	random := rand.New(rand.NewPCG(seed, 0))
	for crashes := cluster.listCrashes(); ; {
		for _, i := range random.Perm(len(crashes)) {
			if !sleepUnlessCanceled(ctx, interval) {
				return nil
			}
			if err := cluster.injectCrash(crashes[i]); err != nil {
				return fmt.Errorf("%s did not restart: %w", crashes[i].server, err)
			}
		}
	}
}

// injectCrash kills and restarts a server, and records that as a fault of each pipeline that uses the server.
func (cluster *serverCluster) injectCrash(c crash) error {
	cluster.crashLocks[c.server].Lock()
	defer cluster.crashLocks[c.server].Unlock()
	cluster.mu.Lock()
	var injected []*injectedFault
	for f := range cluster.activeFixtures {
		if slices.Contains(f.serverNames, c.server) {
			injected = append(injected, f.faultLog.recordStart("crash of "+c.server))
		}
	}
	cluster.crashCounts[c.server]++
	cluster.mu.Unlock()
	cluster.isCrashing.Store(true)
	defer cluster.isCrashing.Store(false)
	c.kill()
	err := c.restart()
	for _, s := range injected {
		s.markCleared()
	}
	return err
}

// setCrashTracking sets whether crashes are recorded in the fault log of f.
func (cluster *serverCluster) setCrashTracking(f *fixture, isTracked bool) {
	cluster.mu.Lock()
	defer cluster.mu.Unlock()
	if isTracked {
		cluster.activeFixtures[f] = true
	} else {
		delete(cluster.activeFixtures, f)
	}
}

// runWhileUp calls action while server cannot crash. Calls for one server must not nest.
func (cluster *serverCluster) runWhileUp(server string, action func()) {
	cluster.crashLocks[server].RLock()
	defer cluster.crashLocks[server].RUnlock()
	action()
}

// sleepUnlessCanceled reports false if ctx ends first.
func sleepUnlessCanceled(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
