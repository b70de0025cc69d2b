package delimited

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/infer"
	"github.com/vqload/vqload/worker/format/textfile"
)

// record is a row that is looked at to find the layout.
type record struct {
	// start and next are where it and the row after it begin.
	start, next int
	// cells are the values, without quotes and spaces around them.
	cells []string
	// misquoted is true when text follows a closing quote, or none comes.
	misquoted, unclosed bool
	// quoted is true when a value of one line stands in quotes.
	quoted bool
	// spaced counts the values that have a space between them and the delimiter.
	spaced int
}

func (r record) isBlank() bool { return len(r.cells) == 1 && r.cells[0] == "" }

func countFunc[T any](items []T, holds func(T) bool) (n int) {
	for _, item := range items {
		if holds(item) {
			n++
		}
	}
	return n
}

func (r record) filled() int { return countFunc(r.cells, func(cell string) bool { return cell != "" }) }

// span is the number of cells up to the last that is filled.
func (r record) span() int {
	n := len(r.cells)
	for n > 0 && r.cells[n-1] == "" {
		n--
	}
	return n
}

func (r record) hasValue() bool { return slices.ContainsFunc(r.cells, isValue) }

func isValue(cell string) bool { return kindOf(cell).isValue() }

// The most that sniffing reads, after the few rows that it always needs.
const (
	minRecords = 8
	maxRecords = 400
	maxSniffed = 32 << 10
)

// records reads the first complete rows of a head, without the blank ones.
func (s *syntax) records(head []byte, ended bool, maxCells, most int) (records []record) {
	for at := 0; at < len(head) && len(records) < most && (at < maxSniffed || len(records) < minRecords); {
		const usualCells = 16
		r, how := record{start: at, cells: make([]string, 0, usualCells)}, endOfField
		// A file that was put below a title brings its byte order mark along.
		if bytes.HasPrefix(head[at:], []byte(textfile.BOM)) {
			at += len(textfile.BOM)
		}
		for how == endOfField {
			var end int
			start := at
			end, at, how = s.field(head, start)
			// The field that the head cuts off may be huge, and is of no use.
			if len(r.cells) <= maxCells && (ended || at < len(head)) {
				r.add(s, head[start:end])
			}
		}
		if !ended && (how != endOfRow || at == len(head)) {
			break
		}
		r.next, r.unclosed = at, how == unclosed
		if !r.isBlank() {
			records = append(records, r)
		}
	}
	return records
}

func (r *record) add(s *syntax, field []byte) {
	// Both ways of reading a value rewrite it in place, so they get a copy.
	value, ok := field, true
	if len(s.escape) > 0 {
		value, ok = s.unescape(bytes.Clone(field))
	} else if s.quoteAt(field, 0) {
		value, ok = s.unquote(bytes.Clone(field))
	}
	r.misquoted = r.misquoted || !ok
	r.quoted = r.quoted || ok && s.quoteAt(field, 0) && !bytes.Contains(field, s.lineEnd)
	if len(r.cells) > 0 && len(field) > 1 && field[0] == ' ' && field[1] != ' ' {
		r.spaced++
	}
	r.cells = append(r.cells, string(bytes.TrimSpace(value)))
}

func (r record) hasSpaced() bool { return r.spaced > 0 }

// isSentence is true of a line that starts with a word, and whose delimiters may all be its punctuation.
func (s *syntax) isSentence(r record) bool {
	return r.spaced > 0 && r.spaced == r.width()-1 && isPunctuation(s.delimiters[0]) && isWord(r.cells[0])
}

// usual returns the commonest measure in the later half of the records, which no title
// reaches. Of two that are as common, it returns the larger.
func usual(records []record, measure func(record) int) (commonest int) {
	counts := map[int]int{}
	for _, r := range records[len(records)/2:] {
		n := measure(r)
		if r.filled() == 0 {
			continue
		}
		counts[n]++
		if counts[n] > counts[commonest] || counts[n] == counts[commonest] && n > commonest {
			commonest = n
		}
	}
	return commonest
}

func (r record) width() int { return len(r.cells) }

