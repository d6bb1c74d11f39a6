package parity

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/itest/servers"
)

// debeziumTopicSuffix is appended to Debezium's topics. Both connectors have the same topic.prefix, which is part of
// every schema.
const debeziumTopicSuffix = ".upstream"

// fixture runs Debezium and walclock on the same tables with the same settings.
type fixture struct {
	kafka    *servers.Broker
	db       *servers.Database
	name     string
	formats  converter.Formats
	debezium *servers.ConnectWorker
	walclock *servers.Process
}

func newFixture(t *testing.T) *fixture {
	kafka := servers.NewKafkaBroker(t)
	p := &fixture{kafka: kafka, db: servers.NewPostgresDatabase(t), name: kafka.Prefix}
	p.db.Exec(t, userTypesSQL)
	return p
}

func (p *fixture) getTopic(table string) string { return p.name + ".public." + table }

func (p *fixture) startConnectors(t *testing.T, settings map[string]string, tables ...string) {
	for _, table := range tables {
		p.kafka.CreateTopic(t, p.getTopic(table), 3)
		p.kafka.CreateTopic(t, p.getTopic(table)+debeziumTopicSuffix, 3)
	}
	p.debezium = servers.RunDebezium(t,
		servers.MergeSettings(p.db.SourceConfig(p.name+"_upstream"), settings, map[string]string{
			"topic.prefix": p.name, "poll.interval.ms": "20", "transforms": "route",
			"transforms.route.type":  "org.apache.kafka.connect.transforms.RegexRouter",
			"transforms.route.regex": ".*", "transforms.route.replacement": "$0" + debeziumTopicSuffix,
		}))
	p.formats = connectors.ParseFormats(config.NewKeys(settings))
	p.walclock = runWalclock(t, p.kafka, servers.MergeSettings(p.db.SourceConfig(p.name), settings))
}

func runWalclock(t *testing.T, kafka *servers.Broker, connector map[string]string) *servers.Process {
	listener, err := servers.ReserveAddr()
	servers.Must(t, err)
	worker := map[string]string{"bootstrap.servers": kafka.Addr, "listeners": "http://" + listener}
	return servers.RunWalclock(t, "run", servers.WriteTempProperties(t, worker),
		servers.WriteTempProperties(t, connector))
}

// readRecords omits Debezium's tombstones for a table without a key, which delete nothing and which walclock does not
// write.
func (p *fixture) readRecords(t *testing.T, topic string) []*kgo.Record {
	return slices.DeleteFunc(p.kafka.Read(t, topic), func(r *kgo.Record) bool { return r.Key == nil && r.Value == nil })
}

// waitForRecords waits until both connectors have written the given number of records for table. It fails immediately
// if either connector fails.
func (p *fixture) waitForRecords(t *testing.T, table string, records int) {
	t.Helper()
	servers.WaitUntil(t, func() error {
		if status, _ := p.debezium.GetStatus(p.name + "_upstream"); len(status.Tasks) > 0 &&
			status.Tasks[0].State == "FAILED" {
			trace := status.Tasks[0].Trace
			t.Fatalf("Debezium has failed: %.600s", trace[max(0, strings.LastIndex(trace, "Caused by")):])
		}
		if !p.walclock.IsRunning() {
			t.Fatalf("walclock has ended: %s", p.walclock.Output())
		}
		for _, topic := range []string{p.getTopic(table) + debeziumTopicSuffix, p.getTopic(table)} {
			if actual := len(p.readRecords(t, topic)); actual < records {
				return fmt.Errorf("%s has %d records of %d", topic, actual, records)
			}
		}
		return nil
	})
}

func (p *fixture) assertTopicsEqual(t *testing.T, table string) {
	t.Helper()
	debeziumRecords := p.readRecords(t, p.getTopic(table)+debeziumTopicSuffix)
	assertRecordsEqual(t, debeziumRecords, p.readRecords(t, p.getTopic(table)))
	decoder := wire.NewDecoder(p.formats)
	for _, in := range debeziumRecords {
		if r := decodeRecord(t, decoder, in); !r.IsTombstone &&
			(r.Op == envelope.OpNone || r.Schema.Table.String() != "public."+table) {
			t.Errorf("Debezium's record was read as %q of table %s", r.Op, r.Schema.Table)
		}
	}
}

var timeModes = []string{
	"adaptive", "adaptive_time_microseconds", "microseconds", "nanoseconds", "connect", "isostring", "structured",
}

