package delimited

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/format/infer"
	"github.com/vqload/vqload/worker/format/textfile"
	"github.com/vqload/vqload/worker/pipeline"
)

// layout is how one file holds the source's fields.
type layout struct {
	file    *textfile.File
	charset properties.Charset
	syntax  *syntax
	width   int
	// order has the position in this file of each field of the first file.
	order []int
	// rejects is true of a reject file, whose first field is the reason.
	rejects bool
	// line is the number of the line at the start of the content's head.
	line int64
	// extra are the first rows, if they look like more header, and extraRows counts them.
	extra     nonRows
	extraRows int
	// repeats is nil where no row is taken for a copy of the header.
	repeats *repeatFinder
}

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
	// sheetSigns counts the ways in which the file is saved as spreadsheets save.
	sheetSigns int
	headerLine int64
	charset    properties.Charset
	marked     bool
	// notes are the notations of the file that a reject file came from.
	notes infer.Notes
}

var errEmpty = errors.New("the file has no rows")

// preamble opens the layout of a file, and skips the lines before its table. It
// returns the delimiter that those lines announce, if any.
func (o *options) preamble(c *textfile.Text) (l *layout, rowEnds []string, delimiter string, err error) {
	l = &layout{file: c.File, charset: c.Charset, line: 1}
	rowEnds = o.rowEnds
	if rowEnds == nil {
		rowEnds = sniffRowEnds(c.Head, o.quote)
	}
	rest, rejects := bytes.CutPrefix(bytes.TrimPrefix(c.Head, []byte(o.quote)), []byte(pipeline.RejectColumn))
	l.rejects = rejects && infer.CountLetters(rest) == 0 && !bytes.HasPrefix(rest, []byte("_"))
	if l.rejects {
		rest = bytes.TrimPrefix(rest, []byte(o.quote))
		return l, rowEnds, string(rest[:min(1, len(rest))]), nil
	}
	skip := o.skipRows
	// Excel's way to name the delimiter.
	named, announces := bytes.CutPrefix(c.Head, []byte("sep="))
	if !o.staged && announces && len(named) > 1 && named[0] < utf8.RuneSelf && (named[1] == '\r' || named[1] == '\n') {
		delimiter, skip = string(named[:1]), max(skip, 1)
	}
	lines := newSyntax(nil, rowEnds, "")
	for ; skip > 0 && (len(c.Head) > 0 || !c.Ended); skip-- {
		var next int
		err = o.withHead(c, l, func() bool {
			_, next, _ = lines.field(c.Head, 0)
			return next < len(c.Head)
		})
		if err != nil {
			return nil, nil, "", err
		}
		c.Head, l.line = bytes.TrimPrefix(c.Head[next:], []byte(textfile.BOM)), l.line+1
	}
	return l, rowEnds, delimiter, nil
}

// withHead lengthens the head until it is enough, or the whole text.
func (o *options) withHead(c *textfile.Text, l *layout, enough func() bool) error {
	for !enough() && !c.Ended {
		if len(c.Head) > o.mostRowBytes+smallHead {
			return o.tooLongAt(c.File.Place(l.line))
		}
		// Growing in a few steps leaves little garbage on the way to the limit.
		if err := c.Extend(min(8*len(c.Head), o.mostRowBytes) + 2*smallHead); err != nil {
			return err
		}
	}
	return nil
}

// skip drops the start of the head, and counts its lines.
func (l *layout) skip(c *textfile.Text, size int) (lines int64) {
	lines = int64(bytes.Count(c.Head[:size], l.syntax.lineEnd))
	l.line, c.Head = l.line+lines, c.Head[size:]
	return lines
}

