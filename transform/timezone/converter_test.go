package timezone_test

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/transform"
	"github.com/walclock/walclock/transform/timezone"
	"github.com/walclock/walclock/transform/transformtest"
)

func TestConverter_EachType(t *testing.T) {
	for _, c := range []struct{ zone, typ, in, expected string }{
		{"America/New_York", "timestamptz", "2024-03-10 04:30:00+00", "2024-03-09 23:30:00-05"},
		{"America/New_York", "timestamptz", "2024-11-03 05:30:00+00", "2024-11-03 01:30:00-04"},
		{"America/New_York", "timestamptz", "2024-11-03 06:30:00+00", "2024-11-03 01:30:00-05"},
		{"+05:30", "timestamp", "2018-06-20 15:13:16.945104", "2018-06-20 20:43:16.945104"},
		{
			"America/Denver", "timestamp[]", `{{"2024-01-01 00:00:00",NULL},{infinity,"2024-07-01 00:00:00"}}`,
			`{{"2023-12-31 17:00:00",NULL},{infinity,"2024-06-30 18:00:00"}}`,
		},
		{"America/Denver", "timestamptz[]", `[0:0]={"2024-01-01 00:00:00+00"}`, `[0:0]={"2023-12-31 17:00:00-07"}`},
		{"+05:30", "timetz", "20:55:30-01", "03:25:30+05:30"},
		{"America/Denver", "timetz", "11:55:30+02", "11:55:30+02"},
		// Infinity is never converted.
		{"-05:00", "timestamp", "infinity", "infinity"},
		{"+05:30", "timestamp", "-infinity", "-infinity"},
		{"+05:30", "timestamptz", "infinity", "infinity"},
		// Extreme years, and fractions before 1970.
		{"+01:00", "timestamp", "1969-12-31 22:59:59.999999", "1969-12-31 23:59:59.999999"},
		{"-01:00", "timestamp", "0001-01-01 00:30:00", "0001-12-31 23:30:00 BC"},
		{"America/Denver", "timestamptz", "12024-07-01 00:00:00+00", "12024-06-30 18:00:00-06"},
		{"+12:00", "timestamp", "294276-12-31 00:00:00", "294276-12-31 12:00:00"},
		// Offsets with minutes and seconds.
		{"Asia/Kathmandu", "timestamptz", "2024-01-01 00:00:00+00", "2024-01-01 05:45:00+05:45"},
		{"Africa/Monrovia", "timestamptz", "1971-01-01 00:00:00+00", "1970-12-31 23:15:30-00:44:30"},
		// These are not instants.
		{"+05:30", "date", "2024-01-01", "2024-01-01"},
		{"+05:30", "time", "24:00:00", "24:00:00"},
		{"+05:30", "interval", "1 mon", "1 mon"},
		{"+05:30", "int8", "1615566394751", "1615566394751"},
		{"+05:30", "timestamptz", "NULL", "NULL"},
	} {
		orders := transformtest.NewTable("public.orders", "id:int4* at:"+c.typ)
		chain := transformtest.MustParseChain(t, "TimezoneConverter; converted.timezone="+c.zone)
		transformtest.AssertRecords(t, transformtest.RunChain(t, chain, orders.NewUpdate("1|"+c.in, "1|"+c.in)),
			transformtest.FormatRecord, "1|"+c.expected+" => 1|"+c.expected)
	}
}

func TestConverter_IgnoresHostZone(t *testing.T) {
	host := time.Local
	defer func() { time.Local = host }()
	time.Local = time.FixedZone("host", 9*3600)
	orders := transformtest.NewTable("public.orders", "id:int4* at:timestamp")
	transformtest.AssertRecords(t,
		transformtest.RunChain(t, transformtest.MustParseChain(t, transformtest.ConvertToDenverStep),
			orders.NewInsert("1|2024-01-01 12:00:00")), transformtest.FormatRecord, "1|2024-01-01 05:00:00")
	transformtest.AssertRecords(t,
		transformtest.RunChain(t,
			transformtest.MustParseChain(t, transformtest.ConvertToDenverStep+"; source.timezone=Asia/Kolkata"),
			orders.NewInsert("1|2024-01-01 12:00:00")), transformtest.FormatRecord, "1|2023-12-31 23:30:00")
}

