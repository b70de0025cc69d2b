package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/format/formats"
	"github.com/vqload/vqload/worker/pipeline"
)

// planFile writes a file beside its place, and renames it into that. An append writes it
// anew, old rows first, since a half-appended file could not be undone.
func (t *Target) planFile(ctx context.Context, request pipeline.Request) (*pipeline.TargetPlan, error) {
	var checks errgroup.Group
	checks.Go(func() error { return refuseTable(storage.RefuseTableFile(ctx, t.at)) })
	entry, err := t.at.Store.Stat(ctx, t.at.Path)
	found, inTable := err == nil, checks.Wait()
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case inTable != nil:
		return nil, inTable
	case entry.IsDir:
		return nil, fmt.Errorf("%s is a folder; end the target in / to write %s files into it", t.Name(), formats.Folder.Name)
	case entry.IsStream:
		return nil, fmt.Errorf("%s is a pipe or a device; use - to write to standard output", t.Name())
	case found && request.Mode == pipeline.Create:
		return nil, fmt.Errorf("%s %w", t.Name(), pipeline.ErrExists)
	}
	var before []storage.File
	if found {
		before = []storage.File{{Location: t.at, Entry: entry}}
	}
	var old format.Append
	input := format.Input{Files: before, Schema: request.Schema, Settings: request.Settings}
	keepsRows := request.Mode == pipeline.Append && entry.Size > 0
	if keepsRows && t.format.Writer.PrepareAppend != nil {
		old, err = t.format.Writer.PrepareAppend(ctx, input)
		if err != nil {
			return nil, err
		}
	}
	plan, encoding, err := bind(path.Base(t.at.Path), t.format.Writer, old, request)
	if err != nil {
		return nil, err
	}
	plan.Statements = []string{"write " + t.Name()}
	plan.Run = func(ctx context.Context, run *pipeline.Run) error {
		out, sum := &pendingFile{store: t.at.Store, run: run}, &fileReceipt{Path: t.at.Path}
		defer out.close()
		if request.Mode == pipeline.Append {
			sum.AppendedTo = &entry.Version
		}
		counting, stopCounting := context.WithCancel(ctx)
		defer stopCounting()
		reportRemoved := t.countRemoved(counting, run, request, before)
		output := encoding
		if keepsRows {
			output = t.afterOldRows(ctx, encoding, old, input)
		}
		err := run.Pipe(ctx, aligned(output, old.Columns, plan.Schema), 1, func(_ context.Context, _ int, fill pipeline.Fill) error {
			// The first rows are encoded meanwhile.
			options := storage.CreateOptions{Exclusive: !found, IfVersion: entry.Version, Tag: request.FileTag}
			if err := out.create(ctx, t.at.Path, options); err != nil {
				return err
			}
			return fill(io.MultiWriter(sum, out))
		})
		if err != nil {
			return cmp.Or(t.asChange(err), err)
		}
		reportRemoved()
		return run.Publish(ctx, run.Written(), receipts.Encode(receipt{File: sum}), func(ctx context.Context) error {
			err := out.publish(ctx)
			if errors.Is(err, fs.ErrExist) {
				return recordNotPublished(run, t.changed("another writer made the file"))
			}
			if changed := t.asChange(err); changed != nil {
				return recordNotPublished(run, changed)
			}
			return err
		})
	}
	return plan, nil
}

// pendingFile is a file that is written to its final path, and appears when the load is published.
type pendingFile struct {
	storage.Writer
	store storage.Store
	run   *pipeline.Run
	// left is its encoded leftover.
	left string
}

func (p *pendingFile) create(ctx context.Context, path string, options storage.CreateOptions) error {
	p.left = leftovers.Encode(leftover{path, options.Tag})
	if err := p.run.Temporary(p.left); err != nil {
		return err
	}
	out, err := p.store.Create(ctx, path, options)
	if err == nil {
		p.Writer = out
	}
	return err
}

// Commit leaves that to publish.
func (*pendingFile) Commit() error { return nil }

func (p *pendingFile) publish(context.Context) error {
	err := p.Writer.Commit()
	if err == nil && p.Abort() == nil {
		p.run.ForgetTemporaries(p.left)
	}
	return err
}

func (p *pendingFile) close() {
	if p.Writer != nil {
		_ = p.Abort() // Discard finishes what this cannot.
	}
}

// fileReceipt tells the new file from the old by its contents.
type fileReceipt struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	CRC  uint32 `json:"crc"`
	// AppendedTo is the version of the file that an append read, or "" for no file.
	AppendedTo *string `json:"appendedTo,omitempty"`
}

func (r *fileReceipt) Write(p []byte) (int, error) {
	r.Size, r.CRC = r.Size+int64(len(p)), crc32.Update(r.CRC, crc32.IEEETable, p)
	return len(p), nil
}

func (r *fileReceipt) recover(ctx context.Context, store storage.Store) (pipeline.Outcome, error) {
	entry, err := store.Stat(ctx, r.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && r.AppendedTo != nil && entry.Version == *r.AppendedTo:
		return pipeline.NotPublished, nil
	case err != nil:
		return pipeline.Unknown, err
	}
	// Another writer may have appended to the rows of an append.
	if entry.Size == r.Size || r.AppendedTo != nil && entry.Size > r.Size {
		if arrived, err := r.startsFile(ctx, store); err != nil || arrived {
			return pipeline.Published, err
		}
	}
	if r.AppendedTo != nil {
		// The rows may be among those that another writer has written anew, and a rerun would double them.
		return pipeline.Unknown, nil
	}
	return pipeline.NotPublished, nil
}

func (r *fileReceipt) startsFile(ctx context.Context, store storage.Store) (bool, error) {
	in, err := store.Open(ctx, r.Path)
	if err != nil {
		return false, err
	}
	defer in.Close()
	var found fileReceipt
	_, err = io.Copy(&found, io.LimitReader(in, r.Size))
	return found.Size == r.Size && found.CRC == r.CRC, err
}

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
