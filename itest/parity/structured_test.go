package parity

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/walclock/walclock/itest/servers"
)

const timesTableSQL = `CREATE TABLE times (id int PRIMARY KEY, d date, t time(3), z timetz, s timestamp,
		i timestamptz, v interval, a timestamptz[]);
	INSERT INTO times VALUES
		(1, '2024-02-29', '23:59:59.999', '01:02:03.5+05:30', '1969-12-31 23:59:59.999999',
			'2024-11-03 08:30:00.25Z', '-1 mon 2 days -00:00:00.25', '{2024-01-01Z,NULL}'),
		(2, '1000-01-01', '00:00', '12:00-07', 'infinity', '-infinity', '1 year 1000 hours', '{}'),
		(3, NULL, NULL, NULL, NULL, NULL, NULL, NULL)`

func TestSink_StructuredTimesFromBothConnectors(t *testing.T) {
	p := newFixture(t)
	p.db.Exec(t, timesTableSQL)
	p.startConnectors(t, map[string]string{"time.precision.mode": "structured"}, "times")
	p.waitForRecords(t, "times", 3)
	p.assertTopicsEqual(t, "times")
	for name, topic := range map[string]string{
		"walclock": p.getTopic("times"), "debezium": p.getTopic("times") + debeziumTopicSuffix,
	} {
		target := servers.NewTargetPostgresDatabase(t)
		target.Exec(t, timesTableSQL+"; TRUNCATE times")
		runWalclock(t, p.kafka, map[string]string{
			"name": p.name + name, "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
			"connection.url": target.URL, "topics": topic, "table.name.format": "times",
		})
		const all = "SELECT * FROM times ORDER BY id"
		servers.WaitUntil(t, func() error {
			if diff := cmp.Diff(p.db.QueryRows(t, all), target.QueryRows(t, all)); diff != "" {
				return fmt.Errorf("from %s (-expected +actual):\n%s", topic, diff)
			}
			return nil
		})
	}
}
