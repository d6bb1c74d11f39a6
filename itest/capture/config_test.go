package capture

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

func TestConfig_SnapshotModes(t *testing.T) {
	for name, c := range map[string]struct {
		settings properties
		expected []string
	}{
		"initial":      {nil, []string{"r items 1|a", "r items 2|b", "c items 3|c"}},
		"never":        {properties{"snapshot.mode": "NEVER"}, []string{"c items 3|c"}},
		"initial_only": {properties{"snapshot.mode": "initial_only"}, []string{"r items 1|a", "r items 2|b"}},
		"always": {
			properties{"snapshot.mode": "always"},
			[]string{"r items 1|a", "r items 2|b", "c items 3|c", "r items 1|a", "r items 2|b", "r items 3|c"},
		},
		"other tables": {properties{"snapshot.include.collection.list": "public.other"}, []string{"c items 3|c"}},
		"select override": {properties{"snapshot.select.statement.overrides": "public.items",
			"snapshot.select.statement.overrides.public.items": "SELECT upper(v) AS v, id FROM items ORDER BY id " +
				"DESC LIMIT 1;"},
			[]string{"r items 2|B", "c items 3|c"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, itemsTable+"INSERT INTO items VALUES (1, 'a'), (2, 'b')", c.settings)
			f.runOnce()
			f.exec("INSERT INTO items VALUES (3, 'c')")
			f.runOnce()
			f.assertRecords(c.expected...)
			if name == "initial_only" {
				f.assertNoSlotOrPublication()
			}
		})
	}
}

func TestConfig_ColumnIncludeListAndNoTablesMode(t *testing.T) {
	f := newFixture(t, itemsTable+"INSERT INTO items VALUES (1, 'a')", properties{
		"column.include.list": "public.items.id",
	})
	f.runOnce()
	f.exec("INSERT INTO items VALUES (2, 'b')")
	f.runOnce()
	f.assertRecords("r items 1", "c items 2")

	f = newDatabaseFixture(t, servers.NewPostgresDatabase(t), itemsTable, properties{
		"publication.autocreate.mode": "no_tables",
	})
	f.runOnce()
	f.exec("INSERT INTO items VALUES (1, 'a')", "SELECT pg_logical_emit_message(true, 'outbox', 'a')")
	f.runOnce()
	f.assertRecords("p.message outbox")
}

func TestConfig_ColumnRulesApplyToSnapshotAndStream(t *testing.T) {
	const row = `'secret', 'secret', 'secret', 'a😀b', 'k'`
	f := newFixture(t,
		`CREATE TABLE m (id int PRIMARY KEY, gone text, starred text, hashed varchar(12), cut text, k text); `+
			`INSERT INTO m VALUES (1, `+row+`)`, properties{
			"column.exclude.list":                          "public.m.(gone|absent)",
			"column.mask.with.3.chars":                     "public.m.starred",
			"column.truncate.to.2.chars":                   "public.m.cut",
			"column.mask.hash.v2.SHA-256.with.salt.pepper": "PUBLIC.M.HASHED",
			"message.key.columns":                          "public.other:x; public.m:k,id",
			"replica.identity.autoset.values":              "public.m:FULL",
		})
	f.runOnce()
	f.exec("INSERT INTO m VALUES (2, "+row+")", "DELETE FROM m WHERE id = 1")
	f.runOnce()
	maskedValues := "|***|" + f.db.QueryValue(t, "SELECT left(encode(sha256('peppersecret'), 'hex'), 12)") + "|a|k"
	assertEqual(t, f.destination.records[1].key, "k|1")
	f.assertRecords("r m 1"+maskedValues, "c m 2"+maskedValues, "d m 1"+maskedValues+" >")
}

