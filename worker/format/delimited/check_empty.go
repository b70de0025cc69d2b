package delimited

import (
	"fmt"
	"slices"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
)

// emptyRowMeaning says what a row of nothing but delimiters is. It is how a table
// saves a row of NULLs, and how a spreadsheet saves a blank row.
type emptyRowMeaning uint8

const (
	nullRows emptyRowMeaning = iota
	blankRows
	// doubtfulRows are bad rows, until the user says which they are.
	doubtfulRows
)

// choosesEmptyRows reports whether the meaning of empty rows is to be guessed from the sample.
func (s *source) choosesEmptyRows() bool {
	return !properties.ReadSkipEmptyRows.IsSet(s.settings) && !s.options.isDAT && len(s.fields) > 1
}

// emptyRowTally is what the sample shows of empty rows.
type emptyRowTally struct {
	// gaps marks the columns that are empty in some row that is not.
	gaps []bool
	// trailing counts the empty rows after the last of the filled ones.
	filled, trailing int
	// complete says that the sample is the whole source.
	complete bool
}

func (t *emptyRowTally) add(b *rowChecker) {
	for at, row := range b.index.rows {
		if b.isEmpty(row) {
			t.trailing++
		} else if b.firsts[at] != 0 {
			t.filled, t.trailing = t.filled+1, 0
			for i, field := range b.chunk.layout.order {
				t.gaps[i] = t.gaps[i] || len(b.index.field(row, field)) == 0
			}
		}
	}
}

// judgeEmptyRows takes them for blank where the file shows two signs of a spreadsheet,
// since a database's export may show any one. They are NULLs if every column has some.
func (s *source) judgeEmptyRows(sample emptyRowTally) {
	o, signs := s.options, s.table.sheetSigns
	// Cleared cells leave empty rows below a sheet's table. But a pair of
	// columns, such as a position, may well be NULL together and sort last.
	if sample.complete && sample.trailing > 1 && len(s.fields) > 2 {
		signs++
	}
	hasKey := sample.filled > 0 && slices.Contains(sample.gaps, false)
	switch {
	case s.table.titled, hasKey && signs > 1:
		o.emptyRows = blankRows
	case hasKey && (signs > 0 || o.declared == nil):
		o.emptyRows = doubtfulRows
	}
}

func (s *source) emptyRowNotice(count int64) string {
	rows := worker.Count(count, "row")
	if s.options.emptyRows == blankRows {
		return fmt.Sprintf("skipped %s of only delimiters as blank; to load such rows as NULLs, give %s", rows, withKeepEmptyRows)
	}
	return fmt.Sprintf("read %s of only delimiters as NULLs; to leave such rows out, give %s", rows, withSkipEmptyRows)
}
