// Package privacy keeps what a user may not read out of the messages that the user gets.
//
// A database or a file reader may quote any value in a message. So messages are
// never searched for values: they are withheld whole once a statement has both
// used something that is hidden from its user and opened a data source.
package privacy

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/cache"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

const (
	whyWithheld = "since they may show what you are not allowed to read"
	inServerLog = "; the details are withheld, " + whyWithheld + "; an administrator finds them in the server's log"
	loadedFirst = "the rows are loaded and must not be loaded again, but what followed, such as the reload of a cache, has failed"
)

// Guard watches one statement of a user who is no administrator. It is safe for
// concurrent use. An administrator's statement has a nil Guard, which withholds nothing.
type Guard struct {
	// Tell sends a notice to the user, and Log sends one to the server's log.
	Tell, Log func(text string)

	usesHidden, hasOpened, hasPublished atomic.Bool
}

// NoteHidden records that the statement uses something that its user may not read.
func (g *Guard) NoteHidden() { g.usesHidden.Store(true) }

// NoteOpened must be called before anything that a data source says can reach the user.
func (g *Guard) NoteOpened() {
	if g != nil {
		g.hasOpened.Store(true)
	}
}

// UsesHidden reports whether NoteHidden was called.
func (g *Guard) UsesHidden() bool { return g != nil && g.usesHidden.Load() }

// Withholds reports whether messages are withheld from now on.
func (g *Guard) Withholds() bool { return g.UsesHidden() && g.hasOpened.Load() }

// Notice passes a notice to the user, or else to the log.
func (g *Guard) Notice(text string) {
	if g.Withholds() {
		g.Log(text)
	} else {
		g.Tell(text)
	}
}

// NoticeInstead tells the user the gist of an important notice, if that notice was withheld.
func (g *Guard) NoticeInstead(gist string) {
	if g.Withholds() {
		g.Tell(gist + inServerLog)
	}
}

// Ended follows one of the statement's own loads, and returns what the user may see of it.
func (g *Guard) Ended(load history.Record) history.Record {
	if load.Trace.Published {
		g.hasPublished.Store(true)
	}
	return Redact(load)
}

// Script withholds the SQL of EXPLAIN and of a dry run, which shows the definitions of the views beneath.
func (g *Guard) Script(lines []string) []string {
	if g.UsesHidden() {
		return []string{"-- the steps are withheld, " + whyWithheld}
	}
	return lines
}

// Diagnosis is the result of checking a statement against only what its user may see.
type Diagnosis struct {
	// IsSound says that the check was complete, and found nothing wrong.
	IsSound bool
	// Mistake is what the check found. It is safe to show.
	Mistake error
}

// Error returns what the user may see of the statement's error. It calls diagnose
// only if it has to.
func (g *Guard) Error(err error, diagnose func() Diagnosis) error {
	if err == nil || !g.UsesHidden() || errors.Is(err, auth.ErrDenied) {
		return err
	}
	// The diagnosis may open data sources itself.
	hadOpened := g.hasOpened.Load()
	found := diagnose()
	switch {
	case found.Mistake != nil && !g.hasPublished.Load():
		return found.Mistake
	case found.IsSound && !hadOpened:
		return err
	}
	g.Log(err.Error())
	return &WithheldError{cause: err, published: g.hasPublished.Load()}
}

// Redact returns what a load's user may see of its record: no settings, places or values.
// It names what stays, so that a new field is hidden until it is listed here.
func Redact(load history.Record) history.Record {
	shown := history.Record{
		ID: load.ID, Operation: load.Operation, User: load.User, UserID: load.UserID, Trigger: load.Trigger,
		Target: load.Target, Label: load.Label, Mode: load.Mode, Status: load.Status, Error: load.Error, ErrorIsOpen: load.ErrorIsOpen,
		Started: load.Started, Ended: load.Ended, Snapshot: load.Snapshot, Earlier: load.Earlier,
		Trace: pipeline.Trace{Published: load.Trace.Published},
	}
	if load.Error == "" || load.ErrorIsOpen {
		return shown
	}
	shown.Error = "the details are withheld, " + whyWithheld + "; an administrator sees them with DESC LOAD"
	if load.Status == history.Done {
		shown.Error = loadedFirst + "; " + shown.Error
	}
	return shown
}

// WithheldError stands for a failure whose message its user may not see. It
// does not unwrap, so that no interface can pass the cause's fields on.
type WithheldError struct {
	cause     error
	published bool
}

func (e *WithheldError) Error() string {
	what := "the statement failed"
	_, isBadRow := errors.AsType[*column.RowError](e.cause)
	failure, hasCode := errors.AsType[*worker.Error](e.cause)
	switch {
	case e.Is(cache.ErrNotReloaded):
		what = cache.ErrNotReloaded.Error()
	case e.published:
		what = loadedFirst
	case e.Is(pipeline.ErrOutcomeUnknown):
		what = pipeline.ErrOutcomeUnknown.Error()
	case e.Is(context.Canceled):
		what = "the statement was cancelled"
	case e.Is(context.DeadlineExceeded):
		what = "the statement ran out of time"
	case isBadRow:
		what = "a row is bad"
	case hasCode:
		what += fmt.Sprintf(" (%s)", failure.Code)
	}
	return what + inServerLog
}

// Is matches what the cause does.
func (e *WithheldError) Is(target error) bool { return errors.Is(e.cause, target) }

// Withheld returns the cause, for administrators.
func (e *WithheldError) Withheld() error { return e.cause }
