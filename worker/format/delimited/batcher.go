package delimited

import (
	"bytes"
	"context"
	"errors"
	"math"
	"unicode/utf8"

	vectorutf8 "github.com/segmentio/asm/utf8"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/infer"
	"github.com/vqload/vqload/worker/format/textfile"
	"github.com/vqload/vqload/worker/pipeline"
)

// batcher turns one goroutine's chunks into batches, and is their Origin.
type batcher struct {
	source  *source
	columns []columnReader
	batch   column.Batch
	grid    grid
	shape   rowShape

	chunk chunk
	// at is where the grid's text starts in the chunk.
	at int
	// firsts has the first bound of each row of the batch. A row that is bad as
	// a whole has 0, where the bounds of empty fields are.
	firsts []uint32
	// data is the rows' text. It is a copy where values must be unescaped,
	// because a reject file needs the rows as they were.
	data, copied []byte
	// checkAll is true when there may be quotes in a column that has had none.
	checkAll bool
	scratch  infer.Scratch
	// emptyRows counts the rows of only delimiters.
	emptyRows int64
	skipped   skipCounts
	padded    []paddedRow

	// counted is a position in the chunk, and line the number of its line.
	counted int
	line    int64
}

func newBatcher(s *source, plans []infer.Plan) *batcher {
	b := &batcher{source: s}
	b.batch.Origin, b.grid.pads = b, s.options.padRows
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
	b.grid.setLayout(c.layout.syntax, c.layout.width)
	b.shape = b.source.options.rowShape(c.layout)
	b.skipped.blank += c.skipped.blank
	b.skipped.last += c.skipped.last
	share := func(at int) int64 { return c.stored * int64(at) / int64(len(c.text)) }
	var reported int64
	for b.at = 0; b.at < len(c.text); b.at += b.grid.size {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		b.grid.index(c.text[b.at:], batchRows)
		if err := b.fill(); err != nil {
			return err
		}
		if b.batch.Rows == 0 {
			continue
		}
		done := share(b.at + b.grid.size)
		b.batch.Bytes, reported = done-reported, done
		if err := emit(&b.batch); err != nil {
			return err
		}
	}
	return nil
}

