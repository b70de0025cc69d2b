package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/exec/define"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

func handleCreateRemoteTable(s *Session, st *syntax.CreateRemoteTable) command {
	plan := planner(bindResult(planCreateRemoteTable, st))
	create := func(ctx context.Context, r *request) error {
		return suggestReplace(plan.write(ctx, r), "write CREATE OR REPLACE REMOTE TABLE")
	}
	return command{
		name: "CREATE REMOTE TABLE", run: queueOrLoad,
		options: loadOptions(st.Options, st.Context, st.Query), query: ownQuery{st.Query, s.database},
		explain: plan.explain,
		load: &loadCommand{
			operation: "CREATE", target: s.name(syntax.Ref{Name: st.Name}), run: usingCaches(create),
			checkRepeatable: ifReplacing(st.Creation, plan.check),
			identity: func() []any {
				bare := *st
				bare.Query, bare.Context, bare.Options = nil, syntax.Context{}, nil
				return []any{bare}
			},
		},
	}
}

func planCreateRemoteTable(ctx context.Context, r *request, st *syntax.CreateRemoteTable) (plannedLoad, error) {
	t, err := newRemoteTable(r.database, string(st.Name), st.Placement)
	if err != nil {
		return plannedLoad{}, err
	}
	t.query, t.replace = st.Query, st.Replace
	return t.plan(ctx, r, "LOAD")
}

// ifReplacing is loadCommand.checkRepeatable for a CREATE.
func ifReplacing(creation syntax.Creation, check action) action {
	if !creation.Replace {
		return refuse(errors.New("the second run would find that the table exists; schedule CREATE OR REPLACE"))
	}
	return check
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

func runCreateRemoteTable(ctx context.Context, r *request, in arguments, out *listing) error {
	replaceView := in.isTrue("replace_base_view_if_exist")
	t, view, err := readRemoteTable(ctx, r, in)
	if err != nil {
		return err
	}
	_, err = viewToReplace(ctx, r, view.Name, replaceView)
	if errors.Is(err, catalog.ErrExists) {
		return fmt.Errorf("view %s %w; to replace it, give replace_base_view_if_exist = true", view.Name, catalog.ErrExists)
	} else if err != nil {
		return err
	}
	view.Query, t.query, err = adoptQueryText(ctx, r, &view, in["query"])
	if err != nil {
		return err
	}
	planned, err := t.plan(ctx, r, "LOAD")
	if err != nil {
		return err
	}
	record, err := write(ctx, r, planned)
	if err != nil {
		return suggestReplace(err, "give replace_remote_table_if_exist = true")
	}
	view.Origin = &catalog.Origin{DataSource: t.dataSource, Table: planned.Into.Table}
	if err := putLoadedView(ctx, r, view, replaceView); err != nil {
		return err
	}
	written := formatInt(record.Written)
	steps := []string{"Created remote table " + t.table.Name, "Inserted " + written + " rows", "Created base view " + view.Name.Name}
	if r.dryRun {
		steps = []string{
			strings.Join(record.Statements, ";\n"), "Would insert " + written + " rows", "Would create base view " + view.Name.Name,
		}
	}
	for i, rows := range []string{"", written, ""} {
		step := fmt.Sprintf("Step %d of 3: %s", i+1, steps[i])
		out.add(formatInt(int64(i+1)), "OK", "", t.table.Name, view.Name.Name, view.Name.Database, rows, step)
		out.rows[i][out.schema.Index("error")] = nil
	}
	return nil
}

func readRemoteTable(ctx context.Context, r *request, in arguments) (t remoteTable, view catalog.View, _ error) {
	t.table = adapters.TableName{Catalog: in["datasource_catalog"], Schema: in["datasource_schema"], Name: in["remote_table_name"]}
	t.replace = in.isTrue("replace_remote_table_if_exist")
	if in["create_table_template"] != "" || in["create_table_template_parameters"] != "" {
		return t, view, errNoTemplates
	}
	t.dataSource = nameArgument(ctx, r, catalog.KindDataSource, in["datasource_database_name"], in["datasource_name"])
	view.Name = nameArgument(ctx, r, catalog.KindView, in["base_view_database_name"], cmp.Or(in["base_view_name"], t.table.Name))
	view.Class, view.Folder, t.database = catalog.Base, define.FolderPath(syntax.Text(in["base_view_folder"])), view.Name.Database

	var options syntax.Options
	for option := range strings.FieldsFuncSeq(in["options"], func(r rune) bool { return r == ',' }) {
		key, value, _ := strings.Cut(option, "=")
		options = append(options, syntax.Option{Key: strings.Trim(key, " '"), Value: strings.Trim(value, " '")})
	}
	return t, view, addOptions(ctx, r, optionClauses{given: options})
}

// nameArgument reads a name from text: as it is written if there is such an
// element, and else as a bare name would be.
func nameArgument(ctx context.Context, r *request, kind catalog.Kind, database, name string) catalog.Name {
	database = cmp.Or(database, r.database)
	if _, err := r.Catalog.Database(ctx, database); err != nil {
		database = strings.ToLower(database)
	}
	if _, err := r.Catalog.Entry(ctx, catalog.Ref{Kind: kind, Name: catalog.Name{Database: database, Name: name}}); err != nil {
		name = strings.ToLower(name)
	}
	if kind == catalog.KindDataSource {
		return catalog.DataSourceIn(database, syntax.Ref{Name: syntax.Name(name)})
	}
	return catalog.Name{Database: database, Name: name}
}

func runDropRemoteTable(ctx context.Context, r *request, in arguments, out *listing) error {
	name, cascade := in["base_view_name"], in.isTrue("drop_base_view_on_cascade")
	view, err := r.Catalog.View(ctx, nameArgument(ctx, r, catalog.KindView, in["base_view_database_name"], name))
	if err != nil {
		return err
	}
	if !hasOwnTable(view) || view.TableUnclaimed {
		return fmt.Errorf("the table of view %s was not made by CREATE_REMOTE_TABLE or a summary, "+
			"so it is not ours to drop; DROP VIEW removes the view", view.Name)
	}
	users, err := r.Catalog.Downstream(ctx, catalog.RefOf(view))
	if err != nil {
		return err
	}
	if len(users) > 0 && !cascade {
		return errors.Join(catalog.InUseError(catalog.RefOf(view), users), errors.New("drop_base_view_on_cascade = true does that here"))
	}
	target, err := locateTable(ctx, r, view)
	if err != nil {
		return err
	}
	table := target.table
	if r.dryRun {
		out.add(fmt.Sprintf("Would drop remote table %s and view %s", table.Table, view.Name))
		return nil
	}
	database, err := r.Runtime.Connect(ctx, *table.Connection)
	if err != nil {
		return err
	}
	if err := load.DropTable(ctx, database, table.Table); err != nil {
		return err
	}
	out.add(fmt.Sprintf("Step 1 of 2: Dropped remote table %s", table.Table))
	out.add(fmt.Sprintf("Step 2 of 2: Dropped view %s", view.Name))
	return dropElement(context.WithoutCancel(ctx), r, catalog.RefOf(view), cascade)
}
