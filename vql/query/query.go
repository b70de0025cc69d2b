package query

import (
	"context"
	"errors"
	"time"

	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

// Query is a query whose names and types are known.
type Query struct {
	text    *syntax.Query
	catalog Catalog
	now     time.Time
	// settled and inputs are as in binder.
	settled map[string]column.Schema
	inputs  []Input
	root    *relation
	// binder is the one that made the root.
	binder *binder
}

// Environment is what a query runs with.
type Environment struct {
	Runtime *load.Runtime
	// Scope opens the tables that the query reads and makes.
	Scope load.Scope
	// Overrides are the statement's property values.
	Overrides map[string]string
	// Load fills a scratch table, as Runtime.Load does.
	Load   func(context.Context, load.Spec) error
	Notice func(text string)
	// MovementPlan is the statement's plan, which beats those of its views.
	MovementPlan MovementPlan
	// Engine, when it gives a connection, runs what spans data sources.
	Engine func(context.Context) (*load.Connection, error)
	// Share is nil unless the query feeds one of several loads of a run.
	Share *Share
	// Shown says that no load takes the rows, and so none sets bad ones aside.
	Shown bool
	// BadRowHint follows the error for a value that cannot be converted.
	BadRowHint string
}

// Prepare binds a query. It connects only for a view that declares no columns.
func Prepare(ctx context.Context, text *syntax.Query, catalog Catalog) (*Query, error) {
	q := &Query{text: text, catalog: catalog, now: time.Now(), settled: map[string]column.Schema{}}
	for {
		known, err := len(q.settled), q.bind(ctx)
		if _, isMisfit := errors.AsType[misfitError](err); isMisfit {
			// The type may come from a sample, and not hold for the rest.
			for _, in := range q.inputs {
				q.settle(ctx, in)
			}
		}
		if len(q.settled) == known {
			return q, err
		}
	}
}

// settle notes the final columns of a view of files. One that cannot be read
// keeps those that it has, since there is an error to report already.
func (q *Query) settle(ctx context.Context, in Input) {
	if in.Name == "" || in.Stored == nil || q.settled[in.Name] != nil {
		return
	}
	if stored, err := in.Stored(ctx); stored != nil || err != nil {
		return
	}
	source, err := in.Open(ctx)
	if err != nil {
		return
	}
	defer source.Close()
	if pipeline.Settled(ctx, source) == nil {
		q.settled[in.Name] = source.Info().Schema
	}
}

func (q *Query) bind(ctx context.Context) error {
	b := &binder{now: q.now, settled: q.settled, views: views{found: map[lookup]Input{}, definitions: map[string]*Definition{}}}
	root, err := (&scope{binder: b, catalog: q.catalog}).table(ctx, q.text)
	q.inputs = b.inputs
	if err != nil {
		return err
	}
	q.root = root
	if root.view != "" || root.setOp != "" {
		q.root = b.over(root, root.columns)
	}
	b.finishRoot(q.root)
	pushFilters(q.root)
	q.binder = b
	return context.Cause(ctx)
}

// finishRoot works out the order of a result, and what its columns need.
func (b *binder) finishRoot(root *relation) {
	for _, c := range root.columns {
		c.used = true
	}
	b.inheritOrder(root)
	markUsed(root)
	markExamined(root, false)
}

// Schema returns the columns of the result.
func (q *Query) Schema() column.Schema {
	schema := schemaOf(q.root.columns)
	if p := projectionOf(q.root); p != nil {
		for i, pick := range p.picks {
			schema[i] = p.leaf.columns[pick.From].Column
			schema[i].Name = pick.Name
		}
	}
	return schema
}

// Open runs the query as far as it must, to give its rows. Closing the source
// drops the tables that were made for it.
func (q *Query) Open(ctx context.Context, env Environment) (pipeline.Source, error) {
	x := newExecution(env)
	source, err := x.open(ctx, q)
	if err != nil {
		return nil, errors.Join(err, x.close())
	}
	if len(x.cleanUps) == 0 {
		return source, nil
	}
	return keepDelegable(&closing{source, x}, source), nil
}

// Explain says what would run where. It moves no rows.
func (q *Query) Explain(ctx context.Context, env Environment) ([]string, error) {
	x := newExecution(env)
	x.explaining = true
	_, err := x.open(ctx, q)
	return x.steps, errors.Join(err, x.close())
}

type closing struct {
	pipeline.Source
	execution *execution
}

func (c *closing) Close() error { return errors.Join(c.Source.Close(), c.execution.close()) }

// delegable is a source that a database can also read by itself.
type delegable struct {
	pipeline.Source
	place, sql string
}

func (d delegable) Query() (place, sql string) { return d.place, d.sql }

func keepDelegable(wrapper, inner pipeline.Source) pipeline.Source {
	if d, ok := inner.(pipeline.Delegable); ok {
		place, sql := d.Query()
		return delegable{wrapper, place, sql}
	}
	return wrapper
}
