package oracle

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqltable"
	"github.com/vqload/vqload/worker"
)

const (
	nativePrefix = "oracle:"
	// The most bytes of a VARCHAR2 and a RAW, in a column or in an array.
	mostVarchar, mostRaw = 4000, 2000
	timeCharacters       = len("23:59:59.999999")
)

// column is a column in the server's terms. Its Kind is 0 when vqload has no such type.
type column struct {
	worker.Column
	// declared is such as "VARCHAR2(5 CHAR)", with base and size as its parts.
	declared, base string
	size           int
	// bytes bounds a text in the database's character set, or is 0.
	bytes int
}

var plainKinds = map[string]worker.Kind{
	"BINARY_FLOAT": worker.Float, "BINARY_DOUBLE": worker.Double, "BOOLEAN": worker.Boolean, "FLOAT": worker.Decimal,
	// A DATE has a time of day.
	"DATE": worker.Timestamp,
	"CLOB": worker.Text, "NCLOB": worker.Text, "LONG": worker.Text, "BLOB": worker.Blob,
}

func newColumn(name, declared string) column {
	base, size, scale := sqltable.ParseDeclared(declared)
	c := column{Column: worker.Column{Name: name}, declared: declared, base: base, size: size}
	switch {
	case base == "NUMBER":
		c.Type = numberType(size, scale)
	case base == "TIMESTAMP" && strings.HasSuffix(declared, "ZONE"):
		c.Type.Kind = worker.TimestampTZ
	case base == "TIMESTAMP":
		c.Type.Kind = worker.Timestamp
	case base == "RAW", declared == "LONG RAW":
		c.Type = worker.Type{Kind: worker.Blob, Length: size}
	case base == "CHAR", base == "VARCHAR2", base == "NCHAR", base == "NVARCHAR2":
		c.Type, c.bytes = worker.Type{Kind: worker.Text, Length: size}, mostVarchar
	default:
		c.Type.Kind = plainKinds[base]
	}
	// The server pads these.
	if base == "CHAR" || base == "NCHAR" {
		c.Native = nativePrefix + declared
	}
	return c
}

// numberType leaves a NUMBER unsized when it has no precision, whatever its values.
func numberType(precision, scale int) worker.Type {
	switch {
	case precision == 0:
		return worker.Type{Kind: worker.Decimal}
	case scale < 0:
		return worker.DecimalType(precision-scale, 0)
	case scale == 0 && precision <= 9 && precision > 1:
		return worker.Type{Kind: worker.Int}
	}
	return worker.DecimalType(max(precision, scale), scale)
}

// floatDigits is the decimal digits of a FLOAT with so many binary ones.
func floatDigits(bits int) int { return int(math.Ceil(float64(bits) * math.Log10(2))) }

func (exact) TypeName(t worker.Type) string {
	switch {
	case t.Kind == worker.Decimal && t.Layout() != worker.InSpans:
		return fmt.Sprintf("NUMBER(%d,%d)", t.Precision, t.Scale)
	case t.Kind == worker.Text && 0 < t.Length && t.Length <= mostVarchar:
		return fmt.Sprintf("VARCHAR2(%d CHAR)", t.Length)
	case t.Kind == worker.Blob && 0 < t.Length && t.Length <= mostRaw:
		return fmt.Sprintf("RAW(%d)", t.Length)
	}
	return [...]string{
		worker.Int: "NUMBER(10,0)", worker.Long: "NUMBER(19,0)", worker.Float: "BINARY_FLOAT", worker.Double: "BINARY_DOUBLE",
		worker.Decimal: "NUMBER", worker.Boolean: "NUMBER(1,0)", worker.Text: "CLOB", worker.Blob: "BLOB", worker.Date: "DATE",
		worker.Time: fmt.Sprintf("VARCHAR2(%d CHAR)", timeCharacters), worker.Timestamp: "TIMESTAMP(6)", worker.TimestampTZ: "TIMESTAMP(6) WITH TIME ZONE",
	}[t.Kind]
}

func (c column) isLOB() bool { return strings.HasSuffix(c.base, "LOB") }

func (c column) Plain() worker.Column { return c.Column }

func (c column) Definition() string {
	if c.NotNull {
		return exact{}.Quote(c.Name) + " " + c.declared + " NOT NULL"
	}
	return exact{}.Quote(c.Name) + " " + c.declared
}

// describe returns no columns for a table or view that does not exist.
func (d *database) describe(ctx context.Context, catalog sqltable.Catalog, name adapters.TableName) (sqltable.Relation[column], error) {
	var t sqltable.Relation[column]
	var field, declared string
	var bytes int
	var notNull, computed, hasDefault, inKey bool
	err := catalog.EachRow(ctx, `SELECT c.column_name, c.data_type || CASE
WHEN c.data_type IN ('CHAR', 'VARCHAR2') THEN '(' || c.char_length || DECODE(c.char_used, 'C', ' CHAR)', ' BYTE)')
WHEN c.data_type IN ('NCHAR', 'NVARCHAR2') THEN '(' || c.char_length || ')'
WHEN c.data_type = 'RAW' THEN '(' || c.data_length || ')'
WHEN c.data_type = 'FLOAT' THEN '(' || c.data_precision || ')'
WHEN c.data_type = 'NUMBER' AND c.data_scale IS NOT NULL THEN '(' || NVL(c.data_precision, 38) || ',' || c.data_scale || ')' END,
c.data_length, DECODE(c.nullable, 'N', 1, 0), DECODE(c.virtual_column, 'YES', 1, 0), SIGN(NVL(c.default_length, 0)),
(SELECT COUNT(*) FROM all_constraints k JOIN all_cons_columns m ON m.owner = k.owner AND m.constraint_name = k.constraint_name
WHERE k.owner = c.owner AND k.table_name = c.table_name AND k.constraint_type = 'P' AND m.column_name = c.column_name)
FROM all_tab_cols c WHERE c.hidden_column = 'NO' AND `+d.about("c", "table_name", name)+" ORDER BY c.column_id",
		[]any{&field, &declared, &bytes, &notNull, &computed, &hasDefault, &inKey}, func() {
			c := newColumn(field, declared)
			if c.NotNull = notNull; c.base == "CHAR" || c.base == "VARCHAR2" {
				c.bytes = bytes
			}
			t.Add(c, sqltable.Role{Computed: computed, Defaulted: hasDefault, InPrimaryKey: inKey})
		})
	return t, err
}
