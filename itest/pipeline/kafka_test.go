package pipeline

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

// buildIncompressibleTextSQL returns SQL for text of about n bytes that compresses poorly.
func buildIncompressibleTextSQL(n int) string {
	return fmt.Sprintf("(SELECT string_agg(md5(n::text), '') FROM generate_series(1, %d) n)", n/32)
}

// startStreamingSource starts a source on a table t that holds one row, and returns once that row is on the table's
// topic.
func startStreamingSource(
	t *testing.T, settings ...map[string]string,
) (*servers.Broker, *servers.Database, string, *servers.Process) {
	kafka := servers.NewKafkaBroker(t)
	source := servers.NewPostgresDatabase(t)
	source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t VALUES (0)")
	p := startSource(t, kafka, source, settings...)
	topic := kafka.Prefix + ".public.t"
	kafka.WaitForRecords(t, 1, topic)
	return kafka, source, topic, p
}

func assertDistinctKeys(t *testing.T, records []*kgo.Record, expected int) {
	t.Helper()
	keys := map[string]bool{}
	for _, record := range records {
		keys[string(record.Key)] = true
	}
	if len(records) != expected || len(keys) != expected {
		t.Fatalf("%d records with %d keys, expected %d of each", len(records), len(keys), expected)
	}
}

func setTopicConfig(t *testing.T, kafka *servers.Broker, topic, key, value string) {
	_, err := kafka.Admin.AlterTopicConfigs(context.Background(), []kadm.AlterConfig{{Name: key, Value: &value}}, topic)
	servers.Must(t, err)
	waitUntilTopicConfig(t, kafka, topic, key, value)
}

func waitUntilTopicConfig(t *testing.T, kafka *servers.Broker, topic, key, value string) {
	t.Helper()
	servers.WaitUntil(t, func() error {
		described, err := kafka.Admin.DescribeTopicConfigs(context.Background(), topic)
		if err == nil &&
			!slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool {
				return c.Key == key && c.MaybeValue() == value
			}) {
			return fmt.Errorf("topic %s lacks %s=%s", topic, key, value)
		}
		return err
	})
}

// The broker rejects one record after walclock has cached the topic's limit, while the other topic accepts its record.
func TestPublisher_RejectedRecordAbortsTransaction(t *testing.T) {
	kafka, source, topic, p := startStreamingSource(t)
	p.Stop()
	source.Exec(t, "CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (0); INSERT INTO t VALUES (1)")
	p = startSource(t, kafka, source)
	other := kafka.Prefix + ".public.other"
	kafka.WaitForRecords(t, 3, topic, other)

	setTopicConfig(t, kafka, topic, "max.message.bytes", "10000")
	source.Exec(t, "INSERT INTO other VALUES (1); INSERT INTO t VALUES (2, "+buildIncompressibleTextSQL(100_000)+")")
	assertExit(t, p, 1, string(errs.KafkaRecordTooLarge), "max.message.bytes")
	assertDistinctKeys(t, kafka.Read(t, other), 1)

	assertExit(t, startSource(t, kafka, source), 1, "table public.t, position ", "allows 10000", "max.message.bytes")

	setTopicConfig(t, kafka, topic, "max.message.bytes", "1000000")
	startSource(t, kafka, source)
	assertDistinctKeys(t, kafka.WaitForRecords(t, 3, topic), 3)
	assertDistinctKeys(t, kafka.WaitForRecords(t, 2, other), 2)
}

