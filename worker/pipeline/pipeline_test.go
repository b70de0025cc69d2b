package pipeline_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

const many = 20_000

// requireUndone runs a plan that must fail and leave nothing behind.
func requireUndone(t *testing.T, plan pipeline.Plan, target *table, message string) {
	t.Helper()
	result, err := pipeline.Execute(t.Context(), plan)
	require.ErrorContains(t, err, message)
	require.Empty(t, target.rows)
	require.Equal(t, []string{"staging"}, target.discarded)
	require.NoDirExists(t, plan.Request.Folder.Path)
	require.NoFileExists(t, plan.RejectFile.Path)
	require.True(t, result.Trace.IsClean())
}

func TestStagedFilesRollOverAndKeepTheOrder(t *testing.T) {
	target := &table{}
	plan := planFor(t, numbers(many), target, "file_size", "20kB", "verify", "true")
	target.staged = func(rows []string) []string {
		for path, mode := range map[string]os.FileMode{plan.Request.Folder.Path: 0o700, plan.Request.Folder.Join(target.files[0].Name).Path: 0o600} {
			info, err := os.Stat(path)
			require.NoError(t, err)
			require.Equal(t, mode, info.Mode().Perm())
		}
		return rows
	}
	result, err := pipeline.Execute(t.Context(), plan)
	require.NoError(t, err)
	require.Equal(t, numbers(many), target.rows)
	require.Len(t, target.files, 5)
	require.EqualValues(t, many, result.Written)
	require.NoDirExists(t, plan.Request.Folder.Path)
}

func TestAnEmptySourceStagesOneFile(t *testing.T) {
	target := &table{}
	_, err := pipeline.Execute(t.Context(), planFor(t, nil, target))
	require.NoError(t, err)
	require.Len(t, target.files, 1)
}

func TestStreamsShareAllRows(t *testing.T) {
	target := &table{streams: 3}
	_, err := pipeline.Execute(t.Context(), planFor(t, numbers(many), target))
	require.NoError(t, err)
	require.Equal(t, slices.Sorted(slices.Values(numbers(many))), slices.Sorted(slices.Values(target.rows)))
}

func TestTheFirstBadRowIsTheOneReported(t *testing.T) {
	texts := numbers(many)
	texts[2047], texts[2048], texts[3072] = "first", "second", "third"
	for streams := range 20 {
		target := &table{streams: streams % 3}
		requireUndone(t, planFor(t, texts, target), target, `values, row 2048: column n: "first" is not a whole number`)
	}
}

func TestAFailureNeverLooksLikeTheEndOfAStream(t *testing.T) {
	var seen error
	target := &table{streams: 1, send: func(fill pipeline.Fill) error {
		return fill.Into(func(r io.Reader) error {
			_, seen = io.Copy(io.Discard, r)
			return seen
		})
	}}
	requireUndone(t, planFor(t, append(numbers(many), "last"), target), target, "last")
	require.Error(t, seen)
}

func TestATargetThatStopsReadingFailsTheLoad(t *testing.T) {
	target := &table{streams: 1, send: func(fill pipeline.Fill) error {
		return fill.Into(func(io.Reader) error { return nil })
	}}
	requireUndone(t, planFor(t, numbers(many), target), target, "stopped reading")
}

func TestRejectsWithinTheTolerance(t *testing.T) {
	for _, tolerance := range []string{"2", "2%"} {
		target := &table{}
		plan := planFor(t, append(numbers(98), `say "x"`, "1.5"), target, "max_errors", tolerance)
		result, err := pipeline.Execute(t.Context(), plan)
		require.NoError(t, err)
		require.Equal(t, numbers(98), target.rows)
		require.Equal(t, [3]int64{100, 98, 2}, [3]int64{result.Read, result.Written, result.Rejected})
		rejects, err := os.ReadFile(plan.RejectFile.Path)
		require.NoError(t, err)
		require.Regexp(t, `^vqload_error,"n"\n"values, row 99: .*","say ""x"""\n"values, row 100: .*","1.5"\n$`, string(rejects))

		_, err = pipeline.Execute(t.Context(), plan)
		require.ErrorContains(t, err, "rejects.csv exists")
		require.FileExists(t, plan.RejectFile.Path)
	}
}

