package delimited

import (
	"bytes"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/infer"
)

// columnReader takes the text of one column out of the rows, for its parser.
type columnReader struct {
	infer.Parser
	// field is a position in the header of the first file.
	field int
	// quoted is true once a value was.
	quoted bool
}

// readText points a vector at the column's values, without their quotes.
func (c *columnReader) readText(b *batcher, v *column.Vector) {
	v.Data = b.data
	field := b.chunk.layout.order[c.field]
	b.grid.column(v, b.firsts, field)
	if c.Nulls.KeepsEmpty && c.IsText() && !c.MustBeEmpty {
		b.keepEmpty(v, field)
	}
	if len(c.Nulls.Words) > 0 {
		c.markNulls(v)
	}
	mayBeNull := false
	switch {
	case !b.checkAll && (!c.quoted || b.grid.quotes == noQuotes):
	case len(b.grid.syntax.escape) > 0:
		c.unescape(b, v)
		mayBeNull = true
	default:
		mayBeNull = c.unquote(b, v)
	}
	if mayBeNull && !c.IsText() {
		c.markNulls(v)
	}
}

// keepEmpty makes the empty fields empty texts. Those that a row lacks stay NULL.
func (b *batcher) keepEmpty(v *column.Vector, field int) {
	clear(v.Nulls)
	v.NullCount = 0
	for _, fault := range b.batch.Faults {
		if b.firsts[fault.Row] == 0 {
			v.SetNull(fault.Row)
		}
	}
	for _, short := range b.padded {
		if field >= short.fields {
			v.SetNull(short.row)
		}
	}
}

func (c *columnReader) markNulls(v *column.Vector) {
	for row := range v.Present {
		if value := v.Bytes(row); c.Nulls.Has(value) && (len(value) > 0 || !c.IsText()) {
			v.SetNull(row)
		}
	}
}

func (c *columnReader) unescape(b *batcher, v *column.Vector) {
	for row := range v.Present {
		value, ok := b.grid.syntax.unescape(v.Bytes(row))
		if !ok {
			c.misquoted(b, v, row, v.Spans[row])
		}
		v.Spans[row].End = v.Spans[row].Start + uint32(len(value))
	}
}

func (c *columnReader) misquoted(b *batcher, v *column.Vector, row int, field column.Span) {
	v.SetNull(row)
	line := b.grid.line(b.grid.rows[row])
	b.batch.Faults = append(b.batch.Faults, column.Fault{
		Row: row, Column: c.Name, Value: string(b.grid.text[field.Start:field.End]), Reason: goesOnAfterQuote,
		Hint: b.source.options.quoteHint(line, doubleQuotes), Swallowed: b.rowsWithin(line),
	})
}

// unquote reports whether it left a value that may be a NULL.
func (c *columnReader) unquote(b *batcher, v *column.Vector) (mayBeNull bool) {
	s, data := b.grid.syntax, b.data
	quote, quick, mostNull := s.quote[0], len(s.quote) == 1, c.Nulls.Longest()+2*len(s.quote)
	for row := range v.Present {
		span := v.Spans[row]
		if span.Start == span.End || data[span.Start] != quote {
			continue
		}
		field := data[span.Start:span.End]
		c.quoted, mayBeNull = true, mayBeNull || len(field) <= mostNull
		if inner := (column.Span{Start: span.Start + 1, End: span.End - 1}); quick && data[inner.End] == quote {
			size := len(field) - 2
			if b.grid.quotes == innerQuotes {
				size = undouble(data[inner.Start:inner.End], b.grid.text[inner.Start:inner.End], quote)
			}
			if size >= 0 {
				v.Spans[row] = column.Span{Start: inner.Start, End: inner.Start + uint32(size)}
				continue
			}
			copy(field, b.grid.text[span.Start:])
		}
		if !s.quoteAt(field, 0) {
			continue
		}
		value, ok := s.unquote(field)
		v.Spans[row].Start += uint32(len(s.quote))
		v.Spans[row].End = v.Spans[row].Start + uint32(len(value))
		if !ok {
			c.misquoted(b, v, row, span)
		}
	}
	return mayBeNull
}

// undouble turns a copy of a text into one with one quote for each pair, and
// returns its size. It returns -1 when a quote stands alone.
func undouble(to, from []byte, quote byte) (size int) {
	// The copy is right already up to its first quote.
	size = bytes.IndexByte(from, quote)
	if size < 0 {
		return len(from)
	}
	for from = from[size:]; ; {
		// From starts with a quote. The second of the pair starts the next run.
		if len(from) < 2 || from[1] != quote {
			return -1
		}
		next := bytes.IndexByte(from[2:], quote)
		if next < 0 {
			return size + copy(to[size:], from[1:])
		}
		size, from = size+copy(to[size:], from[1:next+2]), from[next+2:]
	}
}
