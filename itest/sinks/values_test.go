package sinks

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
	"github.com/walclock/walclock/sink"
)

const specialCharacterText = "tab\t newline\n \\N \\ ' \" ` $1 ? 😀 é"

// assertEveryWritePath writes a value by every statement that a database has: the bulk insert, the upsert, the partial
// update, a key change, and the insert and delete of a keyless table. Then the target must return expected.
func (s *sqlFixture) assertEveryWritePath(name, column, value, expected string) {
	s.t.Helper()
	keyed := newScriptTable(name, "id int4 key", "v "+column, "big text")
	keyless := newScriptTable(name+"_keyless", "v "+column)
	s.addBatch(buildEventRange(1, 70, func(id string) events { return keyed.insert(id, value, "") }),
		keyless.insert(value),
		keyless.insert(value))
	s.applyBatch(keyed.update("1", value, ""), keyed.update("2", value, toast), keyed.update("3", toast, ""),
		keyed.changeKey("4", "0", value, toast), keyless.delete(value))
	s.assertRows("SELECT v FROM "+name, slices.Repeat([]string{expected}, 70)...)
	s.assertRows("SELECT v FROM "+name+"_keyless", expected)
}

func TestValues_PostgresKeepsEveryValueAndType(t *testing.T) {
	t.Parallel()
	s := newPostgresFixture(t)
	s.execSQL("CREATE TYPE mood AS ENUM ('ok'); ALTER DATABASE " + s.db.Name + " SET DateStyle = 'ISO, DMY'")
	for i, test := range []struct{ column, created, value string }{
		{"bool", "boolean", "t"}, {"int2", "smallint", "-32768"}, {"int8", "bigint", "-9223372036854775808"},
		{"float4", "real", "1.1754944e-38"},
		{"float8", "double precision", "-0"},
		{"float8", "double precision", "NaN"},
		{"numeric", "numeric", "123456789012345678901234567890123.000100"},
		{"numeric", "numeric", "NaN"},
		{"numeric(5,4)", "numeric(5,4)", "-0.0001"},
		{"text", "text", specialCharacterText},
		{"bpchar(4)", "character(4)", "a   "},
		{"varchar(3)", "character varying(3)", "é😀 "},
		{"bytea", "bytea", `\x00ff5c`}, {"json", "json", `{"a":  1, "a": 1e400}`}, {"jsonb", "jsonb", `{"a": 1.50}`},
		{"uuid", "uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
		{"date", "date", "4713-01-01 BC"},
		{"date", "date", "-infinity"},
		{"time", "time without time zone", "24:00:00"}, {"timetz", "time with time zone", "01:02:03.000004-07:30"},
		{"timestamp", "timestamp without time zone", "294276-12-31 23:59:59.999999"},
		{"timestamp(3)", "timestamp(3) without time zone", "infinity"},
		{"timestamptz", "timestamp with time zone", "1969-12-31 23:59:59.999999+00"},
		{"interval", "interval", "1 year -2 days +00:00:01"},
		{"bit(3)", "bit(3)", "101"},
		{"char", `"char"`, "x"},
		{"inet", "inet", "10.0.0.1/8"},
		{"point", "point", "(1,2)"},
		{"xml", "xml", "a<b/>"},
		{"int4[]", "integer[]", "[0:1][1:1]={{1},{NULL}}"},
		{"varchar(9)[]", "character varying(9)[]", `{"a\\b","NULL",""}`},
		{"public.mood", "mood", "ok"},
		{"public.lacking", "text", "(1,x)"},
		{"public.lacking[]", "text[]", "{a,b}"},
		{"regclass", "text", "elsewhere"},
	} {
		name := fmt.Sprint("t", i)
		s.assertEveryWritePath(name, test.column, test.value, test.value)
		s.assertRows("SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attname = 'v' AND attrelid = '"+
			name+
			"'::regclass", test.created)
	}
}

func TestValues_MySQLTypesHoldEveryValue(t *testing.T) {
	t.Parallel()
	s := newMySQLFixture(t)
	for i, test := range []struct{ column, value, expected string }{
		{"bool", "t", "1"},
		{"int8", "-9223372036854775808", ""},
		{"float4", "1.5", ""},
		{"float8", "0.1234567890123456", ""},
		{
			"numeric", "123456789012345678901234567890123.5",
			"123456789012345678901234567890123.5" + strings.Repeat("0", 29),
		},
		{"numeric(2,-3)", "12000", ""},
		{"text", specialCharacterText, ""},
		{"bpchar(4)", "a   ", ""},
		{"bytea", `\x00ff5c27`, "\x00\xff\\'"},
		{"jsonb", `{"a": 12345678901234567890123.5}`, ""}, {"uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", ""},
		{"date", "0001-01-01", ""}, {"time", "24:00:00", "24:00:00.000000"}, {"timetz", "01:02:03-07:30", ""},
		{"timestamp", "9999-12-31 23:59:59.999999", ""},
		{"timestamptz", "1969-12-31 23:59:59.999999+00", "1969-12-31 23:59:59.999999"},
		{"interval", "1 mon", ""}, {"text[]", `{"a b",NULL}`, ""},
	} {
		if test.expected == "" {
			test.expected = test.value
		}
		s.assertEveryWritePath(fmt.Sprint("t", i), test.column, test.value, test.expected)
	}
}

func TestValues_UnrepresentableFailsOrBecomesNull(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		datetime := s.chooseByProduct("timestamp", "datetime")
		tests := []struct{ column, target, validValue, invalidValue string }{
			{"text", "varchar(6)", "éééééé", "secret "}, {"text", "char(9)", "a", "secret "},
			{"int8", "smallint", "32767", "32768"},
			{"numeric", "decimal(4,2)", "99.990", "1.005"},
			{"numeric", "int", "7.0", "7.5"},
			{"text", "int", "7", "secret"},
			{"float8", "decimal(4,2)", "0.25", "1e-09"},
			{"float8", s.chooseByProduct("real", "float"), "0.5", "0.123456789"},
			{"int8", "double precision", "5", "9007199254740993"},
			{"timestamp", datetime + "(3)", "2025-12-31 23:59:59.999", "2025-12-31 23:59:59.999999"},
			{"timestamp", "date", "2025-12-31 00:00:00", "2025-12-31 00:00:01"},
		}
		if s.db.DB != nil {
			tests = append(tests, []struct{ column, target, validValue, invalidValue string }{
				{"float8", "double", "1", "NaN"}, {"numeric", "decimal(65,30)", "1", "Infinity"},
				{"timestamptz", "datetime(6)", "2100-01-01 00:00:00+00", "infinity"},
				{"date", "date", "9999-12-31", "0001-12-31 BC"},
				{"timestamptz", "timestamp(6) NULL", "2038-01-01 00:00:00+00", "2200-01-01 00:00:00+00"},
			}...)
		}
		for i, test := range tests {
			name := fmt.Sprint("t", i)
			source := newScriptTable(name, "id int4 key", "v "+test.column)
			s.execSQL(fmt.Sprintf("CREATE TABLE %s (id int PRIMARY KEY, v %s)", name, test.target))
			assertFatalError(t,
				s.tryApplyBatch(source.insert("1", test.validValue), source.insert("2", test.invalidValue)), name,
				"column v",
				"walclock.unrepresentable=null")
			cfg, db := s.parseConfig()
			cfg.NullUnrepresentable = true
			cfg.NulledCount = new(atomic.Int64)
			servers.Must(t, sink.Apply(t.Context(), cfg, db, s.deliverBatches))
			if cfg.NulledCount.Load() != 1 {
				t.Errorf("%v: counted %d nulled values, expected 1", test, cfg.NulledCount.Load())
			}
			s.assertRows("SELECT id, count(v) FROM "+name+" GROUP BY id", "1|1", "2|0")
		}
	})
}

