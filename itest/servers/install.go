package servers

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// getCacheDirectory is where programs are installed. Root's is outside its home, which PostgreSQL's user cannot enter.
func getCacheDirectory() (string, error) {
	if dir := os.Getenv("WALCLOCK_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	if os.Geteuid() == 0 {
		return "/var/cache/walclock", nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("set WALCLOCK_CACHE to a directory for the servers' programs: %w", err)
	}
	return filepath.Join(dir, "walclock"), nil
}

// install returns the cache's directory of that name, which fill creates if no earlier call finished doing so.
// Conda environments cannot be moved, so the directory is filled in place and a marker is written last.
func install(name string, populate func(dir string) error) (string, error) {
	cache, err := getCacheDirectory()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", fmt.Errorf("set WALCLOCK_CACHE to a writable directory: %w", err)
	}
	dir := filepath.Join(cache, name)
	marker := filepath.Join(dir, ".installed")
	if exists(marker) {
		return dir, nil
	}
	// One lock for the whole cache, since installers share their download directories.
	lock, err := lockPath(cache, syscall.LOCK_EX)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if exists(marker) {
		return dir, nil
	}
	fmt.Fprintf(os.Stderr, "installing %s into %s\n", name, cache)
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := populate(dir); err != nil {
		return "", fmt.Errorf("install %s: %w", name, err)
	}
	return dir, os.WriteFile(marker, nil, 0o644)
}

// lockPath holds a lock on a file or directory until the result is closed or this process ends.
func lockPath(path string, lockMode int) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), lockMode); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), file.Close())
	}
	return file, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// installCondaPackage installs one conda-forge package and returns the directory of its programs.
func installCondaPackage(pkg, version string) (string, error) {
	dir, err := install(pkg+"-"+version, func(dir string) error {
		for _, name := range []string{"micromamba", "mamba", "conda"} {
			if installer, err := exec.LookPath(name); err == nil {
				return run(exec.Command(installer, "create", "--quiet", "--yes", "--prefix", dir,
					"--channel", "conda-forge", pkg+"="+version))
			}
		}
		return errors.New("it comes from conda-forge: install micromamba (or mamba or conda) and put it on PATH")
	})
	return filepath.Join(dir, "bin"), err
}

// InstallTool returns the path of a program that conda-forge packages under the program's own name, installing it if
// necessary.
func InstallTool(name, version string) (string, error) {
	bin, err := installCondaPackage(name, version)
	return filepath.Join(bin, name), err
}
