package query

import (
	"github.com/vqload/vqload/adapters/sqlop"
	"github.com/vqload/vqload/worker/column"
)

// This file tells from types alone which expressions can fail on a value.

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
