package delimited

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/format/textfile"
)

// leadingWords returns the first records, if they have no value and rows with values follow.
func leadingWords(records []record) []record {
	count := slices.IndexFunc(records[:min(len(records), mostHeaderRows+1)], record.hasValue)
	if count < 0 || 2*count > len(records) {
		return nil
	}
	return records[:count]
}

// mayStartWithHeader is a quick look at the first few records, which spares most files a closer one.
func mayStartWithHeader(s *syntax, c *textfile.Text, mostCells int) bool {
	first := s.records(c.Head, c.Ended, mostCells, 1)
	if len(first) == 0 || first[0].hasValue() && first[0].cells[0] != "" {
		return false
	}
	records := s.records(c.Head, c.Ended, mostCells, mostHeaderRows+1)
	return slices.ContainsFunc(records, record.hasValue) || repeatsHeading(records[0], records[1:])
}

// repeatsHeading is true of a row that has one word, such as Response, in
// several columns, if no row below has that word at all.
func repeatsHeading(r record, below []record) bool {
	const fewestColumns = 3
	counts := map[string]int{}
	for _, cell := range r.cells {
		counts[cell]++
		if counts[cell] != fewestColumns || kindOf(cell) != wordCell {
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
	if len(records) > mostHeaderRows && repeatsHeading(records[0], records[1:]) {
		count = 1
	}
	if len(records) > 1 && namesGaps(names, records[0], records[1:]) {
		count = 1
	}
	count = max(count, labelledHeaderRows(records))
	leading := leadingWords(records)
	for at, r := range leading {
		below := profileOf(records[len(leading):], r)
		s := below.signsOf(r)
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
	labelled := slices.IndexFunc(records[:min(len(records), mostHeaderRows)], func(r record) bool { return !isWord(r.cells[0]) })
	if labelled < 2 {
		return 0
	}
	last := records[labelled-1]
	below := profileOf(records[labelled:], last)
	if s := below.signsOf(last); !below[0].isPure() || last.hasValue() || s.names < 2 || 2*s.names <= last.width() {
		return 0
	}
	return labelled + slices.IndexFunc(records[labelled:], func(r record) bool { return r.filled() > 0 })
}

func withSkipAfterHeader(rows int) worker.Hint {
	return worker.Option(properties.ReadSkipAfterHeader.Declaration, strconv.Itoa(rows))
}

// extraHeader describes the rows at the start of a file's data that look like more header.
func (g guess) extraHeader(count int, header bool) (extra nonRows) {
	if count == 0 {
		return extra
	}
	extra.end = g.records[count-1].next
	if !header {
		last := g.records[count-1]
		extra.reason = "the row looks like a header, but the source is read without one"
		extra.hint = worker.Hintf("give %s %s if every file has one there, or %s to load it as data",
			withSkipRows(g.lineOf(last)-1), withHeader(true), withHeader(false))
		return extra
	}
	extra.reason = fmt.Sprintf("the row (%s) looks like a second header row or a row of units", shownNames(g.records[0].cells))
	extra.hint = worker.Hintf("give %s to leave it out, %s to take the names from it, or %s to load it as data",
		withSkipAfterHeader(count), withSkipRows(g.lineOf(g.records[0])-1), withSkipAfterHeader(0))
	if count > 1 {
		extra.hint = worker.Hintf("give %s to leave out the %d rows below the header, or %s to load them as data",
			withSkipAfterHeader(count), count, withSkipAfterHeader(0))
	}
	return extra
}

// Advise implements infer.Adviser for a word that does not fit its declared type, in the first rows of a file.
func (b *batcher) Advise(row int, value []byte) worker.Hint {
	l := b.chunk.layout
	switch {
	case b.chunk.line != l.line:
	case b.source.table.header && b.at+b.grid.start(b.grid.rows[row]) < l.extra.end:
		return worker.Hintf("if this line is a second header row or a row of units, give %s", withSkipAfterHeader(l.extraRows))
	case row == 0 && b.at == 0 && !b.source.table.header && !b.source.options.headerGiven && areNames([]string{string(value)}):
		return worker.Hintf("if this line is a header, whose names are not the schema's, give %s", withHeader(true))
	}
	return worker.Hint{}
}
