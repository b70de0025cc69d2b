package trino

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
)

// job is a planned load. Its statements run in the order of the fields, and
// any may be missing.
type job struct {
	session  session
	settings *properties.Settings
	name     adapters.TableName
	// table is nil when the target does not exist.
	table        *table
	mode         pipeline.Mode
	isPublishing bool

	// countOld counts the rows that a replace removes, beside the other statements.
	countOld string
	removed  *int64
	// define makes a table beside the target, which is among the temporaries.
	temporaries []fmt.Stringer
	define      []string
	staging     *pipeline.Staging
	// adoption, if it succeeds, takes the place of the statements up to count.
	adoption *adoption
	schema   *temporarySchema
	// expose makes the external table over the staged files.
	external adapters.TableName
	expose   string
	// fill writes the rows to the table beside the target.
	fill string
	// slicing is nil when fill must run as it is.
	slicing *slicing
	// count counts the staged rows, where they are not those that fill reports.
	count string

	receipt receipt
	// alter and commit change a target that is not swapped.
	alter      []string
	added      lake.Added
	commit     string
	overwrites bool
	// upserts says that count gives a second number, of the keys that commit must report.
	upserts bool
	keys    int64
}

// adoption is how the table beside the target takes the staged files as they are.
type adoption struct {
	folder string
	// analyze counts the rows, and gathers the statistics that an INSERT would.
	analyze string
}

// temporarySchema is a catalog and a schema, in the last two parts of a name.
type temporarySchema adapters.TableName

const schemaPrefix = "schema "

func (s *temporarySchema) String() string { return schemaPrefix + adapters.TableName(*s).String() }

func (s *temporarySchema) create() string {
	return "CREATE SCHEMA " + adapters.TableName(*s).SQL(dialect{})
}

// statements lists what run issues when all goes well.
func (j *job) statements() []string {
	all := slices.Clone(j.define)
	if j.schema != nil {
		all = append(all, j.schema.create())
	}
	if j.adoption != nil {
		all = append(all, fmt.Sprintf("-- the files in %s are moved to %s", lake.URI(j.staging.Folder), j.adoption.folder), j.adoption.analyze)
	} else {
		all = slices.Concat(all, []string{j.expose, j.fill, j.count}, j.alter, []string{j.commit})
	}
	if j.receipt.Swap != nil {
		all = append(all, j.receipt.Swap.Statements(j.session)...)
	}
	return slices.DeleteFunc(all, func(statement string) bool { return statement == "" })
}

func (j *job) run(ctx context.Context, run *pipeline.Run) error {
	err := j.fillAndPublish(ctx, run)
	// A swap that fails halfway has moved the table itself.
	if _, failed := errors.AsType[*serverError](err); failed && (j.table == nil || !j.isPublishing) {
		if changed := j.checkDefinition(ctx); worker.HasCode(changed, worker.CodeTargetChanged) {
			return changed
		}
	}
	return err
}

func (j *job) fillAndPublish(ctx context.Context, run *pipeline.Run) error {
	waitForCount := func() {}
	if j.countOld != "" {
		counting, stop := context.WithCancel(ctx)
		session := j.session
		waitForCount = lake.CountRemoved(counting, run, func(ctx context.Context) (rows int64, err error) {
			err = lake.Numbers(ctx, session, j.countOld, &rows)
			if err == nil {
				j.removed = &rows
			}
			return rows, err
		})
		defer waitForCount()
		defer stop()
	}
	j.session.note = run.Issued
	files, err := j.prepare(ctx, run)
	if err != nil {
		return err
	}
	var rows int64
	if j.adoption != nil {
		rows, err = j.adopt(ctx, run, files)
	} else {
		rows, err = j.rewrite(ctx, run)
	}
	if err != nil {
		return err
	}
	waitForCount()
	// A new table's rename fails by itself if the name has been taken.
	if j.table != nil {
		if err := j.checkDefinition(ctx); err != nil {
			return err
		}
	}
	j.isPublishing = true
	if j.receipt.Swap != nil {
		return run.Publish(ctx, rows, lake.Encode(j.receipt), func(ctx context.Context) error {
			return j.receipt.Swap.Run(ctx, j.session, run)
		})
	}
	if j.overwrites && rows == 0 {
		return fmt.Errorf("the source has no rows, and %s cannot empty the external table %s; remove its files yourself", j.session.engine, j.receipt.Change.Table)
	}
	j.receipt.Change.Rows = rows
	var arrived int64
	err = run.Publish(ctx, rows, lake.Encode(j.receipt), func(ctx context.Context) (err error) {
		arrived, err = j.changeTarget(ctx, run)
		return err
	})
	if err != nil {
		return err
	}
	return j.checkArrival(ctx, arrived, rows)
}

// checkDefinition keeps a load from rounding a value to a column's new type, or swapping away a new column.
func (j *job) checkDefinition(ctx context.Context) error {
	session := j.session
	session.note = nil
	rows, err := session.Rows(ctx, "SHOW CREATE TABLE "+j.name.SQL(session))
	switch {
	case err != nil:
		if exists, unknown := session.Exists(ctx, j.name); unknown != nil || exists || j.table == nil {
			return err
		}
	case j.table == nil:
		return adapters.TableAppeared(j.name, j.mode)
	case columnsOf(definitionOf(rows[0][0])) == columnsOf(j.table.definition):
		return nil
	}
	return adapters.TableChanged(j.name)
}

