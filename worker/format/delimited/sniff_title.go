package delimited

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/worker"
)

const (
	// maxTitleLines does not count the lines that are marked as notes.
	maxTitleLines = 10
	// maxHeaderRows counts the rows of names, groups and units together.
	maxHeaderRows = 4
)

// headerFinder tells the title, the header and the rows of a preview apart.
type headerFinder struct{ preview }

// findStart returns the index of the record that is the header or the first row.
// Whatever stands above it is a title.
func (h headerFinder) findStart() (int, error) {
	if h.skipGiven || h.headerGiven && !h.header {
		return 0, nil
	}
	// Padded headings and rows of only a key say nothing of the table's width.
	body := slices.DeleteFunc(slices.Clone(h.records), func(r record) bool { return r.width() > 1 && r.filled() == 1 })
	span := usual(body, record.span)
	wide := slices.IndexFunc(h.records, func(r record) bool {
		return r.width() >= span && r.filled() >= min(max(span, 1), 2)
	})
	if wide < 0 {
		return 0, nil
	}
	at, proven := h.findNames(wide)
	switch {
	case at == 0:
		return 0, nil
	case proven:
		return at, h.checkTitle(at)
	case h.declared != nil:
		return 0, nil
	case h.seemsHeader(wide) && h.isTitle(wide):
		return wide, nil
	}
	return 0, h.checkNarrowStart(wide, span)
}

// findNames looks from a record down to the first row of values, for the one
// that most clearly names the columns.
func (h headerFinder) findNames(from int) (at int, proven bool) {
	at, most := from, 0
	for i := from; i < min(len(h.records), from+maxHeaderRows); i++ {
		r := h.records[i]
		if h.declared != nil {
			if h.hasDeclaredNames(r) {
				return i, true
			}
			if r.hasValue() && r.filled() == r.width() {
				break
			}
			continue
		}
		s := profileOf(h.records[i+1:], r).compare(r)
		if s.values > s.names {
			break
		}
		// A later row must be better in both ways: a row of units is no header.
		names := s.names + s.periods
		better := names > most && r.filled() > h.records[at].filled()
		if s.proveHeader() && (i == from || better || isNote(h.records[at], r)) {
			at, most = i, names
		}
	}
	return at, most > 0
}

// seemsHeader is true of a row of words, above words, that has something
// besides its place to say that it is a header.
func (h headerFinder) seemsHeader(at int) bool {
	r := h.records[at]
	s := profileOf(h.records[at+1:], r).compare(r)
	verdict, _ := h.judge(at)
	// One column of addresses splits like a table with spaces after its commas.
	table := r.width() > 2 && len(h.syntax.delimiters) == 1
	return verdict == isHeader && (s.strange > 0 || table || h.isSetApart(at))
}

// isSetApart reports whether a blank line or an empty row stands above a record.
func (h headerFinder) isSetApart(at int) bool {
	above := h.records[at-1]
	return above.next < h.records[at].start || above.filled() == 0
}

// checkNarrowStart refuses first lines that are narrower than the table below
// them, where that has no clear header.
func (h headerFinder) checkNarrowStart(wide, span int) error {
	first, r := h.records[slices.IndexFunc(h.records, func(r record) bool { return r.filled() > 0 })], h.records[wide]
	lone := first.filled() == 1 && r.filled() > 1 && !isIndexed(first) && !first.hasValue() && !h.headerGiven
	short := first.width() < span && (first.width() == 1 || len(h.records)-wide > 2)
	if !lone && !short {
		return nil
	}
	hint := worker.Hintf("give %s if the table starts at line %d", withSkipRows(h.lineOf(r)-1), h.lineOf(r))
	switch unused := h.unusedDelimiter(); {
	case lone && !short:
		hint = worker.Hintf("%s, %s if this line is a row, or %s if it is the header", hint, withHeader(false), withHeader(true))
	case first.width() == 1 && unused != "":
		hint = worker.Hintf("%s, or %s if the file has one column", hint, withDelimiter(unused))
	default:
		hint = worker.Hintf("if it is the header, add the names that it lacks; otherwise %s", hint)
	}
	return h.ambiguous(first, fmt.Sprintf("the line fills %s, but line %d fills %d, and does not clearly name the columns",
		worker.Count(first.filled(), "field"), h.lineOf(r), r.filled()), hint)
}

// mayStartWithSentence is true of a first line such as "Staff list, March", if no other
// has a space after a delimiter and the next could be the header.
func (h headerFinder) mayStartWithSentence() bool {
	if h.skipGiven || h.headerGiven && !h.header || h.declared != nil || len(h.records) < 2 || !h.syntax.isSentence(h.records[0]) {
		return false
	}
	next := h.records[1]
	if verdict, _ := h.judge(1); verdict == isData || slices.ContainsFunc(h.records[1:], record.hasSpaced) {
		return false
	}
	s := profileOf(h.records[2:], next).compare(next)
	return s.proveHeader() || !next.hasValue() && (next.width() == 2 || s.strange > 0)
}

