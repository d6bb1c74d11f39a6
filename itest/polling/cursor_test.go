package polling

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

var (
	incrementingMode = []string{"mode=incrementing", "incrementing.column.name=id"}
	timestampMode    = []string{"mode=timestamp", "timestamp.column.name=at"}
	combinedMode     = []string{
		"mode=timestamp+incrementing", "timestamp.column.name=at", "incrementing.column.name=id",
	}
	bulkMode = []string{"mode=bulk"}
)

func withSettings(mode []string, lines ...string) []string { return append(lines, mode...) }

func TestPoll_NegativePositionsAcrossRestarts(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		db.exec(t, `CREATE TABLE "odd ""t"" one" (id bigint NOT NULL, at timestamp(6) NOT NULL);
			INSERT INTO "odd ""t"" one" VALUES (-9223372036854775808, '1066-10-14 09:00:00'),
				(-1, '1969-12-31 23:59:59.999999'), (0, '1970-01-01 00:00:00'),
				(9223372036854775806, '1970-01-01 00:00:00.000001'), (9223372036854775807, '2000-01-01 00:00:00')`)
		for _, mode := range [][]string{incrementingMode, timestampMode, combinedMode} {
			var collector recordCollector
			for n := 1; n <= 5; n++ {
				collector.waitForRecords(t, db.parseConfig(t, withSettings(mode, "batch.max.rows=1")...), n)
			}
			assertEqual(t, extractField(t, "id", collector.values), []string{
				"-9223372036854775808", "-1", "0", "9223372036854775806", "9223372036854775807",
			})
		}
	})
}

func TestPoll_RestartBetweenEqualTimestamps(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		db.exec(t, `CREATE TABLE t (id int NOT NULL, at timestamp(0) NOT NULL);
			INSERT INTO t SELECT n, CASE n %% 3 WHEN 0 THEN TIMESTAMP '2020-01-01 00:00:00'
				WHEN 1 THEN TIMESTAMP '2020-01-01 00:00:01'
				ELSE TIMESTAMP '2020-01-01 00:00:02' END FROM %s`, buildNumberSeries(30))
		for _, mode := range [][]string{timestampMode, combinedMode} {
			var collector recordCollector
			for len(collector.values) < 30 {
				collector.waitForRecords(t, db.parseConfig(t, withSettings(mode, "batch.max.rows=4")...),
					len(collector.values)+1)
			}
			assertEqual(t, [2]int{len(collector.values), len(listDistinct(collector.values))}, [2]int{30, 30})
		}
	})
}

func TestPoll_BatchSizeWithEqualTimestamps(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		const rows = 500
		db.exec(t, `CREATE TABLE t (id int PRIMARY KEY, at timestamp NOT NULL, body text);
			INSERT INTO t SELECT n, '2020-01-01', repeat('x', 40000) FROM %s`, buildNumberSeries(rows))
		for _, mode := range [][]string{bulkMode, timestampMode} {
			var collector recordCollector
			first := len(collector.waitForRecords(t, db.parseConfig(t, mode...), 1))
			collector.waitForRecords(t, db.parseConfig(t, mode...), first+rows)
			assertEqual(t, len(listDistinct(collector.values)), rows)
			if collector.maxBatchBytes > 9<<20 {
				t.Errorf("%s: a batch had %d bytes", mode[0], collector.maxBatchBytes)
			}
		}
	})
}

func TestPoll_LaterRowsInSameSecond(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		const rows = 40
		db.exec(t, `CREATE TABLE t (id int NOT NULL, at timestamptz(0) NOT NULL)`)
		truncatedNow := "date_trunc('second', now())"
		if db.isMySQL() {
			truncatedNow = "NOW(0)"
		}
		// Polls and inserts alternate, so that no insert commits during a poll. The heartbeat row that each batch
		// inserts makes the next poll deliver a batch too.
		db.exec(t, `CREATE TABLE heartbeat (id int NOT NULL, at timestamp(6) NOT NULL)`)
		var collector recordCollector
		batchCount := 0
		servers.Must(t, collector.runSource(t, db.parseConfig(t, timestampMode...), func() bool {
			batchCount++
			db.exec(t, `INSERT INTO heartbeat VALUES (0, '%s')`,
				time.UnixMilli(int64(batchCount)).UTC().Format("2006-01-02 15:04:05.000"))
			if batchCount <= rows {
				db.exec(t, `INSERT INTO t VALUES (%d, %s)`, batchCount, truncatedNow)
			}
			return len(listDistinct(extractField(t, "id", collector.values))) == rows+1
		}))
		assertEqual(t, len(collector.values), len(listDistinct(collector.values)))
	})
}

