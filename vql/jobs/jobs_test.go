package jobs

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/history"
)

func open(t *testing.T) *Store {
	store, err := Open(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func TestMissedTimesMakeOneJobAndRunsDoNotPileUp(t *testing.T) {
	store, ctx := open(t), t.Context()
	require.NoError(t, store.PutSchedule(ctx, Schedule{Name: "s", Cron: "CRON_TZ=UTC 0 * * * *"}, nil))
	fire := func(hours time.Duration, room int) []Job {
		require.NoError(t, store.Fire(ctx, time.Now().Add(hours*time.Hour), room))
		pending, err := store.Pending(ctx)
		require.NoError(t, err)
		return pending
	}
	require.Empty(t, fire(-1, 10))
	require.Empty(t, fire(24, 0))
	first := fire(24, 10)
	require.Len(t, first, 1)
	require.Equal(t, first, fire(48, 10))
	_, err := store.Cancel(ctx, first[0].ID, "admin")
	require.NoError(t, err)
	require.NotEqual(t, first[0].ID, fire(48, 10)[0].ID)
}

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

func TestAJobThatKeepsKillingTheServerIsGivenUp(t *testing.T) {
	store, ctx := open(t), t.Context()
	for id, crashes := range map[string]int{"unlucky": 0, "deadly": mostCrashes - 1} {
		_, err := store.Submit(ctx, Task{Target: id, Sealed: []byte("statement")}, id, 10)
		require.NoError(t, err)
		_, err = store.update(ctx, id, func(job *Job) { job.Status, job.Crashes = history.Running, crashes })
		require.NoError(t, err)
	}
	stop := make(chan struct{})
	runner := Runner{Store: store, Log: slog.Default(), Limits: func() (int, int) { return 2, 10 }, Execute: func(context.Context, Job) error {
		close(stop)
		return nil
	}}
	runner.Run(ctx, stop)
	for id, status := range map[string]history.Status{"unlucky": history.Done, "deadly": history.Failed} {
		job, _, err := store.Get(ctx, id)
		require.NoError(t, err)
		require.Equal(t, status, job.Status)
		require.True(t, job.Resumed)
		require.Empty(t, job.Sealed)
	}
}
