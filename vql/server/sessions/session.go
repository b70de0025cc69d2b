package sessions

import (
	"context"
	"errors"
	"fmt"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
)

// Session is a client's session. Its statements are counted, drained and guarded.
type Session struct {
	*exec.Session
	// End cancels the running statement, and fails all later ones with its cause.
	End     context.CancelCauseFunc
	service *Service
	// alive lasts until End.
	alive      context.Context
	unregister func()
}

// Enter starts a session, which must be closed.
func (s *Service) Enter(ctx context.Context, user auth.User, host, database string) (*Session, error) {
	inner, err := s.Engine.Enter(ctx, user, database)
	if errors.Is(err, catalog.ErrNotFound) {
		return nil, fmt.Errorf("%w; the first database is %s", err, catalog.Admin)
	}
	if err != nil {
		return nil, err
	}
	inner.Host = host
	limit := properties.ServerSessions.Of(s.Settings())
	if auth.IsAdministrator(ctx, user) {
		// Somebody has to be able to get in and raise the limit.
		limit += 3
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions >= limit {
		return nil, ErrCrowded
	}
	s.sessions++
	entered := &Session{Session: inner, service: s}
	entered.alive, entered.End = context.WithCancelCause(context.Background())
	entered.unregister = s.logins.Add(&login{inner.CheckLogins, entered.End}, true)
	return entered, nil
}

// Close ends the session.
func (s *Session) Close() {
	s.unregister()
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	s.service.sessions--
}

// Within returns a context that also ends when the server ends the session.
func (s *Session) Within(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.alive, func() { cancel(context.Cause(s.alive)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Ended says why the server has ended the session, or is nil.
func (s *Session) Ended() error { return context.Cause(s.alive) }

// AwaitFetch starts a wait for the client to ask for more rows. One that lasts too long ends the session.
func (s *Session) AwaitFetch() (done func()) {
	return s.service.awaitClient(s.Host, func() { s.End(errStalled) })
}

func (s *Session) work(ctx context.Context, work func(context.Context) error) error {
	if err := s.Ended(); err != nil {
		return err
	}
	ctx, release := s.Within(ctx)
	defer release()
	return s.service.Work(ctx, work)
}

// Submit queues a statement that loads rows, and returns its execution ID.
func (s *Session) Submit(ctx context.Context, text string) (id string, err error) {
	err = s.work(ctx, func(ctx context.Context) error {
		id, err = s.Session.Submit(ctx, text)
		return err
	})
	return id, err
}

// Execute parses and runs a statement.
func (s *Session) Execute(ctx context.Context, raw syntax.Raw, sink exec.Sink) (outcome exec.Outcome, err error) {
	err = s.work(ctx, func(ctx context.Context) error {
		outcome, err = s.Session.Execute(ctx, raw, sink)
		return err
	})
	s.service.metrics.countStatement(err)
	// The text may hold anything that a user typed, so it stays out of the log.
	s.service.Log.Debug("statement", "user", s.User().Name(), "command", outcome.Command, "rows", outcome.Rows, "sqlstate", Code(err))
	return outcome, err
}

// Describe returns the columns that a statement would yield.
func (s *Session) Describe(ctx context.Context, statement syntax.Statement) (columns column.Schema, err error) {
	err = s.work(ctx, func(ctx context.Context) error {
		columns, err = s.Session.Describe(ctx, statement)
		return err
	})
	return columns, err
}

// Transfer runs a load as the command line describes it.
func (s *Session) Transfer(ctx context.Context, transfer exec.Transfer, sink exec.Sink) (load history.Record, err error) {
	err = s.work(ctx, func(ctx context.Context) error {
		load, err = s.Session.Transfer(ctx, transfer, sink)
		return err
	})
	s.service.metrics.countStatement(err)
	return load, err
}
