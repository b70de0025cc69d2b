package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/vql/syntax"
)

// keptRows names, in a query of the cache's own, one of the frame's kept entries.
func keptRows(at int) catalog.Name {
	return catalog.Name{Database: "vqload cache", Name: fmt.Sprint("kept rows ", at+1)}
}

// Cached returns where a view's cached rows are, if it is to be read from
// there, and loads them first if need be. Every row that the reader needs
// meets the conditions, which it still applies itself.
func (x *Statement) Cached(ctx context.Context, name catalog.Name, conditions []syntax.Expr) (_ lineage.Location, isCached bool, err error) {
	frame := frameOf(ctx)
	for at, kept := range frame.kept {
		if name == keptRows(at) {
			return locationOf(catalog.View{Header: catalog.Header{Name: kept.View}}, kept), true, nil
		}
	}
	view, err := x.Catalog.View(ctx, name)
	if err != nil {
		return lineage.Location{}, false, err
	}
	mayLoad := frame.cacheScope != nil
	if view.Class != catalog.Derived && mayLoad && !frame.holdsTable {
		if err := x.catchUpTable(ctx, view); err != nil {
			return lineage.Location{}, false, err
		}
	}
	if view.Cache.Mode == catalog.CacheOff || x.Off || slices.Contains(frame.loading, Node{View: name}) {
		return lineage.Location{}, false, nil
	}
	c, err := x.cacheOf(ctx, view)
	if err != nil || c.isOff {
		return lineage.Location{}, false, err
	}
	var entry *Entry
	if pattern := Pattern(conditions...); mayLoad {
		entry, err = x.currentEntry(ctx, c, pattern)
	} else {
		entry, err = c.find(ctx, pattern, time.Now())
	}
	if err != nil || entry == nil {
		return lineage.Location{}, false, err
	}
	if mayLoad {
		isCached, err = pin(ctx, c.books, *entry)
		if err == nil && !isCached {
			// The entry was replaced just now, or the cache switched off.
			return x.Cached(ctx, name, conditions)
		}
	}
	return locationOf(view, *entry), true, err
}

func locationOf(view catalog.View, e Entry) lineage.Location {
	view.Columns, view.Query = e.Columns, ""
	return lineage.Location{
		Origin: catalog.Origin{DataSource: e.DataSource, Table: e.Table}, View: view,
		Columns: e.Columns, Sources: StoredNames(e.Columns), PrimaryKey: view.PrimaryKey,
	}
}

// pin keeps an entry's table until the statement ends, unless it is retired.
func pin(ctx context.Context, books *Store, e Entry) (pinned bool, err error) {
	unpin, err := books.Pin(ctx, e)
	if unpin == nil {
		return false, err
	}
	f := frameOf(ctx)
	f.change(func() { f.pinned, f.unpins = append(f.pinned, e), append(f.unpins, unpin) })
	NoteRead(ctx, e.AsOf)
	return true, nil
}

// currentEntry returns the entry to read, or nil when the source is to be read.
func (x *Statement) currentEntry(ctx context.Context, c *viewCache, pattern []string) (*Entry, error) {
	frame := frameOf(ctx)
	// Dues are read first: a reload publishes its entry before it clears them.
	dues, err := c.books.Ripe(ctx, c.node)
	if err != nil {
		return nil, err
	}
	old, err := c.find(ctx, pattern, frame.began)
	if err != nil || len(dues) == 0 && (old != nil || c.isPreloaded()) {
		return old, err
	}
	if later, err := x.comesLater(ctx, c.node); err != nil || later || frame.holdsTable {
		return nil, err
	}
	release, err := x.turnToReload(ctx, c.books, c.node, dues, old != nil)
	if release == nil {
		return old, err
	}
	defer release()
	if err := x.catchUp(ctx, c.books, c.node); err != nil {
		old, _ = c.find(ctx, pattern, frame.began)
		if old == nil {
			return nil, err
		}
		return old, x.makeDo(ctx, c.node, err)
	}
	// Whoever had the lock before may have loaded it.
	if entry, err := c.find(ctx, pattern, frame.began); err != nil || entry != nil || c.isPreloaded() {
		return entry, err
	}
	return x.fillForReader(ctx, c, pattern)
}

