package jobs

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/gdgvda/cron"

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
	// Only a new schedule is refused for this. A stored one runs every second.
	_, text, isInterval := strings.Cut(schedule.Cron, "@every ")
	interval, _ := time.ParseDuration(strings.TrimSpace(text))
	if isInterval && interval <= 0 {
		return fmt.Errorf("the interval of '%s' must be more than zero, as in '@every 15m'", schedule.Cron)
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

// advance sets Next to the first time after a moment.
func (s *Schedule) advance(after time.Time) error {
	expression, zone, err := splitZone(s.Cron)
	var times *cron.DefaultSchedule
	if err == nil {
		times, err = parseCron(expression)
	}
	if err != nil {
		const advice = "write minute, hour, day, month and weekday (Sunday is 0), as in '30 2 * * MON-FRI', or '@every 15m'"
		return fmt.Errorf("'%s' is not a cron expression (%w); %s", s.Cron, err, advice)
	}
	inUTC := times.WithLocation(time.UTC)
	if strings.HasPrefix(expression, "@every") || runsEveryHour(inUTC, after) {
		s.Next = times.WithLocation(zone).Next(after)
	} else {
		s.Next = nextTimeOfDay(inUTC, after.In(zone))
	}
	if s.Next.IsZero() {
		return fmt.Errorf("the time '%s' never comes", s.Cron)
	}
	return nil
}

// splitZone takes a leading time zone off an expression, since the library does not tell which it found.
func splitZone(text string) (expression string, zone *time.Location, err error) {
	first, rest, _ := strings.Cut(strings.TrimSpace(text), " ")
	name, hasZone := strings.CutPrefix(strings.TrimPrefix(first, "CRON_"), "TZ=")
	if !hasZone {
		return strings.TrimSpace(text), time.Local, nil
	}
	zone, err = time.LoadLocation(name)
	return strings.TrimSpace(rest), zone, err
}

func parseCron(expression string) (*cron.DefaultSchedule, error) {
	parser, err := cron.NewDefaultParser(cron.SecondOptional | cron.StandardOptions)
	if err != nil {
		return nil, err
	}
	expression = normalize(expression)
	times, err := parser.Parse(expression)
	// The library takes Quartz's forms, but numbers their weekdays differently, so they would run on the wrong day.
	withoutNames := strings.NewReplacer("JUL", "", "WED", "").Replace(strings.ToUpper(expression))
	if err == nil && !strings.HasPrefix(expression, "@") && strings.ContainsAny(withoutNames, "LW#") {
		return nil, errors.New("vqload does not take Quartz's L, W and #")
	}
	return times, err
}

// normalize rewrites the forms that stored schedules may have, and that the library refuses or reads otherwise.
func normalize(expression string) string {
	text, isInterval := strings.CutPrefix(expression, "@every ")
	interval, err := time.ParseDuration(text)
	if isInterval && err == nil {
		return "@every " + max(time.Second, interval.Truncate(time.Second)).String()
	}
	// A day or a weekday of */1 restricts nothing, as * does.
	return regexp.MustCompile(`[*?](-\w*)?(/0*1\b)?`).ReplaceAllString(expression, "*")
}

// runsEveryHour reports whether the next day on which a schedule runs has a run in each hour.
func runsEveryHour(inUTC cron.Schedule, after time.Time) bool {
	midnight := inUTC.Next(after).Truncate(24 * time.Hour)
	for hour := range time.Duration(24) {
		start := midnight.Add(hour * time.Hour)
		if !inUTC.Next(start.Add(-time.Second)).Truncate(time.Hour).Equal(start) {
			return false
		}
	}
	return true
}

// nextTimeOfDay keeps a time of day to once a day when the clocks of after's zone
// change. On its own, the library skips 02:30 in spring and gives it twice in autumn.
func nextTimeOfDay(inUTC cron.Schedule, after time.Time) time.Time {
	for clock := inUTC.Next(sameClock(after, time.UTC)); !clock.IsZero(); clock = inUTC.Next(clock) {
		at := sameClock(clock, after.Location())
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
