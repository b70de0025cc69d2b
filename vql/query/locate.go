package query

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

// site is a database that can run SQL.
type site struct {
	load.Connection
	database adapters.Database
	family   family
}

// siteOf returns the same site for all data sources that reach one database alike.
func (x *execution) siteOf(ctx context.Context, c load.Connection) (*site, error) {
	adapter, err := x.Runtime.AdapterOf(c)
	if err != nil {
		return nil, err
	}
	database, err := x.Runtime.Connect(ctx, c)
	if err != nil {
		return nil, err
	}
	if x.sites[database] == nil {
		x.sites[database] = &site{c, database, familyOf(adapter.Name)}
	}
	return x.sites[database], nil
}

// locate finds the table that holds an input. It returns the table opened, or
// nil for an input that only its own Open can read.
func (x *execution) locate(ctx context.Context, leaf *relation) (pipeline.Source, error) {
	in := leaf.input
	if in.Stored == nil {
		return nil, nil
	}
	stored, err := in.Stored(ctx)
	if err != nil || stored == nil {
		return nil, err
	}
	at, err := x.siteOf(ctx, stored.Connection)
	// Not every query can be a subquery in a database that we know little of.
	if err != nil || at.family == basic && stored.Relation.SQL != "" {
		return nil, err
	}
	source, err := x.Scope.OpenRelation(ctx, stored.Connection, stored.Relation, x.Overrides)
	switch {
	case errors.Is(err, adapters.ErrNoTable) && x.explaining:
		x.tables[leaf] = plainTable(at, stored.Relation.Table, leaf, func(c *attribute) string { return c.Name })
		return nil, nil
	case errors.Is(err, adapters.ErrNoTable):
		// Open knows better what to say.
		return nil, nil
	case err != nil:
		return nil, err
	}
	t := &table{site: at, name: stored.Relation.Table.Name, from: stored.Relation.Table.SQL(at.database), columns: map[*attribute]column.Column{}}
	if d, ok := source.(pipeline.Delegable); ok && (at.family == duckDB || stored.Relation.SQL != "") {
		_, sql := d.Query()
		t.from = "(" + sql + "\n)"
	}
	if stored.Relation.SQL != "" {
		t.name = ""
	}
	actual := source.Info().Schema
	for i, c := range leaf.columns {
		name := c.Name
		if len(stored.Sources) > 0 {
			name = stored.Sources[i]
		}
		found := actual.Index(name)
		if found < 0 {
			return nil, errors.Join(fmt.Errorf("%s has no column %s; it has %s", source.Info().Name, name, strings.Join(actual.Names(), ", ")), source.Close())
		}
		t.columns[c] = actual[found]
	}
	x.tables[leaf] = t
	return source, nil
}

// plainTable is a table that holds a relation's columns as they are.
func plainTable(at *site, name adapters.TableName, r *relation, nameOf func(*attribute) string) *table {
	t := &table{site: at, from: name.SQL(at.database), columns: map[*attribute]column.Column{}}
	for _, c := range r.columns {
		t.columns[c] = column.Column{Name: nameOf(c), Type: c.Type}
	}
	return t
}

// fitAsAliases reports whether any database can give a result these names.
func fitAsAliases(schema column.Schema) bool {
	const longest = 63
	seen := map[string]bool{}
	for _, c := range schema {
		folded := strings.ToLower(c.Name)
		if seen[folded] || len(c.Name) > longest || c.Name == "" || c.Name != strings.TrimSpace(c.Name) || strings.Contains(c.Name, "\x00") {
			return false
		}
		seen[folded] = true
	}
	return true
}

// settle opens the inputs that are in no database. It returns the columns of
// those whose types came from a sample, and did not hold for the rest.
func (x *execution) settle(ctx context.Context, r *relation) (map[string]column.Schema, error) {
	settled := map[string]column.Schema{}
	for _, leaf := range r.leaves() {
		if x.tables[leaf] == nil {
			source, err := x.locate(ctx, leaf)
			if source != nil {
				err = source.Close()
			}
			if err != nil {
				return nil, err
			}
		}
		if x.tables[leaf] != nil || x.explaining || leaf.input.Name == "" {
			continue
		}
		source, err := x.source(ctx, leaf)
		if err == nil {
			err = pipeline.Settled(ctx, source.Source)
		}
		if err != nil {
			return nil, err
		}
		schema := source.Info().Schema
		if !slices.EqualFunc(schema, leaf.columns, func(now column.Column, was *attribute) bool { return now.Type == was.Type }) {
			settled[leaf.input.Name] = schema
		}
	}
	return settled, nil
}

func sourceKey(leaf *relation) string {
	if in := leaf.input; in.Name != "" {
		return in.Name + "\x00" + in.asked
	}
	return fmt.Sprintf("%p", leaf)
}

// source opens an input once for all uses that asked the same of it.
func (x *execution) source(ctx context.Context, leaf *relation) (borrowed, error) {
	key := sourceKey(leaf)
	if x.sources[key] == nil {
		source, err := leaf.input.Open(ctx)
		if err != nil {
			return borrowed{}, err
		}
		x.sources[key], x.cleanUps = source, append(x.cleanUps, source.Close)
	}
	return borrowed{x.sources[key]}, nil
}

// borrowed is a source that its opener closes.
type borrowed struct{ pipeline.Source }

func (borrowed) Close() error { return nil }
