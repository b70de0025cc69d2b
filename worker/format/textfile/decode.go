package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
)

// BOM is the byte order mark, in UTF-8.
const BOM = "\uFEFF"

var byteOrderMarks = [...]struct{ bytes, charset string }{
	{BOM, "UTF-8"}, {"\xFF\xFE\x00\x00", "UTF-32LE"}, {"\x00\x00\xFE\xFF", "UTF-32BE"}, {"\xFF\xFE", "UTF-16LE"}, {"\xFE\xFF", "UTF-16BE"},
}

// IsUnicode is true of the charsets that have every character.
func IsUnicode(charset properties.Charset) bool { return strings.HasPrefix(charset.Name, "UTF-") }

// BodyEncoding returns the encoding of the text after the start of a file, and
// whether a byte order mark comes before that.
func BodyEncoding(charset properties.Charset) (_ encoding.Encoding, marked bool) {
	if charset.Name == "UTF-16" {
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), true
	}
	return charset.Encoding, false
}

// decode takes the charset from a byte order mark, or else from the options.
func (t *Text) decode(options Options, headBytes int) error {
	t.Charset = options.Charset
	for _, mark := range byteOrderMarks {
		if options.IgnoreBOM || !bytes.HasPrefix(t.Head, []byte(mark.bytes)) {
			continue
		}
		t.Charset, _ = properties.ParseCharset(mark.charset)
		if !IsUnicode(options.Charset) {
			reason := fmt.Sprintf("the byte order mark says %s, but the encoding is given as %s", t.Charset.Name, options.Charset.Name)
			return t.refuse(reason, worker.Hintf("drop %s", worker.Option(properties.ReadEncoding.Declaration, "")))
		}
		t.HasBOM, t.Head = true, t.Head[len(mark.bytes):]
		break
	}
	if t.Charset.IsUTF8() {
		return nil
	}
	return t.readFrom(newDecoder(t.Rest(), t.Charset, options.Concurrency), headBytes)
}

const (
	// segmentBytes is what one goroutine decodes at a time.
	segmentBytes = 512 << 10
	// replacement is what the decoders of x/text give for bytes they cannot read.
	replacement = "\uFFFD"
	// invalid takes its place, and is not valid UTF-8. So that a message can show the
	// original bytes, they follow it, each half of a byte added to halfByte.
	invalid  = "\xFF"
	halfByte = 0x80
)

// decoder gives a text as UTF-8. Bytes that are not valid in the charset come
// out as bytes that are not valid UTF-8, so that the row can be named.
//
// Decoding takes longer than parsing, so neighbouring segments of the text are
// decoded at the same time.
type decoder struct {
	from io.Reader
	// raw has been read and not decoded, and end is the error that followed it.
	raw bytes.Buffer
	end error
	// ready are the segments that have text to hand on.
	segments, ready []segment
}

type segment struct {
	transformer transform.Transformer
	// genuine is the replacement character in the charset, if that has one.
	genuine []byte
	// isStateful is true of a charset in which escape sequences change what the bytes mean.
	isStateful bool

	buffer, text []byte
	// read is how much of the segment made whole characters.
	read int
	err  error
}

func newDecoder(from io.Reader, charset properties.Charset, concurrency int) *decoder {
	body, _ := BodyEncoding(charset)
	if _, single := body.(*charmap.Charmap); !single && !IsUnicode(charset) {
		// In other charsets, what a byte means depends on those before it.
		concurrency = 1
	}
	genuine, _ := body.NewEncoder().Bytes([]byte(replacement))
	isStateful := strings.HasPrefix(charset.Name, "ISO-2022") || strings.HasPrefix(charset.Name, "HZ")
	d := &decoder{from: from}
	for range concurrency {
		d.segments = append(d.segments, segment{transformer: body.NewDecoder(), genuine: genuine, isStateful: isStateful})
	}
	return d
}

