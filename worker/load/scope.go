package load

import (
	"context"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/pipeline"
)

// Scope opens sources for one load, however deep in a query they lie. Through it
// the load learns which files it reads, and lends its own connections to a source
// in its target's database, so that it never waits for itself.
type Scope struct {
	runtime *Runtime
	// reservation is nil unless the load's target is behind a connection limit.
	reservation *reservation
	// inputs is nil unless the load may be rerun.
	inputs inputWatcher
}

// Unscoped opens sources that no load reads, such as one that is only described.
func (r *Runtime) Unscoped() Scope { return Scope{runtime: r} }

type scopeKey struct{}

// ScopeOf returns the scope of the load that a context belongs to.
func (r *Runtime) ScopeOf(ctx context.Context) Scope {
	scope, _ := ctx.Value(scopeKey{}).(Scope)
	scope.runtime = r
	return scope
}

// connect is Runtime.Connect for a database whose uses count towards this scope's load.
func (s Scope) connect(ctx context.Context, c Connection) (adapters.Database, error) {
	database, err := s.runtime.Connect(ctx, c)
	if pooled, isPooled := database.(pooledDatabase); isPooled {
		pooled.reservation = s.reservation
		return pooled, nil
	}
	return database, err
}

// OpenRelation opens a table or a query as a source. Overrides are the statement's property values.
func (s Scope) OpenRelation(
	ctx context.Context, c Connection, from adapters.Relation, overrides map[string]string,
) (pipeline.Source, error) {
	database, err := s.connect(ctx, c)
	if err != nil {
		return nil, err
	}
	settings, err := s.runtime.ConnectionSettings(c, overrides)
	if err != nil {
		return nil, err
	}
	source, err := database.Read(ctx, from, settings)
	if err != nil {
		return nil, c.blame(err)
	}
	return source, nil
}
