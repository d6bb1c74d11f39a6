// Package pipeline tests the binary end to end, on real servers.
package pipeline

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/orders"
	"github.com/walclock/walclock/itest/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

// ordersFixture is a source with an orders table, and three empty targets.
type ordersFixture struct {
	table   string
	source  orders.Replica
	targets []orders.Replica
}

func newOrdersFixture(t *testing.T, rows int) ordersFixture {
	source := servers.NewPostgresDatabase(t)
	questdb := servers.NewQuestDBDatabase(t)
	table := questdb.Prefix + "_orders"
	source.Exec(t, orders.BuildCreateSQL(table)+";"+orders.BuildInsertSQL(table, 1, rows))
	return ordersFixture{
		table, orders.NewSourceReplica(source, table),
		orders.NewTargetReplicas(servers.NewTargetPostgresDatabase(t), servers.NewMySQLDatabase(t), questdb, table),
	}
}

func (f ordersFixture) buildReplicateArguments(flags ...string) []string {
	arguments := []string{"replicate", f.source.URL}
	for _, target := range f.targets {
		arguments = append(arguments, target.URL)
	}
	return append(append(arguments, "--timezone", orders.Zone), flags...)
}

func (f ordersFixture) compareTargets() error { return orders.CompareReplicas(f.source, f.targets...) }

// startSource publishes a database's changes to Kafka, under the broker's prefix.
func startSource(
	t *testing.T, kafka *servers.Broker, source *servers.Database, settings ...map[string]string,
) *servers.Process {
	connector := servers.MergeSettings(append([]map[string]string{source.SourceConfig(kafka.Prefix)}, settings...)...)
	return servers.RunWalclock(t, "run", writeWorkerFile(t, kafka, ""), servers.WriteTempProperties(t, connector))
}

func writeWorkerFile(t *testing.T, kafka *servers.Broker, listeners string) string {
	return servers.WriteTempProperties(t, map[string]string{"bootstrap.servers": kafka.Addr, "listeners": listeners})
}

func waitUntilOutput(t *testing.T, p *servers.Process, text string) {
	t.Helper()
	servers.WaitUntil(t, func() error {
		if !strings.Contains(p.Output(), text) {
			return fmt.Errorf("the output lacks %q", text)
		}
		return nil
	})
}

// assertExit waits for the process to exit with status. Its output must contain each of texts, and no password.
func assertExit(t *testing.T, p *servers.Process, status int, texts ...string) {
	t.Helper()
	if actual := p.Wait(); actual != status {
		t.Fatalf("exit status %d, expected %d", actual, status)
	}
	for _, text := range texts {
		if !strings.Contains(p.Output(), text) {
			t.Errorf("the output lacks %q", text)
		}
	}
	if strings.Contains(p.Output(), servers.Password) {
		t.Error("the output shows a password")
	}
}
