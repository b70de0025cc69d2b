package delimited

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
)

// nonRowOptions say what becomes of lines that are as wide as rows, but belong
// to a header or a footer. Where the user has not said, such a line is a bad row.
type nonRowOptions struct {
	afterHeader                        int
	skipRepeats                        bool
	findExtra, findRepeats, findFooter bool
}

func nonRowOptionsOf(s *properties.Settings, staged bool) nonRowOptions {
	return nonRowOptions{
		afterHeader: properties.ReadSkipAfterHeader.Of(s), skipRepeats: properties.ReadSkipRepeatedHeaders.Of(s),
		findExtra:   !staged && !properties.ReadSkipAfterHeader.IsSet(s),
		findRepeats: !properties.ReadSkipRepeatedHeaders.IsSet(s) || properties.ReadSkipRepeatedHeaders.Of(s),
		findFooter:  !staged && !properties.ReadSkipLastRows.IsSet(s),
	}
}

// nonRows are some lines in turn that are no rows.
type nonRows struct {
	// start and end are positions in a chunk.
	start, end int
	reason     string
	hint       worker.Hint
}

// leadingWords returns the first records, if they have no value and rows with values follow.
func leadingWords(records []record) []record {
	count := slices.IndexFunc(records[:min(len(records), mostHeaderRows+1)], record.hasValue)
	if count < 0 || 2*count > len(records) {
		return nil
	}
	return records[:count]
}