func TestPipeline_16MiBRows(t *testing.T) {
	kafka := servers.NewKafkaBroker(t)
	source := servers.NewPostgresDatabase(t)
	postgres := servers.NewTargetPostgresDatabase(t)
	mysql := servers.NewMySQLDatabase(t)
	source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, body bytea, n int); ALTER TABLE t REPLICA IDENTITY FULL")
	for _, change := range []string{
		"INSERT INTO t VALUES (1, decode(" + buildIncompressibleTextSQL(32<<20) + ", 'hex'), 1)", "UPDATE t SET n = 2",
	} {
		source.Exec(t, change)
		assertExit(t,
			servers.RunWalclock(t, "replicate", source.URL, postgres.URL, mysql.URL, "--kafka", kafka.Addr, "--name",
				kafka.Prefix, "--once"), 0)
		const summary = "SELECT concat(%s, ' ', length(body), ' ', n) FROM t"
		const postgresDigest = "encode(sha256(body), 'hex')"
		for target, digest := range map[*servers.Database]string{postgres: postgresDigest, mysql: "sha2(body, 256)"} {
			actual := target.QueryValue(t, fmt.Sprintf(summary, digest))
			expected := source.QueryValue(t, fmt.Sprintf(summary, postgresDigest))
			if actual != expected {
				t.Fatalf("target has %s, expected %s", actual, expected)
			}
		}
	}
}

func TestPublisher_ResumesMidTransaction(t *testing.T) {
	const rows = 40_000
	kafka, source, topic, p := startStreamingSource(t, map[string]string{"value.converter.schemas.enable": "false"})
	source.Exec(t, "INSERT INTO t SELECT n, repeat('x', 1000) FROM generate_series(1, $1::int) n", rows)
	log := wire.CommitLogTopic(kafka.Prefix)
	servers.WaitUntil(t, func() error {
		for _, record := range kafka.Read(t, log) {
			if entry, err := wire.ParseLogEntry(record.Value); err != nil || entry.IsMidTransaction && !entry.HasMore {
				return err
			}
		}
		return fmt.Errorf("no entry of %s ends inside the transaction", log)
	})
	p.Kill()
	startSource(t, kafka, source, map[string]string{"value.converter.schemas.enable": "false"})
	source.Exec(t, "INSERT INTO t VALUES (-1)")
	assertDistinctKeys(t, kafka.WaitForRecords(t, rows+2, topic), rows+2)
}

// Narrow rows with schemas are many times the size of their WAL, so one batch makes several entries.
func TestCommitLog_EntrySizeIsBounded(t *testing.T) {
	const rows = 10_000
	kafka, source, topic, p := startStreamingSource(t)
	source.Exec(t, "INSERT INTO t SELECT generate_series(1, $1::int)", rows)
	source.Exec(t, "UPDATE t SET id = -id")
	kafka.WaitForRecords(t, 4*rows+2, topic)
	p.Stop()
	for _, record := range kafka.Read(t, wire.CommitLogTopic(kafka.Prefix)) {
		entry, err := wire.ParseLogEntry(record.Value)
		if err != nil || len(entry.Ranges) > 0 && entry.Ranges[0].Bytes > 10<<20 {
			t.Fatalf("entry %+v, error %v", entry, err)
		}
	}

	target := servers.NewTargetPostgresDatabase(t)
	assertExit(t,
		servers.RunWalclock(t, "replicate", source.URL, target.URL, "--kafka", kafka.Addr, "--name", kafka.Prefix,
			"--once"), 0)
	if actual := target.QueryValue(t,
		"SELECT concat_ws(' ', count(*), min(id), max(id)) FROM t"); actual != "10001 -10000 0" {
		t.Errorf("count, min and max are %s, expected 10001 -10000 0", actual)
	}
}

func TestFencing_SuspendedProcessExits(t *testing.T) {
	kafka, source, topic, previousProcess := startStreamingSource(t)
	previousProcess.Signal(syscall.SIGSTOP)
	source.Exec(t, "INSERT INTO t VALUES (1)")
	source.Exec(t,
		"SELECT pg_terminate_backend(active_pid, 60000) FROM pg_replication_slots WHERE database = current_database()")
	newerProcess := startSource(t, kafka, source)
	kafka.WaitForRecords(t, 2, topic)

	previousProcess.Signal(syscall.SIGCONT)
	assertExit(t, previousProcess, 1, string(errs.KafkaProducerFenced))
	source.Exec(t, "INSERT INTO t VALUES (2)")
	assertDistinctKeys(t, kafka.WaitForRecords(t, 3, topic), 3)
	if !newerProcess.IsRunning() {
		t.Error("the newer process has exited")
	}
}

