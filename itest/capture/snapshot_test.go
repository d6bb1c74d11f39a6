package capture

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

const keylessTable = "CREATE TABLE bag (v text); ALTER TABLE bag REPLICA IDENTITY FULL;"

// buildDocsSQL returns SQL that creates docs with n rows, some of which have a TOASTed body.
func buildDocsSQL(n int) string {
	return docsTable +
		fmt.Sprintf(`INSERT INTO docs SELECT i, 0, repeat('x', CASE WHEN i %% %d = 0 THEN 2500 ELSE 20 END) FROM `+
			`generate_series(1, %d) i;`,
			max(5, n/4000), n)
}

// startWorkload updates, deletes, rekeys and inserts rows of docs until stop is called. It runs VACUUM periodically, so
// that rows move to earlier pages.
func startWorkload(f *fixture, rows int) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	db := f.db
	result := make(chan error, 1)
	go func() {
		random := rand.New(rand.NewPCG(1, uint64(rows)))
		var err error
		for step := 1; ctx.Err() == nil && err == nil; step++ {
			id := random.IntN(rows)
			err = db.Run(fmt.Sprintf([]string{
				"UPDATE docs SET n = n + 1 WHERE id BETWEEN %[1]d AND %[1]d + 1",
				"DELETE FROM docs WHERE id = %d",
				"UPDATE docs SET id = -id WHERE id = %[1]d AND NOT EXISTS (SELECT FROM docs WHERE id = -%[1]d)",
				"INSERT INTO docs VALUES (%d, 0, 'new') ON CONFLICT (id) DO UPDATE SET n = docs.n + 1",
			}[step%4], id) + "; SELECT pg_sleep(0.003)")
			if step%100 == 0 && err == nil {
				err = db.Run("VACUUM (TRUNCATE false) docs")
			}
		}
		result <- err
	}()
	stop = sync.OnceValue(func() error { cancel(); return <-result })
	f.t.Cleanup(func() { _ = stop() })
	return stop
}

// crashAfterSnapshotRows runs the source until table has rowCount snapshot rows in total, and rejects the next batch
// with errCrash.
func crashAfterSnapshotRows(f *fixture, table string, rowCount int) {
	f.t.Helper()
	f.destination.setBeforeCommit(func(*envelope.Batch, []record) error {
		if f.destination.countSnapshotRows(table) >= rowCount {
			return errCrash
		}
		return nil
	})
	f.startAsync(false)
	if err := f.waitForExit(); !errors.Is(err, errCrash) {
		f.t.Fatal(err)
	}
	f.destination.setBeforeCommit(nil)
}

func TestSnapshot_NoGapBeforeStream(t *testing.T) {
	f := newFixture(t, buildDocsSQL(20000), properties{"snapshot.max.threads": "3"})
	stop := startWorkload(f, 20000)
	f.start()
	f.waitUntilRecordCount(20200)
	servers.Must(t, stop())
	f.waitUntilTableMatches("docs")
}

// assertSnapshotResumes crashes a snapshot twice while rows are deleted and rekeyed.
func assertSnapshotResumes(t *testing.T, rows, rate int) {
	f := newFixture(t, buildDocsSQL(rows), properties{"walclock.copy.rows.per.second": fmt.Sprint(rate)})
	f.destination.replica.countOnly = true
	stop := startWorkload(f, rows)
	crashAfterSnapshotRows(f, "docs", rows/3)
	crashAfterSnapshotRows(f, "docs", 2*rows/3)
	f.runOnce()
	servers.Must(t, stop())
	f.runOnce()
	f.waitUntilTableMatches("docs")
	t.Logf("%d rows were sent for %d", f.destination.countSnapshotRows("docs"), rows)
	assertEqual(t, f.destination.countSnapshotRows("docs") < rows+rows/10, true)
	assertEqual(t, f.destination.replica.getTable("public.docs").snapshotCount, 1)
}

