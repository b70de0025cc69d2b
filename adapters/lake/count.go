package lake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
)

// CountAll is the query for the number of a table's rows.
func CountAll(d adapters.Dialect, table adapters.TableName) string {
	return "SELECT count(*) FROM " + table.SQL(d)
}

// CountRemoved starts to count the rows that a replace will remove, and returns
// a function that waits for the count. The number is only for people, so the
// load goes on without it if the old rows cannot be read.
func CountRemoved(ctx context.Context, run *pipeline.Run, count func(context.Context) (int64, error)) (wait func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = worker.Safely(func() error {
			rows, err := count(ctx)
			if err == nil {
				run.Removed(rows)
			}
			return err
		})
	}()
	return func() { <-done }
}

// NotArrived is the error for a statement that was committed with other rows than were sent.
func NotArrived(table adapters.TableName, arrived, sent int64) error {
	return &worker.Error{
		Code: worker.CodeTargetChanged,
		Err:  fmt.Errorf("%w: %d rows are known to have reached %s, but %d were sent", pipeline.ErrNotVerified, arrived, table, sent),
		Hint: worker.Hintf("look at the table, and at what else writes to it or to the staging location"),
	}
}

// CheckStaged fails if staged files are gone after the statement that read them,
// for an engine that does not say how many rows it wrote.
func CheckStaged(ctx context.Context, table adapters.TableName, folder storage.Location, files []pipeline.StagedFile) error {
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
	for _, file := range files {
		sent += file.Rows
		if sizes[file.Name] == file.Size {
			there += file.Rows
		}
	}
	if there != sent {
		return NotArrived(table, there, sent)
	}
	return nil
}
