package parquet

import (
	"fmt"

	"github.com/parquet-go/parquet-go/format"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// rowGroup is a pipeline.Block. The offsets of its chunks count from its start.
type rowGroup struct {
	pages  pieces
	slabs  slabs
	chunks []format.ColumnChunk
	rows   int64
}

func (g *rowGroup) Size() int64 { return g.pages.size }

type encoder struct {
	format *Format
	pages  *pageWriter
	chunks []chunkWriter
	rows   int64
	// sourceBytes is a low guess at what the rows took in their source.
	sourceBytes int64
}

// NewEncoder implements pipeline.Format.
func (f *Format) NewEncoder() pipeline.Encoder {
	e := &encoder{format: f, pages: newPageWriter(f.codec), chunks: make([]chunkWriter, len(f.elements))}
	dense := new(denseValues)
	for i := range e.chunks {
		e.chunks[i] = newChunkWriter(&f.elements[i], newValues(f.schema[i].Type, &f.elements[i], dense), e.pages)
	}
	return e
}

// Encode reports a full block only at twice the size of a part, so that a part
// normally makes one row group.
func (e *encoder) Encode(batch *column.Batch) (full bool, err error) {
	var source, held int64
	growth := max(float64(e.format.options.RowGroupSize)/float64(e.sourceBytes+1), 1)
	for i := range e.chunks {
		chunk := &e.chunks[i]
		if err := chunk.add(batch.Columns[i], growth); err != nil {
			return false, fmt.Errorf("column %s: %w", chunk.element.Name, err)
		}
		source += chunk.sourceBytes
		held += chunk.pages.size + int64(len(chunk.plain))
	}
	e.rows, e.sourceBytes = e.rows+int64(batch.Rows), source
	return max(source, held) >= 2*e.format.options.RowGroupSize, nil
}

func (e *encoder) Cut() (pipeline.Block, error) {
	group := &rowGroup{rows: e.rows, chunks: make([]format.ColumnChunk, len(e.chunks))}
	for i := range e.chunks {
		chunk := &e.chunks[i]
		if err := chunk.finish(); err != nil {
			return nil, fmt.Errorf("column %s: %w", chunk.element.Name, err)
		}
		group.chunks[i].MetaData = chunk.describe(group.Size())
		group.pages.take(&chunk.dictionaryPage)
		group.pages.take(&chunk.pages)
		chunk.reset()
	}
	group.slabs, e.pages.slabs = e.pages.slabs, slabs{}
	e.rows, e.sourceBytes = 0, 0
	return group, nil
}
