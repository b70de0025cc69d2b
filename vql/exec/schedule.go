package exec

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/cache"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/jobs"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

func (x *execution) createSchedule(ctx context.Context, s *syntax.CreateSchedule) error {
	inner := &execution{Session: x.Session, sink: x.sink, text: s.Inner.Text}
	if err := inner.prepare(ctx, s.Inner.Statement); err != nil {
		return err
	}
	if inner.overrides[properties.ExecutionID.Key] != "" {
		return errors.New("each run of a schedule gets an execution ID of its own; leave out 'execution_id'")
	}
	if inner.overrides[properties.RejectFile.Key] != "" {
		return errors.New("each run of a schedule gets a reject file of its own, in the home folder; leave out 'reject_file'")
	}
	task, err := inner.task(ctx, s.Inner.Statement, catalog.Name{})
	if err != nil {
		return err
	}
	err = inner.checkRepeatable(ctx, s.Inner.Statement)
	if _, mayPass := errors.AsType[originError](err); mayPass {
		x.sink.Notice(fmt.Sprintf("a run would fail now: %v", worker.InVQL(err)))
	} else if err != nil {
		return err
	}
	store, err := x.Jobs()
	if err != nil {
		return err
	}
	isAdministrator := IsAdministrator(ctx, x.user)
	err = store.PutSchedule(ctx, jobs.Schedule{Task: task, Name: string(s.Name), Cron: string(s.Cron)}, func(old jobs.Schedule) error {
		switch {
		case old.UserID != task.UserID && !isAdministrator:
			return fmt.Errorf("%w: schedule %s is another user's", ErrDenied, s.Name)
		case !s.Replace:
			return fmt.Errorf("schedule %s %w; use CREATE OR REPLACE SCHEDULE", s.Name, catalog.ErrExists)
		}
		return nil
	})
	if err == nil && !IsServed(x.Runtime) {
		x.sink.Notice("a schedule runs only while vqload serve does")
	}
	return err
}

var errSecondRun = errors.New("the second run would find that the table exists; schedule CREATE OR REPLACE")

// checkRepeatable refuses now what would otherwise fail unwatched, run after
// run. It plans the statement as a run does, and moves no rows.
func (x *execution) checkRepeatable(ctx context.Context, statement syntax.Statement) error {
	var err error
	switch s := statement.(type) {
	case *syntax.CreateRemoteTable:
		if !s.Replace {
			return errSecondRun
		}
		_, err = x.remoteTableLoad(ctx, s)
	case *syntax.CreateSummary:
		if !s.Replace {
			return errSecondRun
		}
		err = x.checkSummaryTarget(ctx, s)
	case *syntax.Refresh:
		return x.checkRefreshable(ctx, s.Name)
	case *syntax.Select:
		return x.checkPreload(ctx, s.Query)
	case *syntax.Insert:
		return x.checkInsertable(ctx, s)
	}
	if err != nil {
		return err
	}
	q, database := x.queryIn(statement)
	_, _, err = x.check(ctx, database, q)
	return err
}

func (x *execution) checkSummaryTarget(ctx context.Context, s *syntax.CreateSummary) error {
	if s.Into.Name == "" {
		return errors.New("a summary without INTO loads nothing; schedule its REFRESH")
	}
	table, err := placed(x.name(s.Name).Database, string(s.Name.Name), s.Placement)
	if err == nil {
		_, err = x.Connection(ctx, table.dataSource)
	}
	return err
}

func (x *execution) checkRefreshable(ctx context.Context, name syntax.Ref) error {
	view, err := x.Catalog.View(ctx, x.name(name))
	if err != nil {
		return err
	}
	if !hasOwnTable(view) && view.Cache.Mode != catalog.CacheOff {
		_, err := x.caches().NewPreload(ctx, x.database, syntax.SelectAll(name))
		return err
	}
	_, q, err := x.refreshLoad(ctx, view)
	if err == nil {
		_, _, err = x.asDefiner().check(ctx, view.Name.Database, q)
	}
	return err
}

