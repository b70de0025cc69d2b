package jobs

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/gdgvda/cron"
)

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
	return parser.Parse(normalize(expression))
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
