package rest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

func TestConnectors_ConfigAndTargetStateSurviveRestart(t *testing.T) {
	f := newFixture(t)
	stateDirectory := filepath.Join(t.TempDir(), "state")
	workerConfig := servers.MergeSettings(f.newStandaloneConfig(), settings{"walclock.state.dir": stateDirectory})
	w := newWorker(t, workerConfig).start()
	sourceName := f.sourceConfig["name"]
	sinkName := f.sinkConfig["name"]
	w.createConnector(f.sourceConfig)
	w.createConnector(f.sinkConfig)
	f.waitUntilTableMatches()
	w.waitUntilContains("/connectors/"+sourceName+"/topics", f.topic)
	w.waitUntilContains("/connectors/"+sinkName+"/topics", f.topic)
	w.assertResponse(202, "PUT", "/connectors/"+sinkName+"/pause", nil)
	w.assertResponse(202, "PUT", "/connectors/"+sinkName+"/topics/reset", nil)
	w.assertResponse(200, "GET", "/connectors/"+sinkName+"/topics", nil, `"topics":[]`)
	newWorker(t, workerConfig).assertStartFails(1, "another walclock keeps its connectors there")

	w.Kill()
	w.start()
	w.waitUntilState(sinkName, "PAUSED")
	f.insertRow()
	f.kafka.WaitForRecords(t, 2, f.topic)
	if actual := f.targetDB.QueryValue(t, "SELECT count(*) FROM items"); actual != "1" {
		t.Fatalf("the paused sink's target has %s rows, expected 1", actual)
	}
	w.assertResponse(202, "PUT", "/connectors/"+sinkName+"/resume", nil)
	f.waitUntilTableMatches()

	w.assertResponse(204, "DELETE", "/connectors/"+sourceName, nil)
	f.waitUntilSlotActive("false")
	if status := w.Stop(); status != 0 {
		t.Errorf("exit status %d, expected 0", status)
	}
	w.start().assertResponse(200, "GET", "/connectors/", nil, `["`+sinkName+`"]`)
	w.Stop()

	file := filepath.Join(stateDirectory, "connectors.json")
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the state file is %v (error %v), expected mode 0600", info, err)
	}
	servers.Must(t, os.WriteFile(file, []byte(`{"version": 2}`), 0o600))
	w.assertStartFails(1, "[FORMAT_TOO_NEW]", "version 2")
}

func TestConnectors_FailedConnectorReportsCauseAndRestarts(t *testing.T) {
	f := newFixture(t)
	f.sourceDB.Exec(t, "CREATE TABLE keyless (n int)")
	w := newWorker(t, f.newStandaloneConfig()).start()
	path := "/connectors/" + f.sourceConfig["name"]
	w.createConnector(f.sourceConfig)
	w.waitUntilContains(path+"/status", `"FAILED"`, "keyless", "Remedy")
	f.sourceDB.Exec(t, "ALTER TABLE keyless REPLICA IDENTITY FULL")
	w.assertResponse(202, "POST", path+"/restart?includeTasks=true&onlyFailed=true", nil, "RESTARTING")
	f.kafka.WaitForRecords(t, 1, f.topic)
	w.assertResponse(202, "POST", path+"/restart?onlyFailed=true", nil, "RUNNING")
}

func TestConnectors_SlotDropOnStopAppliesOnlyToDelete(t *testing.T) {
	f := newFixture(t)
	w := newWorker(t, f.newStandaloneConfig()).start()
	path := "/connectors/" + f.sourceConfig["name"]
	w.createConnector(servers.MergeSettings(f.sourceConfig, settings{"slot.drop.on.stop": "true"}))
	f.kafka.WaitForRecords(t, 1, f.topic)
	w.assertResponse(202, "PUT", path+"/pause", nil)
	f.waitUntilSlotActive("false")
	f.insertRow()
	w.assertResponse(200, "PATCH", path+"/config", settings{"tasks.max": "1"})
	w.assertResponse(202, "PUT", path+"/resume", nil)
	w.assertResponse(204, "POST", path+"/restart", nil)
	if records := f.kafka.WaitForRecords(t, 2, f.topic); len(records) != 2 {
		t.Errorf("the topic has %d records, expected 2", len(records))
	}
	w.assertResponse(204, "DELETE", path, nil)
	f.waitUntilSlotActive("missing")
}

func TestConnectors_DirectSourceAndSink(t *testing.T) {
	f := newFixture(t)
	w := newWorker(t, f.newStandaloneConfig()).start()
	sourceName := f.sourceConfig["name"]
	sinkName := f.sinkConfig["name"]
	delete(f.sinkConfig, "topics")
	f.sinkConfig["walclock.source"] = sourceName
	w.createConnector(f.sinkConfig)
	w.waitUntilContains("/connectors/"+sinkName+"/status", "FAILED", "add a source connector")
	w.createConnector(f.sourceConfig)
	f.waitUntilTableMatches()
	w.assertResponse(202, "PUT", "/connectors/"+sourceName+"/pause", nil)
	w.waitUntilState(sinkName, "PAUSED")
	w.assertResponse(400, "DELETE", "/connectors/"+sinkName, nil, "would start to publish")
	w.assertResponse(400, "PUT", "/connectors/second/config",
		servers.MergeSettings(f.sinkConfig, settings{"name": "second"}),
		"delivers to another sink")
	if topics := f.kafka.Topics(t, f.kafka.Prefix); len(topics) > 0 {
		t.Errorf("the topics are %v, expected none", topics)
	}
}

func TestConnectors_FileConnectorIsPausableAndImmutable(t *testing.T) {
	f := newFixture(t)
	w := newWorker(t, f.newStandaloneConfig(), f.sourceConfig).start()
	path := "/connectors/" + f.sourceConfig["name"]
	w.createConnector(f.sinkConfig)
	f.waitUntilTableMatches()
	w.assertResponse(400, "PUT", path+"/config", f.sourceConfig, "command line")
	w.assertResponse(400, "DELETE", path, nil, "command line")
	w.assertResponse(400, "PUT", "/connectors/duplicate/config",
		servers.MergeSettings(f.sourceConfig, settings{"name": "duplicate"}), "slot.name")
	w.assertResponse(204, "PUT", path+"/stop", nil)
	w.assertResponse(200, "GET", path+"/status", nil, "STOPPED", `"tasks":[]`)
	f.waitUntilSlotActive("false")
	f.insertRow()
	w.assertResponse(202, "PUT", path+"/resume", nil)
	w.assertResponse(204, "POST", path+"/tasks/0/restart", nil)
	f.waitUntilTableMatches()
}

func TestReplicate_PauseAndResume(t *testing.T) {
	f := newFixture(t)
	w := newWorker(t, nil)
	w.args = []string{
		"replicate", f.sourceDB.URL, f.targetDB.URL, "--name", f.sourceConfig["slot.name"], "--set",
		"listeners=" + w.url,
	}
	w.start()
	f.waitUntilTableMatches()
	var names []string
	w.getJSON("/connectors", &names)
	w.assertResponse(202, "PUT", "/connectors/"+names[0]+"/pause", nil)
	w.waitUntilState(names[1], "PAUSED")
	f.insertRow()
	w.assertResponse(202, "PUT", "/connectors/"+names[0]+"/resume", nil)
	f.waitUntilTableMatches()
	w.assertResponse(400, "PUT", "/connectors/"+f.sinkConfig["name"]+"/config", f.sinkConfig, "walclock run")
}