// turnToReload takes a node's lock, unless the reader can have the old rows
// while another statement sees to the new ones.
func (x *Statement) turnToReload(ctx context.Context, books *Store, n Node, dues []Due, hasRows bool) (release func(), err error) {
	switch {
	case !hasRows || frameOf(ctx).strict:
		return x.lockNode(ctx, books, n)
	case slices.ContainsFunc(dues, func(d Due) bool { return d.Stage == Owned }):
		return nil, nil
	}
	return books.TryLock(n)
}

// makeDo lets a query, but no load, go on with the rows of a stale node.
func (x *Statement) makeDo(ctx context.Context, n Node, failure error) error {
	if frameOf(ctx).strict || ctx.Err() != nil {
		return failure
	}
	x.NoticeStale(ctx, n, failure)
	return nil
}

// catchUpTable refreshes the due summaries whose tables a view reads.
func (x *Statement) catchUpTable(ctx context.Context, view catalog.View) error {
	books, err := x.booksIfAny()
	if books == nil {
		return err
	}
	dues, err := books.AllRipe(ctx)
	seen := slices.Clone(frameOf(ctx).loading)
	for _, d := range dues {
		if !d.Summary || slices.Contains(seen, d.Node) {
			continue
		}
		seen = append(seen, d.Node)
		summary, gone := x.Catalog.View(ctx, d.View)
		if gone != nil {
			continue
		}
		read, table := x.OriginOf(ctx, view), x.OriginOf(ctx, summary)
		if x.SharesTable(ctx, read, table) || x.indirectReaders(ctx, table)(read) {
			err = errors.Join(err, x.catchUpSummary(ctx, books, d.Node, duesOf(dues, d.Node)))
		}
	}
	return err
}

func (x *Statement) catchUpSummary(ctx context.Context, books *Store, n Node, dues []Due) error {
	if err := x.CheckQueryUsable(ctx, n.View); err != nil {
		return err
	}
	if later, err := x.comesLater(ctx, n); err != nil || later {
		return err
	}
	release, err := x.turnToReload(ctx, books, n, dues, true)
	if release == nil {
		return err
	}
	defer release()
	if err := x.catchUp(ctx, books, n); err != nil {
		return x.makeDo(ctx, n, err)
	}
	return nil
}

// fillForReader loads what a query misses. The caller has the node's lock.
func (x *Statement) fillForReader(ctx context.Context, c *viewCache, pattern []string) (*Entry, error) {
	live, err := c.books.Live(ctx, c.view.Name)
	if err != nil {
		return nil, err
	}
	state, load := "cold", cacheLoad{pattern: pattern}
	if c.view.Cache.Mode == catalog.CacheFull {
		load.pattern = nil
		if at := slices.IndexFunc(live, Entry.IsWhole); at >= 0 {
			// The rows may differ from those that others were built on.
			state, load.announces = c.stateOf(live[at], frameOf(ctx).began), true
		}
	}
	entry, err := x.Unasked(fmt.Sprintf("a read of the %s cache of %s", state, c.view.Name)).fill(ctx, c, load)
	switch {
	case err == nil:
		x.noteLoad("loaded", c.node, entry.Rows)
		return &entry, nil
	case x.IsUnasked:
		return nil, fmt.Errorf("load %s: %w", c.node, err)
	}
	return nil, fmt.Errorf("load %s: %w\nto read the view without it, add CONTEXT ('cache' = 'off')", c.node, err)
}

// mending runs a function again if it failed for a cache table that somebody has
// dropped. That shows before any row is sent or stored.
func (x *Statement) mending(ctx context.Context, run func(context.Context) error) error {
	err := run(ctx)
	if !errors.Is(err, adapters.ErrNoTable) {
		return err
	}
	frame, mended := frameOf(ctx), false
	var pinned []Entry
	frame.change(func() { pinned = slices.Clone(frame.pinned) })
	for _, e := range pinned {
		source, missing := x.OpenRows(ctx, x.Runtime.ScopeOf(ctx), lineage.Location{Origin: catalog.Origin{DataSource: e.DataSource, Table: e.Table}}, x.Overrides)
		if missing == nil {
			_ = source.Close()
		} else if books, _ := x.books(); errors.Is(missing, adapters.ErrNoTable) && books.Retire(ctx, e) == nil {
			x.Notice(fmt.Sprintf("table %s is gone, so the cache of %s is loaded anew", e.Table, e.View))
			mended = true
		}
	}
	if !mended {
		return err
	}
	return run(ctx)
}
