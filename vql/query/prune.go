package query

import (
	"slices"
	"strings"

	"github.com/vqload/vqload/worker/column"
)

// inheritOrder makes a SELECT that only filters and computes keep the order of
// what it reads, which SQL does not promise.
func (b *binder) inheritOrder(r *relation) {
	for _, below := range r.from.tables() {
		b.inheritOrder(below)
	}
	if len(r.order) > 0 || r.grouped || r.distinct || r.from == nil || r.from.relation == nil {
		return
	}
	below := r.from.relation
	for _, key := range below.order {
		key.column = b.computed("", key.column.ref())
		below.columns, r.order = append(below.columns, key.column), append(r.order, key)
	}
}

// markUsed marks the columns that r's used columns need. Subqueries come before
// the tables of FROM, whose columns they may use.
func markUsed(r *relation) {
	needsAll := r.distinct || r.setOp != "" && r.setOp != "UNION ALL"
	for i, c := range r.columns {
		c.used = c.used || needsAll || i < r.keys
	}
	if !slices.ContainsFunc(r.columns, func(c *attribute) bool { return c.used }) {
		// A row needs a column, and one of fixed size is cheap.
		r.columns[max(0, slices.IndexFunc(r.columns, func(c *attribute) bool { return c.Type.Layout() != column.InSpans }))].used = true
	}
	for _, term := range r.terms {
		for i, c := range r.columns {
			term.columns[i].used = c.used
		}
		markUsed(term)
	}
	for _, key := range r.order {
		key.column.used = true
	}
	for _, e := range r.expressions() {
		e.each(func(part *expr) {
			if part.column != nil {
				part.column.used = true
			}
			if part.query != nil {
				part.query.columns[0].used = true
				markUsed(part.query)
			}
		})
	}
	for _, below := range r.from.tables() {
		markUsed(below)
	}
}

// markExamined comes after markUsed, and goes the same way. With all, each of
// r's own columns counts as examined.
func markExamined(r *relation, all bool) {
	for _, key := range r.order {
		key.column.examined = true
	}
	for _, condition := range r.conditions() {
		examine(condition)
	}
	for _, c := range r.usedColumns() {
		c.examined = c.examined || all || r.distinct || r.grouped
		if c.value != nil && (c.examined || c.value.op != opColumn) {
			examine(c.value)
		}
	}
	for _, term := range r.terms {
		markExamined(term, true)
	}
	for _, below := range r.from.tables() {
		markExamined(below, false)
	}
}

func examine(e *expr) {
	switch {
	case e.op == "IS NULL" && e.args[0].op == opColumn:
		// That is the same in whatever type the column is kept.
		return
	case e.column != nil:
		e.column.examined = true
	case e.query != nil:
		markExamined(e.query, true)
	}
	for _, arg := range e.args {
		examine(arg)
	}
}

// maxFilter is the most operations in a condition that is copied downwards.
const maxFilter = 5000

// maxFilters is the most conditions that one input is given.
const maxFilters = 500

// pushFilters copies each condition down to the inputs whose rows it can rule
// out. The condition also stays where it is, so an input may ignore its copy.
func pushFilters(root *relation) {
	root.each(func(r *relation) {
		for _, condition := range r.where {
			r.from.push(condition)
		}
		r.from.each(func(j *join) {
			for _, condition := range j.on {
				if j.kind == "INNER" || j.kind == "RIGHT" {
					j.left.push(condition)
				}
				if j.kind == "INNER" || j.kind == "LEFT" {
					j.right.push(condition)
				}
			}
		})
	})
}

// push leaves out the side of an outer join that is filled with NULLs, unless
// the condition rules those rows out too.
func (j *join) push(condition *expr) {
	switch {
	case j == nil:
	case j.relation != nil:
		j.relation.push(condition)
	default:
		if j.kind != "RIGHT" && j.kind != "FULL" || rejectsNulls(condition) {
			j.left.push(condition)
		}
		if j.kind != "LEFT" && j.kind != "FULL" || rejectsNulls(condition) {
			j.right.push(condition)
		}
		j.pushAcross(condition)
	}
}

// pushAcross gives a condition on an inner join's key to the key's other side.
func (j *join) pushAcross(condition *expr) {
	if j.kind != "INNER" || !rejectsNulls(condition) {
		return
	}
	for _, on := range j.on {
		at := slices.IndexFunc(on.args, func(arg *expr) bool { return arg.column == condition.args[0].column })
		if on.op != "=" || at < 0 || on.args[1-at].op != opColumn {
			continue
		}
		other, mirrored := on.args[1-at], *condition
		mirrored.args = append([]*expr{other}, condition.args[1:]...)
		for _, side := range []*join{j.left, j.right} {
			if side.relation != nil {
				side.relation.push(&mirrored)
			}
		}
	}
}

func rejectsNulls(e *expr) bool {
	return (e.compares() || e.op == "like" || e.op == opIn) && e.args[0].op == opColumn
}

func (r *relation) push(condition *expr) {
	if r.isCut() || condition.room(maxFilter) < 0 || condition.has(func(e *expr) bool {
		return e.query != nil || e.aggregate || e.column != nil && r.position(e.column) < 0
	}) {
		return
	}
	through := func(replace func(*attribute) *expr) *expr {
		return condition.rewrite(func(e *expr) *expr {
			if e.column == nil {
				return nil
			}
			return replace(e.column)
		})
	}
	switch {
	case r.input != nil:
		if len(r.input.filters) < maxFilters && !condition.has(mayFail) && !slices.ContainsFunc(r.input.filters, condition.equal) {
			r.input.filters = append(r.input.filters, condition)
		}
	case r.setOp != "":
		for _, term := range r.terms {
			term.push(through(func(c *attribute) *expr { return term.columns[r.position(c)].ref() }))
		}
	case !r.grouped || r.keys > 0:
		r.from.push(through(func(c *attribute) *expr { return c.value }))
	}
}

// mayFail reports whether an operation could fail on a row that another
// condition was meant to keep from it.
func mayFail(e *expr) bool {
	if e.op == opCast {
		return !widens(e.args[0].t, e.t) && e.t.Kind != column.Double && (!isMoment(e.t) || !isMoment(e.args[0].t))
	}
	return strings.HasSuffix(e.op, "*") || slices.Contains([]string{opParseDate, opExactly, opMixed, "sqrt", "ln", "log"}, e.op)
}
