package statetest

import (
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/jobs"
	"github.com/vqload/vqload/worker/history"
)

func jobIDs(list []jobs.Job, err error) string {
	return names(must(list, err), func(j jobs.Job) string { return j.ID })
}

func scheduleNames(list []jobs.Schedule, err error) string {
	return names(must(list, err), func(s jobs.Schedule) string { return s.Name })
}

func (s subject) queue() {
	ctx, writer, reader := s.Context(), s.store.Jobs(), s.other.Jobs()
	for _, id := range []string{"d", "c", "b", "a"} {
		s.ok(writer.SaveJob(ctx, jobs.Job{ID: id, Status: jobs.Queued}))
	}
	running := jobs.Job{ID: "d", Status: history.Running, Submitted: minute(1), Task: jobs.Task{Sealed: []byte{0, 0xff}}}
	s.ok(writer.SaveJob(ctx, running))
	require.Equal(s, &running, found(reader.Get(ctx, "d")))
	require.Equal(s, "d c b a", jobIDs(reader.Pending(ctx)))

	s.ok(writer.DeleteJob(ctx, "c"))
	require.Nil(s, found(reader.Get(ctx, "c")))
	for _, id := range []string{"c", "a", "b"} {
		s.ok(writer.SaveJob(ctx, jobs.Job{ID: id, Status: history.Done}))
	}
	require.Equal(s, "c a b", jobIDs(reader.Latest(ctx, 3)))
	require.Equal(s, "d", jobIDs(reader.Pending(ctx)))
	require.Equal(s, 1, must(reader.CountPending(ctx)))

	s.ok(writer.DeleteEnded(ctx, 2))
	require.Equal(s, "c a d", jobIDs(reader.Latest(ctx, 10)))
}

func (s subject) schedules() {
	ctx, writer, reader := s.Context(), s.store.Jobs(), s.other.Jobs()
	for i, name := range []string{"c", "b", "a"} {
		s.ok(writer.SaveSchedule(ctx, jobs.Schedule{Name: name, Next: minute(i)}))
	}
	require.Equal(s, "a b c", scheduleNames(reader.Schedules(ctx)))
	require.Equal(s, "b c", scheduleNames(reader.DueSchedules(ctx, minute(1))))

	later := jobs.Schedule{Name: "b", Cron: "@daily", Next: minute(5), LastJob: "j"}
	s.ok(writer.SaveSchedule(ctx, later))
	s.ok(writer.DeleteSchedule(ctx, "c"))
	require.Equal(s, &later, found(reader.Schedule(ctx, "b")))
	require.Nil(s, found(reader.Schedule(ctx, "c")))
	require.Equal(s, "a", scheduleNames(reader.DueSchedules(ctx, minute(4))))
}
