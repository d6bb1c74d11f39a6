package rest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

// newWorkerWithReleasedStore returns a worker whose offset file is in a temporary directory. The released binary has
// stored the stopped source of f in legacyDirectory, next to that file.
func newWorkerWithReleasedStore(f *fixture) (w *worker, legacyDirectory string) {
	offsetFile := filepath.Join(f.t.TempDir(), "connect.offsets")
	workerConfig := settings{"walclock.state.dir": "", "offset.storage.file.filename": offsetFile}
	w = newWorker(f.t, servers.MergeSettings(f.newStandaloneConfig(), workerConfig))
	released := servers.StartRelease(f.t, "eb7847c", w.args...)
	w.waitUntilContains("/healthz")
	w.assertResponse(201, "POST", "/connectors", jsonObject{
		"name": f.sourceConfig["name"], "config": f.sourceConfig, "initial_state": "STOPPED",
	})
	released.Stop()
	_, err := os.Stat(filepath.Join(offsetFile+".walclock", "connectors.json"))
	servers.Must(f.t, err)
	return w, offsetFile + ".walclock"
}

func TestStateDirectory_MigratesOutOfTemporaryDirectory(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	w, legacyDirectory := newWorkerWithReleasedStore(f)
	legacyFile := filepath.Join(legacyDirectory, "connectors.json")
	legacyContents, err := os.ReadFile(legacyFile)
	servers.Must(t, err)
	w.env = []string{"STATE_DIRECTORY=", "XDG_STATE_HOME=" + t.TempDir()}
	w.start().waitUntilState(f.sourceConfig["name"], "STOPPED")
	w.Kill()

	// A crash between the two steps of the migration leaves both files.
	servers.Must(t, os.Mkdir(legacyDirectory, 0o700))
	servers.Must(t, os.WriteFile(legacyFile, legacyContents, 0o600))
	w.start().createConnector(f.sinkConfig)
	w.Kill()
	remaining, err := os.ReadDir(filepath.Dir(legacyDirectory))
	if err != nil || len(remaining) > 0 {
		t.Fatalf("the temporary directory holds %v (error %v), expected nothing", remaining, err)
	}
	w.start().assertResponse(202, "PUT", "/connectors/"+f.sourceConfig["name"]+"/resume", nil)
	f.waitUntilTableMatches()
}

func TestStateDirectory_HomeIsTemporary(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	w, legacyDirectory := newWorkerWithReleasedStore(f)
	w.env = []string{"STATE_DIRECTORY=", "XDG_STATE_HOME=", "HOME=" + t.TempDir()}
	w.start().waitUntilState(f.sourceConfig["name"], "STOPPED")
	w.assertResponse(400, "POST", "/connectors", jsonObject{"name": f.sinkConfig["name"], "config": f.sinkConfig},
		"is temporary", "set walclock.state.dir", "move any connectors.json")
	w.Stop()

	directory := t.TempDir()
	legacyFile := filepath.Join(legacyDirectory, "connectors.json")
	servers.Must(t, os.Rename(legacyFile, filepath.Join(directory, "connectors.json")))
	w = newWorker(t, servers.MergeSettings(f.newStandaloneConfig(), settings{"walclock.state.dir": directory})).start()
	w.createConnector(f.sinkConfig)
	w.assertResponse(202, "PUT", "/connectors/"+f.sourceConfig["name"]+"/resume", nil)
	f.waitUntilTableMatches()
}
