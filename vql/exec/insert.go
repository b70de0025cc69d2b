package exec

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

type opener = func(context.Context) (pipeline.Source, error)

// tableOf finds the table that a view's rows are written to.
func (x *execution) tableOf(ctx context.Context, view catalog.View) (lineage.Location, load.Destination, error) {
	if view.Class == catalog.Derived {
		return lineage.Location{}, load.Destination{}, fmt.Errorf("view %s is derived; write to a base view", view.Name)
	}
	at, err := x.Locate(ctx, view)
	if err != nil {
		return at, load.Destination{}, err
	}
	if at.SQL != "" {
		return at, load.Destination{}, fmt.Errorf("view %s is over a query, and has no table to write to", view.Name)
	}
	connection, err := x.Connection(ctx, at.DataSource)
	// The table is the one that the view reads, wherever new tables would go.
	connection.Catalog, connection.Schema = "", ""
	return at, load.Destination{Connection: &connection, Table: at.Table}, err
}

// viewTarget is a base view that rows are written to.
type viewTarget struct {
	lineage.Location
	table load.Destination
}

func (x *execution) viewTarget(ctx context.Context, name syntax.Ref) (v viewTarget, err error) {
	view, err := x.Catalog.View(ctx, x.name(name))
	if err != nil {
		return v, err
	}
	v.Location, v.table, err = x.tableOf(ctx, view)
	if err != nil {
		return v, err
	}
	// This also keeps a load from making a table that has gone.
	stored, err := x.StoredColumns(ctx, lineage.Location{Origin: v.Origin, View: view}, x.overrides)
	if len(v.Columns) == 0 {
		v.Columns, v.Sources = stored, stored.Names()
	}
	return v, err
}

// aim sends a load that is described in the view's names to its table. Listed
// is as in renaming.
func (v viewTarget) aim(run *loading, listed []string) (err error) {
	run.Into, run.Open = v.table, renaming(v.Location, run.Open, listed)
	if run.Mode == pipeline.Upsert && len(run.Key) == 0 {
		run.Key = v.PrimaryKey
	}
	run.Key, err = sourcesOf(v.Location, run.Key, false)
	return err
}

func (x *execution) insertLoad(ctx context.Context, s *syntax.Insert) (run loading, _ error) {
	into, err := x.viewTarget(ctx, s.Into)
	if err != nil {
		return run, err
	}
	names := texts(s.Columns)
	if s.Query != nil {
		run = x.loadFrom("INSERT", x.database, s.Query)
	} else if run = x.loadValues(s.Values.Rows); len(names) == 0 {
		names = into.Columns.Names()
	}
	run.Mode = pipeline.Append
	if s.Upsert != nil {
		run.Mode, run.Key = pipeline.Upsert, texts(s.Upsert.Key)
	}
	err = into.aim(&run, names)
	return run, err
}

func (x *execution) insert(ctx context.Context, s *syntax.Insert) error {
	run, err := x.insertLoad(ctx, s)
	if err != nil {
		return err
	}
	return x.writeAndShow(ctx, run)
}

// sourcesOf returns the table's names for some of a view's columns. With
// passUnknown, other names are left for the table to judge.
func sourcesOf(at lineage.Location, names []string, passUnknown bool) ([]string, error) {
	sources := slices.Clone(names)
	for i, name := range names {
		if found := at.Columns.Index(name); found >= 0 {
			sources[i] = at.Sources[found]
		} else if !passUnknown {
			return nil, fmt.Errorf("view %s has no column %s; it has %s", at.View.Name, name, strings.Join(at.Columns.Names(), ", "))
		}
	}
	return sources, nil
}

// renaming gives a source's columns the names that they have in the view's
// table. They are the view's columns of their own names or, if any are
// listed, those in that order.
func renaming(at lineage.Location, open opener, listed []string) opener {
	return func(ctx context.Context) (pipeline.Source, error) {
		source, err := open(ctx)
		if err != nil {
			return nil, err
		}
		own := source.Info().Schema.Names()
		names := listed
		if len(names) == 0 {
			names = own
		}
		// A view that follows its table lets add_columns work.
		names, err = sourcesOf(at, names, len(at.View.Columns) == 0)
		if err == nil && len(names) != len(own) {
			err = fmt.Errorf("there are %d values for %d columns (%s)", len(own), len(names), strings.Join(listed, ", "))
		}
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
	}
}

func texts(names []syntax.Name) []string {
	all := make([]string, len(names))
	for i, name := range names {
		all[i] = string(name)
	}
	return all
}
