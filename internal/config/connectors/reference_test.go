package connectors

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/config"
)

var update = flag.Bool("update", false, "write docs/keys.md again")

const referenceIntro = `# Keys

Generated from the definitions that the code reads, by ` +
	"`go test ./internal/config/connectors -run Reference -update`" + `.
Keys that only tune Java, Connect or its clients are accepted and have no effect. Older names and keys that depend on
another key's value are on each part's own page.

A connector may give the worker's converter keys itself. Kafka client keys also go under ` +
	"`producer.` and `consumer.`" + ` in
the worker, and under ` + "`producer.override.` and `consumer.override.`" + ` in a connector.
`

func TestReference_IsCurrent(t *testing.T) {
	var page strings.Builder
	page.WriteString(referenceIntro)
	section := func(title, prefix string, k config.Keys, documented []string) (keys []string) {
		fmt.Fprintf(&page, "\n## %s\n\n| Key | Default | Meaning |\n|---|---|---|\n", title)
		for _, d := range k.GetUsage().Definitions {
			key, under := strings.CutPrefix(d.Key, prefix)
			ofRole := slices.ContainsFunc(clientRoles, func(role string) bool {
				return strings.HasPrefix(key, role+".")
			})
			if !under || ofRole || slices.Contains(documented, key) || slices.Contains(keys, key) {
				continue
			}
			keys = append(keys, key)
			if d.Default != "" {
				d.Default = "`" + d.Default + "`"
			}
			fmt.Fprintf(&page, "| `%s` | %s | %s |\n", key, d.Default, strings.ReplaceAll(d.Doc, "|", `\|`))
		}
		return keys
	}

	worker := config.NewKeys(map[string]string{})
	readWorker(worker)
	documented := section("Worker", "", worker, nil)
	for _, class := range connectorClasses {
		if class == confluentJDBCSinkClass {
			continue // it takes the same keys as Debezium's
		}
		k := config.NewKeys(map[string]string{"connector.class": class})
		readConnector(k)
		section(config.ShortClassName(class), "", k, documented)
	}
	for _, class := range ListTransformClasses() {
		k := config.NewKeys(map[string]string{"transforms": "t", "transforms.t.type": class})
		ParseChain(k, SourceConnector)
		if !strings.HasSuffix(class, "$Key") {
			section("Transform "+strings.TrimSuffix(config.ShortClassName(class), "$Value"), "transforms.t.", k, nil)
		}
	}

	const path = "../../../docs/keys.md"
	if *update {
		if err := os.WriteFile(path, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if stored, err := os.ReadFile(path); err != nil || string(stored) != page.String() {
		t.Errorf("%s is out of date (%v): run this test with -update", path, err)
	}
}
