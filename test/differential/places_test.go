// Package differential checks that a query gives the same answer wherever it runs.
package differential

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/embedded"
	"github.com/vqload/vqload/adapters/mysql"
	"github.com/vqload/vqload/adapters/postgresql"
	"github.com/vqload/vqload/adapters/spark"
	"github.com/vqload/vqload/adapters/trino"
	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/test/testhome"
	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/load"
)

const files = `
CREATE DATASOURCE DF items ROUTE LOCAL 'LocalConnection' 'testdata/items.csv' COLUMNDELIMITER = ',' HEADER = TRUE;
CREATE DATASOURCE DF kinds ROUTE LOCAL 'LocalConnection' 'testdata/kinds.csv' COLUMNDELIMITER = ',' HEADER = TRUE;
CREATE TABLE items_file (id:int, n:int, big:long, price:decimal(9,2), ratio:double, name:text, day:localdate,
	seen:timestamp, flag:boolean, kind:int, weight:float, sent:timestamptz, fine:decimal(38,20)) FROM items;
CREATE TABLE kinds_file (kind:int, label:text) FROM kinds;`

// edges puts the view of that name in a data source.
const edges = `
CREATE DATASOURCE DF edges ROUTE LOCAL 'LocalConnection' 'testdata/edges.csv' COLUMNDELIMITER = ',' HEADER = TRUE;
CREATE TABLE edges_file (id:int, x:double, y:double, wide:decimal(38,0), fine:decimal(38,20), loose:decimal(38,30)) FROM edges;
CREATE REMOTE TABLE edges INTO %s AS SELECT * FROM edges_file;
CREATE TABLE edges (id:int, x:double, y:double, wide:decimal(38,0), fine:decimal(38,20), loose:decimal) FROM %[1]s;
CREATE TABLE unsized (id:int, wide:decimal, fine:decimal) FROM %[1]s RELATION 'edges';`

// place is a session whose views items and kinds stand on the engine under test.
type place struct {
	t *testing.T
	*exec.Session
}

// layout puts the two tables somewhere. Slow ones get fewer queries.
type layout struct {
	name string
	slow bool
	// delegated is the least percentage of queries that the database must run
	// whole. Without it, running all in the embedded database would pass.
	delegated int
	// edges is the data source for the view of that name, if one can hold it.
	edges string
	fill  func(place)
}

var layouts = []layout{
	{"files", false, 0, "", func(p place) {
		p.must("CREATE VIEW items AS SELECT * FROM items_file; CREATE VIEW kinds AS SELECT * FROM kinds_file")
	}},
	{"embedded", false, 0, "embedded", inEmbedded},
	{"postgresql", false, 50, "pg", func(p place) { p.insert(p.postgres(), "items", "kinds") }},
	{"mysql", false, 25, "", func(p place) { p.insert(p.mysql(), "items", "kinds") }},
	{"postgresql and mysql", false, 0, "", func(p place) {
		p.insert(p.postgres(), "items")
		p.insert(p.mysql(), "kinds")
	}},
	{"trino", true, 25, "lake", func(p place) { p.store(p.trino(), "items", "kinds") }},
	{"spark", true, 25, "lake", func(p place) { p.store(p.spark(), "items", "kinds") }},
}

func inEmbedded(p place) { p.store(load.EmbeddedName, "items", "kinds") }

func newPlace(t *testing.T, fill func(place)) place {
	engine := exec.Open(testhome.Open(t, t.TempDir(),
		embedded.Adapter(), postgresql.Adapter(), mysql.Adapter(), trino.Adapter(), spark.Adapter(),
	))
	p := place{t, engine.NewSession(auth.Owner{})}
	p.must(files)
	fill(p)
	return p
}

func (p place) store(source string, tables ...string) {
	for _, table := range tables {
		p.must(fmt.Sprintf("CREATE REMOTE TABLE %s INTO %s AS SELECT * FROM %[1]s_file; CREATE TABLE %[1]s FROM %[2]s", table, source))
	}
}

// insert fills tables that exist.
func (p place) insert(source string, tables ...string) {
	for _, table := range tables {
		p.must(fmt.Sprintf("CREATE TABLE %s FROM %s; INSERT INTO %[1]s SELECT * FROM %[1]s_file", table, source))
	}
}

