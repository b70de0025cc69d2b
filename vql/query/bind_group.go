package query

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/vqload/vqload/adapters/sqlop"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

// group splits a SELECT that aggregates in two: the groups, and what r
// computes from them. HAVING becomes r's WHERE.
func (s *scope) group(ctx context.Context, r *relation, block *syntax.Block, shown []*attribute) error {
	aggregates := slices.ContainsFunc(r.columns, func(c *attribute) bool { return c.value.has(isAggregate) })
	if len(block.GroupBy) == 0 && block.Having == nil && !aggregates {
		return nil
	}
	groups := &relation{from: r.from, where: r.where, grouped: true}
	aliased := s.withAliases(shown)
	for _, e := range block.GroupBy {
		key, err := aliased.groupKey(ctx, e, shown)
		if err != nil {
			return fmt.Errorf("GROUP BY: %w", err)
		}
		groups.columns = append(groups.columns, s.computed("", key))
	}
	groups.keys = len(groups.columns)
	g := &grouping{binder: s.binder, groups: groups, byHash: map[exprHash][]*attribute{}}
	for _, key := range groups.columns {
		g.index(key)
	}
	r.from, r.where = &join{relation: groups}, nil
	for _, c := range r.columns {
		c.value = c.value.rewrite(g.lift)
	}
	if block.Having != nil {
		having, err := exprBinder{aliased}.condition(ctx, block.Having)
		if err != nil {
			return fmt.Errorf("HAVING: %w", err)
		}
		r.where = having.rewrite(g.lift).conjuncts()
	}
	if len(groups.columns) == 0 {
		g.lift(countRows())
	}
	return g.err
}

func (s *scope) groupKey(ctx context.Context, e syntax.Expr, shown []*attribute) (key *expr, err error) {
	if _, isNumber := e.(*syntax.Literal); isNumber {
		key, err = s.resultExpr(ctx, e, shown)
	} else {
		key, err = exprBinder{s}.expr(ctx, e)
	}
	if err == nil && key.has(isAggregate) {
		err = errors.New("an aggregate cannot be a key")
	}
	return key, err
}

// grouping rewrites expressions on rows into expressions on their groups.
type grouping struct {
	*binder
	groups *relation
	// byHash finds the columns of the groups that an expression may equal.
	byHash map[exprHash][]*attribute
	err    error
}

// exprHash is equal for equal expressions, and for few others.
type exprHash struct {
	op sqlop.Op
	// columns and constants are sums of their numbers and of their hashes.
	columns   int
	constants uint64
}

func hashOf(e *expr) exprHash {
	o := exprHash{op: e.op}
	e.each(func(part *expr) {
		if part.column != nil {
			o.columns += part.column.id
		}
		o.constants += xxh3.HashString(part.text)
	})
	return o
}

func (g *grouping) index(c *attribute) {
	o := hashOf(c.value)
	g.byHash[o] = append(g.byHash[o], c)
}

// lift turns a key or an aggregate into a column of the groups.
func (g *grouping) lift(e *expr) *expr {
	for _, c := range g.byHash[hashOf(e)] {
		if c.value.equal(e) && e.op != opLiteral && e.op != opNull {
			return c.ref()
		}
	}
	switch {
	case e.aggregate:
		c := g.computed("", e)
		g.groups.columns = append(g.groups.columns, c)
		g.index(c)
		return c.ref()
	case e.query != nil:
		g.liftWithin(e.query)
	case e.column != nil && g.groups.from.provides(e.column):
		g.err = fmt.Errorf("column %s must be in GROUP BY, or inside an aggregate such as MAX", e.column.Name)
	}
	return nil
}

// liftWithin makes a correlated subquery read the keys.
func (g *grouping) liftWithin(r *relation) {
	lift := func(e *expr) *expr {
		if e.query != nil || e.column != nil && g.groups.from.provides(e.column) {
			return g.lift(e)
		}
		return nil
	}
	lists := [][]*expr{r.where}
	r.from.each(func(j *join) { lists = append(lists, j.on) })
	for _, list := range lists {
		for i, e := range list {
			list[i] = e.rewrite(lift)
		}
	}
	for _, c := range r.columns {
		if c.value != nil {
			c.value = c.value.rewrite(lift)
		}
	}
	for _, below := range slices.Concat(r.terms, r.from.tables()) {
		g.liftWithin(below)
	}
}

func countRows() *expr { return &expr{op: sqlop.CountRows, t: longType, aggregate: true} }

// aggregateNamed returns the operation of an aggregate function, or nothing for
// another function. AVG is computed from a sum.
func aggregateNamed(name string, args int) sqlop.Op {
	if args > 1 && (name == "min" || name == "max") {
		return ""
	}
	return map[string]sqlop.Op{
		"count": sqlop.Count, "sum": sqlop.Sum, "avg": sqlop.Sum, "min": sqlop.Min, "max": sqlop.Max,
		"stdev": sqlop.StdDev, "stdevp": sqlop.StdDevPop, "var": sqlop.Var, "varp": sqlop.VarPop,
	}[name]
}

func aggregate(op sqlop.Op, call *syntax.Call, args []*expr) (_ *expr, err error) {
	switch {
	case op == sqlop.Count && len(args) == 0:
		return countRows(), nil
	case len(args) != 1:
		return nil, errors.New("it takes one argument")
	case args[0].has(isAggregate):
		return nil, errors.New("an aggregate cannot hold another; use a subquery")
	}
	of := func(op sqlop.Op, t column.Type, arg *expr) *expr {
		return &expr{op: op, t: t, args: []*expr{arg}, aggregate: true, distinct: call.Distinct}
	}
	switch op {
	case sqlop.Count:
		return of(op, longType, args[0]), nil
	case sqlop.Min, sqlop.Max:
		return of(op, args[0].t, args[0]), nil
	}
	args, err = arguments(args, "n")
	if err != nil {
		return nil, err
	}
	if op != sqlop.Sum {
		return of(op, doubleType, as(args[0], doubleType)), nil
	}
	value, isAverage := computable(args[0]), call.Name == "avg"
	sum, count := of(sqlop.Sum, value.t, value), of(sqlop.Count, longType, value)
	if value.t.Kind == column.Decimal || value.t.IsInteger() && isAverage {
		value = asDecimal(value)
		sum = of(sqlop.Sum, column.DecimalType(column.MaxPrecision, value.t.Scale), value)
	}
	switch {
	case !isAverage:
		return sum, nil
	case args[0].t.Kind == column.Decimal:
		return arithmetic("/", sum, count)
	}
	return arithmetic("/", as(sum, doubleType), count)
}
