// Package limits runs the binary on input at and above its limits, with its memory capped by the kernel.
package limits

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/itest/servers"
)

// dataLimitVariable turns this program into one that runs its arguments under that RLIMIT_DATA, and then prints their
// peak RSS. The kernel starts a child's peak at its parent's, so the parent must be a small process.
const dataLimitVariable = "WALCLOCK_TEST_DATA_CAP"

func TestMain(m *testing.M) {
	limit, err := strconv.ParseUint(os.Getenv(dataLimitVariable), 10, 64)
	if err != nil {
		servers.Main(m)
		return
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: limit, Max: limit}); err != nil {
		panic(err)
	}
	p, err := servers.StartProcess(exec.Command(os.Args[1], os.Args[2:]...))
	if err != nil {
		panic(err)
	}
	status := p.Wait()
	fmt.Print(p.Usage().PeakRSS >> 20)
	fmt.Fprint(os.Stderr, "\n", p.Output())
	os.Exit(status)
}

// assertRejected asserts walclock's exit status, output and peak RSS. RLIMIT_DATA is twice maxMiB, to allow for pages
// that are mapped but never touched.
func assertRejected(t *testing.T, status int, text string, maxMiB int, args ...string) {
	binary, err := servers.GetBinaryPath()
	servers.Must(t, err)
	cmd := exec.Command(os.Args[0], append([]string{binary}, args...)...)
	cmd.Env = append(os.Environ(), fmt.Sprint(dataLimitVariable, "=", 2*maxMiB<<20))
	p, err := servers.StartProcess(cmd)
	servers.Must(t, err)
	defer p.Kill()
	if actual := p.Wait(); actual != status || !strings.Contains(p.Output(), text) {
		t.Errorf("exit status %d, expected %d and %q:\n%.2000s", actual, status, text, p.Output())
	}
	used, err := strconv.Atoi(p.Stdout())
	t.Logf("%d MiB", used)
	if err != nil || used > maxMiB {
		t.Errorf("peak RSS is %q MiB, expected at most %d", p.Stdout(), maxMiB)
	}
}

func repeatWithIndex(format string, count int) string {
	var out []byte
	for i := range count {
		out = fmt.Appendf(out, format, i)
	}
	return string(out)
}

func TestConfigFile_ExceedsLimit(t *testing.T) {
	aliases := "a0: &a0 [x, x]\n"
	for i := range 40 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	const source = "name=a\nconnector.class=PostgresConnector\n"
	for name, c := range map[string]struct{ text, expected string }{
		"patterns.properties": {source + "table.include.list=" + strings.Repeat("a,", 4e5), "more than 30000"},
		"steps.properties":    {source + "transforms=" + repeatWithIndex("t%d,", 1e5), "more than 2000 names"},
		"large.properties":    {strings.Repeat("a=b\n", 1<<20), "larger than 1048576 bytes"},
		"keys.properties":     {repeatWithIndex("k%d=\n", 1e5), "more than 2000 keys"},
		"deep.json":           {strings.Repeat("[", 1e6), "depth"},
		"deep.yaml": {
			"worker: " + strings.Repeat("[", 5000) + strings.Repeat("]", 5000), "nested more than 8 deep",
		},
		"aliases.yaml": {aliases + "worker: {a: *a40}", "expected a worker map"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), name)
			servers.Must(t, os.WriteFile(path, []byte(c.text), 0o600))
			assertRejected(t, 2, c.expected, 384, "run", path)
		})
	}
}

func TestRecord_ExceedsLimit(t *testing.T) {
	kafka := servers.NewKafkaBroker(t)
	target := servers.NewTargetPostgresDatabase(t)
	const maxBatchBytes = 256 << 20
	producer, err := kgo.NewClient(kgo.SeedBrokers(kafka.Addr), kgo.ProducerBatchCompression(kgo.ZstdCompression()),
		kgo.ProducerBatchMaxBytes(maxBatchBytes), kgo.BrokerMaxWriteBytes(2*maxBatchBytes))
	servers.Must(t, err)
	defer producer.Close()
	value := func(text string) kgo.Record { return kgo.Record{Value: []byte(text)} }
	for name, c := range map[string]struct {
		record   kgo.Record
		expected string
		maxMiB   int
	}{
		"batch":   {kgo.Record{Value: bytes.Repeat([]byte(" "), 129<<20)}, "more than 128 MiB", 256},
		"headers": {kgo.Record{Headers: make([]kgo.RecordHeader, 1e6)}, "more than 32768 headers", 256},
		"nesting": {value(strings.Repeat(`{"a":`, 1e6)), "RECORD_NESTING_TOO_DEEP", 256},
		"fields":  {value("[{}" + repeatWithIndex(`,{"%d":0}`, 3e5) + "]"), "RECORD_TOO_MANY_FIELDS", 256},
		"names": {
			value(`{"a":[{"` + strings.Repeat("x", 5e5) + `":1}` + strings.Repeat(",{}", 2e4) + "]}"),
			"RECORD_VALUE_TOO_LARGE",
			256,
		},
		"exponent":  {value(`{"a":1e999999999}`), "range of PostgreSQL's numeric", 256},
		"exponents": {value(`{"a":[0` + strings.Repeat(",1e16000", 1e4) + "]}"), "RECORD_VALUE_TOO_LARGE", 256},
		"columns":   {value(`{"a":0` + repeatWithIndex(`,"c%d":0`, 1600) + "}"), "at most 1600 columns", 256},
	} {
		t.Run(name, func(t *testing.T) {
			c.record.Topic = kafka.Prefix + "_" + name
			kafka.CreateTopic(t, c.record.Topic, 1)
			servers.Must(t, producer.ProduceSync(t.Context(), &c.record).FirstErr())
			assertRejected(t, 1, c.expected, c.maxMiB, buildSinkArguments(t, kafka, c.record.Topic, target)...)
		})
	}
}

