// Package output prints results as tables, CSV or JSON, and shows the
// progress and the outcome of loads.
package output

import (
	"fmt"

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
