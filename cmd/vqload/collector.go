package main

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// uncollectedBytes holds the buffers of a usual load on two cores.
	uncollectedBytes = 144 << 20
	laterGCPercent   = 20
)

// tuneCollector suits the garbage collector to loads, whose heap is a few
// large buffers. Collecting while they are made only stalls the workers, and
// afterwards a cycle has so few pointers to follow that it may come early.
func tuneCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		paceCollector(struct{}{})
	}
}

// paceCollector says when the next cycle comes, and runs again after it. A
// heap that needs more memory is so not held to the limit.
func paceCollector(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	if live[0].Value.Uint64() < uncollectedBytes*2/3 {
		debug.SetMemoryLimit(uncollectedBytes)
		debug.SetGCPercent(-1)
	} else {
		debug.SetGCPercent(laterGCPercent)
		debug.SetMemoryLimit(math.MaxInt64)
	}
	runtime.AddCleanup(new(*byte), paceCollector, struct{}{})
}
