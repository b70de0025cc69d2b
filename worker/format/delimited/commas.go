package delimited

import (
	"bytes"
	"slices"
	"strings"

	"github.com/vqload/vqload/worker/column"
)

// commaSigns are what the values that fit decimal commas show of being meant so.
type commaSigns struct {
	// firm is true after a value that is no list of numbers, and grouped after
	// one whose point can only group thousands.
	firm, grouped bool
	// lonePoint is true after such as 1.234.
	lonePoint bool
}

// add takes a value that decimal commas respell.
func (c *commaSigns) add(value []byte) {
	whole, fraction, hasComma := bytes.Cut(value, []byte(","))
	if hasLonePoint(value) {
		c.lonePoint = true
		return
	}
	c.grouped = c.grouped || bytes.IndexByte(whole, '.') >= 0
	// No list has 1.234,5 or 3,05. But 3,050 may have its thousands grouped.
	digits := bytes.TrimPrefix(whole, []byte("-"))
	padded := len(fraction) > 1 && len(fraction) != 3 && fraction[0] == '0'
	c.firm = c.firm || hasComma && (padded || countDigits(digits) < len(digits))
}

// hasLonePoint is true of a number with decimal commas that is also one with a decimal point.
func hasLonePoint(number []byte) bool {
	return len(number) >= len("1.234") && len(number) <= len("-123.456") && number[len(number)-4] == '.'
}

const mayGroup = "is ambiguous: its separator may group thousands or start a fraction"

// noteCommas keeps the values that messages about decimal commas name.
func (r *rivals) noteCommas(value []byte, origin column.Origin, row int) {
	if !r.numbers {
		return
	}
	one := &r.readings[len(r.readings)-1]
	if r.commaValue == nil && one.respelt {
		r.commaValue = newExample(value, origin.Place(row))
	}
	if r.lonePoint == nil && one.commas.lonePoint {
		r.lonePoint = newExample(value, origin.Place(row))
	}
}

// needsCommas is true when only decimal commas make numbers of the values, and the user has not named them.
func (r *rivals) needsCommas() bool {
	return len(r.readings) == 2 && r.readings[0].failed && !r.readings[1].failed
}

// findLists marks the columns whose commas may part the items of a list, as in 3,7. Who
// writes decimal commas seldom has commas between fields, or points in another column.
func (s *source) findLists() {
	delimiter := s.table.syntax.fieldEnds[0]
	hasPoints := func(c *sourceColumn) bool {
		r := &c.evidence().numbers
		return r.hasFractions() && r.readings[len(r.readings)-1].failed
	}
	unlikely := strings.HasPrefix(delimiter, ",") || !strings.HasPrefix(delimiter, ";") && slices.ContainsFunc(s.columns, hasPoints)
	unlikely = unlikely && !slices.Contains(s.table.inherited, spelling(decimalComma))
	for _, c := range s.columns {
		if e := c.inferred; e != nil {
			r := &e.numbers
			e.mayBeLists = unlikely && r.needsCommas() && r.hasFractions() && !r.survivor().commas.firm && r.lonePoint == nil
		}
	}
}

// showsPointGroups is true once a value such as 1.234,5 tells what 1.234 is. It tells nothing of another file.
func (s *source) showsPointGroups() bool {
	return len(s.files) == 1 && slices.ContainsFunc(s.columns, func(c *sourceColumn) bool {
		r := &c.evidence().numbers
		return r.needsCommas() && r.survivor().commas.grouped && (c.fixed != nil || r.hasFractions())
	})
}
