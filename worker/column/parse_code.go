package column

import "bytes"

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
