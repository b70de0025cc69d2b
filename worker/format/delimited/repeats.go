package delimited

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/format/textfile"
)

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

// rulesOut is suspect's first test, by the row's first byte. It is small enough to be inlined.
func (f *repeatFinder) rulesOut(g *grid, row gridRow) bool {
	start := g.start(row)
	return f.field == 0 && start < len(g.text) && f.lengths[g.text[start]] == 0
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
	records := g.syntax.records(bytes.TrimPrefix(g.line(row), []byte(textfile.BOM)), true, 2*g.width, 1)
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
			worker.Hintf("split the file there, give %s to load only what follows, or give %s if the row is data",
				withSkipRows(b.line-1), keep))
	}
}
