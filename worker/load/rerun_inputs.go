package load

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// errCompared ends the opening of a rerun's source, whose rows are not needed.
var errCompared = errors.New("the source has been compared")

// inputCheck compares the inputs of a rerun with those of the run that was done.
type inputCheck struct {
	done *history.Record

	mu sync.Mutex
	// pending are the inputs that have not been compared yet.
	pending map[string]history.Input
	// newcomer names an input that the earlier run did not read.
	newcomer string
	// difference is nil while all is the same.
	difference error
	// written is when the files were last written, for a record that has no checksums.
	written time.Time
}

func newInputCheck(done *history.Record) *inputCheck {
	return &inputCheck{done: done, pending: maps.Clone(done.Inputs)}
}

func (c *inputCheck) opening(ctx context.Context, in input) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, file := range in.from.Files {
		if file.Entry.Modified.After(c.written) {
			c.written = file.Entry.Modified
		}
	}
	before, isPending := c.pending[in.name]
	if _, wasRead := c.done.Inputs[in.name]; !wasRead {
		c.newcomer = in.name
	}
	if !isPending {
		return nil
	}
	streams := in.streams(c.done.ID)
	if err := hashAll(ctx, streams); err != nil {
		return err
	}
	delete(c.pending, in.name)
	isEmpty := !slices.ContainsFunc(streams, func(p *hashedStream) bool { return p.size > 0 })
	switch {
	case isEmpty:
		// It has no row that could be lost.
	case contentOf(streams) != before.Content:
		c.difference = fmt.Errorf("with other bytes than %s has now", in.name)
	case in.options != before.Options:
		c.difference = fmt.Errorf("with other options for reading %s", in.name)
	}
	if c.difference != nil || len(c.pending) == 0 {
		return errCompared
	}
	return nil
}

// CheckUnchanged fails if a load's source now has other files than a finished load read.
func (r *Runtime) CheckUnchanged(ctx context.Context, done history.Record, load Spec) (err error) {
	l := &loader{Spec: load, runtime: r, record: done}
	l.plan.Request.Settings, err = r.Settings("", nil, load.Overrides)
	if err != nil {
		return err
	}
	return l.checkUnchanged(ctx)
}

// checkUnchanged refuses a rerun whose files or pipes differ from those of the finished
// load, since their new rows would not be loaded. Databases are expected to change, and are not compared.
func (l *loader) checkUnchanged(ctx context.Context) error {
	done := &l.record
	if done.Inputs == nil && done.Fingerprint == "" {
		return nil
	}
	closeLedger := l.openLedger()
	defer closeLedger()
	check := newInputCheck(done)
	source, err := l.Open(ctx, Scope{runtime: l.runtime, inputs: check})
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
		// A source that is gone has probably been archived after its load.
		return nil
	}
	return worker.Errorf(worker.CodeSourceChanged, "%s was already done, but its source cannot be read to compare it: %w", done.ID, err).
		WithHint("nothing was loaded; if the source has new rows, give them a new execution ID")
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
	return worker.Errorf(worker.CodeSourceChanged, "%s was already done, %w", done.ID, difference).
		WithHint("nothing was loaded, so give these rows a new execution ID")
}
