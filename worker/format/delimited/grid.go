package delimited

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/textfile"
)

// mostWindow bounds the text that is indexed at once, unless one row is longer.
const mostWindow = 4 << 20

// grid is an index of the fields of some rows.
type grid struct {
	syntax *syntax
	// width is how many fields a row should have.
	width int
	// pads gives a short row the bounds of empty fields for those that it lacks.
	pads bool

	// text starts with the rows, which take size bytes of it.
	text []byte
	size int
	// A field lies after one bound and before the next. The field after it
	// starts step bounds on: neighbours share a bound where separators are one
	// byte. The bounds start with a row of empty fields.
	bounds []uint32
	step   int
	rows   []gridRow
	quotes quoteUse
	// multiline is false when no row has a line end inside quotes.
	multiline bool
	// suspects are ascending positions. A row that has none cannot have swallowed another.
	suspects []uint32
	// passed counts those that lie in the rows taken so far.
	passed int
	// open is true when the last row ends the text inside quotes.
	open bool

	masks []blockMasks
	// window is the text that is expected to hold the rows asked for.
	window int
}

type gridRow struct {
	// first is an index into bounds. Only the first width+1 fields have bounds.
	first, fields uint32
	// end is where the row's last field ends.
	end uint32
}

func (g *grid) setLayout(s *syntax, width int) {
	if g.syntax == s && g.width == width {
		return
	}
	g.syntax, g.width, g.bounds = s, width, g.bounds[:0]
	for at := range g.emptyBounds() {
		g.bounds = append(g.bounds, uint32(at))
	}
}

func (g *grid) emptyBounds() int { return 2 * g.width }

// index finds up to so many rows, and at least one, at the start of a text
// that holds whole rows.
func (g *grid) index(text []byte, most int) {
	g.text = text
	if g.window == 0 {
		g.window = min(most*16*g.width, mostWindow)
	}
	for g.syntax.simple {
		window := min(g.window, len(text))
		g.indexWindow(text[:window], most)
		if len(g.rows) > 0 {
			expected := int64(g.size) * int64(most) / int64(len(g.rows))
			g.window = int(min(expected+expected/32+blockSize, mostWindow))
			// Neighbours that share a bound leave no room for padding.
			if g.pads && slices.ContainsFunc(g.rows, g.isShort) {
				break
			}
			return
		}
		if window == len(text) || window == mostWindow {
			most = 1
			break
		}
		g.window = min(4*window, mostWindow)
	}
	g.indexFields(most)
}

func (g *grid) isShort(row gridRow) bool { return int(row.fields) < g.width }

func (g *grid) reset(step int) {
	g.bounds, g.rows, g.suspects, g.step, g.open = g.bounds[:g.emptyBounds()], g.rows[:0], g.suspects[:0], step, false
	g.passed = 0
}

// indexWindow indexes a simple syntax by bit masks, without a branch per byte.
func (g *grid) indexWindow(window []byte, most int) {
	g.reset(1)
	g.classify(window)
	g.quotes, g.multiline = noQuotes, false
	if len(g.syntax.quote) > 0 {
		g.quotes, g.multiline = hideQuoted(g.masks)
	}
	if g.multiline {
		g.findSuspects()
	}
	first := len(g.bounds)
	g.bounds = append(g.bounds, ^uint32(0))
	if cap(g.bounds)-len(g.bounds) < len(window)+positionSlack {
		g.bounds = textfile.Grow(g.bounds, g.roomFor(window)+positionSlack)
	}
	separators, lineFeeds := native.listSeparators(g.bounds[first+1:cap(g.bounds)], g.masks)
	g.bounds = g.bounds[:first+1+separators]
	if !g.findEvenRows(first, lineFeeds) {
		g.findRows(first)
	}
	g.rows = g.rows[:min(most, len(g.rows))]
	if len(g.rows) > 0 {
		last := g.rows[len(g.rows)-1]
		g.size = int(g.bounds[last.first+last.fields]) + 1
	}
}

// roomFor counts the separators only where a bound for each byte would be much.
func (g *grid) roomFor(window []byte) (bounds int) {
	if len(window) <= mostWindow/16 {
		return len(window)
	}
	for _, m := range g.masks {
		bounds += bits.OnesCount64(m.separators)
	}
	return bounds
}

