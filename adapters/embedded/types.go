package embedded

import (
	"context"
	"fmt"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
)

const nativePrefix = Name + ":"

func typeName(t column.Type) string {
	switch t.Kind {
	case column.Int:
		return "INTEGER"
	case column.Long:
		return "BIGINT"
	case column.Decimal:
		if t.Layout() == column.InSpans {
			t = column.DecimalType(properties.DecimalPrecision.Of(nil), properties.DecimalScale.Of(nil))
		}
		return fmt.Sprintf("DECIMAL(%d,%d)", t.Precision, t.Scale)
	case column.Text:
		return "VARCHAR"
	case column.Date:
		return "DATE"
	case column.TimestampTZ:
		return "TIMESTAMP WITH TIME ZONE"
	}
	return strings.ToUpper(t.Kind.String())
}

// typeOf returns the type that holds every value of a DuckDB type. Those with
// no counterpart, such as UUID, intervals and nanoseconds, are text.
func typeOf(native string) column.Type {
	switch native {
	case "UTINYINT", "USMALLINT", `"NULL"`:
		return column.Type{Kind: column.Int}
	case "UINTEGER":
		return column.Type{Kind: column.Long}
	case "UBIGINT":
		return column.DecimalType(20, 0)
	case "HUGEINT", "UHUGEINT":
		return column.DecimalType(column.MaxPrecision, 0)
	case "TIMESTAMP_S", "TIMESTAMP_MS":
		return column.Type{Kind: column.Timestamp}
	}
	if t, err := column.ParseType(native); err == nil {
		return t
	}
	return column.Type{Kind: column.Text}
}

// description has the columns of a table or a query.
type description struct {
	adapters.Table
	// native has DuckDB's type for each column.
	native []string
}

func (c *connection) describe(ctx context.Context, query string) (*description, error) {
	rows, err := c.texts(ctx, "DESCRIBE "+query)
	if err != nil {
		return nil, err
	}
	l := &description{}
	for _, row := range rows {
		name, native, nullable, key, fallback := row[0], row[1], row[2], row[3], row[4]
		l.Columns = append(l.Columns, column.Column{Name: name, Type: typeOf(native), NotNull: nullable == "NO"})
		if native == "BIT" {
			l.Columns[len(l.native)].Native = nativePrefix + "bit"
		} else if parseType(native).form != leafForm {
			l.Columns[len(l.native)].Native = nativePrefix + native
		}
		l.native = append(l.native, native)
		if key == "PRI" {
			l.PrimaryKey = append(l.PrimaryKey, name)
		}
		if fallback != "" {
			l.Filled = append(l.Filled, name)
		}
	}
	return l, nil
}

// nestedTypeOf returns the type of a list, struct or map column.
func nestedTypeOf(col column.Column) (_ nestedType, isNested bool) {
	native, isOurs := strings.CutPrefix(col.Native, nativePrefix)
	t := parseType(native)
	return t, isOurs && t.form != leafForm
}

// isPlain reports whether a column is stored as the type that we see.
func (l *description) isPlain(at int) bool { return l.native[at] == typeName(l.Columns[at].Type) }

// positional names columns c0, c1, ..., since their own names may repeat.
func positional(columns int) []string {
	names := make([]string, columns)
	for at := range names {
		names[at] = fmt.Sprintf("c%d", at)
	}
	return names
}

// bracketed encloses a query, which may end in a comment.
func bracketed(query string) string { return "(" + query + "\n)" }
