package exec_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/embedded"
	"github.com/vqload/vqload/test/testhome"
	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

func newEngine(t *testing.T) *exec.Engine { return newEngineOn(t, embedded.Adapter()) }

func newEngineOn(t *testing.T, all ...adapters.Adapter) *exec.Engine {
	t.Helper()
	if testing.Short() {
		t.Skip("loads tables")
	}
	return exec.Open(testhome.Open(t, t.TempDir(), all...))
}

// newQuickEngine is for a test that is quick enough for -short.
func newQuickEngine(t *testing.T) *exec.Engine {
	return exec.Open(testhome.Open(t, t.TempDir(), embedded.Adapter()))
}

// firstColumn keeps the text of a result's first column.
type firstColumn struct {
	exec.Discard
	values []string
}

func (f *firstColumn) Rows(batch *column.Batch) error {
	for row := range batch.Rows {
		f.values = append(f.values, batch.Columns[0].Text(row))
	}
	return nil
}

func try(ctx context.Context, s *exec.Session, statement string) ([]string, error) {
	var sink firstColumn
	_, err := s.Execute(ctx, syntax.Raw{Text: statement}, &sink)
	return sink.values, err
}

func run(t *testing.T, s *exec.Session, statements ...string) (last []string) {
	t.Helper()
	for _, statement := range statements {
		var err error
		last, err = try(t.Context(), s, statement)
		require.NoError(t, err, statement)
	}
	return last
}

func withTable(t *testing.T, engine *exec.Engine) *exec.Session {
	t.Helper()
	s := engine.NewSession(auth.Owner{})
	run(t, s, "CREATE REMOTE TABLE t INTO embedded AS SELECT 0 AS n", "CREATE TABLE t FROM embedded")
	return s
}

