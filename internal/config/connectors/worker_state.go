package connectors

import (
	"cmp"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/config"
)

// StateDirectories is where a worker without config.storage.topic stores the connectors that are created over REST.
type StateDirectories struct {
	// Durable is empty if the worker has no directory that survives a reboot.
	Durable string
	// Legacy is the temporary directory that an earlier release used with this config, or empty.
	Legacy string
}

// readStateDirectories takes a directory that the operator designates for state as it is. It never derives one that
// is temporary. Workers that share a user's directory are distinguished by their offset files, or else by their ports.
func readStateDirectories(k config.Keys, listeners []string) StateDirectories {
	directory := k.String("walclock.state.dir", "",
		"The directory that stores the connectors created over REST, where there is no config.storage.topic. "+
			"Default: offset.storage.file.filename with .walclock added, unless that is temporary; "+
			"else in systemd's StateDirectory, else in ~/.local/state/walclock.")
	offsetFile := k.String("offset.storage.file.filename", "",
		"Kafka Connect's offset file. It is not read, and only sets the default of walclock.state.dir.")
	if directory != "" || len(listeners) == 0 {
		return StateDirectories{Durable: directory}
	}
	serviceDirectory, _, _ := strings.Cut(os.Getenv("STATE_DIRECTORY"), ":")
	userDirectory, isUserDirectoryTemporary := getUserStateDirectory()
	if offsetFile != "" {
		directory = offsetFile + ".walclock"
		if !isTemporaryPath(directory) {
			return StateDirectories{Durable: directory}
		}
		if serviceDirectory == "" && (userDirectory == "" || isUserDirectoryTemporary) {
			return StateDirectories{Legacy: directory}
		}
		parent := cmp.Or(serviceDirectory, userDirectory)
		return StateDirectories{Durable: filepath.Join(parent, getAbsolutePath(directory)), Legacy: directory}
	}
	if serviceDirectory != "" || userDirectory == "" {
		return StateDirectories{Durable: serviceDirectory}
	}
	_, port, _ := net.SplitHostPort(listeners[0])
	directory = filepath.Join(userDirectory, port)
	if isUserDirectoryTemporary {
		return StateDirectories{Legacy: directory}
	}
	return StateDirectories{Durable: directory}
}

// getUserStateDirectory returns "" if the user has no home directory.
func getUserStateDirectory() (directory string, isTemporary bool) {
	stateHome := os.Getenv("XDG_STATE_HOME")
	if filepath.IsAbs(stateHome) {
		return filepath.Join(stateHome, "walclock"), false
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", false
	}
	directory = filepath.Join(home, ".local", "state", "walclock")
	return directory, isTemporaryPath(directory)
}

// isTemporaryPath reports whether path is in a directory that a reboot or a periodic cleanup empties.
func isTemporaryPath(path string) bool {
	resolvedPath := resolveSymlinks(getAbsolutePath(path))
	roots := []string{"/tmp", "/var/tmp", "/dev/shm", "/run", os.TempDir()}
	return slices.ContainsFunc(roots, func(root string) bool {
		return strings.HasPrefix(resolvedPath, resolveSymlinks(root)+string(filepath.Separator))
	})
}

// resolveSymlinks resolves the symbolic links in the part of path that exists.
func resolveSymlinks(path string) string {
	resolvedPath, err := filepath.EvalSymlinks(path)
	if err == nil {
		return resolvedPath
	}
	parent := filepath.Dir(path)
	if parent == path {
		return path
	}
	return filepath.Join(resolveSymlinks(parent), filepath.Base(path))
}

// getAbsolutePath returns path as it is if the working directory is unknown.
func getAbsolutePath(path string) string {
	absolutePath, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	return absolutePath
}
