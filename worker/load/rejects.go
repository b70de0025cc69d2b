package load

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/format/formats"
	"github.com/vqload/vqload/worker/pipeline"
)

// openLedger readies the ledger for the feeders that opening the source may start.
func (l *loader) openLedger() (closeLedger func()) {
	if l.Ledger == nil || l.Feeds {
		return func() {}
	}
	mode := l.Mode
	if l.Supersedes {
		mode = pipeline.Replace
	}
	l.Ledger.Open(l.plan.Request.Settings, mode, l.runtime.workFolder())
	return l.Ledger.Close
}

// rejectFile says where a statement's bad rows go. A dry run keeps them only
// in a file that it was given.
func (r *Runtime) rejectFile(ctx context.Context, request pipeline.Request, id, source string) (storage.Location, error) {
	if named := properties.RejectFile.Of(request.Settings); named != "" {
		return request.Storage.Locate(ctx, named)
	}
	if properties.DryRun.Of(request.Settings) {
		return storage.Location{}, nil
	}
	return request.Storage.Locate(ctx, filepath.Join(r.Home, "rejects", id+formats.RejectExtension(source)))
}

// OpenShown opens a query whose rows are shown rather than loaded. It does for
// the ledger of the query's feeders what a load would, and returns how many
// rows they set aside.
func (r *Runtime) OpenShown(ctx context.Context, query Spec) (_ pipeline.Source, rejected int64, _ error) {
	settings, err := r.Settings("", nil, query.Overrides)
	if err != nil {
		return nil, 0, err
	}
	query.Ledger.Open(settings, pipeline.Create, r.workFolder())
	defer query.Ledger.Close()
	source, err := query.Open(ctx, r.Unscoped())
	rejected, first := query.Ledger.Rejected()
	if err != nil || rejected == 0 {
		return source, 0, err
	}
	request := pipeline.Request{Settings: settings, Storage: r.resolver(nil, settings)}
	file, err := r.rejectFile(ctx, request, "SELECT_"+time.Now().UTC().Format("20060102-150405_")+pipeline.NewTag(), "")
	if err == nil {
		err = query.Ledger.Save(ctx, file)
	}
	if err != nil {
		return nil, 0, errors.Join(err, source.Close())
	}
	for _, bad := range first {
		query.Observer.Notice("rejected: " + worker.InVQL(bad).Error())
	}
	summary := worker.Count(rejected, "row") + " rejected"
	if file.Store != nil {
		summary = fmt.Sprintf("%s, in %s", summary, file.URI())
	}
	query.Observer.Notice(summary)
	return source, rejected, nil
}