// sniff finds the table in the first file.
func (s *source) sniff(c *textfile.Text) (*table, error) {
	g, err := s.options.sniffSyntax(c)
	if err != nil {
		return nil, err
	}
	if g.layout.rejects || s.nonRows.afterHeader > 0 {
		told := *g.options
		told.header, told.headerGiven, told.skipGiven = true, true, told.skipGiven || g.layout.rejects
		g.options = &told
	}
	if err := g.checkText(c, g.records[0]); err != nil {
		return nil, err
	}
	if !g.staged && !g.layout.rejects && !properties.ReadQuote.IsSet(s.settings) {
		if err := g.checkApostrophes(); err != nil {
			return nil, err
		}
	}
	at, err := g.findStart()
	if err != nil {
		return nil, err
	}
	first := g.records[at]
	t := &table{
		syntax: g.syntax, header: g.header || at > 0, titled: at > 0, headerLine: g.lineOf(first),
		charset: c.Charset, marked: c.HasBOM,
	}
	if !g.headerGiven && at == 0 {
		verdict, why := g.judge(at)
		t.header = verdict != isData
		if verdict == inDoubt {
			t.doubt = g.headerDoubt(first, why)
		}
	}
	if at == 0 && g.mayStartWithSentence() {
		t.header, t.doubt = true, g.sentenceDoubt()
	}
	s.options.mostlyQuoted = g.isMostlyQuoted()
	endsInCRLF := bytes.HasSuffix(c.Head[:first.next], []byte("\r\n"))
	for _, sign := range []bool{t.marked, t.headerLine > 1, g.delimiter() == ";", endsInCRLF} {
		if sign {
			t.sheetSigns++
		}
	}
	t.names = first.cells
	if g.layout.rejects {
		t.names, t.notes = t.names[1:], infer.NotesIn(c.Head)
	}
	if !t.header {
		t.names = g.namesOfRows(g.records)
		return t, nil
	}
	t.repeats = newRepeatFinder(t.syntax, []record{{cells: t.names}})
	return t, g.checkHeader(c, first)
}

// sniffSyntax reads the start of a file by its delimiter.
func (o *options) sniffSyntax(c *textfile.Text) (guess, error) {
	l, rowEnds, announced, err := o.preamble(c)
	if err != nil {
		return guess{}, err
	}
	var choices [][]string
	switch {
	case o.fieldEnds != nil:
		choices = [][]string{o.fieldEnds}
	case announced != "" && announced != "\r" && o.checkMarks(announced, rowEnds[0]) == nil:
		choices = [][]string{{announced}}
	default:
		for _, delimiter := range sniffedDelimiters {
			// With one column, every delimiter that is missing from the file would seem right.
			if o.checkMarks(delimiter, rowEnds[0]) == nil && (len(o.declared) != 1 || choices == nil) {
				choices = append(choices, []string{delimiter})
			}
		}
	}
	guesses := make([]guess, len(choices))
	err = o.withHead(c, l, func() bool {
		for i, fieldEnds := range choices {
			guesses[i] = o.newGuess(c, l).in(o.syntax(fieldEnds, rowEnds))
			if guesses[i].isEmpty() && !c.Ended {
				return false
			}
		}
		return true
	})
	if err != nil {
		return guess{}, err
	}
	guesses = slices.DeleteFunc(guesses, guess.isEmpty)
	switch {
	case len(guesses) == 0:
		return guess{}, errEmpty
	case o.fieldEnds != nil:
		return guesses[0], nil
	}
	return chooseDelimiter(guesses)
}

// checkText refuses a first line that shows the file to be misread.
func (g guess) checkText(c *textfile.Text, first record) error {
	at, text := c.File.Place(g.lineOf(first)), c.Head[first.start:first.next]
	wide := len(text) > 3 && (text[0] == 0 && text[2] == 0 || text[1] == 0 && text[3] == 0)
	switch {
	case wide && c.Charset.IsUTF8() && !g.staged && !g.syntax.marks[0]:
		return badInput(at, "the text has a NUL in every other byte, as UTF-16 does", g.encodingHint(c.Charset))
	case g.declared == nil && (g.header || !g.headerGiven) && (bytes.HasPrefix(text, []byte(`{"`)) || bytes.HasPrefix(text, []byte(`[{"`))):
		return &worker.Error{
			Code: worker.CodeBadInput, Err: fmt.Errorf("%s is JSON", c.File.Name), Hint: worker.Hintf("convert it to CSV or Parquet"),
		}
	case first.unclosed:
		return g.neverClosedAt(at, text)
	case max(first.width(), g.width()) > g.mostColumns+1:
		return &worker.Error{
			Code: worker.CodeLimit, Place: at, Err: fmt.Errorf("the row has more than %d fields, which is the limit", g.mostColumns),
			Hint: worker.Hintf("check %s, or raise '%s'", rowSeparatorOption, properties.MaxColumns.Key),
		}
	}
	return nil
}

