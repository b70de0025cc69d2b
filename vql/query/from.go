package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/vql/syntax"
)

// conditions are the terms of a WHERE, as the tables of its FROM see them.
type conditions struct {
	all []syntax.Expr
	// alone says that FROM has one table.
	alone bool
}

func sameName(a, b string) bool { return strings.EqualFold(a, b) }

// matching returns the fields that a name may mean. Within one table, an exact
// match beats one in another letter case.
func matching(fields []field, table, name string) (found []field) {
	for _, f := range fields {
		if sameName(f.name, name) && (table == "" && !f.merged || table != "" && sameName(f.table, table)) {
			found = append(found, f)
		}
	}
	if at := slices.IndexFunc(found, func(f field) bool { return f.name == name }); at >= 0 {
		exact := found[at]
		return slices.DeleteFunc(found, func(f field) bool { return f.name != name && f.table == exact.table })
	}
	return found
}

func folded(name string) string { return strings.ToLower(strings.ToUpper(name)) }

func (s *scope) setFields(fields []field) {
	s.fields, s.byName = nil, make(map[string][]field, len(fields))
	for _, f := range fields {
		s.addField(f)
	}
}

func (s *scope) addField(f field) {
	name := folded(f.name)
	s.fields, s.byName[name] = append(s.fields, f), append(s.byName[name], f)
}

func (s *scope) matching(table, name string) []field {
	return matching(s.byName[folded(name)], table, name)
}

