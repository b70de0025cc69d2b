package delimited

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// notices say what was chosen for the user, and what overrides each choice.
func (s *source) notices() (notices []string) {
	if choices := s.choices(); choices != nil {
		notices = append(notices, "reading "+s.name()+" with "+strings.Join(choices, ", "))
	}
	if ends := s.options.fieldEnds; len(ends) == 1 && s.options.declared == nil && len(s.columns) == 1 {
		notices = append(notices, fmt.Sprintf("the first row has no %s, so the table has one column; if it should have more, check %s",
			mark{text: ends[0]}, delimiterOption))
	}
	var types, texts []string
	spelt := map[string][]string{}
	for _, c := range s.shown() {
		if c.fixed == nil {
			types = append(types, column.Schema{c.Column}.String())
			if why := s.whyText(c); why != "" {
				texts = append(texts, why)
			}
		}
		r := c.evidence().leading()
		if c.spelling != nil && c.doubt == nil && len(r.readings) > 1 && (r.readings[0].respelt || r.readings[1].respelt) {
			how := fmt.Sprintf("%s (%s)", c.spelling, r.hint())
			spelt[how] = append(spelt[how], c.Name)
		}
	}
	for _, how := range slices.Sorted(maps.Keys(spelt)) {
		notices = append(notices, "reading "+listOf(spelt[how])+" with "+how)
	}
	if types != nil {
		notices = append(notices, "inferred the types (--schema): "+listOf(types))
	}
	const mostExplained = 5
	return append(notices, texts[:min(len(texts), mostExplained)]...)
}

func (s *source) choices() (choices []string) {
	o, t := s.options, s.table
	add := func(choice string, option *properties.Declaration) {
		choices = append(choices, choice+" ("+worker.Option(option, "").String()+")")
	}
	if o.fieldEnds == nil {
		add("the delimiter "+mark{text: t.syntax.fieldEnds[0]}.String(), properties.ReadDelimiter.Declaration)
	}
	if t.marked && !t.charset.IsUTF8() && o.charset.IsUTF8() {
		add("the encoding "+t.charset.Name, properties.ReadEncoding.Declaration)
	}
	if t.titled {
		add(worker.Count(t.headerLine-1, "line")+" skipped", properties.ReadSkipRows.Declaration)
	}
	switch {
	case t.header && (!o.headerGiven || t.titled):
		add("the header "+shownNames(t.names), properties.ReadHeader.Declaration)
	case !o.headerGiven:
		add("no header", properties.ReadHeader.Declaration)
	}
	return choices
}
