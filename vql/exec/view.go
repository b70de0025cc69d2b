package exec

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/exec/define"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

func (x *execution) createView(ctx context.Context, s *syntax.CreateView) error {
	if len(s.Parameters) > 0 {
		return syntax.Lacks("views with USING PARAMETERS; filter in the query that reads the view")
	}
	if err := refuseOptions("a view", s.Context, s.Query); err != nil {
		return err
	}
	view := catalog.View{Header: x.reader().Header(s.Name, catalog.Derived, s.Labels)}
	old, err := x.checkFree(ctx, view.Name, s.Replace)
	if err != nil {
		return err
	}
	if old.Class != "" && old.Class != catalog.Derived {
		// Whoever may not define a base view may not replace one either.
		if err := x.demand(ctx, administer); err != nil {
			return err
		}
	}
	var columns column.Schema
	view.Query, columns, err = x.keepQuery(ctx, &view, s.Query)
	if err != nil {
		return err
	}
	view.PrimaryKey, err = define.Key(s.PrimaryKey, columns)
	if err != nil {
		return err
	}
	if len(s.Context.Moves) > 0 {
		// Moving a view makes a table in a data source.
		if err := x.demand(ctx, administer); err != nil {
			return err
		}
		view.Query = define.SpellWithMoves(s.Query, s.Context.Moves)
	}
	return x.Catalog.Put(ctx, view, s.Replace)
}

// keepQuery checks a query that a view is to store, and notes what it reads.
// It returns the query's text and columns.
func (x *execution) keepQuery(ctx context.Context, view *catalog.View, q *syntax.Query) (string, column.Schema, error) {
	view.Owner = x.asOwner()
	definition := *x
	definition.defining = true
	columns, reads, err := definition.check(ctx, view.Name.Database, q)
	if err != nil {
		return "", nil, err
	}
	seen := map[string]bool{}
	for _, name := range columns.Names() {
		if seen[name] {
			return "", nil, fmt.Errorf("view %s would have two columns named %s; rename one with AS", view.Name, name)
		}
		seen[name] = true
	}
	// The catalog refuses a cycle too, but only after a summary's table is loaded.
	above, err := x.Catalog.Downstream(ctx, catalog.RefOf(*view))
	for _, read := range reads {
		if read == view.Name || slices.ContainsFunc(above, func(e catalog.Entry) bool { return e.Name == read }) {
			return "", nil, catalog.CycleError(view.Name, read)
		}
		if !slices.Contains(view.Reads, read) {
			view.Reads = append(view.Reads, read)
		}
	}
	return q.String(), columns, err
}

// keepQueryText is keepQuery for a query in a string.
func (x *execution) keepQueryText(ctx context.Context, view *catalog.View, text string) (string, *syntax.Query, error) {
	parsed, err := syntax.ParseQuery(text)
	if err != nil {
		// The place is within the string, so the error must not pass for the statement's.
		message := "the query in quotes, " + err.Error()
		if _, unsupported := errors.AsType[syntax.Unsupported](err); unsupported {
			return "", nil, syntax.Unsupported(message)
		}
		return "", nil, errors.New(message)
	}
	if err := refuseOptions("a stored query", parsed.Context, parsed.Query); err != nil {
		return "", nil, err
	}
	text, _, err = x.keepQuery(ctx, view, parsed.Query)
	return text, parsed.Query, err
}
