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

// tuneCollector suits the garbage collector to loads, whose heap is a few large
// buffers. It does not collect while they are being made, which would stall the
// workers. Afterwards it collects often, which is cheap since they hold no pointers.
// Any fixed GOGC costs either time on small loads or memory on large ones.
func tuneCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		paceCollector(struct{}{})
	}
}

// paceCollector sets when the next collection comes, and runs again after it.
// It lifts the limit for a heap that needs more memory.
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
