package properties

// The properties of queries.
var (
	QueryEngine = declare(anyText(), Declaration{
		Key: ownGroup + "query.engine", Default: "embedded", Alias: "query_engine", Values: "a Spark or Trino data source, or embedded",
		Help: "Where the part of a query that spans data sources runs.",
	})
	ShareThreshold = declare(limit(), Declaration{
		Key: ownGroup + "query.shareThreshold", Default: "2", Alias: "share_threshold", AnyUser: true,
		Help: "Computes a join or an aggregate once when at least this many loads of a run need it.",
	})
	MaxJoinExpansion = declare(limit(), Declaration{
		Key: ownGroup + "query.maxJoinExpansion", Default: "off", Alias: "max_join_expansion", AnyUser: true,
		Help: "Fails a query whose join gives more than this many times the rows of its largest input.",
	})
)

// QueryEngines names, for messages, the databases that QueryEngine takes.
const QueryEngines = "Spark, Databricks, Trino or Presto"
