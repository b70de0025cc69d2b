package textfile

import (
	"bytes"
	"cmp"

	"github.com/vqload/vqload/worker"
)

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
