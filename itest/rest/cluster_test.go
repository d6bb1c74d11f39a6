package rest

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/itest/servers"
)

// newDistributedConfig returns a worker config with the keys of Kafka's connect-distributed.properties.
func (f *fixture) newDistributedConfig() settings {
	const converter = "org.apache.kafka.connect.json.JsonConverter"
	name := f.kafka.Prefix
	return servers.MergeSettings(f.newStandaloneConfig(), settings{
		"group.id": name, "offset.flush.interval.ms": "10000",
		"key.converter":                  converter,
		"key.converter.schemas.enable":   "true",
		"value.converter":                converter,
		"value.converter.schemas.enable": "true",
		"offset.storage.topic":           name + "-offsets", "offset.storage.replication.factor": "1",
		"config.storage.topic": name + "-configs", "config.storage.replication.factor": "1",
		"status.storage.topic": name + "-status", "status.storage.replication.factor": "1",
	})
}

// startTwoWorkers starts two workers, waits until their group is stable, and creates the source and the sink. owner
// runs the source.
func (f *fixture) startTwoWorkers() (owner, peer *worker) {
	owner = newWorker(f.t, f.newDistributedConfig()).start()
	peer = newWorker(f.t, f.newDistributedConfig()).start()
	group := "walclock-" + f.kafka.Prefix
	servers.WaitUntil(f.t, func() error {
		groups, err := f.kafka.Admin.DescribeGroups(f.t.Context(), group)
		if g := groups[group]; err == nil &&
			(g.State != "Stable" || len(g.Members) != 2 || len(g.AssignedPartitions()[f.kafka.Prefix+"-status"]) != 5) {
			return fmt.Errorf("the group is %s with %d members", g.State, len(g.Members))
		}
		return err
	})
	owner.createConnector(f.sourceConfig)
	peer.assertResponse(409, "POST", "/connectors", jsonObject{
		"name": f.sourceConfig["name"], "config": f.sourceConfig,
	})
	peer.createConnector(f.sinkConfig)
	f.waitUntilTableMatches()
	if owner.waitUntilState(f.sourceConfig["name"], "RUNNING") != owner.addr {
		return peer, owner
	}
	return owner, peer
}

// startInserting inserts a source row every 20 ms until stop is called.
func (f *fixture) startInserting() (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for ticks := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-ticks {
			if err := f.sourceDB.Run("INSERT INTO items DEFAULT VALUES"); err != nil {
				f.t.Error(err)
			}
		}
	})
	stop = func() { cancel(); writer.Wait() }
	f.t.Cleanup(stop)
	return stop
}

// measureRowLatency inserts a source row, waits until it is in the target, and returns the elapsed time.
func (f *fixture) measureRowLatency() time.Duration {
	f.t.Helper()
	startTime := time.Now()
	id := f.sourceDB.QueryValue(f.t, "INSERT INTO items DEFAULT VALUES RETURNING id")
	servers.WaitUntil(f.t, func() error {
		if f.targetDB.QueryValue(f.t, "SELECT count(*) FROM items WHERE id = "+id) == "0" {
			return fmt.Errorf("row %s is not in the target", id)
		}
		return nil
	})
	return time.Since(startTime)
}

func (f *fixture) assertExactlyOnce() {
	f.t.Helper()
	f.waitUntilTableMatches()
	rowCount := f.sourceDB.QueryValue(f.t, "SELECT count(*) FROM items")
	records := f.kafka.Read(f.t, f.topic)
	if rowCount != strconv.Itoa(len(records)) {
		f.t.Errorf("the topic has %d records, expected %s", len(records), rowCount)
	}
}

func TestCluster_PeerTakesOverFromKilledWorker(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	owner, peer := f.startTwoWorkers()
	sourceName := f.sourceConfig["name"]
	if actual := peer.waitUntilState(sourceName, "RUNNING"); actual != owner.addr {
		t.Errorf("the peer reports the source on worker %s, expected %s", actual, owner.addr)
	}
	peer.waitUntilContains("/connectors/"+sourceName+"/topics", f.topic)
	peer.assertResponse(202, "PUT", "/connectors/"+sourceName+"/pause", nil)
	peer.waitUntilState(sourceName, "PAUSED")
	f.waitUntilSlotActive("false")
	peer.assertResponse(202, "PUT", "/connectors/"+sourceName+"/resume", nil)

	stop := f.startInserting()
	f.measureRowLatency()
	owner.Kill()
	t.Logf("replication resumed %.1f s after kill -9", f.measureRowLatency().Seconds())
	peer.waitUntilContains("/connectors/"+sourceName+"/status", peer.addr)

	owner.start()
	f.measureRowLatency()
	if status := peer.Stop(); status != 0 {
		t.Errorf("exit status %d, expected 0", status)
	}
	t.Logf("replication resumed %.1f s after a graceful shutdown", f.measureRowLatency().Seconds())
	stop()
	f.assertExactlyOnce()
}

