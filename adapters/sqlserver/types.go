package sqlserver

import (
	"cmp"
	"fmt"

	"github.com/vqload/vqload/adapters/sqlbase"
	"github.com/vqload/vqload/worker/column"
)

const (
	nativePrefix = "sqlserver:"
	// maxSizedBytes is the largest size short of "max".
	maxSizedBytes = 8000

	big5CodePage, utf8CodePage = 950, 65001
)

// serverColumn is a column in the server's terms.
type serverColumn struct {
	// The Size of "max" is 0.
	sqlbase.ServerColumn
	collation string
	// codePage is that of a text that is not Unicode, or 0.
	codePage int
	identity bool
	// trims says that the column was made under ANSI_PADDING OFF.
	trims bool
}

var plainTypes = map[string]column.Type{
	"tinyint": {Kind: column.Int}, "smallint": {Kind: column.Int}, "int": {Kind: column.Int}, "bigint": {Kind: column.Long},
	"real": {Kind: column.Float}, "float": {Kind: column.Double}, "bit": {Kind: column.Boolean},
	"money": column.DecimalType(19, 4), "smallmoney": column.DecimalType(10, 4),
	"date": {Kind: column.Date}, "time": {Kind: column.Time}, "datetimeoffset": {Kind: column.TimestampTZ},
	"datetime": {Kind: column.Timestamp}, "datetime2": {Kind: column.Timestamp}, "smalldatetime": {Kind: column.Timestamp},
	"image": {Kind: column.Blob}, "timestamp": {Kind: column.Blob}, "clr": {Kind: column.Blob},
}

func newColumn(name, declared string) serverColumn {
	c := serverColumn{ServerColumn: sqlbase.NewColumn(name, declared)}
	switch c.Base {
	case "decimal", "numeric":
		c.Type = column.DecimalType(c.Size, c.Scale)
	case "binary", "varbinary":
		c.Type = column.Type{Kind: column.Blob, Length: c.Size}
	default:
		c.Type = cmp.Or(plainTypes[c.Base], column.Type{Kind: column.Text, Length: c.Size})
	}
	// The server rewrites these, by padding them or in its own form.
	if c.Base == "char" || c.Base == "nchar" || c.Base == "xml" || c.Base == "uniqueidentifier" {
		c.Native = nativePrefix + declared
	}
	return c
}

// sized formats a type with a length, where one out of range means "max".
func sized(base string, length, most int) string {
	if length < 1 || length > most {
		return base + "(max)"
	}
	return fmt.Sprintf("%s(%d)", base, length)
}

func nvarchar(units int) string { return sized("nvarchar", units, maxSizedBytes/2) }

func declare(base string, bytes, precision, scale int) string {
	switch base {
	case "char", "varchar", "binary", "varbinary":
		return sized(base, bytes, maxSizedBytes)
	case "nchar", "nvarchar":
		return sized(base, bytes/2, maxSizedBytes/2)
	case "decimal", "numeric":
		return fmt.Sprintf("%s(%d,%d)", base, precision, scale)
	case "time", "datetime2", "datetimeoffset":
		return fmt.Sprintf("%s(%d)", base, scale)
	}
	return base
}

func (dialect) TypeName(t column.Type) string {
	switch {
	case t.Kind == column.Decimal && t.Layout() == column.InSpans:
		return "decimal(38,20)"
	case t.Kind == column.Decimal:
		return t.String()
	case t.Kind == column.Text:
		// The server counts UTF-16 units, of which a character may take two.
		return nvarchar(2 * t.Length)
	case t.Kind == column.Blob:
		return sized("varbinary", t.Length, maxSizedBytes)
	}
	return [...]string{
		column.Int: "int", column.Long: "bigint", column.Float: "real", column.Double: "float", column.Boolean: "bit",
		column.Date: "date", column.Time: "time(6)", column.Timestamp: "datetime2(6)", column.TimestampTZ: "datetimeoffset(6)",
	}[t.Kind]
}

func (c serverColumn) Definition() string {
	definition := dialect{}.Quote(c.Name) + " " + c.Declared
	if c.collation != "" {
		definition += " COLLATE " + c.collation
	}
	if c.NotNull {
		return definition + " NOT NULL"
	}
	return definition + " NULL"
}
