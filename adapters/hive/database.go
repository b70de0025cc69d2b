package hive

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// Server is how to reach one engine.
type Server struct {
	Engine Engine
	Place  string
	// Identity has the Schema, and perhaps the Catalog, that complete the names of tables.
	Identity adapters.Identity
	// Connect opens a session with these parameters.
	Connect func(ctx context.Context, parameters map[string]string) (Conn, error)
	// Volumes is nil for a server that has none.
	Volumes Volumes
}

// Conn is one session.
type Conn interface {
	lake.Session
	sqlrows.Conn
	// DescribeQuery returns a row for each column, with its name and its type.
	DescribeQuery(ctx context.Context, query string) ([][]string, error)
}

// Failure is a statement that the server reports as failed, as opposed to one
// whose end the client did not see.
type Failure struct{ Err error }

func (f *Failure) Error() string { return f.Err.Error() }

type database struct {
	Engine
	server Server
	spare  spare
}

// NewDatabase returns the database of a server.
func NewDatabase(server Server) adapters.Database {
	return &database{Engine: server.Engine, server: server}
}

func (d *database) Place() string { return d.server.Place }

func (d *database) Close() error {
	d.spare.keep(nil, nil)
	return nil
}

func (d *database) Table(name adapters.TableName) pipeline.Target {
	return &target{database: d, name: d.resolve(name)}
}

func (d *database) resolve(name adapters.TableName) adapters.TableName {
	login := d.server.Identity.Login
	name.Catalog, name.Schema = cmp.Or(name.Catalog, login.Catalog), cmp.Or(name.Schema, login.Schema)
	return name
}

// Resolve leaves out the catalog that Spark has by default.
func (d *database) Resolve(ctx context.Context, name adapters.TableName) (_ adapters.TableName, err error) {
	name = d.resolve(name)
	if d.Engine == Databricks && name.Catalog == "" {
		// Each workspace has a default of its own.
		err = d.within(ctx, nil, catalogOnly, func(s session) error {
			rows, err := s.Rows(ctx, "SELECT current_catalog()")
			if len(rows) > 0 {
				name.Catalog = rows[0][0]
			}
			return err
		})
	}
	if strings.EqualFold(name.Catalog, "spark_catalog") {
		name.Catalog = ""
	}
	return name.Lower(), err
}

func (d *database) Identity() adapters.Identity { return d.server.Identity }

// SessionKey makes the database's tables a pipeline.Delegate.
func (d *database) SessionKey(settings *properties.Settings) string {
	return d.Identity().SessionKey(settings)
}

type session struct {
	Conn
	Engine
}

var _ lake.Lister = session{}

// use is what a job does to its session.
type use bool

const (
	// catalogOnly touches the rows of none but a load's own tables.
	catalogOnly use = true
	anyRows     use = false
)

// within runs a job in a session with the parameters of these settings alone.
func (d *database) within(ctx context.Context, settings *properties.Settings, kind use, job func(session) error) (err error) {
	parameters := d.parameters(settings)
	conn := d.spare.take(parameters)
	if conn == nil {
		conn, err = d.server.Connect(ctx, parameters)
		if err != nil {
			return err
		}
	}
	err = job(session{conn, d.Engine})
	if err == nil && kind == catalogOnly {
		d.spare.keep(conn, parameters)
		return nil
	}
	// The job's outcome stands, however its session ends.
	_ = conn.Close()
	return err
}

func (d *database) Exec(ctx context.Context, statement string) error {
	return d.within(ctx, nil, anyRows, func(s session) error { return s.Exec(ctx, statement) })
}

func (s session) Exists(ctx context.Context, table adapters.TableName) (bool, error) {
	filter := ""
	// A name is a pattern here, and Hive 4 has other wildcards than the rest.
	if name := strings.ToLower(table.Name); strings.Trim(name, "_0123456789abcdefghijklmnopqrstuvwxyz") == "" {
		filter = " LIKE " + s.Literal(name)
	}
	names, err := s.showTables(ctx, table, filter)
	return slices.Contains(names, strings.ToLower(table.Name)), err
}

// Siblings implements lake.Lister.
func (s session) Siblings(ctx context.Context, table adapters.TableName) ([]string, error) {
	if s.speaksSpark() {
		return s.showTables(ctx, table, " LIKE 'vqload_*'")
	}
	return s.showTables(ctx, table, "")
}

func (s session) showTables(ctx context.Context, beside adapters.TableName, filter string) (names []string, err error) {
	rows, err := s.Rows(ctx, "SHOW TABLES IN "+beside.Sibling("").SQL(s)+filter)
	for _, row := range rows {
		// Spark lists the schema before the name; the others list the name alone.
		names = append(names, strings.ToLower(row[min(1, len(row)-1)]))
	}
	return names, err
}

// noting tells a run of the statements that its session executes.
type noting struct {
	Conn
	run *pipeline.Run
}

func (n noting) Exec(ctx context.Context, statement string) error {
	n.run.Issued(statement)
	return n.Conn.Exec(ctx, statement)
}

func (d *database) Read(ctx context.Context, from adapters.Relation, settings *properties.Settings) (pipeline.Source, error) {
	from.Table = d.resolve(from.Table)
	spec := sqlrows.Spec{
		Place: d.Place(), SessionKey: d.SessionKey(settings), Dialect: d, From: from, Settings: settings,
		Connect: func(ctx context.Context) (sqlrows.Conn, error) { return d.server.Connect(ctx, d.parameters(settings)) },
	}
	err := d.within(ctx, settings, anyRows, func(s session) (err error) {
		spec.Schema, err = s.sourceColumns(ctx, from)
		return err
	})
	if err != nil {
		return nil, err
	}
	return lake.NewSource(spec, func(col column.Column) string {
		// Spark's own text for these escapes nothing.
		if d.speaksSpark() && lake.IsNested(col) {
			return "to_json(%s, map('ignoreNullFields', 'false', 'timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSSXXX', 'timestampNTZFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS'))"
		}
		return ""
	})
}

func (s session) sourceColumns(ctx context.Context, from adapters.Relation) (schema column.Schema, err error) {
	if from.SQL != "" {
		rows, err := s.DescribeQuery(ctx, sqlrows.Trim(from.SQL))
		for _, row := range rows {
			schema = append(schema, s.column(row[0], row[1]))
		}
		return schema, err
	}
	table, err := s.find(ctx, from.Table)
	if err != nil {
		return nil, err
	}
	if table == nil {
		return nil, fmt.Errorf("table %s %w", from.Table, adapters.ErrNoTable)
	}
	return table.Columns, nil
}
