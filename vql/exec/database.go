package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/exec/define"
	"github.com/vqload/vqload/vql/syntax"
)

func (x *execution) createDatabase(ctx context.Context, s *syntax.CreateDatabase) error {
	header := catalog.Header{Name: catalog.Name{Name: string(s.Name)}, Description: string(s.Description)}
	if err := x.Catalog.Put(ctx, catalog.Database{Header: header}, s.Replace); err != nil {
		return err
	}
	return x.configureDatabaseCache(ctx, string(s.Name), s.Cache)
}

func (x *execution) alterDatabase(ctx context.Context, s *syntax.AlterDatabase) error {
	database, err := x.Catalog.Database(ctx, string(s.Name))
	if err != nil {
		return err
	}
	if s.Description != "" {
		database.Description = string(s.Description)
		if err := x.Catalog.Put(ctx, database, true); err != nil {
			return err
		}
	}
	return x.configureDatabaseCache(ctx, string(s.Name), s.Cache)
}

func (x *execution) createFolder(ctx context.Context, s *syntax.CreateFolder) error {
	at := define.FolderPath(s.Path)
	if at == "" {
		return errors.New("a folder needs a name, as in '/sources'")
	}
	folder := catalog.NewFolder(x.database, at)
	folder.Description = string(s.Description)
	return x.Catalog.Put(ctx, folder, s.Replace)
}

func (x *execution) connect(ctx context.Context, s *syntax.Connect) error {
	next := login{x.user, cmp.Or(string(s.Database), x.database)}
	if s.User != "" {
		user, err := x.Authenticate(ctx, x.Host, string(s.User), string(s.Password))
		if err != nil {
			return err
		}
		next.user = user
	}
	if err := x.checkLogin(ctx, next); err != nil {
		return err
	}
	x.earlier, x.login = append(x.earlier, x.login), next
	return nil
}

// disconnect does nothing in the first session, which exports close too.
func (x *execution) disconnect() error {
	if last := len(x.earlier) - 1; last >= 0 {
		x.login, x.earlier = x.earlier[last], x.earlier[:last]
	}
	return nil
}

// elementRef reads the element that DROP or DESC names.
func (s *Session) elementRef(what syntax.Keyword, name syntax.Ref, folder syntax.Text) (catalog.Ref, error) {
	if (what == "FOLDER") != (folder != "") {
		return catalog.Ref{}, errors.New("a folder's path goes in single quotes, and other names do not")
	}
	switch what {
	case "", "VIEW", "TABLE":
		return catalog.Ref{Kind: catalog.KindView, Name: s.name(name)}, nil
	case "DATABASE":
		return catalog.DatabaseRef(string(name.Name)), nil
	case "FOLDER":
		return catalog.Ref{Kind: catalog.KindFolder, Name: catalog.Name{Database: s.database, Name: define.FolderPath(folder)}}, nil
	case "DATASOURCE":
		return catalog.Ref{Kind: catalog.KindDataSource, Name: catalog.DataSourceIn(s.database, name)}, nil
	case "WRAPPER":
		return catalog.Ref{Kind: catalog.KindWrapper, Name: s.name(name)}, nil
	}
	return catalog.Ref{}, errUnsupported
}

// entry looks up an element, which must be of the class, if one is given.
func (s *Session) entry(ctx context.Context, ref catalog.Ref, class syntax.Keyword) (catalog.Entry, error) {
	entry, err := s.Catalog.Entry(ctx, ref)
	if err == nil && class != "" && catalog.Class(class) != entry.Class {
		return entry, fmt.Errorf("%s %s %w; the one of that name is %s", class, ref, catalog.ErrNotFound, entry.Class)
	}
	return entry, err
}

func (x *execution) drop(ctx context.Context, s *syntax.Drop) error {
	err := x.dropNamed(ctx, s)
	if s.IfExists && errors.Is(err, catalog.ErrNotFound) {
		return nil
	}
	return err
}

func (x *execution) dropNamed(ctx context.Context, s *syntax.Drop) error {
	switch {
	case s.What == "USER" && s.Path == "":
		return x.dropUser(ctx, string(s.Name.Name))
	case s.What == "SCHEDULE" && s.Path == "":
		return x.dropSchedule(ctx, string(s.Name.Name))
	}
	ref, err := x.elementRef(s.What, s.Name, s.Path)
	if err != nil {
		return err
	}
	_, err = x.entry(ctx, ref, s.Kind)
	if err != nil {
		return err
	}
	return x.dropElement(ctx, ref, s.Cascade)
}

// dropElement is the one way out of the catalog. No table is dropped but a cache's.
func (x *execution) dropElement(ctx context.Context, ref catalog.Ref, cascade bool) error {
	dropCaches := x.caches().ReadyToDrop(ctx)
	dropped, err := x.Catalog.Drop(ctx, ref, cascade)
	if err != nil {
		return err
	}
	dropCaches(dropped)
	if len(dropped) > 1 {
		x.sink.Notice("also dropped " + catalog.Enumerate(dropped[1:]))
	}
	return x.forgetGrants(ctx, dropped)
}

// configureDatabaseCache applies the CACHE clause of a database, which may be nil.
func (x *execution) configureDatabaseCache(ctx context.Context, name string, clause *syntax.DatabaseCache) error {
	if clause == nil {
		return nil
	}
	database, err := x.Catalog.Database(ctx, name)
	if err == nil {
		database.Cache, err = x.reader().DatabaseCache(name, clause)
	}
	if err != nil {
		return err
	}
	if store := database.Cache.DataSource; store != nil && *store != catalog.DenodoCache {
		// An export may define the data source later.
		if _, err := x.entry(ctx, catalog.Ref{Kind: catalog.KindDataSource, Name: *store}, "JDBC"); errors.Is(err, catalog.ErrNotFound) {
			x.sink.Notice(err.Error() + "; the caches of " + name + " cannot be used until it does")
		}
	}
	return x.caches().Redefine(ctx, catalog.DatabaseRef(name), func() error { return x.Catalog.Put(ctx, database, true) })
}

// reader reads the statement's clauses into a definition.
func (x *execution) reader() define.Reader {
	return define.Reader{Runtime: x.Runtime, Database: x.database, WholePath: x.wholePath, Notice: x.sink.Notice}
}

// put stores what a reader has made of a statement.
func put[S any, E catalog.Element](ctx context.Context, x *execution, read func(S) (E, error), statement S, replace bool) error {
	element, err := read(statement)
	if err != nil {
		return err
	}
	return x.Catalog.Put(ctx, element, replace)
}
