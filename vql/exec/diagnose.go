package exec

import (
	"context"
	"errors"
	"fmt"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/exec/privacy"
	"github.com/vqload/vqload/vql/query"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

// diagnose looks for a mistake in a failed statement that is safe to show. It binds
// the statement against nothing but the columns of the views that it names.
func diagnose(ctx context.Context, r *request) privacy.Diagnosis {
	switch {
	case ctx.Err() != nil:
		return privacy.Diagnosis{}
	case r.command.diagnose != nil:
		return r.command.diagnose(ctx, r)
	}
	_, found := diagnoseQuery(ctx, r, r.command.query)
	return found
}

// diagnoseQuery also returns the columns of a query that is sound.
func diagnoseQuery(ctx context.Context, r *request, q ownQuery) (column.Schema, privacy.Diagnosis) {
	if q.Query == nil {
		return nil, privacy.Diagnosis{}
	}
	views := &columnsOnly{queryCatalog: queryCatalog{reader: r.reader().withoutLoads(), database: q.database}}
	prepared, err := query.Prepare(ctx, q.Query, views)
	switch {
	case views.failed:
		return nil, privacy.Diagnosis{}
	case err != nil:
		return nil, privacy.Diagnosis{Mistake: err}
	}
	return prepared.Schema(), privacy.Diagnosis{IsSound: true}
}

// diagnoseView is command.diagnose for a statement that binds a view's stored query.
func diagnoseView(name catalog.Name) func(context.Context, *request) privacy.Diagnosis {
	return func(ctx context.Context, r *request) privacy.Diagnosis {
		return privacy.Diagnosis{Mistake: mistakeInOwnView(ctx, r, name)}
	}
}

// mistakeInOwnView finds nothing in another user's view, whose query is not for this user to see.
func mistakeInOwnView(ctx context.Context, r *request, name catalog.Name) error {
	view, isOwn := ownView(ctx, r, name)
	if !isOwn {
		return nil
	}
	stored, err := syntax.ParseQuery(view.Query)
	if err != nil {
		return err
	}
	_, found := diagnoseQuery(ctx, r, ownQuery{stored.Query, name.Database})
	if found.Mistake != nil {
		return fmt.Errorf("view %s: %w", name, found.Mistake)
	}
	return nil
}

// columnsOnly is a catalog whose views have no definitions and no rows.
type columnsOnly struct {
	queryCatalog
	// failed says that a view which exists could not tell its columns.
	failed bool
}

func (c *columnsOnly) View(ctx context.Context, ref syntax.Ref, _ []syntax.Expr) (query.Input, error) {
	in, err := c.queryCatalog.View(ctx, ref, nil)
	if err != nil {
		c.failed = !errors.Is(err, catalog.ErrNotFound)
		return in, err
	}
	columns, err := in.Columns(ctx)
	if err != nil {
		if err := mistakeInOwnView(ctx, c.reader.request, catalog.NameIn(c.database, ref)); err != nil {
			return query.Input{}, err
		}
	}
	c.failed = err != nil
	return query.Input{Name: in.Name, Columns: func(context.Context) (column.Schema, error) { return columns, nil }}, err
}
