package delimited

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// A quote that opens a value by mistake swallows the rows up to the next quote, and the
// result may be valid CSV. The checks here tell that from a real value of several lines, by
// whether the lines inside the value would be well-formed rows by themselves.

// rowShape is what makes a line a well-formed row.
type rowShape struct {
	*syntax
	width int
	pads  bool
}

func (o *options) rowShape(l *layout) rowShape { return rowShape{l.syntax, l.width, o.padRows} }

func (s rowShape) fits(fields [][]byte) bool {
	if len(fields) < s.width {
		return s.pads && len(fields) > 1
	}
	return !slices.ContainsFunc(fields[s.width:], s.isFilled)
}

// physicalEnd is what would end a row, were it not inside quotes.
func (s *syntax) physicalEnd() []byte {
	if slices.Contains(s.rowEnds, string(s.lineEnd)) {
		return s.lineEnd
	}
	return []byte(s.rowEnds[0])
}

// lines splits each line of a row that is not blank, as if it stood alone.
func (s *syntax) lines(row []byte, visit func(fields [][]byte)) {
	for line := range bytes.SplitSeq(row, s.physicalEnd()) {
		if fields, _ := s.split(bytes.Trim(line, "\r\n")); !isBlankLine(fields) {
			visit(fields)
		}
	}
}

// rowsWithin counts the further rows in one that is known to be broken. Where
// most of its lines are rows, the others are damaged rows.
func (s rowShape) rowsWithin(row []byte) int {
	_, further, _ := bytes.Cut(row, s.physicalEnd())
	all, fitting := 0, 0
	s.lines(further, func(fields [][]byte) {
		all++
		if s.fits(fields) {
			fitting++
		}
	})
	if 2*fitting > all {
		return all
	}
	return fitting
}

// swallowed counts the further rows in one that reads as well without its
// quotes as with them. It returns 0 for a real value of several lines.
func (s rowShape) swallowed(row []byte) int {
	first, _, multiline := bytes.Cut(row, s.lineEnd)
	if !multiline || !s.mayFit(first) || !s.mayFit(row[bytes.LastIndex(row, s.lineEnd):]) || !s.hidesDelimiter(row) {
		return 0
	}
	own, _ := s.split(row)
	var all, fitting, likeness int
	var firstFits, lastFits bool
	s.lines(row, func(fields [][]byte) {
		lastFits = s.fits(fields) && !slices.ContainsFunc(fields, s.hasDoubledQuote)
		if lastFits {
			fitting++
			likeness += s.likeness(own, fields)
		}
		firstFits = firstFits || all == 0 && lastFits
		all++
	})
	// A few lines may have the right number of delimiters by chance.
	const maxByChance = 8
	if !firstFits || !lastFits || 4*fitting < 3*all || likeness < 0 && all <= maxByChance || all == 2 && s.endsInWrappedText(own) {
		return 0
	}
	return all - 1
}

// hasDoubledQuote is true of a piece of text that a writer has prepared to stand between quotes.
func (s *syntax) hasDoubledQuote(field []byte) bool {
	return s.isFilled(field) && bytes.Contains(field, slices.Concat(s.quote, s.quote))
}

// endsInWrappedText is true of a row of CSV whose last value runs on to a second
// line. That is common, and two stray quotes that mimic it are not, unless they
// stand alone as ditto marks. Files with other delimiters are often not quoted at all.
func (s rowShape) endsInWrappedText(row [][]byte) bool {
	first, _, wraps := bytes.Cut(row[len(row)-1], s.lineEnd)
	return isPunctuation(s.delimiters[0]) && len(row) == s.width && wraps && len(bytes.TrimSpace(first)) > len(s.quote)
}

func isPunctuation(delimiter string) bool { return delimiter == "," || delimiter == ";" }

// findSuspects lists the delimiters inside quotes, except for punctuation such as a comma before a space.
func (x *fieldIndex) findSuspects() {
	text, punctuates := x.text, isPunctuation(x.syntax.delimiters[0])
	for i := range x.masks {
		for hidden := x.masks[i].quotes; hidden != 0; hidden &= hidden - 1 {
			at := i*blockSize + bits.TrailingZeros64(hidden)
			if !punctuates || at+1 < len(text) && text[at+1] > ' ' {
				x.suspects = append(x.suspects, uint32(at))
			}
		}
	}
}

// passSuspects moves past the suspects of the next row, and reports whether it has any.
func (x *fieldIndex) passSuspects(row indexedRow) (found bool) {
	for ; x.passed < len(x.suspects) && x.suspects[x.passed] < row.end; x.passed++ {
		found = true
	}
	return found
}

// mayFit counts delimiters, which is enough to clear most real values.
func (s rowShape) mayFit(line []byte) bool {
	return !s.simple || s.pads || bytes.Count(line, []byte(s.delimiters[0])) >= s.width-1
}

// hidesDelimiter reports whether a quoted value of several lines has a delimiter
// that is not punctuation, as a comma before a space is.
func (s *syntax) hidesDelimiter(row []byte) bool {
	for at := 0; at < len(row); {
		end, next, _ := s.field(row, at)
		if field := row[at:end]; s.quoteAt(field, 0) && bytes.Contains(field, s.lineEnd) {
			if slices.ContainsFunc(s.delimiters, func(delimiter string) bool { return separates(field, delimiter) }) {
				return true
			}
		}
		at = next
	}
	return false
}

func separates(text []byte, delimiter string) bool {
	for {
		_, after, found := bytes.Cut(text, []byte(delimiter))
		if !found || !isPunctuation(delimiter) || len(after) == 0 || after[0] > ' ' {
			return found
		}
		text = after
	}
}

// likeness compares a line with the row that holds it, in the fields where that has a number
// or a date. It adds a vote where the line has one too, and takes one off where it has a word.
func (s rowShape) likeness(row, line [][]byte) (votes int) {
	isTyped := func(field []byte) bool {
		const longestTyped = 64
		return len(field) <= longestTyped && column.ShapeOf(bytes.Trim(field, string(s.quote))).Kind != column.Text
	}
	for at := range min(len(row), len(line)) {
		switch {
		case !s.isFilled(line[at]) || !isTyped(row[at]) || &row[at][0] == &line[at][0]:
		case isTyped(line[at]):
			votes++
		default:
			votes--
		}
	}
	return votes
}

func (o *options) strayQuote(row []byte, swallowed int) column.Fault {
	hint := worker.Hintf("remove a stray quote, give %s if quotes are ordinary text, or give %s if the value has several lines",
		withQuote("none"), withQuote(o.quote))
	if o.mostlyQuoted {
		hint = worker.Hintf("remove a stray quote, or give %s if the value has several lines", withQuote(o.quote))
	}
	if o.seemsEscaped(row, o.quote) {
		hint = escapeHint()
	}
	reason := "a quote opens a value that swallows what looks like " + worker.Count(swallowed, "more row")
	return column.Fault{Reason: reason, Hint: hint, Swallowed: swallowed}
}
