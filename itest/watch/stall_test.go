package watch

import (
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/internal/progress"
	"github.com/walclock/walclock/itest/servers"
)

const (
	postgres       = "PostgreSQL"
	oneRowTableSQL = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)"
	lockRemedy     = "holds a lock"
)

func TestHealth_DirectSinkIdleOrStalled(t *testing.T) {
	t.Parallel()
	source := servers.NewPostgresDatabase(t)
	target := servers.NewTargetPostgresDatabase(t)
	source.Exec(t, oneRowTableSQL+"; CREATE TABLE other (id int PRIMARY KEY)")
	d := startReplicate(t, source.URL, target.URL, "--table", "t")
	d.waitUntilView(postgres, "past its snapshot", func(v progress.View) bool { return v.RowCount == 1 })
	source.Exec(t, "INSERT INTO other SELECT generate_series(1, 10000)")
	d.waitUntilIdle(postgres, 1)
	d.waitUntilHTTPStatus("/readyz"+shortStallTimeout, http.StatusOK)

	release := lockTable(t, target, "t")
	source.Exec(t, "INSERT INTO t VALUES (2)")
	d.waitUntilStalled(postgres, lockRemedy)
	for _, path := range []string{
		"/healthz" + shortStallTimeout, "/readyz" + shortStallTimeout, "/readyz?max_lag=1s&stuck_after=1h",
	} {
		d.waitUntilHTTPStatus(path, http.StatusServiceUnavailable)
	}
	d.waitUntilHTTPStatus("/healthz?stuck_after=1h", http.StatusOK)
	d.waitUntilHTTPStatus("/healthz?stuck_after=soon", http.StatusBadRequest)
	if m := d.getMetrics(); m["walclock_lag_seconds"] < 2 || m["walclock_lag_bytes"] == 0 ||
		m["walclock_stalled_seconds"] < 2 || m["walclock_rows_total"] != 1 {
		t.Errorf("expected metrics for one written row and one lagging row: %v", m)
	}

	release()
	v := d.waitUntilIdle(postgres, 2)
	d.waitUntilHTTPStatus("/healthz"+shortStallTimeout, http.StatusOK)
	if len(v.Tables) != 1 || v.Tables[0].Name != "public.t" || v.Tables[0].RowCount != 2 ||
		*v.Tables[0].Snapshot != (progress.Snapshot{RowCount: 1, TotalRowCount: 1, IsDone: true}) {
		t.Errorf("the tables are %+v, expected public.t with 2 rows, 1 from the snapshot", v.Tables)
	}
}

func TestHealth_KafkaSinkIdleOrStalled(t *testing.T) {
	t.Parallel()
	kafka := servers.NewKafkaBroker(t)
	source := servers.NewPostgresDatabase(t)
	target := servers.NewTargetPostgresDatabase(t)
	source.Exec(t, oneRowTableSQL+"; CREATE TABLE other (id int PRIMARY KEY)")
	topic := kafka.Prefix + ".public.t"
	d := startWorker(t, map[string]string{"bootstrap.servers": kafka.Addr}, source.SourceConfig(kafka.Prefix),
		newSinkConfig("sink", target, topic))
	d.waitUntilView(postgres, "past its snapshot", func(v progress.View) bool { return v.RowCount == 1 })
	source.Exec(t, "INSERT INTO other VALUES (1)") // appears in the commit log, but the sink does not subscribe to it
	d.waitUntilView(progress.Kafka, "past the other table", func(v progress.View) bool { return v.RowCount == 2 })
	d.waitUntilIdle(postgres, 1)

	release := lockTable(t, target, "t")
	source.Exec(t, "INSERT INTO t VALUES (2)")
	d.waitUntilStalled(postgres, lockRemedy)
	d.waitUntilIdle(progress.Kafka, 3)
	release()
	if v := d.waitUntilIdle(postgres, 2); len(v.Tables) != 1 || !slices.Equal(v.Tables[0].Topics, []string{topic}) ||
		!v.Tables[0].Snapshot.IsDone {
		t.Errorf("the tables are %+v, expected one with a completed snapshot from %s", v.Tables, topic)
	}
}

func TestHealth_ExternalProducerSinkIdleOrStalled(t *testing.T) {
	t.Parallel()
	for _, consistency := range []string{"transaction", "key"} {
		t.Run(consistency, func(t *testing.T) {
			t.Parallel()
			kafka := servers.NewKafkaBroker(t)
			target := servers.NewTargetPostgresDatabase(t)
			kafka.CreateTopic(t, kafka.Prefix, 2)
			kafka.Produce(t, newExternalRecord(kafka.Prefix, 0))
			d := startWorker(t, map[string]string{"bootstrap.servers": kafka.Addr},
				newExternalSinkConfig(kafka.Prefix, target, consistency))
			d.waitUntilIdle(postgres, 1)
			release := lockTable(t, target, "t")
			kafka.Produce(t, newExternalRecord(kafka.Prefix, 0))
			d.waitUntilStalled(postgres, lockRemedy)
			release()
			d.waitUntilIdle(postgres, 2)
		})
	}
}

