package column

import (
	"bytes"
	"math"
)

// Shape is the narrowest kind that holds a text without changing what it says.
// So 007 and +44 are Text, though a Cast would read them as numbers.
type Shape struct {
	// Kind is Double for a number with an exponent, NaN and the infinities.
	Kind Kind
	// Whole and Scale count a number's digits on each side of the point.
	Whole, Scale int
	// Inexact marks a number that no double holds, and Special NaN and the infinities.
	Inexact, Special bool
	// CodeLike marks such as 12E3, which is a number only among other fractions.
	CodeLike bool
}

// IsNumber reports whether the text is a number of any kind.
func (s Shape) IsNumber() bool { return s.Kind == Long || s.Kind == Decimal || s.Kind == Double }

// ShapeOf returns the shape of a text. Spaces around it do not count.
func ShapeOf(text []byte) Shape { return shapeOf(text, true) }

// shapeOf can leave out Inexact, which costs the most.
func shapeOf(text []byte, tryDouble bool) Shape {
	text = bytes.TrimSpace(text)
	if _, ok := quickDate(text); ok {
		return Shape{Kind: Date}
	}
	if n, ok := readNumeral(text); ok {
		return n.shape(text, tryDouble)
	}
	if _, ok := quickBoolean(text); ok {
		return Shape{Kind: Boolean}
	}
	if len(text) > 0 && len(text) <= len("-Infinity") && bytes.IndexByte([]byte("nNfFyY"), text[len(text)-1]) >= 0 {
		if _, ok := parseSpecial(text); ok {
			return Shape{Kind: Double, Special: true}
		}
	}
	return Shape{Kind: momentKind(text)}
}

func (n numeral) shape(text []byte, tryDouble bool) Shape {
	if text[0] == '+' || len(n.whole) > 1 && n.whole[0] == '0' || text[len(text)-1] == '.' {
		return Shape{Kind: Text}
	}
	s := Shape{Kind: Decimal, Whole: max(len(n.whole)+n.exponent, 0), Scale: max(len(n.fraction)-n.exponent, 0)}
	digits := len(n.whole) + len(n.fraction)
	switch {
	case len(text) > digits+int(oneIf(n.negative)+oneIf(len(n.fraction) > 0)):
		s.Kind, s.CodeLike = Double, !bytes.ContainsAny(text[1:], ".+-")
	case s.Scale > 0:
	case digits < wordDigits:
		s.Kind = Long
	default:
		if _, reason := parseWhole(text, math.MinInt64, math.MaxInt64); reason == "" {
			s.Kind = Long
		}
	}
	if tryDouble && (digits > 15 || s.Kind == Double) {
		s.Inexact = !n.fitsDouble(text)
	}
	return s
}

func (n numeral) fitsDouble(text []byte) bool {
	if places := len(n.fraction); n.exponent == 0 && len(n.whole)+places <= wordDigits {
		var digits uint64
		for _, part := range [...][]byte{n.whole, n.fraction} {
			for _, digit := range part {
				digits = digits*10 + uint64(digit-'0')
			}
		}
		if double.nearest([]plainNumber{{digits: Int128{Lo: digits}, fraction: places}}, 1, make([]float64, 1)) == 0 {
			return true
		}
	}
	_, reason := parseFloat(text, false)
	return reason == ""
}

// momentKind wants a full date, and a time that cannot be a ratio such as 1:10.
func momentKind(text []byte) Kind {
	if len(text) > 10 && text[4] == '-' && text[7] == '-' {
		switch m, ok := readMoment(text); {
		case !ok || !m.exact || !m.timed || m.timeOfDay == MicrosPerDay:
			return Text
		case m.zoned:
			return TimestampTZ
		}
		return Timestamp
	}
	if micros, reason := parseTime(text); reason == "" && len(text) >= len("15:04") && micros < MicrosPerDay {
		return Time
	}
	return Text
}

// suits reports whether a column that was inferred as a kind may take the text.
func (s Shape) suits(kind Kind) bool {
	switch kind {
	case Double:
		return s.IsNumber()
	case Decimal:
		return s.IsNumber() && !s.CodeLike
	case Timestamp:
		return s.Kind == Timestamp || s.Kind == Date
	}
	return s.Kind == kind
}

// Codes tells the texts that only look like numbers, such as a postcode or a
// phone number. They are those that inference keeps as text.
type Codes struct {
	// AmongFractions says that the column has numbers such as 1.5, so that 12E3 is one too.
	AmongFractions bool
}

// CodeReason follows a code in the sentence that rejects it.
const CodeReason = "is spelt like a code, which the number column would change"

// Has reports whether a text would lose something as a number of a type.
func (c Codes) Has(text []byte, t Type) bool {
	text = bytes.TrimSpace(text)
	n, isNumeral := readNumeral(text)
	if !isNumeral || !t.IsNumber() || t.Kind == Boolean {
		return false
	}
	shape := n.shape(text, false)
	if !shape.CodeLike || t.Kind == Int || t.Kind == Long {
		return shape.CodeLike || shape.Kind == Text
	}
	// Programs print fractions as 1e5, with one digit before the exponent.
	scientific := len(n.whole) == 1 && n.whole[0] != '0'
	return !scientific && !c.AmongFractions
}

// NewCast is the NewCast for a number type that nobody declared for the text,
// such as an existing table's. It rejects the codes.
func (c Codes) NewCast(from, to Type) (Cast, error) {
	if from.Kind != Text || !to.IsNumber() {
		return NewCast(from, to)
	}
	parse := exactParser(to)
	return withKernel(kernelOf(to), func(from, to *Vector, row int) string {
		if c.Has(from.Bytes(row), to.Type) {
			return CodeReason + "; make the target's column text, or declare or cast the source's column as a number"
		}
		return parse(from, to, row)
	}), nil
}
