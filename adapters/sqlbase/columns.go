package sqlbase

import (
	"context"
	"database/sql"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode/utf16"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/column"
)

// Catalog runs small queries, on the pool or on one session.
type Catalog struct {
	conn interface {
		QueryContext(ctx context.Context, query string, arguments ...any) (*sql.Rows, error)
	}
	// prefix starts the error of a query that fails.
	prefix string
}

// EachRow runs a query, and calls visit after each row is scanned into fields.
func (c Catalog) EachRow(ctx context.Context, query string, fields []any, visit func()) error {
	rows, err := c.conn.QueryContext(ctx, query)
	if err != nil {
		return fmt.Errorf("%s%w", c.prefix, err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(fields...); err != nil {
			return err
		}
		visit()
	}
	return rows.Err()
}

// Row runs a query for one row. When there is none, fields stay as they are.
func (c Catalog) Row(ctx context.Context, query string, fields ...any) error {
	return c.EachRow(ctx, query, fields, func() {})
}

func (c Catalog) count(ctx context.Context, query string) (count int64, err error) {
	err = c.Row(ctx, query, &count)
	return count, err
}

// ColumnTypes runs a query for its columns alone.
func (c Catalog) ColumnTypes(ctx context.Context, query string) ([]*sql.ColumnType, error) {
	rows, err := c.conn.QueryContext(ctx, query)
	if err != nil {
		return nil, fmt.Errorf("%s%w", c.prefix, err)
	}
	defer rows.Close()
	if err := rows.Err(); err != nil {
		return nil, err
	}
	return rows.ColumnTypes()
}

// ServerColumn is a column together with its type on the server.
type ServerColumn struct {
	column.Column
	// Declared is such as "decimal(9,2) unsigned", and Base is its first word.
	Declared, Base string
	// Size and Scale are the numbers in its brackets, or 0.
	Size, Scale int
}

// NewColumn takes a declared type apart. The caller sets the column's Type.
func NewColumn(name, declared string) ServerColumn {
	c := ServerColumn{Column: column.Column{Name: name}, Declared: declared}
	head, sizes, _ := strings.Cut(declared, "(")
	c.Base, _, _ = strings.Cut(head, " ")
	// Either number may be missing.
	_, _ = fmt.Sscanf(sizes, "%d,%d", &c.Size, &c.Scale)
	return c
}

// Plain is the column as the pipeline sees it.
func (c ServerColumn) Plain() column.Column { return c.Column }

// Column is a family's own type of column, which embeds ServerColumn.
type Column interface {
	Plain() column.Column
	// Definition formats the column as CREATE TABLE takes it.
	Definition() string
}

// Relation describes a table, a view or a query. One with no columns does not exist.
type Relation[C Column] struct {
	adapters.Table
	// Own has an entry for each of Columns.
	Own   []C
	Shape Shape
}

// Shape is all that a load's plan assumes of a table. It has an entry for each
// column, by name. What is about the whole table goes under the empty name.
type Shape map[string]string

// Role is what a table does with a column.
type Role struct {
	// Computed columns take no value, and Defaulted ones need none.
	Computed, Defaulted bool
	InPrimaryKey        bool
}

// Add appends a column.
func (r *Relation[C]) Add(own C, role Role) {
	plain := own.Plain()
	r.Columns, r.Own = append(r.Columns, plain), append(r.Own, own)
	if r.Shape == nil {
		r.Shape = Shape{}
	}
	r.Shape[plain.Name] = fmt.Sprint(own, role)
	if role.Computed {
		r.Computed = append(r.Computed, plain.Name)
	}
	if role.Computed || role.Defaulted {
		r.Filled = append(r.Filled, plain.Name)
	}
	if role.InPrimaryKey {
		r.PrimaryKey = append(r.PrimaryKey, plain.Name)
	}
}

// Between keeps whole numbers in the range of a column's type.
func Between(least, most int64) column.Test {
	return column.Within(least, most, fmt.Sprintf("is outside the column's range, %d to %d; widen the column", least, most))
}

// RowTest rejects the values that are not ok.
func RowTest(ok func(v *column.Vector, row int) bool, reason string) column.Test {
	return func(v *column.Vector, reject column.Reject) {
		for row := range v.Present {
			if !ok(v, row) {
				reject(row, reason)
			}
		}
	}
}

// ExactBytes rejects the blobs that a column of fixed length would pad.
func ExactBytes(n int) column.Test {
	return column.EachValue(func(value []byte) bool { return len(value) >= n },
		fmt.Sprintf("would be padded to the column's %d bytes; give the column a varying length", n))
}

// MaxUTF16 rejects longer texts, where a column counts an emoji as two.
func MaxUTF16(n int) column.Test {
	return column.EachValue(func(value []byte) bool {
		if len(value) <= n {
			return true
		}
		units := 0
		for _, r := range string(value) {
			units += utf16.RuneLen(r)
		}
		return units <= n
	}, fmt.Sprintf("is longer than the column's %d UTF-16 units; widen the column", n))
}

// LacksCharacter is the reason for a text that a column's character set cannot hold.
func LacksCharacter(charset string) string {
	return "has a character that " + charset + " lacks; give the column a Unicode character set"
}

// PrintHex prints a blob as bare hexadecimal digits.
func PrintHex(to []byte, v *column.Vector, row int) []byte { return hex.AppendEncode(to, v.Bytes(row)) }
