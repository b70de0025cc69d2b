package hive

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
)

// receipt has at most one of its fields beside Added. With none, the outcome of
// one statement is in doubt, and these engines keep no record of it.
type receipt struct {
	Swap *lake.Swap `json:"swap,omitempty"`
	Move *move      `json:"move,omitempty"`
	// Repeat is a statement that does nothing when it has been done.
	Repeat string `json:"repeat,omitempty"`
	// Untouched says that the statement was not sent, or that the server failed it.
	Untouched bool        `json:"untouched,omitempty"`
	Added     *lake.Added `json:"added,omitempty"`
}

func (j *job) encode(r receipt) string {
	r.Added = j.added
	return lake.Encode(r)
}

// widen adds the new columns to the target, and then to the receipt.
func (j *job) widen(ctx context.Context, s session, run *pipeline.Run, r receipt) error {
	return lake.Added{Table: j.name, Columns: j.Added.Names()}.Widen(ctx, s, j.addColumns(j.name), func(added *lake.Added) error {
		j.added = added
		return run.Amend(j.encode(r))
	})
}

func (j *job) run(ctx context.Context, s session, run *pipeline.Run) error {
	err := j.fillAndPublish(ctx, s, run)
	// A swap that fails halfway has moved the table itself.
	if _, failed := errors.AsType[*Failure](err); failed && (j.table == nil || !j.isPublishing) {
		if changed := j.checkDefinition(ctx, s); worker.HasCode(changed, worker.CodeTargetChanged) {
			return changed
		}
	}
	return err
}

func (j *job) fillAndPublish(ctx context.Context, s session, run *pipeline.Run) error {
	counting, stop := context.WithCancel(ctx)
	waitForCount := func() {}
	if j.removesRows() && !j.countsOldFooters() {
		waitForCount = lake.CountRemoved(counting, run, j.countTarget)
	}
	defer waitForCount()
	defer stop()
	files, folder, err := j.prepare(ctx, s, run)
	if err != nil {
		return err
	}
	rows, err := j.fillAndCount(ctx, s, run, files, folder)
	if _, failed := errors.AsType[*Failure](err); failed && j.staging != nil && j.volume == "" {
		return lake.Unreadable(err, string(j.Engine), *j.staging, j.request.Settings)
	} else if err != nil {
		return err
	}
	if j.removesRows() && j.countsOldFooters() {
		waitForCount = lake.CountRemoved(counting, run, j.countOldFooters)
	}
	waitForCount()
	// A new table's rename fails by itself if the name has been taken.
	if j.table != nil {
		if err := j.checkDefinition(ctx, s); err != nil {
			return err
		}
	}
	j.isPublishing = true
	if err := j.publish(ctx, s, run, rows, folder); err != nil {
		return err
	}
	return j.checkArrival(ctx, files, rows)
}

// checkDefinition keeps a load from rounding a value to a column's new type, or swapping away a new column.
func (j *job) checkDefinition(ctx context.Context, s session) error {
	now, err := s.describe(ctx, j.name)
	switch {
	case err != nil:
		if exists, unknown := s.Exists(ctx, j.name); unknown != nil || exists || j.table == nil {
			return err
		}
	case j.table == nil:
		return adapters.TableAppeared(j.name, j.request.Mode)
	case slices.Equal(now.Columns, j.table.Columns):
		return nil
	}
	return adapters.TableChanged(j.name)
}

// checkArrival follows a publish. These engines do not say how many rows a
// statement wrote, and counting a table that was added to could take hours.
func (j *job) checkArrival(ctx context.Context, files []pipeline.StagedFile, sent int64) error {
	switch {
	case j.method == bySwap:
		// The table itself was counted.
	case j.Mode == pipeline.Replace:
		// A count that fails proves nothing.
		if arrived, err := j.countTarget(ctx); err == nil && arrived != sent {
			return lake.NotArrived(j.name, arrived, sent)
		}
	case !j.usesWork() && j.volume == "":
		return lake.CheckStaged(ctx, j.name, j.staging.Folder, files)
	}
	return nil
}

