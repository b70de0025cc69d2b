package delimited

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/format/infer"
	"github.com/vqload/vqload/worker/format/textfile"
	"github.com/vqload/vqload/worker/pipeline"
)

type source struct {
	settings *properties.Settings
	options  *options
	nonRows  nonRowOptions
	files    textfile.Files
	// first is the file that the table was taken from.
	first *textfile.File
	table *table
	// inOrder is the layout.order of a file like the first.
	inOrder []int
	// fields has, for each column, its position in the header of the first file.
	fields   []int
	types    *infer.Table
	rowBytes int
	// tally is set while the first sample is read, if that is to decide on empty rows.
	tally *emptyRowTally
}

// Open finds out what the settings leave open, from the start of the text.
func Open(ctx context.Context, input format.Input) (pipeline.Source, error) {
	s := &source{settings: input.Settings, files: textfile.FilesOf(ctx, input)}
	if len(s.files) == 0 {
		return nil, errors.New("there is no file to read")
	}
	if err := s.open(ctx, input); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if input.Schema == nil {
		return inferredSource{s}, nil
	}
	return s, nil
}

func (s *source) open(ctx context.Context, input format.Input) (err error) {
	extension, _ := textfile.Extension(s.files[0].Path)
	err = s.findTable(ctx, input, extension == datExtension)
	if errors.Is(err, errNotStaged) {
		err = s.findTable(ctx, input, false)
	}
	if err != nil {
		return err
	}
	if input.Drain {
		if err := s.files.Drain(ctx); err != nil {
			return err
		}
	}
	if err := s.bindColumns(); err != nil {
		return err
	}
	if s.choosesEmptyRows() {
		s.tally = &emptyRowTally{gaps: make([]bool, len(s.fields))}
	}
	if err := s.types.Sample(ctx); err != nil {
		return err
	}
	if s.tally != nil {
		s.judgeEmptyRows(*s.tally)
		s.tally = nil
	}
	if input.Schema == nil {
		return nil
	}
	return s.confirm(ctx)
}

// errNotStaged is for a .dat file that is not in the insert worker's dialect.
var errNotStaged = errors.New("the file is ordinary text")

// isOrdinary is true of a .dat file that has none of the insert worker's
// characters, unless the user has said what those are.
func (s *source) isOrdinary(c *textfile.Text) bool {
	marks := properties.FieldSeparator.Of(s.settings) + properties.QuoteCharacter.Of(s.settings)
	return !properties.DelimitedIsSet(s.settings) && len(c.Head) > 0 && !bytes.ContainsAny(c.Head, marks) &&
		(c.Ended || bytes.ContainsAny(c.Head, "\r\n"))
}

// findTable sniffs the first file that is not empty.
func (s *source) findTable(ctx context.Context, input format.Input, staged bool) error {
	o, err := newOptions(input, staged)
	if err != nil {
		return err
	}
	s.options, s.nonRows = o, nonRowOptionsOf(s.settings, staged)
	if s.nonRows.afterHeader > 0 && properties.ReadHeader.IsSet(s.settings) && !o.header {
		return &worker.Error{
			Code: worker.CodeUsage, Err: errors.New("rows cannot be skipped after the header of a source that has none"),
			Hint: worker.Hintf("give %s instead", worker.Option(properties.ReadSkipRows.Declaration, "")),
		}
	}
	blank := false
	for _, s.first = range s.files {
		c, err := s.first.Open(ctx, o.decoding(), sampleBytes+smallHead)
		if err != nil {
			return err
		}
		if staged && s.isOrdinary(c) {
			err = errNotStaged
		} else {
			s.table, err = s.sniff(c)
		}
		c.Close()
		c.KeepStart()
		blank = blank || len(c.Head) > 0
		if !errors.Is(err, errEmpty) {
			return err
		}
	}
	// Blank lines are the NULLs of a single column.
	names := o.declared.Names()
	if o.declared == nil {
		names = numberedNames(1)
		if !blank || !o.headerGiven || o.header {
			return &worker.Error{
				Code: worker.CodeTooFewRows, Err: fmt.Errorf("%s is empty, so its columns are not known", s.files.Name()),
				Hint: worker.Hintf("check the export that made it, or declare them in %s", infer.SchemaOption),
			}
		}
	}
	fieldEnds, rowEnds := o.fieldEnds, o.rowEnds
	if fieldEnds == nil {
		fieldEnds = sniffedDelimiters[:1]
	}
	if rowEnds == nil {
		rowEnds = lineEnds
	}
	s.table = &table{syntax: o.syntax(fieldEnds, rowEnds), names: names, header: o.header, charset: o.charset}
	return nil
}

