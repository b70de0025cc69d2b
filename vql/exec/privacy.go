package exec

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/cache"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/vql/query"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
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
}

func (p *privacy) withholds() bool { return p != nil && p.hidden.Load() && p.opened.Load() }

func (p *privacy) Notice(text string) {
	if !p.withholds() {
		p.Sink.Notice(text)
		return
	}
	p.log(text)
}

// noticeOpenly is for a notice that quotes nothing which its user may not read.
func (x *execution) noticeOpenly(text string) {
	sink := x.sink
	if p := x.privacy.Load(); p != nil {
		sink = p.Sink
	}
	sink.Notice(text)
}

// noticeInstead gives the gist of a notice that the user must not miss, if notices are withheld.
func (x *execution) noticeInstead(gist string) {
	if x.privacy.Load().withholds() {
		x.noticeOpenly(gist + inServerLog)
	}
}

func (p *privacy) Ended(load history.Record) {
	if load.Trace.Published {
		p.published.Store(true)
	}
	redact(&load)
	p.Sink.Ended(load)
}

const (
	whyWithheld = "since they may show what you are not allowed to read"
	inServerLog = "; the details are withheld, " + whyWithheld + "; an administrator finds them in the server's log"
	loadedFirst = "the rows are loaded and must not be loaded again, but what followed, such as the reload of a cache, has failed"
)

// redact leaves of a load what its user may see: no settings, places or values.
// It names what stays, so that a new field is hidden until it is listed here.
func redact(load *history.Record) {
	*load = history.Record{
		ID: load.ID, Operation: load.Operation, User: load.User, UserID: load.UserID, Trigger: load.Trigger,
		Target: load.Target, Label: load.Label, Mode: load.Mode, Status: load.Status, Error: load.Error, ErrorIsOpen: load.ErrorIsOpen,
		Started: load.Started, Ended: load.Ended, Snapshot: load.Snapshot, Earlier: load.Earlier,
		Trace: pipeline.Trace{Published: load.Trace.Published},
	}
	if load.Error == "" || load.ErrorIsOpen {
		return
	}
	load.Error = "the details are withheld, " + whyWithheld + "; an administrator sees them with DESC LOAD"
	if load.Status == history.Done {
		load.Error = loadedFirst + "; " + load.Error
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
	all, err := x.StoredColumns(ctx, lineage.Location{Origin: into.Origin}, x.overrides)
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
	if rejected := x.outcome.Rejected + x.rejectedByReloads.Load(); rejected > 0 {
		x.noticeInstead(worker.Count(rejected, "row") + " rejected")
	}
	return withAdministratorNote(x.shownError(ctx, p, statement, err))
}

// withAdministratorNote says which of an error's advice its user cannot follow alone.
func withAdministratorNote(err error) error {
	if errors.Is(err, catalog.ErrInUse) {
		return fmt.Errorf("%w\nCASCADE needs an administrator, and so does dropping a view that you may not write to", err)
	}
	if keys := worker.RestrictedKeys(err); len(keys) > 0 {
		return fmt.Errorf("%w\nit takes an administrator to give '%s'", err, strings.Join(keys, "' or '"))
	}
	return err
}

// shownError returns what a user may see of a statement's error.
func (x *execution) shownError(ctx context.Context, p *privacy, statement syntax.Statement, err error) error {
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
	if ctx.Err() != nil {
		return false, nil
	}
	switch s := statement.(type) {
	case *syntax.Refresh:
		return false, x.mistakeInOwnView(ctx, x.name(s.Name))
	case *syntax.Desc:
		return false, x.mistakeInOwnView(ctx, x.name(s.Name))
	}
	q, database := x.queryIn(statement)
	if q == nil {
		return false, nil
	}
	views := &columnsOnly{names: names{x: x, database: database}}
	prepared, err := query.Prepare(cache.WithoutLoads(ctx), q, views)
	if views.failed {
		return false, nil
	}
	if insert, isInsert := statement.(*syntax.Insert); isInsert && err == nil {
		err = x.checkInsert(ctx, insert, prepared.Schema())
	}
	return err == nil, err
}

// mistakeInOwnView is bindOwnText for the query of a view, if it is the user's own.
func (x *execution) mistakeInOwnView(ctx context.Context, name catalog.Name) error {
	view, isOwn := x.ownView(ctx, name)
	if !isOwn {
		return nil
	}
	stored, err := syntax.ParseQuery(view.Query)
	if err != nil {
		return err
	}
	views := &columnsOnly{names: names{x: x, database: name.Database}}
	_, err = query.Prepare(cache.WithoutLoads(ctx), stored.Query, views)
	if err == nil || views.failed {
		return nil
	}
	return fmt.Errorf("view %s: %w", name, err)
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
	if err != nil {
		if mistake := c.x.mistakeInOwnView(ctx, catalog.NameIn(c.database, ref)); mistake != nil {
			return query.Input{}, mistake
		}
	}
	c.failed = err != nil
	return query.Input{Name: in.Name, Columns: func(context.Context) (column.Schema, error) { return columns, nil }}, err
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