func TestLimitsFailTheLoad(t *testing.T) {
	for message, settings := range map[string][]string{
		"more than 1 rows are bad":  {"max_errors", "1"},
		"2 of 20,002 rows are bad":  {"max_errors", "0.005%"},
		"vqload.limit.rows":         {"max_errors", "2", "max_rows", "19999"},
		"vqload.limit.stagingBytes": {"max_errors", "2", "max_staging_bytes", "50kB"},
	} {
		target := &table{}
		requireUndone(t, planFor(t, append(numbers(many), "x", "y"), target, settings...), target, message)
	}
}

func TestARateLimitHoldsTheLoadUntilItsTimeout(t *testing.T) {
	for _, limit := range []string{"max_rows_per_second", "max_bytes_per_second"} {
		target := &table{}
		requireUndone(t, planFor(t, numbers(many), target, limit, "10", "timeout", "50ms"), target, "took longer than 50ms")
	}
}

func TestACountMismatchIsNotPublished(t *testing.T) {
	target := &table{staged: func(rows []string) []string { return rows[1:] }}
	requireUndone(t, planFor(t, numbers(10), target), target, "counted 9 rows, but 10 were written")
}

func TestCancellingCleansUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	target := &table{staged: func(rows []string) []string { cancel(); return rows }}
	plan := planFor(t, numbers(10), target)
	_, err := pipeline.Execute(ctx, plan)
	require.ErrorIs(t, err, context.Canceled)
	require.Empty(t, target.rows)
	require.NoDirExists(t, plan.Request.Folder.Path)
}

func TestAFailedCommitIsLookedInto(t *testing.T) {
	cut := errors.New("connection cut")
	execute := func(outcome pipeline.Outcome) (pipeline.Plan, error) {
		plan := planFor(t, []string{"1", "x"}, &table{commitErr: cut, outcome: outcome}, "max_errors", "1")
		_, err := pipeline.Execute(t.Context(), plan)
		return plan, err
	}
	plan, err := execute(pipeline.Published)
	require.NoError(t, err)
	require.FileExists(t, plan.RejectFile.Path)

	plan, err = execute(pipeline.NotPublished)
	require.ErrorIs(t, err, cut)
	require.NotErrorIs(t, err, pipeline.ErrOutcomeUnknown)
	require.NoFileExists(t, plan.RejectFile.Path)

	plan, err = execute(pipeline.Unknown)
	require.ErrorIs(t, err, pipeline.ErrOutcomeUnknown)
	require.FileExists(t, plan.RejectFile.Path)
}

func TestADryRunChecksEveryRowAndChangesNothing(t *testing.T) {
	target := &table{}
	result, err := pipeline.Execute(t.Context(), planFor(t, numbers(many), target, "dry_run", "true"))
	require.NoError(t, err)
	require.EqualValues(t, many, result.Written)
	require.Equal(t, []string{"LOAD numbers"}, result.Statements)
	_, err = pipeline.Execute(t.Context(), planFor(t, append(numbers(many), "x"), target, "dry_run", "true"))
	require.ErrorContains(t, err, "row 20001")
	require.Equal(t, &table{}, target)
}

func TestVerifyFindsAChangedValue(t *testing.T) {
	target := &table{rows: []string{"5", "6"}}
	_, err := pipeline.Execute(t.Context(), planFor(t, numbers(10), target, "verify", "true"))
	require.NoError(t, err)

	target.staged = func(rows []string) []string { return append(rows[1:], "77") }
	_, err = pipeline.Execute(t.Context(), planFor(t, numbers(10), target, "verify", "true"))
	require.ErrorIs(t, err, pipeline.ErrNotVerified)
	require.ErrorContains(t, err, "other values in n")
}

