package connectors

import (
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/walclock/walclock/internal/config"
)

const hashKeyPrefix = "column.mask.hash.v2.SHA-256.with.salt."

func newSourceValues(extra map[string]string) map[string]string {
	values := map[string]string{
		"name": "s", "connector.class": "PostgresConnector", "topic.prefix": "s",
		"database.hostname": "db", "database.user": "u", "database.dbname": "d",
	}
	maps.Copy(values, extra)
	return values
}

func TestSalt_FromProvider(t *testing.T) {
	t.Setenv("SALT", "from-variable")
	t.Setenv("OLD_SALT", "${env:SALT}")
	path := writeFile(t, "secrets.properties", "salt=from-file")
	for text, expected := range map[string]string{
		"literal": "literal", "${env:SALT}": "from-variable", `${env\:SALT}`: "from-variable",
		"a-${ env : SALT }":         "a-from-variable",
		"${file:" + path + ":salt}": "from-file",
		"${env:OLD_SALT}":           "${env:SALT}",
	} {
		sections, err := ReadFile(writeFile(t, "a.properties", hashKeyPrefix+text+" = public.t.c"))
		if err != nil {
			t.Fatal(err)
		}
		plan, err := Parse([]config.Section{{Values: newSourceValues(sections[0].Values)}})
		if err != nil {
			t.Fatal(err)
		}
		mask := plan.Sources[0].Capture.Events.Masks[0]
		if mask.Salt != expected || mask.Columns[0].Text != "public.t.c" {
			t.Errorf("%s returned salt %q for %q", text, mask.Salt, mask.Columns[0].Text)
		}
	}
}

func TestSalt_InvalidRuleIsRejectedWithoutPrintingIt(t *testing.T) {
	t.Setenv("EMPTY_SALT", "")
	for key, expected := range map[string]string{
		hashKeyPrefix + "${env:UNSET_SALT}":            "is not set",
		hashKeyPrefix + "pepper${env:UNSET_SALT}":      "is not set",
		hashKeyPrefix + "${env:EMPTY_SALT}":            "empty salt",
		hashKeyPrefix + "${vault:a:b}":                 "names no config provider",
		hashKeyPrefix + "${SALT}":                      "names no config provider",
		hashKeyPrefix + "********":                     "in place of its salt",
		"colum.mask.hash.v2.SHA-256.with.salt.pepper":  "not a known key",
		"column.mask.hash.v2.SHA-256.with.slat.pepper": "not a known key",
		"column.mask.hash.v2.SHA-256.pepper":           "not a known key",
	} {
		values := newSourceValues(map[string]string{key: "public.t.c", hashKeyPrefix + "pepperb": "public.t.d"})
		_, err := Parse([]config.Section{{Values: values}})
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "pepper") {
			t.Errorf("%s: error is %v, expected %q", key, err, expected)
		}
	}
	const key = hashKeyPrefix + "pepper"
	for name, text := range map[string]string{
		"a.yaml":       "connectors:\n- " + key + ": a\n  " + key + ": b",
		"a.json":       `{"` + key + `": ["a"]}`,
		"a.properties": "connector.class=PostgresConnector\n" + key + "=a\n" + key + "=b",
	} {
		_, err := ReadFile(writeFile(t, name, text))
		if err == nil || strings.Contains(err.Error(), "pepper") {
			t.Errorf("%s: error is %v", name, err)
		}
	}
}

func TestSalt_RemoteConfigEnforcesAllowlist(t *testing.T) {
	t.Setenv("SALT", "allowed-salt")
	t.Setenv("OTHER", "host-secret")
	plan, err := Parse([]config.Section{
		{Values: map[string]string{"config.providers.env.param.allowlist.pattern": "SALT"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	for variable, expectedErrorCount := range map[string]int{"SALT": 0, "OTHER": 1} {
		values := newSourceValues(map[string]string{hashKeyPrefix + "${env:" + variable + "}": "public.t.c"})
		validation := plan.Worker.Validate(config.Section{Values: values, IsRemote: true}, nil)
		if len(validation.Errors) != expectedErrorCount {
			t.Errorf("%s: errors are %q", variable, validation.Errors)
		}
	}
}

func TestSalt_MaskedConfigRoundTrips(t *testing.T) {
	stored := map[string]string{
		hashKeyPrefix + "pepper": "a", hashKeyPrefix + "secret": "b", hashKeyPrefix + "${env:S}": "c",
	}
	masked := map[string]string{
		hashKeyPrefix + "********": "a", hashKeyPrefix + "********2": "b", hashKeyPrefix + "${env:S}": "c",
	}
	if diff := cmp.Diff(masked, config.MaskValues(stored)); diff != "" {
		t.Error(diff)
	}
	patched := PatchValues(stored, map[string]string{hashKeyPrefix + "********2": "d"}, []string{
		hashKeyPrefix + "pepper",
	})
	restored, err := RestoreSecrets(patched, stored)
	expected := map[string]string{hashKeyPrefix + "secret": "d", hashKeyPrefix + "${env:S}": "c"}
	if diff := cmp.Diff(expected, restored); diff != "" || err != nil {
		t.Error(diff, err)
	}
}
