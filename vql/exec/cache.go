package exec

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/cache"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/load"
)

// caches returns the statement as caches see it.
func (rd reader) caches() *cache.Statement {
	r := rd.request
	return &cache.Statement{Manager: r.Caches, Runner: cacheRunner{rd}, Options: r.caching, Overrides: r.overrides, DryRun: r.dryRun}
}

func (r *request) caches() *cache.Statement { return r.reader().caches() }

func (rd reader) cached(ctx context.Context, name catalog.Name, conditions []syntax.Expr) (lineage.Location, bool, error) {
	return rd.caches().Cached(ctx, name, conditions)
}

// MaintainCaches runs the reloads that were deferred, interrupted or failed,
// and drops the cache tables that have expired or are invalid.
func (e *Engine) MaintainCaches(ctx context.Context, sink Sink) error {
	return newRequest(e.NewSession(auth.Owner{}), sink).caches().Maintain(ctx)
}

// usingCaches lets an action load the caches that it reads, and reloads afterwards those that it has made stale.
func usingCaches(run action) action {
	return func(ctx context.Context, r *request) error {
		return r.caches().InScope(ctx, func(ctx context.Context) error { return run(ctx, r) })
	}
}

// redefining is for an action that may change an element, and so the caches that are built on it.
func redefining(ref catalog.Ref, run action) action {
	return func(ctx context.Context, r *request) error {
		return r.caches().Redefine(ctx, ref, func() error { return run(ctx, r) })
	}
}

// creating is for the action of a CREATE, which redefines its element if it says OR REPLACE.
func creating(ref catalog.Ref, creation syntax.Creation, run action) action {
	if !creation.Replace {
		return run
	}
	if ref.Kind == catalog.KindView {
		run = noticingLostCache(ref.Name, run)
	}
	return redefining(ref, run)
}

// noticingLostCache makes a view's new definition say so if it switches the cache off.
func noticingLostCache(name catalog.Name, replace action) action {
	return func(ctx context.Context, r *request) error {
		isCached := func() bool {
			view, err := r.Catalog.View(context.WithoutCancel(ctx), name)
			return err == nil && view.Cache.Mode != catalog.CacheOff
		}
		wasCached := isCached()
		err := replace(ctx, r)
		if wasCached && !isCached() {
			r.noticeOpenly(fmt.Sprintf("the new definition of %s has no cache; "+
				"ALTER VIEW %s CACHE FULL or CACHE PARTIAL gives it one again",
				name, name.InVQL()))
		}
		return err
	}
}

// invalidate does the INVALIDATE or RECREATE of a cache clause, which may be nil.
func invalidate(ctx context.Context, r *request, view catalog.View, clause *syntax.Cache) error {
	if clause == nil || !clause.Invalidate && clause.Mode != "RECREATE" {
		return nil
	}
	if clause.Where != nil {
		// Without some rows, a cache would no longer have all that it stands for.
		r.sink.Notice("all cached rows are invalidated; " +
			"to load only those of the WHERE again, SELECT them with CONTEXT ('cache_preload' = 'true')")
	}
	return r.caches().Invalidate(ctx, view, clause.Cascade, func(name catalog.Name) error { return r.require(ctx, auth.Write.On(name)) })
}

// cacheRunner is a statement's cache.Runner.
type cacheRunner struct{ reader }

func (c cacheRunner) Notice(text string)          { c.request.sink.Notice(text) }
func (c cacheRunner) Ended(record history.Record) { c.request.sink.Ended(record) }

func (c cacheRunner) NoticeStale(ctx context.Context, n cache.Node, failure error) {
	const oldRows = "the query gets old rows, since "
	c.Notice(oldRows + failure.Error())
	stale := "a cache or a summary beneath it"
	if c.request.may(ctx, auth.Read.On(n.View)) {
		stale = n.String()
	}
	c.request.guard.NoticeInstead(oldRows + stale + " is stale: its reload has failed")
}

func (c cacheRunner) IsClosed(ctx context.Context, view catalog.View) (bool, error) {
	return c.request.ownership().IsClosed(ctx, view)
}

func (c cacheRunner) Unasked(trigger string) *cache.Statement {
	return reloadRequest(c.request, trigger).reader().asOwner(nil).caches()
}

func (c cacheRunner) Check(ctx context.Context, database string, q *syntax.Query) error {
	_, _, err := c.check(ctx, database, q)
	return err
}

func (c cacheRunner) ColumnsOf(ctx context.Context, view catalog.Name) (column.Schema, error) {
	return c.columnsOf(ctx, view)
}

func (c cacheRunner) LoadFrom(operation, database string, q *syntax.Query) load.Spec {
	return c.asOwner(nil).loadFrom(operation, database, q).Spec
}

func (c cacheRunner) Load(ctx context.Context, spec load.Spec) (history.Record, error) {
	return runLoad(ctx, c.request, spec)
}

func (c cacheRunner) Refresh(ctx context.Context, summary catalog.Name) (rows int64, _ error) {
	err := refreshTable(ctx, c.request, summary)
	return c.request.outcome.Rows, err
}

func (c cacheRunner) SharingAmong(ctx context.Context, views []catalog.Name) (_ context.Context, end func() error) {
	return sharingAmong(ctx, c.request, views)
}

// reloadRequest starts a load that a statement only sets off. It has no CONTEXT, and reports only notices.
func reloadRequest(r *request, trigger string) *request {
	reload := r.nested(reloadSink{to: r.sink, rejected: r.rejectedByReloads})
	reload.trigger, reload.hints = trigger, reloadHints{}
	reload.caching.IsUnasked = true
	return reload
}

type reloadSink struct {
	Discard
	to       Sink
	rejected *atomic.Int64
}

func (s reloadSink) Notice(text string) { s.to.Notice(text) }

// Ended tells of the bad rows that a stored max_errors has let pass.
func (s reloadSink) Ended(load history.Record) {
	if load.Rejected > 0 && load.Status == history.Done {
		s.rejected.Add(load.Rejected)
		s.Notice(fmt.Sprintf("load %s left bad rows out of %s: %d, in %s", load.ID, load.Into(), load.Rejected, load.Trace.RejectFile))
	}
}
