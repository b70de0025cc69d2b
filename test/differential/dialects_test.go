package differential

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/databricks"
	"github.com/vqload/vqload/adapters/embedded"
	"github.com/vqload/vqload/adapters/hive"
	"github.com/vqload/vqload/adapters/mysql"
	"github.com/vqload/vqload/adapters/oracle"
	"github.com/vqload/vqload/adapters/postgresql"
	"github.com/vqload/vqload/adapters/spark"
	"github.com/vqload/vqload/adapters/sqlserver"
	"github.com/vqload/vqload/adapters/trino"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/test/testhome"
	"github.com/vqload/vqload/vql/query"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

var update = flag.Bool("update", false, "rewrite testdata/plans")

// dialectCase is an adapter, and a URI in which %s stands for an address.
type dialectCase struct {
	adapter adapters.Adapter
	uri     string
}

func dialectCases() []dialectCase {
	return []dialectCase{
		{embedded.Adapter(), ""},
		{postgresql.Adapter(), "postgresql://u@%s/d"},
		{mysql.Adapter(), "mysql://u@%s/d"},
		{trino.Adapter(), "trino://u@%s/c/s"},
		{spark.Adapter(), "jdbc:hive2://%s/d"},
		{sqlserver.Adapter(), "jdbc:sqlserver://%s;databaseName=d;user=u;password=p"},
		{mysql.MariaDB(), "mariadb://u@%s/d"},
		{trino.Presto(), "presto://u@%s/c/s"},
		{databricks.Adapter(), "jdbc:databricks://%s;httpPath=/p;PWD=dummy"},
		{hive.Adapter(), "jdbc:hive2://%s/d"},
		{oracle.Adapter(), "oracle://u:p@%s/d"},
	}
}

// TestEachDialectGetsItsRecordedSQL needs no server. The files show what each
// database is asked, or why it is not; -update rewrites them.
func TestEachDialectGetsItsRecordedSQL(t *testing.T) {
	text, err := os.ReadFile("testdata/plans/queries.vql")
	require.NoError(t, err)
	// The other adapters share one of these dialects, which the next test checks.
	const ownDialects = 6
	for _, c := range dialectCases()[:ownDialects] {
		t.Run(c.adapter.Name, func(t *testing.T) {
			planner := newOfflinePlanner(t, c)
			var plans strings.Builder
			for line := range strings.Lines(string(text)) {
				plans.WriteString(line + planner.explain(line) + "\n")
			}
			path := filepath.Join("testdata", "plans", c.adapter.Name+".txt")
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(plans.String()), 0o600))
			}
			recorded, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, string(recorded), plans.String())
		})
	}
}

func TestRelatedAdaptersShareADialect(t *testing.T) {
	const text = "SELECT TRIM(name), id / 2 FROM items ORDER BY 1 LIMIT 3 OFFSET 1"
	plans := map[string]string{}
	for _, c := range dialectCases() {
		plans[c.adapter.Name] = newOfflinePlanner(t, c).explain(text)
	}
	for adapter, relative := range map[string]string{"mariadb": "mysql", "presto": "trino", "databricks": "spark"} {
		require.Equal(t, plans[relative], plans[adapter], adapter)
	}
	for _, adapter := range []string{"hive", "oracle", "sqlserver"} {
		require.Contains(t, plans[adapter], "because of more than columns and simple conditions", adapter)
	}
}

// offlinePlanner explains queries on tables that all have the same columns.
type offlinePlanner struct {
	t          *testing.T
	runtime    *load.Runtime
	connection load.Connection
	schema     column.Schema
}

// offlineDatabase writes SQL as its adapter does, and describes a table without connecting.
type offlineDatabase struct {
	adapters.Database
	schema column.Schema
}

func (d *offlineDatabase) Read(context.Context, adapters.Relation, *properties.Settings) (pipeline.Source, error) {
	return offlineTable{pipeline.NewValues("table", d.schema, nil)}, nil
}

