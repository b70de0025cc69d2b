package exec

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/vql/query"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// authorReader reads a query that the session's user is about to store.
func authorReader(ctx context.Context, r *request) reader {
	rd := r.reader()
	if r.isAdministrator(ctx) {
		rd.rights = importerRights{}
	}
	return rd
}

// adoptQuery checks a query that a view is to store, and records in the view its
// owner and what it reads. It returns the query's columns.
func adoptQuery(ctx context.Context, rd reader, view *catalog.View, q *syntax.Query) (column.Schema, error) {
	r := rd.request
	view.Owner = &catalog.Owner{ID: auth.IDOf(r.user), Name: r.user.Name()}
	rd.findCache = cachedIfReachable
	views := &definitionCatalog{queryCatalog{reader: rd.withoutLoads(), database: view.Name.Database}}
	prepared, err := query.Prepare(ctx, q, views)
	if err != nil {
		return nil, err
	}
	if err := checkViewDepth(r, prepared); err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, name := range prepared.Schema().Names() {
		if seen[name] {
			return nil, fmt.Errorf("view %s would have two columns named %s; rename one with AS", view.Name, name)
		}
		seen[name] = true
	}
	// The catalog refuses a cycle too, but only after a summary's table is loaded.
	above, err := r.Catalog.Downstream(ctx, catalog.RefOf(*view))
	for _, read := range views.named {
		if read == view.Name || slices.ContainsFunc(above, func(e catalog.Entry) bool { return e.Name == read }) {
			return nil, catalog.CycleError(view.Name, read)
		}
		if !slices.Contains(view.Reads, read) {
			view.Reads = append(view.Reads, read)
		}
	}
	return prepared.Schema(), err
}

// adoptQueryText is adoptQuery for a query in a string. It returns the text to store, and the query.
func adoptQueryText(ctx context.Context, r *request, view *catalog.View, text string) (string, *syntax.Query, error) {
	parsed, err := syntax.ParseQuery(text)
	if err != nil {
		// The place is within the string, so the error must not pass for the statement's.
		message := "the query in quotes, " + err.Error()
		_, isUnsupported := errors.AsType[syntax.Unsupported](err)
		if isUnsupported {
			return "", nil, syntax.Unsupported(message)
		}
		return "", nil, errors.New(message)
	}
	if err := refuseOptions("a stored query", parsed.Context, parsed.Query); err != nil {
		return "", nil, err
	}
	_, err = adoptQuery(ctx, authorReader(ctx, r), view, parsed.Query)
	return parsed.Query.String(), parsed.Query, err
}

// cachedIfReachable is reader.findCache for a definition. That can do without a
// cache, whose data source may still lack its password.
func cachedIfReachable(rd reader, ctx context.Context, name catalog.Name, conditions []syntax.Expr) (*lineage.Location, error) {
	at, _ := rd.cached(ctx, name, conditions)
	return at, nil
}

// definitionCatalog is the catalog as a query that is to be stored sees it.
type definitionCatalog struct{ queryCatalog }

func (c *definitionCatalog) Call(ctx context.Context, ref syntax.Ref, args, where []syntax.Expr) (query.Input, []syntax.Expr, error) {
	p, err := findProcedure(ctx, c.reader, string(ref.Name))
	if err != nil {
		return query.Input{}, nil, err
	}
	if p.changes {
		return query.Input{}, nil, fmt.Errorf("a view cannot call %s, which changes things", p.name)
	}
	return p.call(c.reader, args, where)
}

// checkViewDepth refuses the query of a new view that stands on too many others.
func checkViewDepth(r *request, q *query.Query) error {
	settings, err := r.Runtime.Settings("", nil, nil)
	if err != nil {
		return err
	}
	most := properties.MaxViewDepth.Of(settings)
	if q.ViewDepth() <= most {
		return nil
	}
	return worker.Errorf(worker.CodeLimit, "the view would be built on more than the limit of %d levels of views", most).
		WithHint("make one of them a summary, or raise '%s'", properties.MaxViewDepth.Key)
}
