package smt_test

import (
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/transform/transformtest"
)

func TestFieldTransforms_ApplyToEnvelopeImages(t *testing.T) {
	people := transformtest.NewTable("public.people", "id:int4* ssn:text born:date")
	for step, expected := range map[string]string{
		"MaskField$Value; fields=SSN":                                           "1||2000-01-01 => 1||NULL",
		"ReplaceField$Value; exclude=ssn":                                       "1|2000-01-01 => 1|NULL",
		"Cast$Value; spec=ssn:float64":                                          "1|123|2000-01-01 => 1|456|NULL",
		"TimestampConverter$Value; field=born; target.type=string; format=yyyy": "1|123|2000 => 1|456|NULL",
	} {
		transformtest.AssertRecords(t,
			transformtest.RunChain(t, transformtest.MustParseChain(t, step),
				people.NewUpdate("1|123|2000-01-01", "1|456|NULL")), transformtest.FormatRecord, expected)
	}
}

func TestCast_RejectsUnrepresentableValue(t *testing.T) {
	for _, c := range [][3]string{
		{"int4", "128", "int8"},
		{"int8", "-2147483649", "int32"},
		{"float8", "1e19", "int64"},
		{"float8", "NaN", "int32"},
		{"float8", "1e39", "float32"},
		{"numeric", "9223372036854775808", "int64"},
		{"numeric", "NaN", "int8"},
		{"text", "t", "boolean"},
		{"text", "1.5", "int32"},
	} {
		values := transformtest.NewTable("public.values", "id:int4* v:"+c[0])
		transformtest.AssertFatal(t,
			transformtest.MustParseChain(t, transformtest.UnwrapStep, "Cast$Value; spec=v:"+c[2]),
			values.NewInsert("7|"+c[1]), "column v", "id=7", string(errs.TransformValueInvalid),
			"not a valid "+c[2][:3])
	}
	numbers := transformtest.NewTable("public.numbers", "id:int4* v:numeric tags:text[]")
	transformtest.AssertRecords(t,
		transformtest.RunChain(t,
			transformtest.MustParseChain(t, transformtest.UnwrapStep, "Cast$Value; spec=v:string"),
			numbers.NewInsert("1|0.000000012300|NULL")), transformtest.FormatRecord, "1|0.000000012300|NULL")
	transformtest.AssertError(t,
		transformtest.MustParseChain(t, transformtest.UnwrapStep, "Cast$Value; spec=tags:string").
			Check(numbers.RecordSchema), "column tags", string(errs.TransformFieldType), "convert to string")
}

func TestMaskField_SchemaMatchesMask(t *testing.T) {
	people := transformtest.NewTable("public.people",
		"id:int4* ref:uuid pay:numeric seen:timestamptz span:interval photo:bytea note:text")
	row := `1|c4ca4238-a0b9-2382-0dcc-509a6f75849b|12.30|2024-01-01 00:00:00+00|1 mon|\x01|NULL`
	out := transformtest.RunChain(t,
		transformtest.MustParseChain(t, transformtest.UnwrapStep,
			"MaskField$Value; fields=ref,pay,seen,span,photo,note"), people.NewInsert(row))
	transformtest.AssertRecords(t, out, transformtest.FormatRecord, `1||0||0|\x|NULL`)
	for i, expected := range []string{"int4", "", "numeric", "", "", "bytea", "text"} {
		if field := out[0].Schema.Value.Fields[i]; field.Schema.Origin.Type != expected {
			t.Errorf("%s has the origin %q", field.Name, field.Schema.Origin.Type)
		}
	}
	transformtest.AssertError(t,
		transformtest.MustParseChain(t, transformtest.UnwrapStep, "MaskField$Value; fields=id; replacement=xxx").
			Check(people.RecordSchema), "column id", "replacement")
}

