package delimited

import (
	"bytes"
	"slices"

	"github.com/vqload/vqload/worker/format/textfile"
)

// record is a row that is looked at to find the layout.
type record struct {
	// start and next are where it and the row after it begin.
	start, next int
	// cells are the values, without quotes and spaces around them.
	cells []string
	// misquoted is true when text follows a closing quote, or none comes.
	misquoted, unclosed bool
	// quoted is true when a value of one line stands in quotes.
	quoted bool
	// spaced counts the values that have a space between them and the delimiter.
	spaced int
}

func (r record) isBlank() bool { return len(r.cells) == 1 && r.cells[0] == "" }

func (r record) filled() (n int) {
	for _, cell := range r.cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// span is the number of cells up to the last that is filled.
func (r record) span() int {
	n := len(r.cells)
	for n > 0 && r.cells[n-1] == "" {
		n--
	}
	return n
}

func (r record) values() (n int) {
	for _, cell := range r.cells {
		if kindOf(cell).isValue() {
			n++
		}
	}
	return n
}

func (r record) hasValue() bool {
	return slices.ContainsFunc(r.cells, func(cell string) bool { return kindOf(cell).isValue() })
}

// The most that sniffing reads, after the few rows that it always needs.
const (
	fewestRecords = 8
	mostRecords   = 400
	mostSniffed   = 32 << 10
)

// records reads the first complete rows of a head, without the blank ones.
func (s *syntax) records(head []byte, ended bool, mostCells, most int) (records []record) {
	for at := 0; at < len(head) && len(records) < most && (at < mostSniffed || len(records) < fewestRecords); {
		const usualCells = 16
		r, how := record{start: at, cells: make([]string, 0, usualCells)}, endOfField
		// A file that was put below a title brings its byte order mark along.
		if bytes.HasPrefix(head[at:], []byte(textfile.BOM)) {
			at += len(textfile.BOM)
		}
		for how == endOfField {
			var end int
			start := at
			end, at, how = s.field(head, start)
			// The field that the head cuts off may be huge, and is of no use.
			if len(r.cells) <= mostCells && (ended || at < len(head)) {
				r.add(s, head[start:end])
			}
		}
		if !ended && (how != endOfRow || at == len(head)) {
			break
		}
		r.next, r.unclosed = at, how == unclosed
		if !r.isBlank() {
			records = append(records, r)
		}
	}
	return records
}

func (r *record) add(s *syntax, field []byte) {
	// Reading a value may rewrite it in place. Most have no mark that would.
	value := field
	if s.quoteAt(field, 0) || len(s.escape) > 0 {
		value = bytes.Clone(field)
	}
	value, ok := s.value(value)
	r.misquoted = r.misquoted || !ok
	r.quoted = r.quoted || ok && s.quoteAt(field, 0) && !bytes.Contains(field, s.lineEnd)
	if len(r.cells) > 0 && len(field) > 1 && field[0] == ' ' && field[1] != ' ' {
		r.spaced++
	}
	r.cells = append(r.cells, string(bytes.TrimSpace(value)))
}

func (r record) hasSpaced() bool { return r.spaced > 0 }

// isSentence is true of a line that starts with a word, and whose delimiters may all be its punctuation.
func (s *syntax) isSentence(r record) bool {
	return r.spaced > 0 && r.spaced == r.width()-1 && isPunctuation(s.fieldEnds[0]) && isWord(r.cells[0])
}

// usual is the commonest measure of the later rows, which no title reaches. It
// is the larger where two are as common.
func usual(records []record, measure func(record) int) (commonest int) {
	counts := map[int]int{}
	for _, r := range records[len(records)/2:] {
		n := measure(r)
		if r.filled() == 0 {
			continue
		}
		counts[n]++
		if counts[n] > counts[commonest] || counts[n] == counts[commonest] && n > commonest {
			commonest = n
		}
	}
	return commonest
}

func (r record) width() int { return len(r.cells) }
