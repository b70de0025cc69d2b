package cache

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

func TestTheFirstReadLoadsACacheAndLaterOnesUseIt(t *testing.T) {
	f := newFake(t)
	f.define("v", full, "t")
	require.Equal(t, Empty, f.state("v"))
	f.afterRead = func() { require.Equal(t, Loading, f.state("v")) }
	require.Equal(t, 1, f.read("v"))
	f.write(2, untracked)
	require.Equal(t, 1, f.read("v"))
	require.Equal(t, []string{"v"}, f.takeLoads())
	require.Equal(t, []string{"loaded the cache of admin.v: 1 row"}, f.notices)
	require.Equal(t, Valid, f.state("v"))
}

func TestConcurrentReadersShareOneLoad(t *testing.T) {
	f := newFake(t)
	f.define("v", full, "t")
	var readers errgroup.Group
	for range 4 {
		readers.Go(func() error {
			_, err := f.tryRead("v")
			return err
		})
	}
	require.NoError(t, readers.Wait())
	require.Equal(t, []string{"v"}, f.takeLoads())
}

func TestTheZeroScopeAndABypassLoadNothing(t *testing.T) {
	f := newFake(t)
	f.define("v", full, "t")
	s := f.statement(nil)
	cached, err := s.Lookup(t.Context(), Scope{}, named("v"), nil)
	require.NoError(t, err)
	require.Nil(t, cached)
	s.Options.Off = true
	require.NoError(t, s.Run(t.Context(), Scope{}, func(scope Scope) (err error) {
		cached, err = s.Lookup(t.Context(), scope, named("v"), nil)
		return err
	}))
	require.Nil(t, cached)
	require.Empty(t, f.takeLoads())
}

func TestAFailedFirstLoadFailsTheReadAndLeavesNothing(t *testing.T) {
	f := newFake(t)
	f.define("v", full, "t")
	f.broken["v"] = true
	_, err := f.tryRead("v")
	require.ErrorIs(t, err, errBroken)
	require.ErrorContains(t, err, "CONTEXT ('cache' = 'off')")
	contents, err := f.manager.Contents(t.Context(), func(catalog.Name) bool { return true })
	require.NoError(t, err)
	require.Empty(t, contents)
}

func TestAnExpiredCacheIsLoadedAgainWithAllAboveIt(t *testing.T) {
	f := newFake(t)
	f.define("v", catalog.Cache{Mode: catalog.CacheFull, TimeToLive: new(time.Hour)}, "t")
	f.define("above", full, "v")
	f.read("above")
	f.write(2, untracked)
	f.age(59 * time.Minute)
	require.Equal(t, 1, f.read("v"))
	f.age(time.Minute)
	require.Equal(t, Expired, f.state("v"))
	f.takeLoads()
	require.Equal(t, 2, f.read("v"))
	require.Equal(t, []string{"v", "above"}, f.takeLoads())
	require.Len(t, f.cacheTables(), 2)
}

func TestMaintenanceDropsExpiredPartialEntriesButNoFullOnes(t *testing.T) {
	f := newFake(t)
	f.define("whole", catalog.Cache{Mode: catalog.CacheFull, TimeToLive: new(time.Hour)}, "t")
	f.define("part", partial, "t")
	f.read("whole")
	f.read("part", "n > 1")
	f.age(2 * time.Hour)
	require.NoError(t, f.statement(nil).Maintain(t.Context()))
	require.Equal(t, []State{Expired, Empty}, []State{f.state("whole"), f.state("part")})
	dropped, err := f.statement(nil).Clean(t.Context(), func(catalog.Name) bool { return true })
	require.NoError(t, err)
	require.Len(t, dropped, 1)
	require.Empty(t, f.cacheTables())
}

func TestAPartialCacheAnswersWhatItsEntriesCover(t *testing.T) {
	f := newFake(t)
	f.define("v", partial, "t")
	f.define("exact", catalog.Cache{Mode: catalog.CachePartial, Exact: true}, "t")
	for _, step := range []struct {
		view, where string
		loads       int
	}{
		{"v", "n > 10", 1}, {"v", "n > 10", 0}, {"v", "n = 11", 0}, {"v", "n > 5", 1}, {"v", "n BETWEEN 6 AND 7", 0},
		{"exact", "n > 10", 1}, {"exact", "n > 10", 0}, {"exact", "n = 11", 1},
	} {
		f.read(step.view, step.where)
		require.Len(t, f.takeLoads(), step.loads, "%+v", step)
	}
	// An entry with all rows replaces the others.
	f.read("v")
	require.Len(t, f.cacheTables(), 3)
}

