// Package verify tests walclock verify through the binary, on real servers.
package verify

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/verify"
	"github.com/walclock/walclock/itest/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

const timeZone = "America/Denver"

// fixture is a source and a target database. In SQL and settings, @ expands to tablePrefix, which isolates the tests
// that share one QuestDB server.
type fixture struct {
	*testing.T
	targetKind     string
	source, target *servers.Database
	tablePrefix    string
	arguments      []string
	env            []string
	pipeline       *servers.Process
}

var targetFactories = map[string]func(testing.TB) *servers.Database{
	"postgres": servers.NewTargetPostgresDatabase,
	"mysql":    servers.NewMySQLDatabase,
	"questdb":  servers.NewQuestDBDatabase,
}

func newFixture(t *testing.T, targetKind string, flags ...string) *fixture {
	f := &fixture{
		T: t, targetKind: targetKind, source: servers.NewPostgresDatabase(t), target: targetFactories[targetKind](t),
	}
	f.tablePrefix = cmp.Or(f.target.Prefix, "t") + "_"
	f.arguments = slices.Concat([]string{f.source.URL, f.target.URL}, flags)
	return f
}

// runForEachTarget runs test as a parallel subtest for each entry of targetFactories.
func runForEachTarget(t *testing.T, test func(*fixture), flags ...string) {
	for targetKind := range targetFactories {
		t.Run(targetKind, func(t *testing.T) {
			t.Parallel()
			test(newFixture(t, targetKind, flags...))
		})
	}
}

// addSettings appends a --set argument for each key=value in settings.
func (f *fixture) addSettings(settings ...string) {
	for _, setting := range settings {
		f.arguments = append(f.arguments, "--set", f.expandPrefix(setting))
	}
}

func (f *fixture) expandPrefix(text string) string {
	return strings.ReplaceAll(text, "@", f.tablePrefix)
}

func (f *fixture) execSource(statements string) {
	f.Helper()
	f.source.Exec(f, f.expandPrefix(statements))
}

func (f *fixture) execTarget(statement string) {
	f.Helper()
	f.target.Exec(f, f.expandPrefix(statement))
}

// snapshotAndStart runs replicate --once, and then starts the pipeline.
func (f *fixture) snapshotAndStart() {
	f.Helper()
	f.replicateOnce()
	f.startPipeline()
}

// startPipeline starts replicate, and waits until its slot is active.
func (f *fixture) startPipeline() {
	f.Helper()
	f.pipeline = servers.RunWalclockWithEnv(f, f.env, slices.Concat([]string{"replicate"}, f.arguments)...)
	servers.WaitUntil(f, func() error {
		if len(f.source.QueryRows(f,
			"SELECT 1 FROM pg_replication_slots WHERE active AND database = current_database()")) == 0 {
			return fmt.Errorf("the slot is inactive: %s", f.pipeline.Output())
		}
		return nil
	})
}

func (f *fixture) replicateOnce() {
	f.Helper()
	process := servers.RunWalclockWithEnv(f, f.env, slices.Concat([]string{"replicate", "--once"}, f.arguments)...)
	<-process.Done()
	if process.Wait() != 0 { // a large snapshot exceeds the timeout of Wait, so Done comes first
		f.Fatal(process.Output())
	}
}

// runVerify runs walclock verify, asserts that it exits with expectedStatus, and returns its output.
func (f *fixture) runVerify(expectedStatus int, flags ...string) (stdout, stderr string, state *os.ProcessState) {
	f.Helper()
	binary, err := servers.GetBinaryPath()
	servers.Must(f, err)
	var out, log bytes.Buffer
	command := exec.CommandContext(f.Context(), binary, slices.Concat([]string{"verify"}, f.arguments, flags)...)
	command.Stdout = &out
	command.Stderr = &log
	command.Env = append(os.Environ(), f.env...)
	if err := command.Run(); command.ProcessState.ExitCode() != expectedStatus {
		f.Fatalf("verify exited with %v, expected status %d:\n%.3000s\n%s", err, expectedStatus, &out, &log)
	}
	if strings.Contains(out.String()+log.String(), servers.Password) {
		f.Error("the output contains a password")
	}
	return out.String(), log.String(), command.ProcessState
}

func (f *fixture) getReport(expectedStatus int, flags ...string) (report verify.Report) {
	f.Helper()
	stdout, _, _ := f.runVerify(expectedStatus, append(flags, "--json")...)
	servers.Must(f, json.Unmarshal([]byte(stdout), &report))
	if report.Equal != (expectedStatus == 0) || len(report.Tables) == 0 {
		f.Fatalf("exit status %d is inconsistent with the report %s", expectedStatus, stdout)
	}
	return report
}

