package sinks

import (
	"fmt"
	"testing"

	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

var (
	schemaless  = converter.Formats{}
	stringKeys  = converter.Formats{Key: converter.Format{Kind: converter.String}}
	withSchemas = converter.Formats{
		Key: converter.Format{SchemasEnabled: true}, Value: converter.Format{SchemasEnabled: true},
	}
)

func TestExternalRecords_SchemalessInsertAndEvolution(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		servers.Must(t,
			s.applyExternalRecords(stringKeys, "k", `{"n":9007199254740993,"later":null}`, "k",
				`{"n":9007199254740993,"later":null}`,
				"", `{"n":2.5,"later":7,"nested":{"a":[1]}}`, "", `{"later":8}`))
		s.assertRows("SELECT later + 1, nested FROM events WHERE n = 2.5 OR n IS NULL",
			s.chooseByProduct(`8|{"a": [1]}`, `8|{"a":[1]}`), "9|"+null)
		s.assertRows("SELECT count(*) FROM events WHERE n - 9007199254740992 = 1", "2")
		assertFatalError(t, s.applyExternalRecords(stringKeys, "", `{"later":"secret"}`), "column later",
			"not a number")
	})
}

func TestExternalRecords_KeyModes(t *testing.T) {
	for name, test := range map[string]struct {
		keys     settings
		formats  converter.Formats
		records  []string
		expected []string
	}{
		"primitive key": {settings{"pk.mode": "record_key", "pk.fields": "k", "insert.mode": "upsert"}, stringKeys,
			[]string{"a", `{"v":1}`, "b", `{"v":2}`, "a", `{"v":3}`, "b", "", "c", ""}, []string{"a|3"}},
		"part of the key": {
			settings{"primary.key.mode": "record_key", "primary.key.fields": "id", "insert.mode": "upsert"}, schemaless,
			[]string{`{"id":1,"x":1}`, `{"v":1}`, `{"id":1,"x":2}`, `{"v":2}`}, []string{"1|2"},
		},
		"value": {
			settings{"pk.mode": "record_value", "pk.fields": "id", "insert.mode": "upsert", "fields.whitelist": "v"},
			schemaless,
			[]string{"", `{"id":1,"v":1,"x":0}`, "", `{"id":1,"v":2,"x":0}`}, []string{"1|2"},
		},
		"kafka": {settings{"pk.mode": "kafka", "field.exclude.list": "events:x,other:v"}, schemaless,
			[]string{"", `{"v":7,"x":0}`, "", "", "", `{"v":7,"x":0}`}, []string{"events|0|0|7", "events|0|2|7"}},
		"header": {
			settings{"primary.key.mode": "record_header", "primary.key.fields": "tenant", "insert.mode": "upsert"},
			schemaless,
			[]string{"", `{"v":1}`, "", `{"v":2}`}, []string{"acme|2"},
		},
		"inserts and deletes": {
			settings{"pk.mode": "record_key", "pk.fields": "k", "delete.enabled": "true"}, stringKeys,
			[]string{"a", `{"v":1}`, "a", "", "a", `{"v":2}`, "b", `{"v":3}`, "b", ""}, []string{"a|2"},
		},
		"no deletes": {settings{"pk.mode": "record_key", "pk.fields": "k", "delete.enabled": "false"}, stringKeys,
			[]string{"a", `{"v":1}`, "a", ""}, []string{"a|1"}},
		"one string": {nil, converter.Formats{Value: stringKeys.Key}, []string{"", "hello"}, []string{"hello"}},
	} {
		t.Run(name, func(t *testing.T) {
			forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
				s.keys = servers.MergeSettings(s.keys, test.keys)
				servers.Must(t, s.applyExternalRecords(test.formats, test.records...))
				s.assertRows("SELECT * FROM events", test.expected...)
			})
		})
	}
}

func TestExternalRecords_InsertAndUpdateModes(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.keys = servers.MergeSettings(s.keys, settings{
			"pk.mode": "record_value", "pk.fields": "id", "insert.mode": "insert",
		})
		servers.Must(t, s.applyExternalRecords(schemaless, "", `{"id":1,"v":1}`))
		assertFatalError(t, s.applyExternalRecords(schemaless, "", `{"id":2,"v":2}`, "", `{"id":1,"v":3}`),
			"unique index", "offset 2")
		s.keys["insert.mode"] = "update"
		s.applyBatch()
		s.assertRows("SELECT * FROM events", "1|3")
	})
}

func TestExternalRecords_KeylessTombstoneFails(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		assertErrorCode(t, s.applyExternalRecords(stringKeys, "a", `{"v":1}`, "a", ""), errs.SinkOldRowMissing,
			"delete.enabled=false")
	})
}

func TestExternalRecords_TemporalValues(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.keys = servers.MergeSettings(s.keys, settings{
			"db.timezone": "America/Denver", "timestamp.fields.list": "epoch",
		})
		s.execSQL(fmt.Sprintf("CREATE TABLE events (at %s(3), epoch %[1]s(3), iso %[1]s(3))",
			s.chooseByProduct("timestamp", "datetime")))
		servers.Must(t, s.applyExternalRecords(withSchemas, "", `{"schema":{"type":"struct","fields":[
			{"field":"at","type":"int64","name":"org.apache.kafka.connect.data.Timestamp"},
			{"field":"epoch","type":"int64"},{"field":"iso","type":"string"}]},
			"payload":{"at":1615566394751,"epoch":1615566394751000,"iso":"2021-03-12T09:26:34.751-07:00"}}`))
		s.assertRows("SELECT * FROM events", "2021-03-12 09:26:34.751|2021-03-12 09:26:34.751|2021-03-12 16:26:34.751")
	})
}

func TestExternalRecords_TakeoverFromDebezium(t *testing.T) {
	change := func(op, before, after string) string {
		return fmt.Sprintf(
			`{"before":%s,"after":%s,"source":{"name":"shop","db":"db","schema":"public","table":"notes"},"op":%q}`,
			before, after, op)
	}
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		servers.Must(t, s.applyExternalRecords(schemaless,
			`{"id":9}`, "",
			`{"id":0}`, change("r", "null", `{"id":0,"title":"a","body":"big"}`),
			"", change("t", "null", "null"),
			`{"id":1}`, change("c", "null", `{"id":1,"title":"a","body":"big"}`),
			`{"id":2}`, change("c", "null", `{"id":2,"title":"b","body":"big"}`)))
		servers.Must(t, s.applyExternalRecords(schemaless,
			`{"id":2}`, change("d", `{"id":2,"title":null,"body":null}`, "null"), `{"id":2}`, "",
			`{"id":1}`, change("u", "null", `{"id":1,"title":"a2","body":"__debezium_unavailable_value"}`)))
		s.assertRows("SELECT * FROM events", "1|a2|big")
		s.applyBatch(notes.withTopic("events", false).changeKey("1", "3", toast, toast))
		s.assertRows("SELECT * FROM events", "3|a2|big")
		servers.Must(t, s.applyExternalRecords(schemaless, "", change("t", "null", "null")))
		s.assertRows("SELECT * FROM events")
	})
}
