package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vqload/vqload/vql/cache/cachestate"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/worker/load"
)

// Drop runs a DROP, and then drops the cache tables of the views and data sources that it has removed.
func (s *Statement) Drop(ctx context.Context, drop func() ([]catalog.Ref, error)) ([]catalog.Ref, error) {
	// The connections are looked up first, since the DROP may remove their data sources.
	// What is missed here is found by the next clean-up.
	entries, _ := s.entries.list(ctx, cachestate.EntryFilter{})
	connections := map[catalog.Name]load.Connection{}
	for _, e := range entries {
		if _, known := connections[e.DataSource]; known {
			continue
		}
		if connection, err := s.Connection(ctx, e.DataSource); err == nil {
			connections[e.DataSource] = connection
		}
	}
	dropped, err := drop()
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if !slices.Contains(dropped, catalog.Ref{Kind: catalog.KindView, Name: e.View}) &&
			!slices.Contains(dropped, catalog.Ref{Kind: catalog.KindDataSource, Name: e.DataSource}) {
			continue
		}
		err := s.entries.retire(context.WithoutCancel(ctx), e)
		connection, known := connections[e.DataSource]
		if known && err == nil {
			_, err = cleaner{s}.dropTable(ctx, connection, e)
		}
		cleaner{s}.noticeNotDropped(e, err)
	}
	return dropped, nil
}

// Clean drops the chosen views' entries that are expired or invalid, and returns them.
func (s *Statement) Clean(ctx context.Context, choose func(catalog.Name) bool) ([]Entry, error) {
	return cleaner{s}.clean(ctx, choose, func(c *viewCache, e Entry) bool { return c.stateOf(e, time.Now()) != Valid })
}

// isSweptByServer reports whether routine maintenance drops an entry.
func (c *viewCache) isSweptByServer(e Entry) bool {
	if !c.isOff && !c.isMaintained {
		return false
	}
	state := c.stateOf(e, time.Now())
	// An expired full cache stays. The next increment builds on it, and a read that
	// replaces it knows to reload the views above.
	return state == Invalid || state == Expired && !(e.IsWhole() && c.isFull())
}

// cleaner drops the tables that are no longer needed.
type cleaner struct{ *Statement }

// clean retires the unwanted entries of the chosen views, and drops their retired tables.
func (c cleaner) clean(ctx context.Context, choose func(catalog.Name) bool, isUnwanted func(*viewCache, Entry) bool) ([]Entry, error) {
	entries, err := c.entries.list(ctx, cachestate.EntryFilter{})
	var views []catalog.Name
	for _, e := range entries {
		if e.Live && choose(e.View) {
			views = append(views, e.View)
		}
	}
	for _, view := range slices.Compact(views) {
		err = errors.Join(err, c.retireUnwanted(ctx, view, isUnwanted))
	}
	return c.dropRetired(ctx, func(e Entry) bool { return choose(e.View) }), err
}

func (c cleaner) retireUnwanted(ctx context.Context, view catalog.Name, isUnwanted func(*viewCache, Entry) bool) error {
	// A running load may be about to renew an entry.
	unlock, err := c.tryLock(Node{View: view})
	if unlock == nil {
		return err
	}
	defer unlock()
	cache, err := c.cacheNamed(ctx, view)
	if err != nil {
		return err
	}
	return c.entries.retireIf(ctx, view, func(e Entry) bool { return isUnwanted(cache, e) })
}

// dropRetired drops the chosen tables that are retired and that nobody has pinned.
func (c cleaner) dropRetired(ctx context.Context, choose func(Entry) bool) (dropped []Entry) {
	ctx = context.WithoutCancel(ctx)
	// What is missed here is found by the next clean-up.
	retired, _ := c.entries.list(ctx, cachestate.EntryFilter{Live: new(false)})
	// A data source that is down is tried only once.
	isDown := map[catalog.Name]bool{}
	for _, e := range retired {
		if !choose(e) || isDown[e.DataSource] {
			continue
		}
		connection, err := c.Connection(ctx, e.DataSource)
		isDropped := false
		if err == nil || errors.Is(err, catalog.ErrNotFound) {
			isDropped, err = c.dropTable(ctx, connection, e)
		}
		isDown[e.DataSource] = err != nil
		if isDropped {
			dropped = append(dropped, e)
		}
		c.noticeNotDropped(e, err)
	}
	return dropped
}

// dropTable drops a retired entry's table, unless it is pinned. If the entry's data source
// leads elsewhere now, or is gone and has an empty connection, only the entry is deleted.
func (c cleaner) dropTable(ctx context.Context, connection load.Connection, e Entry) (bool, error) {
	const timeout = 30 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	return c.entries.drop(ctx, e, func() error {
		if connection.Name != "" {
			database, err := c.Runtime.Connect(ctx, connection)
			if err != nil {
				return err
			}
			if lineage.IsSameDatabase(c.portablePlace(database.Place()), e.Place) {
				return load.DropTable(ctx, database, e.Table)
			}
		}
		c.Notice(fmt.Sprintf("no data source leads to %s any more; drop the old cache table %s there yourself", e.Place, e.Table))
		return nil
	})
}

func (c cleaner) noticeNotDropped(e Entry, err error) {
	if err != nil {
		c.Notice(fmt.Sprintf("the old cache table %s stays until the next clean-up: %v", e.Table, err))
	}
}
