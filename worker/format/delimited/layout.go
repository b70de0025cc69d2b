package delimited

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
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

func numberedNames(count int) (names []string) {
	for at := range count {
		names = append(names, "column"+strconv.Itoa(at+1))
	}
	return names
}

// uniqueNames numbers the names that are blank or come twice.
func uniqueNames(header []string) []string {
	names, taken := numberedNames(len(header)), map[string]int{}
	for at, name := range header {
		if name != "" {
			names[at] = name
		}
		for base := names[at]; taken[names[at]] > 0; {
			taken[base]++
			names[at] = base + "_" + strconv.Itoa(taken[base])
		}
		taken[names[at]] = 1
	}
	return names
}

// matchNames finds each wanted name among the cells: as it is, or else in any
// letter case and spacing. It gives -1 for those that are missing.
func matchNames(wanted, cells []string) []int {
	found, used := slices.Repeat([]int{-1}, len(wanted)), make([]bool, len(cells))
	for _, fold := range []func(string) string{strings.TrimSpace, column.LooseName} {
		free := map[string][]int{}
		for at, cell := range cells {
			if !used[at] {
				free[fold(cell)] = append(free[fold(cell)], at)
			}
		}
		for i, name := range wanted {
			if places := free[fold(name)]; found[i] < 0 && len(places) > 0 {
				found[i], used[places[0]], free[fold(name)] = places[0], true, places[1:]
			}
		}
	}
	return found
}

// bindHeader reports whether a row has the table's names, in any order.
func (s *source) bindHeader(l *layout, r record) bool {
	names := r.cells
	if l.rejects {
		names = names[1:]
	}
	if len(names) != len(s.table.names) || r.unclosed {
		return false
	}
	if !l.rejects && slices.Equal(names, s.table.names) {
		return true
	}
	order := matchNames(s.table.names, names)
	if slices.Contains(order, -1) {
		return false
	}
	for i := range order {
		order[i] += len(r.cells) - len(names)
	}
	l.width, l.order = len(r.cells), order
	return true
}

func namesMatched(wanted, cells []string) int {
	return countFunc(matchNames(wanted, cells), func(at int) bool { return at >= 0 })
}

// otherHeader refuses a file that does not start with the table's header. Found
// is the record where that header stands, or -1.
func (s *source) otherHeader(p preview, r record, found int) error {
	if found >= 0 {
		line := p.lineOf(p.records[found])
		cause := fmt.Sprintf("the header of %s comes only here, and the lines above it may be rows", s.first.Name)
		return p.ambiguous(p.records[found], cause,
			worker.Hintf("move the header to the top, or load this file by itself with %s to leave those lines out", withSkipRows(line-1)))
	}
	missing := func(wanted, among []string) (names []string) {
		for i, at := range matchNames(wanted, among) {
			if at < 0 && wanted[i] != pipeline.RejectColumn {
				names = append(names, strconv.Quote(wanted[i]))
			}
		}
		return names
	}
	var differences []string
	if lacks := missing(s.table.names, r.cells); lacks != nil {
		differences = append(differences, "lacks "+infer.ListOf(lacks))
	}
	if adds := missing(r.cells, s.table.names); adds != nil {
		differences = append(differences, "adds "+infer.ListOf(adds))
	}
	hint := worker.Hintf("load files with other columns or another delimiter separately")
	if !s.options.headerGiven && !s.table.titled && r.width() == len(s.table.names) {
		hint = worker.Hintf("%s, or give %s if the files have no header", hint, withHeader(false))
	}
	return &worker.Error{
		Code: worker.CodeBadInput, Place: p.layout.file.Place(p.lineOf(r)), Hint: hint,
		Err: fmt.Errorf("the header differs from that of %s: it %s", s.first.Name, strings.Join(differences, " and ")),
	}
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
	for at := range header {
		s.inOrder, s.fields = append(s.inOrder, at), append(s.fields, at)
		if at < len(byName) && byName[at] >= 0 {
			s.fields[at] = byName[at]
		}
	}
	s.types = infer.NewTable(o.values, infer.Source{
		Rows: s, Name: s.files.Name(), Columns: uniqueNames(header), Unnamed: len(header) - named,
		IsOneFile: len(s.files) == 1, Delimiter: s.table.syntax.delimiters[0], Notes: s.table.notes,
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
