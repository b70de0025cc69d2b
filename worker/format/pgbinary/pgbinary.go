// Package pgbinary encodes and decodes PostgreSQL's binary format: single values,
// and the rows of a binary COPY. It serves both clients and servers of that protocol.
package pgbinary

import (
	"encoding/hex"

	"github.com/vqload/vqload/worker/column"
)

// Encoding is how the values of a type are laid out.
type Encoding uint8

// The encodings.
const (
	// None is for the types that travel as text.
	None Encoding = iota
	Bool
	Int2
	Int4
	Int8
	Float4
	Float8
	// The three numerics are for the three layouts of a decimal column.
	Numeric
	WideNumeric
	LongNumeric
	Bytes
	JSONB
	UUID
	// Converted is text that a decoder passes through Field.Convert.
	Converted
	Date
	Timestamp
)

// fixedSizes has the length of each encoding's values, or 0 if it varies.
var fixedSizes = [Timestamp + 1]uint8{Bool: 1, Int2: 2, Int4: 4, Int8: 8, Float4: 4, Float8: 8, UUID: 16, Date: 4, Timestamp: 8}

// PostgreSQL counts days and microseconds from the year 2000.
const (
	epochDays   = 10_957
	epochMicros = epochDays * column.MicrosPerDay
)

// EncodingOf returns the encoding of PostgreSQL's equal of a type.
func EncodingOf(t column.Type) Encoding {
	if t.Kind == column.Decimal {
		return [...]Encoding{column.InInts: Numeric, column.InWides: WideNumeric, column.InSpans: LongNumeric}[t.Layout()]
	}
	return [...]Encoding{
		column.Int: Int4, column.Long: Int8, column.Float: Float4, column.Double: Float8, column.Boolean: Bool,
		column.Text: Bytes, column.Blob: Bytes, column.Date: Date, column.Time: Int8,
		column.Timestamp: Timestamp, column.TimestampTZ: Timestamp,
	}[t.Kind]
}

// NewPrinter returns a printer of single values, without their lengths.
func NewPrinter(t column.Type) column.Printer {
	encoding := EncodingOf(t)
	return func(to []byte, v *column.Vector, row int) []byte { return appendValue(to, encoding, v, row) }
}

// ParseUUID reads a UUID as PostgreSQL does, which allows braces, and a hyphen after any four digits.
func ParseUUID(text []byte) (id [16]byte, ok bool) {
	if len(text) > 2 && text[0] == '{' && text[len(text)-1] == '}' {
		text = text[1 : len(text)-1]
	}
	for at := 0; at < len(id); at += 2 {
		if at > 0 && len(text) > 0 && text[0] == '-' {
			text = text[1:]
		}
		if len(text) < 4 {
			return id, false
		}
		if _, err := hex.Decode(id[at:], text[:4]); err != nil {
			return id, false
		}
		text = text[4:]
	}
	return id, len(text) == 0
}
