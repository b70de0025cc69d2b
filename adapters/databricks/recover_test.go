package databricks_test

import (
	"testing"

	"github.com/vqload/vqload/adapters/databricks"
	"github.com/vqload/vqload/adapters/lake/laketest"
	"github.com/vqload/vqload/worker/pipeline"
)

func TestReleasedReceiptsRecover(t *testing.T) {
	const copyInto = "COPY INTO `sales`.`t` FROM (SELECT `c0` AS `name` FROM '/Volumes/a/b/c/vqload_x') FILEFORMAT = PARQUET"
	laketest.Recover(t, databricks.Adapter(), laketest.Databricks, "hiveql", []laketest.Recovery{
		{Name: "a copy is repeated", Receipt: `{"repeat":"` + copyInto + `"}`, Want: pipeline.Published, Repairs: []string{copyInto}},
	})
}
