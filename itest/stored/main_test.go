// Package stored tests that what releases have stored still opens. To add a release's samples:
//
//	WALCLOCK_BINARY=/path/to/its/walclock go test ./itest/stored -record NAME
package stored

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/itest/servers"
)

var recordDirectory = flag.String("record", "", "write the binary's samples to this directory of testdata")

func TestMain(m *testing.M) { servers.Main(m) }

func saveSample(t *testing.T, file string, sample any) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	servers.Must(t, encoder.Encode(sample))
	servers.Must(t, os.MkdirAll(filepath.Join("testdata", *recordDirectory), 0o755))
	servers.Must(t, os.WriteFile(filepath.Join("testdata", *recordDirectory, file), text.Bytes(), 0o644))
}

// loadSamples returns each release's sample of a name, by its path.
func loadSamples[S any](t *testing.T, file string) map[string]S {
	paths, _ := filepath.Glob(filepath.Join("testdata", "*", file))
	if paths == nil {
		t.Fatalf("there is no sample %s", file)
	}
	all := map[string]S{}
	for _, path := range paths {
		var sample S
		text, err := os.ReadFile(path)
		servers.Must(t, err)
		servers.Must(t, json.Unmarshal(text, &sample))
		all[path] = sample
	}
	return all
}

// pipeline keeps one table's history in all three targets.
type pipeline struct {
	*testing.T
	kafka   *servers.Broker
	source  *servers.Database
	targets map[string]*servers.Database
	table   string
	args    []string
}

func newPipeline(t *testing.T, throughKafka bool) *pipeline {
	p := &pipeline{
		T:      t,
		kafka:  servers.NewKafkaBroker(t),
		source: servers.NewPostgresDatabase(t),
		targets: map[string]*servers.Database{
			"postgres": servers.NewTargetPostgresDatabase(t),
			"mysql":    servers.NewMySQLDatabase(t),
			"questdb":  servers.NewQuestDBDatabase(t),
		},
	}
	p.table = p.targets["questdb"].Prefix + "orders"
	p.args = []string{
		"replicate", p.source.URL, p.targets["postgres"].URL, p.targets["mysql"].URL, p.targets["questdb"].URL,
		"--once", "--name", p.kafka.Prefix, "--timezone", "America/Denver", "--set", "walclock.mode=history",
	}
	if throughKafka {
		p.args = append(p.args, "--kafka", p.kafka.Addr)
	}
	p.exec("CREATE TABLE %s (id int PRIMARY KEY, step int, price numeric(6,2), at timestamp)")
	p.exec("INSERT INTO %s VALUES (1, 0, 1.5, '2026-11-01 08:30')")
	p.run(0)
	p.exec("UPDATE %s SET step = 1")
	p.run(0)
	return p
}

func (p *pipeline) exec(statement string) { p.source.Exec(p.T, fmt.Sprintf(statement, p.table)) }

func (p *pipeline) run(status int) string {
	p.Helper()
	process := servers.RunWalclock(p.T, p.args...)
	if actual := process.Wait(); actual != status {
		p.Fatalf("exit status %d, expected %d", actual, status)
	}
	return process.Output()
}

// entry is one stored JSON text, and the way to replace it.
type entry struct {
	text  string
	write func(text string)
}

// readEntries returns all that the pipeline has stored, under names that are the same in each run.
func (p *pipeline) readEntries() map[string]entry {
	all := map[string]entry{}
	for _, topic := range p.kafka.Topics(p.T, wire.CheckpointTopic(p.kafka.Prefix)) {
		for _, r := range p.kafka.Read(p.T, topic) {
			all["kafka checkpoint "+p.insertPlaceholders(string(r.Key))] = entry{string(r.Value), func(text string) {
				p.kafka.Produce(p.T, &kgo.Record{Topic: topic, Key: r.Key, Value: []byte(text)})
			}}
		}
	}
	for product := range p.targets {
		p.addRows(all, product, "walclock_bookmarks", "name", "value")
		p.addRows(all, product, "walclock_tables", "source", "state")
	}
	maps.DeleteFunc(all, func(_ string, e entry) bool { return !strings.HasPrefix(e.text, "{") })
	return all
}

