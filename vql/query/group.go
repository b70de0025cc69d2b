package query

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/vqload/vqload/vql/syntax"
)

// group splits a SELECT that aggregates in two: the groups, and what r
// computes from them. HAVING becomes r's WHERE.
func (s *scope) group(ctx context.Context, r *relation, block *syntax.Block, shown []*attribute) error {
	if len(block.GroupBy) == 0 && block.Having == nil && !slices.ContainsFunc(r.columns, func(c *attribute) bool { return c.value.has(isAggregate) }) {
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
	g := &grouping{scope: s, groups: groups, alike: map[outline][]*attribute{}}
	for _, key := range groups.columns {
		g.note(key)
	}
	r.from, r.where = &join{relation: groups}, nil
	for _, c := range r.columns {
		c.value = c.value.rewrite(g.lift)
	}
	if block.Having != nil {
		having, err := aliased.condition(ctx, block.Having)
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
		key, err = s.expr(ctx, e)
	}
	if err == nil && key.has(isAggregate) {
		err = errors.New("an aggregate cannot be a key")
	}
	return key, err
}

type grouping struct {
	*scope
	groups *relation
	// alike finds the columns of the groups that an expression may equal.
	alike map[outline][]*attribute
	err   error
}

// outline is equal for equal expressions, and for few others.
type outline struct {
	op string
	// columns and constants are sums of their numbers and of their hashes.
	columns   int
	constants uint64
}

func outlineOf(e *expr) outline {
	o := outline{op: e.op}
	e.each(func(part *expr) {
		if part.column != nil {
			o.columns += part.column.id
		}
		o.constants += xxh3.HashString(part.text)
	})
	return o
}

func (g *grouping) note(c *attribute) {
	o := outlineOf(c.value)
	g.alike[o] = append(g.alike[o], c)
}

// lift turns a key or an aggregate into a column of the groups.
func (g *grouping) lift(e *expr) *expr {
	for _, c := range g.alike[outlineOf(e)] {
		if c.value.equal(e) && e.op != opLiteral && e.op != opNull {
			return c.ref()
		}
	}
	switch {
	case e.aggregate:
		c := g.computed("", e)
		g.groups.columns = append(g.groups.columns, c)
		g.note(c)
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

func (j *join) provides(c *attribute) bool {
	return slices.ContainsFunc(j.tables(), func(r *relation) bool { return r.position(c) >= 0 })
}
