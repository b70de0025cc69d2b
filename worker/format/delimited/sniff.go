package delimited

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/format/textfile"
)

// guess is how the start of a file reads in one syntax.
type guess struct {
	*options
	layout  *layout
	head    []byte
	ended   bool
	syntax  *syntax
	records []record
}

func (o *options) newGuess(c *textfile.Text, l *layout) guess {
	return guess{options: o, layout: l, head: c.Head, ended: c.Ended}
}

// in reads the same text in another syntax, without the last rows that the user leaves out.
func (g guess) in(s *syntax) guess {
	text := g.head
	if g.ended && g.skipLastRows > 0 && !g.layout.rejects {
		if end, _ := s.lastRows(text, g.skipLastRows); end > 0 {
			text = text[:end]
		}
	}
	g.syntax, g.records = s, s.records(text, g.ended, g.mostColumns+1, mostRecords)
	return g
}

func (g guess) isEmpty() bool { return len(g.records) == 0 }

func (g guess) splitAt(fieldEnds ...string) guess {
	return g.in(g.options.syntax(fieldEnds, g.syntax.rowEnds))
}

func (g guess) delimiter() string { return g.syntax.fieldEnds[0] }

func (g guess) lineOf(r record) int64 {
	return g.layout.line + int64(bytes.Count(g.head[:r.start], g.syntax.lineEnd))
}

// ask is the refusal to choose between two readings of a line.
func (g guess) ask(r record, cause string, hint worker.Hint) error {
	return &worker.Error{Code: worker.CodeAmbiguous, Place: g.layout.file.Place(g.lineOf(r)), Err: errors.New(cause), Hint: hint}
}

// width is that of most rows.
func (g guess) width() int { return usual(g.records, record.width) }

// uneven counts the lines that are not rows of the usual width, or of the first
// line's if those are fewer. A title counts too, so that no delimiter wins by
// leaving out the rows that it cannot split.
func (g guess) uneven() int {
	count := func(width int) (n int) {
		for _, r := range g.records {
			if r.misquoted || r.width() < width || r.span() > width {
				n++
			}
		}
		return n
	}
	return min(count(max(g.width(), 2)), count(max(g.records[0].width(), 2)))
}

// splits reports whether the delimiter parts the first line, or else several rows alike.
func (g guess) splits() bool {
	return g.records[0].width() > 1 || g.width() > 1 && len(g.records)-g.uneven() > 1
}

// score ranks a delimiter: by the declared width, by making a table at all, by
// even rows, by being a character that text seldom has, then by the share of values.
func (g guess) score() []int {
	rank := func(holds bool) int {
		if holds {
			return 1
		}
		return 0
	}
	if !g.splits() {
		return []int{0, 0}
	}
	values, cells := 0, 0
	for _, r := range g.records[len(g.records)-min(len(g.records), fewestRecords):] {
		values, cells = values+r.values(), cells+r.width()
	}
	declared := len(g.declared) == g.width() || len(g.declared) == g.records[0].width()
	return []int{rank(declared && len(g.declared) > 1), 1, -g.uneven(), rank(g.delimiter() < " "), 100 * values / cells}
}

// sniffedDelimiters start with the one that a file of one column is read with.
var sniffedDelimiters = []string{",", "\t", ";", "|", "\x01"}

// chooseDelimiter picks among the readings by each delimiter.
func chooseDelimiter(guesses []guess) (guess, error) {
	best, bestScore := guesses[0], guesses[0].score()
	var rival *guess
	for _, g := range guesses[1:] {
		score := g.score()
		switch order := slices.Compare(score, bestScore); {
		case order > 0:
			best, bestScore, rival = g, score, nil
		case order == 0 && g.splits():
			rival = &g
		}
	}
	if rival != nil {
		return best, best.ask(best.records[0],
			fmt.Sprintf("the rows split as evenly at %s as at %s", mark{text: best.delimiter()}, mark{text: rival.delimiter()}),
			worker.Hintf("give %s or %s", withDelimiter(best.delimiter()), withDelimiter(rival.delimiter())))
	}
	if other := best.otherDelimiter(); other != "" {
		return best, best.ask(best.records[0], fmt.Sprintf("every row has %s, which may be the delimiter", mark{text: other}),
			worker.Hintf("give %s if it is, or %s if it belongs to the values", withDelimiter(other), withDelimiter(best.delimiter())))
	}
	return best.withSpaces()
}

func withDelimiter(delimiter string) worker.Hint {
	return worker.Option(properties.ReadDelimiter.Declaration, properties.SpellSeparator(delimiter))
}

