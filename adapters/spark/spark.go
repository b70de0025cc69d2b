// Package spark loads and reads tables through the Spark Thrift Server.
// Package databricks builds on its SQL.
package spark

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/hiveserver"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/adapters/lake/hiveql"
)

// Adapter returns the adapter for the Spark Thrift Server.
func Adapter() adapters.Adapter {
	adapter := lake.NewAdapter("spark", open)
	adapter.Schemes, adapter.Query = []string{"hive2", "spark"}, QueryDialect
	return adapter
}

func open(_ context.Context, config adapters.Config) (adapters.Database, error) {
	engine := Engine()
	thrift, err := hiveserver.NewServer(config, hiveserver.Standard(engine.Name))
	if err != nil {
		return nil, err
	}
	return &hiveql.Database{Engine: engine, Server: server{thrift}}, nil
}

// Engine describes Spark.
func Engine() *hiveql.Engine {
	const broadcastLimit = "spark.sql.autoBroadcastJoinThreshold"
	return &hiveql.Engine{
		Name: "Spark", Dialect: dialect{}, Refresh: "REFRESH TABLE", TemporaryFilter: " LIKE 'vqload_*'", OverwritesAllPartitions: true,
		NewWriter:  func(l *hiveql.Load) hiveql.Writer { return NewWriter(l) },
		FirstYears: lake.FirstYears{Date: 1, Timestamp: 1},
		// Spark's own text for these escapes nothing.
		NestedAsText: "to_json(%s, map('ignoreNullFields', 'false', " +
			"'timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSSXXX', 'timestampNTZFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS'))",
		Parameters: lake.Parameters{
			// Outside ANSI mode a number that overflows wraps around, or becomes NULL.
			Defaults: map[string]string{"spark.sql.ansi.enabled": "true"},
			Fixed: map[string]string{
				"spark.sql.session.timeZone": "UTC", "spark.sql.datetime.java8API.enabled": "true",
				"spark.sql.timestampType": "TIMESTAMP_LTZ", "spark.sql.storeAssignmentPolicy": "ANSI",
				"spark.sql.variable.substitute": "false", "spark.sql.parser.escapedStringLiterals": "false",
				"spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED", "spark.sql.parquet.int96RebaseModeInWrite": "CORRECTED",
				"spark.sql.sources.partitionOverwriteMode": "static", "hive.exec.dynamic.partition.mode": "nonstrict",
				"spark.sql.files.ignoreCorruptFiles": "false", "spark.sql.files.ignoreMissingFiles": "false",
				// Otherwise the server holds a whole result in memory, and is slow to hear a cancel.
				"spark.sql.thriftServer.incrementalCollect": "true", "hive.server2.long.polling.timeout": "250ms",
			},
			NoBroadcast:    map[string]string{broadcastLimit: "-1", "spark.sql.adaptive.autoBroadcastJoinThreshold": "-1"},
			BroadcastLimit: broadcastLimit,
		},
	}
}

type server struct{ *hiveserver.Server }

// Connect refuses a server that is not Spark. Hive and Impala have jdbc:hive2
// URIs too, but other types, SQL and parameters.
func (s server) Connect(ctx context.Context, parameters map[string]string) (lake.Conn, error) {
	c, err := s.Open(ctx, parameters)
	if _, refused := errors.AsType[hiveserver.Refusal](err); refused {
		// Hive may forbid Spark's parameters.
		plain, failure := s.Open(ctx, nil)
		if failure == nil {
			defer plain.Close()
			return nil, cmp.Or(checkProduct(ctx, plain), err)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := checkProduct(ctx, c); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return conn{c}, nil
}

func checkProduct(ctx context.Context, c *hiveserver.Conn) error {
	address, software, err := c.Describe(ctx)
	for _, other := range []string{"Hive", "Impala"} {
		if strings.Contains(software, other) {
			return fmt.Errorf("%s is %s, not Spark; give the data source DATABASENAME = '%s', or write jdbc:%[3]s:// in the URI",
				address, other, strings.ToLower(other))
		}
	}
	return err
}

type conn struct{ *hiveserver.Conn }

// DescribeQuery uses Spark's own statement, since the protocol does not tell its two timestamps apart.
func (c conn) DescribeQuery(ctx context.Context, query string) ([][]string, error) {
	return c.Rows(ctx, "DESCRIBE QUERY "+query)
}
