package load

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// job runs one Spec. It builds the pipeline's plan, and keeps the load's record.
type job struct {
	Spec
	runtime *Runtime
	// adapter and database are those of the target, unless that is a file.
	adapter   adapters.Adapter
	database  adapters.Database
	execution pipeline.Plan
	record    history.Record
	// unreachable is why the database could not name the target, if it could not.
	unreachable error
	reservation reservation
	// checksums is nil for a load that cannot be rerun.
	checksums *inputNotes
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
	err := j.run(ctx)
	return j.record, err
}

func (j *job) run(ctx context.Context) error {
	if err := j.resolve(ctx); err != nil {
		return err
	}
	if err := j.newRecord(); err != nil {
		return err
	}
	settings := j.execution.Request.Settings
	ctx, cancel := pipeline.WithTimeout(ctx, settings)
	defer cancel()
	if properties.DryRun.Of(settings) {
		err := j.execute(ctx)
		j.record.Status = history.DryRun
		return err
	}
	unlock, err := j.lockTarget(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	recovery := recovery{Runtime: j.runtime, own: &j.record, plan: &j.execution, notify: j.Observer.Notice}
	if err := recovery.sweep(ctx); err != nil {
		return err
	}
	if j.database != nil {
		j.runtime.sweepScratch(ctx, j.database)
	}
	if err := j.begin(ctx); err != nil || j.record.Earlier {
		return err
	}
	return j.executeAndRecord(ctx)
}

func (j *job) newRecord() error {
	target := j.execution.Target
	j.record = history.Record{
		Operation: j.Operation, User: j.User, Trigger: j.Trigger, Source: j.From,
		Place: target.Place(), Target: target.Name(), Label: j.Into.Label, Mode: j.Mode, Key: j.Key,
		Status: history.Running, Started: time.Now(), Settings: j.execution.Request.Settings.Given(),
		Trace: pipeline.Trace{Tag: pipeline.NewTag()},
	}
	if j.Sign != nil {
		j.Sign(&j.record)
	}
	return j.name()
}

// lockTarget waits until no other load writes to the target.
func (j *job) lockTarget(ctx context.Context) (unlock func(), err error) {
	// The history is opened first, since the embedded database is opening meanwhile.
	if err := j.runtime.History.Open(); err != nil {
		return nil, err
	}
	j.identify(ctx)
	return j.runtime.Locks.Wait(ctx, lockName(&j.record), func() {
		j.Observer.Notice(fmt.Sprintf("waiting for another load into %s to end", j.record.Target))
	})
}

// executeAndRecord runs a load that is in the history, and stores how it ended.
func (j *job) executeAndRecord(ctx context.Context) error {
	j.execution.Journal = j
	if watch := j.runtime.Watch; watch != nil {
		watch(j.record)
		defer func() { watch(j.record) }()
	}
	if j.isRerunnable() {
		j.checksums = &inputNotes{load: ctx, id: j.record.ID, inputs: map[string]notedInput{}}
	}
	failure := j.execute(ctx)
	if err := j.runtime.History.Save(&j.record); err != nil {
		j.Observer.Notice(fmt.Sprintf("the next load will complete the history: %v", err))
	} else if err := j.prune(); err != nil {
		j.Observer.Notice(err.Error())
	}
	return failure
}

// prune applies the history's retention, which no statement or data source can change.
func (j *job) prune() error {
	settings, err := j.runtime.Settings("", nil, nil)
	if err != nil {
		return err
	}
	return j.runtime.History.Prune(time.Now().AddDate(0, 0, -properties.HistoryDays.Of(settings)))
}

// Save implements pipeline.Journal.
func (j *job) Save(trace pipeline.Trace) (err error) {
	// The checksums are stored before the rows can be published.
	if trace.Receipt != "" && j.checksums != nil && j.record.Inputs == nil {
		j.record.Inputs, err = j.checksums.wait()
		if err != nil {
			return err
		}
	}
	j.record.Trace = trace
	return j.runtime.History.Save(&j.record)
}

// Spec describes a load.
type Spec struct {
	// Operation is one upper-case word, such as LOAD, INSERT, REFRESH or CACHE.
	Operation string
	// User and Trigger are for the history.
	User, Trigger string
	// From says what is loaded, without secrets, such as a path or a query. A
	// rerun under the same execution ID must say the same.
	From string
	// Open opens the source, once the target is this load's alone. The load closes it.
	Open func(ctx context.Context) (pipeline.Source, error)
	Into Destination
	Mode pipeline.Mode
	// Supersedes says that the new table will take the place of another, as a cache's does.
	Supersedes bool
	// Key is as in pipeline.Request.
	Key []string
	// Overrides are the statement's property values.
	Overrides map[string]string
	// Ledger, if any, is shared with the loads that Open starts. Feeds is true of those.
	Ledger *pipeline.Ledger
	Feeds  bool
	// ByFlags says that the user describes loads with flags, and not in VQL.
	ByFlags bool
	// Sign, if set, notes in the record whose load it is. It is called as the load starts, and again as it ends.
	Sign func(*history.Record)
	// Observer is optional.
	Observer Observer
}

// Destination is a table when Connection is set, standard output when Out is,
// and else the file or folder at URI.
type Destination struct {
	Connection *Connection
	Table      adapters.TableName
	Out        io.Writer
	URI        string
	Hadoop     map[string]string
	// Label is what people know the target as, when its own name is generated.
	Label string
}

// Observer follows a load. Notice may be called from any goroutine.
type Observer interface {
	// Started gives the load's execution ID, and progress that may be polled
	// until Runtime.Run returns.
	Started(id string, progress *pipeline.Progress)
	Notice(text string)
}

type unobserved struct{}

func (unobserved) Started(string, *pipeline.Progress) {}
func (unobserved) Notice(string)                      {}
