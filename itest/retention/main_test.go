// Package retention tests that rows leave a target only when the source deletes them, or else into an archive.
package retention

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/verify"
	"github.com/walclock/walclock/itest/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

// pipeline replicates one source to all three kinds of target. In its SQL, @ stands for the prefix of the table names.
type pipeline struct {
	*testing.T
	source    *servers.Database
	targets   map[string]*servers.Database
	prefix    string
	arguments []string
}

func newPipeline(t *testing.T, usesKafka bool, settings ...string) *pipeline {
	p := &pipeline{T: t, source: servers.NewPostgresDatabase(t), targets: map[string]*servers.Database{
		"postgres": servers.NewTargetPostgresDatabase(t),
		"mysql":    servers.NewMySQLDatabase(t),
		"questdb":  servers.NewQuestDBDatabase(t),
	}}
	p.prefix = p.targets["questdb"].Prefix + "_"
	p.arguments = []string{p.source.URL, p.targets["postgres"].URL, p.targets["mysql"].URL, p.targets["questdb"].URL}
	if usesKafka {
		kafka := servers.NewKafkaBroker(t)
		p.arguments = append(p.arguments, "--kafka", kafka.Addr, "--name", kafka.Prefix)
	}
	for _, setting := range settings {
		p.arguments = append(p.arguments, "--set", p.expandPrefix(setting))
	}
	return p
}

func (p *pipeline) expandPrefix(text string) string { return strings.ReplaceAll(text, "@", p.prefix) }

func (p *pipeline) execInSource(statements string) {
	p.Helper()
	p.source.Exec(p, p.expandPrefix(statements))
}

// runCommand runs walclock with the pipeline's arguments, and returns its output.
func (p *pipeline) runCommand(command ...string) string {
	p.Helper()
	process := servers.RunWalclock(p, slices.Concat(command[:1], p.arguments, command[1:])...)
	<-process.Done()
	if process.Wait() != 0 {
		p.Fatalf("walclock %v failed", command)
	}
	return process.Output()
}

func (p *pipeline) replicateOnce() string {
	p.Helper()
	return p.runCommand("replicate", "--once")
}

func (p *pipeline) startReplication() *servers.Process {
	return servers.RunWalclock(p, slices.Concat([]string{"replicate"}, p.arguments)...)
}

func compareIDs(target *servers.Database, table, expected string) error {
	rows, err := target.Query("SELECT id FROM " + table + " ORDER BY id")
	actual := strings.Join(slices.Concat(rows...), " ")
	if err != nil {
		return fmt.Errorf("%s: %w", table, err)
	}
	if actual != expected {
		return fmt.Errorf("%s has the ids %q, expected %q", table, actual, expected)
	}
	return nil
}

// waitForIDs waits until a table has exactly the expected ids in every target.
func (p *pipeline) waitForIDs(table, expected string) {
	p.Helper()
	for kind, target := range p.targets {
		name := p.prefix + table + map[string]string{"questdb": "_current"}[kind]
		servers.WaitUntil(p, func() error {
			err := compareIDs(target, name, expected)
			if err != nil {
				return fmt.Errorf("%s: %w", kind, err)
			}
			return nil
		})
	}
}

// assertArchivedIDs checks a table's archive table in the SQL targets. If expected is empty, none may exist.
func (p *pipeline) assertArchivedIDs(table, expected string) {
	p.Helper()
	name := "walclock_removed_" + p.prefix + table
	findArchive := "SELECT 1 FROM information_schema.tables WHERE table_name = '" + name + "'"
	for _, kind := range []string{"postgres", "mysql"} {
		if expected != "" {
			servers.Must(p, compareIDs(p.targets[kind], name, expected))
		} else if len(p.targets[kind].QueryRows(p, findArchive)) > 0 {
			p.Errorf("%s has the table %s, expected no archived rows", kind, name)
		}
	}
}

// assertVerifyPasses runs verify, and checks the count of retained rows of each table in each target.
func (p *pipeline) assertVerifyPasses(expectedRetained map[string]int64) {
	p.Helper()
	binary, err := servers.GetBinaryPath()
	servers.Must(p, err)
	arguments := slices.Concat([]string{"verify", "--json"}, p.arguments)
	output, err := exec.CommandContext(p.Context(), binary, arguments...).Output()
	if err != nil {
		p.Fatalf("verify failed with %v: %s", err, output)
	}
	var report verify.Report
	servers.Must(p, json.Unmarshal(output, &report))
	if len(report.Tables) != len(p.targets)*len(expectedRetained) {
		p.Fatalf("verify compared %d tables, expected %d in each target", len(report.Tables), len(expectedRetained))
	}
	for _, table := range report.Tables {
		expected := expectedRetained[strings.TrimPrefix(table.Sources[0], "public."+p.prefix)]
		if table.RetainedRows != expected {
			p.Errorf("%s in %s: %d retained rows, expected %d",
				table.Sources[0], table.Sink, table.RetainedRows, expected)
		}
	}
}
