package exec

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/vqload/vqload/vql/catalog"
)

// chosenViews reads the arguments that pick a database's views, or one of them.
// Of a database's, it picks those on which the user has the privilege.
func (x *execution) chosenViews(ctx context.Context, in arguments, privilege Privilege) (func(catalog.Name) bool, error) {
	name := x.nameArgument(ctx, catalog.KindView, in["database_name"], in["view_name"])
	if name.Name != "" {
		if err := x.demand(ctx, Need{privilege, name}); err != nil {
			return nil, err
		}
		_, err := x.Catalog.View(ctx, name)
		return func(view catalog.Name) bool { return view == name }, err
	}
	if err := x.demand(ctx, Need{Connect, name}); err != nil {
		return nil, err
	}
	_, err := x.Catalog.Database(ctx, name.Database)
	return func(view catalog.Name) bool {
		return view.Database == name.Database && x.demand(ctx, Need{privilege, view}) == nil
	}, err
}

func cacheContentProcedure() procedure {
	return procedure{
		inputs: []string{"database_name", "view_name"},
		outputs: "querypatternid long, databasename text, viewname text, numconditions int, conditions text, projectedfields text, " +
			"expirationdate timestamptz, status text, loaded timestamptz, loadedrows long, datasource text, relation text, reason text",
		anyUser: true, run: runCacheContent,
	}
}

func runCacheContent(ctx context.Context, x *execution, in arguments, out *listing) error {
	choose, err := x.chosenViews(ctx, in, Read)
	if err != nil {
		return err
	}
	contents, err := x.Caches.Contents(ctx, choose)
	isAdministrator := IsAdministrator(ctx, x.user)
	for _, c := range contents {
		var id, conditions, rows string
		if c.ID != 0 {
			id, conditions = whole(c.ID), whole(int64(len(c.Conditions)))
		}
		if c.Live {
			rows = whole(c.Rows)
		}
		if !isAdministrator {
			// These may quote rows, or other users' queries.
			c.Reason, c.Conditions = "", nil
		}
		out.add(id, c.View.Database, c.View.Name, conditions, strings.Join(c.Conditions, " AND "), strings.Join(c.Columns.Names(), ", "),
			instant(c.Expires), c.Status, instant(c.Loaded), rows, c.DataSource.String(), c.Table.String(), c.Reason)
	}
	return err
}

func instant(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02 15:04:05.000000Z07:00")
}

func cleanCacheProcedure() procedure {
	return procedure{
		inputs: []string{"database_name", "view_name"}, outputs: "view_name text, deleted_tuples long",
		anyUser: true, changes: true, run: runCleanCache,
	}
}

func runCleanCache(ctx context.Context, x *execution, in arguments, out *listing) error {
	choose, err := x.chosenViews(ctx, in, Write)
	if err != nil || x.dryRun {
		return err
	}
	dropped, err := x.caches().Clean(ctx, choose, true)
	rows := map[string]int64{}
	for _, e := range dropped {
		rows[e.View.Name] += e.Rows
	}
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		out.add(name, whole(rows[name]))
	}
	return err
}
