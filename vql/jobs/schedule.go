package jobs

import (
	"context"
	"errors"
	"time"

	"github.com/vqload/vqload/worker/history"
)

// Schedule queues a task at the times of a cron expression.
type Schedule struct {
	Task
	Name string    `json:"name"`
	Cron string    `json:"cron"`
	Next time.Time `json:"next"`
	// LastJob is the ID of its latest job.
	LastJob string `json:"lastJob,omitempty"`
}

// PutSchedule saves a schedule. If one has its name already, mayReplace decides.
func (s *Store) PutSchedule(ctx context.Context, schedule Schedule, mayReplace func(old Schedule) error) error {
	if err := schedule.advance(time.Now()); err != nil {
		return err
	}
	return s.storage.Transact(ctx, func(tx Storage) error {
		old, exists, err := tx.Schedule(ctx, schedule.Name)
		if exists {
			schedule.LastJob = old.LastJob
			err = mayReplace(old)
		}
		if err != nil {
			return err
		}
		return tx.SaveSchedule(ctx, schedule)
	})
}

// DropSchedule removes a schedule. A job that it has queued stays.
func (s *Store) DropSchedule(ctx context.Context, name string) error {
	return s.storage.DeleteSchedule(ctx, name)
}

// Fire queues a job for each schedule that is due, while fewer than most are
// pending. Times that were missed count as one.
func (s *Store) Fire(ctx context.Context, now time.Time, most int) error {
	// Most calls find nothing, and so need no transaction.
	ready, err := readySchedules(ctx, s.storage, now)
	if len(ready) == 0 {
		return err
	}
	return s.storage.Transact(ctx, func(tx Storage) error {
		ready, err := readySchedules(ctx, tx, now)
		if err != nil {
			return err
		}
		pending, err := tx.CountPending(ctx)
		if err != nil {
			return err
		}
		for _, schedule := range ready {
			if pending >= most {
				break
			}
			job := schedule.fire(now)
			if job.IsPending() {
				pending++
			}
			if err := errors.Join(tx.SaveJob(ctx, job), tx.SaveSchedule(ctx, schedule)); err != nil {
				return err
			}
		}
		return nil
	})
}

// readySchedules leaves out those whose last job is pending, so that runs do not pile up.
func readySchedules(ctx context.Context, storage Storage, now time.Time) (ready []Schedule, _ error) {
	due, err := storage.DueSchedules(ctx, now)
	for _, schedule := range due {
		last, _, err := storage.Get(ctx, schedule.LastJob)
		if err != nil {
			return nil, err
		}
		if !last.IsPending() {
			ready = append(ready, schedule)
		}
	}
	return ready, err
}

// fire returns the schedule's job, and moves the schedule on to its next time.
func (s *Schedule) fire(now time.Time) Job {
	job := newJob(s.Task, "")
	job.Schedule, s.LastJob = s.Name, job.ID
	if err := s.advance(now); err != nil {
		// The machine may no longer know the time zone. That must not stop other schedules.
		job.end(history.Failed, err.Error())
		s.Next = now.Add(time.Hour)
	}
	return job
}
