package exec

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/jobs"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// waitKey is the CONTEXT key that sends a load to the queue when it is false.
const waitKey = "cache_wait_for_load"

// ErrNotALoad refuses a statement for the queue.
var ErrNotALoad = errors.New("only a load runs in the background: INSERT, REFRESH, CREATE REMOTE TABLE, CREATE SUMMARY VIEW, or SELECT with CONTEXT ('cache_preload' = 'true')")

// storedStatement is what a jobs.Task holds sealed.
type storedStatement struct{ Text, Database, Folder string }

// targetOf says what a statement loads into. The operation is empty for one that
// loads nothing.
func (s *Session) targetOf(statement syntax.Statement) (operation string, target catalog.Name) {
	switch st := statement.(type) {
	case *syntax.Insert:
		return "INSERT", s.name(st.Into)
	case *syntax.Refresh:
		return "REFRESH", s.name(st.Name)
	case *syntax.CreateRemoteTable:
		return "CREATE", s.name(syntax.Ref{Name: st.Name})
	case *syntax.CreateSummary:
		return "CREATE", s.name(st.Name)
	case *syntax.Select:
		if slices.ContainsFunc(st.Context.Options, func(o syntax.Option) bool {
			return strings.EqualFold(o.Key, "cache_preload") && strings.EqualFold(o.Value, "true")
		}) {
			// Which view it is shows only once the query is planned.
			return "CACHE", catalog.Name{}
		}
	}
	return "", catalog.Name{}
}

// perform runs a prepared statement, in its turn, or queues it.
func (x *execution) perform(ctx context.Context, statement syntax.Statement) error {
	operation, target := x.targetOf(statement)
	_, isSelect := statement.(*syntax.Select)
	admit := x.admit
	switch {
	case operation == "" && isSelect:
		admit = x.admitQuery
	case operation == "":
		return x.dispatchWithCaches(ctx, statement)
	case operation != "CACHE":
		queued, err := x.enqueue(ctx, target)
		if queued || err != nil {
			x.outcome.Command = "QUEUED"
			return err
		}
	case x.background && !x.isJob && IsServed(x.Runtime):
		// A cache load queues itself, since its SELECT may still have rows to return.
		admit = x.admitQuery
	}
	leave, err := admit(ctx)
	if err != nil {
		return err
	}
	defer leave()
	return x.dispatchWithCaches(ctx, statement)
}

func (x *execution) readWaitOption(value string) error {
	x.background = strings.EqualFold(value, "false")
	if !x.background && !strings.EqualFold(value, "true") {
		return fmt.Errorf("'%s' takes true or false", waitKey)
	}
	return nil
}

// enqueue hands the statement to the server, if it asks not to be waited for.
func (x *execution) enqueue(ctx context.Context, target catalog.Name) (queued bool, err error) {
	if !x.background || x.isJob || x.dryRun || x.describing {
		return false, nil
	}
	if x.text == "" || !IsServed(x.Runtime) {
		x.noticeOpenly("the statement waits for its load, since only vqload serve runs loads in the background")
		return false, nil
	}
	statement, err := syntax.Parse(x.text)
	if err != nil {
		return false, err
	}
	id, queued, err := x.submit(ctx, statement, target)
	if queued {
		x.outcome.Queued = id
		x.noticeOpenly(fmt.Sprintf("load %s is queued; DESC LOAD '%[1]s' shows how it goes", id))
	}
	return queued, err
}

// Submit queues a statement that loads rows, and returns its execution ID.
func (s *Session) Submit(ctx context.Context, text string) (string, error) {
	statement, err := syntax.Parse(text)
	if err != nil {
		return "", err
	}
	x := &execution{Session: s, sink: Discard{}, text: text, isSubmitted: true}
	if err := x.prepare(ctx, statement); err != nil {
		return "", err
	}
	var id string
	err = x.privately(ctx, statement, func() (err error) {
		var queued bool
		id, queued, err = x.submit(ctx, statement, catalog.Name{})
		if queued || err != nil {
			return err
		}
		x.isJob = true
		return worker.InVQL(x.perform(ctx, statement))
	})
	return id, err
}

