package parity

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/itest/servers"
)

func runPython(t *testing.T, args ...string) string {
	t.Helper()
	python, err := servers.InstallPython("confluent-kafka[avro]==2.16.2", "fastavro==1.16.0")
	servers.Must(t, err)
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), python, append([]string{"testdata/avro_peer.py"}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, stderr.String())
	}
	return string(out)
}

func newRegistry(t *testing.T) string {
	registry := srfake.New()
	t.Cleanup(registry.Close)
	return registry.URL()
}

func TestAvro_PythonConsumer(t *testing.T) {
	p := newFixture(t)
	registry := newRegistry(t)
	p.db.Exec(t,
		`CREATE TABLE items (id serial PRIMARY KEY, small smallint DEFAULT 3, price numeric(9,2) DEFAULT 1.5,
			exact numeric, ratio real,
			name text NOT NULL, raw bytea, day date, at timestamptz, mood mood, list int[], tags hstore);
		INSERT INTO items VALUES (1, NULL, -12.30, 1.5, 0.5, 'é😀', '\x00ff', '1969-12-31',
			'2021-03-12 16:26:34.751Z', 'happy', '{1,NULL}', 'a=>b')`)
	p.kafka.CreateTopic(t, p.getTopic("items"), 1)
	runWalclock(t, p.kafka, servers.MergeSettings(p.db.SourceConfig(p.name), map[string]string{
		"hstore.handling.mode": "map", "time.precision.mode": "connect",
		"key.converter": "io.confluent.connect.avro.AvroConverter", "key.converter.schema.registry.url": registry,
		"value.converter": "io.confluent.connect.avro.AvroConverter", "value.converter.schema.registry.url": registry,
	}))
	p.kafka.WaitForRecords(t, 1, p.getTopic("items"))
	type event struct {
		Key   map[string]any
		Value struct {
			Before, After map[string]any
			Op            string
			Source        struct{ Table string }
		}
	}
	var actual, expected event
	servers.Must(t,
		json.Unmarshal([]byte(runPython(t, "read", p.kafka.Addr, registry, p.getTopic("items"), "1")), &actual))
	servers.Must(t, json.Unmarshal([]byte(`{"key":{"id":1},"value":{"op":"r","source":{"table":"items"},"after":{
		"id":1,"small":null,"price":"-12.30","exact":{"scale":1,"value":"Dw=="},"ratio":0.5,
		"name":"é😀","raw":"AP8=","day":"1969-12-31",
		"at":"2021-03-12T16:26:34.751000Z","mood":"happy","list":[1,null],"tags":{"a":"b"}}}}`), &expected))
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Error(diff)
	}
}

func TestAvro_PythonProducer(t *testing.T) {
	kafka := servers.NewKafkaBroker(t)
	registry := newRegistry(t)
	topic := kafka.Prefix + ".items"
	kafka.CreateTopic(t, topic, 1)
	runPython(t, "write", kafka.Addr, registry, topic)
	format := converter.Format{Kind: converter.Avro, Registry: converter.Registry{URLs: []string{registry}}}
	r := decodeRecord(t, wire.NewDecoder(converter.Formats{Value: format}), kafka.WaitForRecords(t, 1, topic)[0])
	expected := `{"id":-9223372036854775808,"name":"é\uD83D\uDE00","missing":null,"ratio":0.5,"raw":"\\x00ff",` +
		`"price":-12.30,"day":"1969-12-31",` +
		`"at":"2021-03-12 16:26:34.751001","size":"M","tags":{"a":[1,2]},"inner":{"ok":true}}`
	if actual := pgtext.NewJSONFormatter(r.Schema.Value)(nil, r.Value); string(actual) != expected {
		t.Errorf("actual  %s\nexpected %s", actual, expected)
	}
}
