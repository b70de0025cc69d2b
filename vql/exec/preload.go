package exec

import (
	"context"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/cache"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// asPreload turns the command of a SELECT into one that loads a view's cache first.
func asPreload(s *Session, c command, q *syntax.Query) command {
	c.options.check = func(ctx context.Context, r *request) error {
		return checkSourceOptions(ctx, r, func(ctx context.Context, r *request) (inputs, error) {
			in, err := viewsNamedBy(q)(ctx, r)
			if len(in.views) > 0 {
				in.uncached = in.views[0]
			}
			return in, err
		})
	}
	c.run = func(ctx context.Context, r *request) error {
		run := usingCaches(bind(preloadAndSelect, q))
		if r.skipsWait && IsServed(r.Runtime) {
			// The load will be queued, and only the query runs here.
			return inQueryTurn(ctx, r, run)
		}
		return inLoadTurn(ctx, r, run)
	}
	c.load = &loadCommand{
		// The target is known only once the query is bound.
		operation: cache.Operation, run: usingCaches(bind(preload, q)),
		checkQueueable: func(ctx context.Context, r *request) (catalog.Name, error) {
			_, named, err := r.reader().check(ctx, r.database, q)
			if len(named) == 0 {
				return catalog.Name{}, err
			}
			return named[0], nil
		},
		checkRepeatable: func(ctx context.Context, r *request) error {
			_, err := planPreload(ctx, r, q)
			return err
		},
	}
	view := firstTable(q).View
	if view != nil {
		c.load.reloads = s.name(*view)
	}
	return c
}

func planPreload(ctx context.Context, r *request, q *syntax.Query) (*cache.Preload, error) {
	view, err := cache.PreloadedView(r.database, q)
	if err != nil {
		return nil, err
	}
	if err := r.require(ctx, auth.Read.On(view), auth.Write.On(view)); err != nil {
		return nil, err
	}
	return r.caches().NewPreload(ctx, r.scope, r.database, q)
}

func preload(ctx context.Context, r *request, q *syntax.Query) error {
	planned, err := planPreload(ctx, r, q)
	if err != nil {
		return err
	}
	return runPreload(ctx, r, planned)
}

func runPreload(ctx context.Context, r *request, p *cache.Preload) error {
	scope, unlock, err := p.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	isDone, err := wasPreloaded(ctx, r, scope, p)
	if isDone || err != nil {
		return err
	}
	if err := p.Plan(ctx); err != nil {
		return err
	}
	// The load itself needs no privileges, since it also reads the old cache table.
	if p.Where() != nil {
		if _, _, err := r.reader().check(ctx, r.database, p.Select(p.Where())); err != nil {
			return err
		}
	}
	return p.Load(ctx, func(scope cache.Scope, view catalog.Name) (column.Schema, error) {
		return r.reader().in(r.outsideLoad(scope)).columnsOf(ctx, view)
	})
}

// wasPreloaded reports whether an earlier run under the statement's execution ID has loaded
// the cache. If that run died before it could publish its table, this one takes a new ID.
func wasPreloaded(ctx context.Context, r *request, scope cache.Scope, p *cache.Preload) (bool, error) {
	if r.executionID() == "" || r.dryRun {
		return false, nil
	}
	// The load reports a history that cannot be read, and an ID that is another load's.
	earlier, _ := r.Runtime.Describe(r.executionID())
	if !p.IsTarget(earlier) {
		return false, nil
	}
	hasRows, err := p.HasRowsOf(ctx, earlier)
	if err != nil || !hasRows {
		delete(r.overrides, properties.ExecutionID.Key)
		return false, err
	}
	spec := r.reader().asOwner(nil).loadFrom(cache.Operation, r.database, p.Select(nil)).specIn(r, scope)
	spec.Overrides = r.overrides
	if err := r.Runtime.CheckUnchanged(ctx, earlier, spec); err != nil {
		return false, err
	}
	earlier.Earlier = true
	r.sink.Ended(earlier)
	return true, nil
}

// preloadAndSelect loads a cache or queues that load, and then returns the query's rows.
func preloadAndSelect(ctx context.Context, r *request, q *syntax.Query) error {
	planned, err := planPreload(ctx, r, q)
	if err != nil {
		return err
	}
	queued, err := queueIfAsked(ctx, r)
	if err == nil && !queued {
		err = runPreload(ctx, r, planned)
	}
	if err != nil {
		return err
	}
	// An increment that was not loaded just now has no date, so its rows cannot be selected.
	where := planned.Where()
	if !r.caching.NoResults && !r.dryRun && !cache.IsIncremental(where) {
		r.caching.Off = queued
		return withTimeout(ctx, r, bind(emitQuery, withWhere(q, where)))
	}
	columns, _, err := r.reader().check(ctx, r.database, withWhere(q, nil))
	if err != nil {
		return err
	}
	return emit(ctx, r, pipeline.NewValues("the result", columns, nil))
}

func withWhere(q *syntax.Query, where syntax.Expr) *syntax.Query {
	query, block := *q, *q.First.Block
	query.First.Block, block.Where = &block, where
	return &query
}