// checkPreload follows task, which has bound the query.
func (x *execution) checkPreload(ctx context.Context, q *syntax.Query) error {
	view, err := cache.PreloadedView(x.database, q)
	if err != nil {
		return err
	}
	if err := x.demand(ctx, Need{Write, view}); err != nil {
		return err
	}
	_, err = x.caches().NewPreload(ctx, x.database, q)
	return err
}

// checkInsertable connects last, so that a target that is down hides no mistake in the query.
func (x *execution) checkInsertable(ctx context.Context, s *syntax.Insert) error {
	view, err := x.Catalog.View(ctx, x.name(s.Into))
	if err != nil {
		return err
	}
	if _, _, err := x.tableOf(ctx, view); err != nil {
		return err
	}
	var columns column.Schema
	if s.Query != nil {
		columns, _, err = x.check(ctx, x.database, s.Query)
		if err != nil {
			return err
		}
	}
	if _, err := x.viewTarget(ctx, s.Into); err != nil {
		return originError{err}
	}
	load, err := x.insertLoad(ctx, s)
	switch {
	case err != nil:
		return err
	case s.Query == nil:
		return tryOpening(cache.WithoutLoads(ctx), load.Open)
	}
	return x.checkInsert(ctx, s, columns)
}

// checkInsert refuses a query whose columns do not match those of its target.
func (x *execution) checkInsert(ctx context.Context, s *syntax.Insert, columns column.Schema) error {
	into, err := x.viewTarget(ctx, s.Into)
	if err != nil {
		return err
	}
	settings, err := x.Runtime.Settings("", nil, x.overrides)
	if err != nil {
		return err
	}
	if !properties.AddColumns.Of(settings) {
		// The table would refuse the columns that the view leaves for it to judge.
		into.View.Columns = into.Columns
	}
	noRows := func(context.Context) (pipeline.Source, error) {
		return pipeline.NewValues("the query", columns, nil), nil
	}
	return tryOpening(ctx, renaming(into.Location, noRows, texts(s.Columns)))
}

func tryOpening(ctx context.Context, open opener) error {
	source, err := open(ctx)
	if err != nil {
		return err
	}
	return source.Close()
}

// schedules returns the one of a name, or all when that is empty, among those
// that the user may see.
func (x *execution) schedules(ctx context.Context, name string) (*jobs.Store, []jobs.Schedule, error) {
	store, err := x.Jobs()
	if err != nil {
		return nil, nil, err
	}
	all, err := store.Schedules(ctx)
	isAdministrator := IsAdministrator(ctx, x.user)
	all = slices.DeleteFunc(all, func(s jobs.Schedule) bool {
		return name != "" && s.Name != name || !isAdministrator && s.UserID != userID(x.user)
	})
	if err == nil && name != "" && len(all) == 0 {
		err = fmt.Errorf("schedule %s %w", name, catalog.ErrNotFound)
	}
	return store, all, err
}

func (x *execution) dropSchedule(ctx context.Context, name string) error {
	store, _, err := x.schedules(ctx, name)
	if err != nil {
		return err
	}
	return store.DropSchedule(ctx, name)
}

func (x *execution) listSchedules(ctx context.Context, name string) error {
	store, schedules, err := x.schedules(ctx, name)
	if err != nil {
		return err
	}
	list := newListing("name text, cron text, owner text, next_run timestamptz, last_load text, last_status text, statement text")
	for _, s := range schedules {
		last, _, err := store.Get(ctx, s.LastJob)
		if err != nil {
			return err
		}
		owner, err := x.accountName(ctx, s.UserID, s.User)
		if err != nil {
			return err
		}
		list.add(s.Name, s.Cron, owner, moment(s.Next), s.LastJob, string(last.Status), s.Shown)
	}
	return x.emit(ctx, list.source())
}
