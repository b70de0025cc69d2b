package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// Preload is a SELECT that loads a view's cache.
type Preload struct {
	*Statement
	cache    *viewCache
	database string
	// from is the view as the statement names it, and where its condition, or nil.
	from  syntax.Table
	where syntax.Expr
}

// PreloadedView returns the view whose cache a query would load, in a database.
func PreloadedView(database string, q *syntax.Query) (catalog.Name, error) {
	name, isPlain := onlyView(database, q)
	if !isPlain {
		return name, errors.New("a preload is SELECT * FROM one view, with at most a WHERE; " +
			"to cache a join, a grouping or a LIMIT, make it a view")
	}
	return name, nil
}

// onlyView returns the view of a query that reads just one, with at most a WHERE.
func onlyView(database string, q *syntax.Query) (_ catalog.Name, isPlain bool) {
	block := q.First.Block
	if block == nil || len(q.With)+len(q.Rest)+len(block.GroupBy) > 0 || q.Limit != nil || q.Offset > 0 || block.Distinct || block.Having != nil ||
		len(block.From) != 1 || len(block.From[0].Joins) > 0 || block.From[0].First.View == nil || block.From[0].First.Call {
		return catalog.Name{}, false
	}
	return catalog.NameIn(database, *block.From[0].First.View), true
}

// NewPreload takes a query that PreloadedView has accepted.
func (x *Statement) NewPreload(ctx context.Context, database string, q *syntax.Query) (*Preload, error) {
	p := &Preload{Statement: x, database: database, from: q.First.Block.From[0].First, where: q.First.Block.Where}
	name := catalog.NameIn(database, *p.from.View)
	view, err := x.Catalog.View(ctx, name)
	if err != nil {
		return nil, err
	}
	p.cache, err = x.cacheOf(ctx, view)
	switch {
	case err != nil:
		return nil, err
	case view.Cache.Mode == catalog.CacheOff:
		return nil, fmt.Errorf("view %s has no cache; ALTER VIEW %s CACHE FULL gives it one", name, syntax.Name(name.Name).Quoted())
	case p.cache.isOff:
		return nil, fmt.Errorf("caches are off in this database; ALTER DATABASE %s CACHE ON switches them on", syntax.Name(name.Database).Quoted())
	}
	return p, nil
}

// Result returns the condition of the rows that the statement shows. It shows
// none for an increment that it has not loaded itself, whose date it lacks.
func (p *Preload) Result() (where syntax.Expr, hasRows bool) {
	return p.where, !p.NoResults && !p.DryRun && !IsIncremental(p.where)
}

// query selects all columns of a view that goes by the statement's name for its own.
func (p *Preload) query(view catalog.Name, where syntax.Expr) *syntax.Query {
	query := syntax.SelectAll(view.InVQL())
	query.First.Block.Where = where
	if alias := cmp.Or(p.from.Alias, syntax.Alias(p.from.View.Name)); alias != syntax.Alias(view.Name) {
		query.First.Block.From[0].First.Alias = alias
	}
	return query
}

// Run loads the cache.
func (p *Preload) Run(ctx context.Context) error {
	c := p.cache
	release, err := p.lockNode(ctx, c.books, c.node)
	if err != nil {
		return err
	}
	defer release()
	if done, err := p.wasDone(ctx); done || err != nil {
		return err
	}
	whole, err := p.wholeEntry(ctx)
	if err != nil {
		return err
	}
	asked, mode := p.where, p.Invalidation
	isIncremental := IsIncremental(asked)
	key, err := p.key(ctx, mode == matchingKey || isIncremental && mode == "")
	if err != nil {
		return err
	}
	if isIncremental {
		p.where, err = p.since(whole)
		if err != nil {
			return err
		}
	}
	// The load itself is trusted, for the sake of the kept rows.
	if p.where != nil {
		if err := p.Check(ctx, p.database, p.query(c.view.Name, p.where)); err != nil {
			return err
		}
	}
	if whole != nil && mode != allRows && (p.where != nil || key != nil) {
		whole, err = p.unlessReshaped(ctx, whole)
		if err != nil {
			return err
		}
	}
	if whole == nil || mode == allRows || p.where == nil && key == nil {
		return p.replaceWith(ctx, p.where)
	}
	return p.amend(ctx, *whole, asked, key)
}

