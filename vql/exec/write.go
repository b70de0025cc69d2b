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

// loading is a load that a statement asks for.
type loading struct {
	load.Spec
	// bind is as in cache.Statement.Write.
	bind func(context.Context) error
}

// write is the one way for a statement's rows into a table or a file.
func (x *execution) write(ctx context.Context, run loading) (history.Record, error) {
	record, err := x.caches().Write(ctx, run.Spec, run.bind)
	if record.Trace.Published && !record.Earlier && !x.dryRun {
		x.transaction.noteLoad()
	}
	return record, err
}

// writeAlone is write without what that sets off. It fills in the load's user,
// property values and observer.
func (x *execution) writeAlone(ctx context.Context, spec load.Spec) (history.Record, error) {
	spec.User, spec.Overrides, spec.Observer = x.user.Name(), x.overrides, x.sink
	spec.Trigger, spec.Sign = cmp.Or(spec.Trigger, x.trigger), x.sign
	record, err := x.Runtime.Run(x.sharingIn(ctx, spec), spec)
	if record.ID != "" {
		x.sink.Ended(record)
	}
	switch {
	case x.caching.IsUnasked && worker.HasCode(err, worker.CodeTooFewRows):
		return record, worker.Advise(err, worker.Hintf("a reload takes no CONTEXT, so there give SET '%s' = 'true'", properties.AllowEmpty.Key))
	case err != nil:
		return record, x.withRowHint(err)
	case x.caching.IsUnasked:
		x.rejectedByReloads.Add(record.Rejected)
	}
	x.outcome.Rows += record.Written
	x.outcome.Rejected += record.Rejected
	return record, nil
}

// withRowHint adds to a bad row the option that would set it aside.
func (x *execution) withRowHint(err error) error {
	_, isBadRow := errors.AsType[*column.RowError](err)
	_, isHinted := errors.AsType[hintedRow](err)
	if !isBadRow || isHinted || x.overrides[properties.MaxErrors.Key] != "" {
		return err
	}
	return hintedRow{worker.Advise(err, x.rowHint())}
}

// hintedRow is a bad row that has the hint of the load which met it. The loads that wait for that one add none.
type hintedRow struct{ error }

func (e hintedRow) Unwrap() error { return e.error }

// rowHint says how to get past a bad row.
func (x *execution) rowHint() worker.Hint {
	option := worker.Option(properties.MaxErrors.Declaration, "N")
	if !x.caching.IsUnasked {
		return worker.Hintf("to load the good rows and set the bad ones aside, add %s", option)
	}
	return worker.Hintf("a reload takes no CONTEXT, so set the bad rows aside once with REFRESH name %s, "+
		"or in all loads with an administrator's SET '%s' = 'N'; ALTER VIEW name CACHE OFF ends the reloads of a cache",
		option.VQL, properties.MaxErrors.Key)
}

// writeAndShow is write for a statement whose only result is a dry run's.
func (x *execution) writeAndShow(ctx context.Context, run loading) error {
	record, err := x.write(ctx, run)
	if err != nil || !x.dryRun {
		return err
	}
	statements := slices.Clone(record.Statements)
	for i := range statements {
		statements[i] += ";"
	}
	return x.emitScript(ctx, statements)
}
