package query

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

// table binds a query whose columns all need a type.
func (s *scope) table(ctx context.Context, q *syntax.Query) (*relation, error) {
	r, err := s.query(ctx, q)
	if err != nil {
		return nil, err
	}
	for _, c := range r.columns {
		if c.Type.Kind == 0 {
			c.Type = textType
			if c.value != nil {
				c.value = apply(opNull, textType)
			}
		}
	}
	return r, nil
}

func (s *scope) query(ctx context.Context, q *syntax.Query) (r *relation, err error) {
	defer s.enterLocale(q)()
	for _, with := range q.With {
		next := s.inner()
		next.ctes = map[syntax.Name]cte{}
		maps.Copy(next.ctes, s.ctes)
		next.ctes[with.Name] = cte{with, s}
		s = next
	}
	if q.First.Block != nil && len(q.Rest) == 0 {
		r, err = s.inner().block(ctx, q.First.Block, q.OrderBy)
	} else {
		r, err = s.compound(ctx, q)
	}
	if err != nil || q.Limit == nil && q.Offset == 0 {
		return r, err
	}
	if len(q.OrderBy) == 0 && (r.hasLimit() || r.setOp != "") {
		// Only a SELECT without a LIMIT can take one.
		r = s.over(r, r.columns)
	}
	r.offset = int64(q.Offset)
	if q.Limit != nil {
		r.limit = new(int64(*q.Limit))
	}
	return r, nil
}

func (s *scope) term(ctx context.Context, term syntax.Term) (*relation, error) {
	if term.Block != nil {
		return s.inner().block(ctx, term.Block, nil)
	}
	return s.query(ctx, term.Nested)
}

// compound binds set operations, of which INTERSECT binds tightest.
func (s *scope) compound(ctx context.Context, q *syntax.Query) (*relation, error) {
	first, err := s.term(ctx, q.First)
	if err != nil {
		return nil, err
	}
	terms, operations := []*relation{first}, []syntax.SetOperation{}
	for _, operation := range q.Rest {
		next, err := s.term(ctx, operation.Term)
		last := len(terms) - 1
		if err == nil && operation.Op == "INTERSECT" {
			terms[last], err = s.combine(terms[last], next, operation)
		} else {
			terms, operations = append(terms, next), append(operations, operation)
		}
		if err != nil {
			return nil, err
		}
	}
	r := terms[0]
	for i, operation := range operations {
		r, err = s.combine(r, terms[i+1], operation)
		if err != nil {
			return nil, err
		}
	}
	if len(q.OrderBy) == 0 {
		return r, nil
	}
	result := s.inner()
	result.setFields(fieldsOf(r, ""))
	return result.groupAndSort(ctx, s.over(r, r.columns), &syntax.Block{}, q.OrderBy)
}

func (b *binder) combine(left, right *relation, operation syntax.SetOperation) (*relation, error) {
	r := &relation{setOp: string(operation.Op), terms: []*relation{b.over(left, left.columns), b.over(right, right.columns)}}
	if r.setOp == "MINUS" {
		r.setOp = "EXCEPT"
	}
	if operation.Extended {
		b.alignByName(r.terms[0], r.terms[1])
	}
	ours, theirs := r.terms[0].columns, r.terms[1].columns
	if len(ours) != len(theirs) {
		return nil, fmt.Errorf("%s has %d columns on its left and %d on its right", r.setOp, len(ours), len(theirs))
	}
	for i, c := range ours {
		values, t, err := unify(orNull(c.value), orNull(theirs[i].value))
		if err == nil {
			err = b.localizeAll(values...)
		}
		if err != nil {
			return nil, fmt.Errorf("%s, column %s: %w", r.setOp, c.Name, err)
		}
		c.value, c.Type = values[0], t
		theirs[i].value, theirs[i].Type = values[1], t
		r.columns = append(r.columns, b.newColumn(c.Name, t))
	}
	if operation.All {
		r.setOp += " ALL"
	}
	return r, nil
}

// orNull turns a column that holds only bare NULLs into one.
func orNull(e *expr) *expr {
	if e.t.Kind == 0 {
		return &expr{op: opNull}
	}
	return e
}

// alignByName gives both sides the same columns, with NULL for those they lack.
func (b *binder) alignByName(left, right *relation) {
	rest := right.columns
	right.columns = nil
	for _, c := range left.columns {
		at := schemaOf(rest).Index(c.Name)
		if at < 0 {
			right.columns = append(right.columns, b.computed(c.Name, &expr{op: opNull}))
			continue
		}
		right.columns = append(right.columns, rest[at])
		rest = slices.Delete(rest, at, at+1)
	}
	for _, c := range rest {
		left.columns = append(left.columns, b.computed(c.Name, &expr{op: opNull}))
		right.columns = append(right.columns, c)
	}
}