// otherDelimiter finds an unusual delimiter, such as ^ or ||, that splits the
// rows better than the usual ones do.
func (g guess) otherDelimiter() string {
	fits := g.splits() && g.uneven() == 0
	if len(g.records) < 2 || len(g.declared) == g.width() || fits && g.delimiter() != "|" {
		return ""
	}
	for _, mark := range g.punctuation() {
		other := g.splitAt(mark)
		if other.isEmpty() || !other.splits() || 2*other.uneven() > len(other.records) {
			continue
		}
		first := slices.IndexFunc(other.records, func(r record) bool { return r.width() > 1 })
		hasValues := slices.ContainsFunc(other.records[first+1:], func(r record) bool { return r.width() > 1 && r.hasValue() })
		switch {
		case strings.Trim(mark, " :") == "":
			// Names and times have spaces and colons, so those must part values from the rest.
			if !g.splits() && other.uneven() == 0 && hasValues && kindOf(g.records[1].cells[0]) != timeCell {
				return mark
			}
		case g.splits() && strings.Contains(mark, g.delimiter()):
			if other.uneven() <= g.uneven() && 2*other.width() > g.width() {
				return mark
			}
		case g.splits() && other.uneven() >= g.uneven():
		case first == 0, hasValues && !other.records[first].hasValue(), strings.ContainsAny(mark, "^~"):
			return mark
		}
	}
	return ""
}

// punctuation lists the runs of characters in the first lines that values seldom have.
func (g guess) punctuation() (marks []string) {
	const mostMarks = 8
	isText := func(r rune) bool {
		return unicode.In(r, unicode.L, unicode.N, unicode.M, unicode.Sc) || r == utf8.RuneError ||
			strings.ContainsRune(".-+_/@%&?='\"()[]{}<>\r\n\x00"+g.quote+g.escape, r)
	}
	lines := g.head[:g.records[min(len(g.records), mostHeaderRows)-1].next]
	for run := range bytes.FieldsFuncSeq(lines, isText) {
		mark := string(run)
		if len(marks) == mostMarks {
			break
		}
		known := slices.Contains(marks, mark) || slices.Contains(sniffedDelimiters, strings.Trim(mark, " "))
		if !known && g.checkMarks(mark, g.syntax.rowEnds[0]) == nil {
			marks = append(marks, mark)
		}
	}
	// Empty fields make a longer run of the delimiter.
	slices.SortStableFunc(marks, func(a, b string) int { return len(a) - len(b) })
	return marks
}

// withSpaces takes a space as part of the delimiter where one follows it
// throughout, or where the only values that it precedes are quoted.
func (g guess) withSpaces() (guess, error) {
	delimiter := g.delimiter()
	if len(g.records) == 0 || !bytes.Contains(g.head[:g.records[len(g.records)-1].next], []byte(delimiter+" ")) {
		return g, nil
	}
	spaced := g.splitAt(delimiter+" ", delimiter)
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
		at := all.misplaced
		if at == nil {
			at = all.quoted
		}
		return g, g.ask(*at, "a space stands between a delimiter and a quote, so the quote does not open a value",
			worker.Hintf("remove such spaces, or give %s to keep the spaces and the quotes as text", withDelimiter(delimiter)))
	case all.quoted != nil, all.bare && !all.tight:
		return spaced, nil
	}
	return g, nil
}

// spacing is what follows the delimiters of some rows.
type spacing struct {
	// tight and bare are true after an unquoted value without a space before it, and with one.
	tight, bare bool
	// quoted is a row with one space before a quoted value, and misplaced a row with more.
	quoted, misplaced *record
}

func (s *spacing) add(g guess, r record) {
	end, at, how := g.syntax.field(g.head, r.start)
	for how == endOfField {
		start, hasSpace := at, at-end == len(g.delimiter())
		end, at, how = g.syntax.field(g.head, start)
		field := g.head[start:end]
		text := bytes.TrimSpace(field)
		enclosed := len(text) > len(g.quote) && g.syntax.quoteAt(text, 0) && bytes.HasSuffix(text, g.syntax.quote)
		switch {
		case enclosed && !g.syntax.quoteAt(field, 0):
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
func (g guess) checkApostrophes() error {
	opens := func(cell string) bool { return strings.HasPrefix(cell, "'") }
	first := slices.IndexFunc(g.records, func(r record) bool { return slices.ContainsFunc(r.cells, opens) })
	if first < 0 || g.checkMarks("'", g.syntax.rowEnds[0]) != nil || strings.Contains(g.delimiter(), "'") {
		return nil
	}
	told := *g.options
	told.quote = "'"
	other := g.in(told.syntax(g.syntax.fieldEnds, g.syntax.rowEnds))
	if len(other.records) == 0 || slices.ContainsFunc(other.records, func(r record) bool { return r.misquoted }) {
		return nil
	}
	at := slices.IndexFunc(g.records[first].cells, opens)
	lacksThem := func(r record) bool {
		return at < r.width() && kindOf(r.cells[at]) != missingCell && !opens(r.cells[at])
	}
	if other.uneven() >= g.uneven() && slices.ContainsFunc(g.records[min(first, 1):], lacksThem) {
		return nil
	}
	quote := properties.ReadQuote.Declaration
	return g.ask(g.records[first], "values stand between apostrophes, which may be their quotes",
		worker.Hintf("give %s if they are, or %s to keep them as text", worker.Option(quote, "'"), worker.Option(quote, g.quote)))
}

func (g guess) isMostlyQuoted() bool {
	quoted := 0
	for _, r := range g.records {
		if r.quoted {
			quoted++
		}
	}
	return 2*quoted > len(g.records)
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
