// Package jobs keeps the statements that run in the background: a bounded
// queue that outlives the server, and the schedules that feed it.
package jobs

import (
	"context"
	"time"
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
