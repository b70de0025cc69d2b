package cache

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/catalog"
)

// Invalidate makes the next read of a view load its cache again, and with
// cascade those beneath and above it. It changes nothing unless all are allowed.
func (x *Statement) Invalidate(ctx context.Context, view catalog.View, cascade bool, allow func(catalog.Name) error) error {
	books, err := x.booksIfAny()
	if books == nil {
		return err
	}
	reached := []catalog.Entry{{Kind: catalog.KindView, Header: view.Header}}
	if cascade {
		above, errAbove := x.Catalog.Downstream(ctx, catalog.RefOf(view))
		below, errBelow := x.Catalog.InOrder(ctx, reached)
		reached, err = append(below, above...), errors.Join(errAbove, errBelow)
		if err != nil {
			return err
		}
	}
	var names []catalog.Name
	for _, e := range reached {
		if other, err := x.Catalog.View(ctx, e.Name); e.Kind == catalog.KindView && err == nil && other.Cache.Mode != catalog.CacheOff {
			if err := allow(e.Name); err != nil {
				return err
			}
			names = append(names, e.Name)
		}
	}
	for _, name := range names {
		if err := x.invalidate(ctx, books, name); err != nil {
			return err
		}
	}
	return nil
}

// invalidate waits for a running load, whose rows are as suspect as the old ones.
func (x *Statement) invalidate(ctx context.Context, books *Store, name catalog.Name) error {
	release, err := x.lockNode(ctx, books, Node{View: name})
	if err != nil {
		return err
	}
	defer release()
	return markInvalid(ctx, books, name)
}

// markInvalid is for a caller that has the cache's lock.
func markInvalid(ctx context.Context, books *Store, name catalog.Name) error {
	live, err := books.Live(ctx, name)
	for _, e := range live {
		e.Invalid = true
		err = errors.Join(err, books.Amend(ctx, e))
	}
	return err
}

// Redefine runs a change to an element, and sees to what is built on it.
func (x *Statement) Redefine(ctx context.Context, ref catalog.Ref, change func() error) error {
	above, err := x.Catalog.Downstream(ctx, ref)
	if err != nil {
		return err
	}
	before := x.summaryDigests(ctx, above)
	if err := change(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	changed := x.summaryDigests(ctx, above)
	maps.DeleteFunc(changed, func(n Node, digest string) bool { return before[n] == digest })
	return errors.Join(x.outdate(ctx, changed, "a new definition of "+ref.String()),
		x.reconcileAll(ctx, append(above, catalog.Entry{Kind: ref.Kind, Header: catalog.Header{Name: ref.Name}})))
}

// summaryDigests has a digest of what each summary among some elements is loaded from.
func (m *Manager) summaryDigests(ctx context.Context, elements []catalog.Entry) map[Node]string {
	digests := map[Node]string{}
	for _, e := range elements {
		if e.Class != catalog.Summary {
			continue
		}
		if view, err := m.Catalog.View(ctx, e.Name); err == nil {
			view.Class = catalog.Derived
			// The reload reports a definition that cannot be read.
			digests[Node{View: e.Name, Summary: true}], _ = m.Digest(ctx, view)
		}
	}
	return digests
}

// outdate leaves some summaries, and all above them, for their next read to reload.
func (x *Statement) outdate(ctx context.Context, summaries map[Node]string, cause string) error {
	if len(summaries) == 0 {
		return nil
	}
	if mode, err := x.triggerMode(); err != nil || mode == properties.TriggersOff {
		return err
	}
	g, errGraph := x.keptGraph(ctx)
	books, errBooks := x.books()
	if err := errors.Join(errGraph, errBooks); err != nil {
		return err
	}
	return books.Leave(ctx, g.reach(ctx, func(n Node) bool { return summaries[n] != "" }), cause)
}

// reconcileAll looks at the caches of some elements. Readers would notice a new
// definition by its digest, but not once the old one is back, and by then
// writes may have passed the cache by.
func (x *Statement) reconcileAll(ctx context.Context, elements []catalog.Entry) error {
	books, err := x.booksIfAny()
	if books == nil {
		return err
	}
	for _, element := range elements {
		if element.Kind != catalog.KindView {
			continue
		}
		retired, failure := x.reconcile(ctx, books, element.Name)
		err = errors.Join(err, failure)
		if retired {
			x.dropRetired(ctx, func(e Entry) bool { return e.View == element.Name })
		}
	}
	return err
}

// reconcile marks the entries that a view's definition no longer gives, and
// retires all when its cache is off.
func (m *Manager) reconcile(ctx context.Context, books *Store, name catalog.Name) (retired bool, err error) {
	live, err := books.Live(ctx, name)
	if len(live) == 0 {
		return false, err
	}
	c, unusable := m.cacheNamed(ctx, name)
	if unusable == nil && c.isOff {
		return true, books.Retire(ctx, live...)
	}
	for _, entry := range live {
		if unusable != nil || c.stateOf(entry, time.Time{}) == cacheInvalid {
			entry.Invalid = true
			err = errors.Join(err, books.Amend(ctx, entry))
		}
	}
	return false, err
}
