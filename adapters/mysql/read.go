package mysql

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase"
	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

func (d *database) Read(ctx context.Context, from adapters.Relation, settings *properties.Settings) (pipeline.Source, error) {
	s := &source{db: d}
	spec := d.Source(from, settings)
	spec.Connect, spec.Advise = s.connect, s.advise
	var err error
	if from.SQL != "" {
		s.columns, err = d.describeQuery(ctx, from)
	} else {
		var found table
		found, err = s.describeTable(ctx, from.Table)
		spec.From.Table, spec.Rows, s.columns = s.table, found.rows, found.Own
		if err == nil && from.Whole {
			err = s.keepToVisible(ctx, from.NeedsAll(settings))
		}
		if found.transactional || found.engine == "" {
			spec.Snapshot = s.snapshot
		}
	}
	if err != nil {
		return nil, err
	}
	for _, c := range s.columns {
		var convert func(any) any
		switch {
		case c.Base == "bit":
			convert = bitsAsNumber
		case d.zeroDateIsNull && c.hasDate():
			convert, c.NotNull = zeroDateAsNull, false
		}
		// Only MariaDB has some types, and information_schema may misspell members.
		c.Native = ""
		if from.SQL == "" && (c.Type.Kind != column.Text || c.Base == "json" || c.Base == "char") {
			c.Native = nativePrefix + c.Declared
		}
		spec.Add(c.Column, "", convert)
	}
	return sqlrows.New(spec)
}

func bitsAsNumber(value any) any {
	bits, ok := value.([]byte)
	if !ok {
		return value
	}
	var n uint64
	for _, b := range bits {
		n = n<<8 | uint64(b)
	}
	if int64(n) >= 0 {
		return int64(n)
	}
	return n
}

const zeroDate = "0000-00-00"

func zeroDateAsNull(value any) any {
	if text, _ := value.([]byte); bytes.HasPrefix(text, []byte(zeroDate)) {
		return nil
	}
	return value
}

func (d *database) describeQuery(ctx context.Context, from adapters.Relation) ([]serverColumn, error) {
	types, err := d.ColumnTypes(ctx, "SELECT * FROM "+sqlrows.From(d, from)+" LIMIT 0")
	columns := make([]serverColumn, len(types))
	for i, t := range types {
		declared, unsigned := strings.CutPrefix(strings.ToLower(t.DatabaseTypeName()), "unsigned ")
		if precision, scale, _ := t.DecimalSize(); declared == "decimal" {
			declared = fmt.Sprintf("decimal(%d,%d)", max(precision, scale, 1), scale)
		}
		if unsigned {
			declared += " unsigned"
		}
		columns[i] = d.newColumn(t.Name(), declared)
	}
	return columns, err
}

// source is a table or a query that is read.
type source struct {
	db      *database
	table   adapters.TableName
	columns []serverColumn
}

func (s *source) describeTable(ctx context.Context, name adapters.TableName) (found table, err error) {
	s.table, err = s.db.Resolve(ctx, name)
	if err != nil {
		return found, err
	}
	found, err = s.db.describe(ctx, s.db.Catalog, s.table)
	if err == nil && found.Own == nil {
		err = adapters.NoTable(name)
	}
	return found, err
}

// keepToVisible leaves out the columns that the user may not read, or refuses
// the table. The catalog does not list a column on which the user has no right.
func (s *source) keepToVisible(ctx context.Context, needsAll bool) error {
	visible := slices.DeleteFunc(slices.Clone(s.columns), func(c serverColumn) bool { return c.isHidden })
	switch {
	case len(visible) == 0:
		// The server will refuse the read.
	case !needsAll:
		s.columns = visible
	case isError(s.db.Prepare(ctx, "SELECT * FROM "+s.table.SQL(s.db)), tableDenied, columnDenied):
		return adapters.HiddenColumns.RefuseCopy(s.table)
	}
	return nil
}

const columnDenied = 1143

func (s *source) advise(at int, value string) worker.Hint {
	switch c := s.columns[at]; {
	case c.isTinyBoolean():
		return tinyIntHint
	case c.hasDate() && strings.HasPrefix(value, zeroDate):
		return zeroDateHint
	}
	return worker.Hint{}
}

func (s *source) connect(ctx context.Context) (sqlrows.Conn, error) { return s.open(ctx) }

func (s *source) open(ctx context.Context, setup ...string) (sqlrows.Conn, error) {
	if hasTimestamp(s.columns) {
		setup = append(setup, inUTC)
	}
	session, err := s.db.Prepared(ctx, append([]string{repeatableRead, "SET sql_select_limit = 18446744073709551615"}, setup...)...)
	if err != nil {
		return nil, err
	}
	return rawSession{session, slices.ContainsFunc(s.columns, func(c serverColumn) bool { return c.Type.Kind == column.Float })}, nil
}

// snapshot starts the sessions' transactions while no one can write. When that
// is not allowed, or a writer is in the way, one session reads all the ranges.
func (s *source) snapshot(ctx context.Context, n int) (sessions []sqlrows.Conn, err error) {
	guard, err := s.db.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer guard.Close()
	if guard.Exec(ctx, "SET lock_wait_timeout = 2, innodb_lock_wait_timeout = 2", "LOCK TABLES "+s.table.SQL(s.db)+" READ") != nil {
		n = 1
	}
	for range n {
		session, err := s.open(ctx, "START TRANSACTION WITH CONSISTENT SNAPSHOT")
		if err != nil {
			return sessions, err
		}
		sessions = append(sessions, session)
	}
	return sessions, nil
}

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