// bindColumns makes a column of each field.
func (s *source) bindColumns() error {
	o, header := s.options, s.table.names
	named := len(header)
	for named > max(1, len(o.declared)) && header[named-1] == "" {
		named--
	}
	if o.declared != nil && len(o.declared) != named {
		return badInput(s.first.Place(s.table.headerLine),
			fmt.Sprintf("the header has %s (%s), but the schema has %d",
				worker.Count(named, "column"), infer.ListOf(header[:named]), len(o.declared)),
			worker.Hintf("declare every column, or check %s", delimiterOption))
	}
	byName := matchNames(o.declared.Names(), header[:named])
	if err := s.checkPositions(byName); err != nil {
		return err
	}
	for field := range header {
		s.inOrder = append(s.inOrder, field)
	}
	s.fields = slices.Clone(s.inOrder)
	for at, field := range byName {
		if field >= 0 {
			s.fields[at] = field
		}
	}
	s.types = infer.NewTable(o.values, infer.Source{
		Rows: s, Name: s.files.Name(), Columns: uniqueNames(header), Unnamed: len(header) - named,
		IsOneFile: len(s.files) == 1, Delimiter: s.table.syntax.fieldEnds[0], Notes: s.table.notes,
	})
	return nil
}

// checkPositions refuses to bind by position where a name says otherwise.
func (s *source) checkPositions(byName []int) error {
	missing := slices.Index(byName, -1)
	declared := s.options.declared
	for at, field := range byName {
		if missing >= 0 && field >= 0 && field != at {
			return badInput(s.first.Place(s.table.headerLine),
				fmt.Sprintf("the header lacks %s, and has %s as column %d where the schema has it as column %d",
					declared[missing].Name, declared[at].Name, field+1, at+1),
				worker.Hintf("use the header's names in the schema, or give %s %s to bind by position",
					withSkipRows(s.table.headerLine), withHeader(false)))
		}
	}
	return nil
}

// inferredSource is a source without a declared schema.
type inferredSource struct{ *source }

var (
	_ pipeline.Inferrer      = inferredSource{}
	_ pipeline.HeaderGuesser = inferredSource{}
)

func (s inferredSource) Adopt(types []column.Type) error   { return s.types.Adopt(types) }
func (s inferredSource) Confirm(ctx context.Context) error { return s.confirm(ctx) }
func (s inferredSource) Settle(ctx context.Context) error  { return s.types.Settle(ctx) }

// AcceptHeader ends any doubt about the header, whose names the target has.
func (s inferredSource) AcceptHeader() { s.table.doubt = nil }

func (s *source) confirm(ctx context.Context) error {
	if s.table.doubt != nil {
		return s.table.doubt
	}
	return s.types.Confirm(ctx)
}

func (s *source) Close() error { return s.files.Close() }

func (s *source) Info() pipeline.SourceInfo {
	info := pipeline.SourceInfo{
		Name: s.files.Name(), Schema: s.types.Schema(), Ordered: true, IsExport: true, IsVerbatim: true, RowBytes: s.rowBytes, Notices: s.notices(),
	}
	var facts strings.Builder
	for _, f := range s.files {
		if f.IsPipe() {
			info.Bytes = 0
			return info
		}
		info.Bytes += f.Entry.Size
		fmt.Fprintf(&facts, "%q %d %d\n", f.Name, f.Entry.Size, f.Entry.Modified.UnixNano())
	}
	syntax := s.table.syntax
	fmt.Fprintf(&facts, "%q %q %t %s %v %x",
		syntax.fieldEnds, syntax.rowEnds, s.table.header, s.options.fingerprint(), s.nonRows, xxh3.Hash(s.first.Start))
	info.Fingerprint = fmt.Sprintf("%x", xxh3.HashString128(facts.String()).Bytes())
	if _, packed := textfile.Extension(s.first.Path); !packed && s.rowBytes > 0 {
		info.Rows = info.Bytes / int64(s.rowBytes)
	}
	return info
}

func (s *source) Scan(ctx context.Context, options pipeline.ScanOptions) (pipeline.Scan, error) {
	// Confirming is the caller's job, because it may change the schema.
	promised := s.types.Schema()
	if err := s.confirm(ctx); err != nil {
		return nil, err
	}
	if !slices.Equal(promised, s.types.Schema()) {
		return nil, fmt.Errorf("%s: %w", s.files.Name(), pipeline.ErrSampleMisled)
	}
	if !s.types.MayChange() {
		s.files.StartLastPass()
	}
	return s.newScan(ctx, s.types.Plans(options.Unused), options), nil
}
