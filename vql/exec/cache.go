package exec

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/cache"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/vql/query"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// caches returns the statement's access to the caches.
func (r *request) caches() *cache.Statement {
	client := cacheClient{r, r.sharing}
	return &cache.Statement{
		Manager: r.cacheManager(), Loader: client, Notifier: client, IsClosed: r.ownership().IsClosed,
		Options: r.caching, Overrides: r.overrides, DryRun: r.dryRun, Trigger: r.reloadTrigger,
	}
}

func (s *Session) cacheManager() *cache.Manager { return s.Caches.WithFinder(s.finder()) }

func (rd reader) cached(ctx context.Context, name catalog.Name, conditions []syntax.Expr) (*lineage.Location, error) {
	return rd.request.caches().Lookup(ctx, rd.caches, name, conditions)
}

// MaintainCaches runs the reloads that were deferred, interrupted or failed,
// and drops the cache tables that have expired or are invalid.
func (e *Engine) MaintainCaches(ctx context.Context, sink Sink) error {
	return newRequest(e.NewSession(auth.Owner{}), sink).caches().Maintain(ctx)
}

// usingCaches lets an action load the caches that it reads, and reloads afterwards those that it has made stale.
func usingCaches(run action) action {
	return func(ctx context.Context, r *request) error {
		return r.caches().Run(ctx, r.scope, inScope(ctx, r, run))
	}
}

// inScope makes an action the body of a step of the cache, which hands it a narrower scope.
func inScope(ctx context.Context, r *request, run action) func(cache.Scope) error {
	return func(scope cache.Scope) error {
		outer := r.scope
		defer func() { r.scope = outer }()
		r.scope = scope
		return run(ctx, r)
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

// cacheClient is a statement's cache.Loader and cache.Notifier.
type cacheClient struct {
	request *request
	sharing *query.Sharing
}

func (c cacheClient) Notice(text string) { c.request.sink.Notice(text) }

func (c cacheClient) NoticeStale(ctx context.Context, n cache.Node, failure error) {
	const oldRows = "the query gets old rows, since "
	c.Notice(oldRows + failure.Error())
	stale := "a cache or a summary beneath it"
	if c.request.may(ctx, auth.Read.On(n.View)) {
		stale = n.String()
	}
	c.request.guard.NoticeInstead(oldRows + stale + " is stale: its reload has failed")
}

func (c cacheClient) Load(ctx context.Context, job cache.Job) (history.Record, error) {
	r := c.request
	if job.Trigger != "" {
		r = c.implicit(job.Scope, job.Trigger)
	}
	planned := r.reader().asOwner(nil).loadFrom(cache.Operation, job.Database, job.Query)
	planned.Into, planned.Mode, planned.Key = job.Into, job.Mode, job.Key
	planned.Supersedes = job.Mode == pipeline.Create
	open := planned.open
	planned.open = func(ctx context.Context, scopes readScopes) (pipeline.Source, error) {
		source, err := open(ctx, scopes)
		if err != nil {
			return nil, err
		}
		return job.Convert(ctx, source)
	}
	return runLoad(ctx, r, job.Scope, planned)
}

func (c cacheClient) Refresh(ctx context.Context, scope cache.Scope, summary catalog.Name, trigger string) (rows int64, _ error) {
	r := c.implicit(scope, trigger)
	err := refreshTable(ctx, r, summary)
	return r.outcome.Rows, err
}

func (c cacheClient) Query(ctx context.Context, scope cache.Scope, database string, q *syntax.Query) (pipeline.Source, error) {
	r := c.implicit(scope, "a comparison of cached rows")
	r.overrides[properties.MaxErrors.Key] = "0"
	rd := r.reader().asOwner(nil)
	rd.ledger = &pipeline.Ledger{}
	return rd.open(ctx, database, q)
}

func (c cacheClient) Share(ctx context.Context, views []catalog.Name) (_ cache.Loader, end func() error) {
	c.sharing = sharingAmong(ctx, c.request, views)
	return c, c.sharing.Close
}

// implicit starts a load that a statement only causes. It has no CONTEXT, and reports only notices.
func (c cacheClient) implicit(scope cache.Scope, trigger string) *request {
	r := c.request.nested(reloadSink{to: c.request.sink, rejected: c.request.rejectedByReloads})
	r.scope, r.sharing = scope, c.sharing
	r.trigger, r.reloadTrigger, r.hints = trigger, trigger, reloadHints{}
	return r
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
