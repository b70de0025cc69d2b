package query

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/adapters/sqlop"
	"github.com/vqload/vqload/worker/column"
)

// rejectTracker lets a query report a failed conversion as a bad row. The value
// becomes NULL, and an error column beside it says which conversion failed on
// what. That is done only for columns that decide nothing about other rows.
// The zero value tracks no column.
type rejectTracker struct {
	// output has the columns that reach the result, and deciding those that a
	// condition, a group or a LIMIT depends on.
	output, deciding map[*attribute]bool
	// tracked has the columns whose failures are bad rows.
	tracked map[*attribute]bool
	// setAside says that the statement tolerates bad rows. If it does not, there are
	// no error columns, and the first failure ends the query with the hint.
	setAside bool
	hint     string
	// reasons has the error of each conversion, by its number.
	reasons []string
}

func (c *attribute) errorAlias() string { return "vqload_fault_" + strconv.Itoa(c.id) }

// trackRejects finds the columns at and below r whose failures belong to one of r's rows.
func trackRejects(r *relation, stored map[*relation]*table) *rejectTracker {
	t := &rejectTracker{output: map[*attribute]bool{}, deciding: map[*attribute]bool{}, tracked: map[*attribute]bool{}}
	// A constant that fails is the statement's mistake, not a row's.
	isConstant := r.from == nil && r.setOp == ""
	for _, c := range r.usedColumns() {
		t.output[c] = !isConstant
	}
	t.visit(r, stored)
	return t
}

func (t *rejectTracker) isOnlyOutput(c *attribute) bool { return t.output[c] && !t.deciding[c] }

func (t *rejectTracker) visit(r *relation, stored map[*relation]*table) {
	if stored[r] != nil || r.input != nil || r.grouped || r.setOp != "" && !r.isUnion() {
		return
	}
	for _, term := range r.terms {
		for i, c := range r.columns {
			t.output[term.columns[i]] = t.isOnlyOutput(c)
		}
		t.visit(term, stored)
		for i, c := range r.columns {
			t.tracked[c] = t.tracked[c] || t.tracked[term.columns[i]]
		}
	}
	if r.setOp != "" {
		return
	}
	for _, condition := range r.conditions() {
		t.mark(condition, t.deciding)
	}
	for _, key := range r.orderOfLimit() {
		t.deciding[key.column] = true
	}
	for _, c := range r.usedColumns() {
		if t.isOnlyOutput(c) {
			t.mark(c.value, t.output)
		} else {
			t.mark(c.value, t.deciding)
		}
	}
	for _, below := range r.from.tables() {
		t.visit(below, stored)
	}
	for _, c := range r.usedColumns() {
		t.tracked[c] = t.isOnlyOutput(c) && c.value.has(func(e *expr) bool { return isFallibleConversion(e) || t.tracked[e.column] })
	}
}

// mark adds the columns that e reads to a set. Those that a subquery reads are deciding.
func (t *rejectTracker) mark(e *expr, set map[*attribute]bool) {
	e.each(func(part *expr) {
		if part.column != nil {
			set[part.column] = true
		}
		if part.query != nil {
			part.query.each(func(r *relation) {
				for _, inner := range r.expressions() {
					for _, read := range inner.references() {
						t.deciding[read.column] = true
					}
				}
			})
		}
	})
}

func (t *rejectTracker) trackedOf(r *relation) []*attribute {
	return slices.DeleteFunc(r.usedColumns(), func(c *attribute) bool { return !t.tracked[c] })
}

// alignTerms gives both sides of a union the same error columns.
func (t *rejectTracker) alignTerms(r *relation) {
	for i, c := range r.columns {
		if t.tracked[c] {
			t.tracked[r.terms[0].columns[i]], t.tracked[r.terms[1].columns[i]] = true, true
		}
	}
}

// errorColumns continues r's select list.
func (t *rejectTracker) errorColumns(g *generator, r *relation, name naming) string {
	if !t.setAside {
		return ""
	}
	return joinMapped(t.trackedOf(r), "", func(c *attribute) string {
		exprs := exprGenerator{generator: g, onError: giveNull, result: cmp.Or(c.label, c.Name)}
		return ", " + cmp.Or(t.firstError(exprs, c.value), g.asText("NULL")) + " AS " + name(c)
	})
}

// firstError writes the first failure in e as "number:value", or returns nothing
// when there can be none. What SQL would not evaluate cannot fail.
func (t *rejectTracker) firstError(g exprGenerator, e *expr) string {
	if t.tracked[e.column] {
		return e.column.errorAlias()
	}
	inner := make([]string, len(e.args))
	for i, arg := range e.args {
		inner[i] = t.firstError(g, arg)
	}
	if isFallibleConversion(e) {
		number := g.Literal(fmt.Sprint(len(t.reasons), ":"))
		t.reasons = append(t.reasons, conversionError(e))
		inner = append(inner, "CASE WHEN "+g.expr(e)+" IS NULL THEN "+number+" || "+g.asText(g.expr(e.lastArg()))+" END")
	}
	found := slices.DeleteFunc(slices.Clone(inner), func(sql string) bool { return sql == "" })
	switch {
	case len(found) == 0:
		return ""
	case e.is(opCase, sqlop.Coalesce, opAnd, opOr):
		return shortCircuitError(g, e, inner)
	case len(found) == 1:
		return found[0]
	}
	return "COALESCE(" + strings.Join(found, ", ") + ")"
}

// shortCircuitError looks at the errors of e's arguments only until one argument decides the result.
func shortCircuitError(g exprGenerator, e *expr, argErrors []string) string {
	tests, outcomes := e.args, make([]string, len(e.args)+1)
	if e.op == opCase {
		tests, outcomes = e.args[:len(e.args)/2], argErrors[len(e.args)/2:]
	}
	decides := map[sqlop.Op]string{opCase: "%s", opOr: "%s", opAnd: "NOT %s", sqlop.Coalesce: "%s IS NOT NULL"}[e.op]
	noError := g.asText("NULL")
	var sql strings.Builder
	for i, test := range tests {
		if argErrors[i] != "" {
			fmt.Fprintf(&sql, " WHEN %s IS NOT NULL THEN %[1]s", argErrors[i])
		}
		fmt.Fprintf(&sql, " WHEN %s THEN %s", fmt.Sprintf(decides, g.expr(test)), cmp.Or(outcomes[i], noError))
	}
	return "CASE" + sql.String() + " ELSE " + cmp.Or(outcomes[len(tests)], noError) + " END"
}

// parseError reads a value of an error column.
func (t *rejectTracker) parseError(text string, row int, name string) column.Fault {
	number, value, _ := strings.Cut(text, ":")
	at, _ := strconv.Atoi(number)
	fault := column.Fault{Row: row, Column: name, Value: value, Reason: t.reasons[at]}
	if value == "" {
		fault.Reason = "empty text " + fault.Reason
	}
	return fault
}
