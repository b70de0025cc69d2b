package query

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/vqload/vqload/adapters/sqlop"
	"github.com/vqload/vqload/worker/column"
)

// This file guards the operations that can fail on a value, so that the error names the
// user's expression and the value. A database's own error would speak of generated names.

// errorMode is what an expression does with a value that it fails on. In the
// zero mode, it fails with the user's expression and the value.
type errorMode uint8

const (
	// nativeError leaves the error to the database. It is for where a guard will fail first.
	nativeError errorMode = iota + 1
	// giveNull makes NULL of a failed conversion.
	giveNull
)

func (g exprGenerator) guarded(e *expr) string {
	switch {
	case isFallibleConversion(e):
		return g.conversion(e)
	case e.op == sqlop.Sum && g.WideSums && e.t.Kind == column.Long && maxWholeDigits(e.args[0]) > intType.WholeDigits():
		return g.guardedSum(e)
	case g.onError != nativeError && isStrict(e) && (g.HasTry || isLongArithmetic(e)):
		operands, mayFail := operandsOf(e)
		if mayFail && !e.has(isBarredFromTry) {
			return g.guardedArithmetic(e, operands)
		}
	}
	return g.unguarded(e)
}

// native writes an expression whose errors are left to the database.
func (g exprGenerator) native(e *expr) string {
	g.onError = nativeError
	return g.expr(e)
}

// messagePrefix names the column that an error is about.
func (g exprGenerator) messagePrefix() string {
	if g.result == "" {
		return ""
	}
	return "column " + g.result + ": "
}

func (g exprGenerator) conversion(e *expr) string {
	switch {
	case g.onError == nativeError && g.HasTry:
		// The optimizer may compute a repeated cast ahead of the CASE or the TRY that guards it.
		return g.tryConversion(e)
	case g.onError == nativeError, g.LacksStrictCast:
		return g.call(g.templateOf(e), e)
	case g.onError == giveNull:
		return g.tryConversion(e)
	}
	value := g.native(e.lastArg())
	message := g.message(g.Literal(g.messagePrefix()+`"`), g.excerpt(value), g.Literal(`" `+conversionError(e)+g.hint))
	raise := g.fragment(sqlop.Raise, e.t, message)
	return "COALESCE(" + g.tryConversion(e) + ", CASE WHEN " + value + " IS NOT NULL THEN " + raise + " END)"
}

// tryConversion writes a conversion that gives NULL where it would fail.
func (g exprGenerator) tryConversion(e *expr) string {
	template := g.templateOf(e)
	if template != "" && g.TryConversion != nil {
		return g.call(g.TryConversion(template, e.t), e)
	}
	return g.call(strings.ReplaceAll(template, "CAST(", "TRY_CAST("), e)
}

// conversionError says what is wrong with a value that a conversion fails on.
func conversionError(e *expr) string {
	from := e.lastArg().t
	switch {
	case e.op == sqlop.ParseDate:
		return fmt.Sprintf("does not match the pattern of %s", e.written)
	case e.op == sqlop.ParseDecimal:
		return fmt.Sprintf("is not a number that %s holds, in %s; CAST it to a precision and scale", e.t, e.written)
	case from.Kind == column.Text || from.Kind == column.Blob:
		return fmt.Sprintf("is not a valid %s, in %s", e.t, e.written)
	case e.t.Kind == column.Decimal && !e.written.isCast():
		const advice = "CAST it to more digits or, where 38 are too few, ROUND the numbers beside it to fewer places"
		return fmt.Sprintf("does not fit %s, in %s; %s", e.t, e.written, advice)
	}
	return fmt.Sprintf("does not fit %s, in %s", e.t, e.written)
}

// guardedArithmetic writes a strict computation so that an overflow names it and its operands.
func (g exprGenerator) guardedArithmetic(e *expr, operands []*expr) string {
	const mostShown = 5
	parts := []string{g.Literal(fmt.Sprintf("%s%s is out of range for %s", g.messagePrefix(), e.written, e.t))}
	for _, operand := range operands[:min(len(operands), mostShown)] {
		parts = append(parts, g.Literal(", with "+nameOf(operand)+" = "), g.excerpt(g.native(operand)))
	}
	message := g.message(parts...)
	if !g.HasTry {
		// The bound is just above 2^63, so that no rounding fails a value that fits.
		return g.failIf("ABS("+g.estimate(e)+") > 9.2233721e18", message, g.native(e), e.t)
	}
	// An operand that fails by itself does so in this test, with its own message.
	present := joinMapped(operands, " AND ", func(operand *expr) string { return g.expr(operand) + " IS NOT NULL" })
	present = cmp.Or(present, "TRUE")
	raise := g.fragment(sqlop.Raise, e.t, message)
	if e.has(isFallibleConversion) {
		// A failed conversion is NULL within TRY, which its operand may hide, so the test comes first.
		return fmt.Sprintf("CASE WHEN %s THEN COALESCE(TRY(%s), %s) END", present, g.native(e), raise)
	}
	return fmt.Sprintf("COALESCE(TRY(%s), CASE WHEN %s THEN %s END)", g.native(e), present, raise)
}

