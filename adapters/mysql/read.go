package mysql

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

func (d *database) Read(ctx context.Context, from adapters.Relation, settings *properties.Settings) (pipeline.Source, error) {
	r := &reading{db: d}
	spec := sqlrows.Spec{Place: d.Place(), SessionKey: d.SessionKey(settings), Dialect: d, From: from, Settings: settings}
	spec.Connect, spec.Advise = r.connect, r.advise
	var err error
	if from.SQL != "" {
		r.columns, err = d.describeQuery(ctx, from)
	} else {
		var found table
		found, err = r.describeTable(ctx, from.Table)
		spec.From.Table, spec.Rows, r.columns = r.table, found.rows, found.Own
		if err == nil && from.Whole {
			err = r.keepToVisible(ctx, from.NeedsAll(settings))
		}
		if found.transactional || found.engine == "" {
			spec.Snapshot = r.snapshot
		}
	}
	if err != nil {
		return nil, err
	}
	for _, c := range r.columns {
		var mend func(any) any
		switch {
		case c.base == "bit":
			mend = bitsAsNumber
		case d.zeroDateIsNull && c.hasDate():
			mend, c.NotNull = zeroDateAsNull, false
		}
		// Only MariaDB has some types, and information_schema may misspell members.
		c.Native = ""
		if from.SQL == "" && (c.Type.Kind != column.Text || c.base == "json" || c.base == "char") {
			c.Native = nativePrefix + c.declared
		}
		spec.Schema, spec.Mend = append(spec.Schema, c.Column), append(spec.Mend, mend)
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

// reading is a table or a query that is read.
type reading struct {
	db      *database
	table   adapters.TableName
	columns []serverColumn
}

func (r *reading) describeTable(ctx context.Context, name adapters.TableName) (found table, err error) {
	r.table, err = r.db.resolve(name)
	if err != nil {
		return found, err
	}
	found, err = r.db.describe(ctx, r.db, r.table)
	if err == nil && found.Own == nil {
		err = fmt.Errorf("table %s %w", name, adapters.ErrNoTable)
	}
	return found, err
}

// keepToVisible leaves out the columns that the user may not read, or refuses
// the table. The catalog does not list a column on which the user has no right.
func (r *reading) keepToVisible(ctx context.Context, needsAll bool) error {
	visible := slices.DeleteFunc(slices.Clone(r.columns), func(c serverColumn) bool { return c.isHidden })
	switch {
	case len(visible) == 0:
		// The server will refuse the read.
	case !needsAll:
		r.columns = visible
	case isError(r.db.Check(ctx, "SELECT * FROM "+r.table.SQL(r.db)), tableDenied, columnDenied):
		return adapters.HiddenColumns.RefuseCopy(r.table)
	}
	return nil
}

const columnDenied = 1143

func (r *reading) advise(at int, value string) worker.Hint {
	switch c := r.columns[at]; {
	case c.isTinyBoolean():
		return tinyIntHint
	case c.hasDate() && strings.HasPrefix(value, zeroDate):
		return zeroDateHint
	}
	return worker.Hint{}
}

func (r *reading) connect(ctx context.Context) (sqlrows.Conn, error) { return r.open(ctx) }

func (r *reading) open(ctx context.Context, setup ...string) (sqlrows.Conn, error) {
	if hasTimestamp(r.columns) {
		setup = append(setup, inUTC)
	}
	session, err := r.db.Prepared(ctx, append([]string{repeatableRead, "SET sql_select_limit = 18446744073709551615"}, setup...)...)
	if err != nil {
		return nil, err
	}
	return rawSession{session, slices.ContainsFunc(r.columns, func(c serverColumn) bool { return c.Type.Kind == column.Float })}, nil
}

// snapshot starts the sessions' transactions while no one can write. When that
// is not allowed, or a writer is in the way, one session reads all the ranges.
func (r *reading) snapshot(ctx context.Context, n int) (sessions []sqlrows.Conn, err error) {
	guard, err := r.db.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer guard.Close()
	if guard.Exec(ctx, "SET lock_wait_timeout = 2, innodb_lock_wait_timeout = 2", "LOCK TABLES "+r.table.SQL(r.db)+" READ") != nil {
		n = 1
	}
	for range n {
		session, err := r.open(ctx, "START TRANSACTION WITH CONSISTENT SNAPSHOT")
		if err != nil {
			return sessions, err
		}
		sessions = append(sessions, session)
	}
	return sessions, nil
}
