package verify

import (
	"fmt"
	"strings"
	"testing"
)

// typeSamples has two minimally different values of each type. If isPostgresOnly is true, no other target can represent
// them.
var typeSamples = []struct {
	columnType, first, second string
	isPostgresOnly            bool
}{
	{"bool", "t", "f", false},
	{"int2", "-32768", "-32767", false},
	{"int4", "0", "1", false},
	{"int8", "9223372036854775807", "9223372036854775806", false},
	{"float4", "1.2345678", "1.2345679", false}, {"float4", "1.1754944e-38", "3.4e38", false},
	{"float8", "0.30000000000000004", "0.3", false},
	{"float8", "1e300", "5e-324", false},
	{"float8", "NaN", "-Infinity", true},
	{"float8", "-0", "0", true},
	{"numeric", "100", "1", false},
	{"numeric", "123456789012345678901234567890.000100", "123456789012345678901234567890.000101", false},
	{"numeric(6,2)", "0", "-0.01", false},
	{"numeric", "NaN", "Infinity", true},
	{"money", "-1234.50", "-1234.51", false},
	{"text", "tab\t line\n \\N \\ '' \" 😀 é", "tab\t line\n \\N \\ '' \" 😀 e", false},
	{"text", "", " ", false},
	{"text", "1.0", "1.00", false},
	{"varchar(3)", "a", "A", false},
	{"char(4)", "a", "b", false},
	{"bytea", `\x00ff5c`, `\x00ff5d`, false},
	{"bytea", `\x`, `\x00`, false},
	{"json", `{"a":  1}`, `{"a": 1}`, false},
	{"jsonb", `{"a": 1.50, "b": [null]}`, `{"a": 1.51, "b": [null]}`, false},
	{"xml", "a<b/>", "a<c/>", false},
	{"uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a12", false},
	{"date", "1969-12-31", "1970-01-01", false}, {"date", "4713-01-01 BC", "-infinity", true},
	{"time", "24:00:00", "23:59:59.999999", false},
	{"time", "10:00:10", "10:00:01", false},
	{"timetz", "01:02:03.000004-07:30", "01:02:03.000005-07:30", false},
	{"timestamp", "1969-12-31 23:59:59.999999", "1970-01-01", false},
	{"timestamp(3)", "2024-01-01 00:00:10.100", "2024-01-01 00:00:10.101", false},
	{"timestamptz", "1880-01-01 00:00:00Z", "1880-01-01 00:00:00.000001Z", false},
	{"timestamptz", "9999-12-30 00:00:00Z", "9999-12-30 00:00:01Z", false},
	{"timestamptz", "infinity", "0044-03-15 12:00:00.5Z BC", true},
	{"timestamp", "294276-12-30 23:59:59.999999", "-infinity", true},
	{"interval", "1 mon", "30 days", false},
	{"bit(3)", "101", "100", false},
	{"inet", "10.0.0.1/8", "10.0.0.1/9", false},
	{"point", "(1,2)", "(1,3)", false},
	{"tstzrange", "[2024-01-01,2024-02-01)", "[2024-01-01,2024-02-01]", false},
	{"mood", "ok", "sad", false},
	{"moment", "2024-07-01Z", "2024-07-01 00:00:00.000001Z", false},
	{"int4[]", "[0:1][1:1]={{1},{NULL}}", "{{1},{NULL}}", false},
	{"text[]", `{"a\\b","NULL",""}`, `{"a\\b",NULL,""}`, false},
	{"float8[]", "{1e-7,0.1}", "{1e-7,0.2}", false},
	{"numeric[]", "{1.50}", "{1.51}", false},
	{"money[]", "{1000.5}", "{1000.6}", false},
	{"bytea[]", `{"\\x00"}`, `{"\\x01"}`, false},
	{"bool[]", "{t}", "{f}", false},
	{"box[]", "{(1,1),(0,0);(2,2),(0,0)}", "{(1,1),(0,0)}", false},
	{"timestamptz[]", `{{"2024-11-03 07:30Z"},{infinity}}`, `{{"2024-11-03 07:30:00.000001Z"},{infinity}}`, false},
}

// With skipped.operations=u, an update of the source makes the target differ in every column.
func TestVerify_AllTypesCompareExactly(t *testing.T) {
	for name, flags := range map[string][]string{
		"unconverted": nil, "converted": {"--timezone", timeZone}, "offset": {"--timezone", "+05:30"},
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); runForEachTarget(t, assertAllTypesCompared, flags...) })
	}
}

