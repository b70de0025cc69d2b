package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// An editor returns a batch in the place of another. It serves one reader.
type editor func(*column.Batch) *column.Batch

// edited is a source whose batches each pass through an editor.
type edited struct {
	pipeline.Source
	// describe, if any, corrects the source's Info.
	describe func(*pipeline.SourceInfo)
	// reads, if any, turns the reader's ScanOptions.Unused into the editor's.
	reads func(unused []bool) []bool
	// newEditor is told which columns the reader leaves unused.
	newEditor func(unused []bool) editor
}

func (e edited) Info() pipeline.SourceInfo {
	info := e.Source.Info()
	if e.describe != nil {
		e.describe(&info)
	}
	return info
}

func (e edited) Scan(ctx context.Context, options pipeline.ScanOptions) (pipeline.Scan, error) {
	unused := options.Unused
	if unused != nil && e.reads != nil {
		options.Unused = e.reads(slices.Clone(unused))
	}
	scan, err := e.Source.Scan(ctx, options)
	return editedScan{scan, func() editor { return e.newEditor(unused) }}, err
}

type editedScan struct {
	pipeline.Scan
	newEditor func() editor
}

func (s editedScan) NewReader(ctx context.Context) (pipeline.Reader, error) {
	reader, err := s.Scan.NewReader(ctx)
	return editedReader{reader, s.newEditor()}, err
}

type editedReader struct {
	pipeline.Reader
	edit editor
}

func (r editedReader) ReadPart(ctx context.Context, emit func(*column.Batch) error) error {
	return r.Reader.ReadPart(ctx, func(in *column.Batch) error { return emit(r.edit(in)) })
}

// withFaultsNamed reports bad values under the user's names for a source's
// columns, where the source has generated ones.
func withFaultsNamed(source pipeline.Source, names []string) pipeline.Source {
	own := source.Info().Schema.Names()
	if slices.Equal(own, names) {
		return source
	}
	return keepDelegable(edited{Source: source, newEditor: func([]bool) editor {
		return func(in *column.Batch) *column.Batch {
			if len(in.Faults) == 0 {
				return in
			}
			out := *in
			out.Faults = slices.Clone(in.Faults)
			for i, fault := range out.Faults {
				if at := slices.Index(own, fault.Column); at >= 0 {
					out.Faults[i].Column = names[at]
				}
			}
			return &out
		}
	}}, source)
}

// withWholeRejects keeps all columns of a bad row for the reject file, under
// their names, whichever are picked or renamed later.
func withWholeRejects(source pipeline.Source, names []string) pipeline.Source {
	info := source.Info()
	if info.IsVerbatim {
		return source
	}
	schema := slices.Clone(info.Schema)
	for i, name := range names {
		schema[i].Name = name
	}
	return edited{Source: withFaultsNamed(source, names), reads: func([]bool) []bool { return nil }, newEditor: func(unused []bool) editor {
		var whole, out column.Batch
		isSpare := func(fault column.Fault) bool {
			at := slices.Index(names, fault.Column)
			return unused != nil && at >= 0 && unused[at]
		}
		return func(in *column.Batch) *column.Batch {
			if _, isWhole := in.Origin.(pipeline.Verbatim); isWhole {
				return in
			}
			whole, out = *in, *in
			if in.Origin == nil {
				whole.Origin = unnumbered(info.Name)
			}
			// A value that is read only for the reject file makes no row bad.
			out.Origin, out.Faults = pipeline.AsCSV(schema, &whole), slices.DeleteFunc(slices.Clone(in.Faults), isSpare)
			return &out
		}
	}}
}

// unnumbered is the origin of rows that have no place but their source.
type unnumbered string

func (u unnumbered) Place(int) string { return fmt.Sprint("a row of ", string(u)) }
