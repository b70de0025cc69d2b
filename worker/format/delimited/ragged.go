package delimited

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// rowHabits is what the first rows of a file show of how its rows end.
type rowHabits struct {
	// fields is the commonest count among the rows that are not short.
	fields int
	// endsEmpty is true when such a row has a value, but none in the last column.
	endsEmpty bool
}

func (s rowShape) habitsOf(head []byte, isWhole bool) rowHabits {
	rows, endsEmpty := map[int]int{}, map[int]bool{}
	usual := s.width
	for len(head) > 0 {
		var fields [][]byte
		fields, head = s.split(head)
		count := len(fields)
		if count < s.width || isBlankLine(fields) || len(head) == 0 && !isWhole {
			continue
		}
		rows[count]++
		endsEmpty[count] = endsEmpty[count] || !s.isFilled(fields[s.width-1]) && slices.ContainsFunc(fields, s.isFilled)
		if rows[count] > rows[usual] || rows[count] == rows[usual] && count < usual {
			usual = count
		}
	}
	return rowHabits{usual, endsEmpty[usual]}
}

// paddedRow is a row of the batch that had only so many fields.
type paddedRow struct{ row, fields int }

// evenOut pads a short row if that was asked for, and takes empty surplus fields off a long one.
func (b *batcher) evenOut(row gridRow) gridRow {
	g, o := &b.grid, b.source.options
	if g.isShort(row) {
		if o.padRows {
			row.fields = uint32(g.width)
		}
		return row
	}
	if b.hasEmptySurplus(row) && (o.padRows || !o.staged && !b.mayBeShifted(row)) {
		row.fields, row.end = uint32(g.width), g.endOfLastColumn(row)
	}
	return row
}

func (g *grid) endOfLastColumn(row gridRow) uint32 {
	return g.bounds[int(row.first)+(g.width-1)*g.step+1]
}

func (b *batcher) hasEmptySurplus(row gridRow) bool {
	g := &b.grid
	end := g.endOfLastColumn(row)
	if end > 0 && g.text[end-1] == '\r' {
		// The grid would take it for a part of the line end.
		return false
	}
	if int(row.end-end) == int(row.fields)-g.width {
		return true
	}
	surplus, _ := g.syntax.split(g.text[end:row.end])
	return !slices.ContainsFunc(surplus, g.syntax.isFilled)
}

// mayBeShifted is true where a delimiter inside a value may have pushed an empty
// last column out of the table, as in 1,Lee, Ann, under id,name,note.
func (b *batcher) mayBeShifted(row gridRow) bool {
	g, habits := &b.grid, b.chunk.habits()
	if int(row.fields) <= habits.fields {
		return false
	}
	spaced := 0
	for field := 1; field < g.width; field++ {
		if bytes.HasPrefix(g.field(row, field), []byte(" ")) {
			spaced++
		}
	}
	return habits.endsEmpty || 0 < spaced && spaced < g.width-1
}

// uneven is the fault of a row that has too few or too many fields.
func (b *batcher) uneven(row gridRow) column.Fault {
	g, o := &b.grid, b.source.options
	line, delimiter := g.line(row), g.syntax.fieldEnds[0]
	has := worker.Count(int(row.fields), "field")
	fault := column.Fault{
		Reason:    fmt.Sprintf("the row has %s, but the table has %s", has, worker.Count(g.width, "column")),
		Swallowed: b.rowsWithin(line),
	}
	padRows := worker.Option(properties.ReadPadRows.Declaration, "true")
	enclose := "put quotes around a value that holds the delimiter " + mark{text: delimiter}.String()
	switch footer := b.footerFrom(row); {
	case fault.Swallowed > 0 || o.seemsEscaped(line, o.quote):
		fault.Hint = o.quoteHint(line, "look for a stray quote")
	case o.seemsEscaped(line, delimiter) && !g.isShort(row), o.escape == "" && bytes.HasSuffix(line, []byte(`\`)):
		fault.Hint = escapeHint()
	case b.source.table.header && b.isFirstOfFile(row) && ruleLine.Match(line):
		fault.Reason, fault.Hint = "the line is a rule, as in a table that was printed for reading", b.printedTableHint()
	case footer > 0 && rowCountLine.Match(line):
		fault.Hint = worker.Hintf("give %s to leave out the count of rows", b.skipLast(footer))
	case footer > 0 && g.isShort(row):
		fault.Hint = worker.Hintf("give %s if a footer starts here, or %s if rows may lack their last fields", b.skipLast(footer), padRows)
	case g.isShort(row):
		fault.Hint = worker.Hintf("mend the row, or give %s if rows may lack their last fields", padRows)
	case b.hasEmptySurplus(row):
		fault.Hint = worker.Hintf("%s, or give %s if the empty fields at the end mean nothing", enclose, padRows)
	case b.source.table.header && b.isFirstOfFile(row):
		above := worker.Option(properties.ReadSkipRows.Declaration, strconv.FormatInt(b.chunk.layout.line-1, 10))
		fault.Hint = worker.Hintf("%s; if the header lacks a name, add it, or give %s %s to number the columns",
			enclose, above, worker.Option(properties.ReadHeader.Declaration, "false"))
	case footer > 0:
		fault.Hint = worker.Hintf("%s, or give %s if a footer starts here", enclose, b.skipLast(footer))
	default:
		fault.Hint = worker.Hintf("%s, or check %s and %s",
			enclose, delimiterOption, worker.Option(properties.ReadSkipRows.Declaration, ""))
	}
	return fault
}

// A database's shell prints these lines below the header and below the rows.
var (
	ruleLine     = regexp.MustCompile(`^[-=+| ]*[-=]{3}[-=+| ]*$`)
	rowCountLine = regexp.MustCompile(`(^|\n)\(\d+ rows?( affected)?\)\s*$`)
)

func (b *batcher) printedTableHint() worker.Hint {
	skip := withSkipAfterHeader(b.source.nonRows.afterHeader + 1)
	if text := b.chunk.text; b.chunk.isLast && rowCountLine.Match(text[max(0, len(text)-blockSize):]) {
		skip = worker.Hintf("%s %s", skip, b.skipLast(1))
	}
	return worker.Hintf("export it as CSV, or give %s to load it with the spaces that pad its text", skip)
}

func (b *batcher) skipLast(more int) worker.Hint {
	return worker.Option(properties.ReadSkipLastRows.Declaration, strconv.Itoa(b.source.options.skipLastRows+more))
}

func (b *batcher) rowsWithin(row []byte) int {
	if !b.grid.multiline {
		return 0
	}
	return b.shape.rowsWithin(row)
}
