package query

import (
	"context"
	"fmt"
	"math"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// checkJoinExpansion counts the rows of each join before the query runs, and stops
// counting at the cap. The joins further down are checked first.
func checkJoinExpansion(ctx context.Context, x *execution, r *relation, at *site) error {
	if x.tables[r] != nil {
		return nil
	}
	for _, child := range r.children() {
		if err := checkJoinExpansion(ctx, x, child, at); err != nil {
			return err
		}
	}
	if r.from == nil || r.from.relation != nil {
		return nil
	}
	settings, err := x.Runtime.ConnectionSettings(at.Connection, x.Overrides)
	if err != nil {
		return err
	}
	factor := properties.MaxJoinExpansion.Of(settings)
	if factor == 0 || r.correlated() {
		return nil
	}
	x.note("check in data source %s that a join gives at most %d times the rows of its largest input", at.Name, factor)
	if x.explaining {
		return nil
	}
	g, largest := x.generatorFor(at), int64(1)
	for _, table := range r.from.tables() {
		rows, err := countRowsOf(ctx, x, at, g.subquery(table))
		if err != nil {
			return err
		}
		largest = max(largest, rows)
	}
	allowed := min(factor, (math.MaxInt64-1)/largest) * largest
	pairs := &relation{from: r.from, where: r.where, columns: []*attribute{{value: integer(1), used: true}}}
	if allowed < math.MaxInt32 {
		pairs.limit = new(allowed + 1)
	}
	rows, err := countRowsOf(ctx, x, at, g.subquery(pairs))
	if err == nil && rows > allowed {
		err = fmt.Errorf("a join gives more than %d rows, which is %d times the %d of its largest input; check its condition, or raise %s",
			allowed, factor, largest, properties.MaxJoinExpansion.Alias)
	}
	return err
}

func countRowsOf(ctx context.Context, x *execution, at *site, sql string) (rows int64, _ error) {
	count := adapters.Relation{SQL: "SELECT COUNT(*) AS n FROM (" + sql + ") counted"}
	source, err := x.read(ctx, at, count, column.Schema{{Name: "n", Type: longType}})
	if err != nil {
		return 0, err
	}
	defer source.Close()
	err = pipeline.Each(ctx, source, func(batch *column.Batch) error {
		if batch.Rows > 0 {
			rows = batch.Columns[0].Ints[0]
		}
		return nil
	})
	return rows, err
}
