package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

func (j *job) idTemplate() string {
	settings := j.execution.Request.Settings
	return cmp.Or(properties.ExecutionID.Of(settings), properties.ExecutionIDTemplate.Of(settings))
}

// isRerunnable reports whether the ID is one that a user could give again.
func (j *job) isRerunnable() bool { return !history.IsTemplate(j.idTemplate()) }

// name gives the load its execution ID, which is also part of file names.
func (j *job) name() error {
	now := strings.Replace(time.Now().UTC().Format("20060102-150405.000000"), ".", "-", 1)
	id := strings.NewReplacer("{operation}", j.Operation, "{time}", now, "{pid}", strconv.Itoa(os.Getpid())).Replace(j.idTemplate())
	unfit := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.:+@", r)
	}
	if len(id) > 200 || strings.ContainsFunc(id, unfit) || strings.HasPrefix(id, ".") {
		return worker.Misuse("%q is not an execution ID; use up to 200 letters, digits and _-.:+@, with {operation}, {time} or {pid} if you like", id)
	}
	j.record.ID = id
	return nil
}

// begin enters the load in the history, or takes over from its earlier run.
func (j *job) begin(ctx context.Context) error {
	for {
		if added, err := j.history.Add(&j.record); err != nil || added {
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

func (j *job) isSameLoad(old *history.Record) bool {
	r := &j.record
	hasSameKey := old.Table == nil || slices.Equal(old.Key, r.Key)
	return old.ID == r.ID && haveSameTarget(old, r) && old.Source == r.Source && old.Mode == r.Mode && hasSameKey
}

func anotherLoad(old *history.Record) error {
	how := "mode " + string(old.Mode)
	if old.Key != nil {
		how += ", key " + strings.Join(old.Key, ", ")
	}
	return &worker.Error{
		Code: worker.CodeRefused, Hint: worker.Hintf("give this one its own"),
		Err: fmt.Errorf("the execution ID %s belongs to another load (%s into %s, %s)", old.ID, old.Source, old.Target, how),
	}
}

func (j *job) rerun(ctx context.Context) error {
	old, err := j.history.Get(j.record.ID)
	if err != nil {
		return err
	}
	// The ID of a load that came to nothing and left nothing is free again.
	free := !old.Trace.Published && old.Trace.IsClean() && old.Status != history.Running && old.Status != history.Unknown
	switch {
	case !j.isSameLoad(&old) && !free:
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
	return j.history.Save(&j.record)
}

// CheckUnchanged fails if a load's source now has other files than a finished load read.
func (r *Runtime) CheckUnchanged(ctx context.Context, done history.Record, load Spec) (err error) {
	j := &job{Spec: load, runtime: r, record: done}
	j.execution.Request.Settings, err = r.Settings("", nil, load.Overrides)
	if err != nil {
		return err
	}
	return j.checkUnchanged(ctx)
}

// checkUnchanged keeps new rows from passing for loaded because their ID is old.
// It compares files and pipes. A database is expected to have moved on.
func (j *job) checkUnchanged(ctx context.Context) error {
	done := &j.record
	if done.Inputs == nil && done.Fingerprint == "" {
		return nil
	}
	closeLedger := j.openLedger()
	defer closeLedger()
	check := newInputCheck(done)
	source, err := j.Open(watchInputs(ctx, check))
	if err == nil {
		defer source.Close()
	}
	switch {
	case check.difference != nil:
		return changedSince(done, check.difference)
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case done.Inputs == nil && !check.written.IsZero():
		return checkWithoutChecksums(done, source, check.written)
	case done.Inputs != nil && len(check.pending) == 0:
		return nil
	case check.newcomer != "":
		return changedSince(done, fmt.Errorf("from another source than %s", check.newcomer))
	case err == nil, errors.Is(err, fs.ErrNotExist):
		// A source that is gone has been filed away, as after any finished load.
		return nil
	}
	return &worker.Error{
		Code: worker.CodeSourceChanged,
		Err:  fmt.Errorf("%s was already done, but its source cannot be read to compare it: %w", done.ID, err),
		Hint: worker.Hintf("nothing was loaded; if the source has new rows, give them a new execution ID"),
	}
}

// checkWithoutChecksums goes by times and sizes, for a load that had no ID of its
// own or is older than checksums. The source is nil if it cannot be opened any more.
func checkWithoutChecksums(done *history.Record, source pipeline.Source, written time.Time) error {
	isResized := source != nil && done.TotalBytes != 0 && done.TotalBytes != source.Info().Bytes
	if isResized || written.After(done.Started) {
		return changedSince(done, errors.New("and its source has been written since"))
	}
	return nil
}

func changedSince(done *history.Record, difference error) error {
	return &worker.Error{
		Code: worker.CodeSourceChanged, Err: fmt.Errorf("%s was already done, %w", done.ID, difference),
		Hint: worker.Hintf("nothing was loaded, so give these rows a new execution ID"),
	}
}
