package connectors

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/walclock/walclock/internal/config"
)

func writeFile(t testing.TB, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReadFile_FormatsGiveSameKeys(t *testing.T) {
	const clean = "name=café\ntasks.max=1\ntopics=a,b\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean.properties":     clean,
		"crlf.properties":      strings.ReplaceAll(clean, "\n", "\r\n"),
		"bom.properties":       "\ufeff" + clean,
		"utf16.properties":     utf16,
		"spaces.properties":    "  name = café \t\n# comment\n\ntasks.max : 1 \ntopics=a,\\\n   b",
		"continued.properties": "name=caf\\u00e9\r\ntasks.max=1\r\ntopics=a,\\\r\n   b\r\n",
		"rest.json": "\ufeff" +
			`{"name": "café", "config": {"tasks.max": 1, "topics": "a,b ", "unset": null}}`,
		"exported.json": `{"name": "café", "config": {"tasks.max": "1", "topics": "a,b"}, ` +
			`"tasks": [{"task": 0}], "type": "sink"}`,
		"bare.JSON": `{"name": "café", "tasks.max": "1", "topics": "a,b"}`,
		"job.yaml":  "connectors:\r\n  - name: café\r\n    tasks.max: 1\r\n    topics: 'a,b'\r\n",
	} {
		sections, err := ReadFile(writeFile(t, name, text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(map[string]string{"name": "café", "tasks.max": "1", "topics": "a,b"},
			sections[0].Values); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func formatManyKeys(format string) string {
	var text strings.Builder
	for i := range 80000 {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestReadFile_ErrorNamesCause(t *testing.T) {
	for name, c := range map[string]struct{ text, expectedError string }{
		"latin1.properties": {"name=caf\xe9", "save it as UTF-8"},
		"huge.properties":   {strings.Repeat("#\n", config.MaxFileBytes), "larger than"},
		"comma.json":        {"{\n\"name\": \"a\",\n}", "line 3"},
		"list.json":         {`{"config": {"topics": ["a"]}}`, "topics must be a string"},
		"empty.properties":  {" \r\n", "is empty"},
		"many.properties":   {formatManyKeys("k%d=1\n"), "more than 2000 keys"},
		"many.yaml":         {"worker:\n" + formatManyKeys(" k%d: 1\n"), "more than 2000 keys"},
		"deep.yaml":         {"worker: " + strings.Repeat("[", 50) + strings.Repeat("]", 50), "more than 8 deep"},
		"deep.json":         {strings.Repeat("[", 500000), "max depth"},
		"fenced.json":       {"```json\n{}\n```", "Markdown fence"},
		"curly.json":        {"{\n\u201cname\u201d: 1}", "line 2 holds a curly quote"},
		"nbsp.yaml":         {"worker:\n  password:\u00a0hush", "line 2 holds a no-break space"},
		"short.yaml":        {"worker: hush", "line 1"},
		"tab.yaml":          {"worker:\n\ta: b", "not tabs"},
		"star.yaml":         {"worker:\n  password: *hush", "starts with *"},
		"bang.yaml":         {"worker:\n  password: !hush", "starts with !"},
		"misspelt.yaml":     {"connector:\n  - name: a", "connectors list"},
	} {
		if _, err := ReadFile(writeFile(t, name, c.text)); err == nil ||
			!strings.Contains(err.Error(), c.expectedError) ||
			strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, expected it to contain %q", name, err, c.expectedError)
		}
	}
}

func TestParse_RejectsControlCharacterInName(t *testing.T) {
	_, err := Parse([]config.Section{
		{Values: map[string]string{"name": "orders\x00", "connector.class": "QuestDBSinkConnector"}},
	})
	if err == nil || !strings.Contains(err.Error(), "control characters") {
		t.Error(err)
	}
}

func FuzzConfigFiles(f *testing.F) {
	f.Add("name=a\nconnector.class=PostgresConnector\ntransforms=t\ntransforms.t.type=TimezoneConverter")
	f.Add(`{"name": "a", "config": {"connector.class": "QuestDBSinkConnector", "topics": "a", "host": "h:9009"}}`)
	f.Add("worker:\n  listeners: ''\nconnectors:\n  - connector.class: io.confluent.connect.jdbc.JdbcSinkConnector")
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []func([]byte) ([]map[string]string, error){
			func(text []byte) ([]map[string]string, error) {
				return config.ParseProperties(text, findListSeparators)
			},
			func(text []byte) ([]map[string]string, error) { return config.ParseJSON(text, findListSeparators) },
			config.ParseYAML,
		} {
			all, _ := parse([]byte(text))
			var sections []config.Section
			for _, values := range all {
				sections = append(sections, config.Section{Values: values})
			}
			if plan, err := Parse(sections); err == nil && len(plan.Sections) > 0 &&
				len(plan.Sources)+len(plan.Sinks) == 0 {
				t.Error("a connector was accepted and then dropped")
			}
		}
	})
}
