package delimited

import (
	"bytes"
	"fmt"
)

// spelling is a local way of writing numbers or dates.
type spelling interface {
	// respell appends a text, which has no spaces around it, as a column.Cast
	// reads it. It appends nothing unless the outcome is respelt.
	respell(to, text []byte) ([]byte, outcome)
	fmt.Stringer
}

type outcome uint8

const (
	// asWritten leaves the text to the Cast, to take or to reject.
	asWritten outcome = iota
	respelt
	// foreign is a text that the Cast would take for something else.
	foreign
)

// numberSpelling is the character before the fraction.
type numberSpelling byte

const (
	decimalPoint numberSpelling = '.'
	decimalComma numberSpelling = ','
)

func (n numberSpelling) String() string {
	if n == decimalComma {
		return "decimal commas"
	}
	return "commas between thousands"
}

var (
	commaGroupings = []string{".", " ", "\u00A0", "\u202F"}
	pointGroupings = []string{","}
)

func (n numberSpelling) respell(to, text []byte) ([]byte, outcome) {
	groupings := pointGroupings
	if n == decimalComma {
		groupings = commaGroupings
	}
	digits := bytes.TrimPrefix(text, []byte("-"))
	first := countDigits(digits)
	if first == len(digits) || n == decimalPoint && digits[first] != ',' {
		return to, asWritten
	}
	rest := digits[first:]
	out := append(to, text[:len(text)-len(rest)]...)
	if 0 < first && first <= 3 && digits[0] != '0' {
		out, rest = appendGroups(out, rest, groupings)
	}
	if len(rest) > 1 && rest[0] == byte(n) && countDigits(rest[1:]) > 0 {
		end := 1 + countDigits(rest[1:])
		out = append(append(out, '.'), rest[1:]...)
		if end == len(rest) || rest[end]|0x20 == 'e' {
			return out, respelt
		}
	}
	switch {
	case len(rest) == 0:
		return out, respelt
	case n == decimalComma && bytes.IndexByte(text, '.') >= 0:
		return to, foreign
	}
	return to, asWritten
}

// appendGroups appends the groups of three digits at the start of a text.
func appendGroups(to, text []byte, groupings []string) (_, rest []byte) {
	for _, grouping := range groupings {
		if !bytes.HasPrefix(text, []byte(grouping)) {
			continue
		}
		for {
			group, found := bytes.CutPrefix(text, []byte(grouping))
			if !found || countDigits(group) != 3 {
				return to, text
			}
			to, text = append(to, group[:3]...), group[3:]
		}
	}
	return to, text
}

func countDigits(text []byte) (n int) {
	for n < len(text) && text[n]-'0' <= 9 {
		n++
	}
	return n
}

func countLetters(text []byte) (n int) {
	for n < len(text) && text[n]|0x20-'a' < 26 {
		n++
	}
	return n
}
