package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/load"
)

// Write runs a load into a table or a file. The caches and summaries built on
// that are reloaded as the statement ends. Bind, unless it is nil, looks up the
// views that the load reads.
func (x *Statement) Write(ctx context.Context, spec load.Spec, bind func(context.Context) error) (record history.Record, err error) {
	if x.DryRun || spec.Into.Out != nil {
		return x.Load(ctx, spec)
	}
	err = x.InScope(ctx, func(ctx context.Context) error {
		frame := frameOf(ctx).into()
		if frame.triggered {
			record, err = x.Load(frame.enter(ctx), spec)
			return err
		}
		target := spec.Into.URI
		if spec.Into.Connection != nil {
			target = spec.Into.Table.String()
		}
		intoSummary, isIndirect := false, x.Indirectly(ctx, spec.Into)
		record, err = x.announcing(ctx, spec.Operation, target, func(g *keptGraph, n Node) bool {
			// Refreshing a summary from within a load into its table would wait for ever.
			if table, is := g.tables[n]; is && !slices.Contains(frame.loading, n) && x.MayRead(ctx, table, spec.Into) {
				frame, intoSummary = frame.into(n), true
			}
			return slices.ContainsFunc(g.origins[n], func(read catalog.Origin) bool { return x.MayRead(ctx, read, spec.Into) || isIndirect(read) })
		}, func() (history.Record, error) {
			// What the load reads is brought up to date before it takes the table.
			if intoSummary && bind != nil {
				if err := bind(frame.enter(ctx)); err != nil {
					return history.Record{}, err
				}
			}
			frame.holdsTable = intoSummary
			return x.Load(frame.enter(ctx), spec)
		})
		return err
	})
	return record, err
}

// announcing runs a load. The nodes that it reaches are stored as due before
// it can publish, so that no crash loses their reloads.
func (x *Statement) announcing(
	ctx context.Context, operation, target string, isDirect func(*keptGraph, Node) bool, run func() (history.Record, error),
) (history.Record, error) {
	frame := frameOf(ctx)
	mode, err := x.triggerMode()
	if err != nil {
		return history.Record{}, err
	}
	var announced []Node
	var ends []func(changed bool, cause string) error
	announce := func(ctx context.Context) error {
		g, err := x.keptGraph(ctx)
		if err != nil {
			return err
		}
		nodes := slices.DeleteFunc(g.reach(ctx, func(n Node) bool { return isDirect(g, n) }), func(n Node) bool {
			return slices.Contains(frame.loading, n) || slices.Contains(announced, n)
		})
		if len(nodes) == 0 || mode == properties.TriggersOff {
			return nil
		}
		owner, err := x.ownerOf(ctx, frame.cacheScope)
		if err != nil {
			return err
		}
		end, err := owner.Announce(ctx, nodes, "an interrupted "+operation+" into "+target)
		announced, ends = append(announced, nodes...), append(ends, end)
		return err
	}
	if err := announce(ctx); err != nil {
		return history.Record{}, fmt.Errorf("find the caches built on %s: %w", target, err)
	}
	record, err := run()
	changed := record.Trace.Published && !record.Earlier || record.Status == history.Unknown
	if changed {
		// A cache that was switched on meanwhile may have read the old rows.
		err = errors.Join(err, announce(context.WithoutCancel(ctx)))
	}
	if record.Earlier {
		frame.change(func() { frame.retried = append(frame.retried, announced...) })
	}
	if record.Trace.Published && !x.IsUnasked {
		frame.change(func() { frame.wrote, frame.changed = true, frame.changed || changed })
	}
	if (record.Trace.Receipt != "" || record.Status == history.Unknown) && len(ends) > 0 {
		err = errors.Join(err, frame.owner.Doubt(record.ID))
	}
	for _, end := range ends {
		err = errors.Join(err, end(changed, "load "+record.ID+" into "+target))
	}
	return record, err
}

func (x *Statement) triggerMode() (properties.TriggerMode, error) {
	given := map[string]string{}
	if value, found := x.Overrides[properties.CacheTriggers.Key]; found {
		given[properties.CacheTriggers.Key] = value
	}
	settings, err := x.Runtime.Settings("", nil, given)
	return properties.CacheTriggers.Of(settings), err
}

func (m *Manager) ownerOf(ctx context.Context, scope *cacheScope) (owner *Owner, err error) {
	books, err := m.books()
	if err != nil {
		return nil, err
	}
	scope.change(func() {
		if scope.owner == nil {
			scope.owner, err = books.NewOwner(ctx)
		}
		owner = scope.owner
	})
	return owner, err
}

// AsSummaryLoad makes a statement that fills a summary count as its reload.
func (x *Statement) AsSummaryLoad(name catalog.Name, run func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		n, frame := Node{View: name, Summary: true}, frameOf(ctx)
		books, err := x.booksIfAny()
		if err != nil {
			return err
		}
		if books == nil || x.DryRun {
			return run(frame.into(n).enter(ctx))
		}
		release, err := x.lockNode(ctx, books, n)
		if err != nil {
			return err
		}
		defer release()
		dues, err := books.Ripe(ctx, n)
		if err != nil {
			return err
		}
		if err := run(frame.holding(n).enter(ctx)); err != nil || !frame.changed {
			return err
		}
		return books.Clear(context.WithoutCancel(ctx), dues)
	}
}

