// Package hive loads and reads Spark, Hive and Impala over the HiveServer2
// protocol. Package databricks gives it another kind of connection.
package hive

import (
	"context"
	"strings"

	"github.com/vqload/vqload/adapters"
)

// SparkAdapter returns the adapter for the Spark Thrift Server.
func SparkAdapter() adapters.Adapter { return adapter(Spark, "hive2", "spark") }

// Adapter returns the adapter for Hive.
func Adapter() adapters.Adapter { return adapter(Hive, "hive") }

// ImpalaAdapter returns the adapter for Impala.
func ImpalaAdapter() adapters.Adapter { return adapter(Impala, "impala") }

func adapter(named Engine, schemes ...string) adapters.Adapter {
	open := func(_ context.Context, config adapters.Config) (adapters.Database, error) {
		a, err := parseAddress(config, named)
		if err != nil {
			return nil, err
		}
		return NewDatabase(Server{
			Engine: a.engine, Place: a.place(), Identity: a.identity(),
			Connect: func(ctx context.Context, parameters map[string]string) (Conn, error) {
				return a.connectChecked(ctx, parameters)
			},
		}), nil
	}
	return adapters.Adapter{Name: strings.ToLower(string(named)), Schemes: schemes, Partitions: true, StagesFiles: true, Open: open}
}
