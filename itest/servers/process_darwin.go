package servers

import (
	"os"
	"syscall"
)

// setParentDeathSignal does nothing: macOS has no parent-death signal.
func setParentDeathSignal(*syscall.SysProcAttr, syscall.Signal) {}

func maxRSS(state *os.ProcessState) int64 { return state.SysUsage().(*syscall.Rusage).Maxrss }

// readPeakRSS is 0: macOS reports the peak RSS only after a process exits.
func readPeakRSS(int) int64 { return 0 }
