package column

import (
	"bytes"
	"fmt"
	"math"
	"unicode/utf8"
)

// Test rejects the values that fail it. Many goroutines call it at once.
type Test func(v *Vector, reject Reject)

// Within keeps values that are in Ints from least to most.
func Within(least, most int64, reason string) Test {
	return func(v *Vector, reject Reject) {
		for row, value := range v.Ints[:v.Len()] {
			if (value < least || value > most) && !v.IsNull(row) {
				reject(row, reason)
			}
		}
	}
}

// WithinYears keeps dates or timestamps in the years that a database holds.
func WithinYears(kind Kind, first, last int, database string) Test {
	least, past := Days(first, 1, 1), Days(last+1, 1, 1)
	if kind != Date {
		least, past = least*MicrosPerDay, past*MicrosPerDay
	}
	return Within(least, past-1, fmt.Sprintf("is outside the years %d to %d that %s holds", first, last, database))
}

// FractionDigits rejects times and timestamps that a column with so many
// digits after the second would round.
func FractionDigits(digits int) Test {
	unit := int64(powersOfTen[6-min(digits, 6)].Lo)
	reason := fmt.Sprintf("would be rounded to %d digits after the second; give the column more", digits)
	return func(v *Vector, reject Reject) {
		for row := range v.Present {
			if v.Ints[row]%unit != 0 && !IsInfinite(v.Ints[row]) {
				reject(row, reason)
			}
		}
	}
}

// Finite rejects NaN and the infinities of a float, double or unsized decimal.
func Finite(database string) Test {
	reason := "is not a finite number, which " + database + " needs"
	return func(v *Vector, reject Reject) {
		for row := range v.Present {
			if !isFinite(v, row) {
				reject(row, reason)
			}
		}
	}
}

func isFinite(v *Vector, row int) bool {
	if v.Type.Layout() == InFloats {
		return math.Abs(v.Floats[row]) <= math.MaxFloat64
	}
	return v.Type.Layout() != InSpans || !bytes.ContainsAny(v.Bytes(row), "NI")
}

// EachValue rejects the texts or blobs that are not ok.
func EachValue(ok func(value []byte) bool, reason string) Test {
	return func(v *Vector, reject Reject) {
		for row := range v.Present {
			if !ok(v.Bytes(row)) {
				reject(row, reason)
			}
		}
	}
}

// MostBytes rejects longer texts or blobs.
func MostBytes(n int) Test {
	return EachValue(func(value []byte) bool { return len(value) <= n },
		fmt.Sprintf("is longer than the column's %d bytes; widen the column", n))
}

// MostCharacters rejects longer texts.
func MostCharacters(n int) Test {
	return EachValue(func(value []byte) bool { return len(value) <= n || utf8.RuneCount(value) <= n },
		fmt.Sprintf("is longer than the column's %d characters; widen the column", n))
}

// NotNull rejects NULLs.
func NotNull(reason string) Test {
	return func(v *Vector, reject Reject) {
		for row := 0; v.NullCount > 0 && row < v.Len(); row++ {
			if v.IsNull(row) {
				reject(row, reason)
			}
		}
	}
}
