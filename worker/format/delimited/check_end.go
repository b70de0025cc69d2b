package delimited

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/infer"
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
	case labelled && r.hasValue() && !p[at].has(r.cells[at]),
		r.hasValue() && r.cells[0] == "" && at < 0 && p[0].isAlwaysFilled() && (apart || addsUp(r, rows)),
		r.hasValue() && at == 0 && p[0].isPure() && addsUp(r, rows):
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

// Many whole files lack a last line end, so one counts as cut off only if its last row shows a second sign.

const mayBeCutOff = "the file may be cut off: it has no last line end, and "

func unlessCutOff(hint worker.Hint) worker.Hint {
	return worker.Hintf("get the whole file again; if it is whole, %s", hint)
}

// lacksLastLineEnd reports whether the last indexed row ends its file without a line end.
func (c *cursor) lacksLastLineEnd() bool {
	index, text := &c.index, c.chunk.text
	if !c.chunk.isLast || len(index.rows) == 0 || c.chunk.layout.rejects || text[len(text)-1] == '\r' || text[len(text)-1] == '\n' {
		return false
	}
	last := index.rows[len(index.rows)-1]
	return c.at+index.start(last)+len(index.line(last)) >= len(text)
}

// checkEnd looks at a last row that has no line end.
func (c *rowChecker) checkEnd() error {
	if !c.lacksLastLineEnd() {
		return nil
	}
	index, row := &c.index, len(c.index.rows)-1
	fields, _ := index.syntax.split(index.line(index.rows[row]))
	if at := slices.IndexFunc(c.batch.Faults, func(f column.Fault) bool { return f.Row == row }); at >= 0 {
		if fault := &c.batch.Faults[at]; len(fields) < index.width {
			fault.Reason, fault.Hint = mayBeCutOff+fault.Reason, unlessCutOff(fault.Hint)
		}
		return nil
	}
	// A closing quote shows that the value is whole.
	value := lastValue(fields, index.width)
	if !c.source.nonData.findFooter || len(fields) > index.width || index.syntax.quoteAt(value, 0) ||
		!slices.ContainsFunc(fields, index.syntax.isFilled) {
		return nil
	}
	end := lastCell{text: string(value)}
	end.compare(c.shape, c.chunk.text[:c.at+index.start(index.rows[row])])
	if c.chunk.line != c.chunk.layout.line {
		// The last chunk may have hardly a row.
		head := c.chunk.head
		if whole := index.syntax.wholeRows(head); whole > 0 {
			end.compare(c.shape, head[:whole])
		}
	}
	if sign := end.sign(); sign != "" {
		return badInput(c.Place(row), mayBeCutOff+sign, unlessCutOff(worker.Hintf("give %s to load it as it is", c.withSkipLast(0))))
	}
	return nil
}

func lastValue(fields [][]byte, width int) []byte {
	if len(fields) < width {
		return nil
	}
	return bytes.TrimSpace(fields[width-1])
}

// lastCell compares the last value of a file with the values above it.
type lastCell struct {
	text string
	// usual is true once a value above shows that this one may be whole.
	usual bool
	// above counts the values that were compared, and words has the different ones if they are words.
	above int
	words []string
}

// compare reads rows until one shows that the value may be whole, which the first one mostly does.
func (c *lastCell) compare(s rowShape, rows []byte) {
	for len(rows) > 0 && !c.usual {
		var fields [][]byte
		fields, rows = s.split(rows)
		if !isBlankLine(fields) {
			c.add(string(bytes.Trim(lastValue(fields, s.width), string(s.quote))))
		}
	}
}

func (c *lastCell) add(other string) {
	const fewWords = 12
	switch kind := kindOf(other); {
	case other == c.text:
		c.usual = true
	case c.text == "":
	case kind == missingCell:
		return
	case kind == wordCell:
		if !slices.Contains(c.words, other) {
			c.words = append(c.words, other)
		}
		c.usual = len(c.words) > fewWords
	case kind == truthCell:
		c.usual = kindOf(c.text) != wordCell || len(c.text) >= len("false")
	case kind == timeCell:
		// Only in a form such as 2024-01-31 are all dates equally long.
		c.usual = !isDigit(rune(c.text[0])) || len(c.text) >= len(other) || infer.CountDigits([]byte(other)) != len("2024")
	default:
		own, isNumber := placesOf(c.text)
		places, _ := placesOf(other)
		c.usual = !isNumber || own >= places
	}
	c.above++
}

// sign says how the value is unlike all above it, or nothing if it may be whole.
func (c *lastCell) sign() string {
	const minAbove = 2
	continues := func(word string) bool { return len(word) > len(c.text) && word[:len(c.text)] == c.text }
	switch {
	case c.usual || c.above < minAbove:
	case c.text == "":
		return "its last value is empty, as none above it is"
	case c.words == nil:
		return fmt.Sprintf("its last value %q stops short of those above it", c.text)
	case len(c.words) < c.above && slices.ContainsFunc(c.words, continues):
		return fmt.Sprintf("its last value %q is only the start of %q above it", c.text, c.words[slices.IndexFunc(c.words, continues)])
	}
	return ""
}

// placesOf counts the digits in the fraction of a plain number. It gives -1 for the mere start of one, such as "-" or "30.".
func placesOf(text string) (places int, isNumber bool) {
	number := []byte(text)
	if len(bytes.Trim(number, "+-0123456789.,")) > 0 {
		return 0, false
	}
	if !isDigit(rune(text[len(text)-1])) {
		return -1, true
	}
	at := bytes.LastIndexAny(number, ".,")
	places = len(number) - at - 1
	if at < 0 || number[at] == ',' && places == 3 {
		return 0, true
	}
	return places, true
}

// neverClosed is the error for a row that ends the file inside quotes.
func (c *cursor) neverClosed(row int) error {
	o, line := c.source.options, c.index.line(c.index.rows[row])
	hint := o.quoteHint(line, "close it")
	if footer := c.footerFrom(c.index.rows[row]); footer > 0 && !o.seemsEscaped(line, o.quote) {
		hint = worker.Hintf("give %s if a footer starts here; if not, %s", c.withSkipLast(footer), hint)
	}
	if c.lacksLastLineEnd() && !bytes.Contains(line, c.index.syntax.lineEnd) {
		return badInput(c.Place(row), mayBeCutOff+neverClosed, unlessCutOff(hint))
	}
	return badInput(c.Place(row), neverClosed, hint)
}
