package column

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math"
	"math/bits"
)

// decimalMisfit starts the message that Denodo gives for the same fault.
const decimalMisfit = "Error processing value "

// HowToRetype follows the advice to give a column another type. A load never changes a table's types.
const HowToRetype = " (if the target table exists, alter the column in its database, or make the table anew with a declared schema)"

func typeMismatch(value string, t Type) string {
	return typeMismatchBecause(value, t, "give the column a type that holds it"+HowToRetype)
}

func typeMismatchBecause(value string, t Type, advice string) string {
	return fmt.Sprintf(decimalMisfit+"%q as precision %d and scale %d; %s", shorten(value), t.Precision, t.Scale, advice)
}

// parser returns the Cast from text. Spaces around a value do not count.
func parser(t Type) Cast { return withKernel(kernelOf(t), exactParser(t)) }

// NewStrictParser returns the Cast from text for a type that was inferred. It
// also rejects the texts whose Shape asks for another type, such as 007.
func NewStrictParser(t Type) Cast {
	parse := exactParser(t)
	return withKernel(kernelOf(t), func(from, to *Vector, row int) string {
		if !shapeOf(from.Bytes(row), false).suits(t.Kind) {
			return "is not spelt as a " + t.Kind.String()
		}
		return parse(from, to, row)
	})
}

// valueParser reads one value in any of its spellings, or gives a reason.
type valueParser func(from, to *Vector, row int) (reason string)

// withKernel leaves to the exact parser only what the kernel passes over.
func withKernel(quick kernel, exact valueParser) Cast {
	return func(from, to *Vector, reject Reject) {
		copy(to.Nulls, from.Nulls)
		to.NullCount = from.NullCount
		for first := 0; first < from.rows; first += 64 {
			left := ^from.Nulls[first/64]
			if rows := from.rows - first; rows < 64 {
				left &= 1<<rows - 1
			}
			if quick != nil && left != 0 {
				left = quick(from, to, first, left)
			}
			for ; left != 0; left &= left - 1 {
				row := first + bits.TrailingZeros64(left)
				if reason := exact(from, to, row); reason != "" {
					to.SetNull(row)
					reject(row, reason)
				}
			}
		}
	}
}

func exactParser(t Type) valueParser {
	switch t.Kind {
	case Int:
		return parseInts(func(text []byte) (int64, string) { return parseWhole(text, math.MinInt32, math.MaxInt32) })
	case Long:
		return parseInts(func(text []byte) (int64, string) { return parseWhole(text, math.MinInt64, math.MaxInt64) })
	case Boolean:
		return parseInts(parseBoolean)
	case Date:
		return parseInts(parseDate)
	case Time:
		return parseInts(parseTime)
	case Timestamp, TimestampTZ:
		return parseInts(func(text []byte) (int64, string) { return parseTimestamp(text, t.Kind == TimestampTZ) })
	case Float, Double:
		return func(from, to *Vector, row int) (reason string) {
			to.Floats[row], reason = parseFloat(bytes.TrimSpace(from.Bytes(row)), t.Kind == Float)
			return reason
		}
	case Decimal:
		return parseDecimal
	}
	return parseBlob
}

func parseInts(parse func(text []byte) (value int64, reason string)) valueParser {
	return func(from, to *Vector, row int) (reason string) {
		to.Ints[row], reason = parse(bytes.TrimSpace(from.Bytes(row)))
		return reason
	}
}

func parseBoolean(text []byte) (int64, string) {
	for i, word := range [...]string{"false", "true", "f", "t", "0", "1", "no", "yes", "n", "y", "off", "on"} {
		if len(text) == len(word) && bytes.EqualFold(text, []byte(word)) {
			return int64(i % 2), ""
		}
	}
	return 0, "is not true or false"
}

// parseBlob reads \x and hexadecimal digits; other text is its own bytes.
func parseBlob(from, to *Vector, row int) string {
	digits, isHex := bytes.CutPrefix(from.Bytes(row), []byte(`\x`))
	if !isHex {
		to.SetBytes(row, digits)
		return ""
	}
	data, err := hex.AppendDecode(to.Data, digits)
	if err != nil {
		return `is not pairs of hexadecimal digits after \x`
	}
	to.SetAppended(row, data)
	return ""
}
