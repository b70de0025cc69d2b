package exec

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/pipeline"
)

func handleRefresh(s *Session, st *syntax.Refresh) command {
	name := s.name(st.Name)
	return command{
		name: "REFRESH", run: queueOrLoad,
		needs: usersWith(auth.Write.On(name)), authorize: bind(authorizeRefresh, name),
		options: optionClauses{
			given: slices.Concat(st.Options, st.Context.Options), moves: st.Context.Moves, check: bind(checkRefreshOptions, name),
		},
		load: &loadCommand{
			operation: "REFRESH", target: name, reloads: name, run: usingCaches(bind(refresh, st.Name)),
			checkRepeatable: bind(checkRefreshable, name),
		},
		explain: bindResult(explainRefresh, name), diagnose: diagnoseView(name),
	}
}

// refreshesCache tells the two kinds of REFRESH apart: that of a view's cache, and that of its own table.
func refreshesCache(view catalog.View) bool {
	return !hasOwnTable(view) && view.Cache.Mode != catalog.CacheOff
}

func authorizeRefresh(ctx context.Context, r *request, name catalog.Name) error {
	view, err := r.Catalog.View(ctx, name)
	if err != nil {
		return err
	}
	return checkOwner(ctx, r, view)
}

func checkOwner(ctx context.Context, r *request, view catalog.View) error {
	noteView(ctx, r, view)
	return r.ownership().Check(ctx, view, r.user)
}

func checkRefreshOptions(ctx context.Context, r *request, name catalog.Name) error {
	if r.caching.Preload {
		return errStrayPreload
	}
	return checkSourceOptions(ctx, r, func(ctx context.Context, r *request) (inputs, error) {
		view, err := r.Catalog.View(ctx, name)
		if hasOwnTable(view) {
			return inputs{views: view.Reads}, err
		}
		return inputs{views: []catalog.Name{name}, uncached: name}, err
	})
}

func refresh(ctx context.Context, r *request, typed syntax.Ref) error {
	name := r.name(typed)
	view, err := r.Catalog.View(ctx, name)
	if err != nil {
		return err
	}
	if !refreshesCache(view) {
		return r.caches().LoadSummary(ctx, r.scope, name, inScope(ctx, r, bind(refreshTable, name)))
	}
	planned, err := r.caches().NewPreload(ctx, r.scope, r.database, syntax.SelectAll(typed))
	if err == nil {
		err = runPreload(ctx, r, planned)
	}
	if err != nil || !r.dryRun {
		return err
	}
	return emit(ctx, r, scriptListing(r, nil).source())
}

// refreshTable loads a view's own table from its stored query.
func refreshTable(ctx context.Context, r *request, name catalog.Name) error {
	view, err := r.Catalog.View(ctx, name)
	if err != nil {
		return err
	}
	planned, q, err := planRefresh(ctx, r, view)
	if err != nil {
		return err
	}
	// An export may define a view before those that it reads.
	isUnlinked := len(view.Reads) == 0
	if isUnlinked {
		if _, err := adoptQuery(ctx, r.reader().asOwner(nil), &view, q); err != nil {
			return err
		}
	}
	if err := writeAndShow(ctx, r, planned); err != nil {
		return suggestReplace(err, "define the summary with IF RELATION EXISTS REPLACE")
	}
	if r.dryRun || !view.TableUnclaimed && !isUnlinked {
		return nil
	}
	return r.Catalog.UpdateView(context.WithoutCancel(ctx), name, func(stored *catalog.View) error {
		if stored.Query == view.Query {
			stored.TableUnclaimed, stored.Reads = false, view.Reads
		}
		return nil
	})
}

func planRefresh(ctx context.Context, r *request, view catalog.View) (plannedLoad, *syntax.Query, error) {
	if !hasOwnTable(view) {
		return plannedLoad{}, nil, fmt.Errorf("view %s has no query to load; "+
			"REFRESH is for summaries, cached views and the views that CREATE_REMOTE_TABLE makes", view.Name)
	}
	if err := checkOwner(ctx, r, view); err != nil {
		return plannedLoad{}, nil, err
	}
	stored, err := syntax.ParseQuery(cmp.Or(view.LoadQuery, view.Query))
	if err != nil {
		return plannedLoad{}, nil, err
	}
	into, err := locateTable(ctx, r, view)
	planned := r.reader().asOwner(nil).loadFrom("REFRESH", view.Name.Database, stored.Query)
	planned.Into = into.table
	switch {
	case view.TableUnclaimed:
		planned.Mode = pipeline.Create
	case len(into.Columns) == 0:
		planned.Mode = pipeline.Refresh
	default:
		planned.Mode, planned.open = pipeline.Replace, into.renaming(planned.open, nil)
	}
	return planned, stored.Query, err
}

func explainRefresh(ctx context.Context, r *request, name catalog.Name) ([]string, error) {
	view, err := r.Catalog.View(ctx, name)
	if err != nil {
		return nil, err
	}
	var planned plannedLoad
	q := syntax.SelectAll(name.InVQL())
	if refreshesCache(view) {
		r.caching.Off = true
	} else {
		planned, q, err = planRefresh(ctx, r, view)
	}
	if err != nil {
		return nil, err
	}
	return explainLoad(ctx, r.reader().asOwner(nil), ownQuery{q, name.Database}, planned)
}

func checkRefreshable(ctx context.Context, r *request, name catalog.Name) error {
	view, err := r.Catalog.View(ctx, name)
	if err != nil {
		return err
	}
	if refreshesCache(view) {
		_, err := r.caches().NewPreload(ctx, r.scope, r.database, syntax.SelectAll(name.InVQL()))
		return err
	}
	planned, _, err := planRefresh(ctx, r, view)
	if err != nil {
		return err
	}
	return planned.check(ctx, r)
}
