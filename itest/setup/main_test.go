// Package setup tests check, preview and teardown, and changes of config, through the binary on real servers.
package setup

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/check"
	"github.com/walclock/walclock/itest/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

const (
	denverFlag      = "--timezone=America/Denver"
	sourceTablesSQL = `CREATE TABLE orders (id int PRIMARY KEY, item text NOT NULL, placed timestamptz);
		INSERT INTO orders VALUES (1, 'tea', '2024-01-15 03:00+00'), (2, 'jam', '2024-07-15 12:00+00');
		CREATE TABLE tags (id int PRIMARY KEY, tag text); INSERT INTO tags VALUES (1, 'new');`
)

func newSource(t *testing.T) *servers.Database {
	source := servers.NewPostgresDatabase(t)
	source.Exec(t, sourceTablesSQL)
	return source
}

// runWalclock runs command to completion, and asserts that it exits with expectedStatus and prints no password.
func runWalclock(t *testing.T, expectedStatus int, command string, arguments ...string) *servers.Process {
	t.Helper()
	process := servers.RunWalclock(t, append([]string{command}, arguments...)...)
	if actual := process.Wait(); actual != expectedStatus {
		t.Fatalf("%s: exit status %d, expected %d", command, actual, expectedStatus)
	}
	if strings.Contains(process.Output(), servers.Password) {
		t.Error("the output contains a password")
	}
	return process
}

func appendArgs(arguments []string, extra ...string) []string { return slices.Concat(arguments, extra) }

func assertOutputContains(t *testing.T, process *servers.Process, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(process.Output(), text) {
			t.Errorf("the output does not contain %q", text)
		}
	}
}

func decodeStdout[T any](t *testing.T, process *servers.Process) (decoded T) {
	t.Helper()
	servers.Must(t, json.Unmarshal([]byte(process.Stdout()), &decoded))
	return decoded
}

// getCheckErrors runs walclock check, and returns the findings that are not warnings.
func getCheckErrors(t *testing.T, arguments ...string) []check.Finding {
	t.Helper()
	findings := decodeStdout[struct{ Findings []check.Finding }](t,
		runWalclock(t, 1, "check", appendArgs(arguments, "--json")...)).Findings
	return slices.DeleteFunc(findings, func(finding check.Finding) bool {
		return finding.Severity == check.SeverityWarning
	})
}

// assertFindings asserts that each of texts occurs in a finding, and that there are len(texts) findings.
func assertFindings(t *testing.T, findings []check.Finding, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !slices.ContainsFunc(findings, func(finding check.Finding) bool {
			return strings.Contains(string(finding.Server)+": "+finding.String(), text)
		}) {
			t.Errorf("no finding contains %q", text)
		}
	}
	if len(findings) != len(texts) {
		t.Errorf("%d findings, expected %d", len(findings), len(texts))
	}
}

func assertEqual(t *testing.T, actual any, expected string) {
	t.Helper()
	if fmt.Sprint(actual) != expected {
		t.Errorf("actual %v, expected %s", actual, expected)
	}
}

// listObjects lists the slots, publications, schemas and tables in db. A table is formatted as its name, column count
// and replica identity.
func listObjects(t *testing.T, db *servers.Database) string {
	t.Helper()
	return fmt.Sprint(db.QueryRows(t,
		`SELECT 'slot ' || slot_name FROM pg_replication_slots WHERE database = current_database()
		UNION ALL SELECT 'publication ' || pubname FROM pg_publication
		UNION ALL SELECT 'schema ' || nspname FROM pg_namespace WHERE oid >= 16384 AND nspname !~ '^pg_'
		UNION ALL SELECT relname || ':' || relnatts || relreplident::text FROM pg_class WHERE oid >= 16384 AND relkind =
			'r' ORDER BY 1`))
}

const initialObjects = "[[orders:3d] [tags:2d]]"

// getURLForUser returns db.URL with user substituted. The user's password must be servers.Password.
func getURLForUser(db *servers.Database, user string) string {
	return strings.Replace(db.URL, "//"+db.User+":", "//"+user+":", 1)
}

func checkOutputContains(process *servers.Process, text string) error {
	if !strings.Contains(process.Output(), text) {
		return fmt.Errorf("the output does not contain %q", text)
	}
	return nil
}
