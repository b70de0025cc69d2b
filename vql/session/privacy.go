package session

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/caching"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/history"
	"github.com/vqload/vqload/vql/origin"
	"github.com/vqload/vqload/vql/query"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
)

// privacy is the sink of a statement whose user is no administrator. A database
// or a file reader may quote any value in a message, so once the statement has
// touched something that the user may not read, no message of theirs is passed on.
type privacy struct {
	Sink
	log func(text string)
	// hidden is set by a view that the user may not read, and opened by any data source.
	hidden, opened atomic.Bool
	// published is set once the statement's own rows are in their target.
	published atomic.Bool
	noticed   sync.Once
}

func (p *privacy) withholds() bool { return p != nil && p.hidden.Load() && p.opened.Load() }

func (p *privacy) Notice(text string) {
	if !p.withholds() {
		p.Sink.Notice(text)
		return
	}
	p.log(text)
	p.noticed.Do(func() { p.Sink.Notice("notices are withheld, " + whyWithheld + "; the server's log has them") })
}

func (p *privacy) Ended(load history.Record) {
	if load.Trace.Published {
		p.published.Store(true)
	}
	redact(&load)
	p.Sink.Ended(load)
}

const whyWithheld = "since they may show what you are not allowed to read"

// redact leaves of a load what its user may see: no settings, places or values.
// It names what stays, so that a new field is hidden until it is listed here.
func redact(load *history.Record) {
	*load = history.Record{
		ID: load.ID, Operation: load.Operation, User: load.User, UserID: load.UserID, Trigger: load.Trigger,
		Target: load.Target, Label: load.Label, Mode: load.Mode, Status: load.Status, Error: load.Error, ErrorIsOpen: load.ErrorIsOpen,
		Started: load.Started, Ended: load.Ended, Snapshot: load.Snapshot, Earlier: load.Earlier,
		Trace: worker.Trace{Published: load.Trace.Published},
	}
	if load.Error != "" && !load.ErrorIsOpen {
		load.Error = "the details are withheld, " + whyWithheld + "; an administrator sees them with DESC LOAD"
	}
}

// sign notes in a load's record whose it is, and whether they may see its error.
func (s *Session) sign(load *history.Record) {
	load.UserID = userID(s.user)
	load.ErrorIsOpen = load.Error != "" && !s.privacy.Load().withholds()
}

// noteView follows each view that a statement uses, however deep.
func (s *Session) noteView(ctx context.Context, view catalog.View) {
	p := s.privacy.Load()
	if p == nil || p.hidden.Load() {
		return
	}
	if s.demand(ctx, Need{Read, view.Name}) != nil || s.narrowsOrigin(ctx, view) {
		p.hidden.Store(true)
	}
}

// narrowsOrigin reports whether a base view may show only a part of what it reads.
func (s *Session) narrowsOrigin(ctx context.Context, view catalog.View) bool {
	if view.Wrapper == nil {
		return view.Origin != nil && view.Origin.SQL != ""
	}
	wrapper, err := s.Catalog.Wrapper(ctx, *view.Wrapper)
	return err != nil || wrapper.SQL != "" || len(wrapper.Fields) > len(view.Columns)
}

// noteOpened comes before anything that a data source says can reach the user.
func (s *Session) noteOpened() {
	if p := s.privacy.Load(); p != nil {
		p.opened.Store(true)
	}
}

// mayQuoteUnread reports whether a load's failure may show what it does not read
// itself: the row that an upsert meets, or the stored query of an earlier
// REFRESH with its execution ID.
func (x *execution) mayQuoteUnread(ctx context.Context, statement syntax.Statement) bool {
	if id := x.overrides[properties.ExecutionID.Key]; id != "" {
		earlier, _ := x.Runtime.Describe(id)
		if earlier.Operation == "REFRESH" {
			return true
		}
	}
	insert, isInsert := statement.(*syntax.Insert)
	if !isInsert || insert.Upsert == nil {
		return false
	}
	// The load reports what is wrong with its target.
	into, err := x.viewTarget(ctx, insert.Into)
	if err != nil {
		return false
	}
	all, err := x.StoredColumns(ctx, origin.Location{Origin: into.Origin}, x.overrides)
	return err != nil || len(all) > len(into.Columns) || x.demand(ctx, Need{Read, into.View.Name}) != nil
}

// shownScript withholds the SQL of EXPLAIN and of a dry run, which spells out the views beneath.
func (s *Session) shownScript(lines []string) []string {
	if p := s.privacy.Load(); p != nil && p.hidden.Load() {
		return []string{"-- the steps are withheld, " + whyWithheld}
	}
	return lines
}