func TestAWriteEmptiesAPartialCacheButReloadsAPreloadedOne(t *testing.T) {
	f := newFake(t)
	f.define("v", partial, "t")
	f.define("preloaded", catalog.Cache{Mode: catalog.CachePartial, Preload: true}, "t")
	f.read("v", "n > 10")
	f.read("preloaded", "n > 10")
	require.Equal(t, []string{"v"}, f.takeLoads())

	query, err := syntax.ParseQuery("SELECT * FROM preloaded WHERE n > 10")
	require.NoError(t, err)
	ctx, s := t.Context(), f.statement(nil)
	require.NoError(t, s.Run(ctx, Scope{}, func(scope Scope) error {
		p, err := s.NewPreload(ctx, scope, catalog.Admin, query.Query)
		require.NoError(t, err)
		_, unlock, err := p.Lock(ctx)
		require.NoError(t, err)
		defer unlock()
		require.NoError(t, p.Plan(ctx))
		return p.Load(ctx, func(Scope, catalog.Name) (column.Schema, error) { return nil, errBroken })
	}))
	f.takeLoads()

	f.write(2, nil)
	require.Equal(t, []string{"preloaded"}, f.takeLoads())
	require.Equal(t, []State{Empty, Valid}, []State{f.state("v"), f.state("preloaded")})
}

func TestAnInvalidatedCacheIsLoadedAgain(t *testing.T) {
	f := withChain(t)
	f.write(2, untracked)
	view, err := f.manager.Catalog.View(t.Context(), named("v"))
	require.NoError(t, err)
	invalidate := func(cascade bool, forbidden string) error {
		return f.statement(nil).Invalidate(t.Context(), view, cascade, func(name catalog.Name) error {
			return map[string]error{forbidden: errBroken}[name.Name]
		})
	}
	require.ErrorIs(t, invalidate(true, "above"), errBroken)
	require.Equal(t, []State{Valid, Valid}, []State{f.state("v"), f.state("above")})
	require.NoError(t, invalidate(false, "above"))
	require.Equal(t, []State{Invalid, Valid}, []State{f.state("v"), f.state("above")})
	require.NoError(t, invalidate(true, ""))
	require.Equal(t, Invalid, f.state("above"))
	require.Equal(t, 2, f.read("above"))
}

func TestANewDefinitionBeneathACacheInvalidatesItForGood(t *testing.T) {
	f := newFake(t)
	f.define("v", full, "t")
	f.read("v")
	f.defineBase("t", "t")
	require.Equal(t, Valid, f.state("v"))
	f.defineBase("t", "other")
	f.defineBase("t", "t")
	require.Equal(t, Invalid, f.state("v"))
	f.define("v", catalog.Cache{}, "t")
	require.Empty(t, f.cacheTables())
}

func TestAPinnedTableIsDroppedOnlyAfterItsLastReader(t *testing.T) {
	f := newFake(t)
	f.define("v", full, "t")
	f.read("v")
	ctx, s := t.Context(), f.statement(nil)
	require.NoError(t, s.Run(ctx, Scope{}, func(scope Scope) error {
		pinned, err := s.Lookup(ctx, scope, named("v"), nil)
		require.NoError(t, err)
		f.write(2, nil)
		require.NoError(t, f.statement(nil).Maintain(ctx))
		require.Equal(t, 2, f.read("v"))
		require.Equal(t, 1, f.tables[pinned.Table.Name])
		return nil
	}))
	require.Len(t, f.cacheTables(), 1)
}

func TestACacheWhoseTableSomebodyDroppedIsLoadedAgain(t *testing.T) {
	f := newFake(t)
	f.define("v", full, "t")
	f.read("v")
	delete(f.tables, f.cacheTables()[0])
	require.Equal(t, 1, f.read("v"))
	require.Equal(t, []string{"v", "v"}, f.takeLoads())
}
