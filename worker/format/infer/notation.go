package infer

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// notation is a regional way of writing numbers or dates.
type notation interface {
	// normalize appends a text in the form that a column.Cast reads. The text has no
	// spaces around it. Nothing is appended unless the effect is rewritten.
	normalize(to, text []byte) ([]byte, effect)
	fmt.Stringer
}

// effect is what normalize made of a text.
type effect uint8

const (
	// unchanged leaves the text to the Cast, to take or to reject.
	unchanged effect = iota
	rewritten
	// misleading is a text that is not in the notation, and that the Cast would take for another value.
	misleading
)

// decimalMark is the character before the fraction.
type decimalMark byte

const (
	decimalPoint decimalMark = '.'
	decimalComma decimalMark = ','
)

func (n decimalMark) String() string {
	if n == decimalComma {
		return "decimal commas"
	}
	return "commas between thousands"
}

var (
	commaGroupings = []string{".", " ", "\u00A0", "\u202F"}
	pointGroupings = []string{","}
)

func (n decimalMark) normalize(to, text []byte) ([]byte, effect) {
	groupings := pointGroupings
	if n == decimalComma {
		groupings = commaGroupings
	}
	digits := bytes.TrimPrefix(text, []byte("-"))
	first := CountDigits(digits)
	if first == len(digits) || n == decimalPoint && digits[first] != ',' {
		return to, unchanged
	}
	rest := digits[first:]
	out := append(to, text[:len(text)-len(rest)]...)
	if 0 < first && first <= 3 && digits[0] != '0' {
		out, rest = appendGroups(out, rest, groupings)
	}
	if len(rest) > 1 && rest[0] == byte(n) && CountDigits(rest[1:]) > 0 {
		end := 1 + CountDigits(rest[1:])
		out = append(append(out, '.'), rest[1:]...)
		if end == len(rest) || rest[end]|0x20 == 'e' {
			return out, rewritten
		}
	}
	switch {
	case len(rest) == 0:
		return out, rewritten
	case n == decimalComma && bytes.IndexByte(text, '.') >= 0:
		return to, misleading
	}
	return to, unchanged
}

// appendGroups appends the groups of three digits at the start of a text.
func appendGroups(to, text []byte, groupings []string) (_, rest []byte) {
	for _, grouping := range groupings {
		if !bytes.HasPrefix(text, []byte(grouping)) {
			continue
		}
		for {
			group, found := bytes.CutPrefix(text, []byte(grouping))
			if !found || CountDigits(group) != 3 {
				return to, text
			}
			to, text = append(to, group[:3]...), group[3:]
		}
	}
	return to, text
}

// CountDigits counts the digits at the start of a text.
func CountDigits(text []byte) (n int) {
	for n < len(text) && text[n]-'0' <= 9 {
		n++
	}
	return n
}

// CountLetters counts the ASCII letters at the start of a text.
func CountLetters(text []byte) (n int) {
	for n < len(text) && text[n]|0x20-'a' < 26 {
		n++
	}
	return n
}

// candidate is what a column's values are when they are read in one notation.
type candidate struct {
	notation notation
	shapeSummary
	// failed is true once a value does not fit, and rewritten once one needs the notation.
	failed, rewritten bool
	buffer            []byte
	commas            commaEvidence
}

// example is a value and its place, for a message.
type example struct{ value, place string }

func newExample(value []byte, place string) *example {
	const maxShown = 64
	return &example{string(value[:min(len(value), maxShown)]), place}
}

// choice finds the notation of a column's numbers, or of its dates. Its candidates
// are the notation that the user gave, or else the two that are in common use.
type choice struct {
	numbers    bool
	candidates []candidate
	// ambiguous is a value that two candidates take for different things.
	ambiguous *example
	// misfit is the first value that no candidate takes together with those before it.
	misfit *example
	// commaValue is the first value that decimal commas rewrite, and lonePoint the first one like 1.234.
	commaValue, lonePoint *example
	// ordered is true after a date such as 01/01/2025, whose neighbours will need an order.
	ordered bool
}

func newChoice(numbers bool, given notation, usual ...notation) choice {
	r := choice{numbers: numbers}
	if given != nil {
		usual = []notation{given}
	}
	for _, s := range usual {
		r.candidates = append(r.candidates, candidate{notation: s})
	}
	return r
}

// isGuessed is true unless the user gave the notation.
func (r *choice) isGuessed() bool { return len(r.candidates) == 2 }

func (r *choice) bothFit() bool {
	return r.isGuessed() && !r.candidates[0].failed && !r.candidates[1].failed
}

func (r *choice) failed() bool {
	return r.candidates[0].failed && r.candidates[len(r.candidates)-1].failed
}

// isNeutral is true of a value that tells nothing about the notation.
func (r *choice) isNeutral(value []byte) bool {
	for i := range r.candidates {
		if one := &r.candidates[i]; !one.failed {
			var result effect
			one.buffer, result = one.notation.normalize(one.buffer[:0], value)
			if result != unchanged {
				return false
			}
		}
	}
	return true
}

