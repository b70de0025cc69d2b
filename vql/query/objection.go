package query

import (
	"slices"
	"strings"

	"github.com/vqload/vqload/worker/column"
)

// objection says why a database that can spell an expression would give
// another answer, or none.
func (w *writer) objection(e *expr) string {
	if w.family == duckDB || e.op == opColumn || e.op == "IS NULL" && e.args[0].op == opColumn {
		return ""
	}
	takes := func(test func(column.Type) bool) bool {
		return slices.ContainsFunc(e.args, func(arg *expr) bool { return test(arg.t) })
	}
	isKind := func(kinds ...column.Kind) func(column.Type) bool {
		return func(t column.Type) bool { return slices.Contains(kinds, t.Kind) }
	}
	isComparison := e.compares() || e.op == opIn
	isRounding := slices.Contains([]string{"round", "round to", "ceil", "floor", "trunc", "sign"}, e.op)
	switch {
	case w.family == basic:
		isLogic := slices.Contains([]string{opAnd, opOr, "NOT"}, e.op) && !slices.ContainsFunc(e.args, func(arg *expr) bool { return len(arg.args) == 0 })
		if isLogic || e.op == opLiteral && isExact(e.t) || isComparison && len(e.args) < 1000 && !takes(func(t column.Type) bool { return !isExact(t) }) {
			return ""
		}
		return "anything but comparisons of exact numbers"
	case isRounding && takes(isFloating):
		return "rounding a float"
	case takes(isKind(column.TimestampTZ)) && !isComparison && !e.aggregate && e.op != "coalesce" && e.op != opCase:
		return "a function of a timestamptz"
	case w.family != postgreSQL && takes(isKind(column.Time, column.Blob)):
		return "a function of a time or a blob"
	case (e.op == "min" || e.op == "max") && takes(isKind(column.Boolean, column.Blob)):
		return "MIN or MAX of a " + e.t.String()
	case strings.HasSuffix(e.op, " of values") && e.t.Kind == column.Text && w.family.in(postgreSQL|mySQL):
		return collation
	case w.family == mySQL && e.aggregate && (e.distinct || e.op != "count") && takes(isKind(column.Text)):
		return collation
	case w.family.in(trino|spark) && strings.HasPrefix(e.op, "decimal ") && e.t.Precision == column.MaxPrecision && e.t.Scale > quotientScale:
		return "exact arithmetic on decimals this wide"
	case w.family.in(trino|spark) && isRounding && takes(isUnsized):
		return "rounding a decimal of no size"
	case w.family.in(trino|spark) && comparesWide(e):
		return "comparing decimals this wide"
	case w.family == trino && takes(isFloating) &&
		(e.op == opInQuery || e.op == "max of values" || e.op == opIn && slices.ContainsFunc(e.args[1:], func(arg *expr) bool { return arg.op != opLiteral })):
		return "floats that may be NaN"
	}
	return ""
}

const collation = "sorting or grouping text by its exact characters"

// comparesWide reports whether an expression compares numbers that may need over
// 38 digits together. Spark then gives up places, and DuckDB and Trino whole digits.
func comparesWide(e *expr) bool {
	var types []column.Type
	switch {
	case e.op == opInQuery:
		types = []column.Type{e.args[0].t, e.query.columns[0].Type}
	case e.compares(), e.op == opIn, e.op == "IS DISTINCT FROM":
		for _, arg := range e.args {
			types = append(types, arg.t)
		}
	}
	var whole, scale int
	for _, t := range types {
		if t.Kind == column.Long {
			// As Spark sizes it.
			t = column.DecimalType(20, 0)
		}
		if isExact(t) {
			whole, scale = max(whole, wholeDigits(t)), max(scale, decimalOf(t).Scale)
		}
	}
	return whole+scale > column.MaxPrecision || slices.ContainsFunc(types, isUnsized)
}
