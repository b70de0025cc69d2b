package oracle

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/sijms/go-ora/v2/converters"

	"github.com/vqload/vqload/adapters/sqlbase"
	"github.com/vqload/vqload/properties"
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

// The numbers of UTF-8, and of the older set that Oracle calls UTF8.
const al32utf8, cesu8 = 873, 871

// textForm returns the type and the mask with which the server reads a date or a timestamp.
func (c serverColumn) textForm() (typeName, mask, layout string) {
	switch {
	case c.Base == "DATE":
		return "DATE", "YYYY-MM-DD HH24:MI:SS", time.DateTime
	case c.Type.Kind == column.Timestamp:
		return "TIMESTAMP", "YYYY-MM-DD HH24:MI:SS.FF6", time.DateTime + ".000000"
	case c.Type.Kind == column.TimestampTZ:
		return "TIMESTAMP WITH TIME ZONE", "YYYY-MM-DD HH24:MI:SS.FF6 TZH:TZM", time.DateTime + ".000000 -07:00"
	}
	return "", "", ""
}

// printer formats a value for the server, in a file or in a bind.
func (c serverColumn) printer() column.Printer {
	if _, _, layout := c.textForm(); layout != "" {
		return func(to []byte, v *column.Vector, row int) []byte {
			return time.UnixMicro(v.Ints[row]).UTC().AppendFormat(to, layout)
		}
	}
	usual := column.NewPrinter(c.Type)
	switch c.Type.Kind {
	case column.Boolean:
		return column.NewPrinter(column.Type{Kind: column.Int})
	case column.Blob:
		return sqlbase.PrintHex
	case column.Float, column.Double:
		return func(to []byte, v *column.Vector, row int) []byte {
			to = usual(to, v, row)
			if math.IsInf(v.Floats[row], 0) {
				return bytes.TrimSuffix(to, []byte("inity"))
			}
			return to
		}
	}
	return usual
}

// tests find the values that the server would change.
func (l *loader) tests(c serverColumn) []column.Test {
	switch c.Type.Kind {
	case column.Int, column.Decimal:
		return c.numberTests()
	case column.Timestamp, column.TimestampTZ:
		// Oracle's calendar is Julian until the ten days that it skips.
		first, past := column.Days(1582, 10, 5)*column.MicrosPerDay, column.Days(1582, 10, 15)*column.MicrosPerDay
		exists := func(v *column.Vector, row int) bool { return v.Ints[row] < first || v.Ints[row] >= past }
		return []column.Test{column.FractionDigits(c.Size), column.WithinYears(c.Type.Kind, 1, 9999, product),
			sqlbase.RowTest(exists, "is one of the days in October 1582 that Oracle's calendar skips")}
	case column.Text:
		return append(l.emptyTests(c), l.textTests(c)...)
	case column.Blob:
		return l.emptyTests(c)
	}
	return nil
}

func (c serverColumn) numberTests() []column.Test {
	precision, scale := c.Size, c.Scale
	digits, least := column.MaxPrecision, -129
	switch {
	case c.Type.Kind == column.Int:
		most := int64(math.Pow10(precision)) - 1
		return []column.Test{sqlbase.Between(-most, most)}
	case c.Base == "FLOAT":
		digits = min(digits, floatDigits(precision))
	case precision > 0 && 0 <= scale && scale <= precision:
		return nil
	case precision > 0:
		digits, least = precision, -scale
	}
	const maxWholeDigits = 125
	return []column.Test{column.Finite(product), sqlbase.RowTest(func(v *column.Vector, row int) bool {
		whole, fraction, _ := strings.Cut(strings.TrimPrefix(v.Text(row), "-"), ".")
		all := strings.TrimRight(whole+fraction, "0")
		lowest := len(whole) - len(all)
		return all == "" || len(strings.TrimLeft(all, "0")) <= digits && lowest >= least && len(whole) <= maxWholeDigits
	}, "has more digits than a "+c.Declared+" keeps; round it, or load it as text")}
}

func (l *loader) emptyTests(c serverColumn) []column.Test {
	reason := fmt.Sprintf("is empty, which Oracle stores as NULL; to accept that, set '%s' to true", properties.EmptyAsNull.Key)
	if properties.EmptyAsNull.Of(l.Request.Settings) {
		if !c.NotNull {
			return nil
		}
		reason = "is empty, which Oracle stores as NULL, but the column needs a value"
	}
	return []column.Test{column.EachValue(func(value []byte) bool { return len(value) > 0 }, reason)}
}

// textTests go by the database's character set, which every text passes through.
func (l *loader) textTests(c serverColumn) (tests []column.Test) {
	size := func(value []byte) int { return len(value) }
	const lacking = "has a character that the database's character set lacks"
	switch l.charset {
	case al32utf8:
	case cesu8:
		// The driver would send an emoji as UTF-8, which is not how this set encodes it.
		isEmoji := func(r rune) bool { return utf16.RuneLen(r) > 1 }
		tests = append(tests, column.EachValue(func(value []byte) bool { return !bytes.ContainsFunc(value, isEmoji) }, lacking))
	default:
		charset := converters.NewStringConverter(l.charset)
		size = func(value []byte) int { return len(charset.Encode(string(value))) }
		survives := func(value []byte) bool { return charset.Decode(charset.Encode(string(value))) == string(value) }
		tests = append(tests, column.EachValue(survives, lacking))
	}
	if c.Base == "NCHAR" || c.Base == "NVARCHAR2" {
		return append(tests, sqlbase.MaxUTF16(c.Size))
	}
	if c.bytes == 0 {
		return tests
	}
	return append(tests, column.EachValue(func(value []byte) bool { return size(value) <= c.bytes },
		fmt.Sprintf("is longer than the column's %d bytes; widen it or, for a new table, set '%s' to true",
			c.bytes, properties.TextAsCLOB.Key)))
}
