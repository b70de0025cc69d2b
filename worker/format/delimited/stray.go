package delimited

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// A stray quote that opens a value swallows the rows up to the next quote. The
// result may be valid CSV, so only its lines tell it from a value of several lines.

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

func (s *syntax) isFilled(field []byte) bool {
	field = bytes.TrimSpace(field)
	return len(field) > 0 && (len(field) != 2*len(s.quote) || bytes.Count(field, s.quote) != 2)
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

func isBlankLine(fields [][]byte) bool {
	return len(fields) == 1 && len(bytes.TrimSpace(fields[0])) == 0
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
	const mostByChance = 8
	if !firstFits || !lastFits || 4*fitting < 3*all || likeness < 0 && all <= mostByChance || all == 2 && s.endsInWrappedText(own) {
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
	return isPunctuation(s.fieldEnds[0]) && len(row) == s.width && wraps && len(bytes.TrimSpace(first)) > len(s.quote)
}

func isPunctuation(delimiter string) bool { return delimiter == "," || delimiter == ";" }

// findSuspects lists the delimiters inside quotes that are not punctuation.
func (g *grid) findSuspects() {
	text, punctuates := g.text, isPunctuation(g.syntax.fieldEnds[0])
	for i := range g.masks {
		for hidden := g.masks[i].quotes; hidden != 0; hidden &= hidden - 1 {
			at := i*blockSize + bits.TrailingZeros64(hidden)
			if !punctuates || at+1 < len(text) && text[at+1] > ' ' {
				g.suspects = append(g.suspects, uint32(at))
			}
		}
	}
}

// passSuspects reports whether the next row has any.
func (g *grid) passSuspects(row gridRow) (found bool) {
	for ; g.passed < len(g.suspects) && g.suspects[g.passed] < row.end; g.passed++ {
		found = true
	}
	return found
}

// mayFit is a quick test, which spares most real values the others.
func (s rowShape) mayFit(line []byte) bool {
	return !s.simple || s.pads || bytes.Count(line, []byte(s.fieldEnds[0])) >= s.width-1
}

// hidesDelimiter reports whether a quoted value of several lines has a delimiter
// that is not punctuation, as a comma before a space is.
func (s *syntax) hidesDelimiter(row []byte) bool {
	for at := 0; at < len(row); {
		end, next, _ := s.field(row, at)
		if field := row[at:end]; s.quoteAt(field, 0) && bytes.Contains(field, s.lineEnd) {
			if slices.ContainsFunc(s.fieldEnds, func(delimiter string) bool { return separates(field, delimiter) }) {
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

// likeness compares a line with the row that holds it, where that has numbers or
// dates. Each that the line has too counts for it, and each word against it.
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
		worker.Option(properties.ReadQuote.Declaration, "none"), worker.Option(properties.ReadQuote.Declaration, o.quote))
	if o.mostlyQuoted {
		hint = worker.Hintf("remove a stray quote, or give %s if the value has several lines",
			worker.Option(properties.ReadQuote.Declaration, o.quote))
	}
	if o.seemsEscaped(row, o.quote) {
		hint = escapeHint()
	}
	reason := "a quote opens a value that swallows what looks like " + worker.Count(swallowed, "more row")
	return column.Fault{Reason: reason, Hint: hint, Swallowed: swallowed}
}
