package polling

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/walclock/walclock/cdc/poll"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

const (
	createEvents = `CREATE TABLE t (id serial PRIMARY KEY, at timestamptz(6) NOT NULL DEFAULT now())`
	insertEvent  = `INSERT INTO t (at) VALUES (DEFAULT)`
	defaultDelay = "timestamp.delay.interval.ms=0"
)

var incrementalModes = [][]string{incrementingMode, timestampMode, combinedMode}

// createReader creates a login that has only SELECT, and returns its config key.
func (d database) createReader(t *testing.T) string {
	name := "r_" + d.Name[max(0, len(d.Name)-28):]
	if d.isMySQL() {
		d.Exec(t,
			fmt.Sprintf("CREATE USER %[1]s IDENTIFIED BY '%[2]s'; GRANT SELECT ON %[3]s.* TO %[1]s", name, d.Password,
				d.Name))
		t.Cleanup(func() { servers.Must(t, d.Run("DROP USER "+name)) })
	} else {
		d.Exec(t, fmt.Sprintf("CREATE ROLE %[1]s LOGIN PASSWORD '%[2]s'; GRANT SELECT ON t TO %[1]s", name, d.Password))
	}
	return "connection.user=" + name
}

// openWriter returns a function that runs statements on one connection.
func (d database) openWriter(t *testing.T) func(statement string) {
	if d.isMySQL() {
		conn, err := d.DB.Conn(t.Context())
		servers.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return func(statement string) {
			_, err := conn.ExecContext(t.Context(), statement)
			servers.Must(t, err)
		}
	}
	conn, err := d.Pool.Acquire(t.Context())
	servers.Must(t, err)
	t.Cleanup(conn.Release)
	return func(statement string) {
		_, err := conn.Exec(t.Context(), statement)
		servers.Must(t, err)
	}
}

// backgroundPoller runs a source until it is stopped, and resumes from its checkpoint.
type backgroundPoller struct {
	cfg        poll.Config
	stop       func()
	mutex      sync.Mutex
	ids        []int64
	checkpoint envelope.Checkpoint
}

// startPollers starts one poller in each incremental mode.
func startPollers(t *testing.T, db database, lines ...string) (pollers []*backgroundPoller) {
	for _, mode := range incrementalModes {
		p := &backgroundPoller{cfg: db.parseConfig(t, slices.Concat(mode, lines)...), checkpoint: envelope.Checkpoint{}}
		p.start(t)
		t.Cleanup(func() { p.stop() })
		pollers = append(pollers, p)
	}
	return pollers
}

func (p *backgroundPoller) start(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		err := poll.NewSource(p.cfg, nil)(ctx, servers.MergeSettings(p.checkpoint), p.store)
		if ctx.Err() == nil {
			t.Errorf("mode %s: %v", p.cfg.Mode, err)
		}
	})
	p.stop = func() {
		cancel()
		running.Wait()
	}
}

func (p *backgroundPoller) store(batch *envelope.Batch) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.checkpoint = servers.MergeSettings(p.checkpoint, batch.Checkpoint)
	return batch.ForEach(func(r *envelope.Record) error {
		p.ids = append(p.ids, r.Value.Items()[0].Int())
		return nil
	})
}

// waitForRowCount waits until each poller has read rowCount rows, each of them once.
func waitForRowCount(t *testing.T, pollers []*backgroundPoller, rowCount int) {
	t.Helper()
	for _, p := range pollers {
		servers.WaitUntil(t, func() error {
			p.mutex.Lock()
			defer p.mutex.Unlock()
			if len(p.ids) != rowCount || len(slices.Compact(slices.Sorted(slices.Values(p.ids)))) != rowCount {
				return fmt.Errorf("mode %s has read ids %v, expected %d distinct ones", p.cfg.Mode, p.ids, rowCount)
			}
			return nil
		})
	}
}

// assertLateCommitIsRead opens a transaction, commits a later row, and restarts the pollers before it runs commit.
// Each pause is long enough for a poll to read the later row if nothing stops it.
func assertLateCommitIsRead(
	t *testing.T, db database, pollers []*backgroundPoller, pause time.Duration, begin, commit string,
) {
	db.exec(t, insertEvent)
	waitForRowCount(t, pollers, 1)
	write := db.openWriter(t)
	write(begin)
	db.exec(t, insertEvent)
	time.Sleep(pause)
	for _, p := range pollers {
		p.stop()
		p.start(t)
	}
	time.Sleep(pause)
	write(commit)
	waitForRowCount(t, pollers, 3)
}

