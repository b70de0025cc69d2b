package load

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vqload/vqload/storage/stores"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// sweepTime bounds the clearing up after one dead run.
const sweepTime = 2 * time.Minute

// sweep repairs and clears up after dead runs. It goes by the history alone,
// so it touches nothing that vqload did not make.
func (j *job) sweep(ctx context.Context) error {
	unfinished, err := j.history.Unfinished()
	if err != nil {
		return err
	}
	for _, other := range unfinished {
		if mayShareTarget(&j.record, &other) {
			if err := j.sweepOwnTarget(ctx, &other); err != nil {
				return fmt.Errorf("%s needs repair after the load %s: %w", other.Target, other.ID, err)
			}
			continue
		}
		release, err := j.runtime.Locks.Try(lockName(&other))
		if release != nil {
			err = j.sweepOne(ctx, other.ID)
			release()
		}
		if err != nil {
			j.Observer.Notice(fmt.Sprintf("could not clear up after the load %s: %v", other.ID, err))
		}
	}
	if j.database != nil {
		j.runtime.sweepScratch(ctx, j.history, j.database)
	}
	return nil
}

// sweepOwnTarget waits for a load that has another lock than this one's, since its table was not resolved.
func (j *job) sweepOwnTarget(ctx context.Context, other *history.Record) error {
	if lockName(other) != lockName(&j.record) {
		release, err := j.runtime.Locks.Wait(ctx, lockName(other), func() {})
		if err != nil {
			return err
		}
		defer release()
	}
	return j.sweepOne(ctx, other.ID)
}

// sweepOne needs the load's lock. It fails when a publish stays in doubt.
func (j *job) sweepOne(ctx context.Context, id string) error {
	// The load may have ended between the listing and the lock.
	dead, err := j.history.Get(id)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sweepTime)
	defer cancel()
	isSameLogin := haveSameLogin(&dead, &j.record)
	reachable := isSameLogin || haveSamePlace(&dead, &j.record) || j.isSameLoad(&dead)
	if dead.Trace.Receipt != "" {
		switch {
		case isSameLogin:
			err = j.decide(ctx, &dead)
		case mayShareTarget(&j.record, &dead):
			err = j.repairForAnother(ctx, &dead)
		}
		if err != nil || dead.Trace.Receipt != "" {
			return err
		}
		reachable = true
	}
	if dead.Status == history.Running {
		markInterrupted(&dead)
	}
	// Clearing up may destroy the evidence of the outcome, so that is saved first.
	if err := j.history.Save(&dead); err != nil {
		return err
	}
	if err := j.clear(ctx, &dead, reachable); err != nil {
		j.Observer.Notice(fmt.Sprintf("could not clear up after the load %s: %v", dead.ID, err))
	}
	return j.history.Save(&dead)
}

func (j *job) decide(ctx context.Context, dead *history.Record) error {
	err := dead.Trace.Decide(ctx, j.execution.Target)
	if dead.Trace.Receipt != "" {
		return err
	}
	markInterrupted(dead)
	if dead.Trace.Published && dead.ID != j.record.ID {
		j.Observer.Notice(fmt.Sprintf("the interrupted load %s is complete now: %s are in %s", dead.ID, worker.Count(dead.Written, "row"), dead.Target))
	}
	if errors.Is(err, pipeline.ErrOutcomeUnknown) {
		dead.Status, dead.Error = history.Unknown, err.Error()
		if dead.ID != j.record.ID {
			j.Observer.Notice(fmt.Sprintf("the load %s into %s was interrupted: %v", dead.ID, dead.Target, err))
		}
	}
	return nil
}

// repairForAnother completes or undoes the publish of another login. Its tables
// may be hidden from this one, so that "published" may only mean "not seen".
// The outcome is then left for that login to find out.
func (j *job) repairForAnother(ctx context.Context, dead *history.Record) error {
	existed, errBefore := j.targetExists(ctx)
	trace := dead.Trace
	err := trace.Decide(ctx, j.execution.Target)
	if trace.Receipt != "" {
		return byItsLogin(dead, err)
	}
	exists, errAfter := j.targetExists(ctx)
	isRestored := errBefore == nil && !existed && exists
	switch {
	case err == nil && (!trace.Published || isRestored):
		dead.Trace = trace
		markInterrupted(dead)
	case errAfter == nil && !exists:
		return byItsLogin(dead, errors.New("the table is missing, and this login cannot tell where its rows are"))
	}
	return nil
}

func byItsLogin(dead *history.Record, err error) error {
	return &worker.Error{
		Code: worker.CodeRefused, Err: err,
		Hint: worker.Hintf("any load into %s by the login of that load repairs it", dead.Place),
	}
}

// markInterrupted says what became of a load that could not say so itself.
func markInterrupted(dead *history.Record) {
	switch {
	case dead.Trace.Published:
		dead.Status, dead.Error, dead.Counts = history.Done, "", dead.Trace.Counts
	case dead.Trace.Receipt != "":
		dead.Status, dead.Error = history.Unknown, "the load was interrupted while publishing; the next load into the same database or store finds out how it ended"
	default:
		dead.Status, dead.Error = history.Interrupted, "the load was interrupted before it published; the target is as it was"
	}
	if dead.Ended.IsZero() {
		dead.Ended = dead.Started
	}
}

// clear removes what can be reached. Without credentials for another
// database or its staging store, that is only what is on this machine.
func (j *job) clear(ctx context.Context, dead *history.Record, reachable bool) error {
	trace, resolver := &dead.Trace, j.execution.Request.Storage
	if !reachable {
		if stores.IsURI(trace.Folder) || stores.IsURI(trace.RejectFile) {
			return nil
		}
		return trace.ClearFiles(ctx, resolver)
	}
	if j.isSameLoad(dead) && !trace.Published && len(trace.Checkpoint.Files) > 0 && dead.Status != history.Unknown {
		// The rerun is about to reuse the staged files.
		folder, checkpoint := trace.Folder, trace.Checkpoint
		trace.Folder = ""
		defer func() { trace.Folder, trace.Checkpoint = folder, checkpoint }()
	}
	return trace.Clear(ctx, j.execution.Target, resolver)
}
