// Package sqlrows reads a table or a query as a pipeline.Source, through any
// driver that gives one row at a time.
package sqlrows

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// Conn is one session, which runs one query at a time.
type Conn interface {
	Query(ctx context.Context, query string) (Cursor, error)
	Close() error
}

// Cursor is the result of a query.
type Cursor interface {
	// Next passes each value of the next row to its cell, or returns io.EOF. A
	// value is nil, a bool, a Go number, a string, a []byte or a time.Time. Text
	// suits every type, written as column.NewCast reads it; a blob is its bytes.
	Next(cells []sql.Scanner) error
	// Close abandons the rows that remain, without fetching them.
	Close() error
}

// Spec is what an adapter knows of the rows.
type Spec struct {
	Place string
	// SessionKey is as in pipeline.Delegate.
	SessionKey string
	Dialect    adapters.Dialect
	From       adapters.Relation
	Schema     column.Schema
	Settings   *properties.Settings
	// Rows is an estimate, or 0.
	Rows int64
	// Select has an entry per column, or is nil. An entry that is not empty is
	// the expression to read instead of the column, such as a cast to text. It
	// makes a subquery of a query, which in some databases loses its order.
	Select []string
	// Convert has an entry per column, or is nil. An entry that is set turns a
	// value that only the driver understands into one that Cursor.Next may give.
	Convert []func(value any) any
	// Advise, when set, says what to do about a bad value of the column at a position.
	Advise func(at int, value string) worker.Hint
	// Connect opens a session.
	Connect func(ctx context.Context) (Conn, error)
	// Snapshot, when set, opens at most n sessions that all see the same rows,
	// to read ranges of the split column. An only session reads all in one query.
	// Those beside an error get closed.
	Snapshot func(ctx context.Context, n int) ([]Conn, error)
	// Notices tell the user how the rows are read.
	Notices []string
}

// Add appends a column, with its entries of Select and Convert.
func (s *Spec) Add(col column.Column, expression string, convert func(value any) any) {
	s.Schema = append(s.Schema, col)
	s.Select = append(s.Select, expression)
	s.Convert = append(s.Convert, convert)
}

type source struct {
	Spec
	info pipeline.SourceInfo
	// split is the quoted column whose ranges are the parts, or empty.
	split string
}

// New returns the rows as a source, which is also pipeline.Delegable.
func New(spec Spec) (pipeline.Source, error) {
	spec.From.SQL = Trim(spec.From.SQL)
	s := &source{Spec: spec}
	s.info = pipeline.SourceInfo{Name: spec.Place + " query", Schema: spec.Schema, Rows: spec.Rows, OnePart: true, Notices: spec.Notices}
	if spec.From.SQL == "" {
		s.info.Name = spec.Place + " table " + spec.From.Table.String()
	}
	at, err := SplitColumn(spec.Schema, spec.Settings)
	if err != nil {
		return nil, err
	}
	if at < 0 {
		return s, nil
	}
	name := spec.Schema[at].Name
	if spec.From.Ordered {
		s.info.Notices = append(s.info.Notices, "the query is read in one part to keep its order, so the split column is not used")
		return s, nil
	}
	if spec.Snapshot == nil {
		s.info.Notices = append(s.info.Notices, "each range of "+name+" is read by a query of its own, "+
			"so the source must not change meanwhile")
	}
	s.split, s.info.OnePart = spec.Dialect.Quote(name), false
	return s, nil
}

// SplitColumn returns the position of the column that the settings name for a
// parallel read, or -1 when they name none.
func SplitColumn(schema column.Schema, settings *properties.Settings) (int, error) {
	name := properties.SplitColumn.Of(settings)
	if name == "" {
		return -1, nil
	}
	at := schema.Index(name)
	if at < 0 {
		return -1, fmt.Errorf("the split column %s is not among the source's columns (%s)", name, strings.Join(schema.Names(), ", "))
	}
	if t := schema[at].Type; t.Kind != column.Int && t.Kind != column.Long && t.Kind != column.Decimal {
		return -1, fmt.Errorf("the split column %s is a %s; choose a column of whole numbers", name, t)
	}
	return at, nil
}

// Trim drops the semicolon that ends a query.
func Trim(query string) string { return strings.TrimRight(query, "; \t\r\n") }

// From formats a relation as it follows FROM.
func From(d adapters.Dialect, from adapters.Relation) string {
	if from.SQL == "" {
		return from.Table.SQL(d)
	}
	// The line end closes a comment that may end the query.
	return "(" + Trim(from.SQL) + "\n) vqload_query"
}

func (s *source) Info() pipeline.SourceInfo { return s.info }

func (s *source) Close() error { return nil }

func (s *source) Query() (sessionKey, query string) {
	if s.From.SQL != "" {
		return s.SessionKey, s.From.SQL
	}
	return s.SessionKey, "SELECT " + adapters.QuoteAll(s.Dialect, s.Schema.Names()) + " FROM " + From(s.Dialect, s.From)
}

// selection returns the query for a scan, and the position in Schema of each
// column that it gives.
func (s *source) selection(unused []bool) (query string, columns []int) {
	var list []string
	asTyped := s.From.SQL != "" && s.split == ""
	for at, col := range s.Schema {
		// A query may stay as typed, and a row needs one column.
		if s.From.SQL == "" && at > 0 && unused != nil && unused[at] {
			continue
		}
		expression := s.Dialect.Quote(col.Name)
		if s.Select != nil && s.Select[at] != "" {
			expression, asTyped = s.Select[at], false
		}
		list, columns = append(list, expression), append(columns, at)
	}
	if asTyped {
		return s.From.SQL, columns
	}
	return "SELECT " + strings.Join(list, ", ") + " FROM " + From(s.Dialect, s.From), columns
}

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
