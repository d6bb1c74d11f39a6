package transform_test

import (
	"testing"

	"github.com/walclock/walclock/transform/transformtest"
)

func TestParseChain_RejectsInvalidConfig(t *testing.T) {
	const converter = "TimezoneConverter; converted.timezone="
	for step, expected := range map[string]string{
		"TimezoneConverter":         "transforms.a.converted.timezone is missing",
		converter + "America/Denvr": "the nearest is America/Denver",
		converter + "PST":           "abbreviation",
		converter + "UTC+2":         "+05:30 for east of Greenwich",
		converter:                   "is empty",
		transformtest.ConvertToDenverStep + "; timezone.field=zone":   "cannot be given together",
		transformtest.ConvertToDenverStep + "; timezone.fallback=UTC": "has no effect without",
		transformtest.ConvertToDenverStep + "; source.timezone=Europe/Berlin": "transforms.a.ambiguous.time is " +
			"missing",
		transformtest.ConvertToDenverStep + "; include.list=a; exclude.list=b":   "cannot be given together",
		transformtest.ConvertToDenverStep + "; include.list=a; include.fields=b": "means the same",
		transformtest.ConvertToDenverStep + "; include.list=a:b:c":               "a:b:c is not a rule",
		transformtest.ConvertToDenverStep + "; include.list=source:":             "is not a rule",
		transformtest.ConvertToDenverStep + `; include.list=source:"a`:           "not closed",
		transformtest.ConvertToDenverStep + "; epoch.unit=seconds":               "names none",
		transformtest.ConvertToDenverStep + "; include.lists=a": "the nearest is " +
			"transforms.a.include.list",

		"TimezoneConverter; timezone.field=zone; include.list=t:source.ts_ms": "needs converted.timezone",

		"TimestampRouterWithTz; tz=Australia/Sidney":                 "the nearest is Australia/Sydney",
		"TimestampRouter; timestamp.format=yyyy-MM-ddTHH":            "T is not a pattern letter",
		"TimestampRouter; topic.format=${topic}-${timestam}":         "the nearest is ${timestamp}",
		"TimestampRouter; topic.format=${topic}; timestamp.field=at": "has no effect",
		"TimestampRouter; epoch.unit=seconds":                        "has no effect without",

		"io.debezium.transforms.TimeZoneConvertor":     "the nearest is TimezoneConverter",
		"Cast; spec=int8":                              "the nearest is Cast$Key",
		"Cast$Value; spec=a:integer":                   "a type is int8",
		"Cast$Value; spec=int8,a:int8":                 "one type alone",
		"ReplaceField$Value; renames=a":                "write old:new",
		"InsertField$Value; static.field=a":            "go together",
		"InsertField$Value; offset.field=a":            "needs a sink",
		"TimestampConverter$Value; target.type=string": "format is missing",
		"RegexRouter; regex=(; replacement=a":          "not a valid regular expression",
		"RegexRouter; regex=a; replacement=$1":         "no group 1",
		"ExtractNewRecordState; add.fields=a.b.c":      "write field or block.field",
		"Filter":                     "would drop every record",
		"Filter; predicate=p":        "predicates does not list",
		"Flatten$Value; negate=true": "nothing to negate",
		"Flatten$Value; /transforms.x.type=Filter": "transforms does not list x",

		"EventRouter; table.fields.additional.placement=n:partition": "column:header or column:envelope",
	} {
		_, err := transformtest.ParseChain(step)
		transformtest.AssertError(t, err, expected)
	}
}

func TestParseChain_AcceptsValueVariants(t *testing.T) {
	orders := transformtest.NewTable("public.orders", "id:int4* at:timestamp")
	chain := transformtest.MustParseChain(t, ` io.debezium.transforms.timezoneconverter ; converted.timezone= `+
		`"america/denver" ; include.list='source:orders:AT'`)
	transformtest.AssertRecords(t, transformtest.RunChain(t, chain, orders.NewInsert("1|2024-01-01 12:00:00")),
		transformtest.FormatFields, "id at@America/Denver")
}