func buildSinkArguments(t *testing.T, kafka *servers.Broker, topic string, target *servers.Database) []string {
	return []string{"run",
		servers.WriteTempProperties(t, map[string]string{
			"bootstrap.servers":              kafka.Addr,
			"listeners":                      "",
			"value.converter":                "JsonConverter",
			"value.converter.schemas.enable": "false",
		}),
		servers.WriteTempProperties(t, map[string]string{
			"name": topic, "connector.class": "io.confluent.connect.jdbc.JdbcSinkConnector", "topics": topic,
			"connection.url":      target.JDBC,
			"connection.user":     target.User,
			"connection.password": target.Password,
			"auto.create":         "true",
		})}
}

// The last record is not JSON, which stops the sink once it has read the others.
func TestMemory_NewFieldsInEveryRecord(t *testing.T) {
	kafka := servers.NewKafkaBroker(t)
	padding := strings.Repeat("x", 500)
	kafka.CreateTopic(t, kafka.Prefix, 1)
	for i := range 1000 {
		value := `{"tags":{"a":0` + repeatWithIndex(fmt.Sprintf(`,"%d_%%d%s":0`, i, padding), 400) + "}}"
		kafka.Produce(t, &kgo.Record{Topic: kafka.Prefix, Value: []byte(value)})
	}
	kafka.Produce(t, &kgo.Record{Topic: kafka.Prefix, Value: []byte("end")})
	assertRejected(t, 1, "offset 1000", 512,
		buildSinkArguments(t, kafka, kafka.Prefix, servers.NewTargetPostgresDatabase(t))...)
}

func TestRow_ExceedsKafkaLimit(t *testing.T) {
	kafka := servers.NewKafkaBroker(t)
	source := servers.NewPostgresDatabase(t)
	source.Exec(t, "CREATE TABLE big AS SELECT 1 id, repeat('x', 49 << 20) body; ALTER TABLE big ADD PRIMARY KEY (id)")
	assertRejected(t, 1, "max.message.bytes", 768, "run",
		servers.WriteTempProperties(t, map[string]string{"bootstrap.servers": kafka.Addr, "listeners": ""}),
		servers.WriteTempProperties(t, source.SourceConfig(kafka.Prefix)))
}

// Each column's name is as long as PostgreSQL allows, so the statements are too.
func TestTable_MaxColumnCount(t *testing.T) {
	for name, c := range map[string]struct {
		target  func(testing.TB) *servers.Database
		columns int
	}{
		"PostgreSQL": {servers.NewTargetPostgresDatabase, 1600},
		"MySQL":      {servers.NewMySQLDatabase, 1000},
		"QuestDB":    {servers.NewQuestDBDatabase, 300},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := servers.NewPostgresDatabase(t)
			target := c.target(t)
			table := target.Prefix + "wide"
			column := strings.Repeat("c", 59) + "%04d"
			last := fmt.Sprintf(column, c.columns-2)
			source.Exec(t,
				fmt.Sprintf("CREATE TABLE %s (id int PRIMARY KEY%s); INSERT INTO %[1]s VALUES (1), (2)", table,
					repeatWithIndex(", "+column+" smallint", c.columns-1)))
			for _, change := range []string{
				"SELECT 1",
				fmt.Sprintf("UPDATE %s SET %s = 7, id = id + 10; DELETE FROM %[1]s WHERE id = 12", table, last),
			} {
				source.Exec(t, change)
				if status := servers.RunWalclock(t, "replicate", source.URL, target.URL, "--once").Wait(); status != 0 {
					t.Fatalf("exit status %d", status)
				}
			}
			if name == "QuestDB" {
				table += "_current"
			}
			if actual := fmt.Sprint(target.QueryRows(t, "SELECT id, "+last+" FROM "+table)); actual != "[[11 7]]" {
				t.Error(actual)
			}
		})
	}
}

func TestStatement_ExceedsQuestDBLimit(t *testing.T) {
	source := servers.NewPostgresDatabase(t)
	target := servers.NewQuestDBDatabase(t)
	source.Exec(t, fmt.Sprintf("CREATE TABLE %swide (id int PRIMARY KEY%s); INSERT INTO %[1]swide VALUES (1)",
		target.Prefix, repeatWithIndex(", "+strings.Repeat("c", 59)+"%04d smallint", 600)))
	assertRejected(t, 1, "http.request.header.buffer.size", 256, "replicate", source.URL, target.URL, "--once")
}

func TestTable_ExceedsMySQLLimit(t *testing.T) {
	source := servers.NewPostgresDatabase(t)
	target := servers.NewMySQLDatabase(t)
	source.Exec(t,
		"CREATE TABLE wide (id int PRIMARY KEY"+repeatWithIndex(", c%d text", 1100)+"); INSERT INTO wide VALUES (1)")
	assertRejected(t, 1, "Too many columns", 256, "replicate", source.URL, target.URL, "--once")
}
