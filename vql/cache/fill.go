package cache

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

// filler loads the tables of one view's cache. Its user has the cache's lock.
type filler struct {
	*Statement
	scope Scope
	cache *viewCache
}

// fillPlan says what a new entry is to hold.
type fillPlan struct {
	pattern []string
	// query selects the rows. If it is nil, they are the view's rows that meet the pattern.
	query *syntax.Query
	// database is what the query's names are relative to, if not the view's.
	database string
	// replaces picks more entries to retire, beside those that the new one makes needless.
	replaces func(Entry) bool
	// adjust, if set, changes the entry before it is published.
	adjust func(*Entry)
	// reloadsAbove counts the load as a write, so that what is built on the view is reloaded.
	reloadsAbove bool
	// reloadsAll says that the view's other entries are loaded again too, so none can conflict.
	reloadsAll bool
}

// fill loads a new table and publishes it as an entry.
func (f filler) fill(ctx context.Context, plan fillPlan) (_ Entry, err error) {
	c := f.cache
	if plan.query == nil {
		plan.query, err = queryOfPattern(c.view.Name, plan.pattern)
		if err != nil {
			return Entry{}, err
		}
	}
	table := adapters.TableName{Name: tableName(c.view.Name, f.Overrides[properties.ExecutionID.Key])}
	entry := Entry{
		View: c.view.Name, Conditions: plan.pattern, Definition: c.definition,
		DataSource: c.dataSource, Place: c.place, Table: c.connection.Qualify(table),
	}
	job := Job{Query: plan.query, Database: cmp.Or(plan.database, c.view.Name.Database), Mode: pipeline.Create}
	if f.DryRun {
		_, err := f.load(ctx, job, &entry)
		return entry, err
	}
	unpin, err := f.entries.add(ctx, entry)
	if err != nil {
		return entry, err
	}
	defer unpin()
	f.scope.activity.update(func() { f.scope.activity.needsCleanup = true })
	_, err = f.asWrite(ctx, plan.reloadsAbove, func() (history.Record, error) {
		record, err := f.load(ctx, job, &entry)
		if err == nil {
			entry.Rows = record.Written
			err = f.publish(ctx, plan, &entry)
		}
		// Nobody reads the table until its entry is published, so the outcome is never in doubt.
		record.Status = history.Done
		record.Trace.Published = err == nil
		return record, err
	})
	return entry, err
}

// load runs a job into an entry's table, and sets the entry's columns and times.
func (f filler) load(ctx context.Context, job Job, entry *Entry) (history.Record, error) {
	asOf := time.Now()
	job.Scope = f.scope.holding(f.cache.node)
	job.Scope.asOf = &asOf
	job.Trigger = f.Trigger
	job.Into = load.Destination{Connection: &f.cache.connection, Table: entry.Table, Label: f.cache.node.String()}
	var rows pipeline.Source
	job.Convert = func(ctx context.Context, source pipeline.Source) (pipeline.Source, error) {
		rows = source
		return storedRows(ctx, source)
	}
	record, err := f.Loader.Load(ctx, job)
	if err == nil && job.Mode == pipeline.Create && rows != nil {
		// Inferred types are final only now.
		entry.Columns = rows.Info().Schema
	}
	entry.AsOf, entry.Loaded = asOf, time.Now()
	return record, err
}

// asWrite runs a load of the cache. With reloadsAbove, what is built on the view is reloaded after it.
func (f filler) asWrite(ctx context.Context, reloadsAbove bool, run func() (history.Record, error)) (history.Record, error) {
	if !reloadsAbove {
		return run()
	}
	node := f.cache.node
	w := &trackedWrite{Statement: f.Statement, scope: f.scope, operation: Operation, target: node.String()}
	w.reaches = func(g *dependencies, n Node) bool { return slices.Contains(g.below[n], node) }
	return w.run(ctx, run)
}

// publish makes a loaded entry live, and retires those that it replaces.
func (f filler) publish(ctx context.Context, plan fillPlan, entry *Entry) (err error) {
	var retired []Entry
	if entry.Rows > 0 && !plan.reloadsAll {
		retired, err = f.conflicting(ctx, *entry)
		if err != nil {
			return err
		}
	}
	ctx = context.WithoutCancel(ctx)
	if plan.adjust != nil {
		plan.adjust(entry)
	}
	live, err := f.entries.live(ctx, entry.View)
	if err != nil {
		return err
	}
	// The newest entries come first, so the oldest are evicted when there is no room.
	room := f.cache.maxEntries - 1
	for _, old := range live {
		isNeedless := old.Invalid || old.Definition != entry.Definition || entry.IsWhole() || slices.Equal(old.Conditions, entry.Conditions)
		if !isNeedless {
			room--
		}
		if isNeedless || room < 0 || plan.replaces != nil && plan.replaces(old) {
			retired = append(retired, old)
		}
	}
	if err := f.entries.publish(ctx, *entry, retired); err != nil {
		return err
	}
	// The view may have been redefined or dropped during the load.
	_, err = f.revalidate(ctx, entry.View)
	return err
}
