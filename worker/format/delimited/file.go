package delimited

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
)

// file is one file of a source, or standard input.
type file struct {
	storage.File
	name string
	// recording is set for what can be read only once.
	recording *recording
	// known is the start of a file that was sampled, so that it is read once.
	known []byte
}

// extension is that of the text, and packed says whether another follows it.
func (f *file) extension() (extension string, packed bool) {
	name := strings.ToLower(f.Path)
	_, packed = packingNamed(path.Ext(name))
	if packed {
		name = strings.TrimSuffix(name, path.Ext(name))
	}
	return path.Ext(name), packed
}

// content is the text of an open file, in UTF-8.
type content struct {
	file *file
	ctx  context.Context
	// head is the text that has been read but not handed on, and offset is
	// where a plain file goes on after it.
	head   []byte
	offset int64
	// stream gives the text after the head of a file that is not plain.
	stream io.Reader
	ended  bool
	// taken counts the bytes of the file that the stream has read.
	taken atomic.Int64

	charset properties.Charset
	// marked is true when the file has a byte order mark.
	marked bool
	stored storage.Reader
	// raw is the start of the file as it is stored.
	raw []byte
}

// streamBuffer keeps a decompressor from making small requests.
const streamBuffer = 1 << 20

// openContent reads about headBytes of a file. The caller closes the content.
func (f *file) openContent(ctx context.Context, o *options, headBytes int) (*content, error) {
	c := &content{file: f, ctx: ctx}
	err := c.start(headBytes)
	c.raw = c.head
	if err == nil {
		err = c.unpack(headBytes)
	}
	if err == nil {
		err = c.decode(o, headBytes)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *content) start(headBytes int) error {
	if c.file.recording != nil {
		c.stream = c.counted(c.file.recording.replay(c.ctx))
		return c.extend(headBytes)
	}
	c.head, c.offset = slices.Clip(c.file.known), int64(len(c.file.known))
	c.ended = c.offset >= c.file.Entry.Size
	if c.ended {
		return nil
	}
	var err error
	c.stored, err = c.file.Open(c.ctx)
	if err != nil {
		return err
	}
	if c.stored.Size() != c.file.Entry.Size {
		return c.failed(storage.ErrChanged)
	}
	return c.extend(headBytes)
}

// extend reads until the head has so many bytes, or the text ends.
func (c *content) extend(size int) error {
	have := len(c.head)
	if c.stream == nil {
		size = min(size, have+int(c.file.Entry.Size-c.offset))
	}
	if c.ended || size <= have {
		return nil
	}
	c.head = grown(c.head, size-have)[:size]
	if c.stream != nil {
		n, err := c.readStream(c.head[have:])
		c.head = c.head[:have+n]
		return err
	}
	err := c.readAt(c.head[have:], c.offset)
	c.offset += int64(size - have)
	c.ended = c.offset == c.file.Entry.Size
	return err
}

// left is how much of a plain file has not been claimed.
func (c *content) left() int64 { return int64(len(c.head)) + c.file.Entry.Size - c.offset }

func (c *content) readAt(into []byte, offset int64) error {
	if len(into) == 0 {
		return nil
	}
	n, err := c.stored.ReadAt(into, offset)
	switch {
	case n == len(into):
		return nil
	case errors.Is(err, io.EOF):
		return c.failed(storage.ErrChanged)
	}
	return err
}

// readStream fills a buffer unless the text ends. A pipe may block for ever, so
// a cancellation leaves the read behind, and the buffer with it.
func (c *content) readStream(into []byte) (int, error) {
	var n int
	done := make(chan error, 1)
	go func(stream io.Reader) {
		done <- worker.Safely(func() (err error) {
			// Not io.ReadFull, whose short read looks like that of a cut-off archive.
			for n < len(into) && err == nil {
				var read int
				read, err = stream.Read(into[n:])
				n += read
			}
			return err
		})
	}(c.stream)
	select {
	case err := <-done:
		c.ended = pipeline.IsEnd(err)
		if c.ended || err == nil {
			return n, nil
		}
		return n, c.failed(err)
	case <-c.ctx.Done():
		return 0, context.Cause(c.ctx)
	}
}

func (c *content) failed(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		cause := fmt.Errorf("%s is cut off (%w)", c.file.name, err)
		return &worker.Error{Code: worker.CodeBadInput, Err: cause, Hint: worker.Hintf("get the whole file again")}
	}
	return fmt.Errorf("read %s: %w", c.file.name, err)
}

// rest returns the head and all after it as a stream.
func (c *content) rest() io.Reader {
	head := bytes.NewReader(c.head)
	switch {
	case c.stream == nil && c.ended:
		return c.counted(head)
	case c.stream == nil:
		return c.counted(io.MultiReader(head, bufio.NewReaderSize(io.NewSectionReader(c.stored, c.offset, c.file.Entry.Size-c.offset), c.requestBytes())))
	case c.ended:
		return head
	}
	return io.MultiReader(head, c.stream)
}

func (c *content) requestBytes() int {
	if c.file.IsLocal() {
		return 64 << 10
	}
	return int(min(8*streamBuffer, c.file.Entry.Size))
}

// become starts again with a stream that was made from the rest.
func (c *content) become(stream io.Reader, headBytes int) error {
	c.stream, c.head, c.ended = stream, nil, false
	return c.extend(headBytes)
}

// decode follows a byte order mark, or else the options.
func (c *content) decode(o *options, headBytes int) error {
	c.charset = o.charset
	announced, size := announcedCharset(c.head)
	switch {
	case size == 0, o.staged && !isUnicode(o.charset):
	case !isUnicode(o.charset):
		reason := fmt.Sprintf("the byte order mark says %s, but the encoding is given as %s", announced.Name, o.charset.Name)
		return badInput(c.file.name, reason, worker.Hintf("drop %s", encodingOption))
	default:
		c.charset, c.marked, c.head = announced, true, c.head[size:]
	}
	if c.charset.IsUTF8() {
		return nil
	}
	return c.become(newDecoder(c.rest(), c.charset, o.concurrency), headBytes)
}

func (c *content) close() {
	if c.stored != nil {
		// Closing what was only read cannot lose anything.
		_ = c.stored.Close()
	}
}

func (c *content) counted(from io.Reader) io.Reader { return countingReader{from, &c.taken} }

type countingReader struct {
	from  io.Reader
	count *atomic.Int64
}

func (r countingReader) Read(into []byte) (int, error) {
	n, err := r.from.Read(into)
	r.count.Add(int64(n))
	return n, err
}
