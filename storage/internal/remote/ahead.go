package remote

import (
	"slices"
	"sync"

	"github.com/vqload/vqload/storage"
)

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
