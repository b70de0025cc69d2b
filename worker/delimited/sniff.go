package delimited

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/vqload/vqload/worker"
)

// record is a row at the start of a file.
type record struct {
	// start and next are where it and the row after it begin.
	start, next int
	// cells are the values, without quotes and spaces around them.
	cells []string
	// misquoted is true when text follows a closing quote, or none comes.
	misquoted, unclosed bool
	// tight is true when a bare value follows a delimiter other than the usual one.
	tight bool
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

// The most that sniffing reads, after the few rows that it always needs.
const (
	fewestRecords = 8
	mostRecords   = 100
	mostSniffed   = 32 << 10
)

// records reads the first complete rows of a head, without the blank ones.
func (s *syntax) records(head []byte, ended bool, mostCells, most int) (records []record) {
	for at := 0; at < len(head) && len(records) < most && (at < mostSniffed || len(records) < fewestRecords); {
		r, how := record{start: at}, endOfField
		for gap := len(s.fieldEnds[0]); how == endOfField; {
			var end int
			start := at
			end, at, how = s.field(head, start)
			// The field that the head cuts off may be huge, and is of no use.
			if len(r.cells) <= mostCells && (ended || at < len(head)) {
				r.add(s, head[start:end])
			}
			r.tight, gap = r.tight || end > start && !s.quoteAt(head, start) && gap != len(s.fieldEnds[0]), at-end
		}
		if !ended && (how != endOfRow || at == len(head)) {
			break
		}
		if r.next, r.unclosed = at, how == unclosed; !r.isBlank() {
			records = append(records, r)
		}
	}
	return records
}

func (r *record) add(s *syntax, field []byte) {
	field, ok := s.value(bytes.Clone(field))
	r.misquoted = r.misquoted || !ok
	r.cells = append(r.cells, string(bytes.TrimSpace(field)))
}

// isTyped reports whether a cell looks like a number, a date or a truth value.
func isTyped(cell string) bool {
	if cell == "" || len(cell) > 64 {
		return false
	}
	if strings.Trim(cell, "0123456789+-.,/: ") == "" {
		return strings.ContainsAny(cell, "0123456789")
	}
	text, how := dayFirst.respell(nil, []byte(cell))
	if how != respelt {
		text = []byte(cell)
	}
	shape := worker.ShapeOf(text)
	return shape.Kind != worker.Text && !shape.Special && !shape.CodeLike
}

// guess is how the start of a file reads in one syntax.
type guess struct {
	syntax  *syntax
	records []record
	// first is the record after any title, which is the header or the first row.
	first  int
	header bool
}

func (g *guess) width() int { return len(g.records[g.first].cells) }

// newGuess returns nil when the head has no complete row.
func (o *options) newGuess(s *syntax, head []byte, ended bool) *guess {
	g := &guess{syntax: s, records: s.records(head, ended, o.mostColumns+1, mostRecords)}
	if len(g.records) == 0 {
		return nil
	}
	if !o.skipGiven && (o.header || !o.headerGiven) {
		g.first = o.afterTitle(g.records)
	}
	g.header = o.header || g.first > 0 || !o.headerGiven && o.isHeader(g.records[0], g.records[1:])
	return g
}

// afterTitle finds a header below rows that are narrower than the table. To
// skip rows it wants proof: a name of the schema, a blank row, or a column of
// numbers or dates under a word.
func (o *options) afterTitle(records []record) int {
	width := usualWidth(records)
	for at, r := range records {
		// A spreadsheet pads a title to the width of the table.
		if len(r.cells) < width || r.filled() == 0 || r.filled() == 1 && width > 2 || at+1 < len(records) && isGroupRow(r, records[at+1]) {
			continue
		}
		if at == 0 || len(r.cells) != width {
			return 0
		}
		above := records[at-1]
		if o.declared != nil {
			if o.namesMatched(r.cells) > 0 {
				return at
			}
			return 0
		}
		words, typed := headerVotes(r, records[at+1:])
		apart := above.next < r.start || above.filled() == 0 || records[0].filled() == 1 && width > 2
		if typed == 0 && (words > 0 || apart) && r.filled() > above.filled() && !slices.ContainsFunc(records[:at], isData(width)) {
			return at
		}
		return 0
	}
	return 0
}

// isGroupRow is true of a row that names groups of the columns named below it.
func isGroupRow(r, below record) bool {
	// A header whose first name alone is blank belongs to a table with an index.
	gaps := slices.Contains(r.cells[1:], "")
	return gaps && len(below.cells) == len(r.cells) && areNames(below.cells) && (r.cells[0] != "" || 2*r.filled() <= len(r.cells))
}

func isData(width int) func(record) bool {
	return func(r record) bool { return len(r.cells) == width && r.filled() > 0 && isTyped(r.cells[0]) }
}

// usualWidth is the commonest number of cells, the larger where two are as common.
func usualWidth(records []record) (width int) {
	counts := map[int]int{}
	for _, r := range records[len(records)/2:] {
		n := len(r.cells)
		if counts[n]++; cmp.Or(cmp.Compare(counts[n], counts[width]), cmp.Compare(n, width)) > 0 {
			width = n
		}
	}
	return width
}

// headerVotes counts a row's words above typed columns, and its typed cells.
func headerVotes(r record, below []record) (words, typed int) {
	for at, cell := range r.cells {
		switch {
		case cell == "" || isYearInSeries(r.cells, at):
		case isTyped(cell):
			typed++
		case isTypedColumn(below, at):
			words++
		}
	}
	return words, typed
}

func isYearInSeries(cells []string, at int) bool {
	year, err := strconv.Atoi(cells[at])
	return err == nil && 1900 <= year && year <= 2100 && !isTyped(cells[0]) &&
		(cells[at-1] == strconv.Itoa(year-1) || at+1 < len(cells) && cells[at+1] == strconv.Itoa(year+1))
}

func isTypedColumn(records []record, at int) bool {
	balance := 0
	for _, r := range records[:min(len(records), fewestRecords)] {
		switch {
		case at >= len(r.cells) || r.cells[at] == "":
		case isTyped(r.cells[at]):
			balance++
		default:
			balance--
		}
	}
	return balance > 0
}

// isHeader leans to no where the signs are even, which loses no row.
func (o *options) isHeader(r record, below []record) bool {
	if o.declared == nil {
		words, typed := headerVotes(r, below)
		return r.filled() > 0 && (typed == 0 || words > typed)
	}
	matched := o.namesMatched(r.cells)
	if matched == 0 || 2*matched > len(o.declared) {
		// A bad first row looks like a header of other names, and must not vanish.
		return matched > 0
	}
	for at, column := range o.declared[:min(len(o.declared), len(r.cells))] {
		cell, kind := r.cells[at], column.Type.Kind
		if kind != worker.Text && kind != worker.Blob && (!areNames([]string{cell}) || o.nullsOf(column.Name).has([]byte(cell))) {
			return false
		}
	}
	return true
}

// areNames tells a header from a row whose values are missing or mistyped.
func areNames(cells []string) bool {
	for at, cell := range cells {
		first, _ := utf8.DecodeRuneInString(cell)
		missing := slices.Contains([]string{"null", "na", "n/a", "none", "nan", "nil", "unknown"}, strings.ToLower(cell))
		if !unicode.IsLetter(first) && first != '_' || missing || isTyped(cell) || slices.Contains(cells[:at], cell) {
			return false
		}
	}
	return true
}

func (o *options) namesMatched(cells []string) (n int) {
	for _, at := range matchNames(o.declared.Names(), cells) {
		if at >= 0 {
			n++
		}
	}
	return n
}

// score ranks a guess: by the declared width, by the share of rows that are as
// wide as the first, by the share of typed cells, then by width.
func (o *options) score(g *guess) []int {
	width, even, typed := g.width(), 0, 0
	table := g.records[g.first:]
	for at, r := range table {
		if len(r.cells) != width || r.misquoted {
			continue
		}
		even++
		for _, cell := range r.cells {
			if at < fewestRecords && isTyped(cell) {
				typed++
			}
		}
	}
	declared := 0
	if len(o.declared) == width {
		declared = 1
	}
	return []int{declared, min(width, 2), 10 * even / len(table), 100 * typed / width, width}
}

// sniffedDelimiters are in the order of preference, where the scores are equal.
var sniffedDelimiters = []string{",", "\t", ";", "|", "\x01"}

// bestGuess tries each delimiter. It returns nil when the head is too short.
func (o *options) bestGuess(head []byte, ended bool, delimiters, rowEnds []string) (best *guess) {
	var bestScore []int
	for _, delimiter := range delimiters {
		g := o.newGuess(o.syntax([]string{delimiter}, rowEnds), head, ended)
		if g == nil {
			if !ended {
				return nil
			}
			continue
		}
		if spaced := o.spacedGuess(g, head, ended); spaced != nil {
			g = spaced
		}
		if score := o.score(g); slices.Compare(score, bestScore) > 0 {
			best, bestScore = g, score
		}
	}
	return best
}

// spacedGuess takes a space as part of the delimiter, if one follows it
// throughout the header and the first rows.
func (o *options) spacedGuess(g *guess, head []byte, ended bool) *guess {
	delimiter, first := g.syntax.fieldEnds[0], g.records[g.first]
	if !bytes.Contains(head[first.start:first.next], []byte(delimiter+" ")) {
		return nil
	}
	spaced := o.newGuess(o.syntax([]string{delimiter + " ", delimiter}, g.syntax.rowEnds), head, ended)
	if spaced == nil || !spaced.header || slices.ContainsFunc(spaced.records[spaced.first:], func(r record) bool { return r.tight }) {
		return nil
	}
	return spaced
}

// sniffRowEnds takes a lone CR for a line end only where the first line ends so.
func sniffRowEnds(head []byte, quote string) []string {
	s := newSyntax(sniffedDelimiters, []string{"\r", "\r\n", "\n"}, quote)
	for at, how := 0, endOfField; how == endOfField; {
		var end int
		if end, at, how = s.field(head, at); how == endOfRow && string(head[end:at]) == "\r" {
			if bytes.HasPrefix(head[at:], []byte("\r\n")) {
				return []string{"\r\r\n", "\r\n", "\n"}
			}
			return s.rowEnds
		}
	}
	return lineEnds
}
