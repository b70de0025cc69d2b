package output

import (
	"math"

	"github.com/vqload/vqload/worker/column"
)

// jsonObjects prints one object per line.
func jsonObjects(schema column.Schema) RowPrinter {
	return jsonRows(schema, "{", "}\n", func(name string) []byte { return append(appendJSONString(nil, []byte(name)), ':') })
}

// JSONArrays prints each row as a comma and an array.
func JSONArrays(schema column.Schema) RowPrinter {
	return jsonRows(schema, ",[", "]", func(string) []byte { return nil })
}

func jsonRows(schema column.Schema, start, end string, key func(name string) []byte) RowPrinter {
	// prefixes are what comes before each column's value.
	var prefixes [][]byte
	var printers []column.Printer
	for _, field := range schema {
		prefixes = append(prefixes, append([]byte(start), key(field.Name)...))
		printers = append(printers, newJSONPrinter(field.Type))
		start = ","
	}
	return func(to []byte, batch *column.Batch, row int) []byte {
		for at, v := range batch.Columns {
			to = append(to, prefixes[at]...)
			if v.IsNull(row) {
				to = append(to, "null"...)
			} else {
				to = printers[at](to, v, row)
			}
		}
		return append(to, end...)
	}
}

// newJSONPrinter prints values as JSON. Decimals, dates, times, blobs and
// floats that are not finite are strings.
func newJSONPrinter(t column.Type) column.Printer {
	plain := column.NewPrinter(t)
	quoted := func(to []byte, v *column.Vector, row int) []byte { return append(plain(append(to, '"'), v, row), '"') }
	switch t.Kind {
	case column.Int, column.Long, column.Boolean:
		return plain
	case column.Float, column.Double:
		return func(to []byte, v *column.Vector, row int) []byte {
			if math.Abs(v.Floats[row]) <= math.MaxFloat64 {
				return plain(to, v, row)
			}
			return quoted(to, v, row)
		}
	case column.Text:
		return func(to []byte, v *column.Vector, row int) []byte { return appendJSONString(to, v.Bytes(row)) }
	case column.Blob:
		// The extra backslash escapes that of \x.
		return func(to []byte, v *column.Vector, row int) []byte {
			return append(plain(append(to, `"\`...), v, row), '"')
		}
	}
	return quoted
}

// appendJSONString is encoding/json's job, without its allocations per value.
func appendJSONString(to, text []byte) []byte {
	const hex = "0123456789abcdef"
	to = append(to, '"')
	copied := 0
	for at, c := range text {
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		to, copied = append(to, text[copied:at]...), at+1
		letter := escapeLetter(rune(c))
		switch {
		case c >= ' ':
			to = append(to, '\\', c)
		case letter != 0:
			to = append(to, '\\', letter)
		default:
			to = append(to, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(to, text[copied:]...), '"')
}
