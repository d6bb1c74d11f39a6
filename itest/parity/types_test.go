package parity

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const userTypesSQL = `
	CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION ltree; CREATE EXTENSION isn;
	CREATE TYPE mood AS ENUM ('sad', 'so so', 'happy');
	CREATE TYPE pair AS (n int, label text);
	CREATE DOMAIN price AS numeric(8,3);
	CREATE DOMAIN moment AS timestamptz;
	CREATE DOMAIN code AS varchar(20)`

// The ways in which a type may be used where Debezium and walclock agree.
const (
	allowedInArrays = 1 << iota
	allowedInKeys
	// unmapped types agree only under include.unknown.datatypes: otherwise Debezium leaves the column out.
	unmapped
	// nullable types have an optional field even if NOT NULL. Their fallback value is null, where Debezium uses a
	// constant geometry.
	nullable
)

type columnType struct {
	sql           string
	flags         int
	generateValue func(random) string // as PostgreSQL reads it
	defaults      []string            // expressions, besides a literal
}

func newChoiceGenerator(values ...string) func(random) string {
	return func(r random) string { return chooseOne(r, values...) }
}

// withBoundaryValues returns a generator that chooses one of boundaries a third of the time, and otherwise calls
// generate.
func withBoundaryValues(generate func(random) string, boundaries ...string) func(random) string {
	return func(r random) string {
		if r.isOneIn(3) {
			return chooseOne(r, boundaries...)
		}
		return generate(r)
	}
}

func newIntegerGenerator(bits int) func(random) string {
	maxValue := int64(1)<<(bits-1) - 1
	generate := func(r random) string { return fmt.Sprint(int64(r.Uint64()) >> (64 - 1 - r.IntN(bits))) }
	return withBoundaryValues(generate, "0", fmt.Sprint(maxValue), fmt.Sprint(-maxValue-1))
}

func (r random) generateString(maxValue int, choices ...string) string {
	var text strings.Builder
	for range r.IntN(maxValue + 1) {
		text.WriteString(chooseOne(r, choices...))
	}
	return text.String()
}

func newDecimalGenerator(integerDigits, fraction int) func(random) string {
	digits := strings.Split("00123456789", "")
	return func(r random) string {
		return chooseOne(r, "", "-") + "0" + r.generateString(integerDigits, digits...) + "." +
			r.generateString(fraction, digits...)
	}
}

// generateFloat avoids the large values for which Java before 19 prints more digits than necessary.
func generateFloat(r random) string {
	return withBoundaryValues(func(r random) string { return fmt.Sprint(r.NormFloat64() * chooseOne(r, 1e-5, 1, 1e3)) },
		"0", "-0", "1", "0.001", "1e7", "1.5e30", "1e-30", "NaN", "Infinity", "-Infinity")(r)
}

