package rest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/walclock/walclock/itest/servers"
)

func TestKafkaConnectPy_ConnectorLifecycle(t *testing.T) {
	python, err := servers.InstallPython("kafka-connect-py==1.0.0")
	servers.Must(t, err)
	f := newFixture(t)
	w := newWorker(t,
		servers.MergeSettings(f.newStandaloneConfig(), settings{"walclock.admin.password": "admin-password"})).start()
	config, err := json.Marshal(f.sourceConfig)
	servers.Must(t, err)
	if output, err := exec.Command(python, "testdata/lifecycle.py", w.url, "admin:admin-password", string(config),
		f.topic).
		CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

// describeSchema lists the path and type of each member of the JSON value. Config and offset maps are listed without
// their keys.
func describeSchema(path string, value any) (members []string) {
	switch value := value.(type) {
	case jsonObject:
		if strings.HasSuffix(path, ".config") || strings.HasSuffix(path, ".offset") || value["connector.class"] != nil {
			return []string{path + " map"}
		}
		for key, member := range value {
			members = append(members, describeSchema(path+"."+key, member)...)
		}
	case []any:
		members = []string{path + " list"}
		if strings.Contains(path, ".configs[]") {
			return members // recommended values and dependents are specific to each plugin
		}
		for _, item := range value {
			members = append(members, describeSchema(path+"[]", item)...)
		}
	case nil:
	default:
		members = []string{fmt.Sprintf("%s %T", path, value)}
	}
	slices.Sort(members)
	return slices.Compact(members)
}

// callAllEndpoints calls every REST endpoint through c, and returns the status code and schema of each response.
func callAllEndpoints(c client, f *fixture) (lines []string) {
	name := f.sourceConfig["name"]
	path := "/connectors/" + name
	plugin := "/connector-plugins/PostgresConnector/config"
	call := func(method, path string, body any) {
		actual, err := c.sendRequest(method, path, body)
		servers.Must(c.t, err)
		var value any
		if actual.body != "" {
			servers.Must(c.t, json.Unmarshal([]byte(actual.body), &value))
		}
		for _, member := range append(describeSchema("", value), "") {
			if !strings.Contains(member, "dependents[]") {
				lines = append(lines,
					strings.ReplaceAll(fmt.Sprintln(method, path, actual.statusCode, member), name, "NAME"))
			}
		}
	}
	get := func(paths ...string) {
		for _, path := range paths {
			call("GET", path, nil)
		}
	}
	get("/", "/health", "/connectors", "/connector-plugins", plugin, path, path+"/status", "/nonexistent",
		"/connector-plugins/Nothing/config")
	call("DELETE", "/connector-plugins", nil)
	call("PUT", path+"/pause", nil)
	call("PUT", plugin+"/validate", servers.MergeSettings(f.sourceConfig, settings{"database.port": "x"}))
	call("PUT", path+"/config", servers.MergeSettings(f.sourceConfig, settings{"database.port": "x"}))
	call("PUT", "/connectors/other/config", f.sourceConfig)
	call("POST", "/connectors", jsonObject{"name": name, "config": f.sourceConfig})
	call("POST", "/connectors", jsonObject{"name": name, "config": f.sourceConfig})
	c.waitUntilContains(path+"/topics", f.topic)
	c.waitUntilContains(path+"/offsets", "lsn")
	get("/connectors/", "/connectors?expand=status&expand=info", path, path+"/config", path+"/status", path+"/tasks",
		path+"/tasks/0/status", path+"/tasks/7/status", path+"/topics", path+"/offsets")
	call("DELETE", path+"/offsets", nil)
	call("PUT", path+"/topics/reset", nil)
	call("PUT", path+"/pause", nil)
	c.waitUntilState(name, "PAUSED")
	call("POST", path+"/restart?onlyFailed=true", nil)
	call("POST", path+"/restart", nil)
	call("POST", path+"/tasks/0/restart", nil)
	call("PUT", path+"/stop", nil)
	c.waitUntilContains(path+"/status", "STOPPED", `"tasks":[]`)
	get(path, path+"/status", path+"/tasks")
	call("PUT", path+"/config", f.sourceConfig)
	call("PATCH", path+"/config", jsonObject{"tombstones.on.delete": "false", "plugin.name": "pgoutput"})
	c.waitUntilState(name, "STOPPED")
	call("DELETE", path+"/offsets", nil)
	call("PUT", path+"/resume", nil)
	call("DELETE", path, nil)
	call("DELETE", path, nil)
	return lines
}

func TestResponses_MatchKafkaConnectSchemas(t *testing.T) {
	t.Parallel()
	kafkaConnect := client{
		t:    t,
		url:  "http://" + servers.RunConnect(t, servers.Options{}).Addr,
		http: &http.Client{Timeout: 2 * servers.DefaultTimeout},
	}
	expected := callAllEndpoints(kafkaConnect, newFixture(t))
	f := newFixture(t)
	if diff := cmp.Diff(expected,
		callAllEndpoints(newWorker(t, f.newStandaloneConfig()).start().client, f)); diff != "" {
		t.Errorf("-Kafka Connect +walclock:\n%s", diff)
	}
}
