package query

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/vqload/vqload/worker/column"
)

const (
	// quotientScale is the least scale of a quotient of decimals.
	quotientScale = 6
	// factorScale is the scale to which operands shrink, when their product or
	// quotient would otherwise have no room for whole digits.
	factorScale = 10
	// productScale is the largest scale of a product.
	productScale = 28
)

func arithmetic(op string, left, right *expr) (*expr, error) {
	switch {
	case left.t.Kind == column.Date && right.t.Kind == column.Date && op == "-":
		return apply("getdaysbetween", longType, right, left), nil
	case isMoment(left.t) || isMoment(right.t):
		return nil, errors.New("dates take functions such as ADDDAY and GETDAYSBETWEEN, not arithmetic")
	case left.t.Kind == column.Text && left.op != opLiteral, right.t.Kind == column.Text && right.op != opLiteral:
		return nil, fmt.Errorf("%s takes numbers; CAST the text, or join texts with ||", op)
	}
	args, err := arguments([]*expr{left, right}, "nn")
	if err != nil {
		return nil, err
	}
	left, right = args[0], args[1]
	switch {
	case isWhole(left.t) && isWhole(right.t):
		return apply("long "+op, longType, as(left, longType), as(right, longType)), nil
	case isFloating(left.t) || isFloating(right.t):
		return apply("double "+op, doubleType, as(left, doubleType), as(right, doubleType)), nil
	}
	return decimalArithmetic(op, asDecimal(left), asDecimal(right)), nil
}

func asDecimal(e *expr) *expr {
	if e.op == opLiteral && isWhole(e.t) {
		return literal(decimal(len(e.text), 0), e.text)
	}
	return as(e, decimalOf(e.t))
}

func decimalArithmetic(op string, a, b *expr) *expr {
	if op == "*" && a.t.Scale+b.t.Scale > productScale || op == "/" && b.t.Scale > factorScale {
		a, b = shrunk(a), shrunk(b)
	}
	whole, scale := max(wholeDigits(a.t), wholeDigits(b.t)), max(a.t.Scale, b.t.Scale)
	switch op {
	case "*":
		whole, scale = wholeDigits(a.t)+wholeDigits(b.t), a.t.Scale+b.t.Scale
	case "/":
		whole, scale = wholeDigits(a.t)+b.t.Scale, max(a.t.Scale, quotientScale)
	case "+", "-":
		whole++
	}
	return apply("decimal "+op, decimal(whole, scale), a, b)
}

// shrunk drops trailing zeros from a decimal, and fails on any other digit.
func shrunk(e *expr) *expr {
	if e.t.Scale <= factorScale {
		return e
	}
	return apply(opExactly, decimal(wholeDigits(e.t), factorScale), e)
}

// signed is an operation that may turn the least int into a long.
func signed(op string, operand *expr) (*expr, error) {
	args, err := arguments([]*expr{operand}, "n")
	if err != nil {
		return nil, err
	}
	operand = computable(args[0])
	return apply(op, operand.t, operand), nil
}

// computable returns a number as a long, a double or a sized decimal.
func computable(e *expr) *expr {
	switch {
	case isWhole(e.t):
		return as(e, longType)
	case isFloating(e.t):
		return as(e, doubleType)
	}
	return asDecimal(e)
}

// roundable is computable, but leaves a decimal of no size all its places.
func roundable(e *expr) *expr {
	if isUnsized(e.t) {
		return e
	}
	return computable(e)
}

// toWhole is CEIL, FLOOR or TRUNC, which give a long where that holds the result.
func toWhole(op string) func([]*expr) (*expr, error) {
	return func(args []*expr) (*expr, error) {
		switch e := roundable(args[0]); {
		case isWhole(e.t):
			return e, nil
		case e.t.Kind == column.Decimal && wholeDigits(e.t) > 18:
			return apply(op, decimal(wholeDigits(e.t)+1, 0), e), nil
		default:
			return apply(op, longType, e), nil
		}
	}
}

// round rounds half away from zero.
func round(args []*expr) (*expr, error) {
	if len(args) == 1 {
		return toWhole("round")(args)
	}
	places, err := strconv.Atoi(args[1].text)
	if err != nil || places < -18 || places > column.MaxPrecision {
		return nil, errors.New("the number of places must be a constant from -18 to 38")
	}
	switch e := roundable(args[0]); {
	case isFloating(e.t):
		return apply("round to", doubleType, e, args[1]), nil
	case places >= e.t.Scale && !isUnsized(e.t):
		return e, nil
	case isWhole(e.t):
		return apply("round to", longType, asDecimal(e), args[1]), nil
	case isUnsized(e.t):
		return apply("round to", decimal(column.MaxPrecision, max(places, 0)), e, args[1]), nil
	default:
		return apply("round to", decimal(wholeDigits(e.t)+1, max(places, 0)), e, args[1]), nil
	}
}

func countRows() *expr { return &expr{op: "count rows", t: longType, aggregate: true} }

// aggregate binds an aggregate function, and returns nil for any other.
func aggregate(name string, distinct bool, args []*expr) (_ *expr, err error) {
	switch {
	case !slices.Contains([]string{"count", "sum", "avg", "min", "max", "stdev", "stdevp", "var", "varp"}, name):
		return nil, nil
	case name == "count" && len(args) == 0:
		return countRows(), nil
	case len(args) > 1 && (name == "min" || name == "max"):
		return nil, nil
	case len(args) != 1:
		return nil, errors.New("it takes one argument")
	case args[0].has(isAggregate):
		return nil, errors.New("an aggregate cannot hold another; use a subquery")
	}
	of := func(op string, t column.Type, arg *expr) *expr {
		return &expr{op: op, t: t, args: []*expr{arg}, aggregate: true, distinct: distinct}
	}
	switch name {
	case "count":
		return of(name, longType, args[0]), nil
	case "min", "max":
		return of(name, args[0].t, args[0]), nil
	}
	args, err = arguments(args, "n")
	if err != nil {
		return nil, err
	}
	value := computable(args[0])
	sum, count := of("sum", value.t, value), of("count", longType, value)
	if value.t.Kind == column.Decimal || isWhole(value.t) && name == "avg" {
		value = asDecimal(value)
		sum = of("sum", column.DecimalType(column.MaxPrecision, value.t.Scale), value)
	}
	switch {
	case name == "sum":
		return sum, nil
	case name != "avg":
		return of(name, doubleType, as(args[0], doubleType)), nil
	case args[0].t.Kind == column.Decimal:
		return arithmetic("/", sum, count)
	}
	return arithmetic("/", as(sum, doubleType), count)
}
