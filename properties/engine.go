package properties

import (
	"errors"
	"math"
	"regexp"
	"strings"
)

// The properties of the engines that run a load's queries: Trino, Presto,
// Spark, Hive, Impala and Databricks. They hold for one load's session.
var (
	EngineParameters = declare(assignments(), Declaration{
		Key: ownGroup + "engine.parameters", Alias: "engine_parameters",
		Help: "Session properties of the engine that a load reads from or writes to.",
	})
	BroadcastJoins = declare(boolean(), Declaration{
		Key: ownGroup + "engine.broadcastJoins", Default: "true", Alias: "broadcast_joins", AnyUser: true,
		Help: "Lets the engine copy the small side of a join to every worker.",
	})
	BroadcastThreshold = declare(byteSize("AUTO", math.MaxInt64), Declaration{
		Key: ownGroup + "engine.broadcastThreshold", Default: "AUTO", Alias: "broadcast_threshold", AnyUser: true,
		Help: "The largest side of a join that the engine may broadcast. AUTO leaves it to the engine.",
	})
	StagingSchema = declare(anyText(), Declaration{
		Key: ownGroup + "engine.stagingSchema", Alias: "staging_schema", Values: "catalog.schema, in a Hive catalog",
		Help: "Where Trino and Presto put the external table over staged files. Without it, one is found.",
	})
	SharedStaging = declare(boolean(), Declaration{
		Key: ownGroup + "engine.sharedStaging", Default: "false", Alias: "shared_staging",
		Help: "Gives staged files ordinary permissions, for an engine that runs as another user.",
	})
)

func assignments() valueKind[map[string]string] {
	const values = "name=value pairs, separated by semicolons"
	return valueKind[map[string]string]{values, func(text string) (map[string]string, error) {
		pairs := map[string]string{}
		for pair := range strings.SplitSeq(text, ";") {
			if strings.TrimSpace(pair) == "" {
				continue
			}
			match := regexp.MustCompile(`^\s*([\w.-]+)\s*=(.*)$`).FindStringSubmatch(pair)
			if match == nil {
				return nil, errors.New("it takes " + values)
			}
			pairs[match[1]] = strings.TrimSpace(match[2])
		}
		return pairs, nil
	}}
}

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
