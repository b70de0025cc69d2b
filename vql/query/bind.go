package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

// binder resolves names and types.
type binder struct {
	views
	columns int
	// now is the one moment of the whole query.
	now time.Time
	// settled replaces the columns of views whose types came from a sample.
	settled map[string]column.Schema
	// inputs are those that the query has named so far.
	inputs []Input
	locale *localeScope
}

// scope is what names mean at one place in a query.
type scope struct {
	*binder
	catalog Catalog
	commons map[syntax.Name]common
	fields  []field
	// byName has the fields by their folded names.
	byName map[string][]field
	outer  *scope
}

// common is a query that WITH names, and where it was written.
type common struct {
	syntax.Common
	scope *scope
}

// field is a name that FROM gives.
type field struct {
	table, name string
	value       *expr
	// merged fields were joined by USING, and need their table's name.
	merged bool
	// unnamed is the subquery without an alias that the field is of, if any.
	unnamed *relation
}

func (b *binder) newColumn(name string, t column.Type) *attribute {
	b.columns++
	return &attribute{Column: column.Column{Name: name, Type: t}, id: b.columns}
}

func (b *binder) computed(name string, value *expr) *attribute {
	c := b.newColumn(name, value.t)
	c.value = value
	return c
}

// over returns a SELECT of some of r's columns.
func (b *binder) over(r *relation, columns []*attribute) *relation {
	outer := &relation{from: &join{relation: r}}
	for _, c := range columns {
		passed := b.computed(c.Name, c.ref())
		passed.label, outer.columns = c.label, append(outer.columns, passed)
	}
	return outer
}

func (s *scope) inner() *scope {
	return &scope{binder: s.binder, catalog: s.catalog, commons: s.commons, outer: s}
}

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
		next.commons = map[syntax.Name]common{with.Name: {with, s}}
		for name, earlier := range s.commons {
			if name != with.Name {
				next.commons[name] = earlier
			}
		}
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
	if len(q.OrderBy) == 0 {
		r = s.keepingOrder(r)
	}
	r.offset = int64(q.Offset)
	if q.Limit != nil {
		r.limit = new(int64(*q.Limit))
	}
	return r, nil
}

// keepingOrder returns r as a SELECT that can take a LIMIT.
func (s *scope) keepingOrder(r *relation) *relation {
	if r.isCut() || r.setOp != "" {
		return s.over(r, r.columns)
	}
	return r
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
		if last := len(terms) - 1; err == nil && operation.Op == "INTERSECT" {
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
	return result.finish(ctx, s.over(r, r.columns), &syntax.Block{}, q.OrderBy)
}

func (s *scope) combine(left, right *relation, operation syntax.SetOperation) (*relation, error) {
	r := &relation{setOp: string(operation.Op), terms: []*relation{s.over(left, left.columns), s.over(right, right.columns)}}
	if r.setOp == "MINUS" {
		r.setOp = "EXCEPT"
	}
	if operation.Extended {
		s.alignByName(r.terms[0], r.terms[1])
	}
	ours, theirs := r.terms[0].columns, r.terms[1].columns
	if len(ours) != len(theirs) {
		return nil, fmt.Errorf("%s has %d columns on its left and %d on its right", r.setOp, len(ours), len(theirs))
	}
	for i, c := range ours {
		values, t, err := unify(orNull(c.value), orNull(theirs[i].value))
		if err == nil {
			err = s.localizeAll(values...)
		}
		if err != nil {
			return nil, fmt.Errorf("%s, column %s: %w", r.setOp, c.Name, err)
		}
		c.value, c.Type, theirs[i].value, theirs[i].Type = values[0], t, values[1], t
		r.columns = append(r.columns, s.newColumn(c.Name, t))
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
func (s *scope) alignByName(left, right *relation) {
	rest := right.columns
	right.columns = nil
	for _, c := range left.columns {
		at := schemaOf(rest).Index(c.Name)
		if at < 0 {
			right.columns = append(right.columns, s.computed(c.Name, &expr{op: opNull}))
			continue
		}
		right.columns = append(right.columns, rest[at])
		rest = slices.Delete(rest, at, at+1)
	}
	for _, c := range rest {
		left.columns, right.columns = append(left.columns, s.computed(c.Name, &expr{op: opNull})), append(right.columns, c)
	}
}

func schemaOf(columns []*attribute) column.Schema {
	schema := make(column.Schema, len(columns))
	for i, c := range columns {
		schema[i] = c.Column
	}
	return schema
}

func (s *scope) block(ctx context.Context, block *syntax.Block, order []syntax.Order) (r *relation, err error) {
	r = &relation{}
	where := &conditions{all: syntax.Conjuncts(block.Where), alone: len(block.From) == 1 && len(block.From[0].Joins) == 0}
	r.from, err = s.from(ctx, block.From, where)
	if err != nil {
		return nil, err
	}
	r.where, err = s.conditions(ctx, "WHERE", where.all)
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
	return s.finish(ctx, r, block, order)
}

// item adds an item of a select list to r. Taken has the loose names of r's columns.
func (s *scope) item(ctx context.Context, r *relation, item syntax.Item, taken map[string]bool) error {
	if item.Star != nil {
		table, before := string(item.Star.Table), len(r.columns)
		for _, f := range s.fields {
			if table == "" && !f.merged || table != "" && sameName(table, f.table) {
				r.columns = append(r.columns, s.computed(f.name, f.value))
			}
		}
		if len(r.columns) == before {
			return fmt.Errorf("FROM has no table %s to take * from", cmp.Or(table, "at all"))
		}
		return nil
	}
	value, err := s.expr(ctx, item.Expr)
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
	if read := value.references(); item.Alias == "" && len(read) == 1 {
		c.label = nameOf(read[0])
	}
	r.columns = append(r.columns, c)
	return nil
}

// finish adds what follows the select list. Sorting is a SELECT of its own,
// over one that also has the keys.
func (s *scope) finish(ctx context.Context, r *relation, block *syntax.Block, order []syntax.Order) (*relation, error) {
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
			at, r.columns = len(r.columns), append(r.columns, s.computed("", value))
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
		if at := schemaOf(result).Index(string(e.Name)); at >= 0 && e.Table == "" {
			if slices.ContainsFunc(result, func(c *attribute) bool { return c.Name == result[at].Name && !c.value.equal(result[at].value) }) {
				return nil, fmt.Errorf("the select list has two columns named %s; rename one with AS", e.Name)
			}
			return result[at].value, nil
		}
	}
	return s.withAliases(result).expr(ctx, e)
}

// withAliases adds the names of result columns that FROM does not have.
func (s *scope) withAliases(result []*attribute) *scope {
	wider := *s
	wider.setFields(s.fields)
	for _, c := range result {
		if len(wider.matching("", c.Name)) == 0 {
			wider.addField(field{name: c.Name, value: c.value})
		}
	}
	return &wider
}
