package output

import (
	"math"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// newJSON prints one object per line.
func newJSON(schema column.Schema) pipeline.Format {
	// keys are each column's name, with the punctuation around it.
	var keys [][]byte
	var printers []column.Printer
	before := byte('{')
	for _, col := range schema {
		keys = append(keys, append(appendJSONString([]byte{before}, []byte(col.Name)), ':'))
		printers = append(printers, NewJSONPrinter(col.Type))
		before = ','
	}
	return ByRow(func(to []byte, batch *column.Batch, row int) []byte {
		for at, v := range batch.Columns {
			to = append(to, keys[at]...)
			if v.IsNull(row) {
				to = append(to, "null"...)
			} else {
				to = printers[at](to, v, row)
			}
		}
		return append(to, '}', '\n')
	})
}

// NewJSONPrinter prints values as JSON. Decimals, dates, times, blobs and
// floats that are not finite are strings.
func NewJSONPrinter(t column.Type) column.Printer {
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
		switch letter := escapeLetter(rune(c)); {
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
