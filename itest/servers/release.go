package servers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// BuildRelease returns the path of the walclock binary of a released commit, which it builds from this repository's
// history into the cache directory on first use.
func BuildRelease(commit string) (string, error) {
	root, err := findModuleRoot()
	if err != nil {
		return "", err
	}
	directory, err := install("walclock-"+commit, func(directory string) error {
		return buildCommit(root, commit, directory)
	})
	return filepath.Join(directory, "walclock"), err
}

func buildCommit(root, commit, outputDirectory string) error {
	sourceDirectory := filepath.Join(outputDirectory, "source")
	defer os.RemoveAll(sourceDirectory)
	if err := run(exec.Command("git", "clone", "--quiet", "--no-checkout", root, sourceDirectory)); err != nil {
		return err
	}
	if err := run(exec.Command("git", "-C", sourceDirectory, "checkout", "--quiet", commit)); err != nil {
		return fmt.Errorf("check out commit %s (a shallow clone needs `git fetch --unshallow`): %w", commit, err)
	}
	binary := filepath.Join(outputDirectory, "walclock")
	build := exec.Command("go", "build", "-trimpath", "-o", binary, "./cmd/walclock")
	build.Dir = sourceDirectory
	return run(build)
}

// StartRelease is [RunWalclock] for the binary of a released commit.
func StartRelease(t testing.TB, commit string, args ...string) *Process {
	t.Helper()
	binary, err := BuildRelease(commit)
	Must(t, err)
	process, err := StartProcess(exec.Command(binary, args...))
	Must(t, err)
	killAtCleanup(t, process)
	return process
}
