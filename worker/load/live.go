package load

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// liveLoad is a load that this process is running.
type liveLoad struct {
	progress *pipeline.Progress
	cancel   context.CancelCauseFunc
}

func (r *Runtime) watch(ctx context.Context, id string, progress *pipeline.Progress) (_ context.Context, forget func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	load := &liveLoad{progress, cancel}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.live[id] == nil {
		r.live[id] = load
	}
	return ctx, func() {
		cancel(nil)
		r.mu.Lock()
		defer r.mu.Unlock()
		// A dry run may share the ID of a real one.
		if r.live[id] == load {
			delete(r.live, id)
		}
	}
}

func (r *Runtime) liveLoad(id string) *liveLoad {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.live[id]
}

// Cancel stops a load that this process is running, and reports whether there
// was one. The load rolls back after Cancel has returned.
func (r *Runtime) Cancel(id, by string) bool {
	load := r.liveLoad(id)
	if load != nil {
		load.cancel(fmt.Errorf("%s cancelled the load: %w", by, context.Canceled))
	}
	return load != nil
}

// Loads returns at most so many loads as they stand now, newest first.
func (r *Runtime) Loads(n int) ([]history.Record, error) {
	records, err := r.History.Latest(n)
	for i := range records {
		r.refresh(&records[i])
	}
	return records, err
}

// Running names the loads that this process is running.
func (r *Runtime) Running() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.live))
}

// Now is a mark for LoadsAfter that leaves only the unfinished loads.
const Now = math.MaxInt64

// LoadsAfter returns the loads, of any process, that may have written since a
// mark, and the mark of now.
func (r *Runtime) LoadsAfter(mark int64) (records []history.Record, now int64, err error) {
	return r.History.After(mark)
}

// Describe returns one load as it stands now.
func (r *Runtime) Describe(id string) (history.Record, error) {
	record, err := r.History.Get(id)
	r.refresh(&record)
	return record, err
}

// refresh adds a running load's progress, or finds that it is dead.
func (r *Runtime) refresh(record *history.Record) {
	if record.Status != history.Running {
		return
	}
	if load := r.liveLoad(record.ID); load != nil {
		record.Snapshot = load.progress.Snapshot()
		return
	}
	release, _ := r.Locks.Try(lockName(record))
	if release == nil {
		return
	}
	defer release()
	if latest, err := r.History.Get(record.ID); err == nil {
		*record = latest
		if latest.Status == history.Running {
			markInterrupted(record)
		}
	}
}
