package textfile

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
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

// binaryFormat is a well-known kind of file that is not text.
type binaryFormat struct {
	// The file has the signature at the offset, and the clue, if any, anywhere in its first bytes.
	signature, clue string
	offset          int
	name            string
	// advice is empty where it is to convert the file to a format that can be read.
	advice string
	// isWord marks a signature that a text may start with too.
	isWord bool
}

const (
	unpackIt  = "unpack it first, or pack it with gzip or zstd"
	saveSheet = "save the sheet as CSV"
)

var binaryFormats = []binaryFormat{
	{signature: "\xFD7zXZ\x00", name: "compressed with xz", advice: unpackIt},
	{signature: "\x5D\x00\x00", clue: "\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF", name: "compressed with lzma", advice: unpackIt},
	{signature: "\x04\x22\x4D\x18", name: "compressed with lz4", advice: unpackIt},
	{signature: "\x02\x21\x4C\x18", name: "compressed with lz4", advice: unpackIt},
	{signature: "LZIP\x01", isWord: true, name: "compressed with lzip", advice: unpackIt},
	{signature: "\x89LZO\x00", name: "compressed with lzop", advice: unpackIt},
	{signature: "\xFF\x06\x00\x00sNaPpY", name: "compressed with Snappy", advice: unpackIt},
	{signature: "\x1F\x9D", name: "compressed with Unix compress", advice: unpackIt},
	{signature: "7z\xBC\xAF\x27\x1C", name: "a 7z archive", advice: unpackIt},
	{signature: "Rar!\x1A\x07", name: "a RAR archive", advice: unpackIt},
	{signature: "PK\x03\x04", clue: "xl/workbook.", name: "an Excel workbook (xlsx)", advice: saveSheet},
	{signature: "PK\x03\x04", clue: "xl/worksheets/", name: "an Excel workbook (xlsx)", advice: saveSheet},
	{signature: "PK\x03\x04", clue: "[Content_Types].xml", name: "an Excel workbook (xlsx) or another Office document", advice: saveSheet},
	{signature: "mimetypeapplication/vnd.oasis.opendocument", offset: 30, name: "an OpenDocument file (ods)", advice: saveSheet},
	{signature: "\xD0\xCF\x11\xE0", name: "an Excel workbook (xls) or another Office document", advice: saveSheet},
	{signature: "ORC", isWord: true, name: "an ORC file"},
	{signature: "Obj\x01", isWord: true, clue: "avro.", name: "an Avro file"},
	{signature: "ARROW1\x00", name: "an Arrow file"},
	{signature: "SEQ\x06", isWord: true, name: "a Hadoop sequence file"},
	{signature: "\x89HDF\r\n", name: "an HDF5 file"},
	{signature: "$FL2@(#)", name: "an SPSS file"},
	{signature: "<stata_dta>", name: "a Stata file"},
	{signature: "SQLite format 3\x00", name: "an SQLite database", advice: "export the table as CSV"},
	{signature: "DUCK", isWord: true, offset: 8, name: "a DuckDB database", advice: "export the table as Parquet"},
	{signature: "PGDMP", isWord: true, name: "an archive of pg_dump", advice: "restore it with pg_restore, and load from that database"},
	{signature: "PGCOPY\n\xFF", name: "in the binary format of PostgreSQL's COPY", advice: "export it with FORMAT csv"},
	{signature: "version https://git-lfs.github.com/spec/", name: "a Git LFS pointer", advice: "get the file itself with git lfs pull"},
	{signature: "%PDF-", name: "a PDF document", advice: "get the table as CSV"},
	{signature: "\x89PNG\r\n", name: "a PNG image", advice: "check the path"},
	{signature: "\xFF\xD8\xFF", name: "a JPEG image", advice: "check the path"},
	{signature: "GIF8", isWord: true, name: "a GIF image", advice: "check the path"},
	{signature: "\x7FELF", name: "a program", advice: "check the path"},
}

// refuseBinary names a file whose first bytes show that it is not the text that was expected.
func refuseBinary(name string, head []byte, options Options) error {
	head = head[:min(len(head), 16<<10)]
	refuse := func(kind, advice string) error {
		return worker.Errorf(worker.CodeBadInput, "%s is %s, not %s", name, kind, options.Expected).WithHint("%s", advice)
	}
	for _, f := range options.Readable {
		if !f.Sequential && f.Signature != "" && (binaryFormat{signature: f.Signature, isWord: true}).matches(head) {
			return refuse("a "+f.Name+" file", "load it unpacked, apart from text files, and named "+f.Extensions[0])
		}
	}
	for _, known := range binaryFormats {
		if known.matches(head) {
			return refuse(known.name, cmp.Or(known.advice, options.Readable.ConvertAdvice()))
		}
	}
	return nil
}

func (f binaryFormat) matches(head []byte) bool {
	if !bytes.HasPrefix(head[min(f.offset, len(head)):], []byte(f.signature)) || !bytes.Contains(head, []byte(f.clue)) {
		return false
	}
	// Unlike a text that starts with a word such as ORC, a binary file has NULs, and control characters near the word.
	const near = 32
	isControl := func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' }
	return !f.isWord || bytes.IndexByte(head, 0) >= 0 && bytes.ContainsFunc(head[:min(len(head), near)], isControl)
}
