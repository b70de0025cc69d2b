package textfile

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
)

// packing is a way to compress or archive a file.
type packing struct {
	extensions []string
	// signatures are the alternatives for the bytes at the offset. A ? is any byte.
	signatures []string
	offset     int
	open       func(*Text) (io.Reader, error)
}

var packings = []packing{
	{extensions: []string{".gz", ".gzip", ".tgz"}, signatures: []string{"\x1f\x8b\x08"}, open: (*Text).gunzip},
	{extensions: []string{".zst", ".zstd"}, signatures: []string{"\x28\xb5\x2f\xfd", "\x50\x2a\x4d\x18"}, open: (*Text).unzstd},
	{extensions: []string{".bz2"}, signatures: []string{"BZh?1AY&SY", "BZh?\x17\x72\x45\x38\x50\x90"}, open: (*Text).bunzip},
	{extensions: []string{".zip"}, signatures: []string{"PK\x03\x04", "PK\x05\x06"}, open: (*Text).unzip},
	{extensions: []string{".tar"}, signatures: []string{"ustar\x00", "ustar  \x00"}, offset: 257, open: (*Text).untar},
}

func packingNamed(extension string) (packing, bool) {
	at := slices.IndexFunc(packings, func(p packing) bool { return slices.Contains(p.extensions, extension) })
	return packings[max(at, 0)], at >= 0
}

// compare reports whether a head has a signature, or ends before that can be told.
func (p packing) compare(head []byte) (has, cutOff bool) {
	head = head[min(p.offset, len(head)):]
	for _, signature := range p.signatures {
		same := 0
		for same < min(len(head), len(signature)) && (head[same] == signature[same] || signature[same] == '?') {
			same++
		}
		has, cutOff = has || same == len(signature), cutOff || same == len(head)
	}
	return has, cutOff && !has
}

// unpack removes each layer of compression or archive. It goes by the first bytes, because a name may not tell, and a pipe has none.
func (t *Text) unpack(options Options, headBytes int) error {
	if named, found := packingNamed(strings.ToLower(path.Ext(t.File.Path))); found {
		if _, cutOff := named.compare(t.Head); cutOff {
			return t.failed(io.ErrUnexpectedEOF)
		}
	}
	const maxLayers = 4
	for range maxLayers {
		if err := refuseBinary(t.File.Name, t.Head, options); err != nil {
			return err
		}
		at := slices.IndexFunc(packings, func(p packing) bool {
			has, _ := p.compare(t.Head)
			return has
		})
		if at < 0 {
			return nil
		}
		inner, err := packings[at].open(t)
		if err != nil {
			return t.failed(err)
		}
		if err := t.readFrom(inner, headBytes); err != nil {
			return err
		}
	}
	return t.refuse("the file is packed many times over", worker.Hintf("unpack it first"))
}

func (t *Text) gunzip() (io.Reader, error) {
	return gzip.NewReader(bufio.NewReaderSize(t.Rest(), 64<<10))
}

func (t *Text) bunzip() (io.Reader, error) { return bzip2.NewReader(t.Rest()), nil }

// unzstd asks for a concurrency of one, which leaves no goroutines to close.
func (t *Text) unzstd() (io.Reader, error) {
	return zstd.NewReader(t.Rest(), zstd.WithDecoderConcurrency(1))
}

// isHidden is true of what archivers add by themselves, such as ._orders.csv.
func isHidden(member string) bool { return strings.HasPrefix(path.Base(member), ".") }

func (t *Text) unzip() (io.Reader, error) {
	var whole io.ReaderAt = t.stored
	switch {
	case t.stream != nil:
		return nil, errors.New("a zip archive cannot be read from a pipe or from inside another archive; save it, and name that file")
	case t.Ended:
		whole = bytes.NewReader(t.Head)
	}
	archive, err := zip.NewReader(whole, t.File.Entry.Size)
	if errors.Is(err, zip.ErrFormat) {
		// The list of its files is at the end.
		return nil, fmt.Errorf("%w: %w", err, io.ErrUnexpectedEOF)
	}
	if err != nil {
		return nil, err
	}
	members := slices.DeleteFunc(slices.Clone(archive.File), func(m *zip.File) bool { return m.FileInfo().IsDir() || isHidden(m.Name) })
	if len(members) != 1 {
		return nil, fmt.Errorf("it is a zip archive of %d files; unpack it or, if it is a workbook, save the sheet as CSV", len(members))
	}
	archive.RegisterDecompressor(zip.Deflate, func(packed io.Reader) io.ReadCloser {
		return flate.NewReader(bufio.NewReaderSize(t.counted(packed), t.requestBytes()))
	})
	member, err := members[0].Open()
	return bufio.NewReaderSize(member, t.requestBytes()), err
}

// tarMember reads the only file of a tar archive. That it is the only one shows at its end.
type tarMember struct {
	from    io.Reader
	archive *tar.Reader
	// read counts the bytes of the archive.
	read atomic.Int64
	name string
	end  error
}

func (t *Text) untar() (io.Reader, error) {
	m := &tarMember{}
	m.from = countingReader{t.Rest(), &m.read}
	m.archive = tar.NewReader(m.from)
	var err error
	m.name, err = m.next()
	if pipeline.IsEnd(err) {
		return nil, errors.New("it is a tar archive that holds no file")
	}
	return m, err
}

// next moves to the next file, or returns io.EOF at the proper end of the archive.
func (m *tarMember) next() (name string, err error) {
	const trailerBytes = 2 * 512
	for {
		if _, err := io.Copy(io.Discard, m.archive); err != nil {
			return "", err
		}
		before := m.read.Load()
		header, err := m.archive.Next()
		switch {
		case pipeline.IsEnd(err) && m.read.Load()-before < trailerBytes:
			// The library lets an archive end after any file.
			return "", io.ErrUnexpectedEOF
		case err != nil:
			return "", err
		case header.Typeflag != tar.TypeDir && header.Typeflag != tar.TypeXGlobalHeader && !isHidden(header.Name):
			return header.Name, nil
		}
	}
}

func (m *tarMember) Read(into []byte) (int, error) {
	if m.end != nil {
		return 0, m.end
	}
	n, err := m.archive.Read(into)
	if pipeline.IsEnd(err) {
		err = m.finish()
	}
	m.end = err
	return n, err
}

func (m *tarMember) finish() error {
	other, err := m.next()
	if err == nil {
		return fmt.Errorf("it is a tar archive of several files, such as %q and %q; unpack it, and load the folder", m.name, other)
	}
	if !pipeline.IsEnd(err) {
		return err
	}
	// Reading on checks the checksum of a compression around the archive.
	if _, err := io.Copy(onlyZeros{}, m.from); err != nil {
		return err
	}
	return io.EOF
}

// onlyZeros takes the padding after a tar archive.
type onlyZeros struct{}

func (onlyZeros) Write(padding []byte) (int, error) {
	if len(bytes.Trim(padding, "\x00")) > 0 {
		return 0, errors.New("more data follows the end of the tar archive; unpack it with tar --ignore-zeros, and load the folder")
	}
	return len(padding), nil
}
