package exec

import (
	"context"

	"github.com/vqload/vqload/vql/cache"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/vql/query"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

// A reader binds and opens queries for a request. It is a value: a query that is
// read with other rights, or for another load, gets a copy.
type reader struct {
	request *request
	rights  rights
	// findCache returns where a view's rows are cached, or nil.
	findCache func(reader, context.Context, catalog.Name, []syntax.Expr) (*lineage.Location, error)
	readScopes
	// ledger accounts for the bad rows of the inputs that a query moves. It is nil until rows are read.
	ledger *pipeline.Ledger
}

// readScopes tie a query to the load that takes its rows, if there is one.
type readScopes struct {
	// sources opens the files and tables.
	sources load.Scope
	caches  cache.Scope
	// share is nil unless the load shares subqueries with others.
	share *query.Share
}

// outsideLoad returns the scopes of a query whose rows no load takes.
func (r *request) outsideLoad(caches cache.Scope) readScopes {
	return readScopes{sources: r.Runtime.Unscoped(), caches: caches}
}

// reader reads with the rights of the session's user.
func (r *request) reader() reader {
	return reader{request: r, rights: callerRights{}, findCache: reader.cached, readScopes: r.outsideLoad(r.scope)}
}

func (rd reader) in(scopes readScopes) reader {
	rd.readScopes = scopes
	return rd
}

// withoutLoads uses the caches as they are, and loads none.
func (rd reader) withoutLoads() reader {
	rd.caches = cache.Scope{}
	return rd
}

// asOwner reads a stored query. The owner may be nil, as in ownerRights.
func (rd reader) asOwner(owner *catalog.Owner) reader {
	rd.rights = ownerRights{owner}
	return rd
}

// prepare binds a query, and returns the views that it names.
func (rd reader) prepare(ctx context.Context, database string, q *syntax.Query) (*query.Query, []catalog.Name, error) {
	views := &queryCatalog{reader: rd, database: database}
	prepared, err := query.Prepare(ctx, q, views)
	return prepared, views.named, err
}

// check returns a query's columns, and the views that it names. It loads no cache.
func (rd reader) check(ctx context.Context, database string, q *syntax.Query) (column.Schema, []catalog.Name, error) {
	prepared, named, err := rd.withoutLoads().prepare(ctx, database, q)
	if err != nil {
		return nil, nil, err
	}
	return prepared.Schema(), named, nil
}

func (rd reader) open(ctx context.Context, database string, q *syntax.Query) (pipeline.Source, error) {
	prepared, _, err := rd.prepare(ctx, database, q)
	if err != nil {
		return nil, err
	}
	return prepared.Open(ctx, rd.environment())
}

// loadFrom starts the description of a load from a query.
func (rd reader) loadFrom(operation, database string, q *syntax.Query) plannedLoad {
	planned := plannedLoad{Spec: load.Spec{Operation: operation, From: q.String(), Ledger: &pipeline.Ledger{}}}
	planned.bind = func(ctx context.Context, scopes readScopes) error {
		_, _, err := rd.in(scopes).prepare(ctx, database, q)
		return err
	}
	planned.open = func(ctx context.Context, scopes readScopes) (pipeline.Source, error) {
		loading := rd.in(scopes)
		loading.ledger = planned.Ledger
		return loading.open(ctx, database, q)
	}
	return planned
}

// columnsOf returns the columns of any view.
func (rd reader) columnsOf(ctx context.Context, name catalog.Name) (column.Schema, error) {
	in, err := rd.resolve(ctx, name, nil)
	if err != nil {
		return nil, err
	}
	return in.Columns(ctx)
}

// storedColumns returns the columns of a file or a table, outside any load.
func storedColumns(ctx context.Context, r *request, origin catalog.Origin, view catalog.View) (column.Schema, error) {
	return r.finder().ColumnsAt(ctx, r.Runtime.Unscoped(), lineage.Location{Origin: origin, View: view}, r.overrides)
}