// observe shows a value to the candidates, and reports whether it is the first that is ambiguous.
// It is lenient for a column of a fixed type, where a value that fits none is a bad row, and rules out none.
func (r *choice) observe(value []byte, written column.Shape, lenient bool) (ambiguous bool) {
	var texts [2][]byte
	for i := range r.candidates {
		if one := &r.candidates[i]; lenient || !one.failed {
			texts[i] = r.read(one, value, written, lenient)
		}
	}
	if texts[0] != nil || texts[1] != nil || !lenient {
		for i := range r.candidates {
			r.candidates[i].failed = r.candidates[i].failed || texts[i] == nil
		}
	}
	if texts[0] == nil || texts[1] == nil {
		return false
	}
	if !r.numbers && !r.ordered && written.Kind == column.Text {
		var buffer [64]byte
		_, result := noOrder.normalize(buffer[:0], value)
		r.ordered = result != rewritten
	}
	return r.ambiguous == nil && !bytes.Equal(texts[0], texts[1])
}

// read returns a value as one candidate normalizes it, or nil if it does not fit.
func (r *choice) read(one *candidate, value []byte, shape column.Shape, lenient bool) []byte {
	result := unchanged
	if shape.Kind != column.Long || !r.numbers {
		one.buffer, result = one.notation.normalize(one.buffer[:0], value)
	}
	written := value
	if result == rewritten {
		value, shape = one.buffer, column.ShapeOf(one.buffer)
	}
	fits := shape.Kind != column.Text && shape.IsNumber() == r.numbers || lenient && r.numbers && result == rewritten
	if result == misleading || !fits {
		return nil
	}
	if result == rewritten && r.numbers && one.notation == decimalComma {
		one.commas.add(written)
	}
	one.rewritten = one.rewritten || result == rewritten
	one.add(shape)
	return value
}

// survivor returns the first candidate that has not failed, if one is left.
func (r *choice) survivor() *candidate {
	if r.candidates[0].failed {
		return &r.candidates[1]
	}
	return &r.candidates[0]
}

func (r *choice) hasFractions() bool { return !r.failed() && r.survivor().fractional }

// isUndecided is true when both candidates fit, and differ.
func (r *choice) isUndecided() bool {
	return r.ambiguous != nil && r.bothFit()
}

// choose picks a candidate, given the notations that other columns have proven.
func (r *choice) choose(proven map[notation]bool) (_ *candidate, sure bool) {
	if !r.bothFit() {
		return r.survivor(), true
	}
	first, second := &r.candidates[0], &r.candidates[1]
	onlyFirst := proven[first.notation] && !proven[second.notation]
	onlySecond := proven[second.notation] && !proven[first.notation]
	switch {
	case onlySecond && (!r.numbers || r.ambiguous == nil):
		return second, true
	case !r.numbers:
		return first, onlyFirst
	case r.ambiguous == nil:
		return first, true
	case !first.rewritten:
		// 1.234 is what it says, unless the file has decimal commas.
		return first, !onlySecond
	case onlySecond && !first.fractional:
		return second, true
	}
	return first, false
}

// ambiguity is the error for a value whose meaning depends on a notation that nothing proves.
func (r *choice) ambiguity(name string, about *example) error {
	fault := column.Fault{Column: name, Value: about.value}
	fault.Reason = "is ambiguous: no value in the column tells whether the day or the month comes first"
	option, one, other := properties.ReadDateFormat.Declaration, "dmy", "mdy"
	if r.numbers {
		fault.Reason = mayGroup
		option, one, other = properties.ReadDecimalSeparator.Declaration, ".", ","
	}
	return &worker.Error{
		Code: worker.CodeAmbiguous, Place: about.place, Err: errors.New(fault.String()),
		Hint: worker.Hintf("give %s or %s", worker.Option(option, one), worker.Option(option, other)),
	}
}

// hint says which option names the notation.
func (r *choice) hint() worker.Hint {
	if r.numbers {
		return decimalSeparatorOption
	}
	return dateFormatOption
}

// commaEvidence is how surely the values that fit decimal commas are meant that way.
type commaEvidence struct {
	// firm is true after a value that cannot be a list of numbers, and grouped after
	// one whose point can only group thousands.
	firm, grouped bool
	// lonePoint is true after a value such as 1.234.
	lonePoint bool
}

// add takes a value that decimal commas rewrite.
func (c *commaEvidence) add(value []byte) {
	whole, fraction, hasComma := bytes.Cut(value, []byte(","))
	if hasLonePoint(value) {
		c.lonePoint = true
		return
	}
	c.grouped = c.grouped || bytes.IndexByte(whole, '.') >= 0
	// No list has 1.234,5 or 3,05. But 3,050 may have its thousands grouped.
	digits := bytes.TrimPrefix(whole, []byte("-"))
	padded := len(fraction) > 1 && len(fraction) != 3 && fraction[0] == '0'
	c.firm = c.firm || hasComma && (padded || CountDigits(digits) < len(digits))
}

// hasLonePoint is true of a number with decimal commas that is also one with a decimal point.
func hasLonePoint(number []byte) bool {
	return len(number) >= len("1.234") && len(number) <= len("-123.456") && number[len(number)-4] == '.'
}

const mayGroup = "is ambiguous: its separator may group thousands or start a fraction"

// noteCommas keeps the values that messages about decimal commas name.
func (r *choice) noteCommas(value []byte, origin column.Origin, row int) {
	if !r.numbers {
		return
	}
	one := &r.candidates[len(r.candidates)-1]
	if r.commaValue == nil && one.rewritten {
		r.commaValue = newExample(value, origin.Place(row))
	}
	if r.lonePoint == nil && one.commas.lonePoint {
		r.lonePoint = newExample(value, origin.Place(row))
	}
}

// needsCommas is true when only decimal commas make numbers of the values, and the user has not named them.
func (r *choice) needsCommas() bool {
	return r.isGuessed() && r.candidates[0].failed && !r.candidates[1].failed
}
