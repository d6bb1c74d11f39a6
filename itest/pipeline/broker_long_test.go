//go:build long

package pipeline

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

func TestBrokerOutage_UnhealthyAndShutdownLosesNothing(t *testing.T) {
	kafka, err := servers.StartKafka(servers.Options{})
	servers.Must(t, err)
	t.Cleanup(func() { kafka.Close() })
	source := servers.NewPostgresDatabase(t)
	target := servers.NewTargetPostgresDatabase(t)
	source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
	admin, err := servers.ReserveAddr()
	servers.Must(t, err)
	worker := servers.WriteTempProperties(t, map[string]string{
		"bootstrap.servers": kafka.Addr, "listeners": "http://" + admin,
	})
	connector := servers.WriteTempProperties(t, source.SourceConfig(source.Name))
	sink := servers.WriteTempProperties(t, map[string]string{
		"name": "sink", "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector", "connection.url": target.URL,
		"topics":                 source.Name + ".public.t",
		"collection.name.format": "t",
		"schema.evolution":       "basic",
		"insert.mode":            "insert",
	})
	waitUntilIDs := func(expected string) {
		t.Helper()
		servers.WaitUntil(t, func() error {
			if rows, err := target.Query(
				"SELECT string_agg(id::text, ' ' ORDER BY id) FROM t"); err != nil || rows[0][0] != expected {
				//nolint:errorlint // err may be nil
				return fmt.Errorf("the target has %v (%v), expected %s", rows, err, expected)
			}
			return nil
		})
	}
	p := servers.RunWalclock(t, "run", worker, connector, sink)
	waitUntilIDs("1")

	kafka.Kill()
	source.Exec(t, "INSERT INTO t VALUES (2)")
	servers.WaitUntil(t, func() error {
		response, err := http.Get("http://" + admin + "/healthz")
		if err == nil {
			_ = response.Body.Close()
			if response.StatusCode != http.StatusServiceUnavailable {
				return fmt.Errorf("/healthz returns %d", response.StatusCode)
			}
		}
		return err
	})
	if status := p.Stop(); status != 0 {
		t.Errorf("exit status %d after SIGTERM, expected 0", status)
	}
	servers.Must(t, kafka.Start())
	source.Exec(t, "INSERT INTO t VALUES (3)")
	servers.RunWalclock(t, "run", worker, connector, sink)
	waitUntilIDs("1 2 3")
}
