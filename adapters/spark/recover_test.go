package spark_test

import (
	"fmt"
	"testing"

	"github.com/vqload/vqload/adapters/lake/laketest"
	"github.com/vqload/vqload/adapters/spark"
	"github.com/vqload/vqload/worker/pipeline"
)

func TestReleasedReceiptsRecover(t *testing.T) {
	const (
		table = `{"schema":"sales","name":"t"}`
		move  = `{"move":{"table":` + table + `,"tag":"vqload_x","into":` + table + `,"rows":%d%s}}`
		added = `"added":{"table":` + table + `,"columns":["more"]}`
	)
	// The work table has been set aside, and has the two rows that the server counts in every table.
	aside := map[string]string{"SHOW TABLES": "vqload_x_old"}
	finish := func(into string) []string {
		return []string{
			"REFRESH TABLE `sales`.`vqload_x_old`",
			"LOAD DATA INPATH 'file:///warehouse/vqload_x_old' " + into + " TABLE `sales`.`t`",
			"REFRESH TABLE `sales`.`t`",
		}
	}
	laketest.Recover(t, spark.Adapter(), laketest.HiveServer, "hiveql", []laketest.Recovery{
		{Name: "a statement in doubt", Receipt: `{}`, Want: pipeline.Unknown},
		{Name: "a statement in doubt keeps its columns", Receipt: `{` + added + `}`, Want: pipeline.Unknown},
		{Name: "an unsent statement", Receipt: `{"untouched":true}`, Want: pipeline.NotPublished},
		{
			Name: "an unsent statement drops its columns", Receipt: `{"untouched":true,` + added + `}`,
			Want: pipeline.NotPublished, Repairs: []string{"ALTER TABLE `sales`.`t` DROP COLUMN `more`"},
		},
		{Name: "a finished swap", Receipt: `{"swap":{"table":` + table + `,"tag":"vqload_x","replaces":true}}`, Want: pipeline.Published},
		{
			Name: "a blocked create", Receipt: `{"swap":{"table":` + table + `,"tag":"vqload_x"}}`, Answers: aside,
			Want: pipeline.NotPublished,
		},
		{
			Name: "a move that did not begin", Receipt: fmt.Sprintf(move, 2, ""), Answers: aside, Want: pipeline.NotPublished,
			Repairs: finish("")[:1],
		},
		{Name: "half a move", Receipt: fmt.Sprintf(move, 5, ""), Answers: aside, Want: pipeline.Published, Repairs: finish("INTO")},
		{
			Name: "an overwrite that moved nothing", Receipt: fmt.Sprintf(move, 2, `,"overwrites":true`), Answers: aside,
			Want: pipeline.Published, Repairs: finish("OVERWRITE INTO"),
		},
		{
			Name: "half an overwrite", Receipt: fmt.Sprintf(move, 5, `,"overwrites":true`), Answers: aside,
			Want: pipeline.Published, Repairs: finish("INTO"),
		},
	})
}
