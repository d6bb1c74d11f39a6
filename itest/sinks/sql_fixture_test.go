package sinks

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
	"github.com/walclock/walclock/sink"
	"github.com/walclock/walclock/sink/driver"
)

type settings = map[string]string

// sqlFixture is a PostgreSQL or MySQL target with a scripted sink.
type sqlFixture struct {
	script
	t             testing.TB
	db            *servers.Database
	keys          settings
	name          string
	maxBatchBytes int
}

func newSQLFixture(t testing.TB, db *servers.Database) *sqlFixture {
	return &sqlFixture{t: t, db: db, name: "sink", keys: settings{
		"connection.url": db.URL, "collection.name.format": "${source.table}", "schema.evolution": "basic",
	}}
}

func newPostgresFixture(t testing.TB) *sqlFixture {
	return newSQLFixture(t, servers.NewTargetPostgresDatabase(t))
}

func newMySQLFixture(t testing.TB) *sqlFixture { return newSQLFixture(t, servers.NewMySQLDatabase(t)) }

func forEachSQLTarget(t *testing.T, test func(*testing.T, *sqlFixture)) {
	t.Parallel()
	t.Run("postgres", func(t *testing.T) { test(t, newPostgresFixture(t)) })
	t.Run("mysql", func(t *testing.T) { test(t, newMySQLFixture(t)) })
}

// chooseByProduct returns the argument for the target's database product.
func (s *sqlFixture) chooseByProduct(postgres, mysql string) string {
	if s.db.DB != nil {
		return mysql
	}
	return postgres
}

func (s *sqlFixture) execSQL(statements string) {
	s.t.Helper()
	s.db.Exec(s.t, statements)
}

func (s *sqlFixture) parseConfig() (sink.Config, driver.Database) {
	s.t.Helper()
	keys := config.NewKeys(s.keys)
	cfg, db := connectors.ParseJDBCSink(keys, connectors.DebeziumJDBCSinkClass)
	servers.Must(s.t, keys.Err())
	cfg.Name = s.name
	cfg.MaxBatchBytes = s.maxBatchBytes
	return cfg, db
}

func (s *sqlFixture) applySource(ctx context.Context, source envelope.Source, entryNames ...string) error {
	cfg, db := s.parseConfig()
	return sink.Apply(ctx, cfg, db, source, entryNames...)
}

// tryApplyBatch adds a batch, and runs a new sink to the end of the script. Like the runner, it restarts after a
// retryable error.
func (s *sqlFixture) tryApplyBatch(batch ...events) (err error) {
	s.addBatch(batch...)
	for range 5 {
		if err = s.applySource(s.t.Context(), s.deliverBatches); err == nil || errs.IsFatal(err) {
			break
		}
		s.t.Log("retryable error:", err)
	}
	return err
}

func (s *sqlFixture) applyBatch(batch ...events) {
	s.t.Helper()
	servers.Must(s.t, s.tryApplyBatch(batch...))
}

// assertFatalError fails the test unless err is a fatal error that contains substrings and does not contain "secret".
func assertFatalError(t testing.TB, err error, substrings ...string) {
	t.Helper()
	if !errs.IsFatal(err) {
		t.Fatalf("actual %v, expected a fatal error with %q", err, substrings)
	}
	if slices.ContainsFunc(substrings, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		t.Fatalf("the error is %q, expected it to contain %q", err, substrings)
	}
	if strings.Contains(err.Error(), "secret") || strings.Contains(err.Error(), servers.Password) {
		t.Fatalf("the error quotes a value: %v", err)
	}
}

// formatRows joins each row's values with |, and sorts the rows.
func formatRows(rows [][]string) []string {
	var out []string
	for _, row := range rows {
		out = append(out, strings.Join(row, "|"))
	}
	slices.Sort(out)
	return out
}

func (s *sqlFixture) assertRows(query string, expected ...string) {
	s.t.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(expected)), formatRows(s.db.QueryRows(s.t, query))); diff != "" {
		s.t.Fatalf("%s (-expected +actual):\n%s", query, diff)
	}
}

// assertTables checks the list of tables, excluding the four metadata tables.
func (s *sqlFixture) assertTables(expected ...string) {
	s.t.Helper()
	s.assertRows("SELECT table_name FROM information_schema.tables WHERE table_schema = "+
		s.chooseByProduct("current_schema()", "DATABASE()")+
		" AND table_name NOT IN ('walclock_bookmarks', 'walclock_owners', 'walclock_tables', 'walclock_version')",
		expected...)
}

