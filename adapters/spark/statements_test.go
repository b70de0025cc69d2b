package spark_test

import (
	"slices"
	"testing"

	"github.com/vqload/vqload/adapters/lake/laketest"
	"github.com/vqload/vqload/adapters/spark"
	"github.com/vqload/vqload/worker/pipeline"
)

func TestStatements(t *testing.T) {
	const managed = laketest.Columns + laketest.Managed
	laketest.Run(t, spark.Adapter(), laketest.HiveServer, slices.Concat(
		laketest.NewTables(),
		laketest.HiveStyleTables("Provider|parquet|"),
		laketest.EveryMode("Delta", laketest.Partitioned+laketest.Managed+"Provider|delta|"),
		[]laketest.Case{
			{Name: "append to a table with a SerDe", Table: managed + laketest.Parquet, Mode: pipeline.Append},
			{Name: "append a query to ORC", Table: managed + "Provider|orc|", Mode: pipeline.Append, FromQuery: true},
			{Name: "replace on another store", Table: managed + "Provider|parquet|", Mode: pipeline.Replace, Elsewhere: true},
		},
	))
}
