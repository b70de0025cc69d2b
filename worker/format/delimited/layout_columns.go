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
	for field := range header {
		s.inOrder = append(s.inOrder, field)
	}
	s.fields = slices.Clone(s.inOrder)
	for at, field := range byName {
		if field >= 0 {
			s.fields[at] = field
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