func TestPoll_QueryWithClausesAndTrailingTokens(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		db.exec(t,
			`CREATE TABLE t (id int NOT NULL, at timestamp NOT NULL, kind text);
			CREATE TABLE notes (id int NOT NULL, note int NOT NULL);
			INSERT INTO t VALUES (1, '2020-01-01', 'a;'), (2, '2020-01-02', 'b'), (3, '2020-01-03', '?');
			INSERT INTO notes VALUES (1, 7)`)
		const query = "SELECT t.id, at, note FROM t LEFT JOIN notes ON notes.id = t.id WHERE kind = 'a;' OR kind = " +
			"'?' ORDER BY t.id"
		for _, ending := range []string{"", ";", " -- that's all; really", " /* ; */ ;\n-- done"} {
			for _, mode := range [][]string{
				bulkMode, timestampMode, combinedMode, {"mode=incrementing", "incrementing.column.name=t.ID"},
			} {
				values := new(recordCollector).
					waitForRecords(t, db.parseConfig(t, withSettings(mode, "query="+query+ending)...), 2)
				assertEqual(t, values, []string{
					`{"id":1,"at":1577836800000,"note":7}`, `{"id":3,"at":1578009600000,"note":null}`,
				})
			}
		}
	})
}

func TestPoll_CoalescedTimestampsInTimeZone(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		db.exec(t, `CREATE TABLE t (id serial PRIMARY KEY, changed timestamp(3), made timestamp(3) NOT NULL);
			INSERT INTO t (changed, made) VALUES ('2021-11-07 01:30:00', '2001-01-01'),
				(NULL, '2021-03-12 09:26:34.751'), (NULL, '2021-03-12 09:26:34.750')`)
		keys := []string{
			"mode=timestamp+incrementing", "timestamp.column.name=changed,made", "db.timezone=America/Denver",
			"timestamp.initial=1615566394751",
		}
		assertEqual(t, new(recordCollector).waitForRecords(t, db.parseConfig(t, keys...), 2), []string{
			`{"id":2,"changed":null,"made":1615566394751}`, `{"id":1,"changed":1636273800000,"made":978332400000}`,
		})
		earlier := new(recordCollector).
			waitForRecords(t, db.parseConfig(t, withSettings(keys, "walclock.ambiguous.time=earlier")...), 2)
		assertEqual(t, extractField(t, "changed", earlier), []string{"null", "1636270200000"})
		err := new(recordCollector).
			runSource(t, db.parseConfig(t, withSettings(keys, "walclock.ambiguous.time=fail")...),
				func() bool { return false })
		assertFatal(t, err, errs.PollAmbiguousTime, "column changed")
	})
}

func TestPoll_DelayInTimeZone(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		db.exec(t, `CREATE TABLE t (id int NOT NULL, at timestamp NOT NULL)`)
		for id, age := range []time.Duration{2 * time.Hour, 30 * time.Minute, -time.Hour} {
			db.exec(t, `INSERT INTO t VALUES (%d, '%s')`, id,
				time.Now().UTC().Add(9*time.Hour-age).Format(time.DateTime))
		}
		for delay, expected := range map[string][]string{"3600000": {"0"}, "1": {"0", "1"}} {
			values := new(recordCollector).
				waitForRecords(t,
					db.parseConfig(t,
						withSettings(timestampMode, "db.timezone=Asia/Tokyo", "timestamp.delay.interval.ms="+delay)...),
					1)
			assertEqual(t, extractField(t, "id", values), expected)
		}
	})
}

