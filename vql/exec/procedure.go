package exec

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/vql/query"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// procedure is a stored procedure, which queries call like a view. Unless
// anyUser is set, it is for administrators.
type procedure struct {
	// inputs are its parameters in order, and outputs its columns as
	// column.ParseSchema reads them.
	inputs  []string
	outputs string
	anyUser bool
	// changes says that it does more than read, so that no view may call it.
	changes bool
	run     func(ctx context.Context, x *execution, in arguments, out *listing) error
}

func procedureNamed(name string) (procedure, bool) {
	switch name {
	case "get_parameter":
		return getParameter(), true
	case "create_remote_table":
		return createRemoteTableProcedure(), true
	case "cache_content":
		return cacheContentProcedure(), true
	case "clean_cache_database":
		return cleanCacheProcedure(), true
	case "drop_remote_table":
		return dropRemoteTableProcedure(), true
	}
	return procedure{}, false
}

// call plans a procedure's call, whose arguments come in order or as
// conditions such as name = 'value'. It returns the conditions that it took.
func (x *execution) call(ctx context.Context, name string, values, where []syntax.Expr) (_ query.Input, taken []syntax.Expr, _ error) {
	p, found := procedureNamed(name)
	if !found {
		return query.Input{}, nil, fmt.Errorf("vqload has no procedure %s; it has GET_PARAMETER, CREATE_REMOTE_TABLE, DROP_REMOTE_TABLE, "+
			"CACHE_CONTENT and CLEAN_CACHE_DATABASE", strings.ToUpper(name))
	}
	if !p.anyUser {
		if err := x.mayAdminister(ctx); err != nil {
			return query.Input{}, nil, err
		}
	}
	if p.changes && x.precedents.readOnly {
		return query.Input{}, nil, errReadOnly
	}
	if p.changes && x.defining {
		return query.Input{}, nil, fmt.Errorf("a view cannot call %s, which changes things", strings.ToUpper(name))
	}
	out := newListing(p.outputs)
	taken = slices.DeleteFunc(where, func(condition syntax.Expr) bool {
		// Any other condition filters the result.
		name := parameterOf(condition)
		return !slices.Contains(p.inputs, name) && out.schema.Index(name) >= 0
	})
	names, values, err := p.bind(values, taken)
	if err != nil {
		return query.Input{}, nil, fmt.Errorf("%s: %w", strings.ToUpper(name), err)
	}
	return query.Input{
		Steps:   []string{"call a procedure"},
		Columns: func(context.Context) (column.Schema, error) { return out.schema, nil },
		Open: func(ctx context.Context) (pipeline.Source, error) {
			texts, err := x.evaluate(ctx, values)
			if err != nil {
				return nil, err
			}
			in := arguments{}
			for at, text := range texts {
				if text != nil {
					in[names[at]] = *text
				}
			}
			err = p.run(ctx, x, in, out)
			return out.source(), err
		},
	}, taken, nil
}

// parameterOf returns the name in a condition that query.Catalog.Call gives.
func parameterOf(condition syntax.Expr) string {
	return string(condition.(*syntax.Binary).Left.(*syntax.ColumnRef).Name)
}

func (p procedure) bind(values, conditions []syntax.Expr) (names []string, _ []syntax.Expr, err error) {
	wrong := fmt.Errorf("its parameters are %s; give them in order, or as WHERE name = value, joined by AND", strings.Join(p.inputs, ", "))
	if len(values) > len(p.inputs) {
		return nil, nil, wrong
	}
	names, values = slices.Clone(p.inputs[:len(values)]), slices.Clone(values)
	for _, condition := range conditions {
		name := parameterOf(condition)
		if !slices.Contains(p.inputs, name) || slices.Contains(names, name) {
			return nil, nil, wrong
		}
		names, values = append(names, name), append(values, condition.(*syntax.Binary).Right)
	}
	return names, values, nil
}

// arguments are a call's values by parameter. NULLs are left out.
type arguments map[string]string

func (a arguments) required(name string) (string, error) {
	if a[name] == "" {
		return "", fmt.Errorf("the procedure needs a value for %s", name)
	}
	return a[name], nil
}

// flag is false unless it is given.
func (a arguments) flag(name string) (bool, error) {
	value := strings.ToLower(a[name])
	if !slices.Contains([]string{"", "true", "false"}, value) {
		return false, fmt.Errorf("%s takes true or false", name)
	}
	return value == "true", nil
}
