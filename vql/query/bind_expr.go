package query

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/vqload/vqload/adapters/sqlop"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

// maxOperations stops expressions that double at each level, such as nested NULLIFs.
const maxOperations = 1_000_000

// exprBinder binds expressions in a scope.
type exprBinder struct{ *scope }

// locatedError is an error that already shows its expression.
type locatedError struct{ error }

func (e locatedError) Unwrap() error { return e.error }

func (s exprBinder) expr(ctx context.Context, e syntax.Expr) (*expr, error) {
	if ctx.Err() != nil {
		return nil, locatedError{context.Cause(ctx)}
	}
	bound, err := s.bindExpr(ctx, e)
	if err == nil && bound.budgetLeft(maxOperations) < 0 {
		err = errors.New("the expression is too large once it is written out")
	}
	if err == nil {
		bound, err = s.localize(e, bound)
	}
	if err == nil {
		bound.setWritten(&writtenExpr{Expr: e})
		return bound, nil
	}
	if _, located := errors.AsType[locatedError](err); located {
		return nil, err
	}
	if _, isName := e.(*syntax.ColumnRef); !isName {
		err = fmt.Errorf("in %.200s: %w", e, err)
	}
	return nil, locatedError{err}
}

func (s exprBinder) exprs(ctx context.Context, list ...syntax.Expr) (_ []*expr, err error) {
	bound := make([]*expr, len(list))
	for i, e := range list {
		bound[i], err = s.expr(ctx, e)
		if err != nil {
			return nil, err
		}
	}
	return bound, nil
}

// with binds operands, and builds an expression from them.
func (s exprBinder) with(ctx context.Context, build func([]*expr) (*expr, error), operands ...syntax.Expr) (*expr, error) {
	args, err := s.exprs(ctx, operands...)
	if err != nil {
		return nil, err
	}
	return build(args)
}

func (s exprBinder) condition(ctx context.Context, e syntax.Expr) (*expr, error) {
	bound, err := s.expr(ctx, e)
	if err != nil {
		return nil, err
	}
	if bound.t.Kind != 0 && bound.t.Kind != column.Boolean {
		return nil, fmt.Errorf("%s is %s, not a condition; compare it with something", e, bound.t)
	}
	return convert(bound, booleanType)
}

func (s exprBinder) conditions(ctx context.Context, clause string, list []syntax.Expr) (all []*expr, _ error) {
	for _, e := range list {
		bound, err := s.condition(ctx, e)
		if err != nil {
			return nil, err
		}
		if bound.has(isAggregate) {
			return nil, fmt.Errorf("%s cannot hold an aggregate; put %s in HAVING", clause, e)
		}
		all = append(all, bound.conjuncts()...)
	}
	return all, nil
}

func (s exprBinder) bindExpr(ctx context.Context, e syntax.Expr) (*expr, error) {
	switch e := e.(type) {
	case *syntax.Literal:
		return constant(e)
	case *syntax.ColumnRef:
		return s.lookUp(e)
	case *syntax.Unary:
		return s.unary(ctx, e)
	case *syntax.Binary:
		return s.with(ctx, func(args []*expr) (*expr, error) { return binary(e.Op, args[0], args[1]) }, e.Left, e.Right)
	case *syntax.Logical:
		all := apply(sqlop.Op(e.Op), booleanType)
		for _, term := range e.Terms {
			bound, err := s.condition(ctx, term)
			if err != nil {
				return nil, err
			}
			all.args = append(all.args, bound)
		}
		return all, nil
	case *syntax.Between:
		return s.with(ctx, between, e.Operand, e.Low, e.High)
	case *syntax.In:
		return s.in(ctx, e)
	case *syntax.Like:
		return s.with(ctx, func(args []*expr) (*expr, error) { return like(args, e.Escape) }, e.Operand, e.Pattern)
	case *syntax.Case:
		return s.caseExpr(ctx, e)
	case *syntax.Cast:
		return s.with(ctx, func(args []*expr) (*expr, error) { return explicitCast(args[0], e) }, e.Operand)
	case *syntax.Call:
		return s.with(ctx, func(args []*expr) (*expr, error) { return s.call(e, args) }, e.Args...)
	case *syntax.Subquery:
		return s.subquery(ctx, e)
	}
	return nil, errors.New("vqload does not support this expression")
}

func (s exprBinder) unary(ctx context.Context, e *syntax.Unary) (*expr, error) {
	bind := s.condition
	if e.Op == "-" || e.Op == "IS NULL" {
		bind = s.expr
	}
	operand, err := bind(ctx, e.Operand)
	switch {
	case err != nil:
		return nil, err
	case e.Op == "-":
		return signed(sqlop.Negate, operand)
	}
	return apply(sqlop.Op(e.Op), booleanType, operand), nil
}

