package servers

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// setParentDeathSignal sets the signal that the child receives when this process exits, unless attr already has one.
func setParentDeathSignal(attr *syscall.SysProcAttr, signal syscall.Signal) {
	if attr.Pdeathsig == 0 {
		attr.Pdeathsig = signal
	}
}

func maxRSS(state *os.ProcessState) int64 { return state.SysUsage().(*syscall.Rusage).Maxrss << 10 }

// readPeakRSS returns the peak RSS of a running process, or 0 if it has exited.
func readPeakRSS(pid int) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int64
	_, _ = fmt.Sscan(rest, &kilobytes)
	return kilobytes << 10
}
