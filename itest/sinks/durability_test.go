package sinks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

// runningSink is a running sink to which the test delivers one batch at a time.
type runningSink struct {
	*sqlFixture
	pendingBatches chan *envelope.Batch
	done           chan error
	durableCount   atomic.Int32
}

// deliverLastBatch delivers the script's last batch.
func (l *runningSink) deliverLastBatch(*script) {
	batch := l.buildBatch(len(l.batches) - 1)
	batch.OnDurable = func() { l.durableCount.Add(1) }
	l.pendingBatches <- batch
}

func (l *runningSink) waitUntilDurable(batches int32) {
	servers.WaitUntil(l.t, func() error {
		if actual := l.durableCount.Load(); actual != batches {
			return fmt.Errorf("%d batches are durable, expected %d", actual, batches)
		}
		return nil
	})
}

// openTransaction leaves the sink inside a transaction that has written the events. The empty batches after them
// are accepted only once the writer has finished the previous batch.
func (l *runningSink) openTransaction(all ...events) {
	l.deliverLastBatch(l.splitTransaction(all...))
	l.deliverLastBatch(l.splitTransaction())
	l.deliverLastBatch(l.splitTransaction())
}

func TestSplitTransaction_IsAtomic(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.applyBatch(notes.insert("1", "a", "x"))
		live := s.startSink()
		live.openTransaction(notes.truncate(), notes.insert("2", "b", "x"))
		live.openTransaction(users.insert("1", "a", ""))
		s.assertRows("SELECT id FROM notes", "1")
		s.assertRows("SELECT value FROM walclock_bookmarks", "1")
		live.waitUntilDurable(0)
		live.deliverLastBatch(s.addBatch(notes.insert("3", "c", "x")))
		live.waitUntilDurable(7)
		s.assertRows("SELECT id FROM notes UNION ALL SELECT id FROM users", "1", "2", "3")
		s.assertRows(s.chooseByProduct("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "+
			"AND state = 'idle in transaction'",
			"SELECT count(*) FROM information_schema.innodb_trx JOIN information_schema.processlist p ON p.id = "+
				"trx_mysql_thread_id WHERE db = DATABASE()"), "0")
	})
}

func TestFencing_FrozenOwnerHoldingLocks(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		log := newScriptTable("log", "who text")
		s.applyBatch(notes.insert("1", "a", "x"), log.insert("ann"))
		frozen := s.startSink()
		frozen.openTransaction(notes.update("1", "b", "x"), log.insert("bob"))
		s.applyBatch(log.insert("cy"))
		frozen.deliverLastBatch(&s.script)
		assertErrorCode(t, <-frozen.done, errs.SinkFenced)
		s.assertRows("SELECT title FROM notes UNION ALL SELECT who FROM log", "b", "ann", "bob", "cy")
	})
}

func TestFencing_DisjointCheckpointEntriesRunConcurrently(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		first := s.startSink("next", "p0")
		second := s.startSink("p1")
		first.deliverLastBatch(s.addBatch(notes.insert("1", "a", "x")))
		first.waitUntilDurable(1)
		second.pendingBatches <- &envelope.Batch{
			Checkpoint: envelope.Checkpoint{"p1": "7", "gone": ""}, OnDurable: func() { second.durableCount.Add(1) },
			ForEach: func(func(*envelope.Record) error) error { return nil },
		}
		second.waitUntilDurable(1)
		s.assertRows("SELECT name, value FROM walclock_bookmarks", "next|1", "p1|7")

		s.startSink("p0")
		first.deliverLastBatch(s.addBatch(notes.insert("2", "b", "x")))
		if err := <-first.done; !errors.Is(err, driver.ErrFenced) {
			t.Fatalf("actual %v, expected ErrFenced", err)
		}
		s.assertRows("SELECT id FROM notes", "1")
	})
}

func TestMetadataTables_ConcurrentStart(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		var group sync.WaitGroup
		for i := range 6 {
			other := newSQLFixture(t, s.db)
			other.name = fmt.Sprint("sink", i)
			other.keys["collection.name.format"] = s.chooseByProduct("fresh.${source.table}",
				"${source.table}")
			other.addBatch(newScriptTable(fmt.Sprint("t", i), "id int4 key").insert("1"))
			group.Go(func() {
				if err := other.applySource(t.Context(), other.deliverBatches); err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		s.assertRows("SELECT count(*) FROM walclock_bookmarks", "6")
	})
}

func TestMetadataTables_NewerVersionIsRejected(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.applyBatch(notes.insert("1", "a", "x"))
		s.execSQL(`UPDATE walclock_tables SET state = '{"version":9}'`)
		assertFatalError(t, s.tryApplyBatch(), "format version 9")
		s.execSQL("INSERT INTO walclock_version VALUES (99)")
		assertFatalError(t, s.tryApplyBatch(), "format version 99")
	})
}

func TestDryRun_ReportsLoginErrorsAndChangesNothing(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		check := func(url string) error {
			s.keys["connection.url"] = url
			cfg, db := s.parseConfig()
			return checkTarget(t, cfg, db)
		}
		servers.Must(t, check(s.db.URL))
		s.assertRows("SELECT table_name FROM information_schema.tables WHERE table_schema = " +
			s.chooseByProduct("current_schema()", "DATABASE()"))
		assertFatalError(t, check(strings.Replace(s.db.URL, servers.Password, "secret", 1)), "SQL_TARGET_AUTH_FAILED")
		assertFatalError(t, check(s.db.URL+"_missing"), "SQL_TARGET_DATABASE_MISSING")
	})
}