func TestConverter_AmbiguousTimePolicy(t *testing.T) {
	orders := transformtest.NewTable("public.orders", "id:int4* at:timestamp")
	for _, c := range []struct{ zone, in, earlier, later, verb string }{
		{"America/Denver", "2024-11-03 01:30:00", "2024-11-03 07:30:00", "2024-11-03 08:30:00", "repeats"},
		{"America/Denver", "2024-03-10 02:30:00", "2024-03-10 08:30:00", "2024-03-10 09:30:00", "skips"},
		{"Australia/Lord_Howe", "2024-04-07 01:45:00", "2024-04-06 14:45:00", "2024-04-06 15:15:00", "repeats"},
		{"Pacific/Apia", "2011-12-30 12:00:00", "2011-12-29 22:00:00", "2011-12-30 22:00:00", "skips"},
	} {
		step := "TimezoneConverter; converted.timezone=UTC; source.timezone=" + c.zone + "; ambiguous.time="
		transformtest.AssertRecords(t,
			transformtest.RunChain(t, transformtest.MustParseChain(t, step+"earlier"), orders.NewInsert("1|"+c.in)),
			transformtest.FormatRecord, "1|"+c.earlier)
		transformtest.AssertRecords(t,
			transformtest.RunChain(t, transformtest.MustParseChain(t, step+"Later"), orders.NewInsert("1|"+c.in)),
			transformtest.FormatRecord, "1|"+c.later)
		message := transformtest.AssertFatal(t, transformtest.MustParseChain(t, step+"fail"),
			orders.NewInsert("7|"+c.in), "table public.orders, column at, position 0/64#4", "id=7", c.verb)
		if strings.Contains(message, c.in[:10]) {
			t.Errorf("the message quotes the value: %s", message)
		}
	}
}

func TestConverter_KeepsKeyColumns(t *testing.T) {
	readings := transformtest.NewTable("public.readings", "at:timestamp* seen:timestamp")
	out := transformtest.RunChain(t, transformtest.MustParseChain(t, transformtest.ConvertToDenverStep),
		readings.NewInsert("2024-11-03 07:30:00|2024-11-03 07:30:00"), readings.NewDelete("2024-11-03 08:30:00|absent"))
	transformtest.AssertRecords(t, out, transformtest.FormatRecord,
		"2024-11-03 07:30:00|2024-11-03 01:30:00|2024-11-03 01:30:00",
		"2024-11-03 08:30:00|absent|2024-11-03 01:30:00 => NULL")
	transformtest.AssertRecords(t, out,
		func(r envelope.Record) string { return transformtest.FormatValue(r.Schema.Key, r.Key) }, "2024-11-03 07:30:00",
		"2024-11-03 08:30:00")
	transformtest.AssertRecords(t, out[:1], transformtest.FormatFields,
		"at seen@America/Denver at_local@America/Denver")

	transformtest.AssertRecords(t,
		transformtest.RunChain(t,
			transformtest.MustParseChain(t, "ExtractField$Key; field=at", transformtest.ConvertToDenverStep),
			readings.NewInsert("2024-11-03 07:30:00|NULL")), transformtest.FormatFields,
		"at seen@America/Denver at_local@America/Denver")
	transformtest.AssertError(t,
		transformtest.MustParseChain(t, transformtest.ConvertToDenverStep, "ExtractNewRecordState",
			"ValueToKey; fields=seen").Check(readings.RecordSchema), "column seen", string(errs.TransformKeyNotUnique))
	transformtest.AssertError(t,
		transformtest.MustParseChain(t, transformtest.ConvertToDenverStep).
			Check(transformtest.NewTable("public.readings", "at:timestamp* at_local:text").RecordSchema), "at_local",
		"converted.suffix")
}

