package delimited

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/vqload/vqload/worker"
)

// syntax is the rules that split a text into rows and fields.
//
// A quote opens a value only at the start of a field; elsewhere, as in 5", it
// is an ordinary character. Inside a value it is doubled, or else closes it.
// Where two separators match, the longer one counts.
type syntax struct {
	// delimiters and rowEnds are the alternatives, the usual one first.
	delimiters, rowEnds []string
	// quote is empty when nothing is quoted.
	quote []byte
	// escape is empty when nothing is escaped. Escapable are the characters that it acts on.
	escape    []byte
	escapable string

	// separators are all the alternatives, longest first.
	separators []separator
	// starts has the first bytes of the separators and the escape, and marks
	// every byte of them and of the quote.
	starts, marks byteSet
	// lineEnd is what line numbers count.
	lineEnd []byte
	// simple is true of a one-byte delimiter and quote, LF or CRLF, and no escape.
	simple bool
}

type separator struct {
	text    string
	endsRow bool
}

var lineEnds = []string{"\n", "\r\n"}

func newSyntax(delimiters, rowEnds []string, quote string) *syntax {
	s := &syntax{delimiters: delimiters, rowEnds: rowEnds, quote: []byte(quote), lineEnd: []byte(rowEnds[0])}
	all := slices.Concat(delimiters, rowEnds)
	for at, text := range all {
		s.separators = append(s.separators, separator{text, at >= len(delimiters)})
		s.starts[text[0]] = true
	}
	slices.SortStableFunc(s.separators, func(a, b separator) int { return cmp.Compare(len(b.text), len(a.text)) })
	s.marks = byteSetOf(strings.Join(all, "") + quote)
	if strings.Contains(rowEnds[0], "\n") {
		s.lineEnd = []byte("\n")
	}
	s.simple = len(delimiters) == 1 && len(delimiters[0]) == 1 && len(quote) <= 1 &&
		(slices.Equal(rowEnds, lineEnds) || slices.Equal(rowEnds, []string{"\r\n", "\n"})) && !strings.Contains(delimiters[0]+quote, "\r")
	return s
}

// withoutQuotes reads a text that has no quote in the same way, with no search for one.
func (s *syntax) withoutQuotes() *syntax {
	plain := *s
	plain.quote = nil
	return &plain
}

// separatorAt returns the length of the separator at text[at], or 0.
func (s *syntax) separatorAt(text []byte, at int) (size int, endsRow bool) {
	for _, sep := range s.separators {
		if end := at + len(sep.text); end <= len(text) && text[at] == sep.text[0] &&
			(len(sep.text) == 1 || text[at+1] == sep.text[1] && (len(sep.text) == 2 || string(text[at:end]) == sep.text)) {
			return len(sep.text), sep.endsRow
		}
	}
	return 0, false
}

func (s *syntax) quoteAt(text []byte, at int) bool {
	return len(s.quote) > 0 && at < len(text) && text[at] == s.quote[0] && (len(s.quote) == 1 || bytes.HasPrefix(text[at:], s.quote))
}

// closing returns the position after the quote that closes the value opened at
// text[at], or -1.
func (s *syntax) closing(text []byte, at int) int {
	for {
		at += len(s.quote)
		inside := bytes.Index(text[at:], s.quote)
		if inside < 0 {
			return -1
		}
		at += inside + len(s.quote)
		if !s.quoteAt(text, at) {
			return at
		}
	}
}

// ending is what follows a field.
type ending uint8

const (
	endOfField ending = iota
	endOfRow
	endOfText
	// unclosed is the end of the text, inside quotes.
	unclosed
)

// field returns where the field at text[at] ends, and where the next begins.
func (s *syntax) field(text []byte, at int) (end, next int, how ending) {
	if len(s.escape) > 0 {
		return s.fieldAmongEscapes(text, at)
	}
	if s.quoteAt(text, at) {
		at = s.closing(text, at)
		if at < 0 {
			return len(text), len(text), unclosed
		}
	}
	for starts := &s.starts; at < len(text); at++ {
		if !starts[text[at]] {
			continue
		}
		if size, endsRow := s.separatorAt(text, at); endsRow {
			return at, at + size, endOfRow
		} else if size > 0 {
			return at, at + size, endOfField
		}
	}
	return len(text), len(text), endOfText
}

// split returns the fields of the first row of a text as they were written, and the text after it.
func (s *syntax) split(text []byte) (fields [][]byte, rest []byte) {
	// Past so many, the last one takes the rest of the row, which bounds the memory.
	const maxFields = 1 << 20
	for start, at := 0, 0; ; {
		end, next, how := s.field(text, at)
		if how == unclosed {
			// A quote that is never closed is ordinary text here.
			end, next, how = s.field(text, at+len(s.quote))
		}
		if len(fields) < maxFields || how != endOfField {
			fields, start = append(fields, text[start:end]), next
		}
		if how != endOfField {
			return fields, text[next:]
		}
		at = next
	}
}

