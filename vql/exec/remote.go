package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/exec/define"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

// remoteTable is a table to make from a query.
type remoteTable struct {
	dataSource catalog.Name
	table      adapters.TableName
	// database is what the query's names are relative to.
	database string
	query    *syntax.Query
	replace  bool
}

func placed(database, table string, p syntax.Placement) (remoteTable, error) {
	t := remoteTable{
		dataSource: catalog.DataSourceIn(database, p.Into), database: database,
		table: adapters.TableName{Catalog: string(p.Catalog), Schema: string(p.Schema), Name: table},
	}
	if len(p.Indexes) > 0 || p.Template != "" {
		return t, errNoTemplates
	}
	return t, nil
}

var errNoTemplates = syntax.Lacks("CREATE INDEX clauses and table templates; " +
	"make the index or the table in the database once, and later loads keep it")

// loadOf describes the load that makes a remote table.
func (x *execution) loadOf(ctx context.Context, operation string, t remoteTable) (loading, error) {
	connection, err := x.Connection(ctx, t.dataSource)
	run := x.loadFrom(operation, t.database, t.query)
	run.Into, run.Mode = load.Destination{Connection: &connection, Table: connection.Qualify(t.table)}, pipeline.Create
	if t.replace {
		run.Mode = pipeline.Recreate
	}
	return run, err
}

func (x *execution) remoteTableLoad(ctx context.Context, s *syntax.CreateRemoteTable) (loading, error) {
	t, err := placed(x.database, string(s.Name), s.Placement)
	if err != nil {
		return loading{}, err
	}
	t.query, t.replace = s.Query, s.Replace
	return x.loadOf(ctx, "LOAD", t)
}

func (x *execution) createRemoteTable(ctx context.Context, s *syntax.CreateRemoteTable) error {
	run, err := x.remoteTableLoad(ctx, s)
	if err != nil {
		return err
	}
	return suggestReplace(x.writeAndShow(ctx, run), "write CREATE OR REPLACE REMOTE TABLE")
}

func suggestReplace(err error, how string) error {
	if errors.Is(err, pipeline.ErrExists) {
		return fmt.Errorf("%w; to replace it, %s", err, how)
	}
	return err
}

// checkFree refuses a view's name before its table is loaded. It returns the
// view that is to be replaced, if any.
func (x *execution) checkFree(ctx context.Context, name catalog.Name, replace bool) (catalog.View, error) {
	if _, err := x.Catalog.Database(ctx, name.Database); err != nil {
		return catalog.View{}, err
	}
	old, err := x.Catalog.View(ctx, name)
	switch {
	case errors.Is(err, catalog.ErrNotFound):
		return old, nil
	case err == nil && !replace:
		return old, fmt.Errorf("view %s %w; CREATE OR REPLACE replaces it", name, catalog.ErrExists)
	}
	return old, err
}