func assertAllTypesCompared(f *fixture) {
	var columns, names, firstValues, secondValues []string
	for i, sample := range typeSamples {
		if !sample.isPostgresOnly || f.targetKind == "postgres" {
			name := fmt.Sprint("c", i)
			columns = append(columns, name+" "+sample.columnType)
			names = append(names, name)
			firstValues = append(firstValues, "'"+sample.first+"'")
			secondValues = append(secondValues, "'"+sample.second+"'")
		}
	}
	joinCommas := func(items []string) string { return strings.Join(items, ",") }
	f.execSource(fmt.Sprintf(`CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE DOMAIN moment AS timestamptz;
		CREATE TABLE @all (id int PRIMARY KEY, %s);
		INSERT INTO @all VALUES (1, %s), (2, %s); INSERT INTO @all VALUES (3), (4)`, joinCommas(columns),
		joinCommas(firstValues),
		joinCommas(secondValues)))
	f.addSettings("skipped.operations=u")
	f.snapshotAndStart()
	f.assertEqual(4)
	f.execSource(fmt.Sprintf("UPDATE @all SET (%s) = (%s) WHERE id = 1; UPDATE @all SET (%[1]s) = (%[3]s) WHERE id = 3",
		joinCommas(names), joinCommas(secondValues), joinCommas(firstValues)))
	f.assertDifferences("different 1 "+joinCommas(names), "different 3 "+joinCommas(names))
}

func TestRepair_MixedTypeCompositeKey(t *testing.T) {
	runForEachTarget(t, func(f *fixture) {
		f.execSource(`CREATE TABLE @keyed (word text, id int, at timestamptz, day date, token uuid, raw bytea,
			amount numeric(6,2), flag bool NOT NULL, note text,
				PRIMARY KEY (word, id, at, day, token, raw, amount, flag));
			INSERT INTO @keyed SELECT 'it''s \ ); --', n, '2024-11-03 07:30:00.5Z', '2024-02-29',
				'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '\x005c', 1.50, true, 'n'
			FROM generate_series(1, 3) n`)
		f.snapshotAndStart()
		f.execTarget("UPDATE @keyed SET note = 'x' WHERE id = 1")
		f.execTarget("UPDATE @keyed SET id = 4 WHERE id = 2")
		var actual []string
		for _, difference := range f.getReport(1).Tables[0].Differences {
			actual = append(actual,
				fmt.Sprint(difference.Kind, " ", *difference.Key[0], " ", *difference.Key[1], " ", *difference.Key[2],
					difference.Columns))
		}
		const expected = `different it's \ ); -- 1 2024-11-03 07:30:00.5[note]|missing it's \ ); ` +
			`-- 2 2024-11-03 07:30:00.5[]|extra it's \ ); -- 4 2024-11-03 07:30:00.5[]`
		if strings.Join(actual, "|") != expected {
			f.Fatalf("differences are %q, expected %q", actual, expected)
		}
		if repair := f.assertEqual(3, "--repair").Tables[0].Repair; !strings.Contains(repair, "sent 3 rows") {
			f.Errorf("unexpected repair result: %s", repair)
		}
	}, "--timezone", timeZone)
}

func TestVerify_ExistingTableWithDifferentTypes(t *testing.T) {
	for targetKind, columns := range map[string]string{
		"postgres": "id numeric(9,1) PRIMARY KEY, at timestamptz, doc jsonb, amount float8, flag int, day timestamp, " +
			"word char(9), times timestamptz[], n text",
		"mysql": "id decimal(9,1) PRIMARY KEY, at timestamp(6) NULL, doc json, amount double, flag bit(1), " +
			"day datetime(3), word char(9), times json, n text",
	} {
		t.Run(targetKind, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, targetKind, "--timezone", timeZone)
			f.execSource(`CREATE TABLE @existing (id int PRIMARY KEY, at timestamptz, doc json, amount numeric,
				flag bool, day date, word text, times timestamptz[], n int);
				INSERT INTO @existing VALUES (1, '2024-07-01Z', '{"b": 1e2,  "a": "\u00e9"}', 0.50, true, '2024-02-29',
					'w', '{2024-07-01Z}', 10)`)
			f.execTarget("CREATE TABLE @existing (" + columns + ", own int)")
			f.snapshotAndStart()
			f.assertEqual(1)
			f.addMicrosecond("@existing", 1)
			f.assertDifferences("different 1 at")
		})
	}
}

func TestVerify_UnrepresentableValuesStoredAsNull(t *testing.T) {
	runForEachTarget(t, func(f *fixture) {
		f.execSource("CREATE TABLE @nonfinite (id int PRIMARY KEY, at timestamptz, ratio float8); " +
			"INSERT INTO @nonfinite VALUES (1, 'infinity', 'NaN')")
		f.addSettings("walclock.unrepresentable=null")
		f.replicateOnce()
		f.assertEqual(1)
	})
}
