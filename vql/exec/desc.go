package exec

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

func handleDesc(s *Session, st *syntax.Desc) command {
	// A user sees only their own loads and schedules.
	connected := usersWith(auth.Connect.OnDatabase(s.database))
	switch {
	case st.Load != "" && st.VQL:
		return report("DESC", administrators, bindResult(descLoad, string(st.Load)))
	case st.Load != "":
		return report("DESC", connected, bindResult(descLoad, string(st.Load)))
	case st.VQL:
		return exportCommand(s, st)
	case st.What == "SCHEDULE":
		return report("DESC", connected, bindResult(listSchedules, string(st.Name.Name)))
	case st.What == "USER":
		return report("DESC", administrators, bindResult(listUsers, string(st.Name.Name)))
	case st.What == "", st.What == "VIEW", st.What == "TABLE":
		c := report("DESC", usersWith(auth.Read.On(s.name(st.Name))), bindResult(descElement, st))
		c.diagnose = diagnoseView(s.name(st.Name))
		return c
	}
	return report("DESC", administrators, bindResult(descElement, st))
}

func descElement(ctx context.Context, r *request, st *syntax.Desc) (*listing, error) {
	ref, err := elementRef(r.database, st.What, st.Name, st.Path)
	if err != nil {
		return nil, err
	}
	entry, err := findEntry(ctx, r.Catalog, ref, st.Kind)
	if err != nil {
		return nil, err
	}
	if ref.Kind == catalog.KindView {
		return descView(ctx, r, ref.Name)
	}
	d := newDetails()
	d.addDetails("name", ref.Name.Name, "type", string(entry.Class), "folder", entry.Folder, "description", entry.Description)
	switch ref.Kind {
	case catalog.KindDataSource:
		err = descDataSource(ctx, r, ref.Name, d)
	case catalog.KindWrapper:
		err = descWrapper(ctx, r, ref.Name, d)
	}
	return d, err
}

func descView(ctx context.Context, r *request, name catalog.Name) (*listing, error) {
	view, err := r.Catalog.View(ctx, name)
	if err != nil {
		return nil, err
	}
	columns, err := r.reader().columnsOf(ctx, name)
	if err != nil {
		return nil, err
	}
	location, err := r.finder().Locate(ctx, view)
	if err == nil {
		view.PrimaryKey = location.PrimaryKey
	}
	list := newListing("name text, type text, nullable boolean, primary_key boolean")
	for at, column := range columns {
		isKey := slices.ContainsFunc(view.PrimaryKey, func(key string) bool { return columns.Index(key) == at })
		list.add(column.Name, column.Type.String(), strconv.FormatBool(!column.NotNull), strconv.FormatBool(isKey))
	}
	return list, nil
}

func descDataSource(ctx context.Context, r *request, name catalog.Name, d *listing) error {
	source, err := r.Catalog.DataSource(ctx, name)
	if err != nil {
		return err
	}
	source = source.Masked()
	if name == catalog.Embedded {
		source.URI = r.Runtime.Embedded().Config.URI
	}
	d.addDetails("uri", source.URI, "adapter", source.Adapter, "user", source.User, "password", source.Password,
		"target catalog", source.TargetCatalog, "target schema", source.TargetSchema, "file name pattern", source.FilePattern)
	for _, values := range []map[string]string{source.Driver, source.Bulk, source.Hadoop, source.Properties} {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			d.add(key, values[key])
		}
	}
	return nil
}

func descWrapper(ctx context.Context, r *request, name catalog.Name, d *listing) error {
	wrapper, err := r.Catalog.Wrapper(ctx, name)
	d.addDetails("data source", wrapper.DataSource.String(), "relation", wrapper.Table.String(), "query", wrapper.SQL)
	for _, field := range wrapper.Fields {
		d.addDetails("field", field.Name+" = "+field.Source)
	}
	return err
}
