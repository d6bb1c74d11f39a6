package capture

import (
	"maps"
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

func TestPrivacyRule_WrongListOrSyntax(t *testing.T) {
	f := newFixture(t, usersTable+`CREATE SCHEMA audit; CREATE TABLE audit.log (entry text PRIMARY KEY);
		INSERT INTO audit.log VALUES ('SECRET')`)
	base := maps.Clone(f.properties)
	for _, test := range []struct{ key, entry, expected string }{
		{"table.exclude.list", "audit", "move the entry to schema.exclude.list"},
		{"schema.exclude.list", "audit.log", "move the entry to table.exclude.list"},
		{"table.exclude.list", "public.users.ssn", "move the entry to column.exclude.list"},
		{"table.exclude.list", `["public.users","audit.logs"]`, "the nearest is public.users"},
		{"column.exclude.list", "[public.users.ssn]", "the nearest is public.users.ssn"},
	} {
		f.properties = servers.MergeSettings(base, properties{test.key: test.entry})
		f.assertFatalError(test.expected)
	}
	f.assertNoSlotOrPublication()

	f.properties = servers.MergeSettings(base, properties{
		"schema.exclude.list": "audit", "column.exclude.list": "public.users.ssn|public.users.emial",
	})
	f.runOnce()
	assertEqual(t, strings.Contains(f.log.String(), `the alternative \"public.users.emial\"`), true)
	f.assertNoSecret()
}
