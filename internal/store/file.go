package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/walclock/walclock/envelope"
)

const fileName = "connectors.json"

// ErrInUse is returned if another process holds the lock on the directory.
var ErrInUse = errors.New("another walclock keeps its connectors there")

// File is a store in a directory that one process uses at a time. The first Put creates the directory.
type File struct {
	directory string

	mu sync.Mutex
	// lockedDirectory is open and locked from when it holds the file until the process ends, and nil before.
	lockedDirectory *os.File
	entries         Entries
}

type fileContents struct {
	Version int     `json:"version"`
	Entries Entries `json:"entries"`
}

// OpenFile reads the store in directory, if there is one.
func OpenFile(directory string) (*File, error) {
	f := &File{directory: directory}
	if _, err := os.Stat(f.getPath()); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return f, nil
	}
	if err := f.lock(); err != nil {
		return nil, f.wrapError(err)
	}
	text, err := os.ReadFile(f.getPath())
	if err != nil {
		return nil, errors.Join(f.wrapError(err), f.unlock())
	}
	var contents fileContents
	if err := envelope.UnmarshalVersioned(text, f.getPath(), formatVersion, &contents); err != nil {
		return nil, errors.Join(err, f.unlock())
	}
	f.entries = contents.Entries
	return f, nil
}

func (f *File) getPath() string { return filepath.Join(f.directory, fileName) }

func (f *File) wrapError(err error) error {
	return fmt.Errorf(
		"state directory %s: %w. Remedy: set walclock.state.dir to a directory that only this worker uses", f.directory,
		err)
}

// lock also rejects a directory to which another user could add connectors, such as one under /tmp.
func (f *File) lock() error {
	directory, err := os.Open(f.directory)
	if err != nil {
		return err
	}
	info, err := directory.Stat()
	switch {
	case err != nil:
	case info.Mode()&0o002 != 0 || !isOwnedByUserOrRoot(info):
		err = errors.New("another user can write to it")
	default:
		err = syscall.Flock(int(directory.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ErrInUse
		}
	}
	if err != nil {
		return errors.Join(err, directory.Close())
	}
	f.lockedDirectory = directory
	return nil
}

func isOwnedByUserOrRoot(info fs.FileInfo) bool {
	owner := getOwnerID(info)
	return owner == 0 || owner == os.Geteuid()
}

func getOwnerID(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

func (f *File) unlock() error {
	directory := f.lockedDirectory
	f.lockedDirectory = nil
	return directory.Close()
}

// Entries implements [Store].
func (f *File) Entries() Entries {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.entries
}

// Put implements [Store].
func (f *File) Put(_ context.Context, changes Entries) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lockedDirectory == nil {
		if err := f.createDirectory(); err != nil {
			return f.wrapError(err)
		}
	}
	entries := f.entries.withChanges(changes)
	if err := f.replaceFile(entries); err != nil {
		return f.wrapError(err)
	}
	f.entries = entries
	return nil
}

func (f *File) createDirectory() error {
	if err := os.MkdirAll(f.directory, 0o700); err != nil {
		return err
	}
	if err := f.lock(); err != nil {
		return err
	}
	if _, err := os.Stat(f.getPath()); err == nil { // another process has written it since OpenFile
		_ = f.unlock()
		return ErrInUse
	}
	return nil
}

// replaceFile is atomic: a crash leaves either the old file or the new one.
func (f *File) replaceFile(entries Entries) error {
	file, err := os.CreateTemp(f.directory, fileName+".*") // with mode 0600
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	encoder := json.NewEncoder(file)
	encoder.SetIndent("", "  ")
	if err := errors.Join(encoder.Encode(fileContents{formatVersion, entries}), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), f.getPath()); err != nil {
		return err
	}
	return f.lockedDirectory.Sync()
}
