package cache

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/vqload/vqload/vql/catalog"
)

// Status sums up a view's cache.
type Status struct {
	// State is off, empty, loading, valid, stale, expired or invalid.
	State string `json:"state"`
	// Rows are those of the valid entries, as of their last whole loads.
	Rows   int64     `json:"rows"`
	Loaded time.Time `json:"loaded,omitzero"`
	// Reason says why the cache is stale.
	Reason string `json:"reason,omitempty"`
}

// Status looks a view's cache up. It connects to nothing.
func (m *Manager) Status(ctx context.Context, view catalog.View) (Status, error) {
	c, err := m.cacheOf(ctx, view)
	if err != nil || c.isOff {
		return Status{State: "off"}, err
	}
	entries, err := c.books.Of(ctx, view.Name)
	if err != nil {
		return Status{}, err
	}
	status := Status{State: cacheEmpty}
	for _, entry := range entries {
		if !entry.Live {
			continue
		}
		if state := c.stateOf(entry, time.Now()); state == cacheValid {
			status.State, status.Rows, status.Loaded = state, status.Rows+entry.Rows, entry.Loaded
		} else if status.State != cacheValid {
			status.State, status.Loaded = state, entry.Loaded
		}
	}
	dues, err := c.books.Ripe(ctx, c.node)
	status.Reason = whyStale(dues)
	if status.Reason != "" && status.State == cacheValid {
		status.State = cacheStale
	}
	if slices.ContainsFunc(entries, c.books.IsFilling) {
		status.State = cacheLoading
	}
	return status, err
}

// whyStale is empty for a node that is not due.
func whyStale(dues []Due) string {
	if len(dues) == 0 {
		return ""
	}
	last := dues[len(dues)-1]
	return strings.TrimSuffix("due after "+last.Cause+"; "+last.Failure, "; ")
}

// Content is a table of a cache, or a summary that is stale.
type Content struct {
	// Entry has only its View for a summary.
	Entry
	Status, Reason string
	// Expires is zero for rows that never do.
	Expires time.Time
}

// Contents lists the caches and the stale summaries of the chosen views.
func (m *Manager) Contents(ctx context.Context, choose func(catalog.Name) bool) (contents []Content, _ error) {
	books, err := m.booksIfAny()
	if books == nil {
		return nil, err
	}
	all, errEntries := books.All(ctx)
	dues, errDues := books.AllRipe(ctx)
	if err := errors.Join(errEntries, errDues); err != nil {
		return nil, err
	}
	for _, e := range all {
		switch {
		case !choose(e.View):
		case e.Live:
			c, err := m.cacheNamed(ctx, e.View)
			if err != nil {
				return nil, err
			}
			contents = append(contents, c.contentOf(e, whyStale(duesOf(dues, Node{View: e.View}))))
		case books.IsFilling(e):
			contents = append(contents, Content{Entry: e, Status: "processing"})
		}
	}
	var seen []Node
	for _, d := range dues {
		if d.Summary && !slices.Contains(seen, d.Node) && choose(d.View) {
			seen = append(seen, d.Node)
			contents = append(contents, Content{Entry: Entry{View: d.View}, Status: cacheStale, Reason: whyStale(duesOf(dues, d.Node))})
		}
	}
	return contents, nil
}

func (c *viewCache) contentOf(e Entry, reason string) Content {
	content := Content{Entry: e, Status: c.stateOf(e, time.Now()), Reason: reason}
	if content.Status == cacheValid && reason != "" {
		content.Status = cacheStale
	}
	if c.timeToLive > 0 {
		content.Expires = e.Loaded.Add(c.timeToLive)
	}
	return content
}
