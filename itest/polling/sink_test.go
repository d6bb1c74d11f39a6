package polling

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/walclock/walclock/itest/servers"
)

// Connect's types are narrower than the columns, but walclock's sinks receive the exact values.
func TestPollToSink_ExactValues(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		cases := [][2]string{
			{"timestamp(6)", "2021-03-12 09:26:34.751234"},
			{"time(6)", "23:59:59.999999"},
			{"time", "24:00:00"},
			{"date", "1000-01-01"},
			{"decimal(40, 20)", "12345678901234567890.12345678901234567890"},
		}
		if db.isMySQL() {
			cases = append(cases, [2]string{"BIGINT UNSIGNED", "18446744073709551615"})
		} else {
			cases = append(cases, [][2]string{
				{"timestamptz", "2021-03-12 09:26:34.751234+00"},
				{"timestamp", "infinity"},
				{"numeric", "1.50"},
				{"numeric", "NaN"},
				{"interval", "1 mon"},
				{"int4[]", "{1,NULL}"},
				{"point", "(1,2)"},
				{"bit(3)", "101"},
				{"timetz", "01:00:00+02"},
			}...)
		}
		var columns, expected []string
		for i, s := range cases {
			columns = append(columns, fmt.Sprintf("c%d %s", i, s[0]))
			expected = append(expected, s[1])
		}
		db.exec(t,
			`CREATE TABLE t (id int NOT NULL, %s); INSERT INTO t (id) VALUES (1); INSERT INTO t VALUES (2, '%s')`,
			strings.Join(columns, ", "), strings.Join(expected, "', '"))

		registry := srfake.New()
		t.Cleanup(registry.Close)
		for _, format := range [][]string{
			nil, {"value.converter=AvroConverter", "value.converter.schema.registry.url=" + registry.URL()},
		} {
			actual := newConnectorFixture(t, db, withSettings(incrementingMode, format...)...).
				replicateTo(t, servers.NewTargetPostgresDatabase(t), format...)
			assertEqual(t, actual, append([]string{"2"}, expected...))
		}
	})
}

func TestPollToSink_TimeZones(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		db.exec(t, `CREATE TABLE t (id int NOT NULL, at timestamp(6)); INSERT INTO t VALUES (2, `+
			`'2021-03-12 09:26:34.751234')`)
		const denver = "db.timezone=America/Denver"
		tokyo := []string{
			denver, "transforms=z", "transforms.z.type=TimezoneConverter", "transforms.z.converted.timezone=Asia/Tokyo",
		}
		for _, c := range []struct {
			source, sink []string
			expected     string
		}{
			{[]string{denver}, nil, "2021-03-12 16:26:34.751234"},
			{[]string{denver}, []string{denver}, "2021-03-12 09:26:34.751234"},
			{tokyo, nil, "2021-03-13 01:26:34.751234"},
		} {
			assertEqual(t,
				newConnectorFixture(t, db, withSettings(incrementingMode, c.source...)...).
					replicateTo(t, servers.NewMySQLDatabase(t), c.sink...),
				[]string{"2", c.expected})
		}
	})
}

// replicateTo runs the connector with a sink for its table t, and returns the row whose id is 2.
func (fixture *connectorFixture) replicateTo(t *testing.T, target *servers.Database, lines ...string) []string {
	t.Helper()
	fixture.configFiles = append(fixture.configFiles, servers.WriteTempProperties(t, parseSettings(withSettings(lines,
		"name="+fixture.kafka.Prefix+"-sink", "connector.class=io.confluent.connect.jdbc.JdbcSinkConnector",
		"connection.url="+target.URL,
		"topics="+fixture.kafka.Prefix+"-t", "table.name.format=t", "auto.create=true"))))
	process := fixture.start(t)
	defer process.Kill()
	var rows [][]string
	servers.WaitUntil(t, func() (err error) {
		rows, err = target.Query(`SELECT * FROM t WHERE id = 2`)
		if err == nil && len(rows) == 0 {
			err = errors.New("no row yet")
		}
		if err != nil && !process.IsRunning() {
			t.Fatal("walclock has exited")
		}
		return err
	})
	return rows[0]
}
