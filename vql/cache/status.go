package cache

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/vqload/vqload/vql/cache/cachestate"
	"github.com/vqload/vqload/vql/catalog"
)

// Status sums up a view's cache.
type Status struct {
	State State `json:"state"`
	// Rows are those of the valid entries, as of their last whole loads.
	Rows   int64     `json:"rows"`
	Loaded time.Time `json:"loaded,omitzero"`
	// Reason says why the cache is stale.
	Reason string `json:"reason,omitempty"`
}

// Status returns the state of a view's cache. It connects to nothing.
func (m *Manager) Status(ctx context.Context, view catalog.View) (Status, error) {
	c, err := m.cacheOf(ctx, view)
	if err != nil || c.isOff {
		return Status{State: Off}, err
	}
	entries, err := m.entries.list(ctx, cachestate.EntryFilter{View: &view.Name})
	if err != nil {
		return Status{}, err
	}
	status := Status{State: Empty}
	for _, e := range entries {
		state := c.stateOf(e, time.Now())
		// The newest valid entry speaks for the cache, or else the newest live one.
		if !e.Live || state != Valid && status.State == Valid {
			continue
		}
		status.State, status.Loaded = state, e.Loaded
		if state == Valid {
			status.Rows += e.Rows
		}
	}
	pending, err := m.reloads.ready(ctx, &c.node)
	status.Reason = whyStale(pending)
	if status.Reason != "" && status.State == Valid {
		status.State = Stale
	}
	if slices.ContainsFunc(entries, m.entries.isLoading) {
		status.State = Loading
	}
	return status, err
}

// whyStale describes a node's newest pending reload. It is empty if there is none.
func whyStale(pending []PendingReload) string {
	if len(pending) == 0 {
		return ""
	}
	last := pending[len(pending)-1]
	return strings.TrimSuffix("due after "+last.Cause+"; "+last.Failure, "; ")
}

// Content is a row of CACHE_CONTENT: a table of a cache, or a summary that is stale.
type Content struct {
	// Entry has only its View for a summary.
	Entry
	State  State
	Reason string
	// Expires is zero for rows that never do.
	Expires time.Time
}

// Contents lists the caches and the stale summaries of the chosen views.
func (m *Manager) Contents(ctx context.Context, choose func(catalog.Name) bool) (contents []Content, _ error) {
	entries, errEntries := m.entries.list(ctx, cachestate.EntryFilter{})
	pending, errPending := m.reloads.ready(ctx, nil)
	if err := errors.Join(errEntries, errPending); err != nil {
		return nil, err
	}
	for _, e := range entries {
		switch {
		case !choose(e.View):
		case e.Live:
			c, err := m.cacheNamed(ctx, e.View)
			if err != nil {
				return nil, err
			}
			contents = append(contents, c.contentOf(e, whyStale(reloadsOf(pending, Node{View: e.View}))))
		case m.entries.isLoading(e):
			// This is Denodo's word for Loading.
			contents = append(contents, Content{Entry: e, State: "processing"})
		}
	}
	for _, n := range nodesOf(pending) {
		if n.Summary && choose(n.View) {
			contents = append(contents, Content{Entry: Entry{View: n.View}, State: Stale, Reason: whyStale(reloadsOf(pending, n))})
		}
	}
	return contents, nil
}

func (c *viewCache) contentOf(e Entry, whyStale string) Content {
	content := Content{Entry: e, State: c.stateOf(e, time.Now()), Reason: whyStale}
	if content.State == Valid && whyStale != "" {
		content.State = Stale
	}
	if c.timeToLive > 0 {
		content.Expires = e.Loaded.Add(c.timeToLive)
	}
	return content
}
