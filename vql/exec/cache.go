package exec

import (
	"context"
	"errors"
	"fmt"

	"github.com/vqload/vqload/vql/cache"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

// caches returns the statement as caches see it.
func (x *execution) caches() *cache.Statement {
	return &cache.Statement{Manager: x.Caches, Runner: cacheRunner{x}, Options: x.caching, Overrides: x.overrides, DryRun: x.dryRun}
}

// MaintainCaches runs the reloads that were deferred, interrupted or failed,
// and drops the cache tables that have expired or are invalid.
func (e *Engine) MaintainCaches(ctx context.Context, sink Sink) error {
	return (&execution{Session: e.NewSession(Owner{}), sink: sink}).caches().Maintain(ctx)
}

// dispatchWithCaches is dispatch, with all that a statement means for caches.
func (x *execution) dispatchWithCaches(ctx context.Context, statement syntax.Statement) error {
	run := func(ctx context.Context) error { return x.dispatch(ctx, statement) }
	if _, isSelect := statement.(*syntax.Select); !isSelect && x.caching.Preload {
		return errors.New("'cache_preload' goes with SELECT * FROM a view")
	}
	changed := func(kind catalog.Kind, name syntax.Ref, replaces bool) error {
		if !replaces {
			return run(ctx)
		}
		if _, isAlter := statement.(*syntax.AlterView); kind == catalog.KindView && !isAlter {
			run = x.noticingLostCache(x.name(name), run)
		}
		return x.caches().Redefine(ctx, catalog.Ref{Kind: kind, Name: x.name(name)}, func() error { return run(ctx) })
	}
	switch s := statement.(type) {
	case *syntax.Select:
		if x.caching.Preload {
			x.outcome.Command, run = "SELECT", func(ctx context.Context) error { return x.preload(ctx, s) }
		} else if x.caching.Invalidation != "" {
			return errors.New("'cache_invalidate' goes with 'cache_preload' = 'true'; to load nothing, use ALTER VIEW ... CACHE INVALIDATE")
		} else if block := s.Query.First.Block; block != nil && cache.IsIncremental(block.Where) {
			return errors.New("'@LAST_REFRESH_DATE' has a value only in a preload; add CONTEXT ('cache_preload' = 'true')")
		}
	case *syntax.Insert, *syntax.CreateRemoteTable:
	case *syntax.Refresh:
		view, err := x.Catalog.View(ctx, x.name(s.Name))
		run = x.caches().AsSummaryLoad(x.name(s.Name), run)
		if err == nil && !hasOwnTable(view) && view.Cache.Mode != catalog.CacheOff {
			x.outcome.Command, run = "REFRESH", func(ctx context.Context) error { return x.refreshCache(ctx, s.Name) }
		}
	case *syntax.CreateSummary:
		loaded := x.caches().AsSummaryLoad(x.name(s.Name), run)
		if old, err := x.Catalog.View(ctx, x.name(s.Name)); err == nil && !x.dryRun && (old.Query != s.Query.String() || s.LoadQuery != "") {
			loaded = x.caches().InTurn(loaded)
		}
		run = func(ctx context.Context) error { return x.caches().InScope(ctx, loaded) }
		return changed(catalog.KindView, s.Name, s.Replace)
	case *syntax.CreateView:
		return changed(catalog.KindView, s.Name, s.Replace)
	case *syntax.CreateTable:
		return changed(catalog.KindView, s.Name, s.Replace)
	case *syntax.CreateWrapper:
		return changed(catalog.KindWrapper, s.Name, s.Replace)
	case *syntax.CreateJDBCSource:
		return changed(catalog.KindDataSource, s.Name, s.Replace)
	case *syntax.CreateFileSource:
		return changed(catalog.KindDataSource, s.Name, s.Replace)
	case *syntax.AlterJDBCSource:
		return changed(catalog.KindDataSource, s.Name, true)
	case *syntax.AlterView:
		return changed(catalog.KindView, s.Name, true)
	default:
		return run(ctx)
	}
	return x.caches().InScope(ctx, run)
}

// noticingLostCache makes a view's new definition say so if it switches the cache off.
func (x *execution) noticingLostCache(name catalog.Name, replace func(context.Context) error) func(context.Context) error {
	isCached := func(ctx context.Context) bool {
		view, err := x.Catalog.View(context.WithoutCancel(ctx), name)
		return err == nil && view.Cache.Mode != catalog.CacheOff
	}
	return func(ctx context.Context) error {
		wasCached := isCached(ctx)
		err := replace(ctx)
		if wasCached && !isCached(ctx) {
			x.noticeOpenly(fmt.Sprintf("the new definition of %s has no cache; ALTER VIEW %s CACHE FULL or CACHE PARTIAL gives it one again",
				name, name.InVQL()))
		}
		return err
	}
}

func (x *execution) preload(ctx context.Context, s *syntax.Select) error {
	view, err := cache.PreloadedView(x.database, s.Query)
	if err == nil {
		err = x.demand(ctx, Need{Read, view}, Need{Write, view})
	}
	if err != nil {
		return err
	}
	p, err := x.caches().NewPreload(ctx, x.database, s.Query)
	if err != nil {
		return err
	}
	queued, err := x.enqueue(ctx, view)
	if err == nil && !queued {
		err = p.Run(ctx)
	}
	if err != nil || x.isJob {
		return err
	}
	if where, hasRows := p.Result(); hasRows {
		x.caching.Off = queued
		return x.selectRows(ctx, &syntax.Select{Query: withWhere(s.Query, where)})
	}
	columns, _, err := x.check(ctx, x.database, withWhere(s.Query, nil))
	if err != nil {
		return err
	}
	return x.emit(ctx, pipeline.NewValues("the result", columns, nil))
}

// refreshCache is a preload of all rows.
func (x *execution) refreshCache(ctx context.Context, view syntax.Ref) error {
	p, err := x.caches().NewPreload(ctx, x.database, syntax.SelectAll(view))
	if err == nil {
		err = p.Run(ctx)
	}
	if err != nil || !x.dryRun {
		return err
	}
	return x.emitScript(ctx, nil)
}

func withWhere(q *syntax.Query, where syntax.Expr) *syntax.Query {
	query, block := *q, *q.First.Block
	query.First.Block, block.Where = &block, where
	return &query
}

// invalidate does the INVALIDATE or RECREATE of a cache clause, which may be nil.
func (x *execution) invalidate(ctx context.Context, view catalog.View, clause *syntax.Cache) error {
	if clause == nil || !clause.Invalidate && clause.Mode != "RECREATE" {
		return nil
	}
	if clause.Where != nil {
		// Without some rows, a cache would no longer have all that it stands for.
		x.sink.Notice("all cached rows are invalidated; to load only those of the WHERE again, SELECT them with CONTEXT ('cache_preload' = 'true')")
	}
	return x.caches().Invalidate(ctx, view, clause.Cascade, func(name catalog.Name) error { return x.demand(ctx, Need{Write, name}) })
}

// cacheRunner is a statement's cache.Runner.
type cacheRunner struct{ x *execution }

func (r cacheRunner) Notice(text string)          { r.x.sink.Notice(text) }
func (r cacheRunner) Ended(record history.Record) { r.x.sink.Ended(record) }

func (r cacheRunner) NoticeStale(ctx context.Context, n cache.Node, failure error) {
	const oldRows = "the query gets old rows, since "
	r.x.sink.Notice(oldRows + failure.Error())
	stale := "a cache or a summary beneath it"
	if r.x.demand(ctx, Need{Read, n.View}) == nil {
		stale = n.String()
	}
	r.x.noticeInstead(oldRows + stale + " is stale: its reload has failed")
}

func (r cacheRunner) IsClosed(ctx context.Context, view catalog.View) (bool, error) {
	return r.x.isClosed(ctx, view)
}

func (r cacheRunner) Unasked(trigger string) *cache.Statement {
	return (&execution{
		Session: r.x.Session, sink: noticesOnly{to: r.x.sink}, trigger: trigger, trusted: true,
		options: options{overrides: map[string]string{}, caching: cache.Options{IsUnasked: true}},
	}).caches()
}

func (r cacheRunner) Check(ctx context.Context, database string, q *syntax.Query) error {
	_, _, err := r.x.check(ctx, database, q)
	return err
}

func (r cacheRunner) ColumnsOf(ctx context.Context, view catalog.Name) (column.Schema, error) {
	return r.x.columnsOf(ctx, view)
}

func (r cacheRunner) LoadFrom(operation, database string, q *syntax.Query) load.Spec {
	return r.x.asDefiner().loadFrom(operation, database, q).Spec
}

func (r cacheRunner) Load(ctx context.Context, spec load.Spec) (history.Record, error) {
	return r.x.writeAlone(ctx, spec)
}

func (r cacheRunner) Refresh(ctx context.Context, summary catalog.Name) (rows int64, _ error) {
	err := r.x.refresh(ctx, &syntax.Refresh{Name: summary.InVQL()})
	return r.x.outcome.Rows, err
}

func (r cacheRunner) SharingAmong(ctx context.Context, views []catalog.Name) (_ context.Context, end func() error) {
	return r.x.sharingAmong(ctx, views)
}

type noticesOnly struct {
	Discard
	to Sink
}

func (n noticesOnly) Notice(text string) { n.to.Notice(text) }

// Ended tells of the bad rows that a stored max_errors has let pass.
func (n noticesOnly) Ended(record history.Record) {
	if record.Rejected > 0 && record.Status == history.Done {
		n.Notice(fmt.Sprintf("load %s left bad rows out of %s: %d, in %s", record.ID, record.Into(), record.Rejected, record.Trace.RejectFile))
	}
}
