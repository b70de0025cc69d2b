package hiveql

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// Server is how to reach an engine.
type Server interface {
	Place() string
	// Identity has the Schema, and perhaps the Catalog, that complete the names of tables.
	Identity() adapters.Identity
	// Connect opens a session with these parameters.
	Connect(ctx context.Context, parameters map[string]string) (lake.Conn, error)
}

// Database is the adapters.Database of an engine on a server.
type Database struct {
	*Engine
	Server
	spare spare
}

// Close implements adapters.Database.
func (d *Database) Close() error {
	d.spare.keep(nil, nil)
	return nil
}

// Table implements adapters.Database.
func (d *Database) Table(name adapters.TableName) pipeline.Target {
	return &target{Database: d, name: d.complete(name)}
}

func (d *Database) complete(name adapters.TableName) adapters.TableName {
	login := d.Identity().Login
	name.Catalog, name.Schema = cmp.Or(name.Catalog, login.Catalog), cmp.Or(name.Schema, login.Schema)
	return name
}

// Resolve implements adapters.Database.
func (d *Database) Resolve(ctx context.Context, name adapters.TableName) (_ adapters.TableName, err error) {
	name = d.complete(name)
	if name.Catalog == "" && d.DefaultCatalogQuery != "" {
		err = d.inSession(ctx, nil, catalogOnly, func(s session) error {
			rows, err := s.Rows(ctx, d.DefaultCatalogQuery)
			if len(rows) > 0 {
				name.Catalog = rows[0][0]
			}
			return err
		})
	}
	// This is Spark's name for the metastore, whose tables the other engines name without it.
	if strings.EqualFold(name.Catalog, "spark_catalog") {
		name.Catalog = ""
	}
	return name.Lower(), err
}

// SessionKey makes the database's tables a pipeline.Delegate.
func (d *Database) SessionKey(settings *properties.Settings) string {
	return d.Identity().SessionKey(settings)
}

// session is a lake.Catalog.
type session struct {
	lake.Conn
	*Engine
}

// access is what a job does in its session.
type access uint8

const (
	// catalogOnly touches the rows of none but a load's own tables, so its session may become the spare.
	catalogOnly access = iota
	anyRows
)

// inSession runs a job in a session with the parameters of these settings alone.
func (d *Database) inSession(ctx context.Context, settings *properties.Settings, use access, job func(session) error) (err error) {
	parameters := d.Parameters.For(settings)
	conn := d.spare.take(parameters)
	if conn == nil {
		conn, err = d.Connect(ctx, parameters)
		if err != nil {
			return err
		}
	}
	err = job(session{conn, d.Engine})
	if err == nil && use == catalogOnly {
		d.spare.keep(conn, parameters)
		return nil
	}
	// The job's outcome stands, however its session ends.
	_ = conn.Close()
	return err
}

// Exec implements adapters.Database.
func (d *Database) Exec(ctx context.Context, statement string) error {
	return d.inSession(ctx, nil, anyRows, func(s session) error { return s.Exec(ctx, statement) })
}

func (s session) Exists(ctx context.Context, table adapters.TableName) (bool, error) {
	name, filter := strings.ToLower(table.Name), ""
	// LIKE takes a pattern, and Hive 4 has other wildcards than the rest.
	if strings.Trim(name, "_0123456789abcdefghijklmnopqrstuvwxyz") == "" {
		filter = " LIKE " + s.Literal(name)
	}
	names, err := s.showTables(ctx, table, filter)
	return slices.Contains(names, name), err
}

func (s session) Siblings(ctx context.Context, table adapters.TableName) ([]string, error) {
	return s.showTables(ctx, table, s.TemporaryFilter)
}

func (s session) showTables(ctx context.Context, beside adapters.TableName, filter string) (names []string, err error) {
	rows, err := s.Rows(ctx, "SHOW TABLES IN "+beside.Sibling("").SQL(s)+filter)
	for _, row := range rows {
		// A row is the name alone, or has the schema before it.
		names = append(names, strings.ToLower(row[min(1, len(row)-1)]))
	}
	return names, err
}

// Read implements adapters.Database.
func (d *Database) Read(ctx context.Context, from adapters.Relation, settings *properties.Settings) (pipeline.Source, error) {
	from.Table = d.complete(from.Table)
	spec := sqlrows.Spec{
		Place: d.Place(), SessionKey: d.SessionKey(settings), Dialect: d, From: from, Settings: settings,
		Connect: func(ctx context.Context) (sqlrows.Conn, error) { return d.Connect(ctx, d.Parameters.For(settings)) },
	}
	err := d.inSession(ctx, settings, anyRows, func(s session) (err error) {
		spec.Schema, err = s.sourceColumns(ctx, from)
		return err
	})
	if err != nil {
		return nil, err
	}
	return lake.NewSource(spec, func(col column.Column) string {
		if lake.IsNested(col) {
			return d.NestedAsText
		}
		return ""
	})
}

func (s session) sourceColumns(ctx context.Context, from adapters.Relation) (schema column.Schema, err error) {
	if from.SQL != "" {
		rows, err := s.DescribeQuery(ctx, sqlrows.Trim(from.SQL))
		for _, row := range rows {
			schema = append(schema, s.Column(row[0], row[1]))
		}
		return schema, err
	}
	table, err := s.find(ctx, from.Table)
	if err != nil {
		return nil, err
	}
	if table == nil {
		return nil, adapters.NoTable(from.Table)
	}
	return table.Columns, nil
}
