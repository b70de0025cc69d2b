package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

const cacheOperation = "CACHE"

// cacheLoad says what a new entry is to hold.
type cacheLoad struct {
	// query is nil for the view's rows that meet the pattern.
	query *syntax.Query
	// database is what the query's names are relative to, if not the view's.
	database string
	pattern  []string
	// displaces picks entries that the new one replaces, beside the needless ones.
	displaces func(Entry) bool
	// announces makes what is built on the view due.
	announces bool
	// isOneOfAll says that the view's other entries are being loaded again too.
	isOneOfAll bool
	// revise, if set, corrects the entry before it is published.
	revise func(*Entry)
}

// fill loads a new table and makes it an entry. The caller has the node's lock.
func (x *Statement) fill(ctx context.Context, c *viewCache, run cacheLoad) (entry Entry, err error) {
	if run.query == nil {
		run.query, err = queryOfPattern(c.view.Name, run.pattern)
		if err != nil {
			return entry, err
		}
	}
	entry = Entry{
		View: c.view.Name, Conditions: run.pattern, Definition: c.definition, DataSource: c.dataSource, Place: c.place,
		Table: c.store.Qualify(adapters.TableName{Name: TableName(c.view.Name, x.Overrides[properties.ExecutionID.Key])}),
	}
	if x.DryRun {
		_, err := x.writeEntry(ctx, c, run, &entry, nil)
		return entry, err
	}
	unpin, err := c.books.Register(ctx, entry)
	if err != nil {
		return entry, err
	}
	defer unpin()
	frame := frameOf(ctx)
	frame.change(func() { frame.untidy = true })
	_, err = x.changing(ctx, c, run.announces, func() (history.Record, error) {
		record, err := x.writeEntry(ctx, c, run, &entry, nil)
		var outdated []Entry
		if err == nil && record.Written > 0 && !run.isOneOfAll {
			outdated, err = x.contradicted(ctx, c, entry)
		}
		if err == nil {
			entry.Rows = record.Written
			err = x.publish(context.WithoutCancel(ctx), c, run, &entry, outdated)
		}
		// Nobody reads the table until it is an entry.
		record.Trace.Published, record.Status = err == nil, history.Done
		return record, err
	})
	return entry, err
}

func (x *Statement) publish(ctx context.Context, c *viewCache, run cacheLoad, entry *Entry, outdated []Entry) error {
	if run.revise != nil {
		run.revise(entry)
	}
	live, err := c.books.Live(ctx, c.view.Name)
	if err != nil {
		return err
	}
	retired := append(Displaced(live, *entry, properties.CachePartialEntries.Of(c.settings)-1), outdated...)
	for _, old := range live {
		if run.displaces != nil && run.displaces(old) {
			retired = append(retired, old)
		}
	}
	if err := c.books.Publish(ctx, *entry, retired...); err != nil {
		return err
	}
	// The view may have been redefined or dropped during the load.
	_, err = x.reconcile(ctx, c.books, c.view.Name)
	return err
}

// writeEntry loads a query into an entry's table: a new one or, with a key, by
// upsert. It sets the entry's columns and times.
func (x *Statement) writeEntry(ctx context.Context, c *viewCache, from cacheLoad, entry *Entry, key []string) (history.Record, error) {
	asOf := time.Now()
	frame := frameOf(ctx).holding(c.node)
	frame.asOf, frame.triggered = &asOf, false
	spec := x.LoadFrom(cacheOperation, cmp.Or(from.database, c.view.Name.Database), from.query)
	spec.Into, spec.Mode = load.Destination{Connection: &c.store, Table: entry.Table, Label: c.node.String()}, pipeline.Create
	spec.Supersedes = key == nil
	if key != nil {
		spec.Mode, spec.Key = pipeline.Upsert, key
	}
	var rows pipeline.Source
	open := spec.Open
	spec.Open = func(ctx context.Context) (_ pipeline.Source, err error) {
		rows, err = open(ctx)
		if err != nil {
			return nil, err
		}
		return Stored(ctx, rows)
	}
	record, err := x.Load(frame.enter(ctx), spec)
	if err == nil && key == nil && rows != nil {
		// Inferred types are final only now.
		entry.Columns = rows.Info().Schema
	}
	entry.AsOf, entry.Loaded = asOf, time.Now()
	return record, err
}

// changing runs a load of a cache, and with announces makes all above it due.
func (x *Statement) changing(ctx context.Context, c *viewCache, announces bool, run func() (history.Record, error)) (history.Record, error) {
	if !announces {
		return run()
	}
	return x.announcing(ctx, cacheOperation, c.node.String(), func(g *keptGraph, n Node) bool { return g.IsDirectlyOn(n, c.node) }, run)
}

