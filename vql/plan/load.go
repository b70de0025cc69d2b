package plan

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/history"
	"github.com/vqload/vqload/worker"
)

// job is a Load on its way.
type job struct {
	Load
	runtime  *Runtime
	history  *history.Store
	database adapters.Database
	plan     worker.Plan
	record   history.Record
}

// Load runs a load and records it. The record is filled in as far as the load
// got; its Trace.Published says whether the target changed, even beside an error.
func (r *Runtime) Load(ctx context.Context, load Load) (history.Record, error) {
	if load.Observer == nil {
		load.Observer = unobserved{}
	}
	j := &job{Load: load, runtime: r}
	err := j.run(ctx)
	return j.record, err
}

func (j *job) run(ctx context.Context) error {
	if err := j.resolve(ctx); err != nil {
		return err
	}
	settings, target := j.plan.Request.Settings, j.plan.Target
	j.record = history.Record{
		Operation: j.Operation, User: j.User, Trigger: j.Trigger, Source: j.From,
		Place: target.Place(), Target: target.Name(), Label: j.Into.Label, Mode: j.Mode,
		Status: history.Running, Started: time.Now(), Settings: settings.Given(), Trace: worker.Trace{Tag: worker.NewTag()},
	}
	if j.Sign != nil {
		j.Sign(&j.record)
	}
	if err := j.name(); err != nil {
		return err
	}
	ctx, cancel := worker.WithTimeout(ctx, settings)
	defer cancel()
	if properties.DryRun.Of(settings) {
		err := j.execute(ctx)
		j.record.Status = history.DryRun
		return err
	}
	release, err := j.runtime.Locks.Wait(ctx, lockName(&j.record), func() {
		j.Observer.Notice(fmt.Sprintf("waiting for another load into %s to end", target.Name()))
	})
	if err != nil {
		return err
	}
	defer release()
	if j.history, err = j.runtime.openHistory(); err != nil {
		return err
	}
	if err := j.sweep(ctx); err != nil {
		return err
	}
	if err := j.begin(ctx); err != nil || j.record.Earlier {
		return err
	}
	j.plan.Journal = j
	if watch := j.runtime.Watch; watch != nil {
		watch(j.record)
		defer func() { watch(j.record) }()
	}
	err = j.execute(ctx)
	if unsaved := j.history.Save(&j.record); unsaved != nil {
		j.Observer.Notice(fmt.Sprintf("the next load will complete the history: %v", unsaved))
	}
	return err
}

// lockName is the lock that a load holds for as long as it lives. There is one
// per target, so whoever has it knows that other loads into it are dead.
func lockName(r *history.Record) string {
	if r.Place == standardOutput {
		return r.Trace.Tag
	}
	return r.Place + "\x00" + strings.ToLower(r.Target)
}

// Save makes the job the pipeline's journal.
func (j *job) Save(trace worker.Trace) error {
	j.record.Trace = trace
	return j.history.Save(&j.record)
}
