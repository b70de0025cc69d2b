package cache

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/catalog"
)

// Invalidate makes the next read of a view load its cache again, and with cascade
// those beneath and above it. It changes nothing unless all of them are allowed.
func (s *Statement) Invalidate(ctx context.Context, view catalog.View, cascade bool, allow func(catalog.Name) error) error {
	elements := []catalog.Entry{{Kind: catalog.KindView, Header: view.Header}}
	if cascade {
		above, errAbove := s.Catalog.Downstream(ctx, catalog.RefOf(view))
		below, errBelow := s.Catalog.InOrder(ctx, elements)
		if err := errors.Join(errAbove, errBelow); err != nil {
			return err
		}
		elements = append(below, above...)
	}
	var cached []catalog.Name
	for _, e := range elements {
		other, err := s.Catalog.View(ctx, e.Name)
		if e.Kind != catalog.KindView || err != nil || other.Cache.Mode == catalog.CacheOff {
			continue
		}
		if err := allow(e.Name); err != nil {
			return err
		}
		cached = append(cached, e.Name)
	}
	for _, name := range cached {
		if err := s.invalidateOne(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// invalidateOne waits for a running load, whose rows are as suspect as the old ones.
func (s *Statement) invalidateOne(ctx context.Context, view catalog.Name) error {
	unlock, err := s.lock(ctx, Node{View: view})
	if err != nil {
		return err
	}
	defer unlock()
	return s.entries.invalidateAll(ctx, view)
}

// Redefine runs a change to an element of the catalog. It then invalidates the caches whose
// definitions have changed with it, and queues the reloads of such summaries.
func (s *Statement) Redefine(ctx context.Context, ref catalog.Ref, change func() error) error {
	above, err := s.Catalog.Downstream(ctx, ref)
	if err != nil {
		return err
	}
	before := s.summaryDigests(ctx, above)
	if err := change(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	var changed []Node
	for n, digest := range s.summaryDigests(ctx, above) {
		if digest != before[n] && digest != "" {
			changed = append(changed, n)
		}
	}
	err = s.queueReloads(ctx, changed, "a new definition of "+ref.String())
	// A reader would notice the new definition by its digest. That is not enough, because
	// the old definition may come back after writes that the cache has missed.
	for _, element := range append(above, catalog.Entry{Kind: ref.Kind, Header: catalog.Header{Name: ref.Name}}) {
		if element.Kind != catalog.KindView {
			continue
		}
		retired, failure := s.revalidate(ctx, element.Name)
		err = errors.Join(err, failure)
		if retired {
			cleaner{s}.dropRetired(ctx, func(e Entry) bool { return e.View == element.Name })
		}
	}
	return err
}

// summaryDigests returns, for each summary among some elements, a digest of what it is loaded from.
func (m *Manager) summaryDigests(ctx context.Context, elements []catalog.Entry) map[Node]string {
	digests := map[Node]string{}
	for _, e := range elements {
		if e.Class != catalog.Summary {
			continue
		}
		if view, err := m.Catalog.View(ctx, e.Name); err == nil {
			// The reload reports a definition that cannot be read.
			digests[Node{View: e.Name, Summary: true}], _ = m.Digest(ctx, asDerived(view))
		}
	}
	return digests
}

// queueReloads makes the next read of some nodes, and of all above them, reload them.
func (s *Statement) queueReloads(ctx context.Context, nodes []Node, cause string) error {
	if len(nodes) == 0 {
		return nil
	}
	mode, err := s.triggerMode()
	if err != nil || mode == properties.TriggersOff {
		return err
	}
	g, err := s.dependencies(ctx)
	if err != nil {
		return err
	}
	return s.reloads.enqueue(ctx, g.affected(ctx, func(n Node) bool { return slices.Contains(nodes, n) }), cause)
}

// revalidate invalidates the entries that do not match their view's present definition.
// If the view's cache is off, it retires them all instead, and says so.
func (m *Manager) revalidate(ctx context.Context, view catalog.Name) (retired bool, _ error) {
	live, err := m.entries.live(ctx, view)
	if len(live) == 0 {
		return false, err
	}
	c, unusable := m.cacheNamed(ctx, view)
	if unusable == nil && c.isOff {
		return true, m.entries.retire(ctx, live...)
	}
	matches := func(e Entry) bool { return unusable == nil && c.stateOf(e, time.Time{}) != Invalid }
	return false, m.entries.invalidate(ctx, slices.DeleteFunc(live, matches))
}
