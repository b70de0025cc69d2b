package delimited

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"github.com/vqload/vqload/properties"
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
	extra     nonData
	extraRows int
	// repeats is nil where no row is taken for a copy of the header.
	repeats *repeatFinder
}

// skipPreamble starts the layout of a file, and skips the lines that the user or a
// sep= line leaves out. It returns the delimiter that the file announces, if any.
func (o *options) skipPreamble(in *textfile.Text) (l *layout, rowEnds []string, delimiter string, err error) {
	l = &layout{file: in.File, charset: in.Charset, line: 1}
	rowEnds = o.rowEnds
	if rowEnds == nil {
		rowEnds = sniffRowEnds(in.Head, o.quote)
	}
	rest, rejects := bytes.CutPrefix(bytes.TrimPrefix(in.Head, []byte(o.quote)), []byte(pipeline.RejectColumn))
	l.rejects = rejects && infer.CountLetters(rest) == 0 && !bytes.HasPrefix(rest, []byte("_"))
	if l.rejects {
		rest = bytes.TrimPrefix(rest, []byte(o.quote))
		return l, rowEnds, string(rest[:min(1, len(rest))]), nil
	}
	skip := o.skipRows
	// Excel names the delimiter in a first line such as sep=;
	named, announces := bytes.CutPrefix(in.Head, []byte("sep="))
	if !o.isDAT && announces && len(named) > 1 && named[0] < utf8.RuneSelf && (named[1] == '\r' || named[1] == '\n') {
		delimiter, skip = string(named[:1]), max(skip, 1)
	}
	lines := newSyntax(nil, rowEnds, "")
	for ; skip > 0 && (len(in.Head) > 0 || !in.Ended); skip-- {
		var next int
		err = o.extendHead(in, l, func() bool {
			_, next, _ = lines.field(in.Head, 0)
			return next < len(in.Head)
		})
		if err != nil {
			return nil, nil, "", err
		}
		in.Head, l.line = bytes.TrimPrefix(in.Head[next:], []byte(textfile.BOM)), l.line+1
	}
	return l, rowEnds, delimiter, nil
}

// extendHead reads more of the file until the head is enough, or is the whole text.
func (o *options) extendHead(in *textfile.Text, l *layout, enough func() bool) error {
	for !enough() && !in.Ended {
		if len(in.Head) > o.maxRowBytes+smallHead {
			return o.tooLongAt(in.File.Place(l.line))
		}
		// Growing in a few steps leaves little garbage on the way to the limit.
		if err := in.Extend(min(8*len(in.Head), o.maxRowBytes) + 2*smallHead); err != nil {
			return err
		}
	}
	return nil
}

// skip drops the start of the head, and counts its lines.
func (l *layout) skip(in *textfile.Text, size int) (lines int64) {
	lines = int64(bytes.Count(in.Head[:size], l.syntax.lineEnd))
	l.line, in.Head = l.line+lines, in.Head[size:]
	return lines
}

// layOut skips to the first row of a file, and binds its header to the table's.
func (s *scan) layOut(in *textfile.Text) (*layout, error) {
	o := s.options
	l, rowEnds, _, err := o.skipPreamble(in)
	if err != nil {
		return nil, err
	}
	l.syntax, l.width, l.order = s.table.syntax, len(s.table.names), s.inOrder
	if !slices.Equal(rowEnds, l.syntax.rowEnds) {
		l.syntax = o.syntax(l.syntax.delimiters, rowEnds)
	}
	s.skip("title line", l.line-1)
	if s.table.header || l.rejects {
		if err := s.skipHeader(in, l); err != nil {
			return nil, err
		}
	}
	if l.rejects || !s.nonData.findExtra || !s.table.header && o.headerGiven {
		return l, nil
	}
	if mayStartWithHeader(l.syntax, in, o.maxColumns+1) {
		p := o.newPreview(in, l).withSyntax(l.syntax)
		l.extraRows = extraHeaderRows(s.table.names, p.records)
		l.extra = headerFinder{p}.extraHeader(l.extraRows, s.table.header)
	} else if in.File == s.first && s.table.header {
		// Only the first file gets this closer look, which would slow down a folder of small ones.
		p := o.newPreview(in, l).withSyntax(l.syntax)
		l.extraRows = labelledHeaderRows(p.records)
		l.extra = headerFinder{p}.extraHeader(l.extraRows, true)
	}
	return l, nil
}

// skipHeader skips a file's title, its header, and the rows below that which the user names.
func (s *scan) skipHeader(in *textfile.Text, l *layout) error {
	header, found, err := s.findHeader(in, l)
	if err != nil {
		return err
	}
	if !found {
		s.skip("blank line", l.skip(in, len(in.Head)))
		return nil
	}
	s.skip("title line", l.skip(in, header.start))
	l.skip(in, header.next-header.start)
	if l.rejects {
		return nil
	}
	// The rows below a long header are long too.
	if err := in.Extend(min(minRecords*(header.next-header.start), sampleBytes)); err != nil {
		return err
	}
	headers := []record{header}
	for range s.nonData.afterHeader {
		extra, err := s.options.firstRecords(in, l, 1)
		if err != nil {
			return err
		}
		if len(extra) == 0 {
			break
		}
		if extra[0].unclosed {
			return s.options.neverClosedAt(l.file.Place(l.line), in.Head[extra[0].start:])
		}
		s.skip("blank line", l.skip(in, extra[0].start))
		l.skip(in, extra[0].next-extra[0].start)
		s.skip("extra header row", 1)
		if len(headers) < maxHeaderRows {
			headers = append(headers, extra[0])
		}
	}
	switch {
	case !s.nonData.findRepeats:
	case len(headers) == 1 && slices.Equal(header.cells, s.table.names):
		l.repeats = s.table.repeats
	default:
		l.repeats = newRepeatFinder(l.syntax, headers)
	}
	return nil
}

// firstRecords reads up to so many records, and at least one unless the text ends.
func (o *options) firstRecords(in *textfile.Text, l *layout, most int) (records []record, err error) {
	err = o.extendHead(in, l, func() bool {
		records = l.syntax.records(in.Head, in.Ended, o.maxColumns+1, most)
		return len(records) > 0
	})
	return records, err
}

// findHeader finds the table's header in one of its files. An empty file has none.
func (s *scan) findHeader(in *textfile.Text, l *layout) (header record, found bool, err error) {
	records, err := s.options.firstRecords(in, l, 1)
	if err != nil || len(records) == 0 {
		return record{}, false, err
	}
	if s.bindHeader(l, records[0]) {
		return records[0], true, nil
	}
	// The first file's title has been judged, and its header lies within this much.
	judged := in.File == s.first
	if err := in.Extend(2 * maxSniffed); err != nil {
		return record{}, false, err
	}
	var p preview
	at := -1
	err = s.options.extendHead(in, l, func() bool {
		p = s.options.newPreview(in, l).withSyntax(l.syntax)
		at = slices.IndexFunc(p.records, func(r record) bool { return s.bindHeader(l, r) })
		return at >= 0 || !judged
	})
	switch {
	case err != nil:
		return record{}, false, err
	case at < 0, !judged && (s.options.skipGiven || !headerFinder{p}.isTitle(at)):
		return record{}, false, s.otherHeader(p, records[0], at)
	}
	return p.records[at], true, nil
}
