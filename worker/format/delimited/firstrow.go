package delimited

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// verdict is what the first row of a table is.
type verdict uint8

const (
	isData verdict = iota
	isHeader
	inDoubt
)

// proveHeader is true of words above values, and of years or dates above other things.
func (s signs) proveHeader() bool {
	if s.names == 1 && s.familiar > 1 {
		return false
	}
	return s.names > s.values || s.values == 0 && s.periods > 1 || s.countsYears && s.periods > 2*s.values+1
}

// partFile matches the files of Hive, Sqoop, Spark and other bulk exports, which have no header unless told to.
var partFile = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\d{6}_\d+|part-([mr]-)?\d+(\.|$)|part-.*-c\d{3}\.)|\.dat$`)
})

// judge says whether a record is the header, and why if that is in doubt.
func (g guess) judge(at int) (_ verdict, why string) {
	r, rows := g.records[at], g.records[at+1:]
	if r.filled() == 0 {
		return isData, ""
	}
	below := profileOf(rows, r)
	s := below.signsOf(r)
	if g.declared != nil {
		return g.judgeDeclared(r, s)
	}
	// A name such as state stands out above Ohio and Utah.
	lead := r.cells[0]
	oddName := kindOf(lead) == wordCell && styleOf(lead) == lowerCase && len(below[0].words) > 1 && !below[0].admits(lead)
	countsOtherwise := func(row record) bool { return yearsInTurn(row) != yearsInTurn(r) }
	switch {
	case s.proveHeader(), oddName && s.periods > 0 && s.values == 0 && len(rows) >= fewestRecords:
		return isHeader, ""
	case s.names > 0:
		return inDoubt, "has words above numbers or dates, but also values like those below it"
	case s.labels > 0 && s.values == 0 && areDistinct(r.cells), s.values > 0 && (oddName || numbersColumns(r, rows)):
		return inDoubt, "has numbers or dates, but is unlike the rows below it"
	case s.countsYears && (len(rows) == 0 || slices.ContainsFunc(rows, countsOtherwise)):
		return inDoubt, "has years in turn, but the values below it could be years too"
	case s.values+s.labels > 0:
		return isData, ""
	case s.familiar+s.gaps > 0 && s.familiar+s.gaps >= s.strange:
		return inDoubt, "is shaped like the rows below it"
	case s.strange == 0 && (g.delimiter() == "\x01" || partFile().MatchString(path.Base(g.layout.file.Path))):
		return inDoubt, "starts a kind of file that usually has no header"
	}
	return isHeader, ""
}

// judgeDeclared goes by the schema's names. A bad first row looks like a header
// of other names, and must not vanish. It is a bad row, unless it fits.
func (g guess) judgeDeclared(r record, s signs) (_ verdict, why string) {
	if g.hasDeclaredNames(r) {
		return isHeader, ""
	}
	typed := func(c column.Column) bool { return !holdsAnything(c) }
	if s.proveHeader() && !slices.ContainsFunc(g.declared, typed) {
		return inDoubt, "has words above numbers or dates, but none of the schema's names"
	}
	return isData, ""
}

func holdsAnything(c column.Column) bool {
	return c.Type.Kind == column.Text || c.Type.Kind == column.Blob
}

// hasDeclaredNames is true of a row with most of the schema's names, or with some and no value.
func (o *options) hasDeclaredNames(r record) bool {
	matched := namesMatched(o.declared.Names(), r.cells)
	if matched == 0 || 2*matched > len(o.declared) {
		return matched > 0
	}
	for at, col := range o.declared[:min(len(o.declared), len(r.cells))] {
		cell := r.cells[at]
		if !holdsAnything(col) && (!areNames([]string{cell}) || o.values.NullsOf(col.Name).Has([]byte(cell))) {
			return false
		}
	}
	return true
}

// numbersColumns is true of a row such as item,1,2,3 above rows that do not count up.
func numbersColumns(r record, below []record) bool {
	countsUp := func(r record) bool {
		const fewest = 3
		numbers := r.cells[1:max(r.span(), 1)]
		if len(numbers) < fewest {
			return false
		}
		first, err := strconv.Atoi(numbers[0])
		for at, cell := range numbers {
			if err != nil || cell != strconv.Itoa(first+at) {
				return false
			}
		}
		return true
	}
	return len(below) > 0 && countsUp(r) && !countsUp(below[0])
}

// areNames tells a header from a row whose values are missing or mistyped.
func areNames(cells []string) bool {
	for _, cell := range cells {
		first, _ := utf8.DecodeRuneInString(cell)
		if !unicode.IsLetter(first) && first != '_' || kindOf(cell) != wordCell {
			return false
		}
	}
	return areDistinct(cells)
}

func areDistinct(cells []string) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(cells)))) == len(cells)
}

func withHeader(header bool) worker.Hint {
	return worker.Option(properties.ReadHeader.Declaration, strconv.FormatBool(header))
}

func (g guess) headerDoubt(r record, why string) error {
	hint := worker.Hintf("give %s if it names the columns, or %s if it is data", withHeader(true), withHeader(false))
	if more := labelledHeaderRows(g.records[1:]); more > 0 {
		hint = worker.Hintf("give %s %s if the header has %d rows, or %s if they are data",
			withHeader(true), withSkipAfterHeader(more), more+1, withHeader(false))
	}
	return g.ask(r, fmt.Sprintf("the first row (%s) %s", shownNames(r.cells), why), hint)
}
