package exec

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/exec/privacy"
	"github.com/vqload/vqload/vql/query"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
)

// guarded runs a statement, and keeps what its user may not read out of its notices and its error.
func guarded(ctx context.Context, r *request, run func() error) error {
	if r.isAdministrator(ctx) {
		return run()
	}
	user := r.user.Name()
	r.guard = &privacy.Guard{Tell: r.sink.Notice, Log: func(text string) {
		if r.LogWithheld != nil {
			r.LogWithheld(user, text)
		}
	}}
	r.sink = guardedSink{r.sink, r.guard}
	if rerunsRefresh(r) || r.command.quotesUnread != nil && r.command.quotesUnread(ctx, r) {
		r.guard.NoteHidden()
		r.guard.NoteOpened()
	}
	err := run()
	rejected := r.outcome.Rejected + r.rejectedByReloads.Load()
	if rejected > 0 {
		r.guard.NoticeInstead(worker.Count(rejected, "row") + " rejected")
	}
	return withAdministratorNote(r.guard.Error(err, func() privacy.Diagnosis { return diagnose(ctx, r) }))
}

type guardedSink struct {
	Sink
	guard *privacy.Guard
}

func (s guardedSink) Notice(text string)        { s.guard.Notice(text) }
func (s guardedSink) Ended(load history.Record) { s.Sink.Ended(s.guard.Ended(load)) }

// noticeOpenly is for a notice that quotes nothing which its user may not read.
func (r *request) noticeOpenly(text string) {
	if r.guard == nil {
		r.sink.Notice(text)
	} else {
		r.guard.Tell(text)
	}
}

// sign notes in a load's record whose it is, and whether they may see its error.
func (r *request) sign(load *history.Record) {
	load.UserID = auth.IDOf(r.user)
	load.ErrorIsOpen = load.Error != "" && !r.guard.Withholds()
}

// rerunsRefresh reports whether the execution ID is that of an earlier REFRESH,
// whose stored query an error might quote.
func rerunsRefresh(r *request) bool {
	if r.executionID() == "" {
		return false
	}
	earlier, _ := r.Runtime.Describe(r.executionID())
	return earlier.Operation == "REFRESH"
}

// noteView tells the guard of each view that a statement uses, however deep.
func noteView(ctx context.Context, r *request, view catalog.View) {
	if r.guard == nil || r.guard.UsesHidden() {
		return
	}
	if !r.may(ctx, auth.Read.On(view.Name)) || hidesPartOfOrigin(ctx, r.Catalog, view) {
		r.guard.NoteHidden()
	}
}

// hidesPartOfOrigin reports whether a base view may show only a part of what it reads.
func hidesPartOfOrigin(ctx context.Context, elements *catalog.Catalog, view catalog.View) bool {
	if view.Wrapper == nil {
		return view.Origin != nil && view.Origin.SQL != ""
	}
	wrapper, err := elements.Wrapper(ctx, *view.Wrapper)
	return err != nil || wrapper.SQL != "" || len(wrapper.Fields) > len(view.Columns)
}

// withAdministratorNote says which of an error's advice its user cannot follow alone.
func withAdministratorNote(err error) error {
	if errors.Is(err, catalog.ErrInUse) {
		return fmt.Errorf("%w\nCASCADE needs an administrator, and so does dropping a view that you may not write to", err)
	}
	keys := worker.RestrictedKeys(err)
	if len(keys) > 0 {
		return fmt.Errorf("%w\nit takes an administrator to give '%s'", err, strings.Join(keys, "' or '"))
	}
	return err
}

// diagnose looks for a mistake in a failed statement that is safe to show. It binds
// the statement against nothing but the columns of the views that it names.
func diagnose(ctx context.Context, r *request) privacy.Diagnosis {
	switch {
	case ctx.Err() != nil:
		return privacy.Diagnosis{}
	case r.command.diagnose != nil:
		return r.command.diagnose(ctx, r)
	}
	_, found := diagnoseQuery(ctx, r, r.command.query)
	return found
}

// diagnoseQuery also returns the columns of a query that is sound.
func diagnoseQuery(ctx context.Context, r *request, q ownQuery) (column.Schema, privacy.Diagnosis) {
	if q.Query == nil {
		return nil, privacy.Diagnosis{}
	}
	views := &columnsOnly{queryCatalog: queryCatalog{reader: r.reader().withoutLoads(), database: q.database}}
	prepared, err := query.Prepare(ctx, q.Query, views)
	switch {
	case views.failed:
		return nil, privacy.Diagnosis{}
	case err != nil:
		return nil, privacy.Diagnosis{Mistake: err}
	}
	return prepared.Schema(), privacy.Diagnosis{IsSound: true}
}

// diagnoseView is command.diagnose for a statement that binds a view's stored query.
func diagnoseView(name catalog.Name) func(context.Context, *request) privacy.Diagnosis {
	return func(ctx context.Context, r *request) privacy.Diagnosis {
		return privacy.Diagnosis{Mistake: mistakeInOwnView(ctx, r, name)}
	}
}

// mistakeInOwnView finds nothing in another user's view, whose query is not for this user to see.
func mistakeInOwnView(ctx context.Context, r *request, name catalog.Name) error {
	view, isOwn := ownView(ctx, r, name)
	if !isOwn {
		return nil
	}
	stored, err := syntax.ParseQuery(view.Query)
	if err != nil {
		return err
	}
	_, found := diagnoseQuery(ctx, r, ownQuery{stored.Query, name.Database})
	if found.Mistake != nil {
		return fmt.Errorf("view %s: %w", name, found.Mistake)
	}
	return nil
}

// columnsOnly is a catalog whose views have no definitions and no rows.
type columnsOnly struct {
	queryCatalog
	// failed says that a view which exists could not tell its columns.
	failed bool
}

func (c *columnsOnly) View(ctx context.Context, ref syntax.Ref, _ []syntax.Expr) (query.Input, error) {
	in, err := c.queryCatalog.View(ctx, ref, nil)
	if err != nil {
		c.failed = !errors.Is(err, catalog.ErrNotFound)
		return in, err
	}
	columns, err := in.Columns(ctx)
	if err != nil {
		if err := mistakeInOwnView(ctx, c.reader.request, catalog.NameIn(c.database, ref)); err != nil {
			return query.Input{}, err
		}
	}
	c.failed = err != nil
	return query.Input{Name: in.Name, Columns: func(context.Context) (column.Schema, error) { return columns, nil }}, err
}
