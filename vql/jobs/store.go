// Package jobs keeps the statements that run in the background: a bounded
// queue that outlives the server, and the schedules that feed it.
package jobs

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/vqload/vqload/vql/state"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/history"
)

// Queued is the status of a job that waits for its turn, or for a restart.
const Queued history.Status = "queued"

// ErrFull is the answer of a queue that takes no more.
var ErrFull = errors.New("the queue of background loads is full")

// Task is a statement to run for a user.
type Task struct {
	// UserID is 0 for the owner of the home folder.
	UserID int64  `json:"userId"`
	User   string `json:"user"`
	// Sealed is the statement, encrypted. Shown is its text without secrets.
	Sealed []byte `json:"sealed,omitempty"`
	Shown  string `json:"shown"`
	// Digest tells the load from any other, however it is spelt, and Settings does
	// so for its options. An older vqload stored neither.
	Digest    []byte `json:"digest,omitempty"`
	Settings  []byte `json:"settings,omitempty"`
	Operation string `json:"operation"`
	// Target orders jobs: those with the same one run one after the other.
	Target string `json:"target"`
}

// Job is one run of a task. Its ID is the execution ID of its load.
type Job struct {
	Task
	ID string `json:"id"`
	// Schedule names the schedule that queued it, if one did.
	Schedule  string         `json:"schedule,omitempty"`
	Status    history.Status `json:"status"`
	Error     string         `json:"error,omitempty"`
	Submitted time.Time      `json:"submitted"`
	Ended     time.Time      `json:"ended,omitzero"`
	// ErrorIsOpen is as in history.Record.
	ErrorIsOpen bool `json:"errorIsOpen,omitempty"`
	// Resumed says that it has been started before, and Crashes counts the
	// servers that died while it ran.
	Resumed bool `json:"resumed,omitempty"`
	Crashes int  `json:"crashes,omitempty"`
	// CancelledBy asks whoever runs the job to stop it.
	CancelledBy string `json:"cancelledBy,omitempty"`
}

// IsPending reports whether the job has yet to end.
func (j *Job) IsPending() bool { return j.Status == Queued || j.Status == history.Running }

// CheckSame refuses a task under the job's ID, unless it is the same statement of the same user.
func (j *Job) CheckSame(task Task) error {
	isSame := bytes.Equal(j.Digest, task.Digest) || j.Digest == nil && j.Shown == task.Shown
	switch {
	case !isSame || j.UserID != task.UserID:
		return &worker.Error{
			Code: worker.CodeRefused, Err: fmt.Errorf("the execution ID %s belongs to another load, which is %s", j.ID, j.Status),
			Hint: worker.Hintf("see DESC LOAD '%s', and give this one its own ID only if it loads other rows", j.ID),
		}
	case j.IsPending() && j.Settings != nil && !bytes.Equal(j.Settings, task.Settings):
		return &worker.Error{
			Code: worker.CodeRefused, Err: fmt.Errorf("load %s is %s with other CONTEXT keys", j.ID, j.Status),
			Hint: worker.Hintf("to change them, run CANCEL LOAD '%s', and send the statement again under the same ID", j.ID),
		}
	}
	return nil
}

func (j *Job) end(status history.Status, failure string) {
	j.Status, j.Error, j.ErrorIsOpen, j.Ended, j.Sealed = status, failure, failure != "", time.Now(), nil
}

// withheld is a failure whose cause only administrators may see.
type withheld interface {
	error
	Withheld() error
}

func (j *Job) fail(err error) {
	j.end(history.Failed, err.Error())
	if hidden, isHidden := errors.AsType[withheld](err); isHidden {
		j.Error, j.ErrorIsOpen = hidden.Withheld().Error(), false
	}
}

func (j *Job) endAsCancelled() { j.end(history.Cancelled, j.CancelledBy+" cancelled the load") }

// Store is the queue and the schedules of a home folder. Any process may add
// to it, and the server works it off.
type Store struct {
	db *sql.DB
	// changed tells this process's Runner at once what others' changes tell it
	// at its next look.
	changed chan struct{}
}

var migrations = []string{`
	CREATE TABLE jobs (position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, pending INTEGER NOT NULL, job TEXT NOT NULL);
	CREATE INDEX pending_jobs ON jobs (position) WHERE pending;
	CREATE TABLE schedules (name TEXT PRIMARY KEY, next INTEGER NOT NULL, schedule TEXT NOT NULL);`,
}

