// Package pipeline moves column batches from a Source to a Target. It does the
// counting, checking, staging and clean-up for every load.
package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// Plan is one load, with everything resolved.
type Plan struct {
	Source Source
	Target Target
	// Request is passed to the target. The pipeline fills in Schema and Query.
	Request Request
	// RejectFile is where bad rows go, when the settings allow any.
	RejectFile storage.Location
	// ReadBack opens the target as a source, for verifying. It returns nil for
	// a target that does not exist.
	ReadBack func(ctx context.Context) (Source, error)
	// Resume has the folder and checkpoint of a killed run of the same load.
	Resume Trace

	// The rest is optional.
	// Ledger is the statement's. Feeds says that this load is one of its feeders.
	Ledger   *Ledger
	Feeds    bool
	Journal  Journal
	Progress *Progress
	Notify   func(notice string)
}

// Result is what a load did, also when it failed.
type Result struct {
	Snapshot
	// Schema is the target's columns that were loaded.
	Schema column.Schema
	// Existed is the Load's Existing.
	Existed bool
	// Statements are those that the target planned or, if the load failed, those that it issued.
	Statements []string
	// Trace says whether the load was published, and what it left behind.
	Trace Trace
	// Rejects are the first few bad rows.
	Rejects []*column.RowError
}

// cleanUpTime bounds the work that goes on after a cancellation.
const cleanUpTime = 2 * time.Minute

// Execute runs a load. Whatever happens, it removes its temporary files and
// tables, and the target has either all its old rows or all the new ones.
func Execute(ctx context.Context, plan Plan) (Result, error) {
	if plan.Progress == nil {
		plan.Progress = &Progress{}
	}
	if plan.Ledger == nil {
		plan.Ledger = &Ledger{stakes: stakesOf(plan.Request.Mode, plan.Request.Settings)}
	}
	if plan.Notify == nil {
		plan.Notify = func(string) {}
	}
	ctx, cancel := WithTimeout(ctx, plan.Request.Settings)
	defer cancel()
	run := &Run{plan: plan, settings: plan.Request.Settings, progress: plan.Progress, trace: Trace{Tag: plan.Request.FileTag}}
	run.numerals = map[int]bool{}
	run.trace.Folder, run.trace.Checkpoint = plan.Resume.Folder, plan.Resume.Checkpoint
	err := run.attempt(ctx)
	if inferrer, ok := plan.Source.(Inferrer); ok && errors.Is(err, ErrSampleMisled) {
		plan.Notify(err.Error() + "; the load starts again with types from every row")
		run.progress.enter(Inferring)
		err = inferrer.Settle(ctx)
		if err == nil {
			err = run.attempt(ctx)
		}
	}
	if err != nil && ctx.Err() != nil && !run.trace.Published && !errors.Is(err, ErrOutcomeUnknown) {
		err = context.Cause(ctx)
	}
	run.progress.enter("")
	result := Result{Snapshot: run.progress.Snapshot(), Trace: run.trace}
	if run.load != nil {
		result.Schema, result.Statements, result.Rejects = run.load.Schema, run.load.Statements, run.rejects.first
		result.Existed = run.load.Existing
	}
	if err != nil && !run.trace.Published {
		result.Statements = run.issued
		if !errors.Is(err, ErrOutcomeUnknown) {
			result.Written, result.Removed = 0, nil
		}
	}
	return result, err
}

// WithTimeout applies a load's time limit. A caller with work to do before
// Execute starts the clock earlier by calling it too.
func WithTimeout(ctx context.Context, settings *properties.Settings) (context.Context, context.CancelFunc) {
	limit := properties.Timeout.Of(settings)
	if limit == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, limit, limitError(fmt.Sprintf("took longer than %s", limit), properties.Timeout.Declaration))
}

func limitError(what string, limit *properties.Declaration) error {
	return &worker.Error{Code: worker.CodeLimit, Err: fmt.Errorf("the load %s, which is the limit", what), Hint: worker.Hintf("raise '%s' to allow more", limit.Key)}
}

func (r *Run) attempt(ctx context.Context) error {
	err := r.conclude(ctx, worker.Safely(func() error { return r.transfer(ctx) }))
	if err != nil || r.verifier == nil {
		return err
	}
	r.progress.enter(Verifying)
	return r.verifier.verify(ctx, r.plan)
}

func (r *Run) transfer(ctx context.Context) error {
	if err := r.prepare(ctx); err != nil {
		return err
	}
	if properties.DryRun.Of(r.settings) {
		return r.rehearse(ctx)
	}
	err := r.load.Run(ctx, r)
	if err == nil && !r.trace.Published {
		return fmt.Errorf("%s ended its load without publishing it", r.plan.Target.Name())
	}
	return err
}