func (d *decoder) Read(into []byte) (int, error) {
	for len(d.ready) == 0 {
		if d.end != nil && (d.raw.Len() == 0 || d.end != io.EOF) { //nolint:errorlint // A wrapped EOF is a cut connection.
			return 0, d.end
		}
		d.decodeMore()
	}
	next := &d.ready[0]
	n := copy(into, next.text)
	next.text = next.text[n:]
	if len(next.text) == 0 {
		d.ready = d.ready[1:]
	}
	return n, nil
}

func (d *decoder) decodeMore() {
	if d.end == nil {
		_, d.end = io.CopyN(&d.raw, d.from, int64(len(d.segments)*segmentBytes-d.raw.Len()))
	}
	parts := slices.Collect(slices.Chunk(d.raw.Bytes(), segmentBytes))
	var decoding sync.WaitGroup
	for i, raw := range parts {
		decoding.Go(func() { d.segments[i].decode(raw, d.end != nil && i == len(parts)-1) })
	}
	decoding.Wait()
	for i, raw := range parts {
		s := &d.segments[i]
		d.raw.Next(s.read)
		d.ready = d.segments[:i+1]
		if s.err != nil && !errors.Is(s.err, transform.ErrShortSrc) {
			d.raw.Reset()
			d.end = s.err
			return
		}
		if s.read < len(raw) {
			// The next segment starts inside a character, and is decoded again.
			return
		}
	}
}

func (s *segment) decode(raw []byte, last bool) {
	// No byte makes more text than a replacement character.
	s.buffer = slices.Grow(s.buffer[:0], len(replacement)*(len(raw)+1))
	var written int
	written, s.read, s.err = s.transformer.Transform(s.buffer[:cap(s.buffer)], raw, last)
	s.text = s.buffer[:written]
	switch {
	case !bytes.Contains(s.text, []byte(replacement)):
	case s.isStateful:
		s.text = bytes.ReplaceAll(s.text, []byte(replacement), []byte(invalid))
	default:
		s.markInvalid(raw, last)
	}
}

// markInvalid keeps only the replacement characters that raw itself has. It finds
// where each came from by decoding again, with room for just the text before it.
func (s *segment) markInvalid(raw []byte, last bool) {
	pass := func(text []byte) (source []byte) {
		_, read, _ := s.transformer.Transform(text, raw, last) // It stops for lack of room.
		source, raw = raw[:read], raw[read:]
		return source
	}
	rest, kept := s.text, make([]byte, 0, len(s.text))
	for {
		before, after, found := bytes.Cut(rest, []byte(replacement))
		kept = append(kept, before...)
		if !found {
			s.text = kept
			return
		}
		pass(before)
		source := pass(rest[len(before):][:len(replacement)])
		rest = after
		if bytes.Equal(source, s.genuine) {
			kept = append(kept, replacement...)
			continue
		}
		kept = append(kept, invalid...)
		for _, b := range source {
			kept = append(kept, halfByte+b>>4, halfByte+b&0xF)
		}
	}
}

// ExplainInvalid gives the reason for rejecting decoded text that is not valid UTF-8. It shows the
// first bytes of the file that are at fault.
func ExplainInvalid(text []byte, charset properties.Charset) string {
	const maxBytes = 4
	at := 0
	for r, size := utf8.DecodeRune(text); size > 0 && (r != utf8.RuneError || size > 1); r, size = utf8.DecodeRune(text[at:]) {
		at += size
	}
	var source []byte
	if charset.IsUTF8() {
		for rest := text[at:]; len(rest) > 0 && rest[0] >= utf8.RuneSelf && len(source) < maxBytes; rest = rest[1:] {
			source = append(source, rest[0])
		}
	} else {
		for rest := bytes.TrimPrefix(text[at:], []byte(invalid)); len(rest) > 1 && rest[0]&0xF0 == halfByte; rest = rest[2:] {
			source = append(source, rest[0]<<4|rest[1]&0xF)
		}
	}
	switch len(source) {
	case 0:
		return "is not valid " + charset.Name
	case 1:
		return fmt.Sprintf("has the byte %#02x, which is not valid %s", source[0], charset.Name)
	}
	return fmt.Sprintf("has the bytes %# x, which are not valid %s", source, charset.Name)
}
