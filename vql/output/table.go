package output

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

const (
	// sampleCells and sampleBytes bound the rows that are held back to measure
	// the columns. A later, wider value widens its column from there on.
	sampleCells = 100_000
	sampleBytes = 4 << 20
	// widestColumn keeps one huge value from padding all others. Longer values
	// are printed whole, and push the rest of their row to the right.
	widestColumn = 160
)

// table formats and measures cells as it encodes them. Only its file, which has
// seen all earlier rows, can pad them.
type table struct {
	printOnly
	schema   column.Schema
	printers []column.Printer
	blocks   sync.Pool
}

func newTable(schema column.Schema) *table {
	t := &table{schema: schema}
	t.blocks.New = func() any { return &cells{widths: make([]int, len(schema))} }
	for _, col := range schema {
		t.printers = append(t.printers, column.NewPrinter(col.Type))
	}
	return t
}

// cells are whole rows, with their characters in text.
type cells struct {
	text []byte
	all  []cell
	// widths has each column's.
	widths []int
}

type cell struct{ end, width int }

func (c *cells) Size() int64 { return int64(len(c.text) + 16*len(c.all)) }

// add takes what was appended to the text as the next cell.
func (c *cells) add(at int, text []byte) {
	start := len(c.text)
	width := len(text) - start
	if slices.ContainsFunc(text[start:], func(c byte) bool { return c < ' ' || c > '~' }) {
		text = appendVisible(text[:start], string(text[start:]), "")
		width = runewidth.StringWidth(string(text[start:]))
	}
	c.text, c.all = text, append(c.all, cell{len(text), width})
	if width <= widestColumn {
		c.widths[at] = max(c.widths[at], width)
	}
}

type tableEncoder struct {
	*table
	block *cells
}

func (t *table) NewEncoder() pipeline.Encoder { return &tableEncoder{t, t.blocks.Get().(*cells)} }

func (e *tableEncoder) Encode(batch *column.Batch) (full bool, _ error) {
	c := e.block
	for row := range batch.Rows {
		for at, v := range batch.Columns {
			if v.IsNull(row) {
				c.add(at, append(c.text, "NULL"...))
			} else {
				c.add(at, e.printers[at](c.text, v, row))
			}
		}
	}
	return c.Size() >= blockBytes, nil
}

func (e *tableEncoder) Cut() (pipeline.Block, error) {
	cut := e.block
	e.block = e.blocks.Get().(*cells)
	e.block.text, e.block.all = slices.Grow(e.block.text, len(cut.text)), slices.Grow(e.block.all, len(cut.all))
	return cut, nil
}

type tableFile struct {
	*table
	w       io.Writer
	widths  []int
	started bool
	// held are the blocks not yet printed, at first after the header.
	held                 []*cells
	heldCells, heldBytes int
	out                  []byte
}

func (t *table) NewFile(w io.Writer) pipeline.File {
	header := t.blocks.Get().(*cells)
	for at, col := range t.schema {
		header.add(at, append(header.text, col.Name...))
	}
	return &tableFile{table: t, w: w, widths: slices.Clone(header.widths), held: []*cells{header}}
}

func (f *tableFile) Append(block pipeline.Block) error {
	c := block.(*cells)
	for at, width := range c.widths {
		f.widths[at] = max(f.widths[at], width)
	}
	f.held, f.heldCells, f.heldBytes = append(f.held, c), f.heldCells+len(c.all), f.heldBytes+len(c.text)
	if f.heldCells < sampleCells && f.heldBytes < sampleBytes {
		return nil
	}
	return f.Finish()
}

func (f *tableFile) Finish() error {
	f.out = f.out[:0]
	for _, c := range f.held {
		f.appendRows(c)
		if !f.started {
			f.appendRule()
			f.started = true
		}
		c.text, c.all = c.text[:0], c.all[:0]
		clear(c.widths)
		f.blocks.Put(c)
	}
	f.held = f.held[:0]
	_, err := f.w.Write(f.out)
	return err
}

var padding = strings.Repeat(" ", widestColumn)

func (f *tableFile) appendRows(rows *cells) {
	out, start := f.out, 0
	for row := range slices.Chunk(rows.all, max(len(f.schema), 1)) {
		for at, c := range row {
			value, pad := rows.text[start:c.end], padding[:max(f.widths[at]-c.width, 0)]
			start = c.end
			if at > 0 {
				out = append(out, " |"...)
			}
			switch {
			case f.schema[at].Type.Kind <= column.Decimal:
				// Numbers are aligned to the right.
				out = append(append(append(out, ' '), pad...), value...)
			case at < len(row)-1:
				out = append(append(append(out, ' '), value...), pad...)
			case len(value) > 0:
				out = append(append(out, ' '), value...)
			}
		}
		out = append(out, '\n')
	}
	f.out = out
}

func (f *tableFile) appendRule() {
	for at, width := range f.widths {
		if at > 0 {
			f.out = append(f.out, '+')
		}
		f.out = append(f.out, strings.Repeat("-", width+2)...)
	}
	f.out = append(f.out, '\n')
}

// escapeLetter returns the letter that stands for a character after a
// backslash, or 0.
func escapeLetter(r rune) byte {
	switch r {
	case '\n':
		return 'n'
	case '\r':
		return 'r'
	case '\t':
		return 't'
	}
	return 0
}

// steersTerminal is true of the characters that move the cursor, start an
// escape sequence or reverse the text.
func steersTerminal(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// appendVisible writes control characters as escapes, except for those in keep.
func appendVisible(to []byte, text, keep string) []byte {
	for _, r := range text {
		switch {
		case !steersTerminal(r) || strings.ContainsRune(keep, r):
			to = utf8.AppendRune(to, r)
		case escapeLetter(r) != 0:
			to = append(to, '\\', escapeLetter(r))
		default:
			to = fmt.Appendf(to, `\u%04X`, r)
		}
	}
	return to
}

// Visible escapes the control characters of a message, which may quote data, except for its line ends and tabs.
func Visible(message string) string { return string(appendVisible(nil, message, "\n\t")) }
