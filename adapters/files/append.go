package files

import (
	"bufio"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// contents is what a file holds before an append.
type contents struct {
	kind kind
	// columns is nil when nothing is appended to, or the file names none.
	columns column.Schema
	// rewrite starts the new file with the old rows.
	rewrite func(ctx context.Context, format pipeline.Format, w io.Writer, file pipeline.File) error
}

func (t *Target) contents(ctx context.Context, file storage.File, request pipeline.Request) (contents, error) {
	if _, isCSV := t.kind.(csvKind); isCSV {
		columns, lineEnd, err := readHeader(ctx, file)
		if len(columns) == 1 && len(request.Schema) > 1 && strings.ContainsAny(columns[0].Name, ";\t|") {
			err = fmt.Errorf("cannot append to %s, which is not separated by commas; load it into a new .csv file, and append to that", t.Name())
		}
		return contents{csvKind{lineEnd: lineEnd}, columns, func(ctx context.Context, _ pipeline.Format, w io.Writer, _ pipeline.File) error {
			return copyText(ctx, file, w, lineEnd)
		}}, err
	}
	files := []storage.File{file}
	open := func(ctx context.Context) (pipeline.Source, error) {
		return t.kind.open(ctx, files, request.Schema, request.Settings)
	}
	old := contents{kind: t.kind, rewrite: func(ctx context.Context, format pipeline.Format, _ io.Writer, file pipeline.File) error {
		source, err := open(ctx)
		if err != nil {
			return err
		}
		defer source.Close()
		return reencode(ctx, source, format.NewEncoder(), file)
	}}
	if t.kind != (parquetKind{}) {
		return old, nil
	}
	var err error
	old.columns, err = parquetColumns(ctx, files)
	return old, err
}

// parquetColumns refuses files whose columns vqload would write differently.
func parquetColumns(ctx context.Context, files []storage.File) (column.Schema, error) {
	source, err := parquetKind{}.open(ctx, files, nil, nil)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	info := source.Info()
	for _, col := range info.Schema {
		if col.Native != "" {
			return nil, fmt.Errorf("cannot append to %s: vqload does not write its column %s as %s; write to a new file or folder",
				info.Name, col.Name, col.Native)
		}
	}
	return info.Schema, nil
}

func reencode(ctx context.Context, source pipeline.Source, encoder pipeline.Encoder, file pipeline.File) error {
	pending := false
	flush := func() error {
		block, err := encoder.Cut()
		pending = false
		if err != nil {
			return err
		}
		return file.Append(block)
	}
	err := pipeline.Each(ctx, source, func(batch *column.Batch) error {
		full, err := encoder.Encode(batch)
		pending = true
		if err != nil || !full {
			return err
		}
		return flush()
	})
	if err != nil || !pending {
		return err
	}
	return flush()
}

// readHeader returns the columns of a CSV file, as text, and its line end.
func readHeader(ctx context.Context, at storage.File) (column.Schema, string, error) {
	in, err := at.Open(ctx)
	if err != nil {
		return nil, "", err
	}
	defer in.Close()
	const longestHeader = 16 << 20
	var start strings.Builder
	text := bufio.NewReader(io.LimitReader(in, longestHeader))
	if mark, _, _ := text.ReadRune(); mark != '\uFEFF' {
		_ = text.UnreadRune()
	}
	reader := csv.NewReader(io.TeeReader(text, &start))
	names, err := reader.Read()
	if err != nil {
		return nil, "", fmt.Errorf("%s does not start with a CSV header: %w", at.URI(), err)
	}
	schema := make(column.Schema, len(names))
	for i, name := range names {
		schema[i] = column.Column{Name: name, Type: column.Type{Kind: column.Text}}
	}
	if strings.HasSuffix(start.String()[:reader.InputOffset()], "\r\n") {
		return schema, "\r\n", nil
	}
	return schema, "\n", nil
}

// copyText copies a file byte for byte, and ends its last line.
func copyText(ctx context.Context, at storage.File, w io.Writer, lineEnd string) error {
	in, err := at.Open(ctx)
	if err != nil {
		return err
	}
	defer in.Close()
	if _, err := io.Copy(w, transform.NewReader(in, encoding.UTF8Validator)); err != nil {
		return fmt.Errorf("copy %s, to append UTF-8 text to it: %w", at.URI(), err)
	}
	var last [1]byte
	if n, err := in.ReadAt(last[:], in.Size()-1); n == 0 {
		return err
	}
	if last[0] != '\n' {
		_, err = io.WriteString(w, lineEnd)
	}
	return err
}

// before returns a format for the loaded columns whose files start with the
// old rows. Whole is the format of all the target's columns.
func (c contents) before(ctx context.Context, whole pipeline.Format, loaded column.Schema) pipeline.Format {
	format := appending{Format: whole, columns: c.columns, loaded: loaded.Names()}
	if c.rewrite != nil {
		format.start = func(w io.Writer, file pipeline.File) error { return c.rewrite(ctx, whole, w, file) }
	}
	return format
}

type appending struct {
	pipeline.Format
	columns column.Schema
	loaded  []string
	start   func(io.Writer, pipeline.File) error
}

func (a appending) NewFile(w io.Writer) pipeline.File {
	file := a.Format.NewFile(w)
	if a.start == nil {
		return file
	}
	if err := a.start(w, file); err != nil {
		return failedFile{err}
	}
	return file
}

type failedFile struct{ err error }

func (f failedFile) Append(pipeline.Block) error { return f.err }
func (f failedFile) Finish() error               { return f.err }

func (a appending) NewEncoder() pipeline.Encoder {
	if a.columns == nil {
		return a.Format.NewEncoder()
	}
	e := &aligning{Encoder: a.Format.NewEncoder(), whole: column.NewBatch(a.columns)}
	for _, col := range a.columns {
		e.from = append(e.from, slices.Index(a.loaded, col.Name))
	}
	return e
}

// aligning puts the loaded columns in the target's order, and NULL in the others.
type aligning struct {
	pipeline.Encoder
	from  []int
	whole *column.Batch
}

func (e *aligning) Encode(batch *column.Batch) (bool, error) {
	e.whole.Rows = batch.Rows
	for i, from := range e.from {
		if from >= 0 {
			e.whole.Columns[i] = batch.Columns[from]
			continue
		}
		v := e.whole.Columns[i]
		v.Reset(v.Type, batch.Rows)
		for row := range batch.Rows {
			v.SetNull(row)
		}
	}
	return e.Encoder.Encode(e.whole)
}
