package delimited

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
)

// recordedInMemory holds a sample, so that most short streams need no file.
const recordedInMemory = 8 << 20

// recording lets a stream be read again from its start, until it is told that
// no more passes will follow.
type recording struct {
	open     func() (io.ReadCloser, error)
	spoolDir string
	lastPass atomic.Bool

	// reading is held while the stream is read, which may take for ever.
	reading sync.Mutex
	// read counts the bytes taken from the stream, and kept the first of them
	// that are in memory or, after those, in the spool.
	read, kept int64
	memory     []byte
	end        error

	mu     sync.Mutex
	stream io.ReadCloser
	spool  *os.File
	closed bool
}

var errReadOnce = errors.New("a pipe can be read only once; save it to a file first")

func (r *recording) replay(ctx context.Context) io.Reader { return &replay{ctx: ctx, recording: r} }

// drain records the whole stream.
func (r *recording) drain(ctx context.Context) error {
	done := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.Discard, r.replay(ctx))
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
	ctx       context.Context
	recording *recording
	at        int64
}

func (p *replay) Read(into []byte) (n int, err error) {
	r := p.recording
	r.reading.Lock()
	defer r.reading.Unlock()
	switch inMemory := int64(len(r.memory)); {
	case p.ctx.Err() != nil:
		err = context.Cause(p.ctx)
	case p.at < inMemory:
		n = copy(into, r.memory[p.at:])
	case p.at < r.kept:
		n, err = r.spool.ReadAt(into[:min(int64(len(into)), r.kept-p.at)], p.at-inMemory)
	case p.at < r.read:
		err = errReadOnce
	default:
		n, err = r.advance(into)
	}
	p.at += int64(n)
	return n, err
}

func (r *recording) advance(into []byte) (n int, err error) {
	if r.stream == nil && r.end == nil {
		var stream io.ReadCloser
		stream, r.end = r.open()
		if r.end == nil {
			r.end = r.own(stream, func() { r.stream = stream })
		}
	}
	if r.end != nil {
		return 0, r.end
	}
	n, r.end = r.stream.Read(into)
	if r.read == r.kept && !r.lastPass.Load() {
		if err := r.keep(into[:n]); err != nil {
			r.end = fmt.Errorf("keep a copy in %s; free some space, or save the rows to a file elsewhere: %w", r.spoolDir, err)
			return 0, r.end
		}
		r.kept += int64(n)
	}
	r.read += int64(n)
	return n, r.end
}

func (r *recording) keep(data []byte) error {
	if r.spool == nil && len(r.memory)+len(data) <= recordedInMemory {
		r.memory = append(slices.Grow(r.memory, recordedInMemory-len(r.memory)), data...)
		return nil
	}
	if r.spool == nil {
		spool, err := os.CreateTemp(r.spoolDir, "vqload-spool-")
		if err != nil {
			return err
		}
		// Without a name, not even a kill leaves it behind. Where an open file
		// cannot be removed, Close tries again.
		_ = os.Remove(spool.Name())
		if err := r.own(spool, func() { r.spool = spool }); err != nil {
			return err
		}
	}
	_, err := r.spool.Write(data)
	return err
}

// own stores something for Close, or closes it if that has been called.
func (r *recording) own(opened io.Closer, store func()) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return errors.Join(os.ErrClosed, opened.Close())
	}
	store()
	return nil
}

func (r *recording) Close() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil
	}
	r.closed = true
	if r.stream != nil {
		err = r.stream.Close()
	}
	if r.spool != nil {
		err = errors.Join(err, r.spool.Close())
		_ = os.Remove(r.spool.Name())
	}
	return err
}
