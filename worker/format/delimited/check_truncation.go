package delimited

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/infer"
)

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
