package trino_test

import (
	"fmt"
	"testing"

	"github.com/vqload/vqload/adapters/lake/laketest"
	"github.com/vqload/vqload/adapters/trino"
	"github.com/vqload/vqload/worker/pipeline"
)

func TestReleasedReceiptsRecover(t *testing.T) {
	const (
		table  = `{"catalog":"hive","schema":"sales","name":"t"}`
		change = `{"change":{"table":` + table + `,%s}}`
		query  = `"rows":2,"query":"20240315_142530_00001_abcde"`
	)
	laketest.Recover(t, trino.Adapter(), laketest.Trino("hive"), "trino", []laketest.Recovery{
		{Name: "a finished swap", Receipt: `{"swap":{"table":` + table + `,"tag":"vqload_x","replaces":true}}`, Want: pipeline.Published},
		{
			Name:    "an unsent query drops its columns",
			Receipt: `{"change":{"table":` + table + `,"rows":2},"added":{"table":` + table + `,"columns":["more"]}}`,
			Want:    pipeline.NotPublished, Repairs: []string{`ALTER TABLE "hive"."sales"."t" DROP COLUMN "more"`},
		},
		{
			Name: "a finished query", Receipt: fmt.Sprintf(change, query),
			Answers: map[string]string{"SELECT state": "FINISHED|0"}, Want: pipeline.Published,
		},
		{
			Name: "a forgotten query with half its files", Receipt: fmt.Sprintf(change, query),
			Answers: map[string]string{"SELECT count_if": "1|0"}, Want: pipeline.Unknown,
		},
		{
			Name: "a forgotten query with its snapshot", Receipt: fmt.Sprintf(change, `"iceberg":true,`+query),
			Answers: map[string]string{"SELECT count_if": "1|0"}, Want: pipeline.Published,
		},
		{Name: "a forgotten query on a transactional table", Receipt: fmt.Sprintf(change, `"acid":true,`+query), Want: pipeline.Unknown},
	})
}
