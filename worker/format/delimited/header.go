package delimited

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/infer"
	"github.com/vqload/vqload/worker/pipeline"
)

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

func namesMatched(wanted, cells []string) (n int) {
	for _, at := range matchNames(wanted, cells) {
		if at >= 0 {
			n++
		}
	}
	return n
}

// otherHeader refuses a file that does not start with the table's header. Found
// is the record where that header stands, or -1.
func (s *source) otherHeader(g guess, r record, found int) error {
	if found >= 0 {
		line := g.lineOf(g.records[found])
		return g.ask(g.records[found], fmt.Sprintf("the header of %s comes only here, and the lines above it may be rows", s.first.Name),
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
		Code: worker.CodeBadInput, Place: g.layout.file.Place(g.lineOf(r)), Hint: hint,
		Err: fmt.Errorf("the header differs from that of %s: it %s", s.first.Name, strings.Join(differences, " and ")),
	}
}

// shownNames gives the start of a row for a message.
func shownNames(cells []string) string {
	const mostCells, mostCharacters = 8, 30
	var shown []string
	for _, cell := range cells[:min(len(cells), mostCells)] {
		shown = append(shown, fmt.Sprintf("%.*q", mostCharacters, cell))
	}
	if len(cells) > mostCells {
		shown = append(shown, "...")
	}
	return strings.Join(shown, ", ")
}