func TestConverter_SuffixKeepsOriginals(t *testing.T) {
	orders := transformtest.NewTable("public.orders", "id:int4* at:timestamptz all:timestamp[]")
	out := transformtest.RunChain(t,
		transformtest.MustParseChain(t, transformtest.ConvertToDenverStep+"; converted.suffix=_den",
			"TimezoneConverter; converted.timezone=+09:00; converted.suffix=_tok"),
		orders.NewInsert(`1|2024-01-01 00:00:00+00|{"2024-01-01 00:00:00"}`), orders.NewUpdate("", "1|NULL|unchanged"))
	transformtest.AssertRecords(t, out, transformtest.FormatRecord,
		`1|2024-01-01 00:00:00+00|{"2024-01-01 00:00:00"}|2023-12-31 17:00:00-07|{"2023-12-31 17:00:00"}|2024-01-01 `+
			`09:00:00+09|{"2024-01-01 09:00:00"}`,
		"1|NULL|unchanged|NULL|unchanged|NULL|unchanged")
	transformtest.AssertRecords(t, out[:1], transformtest.FormatFields,
		"id at all at_den@America/Denver all_den@America/Denver at_tok@+09:00 all_tok@+09:00")
}

func TestConverter_SecondConversionUsesInstant(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		zones := rapid.SampledFrom(tz.ListZoneNames())
		first := zones.Draw(rt, "first")
		second := zones.Draw(rt, "second")
		index := time.UnixMicro(rapid.Int64Range(-4e15, 8e15).Draw(rt, "micros")).UTC().
			Format("2006-01-02 15:04:05.999999")
		orders := transformtest.NewTable("public.orders", "id:timestamp* a:timestamp b:timestamptz")
		row := index + "|" + index + "|" + index + "+00"
		last := "TimezoneConverter; converted.timezone=" + second
		once := transformtest.RunChain(t, transformtest.MustParseChain(t, last), orders.NewInsert(row))
		// The first conversion is on a source, and the second on a sink.
		sent := transformtest.RunChain(t,
			transformtest.MustParseChain(t, "TimezoneConverter; converted.timezone="+first), orders.NewInsert(row))
		if twice := transformtest.RunChain(t, transformtest.MustParseChain(t, last),
			&sent[0]); transformtest.FormatRecord(twice[0]) != transformtest.FormatRecord(once[0]) ||
			transformtest.FormatFields(twice[0]) != transformtest.FormatFields(once[0]) {
			rt.Fatalf("got %s, expected %s", transformtest.FormatRecord(twice[0]), transformtest.FormatRecord(once[0]))
		}
	})
}

func TestConverter_NamedEpochColumns(t *testing.T) {
	orders := transformtest.NewTable("public.orders", "id:int4* at:int8 other:int8")
	for unit, c := range map[string][2]string{
		"seconds":      {"1615566394", "2021-03-12 09:26:34"},
		"milliseconds": {"1615566394751", "2021-03-12 09:26:34.751"},
		"microseconds": {"-1", "1969-12-31 16:59:59.999999"},
		"nanoseconds":  {"9223372036854775000", "2262-04-11 17:47:16.854775"},
	} {
		out := transformtest.RunChain(t,
			transformtest.MustParseChain(t,
				transformtest.ConvertToDenverStep+"; include.list=orders:at; epoch.unit="+unit),
			orders.NewInsert("1|"+c[0]+"|5"))
		transformtest.AssertRecords(t, out, transformtest.FormatRecord, "1|"+c[1]+"|5")
		s := out[0].Schema.Value.Fields[envelope.EnvelopeAfter].Schema.Fields[1].Schema
		if s.Kind != envelope.Timestamp || s.Origin.Type != "" {
			t.Errorf("%s: the column is still described as %+v", unit, s)
		}
	}
	transformtest.AssertFatal(t,
		transformtest.MustParseChain(t,
			transformtest.ConvertToDenverStep+"; include.list=orders:at; epoch.unit=seconds"),
		orders.NewInsert("1|1615566394751000|5"), "column at", "outside the years")
}

