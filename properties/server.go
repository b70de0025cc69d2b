package properties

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
