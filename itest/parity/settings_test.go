package parity

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/itest/servers"
)

// extractAfterImages returns the bytes of each record's new row.
func extractAfterImages(t *testing.T, records []*kgo.Record) (rows []json.RawMessage) {
	for _, r := range records {
		var value struct{ After json.RawMessage }
		servers.Must(t, json.Unmarshal(r.Value, &value))
		rows = append(rows, value.After)
	}
	return rows
}

var withoutSchemas = map[string]string{
	"key.converter.schemas.enable": "false", "value.converter.schemas.enable": "false",
}

func TestSnapshotAndStream_IndependentOfServerSettings(t *testing.T) {
	var expected json.RawMessage
	for _, settings := range [][]string{
		nil,
		{
			"DateStyle = 'SQL, DMY'", "TimeZone = 'Asia/Kathmandu'", "IntervalStyle = sql_standard",
			"extra_float_digits = -10", "bytea_output = escape",
		},
		{
			"DateStyle = German", "TimeZone = 'America/St_Johns'", "IntervalStyle = iso_8601", "extra_float_digits = 0",
			"standard_conforming_strings = off",
		},
	} {
		p := newFixture(t)
		table := &table{random: newRandom(100), name: "everything", isKeyless: true}
		p.db.Exec(t, table.generateDDL(listColumnTypes(true), true))
		for i := range table.columns {
			table.columns[i].notNull = true // so that every column gets a value
		}
		p.db.Exec(t, table.generateInsert())
		for _, setting := range settings {
			p.db.Exec(t, fmt.Sprintf("ALTER DATABASE %s SET %s", p.db.Name, setting))
		}
		p.kafka.CreateTopic(t, p.getTopic(table.name), 1)
		walclock := runWalclock(t, p.kafka, servers.MergeSettings(p.db.SourceConfig(p.name), withoutSchemas))
		p.kafka.WaitForRecords(t, 1, p.getTopic(table.name))
		p.db.Exec(t, "INSERT INTO everything SELECT * FROM everything")
		rows := extractAfterImages(t, p.kafka.WaitForRecords(t, 2, p.getTopic(table.name)))
		if expected == nil {
			expected = rows[0]
		}
		differences := map[string]string{}
		collectDifferences(differences, "snapshot", expected, rows[0])
		collectDifferences(differences, "stream", expected, rows[1])
		if len(differences) > 0 {
			t.Errorf("under %v: %v", settings, differences)
		}
		walclock.Stop()
	}
}

// Values that Debezium omits, rounds or converts to NULL are exact for a reader of walclock's headers.
func TestFieldOverrides_PreserveExactValues(t *testing.T) {
	p := newFixture(t)
	values := []struct{ sql, text string }{
		{"numeric(5,2) NOT NULL", "NaN"},
		{"numeric", "1.500"},
		{"int[]", "[0:1][1:2]={{1,2},{3,NULL}}"},
		{"date", "-infinity"},
		{"timestamp", "294276-12-31 23:59:59.999999"},
		{"timetz", "24:00:00+05:30"},
		{"interval", "1 year -3 days +00:00:01.000001"},
		{"varbit", "0010"},
		{"pair", `(1,"a b")`},
		{"box[]", "{(3,4),(1,2);NULL}"},
		{"int4multirange", "{[1,3)}"},
		{"mood[]", "{sad,NULL}"},
		{"interval[]", `{"1 mon",NULL}`},
		{"point[]", `{"(1,2)"}`},
		{"varbit[]", "{01}"},
		{"bit(2)[]", "{01}"},
		{"xml[]", "{<a/>}"},
		{"hstore[]", `{"\"a\"=>NULL"}`},
	}
	definition := "id int PRIMARY KEY"
	row := ""
	for i, value := range values {
		definition = fmt.Sprintf("%s, c%d %s", definition, i, value.sql)
		row = row + ", " + quoteLiteral(value.text)
	}
	p.db.Exec(t, "CREATE TABLE lossy ("+definition+"); INSERT INTO lossy VALUES (1"+row+")")
	runWalclock(t, p.kafka, servers.MergeSettings(p.db.SourceConfig(p.name), withoutSchemas))
	p.kafka.WaitForRecords(t, 1, p.getTopic("lossy"))
	p.db.Exec(t, "INSERT INTO lossy VALUES (2"+row+")")
	for _, in := range p.kafka.WaitForRecords(t, 2, p.getTopic("lossy")) {
		r := decodeRecord(t, wire.NewDecoder(converter.Formats{}), in)
		fields := r.Schema.Value.Fields[envelope.EnvelopeAfter].Schema.Fields
		after := r.Value.Items()[envelope.EnvelopeAfter].Items()
		for i, value := range values {
			if actual := pgtext.NewFormatter(fields[i+1].Schema)(nil, after[i+1]); string(actual) != value.text {
				t.Errorf("%c: %s %s arrived as %s", r.Op, value.sql, value.text, actual)
			}
		}
	}
}
