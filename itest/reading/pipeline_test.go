package reading

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

type settings = map[string]string

// pipelineFixture runs a source and its sinks as separate walclock processes.
type pipelineFixture struct {
	*readerFixture
	sourceDatabase *servers.Database
	workerFile     string
	sourceFile     string
}

func newPipelineFixture(t *testing.T) *pipelineFixture {
	f := &pipelineFixture{readerFixture: newReaderFixture(t), sourceDatabase: servers.NewPostgresDatabase(t)}
	f.workerFile = servers.WriteTempProperties(t, settings{"bootstrap.servers": f.kafka.Addr, "listeners": ""})
	f.sourceFile = servers.WriteTempProperties(t, f.sourceDatabase.SourceConfig(f.connector))
	return f
}

func (f *pipelineFixture) startSource() *servers.Process {
	return servers.RunWalclock(f.t, "run", f.workerFile, f.sourceFile)
}

// requestSnapshot runs `walclock snapshot`, and waits until the rowCount rows of table have been published again.
func (f *pipelineFixture) requestSnapshot(table string, rowCount int) {
	f.t.Helper()
	topic := f.getTopic("public." + table)
	ends, err := f.kafka.Admin.ListEndOffsets(f.t.Context(), topic)
	servers.Must(f.t, err)
	command := servers.RunWalclock(f.t, "snapshot", f.workerFile, f.sourceFile, "--table", "public."+table)
	if command.Wait() != 0 {
		f.t.Fatal(command.Output())
	}
	servers.WaitUntil(f.t, func() error {
		records := f.kafka.Read(f.t, topic)
		if len(records) < rowCount || records[len(records)-rowCount].Offset < ends[topic][0].Offset {
			return fmt.Errorf("the snapshot of %s has not been published", table)
		}
		return nil
	})
}

// sinkFixture is a sink connector with a target database of its own.
type sinkFixture struct {
	t          testing.TB
	workerFile string
	settings   settings
	target     *servers.Database
	process    *servers.Process
}

func (f *pipelineFixture) newSink(name string, overrides settings) *sinkFixture {
	target := servers.NewTargetPostgresDatabase(f.t)
	return &sinkFixture{t: f.t, workerFile: f.workerFile, target: target, settings: servers.MergeSettings(settings{
		"name":                   f.connector + name,
		"connector.class":        "io.debezium.connector.jdbc.JdbcSinkConnector",
		"connection.url":         target.URL,
		"collection.name.format": "${source.table}",
		"schema.evolution":       "basic",
	}, overrides)}
}

func (s *sinkFixture) getArguments(command string) []string {
	return []string{command, s.workerFile, servers.WriteTempProperties(s.t, s.settings)}
}

func (s *sinkFixture) start() *sinkFixture {
	s.process = servers.RunWalclock(s.t, s.getArguments("run")...)
	return s
}

// waitUntilRows waits until the first column of query, in the target, is expectedRows separated by spaces.
func (s *sinkFixture) waitUntilRows(query, expectedRows string) {
	s.t.Helper()
	servers.WaitUntil(s.t, func() error {
		if !s.process.IsRunning() {
			s.t.Fatalf("the sink has exited:\n%s", s.process.Output())
		}
		rows, err := s.target.Query(query)
		actualRows := strings.Join(slices.Concat(rows...), " ")
		if err == nil && actualRows != expectedRows {
			err = fmt.Errorf("%s returns %q, expected %q", query, actualRows, expectedRows)
		}
		return err
	})
}

// assertFailure runs command, which must fail with each of expectedTexts in its output.
func (s *sinkFixture) assertFailure(command string, expectedTexts ...string) {
	s.t.Helper()
	process := servers.RunWalclock(s.t, s.getArguments(command)...)
	status := process.Wait()
	for _, text := range expectedTexts {
		if status == 0 || !strings.Contains(process.Output(), text) {
			s.t.Fatalf("exit status %d, expected a failure with %q", status, text)
		}
	}
}
