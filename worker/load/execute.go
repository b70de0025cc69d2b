package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/format/formats"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

func (j *job) execute(ctx context.Context) error {
	j.execution.Progress, j.execution.Notify = &pipeline.Progress{}, j.Observer.Notice
	ctx, forget := j.runtime.watch(ctx, j.record.ID, j.execution.Progress)
	defer forget()
	j.Observer.Started(j.record.ID, j.execution.Progress)

	err := worker.Safely(func() error { return j.transfer(ctx) })
	r := &j.record
	r.Ended, r.Status = time.Now(), statusOf(ctx, err)
	if err != nil {
		r.Error = j.word(err)
	}
	if j.Sign != nil {
		j.Sign(r)
	}
	return err
}

// word returns an error's message, with hints in the terms of the load's interface.
func (j *job) word(err error) string {
	if j.ByFlags {
		return err.Error()
	}
	return worker.InVQL(err).Error()
}

func (j *job) transfer(ctx context.Context) error {
	j.execution.Ledger, j.execution.Feeds, j.execution.UnusedOptions = j.Ledger, j.Feeds, formats.UnusedOptions
	closeLedger := j.openLedger()
	defer closeLedger()
	source, err := j.openSource(ctx)
	if worker.HasCode(err, worker.CodeTooFewRows) {
		source, err = j.noRows(ctx, err)
	}
	if err != nil {
		// A driver does not know why its context ended.
		return cmp.Or(context.Cause(ctx), err)
	}
	defer source.Close()
	info := source.Info()
	if err := j.place(ctx, info.Name); err != nil {
		return err
	}
	if j.Ledger != nil {
		info.Listings = slices.Concat(info.Listings, j.Ledger.Listings())
	}
	if err := refuseOwnSource(j.execution, info); err != nil {
		return err
	}
	if j.Into.Out != nil || j.Feeds {
		// What has been printed, or entered in the ledger, cannot be taken back for a second attempt.
		if err := pipeline.Settled(ctx, source); err != nil {
			return err
		}
	}
	j.execution.Source, j.record.Fingerprint = source, source.Info().Fingerprint
	result, err := pipeline.Execute(ctx, j.execution)
	r := &j.record
	r.Snapshot, r.Schema, r.Statements, r.Trace = result.Snapshot, result.Schema, result.Statements, result.Trace
	addsRows := j.Mode == pipeline.Append || j.Mode == pipeline.Upsert
	if err == nil && addsRows && !result.Existed && j.Operation == "LOAD" && j.database != nil {
		// The name may be misspelt.
		j.Observer.Notice(fmt.Sprintf("there was no table %s to %s to, so the load creates it", r.Target, j.Mode))
	}
	for _, bad := range result.Rejects {
		r.Rejects = append(r.Rejects, j.word(bad))
	}
	return err
}

// openSource reserves the target's connections only afterwards, since a query
// may need them to open its source.
func (j *job) openSource(ctx context.Context) (pipeline.Source, error) {
	if j.unreachable != nil {
		return nil, j.unreachable
	}
	scope := Scope{runtime: j.runtime, reservation: &j.reservation}
	if j.checksums != nil {
		scope.inputs = j.checksums
	}
	source, err := j.Open(context.WithValue(ctx, scopeKey{}, scope))
	if err != nil || j.reservation.gate == nil {
		return source, err
	}
	if err := j.reserveConnections(ctx); err != nil {
		return nil, errors.Join(err, source.Close())
	}
	return source, nil
}

// noRows returns a source that has the target's columns and no rows, in place of a
// file of no bytes, which cannot name its columns. Empty is why that could not be opened.
func (j *job) noRows(ctx context.Context, empty error) (pipeline.Source, error) {
	if j.execution.ReadBack == nil || j.Mode == pipeline.Create || j.Ledger != nil {
		return nil, empty
	}
	existing, err := j.execution.ReadBack(ctx)
	if existing == nil || err != nil {
		return nil, empty
	}
	defer existing.Close()
	if !properties.AllowEmpty.Of(j.execution.Request.Settings) {
		allow := worker.Option(properties.AllowEmpty.Declaration, "true")
		return nil, worker.Advise(empty, worker.Hintf("if it is meant to be empty, give %s", allow))
	}
	return pipeline.NewValues(j.From, existing.Info().Schema, nil), nil
}

// place says where the load's temporary files and its rejects go.
func (j *job) place(ctx context.Context, source string) error {
	request, workDir := &j.execution.Request, ""
	if j.Into.Connection != nil {
		workDir = j.Into.Connection.WorkDir
	}
	base, err := request.Storage.Locate(ctx, cmp.Or(request.Stage, workDir, j.runtime.workFolder()))
	if err != nil {
		return fmt.Errorf("the staging location: %w", err)
	}
	request.Tag, request.FileTag = pipeline.NewTag(), j.record.Trace.Tag
	request.Folder = base.Join(request.FileTag)
	if !j.Feeds {
		j.execution.RejectFile, err = j.runtime.rejectFile(ctx, *request, j.record.ID, source)
	}
	return err
}

func statusOf(ctx context.Context, err error) history.Status {
	switch {
	case err == nil:
		return history.Done
	case errors.Is(err, pipeline.ErrOutcomeUnknown):
		return history.Unknown
	case errors.Is(err, pipeline.ErrNotVerified):
		return history.Unverified
	case errors.Is(ctx.Err(), context.Canceled):
		return history.Cancelled
	}
	return history.Failed
}
