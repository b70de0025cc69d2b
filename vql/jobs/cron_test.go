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
