package column

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
)

// bits reports whether a column is a bit string, and its width if it has one.
// Some databases give its values as numbers, and others as texts of 0 and 1.
func (c Column) bits() (width int, isBits bool) {
	_, native, _ := strings.Cut(c.Native, ":")
	name, size, _ := strings.Cut(native, "(")
	width, _ = strconv.Atoi(strings.TrimSuffix(size, ")"))
	return width, name == "bit" || name == `"bit"` || name == "bit varying"
}

func numberToBits(width int) Cast {
	return eachValue(func(from, to *Vector, row int) string {
		to.SetAppended(row, fmt.Appendf(to.Data, "%0*b", width, from.Unscaled(row).Lo))
		return ""
	})
}

func bitsToNumber(to Type) Cast {
	toDigits := eachValue(func(from, to *Vector, row int) string {
		number, err := strconv.ParseUint(string(from.Bytes(row)), 2, 64)
		if err != nil {
			return "is not a number of 1 to 64 bits; give the column a text type"
		}
		to.SetAppended(row, strconv.AppendUint(to.Data, number, 10))
		return ""
	})
	// Every type can be read from text.
	parse, _ := NewCast(Type{Kind: Text}, to)
	return viaText(toDigits, parse)
}

// NewColumnCast is NewCast for two columns, whose native types may be bit strings.
func NewColumnCast(from, to Column) (Cast, error) {
	width, fromBits := from.bits()
	switch {
	case fromBits && from.Type.Kind == Text && to.Type.IsNumber():
		return bitsToNumber(to.Type), nil
	case !to.IsBits() || to.Type.Kind != Text || !from.Type.IsNumber():
		return NewCast(from.Type, to.Type)
	case from.Type.Kind == Boolean:
		return numberToBits(1), nil
	case fromBits:
		return numberToBits(width), nil
	}
	return nil, &worker.Error{
		Code: worker.CodeAmbiguous, Hint: BitFormatHint,
		Err: errors.New("a number cannot be loaded as a bit string, since 10 may mean the bits 10 or 1010"),
	}
}

// NewBitCast reads digits, spelt in a format, into a bit column.
func NewBitCast(format properties.BitNotation, to Column) Cast {
	return bitReading{format, to.FixedBits(), to.Type.Kind == Text}.cast
}

// IsBits reports whether a column is a bit string.
func (c Column) IsBits() bool {
	_, isBits := c.bits()
	return isBits
}

// BitFormatHint names the option that says how digits spell bits.
var BitFormatHint = worker.Hintf("if the digits are bits, give %s; if they are a number, give %s",
	worker.Option(properties.BitFormat.Declaration, string(properties.BinaryBits)),
	worker.Option(properties.BitFormat.Declaration, string(properties.DecimalBits)))

// TakesBits is false of a single bit that is a boolean, which reads alike both ways.
func (c Column) TakesBits() bool {
	return c.IsBits() && c.Type.Kind != Boolean
}

// FixedBits is the number of bits that every value has, or 0.
func (c Column) FixedBits() int {
	if strings.Contains(c.Native, "varying") {
		return 0
	}
	width, _ := c.bits()
	return width
}

// bitReading reads digits for a bit column, which takes a text of bits or their number.
type bitReading struct {
	format    properties.BitNotation
	width     int
	keepsText bool
}

// cast makes its steps anew for each batch, since many goroutines call it.
func (b bitReading) cast(from, to *Vector, reject Reject) {
	cast := eachValue(b.convert)
	if from.Type.Kind != Text {
		cast = viaText(printing(from.Type), cast)
	}
	if !b.keepsText {
		parse, _ := Codes{}.NewCast(Type{Kind: Text}, to.Type)
		cast = viaText(cast, parse)
	}
	cast(from, to, reject)
}

func (b bitReading) convert(from, to *Vector, row int) string {
	digits := bytes.TrimSpace(from.Bytes(row))
	isBinary := len(bytes.Trim(digits, "01")) == 0
	format := b.format
	if format == properties.AutoBits {
		switch {
		case !isBinary || len(digits) < 2 || b.keepsText && digits[0] == '0':
			to.SetBytes(row, digits)
			return ""
		case len(digits) != b.width:
			return "may be a string of bits or a decimal number"
		}
		// It has a digit for each bit, which no number in the column's range has.
		format = properties.BinaryBits
	}
	switch {
	case format == properties.DecimalBits:
		number, err := strconv.ParseUint(string(digits), 10, 64)
		if err != nil {
			return "is not a whole number of at most 64 bits"
		}
		b.setNumber(to, row, number)
	case !isBinary:
		return "is not a string of the bits 0 and 1"
	case b.keepsText:
		to.SetBytes(row, digits)
	default:
		number, err := strconv.ParseUint(string(digits), 2, 64)
		if err != nil {
			return "is not a string of 1 to 64 bits"
		}
		b.setNumber(to, row, number)
	}
	return ""
}

func (b bitReading) setNumber(to *Vector, row int, number uint64) {
	if b.keepsText {
		to.SetAppended(row, fmt.Appendf(to.Data, "%0*b", b.width, number))
		return
	}
	to.SetAppended(row, strconv.AppendUint(to.Data, number, 10))
}