func (p place) source(name, uri, clauses string) string {
	p.must(fmt.Sprintf("CREATE DATASOURCE JDBC %s DATABASEURI = %s %s", name, syntax.Text(uri).Quoted(), clauses))
	return name
}

// postgres sorts text as a dictionary does, like most real servers and unlike VQL.
func (p place) postgres() string {
	server := engines.Postgres(p.t).NewDatabase(p.t)
	server.Query(p.t, `CREATE TABLE items (id int, n int, big bigint, price numeric(9,2), ratio float8,
		name text COLLATE "en-x-icu", day date, seen timestamp, flag boolean, kind int,
		weight real, sent timestamptz, fine numeric(38,20));
		CREATE TABLE kinds (kind int, label text COLLATE "en-x-icu")`)
	return p.source("pg", server.URI(), "")
}

// mysql ignores case, accents and trailing spaces, like many real servers.
func (p place) mysql() string {
	server := engines.MySQL(p.t).NewDatabase(p.t)
	server.Query(p.t, `CREATE TABLE items (id int, n int, big bigint, price decimal(9,2), ratio double,
		name varchar(20) COLLATE utf8mb4_general_ci, day date, seen datetime(6), flag boolean, kind int,
		weight float, sent timestamp(6) NULL, fine decimal(38,20));
		CREATE TABLE kinds (kind int, label varchar(20) COLLATE utf8mb4_general_ci)`)
	return p.source("my", server.URI(), "")
}

func (p place) trino() string {
	server, schema := engines.Trino(p.t), engines.UniqueName("differential")
	return p.lake(server.URI("iceberg", schema), server.URI("iceberg", schema), schema)
}

func (p place) spark() string {
	server, schema := engines.Spark(p.t), engines.UniqueName("differential")
	return p.lake(server.URI("default"), server.URI(schema), schema)
}

func (p place) lake(serverURI, schemaURI, schema string) string {
	stage := engines.HDFS(p.t).NewFolder(p.t)
	database, err := p.Runtime.Connect(p.t.Context(), load.Connection{Config: adapters.Config{URI: serverURI}})
	require.NoError(p.t, err)
	require.NoError(p.t, database.Exec(p.t.Context(), "CREATE SCHEMA "+schema))
	p.t.Cleanup(func() { require.NoError(p.t, database.Exec(context.Background(), "DROP SCHEMA "+schema+" CASCADE")) })
	return p.source("lake", schemaURI, "DATA_LOAD_CONFIGURATION (BULK_LOAD_CONFIGURATION (HDFS_URI = '"+stage+"'))")
}

func (p place) must(script string) {
	for raw, err := range syntax.Split("", strings.NewReader(script)) {
		require.NoError(p.t, err)
		_, err := p.Execute(p.t.Context(), raw, exec.Discard{})
		require.NoError(p.t, err, syntax.Mask(raw.Text))
	}
}

func (p place) ask(query string) (*answer, error) {
	got := &answer{}
	_, err := p.Execute(p.t.Context(), syntax.Raw{Text: query}, got)
	return got, err
}

// answer is a result as text.
type answer struct {
	exec.Discard
	types, rows []string
}

func (a *answer) String() string { return strings.Join(a.rows, "; ") }

func (a *answer) Columns(schema column.Schema) error {
	for _, col := range schema {
		a.types = append(a.types, col.Type.Kind.String())
	}
	return nil
}

func (a *answer) Rows(batch *column.Batch) error {
	for row := range batch.Rows {
		values := make([]string, len(batch.Columns))
		for at, vector := range batch.Columns {
			switch {
			case vector.IsNull(row):
				values[at] = "NULL"
			case vector.Type.Layout() == column.InFloats:
				// The last digits depend on the order of a sum, and adding 0 drops the sign of -0.
				values[at] = strconv.FormatFloat(vector.Floats[row]+0, 'g', 12, 64)
			default:
				values[at] = vector.Text(row)
			}
		}
		a.rows = append(a.rows, strings.Join(values, "|"))
	}
	return nil
}
