package load

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// job is a Load on its way.
type job struct {
	Spec
	runtime   *Runtime
	history   *history.Store
	database  adapters.Database
	execution pipeline.Plan
	record    history.Record
	// unreachable is why the database could not name the target, if it could not.
	unreachable error
	claim       claim
	// inputs is nil for a load that cannot be rerun.
	inputs *inputNotes
	// releases are called when the load has ended.
	releases []func()
}

// Run runs a load and records it. The record is filled in as far as the load
// got; its Trace.Published says whether the target changed, even beside an error.
func (r *Runtime) Run(ctx context.Context, load Spec) (history.Record, error) {
	if load.Observer == nil {
		load.Observer = unobserved{}
	}
	j := &job{Spec: load, runtime: r}
	defer func() {
		for _, release := range j.releases {
			release()
		}
	}()
	// This load may be a step of another, whose claim and watcher are not its own.
	err := j.run(watchInputs(context.WithValue(ctx, claimKey{}, &j.claim), nil))
	return j.record, err
}

func (j *job) run(ctx context.Context) error {
	if err := j.resolve(ctx); err != nil {
		return err
	}
	settings, target := j.execution.Request.Settings, j.execution.Target
	j.record = history.Record{
		Operation: j.Operation, User: j.User, Trigger: j.Trigger, Source: j.From,
		Place: target.Place(), Target: target.Name(), Label: j.Into.Label, Mode: j.Mode, Key: j.Key,
		Status: history.Running, Started: time.Now(), Settings: settings.Given(), Trace: pipeline.Trace{Tag: pipeline.NewTag()},
	}
	if j.Sign != nil {
		j.Sign(&j.record)
	}
	if err := j.name(); err != nil {
		return err
	}
	ctx, cancel := pipeline.WithTimeout(ctx, settings)
	defer cancel()
	if properties.DryRun.Of(settings) {
		err := j.start(ctx)
		j.record.Status = history.DryRun
		return err
	}
	// The server's login goes on meanwhile.
	j.history = j.runtime.History
	if err := j.history.Open(); err != nil {
		return err
	}
	j.identify(ctx)
	release, err := j.runtime.Locks.Wait(ctx, lockName(&j.record), func() {
		j.Observer.Notice(fmt.Sprintf("waiting for another load into %s to end", target.Name()))
	})
	if err != nil {
		return err
	}
	defer release()
	if err := j.sweep(ctx); err != nil {
		return err
	}
	if err := j.begin(ctx); err != nil || j.record.Earlier {
		return err
	}
	j.execution.Journal = j
	if watch := j.runtime.Watch; watch != nil {
		watch(j.record)
		defer func() { watch(j.record) }()
	}
	err = j.start(ctx)
	if unsaved := j.history.Save(&j.record); unsaved != nil {
		j.Observer.Notice(fmt.Sprintf("the next load will complete the history: %v", unsaved))
	} else if unpruned := j.prune(); unpruned != nil {
		j.Observer.Notice(unpruned.Error())
	}
	return err
}

// open is Load.Open for a load that goes ahead. It reserves the target's
// connections only now, since a query may need them to open its source.
func (j *job) open(ctx context.Context, open func(context.Context) (pipeline.Source, error)) (pipeline.Source, error) {
	if j.unreachable != nil {
		return nil, j.unreachable
	}
	source, err := open(ctx)
	if err != nil || j.claim.gate == nil {
		return source, err
	}
	if err := j.reserveConnections(ctx); err != nil {
		return nil, errors.Join(err, source.Close())
	}
	return source, nil
}

// start runs a load that is not done yet.
func (j *job) start(ctx context.Context) error {
	open := j.Open
	j.Open = func(ctx context.Context) (pipeline.Source, error) { return j.open(ctx, open) }
	if j.history != nil && j.isRerunnable() {
		j.inputs = &inputNotes{load: ctx, id: j.record.ID, inputs: map[string]notedInput{}}
		ctx = watchInputs(ctx, j.inputs)
	}
	return j.execute(ctx)
}

// prune applies the history's retention, which no statement or data source can change.
func (j *job) prune() error {
	settings, err := j.runtime.Settings("", nil, nil)
	if err != nil {
		return err
	}
	return j.history.Prune(time.Now().AddDate(0, 0, -properties.HistoryDays.Of(settings)))
}

// Save makes the job the pipeline's journal.
func (j *job) Save(trace pipeline.Trace) (err error) {
	// The checksums are stored before the rows can be published.
	if trace.Receipt != "" && j.inputs != nil && j.record.Inputs == nil {
		j.record.Inputs, err = j.inputs.wait()
		if err != nil {
			return err
		}
	}
	j.record.Trace = trace
	return j.history.Save(&j.record)
}
