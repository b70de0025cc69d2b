package delimited

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/format/textfile"
)

// preview is the start of a file, split into records by one syntax that it may have.
type preview struct {
	*options
	layout  *layout
	head    []byte
	ended   bool
	syntax  *syntax
	records []record
}

func (o *options) newPreview(in *textfile.Text, l *layout) preview {
	return preview{options: o, layout: l, head: in.Head, ended: in.Ended}
}

// withSyntax reads the same text in another syntax, without the last rows that the user leaves out.
func (p preview) withSyntax(s *syntax) preview {
	text := p.head
	if p.ended && p.skipLastRows > 0 && !p.layout.rejects {
		if end, _ := s.lastRows(text, p.skipLastRows); end > 0 {
			text = text[:end]
		}
	}
	p.syntax, p.records = s, s.records(text, p.ended, p.maxColumns+1, maxRecords)
	return p
}

func (p preview) isEmpty() bool { return len(p.records) == 0 }

func (p preview) splitAt(delimiters ...string) preview {
	return p.withSyntax(p.options.syntax(delimiters, p.syntax.rowEnds))
}

func (p preview) delimiter() string { return p.syntax.delimiters[0] }

func (p preview) lineOf(r record) int64 {
	return p.layout.line + int64(bytes.Count(p.head[:r.start], p.syntax.lineEnd))
}

// ambiguous is the error for a line that can be read in two ways.
func (p preview) ambiguous(r record, cause string, hint worker.Hint) error {
	return &worker.Error{Code: worker.CodeAmbiguous, Place: p.layout.file.Place(p.lineOf(r)), Err: errors.New(cause), Hint: hint}
}

// width is the number of fields in most rows.
func (p preview) width() int { return usual(p.records, record.width) }

// unevenRows counts the lines that are not rows of the usual width, or of the first
// line's if those are fewer. A title counts too, so that no delimiter wins by
// leaving out the rows that it cannot split.
func (p preview) unevenRows() int {
	count := func(width int) int {
		return countFunc(p.records, func(r record) bool { return r.misquoted || r.width() < width || r.span() > width })
	}
	return min(count(max(p.width(), 2)), count(max(p.records[0].width(), 2)))
}

// splits reports whether the delimiter splits the first line, or else several rows alike.
func (p preview) splits() bool {
	return p.records[0].width() > 1 || p.width() > 1 && len(p.records)-p.unevenRows() > 1
}

// score ranks a delimiter: by the declared width, by making a table at all, by
// even rows, by being a character that text seldom has, then by the share of values.
func (p preview) score() []int {
	rank := func(holds bool) int {
		if holds {
			return 1
		}
		return 0
	}
	if !p.splits() {
		return []int{0, 0}
	}
	values, cells := 0, 0
	for _, r := range p.records[len(p.records)-min(len(p.records), minRecords):] {
		values, cells = values+countFunc(r.cells, isValue), cells+r.width()
	}
	declared := len(p.declared) == p.width() || len(p.declared) == p.records[0].width()
	return []int{rank(declared && len(p.declared) > 1), 1, -p.unevenRows(), rank(p.delimiter() < " "), 100 * values / cells}
}

// sniffSyntax reads the start of a file by its delimiter.
func (o *options) sniffSyntax(in *textfile.Text) (preview, error) {
	l, rowEnds, announced, err := o.skipPreamble(in)
	if err != nil {
		return preview{}, err
	}
	var choices [][]string
	switch {
	case o.delimiters != nil:
		choices = [][]string{o.delimiters}
	case announced != "" && announced != "\r" && o.checkSymbols(announced, rowEnds[0]) == nil:
		choices = [][]string{{announced}}
	default:
		for _, delimiter := range sniffedDelimiters {
			// With one column, every delimiter that is missing from the file would seem right.
			if o.checkSymbols(delimiter, rowEnds[0]) == nil && (len(o.declared) != 1 || choices == nil) {
				choices = append(choices, []string{delimiter})
			}
		}
	}
	previews := make([]preview, len(choices))
	err = o.extendHead(in, l, func() bool {
		for i, delimiters := range choices {
			previews[i] = o.newPreview(in, l).withSyntax(o.syntax(delimiters, rowEnds))
			if previews[i].isEmpty() && !in.Ended {
				return false
			}
		}
		return true
	})
	if err != nil {
		return preview{}, err
	}
	previews = slices.DeleteFunc(previews, preview.isEmpty)
	switch {
	case len(previews) == 0:
		return preview{}, errEmpty
	case o.delimiters != nil:
		return previews[0], nil
	}
	return chooseDelimiter(previews)
}

