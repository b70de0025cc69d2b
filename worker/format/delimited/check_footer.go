package delimited

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/worker"
)

const maxFooterRows = 12

// findFooter looks for totals and notes at the end of a file's last chunk.
func (c *cursor) findFooter() (footer nonData) {
	s, text, width := c.index.syntax, c.chunk.text, c.index.width
	if s.endsInPlainRow(text, width) {
		return footer
	}
	from, _ := s.lastRows(text, maxFooterRows+maxProfiled)
	if width == 1 || len(text)-from > maxSniffed {
		from, _ = s.lastRows(text, maxHeaderRows)
	}
	if len(text)-from > maxSniffed {
		return footer
	}
	records := s.records(text[from:], true, width+1, maxRecords)
	// Sentences are told from rows only where the rows have no space after a delimiter.
	tight := slices.IndexFunc(records, record.hasSpaced)
	count := 0
	for at := len(records) - 1; at > 0; at-- {
		r := records[at]
		if r.filled() == 0 || r.width() == 1 && width > 1 {
			continue
		}
		what := footerKind(r, records[:at])
		if what == "" && s.isSentence(r) && len(records)-tight <= min(tight, maxHeaderRows) {
			what = "a note below the table"
		}
		if what == "" {
			break
		}
		count = len(records) - at
		footer.start, footer.end = from+r.start, len(text)
		footer.reason = fmt.Sprintf("the row (%s) looks like %s", showCells(r.cells), what)
	}
	footer.hint = worker.Hintf("give %s to end the table above it, or %s to load it as data", c.withSkipLast(count), c.withSkipLast(0))
	return footer
}

var totalWords = []string{
	"total", "totals", "subtotal", "sum", "average", "mean", "summe", "gesamt", "gesamtsumme", "insgesamt",
	"totale", "totaal", "totalt", "totaux", "somme", "suma", "summa", "razem", "celkem", "yhteensä", "toplam",
	"итого", "всего", "合計", "合计", "总计", "합계",
}

// endsInPlainRow is a quick look at the last line, which spares most files a closer one.
func (s *syntax) endsInPlainRow(text []byte, width int) bool {
	text = bytes.TrimRight(text, "\r\n")
	line := text[bytes.LastIndex(text, s.lineEnd)+1:]
	// An odd quote closes a value that started on an earlier line.
	whole := len(s.quote) == 0 || bytes.Count(line, s.quote)%2 == 0
	isPlain := func(r record) bool {
		standsOut := s.isSentence(r) && !slices.ContainsFunc(s.records(text, true, width+1, 1), record.hasSpaced)
		return r.width() == width && isPlainRow(r) && !standsOut
	}
	return whole && s.simple && len(line) <= maxSniffed && slices.ContainsFunc(s.records(line, true, width+1, 1), isPlain)
}

// isPlainRow is true of a row that is no footer, whatever stands above it.
func isPlainRow(r record) bool {
	if r.filled() < 2 {
		return false
	}
	at := slices.IndexFunc(r.cells, isWord)
	switch {
	case at < 0:
		return r.cells[0] != ""
	case slices.ContainsFunc(r.cells[at+1:], isWord):
		return true
	}
	return !isTotalLabel(r.cells[at]) && (at > 0 || r.filled() == r.width())
}

func isWord(cell string) bool { return kindOf(cell) == wordCell }

// footerKind names what one of a file's last rows looks like, or returns nothing for a row of data.
func footerKind(r record, above []record) string {
	if isPlainRow(r) {
		return ""
	}
	previous := above[len(above)-1]
	apart := previous.next < r.start || previous.filled() == 0
	at := slices.IndexFunc(r.cells, isWord)
	labelled := at >= 0 && isTotalLabel(r.cells[at])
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
	const maxWordsInAName = 5
	return strings.Contains(cell, ": ") || strings.HasPrefix(cell, "*") || len(strings.Fields(cell)) > maxWordsInAName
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

// footerFrom counts the rows from an uneven one to the end of its file, if they
// may be a footer: few, below the first row, and none of them a full row.
func (c *cursor) footerFrom(row indexedRow) (rows int) {
	const maxFooterBytes = 8 << 10
	start := c.at + c.index.start(row)
	rest := c.chunk.text[start:]
	if !c.chunk.isLast || len(rest) > maxFooterBytes || c.isFirstOfFile(row) {
		return 0
	}
	for len(rest) > 0 {
		var fields [][]byte
		fields, rest = c.shape.split(rest)
		switch {
		case isBlankLine(fields):
		case len(fields) == c.index.width && slices.ContainsFunc(fields[1:], c.shape.isFilled):
			return 0
		default:
			rows++
		}
	}
	return rows
}
