package cache

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// cacheScope is what one statement has done to caches. Only within a scope
// does a read load anything.
type cacheScope struct {
	// began is the time by which entries expire, so that none does twice.
	began time.Time

	mu     sync.Mutex
	pinned []Entry
	unpins []func()
	// tried has the outcome of each node's reload.
	tried map[Node]error
	owner *Owner
	// wrote is set once a load that was asked for is published, and changed
	// unless an earlier run had done it.
	wrote, changed bool
	// retried are the nodes above a load that an earlier run had done, whose reloads may have failed.
	retried []Node
	// untidy is set once there may be tables to drop.
	untidy bool
}

func (s *cacheScope) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// cacheFrame is where in a statement a read happens. It travels in the context.
type cacheFrame struct {
	*cacheScope
	// loading are the nodes that the rows are on their way to.
	loading []Node
	// locked are those of them that are being loaded anew, under their locks.
	locked []Node
	// strict is set when the rows will be stored, so old ones will not do.
	strict bool
	// triggered is set in a reload whose consequences are due already.
	triggered bool
	// holdsTable is set while a load has the lock of a summary's table. Reloads
	// may be waiting for that, so the load must wait for none of them.
	holdsTable bool
	// kept are the entries that keptRows names.
	kept []Entry
	// asOf, if set, is lowered to that of each entry that is read.
	asOf *time.Time
}

type cacheFrameKey struct{}

func frameOf(ctx context.Context) cacheFrame {
	frame, _ := ctx.Value(cacheFrameKey{}).(cacheFrame)
	return frame
}

func (f cacheFrame) enter(ctx context.Context) context.Context {
	return context.WithValue(ctx, cacheFrameKey{}, f)
}

func (f cacheFrame) into(nodes ...Node) cacheFrame {
	f.loading, f.strict = slices.Concat(f.loading, nodes), true
	return f
}

func (f cacheFrame) holding(n Node) cacheFrame {
	f.locked = append(slices.Clip(f.locked), n)
	return f.into(n)
}

// WithoutLoads returns a context in which reading a view loads no cache.
func WithoutLoads(ctx context.Context) context.Context { return cacheFrame{}.enter(ctx) }

// NoteRead tells the cache load of a context, if any, that some of its rows
// were read at an earlier time.
func NoteRead(ctx context.Context, read time.Time) {
	if f := frameOf(ctx); f.asOf != nil {
		f.change(func() {
			if read.Before(*f.asOf) {
				*f.asOf = read
			}
		})
	}
}

// InScope runs a function, and then the reloads that it has made due.
func (x *Statement) InScope(ctx context.Context, run func(context.Context) error) error {
	if frameOf(ctx).cacheScope != nil || x.DryRun {
		return run(ctx)
	}
	scope := &cacheScope{began: time.Now(), tried: map[Node]error{}}
	ctx = cacheFrame{cacheScope: scope}.enter(ctx)
	err := x.mending(ctx, run)
	if stale := x.settle(ctx); stale != nil && scope.wrote {
		err = errors.Join(err, stale)
	} else if stale != nil {
		x.Notice(stale.Error())
	}
	for _, unpin := range scope.unpins {
		unpin()
	}
	if scope.owner != nil {
		err = errors.Join(err, scope.owner.Close())
	}
	if scope.untidy || len(scope.pinned) > 0 {
		x.dropRetired(ctx, scope.isMine)
	}
	return err
}

// isMine spares a plain reader the tables that others have left.
func (s *cacheScope) isMine(e Entry) bool {
	return s.untidy || slices.ContainsFunc(s.pinned, func(pinned Entry) bool { return pinned.Table == e.Table })
}

func (x *Statement) lockNode(ctx context.Context, books *Store, n Node) (release func(), err error) {
	return books.Lock(ctx, n, func() { x.Notice("waiting for another load of " + n.String() + " to end") })
}

// comesLater reports whether a node is built on one that is being loaded, as in
// a cycle. It is not loaded on the way: it would lack the new rows, and whoever
// has its lock may be waiting for them.
func (x *Statement) comesLater(ctx context.Context, n Node) (bool, error) {
	locked := frameOf(ctx).locked
	if len(locked) == 0 {
		return false, nil
	}
	g, err := x.keptGraph(ctx)
	if err != nil {
		return false, err
	}
	return slices.Contains(g.reach(ctx, func(below Node) bool { return slices.Contains(locked, below) }), n), nil
}