var targetSuffix = regexp.MustCompile(`_(postgres|mysql|questdb)_[0-9a-f]{8}`)

func (p *pipeline) addRows(all map[string]entry, product, table, key, value string) {
	db := p.targets[product]
	connectorFilter := fmt.Sprintf("connector LIKE '%s%%'", p.kafka.Prefix)
	order := ""
	if product == "questdb" {
		db.QueryRows(p.T, fmt.Sprintf("SELECT wait_wal_table('%s')", table))
		if key == "name" {
			order = " ORDER BY epoch"
		}
	}
	for _, row := range db.QueryRows(p.T,
		fmt.Sprintf("SELECT %s, %s FROM %s WHERE %s%s", key, value, table, connectorFilter, order)) {
		all[product+" "+table+" "+targetSuffix.ReplaceAllString(p.insertPlaceholders(row[0]), "")] = entry{
			row[1], func(text string) {
				if product == "mysql" {
					text = strings.ReplaceAll(text, `\`, `\\`)
				}
				db.Exec(p.T,
					fmt.Sprintf("UPDATE %s SET %s = '%s' WHERE %s AND %s = '%s' AND %[2]s <> ''", table, value, text,
						connectorFilter, key, row[0]))
				if product == "questdb" {
					db.QueryRows(p.T, fmt.Sprintf("SELECT wait_wal_table('%s')", table))
				}
			},
		}
	}
}

// listPlaceholders pairs each name that is generated for this run with its placeholder in a sample.
func (p *pipeline) listPlaceholders() [][2]string {
	return [][2]string{
		{p.table, "TABLE"}, {p.kafka.Prefix, "NAME"}, {p.source.Name, "SOURCE"}, {p.targets["mysql"].Name, "MYSQL"},
	}
}

func (p *pipeline) insertPlaceholders(text string) string {
	for _, name := range p.listPlaceholders() {
		text = strings.ReplaceAll(text, name[0], "<"+name[1]+">")
	}
	return text
}

func (p *pipeline) expandPlaceholders(text string) string {
	for _, name := range p.listPlaceholders() {
		text = strings.ReplaceAll(text, "<"+name[1]+">", name[0])
	}
	return text
}

// describeColumns describes each target's metadata tables and its history table.
func (p *pipeline) describeColumns() map[string]string {
	all := map[string]string{}
	for product, db := range p.targets {
		tables := []string{p.table, "walclock_bookmarks", "walclock_owners", "walclock_tables", "walclock_version"}
		if product == "questdb" {
			tables = append(tables, "walclock_alterations")
		}
		for _, table := range tables {
			var columns []string
			for _, row := range db.QueryRows(p.T, fmt.Sprintf(columnsQueries[product], table)) {
				columns = append(columns, row[0])
			}
			all[product+" "+p.insertPlaceholders(table)] = strings.Join(columns, ", ")
		}
	}
	return all
}

var columnsQueries = map[string]string{
	"postgres": `SELECT concat_ws(' ', attname, format_type(atttypid, atttypmod),
		CASE WHEN attnum = ANY (indkey) THEN 'key' END)
		FROM pg_attribute JOIN pg_index ON indrelid = attrelid AND indisprimary
		WHERE attrelid = '%s'::regclass AND attnum > 0 ORDER BY attnum`,
	"mysql": `SELECT concat_ws(' ', column_name, column_type, IF(column_key = 'PRI', 'key', NULL))
		FROM information_schema.columns
		WHERE table_schema = DATABASE() AND table_name = '%s' ORDER BY ordinal_position`,
	"questdb": `SELECT concat("column", ' ', type, CASE WHEN upsertKey THEN ' key' ELSE '' END) FROM ` +
		`table_columns('%s')`,
}