func binary(op string, left, right *expr) (*expr, error) {
	switch op {
	case "||":
		return concat([]*expr{left, right})
	case "+", "-", "*", "/", "%":
		return arithmetic(op, left, right)
	}
	return compare(sqlop.Op(op), left, right)
}

func compare(op sqlop.Op, left, right *expr) (*expr, error) {
	args, err := comparands(left, right)
	return apply(op, booleanType, args...), err
}

func between(args []*expr) (*expr, error) {
	low, err := compare(sqlop.GreaterOrEqual, args[0], args[1])
	if err != nil {
		return nil, err
	}
	high, err := compare(sqlop.LessOrEqual, args[0], args[2])
	return apply(opAnd, booleanType, low, high), err
}

func (s exprBinder) in(ctx context.Context, e *syntax.In) (*expr, error) {
	args, err := s.exprs(ctx, append([]syntax.Expr{e.Operand}, e.List...)...)
	if err != nil {
		return nil, err
	}
	if e.Query == nil {
		args, err = comparands(args...)
		return apply(opIn, booleanType, args...), err
	}
	r, err := s.oneColumn(ctx, e.Query)
	if err != nil {
		return nil, err
	}
	r = s.over(r, r.columns)
	sought := r.columns[0]
	args, err = comparands(args[0], sought.value)
	if err != nil {
		return nil, err
	}
	sought.value, sought.Type = args[1], args[1].t
	return &expr{op: opInQuery, t: booleanType, args: args[:1], query: r}, nil
}

func (s exprBinder) oneColumn(ctx context.Context, q *syntax.Query) (*relation, error) {
	r, err := s.table(ctx, q)
	if err == nil && len(r.columns) != 1 {
		err = fmt.Errorf("the subquery must have one column, not %d", len(r.columns))
	}
	return r, err
}

func (s exprBinder) subquery(ctx context.Context, e *syntax.Subquery) (*expr, error) {
	if e.Exists {
		r, err := s.table(ctx, e.Query)
		return &expr{op: opExists, t: booleanType, query: r}, err
	}
	r, err := s.oneColumn(ctx, e.Query)
	if err != nil {
		return nil, err
	}
	return &expr{op: opScalar, t: r.columns[0].Type, query: r}, nil
}

// likeEscape is VQL's escape character in patterns.
const likeEscape = '$'

func like(args []*expr, given syntax.Expr) (*expr, error) {
	escape := likeEscape
	if given != nil {
		text, ok := given.(*syntax.Literal)
		if !ok || text.Kind != syntax.String || utf8.RuneCountInString(text.Value) != 1 {
			return nil, errors.New("ESCAPE takes one character in quotes")
		}
		escape, _ = utf8.DecodeRuneInString(text.Value)
	}
	args, err := arguments(args, "tt")
	if err != nil {
		return nil, err
	}
	if args[1].op != opLiteral {
		return apply(sqlop.LikeComputed, booleanType, args[0], args[1], literal(textType, string(escape))), nil
	}
	return apply(sqlop.Like, booleanType, args[0], literal(textType, likePattern(args[1].text, escape))), nil
}

// likePattern rewrites a pattern with "!" before just the characters that need
// it, which every database reads alike. An escape before anything else is itself.
func likePattern(pattern string, escape rune) string {
	var out strings.Builder
	runes := []rune(pattern)
	for i := 0; i < len(runes); i++ {
		escaped := runes[i] == escape && i+1 < len(runes) && slices.Contains([]rune{'%', '_', escape}, runes[i+1])
		if escaped {
			i++
		}
		r := runes[i]
		if r == '!' || escaped && (r == '%' || r == '_') {
			out.WriteByte('!')
		}
		out.WriteRune(r)
	}
	return out.String()
}

func (s exprBinder) caseExpr(ctx context.Context, e *syntax.Case) (*expr, error) {
	var tests []*expr
	var outcomes []syntax.Expr
	for _, when := range e.Whens {
		test := when.When
		if e.Operand != nil {
			test = &syntax.Binary{Op: "=", Left: e.Operand, Right: test}
		}
		bound, err := s.condition(ctx, test)
		if err != nil {
			return nil, err
		}
		tests, outcomes = append(tests, bound), append(outcomes, when.Then)
	}
	outcomes = append(outcomes, e.Else)
	if e.Else == nil {
		outcomes[len(tests)] = &syntax.Literal{}
	}
	return s.with(ctx, func(values []*expr) (*expr, error) { return newCase(tests, values) }, outcomes...)
}

// newCase makes a CASE. The last of the values is that of ELSE.
func newCase(tests, values []*expr) (*expr, error) {
	values, t, err := unify(values...)
	if err != nil {
		return nil, err
	}
	return apply(opCase, t, slices.Concat(tests, values)...), nil
}
