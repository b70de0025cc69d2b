package exec

import (
	"context"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/exec/define"
	"github.com/vqload/vqload/vql/syntax"
)

// definer reads the statement's clauses into a definition.
func (r *request) definer() define.Reader {
	paths := func(path string) (string, error) { return wholePath(r.Session, path) }
	return define.Reader{Runtime: r.Runtime, Database: r.database, WholePath: paths, Notice: r.sink.Notice}
}

func handleCreateJDBCSource(s *Session, st *syntax.CreateJDBCSource) command {
	return createDataSource(s.name(st.Name), st.Creation, func(d define.Reader) (catalog.DataSource, error) { return d.JDBCSource(st) })
}

func handleCreateFileSource(s *Session, st *syntax.CreateFileSource) command {
	return createDataSource(s.name(st.Name), st.Creation, func(d define.Reader) (catalog.DataSource, error) { return d.FileSource(st) })
}

func createDataSource(name catalog.Name, creation syntax.Creation, read func(define.Reader) (catalog.DataSource, error)) command {
	create := func(ctx context.Context, r *request) error {
		source, err := read(r.definer())
		if err != nil {
			return err
		}
		return r.Catalog.Put(ctx, source, creation.Replace)
	}
	return command{name: "CREATE DATASOURCE", run: creating(dataSourceRef(name), creation, create)}
}

func handleAlterJDBCSource(s *Session, st *syntax.AlterJDBCSource) command {
	return command{name: "ALTER DATASOURCE", run: redefining(dataSourceRef(s.name(st.Name)), bind(alterJDBCSource, st))}
}

func alterJDBCSource(ctx context.Context, r *request, st *syntax.AlterJDBCSource) error {
	name := catalog.DataSourceIn(r.database, st.Name)
	if _, err := findEntry(ctx, r.Catalog, dataSourceRef(name), "JDBC"); err != nil {
		return err
	}
	source, err := r.Catalog.DataSource(ctx, name)
	if err != nil {
		return err
	}
	if err := r.definer().AlterJDBCSource(&source, st); err != nil {
		return err
	}
	return r.Catalog.Put(ctx, source, true)
}

func handleCreateWrapper(s *Session, st *syntax.CreateWrapper) command {
	return command{name: "CREATE WRAPPER", run: creating(wrapperRef(s.name(st.Name)), st.Creation, bind(createWrapper, st))}
}

func createWrapper(ctx context.Context, r *request, st *syntax.CreateWrapper) error {
	wrapper, err := r.definer().Wrapper(st)
	if err != nil {
		return err
	}
	if _, err := findEntry(ctx, r.Catalog, dataSourceRef(wrapper.DataSource), st.Kind); err != nil {
		return err
	}
	return r.Catalog.Put(ctx, wrapper, st.Replace)
}