// unquote returns the value of a field that starts with a quote, and may reuse
// its memory. It reports false when text follows the closing quote.
func (s *syntax) unquote(field []byte) (value []byte, ok bool) {
	size := len(s.quote)
	value, rest := field[size:size], field[size:]
	for {
		at := bytes.Index(rest, s.quote)
		if at < 0 {
			return append(value, rest...), false
		}
		if len(value) == 0 {
			value = value[:at]
		} else {
			value = append(value, rest[:at]...)
		}
		rest = rest[at+size:]
		if !s.quoteAt(rest, 0) {
			return value, len(bytes.TrimLeft(rest, " ")) == 0
		}
		value, rest = append(value, s.quote...), rest[size:]
	}
}

// appendQuoted appends a value so that it reads back as one field.
func (s *syntax) appendQuoted(to []byte, value string) []byte {
	switch {
	case len(s.escape) > 0:
		return s.appendEscaped(to, value)
	case len(s.quote) == 0:
		return append(to, s.withoutSymbols(value)...)
	}
	return append(to, worker.Enclose(value, string(s.quote))...)
}

// withoutSymbols leaves what reads as one field, with quotes or without.
func (s *syntax) withoutSymbols(value string) string {
	return strings.Map(func(r rune) rune {
		if s.starts[string(r)[0]] || string(r) == string(s.quote) {
			return -1
		}
		return r
	}, value)
}

// wholeRows returns the length of the complete rows at the start of a text
// that goes on. It reads only the end of the text and its last quotes, so that
// goroutines hardly wait for each other.
func (s *syntax) wholeRows(text []byte) int {
	// A separator at the very end may be the start of a longer one.
	certain := len(text) - len(s.separators[0].text)
	for from, reach := len(text), min(len(text)/64+1, 16<<10); ; reach *= 8 {
		from = s.resumeBefore(text, from-reach)
		whole := 0
		for at := from; at < len(text); {
			end, next, how := s.field(text, at)
			if how == endOfRow && end <= certain {
				whole = next
			}
			at = next
		}
		if whole > 0 || from == 0 {
			return whole
		}
	}
}

// resumeBefore returns a position, at most limit, from which reading fields
// finds the same separators as reading from the start of the text.
//
// Pairs of quotes change nothing. An odd run of quotes leaves the text after it
// unquoted, unless it starts a field: then it opens or closes. So it is enough
// to go back to the last odd run that does not start a field.
func (s *syntax) resumeBefore(text []byte, limit int) int {
	for limit > 0 && s.marks[text[limit]] {
		limit--
	}
	if limit <= 0 {
		return 0
	}
	quoted, opening := false, -1
	for at := limit; ; {
		start, count := s.lastQuotes(text[:at])
		if count == 0 {
			break
		}
		escaped := s.endsInEscape(text[:start])
		if escaped {
			count--
		}
		if count%2 == 1 && (escaped || !s.startsField(text, start)) {
			break
		}
		if count%2 == 1 {
			quoted, opening = !quoted, max(opening, start)
		}
		at = start
	}
	if quoted {
		return opening
	}
	return limit
}

// lastQuotes finds the last run of quotes in a text.
func (s *syntax) lastQuotes(text []byte) (start, count int) {
	if len(s.quote) == 0 {
		return 0, 0
	}
	// Only the forward search is vectorised, so it narrows the place down first.
	dropped := func(size int) bool {
		free := len(text) > size+len(s.quote) && !bytes.Contains(text[len(text)-size-len(s.quote):], s.quote)
		if free {
			text = text[:len(text)-size]
		}
		return free
	}
	stride := blockSize
	for dropped(stride) {
		stride *= 2
	}
	for stride /= 2; stride >= blockSize; stride /= 2 {
		dropped(stride)
	}
	start = bytes.LastIndex(text, s.quote)
	if start < 0 {
		return 0, 0
	}
	for count = 1; bytes.HasSuffix(text[:start], s.quote); count++ {
		start -= len(s.quote)
	}
	return start, count
}

// startsField reports whether a separator ends at text[end], if that is unquoted.
func (s *syntax) startsField(text []byte, end int) bool {
	at := end
	for at > 0 && s.marks[text[at-1]] && !bytes.HasSuffix(text[:at], s.quote) {
		at--
	}
	starts := end == 0
	for at < end {
		size, _ := s.separatorAt(text, at)
		starts, at = size > 0, at+max(size, s.escapeAt(text, at), 1)
	}
	return starts
}

// lastRows finds up to so many rows at the end of a text of whole rows, and
// returns where they start. Blank lines do not count.
func (s *syntax) lastRows(text []byte, most int) (start, count int) {
	if most == 0 {
		return len(text), 0
	}
	for from, reach := len(text), 1<<10; ; reach *= 4 {
		from = s.resumeBefore(text, from-reach)
		var starts []int
		for rest := text[from:]; len(rest) > 0; {
			at := len(text) - len(rest)
			var fields [][]byte
			// Reading resumes inside a row, unless it is at the very start.
			fields, rest = s.split(rest)
			if !isBlankLine(fields) && (at > from || from == 0) {
				starts = append(starts, at)
			}
		}
		count = min(most, len(starts))
		if count == most || from == 0 {
			return append(starts, len(text))[len(starts)-count], count
		}
	}
}

func (s *syntax) isFilled(field []byte) bool {
	field = bytes.TrimSpace(field)
	return len(field) > 0 && (len(field) != 2*len(s.quote) || bytes.Count(field, s.quote) != 2)
}

func isBlankLine(fields [][]byte) bool {
	return len(fields) == 1 && len(bytes.TrimSpace(fields[0])) == 0
}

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