func TestFencing_OlderProcessExits(t *testing.T) {
	kafka, source, topic, previousProcess := startStreamingSource(t)
	startSource(t, kafka, source)
	rows := 1
	servers.WaitUntil(t, func() error {
		source.Exec(t, "INSERT INTO t VALUES ($1)", rows)
		rows++
		if previousProcess.IsRunning() {
			return fmt.Errorf("the older process is still running")
		}
		return nil
	})
	assertExit(t, previousProcess, 1, string(errs.KafkaProducerFenced))
	assertDistinctKeys(t, kafka.WaitForRecords(t, rows, topic), rows)
}

func TestCheckpoint_UnreadableIsFatal(t *testing.T) {
	kafka, source, topic, p := startStreamingSource(t)
	p.Stop()
	checkpoints := wire.CheckpointTopic(kafka.Prefix)
	for _, record := range kafka.Read(t, checkpoints) {
		kafka.Produce(t, &kgo.Record{Topic: checkpoints, Key: record.Key, Value: []byte("invalid")})
	}
	assertExit(t, startSource(t, kafka, source), 1, "unreadable")
	assertDistinctKeys(t, kafka.Read(t, topic), 1)
}

func TestTopicCreation_RulesAndLogRetention(t *testing.T) {
	kafka, source, topic, p := startStreamingSource(t, map[string]string{
		"topic.creation.default.partitions":  "2",
		"topic.creation.groups":              "kept",
		"topic.creation.kept.include":        `.*\.t`,
		"topic.creation.kept.cleanup.policy": "compact",
	})
	waitUntilTopicConfig(t, kafka, topic, "cleanup.policy", "compact")
	waitUntilTopicConfig(t, kafka, wire.CommitLogTopic(kafka.Prefix), "retention.ms", "-1")
	waitUntilOutput(t, p, "losing one broker can lose records")

	// A compacted topic rejects a record without a key, so only the commit log carries the truncate.
	source.Exec(t, "TRUNCATE t; INSERT INTO t SELECT generate_series(1, 20)")
	records := kafka.WaitForRecords(t, 21, topic)
	assertDistinctKeys(t, records, 21)
	if last := records[20].Partition; last != 1 {
		t.Errorf("the last partition is %d, expected 1", last)
	}
}

func TestOrdering_PartitionsAdded(t *testing.T) {
	kafka := servers.NewKafkaBroker(t)
	source := servers.NewPostgresDatabase(t)
	target := servers.NewTargetPostgresDatabase(t)
	source.Exec(t, "CREATE TABLE t AS SELECT generate_series(1, 200) id, 0 n; ALTER TABLE t ADD PRIMARY KEY (id)")
	topic := kafka.Prefix + ".public.t"
	for iteration := 1; iteration <= 3; iteration++ {
		p := startSource(t, kafka, source)
		kafka.WaitForRecords(t, 200*(2*iteration-1), topic)
		source.Exec(t, "UPDATE t SET n = n + 1")
		kafka.WaitForRecords(t, 200*2*iteration, topic)
		p.Stop()
		_, err := kafka.Admin.CreatePartitions(context.Background(), 2, topic)
		servers.Must(t, err)
		if iteration < 3 {
			source.Exec(t, "UPDATE t SET n = n + 1")
		}
	}
	source.Exec(t, "DELETE FROM t WHERE id > 100")
	assertExit(t,
		servers.RunWalclock(t, "replicate", source.URL, target.URL, "--kafka", kafka.Addr, "--name", kafka.Prefix,
			"--once"), 0)
	if actual := target.QueryValue(t, "SELECT concat_ws(' ', count(*), min(n), max(n)) FROM t"); actual != "100 5 5" {
		t.Errorf("count, min and max are %s, expected 100 5 5", actual)
	}
}
