package output

import (
	"io"
	"slices"
	"sync"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// blockBytes lets a block be written out while it is still in the cache.
const blockBytes = 256 << 10

// printOnly completes a pipeline.Format that is only ever printed.
type printOnly struct{}

func (printOnly) Extension() string { return "" }
func (printOnly) PartBytes() int64  { return pipeline.DefaultPartBytes }

// RowPrinter appends the text of one row. It is called from many goroutines.
type RowPrinter func(to []byte, batch *column.Batch, row int) []byte

// ByRow returns the format that has nothing but each row's own text.
func ByRow(appendRow RowPrinter) pipeline.Format {
	return &byRow{appendRow: appendRow, blocks: sync.Pool{New: func() any { return new(text) }}}
}

type byRow struct {
	printOnly
	appendRow RowPrinter
	blocks    sync.Pool
}

type text []byte

func (t *text) Size() int64 { return int64(len(*t)) }

func (f *byRow) NewEncoder() pipeline.Encoder      { return &rowEncoder{f, f.blocks.Get().(*text)} }
func (f *byRow) NewFile(w io.Writer) pipeline.File { return rowFile{f, w} }

type rowEncoder struct {
	*byRow
	block *text
}

func (e *rowEncoder) Encode(batch *column.Batch) (full bool, _ error) {
	to := *e.block
	for row := range batch.Rows {
		to = e.appendRow(to, batch, row)
	}
	*e.block = to
	return len(to) >= blockBytes, nil
}

func (e *rowEncoder) Cut() (pipeline.Block, error) {
	cut := e.block
	e.block = e.blocks.Get().(*text)
	// Growing row by row would leave several times as much garbage.
	*e.block = slices.Grow(*e.block, len(*cut))
	return cut, nil
}

type rowFile struct {
	*byRow
	w io.Writer
}

func (f rowFile) Append(block pipeline.Block) error {
	rows := block.(*text)
	_, err := f.w.Write(*rows)
	*rows = (*rows)[:0]
	f.blocks.Put(rows)
	return err
}

func (rowFile) Finish() error { return nil }