// sniffedDelimiters start with the one that a file of one column is read with.
var sniffedDelimiters = []string{",", "\t", ";", "|", "\x01"}

// chooseDelimiter picks the best of the previews, of which there is one for each delimiter.
func chooseDelimiter(previews []preview) (preview, error) {
	best, bestScore := previews[0], previews[0].score()
	var rival *preview
	for _, p := range previews[1:] {
		score := p.score()
		switch order := slices.Compare(score, bestScore); {
		case order > 0:
			best, bestScore, rival = p, score, nil
		case order == 0 && p.splits():
			rival = &p
		}
	}
	if rival != nil {
		return best, best.ambiguous(best.records[0],
			fmt.Sprintf("the rows split as evenly at %s as at %s", symbol{text: best.delimiter()}, symbol{text: rival.delimiter()}),
			worker.Hintf("give %s or %s", withDelimiter(best.delimiter()), withDelimiter(rival.delimiter())))
	}
	if other := best.otherDelimiter(); other != "" {
		return best, best.ambiguous(best.records[0], fmt.Sprintf("every row has %s, which may be the delimiter", symbol{text: other}),
			worker.Hintf("give %s if it is, or %s if it belongs to the values", withDelimiter(other), withDelimiter(best.delimiter())))
	}
	return best.withSpaces()
}

// otherDelimiter finds an unusual delimiter, such as ^ or ||, that splits the
// rows better than the usual ones do.
func (p preview) otherDelimiter() string {
	fits := p.splits() && p.unevenRows() == 0
	if len(p.records) < 2 || len(p.declared) == p.width() || fits && p.delimiter() != "|" {
		return ""
	}
	for _, mark := range p.punctuation() {
		other := p.splitAt(mark)
		if other.isEmpty() || !other.splits() || 2*other.unevenRows() > len(other.records) {
			continue
		}
		first := slices.IndexFunc(other.records, func(r record) bool { return r.width() > 1 })
		hasValues := slices.ContainsFunc(other.records[first+1:], func(r record) bool { return r.width() > 1 && r.hasValue() })
		switch {
		case strings.Trim(mark, " :") == "":
			// Names and times have spaces and colons, so those must separate values from the rest.
			if !p.splits() && other.unevenRows() == 0 && hasValues && kindOf(p.records[1].cells[0]) != timeCell {
				return mark
			}
		case p.splits() && strings.Contains(mark, p.delimiter()):
			if other.unevenRows() <= p.unevenRows() && 2*other.width() > p.width() {
				return mark
			}
		case p.splits() && other.unevenRows() >= p.unevenRows():
		case first == 0, hasValues && !other.records[first].hasValue(), strings.ContainsAny(mark, "^~"):
			return mark
		}
	}
	return ""
}

// punctuation lists the runs of characters in the first lines that values seldom have.
func (p preview) punctuation() (marks []string) {
	const maxMarks = 8
	isText := func(r rune) bool {
		return unicode.In(r, unicode.L, unicode.N, unicode.M, unicode.Sc) || r == utf8.RuneError ||
			strings.ContainsRune(".-+_/@%&?='\"()[]{}<>\r\n\x00"+p.quote+p.escape, r)
	}
	lines := p.head[:p.records[min(len(p.records), maxHeaderRows)-1].next]
	for run := range bytes.FieldsFuncSeq(lines, isText) {
		mark := string(run)
		if len(marks) == maxMarks {
			break
		}
		known := slices.Contains(marks, mark) || slices.Contains(sniffedDelimiters, strings.Trim(mark, " "))
		if !known && p.checkSymbols(mark, p.syntax.rowEnds[0]) == nil {
			marks = append(marks, mark)
		}
	}
	// Empty fields make a longer run of the delimiter.
	slices.SortStableFunc(marks, func(a, b string) int { return len(a) - len(b) })
	return marks
}

