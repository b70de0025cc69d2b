package properties

import (
	"math"
)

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

// The properties of vqload serve.
var (
	ServerSessions = declare(number(1, 100_000), Declaration{
		Key: ownGroup + "server.sessions", Default: "500",
		Help: "Sessions that the server holds at once. More are refused.",
	})
	ServerLoads = declare(number(1, 10_000), Declaration{
		Key: ownGroup + "server.loads", Default: "20",
		Help: "Statements that load rows at once in the server. More wait for their turn.",
	})
	ServerBackgroundLoads = declare(number(0, 10_000), Declaration{
		Key: ownGroup + "server.backgroundLoads", Default: "4",
		Help: "How many of those may come from the queue. 0 pauses the queue.",
	})
	ServerQueries = declare(number(1, 10_000), Declaration{
		Key: ownGroup + "server.queries", Default: "40",
		Help: "SELECT statements that run at once in the server. More wait for their turn.",
	})
	ServerClientTimeout = declare(wait(), Declaration{
		Key: ownGroup + "server.clientTimeout", Default: "1m",
		Help: "How long the server waits for a client to take more of a result, before it ends the session.",
	})
	ServerQueueLength = declare(number(1, 100_000), Declaration{
		Key: ownGroup + "server.queueLength", Default: "1000",
		Help: "Background loads that may be pending. More are refused.",
	})
	ServerDrainTime = declare(wait(), Declaration{
		Key: ownGroup + "server.drainTime", Default: "20s",
		Help: "How long running statements may go on after SIGTERM, before they are rolled back.",
	})
	ServerMaintenancePeriod = declare(wait(), Declaration{
		Key: ownGroup + "server.maintenancePeriod", Default: "1m",
		Help: "The time between two clean-ups of expired caches.",
	})
)