// generateSettings returns the settings for run n. Any seven consecutive runs cover every value of every mode, and the
// seed varies the combinations.
func generateSettings(n int) map[string]string {
	shifts := newRandom(-1)
	selectValue := func(values ...string) string { return values[(n+shifts.IntN(len(values)))%len(values)] }
	settings := map[string]string{
		"time.precision.mode":       selectValue(timeModes...),
		"decimal.handling.mode":     selectValue("precise", "double", "precise", "string"),
		"binary.handling.mode":      selectValue("bytes", "base64", "base64-url-safe", "hex"),
		"interval.handling.mode":    selectValue("numeric", "string"),
		"hstore.handling.mode":      selectValue("json", "map"),
		"money.fraction.digits":     selectValue("2", "2", "4"),
		"include.unknown.datatypes": selectValue("false", "false", "true"),
	}
	converter := map[string]string{
		"":                           "org.apache.kafka.connect.json.JsonConverter",
		".schemas.enable":            selectValue("true", "true", "true", "false", "true", "false"),
		".decimal.format":            selectValue("BASE64", "BASE64", "NUMERIC", "NUMERIC", "BASE64"),
		".replace.null.with.default": selectValue("false", "true", "false"),
	}
	for key, value := range converter {
		settings["key.converter"+key] = value
		settings["value.converter"+key] = value
	}
	return settings
}

func TestDebezium_RandomTablesMatchBytesAndPartitions(t *testing.T) {
	for n := range timeModes {
		t.Run(strconv.Itoa(n), func(t *testing.T) {
			p := newFixture(t)
			r := newRandom(n)
			settings := generateSettings(n)
			t.Logf("seed %d, settings %v", *seed, settings)
			tables, definitions := generateTables(r, settings["include.unknown.datatypes"] == "true")
			var names []string
			for i, table := range tables {
				names = append(names, table.name)
				p.db.Exec(t, definitions[i])
				table.excludeUnsupportedValues(settings)
				if settings["time.precision.mode"] == "nanoseconds" {
					// Debezium has no fallback value for a NanoTimestamp, and fails on a key-only old row.
					p.db.Exec(t, "ALTER TABLE "+table.name+" REPLICA IDENTITY FULL")
				}
				for range 12 {
					p.db.Exec(t, table.generateInsert())
				}
			}
			p.startConnectors(t, settings, names...)
			for _, table := range tables {
				p.waitForRecords(t, table.name, table.recordCount)
			}
			for range 40 {
				p.db.Exec(t, chooseOne(r, tables...).generateChange()+chooseOne(r, tables...).generateChange())
			}
			for _, table := range tables {
				p.waitForRecords(t, table.name, table.recordCount)
				p.assertTopicsEqual(t, table.name)
			}
		})
	}
}

func TestDebezium_DeleteFallbackValues(t *testing.T) {
	for name, settings := range map[string]map[string]string{
		"default":    {"value.converter.replace.null.with.default": "false"},
		"structured": {"value.converter.replace.null.with.default": "false", "time.precision.mode": "structured"},
		"strings": {
			"value.converter.replace.null.with.default": "false",
			"time.precision.mode":                       "isostring",
			"decimal.handling.mode":                     "string",
			"interval.handling.mode":                    "string",
			"binary.handling.mode":                      "hex",
			"hstore.handling.mode":                      "map",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newFixture(t)
			table := &table{random: newRandom(200), name: "bare", hasOnlyRequiredColumns: true}
			table.excludeUnsupportedValues(settings)
			p.db.Exec(t, table.generateDDL(listColumnTypes(false), false)+table.generateInsert())
			p.startConnectors(t, settings, table.name)
			p.waitForRecords(t, table.name, 1)
			p.db.Exec(t, "DELETE FROM bare")
			p.waitForRecords(t, table.name, 3)
			p.assertTopicsEqual(t, table.name)
		})
	}
}

func TestDebezium_UnchangedToastPlaceholders(t *testing.T) {
	for name, settings := range map[string]map[string]string{
		"default": nil,
		"own": {
			"unavailable.value.placeholder": "left as it was",
			"hstore.handling.mode":          "map",
			"binary.handling.mode":          "hex",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newFixture(t)
			p.db.Exec(t,
				`CREATE TABLE large (id int PRIMARY KEY, n int, a text NOT NULL, b bytea, c jsonb, d xml,
					e varchar, f hstore, g text[], h int[], i bigint[], j uuid[], k date[], l jsonb[]);
				DO $$ DECLARE c text; BEGIN FOREACH c IN ARRAY '{a,b,c,d,e,f,g,h,i,j,k,l}'::text[] LOOP
					EXECUTE format('ALTER TABLE large ALTER %I SET STORAGE EXTERNAL', c); END LOOP; END $$;
				INSERT INTO large SELECT 1, 0, x, x::bytea, to_jsonb(x), x::xml, x, hstore('k', x), ARRAY[x],
					array_fill(1, '{999}'), array_fill(1::bigint, '{999}'), array_fill(gen_random_uuid(), '{999}'),
					array_fill(current_date, '{999}'), ARRAY[to_jsonb(x)]
				FROM repeat('x', 4000) x`)
			p.startConnectors(t, settings, "large")
			p.waitForRecords(t, "large", 1)
			p.db.Exec(t, `UPDATE large SET n = 1; UPDATE large SET id = 2; ALTER TABLE large REPLICA IDENTITY FULL; `+
				`UPDATE large SET n = 2`)
			p.waitForRecords(t, "large", 6)
			p.assertTopicsEqual(t, "large")
		})
	}
}
