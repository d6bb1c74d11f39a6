package connectors

import (
	"os"
	"path/filepath"
	"testing"
)

func TestStateDirectories_Precedence(t *testing.T) {
	const stockFile, stockDirectory = "/tmp/connect.offsets", "/tmp/connect.offsets.walclock"
	const userDirectory = "/home/ops/.local/state/walclock"
	for name, test := range map[string]struct {
		stateDirectory, offsetFile, serviceDirectory, stateHome, home string
		expected                                                      StateDirectories
	}{
		"key": {stateDirectory: "/tmp/own", offsetFile: stockFile, expected: StateDirectories{Durable: "/tmp/own"}},
		"offset file": {offsetFile: "/tmpdata/offsets", serviceDirectory: "/service",
			expected: StateDirectories{Durable: "/tmpdata/offsets.walclock"}},
		"systemd": {serviceDirectory: "/service:/other", stateHome: "/states",
			expected: StateDirectories{Durable: "/service"}},
		"XDG":  {stateHome: "/states", home: "/home/ops", expected: StateDirectories{Durable: "/states/walclock/8083"}},
		"home": {home: "/home/ops", expected: StateDirectories{Durable: userDirectory + "/8083"}},
		"none": {},
		"stock file and systemd": {offsetFile: stockFile, serviceDirectory: "/service", home: "/home/ops",
			expected: StateDirectories{Durable: "/service" + stockDirectory, Legacy: stockDirectory}},
		"stock file and home": {offsetFile: stockFile, home: "/home/ops",
			expected: StateDirectories{Durable: userDirectory + stockDirectory, Legacy: stockDirectory}},
		"stock file alone": {offsetFile: stockFile, expected: StateDirectories{Legacy: stockDirectory}},
		"temporary home": {
			home: "/var/tmp", expected: StateDirectories{Legacy: "/var/tmp/.local/state/walclock/8083"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("STATE_DIRECTORY", test.serviceDirectory)
			t.Setenv("XDG_STATE_HOME", test.stateHome)
			t.Setenv("HOME", test.home)
			worker, err := parseWorker(map[string]string{
				"walclock.state.dir": test.stateDirectory, "offset.storage.file.filename": test.offsetFile,
			})
			if err != nil || worker.StateDirectories != test.expected {
				t.Errorf("got %+v (error %v), expected %+v", worker.StateDirectories, err, test.expected)
			}
		})
	}
}

func TestIsTemporaryPath_RelativeOrLinked(t *testing.T) {
	directory := t.TempDir()
	t.Chdir(directory)
	err := os.Symlink("/usr", filepath.Join(directory, "link"))
	if err != nil {
		t.Fatal(err)
	}
	for path, expected := range map[string]bool{"connect.offsets": true, "link/missing/connect.offsets": false} {
		if isTemporaryPath(path) != expected {
			t.Errorf("isTemporaryPath(%q) is not %v", path, expected)
		}
	}
}