func TestRowError_IsolatedByBisection(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.execSQL("CREATE TABLE notes (id int PRIMARY KEY, title varchar(5) NOT NULL, body text, " +
			"CHECK (body <> 'secret'))")
		invalid := map[string][]string{
			"17": {"17", "secret", ""}, "18": {"18", null, ""}, "150": {"150", "a", "secret"}, "200": {null, "a", ""},
		}
		batch := buildEventRange(0, 199, func(id string) events {
			if invalid[id] != nil {
				return notes.insert(invalid[id]...)
			}
			return notes.insert(id, "a", "")
		})
		assertFatalError(t, s.tryApplyBatch(batch), "public.notes", "column title", "offset 17", "position 0/64#36")
		s.assertRows("SELECT count(*) FROM notes", "0")

		var mutex sync.Mutex
		var rejected []int64
		deadLetterErr := errors.New("the dead-letter topic is down")
		s.deadLetter = func(_ context.Context, from envelope.Coordinates, _ envelope.Stage, cause error) error {
			mutex.Lock()
			defer mutex.Unlock()
			if strings.Contains(cause.Error(), "secret") {
				t.Errorf("the cause quotes a value: %v", cause)
			}
			if deadLetterErr == nil {
				rejected = append(rejected, int64(from.Offset))
			}
			return deadLetterErr
		}
		if err := s.tryApplyBatch(); !errors.Is(err, deadLetterErr) {
			t.Fatalf("actual %v, expected the dead-letter error", err)
		}
		s.assertRows("SELECT count(*) FROM notes", "0")
		deadLetterErr = nil
		s.applyBatch(notes.insert(invalid["200"]...))
		slices.Sort(rejected)
		if !slices.Equal(rejected, []int64{17, 18, 150, 200}) {
			t.Errorf("rejected %v", rejected)
		}
		s.assertRows("SELECT count(*) FROM notes", "197")
	})
}

func TestRetryableError_RejectsNoRow(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		proxy := servers.NewProxy(t, s.db.Addr)
		s.keys["connection.url"] = strings.Replace(s.db.URL, s.db.Addr, proxy.Addr, 1)
		s.deadLetter = func(_ context.Context, _ envelope.Coordinates, _ envelope.Stage, cause error) error {
			t.Errorf("rejected a row: %v", cause)
			return nil
		}
		live := s.startSink()
		live.openTransaction(notes.insert("1", "a", "x"))
		proxy.Disconnect()
		live.deliverLastBatch(s.addBatch(notes.insert("2", "b", "x")))
		for _, err := range []error{<-live.done, s.tryApplyBatch()} {
			if err == nil || errs.IsFatal(err) {
				t.Fatalf("actual %v, expected a retryable error", err)
			}
		}
		proxy.Resume()
		s.applyBatch()
		s.assertRows("SELECT id FROM notes", "1", "2")
	})
}

func TestRetryableError_FullOrReadOnlyTarget(t *testing.T) {
	s := newPostgresFixture(t)
	s.applyBatch(notes.insert("1", "a", "x"))
	for _, condition := range []string{
		"disk_full", "lock_not_available", "read_only_sql_transaction", "deadlock_detected",
	} {
		s.execSQL(`CREATE OR REPLACE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ` + condition +
			`; END';
			DROP TRIGGER IF EXISTS failing ON notes;
				CREATE TRIGGER failing BEFORE INSERT ON notes EXECUTE FUNCTION fail();
			ALTER TABLE notes ENABLE ALWAYS TRIGGER failing`)
		if err := s.tryApplyBatch(notes.insert("2", "b", "x")); err == nil || errs.IsFatal(err) {
			t.Fatalf("%s: actual %v, expected a retryable error", condition, err)
		}
	}
}

func TestUnclassifiedError_FailsAtRowWithoutDeadLetter(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.deadLetter = func(context.Context, envelope.Coordinates, envelope.Stage, error) error {
			t.Error("a row was dead-lettered")
			return nil
		}
		// Both fail inside the server for one title, with a SQLSTATE that does not indicate a data error.
		s.execSQL(s.chooseByProduct(
			"CREATE TABLE notes (id bigint PRIMARY KEY, title text, body text CHECK (title <> 'secret' OR "+
				"pg_describe_object(id::oid, 0, 0) = ''))",
			"CREATE TABLE notes (id bigint PRIMARY KEY, title text, body text); "+
				"CREATE TRIGGER checks BEFORE INSERT ON notes FOR EACH ROW SET @n = IF(NEW.title = 'secret', "+
				"(SELECT 1 UNION SELECT 2), 0)"))
		err := s.tryApplyBatch(notes.insert("1", "a", ""), notes.insert("2", "secret", ""), notes.insert("3", "c", ""))
		assertFatalError(t, err, "SQL_TARGET_WRITE_FAILED", s.chooseByProduct("XX000", "1242"),
			s.records[1].Position.String())
		s.assertRows("SELECT id FROM notes")
		s.execSQL(s.chooseByProduct("ALTER TABLE notes DROP CONSTRAINT notes_check", "DROP TRIGGER checks"))
		s.applyBatch()
		s.assertRows("SELECT id FROM notes", "1", "2", "3")
	})
}

func TestMetadataTables_FrozenMigrationIsTerminated(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		const lock int64 = 1<<62 + 1<<32 + 1
		_, db := s.parseConfig()
		frozen, err := db.(*relational.Database).Dial(t.Context())
		servers.Must(t, err)
		defer frozen.Executor.Close()
		_, err = frozen.Executor.Query(t.Context(), fmt.Sprintf(db.(*relational.Database).Dialect.Lock, lock))
		servers.Must(t, err)
		s.applyBatch(notes.insert("1", "a", ""))
		s.assertRows("SELECT id FROM notes", "1")
	})
}
