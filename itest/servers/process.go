package servers

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Process is a child whose output is kept. On Linux it cannot outlive this process.
type Process struct {
	cmd            *exec.Cmd
	output, stdout lockedBuffer
	done           chan struct{}
	peakRSS        atomic.Int64
}

// StartProcess starts cmd. Whichever of its two output streams is unset is captured.
func StartProcess(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = io.MultiWriter(&p.output, &p.stdout)
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.output
	}
	cmd.WaitDelay = 5 * time.Second // a grandchild may hold the pipes open
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	setParentDeathSignal(cmd.SysProcAttr, syscall.SIGKILL)

	started := make(chan error)
	go func() {
		// The kernel signals a child when the thread that started it ends, so that thread is held until the child
		// exits.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.reap()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	go p.watchMemory()
	return p, nil
}

func (p *Process) reap() {
	_ = p.cmd.Wait() // the result is in ProcessState
	// Linux starts a child's count at its parent's peak, so the value is meaningful only if it exceeds the parent's.
	if counted := maxRSS(p.cmd.ProcessState); counted > readPeakRSS(os.Getpid()) {
		p.peakRSS.Store(counted)
	}
	close(p.done)
}

func (p *Process) watchMemory() {
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-p.done:
			return
		case <-ticker.C:
			old := p.peakRSS.Load()
			now := readPeakRSS(p.PID())
			if now > old {
				p.peakRSS.CompareAndSwap(old, now)
			}
		}
	}
}

// run runs cmd until it exits. The error for a failure includes the tail of the output.
func run(cmd *exec.Cmd) error {
	p, err := StartProcess(cmd)
	if err != nil {
		return err
	}
	<-p.done
	if p.getExitStatus() != 0 {
		return p.wrapWithOutput(errors.New(cmd.ProcessState.String()))
	}
	return nil
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Output is all that the process has written so far, to either stream.
func (p *Process) Output() string { return p.output.String() }

// Stdout is what the process has written so far to standard output.
func (p *Process) Stdout() string { return p.stdout.String() }

// Done is closed once the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// IsRunning reports whether the process has not exited.
func (p *Process) IsRunning() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Wait returns the exit status, which is 128 plus the signal's number if one ended the process. A process that is still
// running after twice [DefaultTimeout] is ended with SIGQUIT, on which a Go program prints its stacks. For work that
// takes longer, receive from Done first.
func (p *Process) Wait() int {
	select {
	case <-p.done:
	case <-time.After(2 * DefaultTimeout):
		p.Signal(syscall.SIGQUIT)
		defer time.AfterFunc(5*time.Second, func() { p.Signal(syscall.SIGKILL) }).Stop()
		<-p.done
		return 128 + int(syscall.SIGQUIT)
	}
	return p.getExitStatus()
}

func (p *Process) getExitStatus() int {
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and returns the exit status.
func (p *Process) Stop() int {
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL and returns once the process has exited.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Usage is what a process consumed.
type Usage struct {
	CPU     time.Duration // user and system
	PeakRSS int64         // bytes
}

// Usage waits for the process to end and reports what it consumed.
func (p *Process) Usage() Usage {
	<-p.done
	return Usage{CPU: p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime(), PeakRSS: p.peakRSS.Load()}
}

// waitUntilReady polls until checkReady returns nil. It fails immediately if the process exits.
func (p *Process) waitUntilReady(checkReady func() error) error {
	err := poll(3*DefaultTimeout, func() error {
		if !p.IsRunning() {
			return nil
		}
		return checkReady()
	})
	if !p.IsRunning() {
		err = fmt.Errorf("exited during start-up: %s", p.cmd.ProcessState)
	}
	if err != nil {
		return p.wrapWithOutput(err)
	}
	return nil
}

func (p *Process) wrapWithOutput(cause error) error {
	return fmt.Errorf("%s: %w\n%s", p.cmd.Path, cause, p.getOutputTail())
}

// getOutputTail returns the last 80 lines of the output.
func (p *Process) getOutputTail() string {
	lines := strings.SplitAfter(p.Output(), "\n")
	return strings.Join(lines[max(0, len(lines)-80):], "")
}

var walclockFrame = regexp.MustCompile(`(?m)^github.com/walclock/.*\n.*`)

// collectDiagnostics returns the output's tail. It terminates a running Go program and adds its walclock stack frames.
func (p *Process) collectDiagnostics() string {
	tail := p.getOutputTail()
	if !p.IsRunning() {
		return tail + "it had exited: " + p.cmd.ProcessState.String()
	}
	logged := len(p.Output())
	p.Signal(syscall.SIGQUIT)
	p.Signal(syscall.SIGCONT)
	p.Wait()
	return tail + "it was still running, at:\n" +
		strings.Join(walclockFrame.FindAllString(p.Output()[logged:], -1), "\n")
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
