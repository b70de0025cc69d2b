package properties

import "math"

// The properties that bound the use of servers, and the history.
var (
	MaxConnections = declare(number(4, math.MaxInt32), Declaration{
		Key: ownGroup + "limit.connections", Default: "64",
		Help: "The most connections that one process uses for a data source. Past that, loads and queries wait their turn.",
	})
	ConnectionWait = declare(wait(), Declaration{
		Key: ownGroup + "limit.connectionWait", Default: "5m",
		Help: "Fails a load or a query that waits longer for its turn at a data source.",
	})
	EngineStartTime = declare(wait(), Declaration{
		Key: ownGroup + "engine.startTime", Default: "2m",
		Help: "How long a statement is retried on a Trino or Presto that is starting or has no workers.",
	})
	HistoryDays = declare(number(1, 36_500), Declaration{
		Key: ownGroup + "history.days", Default: "30",
		Help: "Days for which a load stays in the history. One that was given an execution ID stays for good, without its details.",
	})
)

// EmbeddedMemory bounds DuckDB, which is shared by all that a process runs.
var EmbeddedMemory = declare(byteSize("AUTO", math.MaxInt64), Declaration{
	Key: ownGroup + "limit.embeddedMemory", Default: "AUTO",
	Help: "Memory of the embedded database, past which it spills to disk. AUTO is 80% of the machine's.",
})

// MaxViewDepth bounds the work of defining a view, which checks all views beneath it.
var MaxViewDepth = declare(number(1, 10_000), Declaration{
	Key: ownGroup + "limit.viewDepth", Default: "100",
	Help: "The most levels of derived views that a new view may be built on.",
})
