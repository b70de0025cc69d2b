package sqlbase

import (
	"encoding/hex"
	"fmt"
	"unicode/utf16"

	"github.com/vqload/vqload/worker/column"
)

// Between keeps whole numbers in the range of a column's type.
func Between(least, most int64) column.Test {
	return column.Within(least, most, fmt.Sprintf("is outside the column's range, %d to %d; widen the column", least, most))
}

// RowTest rejects the values that are not ok.
func RowTest(ok func(v *column.Vector, row int) bool, reason string) column.Test {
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

// MaxUTF16 rejects longer texts, where a column counts an emoji as two.
func MaxUTF16(n int) column.Test {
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

// LacksCharacter is the reason for a text that a column's character set cannot hold.
func LacksCharacter(charset string) string {
	return "has a character that " + charset + " lacks; give the column a Unicode character set"
}

// PrintHex prints a blob as bare hexadecimal digits.
func PrintHex(to []byte, v *column.Vector, row int) []byte { return hex.AppendEncode(to, v.Bytes(row)) }