func (g guess) checkHeader(c *textfile.Text, header record) error {
	at, text := c.File.Place(g.lineOf(header)), c.Head[header.start:header.next]
	switch {
	case !utf8.Valid(text):
		return g.undecodableAt(at, "the header", text, c.Charset)
	case header.unclosed:
		return g.neverClosedAt(at, text)
	case header.misquoted:
		return g.misquotedAt(at, "a name in the header", text)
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
	if !o.staged && len(records) > 1 && !slices.ContainsFunc(records[:min(len(records), fewestRecords)], lacksTrailer) {
		return append(names, "")
	}
	return names
}

// layOut skips to the first row of a file, and binds its header to the table's.
func (s *scan) layOut(c *textfile.Text) (*layout, error) {
	o := s.options
	l, rowEnds, _, err := o.preamble(c)
	if err != nil {
		return nil, err
	}
	l.syntax, l.width, l.order = s.table.syntax, len(s.table.names), s.inOrder
	if !slices.Equal(rowEnds, l.syntax.rowEnds) {
		l.syntax = o.syntax(l.syntax.fieldEnds, rowEnds)
	}
	s.skip("title line", l.line-1)
	if s.table.header || l.rejects {
		if err := s.skipHeader(c, l); err != nil {
			return nil, err
		}
	}
	if l.rejects || !s.nonRows.findExtra || !s.table.header && o.headerGiven {
		return l, nil
	}
	if mayStartWithHeader(l.syntax, c, o.mostColumns+1) {
		g := o.newGuess(c, l).in(l.syntax)
		l.extraRows = extraHeaderRows(s.table.names, g.records)
		l.extra = g.extraHeader(l.extraRows, s.table.header)
	} else if c.File == s.first && s.table.header {
		// One file shows this for all, and a folder of small ones is spared the look.
		g := o.newGuess(c, l).in(l.syntax)
		l.extraRows = labelledHeaderRows(g.records)
		l.extra = g.extraHeader(l.extraRows, true)
	}
	return l, nil
}

// skipHeader skips a file's title, its header, and the rows below that which the user names.
func (s *scan) skipHeader(c *textfile.Text, l *layout) error {
	header, found, err := s.findHeader(c, l)
	if err != nil {
		return err
	}
	if !found {
		s.skip("blank line", l.skip(c, len(c.Head)))
		return nil
	}
	s.skip("title line", l.skip(c, header.start))
	l.skip(c, header.next-header.start)
	if l.rejects {
		return nil
	}
	// The rows below a long header are long too.
	if err := c.Extend(min(fewestRecords*(header.next-header.start), sampleBytes)); err != nil {
		return err
	}
	headers := []record{header}
	for range s.nonRows.afterHeader {
		extra, err := s.options.firstRecords(c, l, 1)
		if err != nil {
			return err
		}
		if len(extra) == 0 {
			break
		}
		if extra[0].unclosed {
			return s.options.neverClosedAt(l.file.Place(l.line), c.Head[extra[0].start:])
		}
		s.skip("blank line", l.skip(c, extra[0].start))
		l.skip(c, extra[0].next-extra[0].start)
		s.skip("extra header row", 1)
		if len(headers) < mostHeaderRows {
			headers = append(headers, extra[0])
		}
	}
	switch {
	case !s.nonRows.findRepeats:
	case len(headers) == 1 && slices.Equal(header.cells, s.table.names):
		l.repeats = s.table.repeats
	default:
		l.repeats = newRepeatFinder(l.syntax, headers)
	}
	return nil
}

// firstRecords reads up to so many records, and at least one unless the text ends.
func (o *options) firstRecords(c *textfile.Text, l *layout, most int) (records []record, err error) {
	err = o.withHead(c, l, func() bool {
		records = l.syntax.records(c.Head, c.Ended, o.mostColumns+1, most)
		return len(records) > 0
	})
	return records, err
}

// findHeader finds the table's header in one of its files. An empty file has none.
func (s *scan) findHeader(c *textfile.Text, l *layout) (header record, found bool, err error) {
	records, err := s.options.firstRecords(c, l, 1)
	if err != nil || len(records) == 0 {
		return record{}, false, err
	}
	if s.bindHeader(l, records[0]) {
		return records[0], true, nil
	}
	// The first file's title has been judged, and its header lies within this much.
	judged := c.File == s.first
	if err := c.Extend(2 * mostSniffed); err != nil {
		return record{}, false, err
	}
	var g guess
	at := -1
	err = s.options.withHead(c, l, func() bool {
		g = s.options.newGuess(c, l).in(l.syntax)
		at = slices.IndexFunc(g.records, func(r record) bool { return s.bindHeader(l, r) })
		return at >= 0 || !judged
	})
	switch {
	case err != nil:
		return record{}, false, err
	case at < 0, !judged && (s.options.skipGiven || !g.isTitle(at)):
		return record{}, false, s.otherHeader(g, records[0], at)
	}
	return g.records[at], true, nil
}