// estimate writes arithmetic on longs in floating point, where it cannot overflow.
func (g exprGenerator) estimate(e *expr) string {
	if isLongArithmetic(e) && isStrict(e) {
		return "(" + joinMapped(e.args, " "+e.op.Arithmetic()+" ", g.estimate) + ")"
	}
	return g.expr(apply(sqlop.Cast, doubleType, e))
}

// guardedSum shows a sum that a long cannot hold.
func (g exprGenerator) guardedSum(e *expr) string {
	wide := g.call("SUM($D$1)", e)
	message := g.message(g.Literal(fmt.Sprintf("%s is out of range for %s: ", e.written, e.t)), g.asText(wide))
	return g.failIf(fmt.Sprintf("%s NOT BETWEEN %d AND %d", wide, math.MinInt64, math.MaxInt64), message, g.unguarded(e), e.t)
}

// isBarredFromTry is true of what a database does not take within TRY.
func isBarredFromTry(e *expr) bool {
	return e.query != nil || e.aggregate || e.is(opMixed, sqlop.FitDecimal)
}

// The functions below tell from types alone which expressions can fail on a value.

// isFallibleConversion reports whether e gives its last argument a type that some values lack.
func isFallibleConversion(e *expr) bool {
	if e.op != sqlop.Cast {
		return e.is(sqlop.ParseDate, sqlop.ParseDecimal)
	}
	from, to := e.args[0].t, e.t
	switch {
	case from.WidensTo(to), to.Kind == column.Blob:
		return false
	case to.Kind == column.Text:
		return from.Kind == column.Blob
	case from.Kind == column.Text:
		return true
	case from.IsExact() && to.IsExact():
		return from.IsUnsized() || from.WholeDigits() >= to.WholeDigits()
	case to.IsInteger():
		return from.IsFloating()
	}
	return to.Kind == column.Decimal || from.Kind == column.Double && to.Kind == column.Float
}

// isStrict reports whether e is a computation that is NULL only where an argument is.
func isStrict(e *expr) bool {
	switch e.op {
	case sqlop.LongAdd, sqlop.LongSubtract, sqlop.LongMultiply, sqlop.DecimalAdd, sqlop.DecimalSubtract, sqlop.DecimalMultiply,
		sqlop.Negate, sqlop.Abs, sqlop.Ceil, sqlop.Floor, sqlop.Trunc, sqlop.Round, sqlop.Sqrt, sqlop.Ln, sqlop.Log:
		return true
	}
	return e.op == sqlop.Cast && !isFallibleConversion(e)
}

func isLongArithmetic(e *expr) bool { return e.t.Kind == column.Long && e.op.Arithmetic() != "" }

// mayBeOutOfRange is asked of strict computations.
func mayBeOutOfRange(e *expr) bool {
	switch e.t.Kind {
	case column.Long:
		return e.op != sqlop.Cast && maxWholeDigits(e) >= longType.WholeDigits()
	case column.Decimal:
		return e.op != sqlop.Cast && e.t.Precision == column.MaxPrecision
	}
	return e.is(sqlop.Sqrt, sqlop.Ln, sqlop.Log)
}

// maxWholeDigits bounds the whole digits of a number, by its type and its operands.
func maxWholeDigits(e *expr) int {
	switch {
	case e.op == opLiteral && e.t.IsInteger():
		return len(e.text)
	case !e.t.IsExact():
		return column.MaxPrecision
	case !isStrict(e) || e.t.Kind != column.Long:
		return e.t.WholeDigits()
	case e.op == sqlop.LongMultiply:
		return maxWholeDigits(e.args[0]) + maxWholeDigits(e.args[1])
	case len(e.args) == 2:
		return max(maxWholeDigits(e.args[0]), maxWholeDigits(e.args[1])) + 1
	case e.is(sqlop.Cast, sqlop.Negate, sqlop.Abs):
		return maxWholeDigits(e.args[0])
	}
	return maxWholeDigits(e.args[0]) + 1
}

// operandsOf returns the values that a strict computation works on, other than
// constants, and whether any step of it may fail.
func operandsOf(e *expr) (operands []*expr, mayFail bool) {
	var visit func(*expr)
	visit = func(part *expr) {
		if isStrict(part) {
			mayFail = mayFail || mayBeOutOfRange(part)
			for _, arg := range part.args {
				visit(arg)
			}
		} else if part.op != opLiteral {
			operands = append(operands, part)
		}
	}
	visit(e)
	return operands, mayFail
}
