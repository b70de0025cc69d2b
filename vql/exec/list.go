package exec

import (
	"cmp"
	"context"
	"fmt"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

func handleList(s *Session, st *syntax.List) command {
	connected := usersWith(auth.Connect.OnDatabase(cmp.Or(string(st.On), s.database)))
	elements := func(kind catalog.Kind) lister {
		return func(ctx context.Context, r *request) (*listing, error) { return listElements(ctx, r, kind, st) }
	}
	var c command
	switch st.What {
	case "DATABASES":
		c = report("LIST", connected, listDatabases)
	case "FOLDERS":
		c = report("LIST", connected, elements(catalog.KindFolder))
	case "VIEWS":
		c = report("LIST", connected, elements(catalog.KindView))
	case "LOADS":
		c = report("LIST", connected, bindResult(listLoads, st.Limit))
	case "SCHEDULES":
		c = report("LIST", connected, bindResult(listSchedules, ""))
	case "DATASOURCES":
		c = report("LIST", administrators, elements(catalog.KindDataSource))
	case "WRAPPERS":
		c = report("LIST", administrators, elements(catalog.KindWrapper))
	case "USERS":
		c = report("LIST", administrators, bindResult(listUsers, ""))
	case "RESTRICTIONS":
		c = report("LIST", administrators, listRestrictions)
	case "PROPERTIES":
		c = report("LIST", administrators, bindResult(listProperties, string(st.For)))
	case "PROPERTY CHANGES":
		c = report("LIST", administrators, bindResult(listPropertyChanges, st.Limit))
	default:
		c = report("LIST", administrators, func(context.Context, *request) (*listing, error) { return nil, errUnsupported })
	}
	c.runsWithout.Database = !st.IsOfDatabase()
	return c
}

func listDatabases(ctx context.Context, r *request) (*listing, error) {
	entries, err := r.Catalog.List(ctx, catalog.KindDatabase, "")
	list := newListing("name text, description text")
	for _, e := range entries {
		if r.may(ctx, auth.Connect.OnDatabase(e.Name.Name)) {
			list.add(e.Name.Name, e.Description)
		}
	}
	return list, err
}

func listElements(ctx context.Context, r *request, kind catalog.Kind, st *syntax.List) (*listing, error) {
	database := cmp.Or(string(st.On), r.database)
	if _, err := r.Catalog.Database(ctx, database); err != nil {
		return nil, err
	}
	entries, err := r.Catalog.List(ctx, kind, database)
	list := newListing("name text, type text, folder text, description text")
	omitted := 0
	for _, e := range entries {
		switch {
		case kind == catalog.KindView && !r.may(ctx, auth.Read.On(e.Name)):
		case st.Kind == "" && e.Class == catalog.Base:
			omitted++
		case st.Kind == "", st.Kind == "ALL", st.Kind == "BASE" && e.Class == catalog.Base, catalog.Class(st.Kind) == e.Class:
			if st.Limit == nil || len(list.rows) < int(*st.Limit) {
				list.add(e.Name.Name, cmp.Or(string(e.Class), string(kind)), e.Folder, e.Description)
			}
		}
	}
	if omitted > 0 {
		r.sink.Notice(fmt.Sprintf("base views are left out, as in Denodo; LIST VIEWS ALL shows %d more", omitted))
	}
	return list, err
}
