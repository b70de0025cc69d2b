package lake

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
)

// Session runs statements, one at a time. Ending a context cancels its
// statement on the server.
type Session interface {
	Exec(ctx context.Context, statement string) error
	// Rows returns a small result as text, with NULL as "".
	Rows(ctx context.Context, query string) ([][]string, error)
}

// Catalog is a session that can tell which tables there are.
type Catalog interface {
	Session
	adapters.Dialect
	Exists(ctx context.Context, table adapters.TableName) (bool, error)
	// Siblings names the tables in a table's schema, or at least those that start with vqload_.
	Siblings(ctx context.Context, table adapters.TableName) ([]string, error)
}

// Conn is a session that has a connection of its own, and can be a source.
type Conn interface {
	Session
	sqlrows.Conn
	// DescribeQuery returns a row for each column, with its name and its type.
	DescribeQuery(ctx context.Context, query string) ([][]string, error)
}

// Failure is a statement that the server reports as failed, as opposed to one
// whose end the client did not see.
type Failure struct {
	Err error
	// Code is the server's name for the error, if it has one.
	Code string
	// MayConcernFiles is false when the server has named a cause other than the files that it read.
	MayConcernFiles bool
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// definitionTime bounds a statement that only changes the catalog.
const definitionTime = 10 * time.Minute

// Define runs statements that change the catalog. Each runs to its end: an
// engine reports one as cancelled and then carries it out after all, which
// would leave a table behind the clean-up.
func Define(ctx context.Context, s Session, statements ...string) error {
	for _, statement := range statements {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		whole, cancel := context.WithTimeout(context.WithoutCancel(ctx), definitionTime)
		err := s.Exec(whole, statement)
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}

// Numbers runs a query for one row of whole numbers.
func Numbers(ctx context.Context, s Session, query string, into ...*int64) error {
	rows, err := s.Rows(ctx, query)
	if err != nil {
		return err
	}
	if len(rows) != 1 || len(rows[0]) < len(into) {
		return fmt.Errorf("the server did not answer with one row to %s", query)
	}
	for i, number := range into {
		*number, err = strconv.ParseInt(rows[0][i], 10, 64)
		if err != nil {
			return fmt.Errorf("read the answer to %s: %w", query, err)
		}
	}
	return nil
}

// querier is a pool or a connection of database/sql.
type querier interface {
	QueryContext(ctx context.Context, query string, arguments ...any) (*sql.Rows, error)
}

// Texts runs a query, and returns what Session.Rows does.
func Texts(ctx context.Context, q querier, query string, arguments ...any) (all [][]string, err error) {
	rows, err := q.QueryContext(ctx, query, arguments...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		columns, err := rows.Columns()
		if err != nil {
			return nil, err
		}
		cells, into := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range cells {
			into[i] = &cells[i]
		}
		if err := rows.Scan(into...); err != nil {
			return nil, err
		}
		row := make([]string, len(cells))
		for i, cell := range cells {
			row[i] = cell.String
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// DropTemporary drops a table that a load announced by its TableName.String.
func DropTemporary(ctx context.Context, c Catalog, name string) error {
	table, err := adapters.ParseTableName(name)
	if err != nil {
		return err
	}
	if !strings.HasPrefix(table.Name, "vqload_") {
		return fmt.Errorf("%s is not a temporary table", name)
	}
	return c.Exec(ctx, "DROP TABLE IF EXISTS "+table.SQL(c))
}
