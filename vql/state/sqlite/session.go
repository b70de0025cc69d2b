package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"time"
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
	_, err := s.execCount(ctx, text, arguments...)
	return err
}

// execCount returns how many rows a statement changed.
func (s session) execCount(ctx context.Context, text string, arguments ...any) (changed int64, _ error) {
	statement, err := s.db.prepare(ctx, text)
	if err != nil {
		return 0, err
	}
	err = s.transact(ctx, func(s session) error {
		result, err := s.tx.Stmt(statement).Exec(arguments...)
		if err == nil {
			changed, err = result.RowsAffected()
		}
		return s.explain("write", err)
	})
	return changed, err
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

// asJSON reads or writes a value as a column of JSON.
type asJSON struct{ value any }

func (j asJSON) Value() (driver.Value, error) {
	text, err := json.Marshal(j.value)
	return string(text), err
}

func (j asJSON) Scan(column any) error {
	switch text := column.(type) {
	case string:
		return json.Unmarshal([]byte(text), j.value)
	case []byte:
		return json.Unmarshal(text, j.value)
	}
	return fmt.Errorf("%T is not JSON", column)
}

// asTime reads a column that counts units since 1970. Zero is no time.
type asTime struct {
	value *time.Time
	unit  time.Duration
}

func (t asTime) Value() (driver.Value, error) {
	if t.value.IsZero() {
		return int64(0), nil
	}
	return t.value.UnixNano() / int64(t.unit), nil
}

func (t asTime) Scan(column any) error {
	count, isNumber := column.(int64)
	if !isNumber {
		return fmt.Errorf("%T is not a time", column)
	}
	if count != 0 {
		*t.value = time.Unix(0, count*int64(t.unit))
	}
	return nil
}
