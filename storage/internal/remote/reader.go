package remote

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/vqload/vqload/storage"
)

// File is one version of a remote file.
type File struct {
	Size    int64
	Retrier *Retrier
	// Stream makes one try at opening the bytes from offset up to end. It
	// fails with storage.ErrChanged when that version is gone.
	Stream func(ctx context.Context, offset, end int64) (io.ReadCloser, error)
	// OpenEnded says that a stream costs the same however far it reaches, so
	// that one is best kept for the ReadAt that follows on.
	OpenEnded bool
	// Explain turns a failure into the error that the user sees.
	Explain func(error) error
}

// NewReader returns a reader that goes on where a cut stream stopped.
func NewReader(ctx context.Context, file File) storage.Reader {
	ctx, cancel := context.WithCancel(ctx)
	return &reader{ctx: ctx, cancel: cancel, file: file, sequential: cursor{end: file.Size}}
}

type reader struct {
	ctx        context.Context
	cancel     context.CancelFunc
	file       File
	sequential cursor
	ahead      window

	mutex  sync.Mutex
	parked []*cursor
	closed bool
}

// cursor is a position, and the stream that is open there, if any.
type cursor struct {
	offset, end int64
	stream      io.ReadCloser
}

func (c *cursor) hangUp() {
	if c.stream != nil {
		_ = c.stream.Close() // It was only read.
		c.stream = nil
	}
}

func (r *reader) Size() int64 { return r.file.Size }

func (r *reader) Read(p []byte) (int, error) { return r.read(&r.sequential, p) }

func (r *reader) read(c *cursor, p []byte) (n int, err error) {
	if c.offset >= c.end {
		return 0, io.EOF
	}
	if len(p) == 0 {
		return 0, nil
	}
	p = p[:min(int64(len(p)), c.end-c.offset)]
	err = r.file.Retrier.Do(r.ctx, func() (err error) {
		if c.stream == nil {
			c.stream, err = r.file.Stream(r.ctx, c.offset, c.end)
			if err != nil {
				return err
			}
		}
		// The bytes of a failed read are dropped: they may have missed their checksum.
		n, err = c.stream.Read(p)
		if err == nil || errors.Is(err, io.EOF) && n > 0 {
			return nil
		}
		c.hangUp()
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		return err
	})
	if err != nil {
		return 0, r.file.Explain(hideEOF(err))
	}
	c.offset += int64(n)
	return n, nil
}

// hideEOF keeps a cut connection from passing for the end of the file.
func hideEOF(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the connection was cut: " + err.Error())
	}
	return err
}

func (r *reader) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, r.file.Explain(fs.ErrInvalid)
	}
	return r.readThroughWindow(p, offset)
}

// fetch is ReadAt, straight from the store.
func (r *reader) fetch(p []byte, offset int64) (n int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	c := r.takeCursor(offset, int64(len(p)))
	defer r.park(c)
	for n < len(p) && err == nil {
		var more int
		more, err = r.read(c, p[n:])
		n += more
	}
	return n, err
}

func (r *reader) takeCursor(offset, length int64) *cursor {
	if !r.file.OpenEnded {
		return &cursor{offset: offset, end: min(offset+length, r.file.Size)}
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if i := slices.IndexFunc(r.parked, func(c *cursor) bool { return c.offset == offset }); i >= 0 {
		c := r.parked[i]
		r.parked = slices.Delete(r.parked, i, i+1)
		return c
	}
	// A new stream takes the place of the oldest, so the store can reuse what that one knows.
	if len(r.parked) > 0 {
		r.parked[0].hangUp()
		r.parked = slices.Delete(r.parked, 0, 1)
	}
	return &cursor{offset: offset, end: r.file.Size}
}

func (r *reader) park(c *cursor) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.closed || c.offset >= c.end {
		c.hangUp()
		return
	}
	r.parked = append(r.parked, c)
}

func (r *reader) Close() error {
	r.cancel()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.sequential.hangUp()
	for _, c := range r.parked {
		c.hangUp()
	}
	r.parked, r.closed = nil, true
	return nil
}
