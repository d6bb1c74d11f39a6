package servers

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Must fails the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WaitUntil fails the test unless check returns nil within [DefaultTimeout].
func WaitUntil(t testing.TB, check func() error) {
	t.Helper()
	Must(t, Poll(check))
}

// RunWalclock starts walclock, and kills it when the test ends. A failed test shows its output, and its stacks if it
// was still running.
func RunWalclock(t testing.TB, args ...string) *Process {
	t.Helper()
	return RunWalclockWithEnv(t, nil, args...)
}

// RunWalclockWithEnv is [RunWalclock] with env ("NAME=value") added to the environment.
func RunWalclockWithEnv(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	process, err := StartWalclock(env, args...)
	Must(t, err)
	killAtCleanup(t, process)
	return process
}

// killAtCleanup kills a walclock process when the test ends, after logging its output if the test has failed.
func killAtCleanup(t testing.TB, process *Process) {
	startTime := time.Now().Format("15:04:05.0")
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("output of walclock (%d), started at %s:\n%s", process.PID(), startTime,
				process.collectDiagnostics())
		}
		process.Kill()
	})
}

func logOutputOnFailure(t testing.TB, process *Process) {
	if t.Failed() {
		t.Logf("output of %s (%d):\n%s", filepath.Base(process.cmd.Path), process.PID(), process.getOutputTail())
	}
}

// WriteTempProperties writes the merged settings to a temporary .properties file and returns its path.
func WriteTempProperties(t testing.TB, settings ...map[string]string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.properties")
	Must(t, WriteProperties(path, MergeSettings(settings...)))
	return path
}

// Exec is Run, and fails the test on an error.
func (d *Database) Exec(t testing.TB, statement string, args ...any) {
	t.Helper()
	if err := d.Run(statement, args...); err != nil {
		t.Fatalf("%v\nin: %.500s", err, statement)
	}
}

// QueryRows is Query, and fails the test on an error.
func (d *Database) QueryRows(t testing.TB, query string, args ...any) [][]string {
	t.Helper()
	rows, err := d.Query(query, args...)
	if err != nil {
		t.Fatalf("%v\nin: %.500s", err, query)
	}
	return rows
}

// QueryValue returns the one value that a query gives.
func (d *Database) QueryValue(t testing.TB, query string, args ...any) string {
	t.Helper()
	rows := d.QueryRows(t, query, args...)
	if len(rows) != 1 || len(rows[0]) != 1 {
		t.Fatalf("expected one value, got %q\nfrom: %.500s", rows, query)
	}
	return rows[0][0]
}

// CreateTopic is NewTopic, and fails the test on an error.
func (b *Broker) CreateTopic(t testing.TB, name string, partitions int, configs ...string) {
	t.Helper()
	Must(t, b.NewTopic(name, partitions, configs...))
}

// Topics is ListTopics, and fails the test on an error.
func (b *Broker) Topics(t testing.TB, part string) []string {
	t.Helper()
	topics, err := b.ListTopics(part)
	Must(t, err)
	return topics
}

// Produce writes records to the topics and partitions that they name, which must exist.
func (b *Broker) Produce(t testing.TB, records ...*kgo.Record) {
	t.Helper()
	Must(t, b.Client.ProduceSync(t.Context(), records...).FirstErr())
}

// Read is ReadCommitted, and fails the test on an error.
func (b *Broker) Read(t testing.TB, topics ...string) []*kgo.Record {
	t.Helper()
	records, err := b.ReadCommitted(topics...)
	Must(t, err)
	return records
}

// WaitForRecords waits until the topics hold at least n committed records between them, and returns them all.
func (b *Broker) WaitForRecords(t testing.TB, n int, topics ...string) (records []*kgo.Record) {
	t.Helper()
	WaitUntil(t, func() (err error) {
		records, err = b.ReadCommitted(topics...)
		if err == nil && len(records) < n {
			err = fmt.Errorf("%d of %d records in %q", len(records), n, topics)
		}
		return err
	})
	return records
}