func TestSnapshot_ResumesAfterCrash(t *testing.T) { assertSnapshotResumes(t, 100_000, 50_000) }

func TestSnapshot_ResumeFindsRowMovedToCompletedPage(t *testing.T) {
	f := newFixture(t, buildDocsSQL(5000), properties{"walclock.copy.rows.per.second": "5000"})
	f.exec("DELETE FROM docs WHERE id <= 500", "VACUUM docs")
	crashAfterSnapshotRows(f, "docs", 2000)
	f.exec("UPDATE docs SET n = 1 WHERE id BETWEEN 4000 AND 4100")
	assertEqual(t, f.db.QueryValue(t, "SELECT ctid < '(10,0)' FROM docs WHERE id = 4050"), "t")
	f.runOnce()
	f.waitUntilTableMatches("docs")
}

func TestSnapshot_RestartsForRewrittenOrKeylessTable(t *testing.T) {
	t.Run("rewritten", func(t *testing.T) {
		f := newFixture(t, buildDocsSQL(5000), properties{"walclock.copy.rows.per.second": "5000"})
		crashAfterSnapshotRows(f, "docs", 2000)
		f.exec("DELETE FROM docs WHERE id < 1500", "VACUUM FULL docs")
		f.runOnce()
		f.waitUntilTableMatches("docs")
	})
	t.Run("keyless", func(t *testing.T) {
		f := newFixture(t, keylessTable+"INSERT INTO bag SELECT i % 7 FROM generate_series(1, 5000) i",
			properties{"walclock.copy.rows.per.second": "5000"})
		crashAfterSnapshotRows(f, "bag", 2000)
		f.exec("INSERT INTO bag VALUES ('new')")
		f.runOnce()
		f.waitUntilTableMatches("bag")
	})
}

func TestSnapshot_OtherTablesKeepStreaming(t *testing.T) {
	f := newFixture(t, itemsTable+buildDocsSQL(5000), properties{"table.include.list": "public.items"})
	f.runOnce()
	f.properties["table.include.list"] = "public.items, public.docs"
	f.properties["walclock.copy.rows.per.second"] = "10"
	f.start()
	f.waitUntilSnapshotRowCount("docs", 1)
	f.exec("UPDATE docs SET n = 7 WHERE id IN (1, 5000); DELETE FROM docs WHERE id = 2; " +
		"INSERT INTO items VALUES (1, 'a')")
	f.waitUntilTableMatches("items")
	assertEqual(t, f.destination.countSnapshotRows("docs") < 5000, true)

	// The deferred changes survive a restart, and the other table's changes are not repeated.
	f.stop()
	f.exec("INSERT INTO items VALUES (2, 'b')")
	f.properties["walclock.copy.rows.per.second"] = "4000"
	f.start()
	f.waitUntilSnapshotRowCount("docs", 1000)
	f.exec("UPDATE docs SET n = 8 WHERE id IN (1, 5000); INSERT INTO items VALUES (3, 'c')")
	f.waitUntilTableMatches("docs")
	f.waitUntilTableMatches("items")
	var changes []string
	for _, rec := range f.destination.takeRecords() {
		if rec.op == envelope.OpUpdate || rec.op == envelope.OpCreate {
			changes = append(changes, fmt.Sprintf("%c %s", rec.op, rec.after[:2]))
		}
	}
	slices.Sort(changes)
	assertEqual(t, changes, []string{"c [1 a]", "c [2 b]", "c [3 c]", "u [1 7]", "u [1 8]", "u [5000 7]", "u [5000 8]"})
	f.waitUntilQueryIsTrue("SELECT count(*) = 1 FROM pg_replication_slots WHERE database = current_database()")
}

