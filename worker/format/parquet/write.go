package parquet

import (
	"fmt"
	"math"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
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

// The most digits of a decimal in each integer type.
const (
	int32Digits = 9
	int64Digits = 18
)

var physicalTypes = [...]format.Type{
	column.Int: format.Int32, column.Long: format.Int64, column.Float: format.Float, column.Double: format.Double,
	column.Decimal: format.FixedLenByteArray, column.Boolean: format.Boolean,
	column.Text: format.ByteArray, column.Blob: format.ByteArray, column.Date: format.Int32,
	column.Time: format.Int64, column.Timestamp: format.Int64, column.TimestampTZ: format.Int64,
}

// elementOf describes a column by its logical type and, for older readers, by
// its converted type.
func elementOf(col column.Column, options Options) format.SchemaElement {
	t := col.Type
	e := format.SchemaElement{
		Name: col.Name, Type: thrift.New(physicalTypes[t.Kind]), RepetitionType: thrift.New(format.Optional),
	}
	if col.NotNull {
		e.RepetitionType.Set(format.Required)
	}
	annotate := func(logical format.LogicalTypeValue, converted deprecated.ConvertedType) {
		e.LogicalType.Value, e.ConvertedType = logical, thrift.New(converted)
	}
	micros := format.TimeUnit{Value: &format.MicroSeconds{}}
	switch t.Kind {
	case column.Text:
		annotate(&format.StringType{}, deprecated.UTF8)
	case column.Date:
		annotate(&format.DateType{}, deprecated.Date)
	case column.Time:
		annotate(&format.TimeType{Unit: micros}, deprecated.TimeMicros)
	case column.Timestamp, column.TimestampTZ:
		if options.INT96 {
			e.Type.Set(format.Int96)
			break
		}
		annotate(&format.TimestampType{IsAdjustedToUTC: t.Kind == column.TimestampTZ, Unit: micros}, deprecated.TimestampMicros)
	case column.Decimal:
		e.Precision, e.Scale = thrift.New(int32(t.Precision)), thrift.New(int32(t.Scale))
		annotate(&format.DecimalType{Precision: e.Precision.V, Scale: e.Scale.V}, deprecated.Decimal)
		switch {
		case options.FixedDecimals || t.Precision > int64Digits:
			e.TypeLength.Set(decimalBytes(t.Precision))
		case t.Precision > int32Digits:
			e.Type.Set(format.Int64)
		default:
			e.Type.Set(format.Int32)
		}
	}
	return e
}

// decimalBytes is the fewest bytes that hold so many digits and a sign.
func decimalBytes(precision int) int32 {
	return int32(math.Ceil((float64(precision)*math.Log2(10) + 1) / 8))
}
