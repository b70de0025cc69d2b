package infer

import (
	"bytes"
	"fmt"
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
