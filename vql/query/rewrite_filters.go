package query

import (
	"slices"

	"github.com/vqload/vqload/adapters/sqlop"
	"github.com/vqload/vqload/worker/column"
)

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
