package servers

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
)

const (
	connectVersion  = "4.4.0"
	debeziumVersion = "3.8.0.Final"
	jsonConverter   = "org.apache.kafka.connect.json.JsonConverter"
)

// ConnectWorker is a standalone Kafka Connect worker with Debezium's PostgreSQL connector and Kafka's transforms.
type ConnectWorker struct {
	server
	Addr string // of the REST API

	kafkaAddr string
	options   Options
}

// StartConnect starts a worker with no connectors. The options' Settings are the worker's properties; both converters
// are JSON unless Settings overrides them.
func StartConnect(kafkaAddr string, options Options) (w *ConnectWorker, err error) {
	w = &ConnectWorker{kafkaAddr: kafkaAddr, options: options}
	w.server, err = newServer("connect", &w.Addr)
	if err != nil {
		return nil, err
	}
	return closeOnError(w, w.Start())
}

// Start starts the worker again after Stop or Kill. It keeps its offsets, but its connectors must be added again.
func (w *ConnectWorker) Start() error {
	lib, err := installJars("connect-"+connectVersion, []string{
		"org.apache.kafka:connect-runtime:" + connectVersion, "org.apache.kafka:connect-json:" + connectVersion,
		"org.apache.kafka:connect-transforms:" + connectVersion, consoleLogger,
	})
	if err != nil {
		return err
	}
	debezium, err := installJars("debezium-"+debeziumVersion,
		[]string{"io.debezium:debezium-connector-postgres:" + debeziumVersion},
		"kafka-clients", "connect-api", "slf4j-api")
	if err != nil {
		return err
	}
	config := w.path("worker.properties")
	err = WriteProperties(config, MergeSettings(map[string]string{
		"bootstrap.servers": w.kafkaAddr, "listeners": "http://" + w.Addr,
		"plugin.path": filepath.Dir(debezium), "plugin.discovery": "service_load",
		"offset.storage.file.filename": w.path("offsets"),
		"key.converter":                jsonConverter,
		"value.converter":              jsonConverter,
	}, w.options.unlessBenchmark(map[string]string{"offset.flush.interval.ms": "1000"}), w.options.Settings))
	if err != nil {
		return err
	}
	cmd, err := javaCommand(w.options, "768m", "-Djava.io.tmpdir="+w.Dir,
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-Dorg.slf4j.simpleLogger.log.io.debezium=info", "-cp", lib+"/*",
		"org.apache.kafka.connect.cli.ConnectStandalone", config)
	if err != nil {
		return err
	}
	return w.launch(cmd, func() error { return w.Call(http.MethodGet, "/health", nil, nil) })
}

// PutConnector creates or reconfigures the connector that config's "name" names.
func (w *ConnectWorker) PutConnector(config map[string]string) error {
	return w.Call(http.MethodPut, connectorPath(config["name"])+"/config", config, nil)
}

// Delete stops and removes a connector.
func (w *ConnectWorker) Delete(name string) error {
	return w.Call(http.MethodDelete, connectorPath(name), nil, nil)
}

// ConnectState is the state of a connector or task, such as RUNNING or FAILED, with the stack trace of a failure.
type ConnectState struct{ State, Trace string }

// ConnectorStatus is the state of a connector and of each of its tasks.
type ConnectorStatus struct {
	Connector ConnectState
	Tasks     []ConnectState
}

// GetStatus returns the status of the connector name.
func (w *ConnectWorker) GetStatus(name string) (status ConnectorStatus, err error) {
	err = w.Call(http.MethodGet, connectorPath(name)+"/status", nil, &status)
	return status, err
}

func connectorPath(name string) string { return "/connectors/" + url.PathEscape(name) }

// Call sends a request to the REST API. body and result are encoded as JSON, and either may be nil.
func (w *ConnectWorker) Call(method, path string, body, result any) error {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequest(method, "http://"+w.Addr+path, &encoded)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: 2 * DefaultTimeout}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	responseBody, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, responseBody)
	case result == nil:
		return nil
	}
	return json.Unmarshal(responseBody, result)
}

// SourceConfig is the minimal config that Debezium or walclock needs to capture a PostgreSQL database. The name is
// given to the connector, its slot and its publication, and is the prefix of its topics.
func (d *Database) SourceConfig(name string) map[string]string {
	return map[string]string{
		"name": name, "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
		"database.hostname": d.Host, "database.port": d.Port, "database.dbname": d.Name,
		"database.user": d.User, "database.password": d.Password,
		"plugin.name": "pgoutput", "topic.prefix": name, "slot.name": name, "publication.name": name,
	}
}
