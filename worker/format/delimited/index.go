package delimited

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/textfile"
)

// maxWindow bounds the text that is indexed at once, unless one row is longer.
const maxWindow = 4 << 20

// fieldIndex has the position of each field of some rows.
type fieldIndex struct {
	syntax *syntax
	// width is how many fields a row should have.
	width int
	// pads gives a short row the bounds of empty fields for those that it lacks.
	pads bool

	// text starts with the rows, which take size bytes of it.
	text []byte
	size int
	// bounds are positions in the text. A field lies between two of them, and the next
	// field's are step entries further. That is 1 where separators are one byte, so that
	// neighbours share a bound, and else 2. The first bounds are a row of empty fields.
	bounds []uint32
	step   int
	rows   []indexedRow
	quotes quoteUse
	// multiline is false when no row has a line end inside quotes.
	multiline bool
	// suspects are the ascending positions at which a stray quote may have swallowed a row.
	suspects []uint32
	// passed counts those that lie in the rows taken so far.
	passed int
	// open is true when the last row ends the text inside quotes.
	open bool

	masks []blockMasks
	// window is the text that is expected to hold the rows asked for.
	window int
}

type indexedRow struct {
	// first is an index into bounds. Only the first width+1 fields have bounds.
	first, fields uint32
	// end is where the row's last field ends.
	end uint32
}

func (x *fieldIndex) setLayout(s *syntax, width int) {
	if x.syntax == s && x.width == width {
		return
	}
	x.syntax, x.width, x.bounds = s, width, x.bounds[:0]
	for at := range x.emptyBounds() {
		x.bounds = append(x.bounds, uint32(at))
	}
}

func (x *fieldIndex) emptyBounds() int { return 2 * x.width }

// build finds up to so many rows, and at least one, at the start of a text
// that holds whole rows.
func (x *fieldIndex) build(text []byte, most int) {
	x.text = text
	if x.window == 0 {
		x.window = min(most*16*x.width, maxWindow)
	}
	for x.syntax.simple {
		window := min(x.window, len(text))
		x.indexWindow(text[:window], most)
		if len(x.rows) > 0 {
			expected := int64(x.size) * int64(most) / int64(len(x.rows))
			x.window = int(min(expected+expected/32+blockSize, maxWindow))
			// Neighbours that share a bound leave no room for padding.
			if x.pads && slices.ContainsFunc(x.rows, x.isShort) {
				break
			}
			return
		}
		if window == len(text) || window == maxWindow {
			most = 1
			break
		}
		x.window = min(4*window, maxWindow)
	}
	x.indexFields(most)
}

func (x *fieldIndex) isShort(row indexedRow) bool { return int(row.fields) < x.width }

func (x *fieldIndex) reset(step int) {
	x.bounds, x.rows, x.suspects, x.step, x.open = x.bounds[:x.emptyBounds()], x.rows[:0], x.suspects[:0], step, false
	x.passed = 0
}

// indexWindow indexes a simple syntax by bit masks, without a branch per byte.
func (x *fieldIndex) indexWindow(window []byte, most int) {
	x.reset(1)
	x.classify(window)
	x.quotes, x.multiline = noQuotes, false
	if len(x.syntax.quote) > 0 {
		x.quotes, x.multiline = hideQuoted(x.masks)
	}
	if x.multiline {
		x.findSuspects()
	}
	first := len(x.bounds)
	x.bounds = append(x.bounds, ^uint32(0))
	if cap(x.bounds)-len(x.bounds) < len(window)+positionSlack {
		x.bounds = textfile.Grow(x.bounds, x.roomFor(window)+positionSlack)
	}
	separators, lineFeeds := native.listSeparators(x.bounds[first+1:cap(x.bounds)], x.masks)
	x.bounds = x.bounds[:first+1+separators]
	if !x.findEvenRows(first, lineFeeds) {
		x.findRows(first)
	}
	x.rows = x.rows[:min(most, len(x.rows))]
	if len(x.rows) > 0 {
		last := x.rows[len(x.rows)-1]
		x.size = int(x.bounds[last.first+last.fields]) + 1
	}
}

// roomFor returns how many bounds a window may need. It counts them only for a large one.
func (x *fieldIndex) roomFor(window []byte) (bounds int) {
	if len(window) <= maxWindow/16 {
		return len(window)
	}
	for _, m := range x.masks {
		bounds += bits.OnesCount64(m.separators)
	}
	return bounds
}

func (x *fieldIndex) classify(window []byte) {
	delimiter, quote := x.syntax.delimiters[0][0], byte(0)
	if len(x.syntax.quote) > 0 {
		quote = x.syntax.quote[0]
	}
	whole := len(window) / blockSize
	x.masks = slices.Grow(x.masks[:0], whole+1)[:whole+1]
	native.classify(x.masks[:whole], window, delimiter, quote)
	var tail [blockSize]byte
	size := copy(tail[:], window[whole*blockSize:])
	classifyPortably(x.masks[whole:], tail[:], delimiter, quote)
	x.masks[whole].separators &= 1<<size - 1
}

