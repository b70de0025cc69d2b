package delimited

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/format/infer"
	"github.com/vqload/vqload/worker/format/textfile"
)

// table is what the first file says about all of them.
type table struct {
	syntax *syntax
	// names are the fields' names as the header has them, if there is one.
	names  []string
	header bool
	// repeats serves every file whose header is the same.
	repeats *repeatFinder
	// doubt is set while the header may be a row of data.
	doubt error
	// titled is true when something stood above the header.
	titled bool
	// sheetSigns counts the signs that a spreadsheet saved the file.
	sheetSigns int
	headerLine int64
	charset    properties.Charset
	marked     bool
	// notes are the notations of the file that a reject file came from.
	notes infer.Notes
}

var errEmpty = errors.New("the file has no rows")

// errNotDAT is for a .dat file that is not in the insert worker's dialect.
var errNotDAT = errors.New("the file is ordinary text")

// isOrdinary is true of a .dat file that has none of the insert worker's
// characters, unless the user has said what those are.
func (s *source) isOrdinary(in *textfile.Text) bool {
	marks := properties.FieldSeparator.Of(s.settings) + properties.QuoteCharacter.Of(s.settings)
	return !properties.DelimitedIsSet(s.settings) && len(in.Head) > 0 && !bytes.ContainsAny(in.Head, marks) &&
		(in.Ended || bytes.ContainsAny(in.Head, "\r\n"))
}

