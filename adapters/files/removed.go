package files

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/pipeline"
)

// maxCountedBytes bounds a text file that is read only to count its rows.
const maxCountedBytes = 16 << 20

// countRemoved counts the rows that a replace takes away, while the new ones are
// written. The function that it returns waits, and tells the user. Old files that
// cannot be read are still replaced.
func (t *Target) countRemoved(ctx context.Context, run *pipeline.Run, request pipeline.Request, old []storage.File) (report func()) {
	if len(old) == 0 || request.Mode == pipeline.Append {
		return func() {}
	}
	if size := old[0].Entry.Size; t.format.Writer.CountRows == nil && size > maxCountedBytes {
		return func() {
			run.Notify(fmt.Sprintf("the old %s has %s, whose rows were not counted", t.Name(), humanize.IBytes(uint64(size))))
		}
	}
	var removed atomic.Int64
	counted := make(chan error, 1)
	go func() {
		var files errgroup.Group
		files.SetLimit(16)
		for _, file := range old {
			files.Go(func() error {
				return worker.Safely(func() error {
					rows, err := t.countRows(ctx, file, request)
					removed.Add(rows)
					return err
				})
			})
		}
		counted <- files.Wait()
	}()
	return func() {
		if <-counted == nil {
			run.Removed(removed.Load())
		}
	}
}

func (t *Target) countRows(ctx context.Context, file storage.File, request pipeline.Request) (rows int64, _ error) {
	switch {
	case file.Entry.Size == 0:
		return 0, nil
	case t.format.Writer.CountRows != nil:
		return t.format.Writer.CountRows(ctx, file)
	}
	source, err := t.format.Writer.ReadBack(ctx, format.Input{Files: []storage.File{file}, Settings: request.Settings})
	if err != nil {
		return 0, err
	}
	defer source.Close()
	err = pipeline.Each(ctx, pipeline.Select(source, nil, pipeline.NoLimit), func(batch *column.Batch) error {
		rows += int64(batch.Rows)
		return nil
	})
	return rows, err
}
