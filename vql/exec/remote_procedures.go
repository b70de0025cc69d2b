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
)

func createRemoteTableProcedure() procedure {
	return procedure{
		inputs: []string{
			"remote_table_name", "replace_remote_table_if_exist", "query", "datasource_database_name", "datasource_name",
			"datasource_catalog", "datasource_schema", "base_view_database_name", "base_view_name", "base_view_folder",
			"replace_base_view_if_exist", "options", "create_table_template", "create_table_template_parameters",
		},
		outputs: `phase int, status text, error text, remote_table text, base_view text, base_view_database text, ` +
			`inserted_rows long, "stored procedure result" text`,
		changes: true, run: runCreateRemoteTable,
	}
}

func runCreateRemoteTable(ctx context.Context, x *execution, in arguments, out *listing) error {
	t, view, replaceView, err := x.readRemoteTable(ctx, in)
	if err != nil {
		return err
	}
	if _, err := x.checkFree(ctx, view.Name, replaceView); errors.Is(err, catalog.ErrExists) {
		return fmt.Errorf("view %s %w; to replace it, give replace_base_view_if_exist = true", view.Name, catalog.ErrExists)
	} else if err != nil {
		return err
	}
	view.Query, t.query, err = x.keepQueryText(ctx, &view, in["query"])
	if err != nil {
		return err
	}
	run, err := x.loadOf(ctx, "LOAD", t)
	if err != nil {
		return err
	}
	record, err := x.write(ctx, run)
	if err != nil {
		return suggestReplace(err, "give replace_remote_table_if_exist = true")
	}
	view.Origin = &catalog.Origin{DataSource: t.dataSource, Table: run.Into.Table}
	if err := x.putUnlessDry(ctx, view, replaceView); err != nil {
		return err
	}
	steps := []string{"Created remote table " + t.table.Name, "Inserted " + whole(record.Written) + " rows", "Created base view " + view.Name.Name}
	if x.dryRun {
		steps = []string{strings.Join(record.Statements, ";\n"), "Would insert " + whole(record.Written) + " rows", "Would create base view " + view.Name.Name}
	}
	for i, rows := range []string{"", whole(record.Written), ""} {
		out.add(whole(int64(i+1)), "OK", "", t.table.Name, view.Name.Name, view.Name.Database, rows, fmt.Sprintf("Step %d of 3: %s", i+1, steps[i]))
		out.rows[i][2] = nil
	}
	return nil
}

func (x *execution) readRemoteTable(ctx context.Context, in arguments) (t remoteTable, view catalog.View, replaceView bool, err error) {
	var failures [5]error
	t.table = adapters.TableName{Catalog: in["datasource_catalog"], Schema: in["datasource_schema"]}
	t.table.Name, failures[0] = in.required("remote_table_name")
	_, failures[1] = in.required("query")
	_, failures[2] = in.required("datasource_name")
	t.replace, failures[3] = in.flag("replace_remote_table_if_exist")
	replaceView, failures[4] = in.flag("replace_base_view_if_exist")
	err = cmp.Or(failures[:]...)
	if err != nil {
		return t, view, false, err
	}
	if in["create_table_template"] != "" || in["create_table_template_parameters"] != "" {
		return t, view, false, errNoTemplates
	}
	t.dataSource = x.nameArgument(ctx, catalog.KindDataSource, in["datasource_database_name"], in["datasource_name"])
	view.Name = x.nameArgument(ctx, catalog.KindView, in["base_view_database_name"], cmp.Or(in["base_view_name"], t.table.Name))
	view.Class, view.Folder, t.database = catalog.Base, define.FolderPath(syntax.Text(in["base_view_folder"])), view.Name.Database

	var options syntax.Options
	for option := range strings.FieldsFuncSeq(in["options"], func(r rune) bool { return r == ',' }) {
		key, value, _ := strings.Cut(option, "=")
		options = append(options, syntax.Option{Key: strings.Trim(key, " '"), Value: strings.Trim(value, " '")})
	}
	return t, view, replaceView, x.addOptions(ctx, options)
}

// nameArgument reads a name from text: as it is spelt if there is such an
// element, and else as a bare name would be.
func (x *execution) nameArgument(ctx context.Context, kind catalog.Kind, database, name string) catalog.Name {
	database = cmp.Or(database, x.database)
	if _, err := x.Catalog.Database(ctx, database); err != nil {
		database = strings.ToLower(database)
	}
	if _, err := x.Catalog.Entry(ctx, catalog.Ref{Kind: kind, Name: catalog.Name{Database: database, Name: name}}); err != nil {
		name = strings.ToLower(name)
	}
	if kind == catalog.KindDataSource {
		return catalog.DataSourceIn(database, syntax.Ref{Name: syntax.Name(name)})
	}
	return catalog.Name{Database: database, Name: name}
}

func dropRemoteTableProcedure() procedure {
	return procedure{
		inputs:  []string{"base_view_database_name", "base_view_name", "drop_base_view_on_cascade"},
		outputs: `"stored procedure result" text`,
		changes: true, run: runDropRemoteTable,
	}
}

func runDropRemoteTable(ctx context.Context, x *execution, in arguments, out *listing) error {
	name, errName := in.required("base_view_name")
	cascade, errFlag := in.flag("drop_base_view_on_cascade")
	if err := cmp.Or(errName, errFlag); err != nil {
		return err
	}
	view, err := x.Catalog.View(ctx, x.nameArgument(ctx, catalog.KindView, in["base_view_database_name"], name))
	if err != nil {
		return err
	}
	if !hasOwnTable(view) || view.TableUnclaimed {
		return fmt.Errorf("the table of view %s was not made by CREATE_REMOTE_TABLE or a summary, so it is not ours to drop; DROP VIEW removes the view", view.Name)
	}
	if users, err := x.Catalog.Downstream(ctx, catalog.RefOf(view)); err != nil {
		return err
	} else if len(users) > 0 && !cascade {
		return errors.Join(catalog.InUseError(catalog.RefOf(view), users), errors.New("drop_base_view_on_cascade = true does that here"))
	}
	_, table, err := x.tableOf(ctx, view)
	if err != nil {
		return err
	}
	if x.dryRun {
		out.add(fmt.Sprintf("Would drop remote table %s and view %s", table.Table, view.Name))
		return nil
	}
	database, err := x.Runtime.Connect(ctx, *table.Connection)
	if err != nil {
		return err
	}
	if err := load.DropTable(ctx, database, table.Table); err != nil {
		return err
	}
	out.add(fmt.Sprintf("Step 1 of 2: Dropped remote table %s", table.Table))
	out.add(fmt.Sprintf("Step 2 of 2: Dropped view %s", view.Name))
	return x.dropElement(context.WithoutCancel(ctx), catalog.RefOf(view), cascade)
}
