package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// begin enters the load in the history, or takes over from its earlier run.
func (j *job) begin(ctx context.Context) error {
	for {
		if added, err := j.runtime.History.Add(&j.record); err != nil || added {
			return err
		}
		if j.isRerunnable() {
			return j.rerun(ctx)
		}
		if !strings.Contains(j.idTemplate(), "{time}") {
			return fmt.Errorf("an earlier process had the execution ID %s too; add {time} to it", j.record.ID)
		}
		if err := j.name(); err != nil {
			return err
		}
	}
}

func isSameLoad(old, r *history.Record) bool {
	hasSameKey := old.Table == nil || slices.Equal(old.Key, r.Key)
	return old.ID == r.ID && haveSameTarget(old, r) && old.Source == r.Source && old.Mode == r.Mode && hasSameKey
}

func anotherLoad(old *history.Record) error {
	how := "mode " + string(old.Mode)
	if old.Key != nil {
		how += ", key " + strings.Join(old.Key, ", ")
	}
	return worker.Errorf(worker.CodeRefused, "the execution ID %s belongs to another load (%s into %s, %s)",
		old.ID, old.Source, old.Target, how).
		WithHint("give this one its own")
}

func (j *job) rerun(ctx context.Context) error {
	old, err := j.runtime.History.Get(j.record.ID)
	if err != nil {
		return err
	}
	// An ID is free again if its load published nothing and left nothing behind.
	free := !old.Trace.Published && old.Trace.IsClean() && old.Status != history.Running && old.Status != history.Unknown
	switch {
	case !isSameLoad(&old, &j.record) && !free:
		return anotherLoad(&old)
	case old.Status == history.Unknown:
		j.record = old
		return fmt.Errorf("load %s: %w, under a new execution ID", old.ID, pipeline.ErrOutcomeUnknown)
	case old.Trace.Published:
		j.record, j.record.Earlier = old, true
		if old.Status == history.Unverified {
			return errors.New(old.Error)
		}
		return j.checkUnchanged(ctx)
	case len(old.Trace.Temporaries) > 0 || old.Trace.RejectFile != "":
		return fmt.Errorf("what the earlier run of %s left could not be removed; try again", old.ID)
	case old.Trace.Folder != "":
		j.record.Trace, j.execution.Resume = old.Trace, old.Trace
	}
	return j.runtime.History.Save(&j.record)
}
