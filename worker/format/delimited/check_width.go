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

// rowEndings is what the first rows of a file show of how its rows end.
type rowEndings struct {
	// fields is the commonest count among the rows that are not short.
	fields int
	// endsEmpty is true when such a row has a value, but none in the last column.
	endsEmpty bool
}

func (s rowShape) endingsOf(head []byte, isWhole bool) rowEndings {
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
	return rowEndings{usual, endsEmpty[usual]}
}

// paddedRow is a row of the batch that had only so many fields.
type paddedRow struct{ row, fields int }

// fitToWidth pads a short row if that was asked for, and takes empty surplus fields off a long one.
func (c *cursor) fitToWidth(row indexedRow) indexedRow {
	index, o := &c.index, c.source.options
	if index.isShort(row) {
		if o.padRows {
			row.fields = uint32(index.width)
		}
		return row
	}
	if c.hasEmptySurplus(row) && (o.padRows || !o.isDAT && !c.mayBeShifted(row)) {
		row.fields, row.end = uint32(index.width), index.endOfLastColumn(row)
	}
	return row
}

func (x *fieldIndex) endOfLastColumn(row indexedRow) uint32 {
	return x.bounds[int(row.first)+(x.width-1)*x.step+1]
}

func (c *cursor) hasEmptySurplus(row indexedRow) bool {
	index := &c.index
	end := index.endOfLastColumn(row)
	if end > 0 && index.text[end-1] == '\r' {
		// The index would take it for a part of the line end.
		return false
	}
	if int(row.end-end) == int(row.fields)-index.width {
		return true
	}
	surplus, _ := index.syntax.split(index.text[end:row.end])
	return !slices.ContainsFunc(surplus, index.syntax.isFilled)
}

// mayBeShifted is true where a delimiter inside a value may have pushed an empty
// last column out of the table, as in 1,Lee, Ann, under id,name,note.
func (c *cursor) mayBeShifted(row indexedRow) bool {
	index, endings := &c.index, c.chunk.endings()
	if int(row.fields) <= endings.fields {
		return false
	}
	spaced := 0
	for field := 1; field < index.width; field++ {
		if bytes.HasPrefix(index.field(row, field), []byte(" ")) {
			spaced++
		}
	}
	return endings.endsEmpty || 0 < spaced && spaced < index.width-1
}

// widthFault is the fault of a row that has too few or too many fields.
func (c *cursor) widthFault(row indexedRow) column.Fault {
	index, o := &c.index, c.source.options
	line, delimiter := index.line(row), index.syntax.delimiters[0]
	has := worker.Count(int(row.fields), "field")
	fault := column.Fault{
		Reason:    fmt.Sprintf("the row has %s, but the table has %s", has, worker.Count(index.width, "column")),
		Swallowed: c.rowsWithin(line),
	}
	enclose := "put quotes around a value that holds the delimiter " + symbol{text: delimiter}.String()
	switch footer := c.footerFrom(row); {
	case fault.Swallowed > 0 || o.seemsEscaped(line, o.quote):
		fault.Hint = o.quoteHint(line, "look for a stray quote")
	case o.seemsEscaped(line, delimiter) && !index.isShort(row), o.escape == "" && bytes.HasSuffix(line, []byte(`\`)):
		fault.Hint = escapeHint()
	case c.source.table.header && c.isFirstOfFile(row) && ruleLine.Match(line):
		fault.Reason, fault.Hint = "the line is a rule, as in a table that was printed for reading", c.printedTableHint()
	case footer > 0 && rowCountLine.Match(line):
		fault.Hint = worker.Hintf("give %s to leave out the count of rows", c.withSkipLast(footer))
	case footer > 0 && index.isShort(row):
		fault.Hint = worker.Hintf("give %s if a footer starts here, or %s if rows may lack their last fields",
			c.withSkipLast(footer), withPadRows)
	case index.isShort(row):
		fault.Hint = worker.Hintf("mend the row, or give %s if rows may lack their last fields", withPadRows)
	case c.hasEmptySurplus(row):
		fault.Hint = worker.Hintf("%s, or give %s if the empty fields at the end mean nothing", enclose, withPadRows)
	case c.source.table.header && c.isFirstOfFile(row):
		fault.Hint = worker.Hintf("%s; if the header lacks a name, add it, or give %s %s to number the columns",
			enclose, withSkipRows(c.chunk.layout.line-1), withHeader(false))
	case footer > 0:
		fault.Hint = worker.Hintf("%s, or give %s if a footer starts here", enclose, c.withSkipLast(footer))
	default:
		fault.Hint = worker.Hintf("%s, or check %s and %s", enclose, delimiterOption, skipRowsOption)
	}
	return fault
}

// A database's shell prints these lines below the header and below the rows.
var (
	ruleLine     = regexp.MustCompile(`^[-=+| ]*[-=]{3}[-=+| ]*$`)
	rowCountLine = regexp.MustCompile(`(^|\n)\(\d+ rows?( affected)?\)\s*$`)
)

func (c *cursor) printedTableHint() worker.Hint {
	skip := withSkipAfterHeader(c.source.nonData.afterHeader + 1)
	if text := c.chunk.text; c.chunk.isLast && rowCountLine.Match(text[max(0, len(text)-blockSize):]) {
		skip = worker.Hintf("%s %s", skip, c.withSkipLast(1))
	}
	return worker.Hintf("export it as CSV, or give %s to load it with the spaces that pad its text", skip)
}

// withSkipLast names the option that skips so many more rows at the end.
func (c *cursor) withSkipLast(more int) worker.Hint {
	return worker.Option(properties.ReadSkipLastRows.Declaration, strconv.Itoa(c.source.options.skipLastRows+more))
}

func (c *cursor) rowsWithin(row []byte) int {
	if !c.index.multiline {
		return 0
	}
	return c.shape.rowsWithin(row)
}
