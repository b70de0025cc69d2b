package jobs

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/vqload/vqload/vql/state"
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

// advance sets Next to the first time after a moment.
func (s *Schedule) advance(after time.Time) error {
	// The parser panics on a time zone with nothing after it.
	times, err := cron.Schedule(nil), errors.New("it has too few fields")
	if spec := strings.TrimSpace(s.Cron); strings.HasPrefix(spec, "@") || strings.Contains(spec, " ") {
		const fields = cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor
		times, err = cron.NewParser(fields).Parse(spec)
	}
	if err != nil {
		return fmt.Errorf("'%s' is not a cron expression (%w); write minute, hour, day, month and weekday (Sunday is 0), as in '30 2 * * MON-FRI', or '@every 15m'", s.Cron, err)
	}
	s.Next = next(times, after)
	if s.Next.IsZero() {
		return fmt.Errorf("the time '%s' never comes", s.Cron)
	}
	return nil
}

// next keeps a time of day to once a day when the clocks change. On its own,
// the library skips 02:30 in spring and gives it twice in autumn.
func next(times cron.Schedule, after time.Time) time.Time {
	const everyHour = 1<<24 - 1
	spec, isSpec := times.(*cron.SpecSchedule)
	if !isSpec || spec.Hour&everyHour == everyHour {
		return times.Next(after)
	}
	zone, steady := spec.Location, *spec
	steady.Location = time.UTC
	for clock := steady.Next(sameClock(after.In(zone), time.UTC)); !clock.IsZero(); clock = steady.Next(clock) {
		at := sameClock(clock, zone)
		// A time that the clocks skip comes an hour late, and never an hour early.
		at = at.Add(max(0, clock.Sub(sameClock(at, time.UTC))))
		if at.After(after) {
			return at
		}
	}
	return time.Time{}
}

// sameClock is the moment at which a zone's clocks show what t's do.
func sameClock(t time.Time, zone *time.Location) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, zone)
}

func findSchedules(ctx context.Context, db state.Querier, where string, arguments ...any) ([]Schedule, error) {
	return state.Collect(ctx, db, scanJSON[Schedule], "SELECT schedule FROM schedules WHERE "+where+" ORDER BY name", arguments...)
}

func saveSchedule(ctx context.Context, tx *sql.Tx, schedule Schedule) error {
	text, err := json.Marshal(schedule)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, "INSERT OR REPLACE INTO schedules VALUES (?, ?, ?)", schedule.Name, schedule.Next.Unix(), string(text))
	return err
}

// Schedules returns every schedule, by name.
func (s *Store) Schedules(ctx context.Context) ([]Schedule, error) {
	return findSchedules(ctx, s.db, "true")
}

// PutSchedule saves a schedule. If one has its name, mayReplace decides.
func (s *Store) PutSchedule(ctx context.Context, schedule Schedule, mayReplace func(old Schedule) error) error {
	if err := schedule.advance(time.Now()); err != nil {
		return err
	}
	return state.Transact(ctx, s.db, func(tx *sql.Tx) error {
		old, err := findSchedules(ctx, tx, "name = ?", schedule.Name)
		if len(old) > 0 {
			schedule.LastJob, err = old[0].LastJob, mayReplace(old[0])
		}
		if err != nil {
			return err
		}
		return saveSchedule(ctx, tx, schedule)
	})
}

// DropSchedule removes a schedule. A job that it has queued stays.
func (s *Store) DropSchedule(ctx context.Context, name string) error {
	_, err := s.db.ExecContext(ctx, "DELETE FROM schedules WHERE name = ?", name)
	return err
}

// Fire queues a job for each schedule that is due. Times that were missed
// count as one, and a schedule waits for its last job rather than pile up more.
func (s *Store) Fire(ctx context.Context, now time.Time, most int) error {
	const isDue = "next <= ? AND NOT EXISTS (SELECT 1 FROM jobs WHERE pending AND id = schedule ->> 'lastJob')"
	// Most looks find nothing, and need not lock the file.
	if due, err := findSchedules(ctx, s.db, isDue, now.Unix()); len(due) == 0 {
		return err
	}
	return state.Transact(ctx, s.db, func(tx *sql.Tx) error {
		due, err := findSchedules(ctx, tx, isDue, now.Unix())
		if err != nil {
			return err
		}
		for _, schedule := range due {
			if err := checkRoom(ctx, tx, most); errors.Is(err, ErrFull) {
				return nil
			} else if err != nil {
				return err
			}
			job := newJob(schedule.Task, "")
			job.Schedule, schedule.LastJob = schedule.Name, job.ID
			if err := schedule.advance(now); err != nil {
				// Such as a time zone that the machine no longer knows. The others go on.
				job.end(history.Failed, err.Error())
				schedule.Next = now.Add(time.Hour)
			}
			if err := errors.Join(saveJob(ctx, tx, job), saveSchedule(ctx, tx, schedule)); err != nil {
				return err
			}
		}
		return nil
	})
}
