package query

import (
	"slices"

	"github.com/vqload/vqload/adapters/sqlop"
	"github.com/vqload/vqload/worker/column"
)

// pruneColumns works out the order of a result, and which columns below it are needed.
func pruneColumns(b *binder, root *relation) {
	for _, c := range root.columns {
		c.used = true
	}
	inheritOrder(b, root)
	markUsed(root)
	markExamined(root, false)
}

// inheritOrder makes a SELECT that only filters and computes keep the order of
// what it reads, which SQL does not promise.
func inheritOrder(b *binder, r *relation) {
	for _, below := range r.from.tables() {
		inheritOrder(b, below)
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
	for i, c := range r.columns {
		c.used = c.used || r.comparesRows() || i < r.keys
	}
	if !slices.ContainsFunc(r.columns, func(c *attribute) bool { return c.used }) {
		// A row needs a column, and one of fixed size is cheap.
		cheap := slices.IndexFunc(r.columns, func(c *attribute) bool { return c.Type.Layout() != column.InSpans })
		r.columns[max(0, cheap)].used = true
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

// markExamined marks the used columns that the query computes with, and does not
// just pass on. With all, each of r's own columns counts as examined.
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
	case e.isNullTestOfColumn():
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

// maxFilterSize is the most operations in a condition that is copied downwards.
const maxFilterSize = 5000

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
				if j.kind == innerJoin || j.kind == rightJoin {
					j.left.push(condition)
				}
				if j.kind == innerJoin || j.kind == leftJoin {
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
		if j.kind != rightJoin && j.kind != fullJoin || rejectsNulls(condition) {
			j.left.push(condition)
		}
		if j.kind != leftJoin && j.kind != fullJoin || rejectsNulls(condition) {
			j.right.push(condition)
		}
		j.pushAcross(condition)
	}
}

// pushAcross gives a condition on an inner join's key to the key's other side.
func (j *join) pushAcross(condition *expr) {
	if j.kind != innerJoin || !rejectsNulls(condition) {
		return
	}
	for _, on := range j.on {
		at := slices.IndexFunc(on.args, func(arg *expr) bool { return arg.column == condition.args[0].column })
		if on.op != sqlop.Equal || at < 0 || on.args[1-at].op != opColumn {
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
	return (e.op.IsComparison() || e.is(sqlop.Like, opIn)) && e.args[0].op == opColumn
}

func (r *relation) push(condition *expr) {
	isForeign := func(e *expr) bool {
		return e.query != nil || e.aggregate || e.column != nil && r.position(e.column) < 0
	}
	if r.hasLimit() || condition.budgetLeft(maxFilterSize) < 0 || condition.has(isForeign) {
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
	if e.op == sqlop.Cast {
		return !e.args[0].t.WidensTo(e.t) && e.t.Kind != column.Double && (!e.t.IsMoment() || !e.args[0].t.IsMoment())
	}
	return e.op.Arithmetic() == "*" || e.is(sqlop.ParseDate, sqlop.FitDecimal, sqlop.ParseDecimal, opMixed, sqlop.Sqrt, sqlop.Ln, sqlop.Log)
}
