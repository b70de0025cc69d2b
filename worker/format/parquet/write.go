package parquet

import (
	"fmt"
	"math"

	"github.com/parquet-go/parquet-go/format"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// Options are the choices in writing a file.
type Options struct {
	Codec properties.Codec
	// RowGroupSize is how much source data goes into a row group.
	RowGroupSize int64
	// INT96 writes timestamps, with or without a zone, as Hive 3 needs them.
	INT96 bool
	// FixedDecimals writes even short decimals as bytes, as Hive 3 needs them.
	FixedDecimals bool
}

// OptionsOf returns the options that the properties give.
func OptionsOf(settings *properties.Settings) Options {
	return Options{Codec: properties.Compression.Of(settings), RowGroupSize: properties.RowGroupSize.Of(settings)}
}

// Column returns a column as a Parquet file holds it. A decimal with no
// precision, or too much, gets that of the properties.
func Column(col column.Column, settings *properties.Settings) (column.Column, error) {
	if !isUnsized(col.Type) {
		return col, nil
	}
	precision, scale, err := properties.DecimalSize(settings)
	col.Type = column.DecimalType(precision, scale)
	return col, err
}

func isUnsized(t column.Type) bool { return t.Kind == column.Decimal && t.Layout() == column.InSpans }

// Format writes Parquet files that old and new engines read alike: version 1
// pages, in the plain and dictionary encodings. A block is a row group.
type Format struct {
	schema   column.Schema
	options  Options
	codec    codec
	elements []format.SchemaElement
}

var _ pipeline.Format = (*Format)(nil)

// NewFormat returns the format for a schema whose columns came from Column.
func NewFormat(schema column.Schema, options Options) (*Format, error) {
	codec, err := codecNamed(options.Codec)
	if err != nil {
		return nil, err
	}
	f := &Format{schema: schema, options: options, codec: codec}
	for _, col := range schema {
		if isUnsized(col.Type) {
			return nil, fmt.Errorf("column %s: a Parquet decimal needs a precision of at most %d", col.Name, column.MaxPrecision)
		}
		f.elements = append(f.elements, elementOf(col, options))
	}
	return f, nil
}

// Extension implements pipeline.Format.
func (f *Format) Extension() string { return extension }

// PartBytes implements pipeline.Format.
func (f *Format) PartBytes() int64 { return f.options.RowGroupSize }

// Checks rejects the values that the file cannot hold. Infinite dates and
// timestamps pass, and are written as DuckDB writes them, except in INT96.
func (f *Format) Checks() []pipeline.Check {
	var checks []pipeline.Check
	for at, element := range f.elements {
		switch {
		case f.schema[at].Type.Kind == column.Date:
			checks = append(checks, pipeline.Check{Column: at, Test: datesFit})
		case element.Type.V == format.Int96:
			test := column.Within(-julianEpoch*column.MicrosPerDay, column.Infinity-1, "is outside the years that an INT96 timestamp holds")
			checks = append(checks, pipeline.Check{Column: at, Test: test})
		}
	}
	return checks
}

func datesFit(v *column.Vector, reject column.Reject) {
	for row, days := range v.Ints[:v.Len()] {
		if (days <= -math.MaxInt32 || days >= math.MaxInt32) && !column.IsInfinite(days) && !v.IsNull(row) {
			reject(row, "is outside the years that a Parquet date holds")
		}
	}
}
