package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walclock/walclock/itest/servers"
)

const (
	accountCount     = 100
	documentCount    = 10
	snapshotRowCount = 600 // in each table whose snapshot gets faults; ids up to this are never deleted
)

// In the workload's SQL, @ stands for the prefix of its tables' names.
// Every table has the same columns, and each version of a row has a v of its own.
const (
	columnsSQL = `(id bigint NOT NULL DEFAULT nextval('@serial'), v bigint NOT NULL DEFAULT nextval('@serial'),
		n bigint NOT NULL DEFAULT 0, seen timestamptz NOT NULL DEFAULT clock_timestamp(), body text`
	keyedColumnsSQL = columnsSQL + ", PRIMARY KEY (id))"
	newVersionSQL   = "v = DEFAULT, seen = DEFAULT"
	// toastedValueSQL is a text that PostgreSQL stores out of line, and leaves out of the WAL while it does not change.
	toastedValueSQL = "repeat(md5(nextval('@serial')::text), 100)"
)

// The rows of table clock, which each transaction writes last.
const (
	tickRow   = 1 // counts transactions
	ledgerRow = 2 // counts the rows of ledger
	bulkRow   = 3 // counts the rows of bulk
)

// workload writes to a source so that at every commit the accounts add up to zero and the clock's counts are right.
type workload struct {
	db     *servers.Database
	prefix string
	// hasFixedSchema disables added columns, for runs whose resource use must stay constant.
	hasFixedSchema bool

	tick           atomic.Int64 // of the latest commit
	hasAddedTables atomic.Bool
	stop           func() error
}

func (w *workload) formatSQL(format string, args ...any) string {
	return strings.ReplaceAll(fmt.Sprintf(format, args...), "@", w.prefix)
}

func formatFillSQL(table string) string {
	return fmt.Sprintf("INSERT INTO @%s (id, body) SELECT i, repeat(md5(i::text), 8) FROM generate_series(1, %d) i;",
		table, snapshotRowCount)
}

func (w *workload) createTables(t *testing.T) {
	w.db.Exec(t, w.formatSQL(`CREATE SEQUENCE @serial START 1000000;
		CREATE TABLE @clock %[1]s; CREATE TABLE @accounts %[1]s; CREATE TABLE @bulk %[1]s; CREATE TABLE @archive %[1]s;
		CREATE TABLE @documents %[1]s; ALTER TABLE @documents ALTER body SET STORAGE EXTERNAL;
		CREATE TABLE @ledger %[2]s); ALTER TABLE @ledger REPLICA IDENTITY FULL;
		INSERT INTO @clock (id, n) VALUES (1, 0), (2, 1), (3, 1);
		INSERT INTO @ledger DEFAULT VALUES; INSERT INTO @bulk DEFAULT VALUES;
		INSERT INTO @accounts (body) SELECT 'account ' || i FROM generate_series(0, %[3]d - 1) i;
		INSERT INTO @documents (n, body) SELECT i, %[4]s FROM generate_series(0, %[5]d - 1) i; %[6]s`,
		keyedColumnsSQL, columnsSQL, accountCount, toastedValueSQL, documentCount, formatFillSQL("archive")))
}

// listTables lists those that must reach the target.
func (w *workload) listTables() []string {
	tables := []string{"clock", "accounts", "ledger", "bulk", "documents", "archive"}
	if w.hasAddedTables.Load() {
		tables = append(tables, "added")
	}
	return tables
}

// start runs two writers, whose transactions overlap, until stop is called.
func (w *workload) start(t *testing.T, seed uint64, interval time.Duration) {
	ctx, cancel := context.WithCancel(context.Background())
	var writers sync.WaitGroup
	failures := make([]error, 2)
	for i := range failures {
		writers.Go(func() {
			random := rand.New(rand.NewPCG(seed, uint64(i+1)))
			for failures[i] == nil && sleepUnlessCanceled(ctx, time.Duration(random.Int64N(int64(2*interval)))) {
				failures[i] = ignoreTransientError(w.commit(w.generateTransaction(random)))
			}
		})
	}
	w.stop = func() error {
		cancel()
		writers.Wait()
		return errors.Join(failures...)
	}
	t.Cleanup(func() { _ = w.stop() })
}

// ignoreTransientError returns nil for a crashed source, a deadlock, and a lock timeout of DDL during a snapshot, which
// must not wait because that would block the slots of all other seeds. The source's state determines whether such a
// transaction committed.
func ignoreTransientError(err error) error {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok &&
		!slices.Contains([]string{"57P01", "57P02", "57P03", "40P01", "55P03"}, server.Code) {
		return err
	}
	return nil
}

// transaction is some statements, and rows for COPY into bulk.
type transaction struct {
	statements   string
	copyRowCount int
	commitDelay  time.Duration // before the commit, so that a later transaction commits first
}

func (w *workload) commit(work transaction) error {
	ctx := context.Background()
	var tick int64
	err := pgx.BeginFunc(ctx, w.db.Pool, func(tx pgx.Tx) error {
		if work.copyRowCount > 0 {
			rows := strings.NewReader(strings.Repeat("a tab\\t, a quote ' and a line\\n, é\n", work.copyRowCount))
			if _, err := tx.Conn().PgConn().
				CopyFrom(ctx, rows, w.formatSQL("COPY @bulk (body) FROM STDIN")); err != nil {
				return err
			}
		}
		if _, err := tx.Exec(ctx, w.formatSQL("%s", work.statements)); err != nil {
			return err
		}
		time.Sleep(work.commitDelay)
		return tx.QueryRow(ctx,
			w.formatSQL("UPDATE @clock SET n = n + 1, %s WHERE id = %d RETURNING n", newVersionSQL, tickRow)).
			Scan(&tick)
	})
	if err == nil && tick > w.tick.Load() {
		w.tick.Store(tick)
	}
	return err
}

