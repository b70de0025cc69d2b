package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/worker/load"
)

// ReadyToDrop comes before a DROP, which may take the data source of the
// cache tables with it. Its result comes after.
func (x *Statement) ReadyToDrop(ctx context.Context) (dropCaches func(dropped []catalog.Ref)) {
	books, _ := x.booksIfAny()
	if books == nil {
		return func([]catalog.Ref) {}
	}
	// What is missed here is found by the next clean-up.
	all, _ := books.All(ctx)
	stores := map[catalog.Name]load.Connection{}
	for _, e := range all {
		if _, known := stores[e.DataSource]; !known {
			if store, err := x.Connection(ctx, e.DataSource); err == nil {
				stores[e.DataSource] = store
			}
		}
	}
	return func(dropped []catalog.Ref) {
		for _, e := range all {
			if !slices.Contains(dropped, catalog.Ref{Kind: catalog.KindView, Name: e.View}) &&
				!slices.Contains(dropped, catalog.Ref{Kind: catalog.KindDataSource, Name: e.DataSource}) {
				continue
			}
			err := books.Retire(context.WithoutCancel(ctx), e)
			if store, known := stores[e.DataSource]; known && err == nil {
				_, err = x.dropEntry(ctx, books, store, e)
			}
			x.reportLeft(e, err)
		}
	}
}

// dropRetired drops the chosen tables that are retired and that nobody reads.
func (x *Statement) dropRetired(ctx context.Context, choose func(Entry) bool) (dropped []Entry) {
	books, err := x.books()
	if err != nil {
		return nil
	}
	retired, _ := books.Retired(context.WithoutCancel(ctx))
	// A store that is down costs one attempt.
	down := map[catalog.Name]bool{}
	for _, e := range retired {
		if !choose(e) || down[e.DataSource] {
			continue
		}
		store, err := x.Connection(context.WithoutCancel(ctx), e.DataSource)
		isDropped := false
		if err == nil || errors.Is(err, catalog.ErrNotFound) {
			isDropped, err = x.dropEntry(ctx, books, store, e)
		}
		down[e.DataSource] = err != nil
		if isDropped {
			dropped = append(dropped, e)
		}
		x.reportLeft(e, err)
	}
	return dropped
}

func (x *Statement) reportLeft(e Entry, err error) {
	if err != nil {
		x.Notice(fmt.Sprintf("the old cache table %s stays until the next clean-up: %v", e.Table, err))
	}
}

// dropEntry forgets a table that its data source no longer leads to. The store
// is empty when the data source is gone.
func (x *Statement) dropEntry(ctx context.Context, books *Store, store load.Connection, e Entry) (bool, error) {
	const patience = 30 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	return books.Drop(ctx, e, func() error {
		if store.Name != "" {
			database, err := x.Runtime.Connect(ctx, store)
			if err != nil {
				return err
			}
			if lineage.IsSameDatabase(x.portable(database.Place()), e.Place) {
				return load.DropTable(ctx, database, e.Table)
			}
		}
		x.Notice(fmt.Sprintf("no data source leads to %s any more; drop the old cache table %s there yourself", e.Place, e.Table))
		return nil
	})
}

// Clean drops the chosen views' entries that are expired or invalid. Unless it
// is asked for, it spares the databases with MAINTENANCE OFF.
func (x *Statement) Clean(ctx context.Context, choose func(catalog.Name) bool, isAsked bool) (dropped []Entry, err error) {
	books, err := x.booksIfAny()
	if books == nil {
		return nil, err
	}
	all, err := books.All(ctx)
	var names []catalog.Name
	for _, e := range all {
		if e.Live && choose(e.View) {
			names = append(names, e.View)
		}
	}
	for _, name := range slices.Compact(names) {
		err = errors.Join(err, x.retireDead(ctx, books, name, isAsked))
	}
	return x.dropRetired(ctx, func(e Entry) bool { return choose(e.View) }), err
}

func (x *Statement) retireDead(ctx context.Context, books *Store, name catalog.Name, isAsked bool) error {
	// A running load may be about to renew an entry.
	release, err := books.TryLock(Node{View: name})
	if release == nil {
		return err
	}
	defer release()
	c, err := x.cacheNamed(ctx, name)
	if err != nil || !isAsked && !c.isOff && !c.maintained {
		return err
	}
	live, err := books.Live(ctx, name)
	return errors.Join(err, books.Retire(ctx, slices.DeleteFunc(live, func(e Entry) bool {
		state := c.stateOf(e, time.Now())
		// An expired full cache is what its next increment builds on, and its
		// reload is what tells the views above.
		return state == cacheValid || state == cacheExpired && !isAsked && e.IsWhole() && c.view.Cache.Mode == catalog.CacheFull
	})...))
}
