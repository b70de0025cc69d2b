package delimited

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
)

// layout is how one file holds the source's fields.
type layout struct {
	file    *file
	charset properties.Charset
	syntax  *syntax
	width   int
	// order has the position in this file of each field of the first file.
	order []int
	// rejects is true of a reject file, whose first field is the reason.
	rejects bool
	// line is the number of the line at the start of the content's head.
	line int64
}

// table is what the first file says about all of them.
type table struct {
	syntax *syntax
	// names are the fields' names as the header has them, if there is one.
	names  []string
	header bool
	// titled is true when something stood above the header.
	titled bool
	// sheetSigns counts the ways in which the file is saved as spreadsheets save.
	sheetSigns int
	headerLine int64
	charset    properties.Charset
	marked     bool
	// inherited are the spellings of the file that a reject file came from.
	inherited []spelling
}

var errEmpty = errors.New("the file has no rows")

// preamble opens the layout of a file, and skips the lines before its table. It
// returns the delimiter that those lines announce, if any.
func (o *options) preamble(c *content) (l *layout, rowEnds []string, delimiter string, err error) {
	l = &layout{file: c.file, charset: c.charset, line: 1}
	if rowEnds = o.rowEnds; rowEnds == nil {
		rowEnds = sniffRowEnds(c.head, o.quote)
	}
	rest, rejects := bytes.CutPrefix(bytes.TrimPrefix(c.head, []byte(o.quote)), []byte(worker.RejectColumn))
	if l.rejects = rejects && countLetters(rest) == 0 && !bytes.HasPrefix(rest, []byte("_")); l.rejects {
		rest = bytes.TrimPrefix(rest, []byte(o.quote))
		return l, rowEnds, string(rest[:min(1, len(rest))]), nil
	}
	skip := o.skipRows
	// Excel's way to name the delimiter.
	if !o.staged && len(c.head) > 5 && string(c.head[:4]) == "sep=" && c.head[4] < utf8.RuneSelf && (c.head[5] == '\r' || c.head[5] == '\n') {
		delimiter, skip = string(c.head[4:5]), max(skip, 1)
	}
	lines := newSyntax(nil, rowEnds, "")
	for ; skip > 0 && (len(c.head) > 0 || !c.ended); skip-- {
		var next int
		err = o.withHead(c, l, func() bool {
			_, next, _ = lines.field(c.head, 0)
			return next < len(c.head)
		})
		if err != nil {
			return nil, nil, "", err
		}
		c.head, l.line = c.head[next:], l.line+1
	}
	return l, rowEnds, delimiter, nil
}

// withHead lengthens the head until it is enough, or the whole text.
func (o *options) withHead(c *content, l *layout, enough func() bool) error {
	for !enough() && !c.ended {
		if len(c.head) > o.mostRowBytes+smallHead {
			return o.tooLongAt(place(c.file, l.line))
		}
		// Growing in a few steps leaves little garbage on the way to the limit.
		if err := c.extend(min(8*len(c.head), o.mostRowBytes) + 2*smallHead); err != nil {
			return err
		}
	}
	return nil
}

// skip drops the start of the head.
func (l *layout) skip(c *content, size int) {
	l.line += int64(bytes.Count(c.head[:size], l.syntax.lineEnd))
	c.head = c.head[size:]
}

