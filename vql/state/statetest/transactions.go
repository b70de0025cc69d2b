package statetest

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/cache/cachestate"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/jobs"
	"github.com/vqload/vqload/vql/state"
	"github.com/vqload/vqload/worker/history"
)

var errUndo = errors.New("undo")

// counter is a text in one part of the state, which grows by a character at a time.
type counter struct {
	read func(state.Store) string
	// add reads and writes the text in a transaction, and then returns what finish does.
	add func(store state.Store, finish func() error) error
}

func counterIn[S any](
	part func(state.Store) S, transact func(S, func(S) error) error, read func(S) string, write func(S, string) error,
) counter {
	add := func(store state.Store, finish func() error) error {
		return transact(part(store), func(tx S) error {
			text := read(tx) + "+"
			if err := write(tx, text); err != nil {
				return err
			}
			if read(tx) != text {
				return errors.New("the transaction does not see its own write")
			}
			return finish()
		})
	}
	return counter{func(store state.Store) string { return read(part(store)) }, add}
}

// orZero returns the result of a lookup, which is zero if there was none.
func orZero[T any](value T, _ bool, err error) T { return must(value, err) }

func counters(ctx context.Context) map[string]counter {
	return map[string]counter{
		"catalog": counterIn(state.Store.Catalog,
			func(s catalog.Storage, run func(catalog.Storage) error) error { return s.Transact(ctx, run) },
			func(s catalog.Storage) string { return string(orZero(s.Definition(ctx, viewRef("n")))) },
			func(s catalog.Storage, text string) error {
				return s.Put(ctx, catalog.Record{Entry: view("n").Entry, Definition: []byte(text)})
			}),
		"history": counterIn(state.Store.History, history.Storage.Transact,
			func(s history.Storage) string { return orZero(s.Find("n")).Source },
			func(s history.Storage, text string) error { return s.Put(&history.Record{ID: "n", Source: text}) }),
		"auth": counterIn(state.Store.Auth,
			func(s auth.Storage, run func(auth.Storage) error) error { return s.Transact(ctx, run) },
			func(s auth.Storage) string { return orZero(s.ByName(ctx, "n")).Description },
			func(s auth.Storage, text string) error {
				return s.SaveAccount(ctx, auth.Account{Name: "n", Description: text})
			}),
		"jobs": counterIn(state.Store.Jobs,
			func(s jobs.Storage, run func(jobs.Storage) error) error { return s.Transact(ctx, run) },
			func(s jobs.Storage) string { return orZero(s.Get(ctx, "n")).Error },
			func(s jobs.Storage, text string) error { return s.SaveJob(ctx, jobs.Job{ID: "n", Error: text}) }),
	}
}

func (s subject) transactionsAreAtomic() {
	for part, counter := range counters(s.Context()) {
		s.ok(counter.add(s.store, func() error {
			require.Empty(s, counter.read(s.other), "%s shows a write before its commit", part)
			require.Empty(s, must(s.store.Cache().Reloads(s.Context(), allReloads)), "a transaction may read other parts")
			return nil
		}))
		require.ErrorIs(s, counter.add(s.store, func() error { return errUndo }), errUndo, part)
		require.Panics(s, func() { _ = counter.add(s.store, func() error { panic("a fault") }) }, part)
		s.ok(counter.add(s.store, func() error { return nil }))
		require.Equal(s, "++", counter.read(s.other), part)
	}
}

const writers = 8

// concurrently runs a function on many goroutines, half of them with each store.
func (s subject) concurrently(run func(store state.Store, i int) error) {
	s.Helper()
	var group errgroup.Group
	for i := range writers {
		group.Go(func() error { return run([]state.Store{s.store, s.other}[i%2], i) })
	}
	s.ok(group.Wait())
}

func (s subject) writersLoseNoUpdate() {
	ctx := s.Context()
	for part, counter := range counters(ctx) {
		s.concurrently(func(store state.Store, _ int) error { return counter.add(store, func() error { return nil }) })
		require.Len(s, counter.read(s.store), writers, part)
	}
	must(s.store.Cache().AddReloads(ctx, []cachestate.PendingReload{{}}))
	s.concurrently(func(store state.Store, _ int) error {
		errCache := store.Cache().UpdateReloads(ctx, allReloads, func(r *cachestate.PendingReload) { r.Cause += "+" })
		return errors.Join(errCache, store.Properties().Update(func(values map[string]string) error {
			values["n"] += "+"
			return nil
		}))
	})
	require.Len(s, s.reloadCauses(allReloads), writers)
	require.Len(s, must(s.other.Properties().Read())["n"], writers)
}

func (s subject) writersHaveOneWinner() {
	var winners atomic.Int32
	keys := make([]string, writers)
	s.concurrently(func(store state.Store, i int) (err error) {
		if must(store.History().Add(load("same", 1, history.Running))) {
			winners.Add(1)
		}
		keys[i], err = store.Key().ReadOrSet(fmt.Sprint("key ", i))
		return err
	})
	require.EqualValues(s, 1, winners.Load())
	for _, key := range keys {
		require.Equal(s, must(s.store.Key().Read()), key)
	}
}
