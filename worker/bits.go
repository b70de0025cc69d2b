package worker

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/vqload/vqload/properties"
)

// Bits lose their type in a file, where 10 may then be two or ten.

var bitFormatHint = Hintf("if the digits are bits, give %s; if they are a number, give %s",
	Option(properties.BitFormat.Declaration, string(properties.BinaryBits)),
	Option(properties.BitFormat.Declaration, string(properties.DecimalBits)))

// takesBits is false of a single bit that is a boolean, which reads alike both ways.
func (c Column) takesBits() bool {
	_, isBits := c.bits()
	return isBits && c.Type.Kind != Boolean
}

// fixedBits is the number of bits that every value has, or 0.
func (c Column) fixedBits() int {
	if strings.Contains(c.Native, "varying") {
		return 0
	}
	width, _ := c.bits()
	return width
}

// typeToAdopt is the type in which a text source gives the values of a table's
// column. Bits stay text, and it notes those that were inferred to be numbers.
func (l *Load) typeToAdopt(at int, inferred Type, numerals map[int]bool) Type {
	to := l.Schema[at]
	if !to.takesBits() {
		return to.Type
	}
	if inferred.isNumber() {
		numerals[at] = true
	}
	return Type{Kind: Text}
}

// planBits gives a cast to each bit column whose source does not say how it is to be read.
func (l *Load) planBits(source Schema, format properties.BitSpelling, numerals map[int]bool) {
	for at, from := range source {
		to := l.Schema[at]
		if _, fromBits := from.bits(); fromBits || !to.takesBits() {
			continue
		}
		isText, keepsText := from.Type.Kind == Text, to.Type.Kind == Text
		mayBeNumbers := !keepsText || to.fixedBits() == 0 && numerals[at]
		switch {
		case !isText && (!from.Type.isNumber() || from.Type.Kind == Boolean):
			continue
		case format == properties.AutoBits && (!isText || !mayBeNumbers):
			continue
		}
		if l.Casts == nil {
			l.Casts = map[int]Cast{}
		}
		l.Casts[at] = bitReading{format, to.fixedBits(), keepsText}.cast
		if format == properties.AutoBits {
			if l.Hints == nil {
				l.Hints = map[int]Hint{}
			}
			l.Hints[at] = bitFormatHint
		}
	}
}

// bitReading reads digits for a bit column, which takes a text of bits or their number.
type bitReading struct {
	format    properties.BitSpelling
	width     int
	keepsText bool
}

// cast makes its steps anew for each batch, since many goroutines call it.
func (b bitReading) cast(from, to *Vector, reject Reject) {
	cast := eachValue(b.respell)
	if from.Type.Kind != Text {
		cast = viaText(printing(from.Type), cast)
	}
	if !b.keepsText {
		parse, _ := Codes{}.NewCast(Type{Kind: Text}, to.Type)
		cast = viaText(cast, parse)
	}
	cast(from, to, reject)
}

func (b bitReading) respell(from, to *Vector, row int) string {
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
