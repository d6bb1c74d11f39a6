package examples

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/walclock/walclock/itest/servers"
)

type row = []string

func TestExample_EpochToLocalTime(t *testing.T) {
	e := openExample(t, "epoch-to-local-time")
	db := e.useDatabase(servers.NewTargetPostgresDatabase(t))
	topic := e.useTopic("deviceEvents")
	registry := srfake.New()
	t.Cleanup(registry.Close)
	e.replace("http://localhost:8081", registry.URL())
	id, _, err := registry.RegisterSchema(topic+"-value", sr.Schema{Schema: e.readFile("reading.avsc")})
	servers.Must(t, err)
	for _, line := range e.readLines("readings.jsonl") {
		var reading struct {
			EventTime   struct{ Long int64 }
			Temperature struct{ Int int64 }
		}
		servers.Must(t, json.Unmarshal([]byte(line), &reading))
		// Avro's integers are Go's varints, and each follows the number of its union's branch.
		value := binary.BigEndian.AppendUint32([]byte{0}, uint32(id))
		for _, n := range []int64{1, reading.EventTime.Long, 1, reading.Temperature.Int} {
			value = binary.AppendVarint(value, n)
		}
		e.produce(topic, time.Now(), string(value))
	}

	process := e.run("worker.properties", "denver-time.json", "timestamp-converter.json")
	waitUntilRowsMatch(t, process, db,
		`SELECT "EVENTTIME_MT", "TEMPERATURE" FROM "TEMPERATURE_READINGS_TIMESTAMP_MT" ORDER BY 1`,
		row{"2021-03-12 09:26:34.751", "100"}, row{"2021-07-01 06:00:00", "117"})
	waitUntilRowsMatch(t, process, db,
		`SELECT "EVENTTIME", "TEMPERATURE" FROM "TEMPERATURE_READINGS_TIMESTAMP" ORDER BY 1`,
		row{"2021-03-12 16:26:34.751", "100"}, row{"2021-07-01 12:00:00", "117"})
}

func TestExample_ConvertTimezone(t *testing.T) {
	e := openExample(t, "convert-timezone")
	db := e.useDatabase(servers.NewTargetPostgresDatabase(t))
	db.Exec(t, e.readFile("tables.sql"))
	e.produce(e.useTopic("shop.public.customers"), time.Now(), e.readLines("customer.jsonl")...)

	process := e.run("../worker.properties", "all.properties", "include.properties", "exclude.properties")
	waitUntilRowsMatch(t, process, db, "TABLE all_converted", row{
		"1", "2011-01-11T11:40:30.123456789-05:00", "2011-01-12 03:00:00",
	})
	waitUntilRowsMatch(t, process, db, "TABLE both_included", row{
		"1", "2011-01-11T22:10:30.123456789+05:30", "2011-01-12 13:30:00",
	})
	waitUntilRowsMatch(t, process, db, "TABLE one_excluded", row{
		"1", "2011-01-11T22:10:30.123456789+05:30", "2011-01-12 08:00:00",
	})
}

func TestExample_RouteByLocalDate(t *testing.T) {
	e := openExample(t, "route-by-local-date")
	db := e.useDatabase(servers.NewTargetPostgresDatabase(t))
	topic := e.useTopic("XYZ")
	db.Exec(t, e.readFile("sales.sql"))
	e.produce(topic, time.Date(2023, time.May, 1, 22, 0, 0, 0, time.UTC), `{"id": 1}`)

	process := e.run("../worker.properties", "source.properties", "sink.properties")
	waitUntilRowsMatch(t, process, db, fmt.Sprintf(`TABLE "%s_20230502"`, topic), row{"1"})
	for day, expected := range map[string]string{
		"_20230501": `{"id":1,"sold_at":1682949599000}`, "_20230502": `{"id":2,"sold_at":1682978400000}`,
	} {
		if records := e.kafka.WaitForRecords(t, 1, topic+day); len(records) != 1 ||
			!strings.HasSuffix(string(records[0].Value), `"payload":`+expected+"}") {
			t.Errorf("%s has %d records, the first being %s", day, len(records), records[0].Value)
		}
	}
}

func TestExample_JSONToQuestDB(t *testing.T) {
	e := openExample(t, "json-to-questdb")
	db := servers.NewQuestDBDatabase(t)
	topic := e.useTopic("example-topic")
	people := e.readLines("people.jsonl")
	table := db.Prefix + "example_table"
	e.replace("localhost:9009", db.Addr)
	e.replace("example_table", table)

	e.produce(topic, time.Now(), people[0])
	process := e.run("../worker.properties", "sink.properties")
	waitUntilRowsMatch(t, process, db, "SELECT firstname, lastname, age FROM "+table, row{"Arthur", "Dent", "42"})
	e.produce(topic, time.Now(), people[1])
	waitUntilRowsMatch(t, process, db, "SELECT firstname, lastname, age, city FROM "+table,
		row{"Arthur", "Dent", "42", servers.Null}, row{"Noor", "Haddad", "35", "Amman"})
}

func TestExample_MySQLBothWays(t *testing.T) {
	e := openExample(t, "mysql-both-ways")
	db := e.useDatabase(servers.NewMySQLDatabase(t))
	from := e.useTopic("fromDB")
	to := e.useTopic("toDB")
	db.Exec(t, e.readFile("countries.sql"))
	e.produce(to, time.Now(), e.readLines("result.jsonl")...)

	process := e.run("../worker.properties", "source.properties", "copy.properties", "sink.properties")
	waitUntilRowsMatch(t, process, db, "SELECT revenue, expenses, profit FROM "+to, row{"988500", "731430", "257070"})
	// On a slow machine the next poll may have added the rows again.
	waitUntilRowsMatch(t, process, db, "SELECT DISTINCT * FROM "+from+" ORDER BY country_id",
		row{"1", "Germany"}, row{"2", "Poland"}, row{"3", "United Kingdom"}, row{"4", "Italy"}, row{"5", "Portugal"})

	const expected = `{"schema":{"type":"struct","fields":[{"type":"int32","optional":false,"field":"country_id"},` +
		`{"type":"string","optional":false,"field":"country_name"}],"optional":false},"payload":{"country_id":1,` +
		`"country_name":"Germany"}}`
	if first := e.kafka.WaitForRecords(t, 5, from)[0]; first.Key != nil || string(first.Value) != expected {
		t.Errorf("the first record has the key %q and the value %s", first.Key, first.Value)
	}
}

// The files in testdata have the keys of the two worker files that come with Kafka, those commented out there included.
func TestWorkerConfig_KafkaSampleFiles(t *testing.T) {
	for _, worker := range []string{"standalone", "distributed"} {
		t.Run(worker, func(t *testing.T) {
			e := openExample(t, "mysql-both-ways")
			db := e.useDatabase(servers.NewMySQLDatabase(t))
			topic := e.useTopic("fromDB")
			e.replace("connect-offsets", e.kafka.Prefix+"connect-offsets")
			db.Exec(t, e.readFile("countries.sql"))
			process := e.run("../../itest/examples/testdata/"+worker+".properties", "source.properties",
				"copy.properties")
			waitUntilRowsMatch(t, process, db, "SELECT COUNT(DISTINCT country_name) FROM "+topic, row{"5"})
		})
	}
}
