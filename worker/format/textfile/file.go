// Package textfile opens the files of any text format. It unpacks compressed files
// and archives, decodes their charset to UTF-8, names the binary files that it
// knows, and keeps a copy of a pipe for as long as that may be read again.
package textfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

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

func (files Files) pipes() Files {
	return slices.DeleteFunc(slices.Clone(files), func(f *File) bool { return !f.IsPipe() })
}

// Drain copies the pipes to their end, so that their writers can finish.
func (files Files) Drain(ctx context.Context) error {
	for _, f := range files.pipes() {
		if err := f.spool.drain(ctx); err != nil {
			return fmt.Errorf("%s: %w", f.Name, err)
		}
	}
	return nil
}

// StartLastPass says that the pipes will not be read again, so that no more of them is copied.
func (files Files) StartLastPass() {
	for _, f := range files.pipes() {
		f.spool.lastPass.Store(true)
	}
}

// Close closes the pipes, and removes their copies.
func (files Files) Close() (err error) {
	for _, f := range files.pipes() {
		err = errors.Join(err, f.spool.Close())
	}
	return err
}

// spooledInMemory holds a sample, so that most short streams need no file.
const spooledInMemory = 8 << 20

// spool lets a stream be read again from its start, until it is told that
// no more passes will follow.
type spool struct {
	open     func() (io.ReadCloser, error)
	dir      string
	lastPass atomic.Bool

	// reading is held while the stream is read, which may take for ever.
	reading sync.Mutex
	// read counts the bytes taken from the stream, and kept the first of them
	// that are in memory or, after those, in the file.
	read, kept int64
	memory     []byte
	end        error

	mu     sync.Mutex
	stream io.ReadCloser
	file   *os.File
	closed bool
}

var errReadOnce = errors.New("a pipe can be read only once; save it to a file first")

func (s *spool) replay(ctx context.Context) io.Reader { return &replay{ctx: ctx, spool: s} }

// drain copies the whole stream.
func (s *spool) drain(ctx context.Context) error {
	done := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.Discard, s.replay(ctx))
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

type replay struct {
	ctx   context.Context
	spool *spool
	at    int64
}

func (p *replay) Read(into []byte) (n int, err error) {
	s := p.spool
	s.reading.Lock()
	defer s.reading.Unlock()
	switch inMemory := int64(len(s.memory)); {
	case p.ctx.Err() != nil:
		err = context.Cause(p.ctx)
	case p.at < inMemory:
		n = copy(into, s.memory[p.at:])
	case p.at < s.kept:
		n, err = s.file.ReadAt(into[:min(int64(len(into)), s.kept-p.at)], p.at-inMemory)
	case p.at < s.read:
		err = errReadOnce
	default:
		n, err = s.advance(into)
	}
	p.at += int64(n)
	return n, err
}

func (s *spool) advance(into []byte) (n int, err error) {
	if s.stream == nil && s.end == nil {
		var stream io.ReadCloser
		stream, s.end = s.open()
		if s.end == nil {
			s.end = s.own(stream, func() { s.stream = stream })
		}
	}
	if s.end != nil {
		return 0, s.end
	}
	n, s.end = s.stream.Read(into)
	if s.read == s.kept && !s.lastPass.Load() {
		if err := s.keep(into[:n]); err != nil {
			s.end = fmt.Errorf("keep a copy in %s; free some space, or save the rows to a file elsewhere: %w", s.dir, err)
			return 0, s.end
		}
		s.kept += int64(n)
	}
	s.read += int64(n)
	return n, s.end
}

func (s *spool) keep(data []byte) error {
	if s.file == nil && len(s.memory)+len(data) <= spooledInMemory {
		s.memory = append(slices.Grow(s.memory, spooledInMemory-len(s.memory)), data...)
		return nil
	}
	if s.file == nil {
		file, err := os.CreateTemp(s.dir, "vqload-spool-")
		if err != nil {
			return err
		}
		// Without a name, not even a kill leaves it behind. Where an open file
		// cannot be removed, Close tries again.
		_ = os.Remove(file.Name())
		if err := s.own(file, func() { s.file = file }); err != nil {
			return err
		}
	}
	_, err := s.file.Write(data)
	return err
}

// own keeps what was just opened for Close to close. If Close has come first, own closes it.
func (s *spool) own(opened io.Closer, store func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errors.Join(os.ErrClosed, opened.Close())
	}
	store()
	return nil
}

func (s *spool) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	if s.stream != nil {
		err = s.stream.Close()
	}
	if s.file != nil {
		err = errors.Join(err, s.file.Close())
		_ = os.Remove(s.file.Name())
	}
	return err
}
