package delimited

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/textfile"
	"github.com/vqload/vqload/worker/pipeline"
)

// blockBytes lets a block be written out while it is still in the cache.
const blockBytes = 512 << 10

// printedBytes are all that a column.Printer writes for a number or a time.
const printedBytes = "0123456789+-.: BCINaefilnrstuy"

// Format writes rows in a dialect.
type Format struct {
	schema  column.Schema
	dialect Dialect
	columns []columnFormat
	// special has the bytes that a value may hold only inside quotes.
	special byteSet
	body    encoding.Encoding
	// start is the byte order mark and the header, encoded.
	start  []byte
	blocks sync.Pool
}

var _ pipeline.Format = (*Format)(nil)

// columnFormat is what is decided once per column.
type columnFormat struct {
	// print is nil for a text, which is its own bytes.
	print column.Printer
	// plain is true when no value needs quotes, and quoted when all get them.
	plain, quoted bool
	// end is the separator that follows.
	end string
}

// NewFormat returns the format of files with the given columns. It fails for a
// dialect that contradicts itself, or whose charset cannot hold the header.
func NewFormat(schema column.Schema, dialect Dialect) (*Format, error) {
	if err := dialect.check(); err != nil {
		return nil, err
	}
	f := &Format{schema: schema, dialect: dialect, special: byteSetOf("\r\n")}
	for _, r := range dialect.FieldSeparator + dialect.RowSeparator + dialect.Quote {
		f.special[string(r)[0]] = true
	}
	if dialect.Backslashes {
		f.special['\\'], f.special[0] = true, true
	}
	for at := range schema {
		f.columns = append(f.columns, f.columnFormat(at))
	}
	var marked bool
	f.body, marked = textfile.BodyEncoding(dialect.Charset)
	if marked {
		f.start = []byte(textfile.BOM)
	}
	if err := f.appendHeader(); err != nil {
		return nil, err
	}
	var err error
	f.start, err = f.body.NewEncoder().Bytes(f.start)
	return f, err
}

func (f *Format) columnFormat(at int) columnFormat {
	d, t := &f.dialect, f.schema[at].Type
	c := columnFormat{print: d.Printers[at], end: d.FieldSeparator}
	if at == len(f.schema)-1 {
		c.end = d.RowSeparator
	}
	isBytes := t.Kind == column.Text || t.Kind == column.Blob
	c.quoted = d.Quoting == QuoteAll || d.Quoting == QuoteText && isBytes
	if c.print == nil && t.Kind != column.Text {
		c.print = column.NewPrinter(t)
		couldBeNull := d.Null != "" && strings.Trim(d.Null, printedBytes) == ""
		c.plain = !c.quoted && !isBytes && !couldBeNull && !f.special.meets([]byte(printedBytes))
	}
	return c
}

func (f *Format) appendHeader() error {
	if !f.dialect.Header {
		return nil
	}
	survives := newRoundTrip(f.dialect.Charset)
	for at, col := range f.schema {
		if !survives([]byte(col.Name)) {
			return fmt.Errorf("the column name %q %s", col.Name, f.lacking())
		}
		f.start = append(f.appendValue(f.start, []byte(col.Name), false), f.columns[at].end...)
	}
	return nil
}

func (f *Format) lacking() string {
	return fmt.Sprintf("has a character that %s lacks; set DFInsertWorker.encoding to UTF-8", f.dialect.Charset.Name)
}

// Checks make a bad row of each text that the charset cannot hold.
func (f *Format) Checks() []pipeline.Check {
	if textfile.IsUnicode(f.dialect.Charset) {
		return nil
	}
	var checks []pipeline.Check
	test := column.EachValue(newRoundTrip(f.dialect.Charset), f.lacking())
	for at, col := range f.schema {
		if col.Type.Kind == column.Text {
			checks = append(checks, pipeline.Check{Column: at, Test: test})
		}
	}
	return checks
}

// Extension ends the names of files.
func (f *Format) Extension() string { return f.dialect.Extension }

// PartBytes is the usual size, because rows are independent of each other.
func (f *Format) PartBytes() int64 { return pipeline.DefaultPartBytes }

