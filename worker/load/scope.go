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
	reservation *claim
	// inputs is nil unless the load may be rerun.
	inputs inputWatcher
}

// Unscoped opens sources that no load reads, such as one that is only described.
func (r *Runtime) Unscoped() Scope { return Scope{runtime: r} }

// ScopeOf returns the scope of the load that a context belongs to.
func (r *Runtime) ScopeOf(ctx context.Context) Scope {
	watcher, _ := ctx.Value(inputWatcherKey{}).(inputWatcher)
	return Scope{r, claimOf(ctx), watcher}
}

func (s Scope) enter(ctx context.Context) context.Context {
	return watchInputs(context.WithValue(ctx, claimKey{}, s.reservation), s.inputs)
}

// OpenFiles opens files as a source. Overrides are the statement's property values.
func (s Scope) OpenFiles(ctx context.Context, f Files, overrides map[string]string) (pipeline.Source, error) {
	return s.runtime.OpenFiles(s.enter(ctx), f, overrides)
}

// OpenRelation opens a table or a query as a source. Overrides are the statement's property values.
func (s Scope) OpenRelation(
	ctx context.Context, c Connection, from adapters.Relation, overrides map[string]string,
) (pipeline.Source, error) {
	return s.runtime.OpenRelation(s.enter(ctx), c, from, overrides)
}

// Scratch is as in Runtime.
func (s Scope) Scratch(ctx context.Context, c Connection) (table adapters.TableName, drop func() error, err error) {
	return s.runtime.Scratch(s.enter(ctx), c)
}
