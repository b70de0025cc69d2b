package exec

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/vql/query"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/load"
)

// prepareQuery binds a query, and returns the views that it names.
func (x *execution) prepareQuery(ctx context.Context, database string, q *syntax.Query) (*query.Query, []catalog.Name, error) {
	seen := &names{x: x, database: database}
	prepared, err := query.Prepare(ctx, q, seen)
	if err == nil && x.defining {
		err = x.checkViewDepth(prepared)
	}
	return prepared, seen.reads, err
}

func (x *execution) environment(ctx context.Context) query.Environment {
	return query.Environment{
		Scope:   x.Runtime.ScopeOf(ctx),
		Runtime: x.Runtime, Overrides: x.overrides, Load: x.move, Notice: x.sink.Notice, Engine: x.queryEngine,
		MovementPlan: x.movesOf(x.database, x.moves), Share: shareOf(ctx), BadRowHint: x.rowHint().VQL,
	}
}

func (x *execution) movesOf(database string, given []syntax.Move) query.MovementPlan {
	// A dry run writes to nobody else's database.
	if x.dryRun {
		return nil
	}
	moves := query.MovementPlan{}
	for _, move := range given {
		var to query.Destination
		if move.To != nil {
			to = func(ctx context.Context) (load.Connection, error) {
				return x.Connection(ctx, catalog.DataSourceIn(database, *move.To))
			}
		}
		moves[catalog.NameIn(database, move.View).String()] = to
	}
	return moves
}

func (x *execution) queryEngine(ctx context.Context) (*load.Connection, error) {
	settings, err := x.Runtime.Settings("", nil, x.overrides)
	if err != nil {
		return nil, err
	}
	name := properties.QueryEngine.Of(settings)
	if strings.EqualFold(name, load.EmbeddedName) || x.dryRun {
		return nil, nil
	}
	endpoint, err := x.DataSource(ctx, name)
	if err == nil && endpoint.Connection == nil {
		err = fmt.Errorf("data source %s is files", name)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", properties.QueryEngine.Key, err)
	}
	return endpoint.Connection, nil
}

// move fills a scratch table. Of the statement's values, those that are about
// its target and its own record do not apply.
func (x *execution) move(ctx context.Context, spec load.Spec) error {
	spec.User, spec.Trigger, spec.Overrides = x.user.Name(), x.trigger, maps.Clone(x.overrides)
	for _, key := range []string{
		properties.ExecutionID.Key, properties.DryRun.Key, properties.RejectFile.Key, properties.PartitionBy.Key,
		properties.MaxRows.Key, properties.MinRows.Key, properties.SplitColumn.Key,
	} {
		delete(spec.Overrides, key)
	}
	spec.Sign = x.sign
	// A query that only looks at rows for its statement has no ledger open.
	if x.ledger.IsOpen() {
		spec.Ledger, spec.Feeds = x.ledger, true
	}
	_, err := x.Runtime.Run(ctx, spec)
	return err
}

// storedAt tells the planner which table holds a base view's rows.
func (x *execution) storedAt(ctx context.Context, at lineage.Location) (*query.Stored, error) {
	endpoint, err := x.Endpoint(ctx, at.DataSource)
	if err != nil || endpoint.Connection == nil {
		return nil, err
	}
	return &query.Stored{Connection: *endpoint.Connection, Relation: at.Relation(), Sources: at.Sources}, nil
}
