package cache

import (
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

// patternOf returns the pattern of some conditions: the sorted text of their terms that
// compare columns with constants, and so mean the same at any time. Leaving out the
// other terms makes an entry larger, but never wrong.
func patternOf(conditions ...syntax.Expr) (pattern []string) {
	for _, condition := range conditions {
		for _, term := range syntax.Conjuncts(condition) {
			plain := syntax.Plain(term, func(*syntax.ColumnRef) bool { return true })
			if plain != nil {
				pattern = append(pattern, plain.String())
			}
		}
	}
	slices.Sort(pattern)
	return slices.Compact(pattern)
}

// queryOfPattern selects the rows of a view that meet a pattern.
func queryOfPattern(view catalog.Name, pattern []string) (*syntax.Query, error) {
	var terms []syntax.Expr
	for _, text := range pattern {
		term, err := syntax.ParseCondition(text)
		if err != nil {
			return nil, err
		}
		terms = append(terms, term)
	}
	query := syntax.SelectAll(view.InVQL())
	if len(terms) == 1 {
		query.First.Block.Where = terms[0]
	} else if len(terms) > 1 {
		query.First.Block.Where = &syntax.Logical{Op: "AND", Terms: terms}
	}
	return query, nil
}

// covers reports whether an entry has every row that meets a pattern. With
// exact, only its own pattern counts.
func covers(e Entry, pattern []string, exact bool) bool {
	if exact {
		return slices.Equal(e.Conditions, pattern)
	}
	for _, term := range e.Conditions {
		if !slices.Contains(pattern, term) && !isImplied(term, pattern, e.Columns) {
			return false
		}
	}
	return true
}

// isImplied reports whether each bound of a term follows from a bound of a pattern.
func isImplied(term string, pattern []string, columns column.Schema) bool {
	var given []bound
	for _, other := range pattern {
		given = append(given, boundsOf(other)...)
	}
	needed := boundsOf(term)
	for _, need := range needed {
		at := columns.Index(need.column)
		if at < 0 || !slices.ContainsFunc(given, func(b bound) bool { return b.implies(need, columns[at].Type.Kind) }) {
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

// boundsOf returns the bounds that a term sets on a column, or nil if it is of another form.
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
	ref, ok := operand.(*syntax.ColumnRef)
	if !ok {
		return nil
	}
	for i := range bounds {
		bounds[i].column = string(ref.Name)
	}
	return bounds
}

// implies reports whether every value that meets b also meets another bound.
func (b bound) implies(other bound, kind column.Kind) bool {
	// The first character of an operator is its direction.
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
				return strings.HasSuffix(other.op, "=") || b.op == other.op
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

// constant returns a literal as a number that orders it, or nil.
func constant(e syntax.Expr, kind column.Kind) *big.Rat {
	cast, isCast := e.(*syntax.Cast)
	if isCast && kind == column.Date && !cast.VQL && strings.EqualFold(string(cast.Type), "date") {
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