func TestCluster_ResumedWorkerIsFenced(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	suspended, peer := f.startTwoWorkers()
	sinkName := f.sinkConfig["name"]
	if suspended.waitUntilState(sinkName, "RUNNING") != suspended.addr {
		suspended, peer = peer, suspended
	}
	stop := f.startInserting()
	f.measureRowLatency()
	suspended.Signal(syscall.SIGSTOP)
	peer.waitUntilContains("/connectors/"+sinkName+"/status", peer.addr)
	suspended.Signal(syscall.SIGCONT)
	f.measureRowLatency()
	f.measureRowLatency()
	stop()
	f.assertExactlyOnce()
	for _, name := range []string{f.sourceConfig["name"], sinkName} {
		suspended.waitUntilState(name, "RUNNING")
		peer.waitUntilState(name, "RUNNING")
	}
}

func TestConfigTopic_IgnoresKafkaConnectRecords(t *testing.T) {
	f := newFixture(t)
	topic := f.kafka.Prefix + "-configs"
	name := f.sourceConfig["name"]
	f.kafka.CreateTopic(t, topic, 1, "cleanup.policy=compact")
	connectKeys := []string{
		"connector-" + name, "target-state-" + name, "task-" + name + "-0", "commit-" + name, "session-key",
	}
	for _, key := range connectKeys {
		f.kafka.Produce(t, &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(`{"properties":{}}`)})
	}
	w := newWorker(t, f.newDistributedConfig()).start()
	w.waitUntilContains("/health", "healthy")
	w.assertResponse(200, "GET", "/connectors", nil, "[]")
	w.assertResponse(201, "POST", "/connectors", jsonObject{
		"name": name, "config": f.sourceConfig, "initial_state": "STOPPED",
	})
	w.Stop()
	w.start().waitUntilState(name, "STOPPED")
	f.waitUntilSlotActive("missing")
	w.assertResponse(204, "DELETE", "/connectors/"+name, nil)
	for i, record := range f.kafka.Read(t, topic) {
		if key := string(record.Key); i < len(connectKeys) != slices.Contains(connectKeys, key) ||
			i >= len(connectKeys) && !strings.HasPrefix(key, "walclock:") {
			t.Errorf("record %d has the unexpected key %s", i, key)
		}
	}

	f.kafka.Produce(t, &kgo.Record{Topic: topic, Key: []byte("walclock:config:later"), Value: []byte(`{"version":2}`)})
	w.assertResponse(500, "PUT", "/connectors/"+name+"/config", f.sourceConfig, "[FORMAT_TOO_NEW]", "version 2")
}

func TestConfigTopic_RejectsDeleteCleanupPolicy(t *testing.T) {
	f := newFixture(t)
	f.kafka.CreateTopic(t, f.kafka.Prefix+"-configs", 1, "cleanup.policy=delete")
	w := newWorker(t, f.newDistributedConfig()).start()
	w.assertResponse(500, "PUT", "/connectors/"+f.sourceConfig["name"]+"/config", f.sourceConfig,
		"[KAFKA_INTERNAL_TOPIC_MISCONFIGURED]", "cleanup.policy=compact")
}

func TestCluster_FencedOwnerReclaimsConnector(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	w := newWorker(t, f.newDistributedConfig()).start()
	w.createConnector(f.sourceConfig)
	w.createConnector(f.sinkConfig)
	f.waitUntilTableMatches()
	stop := f.startInserting()
	duplicateWorker := newWorker(t, f.newStandaloneConfig(), f.sinkConfig)
	duplicateWorker.assertStartFails(1, "[SINK_FENCED]")
	f.measureRowLatency()
	stop()
	f.assertExactlyOnce()
	w.waitUntilState(f.sinkConfig["name"], "RUNNING")
}