func generateText(r random) string {
	return r.generateString(12, "a", "Z", "7", " ", `"`, `\`, "'", "/", "<", "&", ",", "{", "}", "\n", "\t", "\x01",
		"\x1f",
		"\x7f", "é", "\u2028", "語", "😀")
}

func generateBytea(r random) string {
	return `\x` + hex.EncodeToString([]byte(r.generateString(9, "\x00", "\xfb", "\xff", "\x3e", "a")))
}

func newBitsGenerator(length int) func(random) string {
	return func(r random) string { return fmt.Sprintf("%0*b", length, r.Uint64()>>(64-1-r.IntN(length))) }
}

func newTimeGenerator(layout string) func(random) string {
	return func(r random) string {
		fraction := chooseOne(r, 0, r.Int64N(1e3)*1e6, r.Int64N(1e6)*1e3)
		zone := time.FixedZone("", chooseOne(r, 0, 19800, -7*3600))
		return time.Unix(r.Int64N(12e9)-5e9, fraction).In(zone).Format(layout)
	}
}

func generateUUID(r random) string { return fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64()) }

func generateJSON(r random) string {
	return chooseOne(r, `{"b": 1.50, "a": [null, true]}`, `[]`, `"é\n"`, `12345678901234567890`, `null`,
		`{"id": `+strconv.Itoa(r.IntN(99))+`}`)
}

var (
	generateDate        = newTimeGenerator(time.DateOnly)
	generateTime        = newTimeGenerator("15:04:05.999999")
	generateTimestamp   = newTimeGenerator("2006-01-02 15:04:05.999999")
	generateTimestamptz = newTimeGenerator("2006-01-02 15:04:05.999999-07:00")
)

// columnTypes are PostgreSQL's types, with the values on which Debezium is right.
var columnTypes = []columnType{
	{"boolean", allowedInArrays | allowedInKeys, newChoiceGenerator("t", "f"), nil},
	{"smallint", allowedInArrays | allowedInKeys, newIntegerGenerator(16), []string{"5"}},
	{"integer", allowedInArrays | allowedInKeys, newIntegerGenerator(32), []string{"1 + 2", "abs(-3)"}},
	{"bigint", allowedInArrays | allowedInKeys, newIntegerGenerator(64), []string{"txid_current()"}},
	{"oid", allowedInArrays, newChoiceGenerator("0", "4294967295"), nil},
	{"real", allowedInArrays, generateFloat, []string{"1.5"}},
	{"double precision", allowedInArrays, generateFloat, []string{"random()"}},
	{"numeric", allowedInArrays | allowedInKeys, newDecimalGenerator(7, 25), []string{"1.50"}},
	{"numeric(12,2)", allowedInArrays | allowedInKeys, newDecimalGenerator(9, 2), []string{"1.5", "0", "round(1.5)"}},
	{"numeric(40,12)", allowedInArrays, newDecimalGenerator(27, 12), nil},
	{"numeric(9)", allowedInArrays, newDecimalGenerator(8, 0), nil},
	{"money", 0, newDecimalGenerator(9, 2), nil},
	{"text", allowedInArrays | allowedInKeys, generateText, []string{"md5('a')", "'a' || 'b'", "CURRENT_USER"}},
	{"varchar(20)", allowedInArrays | allowedInKeys, generateText, []string{"NULL"}},
	{"char(14)", allowedInArrays | allowedInKeys, generateText, nil},
	{`"char"`, 0, newChoiceGenerator("a", "7"), nil},
	{"citext", allowedInArrays, generateText, nil},
	{"bytea", allowedInArrays | allowedInKeys, generateBytea, nil},
	{"uuid", allowedInArrays | allowedInKeys, generateUUID, []string{"gen_random_uuid()"}},
	{"json", allowedInArrays, generateJSON, []string{"to_json(1)"}},
	{"jsonb", allowedInArrays, generateJSON, []string{"to_jsonb(1)"}},
	{"xml", 0, newChoiceGenerator("<a b=\"c\">d</a>", "text"), nil},
	{"date", allowedInArrays | allowedInKeys, generateDate, []string{"CURRENT_DATE"}},
	{
		"time",
		allowedInArrays,
		withBoundaryValues(generateTime, "00:00", "23:59:59.999999", "24:00"),
		[]string{"LOCALTIME"},
	},
	{"time(3)", allowedInArrays, generateTime, nil},
	{"timetz", allowedInArrays, newTimeGenerator("15:04:05.999999-07:00"), nil},
	{
		"timestamp",
		allowedInArrays | allowedInKeys,
		withBoundaryValues(generateTimestamp, "infinity", "-infinity", "1969-12-31 23:59:59.999999"),
		[]string{"now()"},
	},
	{
		"timestamp(3)",
		allowedInArrays,
		withBoundaryValues(generateTimestamp, "infinity", "-infinity"),
		[]string{"CURRENT_TIMESTAMP(3)"},
	},
	{"timestamp(0)", 0, generateTimestamp, nil},
	{
		"timestamptz",
		allowedInArrays | allowedInKeys,
		withBoundaryValues(generateTimestamptz, "infinity", "-infinity", "0044-03-15 12:00Z BC", "12345-01-01Z"),
		[]string{"CURRENT_TIMESTAMP"},
	},
	{"timestamptz(2)", allowedInArrays, generateTimestamptz, []string{"now()"}},
	{"timestamptz(0)", 0, generateTimestamptz, nil},
	{
		"interval",
		0,
		newChoiceGenerator("0", "1 year 2 mons 3 days 04:05:06.5", "-1 mon 2 days -00:00:00.25", "1000 hours"),
		[]string{"make_interval(1)"},
	},
	{"bit(1)", 0, newBitsGenerator(1), nil},
	{"bit(20)", 0, newBitsGenerator(20), nil},
	{"varbit(33)", 0, newBitsGenerator(17), nil},
	{"varbit", 0, newBitsGenerator(9), nil},
	{"inet", allowedInArrays, newChoiceGenerator("192.0.2.1", "192.0.2.1/24", "2001:db8::1"), nil},
	{"cidr", allowedInArrays, newChoiceGenerator("192.0.2.0/24"), nil},
	{"macaddr", allowedInArrays, newChoiceGenerator("08:00:2b:01:02:03"), nil},
	{"macaddr8", allowedInArrays, newChoiceGenerator("08:00:2b:01:02:03:04:05"), nil},
	{"int4range", allowedInArrays, newChoiceGenerator("[1,5]", "empty"), nil},
	{"int8range", allowedInArrays, newChoiceGenerator("(,5)"), nil},
	{"numrange", allowedInArrays, newChoiceGenerator("[1.50,2)"), nil},
	{"daterange", allowedInArrays, newChoiceGenerator("[2024-01-01,infinity)"), nil},
	{"tsrange", allowedInArrays, newChoiceGenerator("[2024-01-01 10:00,2024-01-02)"), nil},
	{"tstzrange", allowedInArrays, newChoiceGenerator("[2024-01-01 10:00+02,)"), nil},
	{"tsvector", 0, newChoiceGenerator("a:1 fat:2B cat"), nil},
	{"point", 0, newChoiceGenerator("(1,2)", "(-0.5,1e-7)"), nil},
	{"box", nullable, newChoiceGenerator("(1,2),(3,4)"), nil},
	{"line", nullable, newChoiceGenerator("{1,2,3}"), nil},
	{"lseg", nullable, newChoiceGenerator("(1,2),(3,4)"), nil},
	{"path", nullable, newChoiceGenerator("[(1,2),(3,4)]", "((1,2),(3,4),(0,0))"), nil},
	{"polygon", nullable, newChoiceGenerator("((1,2),(3,4),(0,0))", "((1,2),(3,4),(0,0),(1,2))"), nil},
	{"circle", nullable, newChoiceGenerator("<(1,2),3>"), nil},
	{"hstore", 0, newChoiceGenerator("", `a=>1`, `a=>NULL, b=>"x\"y"`), nil},
	{"ltree", allowedInArrays, newChoiceGenerator("a.b.c"), nil},
	{"isbn", 0, newChoiceGenerator("0-393-04002-X"), nil},
	{"mood", allowedInArrays | allowedInKeys, newChoiceGenerator("sad", "so so", "happy"), nil},
	{"price", 0, newDecimalGenerator(4, 3), nil},
	{"moment", 0, generateTimestamptz, nil},
	{"code", allowedInKeys, generateText, nil},

	{"name", unmapped, newChoiceGenerator("a name"), nil},
	{"pair", unmapped | allowedInArrays, newChoiceGenerator(`(1,"a b")`, "(,)"), nil},
	{"int4multirange", unmapped, newChoiceGenerator("{[1,3),[5,7)}"), nil},
	{"tsquery", unmapped, newChoiceGenerator("fat & !cat"), nil},
	{"jsonpath", unmapped, newChoiceGenerator("$.a[*]"), nil},
	{"pg_lsn", unmapped, newChoiceGenerator("16/B374D848"), nil},
	{"pg_snapshot", unmapped, newChoiceGenerator("10:20:14"), nil},
	{"xid8", unmapped, newChoiceGenerator("18446744073709551615"), nil},
	{"tid", unmapped, newChoiceGenerator("(1,2)"), nil},
}

func quoteLiteral(value string) string { return "'" + strings.ReplaceAll(value, "'", "''") + "'" }

// newArrayType has one dimension, which is all that Debezium reads.
func newArrayType(element columnType) columnType {
	var defaults []string
	if element.sql == "text" || element.sql == "varchar(20)" {
		defaults = []string{"'{a,b}'", "'{a,NULL}'", "ARRAY['a']"}
	}
	return columnType{
		sql:      element.sql + "[]",
		flags:    element.flags & unmapped,
		defaults: defaults,
		generateValue: func(r random) string {
			items := make([]string, r.IntN(4))
			for i := range items {
				items[i] = `"` + strings.NewReplacer(`"`, `\"`, `\`, `\\`).Replace(element.generateValue(r)) + `"`
				if r.isOneIn(5) && element.sql != "pair" { // for which a NULL makes Debezium lose the array
					items[i] = "NULL"
				}
			}
			return "{" + strings.Join(items, ",") + "}"
		},
	}
}
