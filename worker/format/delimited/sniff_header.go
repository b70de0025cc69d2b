package delimited

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/textfile"
)

// verdict is what the first row of a table is.
type verdict uint8

const (
	isData verdict = iota
	isHeader
	inDoubt
)

// proveHeader is true of words above numbers or dates, and of years or dates above other values.
func (s headerSigns) proveHeader() bool {
	if s.names == 1 && s.familiar > 1 {
		return false
	}
	return s.names > s.values || s.values == 0 && s.periods > 1 || s.countsYears && s.periods > 2*s.values+1
}

// partFile matches the files of Hive, Sqoop, Spark and other bulk exports, which have no header unless told to.
var partFile = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\d{6}_\d+|part-([mr]-)?\d+(\.|$)|part-.*-c\d{3}\.)|\.dat$`)
})

// judge says whether a record is the header, and why if that is in doubt.
func (h headerFinder) judge(at int) (_ verdict, why string) {
	r, rows := h.records[at], h.records[at+1:]
	if r.filled() == 0 {
		return isData, ""
	}
	below := profileOf(rows, r)
	s := below.compare(r)
	if h.declared != nil {
		return h.judgeDeclared(r, s)
	}
	// A name such as state stands out above Ohio and Utah.
	lead := r.cells[0]
	oddName := kindOf(lead) == wordCell && styleOf(lead) == lowerCase && len(below[0].words) > 1 && !below[0].admits(lead)
	countsOtherwise := func(row record) bool { return consecutiveYears(row) != consecutiveYears(r) }
	switch {
	case s.proveHeader(), oddName && s.periods > 0 && s.values == 0 && len(rows) >= minRecords:
		return isHeader, ""
	case s.names > 0:
		return inDoubt, "has words above numbers or dates, but also values like those below it"
	case s.labels > 0 && s.values == 0 && areDistinct(r.cells), s.values > 0 && (oddName || numbersColumns(r, rows)):
		return inDoubt, "has numbers or dates, but is unlike the rows below it"
	case s.countsYears && (len(rows) == 0 || slices.ContainsFunc(rows, countsOtherwise)):
		return inDoubt, "has years in turn, but the values below it could be years too"
	case s.values+s.labels > 0:
		return isData, ""
	case s.familiar+s.gaps > 0 && s.familiar+s.gaps >= s.strange:
		return inDoubt, "is shaped like the rows below it"
	case s.strange == 0 && (h.delimiter() == "\x01" || partFile().MatchString(path.Base(h.layout.file.Path))):
		return inDoubt, "starts a kind of file that usually has no header"
	}
	return isHeader, ""
}

// judgeDeclared goes by the schema's names. A bad first row looks like a header
// of other names, and must not vanish. It is a bad row, unless it fits.
func (h headerFinder) judgeDeclared(r record, s headerSigns) (_ verdict, why string) {
	if h.hasDeclaredNames(r) {
		return isHeader, ""
	}
	typed := func(c column.Column) bool { return !holdsAnything(c) }
	if s.proveHeader() && !slices.ContainsFunc(h.declared, typed) {
		return inDoubt, "has words above numbers or dates, but none of the schema's names"
	}
	return isData, ""
}

func holdsAnything(c column.Column) bool {
	return c.Type.Kind == column.Text || c.Type.Kind == column.Blob
}

// hasDeclaredNames is true of a row with most of the schema's names, or with some and no value.
func (o *options) hasDeclaredNames(r record) bool {
	matched := namesMatched(o.declared.Names(), r.cells)
	if matched == 0 || 2*matched > len(o.declared) {
		return matched > 0
	}
	for at, col := range o.declared[:min(len(o.declared), len(r.cells))] {
		cell := r.cells[at]
		if !holdsAnything(col) && (!areNames([]string{cell}) || o.values.NullsOf(col.Name).Has([]byte(cell))) {
			return false
		}
	}
	return true
}

// numbersColumns is true of a row such as item,1,2,3 above rows that do not count up.
func numbersColumns(r record, below []record) bool {
	countsUp := func(r record) bool {
		const fewest = 3
		numbers := r.cells[1:max(r.span(), 1)]
		if len(numbers) < fewest {
			return false
		}
		first, err := strconv.Atoi(numbers[0])
		for at, cell := range numbers {
			if err != nil || cell != strconv.Itoa(first+at) {
				return false
			}
		}
		return true
	}
	return len(below) > 0 && countsUp(r) && !countsUp(below[0])
}

// areNames tells a header from a row whose values are missing or mistyped.
func areNames(cells []string) bool {
	for _, cell := range cells {
		first, _ := utf8.DecodeRuneInString(cell)
		if !unicode.IsLetter(first) && first != '_' || kindOf(cell) != wordCell {
			return false
		}
	}
	return areDistinct(cells)
}

func areDistinct(cells []string) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(cells)))) == len(cells)
}

func (h headerFinder) headerDoubt(r record, why string) error {
	hint := worker.Hintf("give %s if it names the columns, or %s if it is data", withHeader(true), withHeader(false))
	if more := labelledHeaderRows(h.records[1:]); more > 0 {
		hint = worker.Hintf("give %s %s if the header has %d rows, or %s if they are data",
			withHeader(true), withSkipAfterHeader(more), more+1, withHeader(false))
	}
	return h.ambiguous(r, fmt.Sprintf("the first row (%s) %s", showCells(r.cells), why), hint)
}

// leadingWords returns the first records, if they have no value and rows with values follow.
func leadingWords(records []record) []record {
	count := slices.IndexFunc(records[:min(len(records), maxHeaderRows+1)], record.hasValue)
	if count < 0 || 2*count > len(records) {
		return nil
	}
	return records[:count]
}

// mayStartWithHeader is a quick look at the first few records, which spares most files a closer one.
func mayStartWithHeader(s *syntax, in *textfile.Text, maxCells int) bool {
	first := s.records(in.Head, in.Ended, maxCells, 1)
	if len(first) == 0 || first[0].hasValue() && first[0].cells[0] != "" {
		return false
	}
	records := s.records(in.Head, in.Ended, maxCells, maxHeaderRows+1)
	return slices.ContainsFunc(records, record.hasValue) || repeatsHeading(records[0], records[1:])
}

// repeatsHeading is true of a row that has one word, such as Response, in
// several columns, if no row below has that word at all.
func repeatsHeading(r record, below []record) bool {
	const minColumns = 3
	counts := map[string]int{}
	for _, cell := range r.cells {
		counts[cell]++
		if counts[cell] != minColumns || kindOf(cell) != wordCell {
			continue
		}
		if !slices.ContainsFunc(below, func(other record) bool { return slices.Contains(other.cells, cell) }) {
			return !r.hasValue()
		}
	}
	return false
}

// namesGaps is true of a row that has no key, but has a cell below each name that the header leaves blank.
func namesGaps(names []string, r record, below []record) bool {
	gaps := 0
	for at, name := range names[:min(len(names), r.span())] {
		if name == "" && r.cells[at] == "" {
			return false
		}
		if name == "" {
			gaps++
		}
	}
	return gaps > 0 && r.cells[0] == "" && profileOf(below, r)[0].isAlwaysFilled()
}

// extraHeaderRows counts the first records that look like a second header or units.
func extraHeaderRows(names []string, records []record) (count int) {
	if len(records) > maxHeaderRows && repeatsHeading(records[0], records[1:]) {
		count = 1
	}
	if len(records) > 1 && namesGaps(names, records[0], records[1:]) {
		count = 1
	}
	count = max(count, labelledHeaderRows(records))
	leading := leadingWords(records)
	for at, r := range leading {
		below := profileOf(records[len(leading):], r)
		s := below.compare(r)
		spoils := false
		for i, cell := range r.cells {
			spoils = spoils || kindOf(cell) == wordCell && below[i].isPure() && !below[i].has(cell)
		}
		// A row of sub-headings leaves the key's heading blank.
		keyless := r.cells[0] == "" && r.filled() > 0 && below[0].isAlwaysFilled() && 2*s.familiar < r.filled()
		switch {
		case spoils && s.familiar < s.names, keyless:
			count = max(count, at+1)
		case r.filled() > 0:
			return count
		}
	}
	return count
}

// labelledHeaderRows counts the first records if each has a label above a column of
// values, and the last has mostly words above values. Empty rows below them count too.
func labelledHeaderRows(records []record) (count int) {
	labelled := slices.IndexFunc(records[:min(len(records), maxHeaderRows)], func(r record) bool { return !isWord(r.cells[0]) })
	if labelled < 2 {
		return 0
	}
	last := records[labelled-1]
	below := profileOf(records[labelled:], last)
	if s := below.compare(last); !below[0].isPure() || last.hasValue() || s.names < 2 || 2*s.names <= last.width() {
		return 0
	}
	return labelled + slices.IndexFunc(records[labelled:], func(r record) bool { return r.filled() > 0 })
}

// extraHeader describes the rows at the start of a file's data that look like more header.
func (h headerFinder) extraHeader(count int, header bool) (extra nonData) {
	if count == 0 {
		return extra
	}
	extra.end = h.records[count-1].next
	if !header {
		last := h.records[count-1]
		extra.reason = "the row looks like a header, but the source is read without one"
		extra.hint = worker.Hintf("give %s %s if every file has one there, or %s to load it as data",
			withSkipRows(h.lineOf(last)-1), withHeader(true), withHeader(false))
		return extra
	}
	extra.reason = fmt.Sprintf("the row (%s) looks like a second header row or a row of units", showCells(h.records[0].cells))
	extra.hint = worker.Hintf("give %s to leave it out, %s to take the names from it, or %s to load it as data",
		withSkipAfterHeader(count), withSkipRows(h.lineOf(h.records[0])-1), withSkipAfterHeader(0))
	if count > 1 {
		extra.hint = worker.Hintf("give %s to leave out the %d rows below the header, or %s to load them as data",
			withSkipAfterHeader(count), count, withSkipAfterHeader(0))
	}
	return extra
}

// Advise implements infer.Adviser for a word that does not fit its declared type, in the first rows of a file.
func (c *cursor) Advise(row int, value []byte) worker.Hint {
	l := c.chunk.layout
	switch {
	case c.chunk.line != l.line:
	case c.source.table.header && c.at+c.index.start(c.index.rows[row]) < l.extra.end:
		return worker.Hintf("if this line is a second header row or a row of units, give %s", withSkipAfterHeader(l.extraRows))
	case row == 0 && c.at == 0 && !c.source.table.header && !c.source.options.headerGiven && areNames([]string{string(value)}):
		return worker.Hintf("if this line is a header, whose names are not the schema's, give %s", withHeader(true))
	}
	return worker.Hint{}
}
