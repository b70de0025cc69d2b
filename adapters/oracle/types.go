package oracle

import (
	"fmt"
	"math"
	"strings"

	"github.com/vqload/vqload/adapters/sqlbase"
	"github.com/vqload/vqload/worker/column"
)

const (
	nativePrefix = "oracle:"
	// The most bytes of a VARCHAR2 and a RAW, in a column or in an array.
	maxVarchar, maxRaw = 4000, 2000
	timeCharacters     = len("23:59:59.999999")
)

// serverColumn is a column in the server's terms. Its Kind is 0 when vqload has no such type.
type serverColumn struct {
	sqlbase.ServerColumn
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
	c := serverColumn{ServerColumn: sqlbase.NewColumn(name, declared)}
	switch {
	case c.Base == "NUMBER":
		c.Type = numberType(c.Size, c.Scale)
	case c.Base == "TIMESTAMP" && strings.HasSuffix(declared, "ZONE"):
		c.Type.Kind = column.TimestampTZ
	case c.Base == "TIMESTAMP":
		c.Type.Kind = column.Timestamp
	case c.Base == "RAW", declared == "LONG RAW":
		c.Type = column.Type{Kind: column.Blob, Length: c.Size}
	case c.Base == "CHAR", c.Base == "VARCHAR2", c.Base == "NCHAR", c.Base == "NVARCHAR2":
		c.Type, c.bytes = column.Type{Kind: column.Text, Length: c.Size}, maxVarchar
	default:
		c.Type.Kind = plainKinds[c.Base]
	}
	// The server pads these.
	if c.Base == "CHAR" || c.Base == "NCHAR" {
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
	case t.Kind == column.Text && 0 < t.Length && t.Length <= maxVarchar:
		return fmt.Sprintf("VARCHAR2(%d CHAR)", t.Length)
	case t.Kind == column.Blob && 0 < t.Length && t.Length <= maxRaw:
		return fmt.Sprintf("RAW(%d)", t.Length)
	}
	return [...]string{
		column.Int: "NUMBER(10,0)", column.Long: "NUMBER(19,0)", column.Float: "BINARY_FLOAT", column.Double: "BINARY_DOUBLE",
		column.Decimal: "NUMBER", column.Boolean: "NUMBER(1,0)", column.Text: "CLOB", column.Blob: "BLOB", column.Date: "DATE",
		column.Time: fmt.Sprintf("VARCHAR2(%d CHAR)", timeCharacters), column.Timestamp: "TIMESTAMP(6)",
		column.TimestampTZ: "TIMESTAMP(6) WITH TIME ZONE",
	}[t.Kind]
}

func (c serverColumn) isLOB() bool { return strings.HasSuffix(c.Base, "LOB") }

func (c serverColumn) Definition() string {
	if c.NotNull {
		return exact{}.Quote(c.Name) + " " + c.Declared + " NOT NULL"
	}
	return exact{}.Quote(c.Name) + " " + c.Declared
}