// privately runs a statement, and keeps what its user may not read out of its
// notices and its error.
func (x *execution) privately(ctx context.Context, statement syntax.Statement, run func() error) error {
	if IsAdministrator(ctx, x.user) {
		return run()
	}
	user := x.user.Name()
	p := &privacy{Sink: x.sink, log: func(text string) {
		if x.LogWithheld != nil {
			x.LogWithheld(user, text)
		}
	}}
	x.sink = p
	x.privacy.Store(p)
	defer x.privacy.Store(nil)
	if x.mayQuoteUnread(ctx, statement) {
		p.hidden.Store(true)
		p.opened.Store(true)
	}
	err := run()
	if err == nil || !p.hidden.Load() || errors.Is(err, ErrDenied) {
		return err
	}
	opened := p.opened.Load()
	binds, mistake := x.bindOwnText(ctx, statement)
	switch {
	case mistake != nil && !p.published.Load():
		return mistake
	case binds && !opened:
		return err
	}
	p.log(err.Error())
	return &WithheldError{cause: err, published: p.published.Load()}
}

// bindOwnText binds a statement's query against nothing but the columns of the
// views that it names. A mistake that shows then is safe to tell.
func (x *execution) bindOwnText(ctx context.Context, statement syntax.Statement) (binds bool, mistake error) {
	q, database := x.queryIn(statement)
	if q == nil || ctx.Err() != nil {
		return false, nil
	}
	views := &columnsOnly{names: names{x: x, database: database}}
	prepared, err := query.Prepare(caching.WithoutLoads(ctx), q, views)
	if views.failed {
		return false, nil
	}
	if insert, isInsert := statement.(*syntax.Insert); isInsert && err == nil {
		err = x.checkInsert(ctx, insert, prepared.Schema())
	}
	return err == nil, err
}

// queryIn returns the query that a statement spells out, if any, and the
// database that its names are relative to.
func (s *Session) queryIn(statement syntax.Statement) (*syntax.Query, string) {
	switch st := statement.(type) {
	case *syntax.Select:
		return st.Query, s.database
	case *syntax.Insert:
		return st.Query, s.database
	case *syntax.CreateRemoteTable:
		return st.Query, s.database
	case *syntax.CreateView:
		return st.Query, s.name(st.Name).Database
	case *syntax.CreateSummary:
		return st.Query, s.name(st.Name).Database
	case *syntax.Explain:
		return s.queryIn(st.Inner.Statement)
	case *syntax.CreateSchedule:
		return s.queryIn(st.Inner.Statement)
	}
	return nil, ""
}

// columnsOnly is a catalog whose views have no definitions and no rows.
type columnsOnly struct {
	names
	// failed says that a view which exists could not tell its columns.
	failed bool
}

func (c *columnsOnly) View(ctx context.Context, ref syntax.Ref, _ []syntax.Expr) (query.Input, error) {
	in, err := c.names.View(ctx, ref, nil)
	if err != nil {
		c.failed = !errors.Is(err, catalog.ErrNotFound)
		return in, err
	}
	columns, err := in.Columns(ctx)
	c.failed = err != nil
	return query.Input{Name: in.Name, Columns: func(context.Context) (worker.Schema, error) { return columns, nil }}, err
}

// WithheldError stands for a failure whose message its user may not see. It
// does not unwrap, so that no interface can pass the cause's fields on.
type WithheldError struct {
	cause     error
	published bool
}

func (e *WithheldError) Error() string {
	what := "the statement failed"
	_, isBadRow := errors.AsType[*worker.RowError](e.cause)
	failure, hasCode := errors.AsType[*worker.Error](e.cause)
	switch {
	case e.published:
		what = "the rows are loaded and must not be loaded again, but what followed has failed"
	case e.Is(worker.ErrOutcomeUnknown):
		what = worker.ErrOutcomeUnknown.Error()
	case e.Is(context.Canceled):
		what = "the statement was cancelled"
	case e.Is(context.DeadlineExceeded):
		what = "the statement ran out of time"
	case isBadRow:
		what = "a row is bad"
	case hasCode:
		what += fmt.Sprintf(" (%s)", failure.Code)
	}
	return what + "; the details are withheld, " + whyWithheld + "; an administrator finds them in the server's log"
}

// Is matches what the cause does.
func (e *WithheldError) Is(target error) bool { return errors.Is(e.cause, target) }

// Withheld returns the cause, for administrators.
func (e *WithheldError) Withheld() error { return e.cause }
