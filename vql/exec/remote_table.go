package exec

import (
	"context"
	"errors"
	"fmt"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

func handleCreateRemoteTable(s *Session, st *syntax.CreateRemoteTable) command {
	return command{
		name: "CREATE REMOTE TABLE", run: queueOrLoad,
		options: loadOptions(st.Options, st.Context, st.Query), query: ownQuery{st.Query, s.database},
		explain: explainPlanned(planCreateRemoteTable, st),
		load: &loadCommand{
			operation: "CREATE", target: s.name(syntax.Ref{Name: st.Name}), run: usingCaches(bind(createRemoteTable, st)),
			checkRepeatable: bind(checkRemoteTableRepeatable, st),
			identity: func() []any {
				bare := *st
				bare.Query, bare.Context, bare.Options = nil, syntax.Context{}, nil
				return []any{bare}
			},
		},
	}
}

func createRemoteTable(ctx context.Context, r *request, st *syntax.CreateRemoteTable) error {
	planned, err := planCreateRemoteTable(ctx, r, st)
	if err != nil {
		return err
	}
	return suggestReplace(writeAndShow(ctx, r, planned), "write CREATE OR REPLACE REMOTE TABLE")
}

func planCreateRemoteTable(ctx context.Context, r *request, st *syntax.CreateRemoteTable) (plannedLoad, error) {
	t, err := newRemoteTable(r.database, string(st.Name), st.Placement)
	if err != nil {
		return plannedLoad{}, err
	}
	t.query, t.replace = st.Query, st.Replace
	return t.plan(ctx, r, "LOAD")
}

var errSecondRun = errors.New("the second run would find that the table exists; schedule CREATE OR REPLACE")

func checkRemoteTableRepeatable(ctx context.Context, r *request, st *syntax.CreateRemoteTable) error {
	if !st.Replace {
		return errSecondRun
	}
	planned, err := planCreateRemoteTable(ctx, r, st)
	if err != nil {
		return err
	}
	return planned.check(ctx, r)
}

// remoteTable is a table to make from a query.
type remoteTable struct {
	dataSource catalog.Name
	table      adapters.TableName
	// database is what the query's names are relative to.
	database string
	query    *syntax.Query
	replace  bool
}

func newRemoteTable(database, table string, p syntax.Placement) (remoteTable, error) {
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

// plan describes the load that makes the table.
func (t remoteTable) plan(ctx context.Context, r *request, operation string) (plannedLoad, error) {
	connection, err := r.finder().Connection(ctx, t.dataSource)
	planned := r.reader().loadFrom(operation, t.database, t.query)
	planned.Into = load.Destination{Connection: &connection, Table: connection.Qualify(t.table)}
	planned.Mode = pipeline.Create
	if t.replace {
		planned.Mode = pipeline.Recreate
	}
	return planned, err
}

func suggestReplace(err error, how string) error {
	if errors.Is(err, pipeline.ErrExists) {
		return fmt.Errorf("%w; to replace it, %s", err, how)
	}
	return err
}

// putLoadedView stores a view even if the statement was cancelled meanwhile, since its table is loaded.
func putLoadedView(ctx context.Context, r *request, view catalog.View, replace bool) error {
	if r.dryRun {
		return nil
	}
	return r.Catalog.Put(context.WithoutCancel(ctx), view, replace)
}

// hasOwnTable is true of a view whose table was made from its query.
func hasOwnTable(view catalog.View) bool { return view.Class != catalog.Derived && view.Query != "" }