// Open opens the queue of a home folder.
func Open(home string) (*Store, error) {
	db, err := state.Open(filepath.Join(home, "jobs.db"), migrations)
	if err != nil {
		return nil, err
	}
	// A job that was accepted has no other copy, so it must outlive a power cut.
	if _, err := db.Exec("PRAGMA synchronous = full"); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Store{db: db, changed: make(chan struct{}, 1)}, nil
}

// Close closes the file.
func (s *Store) Close() error { return s.db.Close() }

func (s *Store) signal() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func scanJSON[T any](rows *sql.Rows, into *T) error {
	var text []byte
	if err := rows.Scan(&text); err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

func findJobs(ctx context.Context, db state.Querier, clauses string, arguments ...any) ([]Job, error) {
	return state.Collect(ctx, db, scanJSON[Job], "SELECT job FROM jobs "+clauses, arguments...)
}

func saveJob(ctx context.Context, tx *sql.Tx, job Job) error {
	text, err := json.Marshal(job)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO jobs (id, pending, job) VALUES (?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET pending = excluded.pending, job = excluded.job`, job.ID, job.IsPending(), string(text))
	return err
}

func newJob(task Task, id string) Job {
	now := time.Now()
	if id == "" {
		id = fmt.Sprintf("%s_%s-%s", task.Operation, now.UTC().Format("20060102-150405"), strings.ToLower(rand.Text()[:8]))
	}
	return Job{Task: task, ID: id, Status: Queued, Submitted: now}
}

// Submit queues a task, unless so many are pending already. The ID may be
// empty. One that is pending or done is not queued again, so a client that
// missed the answer can safely ask twice.
func (s *Store) Submit(ctx context.Context, task Task, id string, most int) (job Job, err error) {
	defer s.signal()
	job = newJob(task, id)
	err = state.Transact(ctx, s.db, func(tx *sql.Tx) error {
		earlier, err := findJobs(ctx, tx, "WHERE id = ?", job.ID)
		if err != nil {
			return err
		}
		if len(earlier) > 0 && (earlier[0].IsPending() || earlier[0].Status == history.Done) {
			job = earlier[0]
			return job.CheckSame(task)
		}
		if _, err := tx.ExecContext(ctx, "DELETE FROM jobs WHERE id = ?", job.ID); err != nil {
			return err
		}
		if err := checkRoom(ctx, tx, most); err != nil {
			return err
		}
		return saveJob(ctx, tx, job)
	})
	return job, err
}

func checkRoom(ctx context.Context, tx *sql.Tx, most int) error {
	var pending int
	if err := tx.QueryRowContext(ctx, "SELECT count(*) FROM jobs WHERE pending").Scan(&pending); err != nil {
		return err
	}
	if pending >= most {
		return fmt.Errorf("%w (%d); try again later, or raise 'vqload.server.queueLength'", ErrFull, pending)
	}
	return nil
}

// Get finds a job.
func (s *Store) Get(ctx context.Context, id string) (Job, bool, error) {
	found, err := findJobs(ctx, s.db, "WHERE id = ?", id)
	if len(found) == 0 {
		return Job{}, false, err
	}
	return found[0], true, err
}

// Pending returns the jobs that wait or run, oldest first.
func (s *Store) Pending(ctx context.Context) ([]Job, error) {
	return findJobs(ctx, s.db, "WHERE pending ORDER BY position")
}

// Latest returns at most so many jobs, newest first.
func (s *Store) Latest(ctx context.Context, most int) ([]Job, error) {
	return findJobs(ctx, s.db, "ORDER BY position DESC LIMIT ?", most)
}

// update changes a job that is pending, and reports whether there was one.
func (s *Store) update(ctx context.Context, id string, change func(*Job)) (found bool, err error) {
	err = state.Transact(ctx, s.db, func(tx *sql.Tx) error {
		jobs, err := findJobs(ctx, tx, "WHERE id = ? AND pending", id)
		found = len(jobs) > 0
		if !found {
			return err
		}
		change(&jobs[0])
		return saveJob(ctx, tx, jobs[0])
	})
	return found, err
}

// Cancel takes a job off the queue or has it stopped, and reports whether it
// was pending.
func (s *Store) Cancel(ctx context.Context, id, by string) (bool, error) {
	defer s.signal()
	return s.update(ctx, id, func(job *Job) {
		job.CancelledBy = by
		if job.Status == Queued {
			job.endAsCancelled()
		}
	})
}

// Prune forgets all but the latest jobs that have ended. Their loads stay in the history.
func (s *Store) Prune(ctx context.Context) error {
	_, err := s.db.ExecContext(ctx, `DELETE FROM jobs WHERE position IN
		(SELECT position FROM jobs WHERE NOT pending ORDER BY position DESC LIMIT -1 OFFSET 10000)`)
	return err
}