type fingerprinted struct {
	pipeline.Source
	fingerprint string
}

func (f fingerprinted) Info() pipeline.SourceInfo {
	info := f.Source.Info()
	info.Fingerprint = f.fingerprint
	return info
}

// photographer keeps the world as a kill would have, after the second file.
type photographer struct {
	trace pipeline.Trace
	copy  string
}

func (p *photographer) Save(trace pipeline.Trace) error {
	if len(trace.Checkpoint.Files) != 2 || p.trace.Folder != "" {
		return nil
	}
	p.trace = trace
	return os.CopyFS(p.copy, os.DirFS(trace.Folder))
}

func TestARerunReusesOnlyStagedFilesThatAreStillGood(t *testing.T) {
	for name, c := range map[string]struct {
		fingerprint, footer string
		damage, reused      bool
	}{
		"unchanged": {"a", "", false, true}, "source changed": {"b", "", false, false},
		"file damaged": {"a", "", true, false}, "format changed": {"a", "\n", false, false},
	} {
		t.Run(name, func(t *testing.T) {
			target, killed := &table{}, &photographer{copy: t.TempDir()}
			plan := planFor(t, numbers(many), target, "file_size", "20kB")
			source := plan.Source
			plan.Source, plan.Journal = fingerprinted{source, "a"}, killed
			_, err := pipeline.Execute(t.Context(), plan)
			require.NoError(t, err)
			require.NoError(t, os.Rename(killed.copy, killed.trace.Folder))
			if first := killed.trace.Checkpoint.Files[0]; c.damage {
				require.NoError(t, os.WriteFile(filepath.Join(killed.trace.Folder, first.Name), make([]byte, first.Size), 0o600))
			}

			var notices []string
			target.rows, plan.Notify = nil, func(notice string) { notices = append(notices, notice) }
			plan.Source, plan.Resume, target.format = fingerprinted{source, c.fingerprint}, killed.trace, lines{c.footer}
			_, err = pipeline.Execute(t.Context(), plan)
			require.NoError(t, err)
			require.Equal(t, numbers(many), target.rows)
			require.Equal(t, c.reused, slices.Contains(notices, "reusing 2 staged files of the interrupted run"))
			require.NoDirExists(t, killed.trace.Folder)
		})
	}
}

func TestSelectPicksColumnsAndStopsAtTheLimit(t *testing.T) {
	source := workertest.Source(t, "a int, b text", workertest.Rows{{"1", "x"}, {"2", workertest.Null}, {"bad", "z"}})
	rows, err := workertest.Read(t.Context(), pipeline.Select(source, []pipeline.Pick{{From: 1, Name: "b"}, {Name: "a"}, {Name: "again"}}, 2))
	require.NoError(t, err)
	require.Equal(t, workertest.Rows{{"x", "1", "1"}, {workertest.Null, "2", "2"}}, rows)

	target := &table{}
	plan := planFor(t, numbers(many), target)
	plan.Source = pipeline.Select(plan.Source, []pipeline.Pick{{Name: "n"}}, 3000)
	_, err = pipeline.Execute(t.Context(), plan)
	require.NoError(t, err)
	require.Equal(t, numbers(3000), target.rows)
}

func TestTextThatIsACodeBecomesANumberOnlyIfDeclared(t *testing.T) {
	target := &table{}
	plan := planFor(t, []string{"7", "007"}, target)
	requireUndone(t, plan, target, `row 2: column n: "007" is spelt like a code`)

	var err error
	plan.Source, err = pipeline.Declare(plan.Source, workertest.Schema(t, "n long"))
	require.NoError(t, err)
	_, err = pipeline.Execute(t.Context(), plan)
	require.NoError(t, err)
	require.Equal(t, []string{"7", "7"}, target.rows)
}