// prepare agrees on types between source and target.
func (r *Run) prepare(ctx context.Context) error {
	r.progress.enter(Planning)
	r.rejects, r.verifier = &rejects{run: r}, nil
	if err := r.planTarget(ctx); err != nil {
		return err
	}
	if inferrer, ok := r.plan.Source.(Inferrer); ok {
		if err := r.agree(ctx, inferrer); err != nil {
			return err
		}
	}
	r.load.planBits(r.source.Schema, properties.BitFormat.Of(r.settings), r.numerals)
	if _, err := newConverter(r.source.Schema, r.load); err != nil {
		return err
	}
	r.progress.restart(r.source)
	for _, notice := range slices.Concat(r.settings.Notices(), r.source.Notices, r.load.Notices) {
		r.notifyOnce(notice)
	}
	if err := r.rejects.prepare(ctx); err != nil {
		return err
	}
	if !properties.Verify.Of(r.settings) || properties.DryRun.Of(r.settings) {
		return nil
	}
	var err error
	r.verifier, err = newVerifier(ctx, r.plan, r.load, r.Concurrency())
	return err
}

func (r *Run) planTarget(ctx context.Context) error {
	r.source = r.plan.Source.Info()
	if most := properties.MaxColumns.Of(r.settings); len(r.source.Schema) > most {
		return limitError(fmt.Sprintf("has more than %s columns", humanize.Comma(int64(most))), properties.MaxColumns.Declaration)
	}
	request := r.plan.Request
	request.Schema = r.source.Schema
	_, request.IsText = r.plan.Source.(Inferrer)
	request.Query = r.delegableQuery()
	load, err := r.plan.Target.Plan(ctx, request)
	if err == nil {
		r.load = load
	}
	return err
}

// delegableQuery returns the source's query if the target would run it as the
// very login that would read it, and else nothing.
func (r *Run) delegableQuery() string {
	source, isQuery := r.plan.Source.(Delegable)
	target, canRun := r.plan.Target.(Delegate)
	if !isQuery || !canRun || r.needsRows() {
		return ""
	}
	sessionKey, query := source.Query()
	if sessionKey != target.SessionKey(r.settings) {
		return ""
	}
	return query
}

// needsRows reports whether a control only works on rows that pass through.
func (r *Run) needsRows() bool {
	s := r.settings
	return properties.Verify.Of(s) || properties.BitFormat.Of(s) != properties.AutoBits ||
		!r.plan.Ledger.tolerance.IsZero() || !properties.MaxErrors.Of(s).IsZero() ||
		properties.RowsPerSecond.Of(s) > 0 || properties.BytesPerSecond.Of(s) > 0 || properties.MaxRows.Of(s) > 0
}

// agree has an inferred source read its text as the types of an existing table.
func (r *Run) agree(ctx context.Context, inferrer Inferrer) error {
	planned := slices.Clone(r.source.Schema)
	adopted := make([]column.Type, len(planned))
	for i, fixed := range r.load.Fixed {
		t := r.load.typeToAdopt(i, planned[i].Type, r.numerals)
		// Zoned text goes into a plain timestamp as UTC, like any zoned source.
		zoneDropped := planned[i].Type.Kind == column.TimestampTZ && t.Kind == column.Timestamp
		if fixed && !zoneDropped && !r.plan.Request.Mode.Redefines() {
			t.Length = 0
			adopted[i], planned[i].Type = t, t
		}
	}
	guesser, guesses := inferrer.(HeaderGuesser)
	if guesses && len(r.load.Fixed) > 0 && !slices.Contains(r.load.Fixed, false) {
		guesser.AcceptHeader()
	}
	if err := inferrer.Adopt(adopted); err != nil {
		return err
	}
	if err := inferrer.Confirm(ctx); err != nil {
		return err
	}
	r.source = r.plan.Source.Info()
	if slices.Equal(r.source.Schema, planned) {
		return nil
	}
	return r.planTarget(ctx)
}

// rehearse puts every row through all that could refuse it, and drops it.
func (r *Run) rehearse(ctx context.Context) error {
	err := r.stream(ctx, r.Concurrency(), func(context.Context) (Writer, error) { return nowhere{}, nil })
	if err != nil {
		return err
	}
	if err := r.checkEnough(); err != nil {
		return err
	}
	return r.rejects.commit()
}

type nowhere struct{}

func (nowhere) Write(context.Context, *column.Batch) error { return nil }
func (nowhere) Finish(context.Context) error               { return nil }

// conclude finds out whether a failed publish took effect, and cleans up.
func (r *Run) conclude(ctx context.Context, failure error) error {
	r.progress.enter(CleaningUp)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
	defer cancel()
	r.rejects.abort()
	if err := r.trace.Decide(ctx, r.plan.Target); err != nil {
		failure = fmt.Errorf("%w; %w", failure, err)
	} else if failure != nil && r.trace.Published && !errors.Is(failure, ErrNotVerified) {
		r.plan.Notify(fmt.Sprintf("the rows were committed in spite of an error: %v", failure))
		failure = nil
	}
	if properties.DryRun.Of(r.settings) && failure == nil {
		return nil
	}
	// Clearing up may destroy the evidence that Recover goes by.
	if err := r.save(); err != nil && r.trace.Published {
		r.plan.Notify(fmt.Sprintf("the next load will clean up: %v", err))
		return failure
	}
	if err := r.trace.Clear(ctx, r.plan.Target, r.plan.Request.Storage); err != nil {
		r.plan.Notify(fmt.Sprintf("the next load will clean up what this one could not: %v", err))
	}
	return failure
}
