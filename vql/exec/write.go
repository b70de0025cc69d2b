package exec

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/cache"
	"github.com/vqload/vqload/vql/query"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

// plannedLoad is a load that a statement asks for.
type plannedLoad struct {
	load.Spec
	// open stands in for Spec.Open until the load runs, since its scopes are known only then.
	open opener
	// bind looks up the views that the load reads. It is nil if there are none.
	bind func(context.Context, readScopes) error
}

// specIn returns the load with its query tied to a scope of the cache, and to the statement's sharing.
func (p plannedLoad) specIn(r *request, scope cache.Scope) load.Spec {
	var share *query.Share
	if r.sharing != nil && !r.dryRun {
		share = &query.Share{Sharing: r.sharing, Into: p.Into.Connection, AsOf: scope.NoteRead}
	}
	p.Open = func(ctx context.Context) (pipeline.Source, error) {
		sources := r.Runtime.ScopeOf(ctx)
		return p.open(ctx, readScopes{sources, scope, share})
	}
	return p.Spec
}

// check binds the load's query, and loads no cache.
func (p plannedLoad) check(ctx context.Context, r *request) error {
	return p.bind(ctx, r.outsideLoad(cache.Scope{}))
}

// write is the one way for a statement's rows into a table or a file.
func write(ctx context.Context, r *request, planned plannedLoad) (history.Record, error) {
	w := cache.Write{Operation: planned.Operation, Into: planned.Into}
	w.Run = func(scope cache.Scope) (history.Record, error) { return runLoad(ctx, r, scope, planned) }
	if planned.bind != nil {
		w.Bind = func(scope cache.Scope) error { return planned.bind(ctx, r.outsideLoad(scope)) }
	}
	record, err := r.caches().Write(ctx, r.scope, w)
	if record.Trace.Published && !record.Earlier && !r.dryRun {
		r.transaction.noteLoad()
	}
	return record, err
}

// writeAndShow is write for a statement whose only result is a dry run's.
func writeAndShow(ctx context.Context, r *request, planned plannedLoad) error {
	record, err := write(ctx, r, planned)
	if err != nil || !r.dryRun {
		return err
	}
	statements := slices.Clone(record.Statements)
	for i := range statements {
		statements[i] += ";"
	}
	return emit(ctx, r, scriptListing(r, statements).source())
}

// runLoad runs a load, and none of the reloads that it sets off. It fills in the
// load's user, property values and observer.
func runLoad(ctx context.Context, r *request, scope cache.Scope, planned plannedLoad) (history.Record, error) {
	spec := planned.specIn(r, scope)
	spec.User, spec.Overrides, spec.Observer = r.user.Name(), r.overrides, r.sink
	spec.Trigger, spec.Sign = cmp.Or(spec.Trigger, r.trigger), r.sign
	record, err := r.Runtime.Run(ctx, spec)
	if record.ID != "" {
		r.sink.Ended(record)
	}
	if worker.HasCode(err, worker.CodeTooFewRows) {
		return record, r.hints.tooFewRows(err)
	}
	if err != nil {
		return record, withRowHint(r, err)
	}
	r.outcome.Rows += record.Written
	r.outcome.Rejected += record.Rejected
	return record, nil
}

// withRowHint adds to a bad row the option that would set it aside.
func withRowHint(r *request, err error) error {
	_, isBadRow := errors.AsType[*column.RowError](err)
	_, isHinted := errors.AsType[hintedRow](err)
	if !isBadRow || isHinted || r.overrides[properties.MaxErrors.Key] != "" {
		return err
	}
	return hintedRow{worker.Advise(err, r.hints.badRow())}
}

// hintedRow is a bad row that has the hint of the load which met it. The loads that wait for that one add none.
type hintedRow struct{ error }

func (e hintedRow) Unwrap() error { return e.error }

// loadHints say how to get past a load's failure.
type loadHints interface {
	badRow() worker.Hint
	tooFewRows(err error) error
}

// statementHints are for a load that a user asked for, and can give options.
type statementHints struct{}

func (statementHints) badRow() worker.Hint {
	return worker.Hintf("to load the good rows and set the bad ones aside, add %s", worker.Option(properties.MaxErrors.Declaration, "N"))
}

func (statementHints) tooFewRows(err error) error { return err }

// reloadHints are for a load that a statement only sets off.
type reloadHints struct{}

func (reloadHints) badRow() worker.Hint {
	return worker.Hintf("a reload takes no CONTEXT, so set the bad rows aside once with REFRESH name %s, "+
		"or in all loads with an administrator's SET '%s' = 'N'; ALTER VIEW name CACHE OFF ends the reloads of a cache",
		worker.Option(properties.MaxErrors.Declaration, "N").VQL, properties.MaxErrors.Key)
}

func (reloadHints) tooFewRows(err error) error {
	return worker.Advise(err, worker.Hintf("a reload takes no CONTEXT, so there give SET '%s' = 'true'", properties.AllowEmpty.Key))
}
