package pipeline

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strconv"
	"sync"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

const (
	defaultBatchRows = 1024
	// DefaultPartBytes suits every format that has no use for large parts.
	DefaultPartBytes = 4 << 20
)

// Each passes a source's rows to visit, in order, on the calling goroutine.
// The first bad row is a *RowError. An inferred source needs InferFromAllRows first.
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

// InferFromAllRows makes an inferred source's types final, for a use that cannot start
// again, such as showing rows. Other sources are final already.
func InferFromAllRows(ctx context.Context, source Source) error {
	inferrer, ok := source.(Inferrer)
	if !ok {
		return nil
	}
	if err := inferrer.InferFromAll(ctx); err != nil {
		return err
	}
	return inferrer.Confirm(ctx)
}

// shownPartBytes is small, since a server has many results open for slow clients.
const shownPartBytes = 1 << 20

type inSmallParts struct{ Format }

func (inSmallParts) PartBytes() int64 { return shownPartBytes }

// Show writes a source's rows as they are, in order, and encodes them on so many
// goroutines. None of a load's controls applies. The first bad row is a
// *RowError. An inferred source needs InferFromAllRows first.
func Show(ctx context.Context, source Source, format Format, w io.Writer, concurrency int) (rows int64, _ error) {
	settings, err := properties.Of("", map[string]string{properties.Concurrency.Key: strconv.Itoa(concurrency)})
	if err != nil {
		return 0, err
	}
	r := &Run{
		plan: Plan{Source: source, Ledger: &Ledger{}, Notify: func(string) {}}, settings: settings, progress: &Progress{},
		source: source.Info(), targetPlan: &TargetPlan{TakesInfinity: true},
	}
	r.rejects = &rejects{run: r}
	r.source.Schema = nil
	for _, column := range source.Info().Schema {
		column.NotNull, column.Type.Length = false, 0
		r.source.Schema = append(r.source.Schema, column)
	}
	r.targetPlan.Schema = r.source.Schema
	err = r.Pipe(ctx, inSmallParts{format}, 1, func(_ context.Context, _ int, fill Fill) error { return fill(w) })
	return r.Written(), err
}
