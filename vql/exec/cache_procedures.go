package exec

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
)

// chosenViews reads the arguments that pick a database's views, or one of them.
// Of a database's, it picks those on which the user has the privilege.
func chosenViews(ctx context.Context, r *request, in arguments, privilege auth.Privilege) (func(catalog.Name) bool, error) {
	name := nameArgument(ctx, r, catalog.KindView, in["database_name"], in["view_name"])
	if name.Name != "" {
		if err := r.require(ctx, privilege.On(name)); err != nil {
			return nil, err
		}
		_, err := r.Catalog.View(ctx, name)
		return func(view catalog.Name) bool { return view == name }, err
	}
	if err := r.require(ctx, auth.Connect.On(name)); err != nil {
		return nil, err
	}
	_, err := r.Catalog.Database(ctx, name.Database)
	return func(view catalog.Name) bool {
		return view.Database == name.Database && r.may(ctx, privilege.On(view))
	}, err
}

func runCacheContent(ctx context.Context, r *request, in arguments, out *listing) error {
	choose, err := chosenViews(ctx, r, in, auth.Read)
	if err != nil {
		return err
	}
	contents, err := r.cacheManager().Contents(ctx, choose)
	isAdministrator := r.isAdministrator(ctx)
	for _, c := range contents {
		var id, conditions, rows string
		if c.ID != 0 {
			id, conditions = formatInt(c.ID), formatInt(int64(len(c.Conditions)))
		}
		if c.Live {
			rows = formatInt(c.Rows)
		}
		if !isAdministrator {
			// These may quote rows, or other users' queries.
			c.Reason, c.Conditions = "", nil
		}
		out.add(id, c.View.Database, c.View.Name, conditions, strings.Join(c.Conditions, " AND "), strings.Join(c.Columns.Names(), ", "),
			formatMicroseconds(c.Expires), string(c.State), formatMicroseconds(c.Loaded), rows, c.DataSource.String(), c.Table.String(), c.Reason)
	}
	return err
}

func formatMicroseconds(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02 15:04:05.000000Z07:00")
}

func runCleanCache(ctx context.Context, r *request, in arguments, out *listing) error {
	choose, err := chosenViews(ctx, r, in, auth.Write)
	if err != nil || r.dryRun {
		return err
	}
	dropped, err := r.caches().Clean(ctx, choose)
	rows := map[string]int64{}
	for _, e := range dropped {
		rows[e.View.Name] += e.Rows
	}
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		out.add(name, formatInt(rows[name]))
	}
	return err
}
