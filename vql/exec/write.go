package exec

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/load"
)

// plannedLoad is a load that a statement asks for.
type plannedLoad struct {
	load.Spec
	// bind is as in cache.Statement.Write.
	bind func(context.Context) error
}

// write is the one way for a statement's rows into a table or a file.
func write(ctx context.Context, r *request, planned plannedLoad) (history.Record, error) {
	record, err := r.caches().Write(ctx, planned.Spec, planned.bind)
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
func runLoad(ctx context.Context, r *request, spec load.Spec) (history.Record, error) {
	spec.User, spec.Overrides, spec.Observer = r.user.Name(), r.overrides, r.sink
	spec.Trigger, spec.Sign = cmp.Or(spec.Trigger, r.trigger), r.sign
	record, err := r.Runtime.Run(sharingIn(ctx, r, spec), spec)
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
