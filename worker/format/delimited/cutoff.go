package delimited

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/infer"
)

// Many whole files lack a last line end, so it takes a second sign to call one cut off.

const mayBeCutOff = "the file may be cut off: it has no last line end, and "

func ifWhole(hint worker.Hint) worker.Hint {
	return worker.Hintf("get the whole file again; if it is whole, %s", hint)
}

// endsUnended reports whether the grid's last row ends its file without a line end.
func (b *batcher) endsUnended() bool {
	g, text := &b.grid, b.chunk.text
	if !b.chunk.isLast || len(g.rows) == 0 || b.chunk.layout.rejects || text[len(text)-1] == '\r' || text[len(text)-1] == '\n' {
		return false
	}
	last := g.rows[len(g.rows)-1]
	return b.at+g.start(last)+len(g.line(last)) >= len(text)
}

// checkEnd looks at a last row that has no line end.
func (b *batcher) checkEnd() error {
	if !b.endsUnended() {
		return nil
	}
	g, row := &b.grid, len(b.grid.rows)-1
	fields, _ := g.syntax.split(g.line(g.rows[row]))
	if at := slices.IndexFunc(b.batch.Faults, func(f column.Fault) bool { return f.Row == row }); at >= 0 {
		if fault := &b.batch.Faults[at]; len(fields) < g.width {
			fault.Reason, fault.Hint = mayBeCutOff+fault.Reason, ifWhole(fault.Hint)
		}
		return nil
	}
	// A closing quote shows that the value is whole.
	value := lastValue(fields, g.width)
	if !b.source.nonRows.findFooter || len(fields) > g.width || g.syntax.quoteAt(value, 0) ||
		!slices.ContainsFunc(fields, g.syntax.isFilled) {
		return nil
	}
	end := lastCell{text: string(value)}
	end.compare(b.shape, b.chunk.text[:b.at+g.start(g.rows[row])])
	if b.chunk.line != b.chunk.layout.line {
		// The last chunk may have hardly a row.
		head := b.chunk.head
		if whole := g.syntax.wholeRows(head); whole > 0 {
			end.compare(b.shape, head[:whole])
		}
	}
	if sign := end.sign(); sign != "" {
		return badInput(b.Place(row), mayBeCutOff+sign, ifWhole(worker.Hintf("give %s to load it as it is", b.skipLast(0))))
	}
	return nil
}

func lastValue(fields [][]byte, width int) []byte {
	if len(fields) < width {
		return nil
	}
	return bytes.TrimSpace(fields[width-1])
}

// lastCell is the last value of a file, beside those above it.
type lastCell struct {
	text string
	// usual is true once a value above shows that this one may be whole.
	usual bool
	// above counts the values that were compared, and words has the different ones if they are words.
	above int
	words []string
}

// compare reads rows until one clears the value, which mostly the first does.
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
	const fewestAbove = 2
	continues := func(word string) bool { return len(word) > len(c.text) && word[:len(c.text)] == c.text }
	switch {
	case c.usual || c.above < fewestAbove:
	case c.text == "":
		return "its last value is empty, as none above it is"
	case c.words == nil:
		return fmt.Sprintf("its last value %q stops short of those above it", c.text)
	case len(c.words) < c.above && slices.ContainsFunc(c.words, continues):
		return fmt.Sprintf("its last value %q is only the start of %q above it", c.text, c.words[slices.IndexFunc(c.words, continues)])
	}
	return ""
}

// placesOf counts the digits in the fraction of a plain number. It gives -1 for such as - and 30., which only start one.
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