func TestSnapshot_RequestsUnderLoadAndCrashes(t *testing.T) {
	f := newFixture(t, itemsTable+buildDocsSQL(3000), properties{"walclock.copy.rows.per.second": "10000"})
	stop := startWorkload(f, 3000)
	f.runOnce()
	random := rand.New(rand.NewPCG(2, 2))
	for i := range 8 {
		f.requestSnapshot("public.docs")
		f.exec(fmt.Sprintf("INSERT INTO items VALUES (%d)", i))
		batches := 3 + random.IntN(60)
		f.destination.setBeforeCommit(func(*envelope.Batch, []record) error {
			batches--
			if batches == 0 {
				return errCrash
			}
			return nil
		})
		f.startAsync(false)
		assertEqual(t, errors.Is(f.waitForExit(), errCrash), true)
	}
	servers.Must(t, stop())
	f.runOnce()
	f.waitUntilTableMatches("docs")
	f.waitUntilTableMatches("items")
}

func TestSnapshot_OpenTransactionDoesNotBlockStream(t *testing.T) {
	_, f := newPrivateServerFixture(t, itemsTable+keylessTable+"INSERT INTO bag VALUES ('x')", nil)
	f.start()
	f.assertRecords("r bag x")
	openTx, err := f.db.Pool.Begin(t.Context())
	servers.Must(t, err)
	_, err = openTx.Exec(t.Context(), "INSERT INTO bag VALUES ('y')")
	servers.Must(t, err)
	f.requestSnapshot("PUBLIC.bag")
	f.waitUntilLogged(fmt.Sprintf(`"pid":%d`, openTx.Conn().PgConn().PID()))
	f.exec("INSERT INTO items VALUES (1, 'a')")
	f.assertRecords("c items 1|a")
	servers.Must(t, openTx.Commit(t.Context()))
	f.assertRecords("c bag y", "t bag", "T bag", "r bag x", "r bag y")

	err = f.newRequester().RequestSnapshot(t.Context(), []string{"public.nonexistent"})
	assertEqual(t, errs.IsFatal(err), true)
}

func TestSignalTable_RequestsSnapshots(t *testing.T) {
	f := newFixture(t,
		itemsTable+"INSERT INTO items VALUES (1, 'a'), (2, 'b'); CREATE TABLE signals (id text PRIMARY KEY, "+
			"type text, data text)",
		properties{
			"table.include.list": "public.items", "signal.data.collection": "public.signals",
			"snapshot.mode": "no_data",
		})
	f.runOnce()
	sendSignal := func(data string) (snapshotRows []string) {
		f.db.Exec(t, "INSERT INTO signals VALUES (random(), 'execute-snapshot', $1)", data)
		f.runOnce()
		for _, rec := range f.destination.takeRecords() {
			if rec.schema.Table.Name == "items" {
				snapshotRows = append(snapshotRows, rec.String()+" "+rec.snapshotMarker)
			}
		}
		return snapshotRows
	}
	buildFilteredSignal := func(filter string) string {
		return `{"data-collections": ["public.items"], "additional-conditions": [{"data-collection": "public.items", ` +
			`"filter": "` + filter + `"}]}`
	}
	assertEqual(t, sendSignal(`{"data-collections": ["public.it.*"]}`), []string{
		"B items ", "r items 1|a incremental", "r items 2|b incremental", "E items ",
	})
	assertEqual(t, sendSignal(buildFilteredSignal("v = 'b' -- only this")), []string{"r items 2|b incremental"})
	for _, invalidSignal := range []string{
		"{", buildFilteredSignal("nonexistent = 1"), buildFilteredSignal("true) OR (true"),
		buildFilteredSignal("true; SELECT 1"), buildFilteredSignal("1 / (id - 1) = 0"),
		buildFilteredSignal("id = (SELECT id FROM items)"),
	} {
		assertEqual(t, sendSignal(invalidSignal), nil)
	}
	f.exec("INSERT INTO items VALUES (3, 'c')")
	f.runOnce()
	f.assertRecords("c items 3|c")
}

