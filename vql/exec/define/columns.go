package define

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

// Columns reads a base view's columns. Exported says that Denodo's long form
// declares them.
func Columns(columns []syntax.Column, exported bool) (schema column.Schema, err error) {
	for _, col := range columns {
		name := string(col.Name)
		if slices.ContainsFunc(schema, func(c column.Column) bool { return c.Name == name }) {
			return nil, fmt.Errorf("column %s is listed twice", name)
		}
		t, err := columnType(string(col.Type), exported)
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", name, err)
		}
		if err := checkAttributes(col.Name, col.Attributes); err != nil {
			return nil, err
		}
		schema = append(schema, column.Column{Name: name, Type: catalog.SizedBy(t, catalog.SourceType(col.Attributes)), NotNull: col.NotNull()})
	}
	return schema, nil
}

var errObligatory = syntax.Lacks("fields that a query must give a value for (OBL); grant a view that has the condition instead")

// checkAttributes refuses those of a column or a field that are neither used nor idle.
func checkAttributes(name syntax.Name, attributes syntax.Options) error {
	for _, attribute := range attributes {
		switch key := strings.ToLower(attribute.Key); {
		case key == "obl":
			return fmt.Errorf("column %s: %w", name, errObligatory)
		case key == "extern":
			return errInputs
		case key != "notnull" && catalog.SourceType(syntax.Options{attribute}) == nil && !syntax.IdleAttributes.Has(key):
			return fmt.Errorf("column %s: vqload does not know the attribute %s; mend it, or leave it out", name, attribute.Key)
		}
	}
	return nil
}

// CheckSearchMethods refuses those that let a query see less than the whole view.
func CheckSearchMethods(methods []syntax.SearchMethod, columns column.Schema) error {
	for _, method := range methods {
		constraints := method.Constraints.All
		for at, word := range constraints {
			// After ADD, it is a column's name.
			if word == "obl" && at > 0 && constraints[at-1] != "add" {
				return fmt.Errorf("search method %s: %w", method.Name, errObligatory)
			}
		}
		for _, col := range columns {
			isOutput := func(name syntax.Name) bool { return strings.EqualFold(string(name), col.Name) }
			if len(method.Outputs.All) > 0 && !slices.ContainsFunc(method.Outputs.All, isOutput) {
				return syntax.Lacks("an OUTPUTLIST that hides the column %s; list it there, or leave it out of the view", col.Name)
			}
		}
	}
	return nil
}

// Locale returns the I18N with which a view reads its source: its search method's, or else its own.
func Locale(own syntax.Name, methods []syntax.SearchMethod) string {
	if len(methods) > 0 && methods[0].Locale != "" {
		return string(methods[0].Locale)
	}
	return string(own)
}

func columnType(name string, exported bool) (column.Type, error) {
	t, err := column.ParseType(name)
	switch {
	case exported && name == "date":
		// Denodo's old type of this name has a time and a zone.
		return column.Type{Kind: column.TimestampTZ}, nil
	case name == "xml", name == "intervaldaysecond", name == "intervalyearmonth":
		return column.Type{Kind: column.Text}, nil
	case err != nil && exported && strings.Contains(name, "_"):
		// Arrays and registers are named after their view and column.
		return column.Type{Kind: column.Text}, nil
	}
	return t, err
}

// Key checks a primary key against the columns, where those are known.
func Key[T ~string](key []T, columns column.Schema) (names []string, err error) {
	for _, text := range key {
		name := string(text)
		if len(columns) > 0 {
			at := columns.Index(name)
			if at < 0 {
				return nil, fmt.Errorf("the primary key has %s, which is not among the columns (%s)", name, strings.Join(columns.Names(), ", "))
			}
			name = columns[at].Name
		}
		names = append(names, name)
	}
	return names, nil
}
