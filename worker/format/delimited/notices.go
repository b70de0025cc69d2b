package delimited

import (
	"fmt"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
)

// notices say what was chosen for the user, and what overrides each choice.
func (s *source) notices() (notices []string) {
	if choices := s.choices(); choices != nil {
		notices = append(notices, "reading "+s.files.Name()+" with "+strings.Join(choices, ", "))
	}
	if ends := s.options.fieldEnds; len(ends) == 1 && s.options.declared == nil && len(s.fields) == 1 {
		notices = append(notices, fmt.Sprintf("the first row has no %s, so the table has one column; if it should have more, check %s",
			mark{text: ends[0]}, delimiterOption))
	}
	return append(notices, s.types.Notices()...)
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