func (h headerFinder) sentenceDoubt() error {
	first := h.records[0]
	cause := fmt.Sprintf("the line (%s) may be a title, since no other has a space after the delimiter", showCells(first.cells))
	return h.ambiguous(first, cause, worker.Hintf("give %s if it is, or %s if the table starts with it",
		withSkipRows(h.lineOf(h.records[1])-1), withSkipRows(h.lineOf(first)-1)))
}

func (h headerFinder) unusedDelimiter() string {
	for _, delimiter := range sniffedDelimiters {
		if !bytes.Contains(h.head, []byte(delimiter)) {
			return delimiter
		}
	}
	return ""
}

// checkTitle refuses the lines above a header, unless they are a title.
func (h headerFinder) checkTitle(at int) error {
	if h.isTitle(at) {
		return nil
	}
	first, header := h.records[0], h.records[at]
	line := h.lineOf(header)
	keep := worker.Hintf("%s if the table starts at line %d", withSkipRows(h.lineOf(first)-1), h.lineOf(first))
	if first.width() < header.span() {
		keep = worker.Hintf("split the file if it holds two tables")
	}
	cause := fmt.Sprintf("the line (%s) looks like the header, but the %s above it may hold rows or more of the header",
		showCells(header.cells), worker.Count(line-h.layout.line, "line"))
	return h.ambiguous(header, cause, worker.Hintf("give %s to leave out what is above it, or %s", withSkipRows(line-1), keep))
}

// isTitle reports whether the lines above a header cannot be rows, either of
// its table or of one of their own.
func (h headerFinder) isTitle(headerAt int) bool {
	below := profileOf(h.records[headerAt+1:], h.records[headerAt])
	plain := 0
	for i, r := range h.records[:headerAt] {
		if r.filled() == 0 || isNote(r, h.records[headerAt]) {
			continue
		}
		plain++
		if plain > maxTitleLines || !h.isTitleLine(i, headerAt, below) || i > 0 && areRows(h.records[i-1], r) {
			return false
		}
	}
	return true
}

// isComment is true of a line that is marked as no row.
func isComment(r record) bool {
	first := r.cells[0]
	return first == "#" || strings.HasPrefix(first, "# ") || strings.HasPrefix(first, "##") || strings.HasSuffix(first, ":")
}

// isNote is true of a marked line, unless it may be the real header, as "# x, y" is.
func isNote(r, header record) bool {
	return isComment(r) && (r.filled() != header.filled() || strings.Contains(r.cells[0], ":"))
}

// isTitleLine judges one line above the header.
func (h headerFinder) isTitleLine(i, headerAt int, below profile) bool {
	r, header := h.records[i], h.records[headerAt]
	apart := h.isSetApart(headerAt)
	lead := r.cells[slices.IndexFunc(r.cells, func(cell string) bool { return cell != "" })]
	switch {
	case i+1 < headerAt && slices.Contains(header.cells, lead):
		// This is the header of an earlier table.
		return false
	case r.width() == 1 && !h.padRows:
		return true
	case r.width() > 1 && kindOf(r.cells[0]).isValue() && below[0].isTyped(), r.filled() >= header.filled():
		return false
	case r.filled() == 1:
		return apart || !isIndexed(r) && (!below.admits(r) || h.isPhraseAbove(lead, headerAt, below))
	case r.width() < header.span():
		prose := strings.Contains(string(h.head[r.start:r.next]), h.delimiter()+" ") && len(h.syntax.delimiters) == 1
		return (apart || prose) && !below.admits(r)
	}
	// What is left names groups of columns, if the header can do without it.
	names := header.cells[:header.span()]
	return !below.admits(r) && !r.hasValue() && areNames(names) && (h.declared != nil || below.compare(header).names > 1)
}

// isIndexed is true of a header that names the second of two columns only, as that of a series does.
func isIndexed(r record) bool { return r.width() == 2 && r.cells[0] == "" }

// isPhraseAbove is true of several words above a table whose rows are never so
// empty, if it has a clear header or its first column has single words.
func (h headerFinder) isPhraseAbove(text string, headerAt int, below profile) bool {
	isPhrase := func(text string) bool { return strings.Contains(text, " ") }
	if !isPhrase(text) || !slices.ContainsFunc(below[1:], func(c columnProfile) bool { return c.isAlwaysFilled() }) {
		return false
	}
	header := h.records[headerAt]
	proven := below.compare(header).proveHeader() && areDistinct(header.cells[:header.span()])
	return proven || !slices.ContainsFunc(below[0].words, isPhrase)
}

// areRows reports whether two consecutive lines look like a table of their own.
func areRows(above, r record) bool {
	switch {
	case above.next < r.start || above.span() != r.span() || isComment(above):
		return false
	case r.span() == 1:
		return above.hasValue() && r.hasValue()
	}
	sameKind := func(a, b string) bool { return kindOf(a) == kindOf(b) }
	return r.filled() > 1 && (!above.hasValue() || slices.EqualFunc(above.cells, r.cells, sameKind))
}
