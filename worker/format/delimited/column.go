package delimited

import (
	"bytes"
	"fmt"
	"sync/atomic"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// columnPlan is how one pass reads a column.
type columnPlan struct {
	column.Column
	field    int
	nulls    nullTexts
	spelling spelling
	// codes is not nil when the type is an existing table's, which says nothing of what the text means.
	codes *column.Codes
	// doubtsGroups rejects such as 192.168.100.200, which only a decimal comma would show to be a number.
	doubtsGroups bool
	// doubtsPoint rejects 1.234 among decimal commas, where nothing shows that points group thousands.
	doubtsPoint bool
	// latestYear, unless it is empty, is the last that a year of two digits may stand for.
	latestYear string
	// misled is not nil while a value that does not fit is a reason to infer
	// again. Such a value sets it, and ends the pass unless that goes on.
	misled *atomic.Bool
	goesOn bool
	// A spare field must be empty, and an unused one is not looked at.
	spare, unused bool
}

// columnReader reads a column for one goroutine.
type columnReader struct {
	columnPlan
	// values is nil for an unused column. A text column has no cast.
	values *column.Vector
	cast   column.Cast
	// quoted is true once a value was.
	quoted bool
}

func newColumnReader(p columnPlan) columnReader {
	c := columnReader{columnPlan: p}
	if !p.unused {
		c.values = &column.Vector{Type: p.Type}
	}
	// Text can be cast to every type.
	c.cast, _ = column.NewCast(textType, p.Type)
	switch {
	case c.cast != nil && p.misled != nil:
		c.cast = column.NewStrictParser(p.Type)
	case p.codes != nil:
		c.cast, _ = p.codes.NewCast(textType, p.Type)
	}
	return c
}

// read fills the column's vector for a batch.
func (c *columnReader) read(b *batcher) error {
	text := c.values
	if c.cast != nil {
		text = &b.text
		text.Reset(textType, b.batch.Rows)
	}
	c.values.Reset(c.Type, b.batch.Rows)
	c.readText(b, text)
	var misled error
	reject := func(row int, reason string) {
		value := text.Bytes(row)
		switch trimmed := bytes.TrimSpace(value); {
		case c.nulls.has(trimmed):
		case c.misled == nil:
			fault := column.Fault{Row: row, Column: c.Name, Value: string(value)}
			fault.Reason, fault.Hint = c.explain(trimmed, reason, b.headerHint(row, trimmed))
			b.batch.Faults = append(b.batch.Faults, fault)
		case c.goesOn:
			c.misled.Store(true)
			c.unused = true
		case misled == nil:
			c.misled.Store(true)
			misfit := column.Fault{Column: c.Name, Value: string(value), Reason: "is not like the " + c.Type.String() + " values before it"}
			misled = fmt.Errorf("%s: %s: %w", b.Place(row), misfit, pipeline.ErrSampleMisled)
		}
	}
	switch {
	case c.spare:
		for row := range text.Present {
			reject(row, "follows the last column; remove it, or give the table a column for it")
		}
	case c.spelling != nil:
		c.cast(c.respell(b, text, reject), c.values, reject)
	case c.cast != nil:
		c.cast(text, c.values, reject)
	}
	return misled
}

// readText points a vector at the column's values, without their quotes.
func (c *columnReader) readText(b *batcher, v *column.Vector) {
	v.Data = b.data
	field := b.chunk.layout.order[c.field]
	b.grid.column(v, b.firsts, field)
	if c.nulls.keepsEmpty && c.cast == nil && !c.spare {
		b.keepEmpty(v, field)
	}
	if len(c.nulls.words) > 0 {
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
	if mayBeNull && c.cast != nil {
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
		if value := v.Bytes(row); c.nulls.has(value) && (len(value) > 0 || c.cast != nil) {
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
	quote, quick, mostNull := s.quote[0], len(s.quote) == 1, c.nulls.longest()+2*len(s.quote)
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

// respell returns the values as a cast reads them.
func (c *columnReader) respell(b *batcher, from *column.Vector, reject column.Reject) *column.Vector {
	to := &b.respelt
	to.Reset(textType, from.Len())
	copy(to.Nulls, from.Nulls)
	to.NullCount = from.NullCount
	for row := range from.Present {
		value := bytes.TrimSpace(from.Bytes(row))
		switch data, how := c.spelling.respell(to.Data, value); {
		case how == asWritten:
			to.SetBytes(row, value)
		case how == foreign:
			to.SetNull(row)
			reject(row, "is not a number with "+c.spelling.String())
		case c.doubtsGroups && bytes.IndexByte(value, ',') < 0:
			to.SetNull(row)
			reject(row, "may be a code, or a number with its thousands grouped")
		case c.doubtsPoint && hasLonePoint(value):
			to.SetNull(row)
			reject(row, mayGroup)
		case c.latestYear != "" && isGuessedAfter(c.latestYear, data[len(to.Data):], value):
			to.SetNull(row)
			b.batch.Faults = append(b.batch.Faults, futureYear(row, c.Name, data[len(to.Data):], value))
		default:
			to.SetAppended(row, data)
		}
	}
	return to
}
