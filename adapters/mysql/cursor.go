package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/vqload/vqload/adapters/sqlbase"
	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
	"github.com/vqload/vqload/worker/pipeline"
)

// rawSession takes rows from the driver itself, since database/sql spends as
// long on handing a value over as the driver does on reading it.
type rawSession struct {
	*sqlbase.Session
	// binary is needed for a FLOAT, of which text has only six digits.
	binary bool
}

func (s rawSession) Query(ctx context.Context, query string) (sqlrows.Cursor, error) {
	c := &cursor{session: s.Session}
	return c, s.Conn.Raw(func(conn any) (err error) {
		if !s.binary {
			c.rows, err = conn.(driver.QueryerContext).QueryContext(ctx, query, nil)
			return err
		}
		// The statement ends with the session.
		statement, err := conn.(driver.ConnPrepareContext).PrepareContext(ctx, query)
		if err == nil {
			c.rows, err = statement.(driver.StmtQueryContext).QueryContext(ctx, nil)
		}
		return err
	})
}

type cursor struct {
	session *sqlbase.Session
	rows    driver.Rows
	values  []driver.Value
	ended   bool
}

func (c *cursor) Next(cells []sql.Scanner) error {
	if c.values == nil {
		c.values = make([]driver.Value, len(c.rows.Columns()))
	}
	if len(c.values) != len(cells) {
		return errors.New("its columns have changed; try again")
	}
	if err := c.rows.Next(c.values); err != nil {
		c.ended = pipeline.IsEnd(err)
		return err
	}
	for at, cell := range cells {
		if err := cell.Scan(c.values[at]); err != nil {
			return err
		}
	}
	return nil
}

// Close hangs up on rows that remain, which the driver would read to their end.
func (c *cursor) Close() error {
	if c.ended {
		return c.rows.Close()
	}
	c.session.Drop()
	return nil
}
