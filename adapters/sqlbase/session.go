package sqlbase

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"

	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
	"github.com/vqload/vqload/worker/pipeline"
)

// Session is a connection that never returns to the pool, so that no setting,
// lock or half-sent load outlives it.
type Session struct {
	sqlrows.Session
	// OnClose, if set, runs first in Close.
	OnClose func()
	// open is the driver's own transaction. One of database/sql would keep the
	// connection from being dropped in the middle of a bulk load.
	open driver.Tx
	// run, if set, is told of each statement.
	run *pipeline.Run
}

// NewSession opens a session and runs the statements that set it up.
func (d *Database) NewSession(ctx context.Context, setup ...string) (*Session, error) {
	conn, err := d.warmed(ctx).Conn(ctx)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", d.place, err)
	}
	return (&Session{Session: sqlrows.Session{Conn: conn}}).setUp(ctx, setup)
}

// Prepared is the family's Connect, followed by more setup.
func (d *Database) Prepared(ctx context.Context, setup ...string) (*Session, error) {
	session, err := d.family.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return session.setUp(ctx, setup)
}

func (s *Session) setUp(ctx context.Context, setup []string) (*Session, error) {
	if err := s.Exec(ctx, setup...); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Reading is the family's Connect, as a source wants it.
func (d *Database) Reading(ctx context.Context) (sqlrows.Conn, error) {
	return d.family.Connect(ctx)
}

// Exec runs statements until one fails.
func (s *Session) Exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		s.note(statement)
		if _, err := s.Conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) note(statement string) {
	if s.run != nil {
		s.run.Issued(statement)
	}
}

// change runs statements, and returns how many rows the last one changed.
func (s *Session) change(ctx context.Context, statements []string) (int64, error) {
	last := len(statements) - 1
	if err := s.Exec(ctx, statements[:last]...); err != nil {
		return 0, err
	}
	s.note(statements[last])
	result, err := s.Conn.ExecContext(ctx, statements[last])
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (s *Session) count(ctx context.Context, query string) (count int64, err error) {
	err = s.Conn.QueryRowContext(ctx, query).Scan(&count)
	return count, err
}

// EachRow implements Catalog.
func (s *Session) EachRow(ctx context.Context, query string, fields []any, visit func()) error {
	rows, err := s.Conn.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	return scanEach(rows, fields, visit)
}

func (s *Session) begin(ctx context.Context) error {
	return s.Conn.Raw(func(conn any) (err error) {
		// A commit that has begun is left to finish.
		s.open, err = conn.(driver.ConnBeginTx).BeginTx(context.WithoutCancel(ctx), driver.TxOptions{})
		return err
	})
}

func (s *Session) commit(context.Context) error {
	s.note("COMMIT")
	open := s.open
	s.open = nil
	return s.Conn.Raw(func(any) error { return open.Commit() })
}

// Drop ends the connection without another word to the server.
func (s *Session) Drop() {
	// This error is how database/sql is told to close a connection.
	_ = s.Conn.Raw(func(any) error { return driver.ErrBadConn })
}

// Close undoes what was not committed, and ends the connection.
func (s *Session) Close() error {
	if s.OnClose != nil {
		s.OnClose()
	}
	if s.open != nil {
		// If this fails the connection is broken, and the server rolls back.
		_ = s.Conn.Raw(func(any) error { return s.open.Rollback() })
	}
	s.Drop()
	return nil
}

// Sessions lends a session to each stream of a load: the load's own to the
// first, and a new one to each other. It is safe for concurrent use.
type Sessions struct {
	connect func() (*Session, error)

	mu     sync.Mutex
	first  *Session
	opened []*Session
}

// Sessions returns those of a load whose own session has had the setup. They end with ctx.
func (d *Database) Sessions(ctx context.Context, first *Session, setup ...string) *Sessions {
	return &Sessions{first: first, connect: func() (*Session, error) { return d.Prepared(ctx, setup...) }}
}

// Take returns a session that no other stream has.
func (s *Sessions) Take() (*Session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first := s.first; first != nil {
		s.first = nil
		return first, nil
	}
	session, err := s.connect()
	if err != nil {
		return nil, err
	}
	s.opened = append(s.opened, session)
	return session, nil
}

// Close ends the sessions that Take opened.
func (s *Sessions) Close() {
	for _, session := range s.opened {
		_ = session.Close()
	}
}

// Stream passes the rows to at most n writers, each in its own session.
func (s *Sessions) Stream(ctx context.Context, run *pipeline.Run, n int, open func(*Session) pipeline.Writer) error {
	defer s.Close()
	return run.Stream(ctx, n, func(context.Context) (pipeline.Writer, error) {
		session, err := s.Take()
		if err != nil {
			return nil, err
		}
		return open(session), nil
	})
}