func TestSessionsRunAtOnce(t *testing.T) {
	engine := newEngine(t)
	first := withTable(t, engine)
	var group errgroup.Group
	for i := 1; i <= 8; i++ {
		group.Go(func() error {
			s := engine.NewSession(auth.Owner{})
			for _, statement := range []string{
				"INSERT INTO t VALUES (%d)", "CREATE VIEW v%d AS SELECT * FROM t", "SELECT n FROM v%d", "SET 'concurrency' = '%d'",
				"CREATE REMOTE TABLE copy%d INTO embedded AS SELECT * FROM t",
			} {
				if _, err := try(t.Context(), s, fmt.Sprintf(statement, i)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	require.ElementsMatch(t, strings.Fields("0 1 2 3 4 5 6 7 8"), run(t, first, "SELECT n FROM v8"))
}

func TestDescribeRunsNothing(t *testing.T) {
	s := withTable(t, newQuickEngine(t))
	for statement, want := range map[string]string{
		"SELECT n, n AS again FROM t": "n int, again int",
		"LIST DATABASES":              "name text, description text",
		"INSERT INTO t VALUES (1)":    "",
		"DROP VIEW t":                 "",
		"INSERT INTO t VALUES (1) CONTEXT ('dry_run' = 'true')": "vqload_text text",
		"SELECT inserted_rows FROM CREATE_REMOTE_TABLE() WHERE remote_table_name = 'u' AND datasource_name = 'embedded' AND query " +
			"= 'SELECT 1'": "inserted_rows long",
	} {
		parsed, err := syntax.Parse(statement)
		require.NoError(t, err)
		columns, err := s.Describe(t.Context(), parsed)
		require.NoError(t, err, statement)
		require.Equal(t, want, columns.String(), statement)
	}
	require.Equal(t, []string{"t"}, run(t, s, "LIST VIEWS ALL"))
	require.Equal(t, []string{"0"}, run(t, s, "SELECT * FROM t"))
}

var errDenied = errors.New("denied")

// limited is a user who has only these privileges.
type limited []auth.Need

func (limited) Name() string { return "limited" }

func (l limited) Allow(_ context.Context, need auth.Need) error {
	if slices.Contains(l, need) {
		return nil
	}
	return errDenied
}

func TestPrivileges(t *testing.T) {
	engine := newQuickEngine(t)
	run(t, withTable(t, engine), "CREATE VIEW shown AS SELECT n FROM t", "CREATE SUMMARY VIEW kept INTO embedded AS SELECT n FROM t")
	on := func(name string) catalog.Name { return catalog.Name{Database: catalog.Admin, Name: name} }
	s := engine.NewSession(limited{
		auth.Connect.On(on("")), auth.Write.On(on("")), auth.Read.On(on("shown")), auth.Write.On(on("kept")),
	})
	run(t, s, "SELECT * FROM shown", "DESC shown", "REFRESH kept", "INSERT INTO kept SELECT * FROM shown CONTEXT ('dry_run' = 'true')",
		"CREATE VIEW mine AS SELECT * FROM shown")
	require.Equal(t, []string{"shown"}, run(t, s, "LIST VIEWS ALL"))
	for _, statement := range []string{
		"SELECT * FROM t", "EXPLAIN SELECT * FROM t", "DESC t",
		"CREATE VIEW leak AS SELECT * FROM t", "CREATE OR REPLACE VIEW t AS SELECT 1 AS n",
		"INSERT INTO t VALUES (1)", "INSERT INTO kept SELECT * FROM t",
		"REFRESH kept CONTEXT ('reject_file' = 'rejects.csv')", "SELECT * FROM shown CONTEXT (DATAMOVEMENTPLAN = shown : JDBC embedded)",
		"SET 'concurrency' = '1'", "LIST PROPERTIES", "SELECT * FROM GET_PARAMETER('concurrency')", "DESC VQL", "DESC DATASOURCE embedded",
		"CREATE DATASOURCE DF f ROUTE LOCAL 'f.csv'", "CREATE TABLE again FROM embedded RELATION 't'",
		"CREATE REMOTE TABLE u INTO embedded AS SELECT 1", "CALL DROP_REMOTE_TABLE('admin', 'kept', true)",
	} {
		_, err := try(t.Context(), s, statement)
		require.ErrorIs(t, err, errDenied, statement)
	}
}

func TestReservedNameMustShowTheSameTable(t *testing.T) {
	s := withTable(t, newEngine(t))
	run(t, s, "CREATE VIEW taken AS SELECT * FROM t", "CREATE REMOTE TABLE fresh INTO embedded AS SELECT 7 AS n")
	_, err := s.ReserveBaseView(t.Context(), adapters.TableName{Name: "Taken"})
	require.ErrorContains(t, err, "the name taken is taken")
	for _, table := range []string{"t", "Fresh"} {
		register, err := s.ReserveBaseView(t.Context(), adapters.TableName{Name: table})
		require.NoError(t, err)
		require.NoError(t, register(t.Context()))
	}
	require.Equal(t, []string{"7"}, run(t, s, "SELECT * FROM fresh"))
}

func TestSmallJobsOpenNoFileThatTheyDoNotNeed(t *testing.T) {
	engine := newEngine(t)
	s := engine.NewSession(auth.Owner{})
	s.WorkingFolder = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(s.WorkingFolder, "in.csv"), []byte("n\n1\n"), 0o600))
	require.Equal(t, []string{"1.50"}, run(t, s, "SELECT 1.50, 'a', DATE '2024-02-29'"))
	require.NoFileExists(t, filepath.Join(engine.Runtime.Home, "state.db"))
	_, err := s.Transfer(t.Context(), exec.Transfer{Source: "in.csv", Target: "out.parquet"}, exec.Discard{})
	require.NoError(t, err)
	require.NoFileExists(t, filepath.Join(engine.Runtime.Home, "embedded.duckdb"))
}

func TestMessagesSayWhatToDo(t *testing.T) {
	s := withTable(t, newQuickEngine(t))
	run(t, s, "CREATE VIEW orders AS SELECT * FROM t")
	for statement, want := range map[string]string{
		"SELECT * FROM ordrs":                                            "does not exist; did you mean orders?",
		"SELECT * FROM unheard_of":                                       "LIST VIEWS ALL",
		"SELECT * FROM embedded.sales":                                   "CREATE TABLE sales FROM embedded",
		"SELECT YEAR(n) FROM t":                                          "HELP FUNCTIONS",
		"CREATE TABLE other FROM embedded":                               "RELATION 'schema.table'",
		"SELECT * FROM t WHERE 1.5 = 'abc'":                              `"abc" is not a number that decimal(2,1) holds`,
		"SELECT * FROM t CONTEXT ('cache_prelaod' = 'true')":             "did you mean 'cache_preload'?",
		"SELECT * FROM t WHERE n > '@LAST_REFRESH_DATE'":                 "only in a preload",
		"CREATE TABLE u AS SELECT 1":                                     "CREATE REMOTE TABLE name INTO embedded AS",
		"SHOW TABLES":                                                    "LIST VIEWS ALL",
		"SELECT a FROM FLATTEN t AS v (v.a)":                             "does not support FLATTEN",
		"WITH RECURSIVE r AS (SELECT 1) SELECT * FROM r":                 "does not support WITH RECURSIVE",
		"CREATE DATASOURCE JDBC d DATABASEURI = 'jdbc:x' PASSWORD = 'p'": "expected USERPASSWORD\n",
	} {
		_, err := try(t.Context(), s, statement)
		require.ErrorContains(t, err, want)
	}
}

func TestWhatExportsWrite(t *testing.T) {
	s := withTable(t, newEngine(t))
	require.Equal(t, []string{"0"}, run(t, s, "SELECT t.n AS n, c FROM (SELECT n, COUNT(*) AS c FROM t GROUP BY n)"))
	_, err := try(t.Context(), s, "SELECT other.n FROM (SELECT n FROM t)")
	require.ErrorContains(t, err, "there is no column other.n")

	s.WorkingFolder = t.TempDir()
	const loaded = "CREATE REMOTE TABLE u INTO second AS SELECT * FROM t"
	run(t, s, "CREATE DATASOURCE JDBC second DATABASEURI = 'second.duckdb' DATABASENAME = 'embedded' USERPASSWORD = 'x' ENCRYPTED "+
		"KERBEROSPROPERTIES ('jaasLogin' = 'false', 'user' = '<user>') WORK_DIR = 'work' TARGET_SCHEMA = 'main'")
	_, err = try(t.Context(), s, loaded)
	require.ErrorContains(t, err, "run ALTER DATASOURCE JDBC admin.second USERPASSWORD")
	require.Subset(t, run(t, s, "ALTER DATASOURCE JDBC admin.second USERPASSWORD = ''",
		loaded, "DESC DATASOURCE second"), []string{"WORK_DIR", "target schema"})
}

func TestTheCommandLineLoadsFromAndIntoViews(t *testing.T) {
	s := withTable(t, newEngine(t))
	run(t, s, "CREATE DATABASE shop", "CREATE VIEW shop.fresh AS SELECT 0 AS m UNION ALL SELECT 1",
		"CREATE WRAPPER JDBC w DATASOURCENAME = embedded RELATIONNAME = 't' OUTPUTSCHEMA (m = 'n')",
		"CREATE TABLE renamed (m:int) PRIMARY KEY (m) ADD SEARCHMETHOD s (WRAPPER (jdbc w))")
	loaded := exec.Transfer{Source: "shop.fresh", Target: "renamed"}
	_, err := s.Transfer(t.Context(), loaded, exec.Discard{})
	require.ErrorContains(t, err, "give --mode append")
	loaded.Mode = pipeline.Upsert
	_, err = s.Transfer(t.Context(), loaded, exec.Discard{})
	require.NoError(t, err)
	require.Equal(t, []string{"0", "1"}, run(t, s, "SELECT n FROM t ORDER BY n"))
}

func TestTheRowsThatAProcedureRejectsAreCounted(t *testing.T) {
	s := newEngine(t).NewSession(auth.Owner{})
	withFile(t, s, "f.csv", "n\n1\nx\n")
	run(t, s, "CREATE DATASOURCE DF f ROUTE LOCAL 'f.csv' HEADER = TRUE", "CREATE TABLE f (n int) FROM f")
	outcome, err := s.Execute(t.Context(), syntax.Raw{Text: "SELECT * FROM CREATE_REMOTE_TABLE() WHERE remote_table_name = 'u' " +
		"AND datasource_name = 'embedded' AND query = 'SELECT * FROM f' CONTEXT ('max_errors' = '1')"}, exec.Discard{})
	require.NoError(t, err)
	require.EqualValues(t, 1, outcome.Rejected)
}
