package query

import (
	"slices"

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
