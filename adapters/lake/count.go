package lake

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
)

// countRemoved tells the user how many rows a replace takes away. The number is
// only for people, so the load goes on without it if the old rows cannot be read.
func (l *Load) countRemoved(ctx context.Context, run *pipeline.Run, count func(context.Context) (int64, error)) {
	_ = worker.Safely(func() error {
		rows, err := count(ctx)
		if err == nil {
			l.Removed = &rows
			run.Removed(rows)
		}
		return err
	})
}

func (l *Load) countOldFiles(ctx context.Context) (int64, error) {
	if !l.IsOnStagingStore(ctx, l.OldFolder) {
		return 0, fs.ErrNotExist
	}
	return l.CountFiles(ctx, l.OldFolder)
}

// CountFiles counts the rows in a table's folder on the staging store, by the footers of its Parquet files.
func (l *Load) CountFiles(ctx context.Context, uri string) (int64, error) {
	folder := onStore(l.Staging.Folder, uri)
	entries, err := folder.Store.List(ctx, folder.Path)
	var total atomic.Int64
	counts, ctx := errgroup.WithContext(ctx)
	counts.SetLimit(filesAtOnce)
	for _, entry := range entries {
		// The engines skip such files as _SUCCESS.
		if strings.IndexAny(path.Base(entry.Path), "._") == 0 {
			continue
		}
		counts.Go(func() error {
			rows, err := parquet.CountRows(ctx, storage.File{Location: folder.At(entry.Path), Entry: entry})
			total.Add(rows)
			return err
		})
	}
	err = cmp.Or(counts.Wait(), err)
	return total.Load(), err
}

// CheckArrived fails if a statement was committed with other rows than were sent.
func (l *Load) CheckArrived(arrived, sent int64) error {
	if arrived == sent {
		return nil
	}
	return worker.Errorf(worker.CodeTargetChanged, "%w: %d rows are known to have reached %s, but %d were sent",
		pipeline.ErrNotVerified, arrived, l.Target, sent).
		WithHint("look at the table, and at what else writes to it or to the staging location")
}

// CheckStaged fails if staged files are gone after the statement that read them.
// It is for an engine that does not say how many rows it wrote.
func (l *Load) CheckStaged(ctx context.Context) error {
	folder := l.Staging.Folder
	entries, err := folder.Store.List(ctx, folder.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		// The rows are committed, and nothing shows that any is missing.
		return nil
	}
	sizes := map[string]int64{}
	for _, entry := range entries {
		sizes[path.Base(entry.Path)] = entry.Size
	}
	var there, sent int64
	for _, file := range l.Files {
		sent += file.Rows
		if sizes[file.Name] == file.Size {
			there += file.Rows
		}
	}
	return l.CheckArrived(there, sent)
}
