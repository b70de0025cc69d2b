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

func runCreateRemoteTable(ctx context.Context, r *request, in arguments, out *listing) error {
	t, view, replaceView, err := readRemoteTable(ctx, r, in)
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

func readRemoteTable(ctx context.Context, r *request, in arguments) (t remoteTable, view catalog.View, replaceView bool, err error) {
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
	t.dataSource = nameArgument(ctx, r, catalog.KindDataSource, in["datasource_database_name"], in["datasource_name"])
	view.Name = nameArgument(ctx, r, catalog.KindView, in["base_view_database_name"], cmp.Or(in["base_view_name"], t.table.Name))
	view.Class, view.Folder, t.database = catalog.Base, define.FolderPath(syntax.Text(in["base_view_folder"])), view.Name.Database

	var options syntax.Options
	for option := range strings.FieldsFuncSeq(in["options"], func(r rune) bool { return r == ',' }) {
		key, value, _ := strings.Cut(option, "=")
		options = append(options, syntax.Option{Key: strings.Trim(key, " '"), Value: strings.Trim(value, " '")})
	}
	return t, view, replaceView, addOptions(ctx, r, optionClauses{given: options})
}

// nameArgument reads a name from text: as it is spelt if there is such an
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
	name, errName := in.required("base_view_name")
	cascade, errFlag := in.flag("drop_base_view_on_cascade")
	if err := cmp.Or(errName, errFlag); err != nil {
		return err
	}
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