func TestConfig_SkippedOperations(t *testing.T) {
	f := newFixture(t, itemsTable+"ALTER TABLE items ADD hidden int, REPLICA IDENTITY FULL", properties{
		"skipped.operations":           "C, t",
		"skip.messages.without.change": "true",
		"tombstones.on.delete":         "false",
		"column.exclude.list":          ".*hidden",
	})
	f.runOnce()
	f.destination.takeRecords()
	f.exec("INSERT INTO items VALUES (1, 'a')", "UPDATE items SET hidden = 1", "UPDATE items SET v = 'b'",
		"DELETE FROM items", "TRUNCATE items")
	f.runOnce()
	assertEqual(t, fmt.Sprint(f.destination.takeRecords()), "[u items 1|a > 1|b d items 1|b >]")
}

func TestConfig_TransactionMetadata(t *testing.T) {
	f := newFixture(t, itemsTable+keylessTable, properties{"provide.transaction.metadata": "true"})
	f.runOnce()
	f.destination.takeRecords()
	f.exec("INSERT INTO items VALUES (1, 'a'); INSERT INTO bag VALUES ('x'); UPDATE items SET v = 'b'")
	f.runOnce()
	var actual []string
	numbers := regexp.MustCompile(`\d+:\d+|\d{13}`)
	for _, rec := range f.destination.takeRecords() {
		actual = append(actual, numbers.ReplaceAllString(rec.schema.Topic+" "+rec.value+rec.transaction, "N"))
	}
	assertEqual(t, actual, []string{
		"p.transaction BEGIN|N|<NULL>|<NULL>|N", "p.public.items N|1|1", "p.public.bag N|2|1", "p.public.items N|3|2",
		"p.transaction END|N|3|[public.items|2 public.bag|1]|N",
	})
}

func TestLogicalMessages_DeliveredOnce(t *testing.T) {
	f := newFixture(t, itemsTable, properties{"message.prefix.exclude.list": "private"})
	f.runOnce()
	f.destination.takeRecords()
	f.exec("SELECT pg_logical_emit_message(true, 'outbox', 'a'), pg_logical_emit_message(true, 'private', 'b')",
		"SELECT pg_logical_emit_message(true, 'walclock', 'not a request')",
		"SELECT pg_logical_emit_message(false, 'audit', 'c')")
	f.runOnce()
	f.runOnce()
	assertEqual(t, strings.HasSuffix(f.destination.records[0].value, `|outbox|\x61`), true)
	f.assertRecords("p.message outbox", "p.message audit")
}

func TestConfig_Heartbeats(t *testing.T) {
	f := newFixture(t, itemsTable, properties{
		"heartbeat.interval.ms":  "50",
		"heartbeat.action.query": "INSERT INTO items VALUES (1, 'beat') ON CONFLICT DO NOTHING",
	})
	f.start()
	f.waitUntilRecordCount(6)
	f.waitUntilTableMatches("items")
	assertEqual(t, strings.Contains(fmt.Sprint(f.destination.takeRecords()), "__debezium-heartbeat.p p"), true)
}

func TestConfig_NameAdjustmentAndTypePropagation(t *testing.T) {
	f := newFixture(t, `CREATE TABLE "my-table" ("1st.id" serial PRIMARY KEY, price numeric(5,2)); `+
		`COMMENT ON COLUMN "my-table".price IS 'net'`, properties{
		"schema.name.adjustment.mode": "avro", "field.name.adjustment.mode": "avro", "topic.delimiter": "_",
		"datatype.propagate.source.type": `.+\.numeric`, "include.schema.comments": "true",
	})
	f.runOnce()
	controlEvent := f.destination.takeRecords()[0]
	assertEqual(t,
		[]string{
			controlEvent.schema.Topic, controlEvent.schema.Value.Name, controlEvent.schema.Key.Name,
			formatColumns(controlEvent),
		},
		[]string{"p_public_my-table", "p_public_my_table.Envelope", "p_public_my_table.Key", "_1st_id:1 price:2"})
	assertEqual(t,
		strings.ReplaceAll(fmt.Sprint(controlEvent.getRowSchema().Fields[1].Schema.Parameters[2:]),
			"__debezium.source.column.", ""),
		"[{type NUMERIC} {length 5} {scale 2} {name price} {comment net}]")
}
