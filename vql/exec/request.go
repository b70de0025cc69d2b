package exec

import (
	"context"
	"sync/atomic"

	"github.com/vqload/vqload/vql/cache"
	"github.com/vqload/vqload/vql/exec/privacy"
	"github.com/vqload/vqload/vql/query"
	"github.com/vqload/vqload/vql/syntax"
)

// A request is one statement on its way.
type request struct {
	*Session
	command command
	options
	// text is the statement as it was written.
	text string
	// trigger is for the history, as in history.Record.
	trigger string
	// reloadTrigger is the same, but only for a load that another statement causes.
	reloadTrigger string
	hints         loadHints
	// scope is where the statement reads caches. Outside usingCaches it is the zero Scope, which loads none.
	scope cache.Scope
	// sharing is nil unless the statement's loads share subqueries with others.
	sharing *query.Sharing

	sink    Sink
	outcome Outcome
	// guard is nil for an administrator.
	guard *privacy.Guard
	// rejectedByReloads counts the bad rows of the loads that the statement sets off.
	rejectedByReloads *atomic.Int64
}

func newRequest(s *Session, sink Sink) *request {
	return &request{
		Session: s, sink: sink, options: options{overrides: map[string]string{}}, hints: statementHints{},
		rejectedByReloads: new(atomic.Int64),
	}
}

// nested starts a request that this one causes. It has none of this one's options, but the same guard.
func (r *request) nested(sink Sink) *request {
	inner := newRequest(r.Session, sink)
	inner.guard, inner.rejectedByReloads = r.guard, r.rejectedByReloads
	return inner
}

// prepare finds a statement's command, checks that the user may run it now, and reads its options.
func prepare(ctx context.Context, r *request, statement syntax.Statement) error {
	r.command = commandFor(r.Session, statement)
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := r.CheckLogins(ctx); err != nil {
		return err
	}
	if err := r.checkNotLost(r.command.runsWithout); err != nil {
		return err
	}
	if r.transaction.isReadOnly && !r.command.runsInReadOnly {
		return errReadOnly
	}
	if err := r.command.needs.check(ctx, r.login); err != nil {
		return err
	}
	if r.command.authorize != nil {
		if err := r.command.authorize(ctx, r); err != nil {
			return err
		}
	}
	if err := readOptions(ctx, r, r.command.options); err != nil {
		return err
	}
	return checkOwnExecutionID(ctx, r)
}

// inLoadTurn runs a load when the server admits it. The wait comes before any
// lock is taken, so that whoever has a turn never waits for one who has none.
func inLoadTurn(ctx context.Context, r *request, run action) error {
	return inTurn(ctx, r, r.Admit, "loads", run)
}

// inQueryTurn runs a SELECT when the server admits it, which bounds the memory that results hold.
func inQueryTurn(ctx context.Context, r *request, run action) error {
	return inTurn(ctx, r, r.AdmitQuery, "queries", run)
}

func inTurn(ctx context.Context, r *request, admit Admission, others string, run action) error {
	if admit != nil {
		leave, err := admit(ctx, func() { r.sink.Notice("waiting for one of the server's other " + others + " to end") })
		if err != nil {
			return err
		}
		defer leave()
	}
	return run(ctx, r)
}
