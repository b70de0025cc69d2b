package column

import (
	"fmt"
	"math"
	"unicode/utf8"
)

// Reject is told of a value that cannot be loaded. The reason follows the
// value in a sentence, as in "is not a whole number".
type Reject func(row int, reason string)

// Cast converts a vector. A value that would change is rejected and left NULL.
// The caller has Reset to. A Cast serves one goroutine.
type Cast func(from, to *Vector, reject Reject)

// NewCast chooses the conversion between two types. It returns nil when the
// values are the same in both. Length is not enforced here.
func NewCast(from, to Type) (Cast, error) {
	from.Length, to.Length = 0, 0
	switch {
	case from == to:
		return nil, nil
	case from.Kind == Text:
		return parser(to), nil
	case from.Kind == Blob && to.Kind == Text:
		return eachValue(blobToText), nil
	case to.Kind == Text:
		return printing(from), nil
	case from.Kind == Float && to.Kind == Double:
		return eachValue(func(from, to *Vector, row int) string { to.Floats[row] = from.Floats[row]; return "" }), nil
	case from.isScaled() && to.isScaled():
		return rescaling(from, to), nil
	case from.IsNumber() && to.IsNumber():
		return throughText(from, to), nil
	case from.IsMoment() && to.IsMoment():
		return eachValue(convertMoment), nil
	}
	return nil, fmt.Errorf("a %s cannot be loaded as a %s", from, to)
}

// IsNumber is true of the numeric types, and of booleans.
func (t Type) IsNumber() bool { return Int <= t.Kind && t.Kind <= Boolean }

// isScaled is true of the types whose values are integers times a power of ten.
func (t Type) isScaled() bool {
	return t.IsNumber() && (t.Layout() == InInts || t.Layout() == InWides)
}

// IsMoment is true of dates and timestamps.
func (t Type) IsMoment() bool { return t.Kind == Date || t.Kind == Timestamp || t.Kind == TimestampTZ }

// eachValue makes a Cast of a function that converts one value, or gives a reason.
func eachValue(convert func(from, to *Vector, row int) string) Cast {
	return func(from, to *Vector, reject Reject) {
		copy(to.Nulls, from.Nulls)
		to.NullCount = from.NullCount
		for row := range from.Present {
			if reason := convert(from, to, row); reason != "" {
				to.SetNull(row)
				reject(row, reason)
			}
		}
	}
}

func blobToText(from, to *Vector, row int) string {
	if !utf8.Valid(from.Bytes(row)) {
		return "is not UTF-8 text; give the column a binary type"
	}
	to.Spans[row], to.Data = from.Spans[row], from.Data
	return ""
}

func printing(t Type) Cast {
	printer := NewPrinter(t)
	return eachValue(func(from, to *Vector, row int) string {
		to.SetAppended(row, printer(to.Data, from, row))
		return ""
	})
}

// throughText converts by what a number reads as, so 0.1 stays 0.1.
func throughText(from, to Type) Cast {
	if from.Kind == Boolean {
		from.Kind = Int
	}
	toText, parse := printing(from), parser(to)
	var text Vector
	return func(from, to *Vector, reject Reject) {
		text.Reset(Type{Kind: Text}, from.Len())
		toText(from, &text, reject)
		parse(&text, to, reject)
	}
}

func rescaling(from, to Type) Cast {
	places := to.Scale - from.Scale
	if to.Kind == Decimal {
		return eachValue(func(from, to *Vector, row int) string {
			value, ok := from.Unscaled(row).Rescale(places, to.Type.Precision)
			if !ok {
				return typeMismatch(from.Text(row), to.Type)
			}
			to.SetUnscaled(row, value)
			return ""
		})
	}
	least, most := int64(math.MinInt64), int64(math.MaxInt64)
	switch to.Kind {
	case Int:
		least, most = math.MinInt32, math.MaxInt32
	case Boolean:
		least, most = 0, 1
	}
	reason := fmt.Sprintf("is not a whole number from %d to %d", least, most)
	return eachValue(func(from, to *Vector, row int) string {
		value, ok := from.Unscaled(row).Rescale(places, MaxPrecision)
		whole := int64(value.Lo)
		if !ok || value != Int128From(whole) || whole < least || whole > most {
			return reason
		}
		to.Ints[row] = whole
		return ""
	})
}

// convertMoment takes a clock with no zone to be UTC, in both directions.
func convertMoment(from, to *Vector, row int) string {
	value := from.Ints[row]
	switch {
	case IsInfinite(value):
	case from.Type.Kind == Date:
		var ok bool
		value, ok = JoinTimestamp(value, 0)
		if !ok {
			return tooFar
		}
	case to.Type.Kind == Date:
		var timeOfDay int64
		value, timeOfDay = SplitTimestamp(value)
		if timeOfDay != 0 {
			return hasTimeOfDay
		}
	}
	to.Ints[row] = value
	return ""
}

// viaText joins a cast to text and a cast from text.
func viaText(first, second Cast) Cast {
	var text Vector
	return func(from, to *Vector, reject Reject) {
		text.Reset(Type{Kind: Text}, from.Len())
		first(from, &text, reject)
		second(&text, to, reject)
	}
}