func (j *job) publish(ctx context.Context, s session, run *pipeline.Run, rows int64, folder string) error {
	switch {
	case j.method == bySwap:
		swap := j.swap()
		return run.Publish(ctx, rows, lake.Encode(receipt{Swap: &swap}), func(ctx context.Context) error {
			return swap.Run(ctx, s, run)
		})
	case j.method == byMove && rows > 0:
		return j.publishMove(ctx, s, run, rows, folder)
	}
	return run.Publish(ctx, rows, j.encode(receipt{Untouched: true}), func(ctx context.Context) error { return j.changeTarget(ctx, s, run) })
}

// prepare stages the files, while the server makes the work table. It returns
// that table's folder when files will move to or from it.
func (j *job) prepare(ctx context.Context, s session, run *pipeline.Run) (files []pipeline.StagedFile, folder string, err error) {
	if j.usesWork() {
		if err := lake.Announce(run, lake.Aside(j.name, j.request.Tag), j.work()); err != nil {
			return nil, "", err
		}
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defined := make(chan error, 1)
	go func() {
		err := worker.Safely(func() (err error) {
			folder, err = j.define(ctx, s)
			return err
		})
		if err != nil {
			stop(err)
		}
		defined <- err
	}()
	if j.staging != nil {
		files, err = run.Stage(ctx, *j.staging)
	}
	if err == nil && j.volume != "" {
		err = j.upload(ctx, run, files)
	}
	err = cmp.Or(<-defined, err)
	return files, folder, err
}

func (j *job) define(ctx context.Context, s session) (folder string, err error) {
	if j.method == bySwap {
		if err := j.swap().RefuseHalfway(ctx, s); err != nil {
			return "", err
		}
	}
	if err := lake.Define(ctx, s, j.defineWork()...); err != nil {
		return "", err
	}
	if j.method != byMove && (!j.adopts || j.Engine != Spark) {
		return "", nil
	}
	work, err := s.describe(ctx, j.work())
	if err != nil {
		return "", err
	}
	return work.location(), nil
}

func (j *job) removesRows() bool {
	return j.table != nil && (j.method == bySwap || j.Mode == pipeline.Replace)
}

// countTarget has a session of its own, since Spark's remember the files that they have read.
func (j *job) countTarget(ctx context.Context) (rows int64, err error) {
	err = j.within(ctx, j.request.Settings, anyRows, func(s session) error { return lake.Numbers(ctx, s, lake.CountAll(s, j.name), &rows) })
	return rows, err
}

// countsOldFooters is true of a table whose folder is likely to be beside the work table's.
func (j *job) countsOldFooters() bool {
	return j.countsFooters() && j.method == bySwap && j.table.format() == formatParquet && j.table.partitions == nil && !j.table.isExternal()
}

// countOldFooters saves a Spark job, once the staged files have proved to be on the warehouse's store.
func (j *job) countOldFooters(ctx context.Context) (int64, error) {
	if j.isAdopted {
		if folder, found := lake.FindFolder(ctx, j.staging.Folder, j.table.location()); found {
			if rows, err := countFooters(ctx, folder); err == nil {
				return rows, nil
			}
		}
	}
	return j.countTarget(ctx)
}

func (j *job) fillAndCount(ctx context.Context, s session, run *pipeline.Run, files []pipeline.StagedFile, folder string) (rows int64, err error) {
	var adopted storage.Location
	switch {
	case j.adopts && j.Engine == Spark:
		// Spark's own tables refuse LOAD DATA, and a rename from here is quicker too.
		adopted, err = lake.Adopt(ctx, j.staging.Folder, files, folder, j.request.Tag)
	case j.adopts:
		err = lake.Define(ctx, s, append([]string{loadData(j.Engine, j.folder(), j.work(), false)}, j.refresh(j.work())...)...)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return 0, err
	case err != nil:
		run.Notify(lake.Rewrites(string(j.Engine), err))
	case j.countsFooters():
		j.isAdopted = true
		return countFooters(ctx, adopted)
	}
	if err != nil || !j.adopts {
		if err := j.rewrite(ctx, s, run); err != nil {
			return 0, err
		}
	}
	err = lake.Numbers(ctx, s, j.count(), &rows)
	return rows, err
}

// countsFooters reports whether the rows are counted here, which saves a Spark job.
func (j *job) countsFooters() bool {
	return j.adopts && j.Engine == Spark && !lake.IsRare(properties.Compression.Of(j.request.Settings))
}

// countFooters counts the rows of all files that are in a table's folder.
func countFooters(ctx context.Context, location storage.Location) (int64, error) {
	entries, err := location.Store.List(ctx, location.Path)
	var total atomic.Int64
	counts, ctx := errgroup.WithContext(ctx)
	counts.SetLimit(lake.FilesAtOnce)
	for _, entry := range entries {
		// The engines skip such files as _SUCCESS.
		if strings.IndexAny(path.Base(entry.Path), "._") == 0 {
			continue
		}
		counts.Go(func() error {
			rows, err := parquet.CountRows(ctx, storage.File{Location: location.At(entry.Path), Entry: entry})
			total.Add(rows)
			return err
		})
	}
	err = cmp.Or(counts.Wait(), err)
	return total.Load(), err
}

// rewrite has the engine read the staged files or the delegated query.
func (j *job) rewrite(ctx context.Context, s session, run *pipeline.Run) error {
	if expose := j.expose(); expose != nil {
		if err := lake.Announce(run, j.external()); err != nil {
			return err
		}
		if err := lake.Define(ctx, s, expose...); err != nil {
			return err
		}
	}
	for _, statement := range j.fill() {
		if err := s.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) changeTarget(ctx context.Context, s session, run *pipeline.Run) error {
	if err := j.widen(ctx, s, run, receipt{Untouched: true}); err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	var sent receipt
	if j.copies() {
		sent.Repeat = j.commit()
	}
	if err := run.Amend(j.encode(sent)); err != nil {
		return err
	}
	err := s.Exec(ctx, j.commit())
	// Nobody repeats a statement that the user stopped.
	if _, failed := errors.AsType[*Failure](err); failed || err != nil && ctx.Err() != nil {
		return errors.Join(err, run.Amend(j.encode(receipt{Untouched: failed})))
	}
	return err
}

func (t *target) Recover(ctx context.Context, text string) (outcome pipeline.Outcome, err error) {
	r, err := lake.Decode[receipt](text)
	switch {
	case err != nil, r == receipt{Added: r.Added}:
		return pipeline.Unknown, err
	case r.Untouched && r.Added == nil:
		return pipeline.NotPublished, nil
	}
	err = t.within(ctx, nil, anyRows, func(s session) (err error) {
		switch {
		case r.Untouched:
			outcome = pipeline.NotPublished
		case r.Swap != nil:
			outcome, err = r.Swap.Recover(ctx, s)
		case r.Move != nil:
			outcome, err = r.Move.recover(ctx, s)
		default:
			err = s.Exec(ctx, r.Repeat)
			if err == nil {
				outcome = pipeline.Published
			}
		}
		if outcome == pipeline.NotPublished {
			r.Added.Undo(ctx, s)
		}
		return err
	})
	return outcome, err
}

func (t *target) Discard(ctx context.Context, name string) error {
	if upload, isUpload := strings.CutPrefix(name, uploadPrefix); isUpload && t.server.Volumes != nil {
		return t.server.Volumes.Remove(ctx, upload)
	}
	return t.within(ctx, nil, catalogOnly, func(s session) error { return lake.DropTemporary(ctx, s, s, name) })
}
