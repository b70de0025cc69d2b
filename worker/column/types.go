// Package column holds the types of columns, the vectors and batches of their
// values, and the casts, parsers and printers for those values.
package column

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Kind is a type without its size.
type Kind uint8

// The kinds. Calendars are proleptic Gregorian, and count from 1970-01-01.
const (
	Int         Kind = iota + 1 // 32 bits
	Long                        // 64 bits
	Float                       // 32 bits, held exactly in a float64
	Double                      // 64 bits
	Decimal                     // see Type.Layout
	Boolean                     // 0 or 1
	Text                        // valid UTF-8
	Blob                        // any bytes
	Date                        // days
	Time                        // microseconds since midnight
	Timestamp                   // microseconds, on a clock with no zone
	TimestampTZ                 // microseconds, UTC
)

// The dates and timestamps that come after and before all others.
const (
	Infinity         = math.MaxInt64
	NegativeInfinity = math.MinInt64
)

// MaxPrecision is the most digits that a scaled decimal holds.
const MaxPrecision = 38

var kindNames = [...]string{
	Int: "int", Long: "long", Float: "float", Double: "double", Decimal: "decimal", Boolean: "boolean",
	Text: "text", Blob: "blob", Date: "localdate", Time: "time", Timestamp: "timestamp", TimestampTZ: "timestamptz",
}

// String returns the kind's name in VQL.
func (k Kind) String() string { return kindNames[k] }

// Type is the type of a column.
type Type struct {
	Kind Kind
	// Precision and Scale size a decimal. A Precision of 0 means any size.
	Precision, Scale int
	// Length bounds a text in characters and a blob in bytes. 0 means any.
	Length int
}

// DecimalType returns a sized decimal.
func DecimalType(precision, scale int) Type {
	return Type{Kind: Decimal, Precision: precision, Scale: scale}
}

// Layout says which slice of a Vector holds a type's values.
type Layout uint8

// The layouts.
const (
	InInts Layout = iota
	InFloats
	InWides
	InSpans
)

// Layout places decimals by size: unscaled in Ints up to 18 digits and in
// Wides up to 38. Larger and unsized ones are in Spans as plain digits, such
// as "-12.50", or as "NaN", "Infinity" or "-Infinity".
func (t Type) Layout() Layout {
	switch {
	case t.Kind == Float, t.Kind == Double:
		return InFloats
	case t.Kind == Text, t.Kind == Blob, t.Kind == Decimal && (t.Precision == 0 || t.Precision > MaxPrecision):
		return InSpans
	case t.Kind == Decimal && t.Precision > 18:
		return InWides
	}
	return InInts
}

// String returns the type as ParseType reads it.
func (t Type) String() string {
	switch {
	case t.Kind == Decimal && t.Precision > 0:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	case t.Length > 0:
		return fmt.Sprintf("%s(%d)", t.Kind, t.Length)
	}
	return t.Kind.String()
}

// MarshalText stores a type by name, so that the order of kinds is free.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (t *Type) UnmarshalText(text []byte) (err error) {
	*t, err = ParseType(string(text))
	return err
}

var sqlKindNames = map[string]Kind{
	"integer": Int, "smallint": Int, "tinyint": Int, "bigint": Long, "real": Float, "double precision": Double,
	"numeric": Decimal, "bool": Boolean, "varchar": Text, "string": Text, "binary": Blob, "varbinary": Blob,
	"bytea": Blob, "date": Date, "datetime": Timestamp, "timestamp with time zone": TimestampTZ,
}

// ParseType reads a VQL type or its SQL name, such as "long" or "numeric(9,2)".
func ParseType(text string) (Type, error) {
	name, size, sized := strings.Cut(strings.ToLower(text), "(")
	name = strings.Join(strings.Fields(name), " ")
	t := Type{Kind: sqlKindNames[name]}
	if at := slices.Index(kindNames[:], name); at > 0 {
		t.Kind = Kind(at)
	}
	if t.Kind == 0 {
		return t, fmt.Errorf("there is no type %q; the types are %s", text, strings.Join(kindNames[1:], ", "))
	}
	if !sized {
		return t, nil
	}
	size, closed := strings.CutSuffix(strings.TrimSpace(size), ")")
	first, second, two := strings.Cut(size, ",")
	if !two {
		second = "0"
	}
	a, errA := strconv.Atoi(strings.TrimSpace(first))
	b, errB := strconv.Atoi(strings.TrimSpace(second))
	switch valid := closed && errA == nil && errB == nil && a > 0; {
	case valid && t.Kind == Decimal && 0 <= b && b <= a && a <= 1000:
		return DecimalType(a, b), nil
	case valid && !two && (t.Kind == Text || t.Kind == Blob):
		return Type{Kind: t.Kind, Length: a}, nil
	}
	return t, fmt.Errorf("%q has a wrong size; write decimal(precision,scale) with the scale at most the precision, or text(length)", text)
}
