// Package jobs keeps the statements that run in the background: a bounded
// queue that outlives the server, and the schedules that feed it.
package jobs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vqload/vqload/worker/history"
)

// Reader is the part of Storage that a Store offers as it is.
type Reader interface {
	Get(ctx context.Context, id string) (_ Job, found bool, _ error)
	// Pending returns the jobs that wait or run, oldest first.
	Pending(ctx context.Context) ([]Job, error)
	// Latest returns at most so many jobs, newest first.
	Latest(ctx context.Context, most int) ([]Job, error)
	// Schedules returns every schedule, by name.
	Schedules(ctx context.Context) ([]Schedule, error)
}

// Storage keeps the queue and the schedules. A job that was accepted has no
// other copy, so every change must outlive a power cut.
type Storage interface {
	Reader
	// Transact runs a function on a Storage whose changes commit together, or not
	// at all if it fails. No other writer comes between its reads and its writes.
	Transact(ctx context.Context, run func(Storage) error) error

	CountPending(ctx context.Context) (int, error)
	// SaveJob replaces the job with the same ID in its place, or adds one at the end.
	SaveJob(ctx context.Context, job Job) error
	DeleteJob(ctx context.Context, id string) error
	// DeleteEnded deletes the jobs that are not pending, but for the newest so many.
	DeleteEnded(ctx context.Context, keep int) error

	Schedule(ctx context.Context, name string) (_ Schedule, found bool, _ error)
	// DueSchedules returns those whose Next is not after now, by name.
	DueSchedules(ctx context.Context, now time.Time) ([]Schedule, error)
	SaveSchedule(ctx context.Context, schedule Schedule) error
	DeleteSchedule(ctx context.Context, name string) error
}

// ErrFull is the answer of a queue that takes no more.
var ErrFull = errors.New("the queue of background loads is full")

// Store applies the rules of the queue and the schedules to a Storage. Any
// process may add jobs, and the server runs them.
type Store struct {
	Reader
	storage Storage
	// changed wakes this process's Runner, which otherwise polls.
	changed chan struct{}
}

// NewStore returns the queue and the schedules that a storage holds.
func NewStore(storage Storage) *Store {
	return &Store{Reader: storage, storage: storage, changed: make(chan struct{}, 1)}
}

func (s *Store) wakeRunner() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// Submit queues a task, unless so many are pending already. The ID may be
// empty. A job that is pending or done is not queued again, so a client that
// missed the answer can safely ask twice.
func (s *Store) Submit(ctx context.Context, task Task, id string, most int) (Job, error) {
	defer s.wakeRunner()
	job := newJob(task, id)
	err := s.storage.Transact(ctx, func(tx Storage) error {
		earlier, _, err := tx.Get(ctx, job.ID)
		if err != nil {
			return err
		}
		if earlier.IsPending() || earlier.Status == history.Done {
			job = earlier
			return job.CheckSame(task)
		}
		pending, err := tx.CountPending(ctx)
		if err != nil {
			return err
		}
		if pending >= most {
			return fmt.Errorf("%w (%d); try again later, or raise 'vqload.server.queueLength'", ErrFull, pending)
		}
		// A job that failed or was cancelled starts again at the end of the queue.
		if err := tx.DeleteJob(ctx, job.ID); err != nil {
			return err
		}
		return tx.SaveJob(ctx, job)
	})
	return job, err
}

// update changes a job that is pending, and reports whether there was one.
func (s *Store) update(ctx context.Context, id string, change func(*Job)) (found bool, err error) {
	err = s.storage.Transact(ctx, func(tx Storage) error {
		job, _, err := tx.Get(ctx, id)
		found = job.IsPending()
		if !found {
			return err
		}
		change(&job)
		return tx.SaveJob(ctx, job)
	})
	return found, err
}

// Cancel takes a job off the queue or has it stopped, and reports whether it
// was pending.
func (s *Store) Cancel(ctx context.Context, id, by string) (bool, error) {
	defer s.wakeRunner()
	return s.update(ctx, id, func(job *Job) {
		job.CancelledBy = by
		if job.Status == Queued {
			job.endAsCancelled()
		}
	})
}

// Prune forgets all but the latest jobs that have ended. Their loads stay in the history.
func (s *Store) Prune(ctx context.Context) error {
	const keep = 10_000
	return s.storage.DeleteEnded(ctx, keep)
}
