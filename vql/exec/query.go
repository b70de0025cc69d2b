package exec

import (
	"context"
	"errors"
	"fmt"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/cache"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

func (x *execution) openQuery(ctx context.Context, database string, q *syntax.Query) (pipeline.Source, error) {
	prepared, _, err := x.prepareQuery(ctx, database, q)
	if err != nil {
		return nil, err
	}
	return prepared.Open(ctx, x.environment(ctx))
}

// check returns a query's columns, and the views that it names.
func (x *execution) check(ctx context.Context, database string, q *syntax.Query) (column.Schema, []catalog.Name, error) {
	prepared, reads, err := x.prepareQuery(cache.WithoutLoads(ctx), database, q)
	if err != nil {
		return nil, nil, err
	}
	return prepared.Schema(), reads, nil
}

func (x *execution) selectRows(ctx context.Context, s *syntax.Select) (err error) {
	if _, given := x.overrides[properties.Timeout.Key]; given {
		var settings *properties.Settings
		settings, err = x.settingsWith(properties.Timeout.Key)
		if err != nil {
			return err
		}
		var cancel context.CancelFunc
		ctx, cancel = pipeline.WithTimeout(ctx, settings)
		defer cancel()
		defer func() {
			// Only the cause names the limit.
			if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
				err = context.Cause(ctx)
			}
		}()
	}
	reader := x.withLedger()
	prepared, _, err := reader.prepareQuery(ctx, x.database, s.Query)
	if err != nil {
		return err
	}
	if x.describing {
		return x.sink.Columns(prepared.Schema())
	}
	open := func(ctx context.Context) (pipeline.Source, error) {
		env := reader.environment(ctx)
		env.Shown = true
		return prepared.Open(ctx, env)
	}
	source, rejected, err := x.Runtime.OpenShown(ctx, load.Spec{Open: open, Overrides: x.overrides, Ledger: reader.ledger, Observer: x.sink})
	if err == nil {
		x.outcome.Rejected += rejected
		err = x.emit(ctx, source)
	}
	return x.withRowHint(err)
}

// withLedger returns the execution for one query, whose moves share a ledger.
func (x *execution) withLedger() *execution {
	reader := *x
	reader.ledger = &pipeline.Ledger{}
	return &reader
}

// loadFrom starts the description of a load from a query.
func (x *execution) loadFrom(operation, database string, q *syntax.Query) loading {
	reader := x.withLedger()
	open := func(ctx context.Context) (pipeline.Source, error) { return reader.openQuery(ctx, database, q) }
	return loading{load.Spec{Operation: operation, From: q.String(), Open: open, Ledger: reader.ledger}, func(ctx context.Context) error {
		_, _, err := x.prepareQuery(ctx, database, q)
		return err
	}}
}

// columnsOf returns the columns of any view.
func (x *execution) columnsOf(ctx context.Context, name catalog.Name) (column.Schema, error) {
	r, err := x.resolve(ctx, name)
	if err != nil {
		return nil, err
	}
	return r.Columns(ctx)
}

func (x *execution) explain(ctx context.Context, s *syntax.Explain) (err error) {
	reader, database := x, x.database
	var q *syntax.Query
	var run loading
	switch inner := s.Inner.Statement.(type) {
	case *syntax.Select:
		q = inner.Query
	case *syntax.Insert:
		q = inner.Query
		run, err = x.insertLoad(ctx, inner)
	case *syntax.CreateRemoteTable:
		q = inner.Query
		run, err = x.remoteTableLoad(ctx, inner)
	case *syntax.Refresh:
		var view catalog.View
		view, err = x.Catalog.View(ctx, x.name(inner.Name))
		reader, database = x.asDefiner(), view.Name.Database
		if err == nil && !hasOwnTable(view) && view.Cache.Mode != catalog.CacheOff {
			q, reader.caching.Off = syntax.SelectAll(view.Name.InVQL()), true
		} else if err == nil {
			run, q, err = x.refreshLoad(ctx, view)
		}
	default:
		return errors.New("EXPLAIN takes SELECT, INSERT, CREATE REMOTE TABLE or REFRESH")
	}
	var steps []string
	if _, isSelect := s.Inner.Statement.(*syntax.Select); err == nil && q != nil {
		steps, err = reader.stepsOf(ctx, database, q, isSelect)
	}
	if err != nil {
		return err
	}
	if into := run.Into; into.Connection != nil {
		steps = append(steps, fmt.Sprintf("load table %s in data source %s (%s)", into.Table, into.Connection.Name, run.Mode))
	}
	return x.emitScript(ctx, steps)
}

func (x *execution) stepsOf(ctx context.Context, database string, q *syntax.Query, shown bool) ([]string, error) {
	prepared, _, err := x.prepareQuery(ctx, database, q)
	if err != nil {
		return nil, err
	}
	env := x.environment(ctx)
	env.Shown = shown
	return prepared.Explain(ctx, env)
}
