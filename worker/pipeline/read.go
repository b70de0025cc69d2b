package pipeline

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

const (
	defaultBatchRows = 1024
	// DefaultPartBytes suits every format that has no use for large parts.
	DefaultPartBytes = 4 << 20
)

// Each passes a source's rows to visit, in order, on the calling goroutine.
// The first bad row is a *RowError. An inferred source must be Settled first.
func Each(ctx context.Context, source Source, visit func(*column.Batch) error) error {
	return eachAtOnce(ctx, source, 1, func() (func(*column.Batch) error, error) { return visit, nil })
}

// eachAtOnce reads on so many goroutines, the calling one among them. Each
// makes its own visitor, and the first failure stops them all.
func eachAtOnce(ctx context.Context, source Source, readers int, newVisitor func() (func(*column.Batch) error, error)) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	scan, err := source.Scan(ctx, ScanOptions{Readers: readers, PartBytes: DefaultPartBytes, BatchRows: defaultBatchRows})
	if err != nil {
		return err
	}
	var failure error
	var failed sync.Once
	read := func() {
		err := worker.Safely(func() error {
			visit, err := newVisitor()
			if err != nil {
				return err
			}
			return visitParts(ctx, source, scan, visit)
		})
		if err != nil {
			failed.Do(func() { failure = err })
			stop(err)
		}
	}
	var others sync.WaitGroup
	for range readers - 1 {
		others.Go(read)
	}
	read()
	others.Wait()
	return cmp.Or(failure, scan.Close())
}

func visitParts(ctx context.Context, source Source, scan Scan, visit func(*column.Batch) error) error {
	return eachPart(ctx, scan, func(reader Reader, part int) error {
		var before int64
		return reader.ReadPart(ctx, func(batch *column.Batch) error {
			if len(batch.Faults) > 0 {
				first := slices.MinFunc(batch.Faults, func(a, b column.Fault) int { return cmp.Compare(a.Row, b.Row) })
				return rowError(source.Info().Name, batch, part, before, first)
			}
			before += int64(batch.Rows)
			if err := context.Cause(ctx); err != nil || batch.Rows == 0 {
				return err
			}
			return visit(batch)
		})
	})
}

// eachPart opens a reader, and calls read for each part that it claims.
func eachPart(ctx context.Context, scan Scan, read func(reader Reader, part int) error) (err error) {
	reader, err := scan.NewReader(ctx)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, reader.Close()) }()
	for {
		part, err := reader.NextPart(ctx)
		if IsEnd(err) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := read(reader, part); err != nil {
			return err
		}
	}
}

// Settled makes an inferred source's types final, for a use that cannot start
// again, such as showing rows. Other sources are final already.
func Settled(ctx context.Context, source Source) error {
	inferrer, ok := source.(Inferrer)
	if !ok {
		return nil
	}
	if err := inferrer.Settle(ctx); err != nil {
		return err
	}
	return inferrer.Confirm(ctx)
}
