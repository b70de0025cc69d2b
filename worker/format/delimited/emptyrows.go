package delimited

import (
	"fmt"
	"slices"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
)

// emptyRows says what a row of nothing but delimiters is. It is how a table
// saves a row of NULLs, and how a spreadsheet saves a blank row.
type emptyRows uint8

const (
	nullRows emptyRows = iota
	blankRows
	// doubtfulRows are bad rows, until the user says which they are.
	doubtfulRows
)

// choosesEmptyRows is false where the option or the dialect leaves no choice.
func (s *source) choosesEmptyRows() bool {
	return !properties.ReadSkipEmptyRows.IsSet(s.settings) && !s.options.staged && len(s.fields) > 1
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

func (t *emptyRowTally) add(b *batcher) {
	for at, row := range b.grid.rows {
		if b.isEmpty(row) {
			t.trailing++
		} else if b.firsts[at] != 0 {
			t.filled, t.trailing = t.filled+1, 0
			for i, field := range b.chunk.layout.order {
				t.gaps[i] = t.gaps[i] || len(b.grid.field(row, field)) == 0
			}
		}
	}
}

// judgeEmptyRows skips them on two signs of a spreadsheet, since databases save
// with any one. Where every value may be NULL, all of a row's may.
func (s *source) judgeEmptyRows(sample emptyRowTally) {
	o, signs := s.options, s.table.sheetSigns
	// Cleared cells leave empty rows below a sheet's table. But a pair of
	// columns, such as a position, may well be NULL together and sort last.
	if sample.complete && sample.trailing > 1 && len(s.fields) > 2 {
		signs++
	}
	keyed := sample.filled > 0 && slices.Contains(sample.gaps, false)
	switch {
	case s.table.titled, keyed && signs > 1:
		o.emptyRows = blankRows
	case keyed && (signs > 0 || o.declared == nil):
		o.emptyRows = doubtfulRows
	}
}

func emptyRowFlags() (skip, keep worker.Hint) {
	option := properties.ReadSkipEmptyRows.Declaration
	return worker.Option(option, "true"), worker.Option(option, "false")
}

func (s *source) emptyRowNotice(count int64) string {
	skip, keep := emptyRowFlags()
	if s.options.emptyRows == blankRows {
		return fmt.Sprintf("skipped %s of only delimiters as blank; to load such rows as NULLs, give %s", worker.Count(count, "row"), keep)
	}
	return fmt.Sprintf("read %s of only delimiters as NULLs; to leave such rows out, give %s", worker.Count(count, "row"), skip)
}
