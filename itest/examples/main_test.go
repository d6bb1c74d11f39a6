// Package examples runs the files in the examples directory on real servers.
package examples

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/itest/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

// example is one example directory, with the addresses, credentials and names that a test substitutes in its files.
type example struct {
	t            *testing.T
	directory    string
	kafka        *servers.Broker
	replacements []string
}

func openExample(t *testing.T, directory string) *example {
	t.Parallel()
	e := &example{t: t, directory: filepath.Join("..", "..", "examples", directory), kafka: servers.NewKafkaBroker(t)}
	e.replace("localhost:9092", e.kafka.Addr)
	admin, err := servers.ReserveAddr()
	servers.Must(t, err)
	e.replace("localhost:8083", admin)
	e.replace("\nname=", "\nname="+e.kafka.Prefix)
	e.replace(`"name": "readings`, `"name": "`+e.kafka.Prefix)
	return e
}

func (e *example) replace(old, replacement string) {
	e.replacements = append(e.replacements, old, replacement)
}

func (e *example) useDatabase(db *servers.Database) *servers.Database {
	e.replace("localhost:5432/demo", db.Addr+"/"+db.Name)
	e.replace("localhost:3306/demo", db.Addr+"/"+db.Name)
	e.replace("=demo\n", "="+db.User+"\n")
	e.replace(`"demo"`, `"`+db.User+`"`)
	e.replace("secret", db.Password)
	return db
}

// useTopic prefixes name so that it is unique to this test.
func (e *example) useTopic(name string) string {
	e.replace(name, e.kafka.Prefix+name)
	return e.kafka.Prefix + name
}

func (e *example) readFile(file string) string {
	text, err := os.ReadFile(filepath.Join(e.directory, file))
	servers.Must(e.t, err)
	return string(text)
}

func (e *example) readLines(file string) []string {
	return strings.Split(strings.TrimSpace(e.readFile(file)), "\n")
}

// produce writes lines as a console producer does, creating the topic if necessary. A tab ends a line's key.
func (e *example) produce(topic string, at time.Time, lines ...string) {
	if len(e.kafka.Topics(e.t, topic)) == 0 {
		e.kafka.CreateTopic(e.t, topic, 1, "retention.ms=-1")
	}
	for _, line := range lines {
		record := &kgo.Record{Topic: topic, Value: []byte(line), Timestamp: at}
		if key, value, keyed := strings.Cut(line, "}\t"); keyed {
			record.Key = []byte(key + "}")
			record.Value = []byte(value)
		}
		e.kafka.Produce(e.t, record)
	}
}

func (e *example) run(files ...string) *servers.Process {
	args := []string{"run"}
	directory := e.t.TempDir()
	for _, file := range files {
		text := strings.NewReplacer(e.replacements...).Replace("\n" + e.readFile(file))
		if strings.Contains(text, "localhost") {
			e.t.Fatalf("%s has an address that the test does not replace", file)
		}
		path := filepath.Join(directory, filepath.Base(file))
		servers.Must(e.t, os.WriteFile(path, []byte(text), 0o600))
		args = append(args, path)
	}
	return servers.RunWalclock(e.t, args...)
}

// waitUntilRowsMatch waits until a query returns the expected rows. It fails if walclock exits.
func waitUntilRowsMatch(
	t *testing.T, process *servers.Process, db *servers.Database, query string, expected ...[]string,
) {
	t.Helper()
	servers.WaitUntil(t, func() error {
		if !process.IsRunning() {
			t.Fatal("walclock has exited")
		}
		actual, err := db.Query(query)
		if diff := cmp.Diff(expected, actual); err == nil && diff != "" {
			return errors.New(query + " (-expected +actual)\n" + diff)
		}
		return err
	})
}
