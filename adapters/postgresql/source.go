package postgresql

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/vqload/vqload/worker/format/pgbinary"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/pipeline"
)

type source struct {
	db   *database
	info pipeline.SourceInfo
	// sessionKey is as in pipeline.Delegate.
	sessionKey string
	// from is a table or a query in brackets, and columns are its columns, in SQL.
	from    string
	columns []string
	types   []sqlType
	// lockable says that from is a table that LOCK TABLE takes.
	lockable bool
	isQuery  bool
	// needsAll says that from is a table of which no policy may hide a row.
	needsAll bool
	// pages is that of the largest partition. It is 0 when from cannot be read
	// by ranges of pages.
	pages int64
	// split is the column whose ranges are the parts, or empty.
	split string
}

var _ pipeline.Delegable = (*source)(nil)

func (db *database) Read(ctx context.Context, from adapters.Relation, settings *properties.Settings) (pipeline.Source, error) {
	s, err := db.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer s.release()
	src := &source{db: db, sessionKey: db.identity.SessionKey(settings), isQuery: from.SQL != ""}
	if src.isQuery {
		err = src.describeQuery(ctx, s, sqlrows.Trim(from.SQL))
	} else {
		err = src.describeTable(ctx, s, from, settings)
	}
	if err != nil {
		return nil, err
	}
	if len(src.columns) == 0 {
		return nil, fmt.Errorf("%s has no columns", src.info.Name)
	}
	at, err := sqlrows.SplitColumn(src.info.Schema, settings)
	switch {
	case err != nil:
		return nil, err
	case at >= 0 && from.Ordered:
		src.info.Notices = []string{"the split column is not used, since the query's order must be kept"}
	case at >= 0:
		src.split = src.columns[at]
	}
	src.info.Ordered = src.pages > 0 && src.split == ""
	src.info.OnePart = src.pages == 0 && src.split == ""
	return src, nil
}

// describeQuery names the columns by position, since a query's own names may repeat.
func (src *source) describeQuery(ctx context.Context, s *session, query string) error {
	src.info.Name = "query on " + src.db.place
	fields, err := s.fields(ctx, query)
	if hasCode(err, undefinedTable) {
		err = missingTable{err}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", src.info.Name, err)
	}
	if len(fields) == 0 {
		return errors.New("the statement gives no rows; a source must be a query")
	}
	var lookups []string
	for i, f := range fields {
		src.columns = append(src.columns, "c"+strconv.Itoa(i+1))
		lookups = append(lookups, fmt.Sprintf("(%d, %d::oid, %d)", i, f.DataTypeOID, f.TypeModifier))
	}
	// No table has a column of a pseudo-type, such as record.
	results, err := s.exec(ctx, "SELECT CASE typtype WHEN 'p' THEN 'text' ELSE format_type(type, modifier) END FROM (VALUES "+
		strings.Join(lookups, ", ")+") v(n, type, modifier) JOIN pg_type t ON t.oid = type ORDER BY n")
	if err != nil {
		return fmt.Errorf("%s: %w", src.info.Name, err)
	}
	for i, found := range results[0].Rows {
		t := sqlType{oid: fields[i].DataTypeOID, modifier: fields[i].TypeModifier, name: row(found).text(0)}
		src.types, src.info.Schema = append(src.types, t), append(src.info.Schema, t.column(fields[i].Name, false))
	}
	if err := src.resolveTypes(ctx, s); err != nil {
		return fmt.Errorf("%s: %w", src.info.Name, err)
	}
	// The line end closes a comment that may end the query.
	src.from = "(" + query + "\n) q(" + strings.Join(src.columns, ", ") + ")"
	return nil
}

func (src *source) resolveTypes(ctx context.Context, s *session) error {
	types := make([]*sqlType, len(src.types))
	for at := range types {
		types[at] = &src.types[at]
	}
	return s.resolve(ctx, types...)
}

// missingTable is the server's own error, which also counts as adapters.ErrNoTable.
type missingTable struct{ error }

func (e missingTable) Unwrap() []error { return []error{e.error, adapters.ErrNoTable} }

func (src *source) Info() pipeline.SourceInfo { return src.info }

func (src *source) Close() error { return nil }

func (src *source) Query() (sessionKey, sql string) {
	named := make([]string, len(src.columns))
	for i, column := range src.columns {
		named[i] = column
		if src.isQuery {
			named[i] += " AS " + src.db.Quote(src.info.Schema[i].Name)
		}
	}
	return src.sessionKey, src.selection(named)
}

func (src *source) selection(expressions []string) string {
	return "SELECT " + strings.Join(expressions, ", ") + " FROM " + src.from
}

// expression reads a column. Where a type has no binary decoder, concat gives
// the text that psql shows, which a cast does not always.
func (src *source) expression(at int) string {
	if src.types[at].encoding() != pgbinary.None {
		return src.columns[at]
	}
	return fmt.Sprintf("CASE num_nulls(%s) WHEN 0 THEN concat(%[1]s) END", src.columns[at])
}