func TestTimestampConverter_UsesColumnType(t *testing.T) {
	const text = "string; format=yyyy-MM-dd HH:mm:ss.SSSSSS z"
	for _, c := range []struct{ first, typ, in, target, expected string }{
		{"", "timestamp", "2024-01-01 03:04:05.123456", text, "2024-01-01 03:04:05.123456 UTC"},
		{"", "timestamptz", "2024-01-01 03:04:05+00", "unix; unix.precision=seconds", "1704078245"},
		{"", "timestamp", "1969-12-31 23:59:59.9999", "unix", "-1"},
		{"", "timestamp", "1969-12-31 23:59:59.9999", "Date", "1969-12-31"},
		{"", "date", "2024-02-29", "Timestamp", "2024-02-29 00:00:00"},
		{"", "timestamp", "-infinity", "Timestamp", "-infinity"},
		{"", "timestamp", "infinity", text, "infinity"},
		{
			"", "text", "2024-01-01T03:04:05.123456",
			"unix; unix.precision=microseconds; format=yyyy-MM-dd'T'HH:mm:ss.SSSSSS", "1704078245123456",
		},
		{transformtest.ConvertToDenverStep, "timestamp", "2024-01-01 03:04:05", text, "2023-12-31 20:04:05.000000 MST"},
		{transformtest.ConvertToDenverStep, "timestamptz", "2024-01-01 03:04:05+00", "Date", "2023-12-31"},
		{
			transformtest.ConvertToDenverStep, "timestamptz", "2024-01-01 03:04:05+00", "Timestamp",
			"2023-12-31 20:04:05",
		},
	} {
		steps := []string{transformtest.UnwrapStep, "TimestampConverter$Value; field=at; target.type=" + c.target}
		if c.first != "" {
			steps = append([]string{c.first}, steps...)
		}
		transformtest.AssertRecords(t,
			transformtest.RunChain(t, transformtest.MustParseChain(t, steps...),
				transformtest.NewTable("public.times", "id:int4* at:"+c.typ).NewInsert("1|"+c.in)),
			transformtest.FormatRecord, "1|"+c.expected)
	}
	times := transformtest.NewTable("public.times", "id:int4* at:timestamp")
	toNanos := transformtest.MustParseChain(t, transformtest.UnwrapStep,
		"TimestampConverter$Value; field=at; target.type=unix; unix.precision=nanoseconds")
	transformtest.AssertFatal(t, toNanos, times.NewInsert("1|2263-01-01 00:00:00"), "too far from 1970")
	transformtest.AssertFatal(t, toNanos, times.NewInsert("1|infinity"), "infinite")
	transformtest.AssertError(t,
		transformtest.MustParseChain(t, transformtest.UnwrapStep, "TimestampConverter$Value; target.type=unix").
			Check(times.RecordSchema), "has no field")
}

func TestFieldTransforms_RejectUnknownValue(t *testing.T) {
	docs := transformtest.NewTable("public.docs", "id:int4* body:text")
	transformtest.AssertFatal(t,
		transformtest.MustParseChain(t, transformtest.UnwrapStep, "ExtractField$Value; field=body"),
		docs.NewUpdate("", "1|unchanged"), "column body", "REPLICA IDENTITY")
	transformtest.AssertFatal(t,
		transformtest.MustParseChain(t, transformtest.UnwrapStep+"; delete.handling.mode=rewrite",
			"ValueToKey; fields=body"), docs.NewDelete("1|absent"), "column body", "REPLICA IDENTITY")
	transformtest.AssertFatal(t, transformtest.MustParseChain(t, transformtest.UnwrapStep, "ValueToKey; fields=body"),
		docs.NewDelete("1|x"), "message.key.columns")
	out := transformtest.RunChain(t, transformtest.MustParseChain(t, transformtest.UnwrapStep, "ValueToKey; fields=id"),
		docs.NewDelete("1|absent"))
	transformtest.AssertRecords(t, out,
		func(r envelope.Record) string { return transformtest.FormatValue(r.Schema.Key, r.Key) }, "1")
}

func TestExtractNewRecordState_LegacyDeleteKeys(t *testing.T) {
	docs := transformtest.NewTable("public.docs", "id:int4*")
	kind := func(r envelope.Record) string {
		if r.IsTombstone {
			return "tombstone"
		}
		return transformtest.FormatRecord(r)
	}
	for keys, expected := range map[string][]string{
		"drop.tombstones=true":                                {"NULL"},
		"drop.tombstones=false":                               {"tombstone"},
		"delete.handling.mode=drop":                           nil,
		"delete.handling.mode=none; drop.tombstones=false":    {"NULL", "tombstone"},
		"delete.handling.mode=rewrite; drop.tombstones=false": {"1|true", "tombstone"},
	} {
		transformtest.AssertRecords(t,
			transformtest.RunChain(t,
				transformtest.MustParseChain(t, "io.debezium.transforms.UnwrapFromEnvelope; "+keys),
				docs.NewDelete("1"), docs.NewTombstone("1"), docs.NewChange(envelope.OpTruncate, "", "")), kind,
			expected...)
	}
}

func TestFieldTransforms_SchemalessRecordLacksField(t *testing.T) {
	chain := transformtest.MustParseChain(t, "Flatten$Value; delimiter=_", "Cast$Value; spec=a_b:string,gone:int8",
		"InsertField$Value; static.field=c; static.value=new",
		"TimestampConverter$Value; field=at; target.type=Timestamp", "ValueToKey; fields=a_b,gone")
	out := transformtest.RunChain(t, chain, transformtest.NewExternalRecord(t, `{"a":{"b":1.5},"c":"old","at":1000}`),
		transformtest.NewExternalRecord(t, `{"at":null}`))
	transformtest.AssertRecords(t, out, transformtest.FormatRecord, "1.5|new|1970-01-01 00:00:01", "NULL|new")
	transformtest.AssertRecords(t, out,
		func(r envelope.Record) string { return transformtest.FormatValue(r.Schema.Key, r.Key) }, "1.5|NULL",
		"NULL|NULL")
}

func TestFieldTransforms_RejectColumnWithEnvelopeField(t *testing.T) {
	people := transformtest.NewTable("public.people", "id:int4* ssn:text source:text")
	for _, step := range []string{"ReplaceField$Value; exclude=ssn,source", "MaskField$Value; fields=ts_ms,ssn"} {
		transformtest.AssertFatal(t, transformtest.MustParseChain(t, step), people.NewInsert("1|078-05-1120|web"),
			"column ssn", "the envelope's own field")
	}
}
