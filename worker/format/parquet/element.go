package parquet

import (
	"math"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/vqload/vqload/worker/column"
)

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
