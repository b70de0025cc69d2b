package query

import (
	"slices"
	"strconv"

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

func (c *attribute) sql() string { return "c" + strconv.Itoa(c.id) }

func (c *attribute) ref() *expr { return &expr{op: opColumn, t: c.Type, column: c} }

// relation is an input, a set operation, or else a SELECT.
type relation struct {
	columns []*attribute
	// positions indexes the columns, which may be added to but are not moved once it is made.
	positions map[*attribute]int
	// view names the view that this is the whole of, if any.
	view  string
	moves MovementPlan

	input *input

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
	// asked is the conditions that the catalog was told of.
	asked string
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

type sortKey struct {
	column                 *attribute
	descending, nullsFirst bool
}

// The operations that are not spelled by a template.
const (
	opColumn  = "column"
	opLiteral = "literal"
	opNull    = "null"
	opCast    = "cast"
	opCase    = "case"
	opIn      = "in"
	opInQuery = "in query"
	opExists  = "exists"
	opScalar  = "subquery"
	opAnd     = "AND"
	opOr      = "OR"
)

// opParseDate reads text by a pattern, which is its first argument.
const opParseDate = "parse date"

// opExactly makes a decimal of a size from a decimal or from text. It fails
// where a cast would round.
const opExactly = "exactly"

// opMixed is a decimal of no size that stands in one column with others. Only
// PostgreSQL has a type for that; elsewhere each is stored with a size of its own.
const opMixed = "mixed"

// expr is a typed expression. Only a bare NULL has no Kind.
type expr struct {
	op   string
	t    column.Type
	args []*expr
	// text is a literal's value, as a column.Printer writes it.
	text                string
	column              *attribute
	query               *relation
	aggregate, distinct bool
	// wording is for errors. Columns, constants and some implicit casts have none.
	wording *wording
}

func apply(op string, t column.Type, args ...*expr) *expr { return &expr{op: op, t: t, args: args} }

func literal(t column.Type, text string) *expr { return &expr{op: opLiteral, t: t, text: text} }

func integer(n int) *expr { return literal(intType, strconv.Itoa(n)) }

// has reports whether e or a part of it, outside subqueries, passes a test.
func (e *expr) has(test func(*expr) bool) bool {
	return test(e) || slices.ContainsFunc(e.args, func(arg *expr) bool { return arg.has(test) })
}

func (e *expr) each(visit func(*expr)) {
	visit(e)
	for _, arg := range e.args {
		arg.each(visit)
	}
}

// room returns what is left of a budget of operations after e's. It stops
// counting below zero.
func (e *expr) room(budget int) int {
	budget--
	for i := 0; i < len(e.args) && budget >= 0; i++ {
		budget = e.args[i].room(budget)
	}
	return budget
}

func (e *expr) equal(other *expr) bool {
	return e.op == other.op && e.t == other.t && e.text == other.text && e.column == other.column && e.query == other.query &&
		e.distinct == other.distinct && slices.EqualFunc(e.args, other.args, (*expr).equal)
}

// rewrite copies e, with the parts for which replace gives another.
func (e *expr) rewrite(replace func(*expr) *expr) *expr {
	if other := replace(e); other != nil {
		return other
	}
	copied := *e
	copied.args = make([]*expr, len(e.args))
	for i, arg := range e.args {
		copied.args[i] = arg.rewrite(replace)
	}
	return &copied
}

func (e *expr) compares() bool {
	return slices.Contains([]string{"=", "<>", "<", "<=", ">", ">="}, e.op)
}

// equalities returns the comparisons that an IN list stands for.
func (e *expr) equalities() (all []*expr) {
	for _, value := range e.args[1:] {
		all = append(all, apply("=", booleanType, e.args[0], value))
	}
	return all
}

func isAggregate(e *expr) bool { return e.aggregate }

func (e *expr) conjuncts() []*expr {
	if e.op != opAnd {
		return []*expr{e}
	}
	var all []*expr
	for _, arg := range e.args {
		all = append(all, arg.conjuncts()...)
	}
	return all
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
	own, found := map[*attribute]bool{}, false
	r.each(func(part *relation) {
		for _, c := range part.columns {
			own[c] = true
		}
	})
	foreign := func(e *expr) bool { return e.column != nil && !own[e.column] }
	r.each(func(part *relation) {
		found = found || slices.ContainsFunc(part.expressions(), func(e *expr) bool { return e.has(foreign) })
	})
	return found
}

// position returns the place of a column among r's, or -1.
func (r *relation) position(c *attribute) int {
	if len(r.positions) != len(r.columns) {
		r.positions = make(map[*attribute]int, len(r.columns))
		for at, own := range r.columns {
			r.positions[own] = at
		}
	}
	if at, found := r.positions[c]; found {
		return at
	}
	return -1
}

func (r *relation) isCut() bool { return r.limit != nil || r.offset > 0 }

func (r *relation) usedColumns() []*attribute {
	return slices.DeleteFunc(slices.Clone(r.columns), func(c *attribute) bool { return !c.used })
}
