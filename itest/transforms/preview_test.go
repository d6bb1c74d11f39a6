package transforms

import (
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

func TestPreview_HidesColumnsOfDirectSinkRules(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false, createUsers)
	for _, settings := range [][]string{
		{"field.exclude.list=ssn"},
		{"field.include.list=id,email"},
		formatTransform("sink:", "MaskField$Value", "fields=ssn"),
		append(formatTransform("sink:", "ExtractNewRecordState"), "field.exclude.list=ssn"),
	} {
		process := f.runCommand(t, "preview", settings...)
		assertSucceeds(t, process)
		if output := process.Output(); strings.Contains(output, secret) || !strings.Contains(output, "a@example.com") {
			t.Errorf("%q: expected the value of email and not that of ssn", settings)
		}
	}
}

func TestPreview_HidesMaskedColumnOfFilteredTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false, createUsers)
	settings := append(formatTransform("", "MaskField$Value", "fields=ssn"), "transforms=f", "transforms.f.type=Filter",
		"transforms.f.predicate=p", "predicates=p", "predicates.p.type=TopicNameMatches",
		"predicates.p.pattern=.*users")
	process := f.runCommand(t, "preview", settings...)
	assertSucceeds(t, process)
	if output := process.Output(); strings.Contains(output, secret) || !strings.Contains(output, "(hidden)") {
		t.Error("expected the value of ssn to be hidden")
	}
}

func TestPreview_UnreadableCheckpointShowsNoRows(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false, createUsers)
	args := []string{f.source.URL, f.target.URL}
	for _, setting := range formatTransform("", "MaskField$Value", "fields=ssn") {
		args = append(args, "--set", setting)
	}
	assertSucceeds(t, servers.RunWalclock(t, append([]string{"replicate", "--once"}, args...)...))
	f.source.Exec(t, "ALTER TABLE users RENAME ssn TO tax_id")
	servers.NewTargetPostgresDatabase(t).Exec(t, "ALTER DATABASE "+f.target.QueryValue(t, "SELECT current_database()")+
		" ALLOW_CONNECTIONS false")
	process := servers.RunWalclock(t, append([]string{"preview"}, args...)...)
	assertFails(t, process, "no rows are shown")
	if strings.Contains(process.Output(), secret) {
		t.Error("the output holds the renamed column's value")
	}
}