func TestRules_SelectColumns(t *testing.T) {
	for rules, expected := range map[string]string{
		"include.list=source:größe":                                           "a b c:d",
		"include.list=größe":                                                  "a b c:d",
		"include.list=source:my-shop.größe:a, source:other:z":                 "a",
		`include.list=source:"my-shop"."größe":"c:d"`:                         "c:d",
		"include.fields=source:größe:A,größe:b":                               "a b",
		`include.list="source:größe:a", 'SOURCE : größe : b'`:                 "a b",
		"include.list=topic:shop.my-shop.grzze:a,source:größe:b":              "a b",
		"include.list=shop.my-shop.grzze:b":                                   "b",
		"include.list=topic:elsewhere:a,größe:b":                              "",
		"include.list=source:größe:before.a,größe:after.a":                    "a",
		"include.list=source:public.größe":                                    "",
		`include.list=source:"GRÖßE"`:                                         "",
		"exclude.list=source:größe":                                           "",
		"exclude.fields=source:größe:a":                                       "b c:d",
		"exclude.list=source:other,source:größe:source.ts_ms":                 "a b c:d",
		"include.list=" + strings.Repeat("source:other:a,", 5000) + "größe:a": "a",
	} {
		sizes := transformtest.NewTable("my-shop.größe", "id:int4* a:timestamp b:timestamptz c:timestamp")
		sizes.Row.Fields[3].Name = "c:d"
		var converted []string
		for field := range strings.FieldsSeq(transformtest.FormatFields(transformtest.RunChain(t,
			transformtest.MustParseChain(t, transformtest.ConvertToDenverStep+"; "+rules),
			sizes.NewInsert("1|NULL|NULL|NULL"))[0])) {
			if name, ok := strings.CutSuffix(field, "@America/Denver"); ok {
				converted = append(converted, name)
			}
		}
		if actual := strings.Join(converted, " "); actual != expected {
			t.Errorf("%.80s converts %q, expected %q", rules, actual, expected)
		}
	}
}

func TestRules_RejectInvalidEntries(t *testing.T) {
	orders := transformtest.NewTable("public.orders",
		"id:int4* at:timestamp day:date clock:time span:interval note:text n:int8")
	for rules, expected := range map[string]string{
		"include.list=orders:missing":                             "does not exist",
		"exclude.list=orders:missing":                             "does not exist",
		"include.list=orders:day":                                 "holds no timestamp",
		"include.list=orders:clock":                               "holds no timestamp",
		"include.list=orders:span":                                "holds no timestamp",
		"include.list=orders:note":                                "holds no timestamp",
		"include.list=orders:n":                                   "epoch.unit",
		"include.list=orders:source.lsn":                          "source.ts_ms",
		"include.list=source:Orders":                              "letter case",
		"include.list=source:orders,topic:shop.public.orders:at":  "overlap",
		"include.list=orders:after.at; converted.suffix=_local":   "only one of before and after",
		"include.list=orders:after.n; epoch.unit=seconds":         "only one of before and after",
		"include.list=orders:at,orders:before.at,orders:after.no": "does not exist",
	} {
		transformtest.AssertError(t,
			transformtest.MustParseChain(t, transformtest.ConvertToDenverStep+"; "+rules).Check(orders.RecordSchema),
			"table public.orders", expected)
	}
	transformtest.AssertError(t,
		transformtest.MustParseChain(t, transformtest.ConvertToDenverStep+"; include.list=log:after.at").
			Check(transformtest.NewTable("public.log", "at:timestamp").RecordSchema), "without a key")
	transformtest.AssertError(t,
		transformtest.MustParseChain(t, "ExtractNewRecordState",
			transformtest.ConvertToDenverStep+"; include.list=orders:source.ts_ms").Check(orders.RecordSchema), "flat")
}

func TestConverter_ZonePerTable(t *testing.T) {
	chain := transformtest.MustParseChain(t, transformtest.ConvertToDenverStep+"; include.list=source:orders",
		"TimezoneConverter; converted.timezone=Asia/Tokyo; include.list=source:stores:at")
	var records []*envelope.Record
	for index, name := range []string{"public.orders", "public.stores", "public.other"} {
		distinct := transformtest.NewTable(name, "id:int4* at:timestamp")
		distinct.Table.OID += uint32(index)
		records = append(records, distinct.NewInsert("1|2024-01-01 12:00:00"))
	}
	transformtest.AssertRecords(t, transformtest.RunChain(t, chain, records...), transformtest.FormatRecord,
		"1|2024-01-01 05:00:00", "1|2024-01-01 21:00:00", "1|2024-01-01 12:00:00")
}

