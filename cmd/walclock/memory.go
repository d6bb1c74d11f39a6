package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"
)

const (
	// The process is idle if it uses less than maxIdleCPUTime in idleInterval.
	idleInterval   = 2 * time.Second
	maxIdleCPUTime = idleInterval / 20
	// minReleaseBytes is the minimum growth that triggers a release.
	minReleaseBytes = 1 << 20
)

// startMemoryRelease keeps the heap small, and returns a finished backlog's buffers to the operating system. An idle
// process would otherwise not collect them for minutes.
func startMemoryRelease() {
	if os.Getenv("GOGC") == "" {
		// The heap is mostly large buffers that are reused and hold no pointers, so collecting early costs little.
		debug.SetGCPercent(40)
	}
	go func() {
		var baselineBytes uint64
		for {
			before := getCPUTime()
			time.Sleep(idleInterval)
			if getCPUTime()-before < maxIdleCPUTime && getMappedBytes() > baselineBytes+minReleaseBytes {
				runtime.GC() // a sync.Pool is emptied by two collections
				debug.FreeOSMemory()
				baselineBytes = getMappedBytes()
			}
		}
	}()
}

func getCPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for other arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func getMappedBytes() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}
