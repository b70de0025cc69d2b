package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/exec/define"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/vql/syntax"
)

func (x *execution) createTable(ctx context.Context, s *syntax.CreateTable) (err error) {
	view := catalog.View{Header: x.reader().Header(s.Name, catalog.Base, s.Labels), Locale: define.Locale(s.Locale, s.SearchMethods)}
	if err := errors.Join(refuseOptions("a base view", s.Context, nil), x.reader().Cache(&view, s.Storage)); err != nil {
		return err
	}
	view.Columns, err = define.Columns(s.Columns, s.From == nil)
	if err != nil {
		return err
	}
	view.PrimaryKey, err = define.Key(s.PrimaryKey, view.Columns)
	if err != nil {
		return err
	}
	switch {
	case s.From != nil && len(s.SearchMethods) > 0:
		return errors.New("a base view has either FROM or a search method")
	case s.From != nil:
		err = x.placeOnDataSource(ctx, &view, *s.From, string(s.Relation))
	case s.Relation != "":
		return errors.New("RELATION goes with FROM and a data source")
	case len(s.SearchMethods) == 0 && s.Locale == "":
		x.sink.Notice(fmt.Sprintf("view %s has no rows behind it yet: CREATE TABLE makes a view of what exists, FROM a data source; CREATE REMOTE TABLE makes a table", view.Name))
	default:
		err = x.placeOnWrapper(ctx, &view, s.SearchMethods)
	}
	if err != nil {
		return err
	}
	if s.DataLoadQuery != "" {
		var q *syntax.Query
		view.Query, q, err = x.keepQueryText(ctx, &view, string(s.DataLoadQuery))
		if errors.Is(err, catalog.ErrNotFound) {
			// An export may define the query's views later. The first REFRESH links them.
			view.Query = q.String()
		} else if err != nil {
			return err
		}
	}
	return x.Catalog.Put(ctx, view, s.Replace)
}

func (x *execution) placeOnDataSource(ctx context.Context, view *catalog.View, from syntax.Ref, relation string) error {
	view.Origin = &catalog.Origin{DataSource: catalog.DataSourceIn(view.Name.Database, from)}
	source, err := x.Catalog.Entry(ctx, catalog.Ref{Kind: catalog.KindDataSource, Name: view.Origin.DataSource})
	switch {
	case err != nil:
	case source.Class == catalog.DF && relation != "":
		err = fmt.Errorf("data source %s is files, which have no RELATION", source.Name)
	case relation != "":
		view.Origin.Table, err = adapters.ParseTableName(relation)
	case source.Class == catalog.JDBC:
		view.Origin.Table.Name = view.Name.Name
	}
	if err != nil || len(view.Columns) > 0 {
		return err
	}
	// A wrong path or table shows now rather than at the first read.
	columns, err := x.StoredColumns(ctx, lineage.Location{Origin: *view.Origin, View: *view}, x.overrides)
	if errors.Is(err, adapters.ErrNoTable) && relation == "" {
		return fmt.Errorf("%w; RELATION 'schema.table' names a table other than the view", err)
	} else if err != nil {
		return err
	}
	_, err = define.Key(view.PrimaryKey, columns)
	return err
}

// placeOnWrapper takes no search method too, since ALTER TABLE may add it.
func (x *execution) placeOnWrapper(ctx context.Context, view *catalog.View, methods []syntax.SearchMethod) error {
	if len(methods) == 0 {
		return nil
	}
	method := methods[0]
	if method.WrapperKind != "JDBC" && method.WrapperKind != "DF" {
		return syntax.Lacks("%s wrappers; it has JDBC for databases and DF for files", method.WrapperKind)
	}
	for _, other := range methods {
		if other.Wrapper != method.Wrapper {
			return syntax.Lacks("search methods on different wrappers; keep one")
		}
	}
	if err := define.CheckSearchMethods(methods, view.Columns); err != nil {
		return err
	}
	view.Wrapper, view.Origin = new(catalog.NameIn(view.Name.Database, method.Wrapper)), nil
	if _, err := x.entry(ctx, catalog.Ref{Kind: catalog.KindWrapper, Name: *view.Wrapper}, method.WrapperKind); err != nil {
		return err
	}
	_, err := x.Locate(ctx, *view)
	return err
}

func (x *execution) alterView(ctx context.Context, s *syntax.AlterView) error {
	view, err := x.Catalog.View(ctx, x.name(s.Name))
	if err != nil {
		return err
	}
	if len(s.SearchMethods) > 0 && view.Class == catalog.Derived {
		return fmt.Errorf("view %s is derived, and has no search method", view.Name)
	}
	if s.Locale != "" && view.Class != catalog.Base {
		return fmt.Errorf("view %s is no base view; give 'i18n' in the CONTEXT of its query", view.Name)
	}
	if err := errors.Join(refuseOptions("ALTER VIEW", s.Context, nil), x.placeOnWrapper(ctx, &view, s.SearchMethods)); err != nil {
		return err
	}
	if err := x.invalidate(ctx, view, s.Cache); err != nil {
		return err
	}
	return x.Catalog.UpdateView(ctx, view.Name, func(stored *catalog.View) error {
		if len(s.SearchMethods) > 0 {
			stored.Wrapper, stored.Origin = view.Wrapper, nil
		}
		stored.Locale = cmp.Or(define.Locale(s.Locale, s.SearchMethods), stored.Locale)
		if s.Folder != "" {
			stored.Folder = define.FolderPath(s.Folder)
		}
		if s.Description != "" {
			stored.Description = string(s.Description)
		}
		return x.reader().Cache(stored, s.Storage)
	})
}

func (x *execution) createWrapper(ctx context.Context, s *syntax.CreateWrapper) error {
	w, err := x.reader().Wrapper(s)
	if err != nil {
		return err
	}
	if _, err := x.entry(ctx, catalog.Ref{Kind: catalog.KindDataSource, Name: w.DataSource}, s.Kind); err != nil {
		return err
	}
	return x.Catalog.Put(ctx, w, s.Replace)
}

func (x *execution) alterJDBCSource(ctx context.Context, s *syntax.AlterJDBCSource) error {
	name := catalog.DataSourceIn(x.database, s.Name)
	if _, err := x.entry(ctx, catalog.Ref{Kind: catalog.KindDataSource, Name: name}, "JDBC"); err != nil {
		return err
	}
	source, err := x.Catalog.DataSource(ctx, name)
	if err == nil {
		err = x.reader().AlterJDBCSource(&source, s)
	}
	if err != nil {
		return err
	}
	return x.Catalog.Put(ctx, source, true)
}