func TestRules_SourceFieldChangesOnlyEnvelope(t *testing.T) {
	orders := transformtest.NewTable("public.orders", "id:int4* at:timestamp")
	rule := "; include.list=orders:source.ts_ms"
	out := transformtest.RunChain(t,
		transformtest.MustParseChain(t, transformtest.ConvertToDenverStep+rule,
			"TimezoneConverter; converted.timezone=+05:30"+rule, "TimestampRouter"),
		orders.NewInsert("1|2024-01-01 12:00:00"))
	source := out[0].Value.Items()[envelope.EnvelopeSource].Items()
	if actual := source[envelope.SourceTsMs].Int() - transformtest.CommitTime.UnixMilli(); actual != 19800e3 {
		t.Errorf("ts_ms moved by %d", actual)
	}
	if source[envelope.SourceTsUs].Int() != transformtest.CommitTime.UnixMicro() ||
		out[0].TimeMicros != transformtest.CommitTime.UnixMicro() {
		t.Error("the true commit time has changed")
	}
	transformtest.AssertRecords(t, out, transformtest.FormatTopic, "shop.public.orders-20230501")
	transformtest.AssertRecords(t, out, transformtest.FormatRecord, "1|2024-01-01 12:00:00")
}

func TestConverter_ZonePerRow(t *testing.T) {
	const byRow = "TimezoneConverter; timezone.field=zone"
	orders := transformtest.NewTable("public.orders", "id:int4* zone:text at:timestamp all:timestamptz[]")
	out := transformtest.RunChain(t, transformtest.MustParseChain(t, byRow),
		orders.NewInsert("1|Asia/Tokyo|2024-01-01 12:00:00|NULL"),
		orders.NewUpdate("1|Asia/Tokyo|2024-01-01 12:00:00|NULL", "1| america/denver |2024-01-01 12:00:00|NULL"),
		orders.NewInsert("2|NULL|NULL|NULL"), orders.NewDelete("1|absent|2024-01-01 12:00:00|absent"))
	transformtest.AssertRecords(t, out, transformtest.FormatRecord, "1|Asia/Tokyo|2024-01-01 21:00:00|NULL",
		"1|Asia/Tokyo|2024-01-01 21:00:00|NULL => 1| america/denver |2024-01-01 05:00:00|NULL", "2|NULL|NULL|NULL",
		"1|absent|absent|absent => NULL")
	transformtest.AssertRecords(t, out[:1], transformtest.FormatFields, "id zone at@* all@*")

	transformtest.AssertFatal(t, transformtest.MustParseChain(t, byRow), orders.NewUpdate("", "1|UTC|NULL|unchanged"),
		"column all", "REPLICA IDENTITY")
	transformtest.AssertError(t,
		transformtest.MustParseChain(t, byRow).
			Check(transformtest.NewTable("public.other", "at:timestamp").RecordSchema), "column zone", "does not exist")
	transformtest.AssertError(t,
		transformtest.MustParseChain(t, byRow).
			Check(transformtest.NewTable("public.other", "zone:int4 at:timestamp").RecordSchema), "not text")
	if err := transformtest.MustParseChain(t, byRow).
		Check(transformtest.NewTable("public.timeless", "id:int4*").RecordSchema); err != nil {
		t.Error(err)
	}
}

func TestConverter_InvalidRowZone(t *testing.T) {
	const byRow = "TimezoneConverter; timezone.field=zone"
	orders := transformtest.NewTable("public.orders", "id:int4* zone:text at:timestamp")
	for zone, expected := range map[string]string{
		"NULL":          "is NULL",
		"":              "is empty",
		"America/Denvr": "nearest is America/Denver",
		"EST":           "abbreviation",
		"UTC+2":         "different signs",
	} {
		transformtest.AssertFatal(t, transformtest.MustParseChain(t, byRow),
			orders.NewInsert("7|"+zone+"|2024-01-01 12:00:00"), "column zone", "id=7", expected, "timezone.fallback")
		transformtest.AssertRecords(t,
			transformtest.RunChain(t, transformtest.MustParseChain(t, byRow+"; timezone.fallback=+01:00"),
				orders.NewInsert("7|"+zone+"|2024-01-01 12:00:00")), transformtest.FormatRecord,
			"7|"+zone+"|2024-01-01 13:00:00")
	}
}

