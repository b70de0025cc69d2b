package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/load"
)

// viewCache is a view's cache as it is configured now.
type viewCache struct {
	view     catalog.View
	node     Node
	books    *Store
	settings *properties.Settings
	// With isOff, the fields below are not set.
	isOff      bool
	dataSource catalog.Name
	store      load.Connection
	place      string
	definition string
	// timeToLive is not positive for rows that never expire.
	timeToLive time.Duration
	maintained bool
}

func (m *Manager) cacheOf(ctx context.Context, view catalog.View) (c *viewCache, err error) {
	c = &viewCache{view: view, node: Node{View: view.Name}}
	database, err := m.Catalog.Database(ctx, view.Name.Database)
	c.isOff = database.Cache.Off || view.Cache.Mode == catalog.CacheOff
	if err != nil || c.isOff {
		return c, err
	}
	c.books, err = m.books()
	if err != nil {
		return nil, err
	}
	c.settings, err = m.Runtime.Settings("", nil, nil)
	if err != nil {
		return nil, err
	}
	if own := cmp.Or(view.Cache.TimeToLive, database.Cache.TimeToLive); own != nil {
		c.timeToLive = *own
	} else if view.Cache.Mode == catalog.CachePartial || properties.CacheTimeToLive.IsSet(c.settings) {
		c.timeToLive = time.Duration(properties.CacheTimeToLive.Of(c.settings)) * time.Second
	}
	general := properties.CacheDataSource.Of(c.settings)
	c.dataSource = *cmp.Or(database.Cache.DataSource,
		new(catalog.DataSourceIn(catalog.Admin, syntax.Ref{Database: syntax.Name(general[0]), Name: syntax.Name(general[1])})))
	c.maintained = !database.Cache.NoMaintenance
	c.store, err = m.Connection(ctx, c.dataSource)
	if err != nil {
		return nil, fmt.Errorf("the cache store of %s: %w; ALTER DATABASE %s CACHE ON (DATASOURCE ...) names another",
			view.Name, err, syntax.Name(view.Name.Database).Quoted())
	}
	pool, err := m.Runtime.Connect(ctx, c.store)
	if err != nil {
		return nil, err
	}
	c.place = m.portable(pool.Place())
	c.definition, err = m.Digest(ctx, view)
	return c, err
}

// portable keeps the embedded database the same place when the home folder moves.
func (m *Manager) portable(place string) string {
	if place == load.EmbeddedName+":"+m.Runtime.Embedded().Config.URI {
		return load.EmbeddedName
	}
	return place
}

// isPreloaded reports whether only preloads add entries.
func (c *viewCache) isPreloaded() bool {
	return c.view.Cache.Mode == catalog.CachePartial && c.view.Cache.Preload
}

// The states of an entry, and of a view's cache.
const (
	cacheValid   = "valid"
	cacheExpired = "expired"
	cacheInvalid = "invalid"
	cacheStale   = "stale"
	cacheLoading = "loading"
	cacheEmpty   = "empty"
)

func (c *viewCache) stateOf(e Entry, now time.Time) string {
	switch {
	case c.isOff || e.Invalid || e.Definition != c.definition || e.DataSource != c.dataSource || e.Place != c.place:
		return cacheInvalid
	case c.timeToLive > 0 && now.Sub(e.Loaded) >= c.timeToLive:
		return cacheExpired
	}
	return cacheValid
}

// find returns the newest valid entry that covers a pattern, or nil.
func (c *viewCache) find(ctx context.Context, pattern []string, now time.Time) (*Entry, error) {
	live, err := c.books.Live(ctx, c.view.Name)
	for _, e := range live {
		if c.stateOf(e, now) == cacheValid && e.Covers(pattern, c.view.Cache.Exact) {
			return &e, nil
		}
	}
	return nil, err
}

// cacheNamed counts the cache of a view that is gone as off.
func (m *Manager) cacheNamed(ctx context.Context, name catalog.Name) (*viewCache, error) {
	view, err := m.Catalog.View(ctx, name)
	if errors.Is(err, catalog.ErrNotFound) {
		return &viewCache{isOff: true}, nil
	} else if err != nil {
		return nil, err
	}
	return m.cacheOf(ctx, view)
}
