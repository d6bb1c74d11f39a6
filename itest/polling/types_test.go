package polling

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

// typeCase is a column's type and value, with its Connect schema and its JSON. Decimals are base64.
type typeCase struct{ sqlType, literal, schema, json string }

// assertTypeCases inserts one row with a column for each of cases, and checks its record.
func assertTypeCases(t *testing.T, db database, cases []typeCase, keys ...string) {
	t.Helper()
	var columns, literals []string
	for i, s := range cases {
		columns = append(columns, fmt.Sprintf("c%d %s", i, s.sqlType))
		literals = append(literals, s.literal)
	}
	db.Exec(t,
		fmt.Sprintf("DROP TABLE IF EXISTS t; CREATE TABLE t (%s); INSERT INTO t VALUES (%s)",
			strings.Join(columns, ", "), strings.Join(literals, ", ")))
	var record struct {
		Schema struct {
			Name   string
			Fields []struct {
				Type, Name string
				Parameters map[string]string
			}
		}
		Payload map[string]json.RawMessage
	}
	collector := recordCollector{hasSchemas: true}
	servers.Must(t,
		json.Unmarshal([]byte(collector.waitForRecords(t, db.parseConfig(t, withSettings(bulkMode, keys...)...), 1)[0]),
			&record))
	assertEqual(t, record.Schema.Name, "t")
	actual := make([]typeCase, len(record.Schema.Fields))
	for i, f := range record.Schema.Fields {
		schema := f.Type + " " + strings.TrimPrefix(f.Name, "org.apache.kafka.connect.data.") + " " +
			f.Parameters["connect.decimal.precision"] + " " + f.Parameters["scale"]
		actual[i] = typeCase{
			cases[i].sqlType, cases[i].literal, strings.TrimSpace(schema),
			string(record.Payload[fmt.Sprint("c", i)]),
		}
		if actual[i] != cases[i] {
			t.Errorf("actual   %v\nexpected %v", actual[i], cases[i])
		}
	}
	assertEqual(t, len(actual), len(cases))
}

func TestPollTypes_MySQL(t *testing.T) {
	t.Parallel()
	assertTypeCases(t, database{servers.NewMySQLDatabase(t)}, []typeCase{
		{"TINYINT(1)", "7", "int8", "7"},
		{"TINYINT UNSIGNED", "255", "int16", "255"},
		{"SMALLINT UNSIGNED", "65535", "int32", "65535"},
		{"MEDIUMINT", "-8388608", "int32", "-8388608"},
		{"INT UNSIGNED", "4294967295", "int64", "4294967295"},
		{"BIGINT UNSIGNED", "9223372036854775807", "int64", "9223372036854775807"},
		{"BIT(1)", "1", "int8", "1"},
		{"BIT(16)", "65535", "int64", "65535"},
		{"FLOAT", "123456.79", "float", "123456.79"},
		{"DOUBLE", "0.1", "double", "0.1"},
		{"DECIMAL(6,2) ZEROFILL", "1.5", "bytes Decimal 6 2", `"AJY="`},
		{"DATE", "'1969-12-31'", "int32 Date", "-1"},
		{"YEAR", "1971", "int32 Date", "365"},
		{"TIME(3)", "'01:00:00.5'", "int32 Time", "3600500"},
		{"DATETIME(3)", "'1970-01-01 09:00:00.001'", "int64 Timestamp", "1"},
		{"TIMESTAMP NULL", "'1970-01-01 00:00:01'", "int64 Timestamp", "1000"},
		{"VARCHAR(9) CHARACTER SET latin1", "'größe'", "string", `"größe"`},
		{"TEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin", "'a'", "string", `"a"`},
		{"ENUM('x','y')", "'y'", "string", `"y"`},
		{"SET('x','y')", "'x,y'", "string", `"x,y"`},
		{"JSON", "'[1]'", "string", `"[1]"`},
		{"BLOB", "X'00FF'", "bytes", `"AP8="`},
		{"VARBINARY(4)", "''", "bytes", `""`},
		{"INT", "NULL", "int32", "null"},
	}, "db.timezone=Asia/Tokyo")
}

