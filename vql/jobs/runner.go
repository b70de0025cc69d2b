package jobs

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/vqload/vqload/worker/history"
)

const (
	// pollInterval is how soon a schedule, or another process's change, is noticed.
	pollInterval = 500 * time.Millisecond
	// mostCrashes keeps a job that kills the server from doing so for ever.
	mostCrashes = 5
)

// Runner runs the jobs of a queue. A home folder has one at a time.
type Runner struct {
	Store *Store
	// Execute runs a job to its end. Doing so again must not load its rows again.
	Execute func(ctx context.Context, job Job) error
	// Limits returns how many jobs may run at once, and how many may be pending.
	Limits func() (running, pending int)
	Log    *slog.Logger

	running map[string]context.CancelCauseFunc
	ended   chan outcome
	// unsaved are the outcomes that are not stored yet.
	unsaved []outcome
}

type outcome struct {
	id  string
	err error
}

// Run starts jobs until stop is closed, and then waits for those that run.
// Jobs that the end of ctx interrupts stay queued for the next Run.
func (r *Runner) Run(ctx context.Context, stop <-chan struct{}) {
	r.running, r.ended = map[string]context.CancelCauseFunc{}, make(chan outcome)
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	stopping := false
	for {
		if err := r.step(ctx, stopping || ctx.Err() != nil); err != nil {
			r.Log.Error("the queue cannot be read or written", "error", err)
		}
		if stopping && len(r.running) == 0 {
			return
		}
		select {
		case <-stop:
			stopping, stop = true, nil
		case end := <-r.ended:
			r.running[end.id](nil)
			delete(r.running, end.id)
			r.unsaved = append(r.unsaved, end)
		case <-r.Store.changed:
		case <-ticker.C:
		}
	}
}

func (r *Runner) step(jobCtx context.Context, stopping bool) error {
	ctx := context.WithoutCancel(jobCtx)
	for len(r.unsaved) > 0 {
		if err := r.finish(ctx, r.unsaved[0], jobCtx.Err() != nil); err != nil {
			return err
		}
		r.unsaved = r.unsaved[1:]
	}
	mostRunning, mostPending := r.Limits()
	if stopping {
		mostRunning = 0
	} else if err := r.Store.Fire(ctx, time.Now(), mostPending); err != nil {
		return err
	}
	pending, err := r.Store.Pending(ctx)
	if err != nil {
		return err
	}
	// Only the oldest pending job of each target may run.
	taken := map[string]bool{}
	for _, job := range pending {
		cancel := r.running[job.ID]
		if cancel != nil && job.CancelledBy != "" {
			cancel(fmt.Errorf("%s cancelled the load: %w", job.CancelledBy, context.Canceled))
		}
		if cancel == nil && !taken[job.Target] && len(r.running) < mostRunning {
			if err := r.start(jobCtx, job.ID); err != nil {
				return err
			}
		}
		taken[job.Target] = true
	}
	return nil
}

func (r *Runner) start(ctx context.Context, id string) error {
	var job Job
	found, err := r.Store.update(context.WithoutCancel(ctx), id, func(stored *Job) {
		// A job that is stored as running, but does not run here, died with its server.
		if stored.Status == history.Running {
			stored.Resumed = true
			stored.Crashes++
		}
		switch {
		case stored.CancelledBy != "":
			stored.endAsCancelled()
		case stored.Crashes >= mostCrashes:
			stored.end(history.Failed, fmt.Sprintf("the server died %d times during this load, so it is not tried again", mostCrashes))
		default:
			stored.Status = history.Running
		}
		job = *stored
	})
	if err != nil || !found || !job.IsPending() {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	r.running[id] = cancel
	go func() { r.ended <- outcome{id, r.Execute(ctx, job)} }()
	return nil
}

func (r *Runner) finish(ctx context.Context, end outcome, interrupted bool) error {
	_, err := r.Store.update(ctx, end.id, func(job *Job) {
		switch {
		case end.err == nil:
			job.end(history.Done, "")
		case job.CancelledBy != "":
			job.endAsCancelled()
		case interrupted:
			job.Status, job.Resumed = Queued, true
		default:
			job.fail(end.err)
		}
	})
	return err
}
