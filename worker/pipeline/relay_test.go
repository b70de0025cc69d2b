package pipeline_test

import (
	"context"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// onePart is a source like a query. After so many batches it ends with what
// trouble returns, if that is set.
type onePart struct {
	pipeline.Source
	batches int
	trouble func(context.Context) error
}

func (s onePart) Info() pipeline.SourceInfo {
	info := s.Source.Info()
	info.Ordered, info.OnePart = false, true
	return info
}

func (s onePart) Scan(ctx context.Context, options pipeline.ScanOptions) (pipeline.Scan, error) {
	scan, err := s.Source.Scan(ctx, options)
	return onePartScan{scan, s}, err
}

type onePartScan struct {
	pipeline.Scan
	source onePart
}

func (s onePartScan) NewReader(ctx context.Context) (pipeline.Reader, error) {
	reader, err := s.Scan.NewReader(ctx)
	return onePartReader{reader, s.source}, err
}

type onePartReader struct {
	pipeline.Reader
	source onePart
}

func (r onePartReader) NextPart(ctx context.Context) (int, error) {
	part, err := r.Reader.NextPart(ctx)
	if part == r.source.batches && r.source.trouble != nil {
		return 0, r.source.trouble(ctx)
	}
	return 0, err
}

// onePartPlan pads the texts, so that they fill several parts.
func onePartPlan(t *testing.T, texts []string, target *table, source onePart) pipeline.Plan {
	for i, text := range texts {
		texts[i] = fmt.Sprintf("%-1000s", text)
	}
	plan := planFor(t, texts, target, "concurrency", "4", "file_size", "20kB")
	source.Source = plan.Source
	plan.Source = source
	return plan
}

func TestASourceOfOnePartKeepsItsOrderOnManyCores(t *testing.T) {
	target := &table{}
	_, err := pipeline.Execute(t.Context(), onePartPlan(t, numbers(many), target, onePart{}))
	require.NoError(t, err)
	require.Equal(t, numbers(many), target.rows)
	require.Greater(t, len(target.files), 2)
}

func TestASourceOfOnePartNamesItsFirstBadRow(t *testing.T) {
	texts, target := numbers(many), &table{}
	texts[9000], texts[14_000] = "first", "second"
	requireUndone(t, onePartPlan(t, texts, target, onePart{}), target, `values, row 9001: column n: "first`)
}

func TestABadRowDoesNotWaitForAStalledQuery(t *testing.T) {
	texts, target := numbers(many), &table{}
	texts[0] = "first"
	stalled := onePart{batches: 1, trouble: func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }}
	requireUndone(t, onePartPlan(t, texts, target, stalled), target, "row 1: ")
}

func TestACutConnectionIsNeverTheEndOfTheRows(t *testing.T) {
	cut := func(context.Context) error { return fmt.Errorf("connection cut: %w", io.EOF) }
	for _, batches := range []int{0, 10} {
		for streams := range 3 {
			target := &table{streams: streams}
			requireUndone(t, onePartPlan(t, numbers(many), target, onePart{batches: batches, trouble: cut}), target, "connection cut")
		}
		source := onePartPlan(t, numbers(many), nil, onePart{batches: batches, trouble: cut}).Source
		require.ErrorContains(t, pipeline.Each(t.Context(), source, func(*column.Batch) error { return nil }), "connection cut")
	}
}
