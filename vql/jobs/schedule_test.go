package jobs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestATimeOfDayComesOnceWhenTheClocksChange(t *testing.T) {
	for _, c := range []struct {
		cron, from string
		want       []string
	}{
		{"CRON_TZ=Europe/Madrid 30 2 * * *", "2026-03-28", []string{"03-28 01:30", "03-29 01:30", "03-30 00:30"}},
		{"CRON_TZ=Europe/Madrid 30 2 * * *", "2026-10-24", []string{"10-24 00:30", "10-25 01:30", "10-26 01:30"}},
		{"CRON_TZ=America/New_York 30 2 * * *", "2026-03-07", []string{"03-07 07:30", "03-08 07:30", "03-09 06:30"}},
		{"CRON_TZ=America/New_York 30 1 * * *", "2026-10-31", []string{"10-31 05:30", "11-01 05:30", "11-02 06:30"}},
		{"CRON_TZ=Europe/Madrid 30 * * * *", "2026-10-25", []string{"10-25 00:30", "10-25 01:30", "10-25 02:30"}},
		{"TZ=Europe/Madrid @hourly", "2026-10-25", []string{"10-25 01:00", "10-25 02:00"}},
		{"TZ=Europe/Madrid @every 24h", "2026-10-24", []string{"10-25 00:00", "10-26 00:00"}},
	} {
		from, err := time.Parse(time.DateOnly, c.from)
		require.NoError(t, err)
		s := Schedule{Cron: c.cron, Next: from}
		for _, want := range c.want {
			require.NoError(t, s.advance(s.Next))
			require.Equal(t, want, s.Next.UTC().Format("01-02 15:04"), c.cron)
		}
	}
}

func TestStoredExpressionsKeepTheirTimes(t *testing.T) {
	friday := time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	for expression, want := range map[string]string{
		"0 0 20 * MON":      "01-05 00:00:00",
		"0 0 20 * */1":      "01-20 00:00:00",
		"0 0 */1 * MON":     "01-05 00:00:00",
		"0 0 */10 * SAT":    "01-03 00:00:00",
		"0 0 * * 1/2":       "01-05 00:00:00",
		"*/60 * * * *":      "01-02 13:00:00",
		"5 ? ? * * ?":       "01-02 12:00:05",
		"@every 500ms":      "01-02 12:00:01",
		"@every 2500ms":     "01-02 12:00:02",
		"@every 0s":         "01-02 12:00:01",
		"@every -5m":        "01-02 12:00:01",
		"@weekly":           "01-04 00:00:00",
		"0 0 * JUL WED":     "07-01 00:00:00",
		"0 0 * jul wed-fri": "07-01 00:00:00",
		"@monthly":          "02-01 00:00:00",
		"30 2 * * MON-FRI":  "01-05 02:30:00",
	} {
		s := Schedule{Cron: "CRON_TZ=UTC " + expression}
		require.NoError(t, s.advance(friday), expression)
		require.Equal(t, want, s.Next.UTC().Format("01-02 15:04:05"), expression)
	}
}

func TestBadExpressionsAreRefused(t *testing.T) {
	for _, expression := range []string{"", "CRON_TZ=UTC", "CRON_TZ=Nowhere/Else * * * * *", "0 0 * * 7", "* * * *", "@every day"} {
		s := Schedule{Cron: expression}
		require.ErrorContains(t, s.advance(time.Now()), "is not a cron expression", expression)
	}
	s := Schedule{Cron: "0 0 30 2 *"}
	require.ErrorContains(t, s.advance(time.Now()), "never comes")
}

func TestQuartzFormsAreRefused(t *testing.T) {
	for _, days := range []string{"L * *", "15W * *", "LW * *", "L-3 * *", "1,L JUL *", "* * L", "* * 5L", "* * WEDL", "* * 1#2"} {
		s := Schedule{Cron: "0 0 " + days}
		require.ErrorContains(t, s.advance(time.Now()), "Quartz's L, W and #", days)
	}
}
