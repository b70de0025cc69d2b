package delimited

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// explain finds the option that a value which does not fit its column may need.
func (c *columnReader) explain(value []byte, reason string, asHeader worker.Hint) (string, worker.Hint) {
	e := evidence{want: c.Type, numbers: rivals{numbers: true}}
	switch r := e.wanted(); {
	case asHeader != worker.Hint{}:
		return reason, asHeader
	case c.spare:
	case c.isCode(value):
		return column.CodeReason, worker.Hintf("make the column text or, if it is a number, declare that in %s", declaredColumns)
	case mayMeanNull(value):
		return reason, c.nulls.hint()
	case r == &e.others:
		return c.explainMoment(value, reason)
	case r == &e.numbers && len(bytes.Trim(value, "-0123456789., ")) == 0 && (c.spelling != nil || bytes.ContainsRune(value, ',')):
		return reason, worker.Hintf("check %s", decimalSeparatorOption)
	case c.codes != nil && (c.Type.Kind == column.Int || c.Type.Kind == column.Long) && column.ShapeOf(value).IsNumber():
		return reason, worker.Hintf("mend it, or give the column a type that holds it%s", column.HowToRetype)
	}
	return reason, worker.Hint{}
}

func (c *columnReader) isCode(value []byte) bool {
	if c.spelling != nil {
		if respelled, how := c.spelling.respell(nil, value); how == respelt {
			value = respelled
		}
	}
	return c.codes != nil && c.codes.Has(value, c.Type)
}

func (c *columnReader) explainMoment(value []byte, reason string) (string, worker.Hint) {
	digits := countDigits(value)
	if digits < len(value) && value[digits] != '.' || bytes.Count(value, []byte(".")) > 1 {
		digits = 0
	}
	format, known := numericDateFormats[digits]
	if known && (c.spelling == nil || !strings.HasSuffix(c.spelling.String(), format.meaning)) {
		option := worker.Option(properties.ReadDateFormat.Declaration, format.name)
		return reason, worker.Hintf("if it is %s, give %s", format.meaning, option)
	}
	switch {
	case digits == len("42174"):
		return reason, worker.Hintf("if it is a spreadsheet's number for a day, format the cell as a date and save the file again")
	case c.spelling != nil && c.Type.Kind == column.Date:
		return fmt.Sprintf("is no valid %s among %s", c.Type, c.spelling), worker.Hintf("mend it, or check %s", dateFormatOption)
	case c.spelling == nil && len(value) >= 5 && value[4] == '-':
		return reason, worker.Hint{}
	}
	return reason, worker.Hintf("check %s", dateFormatOption)
}

// numericDateFormats are the formats that a number of so many digits suggests.
var numericDateFormats = map[int]struct{ name, meaning string }{
	8:  {"yyyyMMdd", "yyyyMMdd"},
	9:  {"epoch", epochSeconds.String()},
	10: {"epoch", epochSeconds.String()},
	12: {"epoch_ms", epochMillis.String()},
	13: {"epoch_ms", epochMillis.String()},
}

// mayMeanNull is true of a text with no digit, and of MySQL's 0000-00-00.
func mayMeanNull(value []byte) bool {
	return !bytes.ContainsAny(value, "0123456789") || bytes.Count(value, []byte("0")) >= 6 && len(bytes.Trim(value, "0-/.: T")) == 0
}

func (n nullTexts) hint() worker.Hint {
	if len(n.words) > 0 {
		more := worker.Option(properties.ReadNullValues.Declaration, "")
		more.CommandLine = "another " + nullValueOption.CommandLine
		return worker.Hintf("if it means NULL, name it with %s", more)
	}
	return worker.Hintf("if it means NULL, name it with %s", nullValueOption)
}

// dumpNull is how Hive, MySQL and PostgreSQL write NULL.
const dumpNull = `\N`

// whyText returns the notice for an inferred text column that has mostly numbers or dates, or "".
func (s *source) whyText(c *sourceColumn) string {
	e := c.inferred
	if c.fixed != nil || c.Type != textType {
		return ""
	}
	// Each look at the source asks this of every column, and a table may have thousands.
	if known := c.why.Load(); known != nil && known.values == e.values {
		return known.text
	}
	text := s.explainText(c)
	c.why.Store(&explanation{e.values, text})
	return text
}

// explanation is why a column is text, going by so many values.
type explanation struct {
	values int
	text   string
}

func (s *source) explainText(c *sourceColumn) string {
	e := c.inferred
	because := func(blamed example, hint worker.Hint) string {
		return fmt.Sprintf("column %s is text because of %q at %s; %s", c.Name, blamed.value, blamed.place, hint)
	}
	nullHint := s.options.nullsOf(c.Name).hint()
	if r := e.mostlyLike(); r != nil && r.misfit != nil {
		switch value := []byte(r.misfit.value); {
		case r.numbers && (column.Codes{}).Has(value, column.Type{Kind: column.Long}):
			// It is text on purpose.
			return ""
		case mayMeanNull(value):
			return because(*r.misfit, nullHint)
		}
		if truths := e.count(func(value []byte) bool { return column.ShapeOf(value).Kind == column.Boolean }); 2*truths >= len(e.first) {
			return because(*r.misfit, worker.Hintf("most of its values are true or false, so mend it, or check %s", nullValueOption))
		}
		return because(*r.misfit, worker.Hintf("mend it, or check %s and %s", r.hint(), nullValueOption))
	}
	if r := &e.numbers; r.needsCommas() && r.commaValue != nil && r.survivor().narrowest() != textType {
		commas := worker.Option(properties.ReadDecimalSeparator.Declaration, ",")
		return because(*r.commaValue, worker.Hintf("if it is one number, and no list or code, give %s", commas))
	}
	if at := slices.IndexFunc(e.first, func(one example) bool { return one.value == dumpNull }); at >= 0 {
		return fmt.Sprintf(`column %s has the text \N at %s; %s`, c.Name, e.first[at].place, nullHint)
	}
	if formats := e.shortYearFormats(); formats != nil && s.options.dates == nil {
		hint := worker.Hintf("if it is a date with a year of two digits, give %s, and %s unless the years lie between %d and now",
			strings.Join(formats, " or "), centuryOption, usualCentury)
		return because(e.first[0], hint)
	}
	return ""
}

// count counts the first values that pass a test.
func (e *evidence) count(passes func(value []byte) bool) (n int) {
	for _, one := range e.first {
		if passes([]byte(one.value)) {
			n++
		}
	}
	return n
}

// mostlyLike returns the rivals that read at least half of the first values, or nil.
func (e *evidence) mostlyLike() *rivals {
	for _, r := range []*rivals{&e.others, &e.numbers} {
		fitting := e.count(func(value []byte) bool {
			return slices.ContainsFunc(r.readings, func(one reading) bool {
				return r.read(&reading{spelling: one.spelling}, value, column.ShapeOf(value), false) != nil
			})
		})
		if fitting > 0 && 2*fitting >= len(e.first) {
			return r
		}
	}
	return nil
}

// shortYearFormats returns the options under which all the first values are dates.
func (e *evidence) shortYearFormats() (options []string) {
	for _, order := range dateOrders {
		dates := e.count(func(value []byte) bool {
			date, how := dateOrder{order: order, given: true}.respell(nil, value)
			return how == respelt && column.ShapeOf(date).Kind != column.Text
		})
		if dates > 0 && dates == len(e.first) {
			options = append(options, worker.Option(properties.ReadDateFormat.Declaration, order).String())
		}
	}
	return options
}
