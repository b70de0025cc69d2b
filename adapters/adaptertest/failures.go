package adaptertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

var errInjected = errors.New("an injected failure")

// Interrupt returns a source that calls a function once it has given so many
// rows, and fails with that function's error.
func Interrupt(source pipeline.Source, rows int, call func() error) pipeline.Source {
	return &interrupted{Source: source, after: int64(rows), call: call}
}

type interrupted struct {
	pipeline.Source
	after int64
	given atomic.Int64
	call  func() error
}

func (s *interrupted) Scan(ctx context.Context, options pipeline.ScanOptions) (pipeline.Scan, error) {
	scan, err := s.Source.Scan(ctx, options)
	return interruptedScan{scan, s}, err
}

type interruptedScan struct {
	pipeline.Scan
	source *interrupted
}

func (s interruptedScan) NewReader(ctx context.Context) (pipeline.Reader, error) {
	reader, err := s.Scan.NewReader(ctx)
	return interruptedReader{reader, s.source}, err
}

type interruptedReader struct {
	pipeline.Reader
	source *interrupted
}

func (r interruptedReader) ReadPart(ctx context.Context, emit func(*column.Batch) error) error {
	return r.Reader.ReadPart(ctx, func(batch *column.Batch) error {
		if err := emit(batch); err != nil {
			return err
		}
		rows := int64(batch.Rows)
		if given := r.source.given.Add(rows); given-rows < r.source.after && r.source.after <= given {
			return r.source.call()
		}
		return nil
	})
}

// failEachWay has a load fail midway, fail at the end, and be cancelled.
func (tb *Table) failEachWay(mode pipeline.Mode) {
	tb.t.Helper()
	rows := manyRows()
	options := []Option{Set("concurrency", "2")}
	if mode == pipeline.Upsert {
		options = append(options, Key("id"))
	}
	for _, after := range []int{len(rows) / 2, len(rows)} {
		source := Interrupt(workertest.Source(tb.t, pairs, rows), after, func() error { return errInjected })
		_, err := tb.Execute(tb.t.Context(), large{source}, mode, options...)
		require.ErrorIs(tb.t, err, errInjected, "mode %s, after %d rows", mode, after)
	}
	ctx, cancel := context.WithCancel(tb.t.Context())
	defer cancel()
	source := Interrupt(workertest.Source(tb.t, pairs, rows), len(rows)/2, func() error { cancel(); return nil })
	_, err := tb.Execute(ctx, source, mode, options...)
	require.ErrorIs(tb.t, err, context.Canceled, "mode %s", mode)
}

func failedCreate(tb *Table) {
	tb.failEachWay(pipeline.Create)
	tb.isMissing()
}

// changes lists the modes that work on a table that exists, each with its key.
func (tb *Table) changes() map[pipeline.Mode]Option {
	modes := map[pipeline.Mode]Option{pipeline.Append: Key(), pipeline.Replace: Key(), pipeline.Recreate: Key()}
	if tb.subject.Can.Upsert {
		modes[pipeline.Upsert] = Key("id")
	}
	return modes
}

func failedChange(tb *Table) {
	// The source's other type makes Recreate swap the definition.
	tb.Load(pipeline.Create, "id int, name text", oldRows())
	for mode := range tb.changes() {
		tb.failEachWay(mode)
		tb.Holds(pairs, oldRows())
	}
}

func dryRun(tb *Table) {
	rehearse := func(mode pipeline.Mode, key Option) {
		result, err := tb.Execute(tb.t.Context(), workertest.Source(tb.t, pairs, newRows()), mode, key, Set("dry_run", "true"))
		require.NoError(tb.t, err, "mode %s", mode)
		require.NotEmpty(tb.t, result.Statements)
		require.EqualValues(tb.t, len(newRows()), result.Written)
	}
	rehearse(pipeline.Create, Key())
	tb.isMissing()
	tb.Load(pipeline.Create, "id int, name text", oldRows())
	for mode, key := range tb.changes() {
		rehearse(mode, key)
	}
	tb.Holds(pairs, oldRows())
}

