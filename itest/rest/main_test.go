// Package rest tests the admin server and workers in a cluster, through the binary, on real servers.
package rest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

type (
	settings   = map[string]string
	jsonObject = map[string]any
)

// client is a REST client for a walclock or Kafka Connect worker.
type client struct {
	t    *testing.T
	url  string
	http *http.Client
	// headers are added to every request. The Host entry sets Request.Host.
	headers settings
}

type response struct {
	statusCode int
	header     http.Header
	body       string
}

func (c client) withHeaders(headers settings) client {
	c.headers = servers.MergeSettings(c.headers, headers)
	return c
}

// sendRequest sends a string body verbatim, and encodes any other body as JSON.
func (c client) sendRequest(method, path string, body any) (response, error) {
	var encoded bytes.Buffer
	if text, ok := body.(string); ok {
		encoded.WriteString(text)
	} else if body != nil {
		servers.Must(c.t, json.NewEncoder(&encoded).Encode(body))
	}
	request, err := http.NewRequest(method, c.url+path, &encoded)
	servers.Must(c.t, err)
	for name, value := range servers.MergeSettings(settings{"Content-Type": "application/json"}, c.headers) {
		request.Header.Set(name, value)
	}
	request.Host = c.headers["Host"]
	httpResponse, err := c.http.Do(request)
	if err != nil {
		return response{}, err
	}
	defer httpResponse.Body.Close()
	text, err := io.ReadAll(httpResponse.Body)
	return response{httpResponse.StatusCode, httpResponse.Header, string(text)}, err
}

// assertResponse sends a request, and fails the test unless the response has expectedStatus, contains all texts and
// contains no password.
func (c client) assertResponse(expectedStatus int, method, path string, body any, texts ...string) response {
	c.t.Helper()
	actual, err := c.sendRequest(method, path, body)
	servers.Must(c.t, err)
	if actual.statusCode != expectedStatus || strings.Contains(actual.body, servers.Password) {
		c.t.Fatalf("%s %s returned %d %s, expected %d and no password", method, path, actual.statusCode, actual.body,
			expectedStatus)
	}
	for _, text := range texts {
		if !strings.Contains(actual.body, text) {
			c.t.Fatalf("%s %s returned %s, expected it to contain %q", method, path, actual.body, text)
		}
	}
	return actual
}

func (c client) getJSON(path string, destination any) {
	c.t.Helper()
	servers.Must(c.t, json.Unmarshal([]byte(c.assertResponse(200, "GET", path, nil).body), destination))
}

func (c client) createConnector(config settings) {
	c.t.Helper()
	c.assertResponse(201, "POST", "/connectors", jsonObject{"name": config["name"], "config": config})
}

// waitUntilContains polls path with GET until the body contains all texts, and returns that response.
func (c client) waitUntilContains(path string, texts ...string) (actual response) {
	c.t.Helper()
	servers.WaitUntil(c.t, func() (err error) {
		actual, err = c.sendRequest("GET", path, nil)
		for _, text := range texts {
			if err == nil && !strings.Contains(actual.body, text) {
				err = fmt.Errorf("%s returned %s, expected it to contain %q", path, actual.body, text)
			}
		}
		return err
	})
	return actual
}

// waitUntilState waits until connector name is in state, and returns its worker_id.
func (c client) waitUntilState(name, state string) (worker string) {
	c.t.Helper()
	var connectorStatus struct {
		Connector struct {
			Worker string `json:"worker_id"`
		}
	}
	actual := c.waitUntilContains("/connectors/"+name+"/status", `"connector":{"state":"`+state+`"`)
	servers.Must(c.t, json.Unmarshal([]byte(actual.body), &connectorStatus))
	return connectorStatus.Connector.Worker
}

type worker struct {
	client
	*servers.Process
	addr      string
	env, args []string
}