func TestConverter_CachesFallbackZone(t *testing.T) {
	chain := transformtest.MustParseChain(t, "TimezoneConverter; timezone.field=zone; timezone.fallback=+01:00")
	orders := transformtest.NewTable("public.orders", "id:int4* zone:text at:timestamp")
	allocations := func(zone string) float64 {
		var records []*envelope.Record
		for range 200 {
			records = append(records, orders.NewInsert("7|"+zone+"|2024-01-01 12:00:00"))
		}
		return testing.AllocsPerRun(1, func() { transformtest.RunChain(t, chain, records...) })
	}
	for _, zone := range []string{"NULL", "America/Denvr"} {
		actual := allocations(zone)
		known := allocations("+01:00")
		if actual > known+10_000 {
			t.Errorf("%s: %v allocations, against %v for a known zone", zone, actual, known)
		}
	}

	strict := append(chain[:1:1], transformtest.MustParseChain(t, "TimezoneConverter; timezone.field=zone")...)
	transformtest.AssertFatal(t, strict, orders.NewInsert("7|EST|2024-01-01 12:00:00"), "abbreviation")
}

func TestConverter_FlatAndSchemalessRecords(t *testing.T) {
	orders := transformtest.NewTable("public.orders", "id:int4* at:timestamp")
	transformtest.AssertRecords(t,
		transformtest.RunChain(t,
			transformtest.MustParseChain(t, "ExtractNewRecordState", transformtest.ConvertToDenverStep),
			orders.NewInsert("1|2024-01-01 12:00:00"), orders.NewDelete("1|absent")), transformtest.FormatRecord,
		"1|2024-01-01 05:00:00", "NULL")

	const easter = "TimezoneConverter; converted.timezone=Pacific/Easter; include.list=topic:events:at,events:missing"
	transformtest.AssertRecords(t,
		transformtest.RunChain(t, transformtest.MustParseChain(t, easter+"; epoch.unit=seconds"),
			transformtest.NewExternalRecord(t,
				`{"at":"2011-01-11T16:40:30.123456+00:00","other":"2011-01-11T16:40:30Z"}`),
			transformtest.NewExternalRecord(t, `{"at":"2011-01-11 16:40:30"}`),
			transformtest.NewExternalRecord(t, `{"at":0}`), transformtest.NewExternalRecord(t, `{"at":null}`),
			transformtest.NewExternalRecord(t, `{"at":["2011-01-11T16:40:30Z"]}`)),
		transformtest.FormatRecord, "2011-01-11 11:40:30.123456-05|2011-01-11T16:40:30Z", "2011-01-11 11:40:30-05",
		"1969-12-31 18:00:00", "NULL", `{"2011-01-11 11:40:30-05"}`)
	transformtest.AssertFatal(t, transformtest.MustParseChain(t, easter),
		transformtest.NewExternalRecord(t, `{"at":"yesterday"}`), "column at", "not a timestamp")
	transformtest.AssertFatal(t, transformtest.MustParseChain(t, easter),
		transformtest.NewExternalRecord(t, `{"at":1615566394751}`), "column at", "epoch.unit")
}

func FuzzParseRules(f *testing.F) {
	f.Add(`source:"a""b".c:after.d,topic:e,'f:g'`)
	orders := transformtest.NewTable("public.orders", "id:int4* at:timestamp")
	f.Fuzz(func(t *testing.T, list string) {
		rules, err := timezone.ParseRules(transform.NewTracker("source"), transform.RuleOrigin{}, list)
		if err != nil {
			return
		}
		chain := transform.Chain{&timezone.Converter{To: transform.ZoneSelector{Zone: tz.UTC}, Rules: rules}}
		if err := chain.Check(orders.RecordSchema); err != nil && !errs.IsFatal(err) {
			t.Error(err)
		}
	})
}
