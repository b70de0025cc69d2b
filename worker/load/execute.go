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

func (l *loader) execute(ctx context.Context) error {
	l.plan.Progress, l.plan.Notify = &pipeline.Progress{}, l.Observer.Notice
	ctx, forget := l.runtime.watch(ctx, l.record.ID, l.plan.Progress)
	defer forget()
	l.Observer.Started(l.record.ID, l.plan.Progress)

	err := worker.Safely(func() error { return l.transfer(ctx) })
	r := &l.record
	r.Ended, r.Status = time.Now(), statusOf(ctx, err)
	if err != nil {
		r.Error = l.message(err)
	}
	if l.Sign != nil {
		l.Sign(r)
	}
	return err
}

// message returns an error's message, with hints in the terms of the load's interface.
func (l *loader) message(err error) string {
	if l.ByFlags {
		return err.Error()
	}
	return worker.InVQL(err).Error()
}

func (l *loader) transfer(ctx context.Context) error {
	l.plan.Ledger, l.plan.Feeds, l.plan.UnusedOptions = l.Ledger, l.Feeds, formats.UnusedOptions
	closeLedger := l.openLedger()
	defer closeLedger()
	source, err := l.openSource(ctx)
	if worker.HasCode(err, worker.CodeTooFewRows) {
		source, err = l.noRows(ctx, err)
	}
	if err != nil {
		// A driver does not know why its context ended.
		return cmp.Or(context.Cause(ctx), err)
	}
	defer source.Close()
	info := source.Info()
	if err := l.placeFiles(ctx, info.Name); err != nil {
		return err
	}
	if l.Ledger != nil {
		info.Listings = slices.Concat(info.Listings, l.Ledger.Listings())
	}
	if err := refuseOwnSource(l.plan, info); err != nil {
		return err
	}
	if l.Into.Out != nil || l.Feeds {
		// What has been printed, or entered in the ledger, cannot be taken back for a second attempt.
		if err := pipeline.InferFromAllRows(ctx, source); err != nil {
			return err
		}
	}
	l.plan.Source, l.record.Fingerprint = source, source.Info().Fingerprint
	result, err := pipeline.Execute(ctx, l.plan)
	r := &l.record
	r.Snapshot, r.Schema, r.Statements, r.Trace = result.Snapshot, result.Schema, result.Statements, result.Trace
	addsRows := l.Mode == pipeline.Append || l.Mode == pipeline.Upsert
	if err == nil && addsRows && !result.Existed && l.Operation == "LOAD" && l.database != nil {
		// The name may be misspelt.
		l.Observer.Notice(fmt.Sprintf("there was no table %s to %s to, so the load creates it", r.Target, l.Mode))
	}
	for _, bad := range result.Rejects {
		r.Rejects = append(r.Rejects, l.message(bad))
	}
	return err
}

// openSource reserves the target's connections only afterwards, since a query
// may need them to open its source.
func (l *loader) openSource(ctx context.Context) (pipeline.Source, error) {
	if l.unreachable != nil {
		return nil, l.unreachable
	}
	scope := Scope{runtime: l.runtime, reservation: &l.reservation}
	if l.checksums != nil {
		scope.inputs = l.checksums
	}
	source, err := l.Open(ctx, scope)
	if err != nil || l.reservation.gate == nil {
		return source, err
	}
	if err := l.reserveConnections(ctx); err != nil {
		return nil, errors.Join(err, source.Close())
	}
	return source, nil
}

// noRows returns a source that has the target's columns and no rows, in place of a
// file of no bytes, which cannot name its columns. Empty is why that could not be opened.
func (l *loader) noRows(ctx context.Context, empty error) (pipeline.Source, error) {
	if l.plan.ReadBack == nil || l.Mode == pipeline.Create || l.Ledger != nil {
		return nil, empty
	}
	existing, err := l.plan.ReadBack(ctx)
	if existing == nil || err != nil {
		return nil, empty
	}
	defer existing.Close()
	if !properties.AllowEmpty.Of(l.plan.Request.Settings) {
		allow := worker.Option(properties.AllowEmpty.Declaration, "true")
		return nil, worker.Advise(empty, worker.Hintf("if it is meant to be empty, give %s", allow))
	}
	return pipeline.NewValues(l.From, existing.Info().Schema, nil), nil
}

// placeFiles says where the load's temporary files and its rejects go.
func (l *loader) placeFiles(ctx context.Context, source string) error {
	request, workDir := &l.plan.Request, ""
	if l.Into.Connection != nil {
		workDir = l.Into.Connection.WorkDir
	}
	base, err := request.Storage.Locate(ctx, cmp.Or(request.Stage, workDir, l.runtime.workFolder()))
	if err != nil {
		return fmt.Errorf("the staging location: %w", err)
	}
	request.Tag, request.FileTag = pipeline.NewTag(), l.record.Trace.Tag
	request.Folder = base.Join(request.FileTag)
	if !l.Feeds {
		l.plan.RejectFile, err = l.runtime.rejectFile(ctx, *request, l.record.ID, source)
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
