package sinks

import (
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

func TestQuestDB_PlainRecordsMatchUpstreamConnector(t *testing.T) {
	q := newQuestDBFixture(t)
	q.keys["symbols"] = "lastname"
	q.keys["doubles"] = "height"
	servers.Must(t,
		q.applyExternalRecords(schemaless, `{"id":1}`, `{"lastname":"Dent","age":42,"height":2,"later":null}`,
			`{"id":1}`, ""))
	servers.Must(t,
		q.applyExternalRecords(schemaless, "",
			`{"lastname":"Prefect","age":2.5,"home":{"a.b":true},"grid":[[1,2.5],[3,4]],"tags":["x"],"later":7}`))
	q.replayScript()
	q.assertColumns("events", "key_id LONG,lastname SYMBOL,age DOUBLE,height DOUBLE,timestamp TIMESTAMP,home_a_b "+
		"BOOLEAN,grid DOUBLE[][],tags VARCHAR,later LONG")
	q.assertRows(
		"SELECT key_id, lastname, age, second(timestamp), home_a_b::int, array_sum(grid), tags, later FROM @events",
		"1|Dent|42.0|0|0|"+null+"|"+null+"|"+null, null+`|Prefect|2.5|2|1|10.5|["x"]|7`)
	assertFatalError(t, q.applyExternalRecords(schemaless, "", `{"later":"secret"}`), "column later", "offset 3")
}

func TestQuestDB_ConfigKeysForPlainRecords(t *testing.T) {
	const at = "to_str(timestamp, 'yyyy-MM-dd HH:mm:ss.SSSUUU')"
	for name, test := range map[string]struct {
		keys                   settings
		value, query, expected string
	}{
		"primitives": {nil, `7`, "SELECT key, value FROM @events", "k 1|7"},
		"prefixes": {
			settings{"key.prefix": "a", "value.prefix": "b"}, `{"n":1}`, "SELECT a, b_n FROM @events", "k 1|1",
		},
		"table by key": {
			settings{"table": "${key}_${partition}", "include.key": "false"}, `{"n":1}`, `SELECT n FROM "@k 1_0"`, "1",
		},
		"unit by size": {
			settings{"timestamp.field.name": "t"}, `{"t":1700000000123}`, "SELECT " + at + " FROM @events",
			"2023-11-14 22:13:20.123000",
		},
		"unit given": {
			settings{"timestamp.field.name": "t", "timestamp.units": "Micros"}, `{"t":5}`,
			"SELECT " + at + " FROM @events", "1970-01-01 00:00:00.000005",
		},
		"name is taken": {nil, `{"timestamp":"noon"}`, "SELECT timestamp, year(_time) FROM @events", "noon|2026"},
		"text as a time": {
			settings{"timestamp.string.fields": "t"}, `{"t":"1969-12-31T23:59:59-00:00"}`,
			"SELECT t::long FROM @events", "-1000000",
		},
		"joined fields": {settings{"timestamp.field.name": "d, t_h", "timestamp.string.format": "yyyyMMddHHmmss.SSSZ"},
			`{"d":"20240229","t":{"h":"123456.789+01:00"}}`, "SELECT " + at + " FROM @events",
			"2024-02-29 11:34:56.789000"},
	} {
		t.Run(name, func(t *testing.T) {
			q := newQuestDBFixture(t)
			q.keys = servers.MergeSettings(q.keys, test.keys)
			if test.keys["table"] != "" {
				q.keys["table"] = q.db.Prefix + test.keys["table"]
			}
			servers.Must(t, q.applyExternalRecords(stringKeys, "k 1", test.value))
			q.assertRows(test.query, test.expected)
		})
	}
}

func TestQuestDB_TakeoverFromDebezium(t *testing.T) {
	q := newQuestDBFixture(t)
	change := func(op, before, after string) string {
		return fmt.Sprintf(`{"before":%s,"after":%s,"op":%q,"source":{"connector":"postgresql","name":"shop",`+
			`"db":"db","schema":"public","table":"t","ts_ms":1}}`,
			before, after, op)
	}
	q.keys["table"] = q.db.Prefix + "t"
	servers.Must(t,
		q.applyExternalRecords(schemaless, `{"id":9}`, change("c", "null", `{"id":9,"v":"x"}`), "",
			change("t", "null", "null"),
			`{"id":1}`, change("c", "null", `{"id":1,"v":"a"}`), `{"id":2}`, change("c", "null", `{"id":2,"v":"b"}`),
			`{"id":3}`, change("c", "null", `{"id":3,"v":"c"}`)))
	servers.Must(t,
		q.applyExternalRecords(schemaless, `{"id":1}`,
			change("u", "null", `{"id":1,"v":"`+connect.DefaultPlaceholder+`"}`),
			`{"id":2}`, change("d", `{"id":2,"v":null}`, "null"), `{"id":2}`, ""))
	q.assertRows("SELECT * FROM @t_current", "1|a", "3|c")
	q.applyBatch(newScriptTable("t", "id int8 key", "v text").update("3", "ours"))
	q.assertRows("SELECT * FROM @t_current", "1|a", "3|ours")
}

func TestQuestDB_ExistingTables(t *testing.T) {
	q := newQuestDBFixture(t)
	items := newScriptTable("items", "id int4 key", "at timestamptz @Asia/Tokyo", "price numeric(9,2)", "kind text",
		"flag bool")
	q.execSQL("CREATE TABLE @items (ID INT, \"at\" TIMESTAMP, price DOUBLE, kind SYMBOL, "+
		"flag BOOLEAN) TIMESTAMP(\"at\") PARTITION BY DAY WAL",
		"INSERT INTO @items VALUES (1, 5, 1, 'old', true), (2, 5, 1, 'old', true), (3, 5, 1, 'old', true)")
	q.applyBatch(items.update("1", "1970-01-01 00:00:00+00", "0.10", "new", "t"), items.delete("2"))
	q.replayScript()
	q.assertRows(`SELECT id, "at"::long, price, kind FROM @items_current`, "1|0|0.1|new", "3|5|1.0|old")
	q.assertRows("SELECT count() FROM @items", "5")
	assertFatalError(t, q.tryApplyBatch(items.insert("4", "2026-01-01 00:00:00+00", "1.00", "x", null)), "column flag",
		string(errs.QuestDBNullUnsupported))
}

func TestQuestDB_DesignatesInstantAndStoresLocalTime(t *testing.T) {
	q := newQuestDBFixture(t)
	items := newScriptTable("items", "id int4 key", "made timestamptz @America/Denver")
	q.keys["timestamp.field.name"] = "made"
	q.applyBatch(items.insert("1", "2025-11-02 08:30:00+00"), items.update("1", "2025-11-02 07:30:00+00"),
		items.insert("2", "2025-11-02 09:30:00+00"), items.delete("2"))
	q.assertRows("SELECT id, hour(made), hour(_time) FROM @items", "1|1|7", "1|1|8", "2|2|9", "2|"+null+"|0")
	q.assertRows("SELECT id, hour(made) FROM @items_current", "1|1")
}

func TestQuestDB_SanitizesInvalidNames(t *testing.T) {
	q := newQuestDBFixture(t)
	q.applyBatch(newScriptTable("a/b", "the-id int4 key", `x"y,z=é text`).insert("1", "one"),
		newScriptTable("a_b", "select int4 key").insert("2"))
	q.assertRows(`SELECT the_id, "x_y_z=é" FROM @a_b_`+
		fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(q.db.Prefix+"a/b")))+
		"_current", "1|one")
	q.assertRows("SELECT * FROM @a_b_current", "2")
	assertFatalError(t, q.tryApplyBatch(newScriptTable("own", "_lsn int4 key").insert("1")),
		string(errs.QuestDBReservedColumn), "column _lsn",
		"ReplaceField")
}

func TestQuestDB_KeepsExistingObjectWithViewName(t *testing.T) {
	for _, statement := range []string{
		"CREATE VIEW @t_current AS (SELECT 1 mine)", "CREATE TABLE @t_current AS (SELECT 1 mine)",
	} {
		t.Run(statement[:12], func(t *testing.T) {
			q := newQuestDBFixture(t)
			q.execSQL(statement)
			assertFatalError(t, q.tryApplyBatch(newScriptTable("t", "id int4 key").insert("2")), "t_current",
				string(errs.QuestDBViewNameConflict))
			q.assertRows("SELECT mine FROM @t_current", "1")
		})
	}
}
