package retention

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

func TestTruncate_UnsubscribedRoutedTable(t *testing.T) {
	t.Parallel()
	source := servers.NewPostgresDatabase(t)
	target := servers.NewTargetPostgresDatabase(t)
	kafka := servers.NewKafkaBroker(t)
	source.Exec(t, `CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY, extra text);
		CREATE TABLE c (id int PRIMARY KEY); INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)`)
	target.Exec(t, "CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (100)")
	servers.RunWalclock(t, "run",
		servers.WriteTempProperties(t, map[string]string{"bootstrap.servers": kafka.Addr, "listeners": ""}),
		servers.WriteTempProperties(t, source.SourceConfig(kafka.Prefix), map[string]string{
			"transforms": "day", "transforms.day.type": "TimestampRouter",
		}),
		servers.WriteTempProperties(t, map[string]string{
			"name": kafka.Prefix + "_sink", "connector.class": "JdbcSinkConnector", "connection.url": target.URL,
			"topics.regex": kafka.Prefix + "[.]public[.]a-.*", "collection.name.format": "${source.table}",
			"schema.evolution": "basic",
		}))
	servers.WaitUntil(t, func() error { return compareIDs(target, "a", "1") })

	source.Exec(t, "TRUNCATE a, b, c; INSERT INTO a VALUES (2)")
	servers.WaitUntil(t, func() error { return compareIDs(target, "a", "2") })
	servers.Must(t, compareIDs(target, "b", "100"))
	columns := target.QueryValue(t,
		`SELECT string_agg(table_name || '.' || column_name, ' ') FROM information_schema.columns
		WHERE table_schema = 'public' AND table_name IN ('b', 'c')`)
	if columns != "b.id" {
		t.Errorf("the target has the columns %s, expected only b.id", columns)
	}
}

func getText(url string) (string, error) {
	response, err := http.Get(url) //nolint:noctx // a loopback request to the test's own process
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func TestTargetOnlyRows_AreArchivedAndCounted(t *testing.T) {
	t.Parallel()
	address, err := servers.ReserveAddr()
	servers.Must(t, err)
	listener := "http://" + address
	p := newPipeline(t, false, "listeners="+listener)
	delete(p.targets, "questdb")
	p.arguments = append(p.arguments[:3], p.arguments[4:]...)
	p.execInSource(`CREATE TABLE @keyed (id int PRIMARY KEY); CREATE TABLE @keyless (id int);
		ALTER TABLE @keyless REPLICA IDENTITY FULL; INSERT INTO @keyed VALUES (1); INSERT INTO @keyless VALUES (1)`)
	p.startReplication()
	insertInTargets := func(table string, id int) {
		p.waitForIDs(table, "1")
		for _, target := range p.targets {
			target.Exec(t, fmt.Sprintf("INSERT INTO %s%s (id) VALUES (%d)", p.prefix, table, id))
		}
	}
	insertInTargets("keyed", 100)
	insertInTargets("keyless", 100)
	p.execInSource("ALTER TABLE @keyed ADD note int DEFAULT 7; ALTER TABLE @keyless ADD note int DEFAULT 7")
	insertInTargets("keyed", 200)
	p.waitForIDs("keyless", "1")
	p.runCommand("verify", "--repair")
	p.waitForIDs("keyed", "1")
	p.assertArchivedIDs("keyed", "100 200")
	p.assertArchivedIDs("keyless", "100")

	metrics, err := getText(listener + "/metrics")
	servers.Must(t, err)
	sinkCount := 0
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, "walclock_removed_rows_total{") && strings.HasSuffix(line, " 3\n") {
			sinkCount++
		}
	}
	if sinkCount != len(p.targets) {
		t.Errorf("expected walclock_removed_rows_total 3 for each sink in:\n%s", metrics)
	}
	status := p.runCommand("status")
	if !strings.Contains(status, "3 rows that the source does not have") {
		t.Errorf("status does not report the removed rows:\n%s", status)
	}
}