func TestSnapshot_IgnoresServerTimeoutsAndBlocksDDL(t *testing.T) {
	f := newFixture(t, buildDocsSQL(3000)+`CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)`,
		properties{"walclock.copy.rows.per.second": "2000"})
	f.exec("CREATE ROLE $NAME SUPERUSER LOGIN PASSWORD '"+f.db.Password+"'",
		"ALTER ROLE $NAME SET statement_timeout = 500",
		"ALTER ROLE $NAME SET idle_in_transaction_session_timeout = 500",
		"ALTER ROLE $NAME SET idle_session_timeout = 500")
	f.properties["database.user"] = f.db.Name
	f.start()
	f.exec("ALTER TABLE later ALTER id TYPE bigint USING id + 1")
	f.waitUntilTableMatches("docs")
	f.waitUntilTableMatches("later")
}

func TestSnapshot_ResumesAfterTerminatedConnection(t *testing.T) {
	f := newFixture(t, buildDocsSQL(200_000), properties{"walclock.copy.rows.per.second": "100"})
	f.destination.replica.countOnly = true
	f.start()
	f.exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE 'walclock %$NAME'")
	f.assertRetryableError()
	delete(f.properties, "walclock.copy.rows.per.second")
	var last envelope.SnapshotProgress
	f.destination.setBeforeCommit(func(batch *envelope.Batch, _ []record) error {
		for _, last = range batch.Snapshots {
		}
		return nil
	})
	f.runOnce()
	f.waitUntilTableMatches("docs")
	assertEqual(t, last, envelope.SnapshotProgress{
		Table:         "public.docs",
		RowCount:      int64(f.destination.countSnapshotRows("docs")),
		TotalRowCount: int64(f.destination.countSnapshotRows("docs")),
		IsDone:        true,
	})
}

func TestSnapshot_RewriteBeforeLockIsRetried(t *testing.T) {
	_, f := newPrivateServerFixture(t, itemsTable+"INSERT INTO items VALUES (1, 'a')", nil)
	rewriterTx, err := f.db.Pool.Begin(t.Context())
	servers.Must(t, err)
	f.exec("CREATE PUBLICATION $NAME FOR TABLE items")
	// After the slot exists, each new connection of the source blocks on this advisory lock.
	f.properties["database.initial.statements"] = `SELECT pg_advisory_xact_lock_shared(1) FROM ` +
		`pg_replication_slots WHERE ` +
		`confirmed_flush_lsn IS NOT NULL`
	_, err = rewriterTx.Exec(t.Context(), "SELECT pg_advisory_xact_lock(1)")
	servers.Must(t, err)
	f.startAsync(true)
	f.waitUntilQueryIsTrue("SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
	_, err = rewriterTx.Exec(t.Context(), "ALTER TABLE items ALTER id TYPE bigint")
	servers.Must(t, errors.Join(err, rewriterTx.Commit(t.Context()), f.waitForExit()))
	f.assertRecords("r items 1|a")
}

func TestSnapshot_ManyTablesUseSeveralRuns(t *testing.T) {
	_, f := newPrivateServerFixture(t, `DO $$ BEGIN FOR i IN 1..1100 LOOP
		EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY); INSERT INTO t%1$s VALUES (1)', i); END LOOP; END $$`,
		nil)
	f.runOnce()
	assertEqual(t, len(f.destination.takeRecords()), 3*1100)
}

func TestSnapshot_ForeignKeyOrder(t *testing.T) {
	f := newFixture(t,
		`CREATE TABLE d (id int PRIMARY KEY REFERENCES d); CREATE TABLE c (id int PRIMARY KEY REFERENCES d);
		CREATE TABLE b (id int PRIMARY KEY, price money); CREATE TABLE a (id int PRIMARY KEY REFERENCES c);
		INSERT INTO d VALUES (1); INSERT INTO c VALUES (1); INSERT INTO b VALUES (1, 2.5); INSERT INTO a VALUES (1)`)
	f.runOnce()
	f.assertRecords("r d 1", "r c 1", "r a 1", "r b 1|2.50")
}