// catchUp reloads a node if it is due. The caller has its lock.
func (x *Statement) catchUp(ctx context.Context, books *Store, n Node) error {
	frame := frameOf(ctx)
	var failed error
	var isTried bool
	frame.change(func() { failed, isTried = frame.tried[n] })
	if failed != nil {
		return failed
	}
	dues, err := books.Ripe(ctx, n)
	if err != nil || !slices.ContainsFunc(dues, func(d Due) bool { return !isTried || d.Stage != Late }) {
		return err
	}
	trigger := dues[len(dues)-1].Cause
	if len(dues) > 1 {
		trigger += fmt.Sprintf(", and %d earlier", len(dues)-1)
	}
	err = x.mending(ctx, func(ctx context.Context) error { return x.Unasked(trigger).reload(ctx, n) })
	if err == nil {
		frame.change(func() { frame.tried[n] = nil })
		return books.Clear(context.WithoutCancel(ctx), dues)
	}
	stale := staleNode{n, err}
	if ctx.Err() != nil {
		return stale
	}
	frame.change(func() { frame.tried[n] = stale })
	return errors.Join(stale, books.Fail(ctx, dues, err.Error()))
}

// staleNode is a failed reload.
type staleNode struct {
	Node
	cause error
}

func (s staleNode) Error() string { return fmt.Sprintf("%s is stale: %v", s.Node, s.cause) }
func (s staleNode) Unwrap() error { return s.cause }

func (x *Statement) reload(ctx context.Context, n Node) error {
	view, err := x.Catalog.View(ctx, n.View)
	switch {
	case errors.Is(err, catalog.ErrNotFound), err == nil && n.Summary && view.Class != catalog.Summary:
		return nil
	case err != nil:
		return err
	case n.Summary:
		frame := frameOf(ctx).holding(n)
		frame.triggered, frame.asOf = true, nil
		rows, err := x.Refresh(frame.enter(ctx), n.View)
		if err == nil {
			x.noteLoad("reloaded", n, rows)
		}
		return err
	}
	c, err := x.cacheOf(ctx, view)
	if err != nil || c.isOff {
		return err
	}
	isClosed, err := x.IsClosed(ctx, view)
	if err != nil {
		return err
	}
	if isClosed {
		// Nobody could read the new rows. The first read after the view is opened loads them.
		return markInvalid(ctx, c.books, n.View)
	}
	patterns, err := c.toReload(ctx)
	if err != nil || len(patterns) == 0 {
		return err
	}
	var rows int64
	for _, pattern := range patterns {
		entry, err := x.fill(ctx, c, cacheLoad{pattern: pattern, isOneOfAll: true})
		if err != nil {
			return err
		}
		rows += entry.Rows
	}
	x.noteLoad("reloaded", n, rows)
	return nil
}

// toReload returns the patterns that a due cache loads again. It retires the
// entries of a partial cache that queries fill.
func (c *viewCache) toReload(ctx context.Context) (patterns [][]string, err error) {
	if c.view.Cache.Mode == catalog.CacheFull {
		return [][]string{nil}, nil
	}
	live, err := c.books.Live(ctx, c.view.Name)
	if err != nil {
		return nil, err
	}
	frame := frameOf(ctx)
	frame.change(func() { frame.untidy = true })
	// A whole entry displaces the newer ones, so it is loaded before them.
	slices.Reverse(live)
	needless := slices.DeleteFunc(live, func(e Entry) bool {
		if !c.isPreloaded() || c.stateOf(e, frame.began) != cacheValid {
			return false
		}
		patterns = append(patterns, e.Conditions)
		return true
	})
	return patterns, c.books.Retire(ctx, needless...)
}

func (x *Statement) noteLoad(verb string, n Node, rows int64) {
	noun := "rows"
	if rows == 1 {
		noun = "row"
	}
	x.Notice(fmt.Sprintf("%s %s: %d %s", verb, n, rows, noun))
}

func queryOfPattern(view catalog.Name, pattern []string) (*syntax.Query, error) {
	terms := make([]syntax.Expr, len(pattern))
	for i, text := range pattern {
		var err error
		terms[i], err = syntax.ParseCondition(text)
		if err != nil {
			return nil, err
		}
	}
	query := syntax.SelectAll(view.InVQL())
	if len(terms) == 1 {
		query.First.Block.Where = terms[0]
	} else if len(terms) > 1 {
		query.First.Block.Where = &syntax.Logical{Op: "AND", Terms: terms}
	}
	return query, nil
}
