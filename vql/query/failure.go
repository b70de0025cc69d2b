package query

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

// This file spells the operations that can fail on a value. A database's own
// error would speak of generated names, or leave out the value.

// wording is an expression as the user wrote it.
type wording struct {
	syntax.Expr
	text string
}

func (w *wording) String() string {
	if w == nil {
		return "the query"
	}
	if w.text == "" {
		w.text = fmt.Sprintf("%.200s", w.Expr)
	}
	return w.text
}

// word gives a wording to the operations that were made for it.
func (e *expr) word(as *wording) {
	if e.wording == nil && len(e.args) > 0 {
		e.wording = as
		for _, arg := range e.args {
			arg.word(as)
		}
	}
}

// isConversion reports whether e gives its last argument a type that some values lack.
func isConversion(e *expr) bool {
	if e.op != opCast {
		return e.op == opParseDate || e.op == opExactly && e.args[0].t.Kind != column.Decimal
	}
	switch from, to := e.args[0].t, e.t; {
	case widens(from, to), to.Kind == column.Blob:
		return false
	case to.Kind == column.Text:
		return from.Kind == column.Blob
	case from.Kind == column.Text:
		return true
	case isExact(from) && to.Kind == column.Decimal:
		return isUnsized(from) || wholeDigits(from) >= wholeDigits(to)
	case isWhole(to):
		return isFloating(from) || isUnsized(from) || isExact(from) && wholeDigits(from) >= wholeDigits(to)
	default:
		return to.Kind == column.Decimal || from.Kind == column.Double && to.Kind == column.Float
	}
}

func (e *expr) operand() *expr { return e.args[len(e.args)-1] }

// complaint says what is wrong with a value that a conversion fails on.
func complaint(e *expr) string {
	isWritten := false
	if e.wording != nil {
		_, isWritten = e.wording.Expr.(*syntax.Cast)
	}
	switch from := e.operand().t; {
	case e.op == opParseDate:
		return fmt.Sprintf("does not match the pattern of %s", e.wording)
	case e.op == opExactly:
		return fmt.Sprintf("is not a number that %s holds, in %s; CAST it to a precision and scale", e.t, e.wording)
	case from.Kind == column.Text || from.Kind == column.Blob:
		return fmt.Sprintf("is not a valid %s, in %s", e.t, e.wording)
	case e.t.Kind == column.Decimal && !isWritten:
		const advice = "CAST it to more digits or, where 38 are too few, ROUND the numbers beside it to fewer places"
		return fmt.Sprintf("does not fit %s, in %s; %s", e.t, e.wording, advice)
	}
	return fmt.Sprintf("does not fit %s, in %s", e.t, e.wording)
}

// attempt spells a conversion that gives NULL where it would fail.
func (w *writer) attempt(e *expr) string {
	template := w.template(e)
	switch {
	case template == "":
	case w.family != postgreSQL:
		template = strings.NewReplacer("CAST(", "TRY_CAST(", "STRPTIME(", "TRY_STRPTIME(", "DECODE($1)", "TRY(DECODE($1))").Replace(template)
	case isWhole(e.t):
		template = "CASE WHEN $1 BETWEEN -2147483648 AND 2147483647 THEN " + template + " END"
	default:
		template = fmt.Sprintf("CASE WHEN ABS(ROUND($1, $S)) < 1e%d OR CAST($1 AS NUMERIC) = 'NaN' THEN %s END", wholeDigits(e.t), template)
	}
	return w.fill(template, e)
}

func (w *writer) conversion(e *expr) string {
	switch {
	case w.failing == natively && w.family == duckDB:
		// DuckDB computes a repeated cast ahead of the CASE or the TRY that guards it.
		return w.attempt(e)
	case w.failing == natively || w.family == mySQL:
		// MySQL is given no conversion that can fail.
		return w.fill(w.template(e), e)
	case w.failing == toNull:
		return w.attempt(e)
	}
	value := w.with(natively, e.operand())
	message := w.joined(w.Literal(w.place()+`"`), w.excerpt(value), w.Literal(`" `+complaint(e)+w.remedy))
	return "COALESCE(" + w.attempt(e) + ", CASE WHEN " + value + " IS NOT NULL THEN " + w.raise(message, e.t) + " END)"
}

// with spells e with another way of failing.
func (w *writer) with(mode failing, e *expr) string {
	defer func(outer failing) { w.failing = outer }(w.failing)
	w.failing = mode
	return w.expr(e)
}

func (w *writer) place() string {
	if w.result == "" {
		return ""
	}
	return "column " + w.result + ": "
}

func (w *writer) asText(sql string) string {
	if w.family == mySQL {
		return "CAST(" + sql + " AS CHAR)"
	}
	return "CAST(" + sql + " AS " + w.typeName(textType) + ")"
}

func (w *writer) joined(texts ...string) string {
	if w.family == mySQL {
		return "CONCAT(" + strings.Join(texts, ", ") + ")"
	}
	return strings.Join(texts, " || ")
}

func (w *writer) excerpt(sql string) string { return "SUBSTR(" + w.asText(sql) + ", 1, 80)" }

// raise is an expression of a type that fails with a message.
func (w *writer) raise(message string, t column.Type) string {
	// PostgreSQL can fail with a text of the query's own only by misreading it.
	function := map[family]string{duckDB: "error", trino: "fail", spark: "raise_error"}[w.family]
	return "CAST(" + function + "(" + message + ") AS " + w.typeName(t) + ")"
}

