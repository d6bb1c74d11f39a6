package config

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// AllowedPathsKey is the worker key that holds [HostAccess.Paths].
const AllowedPathsKey = "walclock.rest.allowed.paths"

// HostKeys match the keys that control a config's access to the host. A remote config cannot set them.
var HostKeys = []string{"config.providers*", AllowedPathsKey}

// HostAccess limits a config's access to the host's files and environment.
type HostAccess struct {
	providers map[string]provider
	// Paths are the files and directories that a remote config may name as certificates, keys or sockets.
	Paths []string
}

// LoadHostAccess returns the host access of k's section. The first call reads it from the section's [HostKeys].
func LoadHostAccess(k Keys) *HostAccess {
	if k.state.host == nil {
		host := &HostAccess{}
		k.state.host = host // so the keys below cannot themselves come from a provider
		k.prefix = ""
		host.Paths = k.List(AllowedPathsKey, "", "The files and directories that a config sent over REST may "+
			"name as certificates, keys, password files or sockets.")
		host.providers = readProviders(k)
	}
	return k.state.host
}

// NewPathGuard returns the check that must pass before a path from the entry is used. Its error continues a sentence
// that starts with the key.
func (e Entry) NewPathGuard() func(path string) error {
	if !e.IsRemote() {
		return func(string) error { return nil }
	}
	allowed := LoadHostAccess(e.keys).Paths
	return func(path string) error {
		if !isWithin(path, allowed) {
			return fmt.Errorf(
				"names a path that a config sent over REST may not use: add its directory to %s in the worker's file",
				AllowedPathsKey)
		}
		return nil
	}
}

// NewFileReader returns a function that reads a file that the entry names. Its error continues a sentence that starts
// with the key.
func (e Entry) NewFileReader() func(path string) ([]byte, error) {
	guard := e.NewPathGuard()
	return func(path string) ([]byte, error) {
		if err := guard(path); err != nil {
			return nil, err
		}
		data, err := readSmallFile(path)
		if err != nil {
			return nil, fmt.Errorf("cannot be read: %w", err)
		}
		return data, nil
	}
}

func readSmallFile(path string) ([]byte, error) {
	if err := requireRegularFile(path); err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
	if len(data) > MaxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d bytes", path, MaxFileBytes)
	}
	return data, err
}

// requireRegularFile rejects a pipe, which cannot be read twice and may block on open.
func requireRegularFile(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file", path)
	}
	return err
}

// isWithin reports whether path is one of allowed or is under one, after symbolic links are resolved.
func isWithin(path string, allowed []string) bool {
	if slices.Contains(strings.Split(path, "/"), "..") { // after a symbolic link, .. leaves the apparent directory
		return false
	}
	target := resolveRealPath(path)
	return slices.ContainsFunc(allowed, func(root string) bool {
		relative, err := filepath.Rel(resolveRealPath(root), target)
		return err == nil && filepath.IsLocal(relative)
	})
}

// resolveRealPath resolves the symbolic links in the longest prefix of path that exists.
func resolveRealPath(path string) string {
	path, _ = filepath.Abs(path) // "" on failure, which is within no directory
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if parent := filepath.Dir(path); path != "" && parent != path && len(path) < 4096 {
		return filepath.Join(resolveRealPath(parent), filepath.Base(path))
	}
	return ""
}
