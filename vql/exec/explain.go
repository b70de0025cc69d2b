package exec

import (
	"context"
	"errors"
	"fmt"

	"github.com/vqload/vqload/vql/syntax"
)

func handleExplain(s *Session, st *syntax.Explain) command {
	inner := commandFor(s, st.Inner.Statement)
	c := report("EXPLAIN", inner.needs, func(ctx context.Context, r *request) (*listing, error) {
		if r.caching.Preload {
			return nil, errStrayPreload
		}
		if inner.explain == nil {
			return nil, errors.New("EXPLAIN takes SELECT, INSERT, CREATE REMOTE TABLE or REFRESH")
		}
		steps, err := inner.explain(ctx, r)
		return scriptListing(r, steps), err
	})
	c.authorize, c.options, c.query = inner.authorize, inner.options, inner.query
	return c
}

// explainLoad returns the steps of a load's query, which may be nil, and then that of the load itself.
func explainLoad(ctx context.Context, rd reader, q ownQuery, planned plannedLoad) (steps []string, _ error) {
	if q.Query != nil {
		prepared, _, err := rd.prepare(ctx, q.database, q.Query)
		if err != nil {
			return nil, err
		}
		steps, err = prepared.Explain(ctx, rd.environment())
		if err != nil {
			return nil, err
		}
	}
	into := planned.Into
	if into.Connection != nil {
		steps = append(steps, fmt.Sprintf("load table %s in data source %s (%s)", into.Table, into.Connection.Name, planned.Mode))
	}
	return steps, nil
}

// explainPlanned is command.explain for a load from the statement's own query.
func explainPlanned[S any](plan func(context.Context, *request, S) (plannedLoad, error), st S) explainer {
	return func(ctx context.Context, r *request) ([]string, error) {
		planned, err := plan(ctx, r, st)
		if err != nil {
			return nil, err
		}
		return explainLoad(ctx, r.reader(), r.command.query, planned)
	}
}

type explainer = func(context.Context, *request) ([]string, error)
