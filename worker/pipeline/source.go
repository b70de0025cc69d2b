package pipeline

import (
	"context"
	"errors"
	"io"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker/column"
)

// Source is rows that can be read in parts, by several goroutines at once.
type Source interface {
	// Info describes the source. It is cheap.
	Info() SourceInfo
	// Scan starts a pass over all rows. Passes follow each other; each gives
	// every row again.
	Scan(ctx context.Context, options ScanOptions) (Scan, error)
	Close() error
}

// SourceInfo describes a source.
type SourceInfo struct {
	// Name is for messages and the history, and holds no secret.
	Name   string
	Schema column.Schema
	// Ordered promises that the parts, taken by index, are the rows in their
	// order, and that none is far larger than was asked. Equal options then
	// give equal parts.
	Ordered bool
	// OnePart says that one reader gets all rows, which have no better place
	// than their number. The pipeline deals them out as ordered parts.
	OnePart bool
	// Bytes is the sum of all Batch.Bytes, Rows the number of rows, and
	// RowBytes the decoded size of a row. Each is an estimate, or 0.
	Bytes, Rows int64
	RowBytes    int
	// Fingerprint changes whenever the rows may have. It is empty when the
	// source cannot tell.
	Fingerprint string
	// IsVerbatim says that the Origin of each batch is Verbatim, so a bad row is
	// whole whichever columns are read.
	IsVerbatim bool
	// IsExport is true of files and streams. One that has no rows may be the
	// work of a producer that failed, whereas a database's empty result is an answer.
	IsExport bool
	// Listings are the files that the rows come from, so that a load can tell that it reads its own target.
	Listings []storage.Listing
	// Notices tell the user what was chosen for them.
	Notices []string
}

func (i SourceInfo) isOrdered() bool { return i.Ordered || i.OnePart }

// ScanOptions are wishes; a source may come close.
type ScanOptions struct {
	// Readers is the most readers that will be opened.
	Readers int
	// PartBytes is the decoded size of a part.
	PartBytes int64
	// BatchRows is the rows in a batch. A source sends fewer once a batch has
	// a few megabytes.
	BatchRows int
	// Unused marks columns that nobody looks at, whose vectors may be nil.
	// It is nil or has an entry per column.
	Unused []bool
	// Notify, if any, takes what only the whole pass can tell, from Scan.Close.
	Notify func(notice string)
	// Skip, if any, counts lines that are neither rows nor the header. What is
	// a noun for one of them, such as "title line" or "blank line". It may be
	// called from any goroutine, and from Scan.Close.
	Skip func(what string, lines int64)
	// EmptyFile, if any, takes the URI of each file that has no rows, from any goroutine.
	EmptyFile func(uri string)
}

// Scan is one pass over a source.
type Scan interface {
	// NewReader is called once by each goroutine, concurrently.
	NewReader(ctx context.Context) (Reader, error)
	// Close is called after every reader's Close, also when rows remain.
	Close() error
}

// Reader reads parts for one goroutine, and owns its buffers or connection.
type Reader interface {
	// NextPart claims the next part that no reader has, and returns its
	// index, counted from 0 without gaps. It returns io.EOF when none is left.
	NextPart(ctx context.Context) (index int, err error)
	// ReadPart passes the claimed part's rows to emit, and stops at emit's
	// first error, which it returns. A cut-off input is an error, never an end.
	ReadPart(ctx context.Context, emit func(*column.Batch) error) error
	Close() error
}

// IsEnd takes only io.EOF itself: one that is wrapped is a cut connection.
func IsEnd(err error) bool { return err == io.EOF } //nolint:errorlint // Unwrapping is the mistake to avoid.

// ErrSampleMisled is what an Inferrer's reader returns for a row that does not
// fit what was inferred. The load is undone, and starts again after InferFromAll.
var ErrSampleMisled = errors.New("a later row does not fit the sample")

// Inferrer is a Source whose types come from a sample.
type Inferrer interface {
	// Adopt fixes the type of each column to that of an existing table's. A
	// zero Type leaves that column inferred. It fails when the text is
	// ambiguous as that type.
	Adopt(types []column.Type) error
	// Confirm fails when the inferred types rest on a guess that the user must
	// settle, such as the order of day and month. It may read the whole source
	// to find out, and may change Info. It is called before rows are used.
	Confirm(ctx context.Context) error
	// InferFromAll infers from every row, after which no reader returns
	// ErrSampleMisled. It may change Info.
	InferFromAll(ctx context.Context) error
}

// HeaderGuesser is an Inferrer whose names may be a first row of data. Confirm
// then fails, unless AcceptHeader was called.
type HeaderGuesser interface {
	// AcceptHeader says that an existing table has a column of each name.
	AcceptHeader()
}

// RejectColumn heads the first column of a reject file, which holds the
// reason. The delimited reader drops it, so that a mended file loads as it is.
const RejectColumn = "vqload_error"

// Verbatim is an Origin that can write bad rows in the source's own dialect,
// so that a reject file loads with the same options as the source.
type Verbatim interface {
	column.Origin
	// AppendRejectHeader appends what starts a reject file.
	AppendRejectHeader(to []byte) []byte
	// AppendReject appends the reason, then the row as it was.
	AppendReject(to []byte, row int, reason string) []byte
}
