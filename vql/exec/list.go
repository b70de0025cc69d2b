package exec

import (
	"cmp"
	"context"
	"fmt"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

func (x *execution) list(ctx context.Context, s *syntax.List) error {
	switch s.What {
	case "PROPERTIES":
		return x.listProperties(ctx, string(s.For))
	case "LOADS":
		return x.listLoads(ctx, s.Limit)
	case "USERS":
		return x.listUsers(ctx, "")
	case "RESTRICTIONS":
		return x.listRestrictions(ctx)
	case "SCHEDULES":
		return x.listSchedules(ctx, "")
	case "PROPERTY CHANGES":
		return x.listPropertyChanges(ctx, s.Limit)
	case "DATABASES":
		return x.listDatabases(ctx)
	case "VIEWS":
		return x.listElements(ctx, catalog.KindView, s)
	case "DATASOURCES":
		return x.listElements(ctx, catalog.KindDataSource, s)
	case "WRAPPERS":
		return x.listElements(ctx, catalog.KindWrapper, s)
	case "FOLDERS":
		return x.listElements(ctx, catalog.KindFolder, s)
	}
	return errUnsupported
}

func (x *execution) listDatabases(ctx context.Context) error {
	entries, err := x.Catalog.List(ctx, catalog.KindDatabase, "")
	if err != nil {
		return err
	}
	list := newListing("name text, description text")
	for _, e := range entries {
		if x.demand(ctx, Need{Connect, catalog.Name{Database: e.Name.Name}}) == nil {
			list.add(e.Name.Name, e.Description)
		}
	}
	return x.emit(ctx, list.source())
}

func (x *execution) listElements(ctx context.Context, kind catalog.Kind, s *syntax.List) error {
	database := cmp.Or(string(s.On), x.database)
	if _, err := x.Catalog.Database(ctx, database); err != nil {
		return err
	}
	entries, err := x.Catalog.List(ctx, kind, database)
	if err != nil {
		return err
	}
	list, omitted := newListing("name text, type text, folder text, description text"), 0
	for _, e := range entries {
		switch {
		case kind == catalog.KindView && x.demand(ctx, Need{Read, e.Name}) != nil:
		case s.Kind == "" && e.Class == catalog.Base:
			omitted++
		case s.Kind == "", s.Kind == "ALL", s.Kind == "BASE" && e.Class == catalog.Base, catalog.Class(s.Kind) == e.Class:
			if s.Limit == nil || len(list.rows) < int(*s.Limit) {
				list.add(e.Name.Name, cmp.Or(string(e.Class), string(kind)), e.Folder, e.Description)
			}
		}
	}
	if omitted > 0 {
		x.sink.Notice(fmt.Sprintf("base views are left out, as in Denodo; LIST VIEWS ALL shows %d more", omitted))
	}
	return x.emit(ctx, list.source())
}