// appendValue appends a value that is not NULL, in quotes if it needs them.
func (f *Format) appendValue(to, value []byte, quoted bool) []byte {
	d := &f.dialect
	special := f.special.meets(value)
	if !special && !quoted && !f.isMistakable(value) {
		return append(to, value...)
	}
	to = append(to, d.Quote...)
	if special && d.Backslashes {
		value = bytes.ReplaceAll(bytes.ReplaceAll(value, []byte(`\`), []byte(`\\`)), []byte{0}, []byte(`\0`))
	}
	for special {
		at := bytes.Index(value, []byte(d.Quote))
		if at < 0 {
			break
		}
		at += len(d.Quote)
		to, value = append(append(to, value[:at]...), d.Quote...), value[at:]
	}
	return append(append(to, value...), d.Quote...)
}

// isMistakable reports whether a bare value could be read as a NULL, as
// PostgreSQL's end of data, or as a byte order mark.
func (f *Format) isMistakable(value []byte) bool {
	return len(value) == 0 || string(value) == f.dialect.Null || string(value) == `\.` ||
		len(value) >= len(textfile.BOM) && string(value[:len(textfile.BOM)]) == textfile.BOM
}

// NewEncoder returns an encoder for one goroutine.
func (f *Format) NewEncoder() pipeline.Encoder { return &encoder{format: f, rows: f.newBlock()} }

type block struct{ text []byte }

func (b *block) Size() int64 { return int64(len(b.text)) }

func (f *Format) newBlock() *block {
	if b, ok := f.blocks.Get().(*block); ok {
		b.text = b.text[:0]
		return b
	}
	return &block{}
}

type encoder struct {
	format *Format
	// rows is in UTF-8 until it is cut.
	rows    *block
	printed []byte
}

func (e *encoder) Encode(batch *column.Batch) (full bool, err error) {
	f, to := e.format, e.rows.text
	for row := range batch.Rows {
		for at, v := range batch.Columns {
			c := &f.columns[at]
			switch {
			case v.NullCount > 0 && v.IsNull(row):
				to = append(to, f.dialect.Null...)
			case c.plain:
				to = c.print(to, v, row)
			case c.print == nil:
				to = f.appendValue(to, v.Bytes(row), c.quoted)
			default:
				e.printed = c.print(e.printed[:0], v, row)
				to = f.appendValue(to, e.printed, c.quoted)
			}
			if len(c.end) == 1 {
				to = append(to, c.end[0])
			} else {
				to = append(to, c.end...)
			}
		}
	}
	e.rows.text = to
	return len(to) >= blockBytes, nil
}

func (e *encoder) Cut() (pipeline.Block, error) {
	f, cut := e.format, e.format.newBlock()
	if f.dialect.Charset.IsUTF8() {
		// Growing row by row would leave several times as much garbage.
		cut.text = slices.Grow(cut.text, len(e.rows.text))
		cut, e.rows = e.rows, cut
		return cut, nil
	}
	var err error
	cut.text, _, err = transform.Append(f.body.NewEncoder(), cut.text, e.rows.text)
	if err != nil {
		return nil, fmt.Errorf("a value %s: %w", f.lacking(), err)
	}
	e.rows.text = e.rows.text[:0]
	return cut, nil
}

// NewFile starts a file, with its own byte order mark and header.
func (f *Format) NewFile(w io.Writer) pipeline.File {
	return &outputFile{format: f, to: w, start: f.start}
}

type outputFile struct {
	format *Format
	to     io.Writer
	// start is what must still be written before the first row.
	start []byte
}

func (o *outputFile) Append(b pipeline.Block) error {
	if err := o.writeStart(); err != nil {
		return err
	}
	_, err := o.to.Write(b.(*block).text)
	o.format.blocks.Put(b)
	return err
}

func (o *outputFile) Finish() error { return o.writeStart() }

func (o *outputFile) writeStart() error {
	if len(o.start) == 0 {
		return nil
	}
	_, err := o.to.Write(o.start)
	o.start = nil
	return err
}