// fill makes the batch of the grid's rows.
func (b *batcher) fill() error {
	g := &b.grid
	b.batch.Faults = b.batch.Faults[:0]
	b.dropRepeatedHeaders()
	if err := b.takeRows(); err != nil {
		return err
	}
	b.findNonRows()
	if err := b.checkEnd(); err != nil {
		return err
	}
	b.batch.Rows = len(g.rows)
	if !vectorutf8.Valid(g.text[:g.size]) {
		if err := b.findInvalid(); err != nil {
			return err
		}
	}
	b.data = g.text[:g.size+slack]
	if g.quotes == innerQuotes {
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
	g := &b.grid
	b.checkAll = g.quotes != noQuotes
	if g.quotes != outerQuotes {
		return
	}
	usual := 0
	for i := range b.columns {
		if b.columns[i].quoted {
			usual++
		}
	}
	if 2*usual < len(b.columns) {
		left := bytes.Count(g.text[:g.size], g.syntax.quote)
		for i := range b.columns {
			if c := &b.columns[i]; c.quoted {
				left -= 2 * g.countQuoted(b.firsts, b.chunk.layout.order[c.field])
			}
		}
		b.checkAll = left != 0
	}
}

// takeRows drops the blank rows, and finds those that are bad as a whole.
func (b *batcher) takeRows() error {
	g, o := &b.grid, b.source.options
	b.firsts, b.padded = b.firsts[:0], b.padded[:0]
	if g.open {
		return b.neverClosed(len(g.rows) - 1)
	}
	all, mostEmpty := g.rows, g.width*len(g.syntax.separators[0].text)
	if b.chunk.layout.rejects {
		// The reason before an empty row has any length.
		mostEmpty = math.MaxInt
	}
	// A sparse table has many rows of NULLs, which are their delimiters and no more.
	allNulls := -1
	if o.emptyRows == nullRows && g.syntax.simple && !g.pads && !b.chunk.layout.rejects {
		allNulls = g.width - 1
	}
	g.rows = g.rows[:0]
	for _, row := range all {
		size, suspect := int(row.end)-g.start(row), g.passSuspects(row) && !o.quoteGiven
		isEven := int(row.fields) == g.width
		switch {
		case isEven && size > mostEmpty && size <= o.mostRowBytes && !suspect:
		case isEven && size == allNulls:
			b.emptyRows++
		default:
			if err := b.takeOddRow(row, mostEmpty, suspect); err != nil {
				return err
			}
			continue
		}
		g.rows, b.firsts = append(g.rows, row), append(b.firsts, row.first)
	}
	return nil
}

// takeOddRow takes a row that may be blank, empty, uneven or too long, or may hide others.
func (b *batcher) takeOddRow(row gridRow, mostEmpty int, suspect bool) error {
	g, o := &b.grid, b.source.options
	line, fields := g.line(row), int(row.fields)
	if b.chunk.layout.rejects && bytes.HasPrefix(bytes.TrimPrefix(line, []byte(textfile.BOM)), []byte(pipeline.RejectColumn)) {
		g.rows = append(g.rows, row)
		return &worker.Error{
			Code: worker.CodeBadInput, Place: b.Place(len(g.rows) - 1), Err: errors.New("the rejected rows of another input start here"),
			Hint: worker.Hintf("mend the rows in the query's own inputs, and run the statement again"),
		}
	}
	if fields != g.width {
		if fields == 1 && len(bytes.TrimSpace(line)) == 0 {
			b.skipped.blank++
			return nil
		}
		row = b.evenOut(row)
	}
	empty := len(g.line(row)) <= mostEmpty && b.isEmpty(row)
	if empty {
		b.emptyRows++
	}
	if empty && o.emptyRows == blankRows {
		b.skipped.empty++
		return nil
	}
	at := len(g.rows)
	g.rows, b.firsts = append(g.rows, row), append(b.firsts, row.first)
	if len(line) > o.mostRowBytes {
		return o.tooLongAt(b.Place(at))
	}
	swallowed := 0
	if suspect {
		swallowed = b.shape.swallowed(line)
	}
	switch {
	case swallowed > 0:
		b.setAside(at, o.strayQuote(line, swallowed))
	case int(row.fields) != g.width:
		b.setAside(at, b.uneven(row))
	case empty && o.emptyRows == doubtfulRows:
		b.setAside(at, doubtfulEmptyRow())
	case fields < g.width:
		b.padded = append(b.padded, paddedRow{at, fields})
	}
	return nil
}

func doubtfulEmptyRow() column.Fault {
	option := properties.ReadSkipEmptyRows.Declaration
	return column.Fault{
		Reason: "the row has only delimiters, so it may be a blank row or one of NULLs",
		Hint: worker.Hintf("give %s to leave such rows out, or %s to load them",
			worker.Option(option, "true"), worker.Option(option, "false")),
	}
}

func (b *batcher) isEmpty(row gridRow) bool {
	if int(row.fields) != b.grid.width {
		return false
	}
	for _, field := range b.chunk.layout.order {
		if len(b.grid.field(row, field)) > 0 {
			return false
		}
	}
	return true
}

func (b *batcher) setAside(row int, fault column.Fault) {
	b.firsts[row], fault.Row = 0, row
	b.batch.Faults = append(b.batch.Faults, fault)
}

// startsFile reports whether the batch has the first row of its file.
func (b *batcher) startsFile() bool { return b.at == 0 && b.chunk.line == b.chunk.layout.line }

// findInvalid sets aside the rows that are not UTF-8. In another charset the
// bytes are gone, so the row could not be kept in a reject file.
func (b *batcher) findInvalid() error {
	l, o := b.chunk.layout, b.source.options
	for at, row := range b.grid.rows {
		switch {
		case utf8.Valid(b.grid.line(row)):
			continue
		case !l.charset.IsUTF8():
			return o.undecodableAt(b.Place(at), "the row", b.grid.line(row), l.charset)
		case b.firsts[at] == 0:
			continue
		}
		for _, c := range b.columns {
			if value := b.grid.field(row, l.order[c.field]); !utf8.Valid(value) {
				reason := textfile.ExplainInvalid(value, l.charset)
				b.setAside(at, column.Fault{Column: c.Name, Value: string(value), Reason: reason, Hint: o.encodingHint(l.charset)})
				break
			}
		}
	}
	return nil
}