func (g *grid) classify(window []byte) {
	delimiter, quote := g.syntax.fieldEnds[0][0], byte(0)
	if len(g.syntax.quote) > 0 {
		quote = g.syntax.quote[0]
	}
	whole := len(window) / blockSize
	g.masks = slices.Grow(g.masks[:0], whole+1)[:whole+1]
	native.classify(g.masks[:whole], window, delimiter, quote)
	var tail [blockSize]byte
	size := copy(tail[:], window[whole*blockSize:])
	classifyPortably(g.masks[whole:], tail[:], delimiter, quote)
	g.masks[whole].separators &= 1<<size - 1
}

// findEvenRows succeeds when every line feed stands where a full row ends.
func (g *grid) findEvenRows(first, lineFeeds int) bool {
	if first+lineFeeds*g.width >= len(g.bounds) {
		return false
	}
	for range lineFeeds {
		if g.text[g.bounds[first+g.width]] != '\n' {
			return false
		}
		g.addLine(first, g.width)
		first += g.width
	}
	return true
}

func (g *grid) findRows(first int) {
	g.rows = g.rows[:0]
	for at := first + 1; at < len(g.bounds); at++ {
		if g.text[g.bounds[at]] == '\n' {
			g.addLine(first, at-first)
			first = at
		}
	}
}

func (g *grid) addLine(first, fields int) {
	end := g.bounds[first+fields]
	if end > 0 && g.text[end-1] == '\r' {
		end--
	}
	g.rows = append(g.rows, gridRow{uint32(first), uint32(fields), end})
}

// indexFields indexes any syntax, field by field.
func (g *grid) indexFields(most int) {
	g.reset(2)
	at := 0
	for len(g.rows) < most && at < min(len(g.text), mostWindow) {
		row := gridRow{first: uint32(len(g.bounds))}
		for how := endOfField; how == endOfField; row.fields++ {
			var end int
			start := at
			end, at, how = g.syntax.field(g.text, start)
			if int(row.fields) <= g.width {
				g.bounds = append(g.bounds, uint32(start-1), uint32(end))
			}
			row.end, g.open = uint32(end), how == unclosed
		}
		for missing := g.width - int(row.fields); g.pads && missing > 0; missing-- {
			g.bounds = append(g.bounds, row.end-1, row.end)
		}
		g.rows = append(g.rows, row)
	}
	holds := func(mark []byte) bool { return len(mark) > 0 && bytes.Contains(g.text[:at], mark) }
	g.size, g.quotes, g.multiline = at, noQuotes, false
	if !holds(g.syntax.quote) && !holds(g.syntax.escape) {
		return
	}
	g.quotes = innerQuotes
	for _, row := range g.rows {
		if bytes.Contains(g.line(row), g.syntax.lineEnd) {
			g.suspects, g.multiline = append(g.suspects, uint32(g.start(row))), true
		}
	}
}

func (g *grid) start(row gridRow) int { return int(g.bounds[row.first] + 1) }

// line returns a row as it was written, without its separator.
func (g *grid) line(row gridRow) []byte { return g.text[g.start(row):row.end] }

// field returns a field as it was written.
func (g *grid) field(row gridRow, field int) []byte {
	at := int(row.first) + field*g.step
	return g.text[g.bounds[at]+1 : min(g.bounds[at+1], row.end)]
}

// column points a vector at one field of the rows whose first bounds are given.
// Empty fields are NULL.
func (g *grid) column(v *column.Vector, firsts []uint32, field int) {
	bounds := g.bounds[field*g.step:]
	for word := range v.Nulls {
		chunk := firsts[word*64 : min(word*64+64, len(firsts))]
		v.Nulls[word] = gatherSpans(v.Spans[word*64:], bounds, chunk)
	}
	if g.step == 1 && field == g.width-1 {
		for row, span := range v.Spans {
			if span.Start < span.End && g.text[span.End-1] == '\r' {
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
func (g *grid) countQuoted(firsts []uint32, field int) (count int) {
	bounds, text, quote := g.bounds[field*g.step:], g.text, g.syntax.quote[0]
	for _, first := range firsts {
		if first != 0 && text[bounds[first]+1] == quote {
			count++
		}
	}
	return count
}
