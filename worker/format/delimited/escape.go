package delimited

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// An escape makes the character after it part of the value, inside quotes and
// outside, if that is a quote, an escape, or part of a separator or line end.
// Before any other character it is ordinary text, as in C:\temp and \N.

// escapeAt returns the length of the escape at text[at] with its character, or 0.
func (s *syntax) escapeAt(text []byte, at int) int {
	if len(s.escape) == 0 || text[at] != s.escape[0] || !bytes.HasPrefix(text[at:], s.escape) {
		return 0
	}
	r, size := utf8.DecodeRune(text[at+len(s.escape):])
	if r == utf8.RuneError || !strings.ContainsRune(s.escapable, r) {
		return 0
	}
	return len(s.escape) + size
}

// endsInEscape reports whether a mark that followed the text would be escaped.
func (s *syntax) endsInEscape(text []byte) (odd bool) {
	for len(s.escape) > 0 && bytes.HasSuffix(text, s.escape) {
		text, odd = text[:len(text)-len(s.escape)], !odd
	}
	return odd
}

// fieldAmongEscapes is field for a syntax that has an escape, which keeps the cost of escapes out of the usual loop.
func (s *syntax) fieldAmongEscapes(text []byte, at int) (end, next int, how ending) {
	quoted := s.quoteAt(text, at)
	if quoted {
		at += len(s.quote)
	}
	for at < len(text) {
		if !s.marks[text[at]] {
			at++
			continue
		}
		switch size, endsRow := s.separatorAt(text, at); {
		case !quoted && endsRow:
			return at, at + size, endOfRow
		case !quoted && size > 0:
			return at, at + size, endOfField
		case !quoted || !s.quoteAt(text, at):
			at += max(s.escapeAt(text, at), 1)
		case s.quoteAt(text, at+len(s.quote)):
			at += 2 * len(s.quote)
		default:
			at, quoted = at+len(s.quote), false
		}
	}
	if quoted {
		return len(text), len(text), unclosed
	}
	return len(text), len(text), endOfText
}

// unescape writes the value of a field over its start.
func (s *syntax) unescape(field []byte) (value []byte, ok bool) {
	quoted, at := s.quoteAt(field, 0), 0
	if quoted {
		at = len(s.quote)
	} else if !bytes.Contains(field, s.escape) {
		return field, true
	}
	for value = field[:0]; at < len(field); {
		switch size := s.escapeAt(field, at); {
		case size > 0:
			value, at = append(value, field[at+len(s.escape):at+size]...), at+size
		case !quoted || !s.quoteAt(field, at):
			value, at = append(value, field[at]), at+1
		case s.quoteAt(field, at+len(s.quote)):
			value, at = append(value, s.quote...), at+2*len(s.quote)
		default:
			return value, len(bytes.TrimLeft(field[at+len(s.quote):], " ")) == 0
		}
	}
	return value, !quoted
}

// appendEscaped appends a value between quotes, if there are any.
func (s *syntax) appendEscaped(to []byte, value string) []byte {
	special := s.escapable
	if len(s.quote) > 0 {
		special = string(s.quote) + string(s.escape)
	}
	to = append(to, s.quote...)
	for _, r := range value {
		if strings.ContainsRune(special, r) {
			to = append(to, s.escape...)
		}
		to = utf8.AppendRune(to, r)
	}
	return append(to, s.quote...)
}
