package cache

import (
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

// Pattern spells the terms that can label an entry, in a fixed order. Those
// compare columns and constants, so they mean the same at any time. Leaving out
// the others makes the entry larger, never wrong.
func Pattern(conditions ...syntax.Expr) (pattern []string) {
	for _, condition := range conditions {
		for _, term := range syntax.Conjuncts(condition) {
			if plain := syntax.Plain(term, func(*syntax.ColumnRef) bool { return true }); plain != nil {
				pattern = append(pattern, plain.String())
			}
		}
	}
	slices.Sort(pattern)
	return slices.Compact(pattern)
}

// Covers reports whether the entry has every row that meets a pattern. With
// exact, only its own pattern counts.
func (e Entry) Covers(pattern []string, exact bool) bool {
	if exact {
		return slices.Equal(e.Conditions, pattern)
	}
	for _, held := range e.Conditions {
		if !slices.Contains(pattern, held) && !e.follows(held, pattern) {
			return false
		}
	}
	return true
}

// follows reports whether each bound of a term follows from one of a pattern's.
func (e Entry) follows(held string, pattern []string) bool {
	var given []bound
	for _, term := range pattern {
		given = append(given, boundsOf(term)...)
	}
	needed := boundsOf(held)
	for _, need := range needed {
		at := e.Columns.Index(need.column)
		if at < 0 || !slices.ContainsFunc(given, func(b bound) bool { return b.implies(need, e.Columns[at].Type.Kind) }) {
			return false
		}
	}
	return needed != nil
}

// bound is "column op value". With "=" it is any of several values.
type bound struct {
	column, op string
	values     []syntax.Expr
}

func boundsOf(term string) []bound {
	parsed, _ := syntax.ParseCondition(term)
	var operand syntax.Expr
	var bounds []bound
	switch e := parsed.(type) {
	case *syntax.Binary:
		if slices.Contains([]string{"=", "<", "<=", ">", ">="}, e.Op) {
			operand, bounds = e.Left, []bound{{op: e.Op, values: []syntax.Expr{e.Right}}}
		}
	case *syntax.In:
		operand, bounds = e.Operand, []bound{{op: "=", values: e.List}}
	case *syntax.Between:
		operand, bounds = e.Operand, []bound{{op: ">=", values: []syntax.Expr{e.Low}}, {op: "<=", values: []syntax.Expr{e.High}}}
	}
	col, ok := operand.(*syntax.ColumnRef)
	if !ok {
		return nil
	}
	for i := range bounds {
		bounds[i].column = string(col.Name)
	}
	return bounds
}

func (b bound) implies(other bound, kind column.Kind) bool {
	if b.column != other.column || b.op != "=" && b.op[0] != other.op[0] {
		return false
	}
	for _, value := range b.values {
		if !slices.ContainsFunc(other.values, func(limit syntax.Expr) bool {
			order, known := compare(value, limit, kind)
			switch {
			case !known:
				return false
			case order == 0:
				return other.op[len(other.op)-1] == '=' || b.op == other.op
			}
			return order < 0 && other.op[0] == '<' || order > 0 && other.op[0] == '>'
		}) {
			return false
		}
	}
	return true
}

// compare orders two constants where every database would agree: as exact
// numbers, or as dates.
func compare(a, b syntax.Expr, kind column.Kind) (order int, known bool) {
	if a.String() == b.String() {
		return 0, true
	}
	x, y := constant(a, kind), constant(b, kind)
	if x == nil || y == nil {
		return 0, false
	}
	return x.Cmp(y), true
}

func constant(e syntax.Expr, kind column.Kind) *big.Rat {
	if cast, ok := e.(*syntax.Cast); ok && kind == column.Date && !cast.VQL && strings.EqualFold(string(cast.Type), "date") {
		e = cast.Operand
	}
	literal, ok := e.(*syntax.Literal)
	if !ok {
		return nil
	}
	switch kind {
	case column.Int, column.Long, column.Decimal:
		// An exponent makes a floating-point number.
		if literal.Kind == syntax.Number && !strings.ContainsAny(literal.Value, "eE") {
			number, _ := new(big.Rat).SetString(literal.Value)
			return number
		}
	case column.Date:
		if day, err := time.Parse(time.DateOnly, literal.Value); err == nil {
			return big.NewRat(day.Unix(), 1)
		}
	}
	return nil
}
