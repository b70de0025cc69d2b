package cache

import (
	"context"
	"fmt"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

// dropLeavers does an increment whose cache has rows that the view no longer
// has. An update can take a row out of a filtered view, where no WHERE finds it
// again, so only a comparison of all keys shows it. It does nothing, and says
// so, when no row has left.
func (p *Preload) dropLeavers(ctx context.Context, whole Entry, revise func(*Entry)) (isDone bool, _ error) {
	key, err := p.primaryKey(ctx, p.cache.view)
	if err != nil || len(key) == 0 {
		return false, err
	}
	filters, err := p.filters(ctx, p.cache.view)
	if err != nil || !filters {
		return false, err
	}
	left, obstacle, err := p.departed(ctx, whole, key, nil)
	switch {
	case err != nil:
		return false, err
	case obstacle != "":
		return true, p.loadAll(ctx, obstacle)
	case left == nil:
		return false, nil
	}
	wider := *p
	wider.where = &syntax.Logical{Op: "OR", Terms: []syntax.Expr{p.where, left}}
	return true, wider.mergeByKey(ctx, whole, key, revise)
}

// filters reports whether a view may leave out rows of the tables beneath it.
func (m *Manager) filters(ctx context.Context, view catalog.View) (bool, error) {
	if view.Class != catalog.Derived {
		at, err := m.Locate(ctx, view)
		return at.SQL != "", err
	}
	stored, err := syntax.ParseQuery(view.Query)
	if err != nil {
		return false, err
	}
	name, isPlain := onlyView(view.Name.Database, stored.Query)
	if !isPlain || stored.Query.First.Block.Where != nil {
		return true, nil
	}
	below, err := m.Catalog.View(ctx, name)
	if err != nil {
		return false, err
	}
	return m.filters(ctx, below)
}

// loadAll is for a preload that cannot tell the cached rows by their keys.
func (p *Preload) loadAll(ctx context.Context, obstacle string) error {
	p.Notice(fmt.Sprintf("all rows of %s are loaded, since %s", p.cache.view.Name, obstacle))
	return p.replaceWith(ctx, nil)
}
