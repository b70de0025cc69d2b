package sqlite

import (
	"context"
	"time"

	"github.com/vqload/vqload/vql/jobs"
)

type jobStorage struct{ session }

func (s jobStorage) Transact(ctx context.Context, run func(jobs.Storage) error) error {
	return s.transact(ctx, func(tx session) error { return run(jobStorage{tx}) })
}

func (s jobStorage) Get(ctx context.Context, id string) (jobs.Job, bool, error) {
	return one(ctx, s.session, jsonColumn[jobs.Job], "SELECT job FROM jobs WHERE id = ?", id)
}

func (s jobStorage) Pending(ctx context.Context) ([]jobs.Job, error) {
	return all(ctx, s.session, jsonColumn[jobs.Job], "SELECT job FROM jobs WHERE pending ORDER BY position")
}

func (s jobStorage) Latest(ctx context.Context, most int) ([]jobs.Job, error) {
	return all(ctx, s.session, jsonColumn[jobs.Job], "SELECT job FROM jobs ORDER BY position DESC LIMIT ?", most)
}

func (s jobStorage) CountPending(ctx context.Context) (int, error) {
	count, _, err := one(ctx, s.session, plainColumn[int], "SELECT count(*) FROM jobs WHERE pending")
	return count, err
}

func (s jobStorage) SaveJob(ctx context.Context, job jobs.Job) error {
	const upsert = "INSERT INTO jobs (id, pending, job) VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET pending = ?2, job = ?3"
	return s.exec(ctx, upsert, job.ID, job.IsPending(), asJSON{job})
}

func (s jobStorage) DeleteJob(ctx context.Context, id string) error {
	return s.exec(ctx, "DELETE FROM jobs WHERE id = ?", id)
}

func (s jobStorage) DeleteEnded(ctx context.Context, keep int) error {
	const older = "SELECT position FROM jobs WHERE NOT pending ORDER BY position DESC LIMIT -1 OFFSET ?"
	return s.exec(ctx, "DELETE FROM jobs WHERE position IN ("+older+")", keep)
}

func (s jobStorage) Schedule(ctx context.Context, name string) (jobs.Schedule, bool, error) {
	return one(ctx, s.session, jsonColumn[jobs.Schedule], "SELECT schedule FROM schedules WHERE name = ?", name)
}

func (s jobStorage) Schedules(ctx context.Context) ([]jobs.Schedule, error) {
	return all(ctx, s.session, jsonColumn[jobs.Schedule], "SELECT schedule FROM schedules ORDER BY name")
}

func (s jobStorage) DueSchedules(ctx context.Context, now time.Time) ([]jobs.Schedule, error) {
	return all(ctx, s.session, jsonColumn[jobs.Schedule], "SELECT schedule FROM schedules WHERE next <= ? ORDER BY name", now.Unix())
}

func (s jobStorage) SaveSchedule(ctx context.Context, schedule jobs.Schedule) error {
	return s.exec(ctx, "REPLACE INTO schedules VALUES (?, ?, ?)", schedule.Name, schedule.Next.Unix(), asJSON{schedule})
}

func (s jobStorage) DeleteSchedule(ctx context.Context, name string) error {
	return s.exec(ctx, "DELETE FROM schedules WHERE name = ?", name)
}
