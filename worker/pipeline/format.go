package pipeline

import (
	"io"

	"github.com/vqload/vqload/worker/column"
)

// Format is an insert worker's file format, for one schema. Rows are encoded
// into blocks on many goroutines, and the blocks are appended to files.
type Format interface {
	// Extension ends the names of files, such as ".parquet".
	Extension() string
	// PartBytes is the size of source part that suits the format. A block
	// never spans two parts of an ordered source.
	PartBytes() int64
	// NewEncoder returns an encoder for one goroutine.
	NewEncoder() Encoder
	// NewFile starts a file. A file with no blocks is valid too.
	NewFile(w io.Writer) File
}

// Encoder turns batches into blocks.
type Encoder interface {
	// Encode adds a batch to the block, and reports whether that is now full.
	Encode(batch *column.Batch) (full bool, err error)
	// Cut ends the block, which has at least one row, and starts another.
	Cut() (Block, error)
}

// Block is encoded rows, such as a row group. Only its own Format reads it.
type Block interface {
	// Size is the block's length in a file.
	Size() int64
}

// File strings blocks together.
type File interface {
	// Append writes a block, whose memory the Format may then reuse.
	Append(block Block) error
	// Finish writes the end of the file, and leaves the io.Writer open.
	Finish() error
}
