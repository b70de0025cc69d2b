package statetest

import (
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/vql/cache/cachestate"
)

func cacheEntry(view, table string) cachestate.Entry {
	return cachestate.Entry{View: viewRef(view).Name, Table: adapters.TableName{Name: table}}
}

func (s subject) cacheEntries() {
	ctx, writer := s.Context(), s.store.Cache()
	tables := func(filter cachestate.EntryFilter) string {
		return names(must(s.other.Cache().Entries(ctx, filter)), func(e cachestate.Entry) string { return e.Table.Name })
	}
	live := cachestate.EntryFilter{Live: new(true)}
	old, fresh := cacheEntry("w", "old"), cacheEntry("w", "fresh")
	for _, entry := range []cachestate.Entry{old, fresh, cacheEntry("v", "other"), cacheEntry("x", "old")} {
		s.ok(writer.AddEntry(ctx, entry))
	}
	require.Equal(s, "other old fresh", tables(cachestate.EntryFilter{}))
	require.Equal(s, "old fresh", tables(cachestate.EntryFilter{View: &old.View, Live: new(false)}))

	s.ok(writer.PublishEntry(ctx, old))
	require.Equal(s, "old", tables(live))
	fresh.Rows, fresh.Loaded = 7, minute(1)
	s.ok(writer.PublishEntry(ctx, fresh, old))
	stored := must(s.other.Cache().Entries(ctx, live))
	require.Len(s, stored, 1)
	fresh.ID, fresh.Live = stored[0].ID, true
	require.Equal(s, fresh, stored[0])

	s.ok(writer.RetireEntries(ctx, fresh))
	fresh.Invalid = true
	s.ok(writer.UpdateEntry(ctx, fresh))
	require.Empty(s, tables(live))
	require.True(s, must(s.other.Cache().Entries(ctx, cachestate.EntryFilter{Table: "fresh"}))[0].Invalid)

	s.ok(writer.DeleteEntry(ctx, old))
	s.ok(writer.UpdateEntry(ctx, old))
	s.ok(writer.PublishEntry(ctx, old))
	require.Equal(s, "other fresh", tables(cachestate.EntryFilter{}))
}

var allReloads cachestate.ReloadFilter

func (s subject) reloadCauses(filter cachestate.ReloadFilter) string {
	return names(must(s.other.Cache().Reloads(s.Context(), filter)), func(r cachestate.PendingReload) string { return r.Cause })
}

func (s subject) cacheReloads() {
	ctx, writer := s.Context(), s.store.Cache()
	cache, summary := cachestate.Node{View: viewRef("v").Name}, cachestate.Node{View: viewRef("v").Name, Summary: true}
	reloads := []cachestate.PendingReload{
		{Cause: "a", Node: cache, State: cachestate.Claimed, Owner: "me"},
		{Cause: "b", Node: summary, State: cachestate.Queued},
		{Cause: "c", Node: cache, State: cachestate.Repeating, Owner: "me", Until: minute(1)},
	}
	ids := must(writer.AddReloads(ctx, reloads))
	require.Equal(s, "a b c", s.reloadCauses(allReloads))
	require.Equal(s, "a c", s.reloadCauses(cachestate.ReloadFilter{Node: &cache}))
	require.Equal(s, "b c", s.reloadCauses(cachestate.ReloadFilter{IDs: ids[1:]}))
	states := []cachestate.ReloadState{cachestate.Claimed, cachestate.Queued}
	require.Equal(s, "a", s.reloadCauses(cachestate.ReloadFilter{Owner: "me", States: states}))
	require.Empty(s, s.reloadCauses(cachestate.ReloadFilter{IDs: []int64{}}))
	require.Empty(s, s.reloadCauses(cachestate.ReloadFilter{States: states[:0]}))

	fail := func(r *cachestate.PendingReload) {
		r.State, r.Owner, r.Failure, r.Failures, r.Failed = cachestate.Orphaned, "", "why", 1, minute(2)
	}
	s.ok(writer.UpdateReloads(ctx, cachestate.ReloadFilter{Owner: "me"}, fail))
	fail(&reloads[0])
	fail(&reloads[2])
	stored := must(s.other.Cache().Reloads(ctx, allReloads))
	for i := range reloads {
		reloads[i].ID = ids[i]
		stored[i].Failed, stored[i].Until = stored[i].Failed.UTC(), stored[i].Until.UTC()
	}
	require.Equal(s, reloads, stored)

	s.ok(writer.DeleteReloads(ctx, nil))
	s.ok(writer.DeleteReloads(ctx, ids[1:]))
	require.Equal(s, "a", s.reloadCauses(allReloads))
	require.NotContains(s, ids, must(writer.AddReloads(ctx, reloads[2:]))[0])
}
