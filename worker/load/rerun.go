package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// begin enters the load in the history, or takes over from its earlier run.
func (l *loader) begin(ctx context.Context) error {
	for {
		if added, err := l.runtime.History.Add(&l.record); err != nil || added {
			return err
		}
		if l.isRerunnable() {
			return l.rerun(ctx)
		}
		if !strings.Contains(l.idTemplate(), "{time}") {
			return fmt.Errorf("an earlier process had the execution ID %s too; add {time} to it", l.record.ID)
		}
		if err := l.assignID(); err != nil {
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

func (l *loader) rerun(ctx context.Context) error {
	old, err := l.runtime.History.Get(l.record.ID)
	if err != nil {
		return err
	}
	// An ID is free again if its load published nothing and left nothing behind.
	free := !old.Trace.Published && old.Trace.IsClean() && old.Status != history.Running && old.Status != history.Unknown
	switch {
	case !isSameLoad(&old, &l.record) && !free:
		return anotherLoad(&old)
	case old.Status == history.Unknown:
		l.record = old
		return fmt.Errorf("load %s: %w, under a new execution ID", old.ID, pipeline.ErrOutcomeUnknown)
	case old.Trace.Published:
		l.record, l.record.Earlier = old, true
		if old.Status == history.Unverified {
			return errors.New(old.Error)
		}
		return l.checkUnchanged(ctx)
	case len(old.Trace.Temporaries) > 0 || old.Trace.RejectFile != "":
		return fmt.Errorf("what the earlier run of %s left could not be removed; try again", old.ID)
	case old.Trace.Folder != "":
		l.record.Trace, l.plan.Resume = old.Trace, old.Trace
	}
	return l.runtime.History.Save(&l.record)
}

func (l *loader) idTemplate() string {
	settings := l.plan.Request.Settings
	return cmp.Or(properties.ExecutionID.Of(settings), properties.ExecutionIDTemplate.Of(settings))
}

// isRerunnable reports whether the ID is one that a user could give again.
func (l *loader) isRerunnable() bool { return !history.IsTemplate(l.idTemplate()) }

// assignID gives the load its execution ID, which is also part of file names.
func (l *loader) assignID() error {
	now := strings.Replace(time.Now().UTC().Format("20060102-150405.000000"), ".", "-", 1)
	id := strings.NewReplacer("{operation}", l.Operation, "{time}", now, "{pid}", strconv.Itoa(os.Getpid())).Replace(l.idTemplate())
	unfit := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.:+@", r)
	}
	if len(id) > 200 || strings.ContainsFunc(id, unfit) || strings.HasPrefix(id, ".") {
		return worker.Misuse("%q is not an execution ID; "+
			"use up to 200 letters, digits and _-.:+@, with {operation}, {time} or {pid} if you like", id)
	}
	l.record.ID = id
	return nil
}

// generatedID matches the IDs that the queue gives to loads that came without one.
var generatedID = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[A-Z]+_\d{8}-\d{6}-[a-z0-9]{8}$`)
})