// useUnprivilegedUser makes a PostgreSQL sink log in as the tables' owner, who cannot disable foreign keys.
func (s *sqlFixture) useUnprivilegedUser(schema string) {
	user := "user_" + s.db.Name
	s.execSQL("CREATE ROLE " + user + " LOGIN PASSWORD '" + servers.Password + "'; GRANT ALL ON SCHEMA public TO " +
		user +
		"; SET ROLE " + user + "; " + schema + "; RESET ROLE")
	s.keys = servers.MergeSettings(s.keys, settings{
		"connection.url": s.db.JDBC, "connection.user": user, "connection.password": servers.Password,
	})
}

// checkTarget returns the error that would prevent a sink from starting.
func checkTarget(t *testing.T, cfg sink.Config, db driver.Database) error {
	target, err := sink.StartDryRun(t.Context(), cfg, db)
	if err != nil {
		return err
	}
	defer target.Close()
	return target.CheckPrivileges(t.Context())
}

// applyAndCountRemovals applies a batch, and returns the number of rows that the sink reported as removed.
func (s *sqlFixture) applyAndCountRemovals(batch ...events) int64 {
	s.t.Helper()
	s.addBatch(batch...)
	cfg, db := s.parseConfig()
	cfg.RemovedRows = new(atomic.Int64)
	servers.Must(s.t, sink.Apply(s.t.Context(), cfg, db, s.deliverBatches))
	return cfg.RemovedRows.Load()
}

// applyWithBlockedTarget runs source against a target that blocks writes to items until source ends or blocks.
func (s *sqlFixture) applyWithBlockedTarget(source envelope.Source) error {
	s.isPipelined = true
	busy, err := s.db.Pool.Begin(s.t.Context())
	servers.Must(s.t, err)
	_, err = busy.Exec(s.t.Context(), "LOCK items IN SHARE MODE")
	servers.Must(s.t, err)
	return s.applySource(s.t.Context(), func(
		ctx context.Context, from envelope.Checkpoint, deliver envelope.DeliverFunc,
	) error {
		release := sync.OnceFunc(func() { _ = busy.Rollback(s.t.Context()) })
		defer release()
		defer time.AfterFunc(2*time.Second, release).Stop()
		return source(ctx, from, deliver)
	})
}

func (s *sqlFixture) assertComments(expected ...string) {
	s.t.Helper()
	s.assertRows(s.chooseByProduct(
		"SELECT attname, coalesce(col_description(attrelid, attnum), '') FROM pg_attribute "+
			"WHERE attrelid = 'visits'::regclass AND attnum > 1",
		"SELECT column_name, column_comment FROM information_schema.columns "+
			"WHERE table_schema = DATABASE() AND table_name = 'visits' AND ordinal_position > 1"), expected...)
}

func assertErrorCode(t testing.TB, err error, expected errs.Code, substrings ...string) {
	t.Helper()
	assertFatalError(t, err, substrings...)
	if !errs.HasCode(err, expected) {
		t.Fatalf("expected the code %s, actual error: %v", expected, err)
	}
}

func (s *sqlFixture) startSink(entryNames ...string) *runningSink {
	live := &runningSink{sqlFixture: s, pendingBatches: make(chan *envelope.Batch), done: make(chan error, 1)}
	cfg, db := s.parseConfig()
	claimed := make(chan struct{})
	go func() {
		live.done <- sink.Apply(s.t.Context(), cfg, db,
			func(ctx context.Context, _ envelope.Checkpoint, deliver envelope.DeliverFunc) error {
				for close(claimed); ; {
					select {
					case batch := <-live.pendingBatches:
						if err := deliver(batch); err != nil {
							return err
						}
					case <-ctx.Done():
						return ctx.Err()
					}
				}
			}, entryNames...)
	}()
	select {
	case <-claimed:
	case err := <-live.done:
		s.t.Fatal(err)
	}
	return live
}

// applyExternalRecords adds a batch of an external producer's JSON records on the topic "events", given as alternating
// keys and values. An empty string is a null key or value.
func (s *sqlFixture) applyExternalRecords(formats converter.Formats, keysAndValues ...string) error {
	s.keys["collection.name.format"] = "${topic}"
	decoder := wire.NewDecoder(formats)
	arena := new(envelope.Arena)
	bytesOf := func(text string) []byte {
		if text == "" {
			return nil
		}
		return []byte(text)
	}
	for i := 0; i < len(keysAndValues); i += 2 {
		in := &kgo.Record{
			Topic:     "events",
			Offset:    int64(len(s.records)),
			Timestamp: scriptStart,
			Key:       bytesOf(keysAndValues[i]),
			Value:     bytesOf(keysAndValues[i+1]),
			Headers:   []kgo.RecordHeader{{Key: "tenant", Value: []byte("acme")}},
		}
		var r envelope.Record
		servers.Must(s.t, decoder.Decode(s.t.Context(), in, &r, arena))
		s.records = append(s.records, r)
	}
	return s.tryApplyBatch()
}
