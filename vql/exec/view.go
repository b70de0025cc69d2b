package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/exec/define"
	"github.com/vqload/vqload/vql/syntax"
)

func handleCreateView(s *Session, st *syntax.CreateView) command {
	name := s.name(st.Name)
	// Its CONTEXT is a part of the definition, so the command has no options.
	return command{
		name: "CREATE VIEW", needs: viewCreators(name), query: ownQuery{st.Query, name.Database},
		run: creating(viewRef(name), st.Creation, bind(createView, st)),
	}
}

func viewCreators(view catalog.Name) access { return usersWith(auth.Write.OnDatabase(view.Database)) }

func createView(ctx context.Context, r *request, st *syntax.CreateView) error {
	if len(st.Parameters) > 0 {
		return syntax.Lacks("views with USING PARAMETERS; filter in the query that reads the view")
	}
	if err := refuseOptions("a view", st.Context, st.Query); err != nil {
		return err
	}
	view := catalog.View{Header: r.definer().Header(st.Name, catalog.Derived, st.Labels), Query: st.Query.String()}
	old, err := viewToReplace(ctx, r, view.Name, st.Replace)
	if err != nil {
		return err
	}
	if old.Class != "" && old.Class != catalog.Derived {
		// Whoever may not define a base view may not replace one either.
		if err := auth.RequireAdministrator(ctx, r.user); err != nil {
			return err
		}
	}
	columns, err := adoptQuery(ctx, authorReader(ctx, r), &view, st.Query)
	if err != nil {
		return err
	}
	view.PrimaryKey, err = define.Key(st.PrimaryKey, columns)
	if err != nil {
		return err
	}
	if len(st.Context.Moves) > 0 {
		// Moving a view makes a table in a data source.
		if err := auth.RequireAdministrator(ctx, r.user); err != nil {
			return err
		}
		view.Query = define.SpellWithMoves(st.Query, st.Context.Moves)
	}
	return r.Catalog.Put(ctx, view, st.Replace)
}

// viewToReplace refuses a name that is taken, unless its view is to be replaced. It returns that view, if any.
func viewToReplace(ctx context.Context, r *request, name catalog.Name, replace bool) (catalog.View, error) {
	if _, err := r.Catalog.Database(ctx, name.Database); err != nil {
		return catalog.View{}, err
	}
	old, err := r.Catalog.View(ctx, name)
	switch {
	case errors.Is(err, catalog.ErrNotFound):
		return old, nil
	case err == nil && !replace:
		return old, fmt.Errorf("view %s %w; CREATE OR REPLACE replaces it", name, catalog.ErrExists)
	}
	return old, err
}

func handleAlterView(s *Session, st *syntax.AlterView) command {
	name := s.name(st.Name)
	c := command{name: "ALTER VIEW", run: redefining(viewRef(name), bind(alterView, st))}
	// A search method would let the view show any table of a data source.
	if len(st.SearchMethods) == 0 {
		c.needs = usersWith(auth.Write.On(name))
	}
	return c
}

func alterView(ctx context.Context, r *request, st *syntax.AlterView) error {
	view, err := r.Catalog.View(ctx, r.name(st.Name))
	if err != nil {
		return err
	}
	if len(st.SearchMethods) > 0 && view.Class == catalog.Derived {
		return fmt.Errorf("view %s is derived, and has no search method", view.Name)
	}
	if st.Locale != "" && view.Class != catalog.Base {
		return fmt.Errorf("view %s is no base view; give 'i18n' in the CONTEXT of its query", view.Name)
	}
	if err := errors.Join(refuseOptions("ALTER VIEW", st.Context, nil), placeOnWrapper(ctx, r, &view, st.SearchMethods)); err != nil {
		return err
	}
	if err := invalidate(ctx, r, view, st.Cache); err != nil {
		return err
	}
	return r.Catalog.UpdateView(ctx, view.Name, func(stored *catalog.View) error {
		if len(st.SearchMethods) > 0 {
			stored.Wrapper, stored.Origin = view.Wrapper, nil
		}
		if st.Folder != "" {
			stored.Folder = define.FolderPath(st.Folder)
		}
		stored.Locale = cmp.Or(define.Locale(st.Locale, st.SearchMethods), stored.Locale)
		stored.Description = cmp.Or(string(st.Description), stored.Description)
		return r.definer().Cache(stored, st.Storage)
	})
}
