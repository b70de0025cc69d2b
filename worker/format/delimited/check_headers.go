package delimited

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/textfile"
)

// nonData are consecutive lines that are as wide as rows, but belong to a header or a footer.
type nonData struct {
	// start and end are positions in a chunk.
	start, end int
	reason     string
	hint       worker.Hint
}

// rejectNonData sets aside the indexed lines that are headers or footers.
func (c *rowChecker) rejectNonData() {
	l := c.chunk.layout
	if l.rejects {
		return
	}
	if c.chunk.line == l.line && c.source.options.declared == nil {
		c.rejectLines(l.extra)
	}
	if c.chunk.isLast && c.source.nonData.findFooter && c.at+c.index.size > len(c.chunk.text)-maxSniffed {
		c.rejectLines(c.findFooter())
	}
	if l.repeats == nil {
		return
	}
	for at, row := range c.index.rows {
		if l.repeats.rulesOut(&c.index, row) {
			continue
		}
		if r, suspected := l.repeats.suspect(&c.index, row); suspected {
			c.judgeRepeat(at, r, l.repeats.rows[0])
		}
	}
}

func (c *rowChecker) rejectLines(lines nonData) {
	if lines.end <= c.at {
		return
	}
	for at, row := range c.index.rows {
		if start := c.at + c.index.start(row); lines.start <= start && start < lines.end {
			c.rejectLine(at, lines.reason, lines.hint)
		}
	}
}

// rejectLine replaces any other fault of the row, since this one is the cause.
func (c *rowChecker) rejectLine(row int, reason string, hint worker.Hint) {
	at := slices.IndexFunc(c.batch.Faults, func(f column.Fault) bool { return f.Row == row })
	if at < 0 {
		c.reject(row, column.Fault{Reason: reason, Hint: hint})
	} else if fault := &c.batch.Faults[at]; fault.Swallowed == 0 {
		fault.Reason, fault.Hint = reason, hint
	}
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
		for _, text := range []string{name, quoted, name + " ", " " + name, textfile.BOM + name, textfile.BOM + quoted} {
			if name != "" {
				f.texts[text] = true
				f.lengths[text[0]] |= 1 << (len(text) % 64)
			}
		}
	}
	return f
}

// rulesOut is a quick test before suspect, by the row's first byte. It is small enough to be inlined.
func (f *repeatFinder) rulesOut(index *fieldIndex, row indexedRow) bool {
	start := index.start(row)
	return f.field == 0 && start < len(index.text) && f.lengths[index.text[start]] == 0
}

// suspect returns a row's cells if its field has one of the header's names.
func (f *repeatFinder) suspect(index *fieldIndex, row indexedRow) (record, bool) {
	if f.field >= min(int(row.fields), index.width) {
		return record{}, false
	}
	text := index.field(row, f.field)
	if len(text) == 0 || f.lengths[text[0]]>>(len(text)%64)&1 == 0 || !f.texts[string(text)] {
		return record{}, false
	}
	return recordOf(index, row), true
}

func recordOf(index *fieldIndex, row indexedRow) record {
	records := index.syntax.records(bytes.TrimPrefix(index.line(row), []byte(textfile.BOM)), true, 2*index.width, 1)
	if len(records) == 0 {
		return record{}
	}
	return records[0]
}

func sameCells(a, b record) bool { return slices.Equal(a.cells[:a.span()], b.cells[:b.span()]) }

// dropRepeatedHeaders takes the copies of the header out of the index, where the user asks for that.
func (c *rowChecker) dropRepeatedHeaders() {
	index, f := &c.index, c.chunk.layout.repeats
	if f == nil || !c.source.nonData.skipRepeats || index.open {
		return
	}
	before := len(index.rows)
	index.rows = slices.DeleteFunc(index.rows, func(row indexedRow) bool {
		r, suspected := f.suspect(index, row)
		if !suspected && len(f.rows) > 1 && f.isAsLongAsUnits(index.line(row)) {
			r, suspected = recordOf(index, row), true
		}
		return suspected && r.filled() > 0 && slices.ContainsFunc(f.rows, func(known record) bool { return sameCells(known, r) })
	})
	c.skipped.repeated += int64(before - len(index.rows))
}

// isAsLongAsUnits is true of a line that may be one of those skipped below the header.
func (f *repeatFinder) isAsLongAsUnits(line []byte) bool {
	const longestLineEnd = 3
	return slices.ContainsFunc(f.rows[1:], func(r record) bool {
		spare := r.next - r.start - len(line)
		return 0 <= spare && spare <= longestLineEnd
	})
}

func (c *rowChecker) judgeRepeat(row int, r, header record) {
	option := properties.ReadSkipRepeatedHeaders.Declaration
	keep := worker.Option(option, "false")
	matched := namesMatched(header.cells[:header.span()], r.cells)
	switch {
	case sameCells(r, header):
		c.rejectLine(row, "the row repeats the header",
			worker.Hintf("give %s to leave such rows out, or %s to load them as data", worker.Option(option, "true"), keep))
	case !r.hasValue() && (matched > 1 && 2*matched > header.span() || r.span() > header.width()):
		// Finding the place also counts the lines up to it.
		c.Place(row)
		c.rejectLine(row, fmt.Sprintf("the row (%s) looks like the header of another table", showCells(r.cells)),
			worker.Hintf("split the file there, give %s to load only what follows, or give %s if the row is data",
				withSkipRows(c.line-1), keep))
	}
}