// withSpaces takes a space as part of the delimiter where one follows it
// throughout, or where the only values that it precedes are quoted.
func (p preview) withSpaces() (preview, error) {
	delimiter := p.delimiter()
	if len(p.records) == 0 || !bytes.Contains(p.head[:p.records[len(p.records)-1].next], []byte(delimiter+" ")) {
		return p, nil
	}
	spaced := p.splitAt(delimiter+" ", delimiter)
	width := spaced.width()
	var all, belowFirst spacing
	first := true
	for _, r := range spaced.records {
		if r.width() < width || r.misquoted {
			continue
		}
		all.add(spaced, r)
		if !first {
			belowFirst.add(spaced, r)
		}
		first = false
	}
	switch {
	case all.misplaced != nil, all.quoted != nil && belowFirst.tight && all.bare:
		return p, p.ambiguous(*cmp.Or(all.misplaced, all.quoted),
			"a space stands between a delimiter and a quote, so the quote does not open a value",
			worker.Hintf("remove such spaces, or give %s to keep the spaces and the quotes as text", withDelimiter(delimiter)))
	case all.quoted != nil, all.bare && !all.tight:
		return spaced, nil
	}
	return p, nil
}

// spacing is what follows the delimiters of some rows.
type spacing struct {
	// tight and bare are true after an unquoted value without a space before it, and with one.
	tight, bare bool
	// quoted is a row with one space before a quoted value, and misplaced a row with more.
	quoted, misplaced *record
}

func (s *spacing) add(p preview, r record) {
	end, at, how := p.syntax.field(p.head, r.start)
	for how == endOfField {
		start, hasSpace := at, at-end == len(p.delimiter())
		end, at, how = p.syntax.field(p.head, start)
		field := p.head[start:end]
		text := bytes.TrimSpace(field)
		enclosed := len(text) > len(p.quote) && p.syntax.quoteAt(text, 0) && bytes.HasSuffix(text, p.syntax.quote)
		switch {
		case enclosed && !p.syntax.quoteAt(field, 0):
			s.misplaced = &r
		case enclosed && hasSpace && s.quoted == nil:
			s.quoted = &r
		case len(field) > 0 && !enclosed:
			s.tight, s.bare = s.tight || !hasSpace, s.bare || hasSpace
		}
	}
}

// checkApostrophes refuses a file whose values seem to be quoted with
// apostrophes: some column has them throughout, or they make the rows even.
func (p preview) checkApostrophes() error {
	opens := func(cell string) bool { return strings.HasPrefix(cell, "'") }
	first := slices.IndexFunc(p.records, func(r record) bool { return slices.ContainsFunc(r.cells, opens) })
	if first < 0 || p.checkSymbols("'", p.syntax.rowEnds[0]) != nil || strings.Contains(p.delimiter(), "'") {
		return nil
	}
	assumed := *p.options
	assumed.quote = "'"
	other := p.withSyntax(assumed.syntax(p.syntax.delimiters, p.syntax.rowEnds))
	if len(other.records) == 0 || slices.ContainsFunc(other.records, func(r record) bool { return r.misquoted }) {
		return nil
	}
	at := slices.IndexFunc(p.records[first].cells, opens)
	lacksThem := func(r record) bool {
		return at < r.width() && kindOf(r.cells[at]) != missingCell && !opens(r.cells[at])
	}
	if other.unevenRows() >= p.unevenRows() && slices.ContainsFunc(p.records[min(first, 1):], lacksThem) {
		return nil
	}
	return p.ambiguous(p.records[first], "values stand between apostrophes, which may be their quotes",
		worker.Hintf("give %s if they are, or %s to keep them as text", withQuote("'"), withQuote(p.quote)))
}

// sniffRowEnds takes a lone CR for a line end only where the first line ends so.
func sniffRowEnds(head []byte, quote string) []string {
	s := newSyntax(sniffedDelimiters, []string{"\r", "\r\n", "\n"}, quote)
	for at, how := 0, endOfField; how == endOfField; {
		var end int
		end, at, how = s.field(head, at)
		if how == endOfRow && string(head[end:at]) == "\r" {
			if bytes.HasPrefix(head[at:], []byte("\r\n")) {
				return []string{"\r\r\n", "\r\n", "\n"}
			}
			return s.rowEnds
		}
	}
	return lineEnds
}
