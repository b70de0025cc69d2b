package delimited

import (
	"bytes"
	"context"
	"unicode/utf8"

	vectorutf8 "github.com/segmentio/asm/utf8"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/infer"
	"github.com/vqload/vqload/worker/format/textfile"
)

// batcher turns one goroutine's chunks into batches, and is their Origin.
type batcher struct {
	rowChecker
	columns []columnReader
	scratch infer.Scratch
	// data is the rows' text. It is a copy where values must be unescaped,
	// because a reject file needs the rows as they were.
	data, copied []byte
	// checkAll is true when there may be quotes in a column that has had none.
	checkAll bool
}

func newBatcher(s *source, plans []infer.Plan) *batcher {
	b := &batcher{}
	b.source, b.batch.Origin, b.index.pads = s, b, s.options.padRows
	for at, plan := range plans {
		c := columnReader{Parser: infer.NewParser(plan, &b.scratch), field: s.fields[at]}
		b.columns = append(b.columns, c)
		if !plan.MustBeEmpty {
			b.batch.Columns = append(b.batch.Columns, c.Values)
		}
	}
	return b
}

func (b *batcher) emitChunk(ctx context.Context, c chunk, batchRows int, emit func(*column.Batch) error) error {
	b.chunk, b.counted, b.line = c, 0, c.line
	b.index.setLayout(c.layout.syntax, c.layout.width)
	b.shape = b.source.options.rowShape(c.layout)
	b.skipped.blank += c.skipped.blank
	b.skipped.last += c.skipped.last
	share := func(at int) int64 { return c.stored * int64(at) / int64(len(c.text)) }
	var reported int64
	for b.at = 0; b.at < len(c.text); b.at += b.index.size {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		b.index.build(c.text[b.at:], batchRows)
		if err := b.fill(); err != nil {
			return err
		}
		if b.batch.Rows == 0 {
			continue
		}
		done := share(b.at + b.index.size)
		b.batch.Bytes, reported = done-reported, done
		if err := emit(&b.batch); err != nil {
			return err
		}
	}
	return nil
}

// fill checks the indexed rows, and converts them into the batch.
func (b *batcher) fill() error {
	index := &b.index
	b.batch.Faults = b.batch.Faults[:0]
	b.dropRepeatedHeaders()
	if err := b.takeRows(); err != nil {
		return err
	}
	b.rejectNonData()
	if err := b.checkEnd(); err != nil {
		return err
	}
	b.batch.Rows = len(index.rows)
	if !vectorutf8.Valid(index.text[:index.size]) {
		if err := b.findInvalid(); err != nil {
			return err
		}
	}
	b.data = index.text[:index.size+slack]
	if index.quotes == innerQuotes {
		b.copied = append(b.copied[:0], b.data...)
		b.data = b.copied
	}
	b.findQuoted()
	for i := range b.columns {
		c := &b.columns[i]
		if c.Unused {
			continue
		}
		c.readText(b, c.Start(b.batch.Rows))
		if err := c.Parse(&b.batch); err != nil {
			return err
		}
	}
	return nil
}

// findQuoted decides which columns may have quotes. Most files quote in a few
// columns only, and a count shows that those still account for every quote.
func (b *batcher) findQuoted() {
	index := &b.index
	b.checkAll = index.quotes != noQuotes
	if index.quotes != outerQuotes {
		return
	}
	usual := 0
	for i := range b.columns {
		if b.columns[i].quoted {
			usual++
		}
	}
	if 2*usual < len(b.columns) {
		left := bytes.Count(index.text[:index.size], index.syntax.quote)
		for i := range b.columns {
			if c := &b.columns[i]; c.quoted {
				left -= 2 * index.countQuoted(b.firsts, b.chunk.layout.order[c.field])
			}
		}
		b.checkAll = left != 0
	}
}

// findInvalid sets aside the rows that are not UTF-8. In another charset the
// bytes are gone, so the row could not be kept in a reject file.
func (b *batcher) findInvalid() error {
	l, o := b.chunk.layout, b.source.options
	for at, row := range b.index.rows {
		switch {
		case utf8.Valid(b.index.line(row)):
			continue
		case !l.charset.IsUTF8():
			return o.undecodableAt(b.Place(at), "the row", b.index.line(row), l.charset)
		case b.firsts[at] == 0:
			continue
		}
		for _, c := range b.columns {
			if value := b.index.field(row, l.order[c.field]); !utf8.Valid(value) {
				reason := textfile.ExplainInvalid(value, l.charset)
				b.reject(at, column.Fault{Column: c.Name, Value: string(value), Reason: reason, Hint: o.encodingHint(l.charset)})
				break
			}
		}
	}
	return nil
}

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
	b.index.column(v, b.firsts, field)
	if c.Nulls.KeepsEmpty && c.IsText() && !c.MustBeEmpty {
		b.keepEmpty(v, field)
	}
	if len(c.Nulls.Words) > 0 {
		c.markNulls(v)
	}
	mayBeNull := false
	switch {
	case !b.checkAll && (!c.quoted || b.index.quotes == noQuotes):
	case len(b.index.syntax.escape) > 0:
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
		value, ok := b.index.syntax.unescape(v.Bytes(row))
		if !ok {
			c.misquoted(b, v, row, v.Spans[row])
		}
		v.Spans[row].End = v.Spans[row].Start + uint32(len(value))
	}
}

func (c *columnReader) misquoted(b *batcher, v *column.Vector, row int, field column.Span) {
	v.SetNull(row)
	line := b.index.line(b.index.rows[row])
	b.batch.Faults = append(b.batch.Faults, column.Fault{
		Row: row, Column: c.Name, Value: string(b.index.text[field.Start:field.End]), Reason: goesOnAfterQuote,
		Hint: b.source.options.quoteHint(line, doubleQuotes), Swallowed: b.rowsWithin(line),
	})
}

// unquote reports whether it left a value that may be a NULL.
func (c *columnReader) unquote(b *batcher, v *column.Vector) (mayBeNull bool) {
	s, data := b.index.syntax, b.data
	quote, quick, maxNull := s.quote[0], len(s.quote) == 1, c.Nulls.Longest()+2*len(s.quote)
	for row := range v.Present {
		span := v.Spans[row]
		if span.Start == span.End || data[span.Start] != quote {
			continue
		}
		field := data[span.Start:span.End]
		c.quoted, mayBeNull = true, mayBeNull || len(field) <= maxNull
		if inner := (column.Span{Start: span.Start + 1, End: span.End - 1}); quick && data[inner.End] == quote {
			size := len(field) - 2
			if b.index.quotes == innerQuotes {
				size = undouble(data[inner.Start:inner.End], b.index.text[inner.Start:inner.End], quote)
			}
			if size >= 0 {
				v.Spans[row] = column.Span{Start: inner.Start, End: inner.Start + uint32(size)}
				continue
			}
			copy(field, b.index.text[span.Start:])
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
