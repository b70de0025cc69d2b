package exec

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

func (x *execution) desc(ctx context.Context, s *syntax.Desc) error {
	if s.Load != "" {
		return x.descLoad(ctx, string(s.Load))
	}
	if s.VQL {
		return x.export(ctx, s)
	}
	switch s.What {
	case "USER":
		return x.listUsers(ctx, string(s.Name.Name))
	case "SCHEDULE":
		return x.listSchedules(ctx, string(s.Name.Name))
	}
	ref, err := x.elementRef(s.What, s.Name, s.Path)
	if err != nil {
		return err
	}
	entry, err := x.entry(ctx, ref, s.Kind)
	if err != nil {
		return err
	}
	if ref.Kind == catalog.KindView {
		return x.descView(ctx, ref.Name)
	}
	d := newDetails()
	d.put("name", ref.Name.Name, "type", string(entry.Class), "folder", entry.Folder, "description", entry.Description)
	switch ref.Kind {
	case catalog.KindDataSource:
		err = x.descDataSource(ctx, ref.Name, d)
	case catalog.KindWrapper:
		err = x.descWrapper(ctx, ref.Name, d)
	}
	if err != nil {
		return err
	}
	return x.emit(ctx, d.source())
}

func (x *execution) descView(ctx context.Context, name catalog.Name) error {
	view, err := x.Catalog.View(ctx, name)
	if err != nil {
		return err
	}
	columns, err := x.columnsOf(ctx, name)
	if err != nil {
		return err
	}
	if at, err := x.Locate(ctx, view); err == nil {
		view.PrimaryKey = at.PrimaryKey
	}
	list := newListing("name text, type text, nullable boolean, primary_key boolean")
	for at, column := range columns {
		isKey := slices.ContainsFunc(view.PrimaryKey, func(key string) bool { return columns.Index(key) == at })
		list.add(column.Name, column.Type.String(), strconv.FormatBool(!column.NotNull), strconv.FormatBool(isKey))
	}
	return x.emit(ctx, list.source())
}

func (x *execution) descDataSource(ctx context.Context, name catalog.Name, d details) error {
	source, err := x.Catalog.DataSource(ctx, name)
	if err != nil {
		return err
	}
	source = source.Masked()
	if name == catalog.Embedded {
		source.URI = x.Runtime.Embedded().Config.URI
	}
	d.put("uri", source.URI, "adapter", source.Adapter, "user", source.User, "password", source.Password,
		"target catalog", source.TargetCatalog, "target schema", source.TargetSchema, "file name pattern", source.FilePattern)
	for _, values := range []map[string]string{source.Driver, source.Bulk, source.Hadoop, source.Properties} {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			d.add(key, values[key])
		}
	}
	return nil
}

func (x *execution) descWrapper(ctx context.Context, name catalog.Name, d details) error {
	wrapper, err := x.Catalog.Wrapper(ctx, name)
	d.put("data source", wrapper.DataSource.String(), "relation", wrapper.Table.String(), "query", wrapper.SQL)
	for _, field := range wrapper.Fields {
		d.put("field", field.Name+" = "+field.Source)
	}
	return err
}
