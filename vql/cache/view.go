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
	c.maxEntries = int(properties.CachePartialEntries.Of(settings))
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