func TestPoll_PostgresLowerPositionCommitsLast(t *testing.T) {
	t.Parallel()
	const pause = 3 * time.Second
	var cases sync.WaitGroup
	defer cases.Wait()
	for name, c := range map[string]struct{ setup, begin, commit string }{
		"inserted":              {"", "BEGIN; " + insertEvent, "COMMIT"},
		"now before first lock": {"", "BEGIN", insertEvent + "; COMMIT"},
		// The first nextval writes WAL for the next 32, so the second assigns no transaction ID.
		"nextval before xid": {
			"", "BEGIN; SELECT nextval('t_id_seq')", "INSERT INTO t VALUES (currval('t_id_seq')); COMMIT",
		},
		"column behind db.timezone": {
			"ALTER TABLE t ALTER at TYPE timestamp, ALTER at SET DEFAULT now() AT TIME ZONE 'America/Denver'",
			"BEGIN; " + insertEvent, "COMMIT",
		},
	} {
		cases.Go(func() {
			t.Run(name, func(t *testing.T) {
				db := database{servers.NewPostgresDatabase(t)}
				db.exec(t, "%s; %s", createEvents, c.setup)
				assertLateCommitIsRead(t, db, startPollers(t, db, db.createReader(t), defaultDelay), pause, c.begin,
					c.commit)
			})
		})
	}
}

func TestPoll_MySQLLowerPositionCommitsLast(t *testing.T) {
	t.Parallel()
	db := database{servers.NewMySQLDatabase(t)}
	db.exec(t, createEvents)
	pollers := startPollers(t, db, db.createReader(t), "timestamp.delay.interval.ms=200")
	assertLateCommitIsRead(t, db, pollers, 2*time.Second, "BEGIN; "+insertEvent, "COMMIT")
}

func TestPoll_MySQLStatementWritesLongAfterItsTimestamp(t *testing.T) {
	t.Parallel()
	for name, hasProcessPrivilege := range map[string]bool{"default delay": false, "processlist": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := database{servers.NewMySQLDatabase(t)}
			db.exec(t, createEvents)
			var lines []string
			if !hasProcessPrivilege {
				lines = []string{db.createReader(t), defaultDelay}
			}
			pollers := startPollers(t, db, lines...)
			db.exec(t, `INSERT INTO t VALUES (1, now())`)
			var slowInsert sync.WaitGroup
			slowInsert.Go(func() { db.exec(t, `INSERT INTO t VALUES (3 + SLEEP(3), now())`) })
			time.Sleep(500 * time.Millisecond)
			db.exec(t, `INSERT INTO t VALUES (2, now())`)
			slowInsert.Wait()
			waitForRowCount(t, pollers, 3)
		})
	}
}

func TestPoll_PreparedTransactionOnPrimaryAndStandby(t *testing.T) {
	t.Parallel()
	settings := map[string]string{"max_prepared_transactions": "1"}
	server, primary := servers.StartPrivatePostgres(t, servers.Options{Settings: settings})
	db := database{primary}
	db.exec(t, createEvents)
	reader := db.createReader(t)
	standbyServer, err := server.StartStandby(settings)
	servers.Must(t, err)
	t.Cleanup(standbyServer.Close)
	standby, err := standbyServer.Open(db.Name)
	servers.Must(t, err)
	t.Cleanup(standby.Pool.Close)
	pollers := slices.Concat(startPollers(t, db, reader), startPollers(t, database{standby}, reader))
	assertLateCommitIsRead(t, db, pollers, 2*time.Second, "BEGIN; "+insertEvent+"; PREPARE TRANSACTION 'p'",
		"COMMIT PREPARED 'p'")
}

func TestPoll_AdvancesWithOverlappingTransactions(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		db.exec(t, createEvents)
		pollers := startPollers(t, db, db.createReader(t), "timestamp.delay.interval.ms=500")
		writers := []func(string){db.openWriter(t), db.openWriter(t)}
		writers[0]("BEGIN; " + insertEvent)
		rowCount := 1
		servers.WaitUntil(t, func() error { // one transaction is open at all times
			writers[rowCount%2]("BEGIN; " + insertEvent)
			rowCount++
			writers[rowCount%2]("COMMIT")
			for _, p := range pollers {
				p.mutex.Lock()
				readCount := len(p.ids)
				p.mutex.Unlock()
				if readCount < 5 {
					return errors.New("mode " + string(p.cfg.Mode) + " has not advanced")
				}
			}
			return nil
		})
		writers[(rowCount+1)%2]("COMMIT")
		waitForRowCount(t, pollers, rowCount)
	})
}

func TestPoll_SequenceWithCacheIsRejected(t *testing.T) {
	t.Parallel()
	db := database{servers.NewPostgresDatabase(t)}
	db.exec(t, `CREATE TABLE a (id serial); ALTER SEQUENCE a_id_seq CACHE 20;
		CREATE TABLE b (id int GENERATED ALWAYS AS IDENTITY (CACHE 20))`)
	for _, table := range []string{"a", "b"} {
		cfg := db.parseConfig(t, "mode=incrementing", "table.whitelist="+table)
		err := checkConfig(t, cfg)
		assertFatal(t, err, errs.PollSequenceCached)
		_, remedy, _ := strings.Cut(fmt.Sprint(err), "Remedy: run ")
		db.Exec(t, remedy)
		servers.Must(t, checkConfig(t, cfg))
	}
}
