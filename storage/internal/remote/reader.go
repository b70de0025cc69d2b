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

// Together these cover some tens of milliseconds of a fast parser's input.
const (
	segmentSize  = 4 << 20
	mostSegments = 8
)

var segmentBuffers = sync.Pool{New: func() any { return new([segmentSize]byte) }}

// segment is a stretch of a file that is fetched before it is asked for.
type segment struct {
	start, end int64
	buffer     *[segmentSize]byte
	// done is closed when buffer and err are filled in.
	done chan struct{}
	err  error
	// unclaimed counts the bytes that nobody has asked for, and users the reads that wait or copy.
	unclaimed int64
	users     int
}

// window is the segments in front of the reads. Whatever a read does not find
// in it, the read fetches itself, so many readers are not held to its size.
type window struct {
	mutex    sync.Mutex
	open     bool
	next     int64
	segments []*segment // by offset
}

func (r *reader) ReadAhead(offset int64) {
	r.ahead.mutex.Lock()
	defer r.ahead.mutex.Unlock()
	r.ahead.open, r.ahead.next = true, max(r.ahead.next, offset)
	r.fillWindow()
}

func (r *reader) fillWindow() {
	w := &r.ahead
	for w.open && len(w.segments) < mostSegments && w.next < r.file.Size {
		size := min(segmentSize, r.file.Size-w.next)
		s := &segment{
			start: w.next, end: w.next + size, unclaimed: size, buffer: segmentBuffers.Get().(*[segmentSize]byte),
			done: make(chan struct{}),
		}
		var before *segment
		if r.file.OpenEnded && len(w.segments) > 0 {
			before = w.segments[len(w.segments)-1]
		}
		w.next, w.segments = s.end, append(w.segments, s)
		go func() {
			defer close(s.done)
			if before != nil {
				<-before.done // Its stream goes on here.
			}
			s.err = storage.Safely(func() error {
				_, err := r.fetch(s.buffer[:size], s.start)
				return err
			})
		}()
	}
}

// claim returns the segments that hold a part of a range. Each must be released.
func (r *reader) claim(start, end int64) (claimed []*segment) {
	w := &r.ahead
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, s := range w.segments {
		if overlap := min(end, s.end) - max(start, s.start); overlap > 0 {
			s.unclaimed -= overlap
			s.users++
			claimed = append(claimed, s)
		}
	}
	w.next = max(w.next, end)
	return claimed
}

func (r *reader) release(s *segment) {
	w := &r.ahead
	w.mutex.Lock()
	defer w.mutex.Unlock()
	s.users--
	if s.users == 0 && s.unclaimed <= 0 {
		w.segments = slices.DeleteFunc(w.segments, func(other *segment) bool { return other == s })
		segmentBuffers.Put(s.buffer)
		r.fillWindow()
	}
}

// readThroughWindow fills p from offset on. After a failure the segments stay
// claimed, since their buffers may still be written to.
func (r *reader) readThroughWindow(p []byte, offset int64) (n int, err error) {
	for _, s := range r.claim(offset, offset+int64(len(p))) {
		from := max(s.start-offset, 0)
		if _, err := r.fetch(p[n:from], offset+int64(n)); err != nil {
			return n, err
		}
		select {
		case <-s.done:
		case <-r.ctx.Done():
			return n, r.file.Explain(r.ctx.Err())
		}
		if s.err != nil {
			return n, s.err
		}
		n = int(from) + copy(p[from:], s.buffer[offset+from-s.start:s.end-s.start])
		r.release(s)
	}
	rest, err := r.fetch(p[n:], offset+int64(n))
	return n + rest, err
}
