package exec

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/query"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/load"
)

// environment gives the query planner what it needs to run a query.
func (rd reader) environment() query.Environment {
	r := rd.request
	return query.Environment{
		Runtime: r.Runtime, Scope: rd.sources, Overrides: r.overrides, Notice: r.sink.Notice, BadRowHint: r.hints.badRow().VQL,
		Load: rd.move, MovementPlan: movesOf(r, r.database, r.moves), Share: rd.share,
		Engine: func(ctx context.Context) (*load.Connection, error) { return queryEngine(ctx, r) },
	}
}

func movesOf(r *request, database string, given []syntax.Move) query.MovementPlan {
	// A dry run writes to nobody else's database.
	if r.dryRun {
		return nil
	}
	moves := query.MovementPlan{}
	for _, move := range given {
		var to query.Destination
		if move.To != nil {
			to = func(ctx context.Context) (load.Connection, error) {
				return r.finder().Connection(ctx, catalog.DataSourceIn(database, *move.To))
			}
		}
		moves[catalog.NameIn(database, move.View).String()] = to
	}
	return moves
}

// queryEngine returns the database that runs a query over several sources, or nil for the embedded one.
func queryEngine(ctx context.Context, r *request) (*load.Connection, error) {
	settings, err := r.Runtime.Settings("", nil, r.overrides)
	if err != nil {
		return nil, err
	}
	name := properties.QueryEngine.Of(settings)
	if strings.EqualFold(name, load.EmbeddedName) || r.dryRun {
		return nil, nil
	}
	endpoint, err := typedDataSource(ctx, r.Session, name)
	if err == nil && endpoint.Connection == nil {
		err = fmt.Errorf("data source %s is files", name)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", properties.QueryEngine.Key, err)
	}
	return endpoint.Connection, nil
}

// move fills a scratch table. The statement's values that are about its target
// and its own record do not apply.
func (rd reader) move(ctx context.Context, spec load.Spec) error {
	r := rd.request
	spec.User, spec.Trigger, spec.Sign = r.user.Name(), r.trigger, r.sign
	spec.Overrides = maps.Clone(r.overrides)
	for _, key := range []string{
		properties.ExecutionID.Key, properties.DryRun.Key, properties.RejectFile.Key, properties.PartitionBy.Key,
		properties.MaxRows.Key, properties.MinRows.Key, properties.SplitColumn.Key,
	} {
		delete(spec.Overrides, key)
	}
	// A query that only looks at rows for its statement has no ledger open.
	if rd.ledger.IsOpen() {
		spec.Ledger, spec.Feeds = rd.ledger, true
	}
	_, err := r.Runtime.Run(ctx, spec)
	return err
}
