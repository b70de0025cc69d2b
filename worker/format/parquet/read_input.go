package parquet

import (
	"cmp"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/worker"
)

const (
	// A reader holds about this much of a file. Requests to a store cost more
	// than reads from a disk, so they are larger.
	localBufferBytes  = 4 << 20
	remoteBufferBytes = 32 << 20
	minWindowBytes    = 16 << 10

	// maxGapBytes is what is read in vain to save a request.
	maxGapBytes  = 256 << 10
	requestBytes = 8 << 20
	maxRequests  = 8
)

// chunkInput reads a column chunk from front to back, through a window.
type chunkInput struct {
	file io.ReaderAt
	// window is the padded bytes that start at offset.
	window      []byte
	offset, end int64
	// readAhead is the size of a read, and buffer its memory.
	readAhead int
	buffer    []byte
}

func (in *chunkInput) left() int64 { return in.end - in.offset }

// peek returns at least the next n bytes, which stay valid until the next read.
func (in *chunkInput) peek(n int) (_ []byte, err error) {
	if n > len(in.window) {
		in.window, err = in.read(max(n, int(min(int64(in.readAhead), in.left()))), &in.buffer)
	}
	return in.window, err
}

// page returns the next n bytes. More than are read ahead go into the given
// buffer, so that the window stays small.
func (in *chunkInput) page(n int, buffer *[]byte) ([]byte, error) {
	if n > max(len(in.window), in.readAhead) {
		return in.read(n, buffer)
	}
	window, err := in.peek(n)
	if err != nil {
		return nil, err
	}
	return window[:n], nil
}

// read puts the window and what follows it, n bytes in all, into a buffer.
func (in *chunkInput) read(n int, buffer *[]byte) ([]byte, error) {
	if int64(n) > in.left() {
		return nil, damaged("a page reaches past the end of its column")
	}
	*buffer = padded(*buffer, n)
	kept := copy(*buffer, in.window)
	return *buffer, readAt(in.file, (*buffer)[kept:], in.offset+int64(kept))
}

func (in *chunkInput) discard(n int) {
	in.window, in.offset = in.window[min(n, len(in.window)):], in.offset+int64(n)
}

// prefetched is ranges of a file that were read whole.
type prefetched struct {
	ranges []byteRange
	buffer []byte
}

// byteRange is part of a file, and where it is in the buffer.
type byteRange struct{ start, end, at int64 }

func byStart(a, b byteRange) int { return cmp.Compare(a.start, b.start) }

// load reads the chunks with few requests if they fit in limit bytes, and else nothing.
func (p *prefetched) load(file io.ReaderAt, chunks []byteRange, limit int64) error {
	slices.SortFunc(chunks, byStart)
	p.ranges = p.ranges[:0]
	var size int64
	for _, chunk := range chunks {
		if n := len(p.ranges); n == 0 || chunk.start > p.ranges[n-1].end+maxGapBytes {
			p.ranges = append(p.ranges, byteRange{chunk.start, chunk.start, size})
		}
		last := &p.ranges[len(p.ranges)-1]
		last.end = max(last.end, chunk.end)
		size = last.at + last.end - last.start
	}
	if size > limit {
		p.ranges = p.ranges[:0]
		return nil
	}
	p.buffer = padded(p.buffer, int(size))
	if len(p.ranges) == 1 && size <= requestBytes {
		return readAt(file, p.buffer, p.ranges[0].start)
	}
	var requests errgroup.Group
	requests.SetLimit(maxRequests)
	for _, s := range p.ranges {
		for start := s.start; start < s.end; start += requestBytes {
			to := p.buffer[s.at+start-s.start:][:min(requestBytes, s.end-start)]
			requests.Go(func() error { return worker.Safely(func() error { return readAt(file, to, start) }) })
		}
	}
	return requests.Wait()
}

// bytes returns nil for a chunk that was not loaded.
func (p *prefetched) bytes(start, end int64) []byte {
	i, _ := slices.BinarySearchFunc(p.ranges, end, func(s byteRange, end int64) int { return cmp.Compare(s.end, end) })
	if i == len(p.ranges) || p.ranges[i].start > start {
		return nil
	}
	return p.buffer[p.ranges[i].at+start-p.ranges[i].start:][:end-start]
}
