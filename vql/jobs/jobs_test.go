package jobs_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/test/testhome"
	"github.com/vqload/vqload/vql/jobs"
	"github.com/vqload/vqload/worker/history"
)

func open(t *testing.T) jobs.Storage { return testhome.State(t, t.TempDir()).Jobs() }

func TestMissedTimesMakeOneJobAndRunsDoNotPileUp(t *testing.T) {
	store, ctx := jobs.NewStore(open(t)), t.Context()
	require.NoError(t, store.PutSchedule(ctx, jobs.Schedule{Name: "s", Cron: "CRON_TZ=UTC 0 * * * *"}, nil))
	fire := func(hours time.Duration, room int) []jobs.Job {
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

func TestAJobThatKeepsKillingTheServerIsGivenUp(t *testing.T) {
	storage, ctx := open(t), t.Context()
	store := jobs.NewStore(storage)
	for id, crashes := range map[string]int{"unlucky": 0, "deadly": 4} {
		job, err := store.Submit(ctx, jobs.Task{Target: id, Sealed: []byte("statement")}, id, 10)
		require.NoError(t, err)
		job.Status, job.Crashes = history.Running, crashes
		require.NoError(t, storage.SaveJob(ctx, job))
	}
	stop := make(chan struct{})
	runner := jobs.Runner{Store: store, Log: slog.Default(), Limits: func() (int, int) { return 2, 10 }}
	runner.Execute = func(context.Context, jobs.Job) error {
		close(stop)
		return nil
	}
	runner.Run(ctx, stop)
	for id, status := range map[string]history.Status{"unlucky": history.Done, "deadly": history.Failed} {
		job, _, err := store.Get(ctx, id)
		require.NoError(t, err)
		require.Equal(t, status, job.Status)
		require.True(t, job.Resumed)
		require.Empty(t, job.Sealed)
	}
}

func TestANewIntervalMustBeMoreThanZero(t *testing.T) {
	store := jobs.NewStore(open(t))
	for _, cron := range []string{"@every 0s", "@every -5m", "TZ=UTC @every 0 "} {
		require.ErrorContains(t, store.PutSchedule(t.Context(), jobs.Schedule{Name: "s", Cron: cron}, nil), "more than zero", cron)
	}
	require.NoError(t, store.PutSchedule(t.Context(), jobs.Schedule{Name: "s", Cron: "TZ=UTC @every 500ms "}, nil))
}