// InTurn makes new definitions of summaries take turns. Until one is stored
// nobody knows what it reads, so two could wait for each other's tables.
func (x *Statement) InTurn(run func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		release, err := x.Runtime.Locks.Wait(ctx, "summary definitions", func() { x.Notice("waiting for another summary's new definition") })
		if err != nil {
			return err
		}
		defer release()
		return run(ctx)
	}
}

// settle runs the reloads that the statement has made due. One that wrote also
// finishes those of processes that died.
func (x *Statement) settle(ctx context.Context) error {
	scope := frameOf(ctx).cacheScope
	if scope.owner == nil && !scope.wrote {
		return nil
	}
	if mode, err := x.triggerMode(); err != nil || mode != properties.TriggersReload {
		return err
	}
	failures, err := x.reloadDue(ctx, func(d Due) bool {
		return scope.owner.Owns(d) || scope.wrote && d.Stage == Interrupted || slices.Contains(scope.retried, d.Node)
	})
	if err == nil && len(failures) == 0 {
		return nil
	}
	heading := errors.New("not all that is built on the new rows was reloaded")
	if scope.wrote {
		heading = ErrNotReloaded
	}
	return fmt.Errorf("%w:\n%w", heading, errors.Join(err, staleError(failures)))
}

// ErrNotReloaded is wrapped by the error of a statement whose own load has succeeded.
var ErrNotReloaded = errors.New("the rows are loaded and must not be loaded again, but not all that is built on them was reloaded")

// staleError holds no cause, which must not pass for that of the statement's own load.
func staleError(failures []Failure) error {
	if len(failures) == 0 {
		return nil
	}
	var lines []string
	for _, f := range failures {
		switch _, isSaid := errors.AsType[staleNode](f.Err); {
		case f.Origin != f.Node:
			lines = append(lines, fmt.Sprintf("%s is stale, since it is built on %s", f.Node, f.Origin))
		case isSaid:
			lines = append(lines, f.Err.Error())
		default:
			lines = append(lines, staleNode{f.Node, f.Err}.Error())
		}
	}
	return errors.New(strings.Join(lines, "\n") + "\nwhat is stale keeps its old rows, and the next read of it tries again")
}

// reloadDue reloads the nodes that have a chosen due, in dependency order.
func (x *Statement) reloadDue(ctx context.Context, choose func(Due) bool) ([]Failure, error) {
	books, err := x.booksIfAny()
	if books == nil {
		return nil, err
	}
	// A cancelled statement still says what it leaves stale.
	steady := context.WithoutCancel(ctx)
	dues, err := books.AllRipe(steady)
	dues = slices.DeleteFunc(dues, func(d Due) bool { return !choose(d) })
	if len(dues) == 0 {
		return nil, err
	}
	g, err := x.keptGraph(steady)
	if err != nil {
		return nil, err
	}
	settings, err := x.Runtime.Settings("", nil, nil)
	if err != nil {
		return nil, err
	}
	chosen := map[Node]bool{}
	var views []catalog.Name
	for _, d := range dues {
		if !chosen[d.Node] {
			chosen[d.Node], views = true, append(views, d.View)
		}
	}
	// This adds the edges that order them.
	g.reach(ctx, func(n Node) bool { return chosen[n] })
	ctx, endSharing := x.SharingAmong(ctx, views)
	failures := g.Run(ctx, chosen, properties.CacheParallelReloads.Of(settings), func(n Node) error {
		release, err := x.lockNode(ctx, books, n)
		if err != nil {
			return err
		}
		defer release()
		return x.catchUp(ctx, books, n)
	})
	err = endSharing()
	for _, f := range failures {
		if f.Origin != f.Node && ctx.Err() == nil {
			err = errors.Join(err, books.Fail(steady, duesOf(dues, f.Node), "it is built on "+f.Origin.String()+", which is stale"))
		}
	}
	// The rest are of views that are no longer kept.
	return failures, errors.Join(err, books.Clear(steady, slices.DeleteFunc(dues, func(d Due) bool { return slices.Contains(g.Nodes, d.Node) })))
}

func duesOf(dues []Due, n Node) []Due {
	return slices.DeleteFunc(slices.Clone(dues), func(d Due) bool { return d.Node != n })
}

// Maintain runs the reloads that were deferred, interrupted or failed, and
// drops the cache tables that have expired or are invalid.
func (x *Statement) Maintain(ctx context.Context) error {
	return x.InScope(ctx, func(ctx context.Context) error {
		failures, err := x.reloadDue(ctx, func(d Due) bool { return d.Stage != Owned && time.Now().After(d.RetryAt()) })
		_, unclean := x.Clean(ctx, func(catalog.Name) bool { return true }, false)
		return errors.Join(err, staleError(failures), unclean)
	})
}
