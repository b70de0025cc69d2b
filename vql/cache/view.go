package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/cache/cachestate"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/load"
)

// viewCache is a view's cache as it is configured now.
type viewCache struct {
	view    catalog.View
	node    Node
	entries entryStore
	// With isOff, the fields below are not set.
	isOff bool
	// dataSource holds the cache tables. Connection and place are where it leads now.
	dataSource catalog.Name
	connection load.Connection
	place      string
	definition string
	maxEntries int
	// timeToLive is not positive for rows that never expire.
	timeToLive   time.Duration
	isMaintained bool
}

func (m *Manager) cacheOf(ctx context.Context, view catalog.View) (*viewCache, error) {
	c := &viewCache{view: view, node: Node{View: view.Name}, entries: m.entries}
	database, err := m.Catalog.Database(ctx, view.Name.Database)
	c.isOff = database.Cache.Off || view.Cache.Mode == catalog.CacheOff
	if err != nil || c.isOff {
		return c, err
	}
	settings, err := m.Runtime.Settings("", nil, nil)
	if err != nil {
		return nil, err
	}
	timeToLive := cmp.Or(view.Cache.TimeToLive, database.Cache.TimeToLive)
	if timeToLive != nil {
		c.timeToLive = *timeToLive
	} else if view.Cache.Mode == catalog.CachePartial || properties.CacheTimeToLive.IsSet(settings) {
		c.timeToLive = time.Duration(properties.CacheTimeToLive.Of(settings)) * time.Second
	}
	c.maxEntries = properties.CachePartialEntries.Of(settings)
	c.isMaintained = !database.Cache.NoMaintenance
	parts := properties.CacheDataSource.Of(settings)
	byDefault := catalog.DataSourceIn(catalog.Admin, syntax.Ref{Database: syntax.Name(parts[0]), Name: syntax.Name(parts[1])})
	c.dataSource = *cmp.Or(database.Cache.DataSource, &byDefault)
	c.connection, err = m.Connection(ctx, c.dataSource)
	if err != nil {
		return nil, fmt.Errorf("the cache store of %s: %w; ALTER DATABASE %s CACHE ON (DATASOURCE ...) names another",
			view.Name, err, syntax.Name(view.Name.Database).Quoted())
	}
	pool, err := m.Runtime.Connect(ctx, c.connection)
	if err != nil {
		return nil, err
	}
	c.place = m.portablePlace(pool.Place())
	c.definition, err = m.Digest(ctx, view)
	return c, err
}

// cacheNamed is cacheOf by name. The cache of a view that has been dropped is off.
func (m *Manager) cacheNamed(ctx context.Context, name catalog.Name) (*viewCache, error) {
	view, err := m.Catalog.View(ctx, name)
	switch {
	case errors.Is(err, catalog.ErrNotFound):
		return &viewCache{isOff: true}, nil
	case err != nil:
		return nil, err
	}
	return m.cacheOf(ctx, view)
}

// portablePlace leaves out the path of the embedded database, so that its caches
// stay valid when the home folder moves.
func (m *Manager) portablePlace(place string) string {
	if place == load.EmbeddedName+":"+m.Runtime.Embedded().Config.URI {
		return load.EmbeddedName
	}
	return place
}

func (c *viewCache) isFull() bool { return c.view.Cache.Mode == catalog.CacheFull }

// isPreloadOnly reports whether only preloads add entries, and reads do not.
func (c *viewCache) isPreloadOnly() bool {
	return c.view.Cache.Mode == catalog.CachePartial && c.view.Cache.Preload
}

// find returns the newest valid entry that covers a pattern, or nil.
func (c *viewCache) find(ctx context.Context, pattern []string, now time.Time) (*Entry, error) {
	live, err := c.entries.live(ctx, c.view.Name)
	for _, e := range live {
		if c.stateOf(e, now) == Valid && covers(e, pattern, c.view.Cache.Exact) {
			return &e, nil
		}
	}
	return nil, err
}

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
	entries, err := m.entries.storage.Entries(ctx, cachestate.EntryFilter{View: &view.Name})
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
	entries, errEntries := m.entries.storage.Entries(ctx, cachestate.EntryFilter{})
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
