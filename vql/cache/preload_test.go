package cache

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheLastRefreshDate(t *testing.T) {
	defer func(zone *time.Location) { time.Local = zone }(time.Local)
	e := entryOf(t, "TRUE")
	e.AsOf = time.Date(2024, 3, 2, 10, 30, 0, 999, time.UTC)
	e.Increments = map[string]time.Time{condition(t, "birthday >= '@LAST_REFRESH_DATE'").String(): e.AsOf.Add(time.Hour)}
	for _, c := range []struct {
		hours      int
		text, want string
	}{
		{0, "birthday > '@LAST_REFRESH_DATE'", "birthday > '2024-03-02 10:29:00'"},
		{0, "birthday >= '@LAST_REFRESH_DATE'", "birthday >= '2024-03-02 11:29:00'"},
		{9, "birthday > '@LAST_REFRESH_DATE'", "birthday > '2024-03-02 10:29:00'"},
		{-8, "birthday > '@LAST_REFRESH_DATE'", "birthday > '2024-03-02 02:29:00'"},
		{0, "v.day > '@LAST_REFRESH_DATE' OR birthday > '@LAST_REFRESH_DATE'", "v.day > '2024-03-01' OR birthday > '2024-03-02 10:29:00'"},
		{0, "'@LAST_REFRESH_DATE' < day", "'2024-03-01' < day"},
	} {
		time.Local = time.FixedZone("", c.hours*3600)
		got, err := since(e, condition(t, c.text), time.Minute, false)
		require.NoError(t, err)
		require.Equal(t, condition(t, c.want).String(), got.String())
	}
	all := condition(t, "birthday > '@LAST_REFRESH_DATE' OR sent > '@LAST_REFRESH_DATE' OR day > '@LAST_REFRESH_DATE'")
	got, err := since(e, all, time.Minute, true)
	require.NoError(t, err)
	require.Equal(t, "birthday > '2024-03-01 22:29:00' OR sent > '2024-03-01 22:29:00+00' OR day > '2024-02-29'", got.String())
}