func TestPollTypes_Postgres(t *testing.T) {
	t.Parallel()
	db := database{servers.NewPostgresDatabase(t)}
	db.Exec(t, `CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN price AS numeric(6, 2);
		ALTER DATABASE `+db.Name+` SET DateStyle = 'German'; ALTER DATABASE `+db.Name+` SET TimeZone = 'Asia/Kolkata'`)
	assertTypeCases(t, db, []typeCase{
		{"bool", "true", "boolean", "true"},
		{"bit", "B'1'", "boolean", "true"},
		{"int2", "-1", "int16", "-1"},
		{"float4", "0.1", "float", "0.1"},
		{"price", "1.5", "bytes Decimal 6 2", `"AJY="`},
		{"numeric", "0", "bytes Decimal 0 127", `"AA=="`},
		{"money", "1234.5", "double", "1234.5"},
		{"date", "'1969-12-31'", "int32 Date", "-1"},
		{"time", "'01:00:00.5'", "int32 Time", "3600500"},
		{"timestamp", "'1970-01-01 09:00:00.001'", "int64 Timestamp", "1"},
		{"timestamptz", "'1970-01-01 00:00:01Z'", "int64 Timestamp", "1000"},
		{"bytea", `'\x00ff'`, "bytes", `"AP8="`},
		{"jsonb", "'[1]'", "string", `"[1]"`},
		{"mood", "'calm'", "string", `"calm"`},
		{"int4[]", "'{1,NULL}'", "string", `"{1,NULL}"`},
		{"interval", "'1 month'", "string", `"1 mon"`},
		{"inet", "'10.0.0.1'", "string", `"10.0.0.1"`},
		{"bit(3)", "B'101'", "string", `"101"`},
		{"timetz", "'01:00+02'", "string", `"01:00:00+02"`},
	}, "db.timezone=Asia/Tokyo")

	assertTypeCases(t, db, []typeCase{
		{"numeric(2)", "99", "int8", "99"},
		{"numeric(18)", "999999999999999999", "int64", "999999999999999999"},
		{"numeric(19)", "1", "bytes Decimal 19 0", `"AQ=="`},
		{"numeric(6, 2)", "1.5", "double", "1.5"},
		{"numeric", "0", "bytes Decimal 0 127", `"AA=="`},
	}, "numeric.mapping=best_fit")
	assertTypeCases(t, db, []typeCase{{"numeric", "1.5", "double", "1.5"}}, "numeric.mapping=best_fit_eager_double")
	assertTypeCases(t, db, []typeCase{{"numeric(6, 2)", "1.5", "bytes Decimal 6 2", `"AJY="`}},
		"numeric.mapping=precision_only")
}

func TestPollTypes_TimestampGranularity(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		db.exec(t, `CREATE TABLE t (at timestamp(6)); INSERT INTO t VALUES ('2021-03-12 09:26:34.751234')`)
		for granularity, expected := range map[string]string{
			"micros_long":                `1615566394751234`,
			"micros_string":              `"1615566394751234"`,
			"nanos_long":                 `1615566394751234000`,
			"micros_iso_datetime_string": `"2021-03-12T09:26:34.751234"`,
			"nanos_iso_datetime_string":  `"2021-03-12T09:26:34.751234000"`,
		} {
			cfg := db.parseConfig(t,
				withSettings(bulkMode, "timestamp.granularity="+granularity, "db.timezone=America/Denver")...)
			assertEqual(t, new(recordCollector).waitForRecords(t, cfg, 1), []string{`{"at":` + expected + `}`})
		}
	})
}

func TestPoll_UnsignedIDsAboveInt64(t *testing.T) {
	t.Parallel()
	db := database{servers.NewMySQLDatabase(t)}
	db.Exec(t, `CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY); INSERT INTO t VALUES (1), (18446744073709551614), `+
		`(18446744073709551615)`)
	var collector recordCollector
	for n := 1; n <= 3; n++ {
		collector.waitForRecords(t, db.parseConfig(t, withSettings(incrementingMode, "batch.max.rows=1")...), n)
	}
	assertEqual(t, extractField(t, "id", collector.values), []string{"1", "AP/////////+", "AP//////////"})
}

func TestPollTypes_InvalidMySQLTemporalValues(t *testing.T) {
	t.Parallel()
	db := database{servers.NewMySQLDatabase(t)}
	db.Exec(t, `SET sql_mode = ''; CREATE TABLE t (id INT NOT NULL, at DATETIME NOT NULL, day DATE, span TIME);
		INSERT INTO t VALUES (1, '0000-00-00', '2020-02-00', '-30:00:00'), (2, '2020-01-01', NULL, NULL)`)
	neverDone := func() bool { return false }
	assertFatal(t, new(recordCollector).runSource(t, db.parseConfig(t, timestampMode...), neverDone),
		errs.PollInvalidDate, "table "+db.Name+".t, column at",
		"zeroDateTimeBehavior=convertToNull")
	assertFatal(t,
		new(recordCollector).runSource(t, db.parseConfig(t, withSettings(bulkMode, "query=SELECT span FROM t")...),
			neverDone),
		errs.PollTimeOutOfRange, "column span", "TIME_TO_SEC")

	zeroAsNullURL := "connection.url=" + db.JDBC + "?zeroDateTimeBehavior=convertToNull"
	assertFatal(t,
		new(recordCollector).runSource(t, db.parseConfig(t, withSettings(bulkMode, zeroAsNullURL)...), neverDone),
		errs.PollInvalidDate, "column day")
	values := new(recordCollector).
		waitForRecords(t, db.parseConfig(t, withSettings(combinedMode, zeroAsNullURL, "query=SELECT id, at FROM t")...),
			2)
	assertEqual(t, extractField(t, "at", values), []string{"null", "1577836800000"})
}
