package jobs

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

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
