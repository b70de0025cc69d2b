package exec

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

// loadValues describes a load of VALUES. They travel as text, which the
// pipeline reads as the table's types without changing any.
func loadValues(r *request, rows [][]syntax.Expr) plannedLoad {
	// The values stay out of the history, but a rerun must give the same.
	digest := xxh3.New()
	for _, row := range rows {
		fmt.Fprintln(digest, row)
	}
	open := func(ctx context.Context, scopes readScopes) (pipeline.Source, error) {
		schema := make(column.Schema, len(rows[0]))
		for at := range schema {
			schema[at] = column.Column{Name: fmt.Sprint("column", at+1), Type: column.Type{Kind: column.Text}}
		}
		texts, err := evaluate(ctx, r.reader().in(scopes), slices.Concat(rows...), schema.Names()...)
		return pipeline.NewValues("VALUES", schema, slices.Collect(slices.Chunk(texts, len(schema)))), err
	}
	bind := func(ctx context.Context, scopes readScopes) error {
		// A value may be a subquery.
		_, err := open(ctx, scopes)
		return err
	}
	return plannedLoad{load.Spec{Operation: "INSERT", From: fmt.Sprintf("VALUES %x", digest.Sum64())}, open, bind}
}

// evaluate returns the text of constant expressions, or nil for NULL. They are
// arguments, or else rows of some columns. Only those that are not literals need a query.
func evaluate(ctx context.Context, rd reader, expressions []syntax.Expr, columns ...string) ([]*string, error) {
	const columnsPerQuery = 500
	texts := make([]*string, len(expressions))
	var computed []int
	for at, e := range expressions {
		literal, isLiteral := e.(*syntax.Literal)
		if !isLiteral {
			computed = append(computed, at)
		} else if literal.Kind != syntax.Null {
			texts[at] = &literal.Value
		}
	}
	for some := range slices.Chunk(computed, columnsPerQuery) {
		block := &syntax.Block{}
		for _, at := range some {
			name := fmt.Sprint("argument", at+1)
			if len(columns) > 0 {
				name = columns[at%len(columns)]
			}
			block.Items = append(block.Items, syntax.Item{Expr: expressions[at], Alias: syntax.Alias(name)})
		}
		source, err := rd.open(ctx, rd.request.database, &syntax.Query{First: syntax.Term{Block: block}})
		if err != nil {
			return nil, err
		}
		err = pipeline.Each(ctx, source, func(batch *column.Batch) error {
			for i, v := range batch.Columns {
				if !v.IsNull(0) {
					texts[some[i]] = new(v.Text(0))
				}
			}
			return nil
		})
		if err := cmp.Or(err, source.Close()); err != nil {
			return nil, err
		}
	}
	return texts, nil
}
