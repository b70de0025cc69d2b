package local

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/vqload/vqload/storage"
)

// Open opens a file or a pipe. Reading fails with storage.ErrChanged once a
// file's size or time differs from what it was here.
func (s Store) Open(ctx context.Context, path string) (storage.Reader, error) {
	return s.Reopen(ctx, storage.Entry{Path: path})
}

// Reopen also fails if the file is no longer of the entry's version.
func (Store) Reopen(ctx context.Context, entry storage.Entry) (storage.Reader, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	path := entry.Path
	file, err := os.Open(path)
	if isMissing(err) && entry.Version != "" {
		err = storage.ErrChanged
	}
	if err != nil {
		return nil, explain("read", path, err)
	}
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = storage.ErrIsFolder
	}
	if err == nil && entry.Version != "" && describe(path, info).Version != entry.Version {
		err = storage.ErrChanged
	}
	if err != nil {
		return nil, errors.Join(explain("read", path, err), file.Close())
	}
	// Closing the file is what wakes a read that waits on a pipe.
	stop := context.AfterFunc(ctx, func() { _ = file.Close() })
	return &reader{ctx: ctx, file: file, opened: info, stop: stop}, nil
}

type reader struct {
	ctx    context.Context
	file   *os.File
	opened fs.FileInfo
	stop   func() bool
}

func (r *reader) Size() int64 { return r.opened.Size() }

func (r *reader) Read(p []byte) (int, error) { return r.checked(r.file.Read(p)) }

func (r *reader) ReadAt(p []byte, offset int64) (int, error) {
	return r.checked(r.file.ReadAt(p, offset))
}

// checked vouches for the result of a read: the bytes are those of the file
// as it was opened.
func (r *reader) checked(n int, err error) (int, error) {
	failure := r.unchanged()
	if err != nil && !errors.Is(err, io.EOF) {
		failure = err
	}
	switch {
	case r.ctx.Err() != nil:
		return 0, r.ctx.Err()
	case failure != nil:
		return 0, explain("read", r.file.Name(), failure)
	}
	return n, err
}

func (r *reader) unchanged() error {
	if !r.opened.Mode().IsRegular() {
		return nil
	}
	now, err := r.file.Stat()
	if err == nil && (now.Size() != r.opened.Size() || !now.ModTime().Equal(r.opened.ModTime())) {
		return storage.ErrChanged
	}
	return err
}

func (r *reader) Close() error {
	if !r.stop() {
		return nil
	}
	return r.file.Close()
}
