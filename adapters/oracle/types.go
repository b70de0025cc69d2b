package oracle

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase"
	"github.com/vqload/vqload/worker/column"
)

const (
	nativePrefix = "oracle:"
	// The most bytes of a VARCHAR2 and a RAW, in a column or in an array.
	mostVarchar, mostRaw = 4000, 2000
	timeCharacters       = len("23:59:59.999999")
)

// serverColumn is a column in the server's terms. Its Kind is 0 when vqload has no such type.
type serverColumn struct {
	column.Column
	// declared is such as "VARCHAR2(5 CHAR)", with base and size as its parts.
	declared, base string
	size           int
	// bytes bounds a text in the database's character set, or is 0.
	bytes int
}

var plainKinds = map[string]column.Kind{
	"BINARY_FLOAT": column.Float, "BINARY_DOUBLE": column.Double, "BOOLEAN": column.Boolean, "FLOAT": column.Decimal,
	// A DATE has a time of day.
	"DATE": column.Timestamp,
	"CLOB": column.Text, "NCLOB": column.Text, "LONG": column.Text, "BLOB": column.Blob,
}

func newColumn(name, declared string) serverColumn {
	base, size, scale := sqlbase.ParseDeclared(declared)
	c := serverColumn{Column: column.Column{Name: name}, declared: declared, base: base, size: size}
	switch {
	case base == "NUMBER":
		c.Type = numberType(size, scale)
	case base == "TIMESTAMP" && strings.HasSuffix(declared, "ZONE"):
		c.Type.Kind = column.TimestampTZ
	case base == "TIMESTAMP":
		c.Type.Kind = column.Timestamp
	case base == "RAW", declared == "LONG RAW":
		c.Type = column.Type{Kind: column.Blob, Length: size}
	case base == "CHAR", base == "VARCHAR2", base == "NCHAR", base == "NVARCHAR2":
		c.Type, c.bytes = column.Type{Kind: column.Text, Length: size}, mostVarchar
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
func numberType(precision, scale int) column.Type {
	switch {
	case precision == 0:
		return column.Type{Kind: column.Decimal}
	case scale < 0:
		return column.DecimalType(precision-scale, 0)
	case scale == 0 && precision <= 9 && precision > 1:
		return column.Type{Kind: column.Int}
	}
	return column.DecimalType(max(precision, scale), scale)
}

// floatDigits is the decimal digits of a FLOAT with so many binary ones.
func floatDigits(bits int) int { return int(math.Ceil(float64(bits) * math.Log10(2))) }

func (exact) TypeName(t column.Type) string {
	switch {
	case t.Kind == column.Decimal && t.Layout() != column.InSpans:
		return fmt.Sprintf("NUMBER(%d,%d)", t.Precision, t.Scale)
	case t.Kind == column.Text && 0 < t.Length && t.Length <= mostVarchar:
		return fmt.Sprintf("VARCHAR2(%d CHAR)", t.Length)
	case t.Kind == column.Blob && 0 < t.Length && t.Length <= mostRaw:
		return fmt.Sprintf("RAW(%d)", t.Length)
	}
	return [...]string{
		column.Int: "NUMBER(10,0)", column.Long: "NUMBER(19,0)", column.Float: "BINARY_FLOAT", column.Double: "BINARY_DOUBLE",
		column.Decimal: "NUMBER", column.Boolean: "NUMBER(1,0)", column.Text: "CLOB", column.Blob: "BLOB", column.Date: "DATE",
		column.Time: fmt.Sprintf("VARCHAR2(%d CHAR)", timeCharacters), column.Timestamp: "TIMESTAMP(6)", column.TimestampTZ: "TIMESTAMP(6) WITH TIME ZONE",
	}[t.Kind]
}

func (c serverColumn) isLOB() bool { return strings.HasSuffix(c.base, "LOB") }

func (c serverColumn) Plain() column.Column { return c.Column }

func (c serverColumn) Definition() string {
	if c.NotNull {
		return exact{}.Quote(c.Name) + " " + c.declared + " NOT NULL"
	}
	return exact{}.Quote(c.Name) + " " + c.declared
}

// describe returns no columns for a table or view that does not exist.
func (d *database) describe(ctx context.Context, catalog sqlbase.Catalog, name adapters.TableName) (sqlbase.Relation[serverColumn], error) {
	var t sqlbase.Relation[serverColumn]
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
			c.NotNull = notNull
			if c.base == "CHAR" || c.base == "VARCHAR2" {
				c.bytes = bytes
			}
			t.Add(c, sqlbase.Role{Computed: computed, Defaulted: hasDefault, InPrimaryKey: inKey})
		})
	return t, err
}