// amend brings the matching rows into the whole entry: by upsert, if there is a
// key. Asked is the WHERE as the statement has it, without its date.
func (p *Preload) amend(ctx context.Context, whole Entry, asked syntax.Expr, key []string) error {
	isIncremental := IsIncremental(asked)
	// Only the rows that match are news, so only an increment moves the times on.
	revise := func(e *Entry) {
		increments := map[string]time.Time{}
		maps.Copy(increments, whole.Increments)
		if isIncremental {
			increments[asked.String()] = e.AsOf
		}
		e.Increments = increments
		if p.where != nil {
			e.AsOf = whole.AsOf
		}
		if p.where != nil && !isIncremental {
			e.Loaded = whole.Loaded
		}
	}
	if isIncremental && p.where != nil {
		isDone, err := p.dropLeavers(ctx, whole, revise)
		if isDone || err != nil {
			return err
		}
	}
	if key != nil {
		return p.upsert(ctx, whole, key, revise)
	}
	return p.merge(ctx, whole, revise)
}

// unlessReshaped makes the preload a whole one when the view takes its columns
// from a table or a file, and that has others by now.
func (p *Preload) unlessReshaped(ctx context.Context, whole *Entry) (*Entry, error) {
	columns, err := p.ColumnsOf(cacheFrame{}.into(p.cache.node).enter(ctx), whole.View)
	if err != nil || slices.Equal(columns.Names(), whole.Columns.Names()) {
		return whole, err
	}
	p.Notice(fmt.Sprintf("view %s has other columns than its cache, so all its rows are loaded", whole.View))
	p.where = nil
	return nil, nil
}

// wasDone reports whether an earlier run under the statement's execution ID
// has loaded the cache. If that died just before its entry took over, this run
// takes a new ID.
func (p *Preload) wasDone(ctx context.Context) (bool, error) {
	id := p.Overrides[properties.ExecutionID.Key]
	if id == "" || p.DryRun {
		return false, nil
	}
	// The load reports a history that cannot be read, and an ID that is another's.
	earlier, _ := p.Runtime.Describe(id)
	if !earlier.Trace.Published || !strings.Contains(earlier.Target, TablePrefix(p.cache.view.Name)) {
		return false, nil
	}
	live, err := p.cache.books.Live(ctx, p.cache.view.Name)
	if err != nil {
		return false, err
	}
	if earlier.Mode == pipeline.Upsert || slices.ContainsFunc(live, func(e Entry) bool {
		return strings.HasSuffix(earlier.Target, e.Table.Name) || e.Loaded.After(earlier.Started)
	}) {
		load := p.LoadFrom(cacheOperation, p.database, p.query(p.cache.view.Name, nil))
		load.Overrides = p.Overrides
		if err := p.Runtime.CheckUnchanged(frameOf(ctx).holding(p.cache.node).enter(ctx), earlier, load); err != nil {
			return false, err
		}
		earlier.Earlier = true
		p.Ended(earlier)
		return true, nil
	}
	delete(p.Overrides, properties.ExecutionID.Key)
	return false, nil
}

// wholeEntry pins the entry that has all rows, or returns nil. An increment
// may build on one that has expired.
func (p *Preload) wholeEntry(ctx context.Context) (*Entry, error) {
	now := time.Now()
	if IsIncremental(p.where) {
		now = time.Time{}
	}
	entry, err := p.cache.find(ctx, nil, now)
	if entry == nil || p.DryRun {
		return entry, err
	}
	if pinned, err := pin(ctx, p.cache.books, *entry); !pinned {
		return nil, err
	}
	return entry, nil
}

func (p *Preload) key(ctx context.Context, isNeeded bool) ([]string, error) {
	view := p.cache.view
	if !isNeeded {
		return nil, nil
	}
	key, err := p.primaryKey(ctx, view)
	if err != nil {
		return nil, err
	}
	if len(key) == 0 {
		return nil, fmt.Errorf("view %s has no primary key to match changed rows by; define it with PRIMARY KEY (...), "+
			"or give 'cache_invalidate' = '%s' if rows are only ever added", view.Name, matchingRows)
	}
	return key, nil
}

