//go:build long

package rest

import (
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

func TestCluster_RecoversFromBrokerRestart(t *testing.T) {
	server, err := servers.StartKafka(servers.Options{})
	servers.Must(t, err)
	t.Cleanup(server.Close)
	f := newFixture(t)
	f.kafka, err = server.NewBroker()
	servers.Must(t, err)
	first, second := f.startTwoWorkers()
	sourceName := f.sourceConfig["name"]
	stop := f.startInserting()
	f.measureRowLatency()

	server.Kill()
	first.assertResponse(200, "GET", "/connectors", nil, sourceName)
	first.assertResponse(500, "PUT", "/connectors/third/config",
		servers.MergeSettings(f.sinkConfig, settings{"name": "third"}),
		"-configs")
	if status := second.Stop(); status != 0 {
		t.Errorf("exit status %d, expected 0", status)
	}
	second.start().assertResponse(503, "GET", "/health", nil, "starting")

	servers.Must(t, server.Start())
	f.measureRowLatency()
	second.waitUntilState(sourceName, "RUNNING")
	first.Kill()
	f.measureRowLatency()
	stop()
	f.assertExactlyOnce()
}