// sniff finds the table in the first file.
func (o *options) sniff(c *content) (*table, error) {
	l, rowEnds, announced, err := o.preamble(c)
	if err != nil {
		return nil, err
	}
	told := *o
	if l.rejects {
		told.header, told.headerGiven, told.skipGiven = true, true, true
	}
	delimiters := slices.DeleteFunc(slices.Clone(sniffedDelimiters), func(d string) bool { return o.checkMarks(d, rowEnds[0]) != nil })
	if len(o.declared) == 1 {
		// Every delimiter that is missing from the file would seem right.
		delimiters = delimiters[:1]
	}
	if announced != "" && o.checkMarks(announced, rowEnds[0]) == nil && announced != "\r" {
		delimiters = []string{announced}
	}
	var g *guess
	err = o.withHead(c, l, func() bool {
		if o.fieldEnds != nil {
			g = told.newGuess(o.syntax(o.fieldEnds, rowEnds), c.head, c.ended)
		} else {
			g = told.bestGuess(c.head, c.ended, delimiters, rowEnds)
		}
		return g != nil
	})
	if err != nil {
		return nil, err
	}
	if g == nil {
		return nil, errEmpty
	}
	first := g.records[g.first]
	t := &table{syntax: g.syntax, header: g.header, titled: g.first > 0, charset: c.charset, marked: c.marked}
	t.headerLine = l.line + int64(bytes.Count(c.head[:first.start], g.syntax.lineEnd))
	for _, sign := range []bool{t.marked, t.headerLine > 1, g.syntax.fieldEnds[0] == ";", bytes.HasSuffix(c.head[:first.next], []byte("\r\n"))} {
		if sign {
			t.sheetSigns++
		}
	}
	if err := o.checkFirst(c, first, t); err != nil {
		return nil, err
	}
	if t.names = first.cells; l.rejects {
		t.names, t.inherited = t.names[1:], notedIn(c.head)
	}
	if !t.header {
		t.names = o.namesOfRows(g.records)
	}
	return t, nil
}

// checkFirst refuses a header or first row that shows the file to be misread.
func (o *options) checkFirst(c *content, first record, t *table) error {
	at, text := place(c.file, t.headerLine), c.head[first.start:first.next]
	switch {
	case t.header && (bytes.HasPrefix(text, []byte(`{"`)) || bytes.HasPrefix(text, []byte(`[{"`))):
		return fmt.Errorf("%s is JSON; convert it to CSV or Parquet", c.file.name)
	case t.header && !utf8.Valid(text):
		return o.undecodableAt(at, "the header", text, c.charset)
	case c.charset.IsUTF8() && !o.staged && !t.syntax.marks[0] && len(text) > 3 && (text[0] == 0 && text[2] == 0 || text[1] == 0 && text[3] == 0):
		return badInput(at, "the text has a NUL in every other byte, as UTF-16 does", o.encodingHint(c.charset))
	case first.unclosed:
		return o.neverClosedAt(at, text)
	case t.header && first.misquoted:
		return o.misquotedAt(at, "a name in the header", text)
	case len(first.cells) > o.mostColumns+1:
		return fatal(at, fmt.Sprintf("the row has more than %d fields, which is the limit; check %s, or raise '%s'",
			o.mostColumns, spell(properties.ReadRowSeparator.Declaration), properties.MaxColumns.Key))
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
func (s *source) layOut(c *content) (*layout, error) {
	l, rowEnds, _, err := s.options.preamble(c)
	if err != nil {
		return nil, err
	}
	if l.syntax = s.table.syntax; !slices.Equal(rowEnds, l.syntax.rowEnds) {
		l.syntax = s.options.syntax(l.syntax.fieldEnds, rowEnds)
	}
	l.width, l.order = len(s.table.names), s.inOrder
	if !s.table.header && !l.rejects {
		return l, nil
	}
	most := 1
	if s.table.titled {
		most = mostRecords
	}
	var records []record
	found := -1
	err = s.options.withHead(c, l, func() bool {
		records = l.syntax.records(c.head, c.ended, s.options.mostColumns+1, most)
		found = slices.IndexFunc(records, func(r record) bool { return s.bindHeader(l, r) })
		return found >= 0 || len(records) >= min(most, fewestRecords)
	})
	switch {
	case err != nil:
		return nil, err
	case found >= 0:
		l.skip(c, records[found].next)
	case len(records) > 0:
		return nil, s.otherHeader(l, records[0])
	default:
		l.skip(c, len(c.head))
	}
	return l, nil
}