func formatCounterUpdate(row int, change string) string {
	return fmt.Sprintf("UPDATE @clock SET n = n + %s, %s WHERE id = %d;", change, newVersionSQL, row)
}

// formatCountedDelete deletes rows, and takes them off their count.
func formatCountedDelete(row int, deletion string) string {
	return "WITH gone AS (" + deletion + " RETURNING 1) " + formatCounterUpdate(row, "(SELECT -count(*) FROM gone)")
}

func formatCreditUpdate(account, amount int) string {
	return fmt.Sprintf("UPDATE @accounts SET n = n + %d, %s WHERE body = 'account %d';", amount, newVersionSQL, account)
}

func (w *workload) generateTransaction(random *rand.Rand) transaction {
	from := random.IntN(accountCount / 2)
	to := accountCount/2 + random.IntN(accountCount/2)
	amount := 1 + random.IntN(1000)
	transfer := formatCreditUpdate(from, -amount) + formatCreditUpdate(to, amount) +
		fmt.Sprintf("INSERT INTO @ledger (n) VALUES (%d);", amount) + formatCounterUpdate(ledgerRow, "1")
	document := fmt.Sprintf("%s WHERE n = %d;", newVersionSQL, random.IntN(documentCount))
	churn := func(table string) string {
		return fmt.Sprintf(`UPDATE @%[1]s SET n = n + 1, %[2]s WHERE id = %[3]d;
			DELETE FROM @%[1]s WHERE id > %[4]d AND id %% 3 = %[3]d %% 3;
			INSERT INTO @%[1]s (body) VALUES (NULL), ('');`, table, newVersionSQL, 1+random.IntN(snapshotRowCount),
			snapshotRowCount)
	}
	var work transaction
	switch roll := random.IntN(100); {
	case roll < 8:
		work.statements = fmt.Sprintf("UPDATE @accounts SET id = DEFAULT, %s WHERE body = 'account %d';", newVersionSQL,
			from)
	case roll < 14:
		work.statements = "UPDATE @documents SET " + document
	case roll < 18:
		work.statements = "UPDATE @documents SET id = DEFAULT, " + document
	case roll < 21:
		work.statements = "UPDATE @documents SET body = " + toastedValueSQL + ", " + document
	case roll < 25:
		work.copyRowCount = 1 + random.IntN(100)
		work.statements = formatCounterUpdate(bulkRow, fmt.Sprint(work.copyRowCount))
	case roll < 28:
		work.statements = formatCountedDelete(bulkRow, "DELETE FROM @bulk WHERE id % 4 = 0")
	case roll < 30:
		work.statements = "SET LOCAL lock_timeout = 200; TRUNCATE @bulk; INSERT INTO @bulk DEFAULT VALUES;" +
			formatCounterUpdate(bulkRow, "1 - n")
	case roll < 34:
		work.statements = formatCountedDelete(ledgerRow,
			"DELETE FROM @ledger WHERE id IN (SELECT id FROM @ledger ORDER BY id DESC OFFSET 20)")
	case roll < 42:
		work.statements = "SAVEPOINT a;" + formatCreditUpdate(from, 1) +
			"SAVEPOINT b; INSERT INTO @ledger DEFAULT VALUES; ROLLBACK TO a; SAVEPOINT c;" + transfer + "RELEASE c;"
	case roll < 52:
		work = transaction{statements: churn("archive"), commitDelay: 300 * time.Millisecond}
	case roll < 62 && w.hasAddedTables.Load():
		work.statements = churn("added") + "UPDATE @keyless SET n = n + 1;"
	case roll == 99 && !w.hasFixedSchema:
		work.statements = fmt.Sprintf(`SET LOCAL lock_timeout = 200;
			ALTER TABLE @documents ADD IF NOT EXISTS extra%[1]d bigint;
			UPDATE @documents SET extra%[1]d = v, %s`, random.IntN(8), document)
	default:
		work.statements = transfer
	}
	return work
}

// addTables creates one table to snapshot, and one that must not be published, since its updates would then fail.
func (w *workload) addTables(t *testing.T) {
	w.db.Exec(t,
		w.formatSQL("CREATE TABLE @added %s; %s CREATE TABLE @keyless (n int); INSERT INTO @keyless VALUES (0)",
			keyedColumnsSQL,
			formatFillSQL("added")))
	w.hasAddedTables.Store(true)
}

// addDefault changes every row of archive with no event in the WAL, so the table needs a re-snapshot.
func (w *workload) addDefault(t *testing.T) {
	w.db.Exec(t, w.formatSQL("ALTER TABLE @archive ADD rate bigint DEFAULT 7"))
}

// newOversizedTransaction returns a transaction that is larger than a batch.
func newOversizedTransaction() transaction {
	return transaction{
		statements: "INSERT INTO @bulk (body) SELECT repeat(md5(i::text), 1000) FROM generate_series(1, 300) i;" +
			formatCounterUpdate(bulkRow, "300"),
	}
}
