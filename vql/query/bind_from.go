package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/vqload/vqload/adapters/sqlop"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

// fromBinder binds the FROM of one block.
type fromBinder struct {
	*scope
	// where has the terms of the block's WHERE, less those that became a procedure's arguments.
	where []syntax.Expr
	// singleTable says that the FROM has no join.
	singleTable bool
}

// bind makes the fields of the tables those of the scope.
func (s *fromBinder) bind(ctx context.Context, list []syntax.Joined) (all *join, _ error) {
	var fields []field
	for _, joined := range list {
		next, more, err := s.joined(ctx, joined)
		if err != nil {
			return nil, err
		}
		fields = append(fields, more...)
		if all != nil {
			next = &join{kind: crossJoin, left: all, right: next}
		}
		all = next
	}
	s.setFields(fields)
	return all, nil
}

func (s *fromBinder) joined(ctx context.Context, joined syntax.Joined) (*join, []field, error) {
	if len(joined.Joins) > 0 {
		s.singleTable = false
	}
	left, fields, err := s.source(ctx, joined.First)
	if err != nil {
		return nil, nil, err
	}
	for _, next := range joined.Joins {
		right, more, err := s.source(ctx, next.Table)
		if err != nil {
			return nil, nil, err
		}
		left = &join{kind: cmp.Or(string(next.Kind), innerJoin), left: left, right: right}
		switch {
		case next.Natural || len(next.Using) > 0:
			fields, err = left.using(next, fields, more)
			err = cmp.Or(err, s.localizeAll(left.on...))
		case next.On == nil && left.kind != crossJoin:
			err = fmt.Errorf("%s JOIN needs ON or USING; CROSS JOIN pairs every row with every other", left.kind)
		default:
			fields = append(fields, more...)
			both := s.inner()
			both.setFields(fields)
			left.on, err = exprBinder{both}.conditions(ctx, "ON", syntax.Conjuncts(next.On))
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return left, fields, nil
}

// using joins by columns of the same name, which then come first and once.
func (j *join) using(how syntax.Join, left, right []field) ([]field, error) {
	names := slices.Clone(how.Using)
	for _, f := range left {
		if how.Natural && !f.merged && len(matching(right, "", f.name)) > 0 {
			names = append(names, syntax.Name(f.name))
		}
	}
	var shared []field
	rest := slices.Concat(left, right)
	for _, name := range names {
		ours, theirs := matching(left, "", string(name)), matching(right, "", string(name))
		if len(ours) != 1 || len(theirs) != 1 {
			return nil, fmt.Errorf("to join by %s, each side needs exactly one column of that name", name)
		}
		equal, err := compare(sqlop.Equal, ours[0].value, theirs[0].value)
		value := ours[0].value
		switch {
		case j.kind == rightJoin:
			value = theirs[0].value
		case j.kind == fullJoin && err == nil:
			value, err = coalesce([]*expr{value, theirs[0].value})
		}
		if err != nil {
			return nil, fmt.Errorf("joining by %s: %w", name, err)
		}
		j.on = append(j.on, equal)
		shared = append(shared, field{name: ours[0].name, value: value})
		rest[slices.Index(rest, ours[0])].merged, rest[slices.Index(rest, theirs[0])].merged = true, true
	}
	return append(shared, rest...), nil
}

func (s *fromBinder) source(ctx context.Context, table syntax.Table) (_ *join, _ []field, err error) {
	var r *relation
	name := string(table.Alias)
	switch {
	case table.Nested != nil:
		j, fields, err := s.joined(ctx, *table.Nested)
		for i := range fields {
			if !fields[i].merged {
				fields[i].table = cmp.Or(name, fields[i].table)
			}
		}
		return j, fields, err
	case table.Query != nil:
		r, err = s.table(ctx, table.Query)
	default:
		name = cmp.Or(name, string(table.View.Name))
		r, err = s.named(ctx, table, name)
	}
	if err != nil {
		return nil, nil, err
	}
	return &join{relation: r}, fieldsOf(r, name), nil
}

func (s *fromBinder) named(ctx context.Context, table syntax.Table, alias string) (*relation, error) {
	if err := s.countUse(ctx); err != nil {
		return nil, err
	}
	ref := *table.View
	with, isCTE := s.ctes[ref.Name]
	switch {
	case table.Call && ref.Name == "dual" && len(table.Args) == 0:
		return &relation{columns: []*attribute{s.computed("dummy", literal(textType, ""))}}, nil
	case table.Call:
		in, taken, err := s.catalog.Call(ctx, ref, table.Args, s.procedureArguments(alias))
		if err != nil {
			return nil, err
		}
		s.where = slices.DeleteFunc(s.where, func(e syntax.Expr) bool { return slices.Contains(taken, e) })
		return s.input(ctx, in)
	case isCTE && ref.Database == "":
		return with.bind(ctx)
	}
	var own []syntax.Expr
	// Beside an outer join, a row that is left out would come back as NULLs.
	if s.singleTable && s.isZoneFree() {
		// In a subquery, a bare name could be a column of the query around it.
		isOwn := func(c *syntax.ColumnRef) bool {
			return c.Table == "" && !s.outer.hasFields() || sameName(string(c.Table), alias)
		}
		for _, e := range s.where {
			plain := syntax.Plain(e, isOwn)
			if plain != nil {
				own = append(own, plain)
			}
		}
	}
	conditions := fmt.Sprint(own)
	in, err := s.view(ctx, ref, own, conditions)
	if err != nil {
		return nil, err
	}
	r, err := s.input(ctx, in)
	if err == nil && r.input != nil {
		r.input.conditions = conditions
	}
	if err == nil && in.TrimsText {
		r = s.trimmed(r)
	}
	return r, err
}

// procedureArguments returns the conditions that could give a procedure an argument.
func (s *fromBinder) procedureArguments(table string) []syntax.Expr {
	return slices.DeleteFunc(slices.Clone(s.where), func(e syntax.Expr) bool {
		equal, ok := e.(*syntax.Binary)
		if !ok || equal.Op != "=" {
			return true
		}
		ref, ok := equal.Left.(*syntax.ColumnRef)
		return !ok || ref.Table != "" && !sameName(string(ref.Table), table)
	})
}

func (c cte) bind(ctx context.Context) (*relation, error) {
	r, err := c.scope.table(ctx, c.Query)
	if err != nil {
		return nil, within("WITH "+string(c.Name), err)
	}
	if len(c.Columns) > 0 && len(c.Columns) != len(r.columns) {
		return nil, fmt.Errorf("WITH %s names %d columns, but its query has %d", c.Name, len(c.Columns), len(r.columns))
	}
	for i, name := range c.Columns {
		r.columns[i].Name, r.columns[i].label = string(name), ""
	}
	return r, nil
}

func (s *fromBinder) input(ctx context.Context, in Input) (*relation, error) {
	if in.Inline != nil {
		defer s.enterView()()
		s.depth++
		s.deepest = max(s.deepest, s.depth)
		r, err := (&scope{binder: s.binder, catalog: in.Inline.Catalog}).table(ctx, in.Inline.Query)
		s.depth--
		if err != nil {
			return nil, within("view "+in.Name, err)
		}
		r.view, r.movementPlan = in.Name, in.Inline.MovementPlan
		return r, nil
	}
	s.inputs = append(s.inputs, in)
	schema, known := s.finalSchemas[in.Name]
	if !known {
		var err error
		schema, err = in.Columns(ctx)
		if err != nil {
			return nil, err
		}
	}
	r := &relation{input: &input{Input: in}, view: in.Name}
	for _, declared := range schema {
		c := s.newColumn(declared.Name, declared.Type)
		c.Column = declared
		r.columns = append(r.columns, c)
	}
	return r, nil
}

// trimmed cuts the trailing spaces from an input's texts.
func (b *binder) trimmed(r *relation) *relation {
	outer := b.over(r, r.columns)
	for _, c := range outer.columns {
		if c.Type.Kind == column.Text {
			c.value = apply(sqlop.RTrim, c.Type, c.value)
		}
	}
	return outer
}
