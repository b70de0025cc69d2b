package exec

import (
	"context"
	"errors"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/exec/define"
	"github.com/vqload/vqload/vql/syntax"
)

func handleCreateDatabase(_ *Session, st *syntax.CreateDatabase) command {
	return command{name: "CREATE DATABASE", run: bind(createDatabase, st), runsWithout: syntax.Switch{Database: true}}
}

func createDatabase(ctx context.Context, r *request, st *syntax.CreateDatabase) error {
	header := catalog.Header{Name: catalog.Name{Name: string(st.Name)}, Description: string(st.Description)}
	if err := r.Catalog.Put(ctx, catalog.Database{Header: header}, st.Replace); err != nil {
		return err
	}
	return configureDatabaseCache(ctx, r, string(st.Name), st.Cache)
}

func handleAlterDatabase(_ *Session, st *syntax.AlterDatabase) command {
	return command{name: "ALTER DATABASE", run: bind(alterDatabase, st)}
}

func alterDatabase(ctx context.Context, r *request, st *syntax.AlterDatabase) error {
	database, err := r.Catalog.Database(ctx, string(st.Name))
	if err != nil {
		return err
	}
	if st.Description != "" {
		database.Description = string(st.Description)
		if err := r.Catalog.Put(ctx, database, true); err != nil {
			return err
		}
	}
	return configureDatabaseCache(ctx, r, string(st.Name), st.Cache)
}

// configureDatabaseCache applies the CACHE clause of a database, which may be nil.
func configureDatabaseCache(ctx context.Context, r *request, name string, clause *syntax.DatabaseCache) error {
	if clause == nil {
		return nil
	}
	database, err := r.Catalog.Database(ctx, name)
	if err != nil {
		return err
	}
	database.Cache, err = r.definer().DatabaseCache(name, clause)
	if err != nil {
		return err
	}
	store := database.Cache.DataSource
	if store != nil && *store != catalog.DenodoCache {
		// An export may define the data source later.
		_, err := findEntry(ctx, r.Catalog, dataSourceRef(*store), "JDBC")
		if errors.Is(err, catalog.ErrNotFound) {
			r.sink.Notice(err.Error() + "; the caches of " + name + " cannot be used until it does")
		}
	}
	return r.caches().Redefine(ctx, catalog.DatabaseRef(name), func() error { return r.Catalog.Put(ctx, database, true) })
}

func handleCreateFolder(s *Session, st *syntax.CreateFolder) command {
	return command{name: "CREATE FOLDER", needs: usersWith(auth.Write.OnDatabase(s.database)), run: bind(createFolder, st)}
}

func createFolder(ctx context.Context, r *request, st *syntax.CreateFolder) error {
	path := define.FolderPath(st.Path)
	if path == "" {
		return errors.New("a folder needs a name, as in '/sources'")
	}
	folder := catalog.NewFolder(r.database, path)
	folder.Description = string(st.Description)
	return r.Catalog.Put(ctx, folder, st.Replace)
}