func TestValues_ConvertedTimesAreStoredAsLocalTime(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		visits := newScriptTable("visits", "id timestamptz key", "at timestamptz @America/Denver")
		early := "2025-11-02 07:30:00.000001+00"
		late := "2025-11-02 08:30:00.000001+00"
		s.applyBatch(visits.insert(early, early), visits.insert(late, late))
		zone := s.chooseByProduct("+00", "")
		s.assertRows("SELECT * FROM visits", early[:26]+zone+"|2025-11-02 01:30:00.000001",
			late[:26]+zone+"|2025-11-02 01:30:00.000001")
		s.assertRows(s.chooseByProduct("SELECT col_description('visits'::regclass, 2)",
			"SELECT column_comment FROM information_schema.columns WHERE table_schema = DATABASE() AND "+
				"column_name = 'at'"), "Wall clock in America/Denver")

		s.execSQL(s.chooseByProduct("CREATE TABLE made (id timestamp PRIMARY KEY, at timestamptz)",
			"CREATE TABLE made (id datetime(6) PRIMARY KEY, at timestamp(6) NULL)"))
		s.applyBatch(newScriptTable("made", "id timestamptz key", "at timestamptz @America/Denver").insert(late, late))
		s.assertRows("SELECT * FROM made", late[:26]+"|"+late[:26]+zone)

		s.keys["pk.mode"] = "record_value"
		s.keys["pk.fields"] = "at"
		assertErrorCode(t, s.tryApplyBatch(visits.insert(late, late)), errs.SinkKeyConverted, "column at")
	})
}

func TestValues_IndependentOfMySQLServerSettings(t *testing.T) {
	t.Parallel()
	s := newMySQLFixture(t)
	// A trigger reads the settings in effect on the sink's connection.
	s.execSQL(`CREATE TABLE notes (id int PRIMARY KEY, title text, body text);
		CREATE TRIGGER spy BEFORE INSERT ON notes FOR EACH ROW SET NEW.title = CONCAT_WS(' ', @@session.time_zone,
			@@session.character_set_results)`)
	s.applyBatch(notes.insert("1", "", ""))
	s.assertRows("SELECT title FROM notes", "+00:00 utf8mb4")

	s.execSQL("CREATE TABLE users (id int PRIMARY KEY, email text CHARACTER SET latin1, bio text)")
	assertFatalError(t, s.tryApplyBatch(users.insert("1", "secret😀", "")), "column email", "character set")
}

func TestValues_ConfluentColumnTypesAreKept(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.execSQL("CREATE TABLE t (id int PRIMARY KEY, day int, at bigint, zoned text)")
		source := newScriptTable("t", "id int4 key", "day date", "at timestamp", "zoned timestamptz")
		s.applyBatch(source.buildChange(envelope.OpCreate, nil, []string{
			"1", "1970-01-03", "1970-01-01 00:00:01", "2026-01-01 00:00:00+00",
		}))
		s.assertRows("SELECT * FROM t", "1|2|1000000|2026-01-01T00:00:00.000000Z")
	})
}
