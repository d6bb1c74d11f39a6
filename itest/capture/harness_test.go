// Package capture tests the WAL source against real PostgreSQL servers.
package capture

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rs/zerolog"

	"github.com/walclock/walclock/cdc"
	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/cdc/request"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

type properties = map[string]string

var errCrash = errors.New("the destination has crashed")

// fixture runs the source against a memoryDestination.
type fixture struct {
	t          *testing.T
	db         *servers.Database
	properties properties
	// modifyConfig is called, if not nil, with the parsed config before each start.
	modifyConfig func(*settings.Config)
	hooks        cdc.Hooks

	destination *memoryDestination
	log         logBuffer

	cancel       context.CancelFunc
	sourceResult chan error
}

// newFixture marks t as parallel, creates a database and executes statements in it.
func newFixture(t *testing.T, statements string, overrides ...properties) *fixture {
	t.Helper()
	t.Parallel()
	return newDatabaseFixture(t, servers.NewPostgresDatabase(t), statements, overrides...)
}

func newDatabaseFixture(t *testing.T, db *servers.Database, statements string, overrides ...properties) *fixture {
	t.Helper()
	base := db.SourceConfig(db.Name)
	delete(base, "name")
	delete(base, "connector.class")
	base["topic.prefix"] = "p"
	base["walclock.catalog.poll.ms"] = "50"
	f := &fixture{
		t:           t,
		db:          db,
		properties:  servers.MergeSettings(append([]properties{base}, overrides...)...),
		destination: &memoryDestination{checkpoint: envelope.Checkpoint{}, replica: newReplica()},
	}
	f.exec(statements)
	t.Cleanup(func() {
		if f.cancel != nil {
			f.cancel()
			t.Logf("the source exited with: %v", <-f.sourceResult)
		}
		if t.Failed() {
			t.Logf("log:\n%s", f.log.String())
		}
	})
	return f
}

// exec executes each of statements in a separate transaction. $NAME expands to the database name.
func (f *fixture) exec(statements ...string) {
	f.t.Helper()
	for _, statement := range statements {
		f.db.Exec(f.t, strings.ReplaceAll(statement, "$NAME", f.db.Name))
	}
}

func (f *fixture) parseConfig() settings.Config {
	f.t.Helper()
	k := config.NewKeys(f.properties)
	c := connectors.ParsePostgresSource(k)
	servers.Must(f.t, k.Err())
	if f.modifyConfig != nil {
		f.modifyConfig(&c)
	}
	return c
}

func (f *fixture) startAsync(stopWhenCaughtUp bool) {
	f.t.Helper()
	c := f.parseConfig()
	c.StopWhenCaughtUp = stopWhenCaughtUp
	ctx, cancel := context.WithCancel(zerolog.New(&f.log).WithContext(context.Background()))
	result := make(chan error, 1)
	startCheckpoint := maps.Clone(f.destination.checkpoint)
	f.cancel = cancel
	f.sourceResult = result
	source := cdc.NewSource(c, f.hooks)
	go func() {
		err := source(ctx, startCheckpoint, f.destination.deliver)
		if errors.Is(err, replication.ErrSlotAdvanced) {
			err = source(ctx, startCheckpoint, f.destination.deliver)
		}
		result <- err
	}()
}

// start starts the source, and waits until it has a slot and a checkpoint.
func (f *fixture) start() {
	f.t.Helper()
	f.startAsync(false)
	f.waitUntil(func() error {
		if c, _ := state.ParseWALCheckpoint(f.destination.checkpoint); c.SystemID == "" || c.IsSlotOptional {
			return errors.New("not started")
		}
		return nil
	})
}

// waitForExit returns the source's error. The timeout restarts as long as the snapshot row count increases.
func (f *fixture) waitForExit() error {
	f.t.Helper()
	countSnapshotRows := func() (n int) {
		f.destination.withLock(func() {
			for _, table := range f.destination.replica.tables {
				n += table.snapshotRowCount
			}
		})
		return n
	}
	for snapshotRows := -1; snapshotRows < countSnapshotRows(); {
		snapshotRows = countSnapshotRows()
		select {
		case err := <-f.sourceResult:
			f.cancel()
			f.cancel = nil
			return err
		case <-time.After(servers.DefaultTimeout):
		}
	}
	f.t.Fatal("the source is still running")
	return nil
}

func (f *fixture) stop() {
	f.t.Helper()
	f.cancel()
	if err := f.waitForExit(); !errors.Is(err, context.Canceled) {
		f.t.Fatalf("the source exited with %v", err)
	}
}

func (f *fixture) runOnce() {
	f.t.Helper()
	f.startAsync(true)
	servers.Must(f.t, f.waitForExit())
}

// assertFatalError asserts that the source exits with a fatal error that contains all substrings. It starts the source
// if it is not running.
func (f *fixture) assertFatalError(substrings ...string) {
	f.t.Helper()
	if f.cancel == nil {
		f.startAsync(true)
	}
	err := f.waitForExit()
	if !errs.IsFatal(err) ||
		slices.ContainsFunc(substrings, func(p string) bool { return !strings.Contains(err.Error(), p) }) {
		f.t.Fatalf("expected a fatal error containing %q, actual: %v", substrings, err)
	}
}

// assertRetryableError asserts that the source exits with an error that is not fatal.
func (f *fixture) assertRetryableError() {
	f.t.Helper()
	if err := f.waitForExit(); err == nil || errs.IsFatal(err) {
		f.t.Fatalf("expected a retryable error, actual: %v", err)
	}
}