// The walsender blocks on a catalog lock, so the source produces no batch.
func TestHealth_UnresponsiveSourceIsStalled(t *testing.T) {
	t.Parallel()
	source := servers.NewPostgresDatabase(t)
	target := servers.NewTargetPostgresDatabase(t)
	source.Exec(t, oneRowTableSQL)
	d := startReplicate(t, source.URL, target.URL)
	d.waitUntilView(postgres, "streaming", func(v progress.View) bool {
		return v.RowCount == 1 && v.Slot != nil && v.Slot.Active
	})
	writer, err := source.Pool.Begin(t.Context())
	servers.Must(t, err)
	_, err = writer.Exec(t.Context(), "INSERT INTO t VALUES (2)")
	servers.Must(t, err)
	release := lockTable(t, source, "pg_catalog.pg_publication")
	servers.Must(t, writer.Commit(t.Context()))
	d.waitUntilStalled(postgres, "load and locks")
	release()
	d.waitUntilIdle(postgres, 2)
}

func TestHealth_UnresponsiveBroker(t *testing.T) {
	t.Parallel()
	server, err := servers.StartKafka(servers.Options{})
	servers.Must(t, err)
	t.Cleanup(server.Close)
	source := servers.NewPostgresDatabase(t)
	source.Exec(t, oneRowTableSQL)
	d := startWorker(t, map[string]string{"bootstrap.servers": server.Addr}, source.SourceConfig(source.Name))
	d.waitUntilView(progress.Kafka, "past its snapshot", func(v progress.View) bool { return v.RowCount == 1 })
	server.Signal(syscall.SIGSTOP)
	defer server.Signal(syscall.SIGCONT)
	source.Exec(t, "INSERT INTO t VALUES (2)")
	d.waitUntilStalled(progress.Kafka, "brokers are up")
	d.waitUntilHTTPStatus("/healthz"+shortStallTimeout, http.StatusServiceUnavailable)
	server.Signal(syscall.SIGCONT)
	d.waitUntilView(progress.Kafka, "idle", func(v progress.View) bool { return v.Phase == progress.Idle })
	d.waitUntilHTTPStatus("/healthz"+shortStallTimeout, http.StatusOK)
}

func TestStatus_UnreachableTargetReportsCauseAndLag(t *testing.T) {
	t.Parallel()
	source := servers.NewPostgresDatabase(t)
	target := servers.NewTargetPostgresDatabase(t)
	source.Exec(t, oneRowTableSQL)
	proxy := servers.NewProxy(t, target.Addr)
	d := startReplicate(t, source.URL, strings.Replace(target.URL, target.Addr, proxy.Addr, 1))
	d.waitUntilView(postgres, "past its snapshot", func(v progress.View) bool { return v.RowCount == 1 })
	proxy.Disconnect()
	source.Exec(t, "INSERT INTO t VALUES (2)")
	d.waitUntilView(postgres, "retrying and lagging", func(v progress.View) bool {
		return v.State == progress.Retrying && isLagging(v) && v.ErrorCount > 0 && hasRemedy(v, "keeps trying")
	})
	status := servers.RunWalclock(t, "status", "--url", d.url)
	if code := status.Wait(); code != 1 {
		t.Errorf("status exited with %d, expected 1", code)
	}
	assertContains(t, status.Stdout(), "retrying", "Remedy: ")
	proxy.Resume()
	if v := d.waitUntilIdle(postgres, 2); len(v.Problems) > 0 {
		t.Errorf("problems remain after reconnection: %+v", v.Problems)
	}
}

func TestStatus_SinksCountOnlyAssignedPartitions(t *testing.T) {
	t.Parallel()
	kafka := servers.NewKafkaBroker(t)
	target := servers.NewTargetPostgresDatabase(t)
	kafka.CreateTopic(t, kafka.Prefix, 2)
	produce := func() { kafka.Produce(t, newExternalRecord(kafka.Prefix, 0), newExternalRecord(kafka.Prefix, 1)) }
	start := func() *daemon {
		return startWorker(t, map[string]string{"bootstrap.servers": kafka.Addr},
			newExternalSinkConfig(kafka.Prefix, target, "key"))
	}
	produce()
	first := start()
	first.waitUntilView(postgres, "done", func(v progress.View) bool { return v.RowCount == 2 })
	second := start()
	second.waitUntilIdle(postgres, 0)
	produce()
	first.waitUntilIdle(postgres, 3)
	second.waitUntilIdle(postgres, 1)
}

func newExternalRecord(topic string, partition int32) *kgo.Record {
	const value = `{"schema":{"type":"struct","fields":[{"field":"id","type":"int32"}]},"payload":{"id":1}}`
	return &kgo.Record{Topic: topic, Partition: partition, Value: []byte(value)}
}

func newExternalSinkConfig(topic string, target *servers.Database, consistency string) map[string]string {
	return servers.MergeSettings(newSinkConfig(topic, target, topic), map[string]string{
		"table.name.format": "t", "walclock.consistency": consistency,
	})
}
