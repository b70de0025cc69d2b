package delimited

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/pipeline"
)

type source struct {
	settings *properties.Settings
	options  *options
	nonRows  nonRowOptions
	files    []*file
	// first is the file that the table was taken from.
	first *file
	table *table
	// inOrder is the layout.order of a file like the first.
	inOrder  []int
	columns  []*sourceColumn
	rowBytes int
	// tally is set while the first sample is read, if that is to decide on empty rows.
	tally *emptyRowTally
}

// Open finds out what the settings leave open, from the start of the text.
func Open(ctx context.Context, input format.Input) (pipeline.Source, error) {
	s := &source{settings: input.Settings, files: filesOf(ctx, input)}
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

func filesOf(ctx context.Context, input format.Input) (files []*file) {
	for _, stored := range input.Files {
		f := &file{File: stored, name: stored.URI()}
		if stored.Entry.IsStream {
			// A pipe stays open from one pass to the next.
			open := func() (io.ReadCloser, error) { return stored.Store.Open(context.WithoutCancel(ctx), stored.Path) }
			f.recording = &recording{open: open, spoolDir: input.SpoolDir}
		}
		files = append(files, f)
	}
	if files == nil && input.Stdin != nil {
		open := func() (io.ReadCloser, error) { return io.NopCloser(input.Stdin), nil }
		return []*file{{name: "standard input", recording: &recording{open: open, spoolDir: input.SpoolDir}}}
	}
	return files
}

func (s *source) open(ctx context.Context, input format.Input) (err error) {
	extension, _ := s.files[0].extension()
	err = s.findTable(ctx, input, extension == datExtension)
	if errors.Is(err, errNotStaged) {
		err = s.findTable(ctx, input, false)
	}
	if err != nil {
		return err
	}
	for _, f := range s.files {
		if input.Drain && f.recording != nil {
			if err := f.recording.drain(ctx); err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
		}
	}
	if err := s.bindColumns(); err != nil {
		return err
	}
	s.decide()
	if s.choosesEmptyRows() {
		s.tally = &emptyRowTally{gaps: make([]bool, len(s.columns))}
	}
	if err := s.sample(ctx); err != nil {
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
func (s *source) isOrdinary(c *content) bool {
	marks := properties.FieldSeparator.Of(s.settings) + properties.QuoteCharacter.Of(s.settings)
	return !properties.DelimitedIsSet(s.settings) && len(c.head) > 0 && !bytes.ContainsAny(c.head, marks) &&
		(c.ended || bytes.ContainsAny(c.head, "\r\n"))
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
		c, err := s.first.openContent(ctx, o, sampleBytes+smallHead)
		if err != nil {
			return err
		}
		if staged && s.isOrdinary(c) {
			err = errNotStaged
		} else {
			s.table, err = s.sniff(c)
		}
		c.close()
		if s.first.recording == nil {
			s.first.known = c.raw
		}
		blank = blank || len(c.head) > 0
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
				Code: worker.CodeTooFewRows, Err: fmt.Errorf("%s is empty, so its columns are not known", s.name()),
				Hint: worker.Hintf("check the export that made it, or declare them in %s", declaredColumns),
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
	for field, name := range uniqueNames(header) {
		s.inOrder = append(s.inOrder, field)
		s.columns = append(s.columns, &sourceColumn{Column: column.Column{Name: name}, field: field, spare: field >= named})
	}
	if o.declared != nil && len(o.declared) != named {
		return badInput(place(s.first, s.table.headerLine),
			fmt.Sprintf("the header has %s (%s), but the schema has %d",
				worker.Count(named, "column"), listOf(header[:named]), len(o.declared)),
			worker.Hintf("declare every column, or check %s", delimiterOption))
	}
	byName := matchNames(o.declared.Names(), header[:named])
	if err := s.checkPositions(byName); err != nil {
		return err
	}
	for at, c := range s.columns {
		switch {
		case o.declared == nil:
			c.inferred = newEvidence(o, column.Type{})
		case c.spare:
			c.fixed = newEvidence(o, textType)
		default:
			c.Column, c.fixed = o.declared[at], newEvidence(o, o.declared[at].Type)
			if byName[at] >= 0 {
				c.field = byName[at]
			}
		}
	}
	return nil
}

// checkPositions refuses to bind by position where a name says otherwise.
func (s *source) checkPositions(byName []int) error {
	missing := slices.Index(byName, -1)
	declared := s.options.declared
	for at, field := range byName {
		if missing >= 0 && field >= 0 && field != at {
			return badInput(place(s.first, s.table.headerLine),
				fmt.Sprintf("the header lacks %s, and has %s as column %d where the schema has it as column %d",
					declared[missing].Name, declared[at].Name, field+1, at+1),
				worker.Hintf("use the header's names in the schema, or give %s %s to bind by position",
					withSkipRows(s.table.headerLine), withHeader(false)))
		}
	}
	return nil
}

var _ pipeline.HeaderGuesser = inferredSource{}

// AcceptHeader ends any doubt about the header, whose names the target has.
func (s inferredSource) AcceptHeader() { s.table.doubt = nil }

func (s *source) name() string {
	if len(s.files) == 1 {
		return s.files[0].name
	}
	return s.files[0].name + " and " + worker.Count(len(s.files)-1, "more file")
}

// shown returns the columns without the spare ones at the end.
func (s *source) shown() []*sourceColumn {
	columns := s.columns
	for columns[len(columns)-1].spare {
		columns = columns[:len(columns)-1]
	}
	return columns
}

func (s *source) schema() (schema column.Schema) {
	for _, c := range s.shown() {
		schema = append(schema, c.Column)
	}
	return schema
}

func (s *source) Info() pipeline.SourceInfo {
	info := pipeline.SourceInfo{
		Name: s.name(), Schema: s.schema(), Ordered: true, IsExport: true, IsVerbatim: true, RowBytes: s.rowBytes, Notices: s.notices(),
	}
	var facts strings.Builder
	for _, f := range s.files {
		if f.recording != nil {
			info.Bytes = 0
			return info
		}
		info.Bytes += f.Entry.Size
		fmt.Fprintf(&facts, "%q %d %d\n", f.name, f.Entry.Size, f.Entry.Modified.UnixNano())
	}
	syntax := s.table.syntax
	fmt.Fprintf(&facts, "%q %q %t %s %v %x",
		syntax.fieldEnds, syntax.rowEnds, s.table.header, s.options.fingerprint(), s.nonRows, xxh3.Hash(s.first.known))
	info.Fingerprint = fmt.Sprintf("%x", xxh3.HashString128(facts.String()).Bytes())
	if _, packed := s.first.extension(); !packed && s.rowBytes > 0 {
		info.Rows = info.Bytes / int64(s.rowBytes)
	}
	return info
}

func (s *source) Scan(ctx context.Context, options pipeline.ScanOptions) (pipeline.Scan, error) {
	// Confirming is the caller's job, because it may change the schema.
	promised := s.schema()
	if err := s.confirm(ctx); err != nil {
		return nil, err
	}
	if !slices.Equal(promised, s.schema()) {
		return nil, fmt.Errorf("%s: %w", s.name(), pipeline.ErrSampleMisled)
	}
	plan, shown := make([]columnPlan, len(s.columns)), len(s.shown())
	for i, c := range s.columns {
		plan[i] = c.plan()
		plan[i].spare, plan[i].unused = i >= shown, i < len(options.Unused) && options.Unused[i]
	}
	if !slices.ContainsFunc(s.columns, (*sourceColumn).mayMislead) {
		for _, f := range s.files {
			if f.recording != nil {
				f.recording.lastPass.Store(true)
			}
		}
	}
	return s.newScan(ctx, plan, options), nil
}

func (s *source) Close() (err error) {
	for _, f := range s.files {
		if f.recording != nil {
			err = errors.Join(err, f.recording.Close())
		}
	}
	return err
}
