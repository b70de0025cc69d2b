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
	"github.com/vqload/vqload/worker/lock"
)

// Entry is one table of cached rows. The methods of entryStore move it between its states:
//
//	     add           publish        retire           drop
//	none ---> loading ---------> live -------> retired -----> none
//	             |                                ^
//	             +--- the load fails or dies -----+
//
// Only a live entry is read. It is Valid until its time to live passes (Expired), or until
// invalidate marks it or its view is defined differently (Invalid). Whoever loads or reads
// a table pins it, and a pinned table is never dropped.
type Entry = cachestate.Entry

// State is the condition of a cache, or of one of its entries, as users see it.
type State string

const (
	// Valid is a live entry that may be read.
	Valid State = "valid"
	// Expired is a live entry that has outlasted its time to live.
	Expired State = "expired"
	// Invalid is a live entry that was invalidated, or loaded from another definition.
	Invalid State = "invalid"
	// Stale is a valid entry, or a summary, that has a pending reload.
	Stale State = "stale"
	// Loading is a cache with a table that is being loaded.
	Loading State = "loading"
	// Empty is a cache with no live entry.
	Empty State = "empty"
	// Off is a view without a cache.
	Off State = "off"
)

// stateOf says whether a live entry is Valid, Expired or Invalid. At the zero time none has expired.
func (c *viewCache) stateOf(e Entry, now time.Time) State {
	switch {
	case c.isOff || e.Invalid || e.Definition != c.definition || e.DataSource != c.dataSource || e.Place != c.place:
		return Invalid
	case c.timeToLive > 0 && now.Sub(e.Loaded) >= c.timeToLive:
		return Expired
	}
	return Valid
}

// locationOf presents an entry's table as the rows of a view.
func locationOf(e Entry, view catalog.View) *lineage.Location {
	view.Columns, view.Query = e.Columns, ""
	return &lineage.Location{
		Origin: catalog.Origin{DataSource: e.DataSource, Table: e.Table}, View: view,
		Columns: e.Columns, Sources: storedNames(e.Columns), PrimaryKey: view.PrimaryKey,
	}
}

// entryStore makes every change to an entry. A pin is a shared lock on the name of the
// entry's table, so it works across processes and ends when its process dies.
type entryStore struct {
	storage cachestate.Storage
	locks   lock.Locker
}

// live returns the live entries of a view, newest first.
func (s entryStore) live(ctx context.Context, view catalog.Name) ([]Entry, error) {
	live, err := s.storage.Entries(ctx, cachestate.EntryFilter{View: &view, Live: new(true)})
	slices.Reverse(live)
	return live, err
}

func (s entryStore) isLive(ctx context.Context, e Entry) (bool, error) {
	found, err := s.storage.Entries(ctx, cachestate.EntryFilter{Table: e.Table.Name, Live: new(true)})
	return len(found) > 0, err
}

// isLoading tells a loading entry from a retired one: it was never published, and its load still pins it.
func (s entryStore) isLoading(e Entry) bool {
	if e.Live || !e.Loaded.IsZero() {
		return false
	}
	unlock, err := s.locks.Try(e.Table.Name)
	if unlock != nil {
		unlock()
	}
	return unlock == nil && err == nil
}

// add stores and pins a loading entry. It comes before the table is made, so that the
// table of a killed load is found and dropped.
func (s entryStore) add(ctx context.Context, e Entry) (unpin func(), err error) {
	unpin, err = s.locks.Share(ctx, e.Table.Name)
	if err != nil {
		return nil, err
	}
	if err := s.storage.AddEntry(ctx, e); err != nil {
		unpin()
		return nil, fmt.Errorf("note a cache table: %w", err)
	}
	return unpin, nil
}

// publish makes a loading entry live and retires those that it replaces, in one step.
func (s entryStore) publish(ctx context.Context, e Entry, replaced []Entry) error {
	return s.storage.PublishEntry(ctx, e, replaced...)
}

// renew stores the new times of an entry whose table was changed in place.
func (s entryStore) renew(ctx context.Context, e Entry) error { return s.storage.UpdateEntry(ctx, e) }

// pin keeps a live entry's table for a reader. Unpin is nil if the entry is retired by now.
func (s entryStore) pin(ctx context.Context, e Entry) (unpin func(), err error) {
	unpin, err = s.locks.Share(ctx, e.Table.Name)
	if err != nil {
		return nil, err
	}
	isLive, err := s.isLive(ctx, e)
	if !isLive {
		unpin()
		return nil, err
	}
	return unpin, nil
}

// invalidate marks live entries as invalid.
func (s entryStore) invalidate(ctx context.Context, entries []Entry) (err error) {
	for _, e := range entries {
		e.Invalid = true
		err = errors.Join(err, s.storage.UpdateEntry(ctx, e))
	}
	return err
}

// invalidateAll invalidates a view's cache. The caller has its lock.
func (s entryStore) invalidateAll(ctx context.Context, view catalog.Name) error {
	live, err := s.live(ctx, view)
	return errors.Join(err, s.invalidate(ctx, live))
}

// retire hides entries from new readers.
func (s entryStore) retire(ctx context.Context, entries ...Entry) error {
	return s.storage.RetireEntries(ctx, entries...)
}

// retireIf retires the chosen entries of a view. The caller has its cache's lock.
func (s entryStore) retireIf(ctx context.Context, view catalog.Name, choose func(Entry) bool) error {
	live, err := s.live(ctx, view)
	return errors.Join(err, s.retire(ctx, slices.DeleteFunc(live, func(e Entry) bool { return !choose(e) })...))
}

// drop calls dropTable for a retired entry and then deletes it, unless it is pinned.
func (s entryStore) drop(ctx context.Context, e Entry, dropTable func() error) (dropped bool, _ error) {
	unlock, err := s.locks.Try(e.Table.Name)
	if unlock == nil {
		return false, err
	}
	defer unlock()
	// The entry may have been loading when it was listed, and be published by now.
	isLive, err := s.isLive(ctx, e)
	if err != nil || isLive {
		return false, err
	}
	if err := dropTable(); err != nil {
		return false, err
	}
	err = s.storage.DeleteEntry(ctx, e)
	return err == nil, err
}