// waitUntil polls check under the destination's lock, and fails immediately if the source has exited.
func (f *fixture) waitUntil(check func() error) {
	f.t.Helper()
	servers.WaitUntil(f.t, func() (err error) {
		f.destination.withLock(func() { err = check() })
		if err != nil && (f.cancel == nil || len(f.sourceResult) > 0) {
			f.t.Fatalf("the source exited before the condition was met: %v", err)
		}
		return err
	})
}

func (f *fixture) waitUntilLogged(substring string) {
	f.t.Helper()
	f.waitUntil(func() error {
		if !strings.Contains(f.log.String(), substring) {
			return fmt.Errorf("%q has not been logged", substring)
		}
		return nil
	})
}

// waitUntilTableMatches waits until the replica of public.table equals the rows of query, by default the whole source
// table.
func (f *fixture) waitUntilTableMatches(table string, query ...string) {
	f.t.Helper()
	query = append(query, "SELECT * FROM "+table)
	var expected []string
	for _, row := range f.db.QueryRows(f.t, query[0]) {
		expected = append(expected, strings.Join(row, "|"))
	}
	slices.Sort(expected)
	f.waitUntil(func() error { return f.destination.replica.compare("public."+table, expected) })
}

// assertRecords waits for len(expected) records, compares them with expected, and removes the stored records. It
// ignores tombstones and the control events that begin and end a snapshot.
func (f *fixture) assertRecords(expected ...string) {
	f.t.Helper()
	var actual []string
	f.waitUntil(func() error {
		actual = nil
		for _, rec := range f.destination.records {
			if !rec.isTombstone && rec.op != envelope.ControlSnapshotBegin && rec.op != envelope.ControlSnapshotEnd {
				actual = append(actual, rec.String())
			}
		}
		if len(actual) < len(expected) {
			return fmt.Errorf("received only %q", actual)
		}
		return nil
	})
	assertEqual(f.t, actual, expected)
	f.destination.takeRecords()
}

func (f *fixture) getConfirmedLSN() string {
	return f.db.QueryValue(f.t, "SELECT confirmed_flush_lsn - '0/0' FROM pg_replication_slots WHERE slot_name = $1",
		f.properties["slot.name"])
}

// waitUntilQueryIsTrue waits until query returns a single true value.
func (f *fixture) waitUntilQueryIsTrue(query string, args ...any) {
	f.t.Helper()
	servers.WaitUntil(f.t, func() error {
		if rows, err := f.db.Query(query, args...); err != nil || len(rows) != 1 || rows[0][0] != "t" {
			return fmt.Errorf("%s returned %q, %w", query, rows, err)
		}
		return nil
	})
}

func (f *fixture) assertNoSlotOrPublication() {
	f.t.Helper()
	assertEqual(f.t, f.db.QueryValue(f.t, `SELECT (SELECT count(*) FROM pg_publication) +
		(SELECT count(*) FROM pg_replication_slots WHERE database = current_database())`), "0")
}

func (f *fixture) isVersionAtLeast(major int) bool {
	return f.db.QueryValue(f.t, "SELECT current_setting('server_version_num')::int >= $1::int * 10000", major) == "t"
}

func assertEqual[T any](t *testing.T, actual, expected T) {
	t.Helper()
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Fatalf("(-expected +actual):\n%.3000s", diff)
	}
}

// checkPreflight returns the errors of the preflight check without a checkpoint.
func (f *fixture) checkPreflight() error {
	_, err := cdc.CheckPreflight(f.t.Context(), f.parseConfig(), f.hooks, nil)
	return err
}

func (f *fixture) waitUntilRecordCount(n int) {
	f.t.Helper()
	f.waitUntil(func() error {
		if len(f.destination.records) < n {
			return fmt.Errorf("%d of %d records", len(f.destination.records), n)
		}
		return nil
	})
}

func (f *fixture) waitUntilSnapshotRowCount(table string, n int) {
	f.t.Helper()
	f.waitUntil(func() error {
		if rowCount := f.destination.replica.getTable("public." + table).snapshotRowCount; rowCount < n {
			return fmt.Errorf("%d of %d snapshot rows have been delivered", rowCount, n)
		}
		return nil
	})
}

func (f *fixture) requestSnapshot(tables ...string) {
	f.t.Helper()
	servers.Must(f.t, f.newRequester().RequestSnapshot(f.t.Context(), tables))
}

// assertNoSecret searches the records, their schemas' defaults, the checkpoint and the log for secretValue.
func (f *fixture) assertNoSecret() {
	f.t.Helper()
	var output strings.Builder
	f.destination.withLock(func() {
		fmt.Fprintln(&output, f.destination.checkpoint, f.log.String())
		for _, rec := range f.destination.records {
			fmt.Fprintln(&output, rec, rec.key, rec.headers)
			for _, field := range rec.getRowSchema().Fields {
				fmt.Fprintln(&output, formatValue(field.Schema, field.Schema.Default))
			}
		}
	})
	for line := range strings.Lines(output.String()) {
		if strings.Contains(line, secretValue) {
			f.t.Fatalf("the output contains the secret: %s", line)
		}
	}
}

func (f *fixture) newRequester() *request.Requester {
	return request.NewRequester(new(f.parseConfig()), f.destination.copyCheckpoint)
}

func newPrivateServerFixture(
	t *testing.T, statements string, overrides properties,
) (*servers.PostgresServer, *fixture) {
	t.Helper()
	t.Parallel()
	server, db := servers.StartPrivatePostgres(t, servers.Options{Settings: overrides})
	return server, newDatabaseFixture(t, db, statements)
}