func (x *execution) createSummary(ctx context.Context, s *syntax.CreateSummary) (err error) {
	view := catalog.View{Header: x.reader().Header(s.Name, catalog.Summary, s.Labels)}
	old, err := x.checkFree(ctx, view.Name, s.Replace)
	if err != nil {
		return err
	}
	view.Columns, err = define.Columns(s.Columns, true)
	if err != nil {
		return err
	}
	view.PrimaryKey, err = define.Key(s.PrimaryKey, view.Columns)
	if err != nil {
		return err
	}
	t, err := placed(view.Name.Database, cmp.Or(string(s.Relation), view.Name.Name), s.Placement)
	if err := errors.Join(err, x.reader().Cache(&view, s.Storage)); err != nil {
		return err
	}
	view.Query, _, err = x.keepQuery(ctx, &view, s.Query)
	if err != nil {
		return err
	}
	t.query = s.Query
	if s.LoadQuery != "" {
		view.LoadQuery, t.query, err = x.keepQueryText(ctx, &view, string(s.LoadQuery))
		if err != nil {
			return err
		}
	}
	// An export describes a summary whose table is there already.
	if s.Into.Name == "" {
		if err := x.placeOnWrapper(ctx, &view, s.SearchMethods); err != nil {
			return err
		}
		return x.putUnlessDry(ctx, view, s.Replace)
	}
	source, err := x.Catalog.DataSource(ctx, t.dataSource)
	if err != nil {
		return err
	}
	t.table = load.Connection{Catalog: source.TargetCatalog, Schema: source.TargetSchema}.Qualify(t.table)
	view.Origin = &catalog.Origin{DataSource: t.dataSource, Table: t.table}
	if s.Immediate == nil || bool(*s.Immediate) {
		ownsTable := old.Class == catalog.Summary && old.Origin != nil && *old.Origin == *view.Origin
		t.replace = s.IfExists == "REPLACE" || s.IfExists == "" && ownsTable
		run, err := x.loadOf(ctx, "SUMMARY", t)
		if err != nil {
			return err
		}
		if err := x.writeAndShow(ctx, run); err != nil {
			return suggestReplace(err, "add IF RELATION EXISTS REPLACE")
		}
	} else {
		view.TableUnclaimed = s.IfExists != "REPLACE" && (old.Origin == nil || *old.Origin != *view.Origin || old.Query == "" || old.TableUnclaimed)
	}
	return x.putUnlessDry(ctx, view, s.Replace)
}

// putUnlessDry also outlasts a cancellation, since the view's table is loaded.
func (x *execution) putUnlessDry(ctx context.Context, view catalog.View, replace bool) error {
	if x.dryRun {
		return nil
	}
	return x.Catalog.Put(context.WithoutCancel(ctx), view, replace)
}

// hasOwnTable is true of a view whose table was made from its query.
func hasOwnTable(view catalog.View) bool { return view.Class != catalog.Derived && view.Query != "" }

func (x *execution) refreshLoad(ctx context.Context, view catalog.View) (loading, *syntax.Query, error) {
	if !hasOwnTable(view) {
		return loading{}, nil, fmt.Errorf("view %s has no query to load; REFRESH is for summaries, cached views and the views that CREATE_REMOTE_TABLE makes", view.Name)
	}
	if err := x.checkOwner(ctx, view); err != nil {
		return loading{}, nil, err
	}
	stored, err := syntax.ParseQuery(cmp.Or(view.LoadQuery, view.Query))
	if err != nil {
		return loading{}, nil, err
	}
	at, into, err := x.tableOf(ctx, view)
	run := x.asDefiner().loadFrom("REFRESH", view.Name.Database, stored.Query)
	run.Into = into
	switch {
	case view.TableUnclaimed:
		run.Mode = pipeline.Create
	case len(at.Columns) == 0:
		run.Mode = pipeline.Refresh
	default:
		run.Mode, run.Open = pipeline.Replace, renaming(at, run.Open, nil)
	}
	return run, stored.Query, err
}

func (x *execution) refresh(ctx context.Context, s *syntax.Refresh) error {
	view, err := x.Catalog.View(ctx, x.name(s.Name))
	if err != nil {
		return err
	}
	run, q, err := x.refreshLoad(ctx, view)
	if err != nil {
		return err
	}
	unlinked := len(view.Reads) == 0
	if unlinked {
		if _, _, err := x.asDefiner().keepQuery(ctx, &view, q); err != nil {
			return err
		}
	}
	if err := x.writeAndShow(ctx, run); err != nil || !view.TableUnclaimed && !unlinked || x.dryRun {
		return suggestReplace(err, "define the summary with IF RELATION EXISTS REPLACE")
	}
	return x.Catalog.UpdateView(context.WithoutCancel(ctx), view.Name, func(v *catalog.View) error {
		if v.Query == view.Query {
			v.TableUnclaimed, v.Reads = false, view.Reads
		}
		return nil
	})
}
