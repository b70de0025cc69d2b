package sqlbase

import (
	"encoding/hex"
	"fmt"
	"strings"
	"unicode/utf16"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// Checks places the tests of a column.
func Checks(at int, tests ...column.Test) (checks []pipeline.Check) {
	for _, test := range tests {
		checks = append(checks, pipeline.Check{Column: at, Test: test})
	}
	return checks
}

// Between keeps whole numbers in the range of a column's type.
func Between(least, most int64) column.Test {
	return column.Within(least, most, fmt.Sprintf("is outside the column's range, %d to %d; widen the column", least, most))
}

// EachRow rejects the values that are not ok.
func EachRow(ok func(v *column.Vector, row int) bool, reason string) column.Test {
	return func(v *column.Vector, reject column.Reject) {
		for row := range v.Present {
			if !ok(v, row) {
				reject(row, reason)
			}
		}
	}
}

// ExactBytes rejects the blobs that a column of fixed length would pad.
func ExactBytes(n int) column.Test {
	return column.EachValue(func(value []byte) bool { return len(value) >= n },
		fmt.Sprintf("would be padded to the column's %d bytes; give the column a varying length", n))
}

// MostUTF16 rejects longer texts, where a column counts an emoji as two.
func MostUTF16(n int) column.Test {
	return column.EachValue(func(value []byte) bool {
		if len(value) <= n {
			return true
		}
		units := 0
		for _, r := range string(value) {
			units += utf16.RuneLen(r)
		}
		return units <= n
	}, fmt.Sprintf("is longer than the column's %d UTF-16 units; widen the column", n))
}

// Lacking is the reason for a text that a column's character set cannot hold.
func Lacking(charset string) string {
	return "has a character that " + charset + " lacks; give the column a Unicode character set"
}

// PrintHex prints a blob as bare hexadecimal digits.
func PrintHex(to []byte, v *column.Vector, row int) []byte { return hex.AppendEncode(to, v.Bytes(row)) }

// ParseDeclared reads a type such as "decimal(9,2) unsigned" into its first
// word and the numbers in its brackets, which are 0 when missing.
func ParseDeclared(declared string) (base string, size, scale int) {
	head, rest, _ := strings.Cut(declared, "(")
	base, _, _ = strings.Cut(head, " ")
	_, _ = fmt.Sscanf(rest, "%d,%d", &size, &scale)
	return base, size, scale
}
