package connectors

import (
	"strings"
	"testing"
)

func TestSetFlag_RepeatedKey(t *testing.T) {
	const worker, source, sink = 0, 1, 2
	cases := []struct {
		section            int
		key, first, second string
		expected           string
	}{
		{source, "column.exclude.list", "public.t.a", `"public.t.b"`, "public.t.a,public.t.b"},
		{source, "column.mask.with.3.chars", "public.t.c", "public.t.d", "public.t.c,public.t.d"},
		{source, "column.mask.hash.v2.SHA-256.with.salt.x", "public.t.e", "public.t.f", "public.t.e,public.t.f"},
		{source, "table.include.list", "public.b", "public.c", `public\.a,public.b,public.c`},
		{source, "message.key.columns", "public.a:x,y", "public.b:z", "public.a:x,y;public.b:z"},
		{source, "database.initial.statements", "SET a = 1;", "SET b = 2", "SET a = 1; ; SET b = 2"},
		{source, "replica.identity.autoset.values", "public.a:FULL", "public.b:FULL", "public.a:FULL,public.b:FULL"},
		{source, "skipped.operations", "d", "d,t", "d,t"},
		{source, "transforms.m.fields", "a", "b", "a,b"}, // before the flags that declare the transform
		{source, "transforms.m.type", "Flatten$Value", "MaskField$Value", "MaskField$Value"},
		{source, "transforms.r.type", "ReplaceField$Value", "ReplaceField$Value", "ReplaceField$Value"},
		{source, "transforms.r.exclude", "c", "", "c"},
		{source, "transforms", "m", "r", "timezone,m,r"},
		{source, "transforms.timezone.include.list", "source:a", "source:b", "source:a,source:b"},
		{source, "snapshot.mode", "always", "no_data", "no_data"},
		{sink, "field.exclude.list", "a", "b", "a,b"},
		{worker, "bootstrap.servers", "b:9092", "a:9092", "a:9092,b:9092"},
		{worker, "config.providers.file.param.allowed.paths", "/a", "/b", "/a,/b"},
	}
	options := ReplicateOptions{
		Source: "postgres://a:x@db/shop", Targets: []string{"mysql://a:x@db/r"},
		Tables: []string{"a"}, Kafka: "a:9092", Timezone: "Asia/Tokyo",
	}
	for _, c := range cases {
		options.Overrides = append(options.Overrides, c.key+"="+c.first, c.key+"="+c.second)
	}
	sections := buildSections(t, options)
	for _, c := range cases {
		if actual := sections[c.section].Values[c.key]; actual != c.expected {
			t.Errorf("%s is %q, expected %q", c.key, actual, c.expected)
		}
	}
}

func TestReadFile_RepeatedListKeyOmitsItem(t *testing.T) {
	for name, text := range map[string]string{
		"a.properties": "connector.class=PostgresConnector\ncolumn.exclude.list=a,\\\n b\n# " +
			"c\\\ncolumn.exclude.list : b",
		"b.properties": "connector.class=PostgresConnector\r\ncolumn.exclude.list=a\r\n\"column.exclude.list\"=",
		"a.json": `{"connector.class": "PostgresConnector", "column.exclude.list": "a", ` +
			`"column.exclude.list": "b"}`,
		"b.json": `{"column.exclude.list": "a", "config": {"connector.class": "PostgresConnector", ` +
			`"column.exclude.list": "b"}}`,
		"a.yaml": "connectors:\n- column.exclude.list: a\n  column.exclude.list: b",
	} {
		_, err := ReadFile(writeFile(t, name, text))
		if err == nil || !strings.Contains(err.Error(), "column.exclude.list") {
			t.Errorf("%s: error is %v, expected one that names the key", name, err)
		}
	}
}

func TestReadFile_RepeatedKeyKeepsLastValue(t *testing.T) {
	for text, expected := range map[string][2]string{
		"bootstrap.servers=a:1\nbootstrap.servers=b:1": {
			"bootstrap.servers", "b:1",
		},
		"connector.class=PostgresConnector\nslot.name=a\nslot.name=b": {"slot.name", "b"},
		"connector.class=PostgresConnector\ncolumn.exclude.list=a\ncolumn.exclude.list=b,a": {
			"column.exclude.list", "b,a",
		},
	} {
		sections, err := ReadFile(writeFile(t, "a.properties", text))
		if err != nil || sections[0].Values[expected[0]] != expected[1] {
			t.Errorf("%q returned %v, %v", text, sections, err)
		}
	}
}
