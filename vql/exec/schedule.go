package exec

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/jobs"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
)

func handleCreateSchedule(s *Session, st *syntax.CreateSchedule) command {
	return command{
		name: "CREATE SCHEDULE", run: bind(createSchedule, st), query: commandFor(s, st.Inner.Statement).query,
		needs: anyUser, // The inner statement has needs of its own.
	}
}

func createSchedule(ctx context.Context, r *request, st *syntax.CreateSchedule) error {
	inner := r.nested(r.sink)
	inner.text = st.Inner.Text
	if err := prepare(ctx, inner, st.Inner.Statement); err != nil {
		return err
	}
	if inner.executionID() != "" {
		return errors.New("each run of a schedule gets an execution ID of its own; leave out 'execution_id'")
	}
	if inner.overrides[properties.RejectFile.Key] != "" {
		return errors.New("each run of a schedule gets a reject file of its own, in the home folder; leave out 'reject_file'")
	}
	task, err := storableTask(ctx, inner)
	if err != nil {
		return err
	}
	err = inner.command.load.checkRepeatable(ctx, inner)
	_, mayPass := errors.AsType[originError](err)
	if mayPass {
		r.sink.Notice(fmt.Sprintf("a run would fail now: %v", worker.InVQL(err)))
	} else if err != nil {
		return err
	}
	isAdministrator := r.isAdministrator(ctx)
	schedule := jobs.Schedule{Task: task, Name: string(st.Name), Cron: string(st.Cron)}
	err = r.Jobs.PutSchedule(ctx, schedule, func(old jobs.Schedule) error {
		switch {
		case old.UserID != task.UserID && !isAdministrator:
			return fmt.Errorf("%w: schedule %s is another user's", auth.ErrDenied, st.Name)
		case !st.Replace:
			return fmt.Errorf("schedule %s %w; use CREATE OR REPLACE SCHEDULE", st.Name, catalog.ErrExists)
		}
		return nil
	})
	if err == nil && !IsServed(r.Runtime) {
		r.sink.Notice("a schedule runs only while vqload serve does")
	}
	return err
}

// visibleSchedules returns the one of a name, or all when that is empty, among those
// that the user may see.
func visibleSchedules(ctx context.Context, r *request, name string) ([]jobs.Schedule, error) {
	all, err := r.Jobs.Schedules(ctx)
	isAdministrator := r.isAdministrator(ctx)
	all = slices.DeleteFunc(all, func(s jobs.Schedule) bool {
		return name != "" && s.Name != name || !isAdministrator && s.UserID != auth.IDOf(r.user)
	})
	if err == nil && name != "" && len(all) == 0 {
		err = fmt.Errorf("schedule %s %w", name, catalog.ErrNotFound)
	}
	return all, err
}

func dropSchedule(ctx context.Context, r *request, name string) error {
	_, err := visibleSchedules(ctx, r, name)
	if err != nil {
		return err
	}
	return r.Jobs.DropSchedule(ctx, name)
}

func listSchedules(ctx context.Context, r *request, name string) (*listing, error) {
	schedules, err := visibleSchedules(ctx, r, name)
	if err != nil {
		return nil, err
	}
	list := newListing("name text, cron text, owner text, next_run timestamptz, last_load text, last_status text, statement text")
	for _, s := range schedules {
		last, _, err := r.Jobs.Get(ctx, s.LastJob)
		if err != nil {
			return nil, err
		}
		owner, err := accountName(ctx, r, s.UserID, s.User)
		if err != nil {
			return nil, err
		}
		list.add(s.Name, s.Cron, owner, formatTime(s.Next), s.LastJob, string(last.Status), s.Shown)
	}
	return list, nil
}
