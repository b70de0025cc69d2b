// Package textfile opens the files of any text format. It unpacks compressed files
// and archives, decodes their charset to UTF-8, names the binary files that it
// knows, and keeps a copy of a pipe for as long as that may be read again.
package textfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/format"
)

// File is one file of a source, or standard input.
type File struct {
	storage.File
	// Name is for messages.
	Name string
	// Start is the first bytes as they are stored, once Text.KeepStart has kept them.
	Start []byte
	// spool is set for a pipe.
	spool *spool
}

// IsPipe is true of what has no size, and could be read only once without a copy.
func (f *File) IsPipe() bool { return f.spool != nil }

// Place names a line of the file in a message.
func (f *File) Place(line int64) string { return fmt.Sprintf("%s, line %d", f.Name, line) }

// Extension returns the extension of a file's text in lower case, and whether
// that of a compression or an archive follows it, as in orders.csv.gz.
func Extension(file string) (extension string, packed bool) {
	name := strings.ToLower(file)
	_, packed = packingNamed(path.Ext(name))
	if packed {
		name = strings.TrimSuffix(name, path.Ext(name))
	}
	return path.Ext(name), packed
}

// Files are the files of one source.
type Files []*File

// FilesOf returns an input's files, or else its standard input. The caller closes them.
func FilesOf(ctx context.Context, input format.Input) (files Files) {
	for _, stored := range input.Files {
		f := &File{File: stored, Name: stored.URI()}
		if stored.Entry.IsStream {
			// A pipe stays open from one pass to the next, so no pass's context may close it.
			open := func() (io.ReadCloser, error) { return stored.Store.Open(context.WithoutCancel(ctx), stored.Path) }
			f.spool = &spool{open: open, dir: input.SpoolDir}
		}
		files = append(files, f)
	}
	if files == nil && input.Stdin != nil {
		open := func() (io.ReadCloser, error) { return io.NopCloser(input.Stdin), nil }
		return Files{{Name: "standard input", spool: &spool{open: open, dir: input.SpoolDir}}}
	}
	return files
}

// Name names the first file, and counts the others.
func (files Files) Name() string {
	if len(files) == 1 {
		return files[0].Name
	}
	return files[0].Name + " and " + worker.Count(len(files)-1, "more file")
}

// Drain copies the pipes to their end, so that their writers can finish.
func (files Files) Drain(ctx context.Context) error {
	for _, f := range files {
		if !f.IsPipe() {
			continue
		}
		if err := f.spool.drain(ctx); err != nil {
			return fmt.Errorf("%s: %w", f.Name, err)
		}
	}
	return nil
}

// StartLastPass says that the pipes will not be read again, so that no more of them is copied.
func (files Files) StartLastPass() {
	for _, f := range files {
		if f.IsPipe() {
			f.spool.lastPass.Store(true)
		}
	}
}

// Close closes the pipes, and removes their copies.
func (files Files) Close() (err error) {
	for _, f := range files {
		if f.IsPipe() {
			err = errors.Join(err, f.spool.Close())
		}
	}
	return err
}
