package parquet

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/vqload/vqload/worker/column"
)

const (
	nullNative    = "null"
	mostDigits    = 1000
	uint64Digits  = 20
	int96Bytes    = 12
	intervalBytes = 12
)

// leafType says how stored values become those of a vector.
type leafType struct {
	physical format.Type
	// size is the length of a plain value, or 0 where that is not whole bytes or varies.
	size   int
	result column.Type
	// native names the file's type where we would write the result as another.
	native string
	// convert is nil where decoding is enough.
	convert conversion
}

var plainTypes = [...]leafType{
	format.Boolean:           {result: column.Type{Kind: column.Boolean}},
	format.Int32:             {result: column.Type{Kind: column.Int}, size: 4},
	format.Int64:             {result: column.Type{Kind: column.Long}, size: 8},
	format.Int96:             {result: column.Type{Kind: column.Timestamp}, size: int96Bytes, native: "int96"},
	format.Float:             {result: column.Type{Kind: column.Float}, size: 4},
	format.Double:            {result: column.Type{Kind: column.Double}, size: 8},
	format.ByteArray:         {result: column.Type{Kind: column.Blob}},
	format.FixedLenByteArray: {result: column.Type{Kind: column.Blob}},
}

func leafTypeOf(e *format.SchemaElement, calendars calendars) (leafType, error) {
	physical, ok := e.Type.Get()
	if !ok || physical < 0 || int(physical) >= len(plainTypes) || physical == format.FixedLenByteArray && e.TypeLength.V <= 0 {
		return leafType{}, damaged("it has no valid type")
	}
	t := plainTypes[physical]
	t.physical = physical
	switch physical {
	case format.Int96:
		t.convert = convertINT96s(calendars.int96)
		if calendars.shiftedINT96 {
			t.result.Kind = column.TimestampTZ
		}
		return t, nil
	case format.FixedLenByteArray:
		t.size, t.native = int(e.TypeLength.V), fmt.Sprintf("fixed(%d)", e.TypeLength.V)
	}
	if e.ConvertedType.V == deprecated.Interval && t.size == intervalBytes {
		t.become(column.Text, "interval", spellEach(appendInterval))
	} else if logical := logicalTypeOf(e); logical != nil && !t.annotate(logical, calendars) {
		return t, fmt.Errorf("the type %s cannot be stored as %s; write the file again", logical, physical)
	}
	return t, nil
}

func (t *leafType) become(kind column.Kind, native string, convert conversion) {
	t.result, t.native, t.convert = column.Type{Kind: kind}, native, convert
}

func (t *leafType) is(physical ...format.Type) bool { return slices.Contains(physical, t.physical) }

// annotate reports whether the logical type suits the physical one.
func (t *leafType) annotate(logical format.LogicalTypeValue, calendars calendars) bool {
	name := strings.ToLower(logical.String())
	switch logical := logical.(type) {
	case *format.StringType:
		t.become(column.Text, "", checkTexts)
		return t.is(format.ByteArray, format.FixedLenByteArray)
	case *format.EnumType, *format.JsonType:
		t.become(column.Text, name, checkTexts)
		return t.is(format.ByteArray)
	case *format.UUIDType:
		t.become(column.Text, name, spellEach(appendUUID))
		return t.size == 16
	case *format.Float16Type:
		t.become(column.Float, name, convertHalves)
		return t.size == 2
	case *format.NullType:
		t.become(column.Text, nullNative, refuseAll)
	case *format.IntType:
		return t.annotateInteger(logical)
	case *format.DecimalType:
		t.result, t.native = column.DecimalType(int(logical.Precision), int(logical.Scale)), ""
		t.convert = convertDecimals(t.result, t.is(format.Int32, format.Int64))
		if isUnsized(t.result) {
			t.native = name
		}
		return 0 <= logical.Scale && max(logical.Scale, 1) <= logical.Precision && logical.Precision <= mostDigits &&
			!t.is(format.Boolean, format.Float, format.Double)
	case *format.DateType:
		t.become(column.Date, "", convertDates(calendars.dates))
		return t.is(format.Int32)
	case *format.TimeType:
		return t.annotateClock(column.Time, logical.Unit, proleptic)
	case *format.TimestampType:
		if logical.IsAdjustedToUTC {
			return t.annotateClock(column.TimestampTZ, logical.Unit, calendars.instants)
		}
		return t.annotateClock(column.Timestamp, logical.Unit, proleptic)
	default:
		t.native = name
	}
	return true
}

func (t *leafType) annotateInteger(logical *format.IntType) bool {
	native := fmt.Sprint("int", logical.BitWidth)
	switch {
	case logical.IsSigned && int(logical.BitWidth) == 8*t.size:
	case logical.IsSigned:
		t.native = native
	case t.is(format.Int64):
		t.result, t.native, t.convert = column.DecimalType(uint64Digits, 0), "u"+native, convertUint64s
	case logical.BitWidth == 32:
		t.become(column.Long, "u"+native, convertUint32s)
	default:
		t.native = "u" + native
	}
	return t.is(format.Int32, format.Int64)
}

func (t *leafType) annotateClock(kind column.Kind, unit format.TimeUnit, calendar calendar) bool {
	if unit.Value == nil {
		return false
	}
	t.become(kind, "", convertClocks(kind, unit.Value.Duration(), calendar))
	if unit.Value.Duration() != time.Microsecond {
		t.native = fmt.Sprintf("%s(%s)", kind, strings.ToLower(unit.Value.String()))
	}
	return t.is(format.Int32, format.Int64)
}