// failIf spells a value that would fail where a test holds, so that it does with a message.
func (w *writer) failIf(test, message, value string, t column.Type) string {
	if w.family == mySQL {
		// Only this function quotes what it misreads. MariaDB lacks it, skips the comment, and fails on the value.
		return "CASE WHEN " + test + " AND LENGTH(/*!80000 UUID_TO_BIN */(" + message + ")) = 0 THEN NULL ELSE " + value + " END"
	}
	return "CASE WHEN " + test + " THEN " + w.raise(message, t) + " ELSE " + value + " END"
}

// isStrict reports whether e is a computation that is NULL only where an argument is.
func isStrict(e *expr) bool {
	family, op, _ := strings.Cut(e.op, " ")
	if family == "long" || family == "decimal" {
		return op == "+" || op == "-" || op == "*"
	}
	return e.op == opCast && !isConversion(e) ||
		slices.Contains([]string{"negate", "abs", "ceil", "floor", "trunc", "round", "sqrt", "ln", "log"}, e.op)
}

// mayBeOutOfRange is asked of strict computations.
func mayBeOutOfRange(e *expr) bool {
	switch e.t.Kind {
	case column.Long:
		return e.op != opCast && digitsOf(e) >= wholeDigits(longType)
	case column.Decimal:
		return e.op != opCast && e.t.Precision == column.MaxPrecision
	}
	return e.op == "sqrt" || e.op == "ln" || e.op == "log"
}

// digitsOf bounds the whole digits of a number, by its type and its operands.
func digitsOf(e *expr) int {
	switch {
	case e.op == opLiteral && isWhole(e.t):
		return len(e.text)
	case !isExact(e.t):
		return column.MaxPrecision
	case !isStrict(e) || e.t.Kind != column.Long:
		return wholeDigits(e.t)
	case e.op == "long *":
		return digitsOf(e.args[0]) + digitsOf(e.args[1])
	case len(e.args) == 2:
		return max(digitsOf(e.args[0]), digitsOf(e.args[1])) + 1
	case e.op == opCast || e.op == "negate" || e.op == "abs":
		return digitsOf(e.args[0])
	}
	return digitsOf(e.args[0]) + 1
}

// termsOf returns what a strict computation works on, and whether any step of it may fail.
func termsOf(e *expr) (terms []*expr, mayFail bool) {
	var visit func(*expr)
	visit = func(part *expr) {
		if !isStrict(part) {
			if part.op != opLiteral {
				terms = append(terms, part)
			}
			return
		}
		mayFail = mayFail || mayBeOutOfRange(part)
		for _, arg := range part.args {
			visit(arg)
		}
	}
	visit(e)
	return terms, mayFail
}

// isUntriable is true of what DuckDB does not take within TRY.
func isUntriable(e *expr) bool {
	return e.query != nil || e.aggregate || e.op == opMixed || e.op == opExactly && !isConversion(e)
}

// checked spells a strict computation so that the database names it when it fails.
// It returns nothing for one that needs no check, or can have none.
func (w *writer) checked(e *expr) string {
	canCheck := w.family == duckDB || w.family.in(capable) && strings.HasPrefix(e.op, "long ")
	if !canCheck || w.failing == natively || !isStrict(e) {
		return ""
	}
	terms, mayFail := termsOf(e)
	if !mayFail || e.has(isUntriable) {
		return ""
	}
	const mostShown = 5
	parts := []string{w.Literal(fmt.Sprintf("%s%s is out of range for %s", w.place(), e.wording, e.t))}
	for _, term := range terms[:min(len(terms), mostShown)] {
		parts = append(parts, w.Literal(", with "+nameOf(term)+" = "), w.excerpt(w.with(natively, term)))
	}
	message := w.joined(parts...)
	if w.family != duckDB {
		// The bound is just above 2^63, so that no rounding fails a value that fits.
		return w.failIf("ABS("+w.estimate(e)+") > 9.2233721e18", message, w.with(natively, e), e.t)
	}
	// A term that fails by itself does so in this test, with its own message.
	present := w.list(terms, " AND ", func(term *expr) string { return w.expr(term) + " IS NOT NULL" })
	present, tried := cmp.Or(present, "TRUE"), w.with(natively, e)
	if e.has(isConversion) {
		// A failed conversion is NULL within TRY, which its term may hide, so the test comes first.
		return fmt.Sprintf("CASE WHEN %s THEN COALESCE(TRY(%s), %s) END", present, tried, w.raise(message, e.t))
	}
	return fmt.Sprintf("COALESCE(TRY(%s), CASE WHEN %s THEN %s END)", tried, present, w.raise(message, e.t))
}

// estimate spells arithmetic on whole numbers in floating point, for a database that has no TRY.
func (w *writer) estimate(e *expr) string {
	if op, isWhole := strings.CutPrefix(e.op, "long "); isWhole && isStrict(e) {
		return "(" + w.list(e.args, " "+op+" ", w.estimate) + ")"
	}
	return w.expr(apply(opCast, doubleType, e))
}

func nameOf(e *expr) string {
	switch {
	case e.column == nil:
		return e.wording.String()
	case e.column.Name == "" && e.column.value != nil:
		return nameOf(e.column.value)
	}
	return cmp.Or(e.column.label, e.column.Name, "a value")
}

// namesOf returns what errors and reject files call r's used columns.
func namesOf(r *relation) (names []string) {
	for _, c := range r.usedColumns() {
		names = append(names, nameOf(c.ref()))
	}
	return names
}

// checkedSum names a sum of whole numbers, in a database that adds them up in a wider type.
func (w *writer) checkedSum(e *expr) string {
	wide := w.fill("SUM($D$1)", e)
	message := w.joined(w.Literal(fmt.Sprintf("%s is out of range for %s: ", e.wording, e.t)), w.asText(wide))
	return w.failIf(fmt.Sprintf("%s NOT BETWEEN %d AND %d", wide, math.MinInt64, math.MaxInt64), message, w.fill(w.template(e), e), e.t)
}
