package files

import (
	"context"
	"io"
	"slices"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/pipeline"
)

// afterOldRows returns an encoding whose file starts with the rows of the file that it is appended to.
func (t *Target) afterOldRows(ctx context.Context, encoding pipeline.Format, old format.Append, input format.Input) pipeline.Format {
	return appending{encoding, func(w io.Writer, file pipeline.File) error {
		if old.Copy != nil {
			return old.Copy(ctx, w)
		}
		source, err := t.format.Writer.ReadBack(ctx, input)
		if err != nil {
			return err
		}
		defer source.Close()
		return reencode(ctx, source, encoding.NewEncoder(), file)
	}}
}

type appending struct {
	pipeline.Format
	writeOldRows func(io.Writer, pipeline.File) error
}

func (a appending) NewFile(w io.Writer) pipeline.File {
	file := a.Format.NewFile(w)
	if err := a.writeOldRows(w, file); err != nil {
		return failedFile{err}
	}
	return file
}

func reencode(ctx context.Context, source pipeline.Source, encoder pipeline.Encoder, file pipeline.File) error {
	pendingFile := false
	flush := func() error {
		block, err := encoder.Cut()
		pendingFile = false
		if err != nil {
			return err
		}
		return file.Append(block)
	}
	err := pipeline.Each(ctx, source, func(batch *column.Batch) error {
		full, err := encoder.Encode(batch)
		pendingFile = true
		if err != nil || !full {
			return err
		}
		return flush()
	})
	if err != nil || !pendingFile {
		return err
	}
	return flush()
}

type failedFile struct{ err error }

func (f failedFile) Append(pipeline.Block) error { return f.err }
func (f failedFile) Finish() error               { return f.err }

// aligned encodes the loaded columns in the order of the target's, and NULL in the target's others.
func aligned(encoding pipeline.Format, target, loaded column.Schema) pipeline.Format {
	if target == nil {
		return encoding
	}
	return aligningFormat{encoding, target, loaded.Names()}
}

type aligningFormat struct {
	pipeline.Format
	target column.Schema
	loaded []string
}

func (a aligningFormat) NewEncoder() pipeline.Encoder {
	e := &aligningEncoder{Encoder: a.Format.NewEncoder(), whole: column.NewBatch(a.target)}
	for _, col := range a.target {
		e.from = append(e.from, slices.Index(a.loaded, col.Name))
	}
	return e
}

type aligningEncoder struct {
	pipeline.Encoder
	// from has the position among the loaded columns of each of the target's, or -1.
	from  []int
	whole *column.Batch
}

func (e *aligningEncoder) Encode(batch *column.Batch) (bool, error) {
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
