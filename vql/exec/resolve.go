package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/vql/query"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// names is the catalog as one query sees it.
type names struct {
	x        *execution
	database string
	// reads are the views that the query has named.
	reads []catalog.Name
}

func (n *names) View(ctx context.Context, ref syntax.Ref, where []syntax.Expr) (query.Input, error) {
	name := catalog.NameIn(n.database, ref)
	if !slices.Contains(n.reads, name) {
		n.reads = append(n.reads, name)
	}
	if !n.x.trusted {
		if err := n.x.demand(ctx, Need{Read, name}); err != nil {
			return query.Input{}, err
		}
	}
	in, err := n.x.resolve(ctx, name, where...)
	in.Name = name.String()
	if errors.Is(err, catalog.ErrNotFound) && !n.x.trusted {
		err = n.x.suggestView(ctx, name, err)
	}
	return in, err
}

// suggestView adds to an error what a view that does not exist may be meant for.
func (x *execution) suggestView(ctx context.Context, name catalog.Name, missing error) error {
	if _, err := x.Catalog.View(ctx, name); err == nil {
		return missing
	}
	isSource := func(name syntax.Name) bool {
		_, err := x.Catalog.Entry(ctx, catalog.Ref{Kind: catalog.KindDataSource, Name: catalog.DataSourceIn(x.database, syntax.Ref{Name: name})})
		return err == nil && IsAdministrator(ctx, x.user)
	}
	switch typed := name.InVQL(); {
	case isSource(typed.Database):
		return fmt.Errorf("%w; %s is a data source, whose table needs a view: CREATE TABLE %s FROM %[2]s", missing, typed.Database.Quoted(), typed.Name.Quoted())
	case isSource(typed.Name):
		return fmt.Errorf("%w; %s is a data source, which needs a view: CREATE TABLE name FROM %[2]s", missing, typed.Name.Quoted())
	}
	// The hint is worth no error of its own.
	views, _ := x.Catalog.List(ctx, catalog.KindView, name.Database)
	for _, view := range views {
		const slips = 2
		near := levenshtein.ComputeDistance(strings.ToLower(name.Name), strings.ToLower(view.Name.Name)) <= min(slips, len(name.Name)/3)
		if near && x.demand(ctx, Need{Read, view.Name}) == nil {
			return fmt.Errorf("%w; did you mean %s?", missing, syntax.Name(view.Name.Name).Quoted())
		}
	}
	return fmt.Errorf("%w; LIST VIEWS ALL names those that do", missing)
}

func (n *names) Call(ctx context.Context, ref syntax.Ref, args, where []syntax.Expr) (query.Input, []syntax.Expr, error) {
	return n.x.call(ctx, string(ref.Name), args, where)
}

// resolve is the one way from a view's name to its rows. It may leave out
// those that fail one of the reader's conditions.
func (x *execution) resolve(ctx context.Context, name catalog.Name, conditions ...syntax.Expr) (query.Input, error) {
	// A cache has names of its own, which the catalog lacks.
	view, missing := x.Catalog.View(ctx, name)
	if missing == nil {
		if err := cmp.Or(x.checkRead(ctx, view), view.Usable()); err != nil {
			return query.Input{}, err
		}
	}
	// A definition can do without the cache, whose store may still lack its password.
	if at, isCached, err := x.caches().Cached(ctx, name, conditions); isCached || err != nil && !x.defining {
		return x.rowsAt(at, "the cache of "+name.String()), err
	}
	if missing != nil {
		return query.Input{}, missing
	}
	if view.Class == catalog.Derived {
		stored, err := syntax.ParseQuery(view.Query)
		if err != nil {
			return query.Input{}, err
		}
		definer := x.asDefiner()
		definer.owner = view.Owner
		return definer.derived(name, stored), nil
	}
	at, err := x.Locate(ctx, view)
	in := x.rowsAt(at, name.String())
	in.TrimsText, in.ZoneInDoubt = x.TrimsText(ctx, at), at.IsZoneInDoubt()
	return in, err
}

// originError is a file or a table that cannot tell its columns now. That can
// pass with nothing mended in vqload: a server may start, or a file arrive.
type originError struct{ error }

func (e originError) Unwrap() error { return e.error }

func (x *execution) rowsAt(at lineage.Location, what string) query.Input {
	return query.Input{
		Columns: func(ctx context.Context) (column.Schema, error) {
			columns, err := x.StoredColumns(ctx, at, x.overrides)
			if err != nil {
				x.noteOpened()
				return nil, originError{err}
			}
			return columns, nil
		},
		Open: func(ctx context.Context) (pipeline.Source, error) {
			x.noteOpened()
			return x.Open(ctx, at, x.overrides)
		},
		Steps: []string{fmt.Sprintf("read %s from data source %s", what, at.DataSource)},
		Stored: func(ctx context.Context) (*query.Stored, error) {
			x.noteOpened()
			return x.storedAt(ctx, at)
		},
	}
}

// derived returns the rows of a view's own query.
func (x *execution) derived(name catalog.Name, stored *syntax.Select) query.Input {
	q := stored.Query
	return query.Input{
		Inline: &query.Definition{Query: q, Catalog: &names{x: x, database: name.Database}, MovementPlan: x.movesOf(name.Database, stored.Context.Moves)},
		Open:   func(ctx context.Context) (pipeline.Source, error) { return x.openQuery(ctx, name.Database, q) },
		Columns: func(ctx context.Context) (column.Schema, error) {
			columns, _, err := x.check(ctx, name.Database, q)
			if err != nil {
				return nil, fmt.Errorf("view %s: %w", name, err)
			}
			return columns, nil
		},
	}
}

// asDefiner reads a stored query, whose views its users need not be allowed.
// Its owner must be, which checkOwner has seen to.
func (x *execution) asDefiner() *execution {
	definer := *x
	definer.trusted = true
	return &definer
}