// mayStartWithHeader is a quick look at the first few records, which spares most files a closer one.
func mayStartWithHeader(records []record) bool {
	return slices.IndexFunc(records, record.hasValue) > 0 || len(records) > 0 && repeatsHeading(records[0], records[1:])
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

// extraHeaderRows counts the first records that look like a second header or units.
func extraHeaderRows(names []string, records []record) (count int) {
	if len(records) > mostHeaderRows && repeatsHeading(records[0], records[1:]) {
		count = 1
	}
	leading := leadingWords(records)
	for at, r := range leading {
		below := profileOf(records[len(leading):], r)
		s := below.signsOf(r)
		spoils, fillsGap := false, false
		for i, cell := range r.cells {
			spoils = spoils || kindOf(cell) == wordCell && below[i].isPure() && !below[i].has(cell)
			fillsGap = fillsGap || cell != "" && i < len(names) && names[i] == ""
		}
		// A row of sub-headings leaves the key's heading blank.
		keyless := r.cells[0] == "" && r.filled() > 0 && below[0].isAlwaysFilled() && (fillsGap || 2*s.familiar < r.filled())
		switch {
		case spoils && s.familiar < s.names, keyless:
			count = at + 1
		case r.filled() > 0:
			return count
		}
	}
	return count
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
	option := properties.ReadSkipAfterHeader.Declaration
	extra.reason = fmt.Sprintf("the row (%s) looks like a second header row or a row of units", shownNames(g.records[0].cells))
	extra.hint = worker.Hintf("give %s to leave it out, %s to take the names from it, or %s to load it as data",
		worker.Option(option, strconv.Itoa(count)), withSkipRows(g.lineOf(g.records[0])-1), worker.Option(option, "0"))
	if count > 1 {
		extra.hint = worker.Hintf("give %s to leave out the %d rows below the header, or %s to load them as data",
			worker.Option(option, strconv.Itoa(count)), count, worker.Option(option, "0"))
	}
	return extra
}

// headerHint is the advice for a word that does not fit its declared type, in the first rows of a file.
func (b *batcher) headerHint(row int, value []byte) worker.Hint {
	l := b.chunk.layout
	switch {
	case b.chunk.line != l.line:
	case b.source.table.header && b.at+b.grid.start(b.grid.rows[row]) < l.extra.end:
		return worker.Hintf("if this line is a second header row or a row of units, give %s",
			worker.Option(properties.ReadSkipAfterHeader.Declaration, strconv.Itoa(l.extraRows)))
	case row == 0 && b.at == 0 && !b.source.table.header && !b.source.options.headerGiven && areNames([]string{string(value)}):
		return worker.Hintf("if this line is a header, whose names are not the schema's, give %s", withHeader(true))
	}
	return worker.Hint{}
}

// repeatFinder knows the rows that repeat a file's header by one of their fields.
type repeatFinder struct {
	// rows are the header and the rows that were skipped below it.
	rows  []record
	field int
	// texts are the ways to write what that field would hold. Lengths has a bit
	// for the length of each, by its first byte, which rules out most rows at once.
	texts   map[string]bool
	lengths [256]uint64
}

func newRepeatFinder(s *syntax, rows []record) *repeatFinder {
	f := &repeatFinder{rows: rows, texts: map[string]bool{}}
	f.field = max(slices.IndexFunc(rows[0].cells, func(name string) bool { return name != "" }), 0)
	for _, name := range rows[0].cells {
		quoted := string(s.appendQuoted(nil, name))
		for _, text := range []string{name, quoted, name + " ", " " + name, byteOrderMark + name, byteOrderMark + quoted} {
			if name != "" {
				f.texts[text] = true
				f.lengths[text[0]] |= 1 << (len(text) % 64)
			}
		}
	}
	return f
}

// suspect returns a row's cells if its field has one of the header's names.
func (f *repeatFinder) suspect(g *grid, row gridRow) (record, bool) {
	if f.field >= min(int(row.fields), g.width) {
		return record{}, false
	}
	text := g.field(row, f.field)
	if len(text) == 0 || f.lengths[text[0]]>>(len(text)%64)&1 == 0 || !f.texts[string(text)] {
		return record{}, false
	}
	return recordOf(g, row), true
}

func recordOf(g *grid, row gridRow) record {
	records := g.syntax.records(bytes.TrimPrefix(g.line(row), []byte(byteOrderMark)), true, 2*g.width, 1)
	if len(records) == 0 {
		return record{}
	}
	return records[0]
}

func sameCells(a, b record) bool { return slices.Equal(a.cells[:a.span()], b.cells[:b.span()]) }

// dropRepeatedHeaders takes the copies of the header out of the grid, where the user asks for that.
func (b *batcher) dropRepeatedHeaders() {
	g, f := &b.grid, b.chunk.layout.repeats
	if f == nil || !b.source.nonRows.skipRepeats || g.open {
		return
	}
	before := len(g.rows)
	g.rows = slices.DeleteFunc(g.rows, func(row gridRow) bool {
		r, suspected := f.suspect(g, row)
		if !suspected && len(f.rows) > 1 && f.isAsLongAsUnits(g.line(row)) {
			r, suspected = recordOf(g, row), true
		}
		return suspected && r.filled() > 0 && slices.ContainsFunc(f.rows, func(known record) bool { return sameCells(known, r) })
	})
	b.skipped.repeated += int64(before - len(g.rows))
}

// isAsLongAsUnits is true of a line that may be one of those skipped below the header.
func (f *repeatFinder) isAsLongAsUnits(line []byte) bool {
	const longestLineEnd = 3
	return slices.ContainsFunc(f.rows[1:], func(r record) bool {
		spare := r.next - r.start - len(line)
		return 0 <= spare && spare <= longestLineEnd
	})
}

// findNonRows sets aside the lines of the grid that are headers or footers.
func (b *batcher) findNonRows() {
	l := b.chunk.layout
	if l.rejects {
		return
	}
	if b.chunk.line == l.line && b.source.options.declared == nil {
		b.setAsideLines(l.extra)
	}
	if b.chunk.isLast && b.source.nonRows.findFooter && b.at+b.grid.size > len(b.chunk.text)-mostSniffed {
		b.setAsideLines(b.findFooter())
	}
	if l.repeats == nil {
		return
	}
	for at, row := range b.grid.rows {
		if r, suspected := l.repeats.suspect(&b.grid, row); suspected {
			b.judgeRepeat(at, r, l.repeats.rows[0])
		}
	}
}

func (b *batcher) judgeRepeat(row int, r, header record) {
	option := properties.ReadSkipRepeatedHeaders.Declaration
	keep := worker.Option(option, "false")
	matched := namesMatched(header.cells[:header.span()], r.cells)
	switch {
	case sameCells(r, header):
		b.setAsideNonRow(row, "the row repeats the header",
			worker.Hintf("give %s to leave such rows out, or %s to load them as data", worker.Option(option, "true"), keep))
	case !r.hasValue() && (matched > 1 && 2*matched > header.span() || r.span() > header.width()):
		// Finding the place also counts the lines up to it.
		b.Place(row)
		b.setAsideNonRow(row, fmt.Sprintf("the row (%s) looks like the header of another table", shownNames(r.cells)),
			worker.Hintf("split the file there, give %s to load only what follows, or give %s if the row is data", withSkipRows(b.line-1), keep))
	}
}

func (b *batcher) setAsideLines(lines nonRows) {
	if lines.end <= b.at {
		return
	}
	for at, row := range b.grid.rows {
		if start := b.at + b.grid.start(row); lines.start <= start && start < lines.end {
			b.setAsideNonRow(at, lines.reason, lines.hint)
		}
	}
}

// setAsideNonRow replaces any other fault of the row, since this one is the cause.
func (b *batcher) setAsideNonRow(row int, reason string, hint worker.Hint) {
	at := slices.IndexFunc(b.batch.Faults, func(f worker.Fault) bool { return f.Row == row })
	if at < 0 {
		b.setAside(row, worker.Fault{Reason: reason, Hint: hint})
	} else if fault := &b.batch.Faults[at]; fault.Swallowed == 0 {
		fault.Reason, fault.Hint = reason, hint
	}
}

const mostFooterRows = 12

// findFooter looks for totals and notes at the end of a file's last chunk.
func (b *batcher) findFooter() (footer nonRows) {
	s, text, width := b.grid.syntax, b.chunk.text, b.grid.width
	from, _ := s.lastRows(text, mostFooterRows+mostProfiled)
	if width == 1 || len(text)-from > mostSniffed {
		from, _ = s.lastRows(text, mostHeaderRows)
	}
	if len(text)-from > mostSniffed {
		return footer
	}
	records := s.records(text[from:], true, width+1, mostRecords)
	count := 0
	for at := len(records) - 1; at > 0; at-- {
		r := records[at]
		if r.filled() == 0 || r.width() == 1 && width > 1 {
			continue
		}
		what := footerKind(r, records[:at])
		if what == "" {
			break
		}
		count = len(records) - at
		footer = nonRows{start: from + r.start, end: len(text), reason: fmt.Sprintf("the row (%s) looks like %s", shownNames(r.cells), what)}
	}
	footer.hint = worker.Hintf("give %s to end the table above it, or %s to load it as data", b.skipLast(count), b.skipLast(0))
	return footer
}

var totalWords = []string{
	"total", "totals", "subtotal", "sum", "average", "mean", "summe", "gesamt", "gesamtsumme", "insgesamt", "totale", "totaal", "totalt",
	"totaux", "somme", "suma", "summa", "razem", "celkem", "yhteensä", "toplam", "итого", "всего", "合計", "合计", "总计", "합계",
}

// footerKind names what one of a file's last rows looks like, or returns nothing for a row of data.
func footerKind(r record, above []record) string {
	isWord := func(k cellKind) bool { return k == wordCell }
	previous := above[len(above)-1]
	apart := previous.next < r.start || previous.filled() == 0
	at := slices.IndexFunc(r.cells, func(cell string) bool { return kindOf(cell) == wordCell })
	labelled := at >= 0 && isTotalLabel(r.cells[at])
	if r.count(isWord) > 1 || !labelled && r.filled() == r.width() {
		return ""
	}
	// Other notes above this one say nothing about the columns.
	rows := slices.DeleteFunc(slices.Clone(above), func(r record) bool { return r.filled() < min(2, r.width()) })
	p := profileOf(rows, r)
	switch {
	case labelled && r.hasValue() && !p[at].has(r.cells[at]):
		return "a totals row"
	case r.hasValue() && r.cells[0] == "" && at < 0 && p[0].isAlwaysFilled() && (apart || addsUp(r, rows)):
		return "a totals row"
	case r.hasValue() && at == 0 && p[0].isPure() && addsUp(r, rows):
		return "a totals row"
	case r.filled() > 1 || at < 0 || at > 0 && !apart || r.width() == 1:
		return ""
	}
	othersFilled := slices.ContainsFunc(p[at+1:], func(c columnProfile) bool { return c.values+len(c.words) > 3*c.blanks })
	prose := isProse(r.cells[at])
	if p[at].values > len(p[at].words) || prose && (apart || othersFilled) || apart && othersFilled && !p.admits(r) {
		return "a note below the table"
	}
	return ""
}

func isTotalLabel(cell string) bool {
	words := strings.Fields(strings.ToLower(strings.Trim(cell, ":*()=")))
	return len(words) > 0 && (slices.Contains(totalWords, words[0]) || slices.Contains(totalWords, words[len(words)-1]))
}

func isProse(cell string) bool {
	const mostWordsInAName = 5
	return strings.Contains(cell, ": ") || strings.HasPrefix(cell, "*") || len(strings.Fields(cell)) > mostWordsInAName
}

// addsUp reports whether one of a row's numbers is the sum of several above it.
func addsUp(r record, above []record) bool {
	for at, cell := range r.cells {
		total, err := strconv.ParseFloat(cell, 64)
		if err != nil || total == 0 {
			continue
		}
		sum, terms := 0.0, 0
		for _, other := range above {
			if at >= other.width() {
				continue
			}
			if term, err := strconv.ParseFloat(other.cells[at], 64); err == nil && term != 0 {
				sum, terms = sum+term, terms+1
			}
		}
		const rounding = 0.005
		if terms > 1 && max(sum-total, total-sum) < rounding {
			return true
		}
	}
	return false
}