// findEvenRows succeeds when every line feed stands where a full row ends.
func (x *fieldIndex) findEvenRows(first, lineFeeds int) bool {
	if first+lineFeeds*x.width >= len(x.bounds) {
		return false
	}
	for range lineFeeds {
		if x.text[x.bounds[first+x.width]] != '\n' {
			return false
		}
		x.addLine(first, x.width)
		first += x.width
	}
	return true
}

func (x *fieldIndex) findRows(first int) {
	x.rows = x.rows[:0]
	for at := first + 1; at < len(x.bounds); at++ {
		if x.text[x.bounds[at]] == '\n' {
			x.addLine(first, at-first)
			first = at
		}
	}
}

func (x *fieldIndex) addLine(first, fields int) {
	end := x.bounds[first+fields]
	if end > 0 && x.text[end-1] == '\r' {
		end--
	}
	x.rows = append(x.rows, indexedRow{uint32(first), uint32(fields), end})
}

// indexFields indexes any syntax, field by field.
func (x *fieldIndex) indexFields(most int) {
	x.reset(2)
	at := 0
	for len(x.rows) < most && at < min(len(x.text), maxWindow) {
		row := indexedRow{first: uint32(len(x.bounds))}
		for how := endOfField; how == endOfField; row.fields++ {
			var end int
			start := at
			end, at, how = x.syntax.field(x.text, start)
			if int(row.fields) <= x.width {
				x.bounds = append(x.bounds, uint32(start-1), uint32(end))
			}
			row.end, x.open = uint32(end), how == unclosed
		}
		for missing := x.width - int(row.fields); x.pads && missing > 0; missing-- {
			x.bounds = append(x.bounds, row.end-1, row.end)
		}
		x.rows = append(x.rows, row)
	}
	holds := func(mark []byte) bool { return len(mark) > 0 && bytes.Contains(x.text[:at], mark) }
	x.size, x.quotes, x.multiline = at, noQuotes, false
	if !holds(x.syntax.quote) && !holds(x.syntax.escape) {
		return
	}
	x.quotes = innerQuotes
	for _, row := range x.rows {
		if bytes.Contains(x.line(row), x.syntax.lineEnd) {
			x.suspects, x.multiline = append(x.suspects, uint32(x.start(row))), true
		}
	}
}

func (x *fieldIndex) start(row indexedRow) int { return int(x.bounds[row.first] + 1) }

// line returns a row as it was written, without its separator.
func (x *fieldIndex) line(row indexedRow) []byte { return x.text[x.start(row):row.end] }

// field returns a field as it was written.
func (x *fieldIndex) field(row indexedRow, field int) []byte {
	at := int(row.first) + field*x.step
	return x.text[x.bounds[at]+1 : min(x.bounds[at+1], row.end)]
}

// column points a vector at one field of the rows whose first bounds are given.
// Empty fields are NULL.
func (x *fieldIndex) column(v *column.Vector, firsts []uint32, field int) {
	bounds := x.bounds[field*x.step:]
	for word := range v.Nulls {
		chunk := firsts[word*64 : min(word*64+64, len(firsts))]
		v.Nulls[word] = gatherSpans(v.Spans[word*64:], bounds, chunk)
	}
	if x.step == 1 && field == x.width-1 {
		for row, span := range v.Spans {
			if span.Start < span.End && x.text[span.End-1] == '\r' {
				v.Spans[row].End--
				if span.Start+1 == span.End {
					v.Nulls[row/64] |= 1 << (row % 64)
				}
			}
		}
	}
	v.CountNulls()
}

// gatherSpans makes a span of the field at each of 1 to 64 bounds, and sets a
// bit for each that is empty.
func gatherSpans(spans []column.Span, bounds, firsts []uint32) (empty uint64) {
	spans = spans[:len(firsts)]
	for i := len(firsts) - 1; i >= 0; i-- {
		at := int(firsts[i])
		end, start := bounds[at+1], bounds[at]+1
		spans[i] = column.Span{Start: start, End: end}
		empty = empty<<1 | (uint64(end-start)-1)>>63
	}
	return empty
}

// countQuoted counts the rows in which a field starts with a one-byte quote.
func (x *fieldIndex) countQuoted(firsts []uint32, field int) (count int) {
	bounds, text, quote := x.bounds[field*x.step:], x.text, x.syntax.quote[0]
	for _, first := range firsts {
		if first != 0 && text[bounds[first]+1] == quote {
			count++
		}
	}
	return count
}
