package query

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/worker/column"
)

// attribute is a column of one relation. Its number is unique in the query and
// is all that the SQL knows of it, so names never clash.
type attribute struct {
	column.Column
	id int
	// label stands in errors for a name that the user did not give.
	label string
	// value is nil in the columns of an input and of a set operation.
	value *expr
	// used says that the query needs the column, and examined that it does more
	// than pass its values on to the result.
	used, examined bool
}

func (c *attribute) alias() string { return "c" + strconv.Itoa(c.id) }

func (c *attribute) ref() *expr { return &expr{op: opColumn, t: c.Type, column: c} }

// relation is an input, a set operation, or else a SELECT.
type relation struct {
	columns []*attribute
	// positions indexes the columns, which may be added to but are not moved once it is made.
	positions map[*attribute]int
	// view names the view that this is the whole of, if any.
	view string
	// movementPlan is that view's own plan, for the views beneath it.
	movementPlan MovementPlan

	input *input

	// setOp is an operator of SQL, such as unionAll, on the two terms.
	setOp string
	terms []*relation

	// from is nil for one row.
	from  *join
	where []*expr
	// grouped says that the first keys columns are keys, and the rest aggregates.
	grouped  bool
	keys     int
	distinct bool
	order    []sortKey
	offset   int64
	limit    *int64
}

// input is one use of an Input.
type input struct {
	Input
	// conditions are those that the catalog was told of.
	conditions string
	// filters are copies of conditions from above. Applying them is optional.
	filters []*expr
}

// join is a relation, or two joins and a condition.
type join struct {
	relation    *relation
	kind        string
	left, right *join
	on          []*expr
}

// The kinds of joins, and the one set operation that keeps all rows, as SQL writes them.
const (
	innerJoin = "INNER"
	leftJoin  = "LEFT"
	rightJoin = "RIGHT"
	fullJoin  = "FULL"
	crossJoin = "CROSS"
	unionAll  = "UNION ALL"
)

type sortKey struct {
	column                 *attribute
	descending, nullsFirst bool
}

func (j *join) each(visit func(*join)) {
	if j != nil {
		visit(j)
		j.left.each(visit)
		j.right.each(visit)
	}
}

// tables returns the relations of a FROM.
func (j *join) tables() (all []*relation) {
	j.each(func(part *join) {
		if part.relation != nil {
			all = append(all, part.relation)
		}
	})
	return all
}

// conditions returns those of WHERE and of the joins.
func (r *relation) conditions() []*expr {
	all := slices.Clone(r.where)
	r.from.each(func(j *join) { all = append(all, j.on...) })
	return all
}

// expressions returns those of r's own that the query needs.
func (r *relation) expressions() []*expr {
	all := r.conditions()
	for _, c := range r.columns {
		if c.used && c.value != nil {
			all = append(all, c.value)
		}
	}
	return all
}

// children returns the relations that r reads, with its subqueries.
func (r *relation) children() []*relation {
	all := slices.Concat(r.terms, r.from.tables())
	for _, e := range r.expressions() {
		e.each(func(part *expr) {
			if part.query != nil && !slices.Contains(all, part.query) {
				all = append(all, part.query)
			}
		})
	}
	return all
}

func (r *relation) each(visit func(*relation)) {
	visit(r)
	for _, child := range r.children() {
		child.each(visit)
	}
}

// has reports whether r or a relation below it passes a test.
func (r *relation) has(test func(*relation) bool) bool {
	return test(r) || slices.ContainsFunc(r.children(), func(child *relation) bool { return child.has(test) })
}

// leaves returns the inputs at and below r.
func (r *relation) leaves() (all []*relation) {
	r.each(func(part *relation) {
		if part.input != nil {
			all = append(all, part)
		}
	})
	return all
}

// correlated reports whether r reads a column of a query around it.
func (r *relation) correlated() bool {
	own := map[*attribute]bool{}
	r.each(func(part *relation) {
		for _, c := range part.columns {
			own[c] = true
		}
	})
	foreign := func(e *expr) bool { return e.column != nil && !own[e.column] }
	return r.has(func(part *relation) bool {
		return slices.ContainsFunc(part.expressions(), func(e *expr) bool { return e.has(foreign) })
	})
}

// position returns the place of a column among r's, or -1.
func (r *relation) position(c *attribute) int {
	if len(r.positions) != len(r.columns) {
		r.positions = make(map[*attribute]int, len(r.columns))
		for at, own := range r.columns {
			r.positions[own] = at
		}
	}
	at, found := r.positions[c]
	if !found {
		return -1
	}
	return at
}

func (r *relation) hasLimit() bool { return r.limit != nil || r.offset > 0 }

// orderOfLimit returns r's order if that decides which rows it has.
func (r *relation) orderOfLimit() []sortKey {
	if !r.hasLimit() {
		return nil
	}
	return r.order
}

func (r *relation) isUnion() bool { return strings.HasPrefix(r.setOp, "UNION") }

// comparesRows reports whether r looks at whole rows, to remove duplicates or to match them.
func (r *relation) comparesRows() bool { return r.distinct || r.setOp != "" && r.setOp != unionAll }

// isCrossProduct reports whether r pairs every row of one table with every row of another.
func (r *relation) isCrossProduct() (found bool) {
	r.from.each(func(j *join) { found = found || j.relation == nil && len(j.on)+len(r.where) == 0 && !r.grouped })
	return found
}

// label names a relation for the user.
func (r *relation) label() string {
	for r.view == "" && !r.grouped && len(r.where) == 0 && r.from != nil && r.from.relation != nil {
		r = r.from.relation
	}
	return cmp.Or(r.view, "a subquery")
}

// namesOf returns what errors and reject files call r's used columns.
func namesOf(r *relation) (names []string) {
	for _, c := range r.usedColumns() {
		names = append(names, nameOf(c.ref()))
	}
	return names
}

func (r *relation) usedColumns() []*attribute {
	return slices.DeleteFunc(slices.Clone(r.columns), func(c *attribute) bool { return !c.used })
}

func schemaOf(columns []*attribute) column.Schema {
	schema := make(column.Schema, len(columns))
	for i, c := range columns {
		schema[i] = c.Column
	}
	return schema
}

func (j *join) provides(c *attribute) bool {
	return slices.ContainsFunc(j.tables(), func(r *relation) bool { return r.position(c) >= 0 })
}
