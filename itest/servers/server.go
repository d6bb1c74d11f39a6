package servers

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// server holds what all servers have: a process, which a restart replaces, and a temporary directory.
type server struct {
	*Process
	*tempDirectory
}

// launch starts cmd in the server's directory and waits until checkReady returns nil.
func (s *server) launch(cmd *exec.Cmd, checkReady func() error) error {
	cmd.Dir = s.Dir
	process, err := StartProcess(cmd)
	if err != nil {
		return err
	}
	s.Process = process
	return process.waitUntilReady(checkReady)
}

// Close stops the server and removes its data.
func (s *server) Close() {
	if s.Process != nil {
		s.Kill()
	}
	s.remove()
}

// closeOnError returns s if err is nil, and closes it otherwise.
func closeOnError[S interface{ Close() }](s S, err error) (S, error) {
	if err != nil {
		s.Close()
		var none S
		return none, err
	}
	return s, nil
}

// tempDirectory stays locked while its owner runs, so that a later run can detect the directories of a killed process.
type tempDirectory struct {
	Dir  string
	lock *os.File
}

const tempDirectoryPrefix = "walclock-server-"

var cleanupOnce sync.Once

func newTempDirectory(kind string) (*tempDirectory, error) {
	cleanupOnce.Do(removeOrphanedDirectories)
	dir, err := os.MkdirTemp("", tempDirectoryPrefix+kind+"-")
	if err != nil {
		return nil, err
	}
	lock, err := lockPath(dir, syscall.LOCK_EX)
	return &tempDirectory{Dir: dir, lock: lock}, err
}

func (s *tempDirectory) path(name string) string { return filepath.Join(s.Dir, name) }

func (s *tempDirectory) remove() {
	_ = os.RemoveAll(s.Dir) // a later run removes what remains
	_ = s.lock.Close()
}

func removeOrphanedDirectories() {
	dirs, _ := filepath.Glob(filepath.Join(os.TempDir(), tempDirectoryPrefix+"*"))
	for _, dir := range dirs {
		if info, err := os.Lstat(dir); err != nil || !info.IsDir() || time.Since(info.ModTime()) < time.Minute {
			continue // a new directory may be about to be locked
		}
		if lock, err := lockPath(dir, syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			(&tempDirectory{Dir: dir, lock: lock}).remove()
		}
	}
}

// reservedPorts keeps the UDP sockets from the garbage collector, which would close them.
var reservedPorts sync.Map

// ReserveAddr returns a loopback address whose port stays free until it is used, and between a server's restarts: the
// port is below the range that the kernel hands out, and binding the same UDP port keeps other test processes from
// choosing it.
func ReserveAddr() (string, error) {
	var err error
	for range 100 {
		addr := net.JoinHostPort(loopback, strconv.Itoa(20000+rand.IntN(12000)))
		var udpSocket net.PacketConn
		udpSocket, err = net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		reservedPorts.Store(addr, udpSocket)
		var listener net.Listener
		listener, err = net.Listen("tcp", addr)
		if err == nil {
			return addr, listener.Close()
		}
	}
	return "", fmt.Errorf("find a free port: %w", err)
}

// newServer makes a server's directory and fills in its addresses.
func newServer(kind string, addrs ...*string) (s server, err error) {
	for _, addr := range addrs {
		*addr, err = ReserveAddr()
		if err != nil {
			return s, err
		}
	}
	s.tempDirectory, err = newTempDirectory(kind)
	return s, err
}

// newUniqueName is valid as the name of a database, table, slot or topic, and is the prefix of no other.
func newUniqueName() string { return fmt.Sprintf("t%010x", rand.Uint64()>>24) }

// MergeSettings joins maps of settings into a new one. Later maps win.
func MergeSettings(layers ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}

// unlessBenchmark returns settings that only tests should run with.
func (o Options) unlessBenchmark(settings map[string]string) map[string]string {
	if o.Benchmark {
		return nil
	}
	return settings
}
