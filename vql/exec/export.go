package exec

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/exec/define"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/vql/syntax"
)

// export is DESC VQL. Its script replaces what exists and drops nothing, so it
// is safe to run anywhere, and twice.
func (x *execution) export(ctx context.Context, s *syntax.Desc) error {
	entries, err := x.exported(ctx, s)
	if err != nil {
		return err
	}
	var script, settings []string
	database := ""
	for _, entry := range entries {
		if ref := entry.Ref(); ref.Kind == catalog.KindDataSource && ref.Name == catalog.Embedded {
			continue
		}
		statement, setting, err := x.definitionOf(ctx, entry)
		if err != nil {
			return err
		}
		if in := entry.Name.Database; in != "" && in != database {
			script, database = append(script, "CONNECT DATABASE "+syntax.Name(in).Quoted()+";"), in
		}
		owner, err := x.spellOwner(ctx, entry)
		if err != nil {
			return err
		}
		script = append(append(script, statement+";"), owner...)
		if setting != "" {
			settings = append(settings, setting+";")
		}
	}
	script = append(script, settings...)
	if slices.ContainsFunc(script, func(statement string) bool { return strings.Contains(statement, "${databases.") }) {
		x.sink.Notice("secrets are written as ${...}; to run the script, put their values in a file and name it with --properties")
	}
	if s.What == "" && s.Name.Name == "" || s.What == "DATABASE" {
		x.sink.Notice("users, grants, restrictions and schedules are not exported; " +
			"create the users before you run the script, and after it the restrictions, the grants and the schedules, in that order")
	}
	return x.emitScript(ctx, script)
}

// exported lists what a DESC VQL covers, each element after those it uses.
func (x *execution) exported(ctx context.Context, s *syntax.Desc) ([]catalog.Entry, error) {
	// What a view is built on is for administrators alone.
	withDependencies := IsAdministrator(ctx, x.user)
	for _, option := range s.Options {
		key, yes := strings.ToLower(option.Key), strings.EqualFold(option.Value, "yes")
		switch {
		case !yes && !strings.EqualFold(option.Value, "no"):
			return nil, fmt.Errorf("'%s' takes yes or no", option.Key)
		case key == "includedependencies":
			withDependencies = yes
		case key == "replaceexistingelements" && yes, syntax.IdleExport.Has(key) && !yes:
		case key == "replaceexistingelements", syntax.IdleExport.Has(key):
			return nil, fmt.Errorf("the script always says CREATE OR REPLACE, drops nothing, and holds only databases, folders, "+
				"data sources, wrappers and views; leave out '%s'", option.Key)
		default:
			return nil, fmt.Errorf("DESC VQL has no option '%s'; it has 'includeDependencies'", option.Key)
		}
	}
	if _, isOwn := x.ownView(ctx, x.name(s.Name)); !isOwn || withDependencies {
		if err := x.demand(ctx, administer); err != nil {
			return nil, err
		}
	}
	chosen, err := x.chosenForExport(ctx, s)
	if err != nil {
		return nil, err
	}
	all, err := x.Catalog.InOrder(ctx, chosen)
	if err != nil || withDependencies {
		return all, err
	}
	return slices.DeleteFunc(all, func(e catalog.Entry) bool { return !slices.Contains(chosen, e) }), nil
}

func (x *execution) chosenForExport(ctx context.Context, s *syntax.Desc) (chosen []catalog.Entry, err error) {
	name, database := s.Name, ""
	if s.What == "DATABASE" {
		name.Name = cmp.Or(name.Name, syntax.Name(x.database))
		database = string(name.Name)
	}
	kinds := []catalog.Kind{catalog.KindDatabase, catalog.KindFolder, catalog.KindDataSource, catalog.KindWrapper, catalog.KindView}
	if name.Name != "" || s.Path != "" {
		ref, err := x.elementRef(s.What, name, s.Path)
		if err != nil {
			return nil, err
		}
		entry, err := x.entry(ctx, ref, s.Kind)
		chosen = append(chosen, entry)
		if err != nil || database == "" {
			return chosen, err
		}
	}
	for _, kind := range kinds {
		more, err := x.Catalog.List(ctx, kind, database)
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, more...)
	}
	return chosen, nil
}

// withTableColumns spells out the columns that a view takes from its table, so
// that the script also runs where that table is missing or out of reach.
func (x *execution) withTableColumns(ctx context.Context, view catalog.View) catalog.View {
	if len(view.Columns) > 0 || view.Origin == nil || view.Origin.Table.Name == "" || view.TableUnclaimed || x.describing {
		return view
	}
	var err error
	view.Columns, err = x.StoredColumns(ctx, lineage.Location{Origin: *view.Origin, View: view}, x.overrides)
	if err != nil {
		x.sink.Notice(fmt.Sprintf("view %s is written without its columns: %v", view.Name, err))
	}
	return view
}

// definitionOf returns an element's statement. The second one, if any, names
// data sources, so it comes after all others.
func (x *execution) definitionOf(ctx context.Context, e catalog.Entry) (create, alter string, _ error) {
	switch e.Kind {
	case catalog.KindDatabase:
		database, err := x.Catalog.Database(ctx, e.Name.Name)
		if database.Cache != (catalog.DatabaseCache{}) {
			alter = define.SpellDatabaseCache(database)
		}
		return define.SpellDatabase(database), alter, err
	case catalog.KindFolder:
		return define.SpellFolder(e.Header), "", nil
	case catalog.KindDataSource:
		source, err := x.Catalog.DataSource(ctx, e.Name)
		return x.unlessWithdrawn(source.Header, define.SpellDataSource(source)), "", err
	case catalog.KindWrapper:
		wrapper, err := x.Catalog.Wrapper(ctx, e.Name)
		return x.unlessWithdrawn(wrapper.Header, define.SpellWrapper(wrapper)), "", err
	}
	view, err := x.Catalog.View(ctx, e.Name)
	if err != nil {
		return "", "", err
	}
	if view.Wrapper == nil {
		return x.unlessWithdrawn(view.Header, define.SpellView(x.withTableColumns(ctx, view), "")), "", nil
	}
	wrapper, err := x.Catalog.Entry(ctx, catalog.Ref{Kind: catalog.KindWrapper, Name: *view.Wrapper})
	return x.unlessWithdrawn(view.Header, define.SpellView(view, wrapper.Class)), "", err
}

// unlessWithdrawn makes a comment of a definition that must not answer, here or elsewhere.
func (x *execution) unlessWithdrawn(header catalog.Header, statement string) string {
	err := header.Usable()
	if err == nil {
		return statement
	}
	x.sink.Notice(err.Error())
	return "-- " + strings.NewReplacer("\n", "\n-- ", "\r", "\r-- ").Replace(statement)
}