// checkArrival compares the rows that the server reports for the commit with those that were sent.
func (j *job) checkArrival(ctx context.Context, reported, sent int64) error {
	arrived := reported
	switch {
	case j.upserts:
		// Each row of a key that the table has twice is reported.
		arrived, sent = min(reported, j.keys), j.keys
	case j.countOld != "" && !j.overwrites:
		// A MERGE also reports the rows that it deleted. If they do not make up the
		// difference, they may have changed since they were counted, so the table decides.
		if j.removed != nil && reported-*j.removed == sent {
			return nil
		}
		if lake.Numbers(ctx, j.session, j.countOld, &arrived) != nil {
			arrived = min(reported, sent)
		}
	}
	if arrived != sent {
		return lake.NotArrived(j.receipt.Change.Table, arrived, sent)
	}
	return nil
}

// prepare stages the files, while the server makes the work table.
func (j *job) prepare(ctx context.Context, run *pipeline.Run) (files []pipeline.StagedFile, err error) {
	if err := lake.Announce(run, j.temporaries...); err != nil {
		return nil, err
	}
	both, ctx := errgroup.WithContext(ctx)
	start := func(step func() error) { both.Go(func() error { return worker.Safely(step) }) }
	start(func() error { return lake.Define(ctx, j.session, j.define...) })
	if swap := j.receipt.Swap; swap != nil {
		start(func() error { return swap.RefuseHalfway(ctx, j.session) })
	}
	if j.staging != nil {
		start(func() (err error) {
			files, err = run.Stage(ctx, *j.staging)
			return err
		})
	}
	err = both.Wait()
	return files, err
}

// adopt moves the staged files into the work table, and has the server read them there.
func (j *job) adopt(ctx context.Context, run *pipeline.Run, files []pipeline.StagedFile) (rows int64, err error) {
	if _, err := lake.Adopt(ctx, j.staging.Folder, files, j.adoption.folder, j.receipt.Swap.Tag); err != nil {
		if ctx.Err() != nil {
			return 0, err
		}
		run.Notify(lake.Rewrites(j.session.engine, err))
		if _, err := j.rewrite(ctx, run); err != nil {
			return 0, err
		}
	}
	rows, err = j.session.execWatched(ctx, j.adoption.analyze, nil)
	return rows, j.explain(err)
}

// rewrite has the server read the staged files or the delegated query.
func (j *job) rewrite(ctx context.Context, run *pipeline.Run) (rows int64, err error) {
	if j.schema != nil {
		if err := lake.Announce(run, j.schema); err != nil {
			return 0, err
		}
		if err := lake.Define(ctx, j.session, j.schema.create()); worker.HasCode(err, worker.CodeUnavailable) {
			return 0, err
		} else if err != nil {
			return 0, fmt.Errorf("%w; name a schema for staging tables in '%s'", err, properties.StagingSchema.Key)
		}
	}
	if j.staging != nil {
		if err := lake.Announce(run, j.external); err != nil {
			return 0, err
		}
		if err := lake.Define(ctx, j.session, j.expose); err != nil {
			return 0, j.explain(err)
		}
	}
	rows, err = j.fillAndCount(ctx)
	return rows, j.explain(err)
}

// explain adds the remedies to a failure that the staged files may have caused.
func (j *job) explain(err error) error {
	if j.staging == nil || !mayConcernFiles(err) {
		return err
	}
	return lake.Unreadable(err, j.session.engine, *j.staging, j.settings)
}

func (j *job) fillAndCount(ctx context.Context) (rows int64, err error) {
	var fills []string
	if j.fill != "" {
		fills, err = j.slicing.split(ctx, j.session, j.fill)
		if err != nil {
			return 0, err
		}
	}
	for _, fill := range fills {
		written, err := j.session.execWatched(ctx, fill, nil)
		if err != nil {
			return 0, err
		}
		rows += written
	}
	switch {
	case j.upserts:
		err = lake.Numbers(ctx, j.session, j.count, &rows, &j.keys)
	case j.count != "":
		err = lake.Numbers(ctx, j.session, j.count, &rows)
	}
	return rows, err
}

// changeTarget records the ID of the query before the server begins it. It
// returns the number of rows that the server reports.
func (j *job) changeTarget(ctx context.Context, run *pipeline.Run) (rows int64, err error) {
	err = j.added.Widen(ctx, j.session, j.alter, func(added *lake.Added) error {
		j.receipt.Added = added
		return run.Amend(lake.Encode(j.receipt))
	})
	if err != nil {
		return 0, err
	}
	rows, err = j.session.execWatched(ctx, j.commit, func(id string) error {
		j.receipt.Change.Query = id
		return run.Amend(lake.Encode(j.receipt))
	})
	if j.overwrites && mayConcernFiles(err) {
		const advice = "an external table is overwritten only on HDFS; on an object store, load a managed or an Iceberg table"
		return 0, fmt.Errorf("%w (%s)", err, advice)
	}
	return rows, err
}

func (t *target) Discard(ctx context.Context, name string) error {
	schema, isSchema := strings.CutPrefix(name, schemaPrefix)
	if !isSchema {
		return lake.DropTemporary(ctx, t.plain(), t, name)
	}
	parts, err := adapters.ParseTableName(schema)
	if err != nil {
		return err
	}
	return t.plain().Exec(ctx, "DROP SCHEMA IF EXISTS "+parts.SQL(t))
}