func dryRunIsTrue(tb *Table) {
	compare := func(mode pipeline.Mode, source func() pipeline.Source, options ...Option) {
		// The statements name the load's work tables and its folder, so both runs get the same.
		var first pipeline.Request
		options = append(options, Set("concurrency", "2"), func(plan *pipeline.Plan, _ map[string]string) {
			if first.Tag == "" {
				first = plan.Request
			}
			plan.Request = first
		})
		printed, err := tb.Execute(tb.t.Context(), source(), mode, append(options, Set("dry_run", "true"))...)
		require.NoError(tb.t, err, "mode %s", mode)
		loaded, err := tb.Execute(tb.t.Context(), source(), mode, options...)
		require.NoError(tb.t, err, "mode %s", mode)
		require.NotEmpty(tb.t, loaded.Issued, "mode %s", mode)
		require.Equal(tb.t, printed.Statements, loaded.Issued, "mode %s", mode)
	}
	rows := func(schema string) func() pipeline.Source {
		return func() pipeline.Source { return large{workertest.Source(tb.t, schema, newRows())} }
	}
	compare(pipeline.Create, rows("id int, name text"))
	for mode, key := range tb.changes() {
		compare(mode, rows(pairs), key)
	}
	if tb.subject.Can.Read {
		other := tb.sibling()
		other.Load(pipeline.Create, pairs, oldRows())
		compare(pipeline.Replace, func() pipeline.Source { return other.Source() })
	}
	if tb.subject.Can.AddColumns {
		compare(pipeline.Append, rows("id long, other text"), Set("add_columns", "true"))
	}
}

// recovery asks what a rerun would, had the process died just before or just
// after the commit.
func recovery(tb *Table) {
	tb.recovers(pipeline.Create, oldRows(), pipeline.NotPublished)
	tb.isMissing()
	tb.recovers(pipeline.Create, oldRows(), pipeline.Published)
	tb.recovers(pipeline.Replace, newRows(), pipeline.NotPublished)
	tb.recovers(pipeline.Append, newRows(), pipeline.NotPublished)
	tb.Holds(pairs, oldRows())
	tb.recovers(pipeline.Replace, newRows(), pipeline.Published)
	tb.recovers(pipeline.Append, oldRows(), pipeline.Published)
	want := slices.Concat(oldRows(), newRows())
	tb.Holds(pairs, want)

	// A commit that is cancelled as it starts may go either way, and must say which.
	ctx, cancel := context.WithCancel(tb.t.Context())
	defer cancel()
	_, err := tb.Execute(ctx, workertest.Source(tb.t, pairs, newRows()), pipeline.Replace, Watch(func(trace pipeline.Trace) error {
		if trace.Receipt != "" {
			cancel()
		}
		return nil
	}))
	switch {
	case errors.Is(err, pipeline.ErrOutcomeUnknown):
		require.False(tb.t, tb.subject.Can.Recover, err)
	case err == nil:
		tb.Holds(pairs, newRows())
	default:
		tb.Holds(pairs, want)
	}
}

func (tb *Table) recovers(mode pipeline.Mode, rows workertest.Rows, want pipeline.Outcome) {
	tb.t.Helper()
	var receipt string
	var outcomes []pipeline.Outcome
	var failure error
	err := tb.Try(mode, pairs, rows, Watch(func(trace pipeline.Trace) error {
		if trace.Receipt != "" {
			receipt = trace.Receipt
			if want == pipeline.NotPublished {
				return errInjected
			}
		}
		// The first save without the receipt comes before anything is discarded.
		for trace.Receipt == "" && receipt != "" && len(outcomes) < 2 {
			outcome, err := tb.DB.Table(tb.Name).Recover(tb.t.Context(), receipt)
			outcomes, failure = append(outcomes, outcome), errors.Join(failure, err)
		}
		return nil
	}))
	what := fmt.Sprintf("mode %s, receipt %s, error %v", mode, receipt, err)
	require.Equal(tb.t, want == pipeline.Published, err == nil, what)
	require.NoError(tb.t, failure, what)
	require.Len(tb.t, outcomes, 2, what)
	for _, outcome := range outcomes {
		if outcome != pipeline.Unknown || tb.subject.Can.Recover {
			require.Equal(tb.t, want, outcome, what)
		}
	}
}

// discard removes again what a load has removed already.
func discard(tb *Table) {
	var names []string
	watch := Watch(func(trace pipeline.Trace) error {
		names = append(names, trace.Temporaries...)
		return nil
	})
	_, err := tb.Execute(tb.t.Context(), large{workertest.Source(tb.t, pairs, oldRows())}, pipeline.Create, watch, Set("concurrency", "2"))
	require.NoError(tb.t, err)
	tb.Load(pipeline.Replace, pairs, newRows(), watch)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		require.NoError(tb.t, tb.DB.Table(tb.Name).Discard(tb.t.Context(), name))
	}
	tb.Holds(pairs, newRows())
}
