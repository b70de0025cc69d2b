package exec

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/cache"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/jobs"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// storedStatement is what a jobs.Task holds sealed.
type storedStatement struct{ Text, Database, Folder string }

// storableTask checks a prepared statement as far as is cheap, and readies it for the queue or a schedule.
func storableTask(ctx context.Context, r *request) (jobs.Task, error) {
	loads := r.command.load
	if loads == nil {
		return jobs.Task{}, ErrNotALoad
	}
	if r.dryRun {
		return jobs.Task{}, errors.New("a dry run has only its result to show, so it does not run in the background")
	}
	task, err := identifyTask(r)
	target := loads.target
	if err == nil && loads.checkQueueable != nil {
		target, err = loads.checkQueueable(ctx, r)
	}
	if err != nil {
		return task, err
	}
	task.Operation, task.Target = loads.operation, target.String()
	stored := storedStatement{r.text, r.database, r.WorkingFolder}
	if stored.Folder == "" {
		stored.Folder, _ = os.Getwd()
	}
	plain, err := json.Marshal(stored)
	if err != nil {
		return task, err
	}
	task.Sealed, err = r.Catalog.Seal(plain)
	return task, err
}

// targetExists is loadCommand.checkQueueable for a load into a view.
func targetExists(ctx context.Context, r *request) (catalog.Name, error) {
	_, err := r.Catalog.View(ctx, r.command.load.target)
	return r.command.load.target, err
}

// identifyTask returns the part of a task that says whose statement it is, and which.
func identifyTask(r *request) (jobs.Task, error) {
	overrides := maps.Clone(r.overrides)
	delete(overrides, properties.ExecutionID.Key)
	identity, errIdentity := digestOf(identityOf(r)...)
	// Jobs that earlier versions have queued have one more field in their digests.
	caching := struct {
		cache.Options
		IsUnasked bool
	}{Options: r.caching}
	settings, errSettings := digestOf(overrides, caching, r.moves)
	task := jobs.Task{
		UserID: auth.IDOf(r.user), User: r.user.Name(), Shown: abridged(syntax.Mask(r.text)), Digest: identity, Settings: settings,
	}
	return task, errors.Join(errIdentity, errSettings)
}

// identityOf returns what says which rows a statement loads, and where to. Its
// layout and its options are no part of that.
func identityOf(r *request) []any {
	loads := r.command.load
	if loads == nil {
		return nil
	}
	parts := []any{loads.operation, loads.target}
	if r.command.query.Query != nil {
		parts = append(parts, r.database, r.command.query.String())
	}
	if loads.identity != nil {
		parts = append(parts, loads.identity()...)
	}
	return parts
}

func digestOf(parts ...any) ([]byte, error) {
	digest := sha256.New()
	err := json.NewEncoder(digest).Encode(parts)
	return digest.Sum(nil), err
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
	user, err := e.storedUser(job.UserID, job.User)
	if err != nil {
		return err
	}
	s, err := e.Enter(ctx, user, stored.Database)
	if err != nil {
		return err
	}
	s.WorkingFolder = stored.Folder
	r := newRequest(s, sink)
	r.trigger = triggerOf(job)
	if err := prepare(ctx, r, statement); err != nil {
		return err
	}
	if r.command.load == nil {
		return ErrNotALoad
	}
	r.overrides[properties.ExecutionID.Key] = job.ID
	err = guarded(ctx, r, func() error { return worker.InVQL(loadNow(ctx, r)) })
	if job.Resumed && (errors.Is(err, catalog.ErrExists) || errors.Is(err, pipeline.ErrExists)) {
		// A CREATE meets its own view if the server died before it could mark the job as done.
		record, _ := e.Runtime.Describe(job.ID)
		if record.Status == history.Done {
			return nil
		}
	}
	return err
}

// CheckJob fails once the user of a job is dropped.
func (e *Engine) CheckJob(ctx context.Context, job jobs.Job) error {
	user, err := e.storedUser(job.UserID, job.User)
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
