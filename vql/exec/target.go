package exec

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

type opener = func(context.Context, readScopes) (pipeline.Source, error)

// thenApply passes the source that is opened through a step, which takes it over.
func thenApply(open opener, step func(pipeline.Source) (pipeline.Source, error)) opener {
	return func(ctx context.Context, scopes readScopes) (pipeline.Source, error) {
		source, err := open(ctx, scopes)
		if err != nil {
			return nil, err
		}
		return step(source)
	}
}

// viewTarget is a base view that rows are written to.
type viewTarget struct {
	lineage.Location
	table load.Destination
}

// locateTable finds the table that a view's rows are written to. It does not connect.
func locateTable(ctx context.Context, r *request, view catalog.View) (viewTarget, error) {
	if view.Class == catalog.Derived {
		return viewTarget{}, fmt.Errorf("view %s is derived; write to a base view", view.Name)
	}
	at, err := r.finder().Locate(ctx, view)
	if err != nil {
		return viewTarget{}, err
	}
	if at.SQL != "" {
		return viewTarget{}, fmt.Errorf("view %s is over a query, and has no table to write to", view.Name)
	}
	connection, err := r.finder().Connection(ctx, at.DataSource)
	// The table is the one that the view reads, wherever new tables would go.
	connection.Catalog, connection.Schema = "", ""
	return viewTarget{at, load.Destination{Connection: &connection, Table: at.Table}}, err
}

// findViewTarget is locateTable for a table that must exist. A view that declares no columns gets the table's.
func findViewTarget(ctx context.Context, r *request, name catalog.Name) (viewTarget, error) {
	view, err := r.Catalog.View(ctx, name)
	if err != nil {
		return viewTarget{}, err
	}
	v, err := locateTable(ctx, r, view)
	if err != nil {
		return v, err
	}
	stored, err := storedColumns(ctx, r, v.Origin, view)
	if len(v.Columns) == 0 {
		v.Columns, v.Sources = stored, stored.Names()
	}
	return v, err
}

// receive directs a load, which is described in the view's names, to the table. Listed is as in tableNames.
func (v viewTarget) receive(planned *plannedLoad, listed []string) (err error) {
	planned.Into, planned.open = v.table, v.renaming(planned.open, listed)
	if planned.Mode == pipeline.Upsert && len(planned.Key) == 0 {
		planned.Key = v.PrimaryKey
	}
	planned.Key = slices.Clone(planned.Key)
	for i, name := range planned.Key {
		planned.Key[i], err = v.tableName(name)
		if err != nil {
			return err
		}
	}
	return nil
}

// tableName returns the table's name for a column of the view.
func (v viewTarget) tableName(name string) (string, error) {
	at := v.Columns.Index(name)
	if at < 0 {
		return name, fmt.Errorf("view %s has no column %s; it has %s", v.View.Name, name, strings.Join(v.Columns.Names(), ", "))
	}
	return v.Sources[at], nil
}

// tableNames returns the table's names for a source's columns. These are the
// view's columns of their own names or, if any are listed, those in that order.
func (v viewTarget) tableNames(own, listed []string) (names []string, _ error) {
	inView := listed
	if len(inView) == 0 {
		inView = own
	}
	for _, name := range inView {
		inTable, err := v.tableName(name)
		// A view that follows its table leaves other names for the table to judge, which lets add_columns work.
		if err != nil && len(v.View.Columns) > 0 {
			return nil, err
		}
		names = append(names, inTable)
	}
	if len(names) != len(own) {
		return nil, fmt.Errorf("there are %d values for %d columns (%s)", len(own), len(names), strings.Join(listed, ", "))
	}
	return names, nil
}

// renaming gives a source's columns their tableNames.
func (v viewTarget) renaming(open opener, listed []string) opener {
	return thenApply(open, func(source pipeline.Source) (pipeline.Source, error) {
		own := source.Info().Schema.Names()
		names, err := v.tableNames(own, listed)
		if err != nil {
			_ = source.Close()
			return nil, err
		}
		if slices.Equal(names, own) {
			return source, nil
		}
		picks := make([]pipeline.Pick, len(names))
		for i, name := range names {
			picks[i] = pipeline.Pick{From: i, Name: name}
		}
		return pipeline.Select(source, picks, pipeline.NoLimit), nil
	})
}
