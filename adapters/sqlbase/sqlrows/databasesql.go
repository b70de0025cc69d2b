package sqlrows

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"io"
)

// Session is a database/sql connection as a Conn.
type Session struct{ Conn *sql.Conn }

// Query starts a query.
func (s Session) Query(ctx context.Context, query string) (Cursor, error) {
	return Open(ctx, func(ctx context.Context) (*sql.Rows, error) { return s.Conn.QueryContext(ctx, query) })
}

// Close returns the connection to its pool, unless a cancel has ended it.
func (s Session) Close() error {
	if err := s.Conn.Close(); !errors.Is(err, sql.ErrConnDone) {
		return err
	}
	return nil
}

// Open makes a Cursor of the rows that query starts under the given context.
func Open(ctx context.Context, query func(context.Context) (*sql.Rows, error)) (Cursor, error) {
	ctx, cancel := context.WithCancel(ctx)
	rows, err := query(ctx)
	if err == nil {
		err = rows.Err()
	}
	if err != nil {
		cancel()
		return nil, err
	}
	return &rowsCursor{rows: rows, cancel: cancel}, nil
}

type rowsCursor struct {
	rows   *sql.Rows
	cancel context.CancelFunc
	cells  []any
}

func (c *rowsCursor) Next(cells []sql.Scanner) error {
	if !c.rows.Next() {
		return cmp.Or(c.rows.Err(), io.EOF)
	}
	c.cells = c.cells[:0]
	for _, cell := range cells {
		c.cells = append(c.cells, cell)
	}
	return c.rows.Scan(c.cells...)
}

// Close cancels first, because drivers otherwise read a result to its end.
// Next has already reported whatever went wrong with the rows it gave.
func (c *rowsCursor) Close() error {
	c.cancel()
	_ = c.rows.Close()
	return nil
}