type offlineTable struct{ pipeline.Source }

func (offlineTable) Query() (sessionKey, sql string) { return "offline", "FROM stored" }

func newOfflinePlanner(t *testing.T, c dialectCase) *offlinePlanner {
	p := &offlinePlanner{t: t}
	const columns = "id:int n:int big:long price:decimal(9,2) ratio:double name:text day:localdate seen:timestamp flag:boolean " +
		"kind:int weight:float sent:timestamptz fine:decimal(38,20) label:text wide:decimal(38,0) loose:decimal raw:blob clock:time"
	for field := range strings.FieldsSeq(columns) {
		name, typeName, _ := strings.Cut(field, ":")
		parsed, err := column.ParseType(typeName)
		require.NoError(t, err)
		p.schema = append(p.schema, column.Column{Name: name, Type: parsed})
	}
	stored := append(column.Schema{}, p.schema...)
	stored[stored.Index("n")].Native = "any:smallint"
	stored[stored.Index("price")].Type = column.DecimalType(8, 2)

	offline := c.adapter
	offline.Open = func(ctx context.Context, config adapters.Config) (adapters.Database, error) {
		database, err := c.adapter.Open(ctx, config)
		return &offlineDatabase{database, stored}, err
	}
	p.runtime, _ = testhome.Open(t, t.TempDir(), offline, embedded.Adapter())

	p.connection = p.runtime.Embedded()
	if c.uri != "" {
		// Nothing connects, but the address is the test's own in case something did.
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, listener.Close()) })
		p.connection = load.Connection{Name: "db", Adapter: c.adapter.Name, Config: adapters.Config{URI: fmt.Sprintf(c.uri, listener.Addr())}}
	}
	return p
}

// View gives a table of the database, or rows from outside it for the name "file".
func (p *offlinePlanner) View(_ context.Context, name syntax.Ref, _ []syntax.Expr) (query.Input, error) {
	in := query.Input{Name: string(name.Name), Columns: func(context.Context) (column.Schema, error) { return p.schema, nil }}
	if in.Name != "file" {
		in.Stored = func(context.Context) (*query.Stored, error) {
			return &query.Stored{Connection: p.connection, Relation: adapters.Relation{Table: adapters.TableName{Name: in.Name}}}, nil
		}
	}
	return in, nil
}

func (p *offlinePlanner) Call(context.Context, syntax.Ref, []syntax.Expr, []syntax.Expr) (query.Input, []syntax.Expr, error) {
	return query.Input{}, nil, errors.New("there are no procedures")
}

// explain returns the steps of a plan, without those that another case covers.
func (p *offlinePlanner) explain(text string) string {
	steps, err := p.steps(text)
	if err != nil {
		return "  error: " + err.Error() + "\n"
	}
	var plan strings.Builder
	for _, step := range steps {
		if p.connection.Name == load.EmbeddedName || !strings.Contains(step, "data source "+load.EmbeddedName) {
			plan.WriteString("  " + step + "\n")
		}
	}
	return plan.String()
}

// steps takes the database as the engine if the CONTEXT names one.
func (p *offlinePlanner) steps(text string) ([]string, error) {
	parsed, err := syntax.ParseQuery(text)
	if err != nil {
		return nil, err
	}
	prepared, err := query.Prepare(p.t.Context(), parsed.Query, p)
	if err != nil {
		return nil, err
	}
	env := query.Environment{Runtime: p.runtime, Scope: p.runtime.Unscoped(), Overrides: map[string]string{}, BadRowHint: "set max_errors"}
	if strings.Contains(text, "'max_errors'") {
		env.Overrides[properties.MaxErrors.Key] = "9"
	}
	env.Engine = func(context.Context) (*load.Connection, error) {
		if strings.Contains(text, "'engine'") {
			return &p.connection, nil
		}
		return nil, nil
	}
	return prepared.Explain(p.t.Context(), env)
}