func (s *scope) lookUp(ref *syntax.ColumnRef) (*expr, error) {
	for at := s; at != nil; at = at.outer {
		switch found := at.matching(string(ref.Table), string(ref.Name)); len(found) {
		case 0:
		case 1:
			return found[0].value, nil
		default:
			return nil, fmt.Errorf("column %s is ambiguous; write %s.%s or %s.%s", ref, found[0].table, found[0].name, found[1].table, found[1].name)
		}
	}
	// Denodo's exports qualify the columns of a subquery without an alias by a view within it.
	if found := s.matching("", string(ref.Name)); len(found) == 1 && found[0].unnamed.readsView(string(ref.Table)) {
		return found[0].value, nil
	}
	var names []string
	for at := s; at != nil; at = at.outer {
		for _, f := range at.fields {
			names = append(names, f.name)
			if ref.Table != "" && f.table != "" {
				names[len(names)-1] = f.table + "." + f.name
			}
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("there is no column %s here; text goes in single quotes", ref)
	}
	return nil, fmt.Errorf("there is no column %s; the columns are %s", ref, strings.Join(names, ", "))
}

func (r *relation) readsView(name string) (found bool) {
	if r != nil {
		r.each(func(part *relation) { found = found || strings.HasSuffix(part.view, "."+name) })
	}
	return found
}

func fieldsOf(r *relation, table string) []field {
	fields := make([]field, len(r.columns))
	for i, c := range r.columns {
		fields[i] = field{table: table, name: c.Name, value: c.ref()}
		if table == "" {
			fields[i].unnamed = r
		}
	}
	return fields
}

// from binds the tables of a block, and makes their fields those of s.
func (s *scope) from(ctx context.Context, list []syntax.Joined, where *conditions) (all *join, _ error) {
	var fields []field
	for _, joined := range list {
		next, more, err := s.joined(ctx, joined, where)
		if err != nil {
			return nil, err
		}
		fields = append(fields, more...)
		if all != nil {
			next = &join{kind: "CROSS", left: all, right: next}
		}
		all = next
	}
	s.setFields(fields)
	return all, nil
}

func (s *scope) joined(ctx context.Context, joined syntax.Joined, where *conditions) (*join, []field, error) {
	if len(joined.Joins) > 0 {
		where.alone = false
	}
	left, fields, err := s.source(ctx, joined.First, where)
	if err != nil {
		return nil, nil, err
	}
	for _, next := range joined.Joins {
		right, more, err := s.source(ctx, next.Table, where)
		if err != nil {
			return nil, nil, err
		}
		left = &join{kind: cmp.Or(string(next.Kind), "INNER"), left: left, right: right}
		switch {
		case next.Natural || len(next.Using) > 0:
			fields, err = left.using(next, fields, more)
			err = cmp.Or(err, s.localizeAll(left.on...))
		case next.On == nil && left.kind != "CROSS":
			err = fmt.Errorf("%s JOIN needs ON or USING; CROSS JOIN pairs every row with every other", left.kind)
		default:
			fields = append(fields, more...)
			both := s.inner()
			both.setFields(fields)
			left.on, err = both.conditions(ctx, "ON", syntax.Conjuncts(next.On))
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
		equal, err := compare("=", ours[0].value, theirs[0].value)
		value := ours[0].value
		switch {
		case j.kind == "RIGHT":
			value = theirs[0].value
		case j.kind == "FULL" && err == nil:
			value, err = coalesce([]*expr{value, theirs[0].value})
		}
		if err != nil {
			return nil, fmt.Errorf("joining by %s: %w", name, err)
		}
		j.on, shared = append(j.on, equal), append(shared, field{name: ours[0].name, value: value})
		rest[slices.Index(rest, ours[0])].merged, rest[slices.Index(rest, theirs[0])].merged = true, true
	}
	return append(shared, rest...), nil
}

func (s *scope) source(ctx context.Context, table syntax.Table, where *conditions) (_ *join, _ []field, err error) {
	var r *relation
	name := string(table.Alias)
	switch {
	case table.Nested != nil:
		j, fields, err := s.joined(ctx, *table.Nested, where)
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
		r, err = s.named(ctx, table, name, where)
	}
	if err != nil {
		return nil, nil, err
	}
	return &join{relation: r}, fieldsOf(r, name), nil
}

func (s *scope) named(ctx context.Context, table syntax.Table, alias string, where *conditions) (*relation, error) {
	if err := s.countUse(ctx); err != nil {
		return nil, err
	}
	ref := *table.View
	with, isCommon := s.commons[ref.Name]
	switch {
	case table.Call && ref.Name == "dual" && len(table.Args) == 0:
		return &relation{columns: []*attribute{s.computed("dummy", literal(textType, ""))}}, nil
	case table.Call:
		in, taken, err := s.catalog.Call(ctx, ref, table.Args, where.arguments(alias))
		if err != nil {
			return nil, err
		}
		where.all = slices.DeleteFunc(where.all, func(e syntax.Expr) bool { return slices.Contains(taken, e) })
		return s.input(ctx, in)
	case isCommon && ref.Database == "":
		return with.bind(ctx)
	}
	var own []syntax.Expr
	// Beside an outer join, a row that is left out would come back as NULLs.
	if where.alone && s.isZoneFree() {
		// In a subquery, a bare name could be a column of the query around it.
		isOwn := func(c *syntax.ColumnRef) bool {
			return c.Table == "" && !s.outer.hasFields() || sameName(string(c.Table), alias)
		}
		for _, e := range where.all {
			if plain := syntax.Plain(e, isOwn); plain != nil {
				own = append(own, plain)
			}
		}
	}
	asked := fmt.Sprint(own)
	in, err := s.view(ctx, ref, own, asked)
	if err != nil {
		return nil, err
	}
	r, err := s.input(ctx, in)
	if err == nil && r.input != nil {
		r.input.asked = asked
	}
	if err == nil && in.TrimsText {
		r = s.trimmed(r)
	}
	return r, err
}

func (s *scope) hasFields() bool { return s != nil && (len(s.fields) > 0 || s.outer.hasFields()) }

// arguments returns the conditions that could give a procedure an argument.
func (c *conditions) arguments(table string) []syntax.Expr {
	return slices.DeleteFunc(slices.Clone(c.all), func(e syntax.Expr) bool {
		equal, ok := e.(*syntax.Binary)
		if !ok || equal.Op != "=" {
			return true
		}
		ref, ok := equal.Left.(*syntax.ColumnRef)
		return !ok || ref.Table != "" && !sameName(string(ref.Table), table)
	})
}

func (c common) bind(ctx context.Context) (*relation, error) {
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

func (s *scope) input(ctx context.Context, in Input) (*relation, error) {
	if in.Inline != nil {
		defer s.enterView()()
		s.depth++
		s.deepest = max(s.deepest, s.depth)
		r, err := (&scope{binder: s.binder, catalog: in.Inline.Catalog}).table(ctx, in.Inline.Query)
		s.depth--
		if err != nil {
			return nil, within("view "+in.Name, err)
		}
		r.view, r.moves = in.Name, in.Inline.MovementPlan
		return r, nil
	}
	s.inputs = append(s.inputs, in)
	schema, known := s.settled[in.Name]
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
		c.Column, r.columns = declared, append(r.columns, c)
	}
	return r, nil
}