// findTable sniffs the first file that is not empty.
func (s *source) findTable(ctx context.Context, input format.Input, isDAT bool) error {
	o, err := newOptions(input, isDAT)
	if err != nil {
		return err
	}
	s.options, s.nonData = o, nonDataOptionsOf(s.settings, isDAT)
	if s.nonData.afterHeader > 0 && properties.ReadHeader.IsSet(s.settings) && !o.header {
		return worker.Errorf(worker.CodeUsage, "rows cannot be skipped after the header of a source that has none").
			WithHint("give %s instead", skipRowsOption)
	}
	blank := false
	for _, s.first = range s.files {
		c, err := s.first.Open(ctx, o.decoding(), sampleBytes+smallHead)
		if err != nil {
			return err
		}
		if isDAT && s.isOrdinary(c) {
			err = errNotDAT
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
	return s.assumeTable(blank)
}

// assumeTable describes files that have no row to sniff. Blank lines are the NULLs of a single column.
func (s *source) assumeTable(hasBlankLines bool) error {
	o := s.options
	names := o.declared.Names()
	if o.declared == nil {
		names = numberedNames(1)
		if !hasBlankLines || !o.headerGiven || o.header {
			return worker.Errorf(worker.CodeTooFewRows, "%s is empty, so its columns are not known", s.files.Name()).
				WithHint("check the export that made it, or declare them in %s", infer.SchemaOption)
		}
	}
	delimiters, rowEnds := o.delimiters, o.rowEnds
	if delimiters == nil {
		delimiters = sniffedDelimiters[:1]
	}
	if rowEnds == nil {
		rowEnds = lineEnds
	}
	s.table = &table{syntax: o.syntax(delimiters, rowEnds), names: names, header: o.header, charset: o.charset}
	return nil
}

// sniff finds the table in the first file.
func (s *source) sniff(in *textfile.Text) (*table, error) {
	p, err := s.options.sniffSyntax(in)
	if err != nil {
		return nil, err
	}
	if p.layout.rejects || s.nonData.afterHeader > 0 {
		assumed := *p.options
		assumed.header, assumed.headerGiven, assumed.skipGiven = true, true, assumed.skipGiven || p.layout.rejects
		p.options = &assumed
	}
	if err := p.checkText(in, p.records[0]); err != nil {
		return nil, err
	}
	if !p.isDAT && !p.layout.rejects && !properties.ReadQuote.IsSet(s.settings) {
		if err := p.checkApostrophes(); err != nil {
			return nil, err
		}
	}
	finder := headerFinder{p}
	at, err := finder.findStart()
	if err != nil {
		return nil, err
	}
	first := p.records[at]
	t := &table{
		syntax: p.syntax, header: p.header || at > 0, titled: at > 0, headerLine: p.lineOf(first),
		charset: in.Charset, marked: in.HasBOM,
	}
	if !p.headerGiven && at == 0 {
		verdict, why := finder.judge(at)
		t.header = verdict != isData
		if verdict == inDoubt {
			t.doubt = finder.headerDoubt(first, why)
		}
	}
	if at == 0 && finder.mayStartWithSentence() {
		t.header, t.doubt = true, finder.sentenceDoubt()
	}
	s.options.mostlyQuoted = 2*countFunc(p.records, func(r record) bool { return r.quoted }) > len(p.records)
	endsInCRLF := bytes.HasSuffix(in.Head[:first.next], []byte("\r\n"))
	signs := []bool{t.marked, t.headerLine > 1, p.delimiter() == ";", endsInCRLF}
	t.sheetSigns = countFunc(signs, func(holds bool) bool { return holds })
	t.names = first.cells
	if p.layout.rejects {
		t.names, t.notes = t.names[1:], infer.NotesIn(in.Head)
	}
	if !t.header {
		t.names = p.namesOfRows(p.records)
		return t, nil
	}
	t.repeats = newRepeatFinder(t.syntax, []record{{cells: t.names}})
	return t, p.checkHeader(in, first)
}

// checkText refuses a first line that shows the file to be misread.
func (p preview) checkText(in *textfile.Text, first record) error {
	at, text := in.File.Place(p.lineOf(first)), in.Head[first.start:first.next]
	wide := len(text) > 3 && (text[0] == 0 && text[2] == 0 || text[1] == 0 && text[3] == 0)
	switch {
	case wide && in.Charset.IsUTF8() && !p.isDAT && !p.syntax.marks[0]:
		return badInput(at, "the text has a NUL in every other byte, as UTF-16 does", p.encodingHint(in.Charset))
	case p.declared == nil && (p.header || !p.headerGiven) && (bytes.HasPrefix(text, []byte(`{"`)) || bytes.HasPrefix(text, []byte(`[{"`))):
		return worker.Errorf(worker.CodeBadInput, "%s is JSON", in.File.Name).WithHint("%s", p.readable.ConvertAdvice())
	case first.unclosed:
		return p.neverClosedAt(at, text)
	case max(first.width(), p.width()) > p.maxColumns+1:
		return &worker.Error{
			Code: worker.CodeLimit, Place: at, Err: fmt.Errorf("the row has more than %d fields, which is the limit", p.maxColumns),
			Hint: worker.Hintf("check %s, or raise '%s'", rowSeparatorOption, properties.MaxColumns.Key),
		}
	}
	return nil
}

func (p preview) checkHeader(in *textfile.Text, header record) error {
	at, text := in.File.Place(p.lineOf(header)), in.Head[header.start:header.next]
	switch {
	case !utf8.Valid(text):
		return p.undecodableAt(at, "the header", text, in.Charset)
	case header.unclosed:
		return p.neverClosedAt(at, text)
	case header.misquoted:
		return badInput(at, "a name in the header "+goesOnAfterQuote, p.quoteHint(text, doubleQuotes))
	}
	return nil
}

// namesOfRows names the fields of a file that has no header.
func (o *options) namesOfRows(records []record) []string {
	if o.declared == nil {
		return numberedNames(len(records[0].cells))
	}
	names := o.declared.Names()
	lacksTrailer := func(r record) bool { return len(r.cells) != len(names)+1 || r.cells[len(names)] != "" }
	if !o.isDAT && len(records) > 1 && !slices.ContainsFunc(records[:min(len(records), minRecords)], lacksTrailer) {
		return append(names, "")
	}
	return names
}
