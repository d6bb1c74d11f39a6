package servers

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/magiconair/properties"
)

const binaryInTree = "bin/test/walclock"

// GetBinaryPath returns the path of walclock: WALCLOCK_BINARY, or else a build of this source tree, made once a
// process. The go command leaves an up-to-date binary alone, and replaces a stale one without disturbing those that run
// it.
var GetBinaryPath = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("WALCLOCK_BINARY"); path != "" {
		return path, nil
	}
	root, err := findModuleRoot()
	if err != nil {
		return "", err
	}
	build := exec.Command("go", "build", "-o", binaryInTree, "./cmd/walclock")
	build.Dir = root
	lock, err := lockPath(build.Dir, syscall.LOCK_EX)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	return filepath.Join(build.Dir, binaryInTree), run(build)
})

func findModuleRoot() (string, error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	return string(bytes.TrimSpace(root)), err
}

// StartWalclock runs walclock with these arguments, and with env ("NAME=value") added to its environment.
func StartWalclock(env []string, args ...string) (*Process, error) {
	binary, err := GetBinaryPath()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(binary, args...)
	cmd.Env = append(os.Environ(), env...)
	return StartProcess(cmd)
}

// WriteProperties writes a Java properties file.
func WriteProperties(path string, settings map[string]string) error {
	file := properties.NewProperties()
	file.DisableExpansion = true
	for key, value := range settings {
		if _, _, err := file.Set(key, value); err != nil {
			return err
		}
	}
	file.Sort()
	var text bytes.Buffer
	if _, err := file.Write(&text, properties.UTF8); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o600)
}
