package connectors

import (
	"slices"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/config"
)

func buildSections(t *testing.T, r ReplicateOptions) []config.Section {
	t.Helper()
	sections, err := r.BuildSections()
	if err == nil {
		_, err = Parse(sections)
	}
	if err != nil {
		t.Fatal(err)
	}
	return sections
}

// Users' slots and metadata tables use these names.
func TestDeriveName_DependsOnlyOnDatabases(t *testing.T) {
	name := func(source string, targets ...string) string {
		return buildSections(t, ReplicateOptions{
			Source: source, Targets: targets, Kafka: "kafka:9092",
		})[1].Values["slot.name"]
	}
	const expected = "walclock_my_shop_a6da07e7"
	for _, actual := range []string{
		name("postgres://a:x@db/My-Shop", "mysql://a:x@localhost/r", "questdb://q"),
		name("postgresql://b:y@DB:5432/My-Shop?sslmode=require", "questdb://q:9000", "mysql://b:y@127.0.0.1:3306/r"),
	} {
		if actual != expected {
			t.Errorf("got %s, expected %s", actual, expected)
		}
	}
	if name("postgres://a:x@db/My-Shop", "mysql://a:x@localhost/other", "questdb://q") == expected {
		t.Error("another target has the same name")
	}
}

func TestSetFlag_SelectsRecipients(t *testing.T) {
	sections := buildSections(t, ReplicateOptions{
		Source:   "postgres://a@db/shop",
		Targets:  []string{"mysql://a@m/r", "questdb://q"},
		Kafka:    "kafka:9092",
		Timezone: "UTC",
		Overrides: []string{
			"listeners=http://localhost:1", "snapshot.mode = no_data", "insert.mode=upsert", "symbols=status",
			"producer.override.linger.ms=1",
			"transforms=u", "transforms.u.type=ExtractNewRecordState", "sink:transforms=v",
			"sink:transforms.v.type=ExtractNewRecordState",
		},
	})
	for key, expected := range map[string]string{
		"listeners":                   "http://localhost:1|||",
		"snapshot.mode":               "|no_data||",
		"insert.mode":                 "||upsert|",
		"symbols":                     "|||status",
		"transforms":                  "|timezone,u|v|v",
		"producer.override.linger.ms": "|1|1|1",
	} {
		var values []string
		for _, section := range sections {
			values = append(values, section.Values[key])
		}
		if actual := strings.Join(values, "|"); actual != expected {
			t.Errorf("%s of worker, source, MySQL and QuestDB: got %s, expected %s", key, actual, expected)
		}
	}
}

func TestWriteYAML_MasksSecrets(t *testing.T) {
	var printed strings.Builder
	err := config.WriteYAML(&printed, buildSections(t, ReplicateOptions{
		Source: "postgres://a:hush@db/shop?sslpassword=hush",
		Targets: []string{
			"mysql://a:hush@hush@m/r", "postgres://p/r?user=a&password=hush", "questdb://a:hush%3Bhush@q",
		},
	}))
	if err != nil || strings.Contains(printed.String(), "hush") ||
		!strings.Contains(printed.String(), "mysql://a:********@m/r") {
		t.Errorf("error %v, and printed:\n%s", err, &printed)
	}
}

func TestQualifiedTables_QuotedAndListed(t *testing.T) {
	r := ReplicateOptions{
		Source:  "postgres://a@db/shop",
		Targets: []string{"questdb://q"},
		Tables:  []string{`sales."Order", items`, `"a,b.c"`},
	}
	expected := []string{"sales.Order", "public.items", "public.a,b.c"}
	if actual := r.QualifiedTables(); !slices.Equal(actual, expected) {
		t.Fatalf("got %q, expected %q", actual, expected)
	}
	plan, _ := Parse(buildSections(t, r))
	for i, pattern := range plan.ListCaptureConfigs()[0].Tables.Include {
		if !pattern.Match(expected[i]) {
			t.Errorf("%s does not match %s", pattern.Text, expected[i])
		}
	}
}

func TestEndpoints_IdentityIsNormalized(t *testing.T) {
	for target, itself := range map[string]bool{
		"postgres://a@db?dbname=shop": true, "postgres:///shop?host=db": true, "postgres://shop@db": true,
		"postgres://a@db/shop?port=5433": false, "postgres://db:5432/other?user=a@b": false,
	} {
		_, err := ReplicateOptions{Source: "postgres://a@db/shop", Targets: []string{target}}.BuildSections()
		if (err != nil) != itself || itself && !strings.Contains(err.Error(), "the source database itself") {
			t.Errorf("%s: %v", target, err)
		}
	}
}

func TestEndpoints_RejectUnescapedPassword(t *testing.T) {
	for _, password := range []string{"12/hush", "12#hush", "12?hush", "/hush"} {
		for _, r := range []ReplicateOptions{
			{Source: "postgres://a:" + password + "@db/shop", Targets: []string{"questdb://q"}},
			{Source: "postgres://a@db/shop", Targets: []string{"mysql://a:" + password + "@m/r"}},
		} {
			if _, err := r.BuildSections(); err == nil || !strings.Contains(err.Error(), "percent-encode") ||
				strings.Contains(err.Error(), "hush") {
				t.Errorf("%v: %v", r, err)
			}
		}
	}
}