// submit queues the statement, unless the history has its load already. The
// caller then runs it at once, which loads nothing again, and is refused if the
// statement or its source has changed.
func (x *execution) submit(ctx context.Context, statement syntax.Statement, target catalog.Name) (id string, queued bool, _ error) {
	task, err := x.task(ctx, statement, target)
	if err != nil {
		return "", false, err
	}
	id = x.overrides[properties.ExecutionID.Key]
	if strings.Contains(id, "{") {
		return "", false, errors.New("a background load keeps its execution ID over a restart, so that cannot be a template")
	}
	store, err := x.Jobs()
	if err != nil {
		return "", false, err
	}
	if isRerun, err := x.isRerun(ctx, store, id); isRerun || err != nil {
		return id, false, err
	}
	settings, err := x.Runtime.Settings("", nil, nil)
	if err != nil {
		return "", false, err
	}
	job, err := store.Submit(ctx, task, id, properties.ServerQueueLength.Of(settings))
	return job.ID, err == nil, err
}

// isRerun reports whether an execution ID is that of a load which has or may have published.
func (x *execution) isRerun(ctx context.Context, store *jobs.Store, id string) (bool, error) {
	if id == "" {
		return false, nil
	}
	job, _, err := store.Get(ctx, id)
	if err != nil || job.IsPending() {
		return false, err
	}
	load, err := x.Runtime.Describe(id)
	if errors.Is(err, history.ErrNoLoad) {
		return false, nil
	}
	return load.Trace.Published || load.Status == history.Running || load.Status == history.Unknown, err
}

// task checks the prepared statement as far as is cheap, and readies it for storing.
func (x *execution) task(ctx context.Context, statement syntax.Statement, target catalog.Name) (task jobs.Task, err error) {
	operation, named := x.targetOf(statement)
	switch {
	case operation == "":
		return task, ErrNotALoad
	case x.dryRun:
		return task, errors.New("a dry run has only its result to show, so it does not run in the background")
	case operation == "INSERT", operation == "REFRESH":
		_, err = x.Catalog.View(ctx, named)
	case operation == "CACHE":
		var reads []catalog.Name
		_, reads, err = x.check(ctx, x.database, statement.(*syntax.Select).Query)
		if len(reads) > 0 {
			named = reads[0]
		}
	}
	if err != nil {
		return task, err
	}
	if target == (catalog.Name{}) {
		target = named
	}
	stored := storedStatement{x.text, x.database, x.WorkingFolder}
	if stored.Folder == "" {
		stored.Folder, _ = os.Getwd()
	}
	plain, err := json.Marshal(stored)
	if err != nil {
		return task, err
	}
	task, err = x.newTask(statement)
	if err != nil {
		return task, err
	}
	task.Operation, task.Target = operation, target.String()
	task.Sealed, err = x.Catalog.Seal(plain)
	return task, err
}

// abridged keeps the rows of a long INSERT out of listings.
func abridged(text string) string {
	const most = 2000
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "..."
}

// RunJob runs a queued statement with the privileges that its user has now.
// The job's ID is the load's, so a second run finishes the first.
func (e *Engine) RunJob(ctx context.Context, job jobs.Job, sink Sink) error {
	plain, err := e.Catalog.Unseal(job.Sealed)
	if err != nil {
		return err
	}
	var stored storedStatement
	if err := json.Unmarshal(plain, &stored); err != nil {
		return err
	}
	statement, err := syntax.Parse(stored.Text)
	if err != nil {
		return err
	}
	user, err := e.userOf(job.UserID, job.User)
	if err != nil {
		return err
	}
	s, err := e.Enter(ctx, user, stored.Database)
	if err != nil {
		return err
	}
	s.WorkingFolder = stored.Folder
	x := &execution{Session: s, sink: sink, isJob: true, trigger: triggerOf(job)}
	if err := x.prepare(ctx, statement); err != nil {
		return err
	}
	x.overrides[properties.ExecutionID.Key] = job.ID
	err = x.privately(ctx, statement, func() error { return worker.InVQL(x.perform(ctx, statement)) })
	if job.Resumed && (errors.Is(err, catalog.ErrExists) || errors.Is(err, pipeline.ErrExists)) {
		// A CREATE that was done but for the note in the queue meets its own view.
		if load, _ := e.Runtime.Describe(job.ID); load.Status == history.Done {
			return nil
		}
	}
	return err
}

// CheckJob fails once the user of a job is dropped.
func (e *Engine) CheckJob(ctx context.Context, job jobs.Job) error {
	user, err := e.userOf(job.UserID, job.User)
	if err != nil {
		return err
	}
	return e.NewSession(user).CheckLogins(ctx)
}

func triggerOf(job jobs.Job) string {
	if job.Schedule != "" {
		return history.ScheduleTrigger + job.Schedule
	}
	return "background"
}
