package impala_test

import (
	"slices"
	"testing"

	"github.com/vqload/vqload/adapters/impala"
	"github.com/vqload/vqload/adapters/lake/laketest"
	"github.com/vqload/vqload/worker/pipeline"
)

func TestStatements(t *testing.T) {
	const (
		iceberg     = laketest.External + laketest.Iceberg
		transformed = laketest.Columns + "# Partition Transform Information||\n# col_name|transform_type|\nname|IDENTITY|\n"
		varchar     = "id|bigint|\nname|varchar(9)|\n" + laketest.Managed + laketest.Parquet
	)
	laketest.Run(t, impala.Adapter(), laketest.HiveServer, slices.Concat(
		laketest.NewTables(),
		laketest.HiveStyleTables(laketest.Parquet),
		laketest.EveryMode("Iceberg", laketest.Columns+iceberg),
		laketest.EveryMode("partitioned Iceberg", transformed+iceberg),
		[]laketest.Case{
			{Name: "create with LZO", Mode: pipeline.Create, Settings: laketest.LZO},
			{Name: "append to a varchar", Table: varchar, Mode: pipeline.Append, Schema: "name text, id long"},
		},
	))
}
