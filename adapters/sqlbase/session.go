package sqlbase

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/vqload/vqload/adapters"

	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
)

// Session is a connection that never returns to the pool, so that no setting,
// lock or half-sent load outlives it.
type Session struct {
	sqlrows.Session
	Catalog
	// OnClose, if set, runs first in Close.
	OnClose func()
	// open is the driver's own transaction. One of database/sql would keep the
	// connection from being dropped in the middle of a bulk load.
	open driver.Tx
}

// NewSession opens a session and runs the statements that set it up.
func (d *Database) NewSession(ctx context.Context, setup ...string) (*Session, error) {
	conn, err := d.pool.Conn(ctx)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", d.place, err)
	}
	return (&Session{Session: sqlrows.Session{Conn: conn}, Catalog: Catalog{conn: conn}}).setUp(ctx, setup)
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

// Exec runs statements until one fails.
func (s *Session) Exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.Conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// execStep is the session's adapters.Exec.
func (s *Session) execStep(ctx context.Context, statement string) (adapters.Result, error) {
	result, err := s.Conn.ExecContext(ctx, statement)
	if err != nil {
		return adapters.Result{}, err
	}
	changed, err := result.RowsAffected()
	return adapters.Result{Changed: changed}, err
}

func (s *Session) begin(ctx context.Context) error {
	return s.Conn.Raw(func(conn any) (err error) {
		// A commit that has begun is left to finish.
		s.open, err = conn.(driver.ConnBeginTx).BeginTx(context.WithoutCancel(ctx), driver.TxOptions{})
		return err
	})
}

func (s *Session) commit() error {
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