// since fills in @LAST_REFRESH_DATE. With no load before, all rows are new.
func (p *Preload) since(whole *Entry) (syntax.Expr, error) {
	switch {
	case p.Invalidation == allRows:
		return nil, fmt.Errorf("'%s' would leave only the changed rows in the cache; with @LAST_REFRESH_DATE, give '%s'", allRows, matchingKey)
	case whole == nil:
		p.Notice(p.cache.node.String() + " has no rows to add the changes to, so all are loaded")
		return nil, nil
	}
	settings, err := p.Runtime.Settings("", nil, p.Overrides)
	if err != nil {
		return nil, err
	}
	return whole.Since(p.where, properties.CacheRefreshOverlap.Of(settings), !properties.CacheRefreshOverlap.IsSet(settings))
}

// replaceWith loads an entry for a condition, which answers only what it covers.
func (p *Preload) replaceWith(ctx context.Context, where syntax.Expr) error {
	c := p.cache
	dues, err := c.books.Ripe(ctx, c.node)
	if err != nil {
		return err
	}
	load := cacheLoad{pattern: Pattern(where), announces: true}
	// The other entries of a cache that is due lack a change.
	load.displaces = func(old Entry) bool {
		return p.Invalidation == allRows || len(dues) > 0 || old.Covers(load.pattern, false) ||
			Entry{Conditions: load.pattern, Columns: old.Columns}.Covers(old.Conditions, false)
	}
	entry, err := p.fill(ctx, c, load)
	if err != nil || p.DryRun {
		return err
	}
	if !entry.IsWhole() && c.view.Cache.Mode == catalog.CacheFull {
		p.Notice(c.node.String() + " has only the rows of this WHERE; the first query that needs others loads them all")
	}
	return c.books.Clear(context.WithoutCancel(ctx), dues)
}

// merge loads the view's rows that match, beside the cached ones that do not.
func (p *Preload) merge(ctx context.Context, whole Entry, revise func(*Entry)) error {
	key, err := p.primaryKey(ctx, p.cache.view)
	if err != nil {
		return err
	}
	// A row cannot change sides of a condition on its key alone.
	isKey := func(c *syntax.ColumnRef) bool { return slices.Contains(key, string(c.Name)) }
	if len(key) > 0 && syntax.Plain(p.where, isKey) == nil {
		return p.mergeByKey(ctx, whole, key, revise)
	}
	query := p.query(p.cache.view.Name, p.where)
	others := p.query(keptRows(0), &syntax.Unary{Op: "NOT", Operand: &syntax.Unary{Op: "IS TRUE", Operand: p.where}})
	query.Rest = []syntax.SetOperation{{Op: "UNION", All: true, Term: others.First}}
	return p.fillWithKept(ctx, whole, query, revise)
}

// fillWithKept loads a new whole entry from a query that reads the old one.
func (p *Preload) fillWithKept(ctx context.Context, whole Entry, query *syntax.Query, revise func(*Entry)) error {
	frame := frameOf(ctx)
	frame.kept = []Entry{whole}
	_, err := p.fill(frame.enter(ctx), p.cache, cacheLoad{query: query, database: p.database, announces: true, revise: revise})
	return err
}

// upsert changes the whole entry's table in place, in one transaction.
func (p *Preload) upsert(ctx context.Context, entry Entry, key []string, revise func(*Entry)) error {
	c, names := p.cache, StoredNames(entry.Columns)
	stored := make([]string, len(key))
	for i, column := range key {
		at := entry.Columns.Index(column)
		if at < 0 {
			return fmt.Errorf("view %s has no column %s, which its primary key names", c.view.Name, column)
		}
		stored[i] = names[at]
	}
	if !p.DryRun {
		// The other entries may hold old versions of the rows that change.
		live, err := c.books.Live(ctx, c.view.Name)
		if err == nil {
			err = c.books.Retire(ctx, slices.DeleteFunc(live, func(e Entry) bool { return e.ID == entry.ID })...)
		}
		if err != nil {
			return err
		}
	}
	load := cacheLoad{query: p.query(c.view.Name, p.where), database: p.database}
	_, err := p.changing(ctx, c, !p.DryRun, func() (history.Record, error) { return p.writeEntry(ctx, c, load, &entry, stored) })
	if err != nil || p.DryRun {
		return err
	}
	revise(&entry)
	return c.books.Amend(context.WithoutCancel(ctx), entry)
}