func TestPoll_InitialTimestampIsFirstStart(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		db.exec(t,
			`CREATE TABLE t (id int NOT NULL, at timestamptz(6) NOT NULL); INSERT INTO t VALUES (1, '2020-01-01')`)
		var collector recordCollector
		cfg := db.parseConfig(t, withSettings(timestampMode, "timestamp.initial=-1")...)
		assertEqual(t, len(collector.waitForRecords(t, cfg, 0)), 0)
		db.exec(t, `INSERT INTO t VALUES (2, now())`)
		// waits until the row's second has passed
		new(recordCollector).waitForRecords(t, db.parseConfig(t, timestampMode...), 2)
		assertEqual(t, extractField(t, "id", collector.waitForRecords(t, cfg, 1)), []string{"2"})
	})
}

func TestPoll_SchemaChanges(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		db.exec(t,
			`CREATE TABLE a (id serial PRIMARY KEY); CREATE TABLE b (id serial PRIMARY KEY); INSERT INTO b VALUES (1)`)
		isAltered := false
		var collector recordCollector
		servers.Must(t,
			collector.runSource(t, db.parseConfig(t, "mode=incrementing", "table.poll.interval.ms=3600000"),
				func() bool {
					if len(collector.values) == 1 && !isAltered {
						db.exec(t, `CREATE TABLE c (n serial PRIMARY KEY); INSERT INTO c VALUES (9);
					DROP TABLE a; ALTER TABLE b ADD note text; INSERT INTO b VALUES (2, 'new')`)
						isAltered = true
					}
					return len(collector.values) >= 3
				}))
		assertEqual(t, collector.values, []string{`{"id":1}`, `{"id":2,"note":"new"}`, `{"n":9}`})
	})
}

func TestPoll_ConfigErrorsAreFatal(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		db.exec(t,
			`CREATE TABLE t (id int NOT NULL, at timestamp, label text); INSERT INTO t VALUES (1, NULL, 'private')`)
		for _, c := range []struct {
			settings []string
			code     errs.Code
			detail   string
		}{
			{withSettings(bulkMode, "connection.password=wrong"), errs.PollConnectionRejected, "connection.password"},
			{
				withSettings(bulkMode, "connection.url="+db.JDBC+"_missing"), errs.PollConnectionRejected,
				"connection.url",
			},
			{withSettings(bulkMode, "table.whitelist=t,nope"), errs.PollTableNotFound, "names nope"},
			{withSettings(bulkMode, "query=SELECT nope FROM t"), errs.PollQueryRejected, "nope"},
			{withSettings(bulkMode, "query=SELECT * FROM nope"), errs.PollTableNotFound, "nope"},
			{[]string{"mode=incrementing"}, errs.PollCursorColumnNotFound, "set incrementing.column.name"},
			{[]string{"mode=incrementing", "incrementing.column.name=nope"}, errs.PollCursorColumnNotFound, "nope"},
			{
				[]string{"mode=incrementing", "incrementing.column.name=label"}, errs.PollCursorColumnType,
				"column label",
			},
			{[]string{"mode=timestamp", "timestamp.column.name=id"}, errs.PollCursorColumnType, "column id"},
			{timestampMode, errs.PollCursorColumnNullable, "set validate.non.null=false"},
			{
				[]string{"mode=incrementing", "incrementing.column.mapping=other:id"}, errs.PollCursorMappingAmbiguous,
				"0 patterns",
			},
		} {
			assertFatal(t, checkConfig(t, db.parseConfig(t, c.settings...)), c.code, c.detail)
		}

		var collector recordCollector
		collector.waitForRecords(t, db.parseConfig(t, incrementingMode...), 1)
		assertFatal(t,
			collector.runSource(t, db.parseConfig(t, withSettings(combinedMode, "validate.non.null=false")...),
				func() bool { return true }),
			errs.PollCursorChanged, "columns (id)")

		if !db.isMySQL() {
			err := new(recordCollector).
				runSource(t, db.parseConfig(t, withSettings(bulkMode, "query=SELECT label::int FROM t")...),
					func() bool { return false })
			assertFatal(t, err, errs.PollQueryDataError)
			if strings.Contains(fmt.Sprint(err), "private") {
				t.Errorf("a value is quoted in: %v", err)
			}
		}
	})
}