// cellKind is what a cell looks like to a person. It tells headers from rows,
// and has no say in a column's type: $5 is a number here.
type cellKind uint8

const (
	missingCell cellKind = iota
	wordCell
	// The kinds from here on are values.
	yearCell
	wholeCell
	fractionCell
	timeCell
	truthCell
	cellKinds
)

func (k cellKind) isValue() bool { return k > wordCell }

var missingMarks = []string{`\n`, "null", "na", "n/a", "#n/a", "n.a.", "none", "nan", "nil", "unknown"}

func kindOf(cell string) cellKind {
	const longestValue = 64
	if len(cell) > longestValue {
		return wordCell
	}
	// A folder of small files asks this of many cells, most of them plain numbers and dates.
	if isPlainDigits(cell) {
		return kindOfDigits(cell, true)
	}
	bare := strings.TrimFunc(cell, func(r rune) bool { return unicode.Is(unicode.Sc, r) || strings.ContainsRune("%()+-< ", r) })
	hasDigit := strings.ContainsFunc(bare, isDigit)
	if hasDigit && strings.Trim(bare, "0123456789-.,/: \u00A0") == "" {
		return kindOfDigits(bare, len(bare) == len(cell))
	}
	if strings.Trim(cell, "-.?*") == "" || slices.Contains(missingMarks, strings.ToLower(cell)) {
		return missingCell
	}
	shape := infer.ShapeOfDate([]byte(cell))
	switch {
	case shape.Kind == column.Text || shape.Special:
		return wordCell
	case shape.Kind == column.Boolean:
		return truthCell
	case shape.IsNumber():
		return fractionCell
	}
	return timeCell
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

// isPlainDigits is true of digits with nothing but points and dashes between them.
func isPlainDigits(cell string) bool {
	for at, c := range []byte(cell) {
		between := 0 < at && at < len(cell)-1
		if !isDigit(rune(c)) && (!between || c != '.' && c != '-') {
			return false
		}
	}
	return cell != ""
}

func kindOfDigits(digits string, plain bool) cellKind {
	isOther := func(r rune) bool { return !isDigit(r) }
	switch {
	case plain && len(digits) == 4 && "1900" <= digits && digits <= "2100" && !strings.ContainsFunc(digits, isOther):
		return yearCell
	case strings.ContainsAny(digits, "-/:") || strings.Count(digits, ".") == 2:
		return timeCell
	case strings.ContainsAny(digits, ".,"):
		return fractionCell
	}
	return wholeCell
}

// style is how a word is written.
type style uint8

const (
	lowerCase style = iota
	capitalised
	upperCase
	// The styles from here on are those of values more than of names.
	withDigits
	webAddress
	styles
)

func styleOf(word string) style {
	first, _ := utf8.DecodeRuneInString(word)
	switch {
	case strings.Contains(word, "@") || strings.Contains(word, "://"):
		return webAddress
	case strings.ContainsAny(word, "0123456789"):
		return withDigits
	case !unicode.IsUpper(first):
		return lowerCase
	case strings.ContainsFunc(word, unicode.IsLower):
		return capitalised
	}
	return upperCase
}

// columnProfile is what some rows hold in one column.
type columnProfile struct {
	kinds  [cellKinds]int
	styles [styles]int
	words  []string
	// values counts the cells that are values, and blanks the empty ones.
	values, blanks int
}

// profile has an entry for each column.
type profile []columnProfile

const maxProfiled = 50

// profileOf sums up the first of some rows. Empty and short rows say nothing
// about the columns, and nor do copies of the row that is being judged.
func profileOf(records []record, judged record) profile {
	p, taken := make(profile, len(judged.cells)), 0
	for _, r := range records {
		if taken == maxProfiled {
			break
		}
		if r.filled() == 0 || len(r.cells) == 1 && len(p) > 1 || slices.Equal(r.cells[:min(len(r.cells), len(p))], judged.cells) {
			continue
		}
		taken++
		for at, cell := range r.cells[:min(len(r.cells), len(p))] {
			p[at].add(cell)
		}
	}
	return p
}

func (c *columnProfile) add(cell string) {
	kind := kindOf(cell)
	c.kinds[kind]++
	switch {
	case cell == "":
		c.blanks++
	case kind == wordCell:
		c.styles[styleOf(cell)]++
		c.words = append(c.words, cell)
	case kind.isValue():
		c.values++
	}
}

// isTyped is true of a column of mostly values, and isPure of one with hardly a word.
func (c *columnProfile) isTyped() bool { return c.values > 0 && c.values >= len(c.words) }
func (c *columnProfile) isPure() bool  { return c.values > 9*len(c.words) }

func (c *columnProfile) isAlwaysFilled() bool { return c.blanks == 0 && c.values+len(c.words) > 0 }

func (c *columnProfile) has(word string) bool { return slices.Contains(c.words, word) }

// admits reports whether the column has cells of the same sort.
func (c *columnProfile) admits(cell string) bool {
	switch kind := kindOf(cell); kind {
	case missingCell:
		return true
	case wordCell:
		return c.styles[styleOf(cell)] > 0
	case yearCell:
		return c.kinds[yearCell] > 0 && 2*c.kinds[yearCell] >= c.values
	case wholeCell:
		return c.kinds[wholeCell]+c.kinds[yearCell] > 0
	case fractionCell:
		return c.values > c.kinds[timeCell]+c.kinds[truthCell]
	default:
		return c.kinds[kind] > 0
	}
}

// claims reports whether a word is one of the column's, or is a code like all of them.
func (c *columnProfile) claims(word string) bool {
	if c.has(word) {
		return true
	}
	own := styleOf(word)
	if len(c.words) < 2 || c.styles[own] < len(c.words) {
		return false
	}
	otherLength := func(other string) bool { return len(other) != len(word) }
	return own >= withDigits || own == upperCase && len(word) > 1 && !slices.ContainsFunc(c.words, otherLength)
}

// admits reports whether a line could be one of the rows.
func (p profile) admits(r record) bool {
	for at, cell := range r.cells[:min(len(r.cells), len(p))] {
		if !p[at].admits(cell) {
			return false
		}
	}
	return true
}

// headerSigns are how a row's cells compare with the rows below it, which tells a header from data.
type headerSigns struct {
	// names counts the words above typed columns, and values the values that
	// are like those below. These two weigh the most.
	names, values int
	// labels counts the values unlike those below, and periods those of them
	// that are years or dates.
	labels, periods int
	// strange and familiar count the words, above words, that stand out or blend in.
	strange, familiar int
	// gaps counts the empty cells, after the first, above columns that are always filled.
	gaps int
	// countsYears is true of a row with consecutive years.
	countsYears bool
}

func (p profile) compare(r record) (s headerSigns) {
	for at, cell := range r.cells {
		c, kind := &p[at], kindOf(cell)
		unknown := c.values+len(c.words) == 0
		switch {
		case kind == missingCell:
			if at > 0 && c.isAlwaysFilled() {
				s.gaps++
			}
		case kind.isValue() && (unknown || c.admits(cell)):
			s.values++
		case kind.isValue():
			s.labels++
			if kind == yearCell || kind == timeCell {
				s.periods++
			}
		case c.claims(cell):
			s.familiar++
		case c.isTyped():
			s.names++
		case !unknown && !c.admits(cell):
			s.strange++
		}
	}
	s.countsYears = s.values+s.periods > 1 && consecutiveYears(r) >= 0
	return s
}

// consecutiveYears finds neighbours such as 2019,2020 or 2000,2005,2010, or returns -1.
func consecutiveYears(r record) int {
	last, lastStep := 0, 0
	for at, cell := range r.cells {
		year, step := 0, 0
		if len(cell) == len("2024") && kindOf(cell) == yearCell {
			year, _ = strconv.Atoi(cell)
		}
		if year != 0 && last != 0 {
			step = year - last
		}
		if step == 1 || step == -1 || step != 0 && step == lastStep {
			return at
		}
		last, lastStep = year, step
	}
	return -1
}