// assertEqual asserts that all tables are equal and, if rowCount >= 0, that the source and the target each have
// rowCount rows.
func (f *fixture) assertEqual(rowCount int64, flags ...string) verify.Report {
	f.Helper()
	report := f.getReport(0, flags...)
	sourceRowCount := int64(0)
	targetRowCount := int64(0)
	for _, t := range report.Tables {
		sourceRowCount += t.SourceRowCount
		targetRowCount += t.TargetRowCount
	}
	if rowCount >= 0 && (sourceRowCount != rowCount || targetRowCount != rowCount) {
		f.Fatalf("compared %d source rows with %d target rows, expected %d", sourceRowCount, targetRowCount, rowCount)
	}
	return report
}

// assertDifferences asserts that the confirmed differences equal expected, each formatted as "kind key,key
// column,column".
func (f *fixture) assertDifferences(expected ...string) {
	f.Helper()
	var actual []string
	for _, t := range f.getReport(1, "--show-values").Tables {
		if t.Status != verify.Equal && t.Status != verify.Differs {
			f.Fatalf("%v is %s: %s", t.Sources, t.Status, t.Reason)
		}
		for _, difference := range t.Differences {
			actual = append(actual, formatDifference(difference))
		}
	}
	if !slices.Equal(actual, expected) {
		f.Fatalf("differences\n%q, expected\n%q", actual, expected)
	}
}

func formatDifference(difference verify.Difference) string {
	var key []string
	for _, text := range difference.Key {
		key = append(key, *cmp.Or(text, new("NULL")))
	}
	line := strings.TrimSpace(fmt.Sprint(difference.Kind, " ", strings.Join(key, ","), " ",
		strings.Join(difference.Columns, ",")))
	if difference.RowCount > 0 {
		line += fmt.Sprint(" x", difference.RowCount)
	}
	return line
}

// createEvents creates @events with rowCount rows at one-hour intervals, starting before a DST transition.
func (f *fixture) createEvents(rowCount int) {
	f.execSource(fmt.Sprintf(`CREATE TABLE @events (id int8, at timestamptz, note text);
		INSERT INTO @events SELECT n, timestamptz '2024-03-09 00:00:00.123456Z' + n %% 100000 * interval '1 hour',
			'confidential ' || n FROM generate_series(1, %d) n;
		ALTER TABLE @events ADD PRIMARY KEY (id)`, rowCount))
}

// addMicrosecond adds one microsecond to the column "at" of row id in the target table.
func (f *fixture) addMicrosecond(table string, id int) {
	expressions := map[string]string{
		"postgres": "at + interval '1 microsecond'",
		"mysql":    "at + INTERVAL 1 MICROSECOND",
		"questdb":  "dateadd('u', 1, at)",
	}
	f.execTarget(fmt.Sprintf("UPDATE %s SET at = %s WHERE id = %d", table, expressions[f.targetKind], id))
}

// deleteTargetRow deletes row id from @events in the target.
func (f *fixture) deleteTargetRow(id int) {
	if f.targetKind == "questdb" {
		f.execTarget(fmt.Sprint("UPDATE @events SET _deleted = true WHERE id = ", id))
	} else {
		f.execTarget(fmt.Sprint("DELETE FROM @events WHERE id = ", id))
	}
}

// insertTargetRow inserts row id into @events in the target.
func (f *fixture) insertTargetRow(id int) {
	if f.targetKind == "questdb" {
		f.execTarget(fmt.Sprintf("INSERT INTO @events (id, _time, _lsn, _seq) VALUES (%d, now(), 1, %[1]d)", id))
	} else {
		f.execTarget(fmt.Sprintf("INSERT INTO @events (id) VALUES (%d)", id))
	}
}

// addTimestampRouter routes rows to one table per day. settings are additional router keys.
func (f *fixture) addTimestampRouter(settings ...string) {
	f.addSettings("source:transforms=r", "source:transforms.r.type=TimestampRouterWithTz",
		"source:transforms.r.tz="+timeZone,
		"source:transforms.r.topic.format=@events_${timestamp}")
	for _, setting := range settings {
		f.addSettings("source:transforms.r." + setting)
	}
	if f.targetKind == "questdb" {
		f.addSettings("sink:table=${topic}")
	} else {
		f.addSettings("sink:table.name.format=${topic}")
	}
}

func (f *fixture) assertNotCompared(reason string) {
	f.Helper()
	if table := f.getReport(1).Tables[0]; table.Status != verify.NotCompared ||
		!strings.Contains(table.Reason, reason) {
		f.Fatalf("unexpected result: %+v", table)
	}
}

func assertContains(t *testing.T, output string, expected ...string) {
	t.Helper()
	for _, text := range expected {
		if !strings.Contains(output, text) {
			t.Errorf("the output does not contain %q:\n%s", text, output)
		}
	}
}

func (f *fixture) addTimezoneConverter(settings ...string) {
	f.addSettings("source:transforms=tz", "source:transforms.tz.type=TimezoneConverter")
	for _, setting := range settings {
		f.addSettings("source:transforms.tz." + setting)
	}
}
