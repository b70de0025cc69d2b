// Package output prints results as tables, CSV or JSON, and shows the
// progress and the outcome of loads.
package output

import (
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/delimited"
	"github.com/vqload/vqload/worker/pipeline"
)

// Format is a way to print rows.
type Format string

// The formats.
const (
	Table Format = "table"
	CSV   Format = "csv"
	JSON  Format = "json"
)

// For returns the encoding of a result's rows.
func (f Format) For(schema column.Schema) (pipeline.Format, error) {
	switch f {
	case Table:
		return newTable(schema), nil
	case JSON:
		return ByRow(jsonObjects(schema)), nil
	case CSV:
		return delimited.NewFormat(schema, delimited.CSV())
	}
	return nil, fmt.Errorf("there is no format %q; the formats are table, csv and json", f)
}

// Lines prints one column of text so that it can be saved and run.
func Lines(onTerminal bool) pipeline.Format {
	return ByRow(func(to []byte, batch *column.Batch, row int) []byte {
		line := batch.Columns[0].Text(row)
		if onTerminal {
			line = Visible(line)
		}
		return append(append(to, line...), '\n')
	})
}

// blockBytes lets a block be written out while it is still in the cache.
const blockBytes = 256 << 10

// printOnly completes a pipeline.Format that is only ever printed.
type printOnly struct{}

func (printOnly) Extension() string { return "" }
func (printOnly) PartBytes() int64  { return pipeline.DefaultPartBytes }

// RowPrinter appends the text of one row. It is called from many goroutines.
type RowPrinter func(to []byte, batch *column.Batch, row int) []byte

// ByRow returns the format that has nothing but each row's own text.
func ByRow(appendRow RowPrinter) pipeline.Format {
	return &byRow{appendRow: appendRow, blocks: sync.Pool{New: func() any { return new(text) }}}
}

type byRow struct {
	printOnly
	appendRow RowPrinter
	blocks    sync.Pool
}

type text []byte

func (t *text) Size() int64 { return int64(len(*t)) }

func (f *byRow) NewEncoder() pipeline.Encoder      { return &rowEncoder{f, f.blocks.Get().(*text)} }
func (f *byRow) NewFile(w io.Writer) pipeline.File { return rowFile{f, w} }

type rowEncoder struct {
	*byRow
	block *text
}

func (e *rowEncoder) Encode(batch *column.Batch) (full bool, _ error) {
	to := *e.block
	for row := range batch.Rows {
		to = e.appendRow(to, batch, row)
	}
	*e.block = to
	return len(to) >= blockBytes, nil
}

func (e *rowEncoder) Cut() (pipeline.Block, error) {
	cut := e.block
	e.block = e.blocks.Get().(*text)
	// Growing row by row would leave several times as much garbage.
	*e.block = slices.Grow(*e.block, len(*cut))
	return cut, nil
}

type rowFile struct {
	*byRow
	w io.Writer
}

func (f rowFile) Append(block pipeline.Block) error {
	rows := block.(*text)
	_, err := f.w.Write(*rows)
	*rows = (*rows)[:0]
	f.blocks.Put(rows)
	return err
}

func (rowFile) Finish() error { return nil }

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
