package sqlite

import (
	"context"
	"database/sql"
	"fmt"
)

// session runs the statements of one part of the state, within a transaction if it has one.
type session struct {
	db *database
	tx *sql.Tx
	// part names what is stored, for messages.
	part      string
	isDurable bool
}

// durable returns a session whose commits wait for the disk. Others outlive a
// kill, but the last ones may be lost in a power cut.
func (s session) durable() session {
	s.isDurable = true
	return s
}

// transact runs a function in the session's transaction, or else in a new one.
func (s session) transact(ctx context.Context, run func(session) error) error {
	if s.tx != nil {
		return run(s)
	}
	pool, err := s.db.open()
	if err != nil {
		return err
	}
	if err := s.db.writer.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.db.writer.Release(1)
	connection, err := pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer connection.Close()
	if s.isDurable {
		if _, err := connection.ExecContext(ctx, "PRAGMA synchronous = full"); err != nil {
			return s.explain("write", err)
		}
		// If this fails, later commits are only slower.
		defer func() { _, _ = connection.ExecContext(context.Background(), "PRAGMA synchronous = normal") }()
	}
	s.tx, err = connection.BeginTx(ctx, nil)
	if err != nil {
		return s.explain("write", err)
	}
	defer func() { _ = s.tx.Rollback() }()
	if err := run(s); err != nil {
		return err
	}
	return s.explain("write", s.tx.Commit())
}

func (s session) explain(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", action, s.part, err)
}

func (s session) exec(ctx context.Context, text string, arguments ...any) error {
	_, err := s.execResult(ctx, text, arguments...)
	return err
}

func (s session) execResult(ctx context.Context, text string, arguments ...any) (result sql.Result, _ error) {
	statement, err := s.db.prepare(ctx, text)
	if err != nil {
		return nil, err
	}
	err = s.transact(ctx, func(s session) (err error) {
		result, err = s.tx.Stmt(statement).Exec(arguments...)
		return s.explain("write", err)
	})
	return result, err
}

// each runs a function on every item, in one transaction.
func each[T any](ctx context.Context, s session, items []T, run func(session, T) error) error {
	if len(items) == 0 {
		return nil
	}
	return s.transact(ctx, func(s session) error {
		for _, item := range items {
			if err := run(s, item); err != nil {
				return err
			}
		}
		return nil
	})
}

// columns returns where in a value each column of a row goes.
type columns[T any] func(*T) []any

func plainColumn[T any](value *T) []any { return []any{value} }
func jsonColumn[T any](value *T) []any  { return []any{asJSON{value}} }

// all returns the rows of a query. In a blank home folder there are none, and no file is made.
func all[T any](ctx context.Context, s session, into columns[T], text string, arguments ...any) (values []T, _ error) {
	if s.db.isBlank() {
		return nil, nil
	}
	statement, err := s.db.prepare(ctx, text)
	if err != nil {
		return nil, err
	}
	if s.tx != nil {
		statement = s.tx.Stmt(statement)
	}
	rows, err := statement.QueryContext(ctx, arguments...)
	if err != nil {
		return nil, s.explain("read", err)
	}
	defer rows.Close()
	for rows.Next() {
		var value T
		if err := rows.Scan(into(&value)...); err != nil {
			return nil, s.explain("read", err)
		}
		values = append(values, value)
	}
	return values, s.explain("read", rows.Err())
}

// one is all for a query with at most one row.
func one[T any](ctx context.Context, s session, into columns[T], text string, arguments ...any) (value T, found bool, _ error) {
	values, err := all(ctx, s, into, text, arguments...)
	if err != nil || len(values) == 0 {
		return value, false, err
	}
	return values[0], true, nil
}
