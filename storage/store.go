// Package storage defines where files live. The stores are its sibling
// packages; storage/stores picks one for a URI.
package storage

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"
)

// Store is one file system, bucket or container. Paths are absolute and
// separated by slashes. A missing file is an error that matches
// fs.ErrNotExist. Passing faults are retried inside the store, and no call
// waits for ever. A Store is safe for concurrent use.
type Store interface {
	// Create starts a file, making parent folders as needed. Nothing appears
	// at path, and a file already there is untouched, until Commit.
	Create(ctx context.Context, path string, options CreateOptions) (Writer, error)
	// Open opens a file. The reader lives no longer than ctx.
	Open(ctx context.Context, path string) (Reader, error)
	// Stat describes a file or a folder.
	Stat(ctx context.Context, path string) (Entry, error)
	// List returns every file below dir, at any depth, sorted by path. A
	// missing folder lists as empty.
	List(ctx context.Context, dir string) ([]Entry, error)
	// Rename moves a file or a folder, making parent folders as needed. It
	// fails with fs.ErrExist when to exists. It is one step on file systems,
	// and copy-then-delete on object stores.
	Rename(ctx context.Context, from, to string) error
	// Remove deletes a file, or a folder with all below it, and what
	// unfinished writes left there. A missing path is not an error.
	Remove(ctx context.Context, path string) error
	// WithLock calls do while no other process holds the lock of path, and waits
	// for one that does. The lock of a dead process expires, and a caller with
	// its tag takes it over at once. If the lock is lost, do's context ends.
	WithLock(ctx context.Context, path, tag string, do func(context.Context) error) error
}

// CreateOptions tunes one Create.
type CreateOptions struct {
	// Private makes the file, and each folder made for it, accessible to
	// this user alone.
	Private bool
	// Scratch skips the flush to disk, for a file that is useless after a
	// power cut.
	Scratch bool
	// Exclusive makes Commit fail with fs.ErrExist rather than replace a file.
	Exclusive bool
	// IfVersion makes Commit fail with ErrChanged unless it replaces the file of
	// this Entry.Version.
	IfVersion string
	// Tag goes into the name of the unfinished file, so that Abandon can tell
	// it from those of other writers. It holds letters, digits, '-' and '_'.
	Tag string
}

// IsConditional reports whether Commit depends on what is at the path.
func (o CreateOptions) IsConditional() bool { return o.Exclusive || o.IfVersion != "" }

// Conflict is the error of a Commit that finds a version at its path, or "" for no file.
func (o CreateOptions) Conflict(version string) error {
	switch {
	case o.Exclusive && version != "":
		return fs.ErrExist
	case o.IfVersion != "" && version != o.IfVersion:
		return ErrChanged
	}
	return nil
}

// Writer is a file being written. Write may return before the bytes have
// been sent, so that the caller's work overlaps the upload.
type Writer interface {
	io.Writer
	// Commit makes the whole file appear in one step. After a failure nothing
	// of it remains.
	Commit() error
	// Abort discards the file, unless Commit made it appear. It works after the
	// context has ended. When both return nil, there is nothing to Abandon.
	Abort() error
}

// Abandoner is a Store that can drop what a killed process left of one
// unfinished file, without touching a finished file at the same path.
type Abandoner interface {
	Abandon(ctx context.Context, path, tag string) error
}

// Reader is an open file. Read streams from the start; ReadAt is independent
// of it and safe for concurrent use.
type Reader interface {
	io.ReadCloser
	io.ReaderAt
	Size() int64
}

// ReadAhead says that ReadAt will ask for all from offset on, roughly in order.
// A reader on a network then fetches the bytes before they are needed. Any
// other, or nil, is left as it is.
func ReadAhead(r Reader, offset int64) {
	if distant, ok := r.(interface{ ReadAhead(offset int64) }); ok {
		distant.ReadAhead(offset)
	}
}

// Entry describes a file or a folder.
type Entry struct {
	Path     string
	Size     int64
	Modified time.Time
	IsDir    bool
	// Version changes with the file.
	Version string
	// IsStream marks a local pipe or device. It has no size, and can be read
	// only once, with Read.
	IsStream bool
}

// Resolver finds the store behind a URI or a local path.
type Resolver interface {
	Locate(ctx context.Context, uri string) (Location, error)
}

// EntryOf describes the file or folder at path on a file system.
func EntryOf(path string, info fs.FileInfo) Entry {
	entry := Entry{Path: path, Modified: info.ModTime(), IsDir: info.IsDir()}
	if !entry.IsDir {
		entry.Size = info.Size()
		entry.IsStream = !info.Mode().IsRegular()
	}
	return entry
}

// SortByPath puts entries into the order that List promises, and returns them.
func SortByPath(entries []Entry) []Entry {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	return entries
}

var (
	// ErrChanged means that a file was rewritten since it was described.
	ErrChanged = errors.New("the file changed while it was being read; wait until it is complete and run the load again")
	// ErrBeingWritten means that another program has a file open for writing.
	ErrBeingWritten = errors.New("another program is still writing the file; wait until it has closed it, and run the load again")
	// ErrIsFolder means that a folder stands where a file is needed.
	ErrIsFolder = errors.New("it is a folder, not a file")
	// ErrFinished means that a Writer was used after Commit or Abort.
	ErrFinished = errors.New("the file was already committed or aborted")
)

// Patience bounds how long a remote store waits. The zero value is the default.
type Patience struct {
	// Retry is how long one operation is tried again after passing faults.
	Retry time.Duration
	// Stall is how long a connection may stay silent before it counts as cut.
	Stall time.Duration
}

// OrDefault fills in what is not set. Two minutes outlast the failover of a
// NameNode and the restart of a DataNode.
func (p Patience) OrDefault() Patience {
	return Patience{Retry: cmp.Or(p.Retry, 2*time.Minute), Stall: cmp.Or(p.Stall, time.Minute)}
}