func (s *scope) block(ctx context.Context, block *syntax.Block, order []syntax.Order) (r *relation, err error) {
	r = &relation{}
	from := &fromBinder{scope: s, where: syntax.Conjuncts(block.Where), singleTable: len(block.From) == 1}
	r.from, err = from.bind(ctx, block.From)
	if err != nil {
		return nil, err
	}
	r.where, err = exprBinder{s}.conditions(ctx, "WHERE", from.where)
	if err != nil {
		return nil, err
	}
	taken := map[string]bool{}
	for _, item := range block.Items {
		before := len(r.columns)
		if err := s.item(ctx, r, item, taken); err != nil {
			return nil, err
		}
		for _, c := range r.columns[before:] {
			taken[column.LooseName(c.Name)] = true
		}
	}
	return s.groupAndSort(ctx, r, block, order)
}

// item adds an item of a select list to r. Taken has the loose names of r's columns.
func (s *scope) item(ctx context.Context, r *relation, item syntax.Item, taken map[string]bool) error {
	if item.Star != nil {
		table, before := string(item.Star.Table), len(r.columns)
		for _, f := range s.fields {
			if f.isOf(table) {
				r.columns = append(r.columns, s.computed(f.name, f.value))
			}
		}
		if len(r.columns) == before {
			return fmt.Errorf("FROM has no table %s to take * from", cmp.Or(table, "at all"))
		}
		return nil
	}
	value, err := exprBinder{s}.expr(ctx, item.Expr)
	if err != nil {
		return err
	}
	name := "column" + strconv.Itoa(len(r.columns)+1)
	switch e := item.Expr.(type) {
	case *syntax.ColumnRef:
		name = string(e.Name)
		if value.column != nil {
			name = value.column.Name
		}
	case *syntax.Call:
		if !taken[column.LooseName(string(e.Name))] {
			name = string(e.Name)
		}
	}
	c := s.computed(cmp.Or(string(item.Alias), name), value)
	read := value.references()
	if item.Alias == "" && len(read) == 1 {
		c.label = nameOf(read[0])
	}
	r.columns = append(r.columns, c)
	return nil
}

// groupAndSort binds what follows the select list. Sorting is a SELECT of its own,
// over one that also has the keys.
func (s *scope) groupAndSort(ctx context.Context, r *relation, block *syntax.Block, order []syntax.Order) (*relation, error) {
	shown := slices.Clone(r.columns)
	var keys []sortKey
	for _, o := range order {
		value, err := s.resultExpr(ctx, o.Expr, shown)
		if err != nil {
			return nil, fmt.Errorf("ORDER BY: %w", err)
		}
		at := slices.IndexFunc(r.columns, func(c *attribute) bool { return c.value.equal(value) })
		if at < 0 && block.Distinct {
			return nil, fmt.Errorf("with DISTINCT, ORDER BY %s must be in the select list", o.Expr)
		}
		if at < 0 {
			at = len(r.columns)
			r.columns = append(r.columns, s.computed("", value))
		}
		// NULL sorts as the largest value.
		keys = append(keys, sortKey{r.columns[at], o.Descending, o.Nulls == "FIRST" || o.Nulls == "" && o.Descending})
	}
	if err := s.group(ctx, r, block, shown); err != nil {
		return nil, err
	}
	r.distinct = block.Distinct
	if len(keys) == 0 {
		return r, nil
	}
	sorted := s.over(r, shown)
	sorted.order = keys
	return sorted, nil
}

// resultExpr binds an expression that may be a result column's name or number.
func (s *scope) resultExpr(ctx context.Context, e syntax.Expr, result []*attribute) (*expr, error) {
	switch e := e.(type) {
	case *syntax.Literal:
		at, err := strconv.Atoi(e.Value)
		if e.Kind != syntax.Number || err != nil || at < 1 || at > len(result) {
			return nil, fmt.Errorf("%s is not the number of a column; the select list has %d", e, len(result))
		}
		return result[at-1].value, nil
	case *syntax.ColumnRef:
		at := schemaOf(result).Index(string(e.Name))
		if at < 0 || e.Table != "" {
			break
		}
		if slices.ContainsFunc(result, func(c *attribute) bool { return c.Name == result[at].Name && !c.value.equal(result[at].value) }) {
			return nil, fmt.Errorf("the select list has two columns named %s; rename one with AS", e.Name)
		}
		return result[at].value, nil
	}
	return exprBinder{s.withAliases(result)}.expr(ctx, e)
}
