package delimited

import (
	"slices"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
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
		if l.repeats.rulesOut(&b.grid, row) {
			continue
		}
		if r, suspected := l.repeats.suspect(&b.grid, row); suspected {
			b.judgeRepeat(at, r, l.repeats.rows[0])
		}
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
	at := slices.IndexFunc(b.batch.Faults, func(f column.Fault) bool { return f.Row == row })
	if at < 0 {
		b.setAside(row, column.Fault{Reason: reason, Hint: hint})
	} else if fault := &b.batch.Faults[at]; fault.Swallowed == 0 {
		fault.Reason, fault.Hint = reason, hint
	}
}
