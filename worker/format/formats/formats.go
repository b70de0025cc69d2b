// Package formats is the list of file formats, and chooses among them. It stands
// apart from package format, which every format imports.
package formats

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

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/format/delimited"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/format/textfile"
	"github.com/vqload/vqload/worker/pipeline"
)

// All has a line for each format, in the order in which messages name them.
var All = format.List{
	parquet.FileFormat,
	delimited.CSVFormat,
	delimited.DATFormat,
}

var (
	// Default reads the files that no format recognises. Standard input and output are in it too.
	Default = delimited.CSVFormat
	// Folder is the format of the files in a target that is a folder.
	Folder = parquet.FileFormat
)

// ErrUnknownTarget is wrapped by the refusal of a target whose name does not say its format.
var ErrUnknownTarget = errors.New("the target is neither a data source nor a file that vqload writes")

// ForTarget returns the format that the end of a target's URI names.
func ForTarget(uri string) (*format.Format, error) {
	if strings.HasSuffix(uri, "/") {
		return Folder, nil
	}
	f := withExtension(strings.ToLower(path.Ext(uri)))
	if f == nil || f.Writer == nil {
		return nil, fmt.Errorf("%w; end it in %s, or in / for a folder of %s files", ErrUnknownTarget, All.TargetExtensions(), Folder.Name)
	}
	return f, nil
}

func withExtension(extension string) *format.Format {
	for _, f := range All {
		if slices.Contains(f.Extensions, extension) {
			return f
		}
	}
	return nil
}

// Detect returns the format of a source file. Where the name does not settle that,
// it reads the first bytes, because files such as Hive's have no extension.
func Detect(ctx context.Context, file storage.File) (*format.Format, error) {
	if f := withExtension(path.Ext(file.Path)); f != nil && f.Open != nil {
		return f, nil
	}
	start, err := readStart(ctx, file)
	if err != nil {
		return nil, err
	}
	if f := withSignature(start); f != nil {
		return f, nil
	}
	extension, _ := textfile.Extension(file.Path)
	if f := withExtension(extension); f != nil && f.Open != nil && f.Sequential {
		return f, nil
	}
	return Default, nil
}

func withSignature(start []byte) *format.Format {
	for _, f := range All {
		if f.Signature != "" && bytes.HasPrefix(start, []byte(f.Signature)) {
			return f
		}
	}
	return nil
}

func longestSignature() (size int) {
	for _, f := range All {
		size = max(size, len(f.Signature))
	}
	return size
}

// readStart reads nothing from a pipe, since its reader would miss those bytes.
func readStart(ctx context.Context, file storage.File) ([]byte, error) {
	if file.Entry.IsStream || file.Entry.Size == 0 {
		return nil, nil
	}
	in, err := file.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	start := make([]byte, min(int64(longestSignature()), file.Entry.Size))
	if n, err := in.ReadAt(start, 0); n < len(start) {
		return nil, err
	}
	return start, nil
}

// OnlySequential returns the same stream, which fails if it starts like a format that cannot be read from a pipe.
func OnlySequential(stream io.Reader) io.Reader { return &checkedStream{in: bufio.NewReader(stream)} }

// checkedStream waits for the first Read to look at the stream, because the
// caller of Read knows how to give up on a silent pipe.
type checkedStream struct {
	in      *bufio.Reader
	checked bool
}

func (s *checkedStream) Read(into []byte) (int, error) {
	if !s.checked {
		start, err := s.in.Peek(longestSignature())
		if f := withSignature(start); f != nil && !f.Sequential {
			return 0, fmt.Errorf("this is a %s file, which is read from its end; save it and give its path", f.Name)
		}
		if err != nil && !pipeline.IsEnd(err) {
			return 0, err
		}
		s.checked = true
	}
	return s.in.Read(into)
}

// RejectExtension ends the name of the file that takes the bad rows of a source.
func RejectExtension(source string) string {
	if f := withExtension(path.Ext(source)); f != nil && f.OwnRejects {
		return path.Ext(source)
	}
	return Default.Extensions[0]
}

// UnusedOptions returns a notice for each of a statement's properties that belongs to a
// format which its load does not write. The extension is that of the files that it does
// write, if any. Source and target are names.
func UnusedOptions(settings *properties.Settings, extension, source, target string) (notices []string) {
	written := withExtension(extension)
	for _, f := range All {
		mayBeShared := written == nil || f == withExtension(path.Ext(source))
		if f == written || f.Writer == nil || f.Writer.SharesOptions && mayBeShared {
			continue
		}
		for _, key := range properties.InStatement(settings, f.Writer.Options...) {
			notices = append(notices, fmt.Sprintf("'%s' has no effect: a load into %s writes no %s", key, target, f.Name))
		}
	}
	return notices
}
