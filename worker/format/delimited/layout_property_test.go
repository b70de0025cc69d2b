package delimited

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/format/textfile"
	"github.com/vqload/vqload/worker/workertest"
)

// sheet is a random table, and the ways in which it is about to be saved.
type sheet struct {
	*rand.Rand
	names []string
	rows  rows
	// numeric marks the columns of whole numbers.
	numeric []bool

	delimiter, quote, lineEnd string
	quoteAll                  bool
	// damage names what makes the file other than ordinary.
	damage []string
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func newSheet(seed uint64) *sheet {
	s := &sheet{Rand: rand.New(rand.NewPCG(seed, 13)), quote: `"`}
	s.delimiter, s.lineEnd, s.quoteAll = oneOf(s.Rand, ",", ",", ";", "\t", "|"), oneOf(s.Rand, "\n", "\r\n", "\r"), s.IntN(4) == 0
	s.rows = make(rows, oneOf(s.Rand, 3, 4, 8, 30, 120))
	makers := []func() string{
		func() string { return strconv.Itoa(s.IntN(900) - 100) },
		func() string { return fmt.Sprintf("2024-%02d-%02d", 1+s.IntN(12), 1+s.IntN(28)) },
		func() string { return fmt.Sprintf("K%d", s.IntN(5000)) },
		func() string { return oneOf(s.Rand, "Oslo", "Rome", "New York", "Zürich") },
		func() string {
			return oneOf(s.Rand, "Lee, Ann", "Red; green; blue", "A|b", `Say "hi"`, "Up\nand down", "Plain")
		},
	}
	for column, name := range []string{"item", "day", "unit price", "note", "size"}[:2+s.IntN(4)] {
		kind := s.IntN(len(makers))
		if column == 0 {
			// Without a column of values or codes, nothing tells a first row from a header.
			kind = s.IntN(3)
		}
		s.names, s.numeric = append(s.names, name), append(s.numeric, kind == 0)
		for at := range s.rows {
			cell := makers[kind]()
			if column > 0 && at > 1 && s.IntN(8) == 0 {
				cell = null
			}
			s.rows[at] = append(s.rows[at], cell)
		}
	}
	return s
}

// damaged decides whether to add one kind of damage.
func (s *sheet) damaged(kind string) bool {
	chosen := s.IntN(14) == 0
	if chosen {
		s.damage = append(s.damage, kind)
	}
	return chosen
}

func (s *sheet) line(cells ...string) string {
	fields := slices.Clone(cells)
	for at, cell := range cells {
		if cell == null {
			fields[at] = ""
		} else if s.quoteAll || strings.ContainsAny(cell, s.delimiter+s.quote+"\n") {
			fields[at] = s.quote + strings.ReplaceAll(cell, s.quote, s.quote+s.quote) + s.quote
		}
	}
	return strings.Join(fields, s.delimiter) + s.lineEnd
}

func (s *sheet) padded(cells ...string) string {
	return s.line(append(cells, slices.Repeat([]string{null}, len(s.names)-len(cells))...)...)
}

// perColumn makes a line with one cell for the numeric columns, and another for the rest.
func (s *sheet) perColumn(first, numeric, other string) string {
	cells := []string{first}
	for _, isNumeric := range s.numeric[1:] {
		cells = append(cells, map[bool]string{true: numeric, false: other}[isNumeric])
	}
	return s.line(cells...)
}

// save returns the file. It changes the names and rows where damage does.
func (s *sheet) save() string {
	if s.damaged("an unusual delimiter") {
		s.delimiter = oneOf(s.Rand, "^", "~", "||")
	} else if s.damaged("apostrophes") {
		s.quote, s.quoteAll = "'", true
	}
	top := oneOf(s.Rand, "", "", "Stock report"+s.lineEnd, s.padded("Stock report")+s.padded(), "# Made: today"+s.lineEnd+s.lineEnd)
	header, hasNumbers := s.line(s.names...), slices.Contains(s.numeric[1:], true)
	switch {
	case s.damaged("no header"):
		top, header, s.names = "", "", numberedNames(len(s.names))
		if s.damaged("a sparse first row") {
			copy(s.rows[0][1:], slices.Repeat([]string{null}, len(s.names)))
		}
	case len(s.names) > 2 && s.damaged("a narrower table above"):
		top = s.line(s.names[:2]...) + strings.Repeat(s.line(s.rows[0][:2]...), oneOf(s.Rand, 1, 2, 40))
	case hasNumbers && s.damaged("units"):
		header += s.perColumn(null, "kg", null)
	}
	text := oneOf(s.Rand, "", textfile.BOM) + top + header
	repeatAt := -1
	if header != "" && s.damaged("a repeated header") {
		repeatAt = 1 + s.IntN(len(s.rows)-1)
	}
	for at, row := range s.rows {
		if at == repeatAt {
			text += header
		}
		text += s.line(row...)
		if s.IntN(20) == 0 {
			text += s.lineEnd
		}
	}
	if hasNumbers && s.damaged("totals") {
		text += s.perColumn("Total", "12345", null)
	}
	if s.damaged("a note") {
		text += oneOf(s.Rand, "Source: the stock office"+s.lineEnd, s.lineEnd+s.padded("Source: the stock office"))
	}
	return text
}

var advisedFlag = regexp.MustCompile(`--(skip-(rows|last-rows|after-header) \d+|(delimiter|quote) ('[^']+'|"'"|,)|` +
	`(no-)?(header|skip-repeated-headers|skip-empty-rows))`)

// reads reports whether some settings give the table, and returns the refusal if there is one.
func (s *sheet) reads(t *testing.T, input Input, given settings) (exact bool, _ error) {
	input.Settings = workertest.Settings(t, "", given)
	source, err := Open(t.Context(), input)
	if err != nil {
		return false, err
	}
	defer source.Close()
	got, err := workertest.Read(t.Context(), source)
	return err == nil && slices.Equal(s.names, source.Info().Schema.Names()) && slices.EqualFunc(s.rows, got, slices.Equal), err
}

// adviceLeadsToTable tries the flags that a refusal names, and those that the next refusals name.
func (s *sheet) adviceLeadsToTable(t *testing.T, input Input, given settings, refusal error, steps int) bool {
	return steps > 0 && slices.ContainsFunc(advisedFlag.FindAllString(refusal.Error(), -1), func(flag string) bool {
		more := maps.Clone(given)
		maps.Copy(more, settingOf(flag))
		exact, err := s.reads(t, input, more)
		return exact || err != nil && s.adviceLeadsToTable(t, input, more, err, steps-1)
	})
}

func TestAnySheetGivesItsTableOrIsRefused(t *testing.T) {
	skipIfShort(t)
	refused := 0
	for seed := range uint64(500) {
		s := newSheet(seed)
		text := s.save()
		input := inputOf(t, text, "", nil)
		exact, refusal := s.reads(t, input, nil)
		about := fmt.Sprintf("seed %d with %q: %v\n%.400q", seed, s.damage, refusal, text)
		if refusal == nil || s.damage == nil {
			require.True(t, exact, about)
			continue
		}
		refused++
		if len(s.damage) == 1 {
			require.True(t, s.adviceLeadsToTable(t, input, settings{}, refusal, 3), about)
		}
	}
	require.Greater(t, refused, 50)
}
