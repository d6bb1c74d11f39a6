package polling

import (
	"slices"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

// connectorFixture is a polling connector that the binary runs.
type connectorFixture struct {
	kafka       *servers.Broker
	configFiles []string
}

func newConnectorFixture(t *testing.T, db database, lines ...string) *connectorFixture {
	kafka := servers.NewKafkaBroker(t)
	return &connectorFixture{kafka: kafka, configFiles: []string{
		servers.WriteTempProperties(t, map[string]string{
			"bootstrap.servers": kafka.Addr, "listeners": "", "value.converter.schemas.enable": "false",
		}),
		servers.WriteTempProperties(t,
			db.buildSettings(withSettings(lines, "name="+kafka.Prefix, "connector.class=JdbcSourceConnector",
				"topic.prefix="+kafka.Prefix+"-")...)),
	}}
}

func (fixture *connectorFixture) start(t *testing.T) *servers.Process {
	return servers.RunWalclock(t, append([]string{"run"}, fixture.configFiles...)...)
}

// waitForRecords returns the values of a table's records once there are minCount.
func (fixture *connectorFixture) waitForRecords(t *testing.T, table string, minCount int) (values []string) {
	t.Helper()
	for _, record := range fixture.kafka.WaitForRecords(t, minCount, fixture.kafka.Prefix+"-"+table) {
		values = append(values, string(record.Value))
		if record.Key != nil {
			t.Fatalf("a record has the key %q", record.Key)
		}
	}
	return values
}

func TestPoll_ExactlyOnceAcrossKills(t *testing.T) {
	const rows = 1500
	runOnEachDatabase(t, func(t *testing.T, db database) {
		for _, mode := range [][]string{incrementingMode, timestampMode, combinedMode} {
			t.Run(mode[0], func(t *testing.T) {
				db.exec(t,
					`DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, at timestamp NOT NULL, note text)`)
				fixture := newConnectorFixture(t, db, withSettings(mode, "batch.max.rows=7")...)
				for day := range 3 {
					// Rows share timestamps, whose order is not that of their ids.
					db.exec(t, `INSERT INTO t SELECT n + %d, CAST(concat('2020-01-0%d 00:00:', `+
						`n %% 50) AS timestamp), 'new' FROM %s`,
						day*rows/3, day+1, buildNumberSeries(rows/3))
					process := fixture.start(t)
					fixture.waitForRecords(t, "t", day*rows/3+1)
					process.Kill()
				}
				process := fixture.start(t)
				fixture.waitForRecords(t, "t", rows)
				db.exec(t, `UPDATE t SET at = '2020-02-01', note = 'changed' WHERE id = 1; `+
					`INSERT INTO t VALUES (9999, '2020-02-02', 'last')`)
				expected := append(slices.Repeat([]string{"new"}, rows), "changed", "last")
				if slices.Equal(mode, incrementingMode) {
					expected = slices.Delete(expected, rows, rows+1)
				}
				values := fixture.waitForRecords(t, "t", len(expected))
				assertEqual(t, extractField(t, "note", values), expected)
				assertEqual(t, len(listDistinct(values)), len(expected))
				assertEqual(t, process.Stop(), 0)
			})
		}
	})
}

func TestPoll_BulkModeAfterKill(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		db.exec(t, `CREATE TABLE t (id int); INSERT INTO t VALUES (1), (2)`)
		fixture := newConnectorFixture(t, db, "mode=bulk", "poll.interval.ms=3600000")
		process := fixture.start(t)
		fixture.waitForRecords(t, "t", 2)
		process.Kill()
		db.exec(t, `DELETE FROM t WHERE id = 1`)
		fixture.start(t)
		assertEqual(t, extractField(t, "id", fixture.waitForRecords(t, "t", 3)), []string{"1", "2", "2"})
	})
}

func TestPoll_ResumesAfterDisconnect(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		db.exec(t, `CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t VALUES (1)`)
		proxy := servers.NewProxy(t, db.Addr)
		fixture := newConnectorFixture(t, db, "mode=incrementing",
			"connection.url="+strings.Replace(db.JDBC, db.Addr, proxy.Addr, 1))
		fixture.start(t)
		fixture.waitForRecords(t, "t", 1)
		proxy.Disconnect()
		db.exec(t, `INSERT INTO t VALUES (2)`)
		proxy.Resume()
		assertEqual(t, extractField(t, "id", fixture.waitForRecords(t, "t", 2)), []string{"1", "2"})
	})
}

func TestPoll_FatalErrorLosesNoRow(t *testing.T) {
	t.Parallel()
	db := database{servers.NewMySQLDatabase(t)}
	db.Exec(t, `SET sql_mode = ''; CREATE TABLE t (id INT NOT NULL, day DATE); INSERT INTO t VALUES (1, `+
		`'1970-01-02'), (2, '0000-00-00')`)
	fixture := newConnectorFixture(t, db, incrementingMode...)
	if process := fixture.start(t); process.Wait() != 1 ||
		!strings.Contains(process.Output(), string(errs.PollInvalidDate)) {
		t.Fatal("expected status 1, and the error code")
	}
	db.Exec(t, `UPDATE t SET day = NULL WHERE id = 2`)
	fixture.start(t)
	assertEqual(t, fixture.waitForRecords(t, "t", 2), []string{`{"id":1,"day":1}`, `{"id":2,"day":null}`})
}

func TestTimezoneRule_UnmatchedTable(t *testing.T) {
	t.Parallel()
	db := database{servers.NewMySQLDatabase(t)}
	db.Exec(t, `CREATE TABLE orders (made DATETIME)`)
	process := newConnectorFixture(t, db, "mode=bulk", "transforms=z", "transforms.z.type=TimezoneConverter",
		"transforms.z.converted.timezone=Asia/Tokyo", "transforms.z.include.list=source:ordres").start(t)
	if process.Wait() != 1 || !strings.Contains(process.Output(), "the nearest is orders") {
		t.Fatal("expected status 1, and the nearest table's name")
	}
}

func TestTimezoneRule_UnmatchedPolledColumn(t *testing.T) {
	t.Parallel()
	db := database{servers.NewMySQLDatabase(t)}
	db.Exec(t, `CREATE TABLE t (made DATETIME)`)
	process := newConnectorFixture(t, db, "mode=bulk", "transforms=z", "transforms.z.type=TimezoneConverter",
		"transforms.z.converted.timezone=Asia/Tokyo", "transforms.z.include.list=source:t:maed").start(t)
	if process.Wait() != 1 || !strings.Contains(process.Output(), "maed") {
		t.Fatal("expected status 1, and the column's name")
	}
}