// newWorker returns an unstarted worker. Its state directory is a new temporary one unless workerConfig sets
// walclock.state.dir.
func newWorker(t *testing.T, workerConfig settings, connectors ...settings) *worker {
	addr, err := servers.ReserveAddr()
	servers.Must(t, err)
	w := &worker{
		client: client{t: t, url: "http://" + addr, http: &http.Client{Timeout: 2 * servers.DefaultTimeout}},
		addr:   addr,
	}
	workerConfig = servers.MergeSettings(settings{"listeners": w.url, "walclock.state.dir": t.TempDir()}, workerConfig)
	workerConfig["listeners"] = strings.ReplaceAll(workerConfig["listeners"], "ADDR", addr)
	w.args = []string{"run", servers.WriteTempProperties(t, workerConfig)}
	for _, connector := range connectors {
		w.args = append(w.args, servers.WriteTempProperties(t, connector))
	}
	return w
}

func (w *worker) start() *worker {
	w.t.Helper()
	w.Process = servers.RunWalclockWithEnv(w.t, w.env, w.args...)
	w.waitUntilContains("/healthz")
	return w
}

// assertStartFails starts the worker, and asserts that it exits with expectedStatus and prints all texts.
func (w *worker) assertStartFails(expectedStatus int, texts ...string) {
	w.t.Helper()
	process := servers.RunWalclock(w.t, w.args...)
	if actual := process.Wait(); actual != expectedStatus {
		w.t.Fatalf("exit status %d, expected %d", actual, expectedStatus)
	}
	for _, text := range texts {
		if !strings.Contains(process.Output(), text) {
			w.t.Fatalf("the output does not contain %q", text)
		}
	}
}

// fixture holds the databases and connector configs that replicate the table items through Kafka.
type fixture struct {
	t                        *testing.T
	kafka                    *servers.Broker
	sourceDB, targetDB       *servers.Database
	sourceConfig, sinkConfig settings
	topic, checksumSQL       string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{
		t:        t,
		kafka:    servers.NewKafkaBroker(t),
		sourceDB: servers.NewPostgresDatabase(t),
		targetDB: servers.NewTargetPostgresDatabase(t),
	}
	f.sourceDB.Exec(t, "CREATE TABLE items (id serial PRIMARY KEY, note text DEFAULT md5(random()::text)); "+
		"INSERT INTO items DEFAULT VALUES")
	f.sourceConfig = f.sourceDB.SourceConfig(f.kafka.Prefix)
	f.topic = f.kafka.Prefix + ".public.items"
	f.sinkConfig = settings{
		"name":                   f.kafka.Prefix + "_sink",
		"connector.class":        "io.debezium.connector.jdbc.JdbcSinkConnector",
		"topics":                 f.topic,
		"connection.url":         f.targetDB.JDBC,
		"connection.username":    f.targetDB.User,
		"connection.password":    f.targetDB.Password,
		"collection.name.format": "items", "schema.evolution": "basic",
	}
	f.checksumSQL = "SELECT count(*), md5(string_agg(id || note, '' ORDER BY id)) FROM items"
	return f
}

func (f *fixture) newStandaloneConfig() settings { return settings{"bootstrap.servers": f.kafka.Addr} }

func (f *fixture) insertRow() { f.sourceDB.Exec(f.t, "INSERT INTO items DEFAULT VALUES") }

func (f *fixture) waitUntilTableMatches() {
	f.t.Helper()
	expected := f.sourceDB.QueryRows(f.t, f.checksumSQL)
	servers.WaitUntil(f.t, func() error {
		if actual, err := f.targetDB.Query(f.checksumSQL); err != nil || !reflect.DeepEqual(actual, expected) {
			//nolint:errorlint // err may be nil
			return fmt.Errorf("the target has %v (%v), expected %v", actual, err, expected)
		}
		return nil
	})
}

// waitUntilSlotActive waits until the source slot's active column equals expected: "true", "false", or "missing" if
// there is no slot.
func (f *fixture) waitUntilSlotActive(expected string) {
	f.t.Helper()
	servers.WaitUntil(f.t, func() error {
		actual := f.sourceDB.QueryValue(f.t,
			"SELECT coalesce((SELECT active::text FROM pg_replication_slots WHERE slot_name = $1), 'missing')",
			f.sourceConfig["slot.name"])
		if actual != expected {
			return fmt.Errorf("the slot's active state is %s, expected %s", actual, expected)
		}
		return nil
	})
}
