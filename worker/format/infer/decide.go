package infer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/worker"
)

// decide gives each column the type and the notation that the evidence supports. One
// file has one notation, so what a column proves of it counts for the others.
func (t *Table) decide() {
	t.findLists()
	proven := map[notation]bool{}
	for _, noted := range t.source.Notes {
		proven[noted] = true
	}
	for _, c := range t.columns {
		if r := c.evidence().leading(); r != nil && r.isGuessed() && r.candidates[0].failed != r.candidates[1].failed {
			proven[r.survivor().notation] = true
		}
	}
	pointGroups := t.showsPointGroups()
	for _, c := range t.columns {
		t.decideColumn(c, proven, pointGroups)
	}
}

func (t *Table) decideColumn(c *tableColumn, proven map[notation]bool, pointGroups bool) {
	e := c.evidence()
	isFixed := e.want.Kind != 0
	c.Plan, c.unproven, c.ambiguity = Plan{Column: c.Column, Nulls: c.Nulls}, false, nil
	c.Type = e.want
	if !isFixed {
		c.Type, c.mayBeAbsent = textType, c.mayBeAbsent && e.values == 0
	}
	r := e.leading()
	if r == nil {
		return
	}
	chosen, sure := r.choose(proven)
	if r.numbers && r.isUndecided() && t.suspectsCommas(e, proven) {
		sure = false
	}
	if !isFixed {
		c.Type = chosen.narrowest()
	}
	// A column of a fixed type is never read again, so it also gets a notation that its sample did not need.
	if chosen.rewritten || isFixed && (!r.isGuessed() || proven[chosen.notation] && chosen.notation != decimalPoint) {
		c.notation = chosen.notation
	}
	guessesCommas := c.notation == decimalComma && r.isGuessed()
	c.rejectsGroups = guessesCommas && e.adopted && !t.showsDecimalComma()
	c.rejectsLonePoint = guessesCommas && !pointGroups
	if !r.numbers {
		c.latestYear = t.options.latestYear
	}
	switch {
	case c.rejectsLonePoint && r.lonePoint != nil:
		c.unproven, c.ambiguity = true, r.ambiguity(c.Name, r.lonePoint)
	case sure:
		// Where the sample shows no fraction and a later 2,5 would merely be rejected, the 1.500 beside it would be misread.
		c.unproven = r.bothFit() && hasFraction(e.want) && t.options.rejectsRows && c.notation == nil
	case r.ambiguous != nil:
		c.unproven, c.ambiguity = true, r.ambiguity(c.Name, r.ambiguous)
	case r.ordered:
		c.unproven = true
	case c.notation != nil:
		c.notation = noOrder
	}
}

func (t *Table) isNotedForCommas() bool {
	return slices.Contains(t.source.Notes, notation(decimalComma))
}

// findLists marks the columns whose commas may separate the items of a list, as in 3,7.
// A file with decimal commas seldom has commas between fields, or decimal points in another column.
func (t *Table) findLists() {
	hasPoints := func(c *tableColumn) bool {
		r := &c.evidence().numbers
		return r.hasFractions() && r.candidates[len(r.candidates)-1].failed
	}
	delimiter := t.source.Delimiter
	unlikely := strings.HasPrefix(delimiter, ",") || !strings.HasPrefix(delimiter, ";") && slices.ContainsFunc(t.columns, hasPoints)
	unlikely = unlikely && !t.isNotedForCommas()
	for _, c := range t.columns {
		if e := c.inferred; e != nil {
			r := &e.numbers
			e.mayBeLists = unlikely && r.needsCommas() && r.hasFractions() && !r.survivor().commas.firm && r.lonePoint == nil
		}
	}
}

// showsPointGroups is true once a value such as 1.234,5 tells what 1.234 is. It tells nothing of another file.
func (t *Table) showsPointGroups() bool {
	return t.source.IsOneFile && slices.ContainsFunc(t.columns, func(c *tableColumn) bool {
		r := &c.evidence().numbers
		return r.needsCommas() && r.survivor().commas.grouped && (c.fixed != nil || r.hasFractions())
	})
}

// showsDecimalComma is true once some column has a fraction after a comma.
func (t *Table) showsDecimalComma() bool {
	return t.isNotedForCommas() || slices.ContainsFunc(t.columns, func(c *tableColumn) bool {
		r := &c.evidence().numbers
		return r.hasFractions() && r.survivor().notation == decimalComma && r.survivor().rewritten
	})
}

// suspectsCommas is true of a file that may have decimal commas although it shows none: the
// rejects of a file that had some, one with semicolons between its fields, or one with values
// such as 3,7. A type with three decimals is reason enough to read 1.234 as it stands.
func (t *Table) suspectsCommas(e *evidence, proven map[notation]bool) bool {
	mayBeLists := func(c *tableColumn) bool { return c.evidence().mayBeLists }
	hinted := t.source.Delimiter == ";" || slices.ContainsFunc(t.columns, mayBeLists)
	return t.isNotedForCommas() || hinted && e.want.Scale < 3 && !proven[decimalPoint] && !proven[decimalComma]
}

// checkEpoch refuses to choose which numbers are times, unless only one column can be.
func (t *Table) checkEpoch() error {
	unit, isEpoch := t.options.dates.(epoch)
	if !isEpoch || t.options.declared != nil || !t.hasRows {
		return nil
	}
	var guessed []string
	used := false
	for _, c := range t.columns {
		if _, isGuess := c.notation.(recentEpoch); isGuess {
			guessed = append(guessed, c.Name)
		}
		used = used || c.notation == unit
	}
	cause := fmt.Errorf("the columns %s may each hold %s or other numbers", ListOf(guessed), unit)
	switch {
	case len(guessed) == 1, len(guessed) == 0 && used:
		return nil
	case len(guessed) == 0:
		cause = fmt.Errorf("no column clearly holds %s", unit)
	}
	hint := worker.Hintf("declare the timestamps in %s, or check %s", SchemaOption, dateFormatOption)
	return &worker.Error{Code: worker.CodeAmbiguous, Place: t.source.Name, Err: cause, Hint: hint}
}
