package delimited

import (
	"bytes"
	"slices"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
)

// lastRows finds up to so many rows at the end of a text of whole rows, and
// returns where they start. Blank lines do not count.
func (s *syntax) lastRows(text []byte, most int) (start, count int) {
	if most == 0 {
		return len(text), 0
	}
	for from, reach := len(text), 1<<10; ; reach *= 4 {
		from = s.resumeBefore(text, from-reach)
		var starts []int
		for rest := text[from:]; len(rest) > 0; {
			at := len(text) - len(rest)
			var fields [][]byte
			// Reading resumes inside a row, unless it is at the very start.
			fields, rest = s.split(rest)
			if !isBlankLine(fields) && (at > from || from == 0) {
				starts = append(starts, at)
			}
		}
		count = min(most, len(starts))
		if count == most || from == 0 {
			return append(starts, len(text))[len(starts)-count], count
		}
	}
}

// skipsLast is how many rows end the file without being a part of its table. A reject file has none.
func (c *cutter) skipsLast() int {
	if c.layout.rejects {
		return 0
	}
	return c.options.skipLastRows
}

// dropFooter takes the last rows off the last chunk of a file.
func (c *cutter) dropFooter(last *chunk) error {
	s := c.layout.syntax
	start, count := s.lastRows(last.text, c.skipsLast())
	for rest := last.text[start:]; len(rest) > 0; {
		fields, after := s.split(rest)
		row := bytes.TrimRight(rest[:len(rest)-len(after)], "\r\n")
		if isBlankLine(fields) {
			last.skipped.blank++
		} else if swallowed := c.options.rowShape(c.layout).swallowed(row); swallowed > 0 && !c.options.quoteGiven {
			line := last.line + int64(bytes.Count(last.text[:len(last.text)-len(rest)], s.lineEnd))
			fault := c.options.strayQuote(row, swallowed)
			return badInput(c.layout.file.Place(line), fault.Reason, fault.Hint)
		}
		rest = after
	}
	last.text, last.skipped.last = last.text[:start], int64(count)
	return nil
}

func (o *options) footerTooLongAt(place string) error {
	return badInput(place, "the rows to skip at the end are together longer than the limit for one row",
		worker.Hintf("lower %s, or raise '%s'", worker.Option(properties.ReadSkipLastRows.Declaration, ""), properties.MaxRowSize.Key))
}

// footerFrom counts the rows from an uneven one to the end of its file, if they
// may be a footer: few, below the first row, and none of them a full row.
func (b *batcher) footerFrom(row gridRow) (rows int) {
	const mostFooterBytes = 8 << 10
	start := b.at + b.grid.start(row)
	rest := b.chunk.text[start:]
	if !b.chunk.isLast || len(rest) > mostFooterBytes || b.isFirstOfFile(row) {
		return 0
	}
	for len(rest) > 0 {
		var fields [][]byte
		fields, rest = b.shape.split(rest)
		switch {
		case isBlankLine(fields):
		case len(fields) == b.grid.width && slices.ContainsFunc(fields[1:], b.shape.isFilled):
			return 0
		default:
			rows++
		}
	}
	return rows
}

func (b *batcher) isFirstOfFile(row gridRow) bool {
	return b.startsFile() && row.first == b.grid.rows[0].first
}

// neverClosed is the error for a row that ends the file inside quotes.
func (b *batcher) neverClosed(row int) error {
	o, line := b.source.options, b.grid.line(b.grid.rows[row])
	hint := o.quoteHint(line, "close it")
	if footer := b.footerFrom(b.grid.rows[row]); footer > 0 && !o.seemsEscaped(line, o.quote) {
		hint = worker.Hintf("give %s if a footer starts here; if not, %s", b.skipLast(footer), hint)
	}
	if b.endsUnended() && !bytes.Contains(line, b.grid.syntax.lineEnd) {
		return badInput(b.Place(row), mayBeCutOff+neverClosed, ifWhole(hint))
	}
	return badInput(b.Place(row), neverClosed, hint)
}

// skipCounts are the lines below a header that are not rows of the table.
type skipCounts struct{ blank, empty, last, repeated int64 }
