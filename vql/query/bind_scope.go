package query

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

// binder resolves names and types.
type binder struct {
	views
	// columns counts the attributes made so far, and so numbers them.
	columns int
	// now is the one moment of the whole query.
	now time.Time
	// finalSchemas replaces the columns of views whose types came from a sample.
	finalSchemas map[string]column.Schema
	// inputs are those that the query has named so far.
	inputs []Input
	locale *localeScope
}

// scope is what names mean at one place in a query.
type scope struct {
	*binder
	catalog Catalog
	ctes    map[syntax.Name]cte
	fields  []field
	// byName has the fields by their folded names.
	byName map[string][]field
	outer  *scope
}

// cte is a query that WITH names, and the scope in which it was written.
type cte struct {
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
		passed.label = c.label
		outer.columns = append(outer.columns, passed)
	}
	return outer
}

func (s *scope) inner() *scope {
	return &scope{binder: s.binder, catalog: s.catalog, ctes: s.ctes, outer: s}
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

// isOf reports whether a table's name, or the lack of one, can mean the field.
func (f field) isOf(table string) bool {
	return table == "" && !f.merged || table != "" && sameName(f.table, table)
}

func sameName(a, b string) bool { return strings.EqualFold(a, b) }

// matching returns the fields that a name may mean. Within one table, an exact
// match is preferred to one in another letter case.
func matching(fields []field, table, name string) (found []field) {
	for _, f := range fields {
		if sameName(f.name, name) && f.isOf(table) {
			found = append(found, f)
		}
	}
	at := slices.IndexFunc(found, func(f field) bool { return f.name == name })
	if at >= 0 {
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
	s.fields = append(s.fields, f)
	s.byName[name] = append(s.byName[name], f)
}

func (s *scope) matching(table, name string) []field {
	return matching(s.byName[folded(name)], table, name)
}

func (s *scope) lookUp(ref *syntax.ColumnRef) (*expr, error) {
	for at := s; at != nil; at = at.outer {
		found := at.matching(string(ref.Table), string(ref.Name))
		if len(found) == 1 {
			return found[0].value, nil
		}
		if len(found) > 1 {
			a, b := found[0], found[1]
			return nil, fmt.Errorf("column %s is ambiguous; write %s.%s or %s.%s", ref, a.table, a.name, b.table, b.name)
		}
	}
	// Denodo's exports qualify the columns of a subquery without an alias by a view within it.
	found := s.matching("", string(ref.Name))
	isView := func(r *relation) bool { return strings.HasSuffix(r.view, "."+string(ref.Table)) }
	if len(found) == 1 && found[0].unnamed != nil && found[0].unnamed.has(isView) {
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

func (s *scope) hasFields() bool { return s != nil && (len(s.fields) > 0 || s.outer.hasFields()) }
